/* Memory stays bounded, and a well-behaved client is served, whatever the other clients do. */
#include "faults/background.h"

#include <signal.h>

/* The four headline scenarios run under the first limit. The others use one that fills sooner. */
enum { MEMORY_MIB = 128, SMALL_MEMORY_MIB = 32, TIMEOUT_SECONDS = 10 };

static void store_big_value(struct server *redis, int size) {
    EXPECT(redis->admin, text(":%d", size), "SETRANGE big %d x", size - 1);
}

static struct conn *ask_for_big_value(struct conn *client, int times) {
    for (int i = 0; i < times; i++)
        queue(client, "GET big");
    conn_flush(client);
    return client;
}

static void check_under_pressure(const struct bounded *bounded, struct background *witness) {
    await_steady_buffers(bounded->proxy);
    witness_finish(witness);
    bounded_check(bounded);
}

SCENARIO(faults_memory, a_client_that_asks_for_gigabytes_fills_neither_keycap_nor_redis) {
    struct bounded bounded = bounded_start(MEMORY_MIB, TIMEOUT_SECONDS);
    struct background *witness = witness_start(bounded.proxy, "witness");
    store_big_value(bounded.redis, MIB);
    struct conn *greedy = ask_for_big_value(conn_open(bounded.proxy->port), 3000);
    WAIT_UNTIL(server_calls(bounded.redis, "get") > 0);
    check_under_pressure(&bounded, witness);
    long long redis_peak = info_number(bounded.redis->admin, "memory", "used_memory_peak");
    REQUIRE(redis_peak < bounded.memory, "Redis grew to %lld MiB", redis_peak / MIB);

    /* It was only held back: more than keycap could ever hold comes through once it reads. */
    for (int i = 0; i < MEMORY_MIB + 32; i++)
        REQUIRE(receive(greedy)->length == MIB, "reply %d is not the value", i);
    bounded_check(&bounded);
}

SCENARIO(faults_memory, a_client_whose_replies_turn_big_is_bounded) {
    struct bounded bounded = bounded_start(SMALL_MEMORY_MIB, TIMEOUT_SECONDS);
    struct background *witness = witness_start(bounded.proxy, "witness");
    struct conn *client = ask_for_big_value(conn_open(bounded.proxy->port), 2000);
    for (int i = 0; i < 2000; i++)
        EXPECT_NEXT(client, "(nil)");
    store_big_value(bounded.redis, MIB);
    ask_for_big_value(client, 160);
    WAIT_UNTIL(server_calls(bounded.redis, "get") > 2000);
    check_under_pressure(&bounded, witness);
}

SCENARIO(faults_memory, the_worst_holders_are_disconnected_as_a_last_resort) {
    enum { GREEDY = 12 };
    struct bounded bounded = bounded_start(SMALL_MEMORY_MIB, TIMEOUT_SECONDS);
    struct background *witness = witness_start(bounded.proxy, "witness");
    struct conn *idle = served_client(bounded.proxy, "k");
    store_big_value(bounded.redis, 12 * MIB);
    for (int i = 0; i < GREEDY; i++)
        ask_for_big_value(conn_open(bounded.proxy->port), 1);
    WAIT_UNTIL(proxy_info(bounded.proxy, "clients_evicted") +
                   proxy_info(bounded.proxy, "errors_overloaded") >
               0);
    check_under_pressure(&bounded, witness);
    EXPECT_OK(idle, "SET k v");
}

SCENARIO(faults_memory, one_reply_larger_than_the_limit_is_bounded) {
    struct bounded bounded = bounded_start(SMALL_MEMORY_MIB, TIMEOUT_SECONDS);
    struct background *witness = witness_start(bounded.proxy, "witness");
    store_big_value(bounded.redis, 112 * MIB);
    ask_for_big_value(conn_open(bounded.proxy->port), 1);
    WAIT_UNTIL(server_calls(bounded.redis, "get") > 0);
    check_under_pressure(&bounded, witness);
}

SCENARIO(faults_memory, a_subscriber_that_never_reads_is_bounded) {
    struct bounded bounded = bounded_start(SMALL_MEMORY_MIB, TIMEOUT_SECONDS);
    struct background *witness = witness_start(bounded.proxy, "witness");
    EXPECT(conn_open(bounded.proxy->port), "[subscribe news :1]", "SUBSCRIBE news");
    const char *message = filler('m', MIB);
    for (int i = 0; i < 128; i++)
        EXPECT(bounded.redis->admin, ":*", "PUBLISH news %s", message);
    check_under_pressure(&bounded, witness);
}

