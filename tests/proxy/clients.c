/* keycap's clients as a whole: their threads, their cost and the CLIENT command. */
#include "proxy/stage.h"

#include <sys/resource.h>

enum { THREADS = 4, CROWD = 2 * THREADS };

struct member {
    struct conn *conn;
    long long id;
};

static struct stage stage_with_crowd(struct member crowd[CROWD]) {
    struct stage stage = stage_server("user bob on >build ~* +@all", text("threads: %d", THREADS));
    for (int i = 0; i < CROWD; i++) {
        crowd[i].conn = conn_open(stage.port);
        EXPECT_OK(crowd[i].conn, "CLIENT SETNAME member-%d", i);
        crowd[i].id = client_id(crowd[i].conn);
    }
    return stage;
}

static int count_lines(const struct reply *listing) {
    int lines = 0;
    for (size_t i = 0; i < listing->length; i++)
        lines += listing->text[i] == '\n';
    return lines;
}

static const char *own_address(struct conn *client) {
    const char *info = EXPECT(client, "* addr=127.0.0.1:*", "CLIENT INFO")->text;
    const char *address = strstr(info, " addr=") + strlen(" addr=");
    return text("%.*s", (int)strcspn(address, " "), address);
}

SCENARIO(clients, are_spread_evenly_over_the_threads) {
    struct stage stage = stage_server("", "threads: 4\n");
    for (int i = 1; i < 40; i++)
        EXPECT(conn_open(stage.port), "+PONG", "PING");
    cr_assert_str_eq(info_text(stage.client, "keycap", "clients_by_thread"), "10,10,10,10");
}

static void add_idle_clients(const struct stage *stage, int count) {
    for (int i = 0; i < count; i++)
        cr_assert_eq(call(conn_open(stage->port), "GET k")->length, 5000);
}

SCENARIO(clients, an_idle_one_costs_under_a_kibibyte) {
    enum { WARM_UP = 50, IDLE = 2000 };
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &files), 0);
    struct stage stage = stage_server("", "");
    if (proxy_is_sanitized(stage.proxy))
        cr_skip_test("a sanitizer replaces the allocator");
    EXPECT_OK(stage.client, "SET k %s", filler('x', 5000));
    add_idle_clients(&stage, WARM_UP);
    long long before = proxy_info(stage.proxy, "allocator_allocated_bytes");
    add_idle_clients(&stage, IDLE);
    long long each = (proxy_info(stage.proxy, "allocator_allocated_bytes") - before) / IDLE;
    cr_assert(each > 0 && each < 1024, "an idle client costs %lld bytes", each);
}

SCENARIO(clients, list_shows_the_clients_of_every_thread_and_no_others) {
    struct member crowd[CROWD];
    struct stage stage = stage_with_crowd(crowd);
    struct reply *listing = call(stage.client, "CLIENT LIST");
    cr_assert_eq(count_lines(listing), CROWD + 1, "%s", listing->text);
    for (int i = 0; i < CROWD; i++) {
        cr_assert(i == 0 || crowd[i].id != crowd[i - 1].id);
        cr_assert_not_null(strstr(listing->text, text(" name=member-%d ", i)));
        struct reply *one = EXPECT(stage.client, text("id=%lld * name=member-%d *", crowd[i].id, i),
                                   "CLIENT LIST ID %lld", crowd[i].id);
        cr_assert_eq(count_lines(one), 1);
    }
    conn_close(crowd[0].conn);
    WAIT_UNTIL(count_lines(call(stage.client, "CLIENT LIST")) == CROWD);
}

SCENARIO(clients, info_and_list_describe_the_state_of_a_client) {
    struct member crowd[CROWD];
    struct stage stage = stage_with_crowd(crowd);
    EXPECT(crowd[0].conn, "%[*]", "HELLO 3 AUTH bob build");
    EXPECT_OK(crowd[0].conn, "SELECT 3");
    EXPECT(crowd[0].conn,
           text("=txt:id=%lld addr=* laddr=127.0.0.1:%d * name=member-0 * db=3 * user=bob *",
                crowd[0].id, stage.port),
           "CLIENT INFO");
    EXPECT(crowd[1].conn, "[subscribe c :1]", "SUBSCRIBE c");
    const char *subscribed = text("id=%lld * flags=P * sub=1 *", crowd[1].id);
    cr_assert_eq(count_lines(EXPECT(stage.client, subscribed, "CLIENT LIST TYPE pubsub")), 1);
    cr_assert_eq(count_lines(call(stage.client, "CLIENT LIST TYPE normal")), CROWD);
}

SCENARIO(clients, kill_by_id_reaches_every_thread) {
    struct member crowd[CROWD];
    struct stage stage = stage_with_crowd(crowd);
    for (int i = 0; i < CROWD; i++) {
        EXPECT(crowd[i].conn, "(nil)", "GET k");
        EXPECT(stage.client, ":1", "CLIENT KILL ID %lld", crowd[i].id);
        EXPECT_CLOSED(crowd[i].conn);
        EXPECT(stage.client, ":0", "CLIENT KILL ID %lld", crowd[i].id);
    }
}

