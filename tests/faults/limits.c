/* The limits on one request, on clients and on file descriptors. */
#include "faults/background.h"

#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define SMALL_REQUESTS LONG_TIMEOUT "limits: {request_bytes: 1MiB}\n"
#define TOO_BIG "-OVERLOADED *request_bytes*"

static struct reply *set_zeros(struct conn *client, const char *key, size_t size) {
    struct upload upload = upload_begin(client, key, size);
    return upload_finish(&upload);
}

SCENARIO(faults_limits, a_request_past_the_limit_is_refused_without_being_stored) {
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(redis->port, SMALL_REQUESTS);
    struct conn *client = served_client(proxy, "k");
    long long peak_before = proxy_peak_rss(proxy);
    struct upload upload = upload_begin(client, "k", 64 * MIB);
    upload_offer(&upload, 48 * MIB, PATIENCE_MS);
    cr_assert_lt(proxy_info(proxy, "buffered_bytes"), 2 * MIB);
    EXPECT_REPLY(upload_finish(&upload), TOO_BIG);
    EXPECT(client, ":0", "EXISTS k");
    cr_assert_lt(info_number(redis->admin, "stats", "total_net_input_bytes"), MIB);
    if (!proxy_is_sanitized(proxy))
        cr_assert_lt(proxy_peak_rss(proxy), peak_before + 16 * MIB);
}

SCENARIO(faults_limits, a_refused_request_keeps_its_place_and_its_body_never_runs) {
    struct conn *client = conn_open(proxy_start(server_start("")->port, SMALL_REQUESTS)->port);
    struct bytes body = {0};
    while (body.length <= MIB)
        bytes_printf(&body, "\r\n*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n");
    queue(client, "INCR n");
    queue(client, "SET k '%s' EX 100", body.data);
    queue(client, "INCR n");
    bytes_free(&body);
    EXPECT_NEXT(client, ":1", TOO_BIG, ":2");
    EXPECT_REPLY(set_zeros(client, "k", MIB - KIB), "+OK");
}

SCENARIO(faults_limits, small_arguments_add_up_to_the_request_limit) {
    struct conn *client = conn_open(proxy_start(server_start("")->port, SMALL_REQUESTS)->port);
    const char *third = filler('e', MIB / 3 + KIB);
    EXPECT(client, TOO_BIG, "RPUSH k %s %s %s tail", third, third, third);
    EXPECT(client, ":2", "RPUSH k %s %s", third, third);
}

SCENARIO(faults_limits, a_refused_request_aborts_its_transaction) {
    struct conn *client = conn_open(proxy_start(server_start("")->port, SMALL_REQUESTS)->port);
    EXPECT_OK(client, "MULTI");
    EXPECT(client, "+QUEUED", "SET first 1");
    EXPECT_REPLY(set_zeros(client, "second", 2 * MIB), TOO_BIG);
    EXPECT(client, "-EXECABORT *", "EXEC");
    EXPECT(client, ":0", "EXISTS first second");
}

SCENARIO(faults_limits, a_request_may_take_half_of_memory_and_no_more) {
    struct conn *client = conn_open(bounded_start(16, 60).proxy->port);
    EXPECT_REPLY(set_zeros(client, "k", 8 * MIB + 1), TOO_BIG);
    EXPECT_REPLY(set_zeros(client, "k", 8 * MIB - KIB), "+OK");
}

SCENARIO(faults_limits, a_request_with_too_many_arguments_is_refused) {
    enum { MOST_ARGUMENTS = 1 << 24, IN_CHUNK = 1 << 14 };
    struct conn *client = conn_open(proxy_start(server_start("")->port, LONG_TIMEOUT)->port);
    struct bytes chunk = {0};
    for (int i = 0; i < IN_CHUNK; i++)
        bytes_printf(&chunk, "$0\r\n\r\n");
    send_text(client, text("*%d\r\n$3\r\nDEL\r\n", MOST_ARGUMENTS + 1));
    for (int sent = 0; sent < MOST_ARGUMENTS; sent += IN_CHUNK)
        send_raw(client, chunk.data, chunk.length);
    bytes_free(&chunk);
    EXPECT_NEXT(client, "-OVERLOADED *argument*");
    EXPECT(client, "+PONG", "PING");
}

