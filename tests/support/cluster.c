#include "support/cluster.h"

#include "support/expect.h"
#include "support/process.h"

#include <string.h>

enum { ID_LENGTH = 40, MIGRATE_BATCH = 100, CRC16_POLYNOMIAL = 0x1021 };

static void describe_node(struct bytes *out, const struct cluster *cluster, int index, bool self) {
    const struct server *node = cluster->nodes[index];
    int shard = index % CLUSTER_PRIMARIES;
    bytes_printf(out, "%s 127.0.0.1:%d@%d", node->id, node->port, node->port + BUS_PORT_OFFSET);
    /* Valkey crashes on SPUBLISH if a node was loaded without its shard. */
    if (server_program_version() >= 702)
        bytes_printf(out, ",,shard-id=%s", filler((char)('1' + shard), ID_LENGTH));
    bytes_printf(out, " %s", self ? "myself," : "");
    if (index == shard)
        bytes_printf(out, "master - 0 0 %d connected %d-%d\n", shard + 1,
                     shard * CLUSTER_SLOTS / CLUSTER_PRIMARIES,
                     (shard + 1) * CLUSTER_SLOTS / CLUSTER_PRIMARIES - 1);
    else
        bytes_printf(out, "slave %s 0 0 %d connected\n", cluster->nodes[shard]->id, shard + 1);
}

/* Nodes that start from a finished nodes.conf need not wait for gossip. */
static void write_topology(const struct cluster *cluster, int self) {
    struct bytes topology = {0};
    for (int i = 0; i < cluster->count; i++)
        describe_node(&topology, cluster, i, i == self);
    bytes_printf(&topology, "vars currentEpoch %d lastVoteEpoch 0\n", CLUSTER_PRIMARIES);
    write_file(text("%s/nodes.conf", cluster->nodes[self]->folder), topology.data);
    bytes_free(&topology);
}

static struct cluster *start_nodes(int count, const char *config) {
    struct cluster *cluster = scratch(sizeof *cluster);
    cluster->count = count;
    for (int i = 0; i < count; i++) {
        cluster->nodes[i] = server_prepare(text("cluster-enabled yes\n%s", config));
        cluster->nodes[i]->id = filler((char)('a' + i), ID_LENGTH);
    }
    for (int i = 0; i < count; i++) {
        write_topology(cluster, i);
        server_launch(cluster->nodes[i]);
    }
    for (int i = 0; i < count; i++)
        WAIT_UNTIL(reply_is(call(cluster->nodes[i]->admin, "CLUSTER INFO"), "*cluster_state:ok*"));
    for (int i = CLUSTER_PRIMARIES; i < count; i++)
        replica_await(cluster->nodes[i], cluster->nodes[i - CLUSTER_PRIMARIES]);
    return cluster;
}

struct cluster *cluster_start(const char *config) {
    return start_nodes(CLUSTER_PRIMARIES, config);
}

struct cluster *cluster_start_with_replicas(const char *config) {
    return start_nodes(2 * CLUSTER_PRIMARIES, config);
}

int key_slot(const char *key) {
    const char *end = key + strlen(key);
    const char *open = strchr(key, '{');
    const char *close = open ? strchr(open, '}') : NULL;
    if (close && close > open + 1) {
        key = open + 1;
        end = close;
    }
    unsigned crc = 0;
    for (; key < end; key++) {
        crc ^= (unsigned)(unsigned char)*key << 8U;
        for (int bit = 0; bit < 8; bit++)
            crc = crc & 0x8000U ? crc << 1U ^ CRC16_POLYNOMIAL : crc << 1U;
    }
    return (int)(crc % CLUSTER_SLOTS);
}

static bool sees_as_owner(struct server *node, int slot, const struct server *owner) {
    struct reply *ranges = call(node->admin, "CLUSTER SLOTS");
    for (size_t i = 0; i < ranges->count; i++) {
        const struct reply *range = ranges->items[i].items;
        if (range[0].integer <= slot && slot <= range[1].integer)
            return !strcmp(range[2].items[2].text, owner->id);
    }
    return false;
}

struct server *cluster_owner(struct cluster *cluster, int slot) {
    for (int i = 0; i < cluster->count; i++)
        if (cluster->nodes[i]->pid && sees_as_owner(cluster->nodes[i], slot, cluster->nodes[i]))
            return cluster->nodes[i];
    FAIL("no node owns slot %d", slot);
}

struct migration migration_begin(struct cluster *cluster, int slot, struct server *target) {
    struct server *source = cluster_owner(cluster, slot);
    EXPECT_OK(target->admin, "CLUSTER SETSLOT %d IMPORTING %s", slot, source->id);
    EXPECT_OK(source->admin, "CLUSTER SETSLOT %d MIGRATING %s", slot, target->id);
    return (struct migration){cluster, slot, source, target};
}

static void move_key(const struct migration *migration, const char *key, size_t length) {
    const char *port = text("%d", migration->target->port);
    const char *words[] = {"MIGRATE", "127.0.0.1", port, key, "0", "10000"};
    size_t lengths[COUNT_OF(words)];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        lengths[i] = words[i] == key ? length : strlen(words[i]);
    queue_argv(migration->source->admin, COUNT_OF(words), words, lengths);
}

void migration_move_key(const struct migration *migration, const char *key) {
    move_key(migration, key, strlen(key));
    EXPECT_NEXT(migration->source->admin, "+OK");
}

/* Returns how many keys it found. One may be gone by the time it is moved, which is +NOKEY. */
static size_t move_batch(const struct migration *migration) {
    struct conn *source = migration->source->admin;
    struct reply *keys =
        EXPECT(source, "[*]", "CLUSTER GETKEYSINSLOT %d %d", migration->slot, MIGRATE_BATCH);
    size_t count = keys->count;
    for (size_t i = 0; i < count; i++)
        move_key(migration, keys->items[i].text, keys->items[i].length);
    for (size_t i = 0; i < count; i++)
        EXPECT_NEXT(source, "+*");
    return count;
}

static void assign_slot(const struct migration *migration, struct server *node) {
    EXPECT_OK(node->admin, "CLUSTER SETSLOT %d NODE %s", migration->slot, migration->target->id);
}

void migration_finish(const struct migration *migration) {
    while (move_batch(migration) > 0)
        continue;
    assign_slot(migration, migration->target);
    assign_slot(migration, migration->source);
    /* A node that has not heard of this move could undo it in the next, with an older epoch. */
    for (int i = 0; i < migration->cluster->count; i++) {
        struct server *node = migration->cluster->nodes[i];
        WAIT_UNTIL(!node->pid || sees_as_owner(node, migration->slot, migration->target));
    }
}

void cluster_move_slot(struct cluster *cluster, int slot, struct server *target) {
    struct migration migration = migration_begin(cluster, slot, target);
    migration_finish(&migration);
}
