#include "tools/tool.h"

#include <signal.h>

static const char *const collections[] = {"list", "set", "hash", "zset", "stream"};

/* One key of each type on either side of the default budget, and a big one under another prefix. */
static struct server *server_with_big_keys(void) {
    struct server *redis = server_start("");
    for (size_t i = 0; i < COUNT_OF(collections); i++) {
        make_key(redis->admin, collections[i], text("p:over:%s", collections[i]), 5001);
        make_key(redis->admin, collections[i], text("p:full:%s", collections[i]), 5000);
    }
    make_key(redis->admin, "string", "p:over:string", (1 << 20) + 1);
    make_key(redis->admin, "string", "p:full:string", 1 << 20);
    EXPECT(redis->admin, ":1", "RPUSH p:over:heavy %s", filler('x', 1500000));
    make_key(redis->admin, "list", "q:list", 5001);
    return redis;
}

static void expect_only_big_keys_gone(struct server *redis) {
    EXPECT(redis->admin, "[]", "KEYS p:over:*");
    EXPECT(redis->admin, ":7", "DBSIZE");
    cr_assert_eq(server_calls(redis, "del"), 0);
}

SCENARIO(purge, it_lists_the_keys_over_budget_and_deletes_them_only_when_told) {
    struct server *redis = server_with_big_keys();
    const char *backend = backend_option(redis->port);
    cr_assert_str_eq(reported_names(TOOL_JSON("purge", backend, "--prefix", "p:")),
                     "p:over:hash p:over:heavy p:over:list p:over:set p:over:stream p:over:string "
                     "p:over:zset");
    const char *table = TOOL(0, "purge", backend, "--prefix", "p:", "--incremental").output;
    EXPECT_TEXT(table, "5,001 elements     p:over:zset\n");
    EXPECT_TEXT(table, "Found 7 keys");
    EXPECT(redis->admin, ":14", "DBSIZE");

    EXPECT_TEXT(TOOL(0, "purge", backend, "--prefix", "p*", "--yes").output, "Deleted 0 keys");
    EXPECT_TEXT(TOOL(0, "purge", backend, "--prefix", "p:", "--yes").output, "Deleted 7 keys");
    expect_only_big_keys_gone(redis);
}

SCENARIO(purge, incremental_deletion_takes_small_batches) {
    static const char *const removals[] = {"ltrim", "srem", "hdel", "zremrangebyrank", "xtrim"};
    struct server *redis = server_with_big_keys();
    struct tool purge =
        TOOL(0, "purge", backend_option(redis->port), "--prefix", "p:", "--yes", "--incremental");
    EXPECT_TEXT(purge.output, "Deleted 7 keys");
    expect_only_big_keys_gone(redis);
    for (size_t i = 0; i < COUNT_OF(removals); i++)
        cr_assert_geq(server_calls(redis, removals[i]), 9, "%s", removals[i]);
}

/* Each of the two lists takes twenty steps. Returns after the first. */
static struct tool start_slow_deletion(struct server *redis) {
    make_key(redis->admin, "list", "a", 10000);
    make_key(redis->admin, "list", "b", 10000);
    struct tool purge = TOOL_START("purge", backend_option(redis->port), "--prefix", "", "--yes",
                                   "--incremental", "--rate", "40");
    WAIT_UNTIL(server_calls(redis, "ltrim") > 0);
    return purge;
}

SCENARIO(purge, an_interruption_leaves_no_key_in_part) {
    struct server *redis = server_start("");
    struct tool purge = start_slow_deletion(redis);
    kill(purge.pid, SIGTERM);
    EXPECT_TEXT(tool_finish(purge, 128 + SIGTERM).output, "Deleted 1 key ");
    EXPECT(redis->admin, ":10000", "LLEN %s", call(redis->admin, "RANDOMKEY")->text);
}

SCENARIO(purge, a_key_that_shrinks_while_it_waits_its_turn_is_kept) {
    struct server *redis = server_start("");
    struct tool purge = start_slow_deletion(redis);
    const char *waiting = call(redis->admin, "LLEN a")->integer == 10000 ? "a" : "b";
    EXPECT_OK(redis->admin, "LTRIM %s 0 9", waiting);
    EXPECT_TEXT(tool_finish(purge, 0).output, "Deleted 1 key ");
    EXPECT(redis->admin, ":10", "LLEN %s", waiting);
}

SCENARIO(purge, each_key_is_held_to_its_own_rule) {
    static const char *const names[] = {"tight:1", "tight:loose:1", "tight:free:1", "unruled:1",
                                        "split:1"};
    struct server *redis = server_start("");
    const char *config =
        config_option(redis->port, "rules:\n"
                                   "  - {prefix: 'tight:', max_elements: 10}\n"
                                   "  - {prefix: 'tight:loose:', max_elements: 100}\n"
                                   "  - {prefix: 'tight:free:', action: exempt}\n"
                                   "  - {prefix: 'split:', max_elements: 10, action: split}\n");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        make_key(redis->admin, "list", names[i], 50);
    make_key(redis->admin, "stream", "split:stream", 50);
    cr_assert_str_eq(reported_names(TOOL_JSON("purge", config, "--prefix", "")),
                     "split:stream tight:1");
    EXPECT_TEXT(TOOL(0, "purge", config, "--prefix", "").output, "have no budget: 3.");
    cr_assert_str_eq(
        reported_names(TOOL_JSON("purge", config, "--prefix", "tight:", "--max-elements", "49")),
        "tight:1 tight:loose:1");
}

