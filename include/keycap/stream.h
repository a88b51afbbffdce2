/* A non-blocking socket, plain or TLS. */
#ifndef KEYCAP_STREAM_H
#define KEYCAP_STREAM_H

#include "keycap/buffer.h"
#include "keycap/config.h"
#include "keycap/loop.h"

#include <event2/event_struct.h>
#include <openssl/types.h>
#include <sys/socket.h>

struct stream {
    int fd;
    bool reading;
    bool blocked; /* the last flush left bytes behind */
    SSL *tls;
    struct event read_event;
    struct event *write_event; /* only while one is needed */
};

enum { STREAM_AGAIN = -1, STREAM_ERROR = -2 };

/* Takes over `fd` and `tls`, which may be NULL. The callback gets EV_READ or EV_WRITE. */
void stream_open(struct stream *stream, struct loop *loop, int fd, SSL *tls,
                 event_callback_fn callback, void *context);
void stream_close(struct stream *stream);
void stream_set_reading(struct stream *stream, bool reading);
/* Returns a length, 0 at the end of the stream, STREAM_AGAIN or STREAM_ERROR. */
ssize_t stream_read(struct stream *stream, struct iovec space);
/* Writes what the socket takes, and asks for EV_WRITE if bytes remain. False on an error. */
bool stream_flush(struct stream *stream, struct outbox *outbox);
/* Reads up to `most` bytes as stream_read() does, and writes them to `to` behind its outbox. Both
 * are plain sockets. Only what `to` does not take at once is copied, into the outbox. */
ssize_t stream_splice(struct stream *from, struct stream *to, struct outbox *outbox, size_t most,
                      struct loop *loop);
/* Why the last call failed. */
const char *stream_error(const struct stream *stream);

struct socket_address {
    struct sockaddr_storage storage;
    socklen_t len; /* 0 for none */
};

/* Fills in a Unix path or a numeric host, and returns false for a name that needs resolving. */
bool socket_address_parse(struct socket_address *out, const char *host, uint16_t port);
bool socket_address_is_local(const struct socket_address *address);
/* The numeric host and port; a Unix socket has its path and port 0. */
void socket_address_split(const struct socket_address *address, char *host, size_t size,
                          uint16_t *port);

struct address_text {
    char text[280];
};

struct address_text address_text(const char *host, uint16_t port);
struct address_text socket_address_text(const struct socket_address *address);

/* Starts to connect. Returns the socket, or -1 with errno set. */
int socket_connect(const struct socket_address *address);
/* `address` is what it will connect to, or listens at. */
void socket_tune(int fd, const struct socket_address *address);
/* Closing a socket with unread input resets it, which can destroy replies on their way. */
void socket_discard_input(int fd);

/* Both log the reason and return NULL if the files are unusable. */
SSL_CTX *tls_server_context(const struct tls_files *files);
SSL_CTX *tls_client_context(const struct tls_files *files);
SSL *tls_accept(SSL_CTX *context);
/* The server's certificate must name `host`. */
SSL *tls_connect(SSL_CTX *context, const char *host);

#endif
