/* Every way to grow a key. */
#include "keycap/memory.h"
#include "known.h"

#include <ctype.h>
#include <math.h>
#include <time.h>

enum {
    LONGEST_INTEGER = 20,
    LONGEST_FLOAT = 5120,
    LONGEST_HYPERLOGLOG = 16400,
};

#define LONGEST_STRING ((int64_t)1 << 40)

static bool string_in_last(const struct statement *statement, struct change *change) {
    change->count = (int64_t)statement->argv[statement->argc - 1].len;
    return true;
}

/* Whether Redis is sure to accept it, and to keep the key. */
static bool is_plain_expiry(struct span option, struct span value) {
    const int64_t clock_skew = 60;
    const int64_t farthest = (int64_t)1 << 50;
    int64_t earliest = 0;
    int64_t when = 0;
    if (span_is(option, "exat") || span_is(option, "pxat"))
        earliest = (time(NULL) + clock_skew) * (span_is(option, "pxat") ? 1000 : 1);
    else if (!span_is(option, "ex") && !span_is(option, "px"))
        return false;
    return span_to_integer(value, &when) && when > earliest && when < farthest;
}

static void take_set_options(const struct statement *statement, size_t first,
                             struct change *change) {
    int expiries = 0;
    for (size_t i = first; i < statement->argc; i++) {
        struct span word = statement->argv[i];
        if (span_is(word, "nx"))
            change->flags |= IF_MISSING;
        else if (span_is(word, "xx"))
            change->flags |= IF_PRESENT;
        else if (span_is(word, "get"))
            change->flags |= IF_STRING;
        else if (span_is(word, "keepttl") ||
                 (++i < statement->argc && is_plain_expiry(word, statement->argv[i])))
            expiries++;
        else
            change->flags |= IF_UNKNOWN;
    }
    if (expiries > 1)
        change->flags |= IF_UNKNOWN;
}

static bool setex(const struct statement *statement, struct change *change) {
    if (!is_plain_expiry(SPAN("ex"), statement->argv[2]))
        change->flags |= IF_UNKNOWN;
    return string_in_last(statement, change);
}

static bool set(const struct statement *statement, struct change *change) {
    change->count = (int64_t)statement->argv[2].len;
    take_set_options(statement, 3, change);
    return true;
}

static bool mset(const struct statement *statement, struct change *change) {
    if (statement->argc % 2 == 0)
        return false;
    change->count = (int64_t)change->key[1].len;
    return true;
}

static bool msetex(const struct statement *statement, struct change *change) {
    size_t options = 2 + 2 * statement_keys(statement).count;
    if (options > statement->argc)
        return false;
    change->count = (int64_t)change->key[1].len;
    take_set_options(statement, options, change);
    return true;
}

static bool read_offset(struct span text, int64_t *offset) {
    return span_to_integer(text, offset) && *offset >= 0 && *offset < LONGEST_STRING;
}

static bool setrange(const struct statement *statement, struct change *change) {
    if (!read_offset(statement->argv[2], &change->count))
        return false;
    change->count += (int64_t)statement->argv[3].len;
    return statement->argv[3].len > 0;
}

static bool setbit(const struct statement *statement, struct change *change) {
    if (!read_offset(statement->argv[2], &change->count))
        return false;
    change->count = change->count / 8 + 1;
    return span_is(statement->argv[3], "0") || span_is(statement->argv[3], "1");
}

/* Returns the bytes that a field reaches to, or 0 if it is not valid. */
static int64_t bit_field_end(struct span type, struct span position) {
    type.len = strnlen(type.data, type.len);
    bool in_fields = span_starts(position, "#");
    int64_t widest = span_starts(type, "i") || span_starts(type, "I") ? 64 : 63;
    int64_t bits = 0;
    int64_t offset = 0;
    if (type.len == 0 || !span_to_integer(span_from(type, 1), &bits) || bits < 1 || bits > widest ||
        !read_offset(span_from(position, in_fields), &offset))
        return 0;
    return ((in_fields ? offset * bits : offset) + bits + 7) / 8;
}