SCENARIO(faults_limits, a_protocol_error_gets_the_message_of_redis_and_a_close) {
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(redis->port, LONG_TIMEOUT);
    struct background *witness = witness_start(proxy, "witness");
    const char *requests[] = {filler('x', 64 * KIB + 1), "*1\r\n*1\r\n$4\r\nPING\r\n",
                              "*1\r\n$-5\r\n", "*1\r\n$99999999999999999999\r\n",
                              "*99999999999\r\n"};
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        struct conn *oracle = conn_open(redis->port);
        struct conn *client = conn_open(proxy->port);
        send_text(oracle, requests[i]);
        send_text(client, requests[i]);
        EXPECT_NEXT(client, reply_show(EXPECT_NEXT(oracle, "-ERR Protocol error*")));
        EXPECT_CLOSED(client);
    }
    witness_finish(witness);
}

SCENARIO(faults_limits, a_deeply_nested_reply_passes) {
    struct server *redis = server_start("");
    struct conn *client = conn_open(proxy_start(redis->port, LONG_TIMEOUT)->port);
    EXPECT_REPLY(EXPECT_SAME(client, redis->admin,
                             "EVAL 'local t = {7} for i = 1, 500 do t = {t} end return t' 0"),
                 "[[[*:7]]]*");
    EXPECT(client, "+PONG", "PING");
}

static bool admits_a_client(struct conn *candidate, int port) {
    REQUIRE(conn_reopen(candidate, port), "keycap no longer listens");
    queue(candidate, "PING");
    struct reply *reply = try_receive(candidate, PATIENCE_MS);
    return reply && reply_is(reply, "+PONG");
}

SCENARIO(faults_limits, a_client_past_the_limit_is_turned_away_until_another_leaves) {
    enum { MOST_CLIENTS = 5 };
    struct proxy *proxy = proxy_start(server_start("")->port, "limits: {clients: 5}\n");
    struct conn *admitted[MOST_CLIENTS];
    for (int i = 0; i < MOST_CLIENTS; i++)
        admitted[i] = served_client(proxy, "k");
    struct conn *extra = NULL;
    for (int i = 0; i < 4; i++) {
        extra = conn_open(proxy->port);
        EXPECT_NEXT(extra, "-OVERLOADED *clients*");
        EXPECT_CLOSED(extra);
    }
    for (int i = 0; i < MOST_CLIENTS; i++)
        EXPECT(admitted[i], text(":%d", i + 1), "INCR n");
    conn_close(admitted[0]);
    WAIT_UNTIL(admits_a_client(extra, proxy->port));
    EXPECT_NEXT(conn_open(proxy->port), "-OVERLOADED *clients*");
}

static long long cpu_ms(const struct proxy *proxy) {
    clockid_t clock = 0;
    struct timespec used = {0};
    REQUIRE(clock_getcpuclockid(proxy->pid, &clock) == 0 && clock_gettime(clock, &used) == 0,
            "keycap has no CPU clock");
    return used.tv_sec * 1000LL + used.tv_nsec / 1000000;
}

SCENARIO(faults_limits, running_out_of_file_descriptors_is_survived) {
    enum { DESCRIPTORS = 64, CROWD = 100, WATCH_MS = 600 };
    struct proxy *proxy = proxy_start(server_start("")->port, SEND_ERRORS "  timeout: 2s\n");
    struct background *witness = witness_start(proxy, "witness");
    struct conn *blocker = served_client(proxy, "queue");
    REQUIRE(prlimit(proxy->pid, RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, DESCRIPTORS}, NULL) ==
                0,
            "cannot lower keycap's limit");
    struct conn *crowd[CROWD];
    for (int i = 0; i < CROWD; i++)
        crowd[i] = conn_open(proxy->port);
    WAIT_UNTIL(access(text("/proc/%d/fd/%d", proxy->pid, DESCRIPTORS - 1), F_OK) == 0);

    /* A listener that stays readable must not keep a thread spinning. */
    long long cpu_before = cpu_ms(proxy);
    sleep_ms(WATCH_MS);
    cr_assert_lt(cpu_ms(proxy) - cpu_before, WATCH_MS / 3);

    /* This needs a backend connection of its own, for which there may be no descriptor. */
    struct reply *reply = call(blocker, "BLPOP queue 0.01");
    REQUIRE(reply->nil || reply_is(reply, "-UNAVAILABLE *") || reply_is(reply, "-OVERLOADED *"),
            "BLPOP gave %s", reply_show(reply));
    witness_finish(witness);

    for (int i = 0; i < CROWD; i++)
        conn_close(crowd[i]);
    WAIT_UNTIL(admits_a_client(crowd[0], proxy->port));
    WAIT_UNTIL(call(blocker, "BLPOP queue 0.01")->nil);
}
