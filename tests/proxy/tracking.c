/* Client-side caching. */
#include "proxy/stage.h"

#define INVALIDATIONS "__redis__:invalidate"

static struct conn *tracker(const struct stage *stage, const char *options) {
    struct conn *client = conn_open_resp3(stage->port);
    EXPECT_OK(client, "CLIENT TRACKING ON %s", options);
    return client;
}

/* The keys lie on three different nodes of a cluster. */
static void expect_invalidations(const struct stage *stage, struct conn *reader,
                                 struct conn *listener, const char *opening) {
    EXPECT(reader, "[(nil) (nil) (nil)]", "MGET a b c");
    for (const char *key = "abc"; *key; key++) {
        EXPECT_OK(stage->client, "SET %c v", *key);
        EXPECT_NEXT(listener, text("%s [%c]]", opening, *key));
    }
    EXPECT(stage->client, ":3", "DEL a b c");
    EXPECT_SILENCE(listener, 50);
}

static void expect_pushed_invalidations(struct stage stage) {
    struct conn *neighbour = conn_open_resp3(stage.port);
    struct conn *reader = tracker(&stage, "");
    EXPECT(neighbour, "(nil)", "GET a");
    expect_invalidations(&stage, reader, reader, ">[invalidate");
    EXPECT(neighbour, "+PONG", "PING");
}

SCENARIO(tracking, a_reader_is_told_once_of_each_key_it_read) {
    expect_pushed_invalidations(stage_server("", ONE_THREAD));
}

SCENARIO(tracking, a_reader_is_told_by_every_node_of_a_cluster) {
    expect_pushed_invalidations(stage_cluster(ONE_THREAD));
}

static void expect_redirected_invalidations(struct stage stage) {
    struct conn *listener = conn_open(stage.port);
    struct conn *reader = conn_open(stage.port);
    long long id = client_id(listener);
    EXPECT(listener, "[subscribe " INVALIDATIONS " :1]", "SUBSCRIBE " INVALIDATIONS);
    EXPECT_OK(reader, "CLIENT TRACKING ON REDIRECT %lld", id);
    EXPECT(reader, text(":%lld", id), "CLIENT GETREDIR");
    EXPECT(reader, text("[flags [on] redirect :%lld prefixes []]", id), "CLIENT TRACKINGINFO");
    expect_invalidations(&stage, reader, listener, "[message " INVALIDATIONS);
    EXPECT(reader, "+PONG", "PING");
}

SCENARIO(tracking, redirect_reaches_a_subscriber_on_another_thread) {
    expect_redirected_invalidations(stage_server("", "threads: 4\n"));
}

SCENARIO(tracking, redirect_works_on_a_cluster) {
    expect_redirected_invalidations(stage_cluster("threads: 4\n"));
}

SCENARIO(tracking, redirect_may_come_before_the_subscription) {
    struct stage stage = stage_server("", "");
    struct conn *listener = conn_open(stage.port);
    struct conn *reader = tracker(&stage, text("REDIRECT %lld", client_id(listener)));
    EXPECT(listener, "[subscribe " INVALIDATIONS " :1]", "SUBSCRIBE " INVALIDATIONS);
    expect_invalidations(&stage, reader, listener, "[message " INVALIDATIONS);
}

SCENARIO(tracking, redirect_reaches_a_resp3_client_that_never_subscribed) {
    struct stage stage = stage_server("", "");
    struct conn *listener = conn_open_resp3(stage.port);
    struct conn *reader = tracker(&stage, text("REDIRECT %lld", client_id(listener)));
    expect_invalidations(&stage, reader, listener, ">[invalidate");
}

SCENARIO(tracking, a_reader_learns_that_its_listener_has_gone) {
    struct stage stage = stage_server("", "");
    struct conn *listener = conn_open_resp3(stage.port);
    long long id = client_id(listener);
    struct conn *reader = tracker(&stage, text("REDIRECT %lld", id));
    EXPECT(reader, "(nil)", "GET k");
    EXPECT_OK(listener, "QUIT");
    EXPECT_CLOSED(listener);
    EXPECT_OK(stage.client, "SET k v");
    EXPECT_NEXT(reader, text(">[tracking-redir-broken :%lld]", id));
}

SCENARIO(tracking, broadcast_covers_its_prefix_without_a_read) {
    struct stage stage = stage_server("", "");
    struct conn *reader = tracker(&stage, "BCAST PREFIX user:");
    EXPECT_OK(stage.client, "SET other v");
    EXPECT_OK(stage.client, "SET user:1 v");
    EXPECT_NEXT(reader, ">[invalidate [user:1]]");
    EXPECT_OK(stage.client, "FLUSHALL");
    EXPECT_NEXT(reader, ">[invalidate (nil)]");
}

SCENARIO(tracking, options_and_errors_are_those_of_redis) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage,
                      "CLIENT GETREDIR; CLIENT TRACKINGINFO; CLIENT CACHING YES; "
                      "CLIENT TRACKING MAYBE; CLIENT TRACKING ON PREFIX p; "
                      "CLIENT TRACKING ON REDIRECT 999999; CLIENT TRACKING ON REDIRECT x; "
                      "CLIENT TRACKING ON OPTIN OPTOUT; CLIENT TRACKING OFF; GET k; SET k v");
    EXPECT_LIKE_REDIS(&stage, "CLIENT TRACKING ON OPTIN; GET a; CLIENT CACHING YES; GET b; "
                              "SET a v; SET b v; CLIENT TRACKINGINFO; CLIENT TRACKING ON BCAST");
    EXPECT_LIKE_REDIS(&stage, "CLIENT TRACKING ON NOLOOP; GET a; SET a v; CLIENT GETREDIR");
    EXPECT_LIKE_REDIS(&stage, "CLIENT TRACKING ON; MULTI; GET a; EXEC; SET a v; GET a; "
                              "CLIENT TRACKING OFF; SET a w; PING");
}

SCENARIO(tracking, optin_works_under_a_reply_rule) {
    struct stage stage = stage_server("", "rules: [{prefix: \"\", max_reply_elements: 100}]\n");
    struct conn *client = conn_open_resp3(stage.port);
    EXPECT(stage.redis->admin, ":1", "HSET h field old");
    EXPECT_OK(client, "CLIENT TRACKING ON OPTIN");
    EXPECT_OK(client, "CLIENT CACHING YES");
    EXPECT(client, "%[field old]", "HGETALL h");
    EXPECT(stage.redis->admin, ":0", "HSET h field new");
    EXPECT_NEXT(client, ">[invalidate [h]]");
    EXPECT(client, "%[field new]", "HGETALL h");
    EXPECT(stage.redis->admin, ":0", "HSET h field newer");
    EXPECT_SILENCE(client, 100);
}

SCENARIO(tracking, getredir_works_inside_a_transaction) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage, "MULTI; CLIENT GETREDIR; CLIENT TRACKINGINFO; EXEC");
    long long target = client_id(conn_open(stage.port));
    EXPECT_OK(stage.client, "CLIENT TRACKING ON REDIRECT %lld", target);
    EXPECT_OK(stage.client, "MULTI");
    EXPECT(stage.client, "+QUEUED", "CLIENT GETREDIR");
    EXPECT(stage.client, text("[:%lld]", target), "EXEC");
}
