/* One string of the file, whether it is stored plain, as an integer or compressed. A string of any
 * length is read through a small window. Failures jump, as in input.h. */
#ifndef KEYCAP_RDB_CONTENT_H
#define KEYCAP_RDB_CONTENT_H

#include "rdb/input.h"

enum {
    CONTENT_PEEK_MAX = RDB_NAME_MAX, /* more than the 8 KiB that LZF refers back to */
    CONTENT_STEP = 64 * 1024,
    LZF_LONGEST_RUN = 264,
    CONTENT_WINDOW = CONTENT_PEEK_MAX + CONTENT_STEP + LZF_LONGEST_RUN,
};

struct content {
    struct input *input;
    const uint8_t *at;
    const uint8_t *end;
    uint64_t length;
    uint64_t unseen; /* bytes after `end` */
    uint64_t stored; /* bytes that are still in the input */
    bool compressed;
    uint8_t window[CONTENT_WINDOW];
    uint8_t instructions[2 * CONTENT_WINDOW]; /* LZF's, to make the next window */
};

/* Begins the input's next string. Nothing else may read the input until content_close(). */
void content_open(struct content *content);
void content_require(struct content *content, size_t len);

static inline void content_close(struct content *content) {
    input_skip(content->input, content->stored);
}

/* Passes the next string without unpacking it, and returns its length. */
static inline uint64_t content_pass(struct content *content) {
    content_open(content);
    content_close(content);
    return content->length;
}

static inline uint64_t content_left(const struct content *content) {
    return content->unseen + (uint64_t)(content->end - content->at);
}

/* The next `len` bytes, at most CONTENT_PEEK_MAX. They are good until the next call. */
static inline const uint8_t *content_peek(struct content *content, size_t len) {
    if ((size_t)(content->end - content->at) < len)
        content_require(content, len);
    return content->at;
}

static inline const uint8_t *content_take(struct content *content, size_t len) {
    const uint8_t *bytes = content_peek(content, len);
    content->at += len;
    return bytes;
}

static inline void content_skip(struct content *content, uint64_t len) {
    for (; len > CONTENT_PEEK_MAX; len -= CONTENT_PEEK_MAX)
        content_take(content, CONTENT_PEEK_MAX);
    content_take(content, len);
}

/* Passes the next string, and returns a copy of as much of it as fits. */
struct span content_copy(struct content *content, char *copy, size_t size);

/* The length of a number in decimal. */
static inline uint64_t decimal_length(int64_t number) {
    uint64_t length = number < 0 ? 2 : 1;
    while (number /= 10)
        length++;
    return length;
}

#endif
