/* Reads a statement's changes out of the tables of effects. */
#include "keycap/memory.h"
#include "known.h"

static const struct {
    const char *name;
    const char *size_command;
    const char *member_command;
} types[] = {
    [TYPE_NONE] = {"none", NULL, NULL},        [TYPE_STRING] = {"string", "STRLEN", NULL},
    [TYPE_LIST] = {"list", "LLEN", NULL},      [TYPE_SET] = {"set", "SCARD", "SISMEMBER"},
    [TYPE_HASH] = {"hash", "HLEN", "HEXISTS"}, [TYPE_ZSET] = {"zset", "ZCARD", "ZSCORE"},
    [TYPE_STREAM] = {"stream", "XLEN", NULL},  [TYPE_OTHER] = {NULL, NULL, NULL},
};

enum value_type type_named(struct span name) {
    enum value_type type = TYPE_NONE;
    while (type < TYPE_OTHER && !span_is(name, types[type].name))
        type++;
    return type;
}

const char *type_name(enum value_type type) {
    return types[type].name;
}

const char *type_size_command(enum value_type type) {
    return types[type].size_command;
}

const char *type_member_command(enum value_type type) {
    return types[type].member_command;
}

size_t statement_change_count(const struct statement *statement) {
    const struct command *command = statement->command;
    if (command->effect && !command->effect->each_key)
        return 1;
    return command->flags & COMMAND_MAY_WRITE ? statement_keys(statement).count : 0;
}

void statement_change(const struct statement *statement, size_t n, struct change *change) {
    static const struct effect unknown_growth = {.kind = CHANGE_UNKNOWN, .each_key = true};
    static const struct effect unknown_write = {.kind = CHANGE_SHRINK, .each_key = true};
    const struct effect *effect = statement->command->effect;
    if (!effect)
        effect = statement->command->flags & COMMAND_GROWS ? &unknown_growth : &unknown_write;

    *change = (struct change){.kind = effect->kind,
                              .type = effect->type,
                              .flags = effect->flags,
                              .key = &statement->argv[1],
                              .cap = NO_CAP,
                              .db = SAME_DB};
    if (effect->each_key) {
        struct key_list keys = statement_keys(statement);
        change->key = &statement->argv[key_position(&keys, n)];
    }
    if (effect == &unknown_growth)
        take_items(statement, 1, 1, change);
    else if (effect->parse && !effect->parse(statement, change))
        change->kind = CHANGE_NONE;
}

bool statement_replies_briefly(const struct statement *statement) {
    const struct effect *effect = statement->command->effect;
    if (!effect)
        return false;
    if (effect->kind == CHANGE_SET)
        return !(effect->flags & IF_STRING) &&
               (statement->argc == 3 || !find_word(statement, 3, "get"));
    return effect->kind <= CHANGE_REPLACE || effect->kind >= CHANGE_REMOVE;
}

bool take_items(const struct statement *statement, size_t first, size_t stride,
                struct change *change) {
    if (first >= statement->argc)
        return false;
    change->items = &statement->argv[first];
    change->item_args = statement->argc - first;
    change->item_stride = stride;
    change->count = (int64_t)(stride == 1 ? change->item_args : change->item_args / stride);
    return (size_t)change->count * stride == change->item_args;
}

bool take_stream_cap(const struct statement *statement, size_t *at, struct change *change) {
    const struct span *argv = statement->argv;
    bool by_length = span_is(argv[*at], "maxlen");
    size_t i = *at + 1;
    if (change->cap != NO_CAP || change->min_id || (!by_length && !span_is(argv[*at], "minid")))
        return false;
    if (i + 1 < statement->argc && (span_is(argv[i], "~") || span_is(argv[i], "=")))
        change->flags |= span_is(argv[i++], "~") ? APPROXIMATE : 0;
    if (i >= statement->argc)
        return false;
    *at = i + 1;
    if (by_length)
        return span_to_integer(argv[i], &change->cap) && change->cap >= 0;
    change->min_id = &argv[i];
    return true;
}

struct payload change_payload(const struct change *change) {
    struct payload payload = {0};
    size_t step = change->type == TYPE_ZSET ? change->item_stride : 1;
    for (size_t i = 0; i < change->item_args; i += step) {
        payload.total += (int64_t)change->items[i].len;
        payload.largest = max_i64(payload.largest, (int64_t)change->items[i].len);
    }
    /* Empty elements take memory too. */
    if (change->kind == CHANGE_PUSH || change->kind == CHANGE_INSERT)
        payload.total = max_i64(payload.total, change->count);
    return payload;
}

int64_t index_range_length(const struct span *bounds, int64_t size) {
    int64_t start = 0;
    int64_t stop = 0;
    if (!span_to_integer(bounds[0], &start) || !span_to_integer(bounds[1], &stop))
        return -1;
    start = start < 0 ? max_i64(start + size, 0) : start;
    stop = stop < 0 ? stop + size : min_i64(stop, size - 1);
    return stop < start ? 0 : stop - start + 1;
}
