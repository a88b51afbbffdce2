/* The Redis protocol: framing in place, reading replies, and writing both. */
#ifndef KEYCAP_RESP_H
#define KEYCAP_RESP_H

#include "keycap/buffer.h"

enum {
    RESP_MAX_LINE = 64 * 1024,
    RESP_MAX_ARGUMENTS = 16 * 1024 * 1024,
};

enum frame_status {
    FRAME_DONE,
    FRAME_MORE,     /* the input ends early */
    FRAME_EMPTY,    /* `length` bytes hold nothing to answer */
    FRAME_TOO_BIG,  /* a length header passes `limits` */
    FRAME_TOO_SOON, /* the request is too big for a client that has not logged in */
    FRAME_INVALID,
};

struct frame_limits {
    size_t request_bytes;
    size_t arguments;
    bool logged_in;
};

/* How far a connection's unfinished request has been checked; starts zeroed. */
struct request_framer {
    size_t scanned; /* may lie beyond the input, while a bulk is arriving */
    uint32_t arguments_left;
    bool begun;
    bool skipping;
};

/* Reused from request to request; starts zeroed. */
struct frame {
    size_t length; /* the input used; for FRAME_MORE, the least that the request needs */
    size_t argc;
    struct span *argv;
    size_t argv_capacity;
    /* The request as any Redis accepts it: the input itself, unless that is inline or sloppy. */
    struct span bytes;
    struct text rewritten;
    char error[64]; /* the limit for FRAME_TOO_BIG; otherwise Redis's words */
};

/* `input` is not empty, and starts at the request's first byte until that is framed. */
enum frame_status frame_request(struct request_framer *framer, struct span input,
                                const struct frame_limits *limits, struct frame *frame);
/* The usual case alone: a tidy request that has all arrived, and that is within the limits. */
bool frame_whole_request(struct span input, const struct frame_limits *limits, struct frame *frame);
/* The first arguments of a tidy request, the last of which is still arriving. Returns how many, or
 * 0 if it is not so within `most`. `*argc` gets the number in the whole request. */
size_t frame_beginning(struct span input, struct span *argv, size_t most, size_t *argc);
/* Makes the rest of an unfinished request come out as FRAME_EMPTY, piece by piece. */
static inline void frame_skip(struct request_framer *framer) {
    framer->skipping = framer->begun;
}
void frame_release(struct frame *frame);

/* Follows replies of any size and depth in constant memory. */
struct reply_framer {
    int64_t values_left; /* set it to the number of replies to frame */
    size_t bulk_left;
};

/* Passes over as much of `input` as it can, which is never part of a header line, and puts the
 * amount in `*used`. Returns FRAME_DONE, FRAME_MORE or FRAME_INVALID. */
enum frame_status frame_reply(struct reply_framer *framer, struct span input, size_t *used);

/* The functions below take whole, framed replies. */

/* Takes the first reply off `*replies`; it is empty when there is none. */
struct span reply_take(struct span *replies);
struct span reply_last(struct span replies);
/* The count in an aggregate's header, or -1 for anything else. */
int64_t reply_open(struct span reply, struct span *items);
/* The value after `name` in a map, or in an array of names and values; empty if there is none. */
struct span reply_find(struct span reply, const char *name);
bool reply_to_integer(struct span reply, int64_t *value);
/* A string's or an error's text; empty for anything else. */
struct span reply_text(struct span reply);
bool reply_is_nil(struct span reply);

static inline bool reply_is_error(struct span reply) {
    return reply.len > 0 && (reply.data[0] == '-' || reply.data[0] == '!');
}

/* A RESP2 reply as a tree, for freeReplyObject(); NULL if hiredis cannot read it. */
struct redisReply *reply_decode(struct span reply);
/* The value after `name` in an array of names and values, or NULL. */
const struct redisReply *reply_field(const struct redisReply *map, const char *name);

void write_header(struct text *out, char type, int64_t number);
void write_bulk(struct text *out, struct span bytes);
void write_word(struct text *out, const char *word);
void write_number(struct text *out, int64_t number); /* as a bulk */
void write_command(struct text *out, size_t argc, const struct span *argv);
void write_nil(struct text *out, int protocol);
void write_nil_array(struct text *out, int protocol);
void write_map(struct text *out, int protocol, int64_t pairs);
void write_verbatim(struct text *out, int protocol, struct span bytes);
/* Writes a map or array of names and values again, with a number as the value of `name`. */
void write_with_number(struct text *out, struct span reply, const char *name, int64_t number);
/* Line breaks in the message become spaces. */
__attribute__((format(printf, 2, 3))) void write_error(struct text *out, const char *format, ...);

#define WRITE_COMMAND(out, ...)                                                                    \
    write_command(out, sizeof((struct span[]){__VA_ARGS__}) / sizeof(struct span),                 \
                  (struct span[]){__VA_ARGS__})

/* A number as an argument. Use it within one expression: DIGITS(n). */
struct digits {
    char text[24];
};

struct span digits_span(struct digits *digits, int64_t number);
#define DIGITS(number) digits_span(&(struct digits){{0}}, number)

#endif
