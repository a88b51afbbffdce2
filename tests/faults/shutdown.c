/* SIGTERM. proxy_await_exit checks the exit code and the sanitizers' reports. */
#include "faults/faults.h"

#include <signal.h>

enum { EXIT_MS = 10000 };

static long long send_signal(const struct proxy *proxy, int number) {
    REQUIRE(kill(proxy->pid, number) == 0, "keycap is not running");
    return now_ms();
}

static void require_timely_exit(struct proxy *proxy, long long signalled_at) {
    proxy_await_exit(proxy);
    REQUIRE(now_ms() - signalled_at <= EXIT_MS, "keycap took %lld ms", now_ms() - signalled_at);
}

SCENARIO(faults_shutdown, a_request_in_flight_finishes) {
    struct server *redis = server_start("");
    struct relay *relay = relay_start(redis->port);
    struct proxy *proxy = proxy_start(relay_port(relay), LONG_TIMEOUT);
    struct conn *client = served_client(proxy, "n");
    relay_delay(relay, 700);
    post(client, "INCR n");
    WAIT_UNTIL(server_calls(redis, "incr") == 1);
    long long signalled_at = send_signal(proxy, SIGTERM);
    EXPECT_NEXT(client, ":1");
    EXPECT_CLOSED(client);
    require_timely_exit(proxy, signalled_at);
}

SCENARIO(faults_shutdown, a_large_reply_on_its_way_out_is_delivered_whole) {
    enum { VALUE_BYTES = 16 * MIB };
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(redis->port, LONG_TIMEOUT);
    struct conn *client = served_client(proxy, "big");
    EXPECT(redis->admin, ":*", "SETRANGE big %d x", VALUE_BYTES - 1);
    post(client, "GET big");
    WAIT_UNTIL(server_calls(redis, "get") == 1);
    long long signalled_at = send_signal(proxy, SIGTERM);
    sleep_ms(300);
    cr_assert_eq(receive(client)->length, VALUE_BYTES);
    require_timely_exit(proxy, signalled_at);
}

SCENARIO(faults_shutdown, idle_blocked_and_subscribed_clients_are_closed) {
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(redis->port, LONG_TIMEOUT);
    struct conn *idle = served_client(proxy, "k");
    struct conn *subscribed = conn_open(proxy->port);
    struct conn *blocked = conn_open(proxy->port);
    struct conn *in_transaction = conn_open(proxy->port);
    EXPECT(subscribed, "[subscribe news :1]", "SUBSCRIBE news");
    EXPECT_OK(in_transaction, "MULTI");
    EXPECT(in_transaction, "+QUEUED", "SET k v");
    post(blocked, "BLPOP queue 0");
    server_await_blocked(redis, 1);

    long long signalled_at = send_signal(proxy, SIGTERM);
    EXPECT_CLOSED(blocked);
    EXPECT_CLOSED(subscribed);
    EXPECT_CLOSED(idle);
    EXPECT_CLOSED(in_transaction);
    require_timely_exit(proxy, signalled_at);
    EXPECT(redis->admin, ":0", "EXISTS k");
}

SCENARIO(faults_shutdown, neither_a_silent_redis_nor_stalled_clients_hold_keycap) {
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(redis->port, LONG_TIMEOUT);
    struct conn *waiting = served_client(proxy, "n");
    struct upload unfinished = upload_begin(served_client(proxy, "k"), "k", MIB);
    upload_offer(&unfinished, MIB / 2, PATIENCE_MS);
    EXPECT(redis->admin, ":*", "SETRANGE big %d x", 16 * MIB);
    post(conn_open(proxy->port), "GET big");
    WAIT_UNTIL(server_calls(redis, "get") == 1);
    server_pause(redis);
    post(waiting, "INCR n");
    EXPECT_SILENCE(waiting, 100);
    require_timely_exit(proxy, send_signal(proxy, SIGTERM));
    EXPECT_CLOSED(waiting);
}

SCENARIO(faults_shutdown, sigint_stops_a_keycap_that_never_reached_redis) {
    struct proxy *proxy = proxy_start(free_port(), "");
    require_timely_exit(proxy, send_signal(proxy, SIGINT));
}

SCENARIO(faults_shutdown, no_element_is_lost_to_a_consumer_that_is_closed) {
    enum { ELEMENTS = 20000, CONSUMERS = 8, POPS_EACH = ELEMENTS / CONSUMERS };
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(redis->port, "");
    EXPECT(redis->admin, "(nil)", "EVAL 'for i = 1, %d do redis.call(\"RPUSH\", \"q\", i) end' 0",
           ELEMENTS);
    struct conn *consumers[CONSUMERS];
    for (int i = 0; i < CONSUMERS; i++) {
        consumers[i] = conn_open(proxy->port);
        EXPECT(consumers[i], "[q *]", "BLPOP q 0");
        for (int pop = 1; pop < POPS_EACH; pop++)
            queue(consumers[i], "BLPOP q 0");
    }
    for (int i = 0; i < CONSUMERS; i++)
        conn_flush(consumers[i]);
    long long signalled_at = send_signal(proxy, SIGTERM);
    long long received = CONSUMERS;
    for (int i = 0; i < CONSUMERS; i++)
        for (struct reply *reply = NULL; (reply = try_receive(consumers[i], PATIENCE_MS));)
            received += reply_is(reply, "[q *]");
    require_timely_exit(proxy, signalled_at);
    EXPECT(redis->admin, text(":%lld", ELEMENTS - received), "LLEN q");
}

SCENARIO(faults_shutdown, a_transaction_at_a_silent_redis_does_not_hold_keycap) {
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(redis->port, LONG_TIMEOUT);
    struct conn *client = served_client(proxy, "k");
    EXPECT_OK(client, "WATCH k");
    EXPECT_OK(client, "MULTI");
    server_pause(redis);
    post(client, "SET k v");
    EXPECT_SILENCE(client, 100);
    require_timely_exit(proxy, send_signal(proxy, SIGTERM));
}
