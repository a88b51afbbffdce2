/* What keycap scan reports. */
#include "tools/tool.h"

#include <time.h>

SCENARIO(scan, every_type_is_reported_as_redis_describes_it) {
    static const char *const types[] = {"string", "list", "set", "hash", "zset", "stream"};
    struct server *redis = server_start("");
    EXPECT_OK(redis->admin, "DEBUG POPULATE 3000 small");
    for (size_t i = 0; i < COUNT_OF(types); i++)
        make_key(redis->admin, types[i], text("big:%s", types[i]), 2000 + (int)i);
    long long expiry = (time(NULL) + 1000) * 1000LL;
    EXPECT(redis->admin, ":1", "PEXPIREAT big:list %lld", expiry);

    json_t *report = TOOL_JSON("scan", backend_option(redis->port), "--top", "6");
    long long total = 0;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const char *name = text("big:%s", types[i]);
        json_t *key = reported_key(report, name);
        cr_assert_str_eq(json_text(key, "type"), types[i]);
        EXPECT(redis->admin, json_text(key, "encoding"), "OBJECT ENCODING %s", name);
        cr_assert_eq(json_number(key, i == 0 ? "value_bytes" : "elements"), 2000 + (long long)i);
        cr_assert_eq(json_number(key, "memory_bytes"), exact_memory(redis->admin, name));
        total += json_number(key, "memory_bytes");
    }
    long long reported = json_number(reported_key(report, "big:list"), "expires_at_unix_ms");
    cr_assert(reported >= expiry - 2 && reported < expiry + PATIENCE_MS);
    cr_assert(json_is_null(json_object_get(reported_key(report, "big:set"), "expires_at_unix_ms")));
    cr_assert_eq(json_number(report, "total_keys"), 3006);
    cr_assert_eq(json_number(reported_prefix(report, "small:"), "keys"), 3000);
    cr_assert_eq(json_number(reported_prefix(report, "big:"), "memory_bytes"), total);
}

SCENARIO(scan, one_huge_field_among_many_is_not_missed) {
    struct server *redis = server_start("");
    EXPECT_OK(redis->admin, "DEBUG POPULATE 2000 plain 100");
    make_key(redis->admin, "hash", "lopsided", 4000);
    EXPECT(redis->admin, ":1", "HSET lopsided huge %s", filler('x', 2000000));
    make_key(redis->admin, "string", "runner-up", 1000000);
    json_t *report = TOOL_JSON("scan", backend_option(redis->port), "--top", "1");
    cr_assert_eq(json_number(reported_key(report, "lopsided"), "memory_bytes"),
                 exact_memory(redis->admin, "lopsided"));
}

SCENARIO(scan, it_samples_a_bounded_part_of_a_key_and_neither_writes_nor_subscribes) {
    struct server *redis = server_start("slowlog-log-slower-than 0");
    make_key(redis->admin, "set", "huge", 60000);
    EXPECT_OK(redis->admin,
              "ACL SETUSER default -@all +hello +command +info +scan +memory +type +object +pttl "
              "+scard +slowlog +acl");
    EXPECT_OK(redis->admin, "SLOWLOG RESET");
    json_t *report = TOOL_JSON("scan", backend_option(redis->port));
    cr_assert_eq(json_number(reported_key(report, "huge"), "elements"), 60000);
    const char *commands = reply_show(call(redis->admin, "SLOWLOG GET 100"));
    EXPECT_TEXT(commands, "SAMPLES 5000]");
    EXPECT_NO_TEXT(commands, "SAMPLES 0]");
    EXPECT(redis->admin, "[]", "ACL LOG");
}

SCENARIO(scan, all_databases_are_covered_unless_one_is_named) {
    struct server *redis = server_start("");
    make_key(redis->admin, "list", "first", 10);
    EXPECT_OK(redis->admin, "SELECT 11");
    make_key(redis->admin, "list", "second", 10);
    const char *backend = backend_option(redis->port);
    json_t *report = TOOL_JSON("scan", backend);
    cr_assert_eq(json_number(reported_key(report, "first"), "database"), 0);
    cr_assert_eq(json_number(reported_key(report, "second"), "database"), 11);
    cr_assert_str_eq(reported_names(TOOL_JSON("scan", backend, "--db", "11")), "second");
    cr_assert_str_eq(reported_names(TOOL_JSON("scan", backend, "--db", "5")), "");
    EXPECT_TEXT(TOOL(1, "scan", backend, "--db", "99").errors, "no database 99");
}

SCENARIO(scan, a_prefix_is_text_and_not_a_pattern) {
    static const char *const prefixes[] = {"a*", "a?", "a[bc]", "a\\b", "ab"};
    struct server *redis = server_start("");
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        EXPECT_OK(redis->admin, "SET '%s:1' v", prefixes[i]);
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        json_t *report = TOOL_JSON("scan", backend_option(redis->port), "--prefix", prefixes[i]);
        cr_assert_str_eq(reported_names(report), text("%s:1", prefixes[i]));
    }
}

SCENARIO(scan, a_split_key_is_one_key) {
    struct server *redis = server_start("");
    long long memory = make_split_hash(redis->admin, "cart:{7}", 300);
    EXPECT_OK(redis->admin, "SET keycap:split-prefixes 5:cart:,");
    json_t *report = TOOL_JSON("scan", backend_option(redis->port));
    json_t *key = reported_key(report, "cart:{7}");
    cr_assert_str_eq(reported_names(report), "cart:{7}");
    cr_assert_str_eq(json_text(key, "type"), "hash");
    cr_assert_str_eq(json_text(key, "encoding"), "split");
    cr_assert_eq(json_number(key, "elements"), 600);
    cr_assert_eq(json_number(key, "memory_bytes"), memory);
    cr_assert_eq(json_number(report, "total_keys"), 1);
    cr_assert_eq(json_number(reported_prefix(report, "cart:"), "memory_bytes"), memory);

    report = TOOL_JSON("scan", backend_option(redis->port), "--prefix", "cart:{7}:");
    cr_assert_eq(json_number(report, "total_memory_bytes"), 0);

    make_key(redis->admin, "hash", "cart:{7}:keycap-piece:ffffffffffffffff:1", 10);
    struct tool scan = TOOL(0, "scan", backend_option(redis->port), "--format", "json");
    cr_assert_eq(json_number(reported_key(tool_json(scan), "cart:{7}"), "memory_bytes"), memory);
    EXPECT_TEXT(scan.errors, "pieces that belong to no split key: 1;");
}

SCENARIO(scan, its_suggested_rules_pass_the_check) {
    struct server *redis = server_start("");
    make_key(redis->admin, "list", "feed:1", 9000);
    const char *path = text("%s/keycap.yaml", temp_folder());
    write_file(path, TOOL(0, "scan", backend_option(redis->port), "--suggest").output);
    EXPECT_TEXT(read_file(path), "feed:");
    EXPECT_TEXT(read_file(path), text("127.0.0.1:%d", redis->port));
    TOOL(0, "check", path);
}
