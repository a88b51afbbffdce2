/* Subscriptions of every kind, and MONITOR. */
#include "proxy/stage.h"

#define KEYSPACE_EVENTS "notify-keyspace-events KEA"

static struct conn *subscriber(const struct stage *stage, const char *verb, const char *channel) {
    struct conn *client = conn_open(stage->port);
    EXPECT(client, text("[%s %s :1]", verb, channel), "%s %s", verb, channel);
    return client;
}

SCENARIO(pubsub, subscribing_and_unsubscribing_answer_as_redis_does) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage,
                      "SET k v; SUBSCRIBE a b a; PSUBSCRIBE p*; UNSUBSCRIBE b none; "
                      "UNSUBSCRIBE; PUNSUBSCRIBE; GET k; SUBSCRIBE c; UNSUBSCRIBE c; GET k");
    EXPECT_LIKE_REDIS(&stage, "UNSUBSCRIBE; PUNSUBSCRIBE; UNSUBSCRIBE a b; SUBSCRIBE; PING");
}

SCENARIO(pubsub, a_subscriber_may_run_what_redis_lets_it) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage,
                      "SUBSCRIBE c; PING; PING x; SET k v; GET k; SELECT 1; CLIENT GETNAME; "
                      "MULTI; GET k; EXEC; NOSUCH; SUBSCRIBE; UNSUBSCRIBE; PING; GET k");
}

SCENARIO(pubsub, a_resp3_subscriber_hears_what_it_publishes) {
    struct stage stage = stage_server("", "");
    /* Redis learns of a close a moment later, and would count the subscriber in the next round. */
    EXPECT_LIKE_REDIS(&stage, "SUBSCRIBE c; PUBLISH c m; PING; UNSUBSCRIBE");
}

SCENARIO(pubsub, data_that_looks_like_a_message_is_a_plain_reply) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage, "RPUSH k message c m; SUBSCRIBE c; LRANGE k 0 -1; UNSUBSCRIBE; "
                              "LRANGE k 0 -1; PING");
}

SCENARIO(pubsub, every_subscriber_gets_every_message_in_order) {
    enum { SUBSCRIBERS = 10, MESSAGES = 500 };
    struct stage stage = stage_server("", "");
    struct conn *subscribers[SUBSCRIBERS];
    for (int i = 0; i < SUBSCRIBERS; i++)
        subscribers[i] = subscriber(&stage, "subscribe", "news");
    const char *large = filler('x', 300000);
    EXPECT(stage.client, text(":%d", SUBSCRIBERS), "PUBLISH news %s", large);
    for (int number = 0; number < MESSAGES; number++)
        queue(stage.client, "PUBLISH news %d", number);
    conn_flush(stage.client);
    for (int i = 0; i < SUBSCRIBERS; i++) {
        EXPECT_NEXT(subscribers[i], text("[message news %s]", large));
        for (int number = 0; number < MESSAGES; number++)
            EXPECT_NEXT(subscribers[i], text("[message news %d]", number));
    }
}

SCENARIO(pubsub, an_idle_subscription_outlasts_the_timeout) {
    struct stage stage = stage_server("", "  timeout: 1s\n");
    struct conn *modern = conn_open_resp3(stage.port);
    struct conn *classic = subscriber(&stage, "psubscribe", "n?ws");
    EXPECT(modern, ">[psubscribe n?ws :1]", "PSUBSCRIBE n?ws");
    EXPECT_SILENCE(classic, 1500);
    EXPECT(stage.client, ":0", "PUBLISH other m");
    EXPECT(stage.client, ":2", "PUBLISH news m");
    EXPECT_NEXT(classic, "[pmessage n?ws news m]");
    EXPECT_NEXT(modern, ">[pmessage n?ws news m]");
}

SCENARIO(pubsub, a_resp3_subscriber_gets_pushes_between_its_ordered_replies) {
    enum { ROUNDS = 500 };
    struct stage stage = stage_server("", "");
    struct conn *modern = conn_open_resp3(stage.port);
    EXPECT(modern, ">[subscribe c :1]", "SUBSCRIBE c");
    for (int i = 0; i < ROUNDS; i++) {
        post(stage.client, "PUBLISH c %d", i);
        post(modern, "INCR k");
    }
    for (int pushes = 0, replies = 0; pushes < ROUNDS || replies < ROUNDS;) {
        struct reply *next = receive(modern);
        EXPECT_REPLY(next, next->type == '>' ? text(">[message c %d]", pushes++)
                                             : text(":%d", ++replies));
    }
}

SCENARIO(pubsub, introspection_shows_subscribers_and_forgets_those_that_leave) {
    struct stage stage = stage_server("", ONE_THREAD);
    struct conn *leaver = subscriber(&stage, "subscribe", "news");
    EXPECT(stage.client, "[news]", "PUBSUB CHANNELS");
    EXPECT(stage.client, "[news :1]", "PUBSUB NUMSUB news");
    conn_close(leaver);
    WAIT_UNTIL(reply_is(call(stage.client, "PUBSUB CHANNELS"), "[]"));
    struct conn *next = subscriber(&stage, "subscribe", "other");
    EXPECT(stage.client, ":0", "PUBLISH news m");
    EXPECT(next, "[pong ]", "PING");
}

