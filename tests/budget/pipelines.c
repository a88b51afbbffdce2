/* keycap looks down a pipeline, to read sizes ahead of it and to refuse a flood cheaply. */
#include "budget/cases.h"

#define RULES RULE("max_elements: 3")

enum { KEYS = 600, FLOOD = 2000 };

static void queue_times(struct conn *client, int times, const char *commands) {
    for (int i = 0; i < times; i++)
        queue_joined(client, commands);
}

static void expect_refusals(struct conn *client, int count) {
    for (int i = 0; i < count; i++)
        EXPECT_NEXT(client, BIGKEY);
}

/* Only a process that knows it is alone reads ahead. */
static void await_credit(struct proxy *proxy, struct conn *client) {
    WAIT_UNTIL(call(client, "SADD k:first member")->type == ':' &&
               proxy_info(proxy, "writes_on_credit") > 0);
}

SCENARIO(budget_pipelines, unknown_keys_need_few_scripts) {
    struct rig rig = rig_with_rules(RULES);
    await_credit(rig.proxy, rig.client);
    for (int i = 0; i < KEYS; i++)
        queue(rig.client, "RPUSH k:%d a", i);
    for (int i = 0; i < KEYS; i++)
        EXPECT_NEXT(rig.client, ":1");
    cr_assert_lt(server_calls(rig.redis, "eval"), KEYS / 4);
}

/* Each key begins with 0 to 3 elements, and is pushed to twice. */
static void check_unknown_keys(struct proxy *proxy) {
    struct conn *client = conn_open(proxy->port);
    for (int i = 0; i < KEYS; i++)
        queue_times(client, i % 4,
                    text("EVAL 'return redis.call(\"RPUSH\", \"k:\" .. KEYS[1], 1)' 1 {%d}", i));
    for (int i = 0; i < KEYS / 4 * (1 + 2 + 3); i++)
        EXPECT_NEXT(client, ":*");
    await_credit(proxy, client);
    for (int i = 0; i < KEYS; i++)
        queue_times(client, 2, text("RPUSH k:{%d} a", i));
    for (int i = 0; i < KEYS; i++) {
        for (int size = i % 4 + 1; size <= i % 4 + 2; size++)
            EXPECT_NEXT(client, size <= 3 ? text(":%d", size) : BIGKEY);
    }
}

SCENARIO(budget_pipelines, sizes_that_are_read_ahead_are_exact) {
    check_unknown_keys(rig_with_rules(RULES).proxy);
}

SCENARIO(budget_pipelines, a_flood_costs_redis_few_commands) {
    struct rig rig = rig_with_rules(RULES);
    EXPECT(rig.client, ":3", "RPUSH k:a a b c");
    long long before = info_number(rig.direct, "stats", "total_commands_processed");
    queue_times(rig.client, FLOOD, "RPUSH k:a x");
    expect_refusals(rig.client, FLOOD);
    cr_assert_lt(info_number(rig.direct, "stats", "total_commands_processed") - before, FLOOD / 2);
    cr_assert_eq(proxy_info(rig.proxy, "writes_refused"), FLOOD);
}

/* Ends in the middle of a flood on a full key, with the replies still to be read. */
static void queue_flood(struct conn *client, const char *write, const char *then) {
    queue_times(client, FLOOD, write);
    queue_joined(client, then);
    expect_refusals(client, FLOOD);
}

static void check_floods_end(struct conn *client) {
    EXPECT(client, ":3", "RPUSH k:list a b c");
    queue_flood(client, "RPUSH k:list x", "LPOP k:list; RPUSH k:list d; RPUSH k:list x");
    EXPECT_NEXT(client, "a", ":3", BIGKEY);
    queue_flood(client, "RPUSH k:list x", "RPUSH k:other a; DEL k:list; RPUSH k:list a b c");
    EXPECT_NEXT(client, ":1", ":1", ":3");
    queue_flood(client, "RPUSH k:list x",
                "SADD k:list x; RPUSH k:list x; LINSERT k:list AFTER no x");
    EXPECT_NEXT(client, "-WRONGTYPE *", BIGKEY, ":-1");
    queue_flood(client, "RPUSH k:list x",
                "CLIENT REPLY SKIP; RPUSH k:list x; RPUSH k:list x; PING");
    EXPECT_NEXT(client, BIGKEY, "+PONG");

    EXPECT(client, ":3", "HSET k:hash a 1 b 1 c 1");
    queue_flood(client, "HSET k:hash x 1", "HSET k:hash a 2; HSET k:hash x 1; HINCRBY k:hash a 1");
    EXPECT_NEXT(client, ":0", BIGKEY, ":3");
    EXPECT(client, ":3", "ZADD k:zset 0 a 0 b 0 c");
    queue_flood(client, "ZADD k:zset 1 x", "ZADD k:zset 1 a; ZADD k:zset XX 1 x");
    EXPECT_NEXT(client, ":0", ":0");
}

SCENARIO(budget_pipelines, a_flood_refuses_no_write_that_fits) {
    struct rig rig = rig_with_rules(RULES);
    check_floods_end(rig.client);
    queue_flood(rig.client, "RPUSH k:list x", "");
    EXPECT(rig.direct, ":1", "DEL k:list");
    EXPECT(rig.client, ":1", "RPUSH k:list x");
}

SCENARIO(budget_pipelines, a_flood_of_appends_refuses_no_overwrite) {
    struct rig rig = rig_with_rules(RULE("max_bytes: 4"));
    EXPECT_OK(rig.client, "SET k:a 1234");
    queue_flood(rig.client, "APPEND k:a x", "SETRANGE k:a 1 x; APPEND k:a ''; SETBIT k:a 0 1");
    EXPECT_NEXT(rig.client, ":4", ":4", ":0");
}

SCENARIO(budget_pipelines, a_cluster_gives_the_same_answers) {
    struct proxy *proxy = proxy_start(cluster_start("")->nodes[0]->port, RULES);
    check_unknown_keys(proxy);
    check_floods_end(conn_open(proxy->port));
}

SCENARIO(budget_pipelines, a_forbidden_write_in_a_flood_gets_redis_s_own_denial) {
    struct rig rig = rig_with_rules(RULES);
    if (server_version(rig.redis) < 700)
        cr_skip_test("this server's scripts cannot ask about rights");
    rig_add_user(rig.redis, "~* +@all -lpush");
    EXPECT(rig_log_in(rig.client), ":3", "RPUSH k:a a b c");
    queue_flood(rig.client, "RPUSH k:a x", "LPUSH k:a x");
    EXPECT_NEXT(rig.client, "-NOPERM *");
}
