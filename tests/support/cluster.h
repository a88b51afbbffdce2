/* A Redis Cluster of three primaries. Keys tagged {b}, {c} and {a} begin on nodes 0, 1 and 2. */
#ifndef TESTS_SUPPORT_CLUSTER_H
#define TESTS_SUPPORT_CLUSTER_H

#include "support/server.h"

enum { CLUSTER_PRIMARIES = 3, CLUSTER_SLOTS = 16384 };

struct cluster {
    /* The primaries, and then the replica of each in the same order. */
    struct server *nodes[2 * CLUSTER_PRIMARIES];
    int count;
};

/* `config` holds more lines for every node, such as a short cluster-node-timeout. These take two
 * seconds, for which a new primary refuses to serve. */
struct cluster *cluster_start(const char *config);
struct cluster *cluster_start_with_replicas(const char *config);

int key_slot(const char *key);
/* The running node that says it is the slot's primary. */
struct server *cluster_owner(struct cluster *cluster, int slot);

/* A slot's migration, step by step. */
struct migration {
    struct cluster *cluster;
    int slot;
    struct server *source;
    struct server *target;
};

struct migration migration_begin(struct cluster *cluster, int slot, struct server *target);
void migration_move_key(const struct migration *migration, const char *key);
/* Moves the remaining keys and hands the slot over. */
void migration_finish(const struct migration *migration);
/* All the steps at once. */
void cluster_move_slot(struct cluster *cluster, int slot, struct server *target);

#endif
