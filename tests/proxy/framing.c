/* Requests in any form and cut anywhere. Malformed ones get what Redis gives. */
#include "proxy/stage.h"

#include <sys/socket.h>

static const char three_commands[] = "*4\r\n$4\r\nHSET\r\n$1\r\nh\r\n$1\r\nf\r\n$0\r\n\r\n"
                                     "HSET h g \"x\"\r\n"
                                     "*3\r\n$4\r\nHGET\r\n$1\r\nh\r\n$1\r\nf\r\n";

/* A round trip through keycap's only thread, which has then read what was sent before it. */
static void let_keycap_read(struct conn *pacer) {
    EXPECT(pacer, ":0", "EXISTS nothing");
}

SCENARIO(framing, a_pipeline_may_be_cut_at_any_byte) {
    struct stage stage = stage_server("", ONE_THREAD);
    struct conn *pacer = conn_open(stage.port);
    for (size_t cut = 1; three_commands[cut]; cut++) {
        send_raw(stage.client, three_commands, cut);
        let_keycap_read(pacer);
        send_text(stage.client, three_commands + cut);
        EXPECT_NEXT(stage.client, ":1", ":1", "");
        EXPECT(stage.client, ":1", "DEL h");
    }
}

SCENARIO(framing, clients_may_send_a_byte_at_a_time_in_turn) {
    struct stage stage = stage_server("", ONE_THREAD);
    struct conn *pacer = conn_open(stage.port);
    struct conn *other = conn_open(stage.port);
    EXPECT_OK(other, "SELECT 1");
    for (const char *byte = three_commands; *byte; byte++) {
        send_raw(stage.client, byte, 1);
        send_raw(other, byte, 1);
        let_keycap_read(pacer);
    }
    EXPECT_NEXT(stage.client, ":1", ":1", "");
    EXPECT_NEXT(other, ":1", ":1", "");
}

SCENARIO(framing, large_and_small_requests_may_be_cut_at_random) {
    enum { COMMANDS = 60 };
    struct stage stage = stage_server("", ONE_THREAD);
    struct conn *pacer = conn_open(stage.port);
    struct rng rng = {2};
    struct bytes stream = {0};
    const char *values[COMMANDS];
    for (int i = 0; i < COMMANDS; i++) {
        values[i] = filler((char)('a' + i % 26), 1 + (size_t)rng_below(&rng, i % 3 ? 50 : 100000));
        encode_command(&stream, text("GETSET k %s", values[i]));
    }
    defer(free, stream.data);
    for (size_t sent = 0, piece = 0; sent < stream.length; sent += piece) {
        piece = 1 + (size_t)rng_below(&rng, rng_one_in(&rng, 2) ? 20 : 20000);
        piece = piece < stream.length - sent ? piece : stream.length - sent;
        send_raw(stage.client, stream.data + sent, piece);
        let_keycap_read(pacer);
    }
    for (int i = 0; i < COMMANDS; i++)
        EXPECT_NEXT(stage.client, i ? values[i - 1] : "(nil)");
}

SCENARIO(framing, inline_commands_are_read_as_redis_reads_them) {
    struct stage stage = stage_server("", "");
    EXPECT_RAW_LIKE_REDIS(&stage, "PING\r\nPING\n\r\n\n  \r\n \t SET   k\tv  \r\nGET k\n");
    EXPECT_RAW_LIKE_REDIS(&stage,
                          "ECHO \"a b\\x41\\x4\\xzz\\n\\t\\a\\b\\q\\\"\\\\\"\r\nECHO \"\"\r\n");
    EXPECT_RAW_LIKE_REDIS(&stage, "ECHO 'it\\'s \\n'\r\nECHO ''\r\nECHO a\"b c\"\r\n");
    EXPECT_RAW_LIKE_REDIS(&stage, "MULTI\r\nINCR k\r\n*2\r\n$4\r\nINCR\r\n$1\r\nk\r\nEXEC\r\n");
    EXPECT_RAW_LIKE_REDIS(&stage, "$4\r\nPING\r\n+OK\r\n:1\r\n%1\r\n");
    EXPECT_RAW_LIKE_REDIS(&stage, text("SET k %s\r\nSTRLEN k\r\n", filler('x', 60000)));
}

SCENARIO(framing, empty_requests_get_no_reply) {
    struct stage stage = stage_server("", "");
    EXPECT_RAW_LIKE_REDIS(&stage, "*0\r\nECHO a\r\n*-1\r\n*-7\r\n\r\nECHO b\r\n");
}