SCENARIO(faults_memory, writes_poured_at_a_paused_redis_are_held_back_and_then_served) {
    enum { POURED_BYTES = 400 * MIB, VALUE_BYTES = 32 * KIB };
    struct bounded bounded = bounded_start(MEMORY_MIB, 60);
    struct background *witness = witness_start(bounded.proxy, "witness");
    struct conn *writer = served_client(bounded.proxy, "k");
    server_pause(bounded.redis);
    size_t taken = pour(writer, text("SET k %s", filler('v', VALUE_BYTES)), POURED_BYTES);
    server_resume(bounded.redis);
    REQUIRE(taken > 0 && taken < POURED_BYTES / VALUE_BYTES / 2, "keycap read %zu writes", taken);
    for (size_t i = 0; i < taken; i++)
        EXPECT_NEXT(writer, "+OK");
    witness_finish(witness);
    bounded_check(&bounded);
}

/* What keycap keeps about a request can outweigh the request. */
SCENARIO(faults_memory, tiny_writes_poured_at_a_paused_redis_are_bounded) {
    enum { WRITERS = 3 };
    struct bounded bounded = bounded_start(SMALL_MEMORY_MIB, 60);
    struct background *witness = witness_start(bounded.proxy, "witness");
    struct conn *writers[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        writers[i] = served_client(bounded.proxy, "n");
    server_pause(bounded.redis);
    for (int i = 0; i < WRITERS; i++)
        REQUIRE(pour(writers[i], "INCR n", 40 * MIB) > 0, "keycap read nothing");
    for (int i = 0; i < WRITERS; i++)
        conn_reset(writers[i]);
    server_resume(bounded.redis);
    witness_finish(witness);
    bounded_check(&bounded);
}

SCENARIO(faults_memory, a_paused_node_leaves_headroom_for_the_other_nodes) {
    struct cluster *cluster = cluster_start("cluster-node-timeout 60000\n");
    struct bounded bounded = {cluster->nodes[2], NULL, SMALL_MEMORY_MIB * MIB};
    bounded.proxy = proxy_start(cluster->nodes[0]->port, LONG_TIMEOUT "limits: {memory: 32MiB}\n");
    struct background *witness = witness_start(bounded.proxy, "{b}witness");
    struct conn *writer = served_client(bounded.proxy, "{a}");
    server_pause(bounded.redis);
    pour(writer, text("SET {a} %s", filler('v', 256 * KIB)), 160 * MIB);
    witness_finish(witness);
    server_resume(bounded.redis);
    EXPECT_NEXT(writer, "+OK");
    bounded_check(&bounded);
}

SCENARIO(faults_memory, hundreds_of_clients_stall_partway_through_large_values) {
    enum { STALLED = 300, PART_BYTES = MIB, PASSES = 4 };
    struct bounded bounded = bounded_start(MEMORY_MIB, TIMEOUT_SECONDS);
    struct background *witness = witness_start(bounded.proxy, "witness");
    struct upload uploads[STALLED];
    for (int i = 0; i < STALLED; i++)
        uploads[i] = upload_begin(conn_open(bounded.proxy->port), "stalled", 2 * PART_BYTES);
    size_t offered = 0;
    for (int pass = 0; pass < PASSES; pass++, sleep_ms(50))
        for (int i = 0; i < STALLED; i++)
            offered += upload_offer(&uploads[i], PART_BYTES / PASSES, 0);
    REQUIRE(offered > 32 * MIB, "only %zu bytes were sent, which is no pressure", offered);
    await_steady_buffers(bounded.proxy);
    EXPECT_OK(conn_open(bounded.proxy->port), "SET newcomer served");
    check_under_pressure(&bounded, witness);

    for (int i = 0; i < STALLED; i++)
        conn_reset(uploads[i].conn);
    WAIT_UNTIL(proxy_info(bounded.proxy, "buffered_bytes") < 4 * MIB);
    EXPECT(bounded.redis->admin, ":0", "EXISTS stalled");
}

static void vanish_mid_request(struct conn *client, int number) {
    if (number % 3 == 0)
        queue(client, "GET big");
    struct upload upload = upload_begin(client, "vanished", 128 * KIB);
    upload_offer(&upload, 96 * KIB, 0);
}

SCENARIO(faults_memory, thousands_of_clients_vanish_mid_request) {
    enum { WAVES = 15, WAVE = 200 };
    struct bounded bounded = bounded_start(MEMORY_MIB, TIMEOUT_SECONDS);
    struct background *witness = witness_start(bounded.proxy, "witness");
    store_big_value(bounded.redis, 16 * KIB);
    long long residents = proxy_info(bounded.proxy, "clients");
    for (int wave = 0; wave < WAVES; wave++) {
        struct conn *clients[WAVE];
        for (int i = 0; i < WAVE; i++)
            vanish_mid_request(clients[i] = conn_open(bounded.proxy->port), i);
        WAIT_UNTIL(proxy_info(bounded.proxy, "clients") == residents + WAVE);
        for (int i = 0; i < WAVE; i++)
            (i % 2 ? conn_reset : conn_close)(clients[i]);
        WAIT_UNTIL(proxy_info(bounded.proxy, "clients") == residents);
    }
    witness_finish(witness);
    bounded_check(&bounded);
    WAIT_UNTIL(proxy_info(bounded.proxy, "buffered_bytes") < 4 * MIB);
    EXPECT(bounded.redis->admin, ":0", "EXISTS vanished");
}

SCENARIO(faults_memory, memory_goes_back_to_the_system_after_a_burst) {
    enum { CLIENTS = 16, VALUE_BYTES = 3 * MIB, RETURN_MS = 10000 };
    struct bounded bounded = bounded_start(2 * MEMORY_MIB, 60);
    struct upload uploads[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        uploads[i].conn = served_client(bounded.proxy, "big");
    long long before = proxy_rss(bounded.proxy);

    for (int i = 0; i < CLIENTS; i++) {
        uploads[i] = upload_begin(uploads[i].conn, "big", VALUE_BYTES);
        upload_offer(&uploads[i], VALUE_BYTES - 1, PATIENCE_MS);
    }
    WAIT_UNTIL(proxy_info(bounded.proxy, "buffered_bytes") >= CLIENTS * (VALUE_BYTES - 1));
    for (int i = 0; i < CLIENTS; i++) {
        EXPECT_REPLY(upload_finish(&uploads[i]), "+OK");
        ask_for_big_value(uploads[i].conn, 1);
    }
    for (int i = 0; i < CLIENTS; i++)
        REQUIRE(receive(uploads[i].conn)->length == VALUE_BYTES, "the value did not come back");

    /* The clients stay connected, and send nothing that might prompt a clean-up. */
    if (!proxy_is_sanitized(bounded.proxy))
        WAIT_UNTIL_WITHIN(RETURN_MS, proxy_rss(bounded.proxy) <= before + 16 * MIB);
    WAIT_UNTIL(proxy_info(bounded.proxy, "buffered_bytes") < 4 * MIB);
}

SCENARIO(faults_memory, service_resumes_after_writers_fill_memory_at_a_stalled_redis) {
    enum { WRITERS = 100, STALL_MS = 2500 };
    struct bounded bounded = {server_start(""), NULL, 16 * MIB};
    bounded.proxy = proxy_start(bounded.redis->port,
                                SHORT_TIMEOUT SEND_ERRORS "threads: 1\nlimits: {memory: 16MiB}\n");
    struct conn *writers[WRITERS];
    struct bytes writes = {0};
    for (int i = 0; i < 20; i++)
        encode_command(&writes, text("SET k %s", filler('v', 30000)));
    defer(free, writes.data);
    for (int i = 0; i < WRITERS; i++)
        writers[i] = served_client(bounded.proxy, "k");
    server_pause(bounded.redis);
    /* keycap finds it all at once, so the waits for room end before the wait for Redis does. */
    kill(bounded.proxy->pid, SIGSTOP);
    for (int i = 0; i < WRITERS; i++)
        conn_offer(writers[i], writes.data, writes.length, 0);
    kill(bounded.proxy->pid, SIGCONT);
    sleep_ms(STALL_MS);
    server_resume(bounded.redis);
    await_recovery(conn_open(bounded.proxy->port), "absent", "(nil)");
    await_steady_buffers(bounded.proxy);
    bounded_check(&bounded);
}

SCENARIO(faults_memory, a_large_message_reaches_hundreds_of_subscribers) {
    enum { SUBSCRIBERS = 300, MESSAGE_BYTES = 900000 };
    struct bounded bounded = bounded_start(SMALL_MEMORY_MIB, TIMEOUT_SECONDS);
    struct conn *waiting[SUBSCRIBERS];
    for (int i = 0; i < SUBSCRIBERS; i++)
        EXPECT(waiting[i] = conn_open(bounded.proxy->port), "[subscribe c :1]", "SUBSCRIBE c");
    EXPECT(bounded.redis->admin, ":300", "PUBLISH c %s", filler('m', MESSAGE_BYTES));
    long long give_up_at = now_ms() + PATIENCE_MS;
    for (int left = SUBSCRIBERS, turn = 0; left > 0; turn++) {
        struct conn **subscriber = &waiting[turn % left];
        struct reply *message = try_receive(*subscriber, 1);
        REQUIRE(!(*subscriber)->closed && now_ms() < give_up_at, "%d did not get it", left);
        if (!message)
            continue;
        REQUIRE(message->count == 3 && message->items[2].length == MESSAGE_BYTES, "it was changed");
        conn_close(*subscriber);
        *subscriber = waiting[--left];
    }
    bounded_check(&bounded);
}

SCENARIO(faults_memory, a_large_reply_to_a_watched_transaction_is_held_only_once) {
    enum { VALUE_BYTES = 100 * MIB };
    struct bounded bounded = bounded_start(MEMORY_MIB, TIMEOUT_SECONDS);
    struct conn *client = conn_open(bounded.proxy->port);
    store_big_value(bounded.redis, VALUE_BYTES);
    EXPECT_OK(client, "WATCH big");
    EXPECT_OK(client, "MULTI");
    EXPECT(client, "+QUEUED", "GET big");
    struct reply *reply = call(client, "EXEC");
    REQUIRE(reply->count == 1 && reply->items[0].length == VALUE_BYTES, "it got %s", reply->text);
    bounded_check(&bounded);
}

SCENARIO(faults_memory, the_names_of_clients_count_against_the_limit) {
    enum { CLIENTS = 450 };
    static const char *const labels[] = {"SETNAME", "SETINFO LIB-NAME", "SETINFO LIB-VER"};
    struct bounded bounded = bounded_start(16, 1);
    struct conn *first = served_client(bounded.proxy, "k");
    const char *name = filler('n', 16 * KIB);
    long long kept = 0;
    bool refused = false;
    for (int i = 0; i < CLIENTS && !refused; i++) {
        struct conn *client = conn_open(bounded.proxy->port);
        for (size_t label = 0; label < COUNT_OF(labels) && !refused; label++) {
            struct reply *reply = call(client, "CLIENT %s %s", labels[label], name);
            refused = reply_is(reply, "-OVERLOADED *");
            kept += reply_is(reply, "+OK") ? 16 * KIB : 0;
        }
    }
    REQUIRE(refused && kept <= bounded.memory, "keycap took %lld KiB of names", kept / KIB);
    EXPECT_OK(first, "SET k v");
    bounded_check(&bounded);
}

SCENARIO(faults_memory, a_reply_larger_than_memory_streams_beside_a_write_on_credit) {
    enum { VALUE_BYTES = 20 * 1024 * 1024 };
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(
        redis->port, "limits: {memory: 16MiB}\nrules: [{prefix: q, max_elements: 100000}]\n");
    struct conn *client = conn_open(proxy->port);
    WAIT_UNTIL(call(client, "RPUSH q x") && proxy_info(proxy, "writes_on_credit") > 0);
    EXPECT(redis->admin, ":*", "SETRANGE big %d x", VALUE_BYTES - 1);
    queue(client, "RPUSH q y");
    queue(client, "GETDEL big");
    queue(client, "RPUSH q z");
    EXPECT_NEXT(client, ":*");
    cr_assert_eq(receive(client)->length, VALUE_BYTES);
    EXPECT_NEXT(client, ":*");
}

SCENARIO(faults_memory, stalled_uploads_do_not_delay_a_small_message) {
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(redis->port, "  timeout: 60s\nlimits: {memory: 64MiB}\n");
    struct conn *subscriber = conn_open(proxy->port);
    EXPECT(subscriber, "[subscribe c :1]", "SUBSCRIBE c");
    for (long long held = 22000000; held <= 44000000; held *= 2) {
        struct conn *uploader = conn_open(proxy->port);
        send_text(uploader, "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$22000000\r\n");
        WAIT_UNTIL(conn_offer(uploader, "x", 1, 100) == 1 &&
                   proxy_info(proxy, "buffered_bytes") > held);
    }
    EXPECT(redis->admin, ":1", "PUBLISH c hi");
    EXPECT_NEXT(subscriber, "[message c hi]");
}