static bool bitfield(const struct statement *statement, struct change *change) {
    const struct span *end = statement->argv + statement->argc;
    for (const struct span *at = statement->argv + 2; at < end;) {
        bool writes = span_is(at[0], "set") || span_is(at[0], "incrby");
        ptrdiff_t words = span_is(at[0], "overflow") ? 2 : 3 + writes;
        int64_t value = 0;
        if (end - at < words || (words == 3 && !span_is(at[0], "get")) ||
            (words == 2 && !span_is(at[1], "wrap") && !span_is(at[1], "sat") &&
             !span_is(at[1], "fail")) ||
            (words > 2 && !bit_field_end(at[1], at[2])) ||
            (writes && !span_to_integer(at[3], &value)))
            return false;
        if (writes)
            change->count = max_i64(change->count, bit_field_end(at[1], at[2]));
        at += words;
    }
    return change->count > 0;
}

static bool rewritten_string(const struct statement *statement, struct change *change) {
    const char *name = statement->command->name;
    change->count = LONGEST_INTEGER;
    if (name[0] == 'p')
        change->count = LONGEST_HYPERLOGLOG;
    else if (strstr(name, "float") || find_word(statement, 2, "byfloat"))
        change->count = LONGEST_FLOAT;
    if (command_is(statement->command, "pfdebug"))
        change->key = &statement->argv[2];
    if (command_is(statement->command, "pfmerge")) {
        change->sources = &statement->argv[2];
        change->source_count = statement->argc - 2;
    }
    return true;
}

static bool elements(const struct statement *statement, struct change *change) {
    return take_items(statement, 2, 1, change);
}

static bool fields(const struct statement *statement, struct change *change) {
    return take_items(statement, 2, 2, change);
}

static bool hincrby(const struct statement *statement, struct change *change) {
    int64_t increment = 0;
    return span_to_integer(statement->argv[3], &increment) && fields(statement, change);
}

static bool hincrbyfloat(const struct statement *statement, struct change *change) {
    double increment = 0;
    return span_to_double(statement->argv[3], &increment) && fields(statement, change);
}

static bool hsetex(const struct statement *statement, struct change *change) {
    size_t at = find_word(statement, 2, "fields");
    int64_t count = 0;
    if (!at || at + 2 >= statement->argc || !span_to_integer(statement->argv[at + 1], &count) ||
        count < 1 || (size_t)count > (statement->argc - at - 2) / 2)
        return false;
    size_t end = at + 2 + 2 * (size_t)count;
    for (size_t i = 2; i < statement->argc; i = i == at ? end : i + 1) {
        struct span word = statement->argv[i];
        if (span_is(word, "fnx"))
            change->flags |= IF_MISSING | IF_ALL_AGREE;
        else if (span_is(word, "fxx"))
            change->flags |= IF_PRESENT | IF_ALL_AGREE;
        else if (span_is(word, "nx") || span_is(word, "xx"))
            change->flags |= IF_UNKNOWN;
    }
    return take_items(&(struct statement){.argc = end, .argv = statement->argv}, at + 2, 2, change);
}

/* Each member comes after `numbers` numbers. */
static bool scored_members(const struct statement *statement, size_t first, size_t numbers,
                           struct change *change) {
    if (!take_items(statement, first, numbers + 1, change))
        return false;
    for (size_t i = 0; i < change->item_args; i++) {
        double number = 0;
        if (i % (numbers + 1) < numbers && !span_to_double(change->items[i], &number))
            return false;
    }
    change->items += numbers;
    change->item_args -= numbers;
    return true;
}

/* Returns where the members start, or the end if the options contradict each other. */
static size_t take_add_options(const struct statement *statement, struct change *change) {
    int comparisons = 0;
    for (size_t i = 2; i < statement->argc; i++) {
        struct span word = statement->argv[i];
        if (span_is(word, "nx"))
            change->flags |= IF_MISSING;
        else if (span_is(word, "xx"))
            change->flags |= IF_PRESENT;
        else if (span_is(word, "incr"))
            change->flags |= REPLIES_DOUBLE;
        else if (span_is(word, "gt") || span_is(word, "lt"))
            comparisons |= span_is(word, "gt") ? 1 : 2;
        else if (!span_is(word, "ch"))
            return comparisons == 3 || (comparisons && change->flags & IF_MISSING) ? statement->argc
                                                                                   : i;
    }
    return statement->argc;
}

static bool zadd(const struct statement *statement, struct change *change) {
    return scored_members(statement, take_add_options(statement, change), 1, change) &&
           !(change->flags & IF_PRESENT) && !(change->flags & REPLIES_DOUBLE && change->count > 1);
}

