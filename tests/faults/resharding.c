/* Slots that move, or stop halfway, while clients use them. */
#include "faults/writers.h"

static void move_slot_slowly(struct writers *writers, struct cluster *cluster, char tag,
                             struct server *target) {
    const char *first_list = text("{%c}:0", tag);
    struct migration migration = migration_begin(cluster, key_slot(first_list), target);
    writers_await(writers);
    migration_move_key(&migration, first_list);
    writers_await(writers);
    migration_finish(&migration);
    writers_await(writers);
}

static void check_resharding_under_load(const char *yaml) {
    struct cluster *cluster = cluster_start("");
    struct proxy *proxy = proxy_start(cluster->nodes[0]->port, yaml);
    struct writers *writers = writers_start(proxy);
    move_slot_slowly(writers, cluster, 'a', cluster->nodes[0]);
    move_slot_slowly(writers, cluster, 'b', cluster->nodes[1]);
    cluster_move_slot(cluster, key_slot("{c}"), cluster->nodes[2]);
    move_slot_slowly(writers, cluster, 'a', cluster->nodes[2]);
    cr_assert_eq(writers_audit_cluster(writers, cluster), 0, "resharding caused client errors");
    cr_assert_gt(proxy_info(proxy, "redirects"), 0);
}

SCENARIO(faults_resharding, causes_no_error_and_keeps_the_order_on_each_key) {
    check_resharding_under_load(LONG_TIMEOUT);
}

SCENARIO(faults_resharding, causes_no_error_under_a_budget) {
    check_resharding_under_load(LONG_TIMEOUT ROOMY_RULE);
}

/* Leaves {a}moved and the list {a}list on the target, and {a}stayed on the source. */
static struct migration migrate_halfway(struct cluster *cluster) {
    EXPECT_OK(cluster->nodes[2]->admin, "MSET {a}moved there {a}stayed here");
    EXPECT(cluster->nodes[2]->admin, ":2", "RPUSH {a}list 1 2");
    struct migration migration = migration_begin(cluster, key_slot("{a}"), cluster->nodes[0]);
    migration_move_key(&migration, "{a}moved");
    migration_move_key(&migration, "{a}list");
    return migration;
}

SCENARIO(faults_resharding, a_half_migrated_slot_serves_each_key_and_keeps_its_budget) {
    enum { ROUNDS = 200, BUDGET = 50 };
    struct cluster *cluster = cluster_start("");
    struct migration migration = migrate_halfway(cluster);
    struct proxy *proxy = proxy_start(cluster->nodes[1]->port, LONG_TIMEOUT
                                      "rules: [{prefix: \"{a}list\", max_elements: 50}]\n");
    struct conn *client = conn_open(proxy->port);
    for (int i = 0; i < ROUNDS; i++) {
        queue(client, "GET {a}moved");
        queue(client, "INCR {a}new");
        queue(client, "GET {a}stayed");
        queue(client, "RPUSH {a}list x");
    }
    for (int i = 1; i <= ROUNDS; i++)
        EXPECT_NEXT(client, "there", text(":%d", i), "here",
                    i + 2 <= BUDGET ? text(":%d", i + 2) : "-BIGKEY *");

    /* Keys on both sides: this has to wait for the migration, and what follows waits behind it. */
    queue(client, "RENAME {a}stayed {a}moved");
    queue(client, "GET {a}moved");
    EXPECT_SILENCE(client, 200);
    migration_finish(&migration);
    EXPECT_NEXT(client, "+OK", "here");
    EXPECT(migration.target->admin, text(":%d", BUDGET), "LLEN {a}list");
}

SCENARIO(faults_resharding, a_slot_left_half_migrated_fails_only_commands_that_straddle_it) {
    struct cluster *cluster = cluster_start("");
    struct conn *client =
        served_client(proxy_start(cluster->nodes[1]->port, SHORT_TIMEOUT), "{a}stayed");
    migrate_halfway(cluster);
    struct reply *reply = call(client, "RENAME {a}stayed {a}moved");
    REQUIRE(reply_is(reply, "-TRYAGAIN *") || reply_is(reply, "-UNAVAILABLE *"), "RENAME gave %s",
            reply_show(reply));
    EXPECT(client, "there", "GET {a}moved");
    EXPECT(client, "here", "GET {a}stayed");
}