SCENARIO(pubsub, sharded_channels_work_on_one_server) {
    struct stage stage = stage_server("", "");
    skip_without_command(stage.redis, "ssubscribe");
    EXPECT_LIKE_REDIS(&stage, "SUNSUBSCRIBE; SSUBSCRIBE a b; SUBSCRIBE c; SUNSUBSCRIBE a; "
                              "UNSUBSCRIBE; GET k; SUNSUBSCRIBE; GET k");
    struct conn *listener = subscriber(&stage, "ssubscribe", "a");
    EXPECT(stage.client, ":1", "SPUBLISH a m");
    EXPECT_NEXT(listener, "[smessage a m]");
}

/* The keys lie on three different nodes of a cluster. */
static void expect_keyspace_events(struct stage stage) {
    struct conn *by_event = subscriber(&stage, "subscribe", "__keyevent@0__:set");
    struct conn *by_key = subscriber(&stage, "psubscribe", "__keyspace@0__:?");
    for (const char *key = "abc"; *key; key++) {
        EXPECT_OK(stage.client, "SET %c v", *key);
        EXPECT_NEXT(by_event, text("[message __keyevent@0__:set %c]", *key));
        EXPECT_NEXT(by_key, text("[pmessage __keyspace@0__:? __keyspace@0__:%c set]", *key));
    }
    EXPECT(by_event, "[unsubscribe __keyevent@0__:set :0]", "UNSUBSCRIBE");
    EXPECT(by_event, "v", "GET a");
}

SCENARIO(pubsub, keyspace_events_arrive) {
    expect_keyspace_events(stage_server(KEYSPACE_EVENTS, ""));
}

SCENARIO(pubsub, keyspace_events_arrive_from_every_node_of_a_cluster) {
    expect_keyspace_events(stage_before(cluster_start(KEYSPACE_EVENTS), ""));
}

SCENARIO(pubsub, on_a_cluster_a_message_arrives_once_wherever_it_is_published) {
    struct stage stage = stage_cluster("");
    struct conn *by_name = subscriber(&stage, "subscribe", "news");
    struct conn *by_pattern = subscriber(&stage, "psubscribe", "*");
    for (int i = 0; i <= CLUSTER_PRIMARIES; i++) {
        EXPECT(i < CLUSTER_PRIMARIES ? stage.cluster->nodes[i]->admin : stage.client, ":*",
               "PUBLISH news %d", i);
        EXPECT_NEXT(by_name, text("[message news %d]", i));
        EXPECT_NEXT(by_pattern, text("[pmessage * news %d]", i));
    }
    EXPECT_SILENCE(by_name, 100);
    EXPECT_SILENCE(by_pattern, 0);
    EXPECT(stage.client, "[news]", "PUBSUB CHANNELS");
    EXPECT(stage.client, "[news :1]", "PUBSUB NUMSUB news");
}

SCENARIO(pubsub, one_client_may_hold_sharded_channels_of_several_nodes) {
    struct stage stage = stage_cluster("");
    skip_without_command(stage.redis, "ssubscribe");
    struct conn *listener = subscriber(&stage, "ssubscribe", "a");
    EXPECT(listener, "[ssubscribe b :2]", "SSUBSCRIBE b");
    EXPECT(listener, "[ssubscribe c :3]", "SSUBSCRIBE c");
    for (const char *channel = "abc"; *channel; channel++) {
        EXPECT(stage.client, ":1", "SPUBLISH %c m", *channel);
        EXPECT_NEXT(listener, text("[smessage %c m]", *channel));
    }
    EXPECT(stage.client, "[a :1 b :1]", "PUBSUB SHARDNUMSUB a b");
    EXPECT(listener, "[sunsubscribe b :2]", "SUNSUBSCRIBE b");
    post(listener, "SUNSUBSCRIBE");
    EXPECT_NEXT(listener, "[sunsubscribe * :1]", "[sunsubscribe * :0]");
    EXPECT(listener, "+PONG", "PING");
}

/* keycap's own commands may come in between. */
static void expect_monitored(struct conn *monitor, const char *pattern) {
    while (!reply_is(EXPECT_NEXT(monitor, "+*"), pattern))
        continue;
}

static void expect_monitor_sees_every_key(struct stage stage) {
    struct conn *monitor = conn_open(stage.port);
    EXPECT_OK(monitor, "MONITOR");
    for (const char *key = "abc"; *key; key++) {
        EXPECT_OK(stage.client, "SET %c v", *key);
        expect_monitored(monitor, text("+* [0 *] \"SET\" \"%c\" \"v\"", *key));
    }
    post(monitor, "RESET");
    expect_monitored(monitor, "+RESET");
    EXPECT_OK(stage.client, "SET a unseen");
    EXPECT(monitor, "unseen", "GET a");
}

SCENARIO(monitor, shows_commands_until_reset) {
    expect_monitor_sees_every_key(stage_server("", ONE_THREAD));
}

SCENARIO(monitor, shows_the_commands_of_every_node_of_a_cluster) {
    expect_monitor_sees_every_key(stage_cluster(ONE_THREAD));
}

SCENARIO(monitor, ends_with_its_client) {
    struct stage stage = stage_server("", "");
    EXPECT_OK(stage.client, "MONITOR");
    EXPECT(stage.redis->admin, "* flags=O *", "CLIENT LIST");
    conn_close(stage.client);
    WAIT_UNTIL(!reply_is(call(stage.redis->admin, "CLIENT LIST"), "* flags=O *"));
}
