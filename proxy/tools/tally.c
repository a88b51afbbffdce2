#include "tools/tally.h"

#include "keycap/memory.h"

#include <assert.h>
#include <stdlib.h>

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

/* Forgets `row` and every row after it. */
static void forget_from(struct tally *tally, struct tally_row *row) {
    while (row) {
        struct tally_row *next = row->hh.next;
        assert(tally->rows && (row == tally->rows) == !row->hh.prev);
        tally->used -= tally->row_size + row->name.len;
        HASH_DEL(tally->rows, row);
        free(row);
        row = next;
    }
}

static void forget_lighter_half(struct tally *tally) {
    tally_sort(tally);
    struct tally_row *row = tally->rows;
    for (size_t kept = 0; row && kept < tally->room / 2; row = row->hh.next)
        kept += tally->row_size + row->name.len;
    if (!row)
        return;
    tally->overflowed = true;
    tally->most_forgotten += row->memory;
    forget_from(tally, row);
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
    forget_from(tally, tally->rows);
}
