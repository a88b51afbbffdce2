#include "support/expect.h"

#include <string.h>

bool same_bytes(const struct reply *one, const struct reply *other) {
    return one->raw_length == other->raw_length && !memcmp(one->raw, other->raw, one->raw_length);
}

static struct reply *receive_for(const char *file, int line, struct conn *conn,
                                 const char *subject) {
    struct reply *reply = try_receive(conn, conn->timeout_ms);
    if (!reply)
        fail_at(file, line, "%.200s: got %s", subject, conn->closed ? "a close" : "no reply");
    return reply;
}

__attribute__((format(printf, 2, 0))) static struct bytes
queue_formatted(struct conn *conn, const char *format, va_list arguments) {
    struct bytes command = {0};
    bytes_vprintf(&command, format, arguments);
    encode_command(&conn->output, command.data);
    return command;
}

struct reply *expect_reply(const char *file, int line, struct reply *reply, const char *pattern,
                           const char *subject) {
    if (!reply || !reply_is(reply, pattern))
        fail_at(file, line, "%.200s: expected <%.400s>, got <%.1500s>", subject, pattern,
                reply ? reply_show(reply) : "nothing");
    return reply;
}

struct reply *expect_call(const char *file, int line, struct conn *conn, const char *pattern,
                          const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    struct bytes command = queue_formatted(conn, format, arguments);
    va_end(arguments);
    struct reply *reply = receive_for(file, line, conn, command.data);
    expect_reply(file, line, reply, pattern, command.data);
    bytes_free(&command);
    return reply;
}

struct reply *expect_next(const char *file, int line, struct conn *conn,
                          const char *const patterns[]) {
    struct reply *reply = NULL;
    for (; *patterns; patterns++) {
        reply = receive_for(file, line, conn, *patterns);
        expect_reply(file, line, reply, *patterns, "the next reply");
    }
    return reply;
}

struct reply *expect_same(const char *file, int line, struct conn *conn, struct conn *oracle,
                          const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    struct bytes command = queue_formatted(conn, format, arguments);
    va_end(arguments);
    struct reply *expected = call(oracle, "%s", command.data);
    struct reply *reply = receive_for(file, line, conn, command.data);
    if (!same_bytes(reply, expected))
        fail_at(file, line, "%.200s: Redis sent %c <%.1500s>, but got %c <%.1500s>", command.data,
                expected->type, reply_show(expected), reply->type, reply_show(reply));
    bytes_free(&command);
    return reply;
}

void expect_nothing(const char *file, int line, struct conn *conn, int wait_ms, bool closed) {
    struct reply *reply = try_receive(conn, wait_ms);
    if (reply)
        fail_at(file, line, "expected no reply, got <%.1500s>", reply_show(reply));
    if (conn->closed != closed)
        fail_at(file, line, "the connection %s", closed ? "stayed open" : "was closed");
}
