/* Each command finds its node. Keys a, b and c lie on nodes 2, 0 and 1. */
#include "proxy/stage.h"

static long long redirects_sent(struct server *node, const char *kind) {
    const char *label = text("errorstat_%s:count=", kind);
    const char *line = strstr(call(node->admin, "INFO errorstats")->text, label);
    return line ? strtoll(line + strlen(label), NULL, 10) : 0;
}

static void expect_no_redirects(const struct stage *stage) {
    for (int i = 0; i < CLUSTER_PRIMARIES; i++)
        cr_assert_eq(redirects_sent(stage->cluster->nodes[i], "MOVED"), 0);
}

SCENARIO(cluster_routing, keys_go_straight_to_their_nodes) {
    static const char *const tagged[] = {"{a}x", "x{b}", "{}a", "{{c}}", "{a}{b}", "x{", "}b{", ""};
    struct stage stage = stage_cluster("");
    for (size_t i = 0; i < 300; i++) {
        const char *key = i < COUNT_OF(tagged) ? tagged[i] : text("key:%zu", i);
        EXPECT_OK(stage.client, "SET '%s' %zu", key, i);
        EXPECT(stage_holder(&stage, key), text("%zu", i), "GET '%s'", key);
    }
    expect_no_redirects(&stage);
}

SCENARIO(cluster_routing, keys_are_found_wherever_a_command_keeps_them) {
    struct stage stage = stage_cluster("");
    struct conn *client = stage.client;
    for (const char *letter = "abc"; *letter; letter++) {
        const char *tag = text("{%c}", *letter);
        EXPECT(client, ":1", "EVAL 'return redis.call(\"ZADD\", KEYS[1], 1, 1)' 1 %sz other", tag);
        EXPECT(client, "[1]", "ZUNION 2 %sz %snone", tag, tag);
        EXPECT(client, ":1", "ZINTERSTORE %sy 1 %sz", tag, tag);
        EXPECT(client, ":1", "SORT %sz LIMIT 0 5 STORE %sl", tag, tag);
        EXPECT(client, ":1", "OBJECT REFCOUNT %sz", tag);
        EXPECT(client, ":*", "MEMORY USAGE %sz", tag);
        EXPECT(client, ":0", "BITOP AND %sd %snone", tag, tag);
        EXPECT_OK(client, "XGROUP CREATE %ss streams $ MKSTREAM", tag);
        EXPECT(client, "1-1", "XADD %ss 1-1 f v", tag);
        EXPECT(client, "[*1-1*]", "XREAD COUNT 1 STREAMS %ss %snone 0 0", tag, tag);
        EXPECT(client, "[*1-1*]", "XREADGROUP GROUP streams streams STREAMS %ss >", tag);
        EXPECT(client, "[length :1 *", "XINFO STREAM %ss", tag);
    }
    expect_no_redirects(&stage);
}

SCENARIO(cluster_routing, replies_keep_their_order_when_one_node_is_slow) {
    struct stage stage = stage_cluster("rules: [{prefix: small, max_bytes: 4}]\n");
    EXPECT_OK(stage.client, "MSET a slow b fast");
    server_pause(stage.cluster->nodes[2]);
    send_text(stage.client, "GET a\r\nPING\r\nSET small too-long\r\nGET b\r\n");
    EXPECT(conn_open(stage.port), "fast", "GET b");
    EXPECT_SILENCE(stage.client, 200);
    server_resume(stage.cluster->nodes[2]);
    EXPECT_NEXT(stage.client, "slow", "+PONG", "-BIGKEY *", "fast");
}

SCENARIO(cluster_routing, six_commands_may_span_slots) {
    struct stage stage = stage_cluster("");
    struct conn *client = stage.client;
    EXPECT_OK(client, "MSET a 0 b 2 c 3 {a}x 4 a 1");
    EXPECT(stage_holder(&stage, "c"), "3", "GET c");
    EXPECT(client, ":1", "RPUSH list v");
    EXPECT(client, "[3 (nil) 1 2 (nil) 1 4]", "MGET c none a b list a {a}x");
    struct reply *modern = EXPECT(conn_open_resp3(stage.port), "[1 (nil)]", "MGET a none");
    cr_assert_eq(modern->items[1].type, '_');
    EXPECT(client, ":4", "EXISTS a b none a c");
    EXPECT(client, ":2", "TOUCH a none b");
    EXPECT_SAME(client, stage.redis->admin, "MSET b 1 {b}x");
    EXPECT(client, "-ERR wrong number of arguments*", "MSET a changed b");
    EXPECT(client, "1", "GET a");
    EXPECT(client, ":2", "DEL a b a none");
    EXPECT(client, ":2", "UNLINK c {a}x b");
    expect_no_redirects(&stage);
}

SCENARIO(cluster_routing, thousands_of_keys_in_one_command_keep_their_places) {
    enum { KEYS = 5000 };
    struct stage stage = stage_cluster("");
    struct bytes pairs = {0};
    struct bytes keys = {0};
    for (int i = 0; i < KEYS; i++) {
        bytes_printf(&pairs, " key:%d %d", i, i);
        bytes_printf(&keys, " key:%d", i);
    }
    defer(free, pairs.data);
    defer(free, keys.data);
    EXPECT_OK(stage.client, "MSET%s", pairs.data);
    struct reply *values = call(stage.client, "MGET%s", keys.data);
    cr_assert_eq(values->count, KEYS);
    for (int i = 0; i < KEYS; i++)
        EXPECT_REPLY(&values->items[i], text("%d", i));
    EXPECT(stage.client, text(":%d", KEYS), "DEL%s", keys.data);
}

