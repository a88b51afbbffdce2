/* Blocking commands and WAIT. */
#include "proxy/stage.h"

#define SHORT_TIMEOUT "  timeout: 1s\n"
enum { PAST_THE_TIMEOUT_MS = 1500 };

struct waiting {
    const char *name;
    const char *arguments;
    const char *waker;
    const char *reply;
};

static const struct waiting waits[] = {
    {"BLPOP", "{a}0 {a}1 0", "RPUSH {a}1 v", "[{a}1 v]"},
    {"BRPOP", "{b}2 0", "RPUSH {b}2 v", "[{b}2 v]"},
    {"BLMOVE", "{c}3 {c}to LEFT RIGHT 0", "RPUSH {c}3 v", "v"},
    {"BRPOPLPUSH", "{a}4 {a}to 0", "RPUSH {a}4 v", "v"},
    {"BLMPOP", "0 1 {b}5 LEFT", "RPUSH {b}5 v", "[{b}5 [v]]"},
    {"BZPOPMIN", "{c}6 0", "ZADD {c}6 1 m", "[{c}6 m 1]"},
    {"BZPOPMAX", "{a}7 0", "ZADD {a}7 1 m", "[{a}7 m 1]"},
    {"BZMPOP", "0 1 {b}8 MIN", "ZADD {b}8 1 m", "[{b}8 [[m 1]]]"},
    {"XREAD", "BLOCK 0 STREAMS {c}9 0", "XADD {c}9 1-1 f v", "[[{c}9 [[1-1 [f v]]]]]"},
    {"XREADGROUP", "GROUP g me BLOCK 0 STREAMS {a}s >", "XADD {a}s 1-1 f v",
     "[[{a}s [[1-1 [f v]]]]]"},
};

static void expect_every_wait_outlasts_the_timeout(struct stage stage) {
    struct conn *waiters[COUNT_OF(waits)] = {0};
    EXPECT_OK(stage.client, "XGROUP CREATE {a}s g $ MKSTREAM");
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        if (!server_has_command(stage.redis, waits[i].name))
            continue;
        waiters[i] = conn_open(stage.port);
        post(waiters[i], "%s %s", waits[i].name, waits[i].arguments);
    }
    sleep_ms(PAST_THE_TIMEOUT_MS);
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        if (!waiters[i])
            continue;
        EXPECT_SILENCE(waiters[i], 0);
        cr_assert_neq(call(stage.client, "%s", waits[i].waker)->type, '-');
        EXPECT_NEXT(waiters[i], waits[i].reply);
    }
}

SCENARIO(blocking, every_blocking_command_outlasts_the_timeout_and_holds_up_nobody) {
    expect_every_wait_outlasts_the_timeout(stage_server("", SHORT_TIMEOUT ONE_THREAD));
}

SCENARIO(blocking, every_blocking_command_works_on_a_cluster) {
    expect_every_wait_outlasts_the_timeout(stage_cluster(SHORT_TIMEOUT ONE_THREAD));
}

SCENARIO(blocking, a_wait_longer_than_the_timeout_ends_in_nil) {
    struct stage stage = stage_server("", SHORT_TIMEOUT);
    struct conn *reader = conn_open(stage.port);
    struct conn *waiter = conn_open(stage.port);
    post(reader, "XREAD BLOCK %d STREAMS s $", PAST_THE_TIMEOUT_MS);
    post(waiter, "WAIT 1 %d", PAST_THE_TIMEOUT_MS);
    EXPECT(stage.client, "(nil)", "BLPOP k %.1f", PAST_THE_TIMEOUT_MS / 1000.0);
    EXPECT_NEXT(reader, "(nil)");
    EXPECT_NEXT(waiter, ":0");
}

SCENARIO(blocking, replies_and_errors_are_those_of_redis) {
    struct stage stage = stage_server("hz 100", "");
    EXPECT_LIKE_REDIS(&stage, "SELECT 1; RPUSH k a b; BLPOP k 0; LLEN k; BLMOVE k j LEFT LEFT 0; "
                              "BLPOP k 0.01; BLMOVE k j LEFT LEFT 0.01; ZADD z 1 m; BZPOPMIN z 0; "
                              "BLPOP k -1; BLPOP k x; BLPOP k; BZPOPMIN j 0; XREAD STREAMS s 0; "
                              "XREAD BLOCK 1 STREAMS s $; XREAD BLOCK x STREAMS s $; WAIT 0 0; "
                              "WAIT x 0; WAIT 1 -1; WAIT 1 1");
}