SCENARIO(purge, a_split_key_goes_by_its_total_and_takes_its_pieces_along) {
    struct server *redis = server_start("");
    const char *backend = backend_option(redis->port);
    const char *rule = "rules:\n  - prefix: cart\n    max_elements: 10\n    action: split\n";
    make_split_hash(redis->admin, "cart{big}", 5001);
    make_split_hash(redis->admin, "cart{small}", 100);
    make_key(redis->admin, "hash", "cart{gone}:keycap-piece:ffffffffffffffff:1", 5001);

    TOOL(0, "purge", config_option(redis->port, rule), "--prefix", "cart", "--yes");
    TOOL(0, "purge", backend, "--prefix", "cart{big}:", "--yes");
    EXPECT(redis->admin, ":7", "DBSIZE");
    const char *bounded = config_option(redis->port, text("%s    max_total_bytes: 100KiB", rule));
    cr_assert_str_eq(reported_names(TOOL_JSON("purge", bounded, "--prefix", "cart")), "cart{big}");

    cr_assert_str_eq(reported_names(TOOL_JSON("purge", backend, "--prefix", "cart", "--yes")),
                     "cart{big}");
    EXPECT(redis->admin, "[]", "KEYS cart{big}*");
    EXPECT(redis->admin, ":4", "DBSIZE");
}

SCENARIO(purge, a_head_of_a_later_format_is_left_alone) {
    struct server *redis = server_start("");
    EXPECT(redis->admin, "7*", "XADD k 7000000000000000000-0 keycap-split 2 key k state new");
    TOOL(0, "purge", backend_option(redis->port), "--prefix", "k", "--max-bytes", "1", "--yes");
    EXPECT(redis->admin, ":1", "EXISTS k");
}

SCENARIO(purge, names_stay_text_in_every_database) {
    struct server *redis = server_start("");
    EXPECT_OK(redis->admin, "SELECT 3");
    make_key(redis->admin, "list", "\"k\\x00\\x1b[2J\\r\\nFLUSHALL\\xff\"", 5001);
    EXPECT_OK(redis->admin, "SET k v");
    struct tool purge = TOOL(0, "purge", backend_option(redis->port), "--prefix", "k", "--yes");
    EXPECT_TEXT(purge.output, "k\\x00\\x1b[2J\\x0d\\x0aFLUSHALL\\xff\n");
    EXPECT(redis->admin, "[k]", "KEYS *");
}

SCENARIO(purge, a_refused_deletion_is_an_error) {
    struct server *redis = server_start("");
    make_key(redis->admin, "list", "k", 5001);
    EXPECT_OK(redis->admin, "ACL SETUSER default -unlink");
    struct tool purge = TOOL(1, "purge", backend_option(redis->port), "--prefix", "k", "--yes");
    EXPECT_TEXT(purge.errors, "NOPERM");
    EXPECT_NO_TEXT(purge.output, "Deleted");
}

SCENARIO(purge, every_primary_of_a_cluster_is_purged) {
    struct cluster *cluster = cluster_start("");
    const char *const tags[] = {"{b}", "{c}", "{a}"};
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        struct conn *node = cluster->nodes[i]->admin;
        make_key(node, "set", text("p:big%s", tags[i]), 101);
        make_key(node, "set", text("p:small%s", tags[i]), 100);
        make_split_hash(node, text("p:split%s", tags[i]), 51);
    }
    struct tool purge = TOOL(0, "purge", backend_option(cluster->nodes[1]->port), "--prefix",
                             "p:", "--max-elements", "100", "--yes", "--incremental");
    EXPECT_TEXT(purge.output, "Deleted 6 keys");
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        EXPECT(cluster->nodes[i]->admin, text("[p:small%s]", tags[i]), "KEYS *");
}

/* Holds purge at its first deletion, and runs `change` on both keys before it goes on. */
static void expect_one_spared(struct server *redis, const char *change) {
    EXPECT_OK(redis->admin, "CLIENT PAUSE 20000 WRITE");
    struct tool purge = TOOL_START("purge", backend_option(redis->port), "--prefix", "{k}",
                                   "--max-elements", "10", "--yes");
    WAIT_UNTIL(strstr(call(redis->admin, "INFO clients")->text, "\nblocked_clients:1"));
    queue(redis->admin, "CLIENT UNPAUSE");
    queue(redis->admin, "EVAL \"for _, key in ipairs(KEYS) do redis.call(%s) end\" 2 {k}1 {k}2",
          change);
    EXPECT_NEXT(redis->admin, "+OK", "(nil)");
    EXPECT_TEXT(tool_finish(purge, 0).output, "Deleted 1 key ");
    EXPECT(redis->admin, ":1", "EXISTS {k}1 {k}2");
}

SCENARIO(purge, a_key_that_shrinks_or_is_replaced_before_its_turn_stays) {
    struct server *redis = server_start("");
    make_key(redis->admin, "list", "{k}1", 11);
    make_key(redis->admin, "list", "{k}2", 11);
    expect_one_spared(redis, "'LPOP', key");
    EXPECT_OK(redis->admin, "FLUSHALL");
    make_split_hash(redis->admin, "{k}1", 6);
    make_split_hash(redis->admin, "{k}2", 6);
    expect_one_spared(redis, "'SET', key, 'new'");
}
