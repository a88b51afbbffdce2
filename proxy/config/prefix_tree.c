/* A compressed radix tree in one block of memory. A step down is one table look-up, so a match
 * costs the same however many siblings a prefix has. */
#include "config/prefix_tree.h"

#include <assert.h>
#include <string.h>

#include "config/allocated.h"

/* A node; the tree is its root. It is followed by its label: the bytes that everything below it
 * has in common, after the byte that chose it. */
struct prefix_tree {
    uint32_t rule; /* 1 + the position of the rule that ends after the label, or 0 */
    uint16_t label_len;
    uint16_t lowest_byte;
    uint32_t child_count;
    uint32_t children[]; /* by next byte - lowest_byte: words from the root, or 0 for none */
};

enum { WORD = sizeof(uint32_t) };

struct entry {
    const unsigned char *prefix;
    size_t len;
    size_t position;
};

struct builder {
    char *memory;
    size_t used;
    size_t capacity;
};

static int compare_entries(const void *left, const void *right) {
    const struct entry *a = left;
    const struct entry *b = right;
    int order = memcmp(a->prefix, b->prefix, a->len < b->len ? a->len : b->len);
    if (order != 0)
        return order;
    if (a->len != b->len)
        return a->len < b->len ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static size_t common_len(const struct entry *a, const struct entry *b, size_t known) {
    while (known < a->len && known < b->len && a->prefix[known] == b->prefix[known])
        known++;
    return known;
}

static struct prefix_tree *node_at(const struct builder *builder, uint32_t word) {
    return (struct prefix_tree *)(builder->memory + (size_t)word * WORD);
}

/* May move the memory, so nodes are remembered by position while the tree is built. */
static uint32_t append_node(struct builder *builder, size_t child_count, const unsigned char *label,
                            size_t label_len) {
    size_t size = sizeof(struct prefix_tree) + (child_count + (label_len + WORD - 1) / WORD) * WORD;
    if (builder->memory == NULL || builder->used + size > builder->capacity) {
        builder->capacity = (builder->used + size) * 2;
        builder->memory = allocated(realloc(builder->memory, builder->capacity));
    }
    assert(label_len <= MAX_PREFIX_LEN && builder->used / WORD <= UINT32_MAX);
    uint32_t word = (uint32_t)(builder->used / WORD);
    builder->used += size;

    struct prefix_tree *node = memset(node_at(builder, word), 0, size);
    node->label_len = (uint16_t)label_len;
    node->child_count = (uint32_t)child_count;
    memcpy(node->children + child_count, label, label_len);
    return word;
}

/* The sorted entries from `first` to `last` agree on their first `depth` bytes. */
static uint32_t build_node(struct builder *builder, const struct entry *first,
                           const struct entry *last, size_t depth) {
    size_t fork = common_len(first, last, depth);
    bool ends_here = first->len == fork;
    const struct entry *next = ends_here ? first + 1 : first;
    unsigned lowest = next <= last ? next->prefix[fork] : 0;
    size_t child_count = next <= last ? last->prefix[fork] - lowest + 1 : 0;

    uint32_t word = append_node(builder, child_count, first->prefix + depth, fork - depth);
    node_at(builder, word)->rule = ends_here ? (uint32_t)first->position + 1 : 0;
    node_at(builder, word)->lowest_byte = (uint16_t)lowest;

    while (next <= last) {
        const struct entry *group = next;
        while (next <= last && next->prefix[fork] == group->prefix[fork])
            next++;
        uint32_t child = build_node(builder, group, next - 1, fork + 1);
        node_at(builder, word)->children[group->prefix[fork] - lowest] = child;
    }
    return word;
}

static bool find_repeat(const struct entry *sorted, size_t count, struct repeated_prefix *repeat) {
    for (size_t i = 1; i < count; i++) {
        if (common_len(&sorted[i - 1], &sorted[i], 0) == sorted[i].len) {
            *repeat = (struct repeated_prefix){sorted[i - 1].position, sorted[i].position};
            return true;
        }
    }
    return false;
}

struct prefix_tree *prefix_tree_build(const struct rule *rules, size_t count,
                                      struct repeated_prefix *repeat) {
    assert(count > 0);
    struct entry *entries = allocated(calloc(count, sizeof *entries));
    for (size_t i = 0; i < count; i++)
        entries[i] = (struct entry){(const unsigned char *)rules[i].prefix, rules[i].prefix_len, i};
    qsort(entries, count, sizeof *entries, compare_entries);

    struct builder builder = {0};
    if (!find_repeat(entries, count, repeat))
        build_node(&builder, entries, entries + count - 1, 0);
    free(entries);
    return (struct prefix_tree *)builder.memory;
}

/* Labels are a few bytes long, where a call to memcmp would cost more than the comparison. */
static inline bool label_matches(const struct prefix_tree *node, const unsigned char *key) {
    const unsigned char *label = (const unsigned char *)(node->children + node->child_count);
    size_t len = node->label_len;
    if (len < WORD)
        return label[0] == key[0] && label[len / 2] == key[len / 2] &&
               label[len - 1] == key[len - 1];
    for (size_t i = 0; i + WORD < len; i += WORD) {
        if (memcmp(label + i, key + i, WORD) != 0)
            return false;
    }
    return memcmp(label + len - WORD, key + len - WORD, WORD) == 0;
}

const struct rule *policy_match(const struct policy *policy, const char *key, size_t len) {
    const unsigned char *bytes = (const unsigned char *)key;
    const uint32_t *words = (const uint32_t *)policy->tree;
    const struct prefix_tree *node = policy->tree;
    uint32_t longest = 0;
    size_t at = 0;

    while (node != NULL) {
        if (node->label_len != 0) {
            if (node->label_len > len - at || !label_matches(node, bytes + at))
                break;
            at += node->label_len;
        }
        longest = node->rule != 0 ? node->rule : longest;
        if (at == len)
            break;
        uint32_t slot = (uint32_t)bytes[at++] - node->lowest_byte;
        if (slot >= node->child_count || node->children[slot] == 0)
            break;
        node = (const struct prefix_tree *)(words + node->children[slot]);
    }
    return longest != 0 ? &policy->rules[longest - 1] : NULL;
}
