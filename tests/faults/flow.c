/* Long pipelines, fairness between clients, and waiting for room. */
#include "faults/background.h"

/* Far more than the sockets hold in either direction, so keycap has to keep reading. */
SCENARIO(faults_flow, a_long_pipeline_written_before_any_read_completes) {
    enum { REQUESTS = 10000, PADDING_BYTES = 4 * KIB };
    struct bounded bounded = bounded_start(128, 60);
    struct conn *client = conn_open(bounded.proxy->port);
    const char *padding = filler('p', PADDING_BYTES);
    EXPECT_OK(client, "SET k 0:%s", padding);
    for (int i = 1; i <= REQUESTS; i++)
        queue(client, "GETSET k %d:%s", i, padding);
    conn_flush(client);
    for (int i = 0; i < REQUESTS; i++) {
        struct reply *reply = receive(client);
        REQUIRE(reply->length > PADDING_BYTES && strtol(reply->text, NULL, 10) == i,
                "reply %d is %.80s", i, reply_show(reply));
    }
    bounded_check(&bounded);
}

SCENARIO(faults_flow, a_long_pipeline_of_tiny_requests_completes) {
    enum { REQUESTS = 100000 };
    struct bounded bounded = bounded_start(32, 60);
    struct conn *client = conn_open(bounded.proxy->port);
    for (int i = 0; i < REQUESTS; i++)
        queue(client, "INCR n");
    for (int i = 1; i <= REQUESTS; i++)
        REQUIRE(receive(client)->integer == i, "reply %d is wrong", i);
    bounded_check(&bounded);
}

SCENARIO(faults_flow, an_unread_pipeline_beyond_the_limit_harms_only_its_sender) {
    enum { VALUE_BYTES = 16 * KIB };
    struct bounded bounded = bounded_start(32, 10);
    struct background *witness = witness_start(bounded.proxy, "witness");
    pour(conn_open(bounded.proxy->port), text("GETSET k %s", filler('v', VALUE_BYTES)), 160 * MIB);
    witness_finish(witness);
    bounded_check(&bounded);
    EXPECT(bounded.redis->admin, text(":%d", VALUE_BYTES), "STRLEN k");
}

/* The counter tells how much of the pipeline ran before the latecomer's turn. */
SCENARIO(faults_flow, a_deep_pipeline_does_not_starve_a_later_client) {
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(redis->port, LONG_TIMEOUT "threads: 1\n");
    struct conn *hog = served_client(proxy, "n");
    struct conn *latecomer = served_client(proxy, "n");
    server_pause(redis);
    size_t ahead = pour(hog, "INCR n", 4 * MIB);
    post(latecomer, "INCRBY n 0");
    EXPECT_SILENCE(latecomer, 200);
    server_resume(redis);
    long long ran = EXPECT_NEXT(latecomer, ":*")->integer;
    REQUIRE(ran < (long long)ahead / 2, "it waited for %lld of %zu requests", ran, ahead);
}

/* Two unfinished values hold 40 of 64 MiB, so a third of 26 MiB cannot fit beside them. */
enum { CROWDED_MIB = 64, HOLDERS = 2, HELD_BYTES = 20 * MIB, LATE_BYTES = 26 * MIB };

static void take_up_room(struct proxy *proxy, struct upload holders[HOLDERS]) {
    for (int i = 0; i < HOLDERS; i++) {
        holders[i] = upload_begin(served_client(proxy, "held"), "held", HELD_BYTES);
        upload_offer(&holders[i], HELD_BYTES - 1, PATIENCE_MS);
    }
    WAIT_UNTIL(proxy_info(proxy, "buffered_bytes") >= HOLDERS * (HELD_BYTES - 1));
}

static void make_room(struct upload holders[HOLDERS]) {
    for (int i = 0; i < HOLDERS; i++)
        EXPECT_REPLY(upload_finish(&holders[i]), "+OK");
}

SCENARIO(faults_flow, a_request_waits_for_room_and_then_runs) {
    struct bounded bounded = bounded_start(CROWDED_MIB, 60);
    struct upload holders[HOLDERS];
    take_up_room(bounded.proxy, holders);
    struct upload late = upload_begin(served_client(bounded.proxy, "late"), "late", LATE_BYTES);
    upload_offer(&late, LATE_BYTES, 200);
    EXPECT_SILENCE(late.conn, 100);
    make_room(holders);
    EXPECT_REPLY(upload_finish(&late), "+OK");
    EXPECT(bounded.redis->admin, text(":%d", LATE_BYTES), "STRLEN late");
    bounded_check(&bounded);
}

SCENARIO(faults_flow, a_request_that_finds_no_room_in_time_gets_overloaded) {
    enum { TIMEOUT_SECONDS = 3 };
    struct bounded bounded = bounded_start(CROWDED_MIB, TIMEOUT_SECONDS);
    struct upload holders[HOLDERS];
    take_up_room(bounded.proxy, holders);
    struct conn *client = served_client(bounded.proxy, "late");
    long long start = now_ms();
    struct upload late = upload_begin(client, "late", LATE_BYTES);
    EXPECT_REPLY(upload_finish(&late), "-OVERLOADED *memory*");
    REQUIRE(now_ms() - start >= TIMEOUT_SECONDS * 900, "it waited only %lld ms", now_ms() - start);
    EXPECT(client, ":0", "EXISTS late");
    make_room(holders);
    cr_assert_eq(proxy_info(bounded.proxy, "errors_overloaded"), 1);
    cr_assert_eq(proxy_info(bounded.proxy, "clients_evicted"), 0);
}
