/* A statement's keys, its wait, and copies of it. */
#include "keycap/memory.h"
#include "known.h"

#include <math.h>

struct kept_statement {
    struct statement statement;
    struct span argv[];
};

static size_t kept_size(size_t argc) {
    return sizeof(struct kept_statement) + argc * sizeof(struct span);
}

struct statement *statement_keep(const struct statement *statement) {
    struct kept_statement *kept = account_alloc(kept_size(statement->argc));
    kept->statement = *statement;
    kept->statement.request = slice_keep(statement->request);
    kept->statement.argv = kept->argv;
    for (size_t i = 0; i < statement->argc; i++) {
        size_t offset = (size_t)(statement->argv[i].data - statement->request.bytes.data);
        kept->argv[i] =
            (struct span){kept->statement.request.bytes.data + offset, statement->argv[i].len};
    }
    return &kept->statement;
}

struct statement *statement_parse(const struct command_table *table, struct span request) {
    struct frame frame = {0};
    struct frame_limits limits = {INT64_MAX, RESP_MAX_ARGUMENTS, true};
    frame_request(&(struct request_framer){0}, request, &limits, &frame);
    struct statement *parsed =
        statement_keep(&(struct statement){command_find(table, frame.argc, frame.argv), frame.argc,
                                           frame.argv, slice_borrow(frame.bytes)});
    frame_release(&frame);
    return parsed;
}

struct statement *statement_make(const struct command_table *table, size_t argc,
                                 const struct span *argv) {
    struct text request = {0};
    write_command(&request, argc, argv);
    struct statement *made = statement_parse(table, text_slice(&request).bytes);
    text_release(&request);
    return made;
}

struct statement *statement_rename(const struct command_table *table,
                                   const struct statement *statement, const char *name) {
    struct text request = {0};
    text_reserve(&request, statement->request.bytes.len);
    write_header(&request, '*', (int64_t)statement->argc);
    write_word(&request, name);
    const struct span *argv = statement->argv;
    size_t name_end = request.block->used;
    struct span rest =
        statement->argc > 1 ? statement_bulks(statement, 1, statement->argc - 1) : SPAN("");
    text_append(&request, rest);
    const char *moved = request.block->data + name_end;
    struct kept_statement *kept = account_alloc(kept_size(statement->argc));
    kept->argv[0] = (struct span){moved - strlen(name) - 2, strlen(name)};
    for (size_t i = 1; i < statement->argc; i++)
        kept->argv[i] = (struct span){moved + (argv[i].data - rest.data), argv[i].len};
    kept->statement = (struct statement){command_find(table, statement->argc, kept->argv),
                                         statement->argc, kept->argv, text_slice(&request)};
    return &kept->statement;
}

void statement_free(struct statement *statement) {
    if (!statement)
        return;
    slice_release(&statement->request);
    account_free(statement, kept_size(statement->argc));
}

size_t find_word(const struct statement *statement, size_t from, const char *word) {
    for (size_t i = from; i < statement->argc; i++) {
        if (span_is(statement->argv[i], word))
            return i;
    }
    return 0;
}

static int64_t run_start(const struct statement *statement, const struct key_spec *spec) {
    int64_t argc = (int64_t)statement->argc;
    if (!spec->keyword[0])
        return spec->index;
    int64_t direction = spec->index > 0 ? 1 : -1;
    for (int64_t i = spec->index > 0 ? spec->index : argc + spec->index; i > 0 && i < argc;
         i += direction) {
        if (span_is(statement->argv[i], spec->keyword))
            return i + 1;
    }
    return argc;
}

/* Returns how many keys the run has, and puts its first position in `*first`. */
static int64_t run_length(const struct statement *statement, const struct key_spec *spec,
                          int64_t *first) {
    int64_t argc = (int64_t)statement->argc;
    int64_t start = run_start(statement, spec);
    int64_t last = spec->last >= 0 ? start + spec->last : argc + spec->last;
    *first = start;
    if (spec->counted) {
        int64_t count = 0;
        if (start + spec->count_at >= argc ||
            !span_to_integer(statement->argv[start + spec->count_at], &count) || count <= 0 ||
            count > argc)
            return 0;
        *first = start + spec->first;
        last = *first + (count - 1) * spec->step;
    } else if (spec->share > 1) {
        last = start + (argc - start) / spec->share - 1;
    }
    return *first > 0 && last >= *first && last < argc ? (last - *first) / spec->step + 1 : 0;
}

struct key_list statement_keys(const struct statement *statement) {
    struct key_list keys = {0};
    const struct key_spec *specs = statement->command->keys;
    for (size_t i = 0; i < KEY_SPECS && specs[i].step > 0; i++) {
        int64_t first = 0;
        keys.runs[i].count = (size_t)run_length(statement, &specs[i], &first);
        keys.runs[i].first = (size_t)first;
        keys.runs[i].step = (size_t)specs[i].step;
        keys.count += keys.runs[i].count;
    }
    return keys;
}

size_t key_position(const struct key_list *keys, size_t n) {
    size_t run = 0;
    while (run < KEY_SPECS - 1 && n >= keys->runs[run].count)
        n -= keys->runs[run++].count;
    return keys->runs[run].first + n * keys->runs[run].step;
}

uint16_t statement_slot(const struct statement *statement, bool *several) {
    *several = false;
    if (statement->command->flags & COMMAND_ONE_KEY)
        return key_slot(statement->argv[1]);
    struct key_list keys = statement_keys(statement);
    if (keys.count == 0)
        return NO_SLOT;
    struct span first = statement->argv[key_position(&keys, 0)];
    uint16_t slot = key_slot(first);
    for (size_t i = 1; i < keys.count; i++) {
        struct span key = statement->argv[key_position(&keys, i)];
        if (span_equals(key, first))
            continue;
        *several = true;
        if (key_slot(key) != slot)
            return MANY_SLOTS;
    }
    return slot;
}

static int64_t stream_read_wait(const struct statement *statement) {
    int64_t wait = NEVER_WAITS;
    for (size_t i = 1; i + 1 < statement->argc && !span_is(statement->argv[i], "streams"); i++) {
        if (span_is(statement->argv[i], "group"))
            i += 2;
        else if (span_is(statement->argv[i], "block") &&
                 (!span_to_integer(statement->argv[++i], &wait) || wait < 0))
            return WAITS_FOREVER;
    }
    return wait;
}

/* A time that cannot be read counts as for ever: Redis answers such a request at once anyway. */
int64_t statement_wait(const struct statement *statement) {
    const struct command *command = statement->command;
    const int64_t longest = (int64_t)1 << 40;
    struct span last = statement->argv[statement->argc - 1];
    double seconds = 0;
    int64_t ms = 0;
    if (command_is(command, "xread") || command_is(command, "xreadgroup"))
        return min_i64(stream_read_wait(statement), longest);
    if (command->handling == HANDLE_WAIT)
        return span_to_integer(last, &ms) && ms > 0 && ms < longest ? ms : WAITS_FOREVER;
    bool time_first = command_is(command, "blmpop") || command_is(command, "bzmpop");
    if ((!time_first && !command->effect) ||
        !span_to_double(time_first ? statement->argv[1] : last, &seconds) || seconds <= 0 ||
        seconds * 1000 > (double)longest)
        return WAITS_FOREVER;
    return (int64_t)ceil(seconds * 1000);
}
