/* Redis 8.8's sparse array: its elements in order, each after its index. */
#include "rdb/reader.h"

#include <inttypes.h>

enum { TAG_STRING, TAG_INTEGER, TAG_DOUBLE, TAG_SHORT_STRING };
enum { SLICE_INDEXES = 4096, MOST_IN_SPARSE_SLICE = 10, SLICES_IN_BLOCK = 2048 };

/* The elements whose indexes share an allocation. */
struct array_slice {
    uint64_t first;
    uint64_t last;
    uint64_t count;
};

static void add_slice(struct reader *reader, const struct array_slice *slice) {
    bool sparse = slice->count <= MOST_IN_SPARSE_SLICE;
    uint64_t needed =
        sparse ? slice->count : (slice->last - slice->first + 1) % (SLICE_INDEXES + 1);
    uint64_t room = 4;
    while (room < needed)
        room *= 2;
    if (slice->count > 0)
        add_memory(reader, footprint_allocation(reader->release, 32 + room * (sparse ? 10 : 8)));
}

static void read_element(struct reader *reader) {
    struct input *input = &reader->input;
    uint64_t tag = input_number(input);
    if (tag == TAG_INTEGER) {
        int64_t integer = (int64_t)little_endian(input_take(input, 8), 8);
        note_element(&reader->key, decimal_length(integer));
    } else if (tag == TAG_DOUBLE) {
        input_skip(input, sizeof(double));
        note_element(&reader->key, sizeof(double));
    } else if (tag == TAG_STRING || tag == TAG_SHORT_STRING) {
        uint64_t length = content_pass(&reader->content);
        note_element(&reader->key, length);
        if (tag == TAG_STRING)
            add_memory(reader, footprint_allocation(reader->release, length + 2));
    } else {
        input_damaged(input, "no element of an array has the tag %" PRIu64, tag);
    }
}

/* A pointer for each slice up to the last; past one block of them, only the blocks in use. */
static uint64_t directory_size(uint64_t last_slice, uint64_t blocks) {
    uint64_t slots = 1;
    while (slots <= last_slice && slots < SLICES_IN_BLOCK)
        slots *= 2;
    return slots * blocks * sizeof(uint64_t);
}

void read_array(struct reader *reader, const struct value_form *form) {
    (void)form;
    uint64_t count = input_number(&reader->input);
    if (input_number(&reader->input) != 0)
        input_number(&reader->input); /* where the next insertion goes */
    struct array_slice slice = {0};
    uint64_t blocks = 0;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t index = input_number(&reader->input);
        uint64_t moved = index ^ slice.last;
        blocks += i == 0 || moved >= (uint64_t)SLICE_INDEXES * SLICES_IN_BLOCK;
        if (i == 0 || moved >= SLICE_INDEXES) {
            add_slice(reader, &slice);
            slice = (struct array_slice){.first = index};
        }
        slice.last = index;
        slice.count++;
        read_element(reader);
    }
    add_slice(reader, &slice);
    add_memory(reader, 80 + directory_size(slice.last / SLICE_INDEXES, blocks));
    reader->key.elements = (int64_t)count;
}