static bool geoadd(const struct statement *statement, struct change *change) {
    const double farthest[] = {180, 85.05112878};
    if (!scored_members(statement, take_add_options(statement, change), 2, change))
        return false;
    const struct span *places = change->items - 2;
    for (size_t i = 0; i < change->item_args + 2; i++) {
        double degrees = 0;
        if (i % 3 < 2 && span_to_double(places[i], &degrees) && fabs(degrees) > farthest[i % 3])
            return false;
    }
    return !(change->flags & IF_PRESENT);
}

static bool zincrby(const struct statement *statement, struct change *change) {
    return scored_members(statement, 2, 1, change);
}

static bool xadd(const struct statement *statement, struct change *change) {
    size_t at = 2;
    bool has_limit = false;
    while (at < statement->argc) {
        struct span word = statement->argv[at];
        if (span_is(word, "maxlen") || span_is(word, "minid")) {
            if (!take_stream_cap(statement, &at, change))
                return false;
        } else if (span_is(word, "nomkstream")) {
            change->flags |= IF_PRESENT;
            at++;
        } else if (span_is(word, "limit")) {
            int64_t limit = 0;
            has_limit |=
                at + 1 < statement->argc && span_to_integer(statement->argv[at + 1], &limit);
            change->flags |= has_limit ? 0 : IF_UNKNOWN;
            at += 2;
        } else if (span_is(word, "keepref") || span_is(word, "delref")) {
            at++;
        } else if (span_is(word, "acked") || span_is(word, "idmpauto") || span_is(word, "idmp")) {
            change->flags |= IF_UNKNOWN;
            at += span_is(word, "acked") ? 1 : 2U + span_is(word, "idmp");
        } else {
            break;
        }
    }
    if (has_limit && !(change->flags & APPROXIMATE))
        change->flags |= IF_UNKNOWN;
    bool valid = take_items(statement, at + 1, 2, change);
    change->count = 1;
    if (!valid || span_is(statement->argv[at], "*"))
        return valid;
    change->operands = &statement->argv[at];
    /* Redis's own reading of an ID is loose, but it needs a digit. */
    for (size_t i = 0; i < change->operands->len; i++) {
        if (isdigit((unsigned char)change->operands->data[i]))
            return true;
    }
    return false;
}

static bool linsert(const struct statement *statement, struct change *change) {
    change->operands = &statement->argv[3];
    return take_items(statement, 4, 1, change) &&
           (span_is(statement->argv[2], "before") || span_is(statement->argv[2], "after"));
}

static bool lset(const struct statement *statement, struct change *change) {
    change->operands = &statement->argv[2];
    return take_items(statement, 3, 1, change);
}

static bool to_second_key(const struct statement *statement, struct change *change) {
    change->sources = &statement->argv[1];
    change->source_count = 1;
    change->key = &statement->argv[2];
    change->count = 1;
    return true;
}

static bool lmove(const struct statement *statement, struct change *change) {
    const struct span *sides = &statement->argv[3];
    for (int i = 0; i < 2; i++) {
        if (span_is(sides[i], "left"))
            change->flags |= i == 0 ? FROM_HEAD : AT_HEAD;
        else if (!span_is(sides[i], "right"))
            return false;
    }
    return to_second_key(statement, change);
}

static bool smove(const struct statement *statement, struct change *change) {
    return take_items(statement, 3, 1, change) && to_second_key(statement, change);
}

static bool read_db(struct span text, struct change *change) {
    return span_to_integer(text, &change->db) && change->db >= 0 && change->db <= INT32_MAX;
}

static bool copy(const struct statement *statement, struct change *change) {
    for (size_t i = 3; i < statement->argc; i++) {
        if (span_is(statement->argv[i], "replace"))
            change->flags &= ~(unsigned)IF_MISSING;
        else if (!span_is(statement->argv[i], "db") || ++i == statement->argc ||
                 !read_db(statement->argv[i], change))
            return false;
    }
    return to_second_key(statement, change);
}

static bool move(const struct statement *statement, struct change *change) {
    change->sources = change->key;
    change->source_count = 1;
    return read_db(statement->argv[2], change);
}

static bool restore(const struct statement *statement, struct change *change) {
    if (!find_word(statement, 4, "replace"))
        change->flags |= IF_MISSING;
    return true;
}

