#include <xxhash.h>

#define HASH_FUNCTION(bytes, len, hash) ((hash) = (unsigned)XXH3_64bits(bytes, len))
#include "tools/tally.h"

#include "keycap/memory.h"

#include <assert.h>
#include <stdlib.h>

enum { SAMPLE_SIZE = 128 };

int compare_names(struct span a, struct span b) {
    int order = memcmp(a.data, b.data, a.len < b.len ? a.len : b.len);
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

static int heavier_first(const struct tally_row *a, const struct tally_row *b) {
    if (a->memory != b->memory)
        return a->memory > b->memory ? -1 : 1;
    return compare_names(a->name, b->name);
}

void tally_sort(struct tally *tally) {
    HASH_SORT(tally->rows, heavier_first);
}

static void forget_up_to(struct tally *tally, int64_t memory) {
    for (struct tally_row *row = tally->rows, *next = NULL; row; row = next) {
        next = row->hh.next;
        if (row->memory > memory)
            continue;
        assert(tally->rows && (row == tally->rows) == !row->hh.prev);
        tally->used -= tally->row_size + row->name.len;
        HASH_DEL(tally->rows, row);
        free(row);
    }
}

static int ascending(const void *one, const void *other) {
    return (*(const int64_t *)one > *(const int64_t *)other) -
           (*(const int64_t *)one < *(const int64_t *)other);
}

/* Of an even sample: sorting every row would cost more than all the rest of a report. */
static int64_t median_memory(const struct tally *tally) {
    int64_t sample[SAMPLE_SIZE];
    size_t stride = HASH_COUNT(tally->rows) / SAMPLE_SIZE + 1;
    size_t count = 0;
    size_t position = 0;
    for (const struct tally_row *row = tally->rows; row; row = row->hh.next) {
        if (position++ % stride == 0)
            sample[count++] = row->memory;
    }
    qsort(sample, count, sizeof *sample, ascending);
    return count ? sample[(count - 1) / 2] : 0;
}

static void forget_lighter_half(struct tally *tally) {
    int64_t median = median_memory(tally);
    tally->overflowed = true;
    tally->most_forgotten += median;
    forget_up_to(tally, median);
}

static struct tally_row *add_row(struct tally *tally, struct span name) {
    if (tally->used > tally->room)
        forget_lighter_half(tally);
    struct tally_row *row = mem_zalloc(tally->row_size + name.len);
    row->name = (struct span){memcpy((char *)row + tally->row_size, name.data, name.len), name.len};
    tally->used += tally->row_size + name.len;
    HASH_ADD_KEYPTR(hh, tally->rows, row->name.data, name.len, row);
    return row;
}

void *tally_add(struct tally *tally, struct span name, int64_t memory) {
    struct tally_row *row = NULL;
    HASH_FIND(hh, tally->rows, name.data, name.len, row);
    if (!row)
        row = add_row(tally, name);
    row->memory += memory;
    return row;
}

void tally_clear(struct tally *tally) {
    forget_up_to(tally, INT64_MAX);
}
