/* Memory summed by name, for any number of names. When a tally outgrows its room it forgets its
 * lighter half, so the heavy names stay. */
#ifndef KEYCAP_TOOLS_TALLY_H
#define KEYCAP_TOOLS_TALLY_H

#include "keycap/buffer.h"

#include <uthash.h>

/* The first member of the user's own row. */
struct tally_row {
    UT_hash_handle hh;
    struct span name;
    int64_t memory;
};

/* Set `row_size` and `room`, and zero the rest. */
struct tally {
    size_t row_size;
    size_t room;
    size_t used;
    struct tally_row *rows; /* linked through hh.next */
    bool overflowed;
    int64_t most_forgotten; /* no name's sum is short by more than this */
};

/* The row of a name, zeroed if it is new. Good until the next call. */
void *tally_add(struct tally *tally, struct span name, int64_t memory);
/* Links the rows with the heaviest first. */
void tally_sort(struct tally *tally);
void tally_clear(struct tally *tally);

/* Orders bytes as memcmp does, and a name before its extensions. */
int compare_names(struct span a, struct span b);

#endif