SCENARIO(clients, kill_filters_choose_among_the_clients_of_keycap) {
    struct member crowd[CROWD];
    struct stage stage = stage_with_crowd(crowd);
    EXPECT_OK(stage.client, "CLIENT KILL %s", own_address(crowd[0].conn));
    EXPECT(stage.client, ":1", "CLIENT KILL ADDR %s", own_address(crowd[1].conn));
    EXPECT_OK(crowd[2].conn, "AUTH bob build");
    EXPECT(stage.client, ":1", "CLIENT KILL USER bob");
    EXPECT(crowd[3].conn, "[subscribe c :1]", "SUBSCRIBE c");
    EXPECT(stage.client, ":1", "CLIENT KILL TYPE pubsub");
    EXPECT(stage.client, text(":%d", CROWD - 4), "CLIENT KILL LADDR 127.0.0.1:%d", stage.port);
    for (int i = 0; i < CROWD; i++)
        EXPECT_CLOSED(crowd[i].conn);
    EXPECT(stage.client, ":1", "CLIENT KILL TYPE normal SKIPME no");
    EXPECT_CLOSED(stage.client);
    EXPECT(stage.redis->admin, "+PONG", "PING");
}

SCENARIO(clients, unblock_reaches_every_thread) {
    struct member crowd[CROWD];
    struct stage stage = stage_with_crowd(crowd);
    for (int i = 0; i < CROWD; i++)
        post(crowd[i].conn, "BLPOP k 0");
    server_await_blocked(stage.redis, CROWD);
    for (int i = 0; i < CROWD; i++) {
        EXPECT(stage.client, ":1", "CLIENT UNBLOCK %lld %s", crowd[i].id, i % 2 ? "ERROR" : "");
        EXPECT_NEXT(crowd[i].conn, i % 2 ? "-UNBLOCKED *" : "(nil)");
        EXPECT(stage.client, ":0", "CLIENT UNBLOCK %lld", crowd[i].id);
    }
    EXPECT(crowd[0].conn, ":1", "RPUSH k v");
    EXPECT(crowd[1].conn, ":1", "LLEN k");
}

SCENARIO(clients, names_and_errors_are_those_of_redis) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage,
                      "CLIENT GETNAME; CLIENT SETNAME n; CLIENT SETNAME 'a b'; "
                      "CLIENT GETNAME; CLIENT SETNAME ''; CLIENT GETNAME; CLIENT SETNAME; "
                      "CLIENT; CLIENT NOSUCH; CLIENT ID x; CLIENT HELP; CLIENT NO-EVICT ON");
    EXPECT_LIKE_REDIS(&stage,
                      "CLIENT LIST TYPE nosuch; CLIENT LIST ID x; CLIENT LIST x; "
                      "CLIENT LIST ID 999999; CLIENT KILL 127.0.0.1:1; CLIENT KILL ID x; "
                      "CLIENT KILL USER nobody; CLIENT KILL TYPE nosuch; "
                      "CLIENT KILL NOSUCH x; CLIENT UNBLOCK x; CLIENT UNBLOCK 999999 NOSUCH; "
                      "CLIENT UNBLOCK 999999; CLIENT REPLY NOSUCH");
    /* Redis 6.2 takes this for no filter, and kills every client. */
    if (server_version(stage.redis) >= 700)
        EXPECT_LIKE_REDIS(&stage, "CLIENT KILL ID 0");
}

SCENARIO(clients, reply_off_and_skip_answer_as_redis_does) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage, "CLIENT REPLY OFF; INCR k; NOSUCH; CLIENT REPLY SKIP; "
                              "CLIENT REPLY ON; GET k");
    EXPECT_LIKE_REDIS(&stage, "CLIENT REPLY SKIP; INCR k; INCR k; CLIENT REPLY SKIP; SELECT 1; "
                              "GET k; CLIENT REPLY SKIP; MULTI; INCR k; EXEC");
}

SCENARIO(clients, reply_off_silences_no_neighbour) {
    struct stage stage = stage_server("", ONE_THREAD);
    struct conn *neighbour = conn_open(stage.port);
    send_text(stage.client, "CLIENT REPLY OFF\r\nSET k v\r\n");
    WAIT_UNTIL(reply_is(call(neighbour, "GET k"), "v"));
    EXPECT_SILENCE(stage.client, 50);
}

SCENARIO(clients, replies_to_one_that_left_reach_no_other) {
    struct stage stage = stage_server("", ONE_THREAD);
    EXPECT_OK(stage.client, "MSET theirs %s mine mine", filler('x', 20000));
    for (int round = 0; round < 50; round++) {
        struct conn *leaver = conn_open(stage.port);
        EXPECT(leaver, "+PONG", "PING");
        for (int i = 0; i < 50; i++)
            queue(leaver, "GET theirs");
        conn_flush(leaver);
        (round % 2 ? conn_reset : conn_close)(leaver);
        EXPECT(stage.client, "mine", "GET mine");
    }
}

SCENARIO(clients, the_pipeline_of_one_that_closes_without_reading_is_all_applied) {
    struct stage stage = stage_server("", "");
    for (int i = 0; i < 300; i++)
        queue(stage.client, "INCR n");
    conn_flush(stage.client);
    conn_close(stage.client);
    WAIT_UNTIL(reply_is(call(stage.redis->admin, "GET n"), "300"));
}

SCENARIO(clients, unpause_overtakes_a_paused_write) {
    struct stage stage = stage_server("", "  timeout: 60s\n" ONE_THREAD);
    struct conn *writer = conn_open(stage.port);
    EXPECT(writer, "+PONG", "PING");
    EXPECT_OK(stage.client, "CLIENT PAUSE 60000 WRITE");
    post(writer, "SET k v");
    EXPECT_SILENCE(writer, 100);
    EXPECT_OK(stage.client, "CLIENT UNPAUSE");
    EXPECT_NEXT(writer, "+OK");
}
