/* The union, intersection or difference of gathered sets, a part at a time. */
#include "gather.h"

#include <xxhash.h>

struct entry {
    const char *member; /* its RESP form, where it was fetched */
    uint32_t len;
    uint32_t sets; /* for an intersection, how many have had it so far */
};

struct algebra {
    enum product product;
    size_t source_count;
    uint64_t seed;
    size_t capacity;
    struct entry entries[];
};

static size_t size_of(size_t capacity) {
    return sizeof(struct algebra) + capacity * sizeof(struct entry);
}

/* What is subtracted must be known before the first set is read. */
static void put_first_source_last(struct listing *listing) {
    size_t first = listing->sources[0].end;
    size_t others = listing->part_count - first;
    struct part *parts = mem_zalloc((listing->part_count + 1) * sizeof *parts);
    for (size_t i = 0; i < listing->part_count; i++)
        parts[i] = listing->parts[i < others ? first + i : i - others];
    free(listing->parts);
    listing->parts = parts;
}

struct algebra *algebra_new(enum product product, struct listing *listing) {
    int64_t members = 0;
    for (const struct part *part = listing->parts; part < listing->parts + listing->part_count;
         part++) {
        if (product == PRODUCT_UNION || (part->source == 0) == (product == PRODUCT_INTERSECTION))
            members += part->count;
    }
    size_t capacity = (size_t)(members + members / 2 + 1);
    if (!account_has_room(size_of(capacity)))
        return NULL;
    if (product == PRODUCT_DIFFERENCE)
        put_first_source_last(listing);
    struct algebra *algebra = account_zalloc(size_of(capacity));
    *algebra = (struct algebra){product, listing->source_count, arc4random(), capacity};
    return algebra;
}

void algebra_free(struct algebra *algebra) {
    if (algebra)
        account_free(algebra, size_of(algebra->capacity));
}

static struct entry *entry_for(struct algebra *algebra, struct span member) {
    size_t at = XXH3_64bits_withSeed(member.data, member.len, algebra->seed) % algebra->capacity;
    for (;; at = at + 1 < algebra->capacity ? at + 1 : 0) {
        struct entry *entry = &algebra->entries[at];
        if (!entry->member || span_equals((struct span){entry->member, entry->len}, member))
            return entry;
    }
}

static bool is_in_result(struct algebra *algebra, size_t source, struct span member) {
    struct entry *entry = entry_for(algebra, member);
    bool is_new = !entry->member;
    if (algebra->product == PRODUCT_DIFFERENCE && source == 0)
        return is_new;
    if (is_new && (algebra->product != PRODUCT_INTERSECTION || source == 0))
        *entry = (struct entry){member.data, (uint32_t)member.len, 0};
    if (algebra->product != PRODUCT_INTERSECTION)
        return is_new && algebra->product == PRODUCT_UNION;
    return entry->member && entry->sets == source && ++entry->sets == algebra->source_count;
}

int64_t algebra_take(struct algebra *algebra, const struct part *part, struct text *out) {
    int64_t count = 0;
    for (struct span items = part->data.bytes; items.len > 0;) {
        struct span member = reply_take(&items);
        if (is_in_result(algebra, part->source, member)) {
            text_append(out, member);
            count++;
        }
    }
    return count;
}
