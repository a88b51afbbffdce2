/* Commands on one member of a much-used hash, set or sorted set go straight to its piece.
 *
 * Reads are plain commands, with the head read after them: a shape that stood before and after
 * stood throughout. Writes go through direct.lua. What neither settles takes the general way. */
#include "chart.h"

/* As direct.lua knows them. */
enum kind { READS, ADDS, REWRITES, INCREMENTS, REMOVES };

enum {
    MOST_OPERATIONS = 256,
    /* An evicting server must see the pages and the other pieces used too. */
    EVICTING_SHARE = 8,
    /* What one more member can add to a piece's memory, when its table doubles or is first made. */
    TABLE_BYTES_AN_ELEMENT = 16,
    FIRST_TABLE_BYTES = 32 * 1024,
    /* Under such a budget that is too little to matter, and the script need not ask. */
    ROOMY_BYTES = 16 * FIRST_TABLE_BYTES,
    ELEMENT_OVERHEAD = 64,
    /* How often the general way weighs a piece while a budget's worth is written to it. */
    WEIGHINGS = 64,
};

static enum kind kind_of(const struct operation *operation) {
    const struct command *command = operation->statement->command;
    if (!(operation->step.flags & STEP_WRITES))
        return READS;
    if (!(command->flags & COMMAND_GROWS))
        return REMOVES;
    if (command_is(command, "hset"))
        return REWRITES;
    return command_is(command, "sadd") || command_is(command, "hsetnx") ? ADDS : INCREMENTS;
}

bool direct_suits(const struct operation *operation) {
    return operation->step.flags & STEP_ONE_MEMBER && !operation->errand->is_transaction &&
           !operation->errand->preamble.block && !operation->is_raw &&
           !operation->errand->sends_singly &&
           operation->statement->request.bytes.len < LARGE_MESSAGE && !changes_matter(operation) &&
           !(operation->keys[0].terms.total_bytes && operation->step.flags & STEP_WRITES);
}

static void fail_all(struct operation *operation, enum outcome outcome) {
    for (; operation; operation = operation->next_in_call)
        operation_fail(operation, outcome);
}

/* Returns false if the chart has let them down. */
static bool take_reads(struct operation *first, struct slice replies) {
    struct errand *errand = first->errand;
    reply_take(&replies.bytes);
    struct span rest = replies.bytes;
    struct head head;
    int64_t count = 0;
    int64_t present = 0;
    for (struct operation *operation = first; operation;
         operation = operation->next_in_call, count++) {
        if (reply_is_error(reply_take(&rest)))
            return false;
    }
    if (!reply_to_integer(reply_take(&rest), &present) || present != count ||
        !head_read_reply(operation_key(first, 0), rest, &head) ||
        !heads_agree(&head, &errand->charted))
        return false;
    for (struct operation *operation = first; operation; operation = operation->next_in_call)
        operation_answer(operation, (struct slice){reply_take(&replies.bytes), replies.block});
    return true;
}

static bool take_writes(struct operation *operation, struct slice reply) {
    struct errand *errand = operation->errand;
    struct span key = operation_key(operation, 0);
    struct span items;
    int64_t count = reply_open(reply.bytes, &items) - 1;
    int64_t size = 0;
    errand->splitter->has_sent_direct = !span_starts(reply.bytes, "-NOSCRIPT");
    /* An error that names the script comes from half way through it. */
    if (count < 0 &&
        memmem(reply.bytes.data, reply.bytes.len, "user_script", strlen("user_script")))
        fail_all(operation, OUTCOME_IN_DOUBT);
    if (count < 0)
        return false;
    for (; count-- > 0; operation = operation->next_in_call)
        result_take(operation, operation, (struct slice){reply_take(&items), reply.block});
    if (operation)
        operation->is_scripted = true;
    if (errand->hooks->see && reply_to_integer(items, &size))
        errand->hooks->see(errand->context, key, errand->charted.type, size, true);
    return true;
}

