/* The removals that keycap follows through a transaction. Any other write may shrink its keys. */
#include "known.h"

#include <time.h>

static bool members(const struct statement *statement, struct change *change) {
    return take_items(statement, 2, 1, change);
}

static bool pop(const struct statement *statement, struct change *change) {
    change->count = 1;
    return statement->argc == 2 ||
           (statement->argc == 3 && span_to_integer(statement->argv[2], &change->count) &&
            change->count >= 0);
}

static bool blocking_pop(const struct statement *statement, struct change *change) {
    double seconds = 0;
    change->count = 1;
    if (statement->argc > 3 || !span_to_double(statement->argv[2], &seconds) || seconds < 0 ||
        seconds > INT32_MAX)
        change->kind = CHANGE_SHRINK;
    return true;
}

static bool indexes(const struct statement *statement, struct change *change) {
    change->operands = &statement->argv[2];
    return index_range_length(change->operands, 0) >= 0;
}

static bool found(const struct statement *statement, struct change *change) {
    change->operands = &statement->argv[2];
    change->finder = command_is(statement->command, "zremrangebylex") ? "ZLEXCOUNT" : "ZCOUNT";
    return true;
}

static bool lrem(const struct statement *statement, struct change *change) {
    change->operands = &statement->argv[3];
    if (!span_to_integer(statement->argv[2], &change->count) || change->count == INT64_MIN)
        return false;
    change->count = change->count < 0 ? -change->count : change->count;
    return true;
}

static bool xtrim(const struct statement *statement, struct change *change) {
    size_t at = 2;
    if (!take_stream_cap(statement, &at, change) || at < statement->argc)
        change->kind = CHANGE_SHRINK;
    return true;
}

/* Only a time that may have passed deletes the key. */
static bool expire(const struct statement *statement, struct change *change) {
    const int64_t clock_skew = 60;
    const char *name = statement->command->name;
    int64_t when = 0;
    int64_t now = 0;
    if (strstr(name, "at"))
        now = (time(NULL) + clock_skew) * (name[0] == 'p' ? 1000 : 1);
    (void)change;
    return span_to_integer(statement->argv[2], &when) && when <= now;
}

#define EFFECT(name, arity, kind, type, parse)                                                     \
    { name, arity, CHANGE_##kind, TYPE_##type, 0, parse, false }

const struct effect shrinking_effects[] = {
    {"del", -2, CHANGE_DELETE, TYPE_UNKNOWN, 0, NULL, true},
    {"unlink", -2, CHANGE_DELETE, TYPE_UNKNOWN, 0, NULL, true},
    EFFECT("getdel", 2, DELETE, STRING, NULL),
    EFFECT("expire", -3, SHRINK, UNKNOWN, expire),
    EFFECT("pexpire", -3, SHRINK, UNKNOWN, expire),
    EFFECT("expireat", -3, SHRINK, UNKNOWN, expire),
    EFFECT("pexpireat", -3, SHRINK, UNKNOWN, expire),
    EFFECT("persist", 2, NONE, UNKNOWN, NULL),
    EFFECT("xack", -4, NONE, STREAM, NULL),

    EFFECT("lpop", -2, POP, LIST, pop),
    EFFECT("rpop", -2, POP, LIST, pop),
    EFFECT("spop", -2, POP, SET, pop),
    EFFECT("zpopmin", -2, POP, ZSET, pop),
    EFFECT("zpopmax", -2, POP, ZSET, pop),
    {"blpop", -3, CHANGE_POP, TYPE_LIST, 0, blocking_pop, true},
    {"brpop", -3, CHANGE_POP, TYPE_LIST, 0, blocking_pop, true},
    {"bzpopmin", -3, CHANGE_POP, TYPE_ZSET, 0, blocking_pop, true},
    {"bzpopmax", -3, CHANGE_POP, TYPE_ZSET, 0, blocking_pop, true},

    EFFECT("srem", -3, REMOVE, SET, members),
    EFFECT("hdel", -3, REMOVE, HASH, members),
    EFFECT("zrem", -3, REMOVE, ZSET, members),
    EFFECT("ltrim", 4, KEEP_RANGE, LIST, indexes),
    EFFECT("lrem", 4, DROP_VALUE, LIST, lrem),
    EFFECT("zremrangebyrank", 4, DROP_RANGE, ZSET, indexes),
    EFFECT("zremrangebyscore", 4, DROP_FOUND, ZSET, found),
    EFFECT("zremrangebylex", 4, DROP_FOUND, ZSET, found),
    EFFECT("xtrim", -4, CAP, STREAM, xtrim),
    {0},
};