static bool from_the_rest(const struct statement *statement, struct change *change) {
    if (command_is(statement->command, "bitop")) {
        struct span operation = *change->key++;
        if (span_is(operation, "not") && statement->argc != 4)
            return false;
        if (!span_is(operation, "and") && !span_is(operation, "or") && !span_is(operation, "xor") &&
            !span_is(operation, "not"))
            change->flags |= IF_UNKNOWN;
    }
    change->sources = change->key + 1;
    change->source_count = statement->argc - (size_t)(change->sources - statement->argv);
    return true;
}

static bool from_one(const struct statement *statement, struct change *change) {
    change->sources = &statement->argv[2];
    change->source_count = 1;
    return true;
}

static bool from_counted(const struct statement *statement, struct change *change) {
    change->sources = &statement->argv[3];
    change->source_count = statement_keys(statement).count - 1;
    if (statement->argc > 3 + change->source_count)
        change->flags &= ~(unsigned)HOLDS_EACH; /* an option may be wrong */
    return change->source_count > 0;
}

/* The last STORE counts. Words that are the values of other options do not. */
static bool with_store_option(const struct statement *statement, struct change *change) {
    const struct span *argv = statement->argv;
    change->sources = &argv[1];
    change->source_count = 1;
    for (size_t i = (size_t)-statement->command->effect->arity; i + 1 < statement->argc; i++) {
        if (span_is(argv[i], "store") || span_is(argv[i], "storedist"))
            change->key = &argv[++i];
        else if (span_is(argv[i], "by"))
            i++;
        else if (span_is(argv[i], "get") && ++i)
            change->flags |= MULTIPLIES;
    }
    return change->key != change->sources;
}