static const char *const malformed_requests[] = {
    "*x\r\n",
    "*\r\n",
    "*+1\r\n$4\r\nPING\r\n",
    "*1 \r\n$4\r\nPING\r\n",
    "*-0\r\n",
    "*02\r\n$3\r\nGET\r\n$1\r\nk\r\n",
    "*99999999999\r\n",
    "*99999999999999999999999\r\n",
    "*2\r\n$3\r\nGET\r\n$01\r\nk\r\n",
    "*2\r\n$3\r\nGET\r\n$+1\r\nk\r\n",
    "*2\r\n$3\r\nGET\r\n$-1\r\n",
    "*2\r\n$3\r\nGET\r\n$\r\n",
    "*2\r\n$3\r\nGET\r\n$1x\r\nk\r\n",
    "*2\r\n$3\r\nGET\r\n$99999999999999999999999\r\n",
    "*2\r\n$3\r\nGET\r\n:1\r\n",
    "*2\r\n$3\r\nGET\r\n*1\r\n$1\r\nk\r\n",
    "*1\r\nPING\r\n",
    "ECHO \"open\r\n",
    "ECHO 'open\r\n",
};

SCENARIO(framing, a_malformed_request_gets_the_message_of_redis_after_the_earlier_replies) {
    struct stage stage = stage_server("", "");
    for (size_t i = 0; i < COUNT_OF(malformed_requests); i++) {
        EXPECT_RAW_LIKE_REDIS(&stage, text("INCR k\r\n%sINCR k\r\n", malformed_requests[i]));
        EXPECT(stage.redis->admin, "1", "GET k");
    }
}

/* The neighbour has writes in flight on the shared connection as the other client is closed. */
static void expect_only_sender_closed(const struct stage *stage, const char *request,
                                      const char *last_words) {
    enum { IN_FLIGHT = 100 };
    struct conn *sender = conn_open(stage->port);
    EXPECT_OK(sender, "SET count 0");
    for (int i = 0; i < IN_FLIGHT; i++)
        queue(stage->client, "INCR count");
    send_text(sender, request);
    for (int i = 1; i <= IN_FLIGHT; i++)
        EXPECT_NEXT(stage->client, text(":%d", i));
    if (last_words)
        EXPECT_NEXT(sender, last_words);
    EXPECT_CLOSED(sender);
    EXPECT(stage->client, text("%d", IN_FLIGHT), "GET count");
}

/* Each of these makes Redis close a connection, so the shared one must be the same afterwards. */
static void expect_shared_connection_survives(const struct stage *stage, const char *request,
                                              const char *last_words) {
    EXPECT(stage->client, ":0", "HLEN nothing");
    const char *listing = call(stage->redis->admin, "CLIENT LIST")->text;
    const char *line = strstr(listing, " cmd=hlen");
    cr_assert_not_null(line, "%s", listing);
    while (line > listing && line[-1] != '\n')
        line--;
    long long shared_id = strtoll(line + strlen("id="), NULL, 10);
    expect_only_sender_closed(stage, request, last_words);
    EXPECT(stage->redis->admin, "id=*", "CLIENT LIST ID %lld", shared_id);
}

SCENARIO(framing, a_malformed_request_hurts_only_its_sender) {
    struct stage stage = stage_server("", ONE_THREAD);
    for (size_t i = 0; i < COUNT_OF(malformed_requests); i++)
        expect_shared_connection_survives(&stage, malformed_requests[i], "-ERR Protocol error*");
}

SCENARIO(framing, http_closes_only_its_sender) {
    struct stage stage = stage_server("", ONE_THREAD);
    expect_shared_connection_survives(&stage, "POST / HTTP/1.1\r\nSET count 9\r\n", NULL);
    expect_shared_connection_survives(&stage, "Host: localhost\r\nSET count 9\r\n", NULL);
    expect_shared_connection_survives(&stage, "*1\r\n$4\r\npOsT\r\nSET count 9\r\n", NULL);
}

SCENARIO(framing, a_bulk_too_long_for_redis_closes_only_its_sender) {
    enum { TOO_LONG = 1024 * 1024 + 1 };
    struct stage stage = stage_server("proto-max-bulk-len 1mb", ONE_THREAD);
    expect_shared_connection_survives(
        &stage,
        text("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n%s\r\n", TOO_LONG, filler('x', TOO_LONG)),
        "-ERR Protocol error: invalid bulk length");
    EXPECT_OK(stage.client, "SET k %s", filler('x', TOO_LONG - 1));
}

SCENARIO(framing, half_a_request_never_runs) {
    struct stage stage = stage_server("", ONE_THREAD);
    struct conn *leaver = conn_open(stage.port);
    send_text(leaver, "PING\r\n*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$20\r\nhalf");
    EXPECT_NEXT(leaver, "+PONG");
    EXPECT(stage.client, "(nil)", "GET k");
    shutdown(leaver->fd, SHUT_WR);
    EXPECT_CLOSED(leaver);
    EXPECT(stage.client, "(nil)", "GET k");
}
