/* Counted blocks, and text that grows in one. */
#include "keycap/buffer.h"
#include "keycap/memory.h"

#include <stdarg.h>
#include <stdio.h>

enum { FIRST_ROOM = 2048, LARGEST_ROOM = 32 * 1024, FIRST_TEXT = 256 };

struct block *block_new(size_t capacity) {
    struct block *block = account_alloc(sizeof *block + capacity);
    *block = (struct block){.refs = 1, .capacity = capacity};
    return block;
}

void block_free(struct block *block) {
    account_free(block, sizeof *block + block->capacity);
}

struct slice slice_keep(struct slice slice) {
    size_t len = slice.bytes.len;
    if (slice.block && len >= LARGE_MESSAGE && len >= slice.block->capacity / 8) {
        slice.block->refs++;
        return slice;
    }
    struct block *block = block_new(len);
    block->used = len;
    return (struct slice){{memcpy(block->data, slice.bytes.data, len), len}, block};
}

void room_renew(struct block **room, size_t len) {
    int64_t size = *room ? (int64_t)((*room)->capacity + sizeof **room) * 4 : FIRST_ROOM;
    size_t capacity = (size_t)min_i64(size, LARGEST_ROOM) - sizeof **room;
    block_release(*room);
    *room = block_new(capacity < len ? len : capacity);
}

void text_reserve(struct text *text, size_t len) {
    struct block *old = text->block;
    size_t used = old ? old->used : 0;
    if (old && old->capacity - used >= len)
        return;
    text->block = block_new(used + used / 2 + len + FIRST_TEXT);
    text->block->used = used;
    if (old)
        memcpy(text->block->data, old->data, used);
    block_release(old);
}

void text_printf(struct text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    va_start(arguments, format);
    text_reserve(text, size);
    (void)vsnprintf(text->block->data + text->block->used, size, format, arguments);
    va_end(arguments);
    text->block->used += size - 1;
}

struct slice text_slice(const struct text *text) {
    if (!text->block)
        return slice_borrow(SPAN(""));
    return (struct slice){{text->block->data, text->block->used}, text->block};
}

void text_release(struct text *text) {
    block_release(text->block);
    text->block = NULL;
}

void text_restart(struct text *text) {
    if (text->block && text->block->refs == 1)
        text->block->used = 0;
    else
        text_release(text);
}