#define STRING(name, arity, kind, flags, parse)                                                    \
    { name, arity, CHANGE_##kind, TYPE_STRING, flags, parse, false }
#define EFFECT(name, arity, kind, type, flags, parse)                                              \
    { name, arity, CHANGE_##kind, TYPE_##type, flags, parse, false }

const struct effect growing_effects[] = {
    STRING("set", -3, SET, 0, set),
    STRING("setnx", 3, SET, IF_MISSING, string_in_last),
    STRING("setex", 4, SET, 0, setex),
    STRING("psetex", 4, SET, 0, setex),
    STRING("getset", 3, SET, IF_STRING, string_in_last),
    {"mset", -3, CHANGE_SET, TYPE_STRING, 0, mset, true},
    {"msetnx", -3, CHANGE_SET, TYPE_STRING, IF_MISSING | IF_ALL_AGREE, mset, true},
    {"msetex", -4, CHANGE_SET, TYPE_STRING, IF_ALL_AGREE, msetex, true},
    STRING("append", 3, APPEND, REPLIES_SIZE, string_in_last),
    STRING("setrange", 4, EXTEND, REPLIES_SIZE, setrange),
    STRING("setbit", 4, EXTEND, 0, setbit),
    STRING("bitfield", -2, EXTEND, 0, bitfield),
    STRING("incr", 2, REWRITE, 0, rewritten_string),
    STRING("decr", 2, REWRITE, 0, rewritten_string),
    STRING("incrby", 3, REWRITE, 0, rewritten_string),
    STRING("decrby", 3, REWRITE, 0, rewritten_string),
    STRING("incrbyfloat", 3, REWRITE, 0, rewritten_string),
    STRING("increx", -2, REWRITE, 0, rewritten_string),
    STRING("pfadd", -2, REWRITE, 0, rewritten_string),
    STRING("pfmerge", -2, REWRITE, 0, rewritten_string),
    STRING("pfdebug", -3, REWRITE, 0, rewritten_string),
    STRING("bitop", -4, STORE, HOLDS_EACH, from_the_rest),

    EFFECT("lpush", -3, PUSH, LIST, REPLIES_SIZE | AT_HEAD, elements),
    EFFECT("rpush", -3, PUSH, LIST, REPLIES_SIZE, elements),
    EFFECT("lpushx", -3, PUSH, LIST, REPLIES_SIZE | IF_PRESENT | AT_HEAD, elements),
    EFFECT("rpushx", -3, PUSH, LIST, REPLIES_SIZE | IF_PRESENT, elements),
    EFFECT("linsert", 5, INSERT, LIST, REPLIES_SIZE | AT_HEAD, linsert),
    EFFECT("lset", 4, REPLACE, LIST, 0, lset),
    EFFECT("lmove", 5, MOVE, LIST, 0, lmove),
    EFFECT("blmove", 6, MOVE, LIST, 0, lmove),
    EFFECT("rpoplpush", 3, MOVE, LIST, AT_HEAD, to_second_key),
    EFFECT("brpoplpush", 4, MOVE, LIST, AT_HEAD, to_second_key),
    EFFECT("sort", -2, STORE, LIST, AT_HEAD, with_store_option),

    EFFECT("sadd", -3, ADD, SET, REPLIES_ADDED, elements),
    EFFECT("smove", 4, MOVE, SET, REPLIES_ADDED, smove),
    EFFECT("sunionstore", -3, STORE, SET, HOLDS_EACH, from_the_rest),
    EFFECT("sinterstore", -3, STORE, SET, WITHIN_FIRST, from_the_rest),
    EFFECT("sdiffstore", -3, STORE, SET, WITHIN_FIRST, from_the_rest),

    EFFECT("hset", -4, ADD, HASH, REPLIES_ADDED, fields),
    EFFECT("hmset", -4, ADD, HASH, 0, fields),
    EFFECT("hsetnx", 4, ADD, HASH, REPLIES_ADDED | IF_MISSING, fields),
    EFFECT("hsetex", -6, ADD, HASH, 0, hsetex),
    EFFECT("hincrby", 4, ADD, HASH, KEEPS_VALUE | REPLIES_COUNTER, hincrby),
    EFFECT("hincrbyfloat", 4, ADD, HASH, KEEPS_VALUE, hincrbyfloat),

    EFFECT("zadd", -4, ADD, ZSET, REPLIES_ADDED, zadd),
    EFFECT("zincrby", 4, ADD, ZSET, REPLIES_DOUBLE, zincrby),
    EFFECT("geoadd", -5, ADD, ZSET, REPLIES_ADDED, geoadd),
    EFFECT("zunionstore", -4, STORE, ZSET, HOLDS_EACH, from_counted),
    EFFECT("zinterstore", -4, STORE, ZSET, WITHIN_FIRST, from_counted),
    EFFECT("zdiffstore", -4, STORE, ZSET, WITHIN_FIRST, from_counted),
    EFFECT("zrangestore", -5, STORE, ZSET, 0, from_one),
    EFFECT("geosearchstore", -8, STORE, ZSET, 0, from_one),
    EFFECT("georadius", -6, STORE, ZSET, 0, with_store_option),
    EFFECT("georadiusbymember", -5, STORE, ZSET, 0, with_store_option),

    EFFECT("xadd", -5, PUSH, STREAM, 0, xadd),
    EFFECT("xsetid", -3, NONE, STREAM, 0, NULL),
    EFFECT("xidmprecord", -2, NONE, STREAM, 0, NULL),
    {"xgroup", -2, CHANGE_NONE, TYPE_STREAM, MAY_CREATE, NULL,
     true}, /* where it has no subcommands */
    {"xgroup|create", -5, CHANGE_NONE, TYPE_STREAM, MAY_CREATE, NULL, true},
    {"xgroup|createconsumer", 5, CHANGE_NONE, TYPE_STREAM, 0, NULL, true},

    EFFECT("arset", -4, UNKNOWN, OTHER, 0, elements),
    EFFECT("armset", -4, UNKNOWN, OTHER, 0, elements),
    EFFECT("arinsert", -3, UNKNOWN, OTHER, 0, elements),
    EFFECT("arring", -4, UNKNOWN, OTHER, 0, elements),

    EFFECT("rename", 3, COPY, UNKNOWN, TAKES_SOURCE | AT_HEAD, to_second_key),
    EFFECT("renamenx", 3, COPY, UNKNOWN, TAKES_SOURCE | IF_MISSING | AT_HEAD, to_second_key),
    EFFECT("copy", -3, COPY, UNKNOWN, IF_MISSING | AT_HEAD, copy),
    EFFECT("move", 3, COPY, UNKNOWN, TAKES_SOURCE | IF_MISSING | AT_HEAD, move),
    EFFECT("restore", -4, STORE, UNKNOWN, AT_HEAD, restore),
    EFFECT("restore-asking", -4, STORE, UNKNOWN, AT_HEAD, restore),
    {"eval", -3, CHANGE_SCRIPT, TYPE_UNKNOWN, 0, NULL, true},
    {"evalsha", -3, CHANGE_SCRIPT, TYPE_UNKNOWN, 0, NULL, true},
    {"fcall", -3, CHANGE_SCRIPT, TYPE_UNKNOWN, 0, NULL, true},
    {0},
};
