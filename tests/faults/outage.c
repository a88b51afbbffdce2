/* One server that is down or does not answer: timeouts, failing fast, and recovery. */
#include "faults/faults.h"

/* What a busy machine may add to a timeout. */
enum { LATE_MS = 3000 };

static void require_waited(long long start, long long wait_ms) {
    long long waited = now_ms() - start;
    REQUIRE(waited >= wait_ms * 9 / 10 && waited < wait_ms + LATE_MS,
            "it failed after %lld ms, and should after %lld", waited, wait_ms);
}

SCENARIO(faults_outage, keycap_starts_before_redis_and_serves_once_it_is_up) {
    struct server *redis = server_prepare("");
    struct proxy *proxy = proxy_start(redis->port, SHORT_TIMEOUT SEND_ERRORS ROOMY_RULE);
    struct conn *client = conn_open(proxy->port);
    EXPECT(client, "-UNAVAILABLE *", "RPUSH k early");
    server_launch(redis);
    await_recovery(client, "k", "(nil)");
    EXPECT(client, ":1", "RPUSH k late");
}

SCENARIO(faults_outage, a_client_is_closed_by_default_while_redis_is_not_yet_up) {
    struct server *redis = server_prepare("");
    struct proxy *proxy = proxy_start(redis->port, SHORT_TIMEOUT);
    struct conn *client = conn_open(proxy->port);
    post(client, "GET k");
    EXPECT_CLOSED(client);
}

SCENARIO(faults_outage, a_client_is_closed_by_default_when_redis_dies) {
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(redis->port, "  timeout: 2s\n");
    struct conn *client = served_client(proxy, "k");
    server_kill(redis);
    post(client, "GET k");
    EXPECT_CLOSED(client);

    server_launch(redis);
    bool served = false;
    for (long long start = now_ms(); !served && now_ms() - start < RECOVERY_MS; sleep_ms(20)) {
        REQUIRE(conn_reopen(client, proxy->port), "keycap no longer listens");
        queue(client, "GET k");
        struct reply *reply = try_receive(client, PATIENCE_MS);
        served = reply && EXPECT_REPLY(reply, "(nil)");
    }
    REQUIRE(served, "service did not resume in time");
}

SCENARIO(faults_outage, a_timeout_is_unavailable_for_a_read_and_in_doubt_for_a_write) {
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(redis->port, SHORT_TIMEOUT SEND_ERRORS);
    struct conn *reader = served_client(proxy, "old");
    struct conn *writer = served_client(proxy, "n");
    EXPECT_OK(redis->admin, "MSET old stale new fresh");
    server_pause(redis);
    long long start = now_ms();
    post(reader, "GET old");
    post(writer, "INCR n");
    EXPECT_NEXT(reader, "-UNAVAILABLE *");
    require_waited(start, SHORT_TIMEOUT_MS);
    EXPECT_NEXT(writer, "-INDOUBT *");

    /* The late replies go to nobody, and the write is not sent again. */
    server_resume(redis);
    await_recovery(reader, "new", "fresh");
    await_recovery(writer, "new", "fresh");
    cr_assert_leq(server_calls(redis, "incr"), 1);
    cr_assert_geq(proxy_info(proxy, "errors_unavailable"), 1);
    cr_assert_eq(proxy_info(proxy, "errors_indoubt"), 1);
}

SCENARIO(faults_outage, a_timeout_closes_the_client_by_default) {
    struct server *redis = server_start("");
    struct conn *client = served_client(proxy_start(redis->port, "  timeout: 2s\n"), "n");
    server_pause(redis);
    long long start = now_ms();
    post(client, "INCR n");
    EXPECT_CLOSED(client);
    require_waited(start, 2000);
    server_resume(redis);
}

SCENARIO(faults_outage, a_pause_shorter_than_the_timeout_goes_unnoticed) {
    struct server *redis = server_start("");
    struct conn *client = served_client(proxy_start(redis->port, LONG_TIMEOUT), "n");
    server_pause(redis);
    post(client, "INCR n");
    EXPECT_SILENCE(client, 1200);
    server_resume(redis);
    EXPECT_NEXT(client, ":1");
}

SCENARIO(faults_outage, the_timeout_comes_on_top_of_a_blocking_wait) {
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(redis->port, SHORT_TIMEOUT SEND_ERRORS);
    struct conn *patient = served_client(proxy, "queue");
    EXPECT(patient, "(nil)", "BLPOP queue 1.5");

    long long start = now_ms();
    post(patient, "BLPOP queue 1.5");
    server_await_blocked(redis, 1);
    server_pause(redis);
    EXPECT_NEXT(patient, "-INDOUBT *");
    require_waited(start, 1500 + SHORT_TIMEOUT_MS);
    server_resume(redis);
}

static bool fails_fast(struct conn *client) {
    long long start = now_ms();
    EXPECT(client, "-UNAVAILABLE *", "GET k");
    return now_ms() - start < SHORT_TIMEOUT_MS / 2;
}

static void check_failing_fast(void (*take_down)(struct server *),
                               void (*bring_back)(struct server *)) {
    enum { WRITES = 50 };
    struct server *redis = server_start("");
    struct conn *client = served_client(proxy_start(redis->port, SHORT_TIMEOUT SEND_ERRORS), "k");
    take_down(redis);
    WAIT_UNTIL(fails_fast(client));
    for (int i = 0; i < WRITES; i++)
        queue(client, "SET k %d", i);
    for (int i = 0; i < WRITES; i++)
        EXPECT_NEXT(client, "-UNAVAILABLE *");
    bring_back(redis);
    await_recovery(client, "k", "(nil)");
    cr_assert_eq(server_calls(redis, "set"), 0);
}

SCENARIO(faults_outage, a_dead_server_is_failed_fast_until_it_is_back) {
    check_failing_fast(server_kill, server_launch);
}

/* It still accepts connections, so only an answer shows that it is back. */
SCENARIO(faults_outage, a_silent_server_is_failed_fast_until_it_answers) {
    check_failing_fast(server_pause, server_resume);
}

/* The relay counts the attempts: it accepts each, and closes it when it finds no server. */
SCENARIO(faults_outage, reconnects_back_off_and_yet_notice_a_return) {
    enum { OUTAGE_MS = 4000, MOST_ATTEMPTS = 200 };
    struct server *redis = server_start("");
    struct relay *relay = relay_start(redis->port);
    struct proxy *proxy = proxy_start(relay_port(relay), SHORT_TIMEOUT SEND_ERRORS);
    struct conn *client = served_client(proxy, "k");
    int before = relay_connections(relay);
    server_kill(redis);
    for (long long start = now_ms(); now_ms() - start < OUTAGE_MS; sleep_ms(2))
        EXPECT(client, "-UNAVAILABLE *", "GET k");
    int attempts = relay_connections(relay) - before;
    REQUIRE(attempts > 0 && attempts < MOST_ATTEMPTS, "keycap connected %d times", attempts);
    server_launch(redis);
    await_recovery(client, "k", "(nil)");
}
