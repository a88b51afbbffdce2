#include "keycap/stream.h"

#include "keycap/memory.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <unistd.h>

enum { PARTS_A_WRITE = 64, TLS_RECORD = 16 * 1024 };

void stream_open(struct stream *stream, struct loop *loop, int fd, SSL *tls,
                 event_callback_fn callback, void *context) {
    *stream = (struct stream){.fd = fd, .tls = tls};
    if (tls)
        SSL_set_fd(tls, fd);
    event_assign(&stream->read_event, loop->base, fd, EV_READ | EV_PERSIST, callback, context);
    stream_set_reading(stream, true);
}

static void stop_waiting_to_write(struct stream *stream) {
    if (stream->write_event)
        event_free(stream->write_event);
    stream->write_event = NULL;
}

static void wait_to_write(struct stream *stream) {
    struct event *reader = &stream->read_event;
    if (!stream->write_event)
        stream->write_event = event_new(event_get_base(reader), stream->fd, EV_WRITE,
                                        event_get_callback(reader), event_get_callback_arg(reader));
    event_add(stream->write_event, NULL);
}

void stream_close(struct stream *stream) {
    if (stream->fd < 0)
        return;
    event_del(&stream->read_event);
    stop_waiting_to_write(stream);
    if (stream->tls && SSL_is_init_finished(stream->tls))
        SSL_shutdown(stream->tls);
    SSL_free(stream->tls);
    close(stream->fd);
    *stream = (struct stream){.fd = -1};
}

/* Bytes that OpenSSL has already taken from the socket raise no event by themselves. */
static void announce_buffered_input(struct stream *stream) {
    if (stream->tls && SSL_has_pending(stream->tls))
        event_active(&stream->read_event, EV_READ, 0);
}

void stream_set_reading(struct stream *stream, bool reading) {
    if (stream->reading == reading || stream->fd < 0)
        return;
    stream->reading = reading;
    if (!reading) {
        event_del(&stream->read_event);
        return;
    }
    event_add(&stream->read_event, NULL);
    announce_buffered_input(stream);
}

static ssize_t tls_failure(struct stream *stream, int result) {
    switch (SSL_get_error(stream->tls, result)) {
    case SSL_ERROR_WANT_WRITE:
        wait_to_write(stream);
        return STREAM_AGAIN;
    case SSL_ERROR_WANT_READ:
        return STREAM_AGAIN;
    case SSL_ERROR_ZERO_RETURN:
        return 0;
    default:
        return STREAM_ERROR;
    }
}

static ssize_t tls_read(struct stream *stream, struct iovec space) {
    size_t total = 0;
    ERR_clear_error();
    do {
        size_t len = 0;
        int result =
            SSL_read_ex(stream->tls, (char *)space.iov_base + total, space.iov_len - total, &len);
        if (result <= 0) {
            ssize_t failure = tls_failure(stream, result);
            if (total > 0 && failure != STREAM_AGAIN)
                event_active(&stream->read_event, EV_READ, 0);
            return total > 0 ? (ssize_t)total : failure;
        }
        total += len;
    } while (total < space.iov_len && SSL_has_pending(stream->tls));
    announce_buffered_input(stream);
    return (ssize_t)total;
}

static ssize_t socket_result(ssize_t result) {
    if (result >= 0)
        return result;
    return errno == EAGAIN || errno == EINTR ? STREAM_AGAIN : STREAM_ERROR;
}

ssize_t stream_read(struct stream *stream, struct iovec space) {
    space.iov_len = (size_t)min_i64((int64_t)space.iov_len, FAIR_SHARE);
    if (stream->tls)
        return tls_read(stream, space);
    return socket_result(recv(stream->fd, space.iov_base, space.iov_len, 0));
}

