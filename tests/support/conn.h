/* A plain RESP2 and RESP3 client that hides nothing. One thread at a time may use a connection.
 *
 * A command is a printf format. The result is split at spaces, except within 'single quotes'
 * (taken as they are) and "double quotes" (which know \r, \n, \xNN, \" and \\). */
#ifndef TESTS_SUPPORT_CONN_H
#define TESTS_SUPPORT_CONN_H

#include "support/bytes.h"
#include "support/net.h"
#include "support/reply.h"

#include <openssl/types.h>

/* A reply lasts until this many more are read on its connection, or conn_close. */
enum { REPLIES_KEPT = 16 };

struct conn {
    int fd;         /* Non-blocking. */
    int timeout_ms; /* For a reply or a write; PATIENCE_MS at first. */
    bool closed;    /* A read has found that the other side closed. */
    SSL *tls;
    struct bytes output;
    struct bytes input;
    size_t input_used;
    struct reply *replies[REPLIES_KEPT];
    size_t replies_read;
};

/* These connect to 127.0.0.1. The second has already sent HELLO 3. */
struct conn *conn_open(int port);
struct conn *conn_open_resp3(int port);
/* NULL if nobody listens. `host` is a numeric address, or the path of a Unix socket. */
struct conn *conn_try_open(const char *host, int port);
void conn_close(struct conn *conn);
/* Closes with a TCP reset. */
void conn_reset(struct conn *conn);

/* Sends a command and returns the next reply. */
struct reply *call(struct conn *conn, const char *format, ...) PRINTF_LIKE(2);
/* Sends a command now, and reads nothing. */
void post(struct conn *conn, const char *format, ...) PRINTF_LIKE(2);

/* These add to a pipeline, which the next flush or read sends whole. */
void queue(struct conn *conn, const char *format, ...) PRINTF_LIKE(2);
void queue_argv(struct conn *conn, size_t count, const char *const words[], const size_t lengths[]);
/* If the other side has closed, the bytes are dropped and the next read tells. */
void conn_flush(struct conn *conn);

/* Sends the pipeline and then these bytes as they are. */
void send_raw(struct conn *conn, const void *data, size_t length);
void send_text(struct conn *conn, const char *data);
/* Sends until the other side closes or takes nothing for `wait_ms`. Returns the bytes it took. */
size_t conn_offer(struct conn *conn, const void *data, size_t length, int wait_ms);

/* The next reply or push. A close or a timeout fails the test. */
struct reply *receive(struct conn *conn);
/* The same, but NULL after a close (see `closed`) or `wait_ms`. */
struct reply *try_receive(struct conn *conn, int wait_ms);

/* Appends a command to `out` as RESP, for tests that cut or repeat the bytes. */
void encode_command(struct bytes *out, const char *command);

/* A field of INFO `section`. The text lasts until the test ends. A missing field fails. */
const char *info_text(struct conn *conn, const char *section, const char *field);
long long info_number(struct conn *conn, const char *section, const char *field);

#endif