static void answered(struct batch *batch) {
    struct errand *errand = CONTAINER_OF(batch, struct errand, batch);
    struct operation *first = errand->wave;
    struct slice reply = batch->parts[0]->reply;
    if (batch->worst == OUTCOME_NO_ROOM) {
        first->is_scripted = errand->sends_singly = true;
    } else if (batch->worst != OUTCOME_REPLY) {
        fail_all(first, batch->worst);
    } else if (!(errand->is_plain_wave ? take_reads : take_writes)(first, reply)) {
        chart_drop(errand, operation_key(first, 0));
        first->is_scripted = true;
    }
    batch_clear(batch);
    errand_release(errand);
}

/* Writes the command's words, with the piece in the key's place. */
static void write_words(const struct chart *chart, const struct chart_row *piece,
                        const struct statement *statement, struct text *out) {
    write_bulk(out, statement->argv[0]);
    chart_write_name(chart, piece, out);
    for (size_t i = 2; i < statement->argc; i++)
        write_bulk(out, statement->argv[i]);
}

/* Returns the number of replies. */
static uint32_t write_reads(const struct chart *chart, const struct operation *operation,
                            struct text *out) {
    struct span key = operation_key(operation, 0);
    struct text names = {0};
    uint32_t count = 0;
    /* A client that tracks must be told of a write that comes just after its read. */
    WRITE_COMMAND(out, SPAN("EXISTS"), key);
    for (; operation; operation = operation->next_in_call, count++) {
        const struct chart_row *piece = chart_piece(chart, operation->statement->argv[2]);
        write_header(out, '*', (int64_t)operation->statement->argc);
        write_words(chart, piece, operation->statement, out);
        chart_write_name(chart, piece, &names);
    }
    write_header(out, '*', 1 + count);
    write_word(out, "EXISTS");
    text_append(out, text_slice(&names).bytes);
    write_head_request(key, out);
    text_release(&names);
    return count + 3;
}

struct draft {
    struct text pages;
    struct text routes;
    struct text words;
    int64_t word_count;
    uint16_t key_count;
    struct chart_row *numbered[4 * MOST_OPERATIONS];
};

static void add_route(struct chart *chart, const struct chart_row *row, struct draft *draft) {
    while (row) {
        struct chart_row *page = row->page == IN_ROOT ? NULL : &chart->rows[row->page];
        if (page && !page->key_number) {
            draft->numbered[draft->key_count - 1] = page;
            page->key_number = ++draft->key_count;
            chart_write_name(chart, page, &draft->pages);
        }
        unsigned number = page ? page->key_number : 1;
        char bytes[] = {(char)(number >> 8), (char)number, (char)(row->offset >> 8),
                        (char)row->offset};
        text_append(&draft->routes, (struct span){bytes, sizeof bytes});
        row = page;
    }
}

/* A piece stays clear of where script.lua would divide it, or join it to another. */
static void write_limits(const struct chart *chart, const struct operation *first, int64_t bytes,
                         struct text *out) {
    const struct terms *terms = &first->keys[0].terms;
    int64_t elements = terms->splits ? terms->piece_elements : chart->head.piece_elements;
    int64_t table = max_i64(elements * TABLE_BYTES_AN_ELEMENT, FIRST_TABLE_BYTES);
    text_append(out, chart->head.type == TYPE_HASH ? SPAN("\1") : SPAN("\0"));
    number_write(out, elements);
    number_write(out, max_i64(elements * 3 / 10, 1));
    number_write(out, bytes && bytes < ROOMY_BYTES ? max_i64(bytes * 4 / 5 - table, 1) : 0);
    text_append(
        out,
        (struct span){(char[]){(char)chart->head.depth, (char)rights_are_due(first->errand)}, 2});
}