/* Small parts are gathered, so that they share a record and a system call. */
static ssize_t tls_write(struct stream *stream, const struct iovec *parts, int count) {
    char record[TLS_RECORD];
    struct iovec bytes = parts[0];
    if (count > 1 && bytes.iov_len < sizeof record) {
        bytes = (struct iovec){record, 0};
        for (int i = 0; i < count && bytes.iov_len < sizeof record; i++) {
            size_t space = sizeof record - bytes.iov_len;
            size_t len = parts[i].iov_len < space ? parts[i].iov_len : space;
            memcpy(record + bytes.iov_len, parts[i].iov_base, len);
            bytes.iov_len += len;
        }
    }
    size_t written = 0;
    ERR_clear_error();
    int result = SSL_write_ex(stream->tls, bytes.iov_base, bytes.iov_len, &written);
    if (result > 0)
        return (ssize_t)written;
    return tls_failure(stream, result) == STREAM_AGAIN ? STREAM_AGAIN : STREAM_ERROR;
}

static ssize_t plain_write(struct stream *stream, struct iovec *parts, int count) {
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = (size_t)count};
    ssize_t written = socket_result(
        count == 1 ? send(stream->fd, parts[0].iov_base, parts[0].iov_len, MSG_NOSIGNAL)
                   : sendmsg(stream->fd, &message, MSG_NOSIGNAL));
    if (written == STREAM_AGAIN)
        wait_to_write(stream);
    return written;
}

static int clip(struct iovec *parts, int count) {
    size_t left = FAIR_SHARE;
    int kept = 0;
    for (; kept < count && left > 0; left -= parts[kept++].iov_len)
        parts[kept].iov_len = parts[kept].iov_len < left ? parts[kept].iov_len : left;
    return kept;
}

bool stream_flush(struct stream *stream, struct outbox *outbox) {
    for (size_t start = outbox->bytes; outbox->bytes > 0;) {
        if (start - outbox->bytes >= FAIR_SHARE) {
            stream->blocked = true;
            wait_to_write(stream);
            return true;
        }
        struct iovec parts[PARTS_A_WRITE];
        int count = clip(parts, outbox_peek(outbox, parts, PARTS_A_WRITE));
        ssize_t written =
            stream->tls ? tls_write(stream, parts, count) : plain_write(stream, parts, count);
        if (written < 0) {
            stream->blocked = true;
            return written == STREAM_AGAIN;
        }
        outbox_drop(outbox, (size_t)written);
    }
    if (stream->blocked)
        stop_waiting_to_write(stream);
    stream->blocked = false;
    return true;
}

static void empty_pipe(int pipe, size_t len, struct outbox *outbox) {
    struct block *block = block_new(len);
    block->used = (size_t)read(pipe, block->data, len);
    assert(block->used == len);
    outbox_add(outbox, (struct slice){{block->data, len}, block});
    block_release(block);
}

/* An error in writing is left for the next flush to find. */
ssize_t stream_splice(struct stream *from, struct stream *to, struct outbox *outbox, size_t most,
                      struct loop *loop) {
    ssize_t len =
        socket_result(splice(from->fd, NULL, loop->pipe[1], NULL,
                             (size_t)min_i64((int64_t)most, FAIR_SHARE), SPLICE_F_NONBLOCK));
    if (len <= 0)
        return len;
    struct iovec first;
    if (outbox_peek(outbox, &first, 1)) {
        ssize_t sent = send(to->fd, first.iov_base, first.iov_len, MSG_NOSIGNAL | MSG_MORE);
        outbox_drop(outbox, (size_t)max_i64(sent, 0));
    }
    int64_t written = outbox->bytes > 0
                          ? 0
                          : max_i64(splice(loop->pipe[0], NULL, to->fd, NULL, (size_t)len,
                                           SPLICE_F_NONBLOCK | SPLICE_F_MORE),
                                    0);
    if (written < len)
        empty_pipe(loop->pipe[0], (size_t)(len - written), outbox);
    return len;
}

const char *stream_error(const struct stream *stream) {
    if (stream->tls && SSL_get_verify_result(stream->tls) != X509_V_OK)
        return X509_verify_cert_error_string(SSL_get_verify_result(stream->tls));
    const char *reason = stream->tls ? ERR_reason_error_string(ERR_peek_error()) : NULL;
    return reason ? reason : strerrordesc_np(errno);
}
