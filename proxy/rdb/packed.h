/* The encodings that keep many elements in one string. Failures jump, as in input.h. */
#ifndef KEYCAP_RDB_PACKED_H
#define KEYCAP_RDB_PACKED_H

#include "rdb/content.h"

enum packing { PACKED_LISTPACK, PACKED_ZIPLIST, PACKED_ZIPMAP, PACKED_INTSET };

/* An element is `width` items in a row. The first `measured` are the user's bytes, and the rest
 * are scores or times. */
struct element_shape {
    unsigned width;
    unsigned measured;
};

/* Reads the next string, and adds to the key's `elements` and `largest_element`. */
void packed_read(struct content *content, enum packing packing, struct element_shape shape,
                 struct rdb_key *key);

struct item {
    uint64_t length;
    bool is_integer;
    int64_t integer;
};

/* A listpack, item by item. */
struct listpack {
    struct content *content;
    uint64_t declared;
    uint64_t items;
};

struct listpack listpack_open(struct content *content);
/* The next item, which must exist. If `copy` is not NULL, it gets the item as text: at most
 * CONTENT_PEEK_MAX bytes. */
struct item listpack_next(struct listpack *listpack, char *copy);
void listpack_close(struct listpack *listpack);

static inline void note_element(struct rdb_key *key, uint64_t length) {
    if ((int64_t)length > key->largest_element)
        key->largest_element = (int64_t)length;
}

#endif