SCENARIO(cluster_routing, other_commands_that_span_slots_get_crossslot) {
    static const char *const commands[] = {"MSETNX b 1 a 2",
                                           "RENAME b a",
                                           "SUNION b a",
                                           "LMOVE b a LEFT LEFT",
                                           "BLPOP b a 0",
                                           "ZUNIONSTORE b 1 a",
                                           "EVAL 'return 1' 2 b a",
                                           "XREAD STREAMS b a 0 0",
                                           "COPY b a",
                                           "SORT b STORE a",
                                           "PFCOUNT b a"};
    struct stage stage = stage_cluster("");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        EXPECT_REPLY(EXPECT_SAME(stage.client, stage.redis->admin, "%s", commands[i]),
                     "-CROSSSLOT *");
    EXPECT(stage.client, ":0", "DBSIZE");
}

SCENARIO(cluster_routing, a_failed_part_fails_the_command) {
    struct stage stage = stage_cluster("");
    EXPECT_OK(stage.client, "MSET a 1 b 2");
    EXPECT_OK(stage_holder(&stage, "a"), "CONFIG SET maxmemory 1");
    EXPECT(stage.client, "-INDOUBT *", "MSET a 3 b 4");
    EXPECT(stage.client, "[1 4]", "MGET a b");
    EXPECT_OK(stage_holder(&stage, "a"), "ACL SETUSER default -mget -get");
    EXPECT(stage.client, "-NOPERM *", "MGET b a");
}

/* Its replies count up only if the pipeline took effect in order, each command once. */
static void expect_ordered_pushes(struct conn *client, const char *key, int first) {
    enum { PUSHES = 200 };
    for (int i = 0; i < PUSHES; i++) {
        queue(client, "RPUSH %s v", key);
        queue(client, "ECHO between");
    }
    for (int i = 0; i < PUSHES; i++)
        EXPECT_NEXT(client, text(":%d", first + i), "between");
    EXPECT_OK(client, "LTRIM %s 0 0", key);
}

SCENARIO(cluster_routing, moved_is_followed_in_order_and_remembered) {
    struct stage stage = stage_cluster(ONE_THREAD);
    struct server *source = stage.cluster->nodes[2];
    EXPECT(stage.client, ":1", "RPUSH a v");
    cluster_move_slot(stage.cluster, key_slot("a"), stage.cluster->nodes[0]);
    expect_ordered_pushes(stage.client, "a", 2);
    long long redirects = redirects_sent(source, "MOVED");
    expect_ordered_pushes(stage.client, "a", 2);
    cr_assert_eq(redirects_sent(source, "MOVED"), redirects);
}

SCENARIO(cluster_routing, ask_is_followed_in_order_and_not_remembered) {
    struct stage stage = stage_cluster(ONE_THREAD);
    EXPECT(stage.client, ":1", "RPUSH {a}moved v");
    EXPECT(stage.client, ":1", "RPUSH {a}stays v");
    struct migration migration =
        migration_begin(stage.cluster, key_slot("a"), stage.cluster->nodes[0]);
    migration_move_key(&migration, "{a}moved");
    expect_ordered_pushes(stage.client, "{a}moved", 2);
    expect_ordered_pushes(stage.client, "{a}stays", 2);
    expect_ordered_pushes(stage.client, "{a}new", 1);
    EXPECT(stage.client, "[{a}moved v]", "BLPOP {a}moved 0");
    cr_assert_gt(redirects_sent(migration.source, "ASK"), 0);
    cr_assert_gt(proxy_info(stage.proxy, "redirects"), 0);
    EXPECT(migration.target->admin, "[{a}new]", "KEYS *");
    expect_no_redirects(&stage);
}

SCENARIO(cluster_routing, a_later_write_waits_for_one_that_must_try_again) {
    struct stage stage = stage_cluster("");
    EXPECT_OK(stage.client, "MSET {a}1 old {a}2 old");
    struct migration migration =
        migration_begin(stage.cluster, key_slot("a"), stage.cluster->nodes[0]);
    migration_move_key(&migration, "{a}1");
    long long redirects = proxy_info(stage.proxy, "redirects") + proxy_info(stage.proxy, "retries");
    post(stage.client, "RENAME {a}2 {a}1");
    WAIT_UNTIL(proxy_info(stage.proxy, "redirects") + proxy_info(stage.proxy, "retries") >
               redirects);
    post(stage.client, "SET {a}2 new");
    EXPECT_SILENCE(stage.client, 50);
    migration_finish(&migration);
    EXPECT_NEXT(stage.client, "+OK", "+OK");
    EXPECT(stage.client, "[old new]", "MGET {a}1 {a}2");
}

SCENARIO(cluster_routing, a_replica_will_do_as_the_seed) {
    struct cluster *cluster = cluster_start_with_replicas("");
    struct conn *client = conn_open(proxy_start(cluster->nodes[CLUSTER_PRIMARIES]->port, "")->port);
    EXPECT_OK(client, "MSET a 1 b 2 c 3");
    EXPECT(client, ":1", "WAIT 1 10000");
    EXPECT(client, ":3", "DBSIZE");
    EXPECT(client, "*role:master*", "INFO replication");
}
