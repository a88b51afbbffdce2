/* Frames RESP2 and RESP3 replies, and reads framed ones in place. */
#include "keycap/resp.h"

enum { SHORT_LINE = 24, LONGEST_COUNT = 15 };

static inline const char *line_end(const char *at, const char *end) {
    const char *near = end - at > SHORT_LINE ? at + SHORT_LINE : end;
    for (; at < near; at++) {
        if (*at == '\n')
            return at;
    }
    return at < end ? memchr(at, '\n', (size_t)(end - at)) : NULL;
}

/* A line feed alone may be part of a status or an error: Redis 8 lets a script's through. */
__attribute__((cold)) static const char *text_end(const char *from, const char *end) {
    const char *cr = memmem(from, (size_t)(end - from), "\r\n", 2);
    return cr ? cr + 1 : NULL;
}

/* Reads the count between a type byte and CRLF. Nil counts -1; anything wrong, less. */
static inline int64_t header_count(const char *type, const char *newline) {
    const char *cr = newline - 1;
    if (cr - type < 2 || cr - type > LONGEST_COUNT)
        return -2;
    if (type[1] == '-')
        return cr - type == 3 && type[2] == '1' ? -1 : -2;
    int64_t count = 0;
    for (const char *at = type + 1; at < cr; at++) {
        unsigned digit = (unsigned char)*at - (unsigned)'0';
        if (digit > 9)
            return -2;
        count = count * 10 + digit;
    }
    return count;
}

/* Applies one header line to the framer. */
static inline bool read_header(struct reply_framer *framer, const char *at, const char *newline) {
    int64_t count = 0;
    framer->values_left--;
    switch (*at) {
    case '$':
    case '=':
    case '!':
        count = header_count(at, newline);
        framer->bulk_left = count >= 0 ? (size_t)count + 2 : 0;
        return count >= -1;
    case '+':
    case '-':
    case ':':
    case '_':
    case ',':
    case '#':
    case '(':
        return true;
    case '*':
    case '~':
    case '>':
    case '%':
    case '|':
        count = header_count(at, newline);
        if (count > 0)
            framer->values_left += *at == '%' || *at == '|' ? count * 2 : count;
        /* Attributes come before the value that they describe. */
        framer->values_left += *at == '|';
        return count >= -1 && framer->values_left < INT64_MAX / 4;
    default:
        return false;
    }
}

/* Most of a long reply is short strings. Returns the end of one that has all arrived, or NULL. */
static inline const char *skip_short_bulk(const char *at, const char *end) {
    if (end - at < (ptrdiff_t)sizeof "$99\r\n" || *at != '$')
        return NULL;
    size_t len = (unsigned char)at[1] - (size_t)'0';
    size_t second = (unsigned char)at[2] - (size_t)'0';
    if (len > 9)
        return NULL;
    at += 2;
    if (second <= 9) {
        len = len * 10 + second;
        at++;
    }
    return memcmp(at, "\r\n", 2) == 0 && len + 4 <= (size_t)(end - at) ? at + len + 4 : NULL;
}

enum frame_status frame_reply(struct reply_framer *framer, struct span input, size_t *used) {
    struct reply_framer state = *framer;
    const char *at = input.data;
    const char *end = at + input.len;
    enum frame_status status = FRAME_MORE;
    for (;;) {
        if (state.bulk_left > (size_t)(end - at)) {
            state.bulk_left -= (size_t)(end - at);
            at = end;
            break;
        }
        at += state.bulk_left;
        state.bulk_left = 0;
        for (const char *next; state.values_left > 0 && (next = skip_short_bulk(at, end));
             at = next)
            state.values_left--;
        if (state.values_left == 0) {
            status = FRAME_DONE;
            break;
        }
        const char *newline = line_end(at, end);
        if (!newline)
            break;
        bool ended = newline > at && newline[-1] == '\r';
        if (!ended && (*at == '+' || *at == '-')) {
            newline = text_end(newline, end);
            if (!newline)
                break;
            ended = true;
        }
        if (!ended || !read_header(&state, at, newline)) {
            status = FRAME_INVALID;
            break;
        }
        at = newline + 1;
    }
    *framer = state;
    *used = (size_t)(at - input.data);
    return status;
}

struct span reply_take(struct span *replies) {
    struct span reply = {replies->data, 0};
    if (replies->len > 0)
        frame_reply(&(struct reply_framer){.values_left = 1}, *replies, &reply.len);
    if (reply.len > 0)
        *replies = span_from(*replies, reply.len);
    return reply;
}

struct span reply_last(struct span replies) {
    struct span last = reply_take(&replies);
    while (replies.len > 0)
        last = reply_take(&replies);
    return last;
}

static int64_t open_header(struct span reply, const char *types, struct span *rest) {
    *rest = SPAN("");
    if (reply.len == 0 || !strchr(types, reply.data[0]))
        return -1;
    const char *newline = line_end(reply.data, reply.data + reply.len);
    *rest = span_from(reply, (size_t)(newline + 1 - reply.data));
    return header_count(reply.data, newline);
}

int64_t reply_open(struct span reply, struct span *items) {
    return open_header(reply, "*~>%", items);
}

struct span reply_find(struct span reply, const char *name) {
    struct span items;
    reply_open(reply, &items);
    while (items.len > 0 && !span_equals(reply_text(reply_take(&items)), span_of(name)))
        reply_take(&items);
    return reply_take(&items);
}

bool reply_to_integer(struct span reply, int64_t *value) {
    return reply.len > 3 && reply.data[0] == ':' &&
           span_to_integer((struct span){reply.data + 1, reply.len - 3}, value);
}

struct span reply_text(struct span reply) {
    if (reply.len >= 3 && (reply.data[0] == '+' || reply.data[0] == '-'))
        return (struct span){reply.data + 1, reply.len - 3};
    struct span text;
    int64_t len = open_header(reply, "$=!", &text);
    text.len = len > 0 ? (size_t)len : 0;
    size_t format = sizeof "txt:" - 1;
    return text.len >= format && reply.data[0] == '=' ? span_from(text, format) : text;
}

bool reply_is_nil(struct span reply) {
    return span_starts(reply, "_") || span_starts(reply, "$-") || span_starts(reply, "*-");
}
