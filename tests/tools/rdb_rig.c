#include "tools/rdb_rig.h"

enum { DATABASES = 16 };

/* The key's length and its largest element, by reading all of it. */
static const char measure[] =
    "local k, t = KEYS[1], redis.call('TYPE', KEYS[1]).ok "
    "if t == 'string' then return {redis.call('STRLEN', k), redis.call('STRLEN', k)} end "
    "local read = ({list = {'LRANGE', k, 0, -1}, set = {'SMEMBERS', k}, hash = {'HGETALL', k}, "
    "  zset = {'ZRANGE', k, 0, -1}, stream = {'XRANGE', k, '-', '+'}})[t] "
    "local all, most = redis.call(unpack(read)), 0 "
    "for _, item in ipairs(all) do "
    "  for _, text in ipairs(t == 'stream' and item[2] or {item}) do "
    "    most = math.max(most, #text) end end "
    "return {t == 'hash' and #all / 2 or #all, most}";

const char *save_file(struct server *redis) {
    EXPECT_OK(redis->admin, "SAVE");
    return text("%s/dump.rdb", redis->folder);
}

json_t *report_on_save(struct server *redis) {
    return TOOL_JSON("rdb", save_file(redis), "--top", "100000");
}

void repeat_lua(struct conn *conn, const char *key, int count, const char *commands) {
    EXPECT(conn, "(nil)", "EVAL \"local r, k = redis.call, KEYS[1] for i = 1, %d do %s end\" 1 %s",
           count, commands, key);
}

static const char *select_key(struct conn *conn, json_t *row) {
    EXPECT_OK(conn, "SELECT %lld", json_number(row, "database"));
    return json_text(row, "key");
}

static void expect_same_expiry(struct conn *conn, const char *name, json_t *row) {
    long long ttl = EXPECT(conn, ":*", "PTTL %s", name)->integer;
    if (ttl < 0) {
        REQUIRE(json_is_null(json_object_get(row, "expires_at_unix_ms")), "%s expires", name);
        return;
    }
    long long now = EXPECT(conn, "[*]", "TIME")->items[0].integer * 1000;
    REQUIRE(llabs(json_number(row, "expires_at_unix_ms") - now - ttl) < PATIENCE_MS,
            "%s expires at another time", name);
}

static void expect_same_content(struct conn *conn, json_t *row) {
    const char *name = select_key(conn, row);
    const char *type = json_text(row, "type");
    EXPECT(conn, text("+%s", type), "TYPE %s", name);
    expect_same_expiry(conn, name, row);
    long long length = json_number(row, strcmp(type, "string") ? "elements" : "value_bytes");
    if (strcmp(type, "array") == 0) {
        EXPECT(conn, text(":%lld", length), "ARCOUNT %s", name);
        return;
    }
    const char *expected = text("[:%lld :%lld]", length, json_number(row, "largest_element_bytes"));
    struct reply *found = call(conn, "EVAL \"%s\" 1 %s", measure, name);
    REQUIRE(reply_is(found, expected), "%s has %s, not %s", name, reply_show(found), expected);
}

static long long count_keys(struct conn *conn) {
    long long keys = 0;
    for (int database = DATABASES - 1; database >= 0; database--) {
        if (reply_is(call(conn, "SELECT %d", database), "+OK"))
            keys += EXPECT(conn, ":*", "DBSIZE")->integer;
    }
    return keys;
}

void expect_same_contents(struct server *redis, json_t *report) {
    json_t *rows = json_object_get(report, "keys");
    for (size_t i = 0; i < json_array_size(rows); i++)
        expect_same_content(redis->admin, json_array_get(rows, i));
    long long keys = count_keys(redis->admin);
    REQUIRE(json_number(report, "total_keys") == keys && (long long)json_array_size(rows) == keys,
            "%zu of %lld keys are listed", json_array_size(rows), keys);
}

void expect_same_keys(struct server *redis, json_t *report) {
    expect_same_contents(redis, report);
    json_t *rows = json_object_get(report, "keys");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        const char *name = select_key(redis->admin, row);
        const char *encoding = call(redis->admin, "OBJECT ENCODING %s", name)->text;
        REQUIRE(strcmp(encoding, json_text(row, "encoding")) == 0, "%s is %s, not %s", name,
                encoding, json_text(row, "encoding"));
        long long memory = exact_memory(redis->admin, name);
        long long estimate = json_number(row, "memory_bytes");
        REQUIRE(llabs(estimate - memory) * 10 <= memory, "%s takes %lld bytes, not %lld", name,
                memory, estimate);
    }
}
