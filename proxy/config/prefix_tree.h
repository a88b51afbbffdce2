/* The index behind policy_match. */
#ifndef KEYCAP_CONFIG_PREFIX_TREE_H
#define KEYCAP_CONFIG_PREFIX_TREE_H

#include "keycap/config.h"

enum { MAX_PREFIX_LEN = 4096 };

/* The positions of two rules that have the same prefix. */
struct repeated_prefix {
    size_t first;
    size_t second;
};

/* Indexes `count` rules, at least one. Returns a tree for free(), or NULL with `repeat` set. */
struct prefix_tree *prefix_tree_build(const struct rule *rules, size_t count,
                                      struct repeated_prefix *repeat);

#endif