static void write_script_call(struct chart *chart, const struct operation *first, int64_t bytes,
                              struct text *out) {
    const struct splitter *splitter = first->errand->splitter;
    struct draft draft;
    struct text text = {0};
    draft.pages = draft.routes = draft.words = text;
    draft.word_count = 0;
    draft.key_count = 1;
    for (const struct operation *operation = first; operation;
         operation = operation->next_in_call) {
        const struct statement *statement = operation->statement;
        const struct chart_row *piece = chart_piece(chart, statement->argv[2]);
        text_append(&draft.routes,
                    (struct span){(char[]){(char)kind_of(operation), (char)statement->argc}, 2});
        add_route(chart, piece, &draft);
        write_words(chart, piece, statement, &draft.words);
        draft.word_count += (int64_t)statement->argc;
    }
    for (size_t i = 0; i + 1 < draft.key_count; i++)
        draft.numbered[i]->key_number = 0;

    write_header(out, '*', 7 + draft.key_count + draft.word_count);
    script_write_call(&splitter->splits->direct_script, !splitter->has_sent_direct, out);
    write_number(out, draft.key_count);
    write_bulk(out, operation_key(first, 0));
    text_append(out, text_slice(&draft.pages).bytes);
    text_append(&text, (struct span){chart->head.generation.digits, GENERATION_LEN});
    number_write(&text, chart->head.shape);
    write_bulk(out, text_slice(&text).bytes);
    text_restart(&text);
    number_write(&text, (int64_t)(noise() >> 16));
    write_bulk(out, text_slice(&text).bytes);
    text_restart(&text);
    write_limits(chart, first, bytes, &text);
    struct text *texts[] = {&text, &draft.routes};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        write_bulk(out, text_slice(texts[i]).bytes);
        text_release(texts[i]);
    }
    text_append(out, text_slice(&draft.words).bytes);
    text_release(&draft.words);
    text_release(&draft.pages);
}

/* Links the operations. Returns their kinds as bits, or 0 if one of them does not suit. `payload`
 * becomes about the most that one piece gets. */
static unsigned link_all(struct operation *first, const struct chart *chart, size_t *payload) {
    unsigned kinds = 0;
    size_t count = 0;
    for (struct operation *operation = first; operation && count < MOST_OPERATIONS;
         operation = operation->next) {
        if (operation->state != OPERATION_READY || !direct_suits(operation) ||
            operation->step.type != chart->head.type ||
            !span_equals(operation_key(operation, 0), operation_key(first, 0)))
            return 0;
        kinds |= 1U << kind_of(operation);
        *payload = (size_t)max_i64(
            (int64_t)*payload, (int64_t)operation->statement->request.bytes.len + ELEMENT_OVERHEAD);
        operation->next_in_call = ++count < MOST_OPERATIONS ? operation->next : NULL;
    }
    *payload *= 1 + count / (chart->row_count - chart->first_piece);
    return kinds;
}

bool direct_send(struct operation *first) {
    struct errand *errand = first->errand;
    struct chart *chart = !first->is_scripted && direct_suits(first)
                              ? chart_find(errand, operation_key(first, 0))
                              : NULL;
    size_t payload = 0;
    unsigned kinds = chart ? link_all(first, chart, &payload) : 0;
    bool grows = kinds & ~(1U << READS | 1U << REMOVES);
    /* Redis would let a script that has removed something grow past maxmemory. */
    if (!kinds || (grows && kinds & 1U << REMOVES) ||
        (errand->splitter->splits->backend_evicts && noise() % EVICTING_SHARE == 0))
        return false;
    /* Only the general way looks at every element of a piece, as often as what is written warrants.
     */
    int64_t bytes =
        first->keys[0].terms.splits ? first->keys[0].terms.bytes : chart->head.piece_bytes;
    if (grows && bytes &&
        (bytes < 2 * FIRST_TABLE_BYTES || noise() % (uint64_t)bytes < WEIGHINGS * payload))
        return false;

    struct text request = {0};
    errand->is_plain_wave = kinds == 1U << READS;
    struct call shape = errand_route(errand, operation_key(first, 0),
                                     CALL_SEVERAL_KEYS | (errand->is_plain_wave ? 0 : CALL_WRITES));
    if (errand->is_plain_wave)
        shape.replies = write_reads(chart, first, &request);
    else
        write_script_call(chart, first, bytes, &request);
    errand->charted = chart->head;
    errand->wave = first;
    errand->batch.done = answered;
    errand_hold(errand);
    batch_send(&errand->batch, errand->caller, shape, text_slice(&request));
    text_release(&request);
    return true;
}
