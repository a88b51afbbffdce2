/* The tools on keys that keycap itself has split, and the budget that keycap split goes by. */
#include "tools/tool.h"

static const char *const types[] = {"hash", "list", "set", "string", "zset"};

SCENARIO(purge_split, keys_that_keycap_split_are_scanned_and_purged_whole) {
    struct server *redis = server_start("");
    const char *backend = backend_option(redis->port);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        make_key(redis->admin, types[i], text("k:%s", types[i]), i == 3 ? 20000 : 700);
    struct tool split =
        TOOL(0, "split", backend, "--prefix", "k:", "--max-elements", "20", "--max-bytes", "4KiB");
    EXPECT_TEXT(split.output, "Keys split: 5.");

    json_t *report = TOOL_JSON("scan", backend);
    long long total = 0;
    cr_assert_str_eq(reported_names(report), "k:hash k:list k:set k:string k:zset");
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        json_t *key = reported_key(report, text("k:%s", types[i]));
        cr_assert_str_eq(json_text(key, "type"), types[i]);
        cr_assert_str_eq(json_text(key, "encoding"), "split");
        cr_assert_eq(json_number(key, i == 3 ? "value_bytes" : "elements"), i == 3 ? 20000 : 700);
        total += json_number(key, "memory_bytes");
    }
    EXPECT(redis->admin, text(":%lld", total),
           "EVAL \"local sum = 0 for _, key in ipairs(redis.call('KEYS', 'k:*')) do "
           "sum = sum + redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0) end return sum\" 0");

    EXPECT_TEXT(TOOL(0, "purge", backend, "--prefix", "k:", "--max-bytes", "1", "--yes").output,
                "Deleted 5 keys");
    EXPECT(redis->admin, "[keycap:split-prefixes]", "KEYS *");
    TOOL(0, "gc", backend);
    EXPECT(redis->admin, ":0", "DBSIZE");
}

SCENARIO(purge_split, split_goes_by_each_keys_rule_or_else_the_default) {
    struct server *redis = server_start("");
    const char *config = config_option(redis->port, "rules:\n"
                                                    "  - {prefix: 'k:tight', max_elements: 10}\n"
                                                    "  - {prefix: 'k:free', action: exempt}\n");
    make_key(redis->admin, "list", "k:tight", 11);
    make_key(redis->admin, "list", "k:free", 5001);
    make_key(redis->admin, "list", "k:full", 5000);
    make_key(redis->admin, "list", "k:over", 5001);
    EXPECT_TEXT(TOOL(0, "split", config, "--prefix", "k:", "--dry-run").output,
                "Keys that would be split: 2.");
    EXPECT_TEXT(TOOL(0, "split", config, "--prefix", "k:").output, "Keys split: 2.");
    EXPECT(redis->admin, "+stream", "TYPE k:tight");
    EXPECT(redis->admin, "+stream", "TYPE k:over");
    EXPECT_TEXT(TOOL(0, "split", config, "--prefix", "k:").output, "Keys split: 0.");
}

SCENARIO(purge_split, a_damaged_key_fails_a_merge_and_the_others_are_merged) {
    struct server *redis = server_start("");
    const char *backend = backend_option(redis->port);
    make_key(redis->admin, "list", "damaged", 100);
    make_key(redis->admin, "list", "sound", 100);
    TOOL(0, "split", backend, "--prefix", "", "--max-elements", "20");
    EXPECT(redis->admin, ":1", "DEL %s", call(redis->admin, "KEYS damaged:*")->items[0].text);
    struct tool merge = TOOL(1, "merge", backend, "--prefix", "");
    EXPECT_TEXT(merge.errors, "key \"damaged\" in database 0: \"SPLITKEY");
    EXPECT_TEXT(merge.output, "Keys merged: 1.");
    EXPECT(redis->admin, ":100", "LLEN sound");
    EXPECT(redis->admin, "+stream", "TYPE damaged");
}

SCENARIO(purge_split, a_key_that_a_full_server_cannot_split_is_an_error) {
    struct server *redis = server_start("");
    make_key(redis->admin, "list", "k", 5001);
    EXPECT_OK(redis->admin, "CONFIG SET maxmemory 1");
    EXPECT_TEXT(TOOL(1, "split", backend_option(redis->port), "--prefix", "k").errors, "key \"k\"");
    EXPECT(redis->admin, ":5001", "LLEN k");
}

SCENARIO(purge_split, gc_does_not_vouch_for_pieces_that_it_may_not_read) {
    struct server *redis = server_start("");
    make_split_hash(redis->admin, "theirs{k}", 6);
    EXPECT_OK(redis->admin, "ACL SETUSER default resetkeys ~mine:* ~keycap:*");
    EXPECT_TEXT(TOOL(0, "gc", backend_option(redis->port)).output, "Pieces in use: at least 0.");
}

SCENARIO(purge_split, upkeep_through_a_proxy_is_refused) {
    struct server *redis = server_start("");
    const char *proxy = backend_option(proxy_start(redis->port, "")->port);
    make_split_hash(redis->admin, "{k}", 6);
    static const char *const commands[] = {"split", "merge", "gc"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct tool tool = TOOL(1, commands[i], proxy, "--prefix", "", "--dry-run");
        EXPECT_TEXT(tool.errors, "is a keycap proxy");
        cr_assert_str_empty(tool.output);
    }
}
