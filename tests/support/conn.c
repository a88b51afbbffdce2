#include "support/conn.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_BYTES = 16384, TRY_AGAIN = -1 };

static void close_at_end(void *conn) {
    conn_close(conn);
}

struct conn *conn_try_open(const char *host, int port) {
    int fd = socket_connect(host, port);
    if (fd < 0)
        return NULL;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    struct conn *conn = scratch(sizeof *conn);
    conn->fd = fd;
    conn->timeout_ms = PATIENCE_MS;
    defer(close_at_end, conn);
    return conn;
}

struct conn *conn_open(int port) {
    struct conn *conn = conn_try_open("127.0.0.1", port);
    REQUIRE(conn, "cannot connect to port %d", port);
    return conn;
}

struct conn *conn_open_resp3(int port) {
    struct conn *conn = conn_open(port);
    struct reply *hello = call(conn, "HELLO 3");
    REQUIRE(hello->type == '%', "HELLO 3 gave %s", reply_show(hello));
    return conn;
}

void conn_close(struct conn *conn) {
    if (conn->fd < 0)
        return;
    SSL_free(conn->tls);
    close(conn->fd);
    bytes_free(&conn->output);
    bytes_free(&conn->input);
    for (size_t i = 0; i < REPLIES_KEPT; i++)
        reply_free(conn->replies[i]);
    *conn = (struct conn){.fd = -1, .closed = true};
}

void conn_reset(struct conn *conn) {
    setsockopt(conn->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    conn_close(conn);
}

/* Turns the result of a read or write into the bytes moved, 0 after a close, or TRY_AGAIN. */
static ssize_t outcome(const struct conn *conn, ssize_t result) {
    if (result > 0)
        return result;
    if (!conn->tls)
        return result < 0 && errno == EAGAIN ? TRY_AGAIN : 0;
    int error = SSL_get_error(conn->tls, (int)result);
    ERR_clear_error();
    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE ? TRY_AGAIN : 0;
}

static bool becomes_ready(const struct conn *conn, short event, long long wait_ms) {
    return poll(&(struct pollfd){conn->fd, event, 0}, 1, wait_ms > 0 ? (int)wait_ms : 0) > 0;
}

/* Adds what it sent to *sent. Returns false if the other side stopped taking bytes. */
static bool write_bytes(struct conn *conn, const char *data, size_t length, int wait_ms,
                        size_t *sent) {
    while (*sent < length) {
        size_t rest = length - *sent;
        ssize_t moved = outcome(conn, conn->tls ? SSL_write(conn->tls, data + *sent, (int)rest)
                                                : write(conn->fd, data + *sent, rest));
        if (moved == 0)
            break;
        if (moved > 0)
            *sent += (size_t)moved;
        else if (!becomes_ready(conn, POLLOUT, wait_ms))
            return false;
    }
    return true;
}

size_t conn_offer(struct conn *conn, const void *data, size_t length, int wait_ms) {
    size_t sent = 0;
    write_bytes(conn, data, length, wait_ms, &sent);
    return sent;
}

void conn_flush(struct conn *conn) {
    size_t sent = 0;
    REQUIRE(write_bytes(conn, conn->output.data, conn->output.length, conn->timeout_ms, &sent),
            "the other side stopped reading after %zu of %zu bytes", sent, conn->output.length);
    conn->output.length = 0;
}

void send_raw(struct conn *conn, const void *data, size_t length) {
    bytes_add(&conn->output, data, length);
    conn_flush(conn);
}

void send_text(struct conn *conn, const char *data) {
    send_raw(conn, data, strlen(data));
}

/* Returns false if nothing came before the deadline or the close. */
static bool read_more(struct conn *conn, long long deadline) {
    struct bytes *input = &conn->input;
    if (conn->input_used) {
        input->length -= conn->input_used;
        memmove(input->data, input->data + conn->input_used, input->length);
        conn->input_used = 0;
    }
    size_t room = READ_BYTES + input->length;
    char *end = bytes_reserve(input, room);
    do {
        ssize_t moved = outcome(conn, conn->tls ? SSL_read(conn->tls, end, (int)room)
                                                : read(conn->fd, end, room));
        if (moved != TRY_AGAIN) {
            input->length += (size_t)moved;
            conn->closed = moved == 0;
            return moved > 0;
        }
    } while (becomes_ready(conn, POLLIN, deadline - now_ms()));
    return false;
}

static size_t whole_reply_length(const struct conn *conn) {
    size_t unread = conn->input.length - conn->input_used;
    return unread ? reply_measure(conn->input.data + conn->input_used, unread) : 0;
}

struct reply *try_receive(struct conn *conn, int wait_ms) {
    conn_flush(conn);
    long long deadline = now_ms() + wait_ms;
    size_t length = 0;
    while ((length = whole_reply_length(conn)) == 0)
        if (!read_more(conn, deadline))
            return NULL;
    struct reply **slot = &conn->replies[conn->replies_read++ % REPLIES_KEPT];
    struct reply *oldest = *slot;
    *slot = reply_decode(conn->input.data + conn->input_used, length);
    reply_free(oldest);
    conn->input_used += length;
    return *slot;
}

struct reply *receive(struct conn *conn) {
    struct reply *reply = try_receive(conn, conn->timeout_ms);
    REQUIRE(reply, "%s in place of reply %zu", conn->closed ? "a close" : "a timeout",
            conn->replies_read + 1);
    return reply;
}
