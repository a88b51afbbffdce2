/* The reads whose size can be told before Redis spends time on them. */
#include "keycap/memory.h"
#include "known.h"

static void pairs(const struct statement *statement, struct read *read) {
    (void)statement;
    read->pairs = true;
}

static void parts(const struct statement *statement, struct read *read) {
    (void)statement;
    read->returns_part = true;
}

static void take_limit(const struct statement *statement, size_t from, struct read *read) {
    size_t at = find_word(statement, from, "limit");
    int64_t count = 0;
    if (!at)
        return;
    if (at + 2 >= statement->argc || !span_to_integer(statement->argv[at + 1], &read->skipped) ||
        !span_to_integer(statement->argv[at + 2], &count) || read->skipped < 0)
        read->kind = READ_OTHER;
    else if (count >= 0)
        read->most = count;
}

static void bounds(const struct statement *statement, struct read *read) {
    read->bounds[0] = statement->argv[2];
    read->bounds[1] = statement->argv[3];
}

static void ordered_bounds(const struct statement *statement, struct read *read) {
    bool reversed = strstr(statement->command->name, "rev") || find_word(statement, 4, "rev");
    read->bounds[reversed] = statement->argv[2];
    read->bounds[!reversed] = statement->argv[3];
}

static void zrange(const struct statement *statement, struct read *read) {
    const char *name = statement->command->name;
    read->pairs = find_word(statement, 4, "withscores");
    if (strstr(name, "score") || find_word(statement, 4, "byscore"))
        read->finder = "ZCOUNT";
    else if (strstr(name, "lex") || find_word(statement, 4, "bylex"))
        read->finder = "ZLEXCOUNT";
    read->kind = read->finder ? READ_FOUND : READ_INDEXES;
    (read->finder ? ordered_bounds : bounds)(statement, read);
    take_limit(statement, 4, read);
}

static void xrange(const struct statement *statement, struct read *read) {
    ordered_bounds(statement, read);
    if (span_is(read->bounds[0], "-") && span_is(read->bounds[1], "+"))
        read->kind = READ_WHOLE;
    if (statement->argc > 4 &&
        (statement->argc != 6 || !span_to_integer(statement->argv[5], &read->most)))
        read->kind = READ_OTHER;
}

static void random_picks(const struct statement *statement, struct read *read) {
    read->pairs = statement->argc > 3;
    read->returns_part = true;
    if (statement->argc < 3 || !span_to_integer(statement->argv[2], &read->most)) {
        read->most = 1;
    } else if (read->most < 0) {
        read->kind = READ_EXACTLY;
        read->most = -max_i64(read->most, -INT64_MAX);
    }
}

static void combined(const struct statement *statement, struct read *read) {
    read->pairs = span_is(statement->argv[statement->argc - 1], "withscores") &&
                  statement->command->name[0] == 'z';
}

static void streams(const struct statement *statement, struct read *read) {
    (void)statement;
    read->by_stream = true;
}

static void sort(const struct statement *statement, struct read *read) {
    read->returns_part = true;
    take_limit(statement, 2, read);
}

#define LIST_PAGES "LRANGE with a short range"
#define ZSET_PAGES "ZSCAN, or ZRANGE with a short range or LIMIT"

const struct reading readings[] = {
    {"get", 2, READ_WHOLE, TYPE_STRING, "GETRANGE", NULL},
    {"mget", -2, READ_UNION, TYPE_STRING, "GETRANGE, or MGET with fewer keys", NULL},
    {"getrange", 4, READ_INDEXES, TYPE_STRING, "GETRANGE with a short range", bounds},
    {"substr", 4, READ_INDEXES, TYPE_STRING, "GETRANGE with a short range", bounds},
    {"lrange", 4, READ_INDEXES, TYPE_LIST, LIST_PAGES, bounds},
    {"hgetall", 2, READ_WHOLE, TYPE_HASH, "HSCAN", pairs},
    {"hkeys", 2, READ_WHOLE, TYPE_HASH, "HSCAN", parts},
    {"hvals", 2, READ_WHOLE, TYPE_HASH, "HSCAN", parts},
    {"hrandfield", -2, READ_WHOLE, TYPE_HASH, "HSCAN", random_picks},
    {"smembers", 2, READ_WHOLE, TYPE_SET, "SSCAN", NULL},
    {"srandmember", -2, READ_WHOLE, TYPE_SET, "SSCAN", random_picks},
    {"sunion", -2, READ_UNION, TYPE_SET, "SSCAN", NULL},
    {"zunion", -3, READ_UNION, TYPE_ZSET, "ZSCAN", combined},
    {"zinter", -3, READ_OTHER, TYPE_ZSET, "ZSCAN", combined},
    {"zdiff", -3, READ_OTHER, TYPE_ZSET, "ZSCAN", combined},
    {"zrandmember", -2, READ_WHOLE, TYPE_ZSET, "ZSCAN", random_picks},
    {"zrange", -4, READ_INDEXES, TYPE_ZSET, ZSET_PAGES, zrange},
    {"zrevrange", -4, READ_INDEXES, TYPE_ZSET, ZSET_PAGES, zrange},
    {"zrangebyscore", -4, READ_FOUND, TYPE_ZSET, ZSET_PAGES, zrange},
    {"zrevrangebyscore", -4, READ_FOUND, TYPE_ZSET, ZSET_PAGES, zrange},
    {"zrangebylex", -4, READ_FOUND, TYPE_ZSET, ZSET_PAGES, zrange},
    {"zrevrangebylex", -4, READ_FOUND, TYPE_ZSET, ZSET_PAGES, zrange},
    {"xrange", -4, READ_ENTRIES, TYPE_STREAM, "XRANGE with COUNT", xrange},
    {"xrevrange", -4, READ_ENTRIES, TYPE_STREAM, "XREVRANGE with COUNT", xrange},
    {"xread", -4, READ_OTHER, TYPE_STREAM, "XREAD with COUNT", streams},
    {"sort", -2, READ_WHOLE, TYPE_UNKNOWN, "SORT with LIMIT", sort},
    {"sort_ro", -2, READ_WHOLE, TYPE_UNKNOWN, "SORT_RO with LIMIT", sort},
    {0},
};

bool statement_read(const struct statement *statement, struct read *read) {
    const struct command *command = statement->command;
    const struct reading *reading = command->reading;
    bool is_script = command->flags & COMMAND_RUNS_SCRIPT;
    bool pages = strstr(command->name, "scan");
    if (!(command->flags & COMMAND_READS) || is_script || pages ||
        (command->effect && find_word(statement, 2, "store")))
        return false;
    *read = (struct read){.most = INT64_MAX, .paging = "a SCAN command, or fewer items at a time"};
    if (reading) {
        read->kind = reading->kind;
        read->type = reading->type;
        read->paging = reading->paging;
        if (reading->parse)
            reading->parse(statement, read);
    }
    return true;
}
