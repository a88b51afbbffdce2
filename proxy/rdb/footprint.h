/* What MEMORY USAGE would count on the server that wrote the file: a 64-bit build with jemalloc. */
#ifndef KEYCAP_RDB_FOOTPRINT_H
#define KEYCAP_RDB_FOOTPRINT_H

#include "keycap/change.h"

/* A line of releases that lay keys out alike. */
struct release {
    bool valkey;
    int since;        /* 702 for 7.2 */
    unsigned quantum; /* the allocator's step between small sizes */
    unsigned
        object_room; /* the most that a key, with a string inside it, takes; 0: they are apart */
    bool counts_lengths; /* of packed values, and not what the allocator gave them */
    bool packs_fields;   /* a hash's field and value share an allocation */
    bool packs_members;  /* so do a sorted set's member and its node */
    bool weighs_trees;   /* a stream's radix trees are measured, and not guessed */
};

const struct release *release_find(bool valkey, int version);

struct key_facts {
    uint64_t name_length;
    bool expires;
};

/* What every key costs, before its value. */
uint64_t footprint_key(const struct release *release, struct key_facts key);
/* What a string that is no integer adds to that. Sets its encoding. */
uint64_t footprint_string(const struct release *release, struct key_facts key, uint64_t length,
                          const char **encoding);

/* What the allocator gives for a request. */
uint64_t footprint_allocation(const struct release *release, uint64_t size);
uint64_t footprint_packed(const struct release *release, uint64_t length);
uint64_t footprint_quicklist(const struct release *release, uint64_t nodes);

/* A set, hash or sorted set that is not packed costs its table and each of its elements. */
uint64_t footprint_table(const struct release *release, enum value_type type, uint64_t count);
uint64_t footprint_member(const struct release *release, enum value_type type, uint64_t length);
uint64_t footprint_field(const struct release *release, uint64_t field, uint64_t value,
                         bool expires);

enum { STREAM_ID_SIZE = 16 };

/* The shape of a radix tree whose stream IDs are added in order; starts zeroed. */
struct id_tree {
    uint64_t ids;
    uint64_t nodes;
    uint64_t long_nodes; /* those that hold more than four bytes of an ID */
    uint32_t forks;      /* bit n: the path of the last ID forks at byte n */
    uint8_t last[STREAM_ID_SIZE];
};

void id_tree_add(struct id_tree *tree, const uint8_t *id);

/* A stream costs these, and its listpacks. */
uint64_t footprint_stream(const struct release *release, const struct id_tree *listpacks,
                          uint64_t last_listpack);
uint64_t footprint_group(const struct release *release, const struct id_tree *pending);
uint64_t footprint_consumer(const struct release *release, uint64_t name_length,
                            const struct id_tree *pending);

#endif
