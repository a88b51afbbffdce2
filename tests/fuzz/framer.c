/* Any bytes are framed alike whether they come whole or cut, as requests and as replies, and all
 * that is read out of a request lies within it. The first two bytes choose limits and cuts. */
#include "../unit/transcript.h"
#include "keycap/change.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_arguments(const struct statement *statement, const struct span *first,
                            size_t count) {
    assert(count == 0 || (first > statement->argv && count < statement->argc &&
                          first + count <= statement->argv + statement->argc));
}

static void check_change(const struct statement *statement, size_t n) {
    struct change change;
    statement_change(statement, n, &change);
    if (change.kind == CHANGE_NONE)
        return;
    assert(change.count >= 0);
    check_arguments(statement, change.key, 1);
    check_arguments(statement, change.items, change.item_args);
    check_arguments(statement, change.sources, change.source_count);
    check_arguments(statement, change.operands, change.operands != NULL);
    check_arguments(statement, change.min_id, change.min_id != NULL);
    assert(change_payload(&change).total <= (int64_t)statement->request.bytes.len);
}

/* The statement's argv has no spare places, so ASan sees a read past the last argument. */
static void check_statement(const struct statement *statement) {
    struct key_list keys = statement_keys(statement);
    for (size_t n = 0; n < keys.count; n++)
        check_arguments(statement, &statement->argv[key_position(&keys, n)], 1);
    bool several = false;
    assert((statement_slot(statement, &several) == NO_SLOT) == (keys.count == 0));
    for (size_t n = statement_change_count(statement); n > 0; n--)
        check_change(statement, n - 1);
    struct read read;
    if (statement_read(statement, &read) && read.kind == READ_INDEXES)
        assert(index_range_length(read.bounds, 100) <= 100);
    if (statement->command->handling == HANDLE_BLOCKING)
        assert(statement_wait(statement) >= NEVER_WAITS);
}

/* A transcript's requests are arrays of bulks, which read as replies too. */
static void check_statements(struct span transcript) {
    static struct command_table *table;
    if (!table)
        table = command_table_new(NULL);
    while (span_starts(transcript, "*")) {
        struct statement *statement = statement_parse(table, reply_take(&transcript));
        check_statement(statement);
        statement_free(statement);
    }
}

static void check_requests(struct span input, uint8_t choice, struct cuts cuts) {
    struct frame_limits limits = {choice & 1 ? 16U + choice : 512U << 20,
                                  choice & 2 ? 4 : RESP_MAX_ARGUMENTS, !(choice & 4)};
    struct text whole = transcribe_requests(input, limits, UNCUT);
    assert(transcript_is(transcribe_requests(input, limits, cuts), bytes_of(&whole)));
    check_statements(bytes_of(&whole));
    text_release(&whole);
}

static void read_first_reply(struct span input) {
    struct span reply = {input.data, 0};
    if (frame_reply(&(struct reply_framer){.values_left = 1}, input, &reply.len) != FRAME_DONE)
        return;
    struct span items;
    int64_t count = reply_open(reply, &items) * (reply.data[0] == '%' ? 2 : 1);
    for (; count > 0; count--)
        assert(reply_take(&items).len > 0);
    assert(items.len == 0);
    assert(reply_text(reply).len < reply.len && reply_find(reply, "a").len < reply.len);
}

static void check_replies(struct span input, int64_t batch, struct cuts cuts) {
    struct text whole = transcribe_replies(input, batch, UNCUT);
    assert(transcript_is(transcribe_replies(input, batch, cuts), bytes_of(&whole)));
    text_release(&whole);
    read_first_reply(input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2)
        return 0;
    struct span input = {(const char *)data + 2, size - 2};
    struct cuts cuts = {1U + data[1] / 8, 1U + data[1] % 8};
    check_requests(input, data[0], cuts);
    check_replies(input, 1 + data[0] % 3, cuts);
    return 0;
}
