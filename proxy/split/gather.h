/* A read that spans pieces: what a step lists, what keycap holds of it, and the reply it makes. */
#ifndef KEYCAP_SPLIT_GATHER_H
#define KEYCAP_SPLIT_GATHER_H

#include "operation.h"

/* The first two are the forms of a string's row. */
enum part_flag {
    PART_COMPRESSED = 1,
    PART_ZEROS = 2,
    PART_INLINE = 4,
    PART_FETCHABLE = 8,
};

/* A range of one piece. */
struct part {
    struct generation generation;
    int64_t id;
    int64_t stamp;
    int64_t from;
    int64_t count;
    unsigned flags;
    size_t source;
    struct slice data; /* borrowed */
};

/* A key, or one window on it. */
struct source {
    bool exists;
    bool is_string;
    size_t end; /* of its parts */
    int64_t count;
};

struct listing {
    struct slice signal;
    struct span extra;
    struct source *sources;
    size_t source_count;
    struct part *parts;
    size_t part_count;
};

/* listing.c. `items` are the signal's, after its name. */
void listing_read(struct listing *listing, struct slice signal, struct span items);
void listing_release(struct listing *listing);
/* Turns its data from a whole reply into the bytes of a string, or the items of a list. */
void part_open(struct part *part, enum shape shape);

/* fetch.c */
/* Makes the errand busy until the operation holds the listed pieces. */
void fetch_start(struct operation *operation, struct slice signal, struct span items);
void held_fill(const struct operation *operation, struct part *part);
size_t held_bytes(const struct operation *operation);
void held_write(const struct operation *operation, struct text *out);
void held_free(struct operation *operation);

/* assembly.c. Makes the errand busy until the reply is made, or a result is ready to be staged. */
void assembly_start(struct operation *operation, struct slice signal, struct span items);

/* algebra.c */
struct algebra;
/* Puts the parts into the order in which they must be given. NULL if there is no room. */
struct algebra *algebra_new(enum product product, struct listing *listing);
/* Appends the members that are now known to be in the result, and returns how many. */
int64_t algebra_take(struct algebra *algebra, const struct part *part, struct text *out);
void algebra_free(struct algebra *algebra);

#endif
