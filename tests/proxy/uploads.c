/* A large string moves on to Redis while it arrives, and takes effect only once it is whole. */
#include "admin/station.h"
#include "proxy/stage.h"

enum { SIZE = 12 * 1024 * 1024, START = 300 * 1024, PASSED = START / 2 };

struct upload {
    struct stage stage;
    struct bytes value;
};

static long long bytes_taken(const struct stage *stage) {
    return info_number(stage->redis->admin, "stats", "total_net_input_bytes");
}

/* An earlier large write has left a connection for the next. */
static struct upload upload_prepare(const char *redis_config, const char *yaml) {
    struct upload upload = {.stage = stage_server(redis_config, yaml)};
    for (int i = 0; upload.value.length < SIZE; i++)
        bytes_printf(&upload.value, "%015d\n", i);
    EXPECT_OK(upload.stage.client, "SET k old");
    EXPECT_OK(upload.stage.client, "SET other %s", filler('x', START));
    return upload;
}

static void send_start(const struct upload *upload, const char *words) {
    char header[32];
    (void)snprintf(header, sizeof header, "$%d\r\n", SIZE);
    send_text(upload->stage.client, words);
    send_text(upload->stage.client, header);
    send_raw(upload->stage.client, upload->value.data, START);
}

static void pass_start(const struct upload *upload, const char *words) {
    long long before = bytes_taken(&upload->stage);
    send_start(upload, words);
    WAIT_UNTIL(bytes_taken(&upload->stage) > before + PASSED);
}

static void send_rest(const struct upload *upload, const char *ending) {
    send_raw(upload->stage.client, upload->value.data + START, SIZE - START);
    send_text(upload->stage.client, ending);
}

static void expect_stored(const struct upload *upload) {
    const struct reply *stored = call(upload->stage.redis->admin, "GET k");
    cr_assert(stored->length == SIZE && memcmp(stored->text, upload->value.data, SIZE) == 0);
}

#define SET_K(argc) "*" #argc "\r\n$3\r\nSET\r\n$1\r\nk\r\n"

SCENARIO(uploads, a_value_arrives_whole_with_its_options_and_in_order) {
    struct upload upload = upload_prepare("", ONE_THREAD);
    pass_start(&upload, SET_K(6));
    EXPECT(conn_open(upload.stage.port), "old", "GET k");
    send_rest(&upload, "\r\n$2\r\nEX\r\n$3\r\n900\r\n$3\r\nGET\r\nSTRLEN k\r\n");
    EXPECT_NEXT(upload.stage.client, "old", ":12582912");
    expect_stored(&upload);
    EXPECT(upload.stage.client, ":1", "PERSIST k");

    EXPECT(upload.stage.client, ":1", "DEL k");
    pass_start(&upload, "*4\r\n$5\r\nSETEX\r\n$1\r\nk\r\n$3\r\n900\r\n");
    send_rest(&upload, "\r\n");
    EXPECT_NEXT(upload.stage.client, "+OK");
    expect_stored(&upload);
    bytes_free(&upload.value);
}

SCENARIO(uploads, a_slow_server_holds_the_client_back) {
    struct upload upload = upload_prepare("", "  timeout: 30s\n");
    pass_start(&upload, SET_K(3));
    server_pause(upload.stage.redis);
    size_t sent =
        START + conn_offer(upload.stage.client, upload.value.data + START, SIZE - START, 200);
    server_resume(upload.stage.redis);
    send_raw(upload.stage.client, upload.value.data + sent, SIZE - sent);
    send_text(upload.stage.client, "\r\n");
    EXPECT_NEXT(upload.stage.client, "+OK");
    expect_stored(&upload);
    bytes_free(&upload.value);
}

SCENARIO(uploads, one_that_is_cut_off_or_ends_badly_writes_nothing_and_harms_nobody) {
    struct upload upload = upload_prepare("", ONE_THREAD);
    pass_start(&upload, SET_K(4));
    send_rest(&upload, "\r\nNX\r\n");
    EXPECT_NEXT(upload.stage.client, "-ERR Protocol error: expected '$', got 'N'");
    EXPECT_CLOSED(upload.stage.client);

    upload.stage.client = conn_open(upload.stage.port);
    EXPECT_OK(upload.stage.client, "SET other %s", filler('x', START));
    pass_start(&upload, SET_K(3));
    conn_close(upload.stage.client);
    struct conn *next = conn_open(upload.stage.port);
    EXPECT_OK(next, "SET other %s", filler('y', START));
    EXPECT(next, "old", "GET k");
    bytes_free(&upload.value);
}

SCENARIO(uploads, a_limit_that_it_passes_late_leaves_the_connection_usable) {
    struct upload upload = upload_prepare("", "limits: {request_bytes: 12583000}\n");
    pass_start(&upload, SET_K(4));
    send_rest(&upload, "\r\n$200\r\n");
    send_text(upload.stage.client, filler('x', 200));
    send_text(upload.stage.client, "\r\n");
    EXPECT_NEXT(upload.stage.client, "-OVERLOADED *limits.request_bytes*");
    EXPECT(upload.stage.client, "old", "GET k");
    bytes_free(&upload.value);
}

SCENARIO(uploads, a_budget_stops_it_also_when_that_is_lowered_meanwhile) {
    struct upload upload = upload_prepare("", "rules: [{prefix: k, max_bytes: 64MiB}]\n");
    pass_start(&upload, SET_K(3));
    config_replace(upload.stage.proxy, "64MiB", "1MiB");
    EXPECT_OK(conn_open(upload.stage.port), "KEYCAP RELOAD");
    send_rest(&upload, "\r\n");
    EXPECT_NEXT(upload.stage.client, "-OVERLOADED the rule for its key changed*");

    EXPECT_OK(upload.stage.client, "SET other %s", filler('x', START));
    send_start(&upload, SET_K(3));
    send_rest(&upload, "\r\n");
    EXPECT_NEXT(upload.stage.client, "-BIGKEY *");
    EXPECT(upload.stage.client, "old", "GET k");
    bytes_free(&upload.value);
}

SCENARIO(uploads, the_client_hears_why_redis_hangs_up) {
    struct upload upload = upload_prepare("proto-max-bulk-len 1mb", "");
    send_start(&upload, SET_K(3));
    EXPECT_NEXT(upload.stage.client, "-ERR Protocol error: invalid bulk length");
    EXPECT_CLOSED(upload.stage.client);
    bytes_free(&upload.value);
}

SCENARIO(uploads, a_server_that_dies_or_hangs_closes_the_client) {
    void (*const faults[])(struct server *) = {server_kill, server_pause};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        struct upload upload = upload_prepare("", "  timeout: 1s\n");
        pass_start(&upload, SET_K(3));
        faults[i](upload.stage.redis);
        send_rest(&upload, "\r\n");
        EXPECT_CLOSED(upload.stage.client);
        bytes_free(&upload.value);
    }
}
