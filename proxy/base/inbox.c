#include "keycap/buffer.h"
#include "keycap/memory.h"

/* Space after a message of known length, for the few small arguments that may follow it. */
enum { TRAILING_ROOM = 1024 };

size_t inbox_spare(const struct inbox *inbox) {
    return inbox->block ? inbox->block->capacity - inbox->block->used : 0;
}

size_t inbox_growth(const struct inbox *inbox, size_t more) {
    if (inbox_spare(inbox) >= more)
        return 0;
    /* Growing by half at least keeps the copying of a message of many parts linear. */
    size_t held = inbox_slice(inbox).bytes.len;
    return held + (more > held / 2 ? more : held / 2) + TRAILING_ROOM;
}

static void move_to_new_block(struct inbox *inbox, struct span bytes, size_t capacity) {
    struct block *block = block_new(capacity);
    memcpy(block->data, bytes.data, bytes.len);
    block->used = bytes.len;
    block_release(inbox->block);
    *inbox = (struct inbox){block, 0};
}

struct iovec inbox_reserve(struct inbox *inbox, size_t more) {
    size_t capacity = inbox_growth(inbox, more);
    if (capacity > 0)
        move_to_new_block(inbox, inbox_slice(inbox).bytes, capacity);
    return (struct iovec){inbox->block->data + inbox->block->used, inbox_spare(inbox)};
}

void inbox_keep(struct inbox *inbox, struct span rest) {
    struct block *block = inbox->block;
    if (rest.len == 0) {
        inbox_clear(inbox);
        return;
    }
    size_t start = block ? block->used - rest.len : 0;
    /* A few bytes must not keep alive the block of a large message that has gone. */
    if (!block || (start > (size_t)LARGE_MESSAGE * 8 && rest.len < start / 8))
        move_to_new_block(inbox, rest, rest.len);
    else
        inbox->start = start;
}

void inbox_clear(struct inbox *inbox) {
    block_release(inbox->block);
    *inbox = (struct inbox){0};
}
