#include "split/kinds.h"

enum { FILL_BATCH = 1000 };

const struct kind kinds[KINDS] = {
    [KIND_STRING] = {"string", "k:string", "APPEND", "STRLEN", "GET", ""},
    [KIND_LIST] = {"list", "k:list", "RPUSH", "LLEN", "LRANGE", "0 -1"},
    [KIND_SET] = {"set", "k:set", "SADD", "SCARD", "SMEMBERS", ""},
    [KIND_HASH] = {"hash", "k:hash", "HSET", "HLEN", "HGETALL", ""},
    [KIND_ZSET] = {"zset", "k:zset", "ZADD", "ZCARD", "ZRANGE", "0 -1 WITHSCORES"},
};

static const char *lasting(struct bytes *bytes) {
    defer(free, bytes->data);
    return bytes->data;
}

const char *kind_add(const struct kind *kind, const char *key, int first, int count) {
    struct bytes command = {0};
    bytes_printf(&command, "%s %s ", kind->add_command, key);
    for (int i = first; i < first + count; i++) {
        if (kind == &kinds[KIND_STRING])
            bytes_printf(&command, "%0*d", ELEMENT_BYTES, i);
        else if (kind == &kinds[KIND_HASH])
            bytes_printf(&command, " e%d v%d", i, i);
        else if (kind == &kinds[KIND_ZSET])
            bytes_printf(&command, " %d e%d", i, i);
        else
            bytes_printf(&command, " e%d", i);
    }
    return lasting(&command);
}

const char *kind_remove(const struct kind *kind, const char *key, int first, int count) {
    static const char *const removals[KINDS] = {
        [KIND_SET] = "SREM", [KIND_HASH] = "HDEL", [KIND_ZSET] = "ZREM"};
    if (kind == &kinds[KIND_LIST])
        return text("LPOP %s %d", key, count);
    struct bytes command = {0};
    bytes_printf(&command, "%s %s", removals[kind - kinds], key);
    for (int i = first; i < first + count; i++)
        bytes_printf(&command, " e%d", i);
    return lasting(&command);
}

const char *kind_read(const struct kind *kind, const char *key) {
    return text("%s %s %s", kind->read_command, key, kind->read_arguments);
}

void kind_fill(struct conn *conn, const struct kind *kind, const char *key, int count) {
    for (int first = 0; first < count; first += FILL_BATCH) {
        int batch = count - first < FILL_BATCH ? count - first : FILL_BATCH;
        EXPECT(conn, ":*", "%s", kind_add(kind, key, first, batch));
    }
}

void kind_split(const struct split_rig *rig, const struct kind *kind, const char *key, int count) {
    kind_fill(rig->client, kind, key, count);
    EXPECT_SPLIT(rig, key);
}

/* The number of the element that a whole read gives in this place, or -1 if it is damaged. */
static long element_at(const struct kind *kind, const struct reply *whole, int place) {
    char expected[ELEMENT_BYTES + 1];
    if (kind == &kinds[KIND_STRING]) {
        snprintf(expected, sizeof expected, "%0*d", ELEMENT_BYTES, place);
        return memcmp(whole->text + place * ELEMENT_BYTES, expected, ELEMENT_BYTES) ? -1 : place;
    }
    bool is_hash = kind == &kinds[KIND_HASH];
    bool paired = is_hash || kind == &kinds[KIND_ZSET];
    const struct reply *item = &whole->items[paired ? 2 * place : place];
    if (item->text[0] != 'e')
        return -1;
    long number = strtol(item->text + 1, NULL, 10);
    snprintf(expected, sizeof expected, "%s%ld", is_hash ? "v" : "", number);
    bool in_place = number == place || is_hash || kind == &kinds[KIND_SET];
    return in_place && (!paired || !strcmp(item[1].text, expected)) ? number : -1;
}

void expect_holds(const char *file, int line, struct conn *conn, const struct kind *kind,
                  const char *key, int count) {
    static const size_t units[KINDS] = {ELEMENT_BYTES, 1, 1, 2, 2};
    bool is_string = kind == &kinds[KIND_STRING];
    expect_call(file, line, conn, text(":%d", is_string ? count * ELEMENT_BYTES : count), "%s %s",
                kind->size_command, key);
    struct reply *whole = call(conn, "%s", kind_read(kind, key));
    bool intact = (is_string ? whole->length : whole->count) == count * units[kind - kinds];
    bool *seen = scratch((size_t)count + 1);
    for (int place = 0; intact && place < count; place++) {
        long number = element_at(kind, whole, place);
        intact = number >= 0 && number < count && !seen[number];
        seen[intact ? number : count] = true;
    }
    if (!intact)
        fail_at(file, line, "%s does not hold its %d elements: %.1500s", key, count,
                reply_show(whole));
}
