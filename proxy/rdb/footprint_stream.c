/* Streams. Most of a busy stream's memory is in its radix trees, so their nodes are counted. */
#include "rdb/footprint.h"

enum {
    SHORT_RUN = 4, /* so many bytes of an ID fit beside a node's header */
    OPEN_LISTPACK = 4096,
    GUESSED_NODE = 244,
};

/* A run of bytes without a fork is one node. */
static void count_run(struct id_tree *tree, int length, int sign) {
    tree->nodes += (uint64_t)(sign * (length > 0));
    tree->long_nodes += (uint64_t)(sign * (length > SHORT_RUN));
}

static void fork_last_path(struct id_tree *tree, int depth) {
    int start = depth;
    int end = depth;
    while (start > 0 && !(tree->forks >> (start - 1) & 1))
        start--;
    while (end < STREAM_ID_SIZE && !(tree->forks >> end & 1))
        end++;
    count_run(tree, end - start, -1);
    count_run(tree, depth - start, 1);
    count_run(tree, end - depth - 1, 1);
    tree->nodes++;
}

void id_tree_add(struct id_tree *tree, const uint8_t *id) {
    int depth = -1;
    if (tree->ids > 0) {
        for (depth = 0; depth < STREAM_ID_SIZE - 1 && id[depth] == tree->last[depth];)
            depth++;
        uint32_t fork = UINT32_C(1) << depth;
        if (!(tree->forks & fork))
            fork_last_path(tree, depth);
        tree->forks = (tree->forks & (fork - 1)) | fork;
    }
    count_run(tree, STREAM_ID_SIZE - depth - 1, 1);
    tree->nodes++; /* the leaf */
    tree->ids++;
    memcpy(tree->last, id, STREAM_ID_SIZE);
}

static uint64_t tree_size(const struct release *release, const struct id_tree *tree) {
    uint64_t nodes = tree->nodes ? tree->nodes : 1;
    if (release->weighs_trees)
        return 32 + nodes * 16 + tree->long_nodes * 8 + tree->ids * 9;
    return nodes * GUESSED_NODE + tree->ids * STREAM_ID_SIZE;
}

/* Newer Redis also keeps a tree of the groups that refer to each entry. */
static bool tracks_references(const struct release *release) {
    return !release->valkey && release->weighs_trees;
}

uint64_t footprint_stream(const struct release *release, const struct id_tree *listpacks,
                          uint64_t last_listpack) {
    uint64_t size = (tracks_references(release) ? 160 : 80) + tree_size(release, listpacks);
    /* The last listpack is made with room to grow. */
    if (!release->counts_lengths && listpacks->ids > 0 && last_listpack < OPEN_LISTPACK)
        size += OPEN_LISTPACK - footprint_packed(release, last_listpack);
    return size;
}

uint64_t footprint_group(const struct release *release, const struct id_tree *pending) {
    if (tracks_references(release))
        return (pending->ids ? 160 : 112) + 2 * tree_size(release, pending) + pending->ids * 64;
    return 40 + tree_size(release, pending) + pending->ids * 24;
}

uint64_t footprint_consumer(const struct release *release, uint64_t name_length,
                            const struct id_tree *pending) {
    return 32 + name_length + tree_size(release, pending);
}
