/* Keys, strings and collections. The sizes of the servers' structures were read off the servers. */
#include "rdb/footprint.h"

#include "keycap/memory.h"

#include <math.h>

enum {
    POINTER = 8,
    OBJECT = 16,
    DICT_ENTRY = 24,
    EXPIRY = 8,
    BUCKET = 64,
    BUCKET_SLOTS = 7,
    LONGEST_EMBEDDED_STRING = 44,
    LONGEST_PACKED_FIELD = 128,
};

/* The first that fits is taken. Up to 7.0 the step is that of Debian's and Ubuntu's packages. */
static const struct release releases[] = {
    {true, 901, 8, 128, .packs_fields = true, .packs_members = true, .weighs_trees = true},
    {true, 801, 8, 64, .packs_fields = true, .weighs_trees = true},
    {true, 0, 8, .weighs_trees = true},
    {false, 806, 8, 64, .counts_lengths = true, .packs_fields = true, .packs_members = true,
     .weighs_trees = true},
    {false, 802, 8, .object_room = 64},
    {false, 702, .quantum = 8},
    {false, 700, .quantum = 16},
    {false, 0, 8, .counts_lengths = true},
};

const struct release *release_find(bool valkey, int version) {
    size_t i = 0;
    while (i + 1 < COUNT_OF(releases) &&
           (releases[i].valkey != valkey || releases[i].since > version))
        i++;
    return &releases[i];
}

static uint64_t power_of_two_from(uint64_t least) {
    return least <= 1 ? 1 : UINT64_C(2) << (63 - __builtin_clzll(least - 1));
}

/* jemalloc has four sizes to each doubling. */
uint64_t footprint_allocation(const struct release *release, uint64_t size) {
    if (size <= POINTER)
        return POINTER;
    uint64_t step = size <= 64 ? release->quantum : power_of_two_from(size) / 8;
    return (size + step - 1) & ~(step - 1);
}

uint64_t footprint_packed(const struct release *release, uint64_t length) {
    return release->counts_lengths ? length : footprint_allocation(release, length);
}

/* With its header and its NUL. */
static uint64_t text_size(uint64_t length) {
    return length + (length < 32 ? 2 : length < 253 ? 4 : length < 65531 ? 6 : 10);
}

static uint64_t text_allocation(const struct release *release, uint64_t length) {
    /* The smallest header has no room to say how much was allocated. */
    if (release->counts_lengths && release->object_room && length < 32)
        return text_size(length);
    return footprint_allocation(release, text_size(length));
}

static uint64_t object_with_name(struct key_facts key) {
    bool has_expiry = key.expires || key.name_length >= 128;
    return OBJECT + (has_expiry ? EXPIRY : 0) + 1 + text_size(key.name_length);
}

uint64_t footprint_key(const struct release *release, struct key_facts key) {
    if (release->object_room)
        return footprint_allocation(release, object_with_name(key));
    return DICT_ENTRY + text_allocation(release, key.name_length) + OBJECT;
}

/* The object's size with the string inside it, or 0 if the server keeps them apart. */
static uint64_t object_with_string(const struct release *release, struct key_facts key,
                                   uint64_t length) {
    uint64_t size = (release->object_room ? object_with_name(key) : OBJECT) + length + 4;
    if (release->object_room > 64) /* the string takes the place of the pointer to it */
        return size - POINTER <= release->object_room ? size - POINTER : 0;
    /* Redis decides without looking at the expiry. */
    uint64_t judged = release->valkey ? size : OBJECT + key.name_length + 3 + length + 4;
    bool fits = !release->object_room || judged <= release->object_room;
    return fits && length <= LONGEST_EMBEDDED_STRING ? size : 0;
}

uint64_t footprint_string(const struct release *release, struct key_facts key, uint64_t length,
                          const char **encoding) {
    uint64_t size = object_with_string(release, key, length);
    *encoding = size ? "embstr" : "raw";
    if (!size)
        return text_allocation(release, length);
    if (!release->object_room)
        return release->counts_lengths ? length + 2 : footprint_allocation(release, size) - OBJECT;
    uint64_t whole = footprint_allocation(release, size);
    uint64_t bare = footprint_key(release, key);
    return whole > bare ? whole - bare : 0;
}

uint64_t footprint_quicklist(const struct release *release, uint64_t nodes) {
    return 40 + nodes * (release->valkey || release->since >= 700 ? 40 : 32);
}

/* A table that has just doubled may still have its old slots, and the file does not say. Half of
 * them are counted, which halves the worst error. */
static uint64_t dict_size(const struct release *release, uint64_t count) {
    uint64_t slots = power_of_two_from(count < 4 ? 4 : count);
    if (slots > 4 && count < slots / 6 * 5)
        slots += slots / 4;
    return (release->valkey || release->since >= 700 ? 56 : 96) + slots * POINTER;
}

/* Valkey's table has buckets of seven, and chains another to each that overflows. */
static uint64_t bucket_table_size(uint64_t count) {
    uint64_t buckets = power_of_two_from((count + BUCKET_SLOTS - 1) / BUCKET_SLOTS);
    double fill = (double)count / (double)buckets;
    double overflowing = buckets > 1 ? fmax(0, (fill - 3.5) / 9.5) : 0;
    double old = buckets > 1 && fill < 4 ? 0.35 : 0;
    return 80 + (uint64_t)((double)buckets * BUCKET * (1 + overflowing + old));
}

static bool has_buckets(const struct release *release) {
    return release->valkey && release->object_room;
}

uint64_t footprint_table(const struct release *release, enum value_type type, uint64_t count) {
    uint64_t table = has_buckets(release) ? bucket_table_size(count) : dict_size(release, count);
    uint64_t skiplist_header = release->valkey && release->packs_members ? 544 : 688;
    return table + (type == TYPE_ZSET ? skiplist_header : 0);
}

/* The mean: a node has one level, and each further one with a chance of a quarter. */
static uint64_t skiplist_node(const struct release *release, uint64_t size) {
    static const uint64_t sixty_fourths[] = {48, 12, 3, 1};
    uint64_t sum = 0;
    for (size_t i = 0; i < COUNT_OF(sixty_fourths); i++)
        sum += sixty_fourths[i] * footprint_allocation(release, size + 16 * (i + 1));
    return (sum + 32) / 64;
}

static uint64_t table_entry(const struct release *release) {
    return has_buckets(release) ? 0 : DICT_ENTRY;
}

uint64_t footprint_member(const struct release *release, enum value_type type, uint64_t length) {
    uint64_t text = text_allocation(release, length);
    if (type != TYPE_ZSET)
        return table_entry(release) + text;
    if (release->packs_members)
        return table_entry(release) + skiplist_node(release, 16 + text_size(length));
    return table_entry(release) + skiplist_node(release, 24) + text;
}

uint64_t footprint_field(const struct release *release, uint64_t field, uint64_t value,
                         bool expires) {
    /* Redis chains the fields that expire, and Valkey indexes them. */
    uint64_t expiry = !expires ? 0 : release->valkey ? EXPIRY : 18;
    uint64_t entry = table_entry(release) + (expires && release->valkey ? 14 : 0);
    if (!release->packs_fields)
        return entry + footprint_allocation(release, expiry + text_size(field)) +
               text_allocation(release, value);
    uint64_t together =
        expiry + (expires && release->valkey ? field + 4 : text_size(field)) + value + 4;
    if (together <= LONGEST_PACKED_FIELD)
        return entry + footprint_packed(release, together);
    return entry + footprint_packed(release, expiry + POINTER + field + 4) +
           text_allocation(release, value);
}
