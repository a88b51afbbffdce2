/* Bytes, borrowed and owned. Nothing here may cross threads. */
#ifndef KEYCAP_BUFFER_H
#define KEYCAP_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/uio.h>

/* From this size on, a message is passed by reference instead of copied. */
enum { LARGE_MESSAGE = 16 * 1024 };

/* Borrowed bytes. */
struct span {
    const char *data;
    size_t len;
};

#define SPAN(literal) ((struct span){literal, sizeof(literal) - 1})

static inline struct span span_of(const char *text) {
    return (struct span){text, strlen(text)};
}

static inline struct span span_from(struct span span, size_t offset) {
    return (struct span){span.data + offset, span.len - offset};
}

static inline bool span_starts(struct span span, const char *prefix) {
    return span.len >= strlen(prefix) && memcmp(span.data, prefix, strlen(prefix)) == 0;
}

bool span_equals(struct span a, struct span b);
/* As Redis compares an option: in any letter case, and only as far as a NUL. */
bool span_is(struct span span, const char *word);
/* Takes the first line, with its line end, off `*text`. */
struct span span_take_line(struct span *text);
/* Both accept what Redis accepts. */
bool span_to_integer(struct span span, int64_t *value);
bool span_to_double(struct span span, double *value);

/* Counted memory. Bytes below `used` never change while the block is shared. */
struct block {
    size_t refs;
    size_t capacity;
    size_t used;
    char data[];
};

struct block *block_new(size_t capacity);
void block_free(struct block *block);

static inline void block_release(struct block *block) {
    if (block && --block->refs == 0)
        block_free(block);
}

/* Bytes in a block. With a NULL block they are only good until the caller returns. A function that
 * takes a slice borrows it; one that returns a slice gives a reference away. */
struct slice {
    struct span bytes;
    struct block *block;
};

static inline struct slice slice_borrow(struct span bytes) {
    return (struct slice){bytes, NULL};
}

static inline void slice_release(struct slice *slice) {
    block_release(slice->block);
    *slice = (struct slice){0};
}

/* A slice that outlives `slice`: shared if it is large, otherwise a copy. */
struct slice slice_keep(struct slice slice);

void room_renew(struct block **room, size_t len);

/* Copies small messages one after another into `*room`, replacing it when it is full. */
static inline const char *room_copy(struct block **room, struct span bytes) {
    if (!*room || (*room)->capacity - (*room)->used < bytes.len)
        room_renew(room, bytes.len);
    char *copy = (*room)->data + (*room)->used;
    (*room)->used += bytes.len;
    return memcpy(copy, bytes.data, bytes.len);
}

/* As slice_keep(), with a small message copied into `*room`. */
static inline struct slice room_keep(struct block **room, struct slice message) {
    if (message.bytes.len >= LARGE_MESSAGE)
        return slice_keep(message);
    const char *copy = room_copy(room, message.bytes);
    (*room)->refs++;
    return (struct slice){{copy, message.bytes.len}, *room};
}

/* A message under construction; starts zeroed. */
struct text {
    struct block *block;
};

/* Makes sure that `len` more bytes can be appended without a move. */
void text_reserve(struct text *text, size_t len);

static inline void text_append(struct text *text, struct span bytes) {
    if (bytes.len == 0)
        return;
    if (!text->block || text->block->capacity - text->block->used < bytes.len)
        text_reserve(text, bytes.len);
    char *end = text->block->data + text->block->used;
    text->block->used += bytes.len;
    memcpy(end, bytes.data, bytes.len);
}

__attribute__((format(printf, 2, 3))) void text_printf(struct text *text, const char *format, ...);
/* Good until the text next changes. */
struct slice text_slice(const struct text *text);
/* Empties it, keeping its memory if nothing else refers to that. */
void text_restart(struct text *text);
void text_release(struct text *text);

/* Bytes that wait for a socket; starts zeroed. */
struct outbox_segment {
    struct outbox_segment *next;
    struct slice slice;
};

struct outbox {
    struct outbox_segment *head;
    struct outbox_segment *tail;
    struct block *room;
    size_t bytes;
};

struct slice outbox_add_segment(struct outbox *outbox, struct slice message);

/* Returns where the message now lies, without a reference of its own. */
static inline struct slice outbox_add(struct outbox *outbox, struct slice message) {
    struct block *room = outbox->room;
    size_t len = message.bytes.len;
    if (!outbox->tail || outbox->tail->slice.block != room || len >= LARGE_MESSAGE ||
        room->capacity - room->used < len)
        return outbox_add_segment(outbox, message);
    char *copy = room->data + room->used;
    room->used += len;
    outbox->tail->slice.bytes.len += len;
    outbox->bytes += len;
    return (struct slice){{memcpy(copy, message.bytes.data, len), len}, room};
}

int outbox_peek(const struct outbox *outbox, struct iovec *parts, int most);
void outbox_drop(struct outbox *outbox, size_t len);
/* Drops everything, and gives the spare room back. */
void outbox_clear(struct outbox *outbox);

/* The contiguous bytes that a socket has sent and nobody has used yet; starts zeroed. */
struct inbox {
    struct block *block;
    size_t start;
};

static inline struct slice inbox_slice(const struct inbox *inbox) {
    struct block *block = inbox->block;
    if (!block)
        return (struct slice){{"", 0}, NULL};
    return (struct slice){{block->data + inbox->start, block->used - inbox->start}, block};
}

size_t inbox_spare(const struct inbox *inbox);
/* The size of the block that inbox_reserve() would have to allocate, or 0. */
size_t inbox_growth(const struct inbox *inbox, size_t more);
/* Returns space for at least `more` bytes. Add what is written there to block->used. */
struct iovec inbox_reserve(struct inbox *inbox, size_t more);
/* Keeps `rest`, which is the end of the inbox's own bytes or, if it has none, any bytes. */
void inbox_keep(struct inbox *inbox, struct span rest);
void inbox_clear(struct inbox *inbox);

#endif
