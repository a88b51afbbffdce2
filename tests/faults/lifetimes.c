/* A step that fails halfway through a longer exchange. AddressSanitizer sees the most here. */
#include "faults/faults.h"

enum { REDIS_STALL_MS = SHORT_TIMEOUT_MS + 400 };

SCENARIO(faults_lifetimes, a_measured_write_times_out) {
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(redis->port, SHORT_TIMEOUT SEND_ERRORS ROOMY_RULE);
    struct conn *client = served_client(proxy, "source");
    EXPECT(redis->admin, ":1", "SADD source member");
    EXPECT(client, ":1", "SUNIONSTORE first source");
    EXPECT_OK(redis->admin, "CLIENT PAUSE 60000 WRITE");
    struct reply *reply = call(client, "SUNIONSTORE second source");
    REQUIRE(reply_is(reply, "-INDOUBT *") || reply_is(reply, "-UNAVAILABLE *"), "it got %s",
            reply_show(reply));
    EXPECT_OK(redis->admin, "CLIENT UNPAUSE");
    await_recovery(client, "absent", "(nil)");
    EXPECT(client, ":1", "SUNIONSTORE third source");
}

SCENARIO(faults_lifetimes, the_password_changes_inside_a_watched_transaction) {
    struct server *redis = server_start("requirepass old\n");
    struct proxy *proxy = proxy_start(redis->port, "");
    struct conn *client = conn_open(proxy->port);
    EXPECT_OK(redis->admin, "AUTH old");
    EXPECT_OK(client, "AUTH old");
    EXPECT_OK(client, "WATCH k");
    EXPECT_OK(client, "MULTI");
    EXPECT_OK(redis->admin, "CONFIG SET requirepass new");
    queue(client, "SET k v");
    struct reply *reply = try_receive(client, PATIENCE_MS);
    REQUIRE(reply ? reply_is(reply, "+QUEUED") : client->closed, "neither queued nor closed");
    struct conn *newcomer = conn_open(proxy->port);
    EXPECT_OK(newcomer, "AUTH new");
    EXPECT(newcomer, "(nil)", "GET k");
}

static struct conn *client_of_stalled(struct server *redis) {
    struct conn *client = served_client(proxy_start(redis->port, SHORT_TIMEOUT SEND_ERRORS), "k");
    server_pause(redis);
    return client;
}

/* Redis is back in time for the requests behind the first, if they were to be sent. */
static void expect_pipeline_dropped(const char *pipeline) {
    struct server *redis = server_start("");
    struct conn *client = client_of_stalled(redis);
    send_text(client, pipeline);
    sleep_ms(REDIS_STALL_MS);
    server_resume(redis);
    EXPECT_NEXT(client, "-UNAVAILABLE *");
    EXPECT_CLOSED(client);
    EXPECT(redis->admin, ":0", "DBSIZE");
}

SCENARIO(faults_lifetimes, a_pipeline_behind_a_failed_multi_does_not_run) {
    expect_pipeline_dropped("MULTI\r\nINCR a\r\nINCR b\r\nEXEC\r\n");
}

SCENARIO(faults_lifetimes, a_pipeline_behind_a_failed_select_does_not_run) {
    expect_pipeline_dropped("SELECT 1\r\nSET k v\r\n");
}

SCENARIO(faults_lifetimes, a_lone_multi_or_select_that_fails_leaves_the_connection_usable) {
    struct server *redis = server_start("");
    struct conn *client = client_of_stalled(redis);
    EXPECT(client, "-UNAVAILABLE *", "MULTI");
    EXPECT(client, "-UNAVAILABLE *", "SELECT 1");
    server_resume(redis);
    await_recovery(client, "k", "(nil)");
    EXPECT_OK(client, "SET k v");
    EXPECT(redis->admin, "v", "GET k");
}

SCENARIO(faults_lifetimes, writes_resume_at_once_after_the_login_of_keycap_is_disconnected) {
    struct server *redis = server_start("user own on >secret ~* resetchannels +@all\n");
    struct proxy *proxy =
        proxy_start(redis->port, "  username: own\n  password: secret\n  timeout: 2s\n" ROOMY_RULE);
    struct conn *client = served_client(proxy, "k");
    EXPECT(client, ":1", "RPUSH before v");
    cr_assert_gt(EXPECT(redis->admin, ":*", "CLIENT KILL USER own")->integer, 0);
    sleep_ms(300);
    EXPECT(client, ":1", "RPUSH after v");
}