SCENARIO(blocking, later_commands_of_a_blocked_client_wait_their_turn) {
    struct stage stage = stage_server("", "");
    send_text(stage.client, "SET before 1\r\nBLPOP k 0\r\nSET after 1\r\nPING\r\n");
    EXPECT_NEXT(stage.client, "+OK");
    server_await_blocked(stage.redis, 1);
    EXPECT_SILENCE(stage.client, 50);
    EXPECT(stage.redis->admin, ":0", "EXISTS after");
    EXPECT(stage.redis->admin, ":1", "RPUSH k v");
    EXPECT_NEXT(stage.client, "[k v]", "+OK", "+PONG");
}

SCENARIO(blocking, waiters_are_served_in_the_order_they_came) {
    enum { WAITERS = 20 };
    struct stage stage = stage_server("", "");
    struct conn *waiters[WAITERS];
    for (int i = 0; i < WAITERS; i++) {
        waiters[i] = conn_open(stage.port);
        post(waiters[i], "BLPOP k 0");
        server_await_blocked(stage.redis, i + 1);
    }
    for (int i = 0; i < WAITERS; i++) {
        EXPECT(stage.client, ":1", "RPUSH k %d", i);
        EXPECT_NEXT(waiters[i], text("[k %d]", i));
    }
}

SCENARIO(blocking, a_client_that_leaves_while_blocked_swallows_nothing) {
    static const char *const requests[] = {"BLPOP k 0\r\n", "BLMOVE k j LEFT LEFT 0\r\n",
                                           "BLPOP k 0\r\nLPOP k\r\nBLPOP k 0\r\n"};
    struct stage stage = stage_server("", ONE_THREAD);
    for (size_t i = 0; i < 2 * COUNT_OF(requests); i++) {
        struct conn *leaver = conn_open(stage.port);
        send_text(leaver, requests[i / 2]);
        server_await_blocked(stage.redis, 1);
        (i % 2 ? conn_reset : conn_close)(leaver);
        server_await_blocked(stage.redis, 0);
        EXPECT(stage.client, ":1", "RPUSH k job");
        EXPECT(stage.client, "[k job]", "BLPOP k 1");
    }
}

SCENARIO(blocking, a_waiter_follows_its_slot_to_another_node) {
    struct stage stage = stage_cluster("");
    struct server *target = stage.cluster->nodes[1];
    post(stage.client, "BLPOP b 0");
    server_await_blocked(stage.cluster->nodes[0], 1);
    cluster_move_slot(stage.cluster, key_slot("b"), target);
    EXPECT(target->admin, ":1", "RPUSH b v");
    EXPECT_NEXT(stage.client, "[b v]");
}

/* On a connection that has written nothing, WAIT would confirm at once. */
static void expect_truthful_wait(struct conn *client, struct server *replica, const char *key) {
    EXPECT_OK(client, "SET %s first", key);
    EXPECT(client, ":1", "WAIT 1 10000");
    server_pause(replica);
    for (int i = 0; i < 2; i++) {
        queue(client, "SET %s second", key);
        queue(client, "WAIT 1 100");
        EXPECT_NEXT(client, "+OK", ":0");
    }
    server_resume(replica);
    EXPECT(client, ":1", "WAIT 1 10000");
    EXPECT(replica->admin, "second", "GET %s", key);
}

SCENARIO(blocking, wait_confirms_only_what_has_replicated) {
    struct stage stage = stage_server("", "");
    expect_truthful_wait(stage.client, replica_start(stage.redis, ""), "k");
    EXPECT(stage.redis->admin, "[k]", "KEYS *");
}

SCENARIO(blocking, wait_on_a_cluster_asks_the_node_that_was_written_to) {
    struct stage stage = stage_before(cluster_start_with_replicas(""), "");
    struct server *replica = stage.cluster->nodes[CLUSTER_PRIMARIES + 1];
    EXPECT_OK(replica->admin, "READONLY");
    expect_truthful_wait(stage.client, replica, "c");
    server_pause(replica);
    EXPECT_OK(stage.client, "SET c unreplicated");
    EXPECT_OK(stage.client, "SET a replicated");
    EXPECT(stage.client, ":0", "WAIT 1 100");
}

SCENARIO(blocking, wait_holds_up_nobody) {
    struct stage stage = stage_server("", ONE_THREAD);
    EXPECT_OK(stage.client, "SET k v");
    post(stage.client, "WAIT 1 0");
    server_await_blocked(stage.redis, 1);
    EXPECT(conn_open(stage.port), "v", "GET k");
    replica_start(stage.redis, "");
    EXPECT_NEXT(stage.client, ":1");
}

SCENARIO(blocking, waitaof_confirms_a_write) {
    struct stage stage = stage_server("appendonly yes\nappendfsync always", "");
    skip_without_command(stage.redis, "waitaof");
    EXPECT_OK(stage.client, "SET k v");
    EXPECT(stage.client, "[:1 :0]", "WAITAOF 1 0 10000");
}
