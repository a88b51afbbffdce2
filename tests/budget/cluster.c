/* Budgets in front of a cluster. Keys tagged {b}, {c} and {a} begin on nodes 0, 1 and 2. */
#include "budget/cases.h"

#define CLUSTER_RULES                                                                              \
    "rules: [{prefix: 'k:', max_elements: 200}, {prefix: 's:', max_bytes: 4}, {prefix: 't:', "     \
    "max_elements: 3}]"

static struct conn *owner_of(struct cluster *cluster, const char *key) {
    return cluster_owner(cluster, key_slot(key))->admin;
}

static long long keys_in(struct cluster *cluster) {
    long long keys = 0;
    for (int i = 0; i < cluster->count; i++)
        keys += call(cluster->nodes[i]->admin, "DBSIZE")->integer;
    return keys;
}

static void flood_every_node(struct cluster *cluster, struct crowd crowd, const char *name) {
    FOR_EACH_COLLECTION(collection) {
        for (const char *tag = "abc"; *tag; tag++) {
            const char *key = text("k:{%c}%s:%s", *tag, name, collection->type);
            crowd_fill_exactly(&crowd, owner_of(cluster, key), collection, key, 200);
        }
    }
}

SCENARIO(budget_cluster, floods_stop_exactly_on_every_node_with_one_process_and_with_two) {
    struct cluster *cluster = cluster_start("");
    struct proxy *proxies[2] = {proxy_start(cluster->nodes[0]->port, CLUSTER_RULES)};
    flood_every_node(cluster, crowd_over(proxies, 1), "alone");
    proxies[1] = proxy_start(cluster->nodes[1]->port, CLUSTER_RULES);
    flood_every_node(cluster, crowd_over(proxies, 2), "shared");
}

SCENARIO(budget_cluster, an_mset_across_slots_is_checked_before_any_part_is_written) {
    struct cluster *cluster = cluster_start("");
    struct conn *client = conn_open(proxy_start(cluster->nodes[0]->port, CLUSTER_RULES)->port);
    EXPECT(client, BIGKEY, "MSET s:{a} 1 s:{b} 2 s:{c} 12345");
    EXPECT(client, BIGKEY, "MSET s:{a} 12345 free 1 s:{c} 3");
    cr_assert_eq(keys_in(cluster), 0);

    EXPECT_OK(owner_of(cluster, "s:{c}over"), "SET s:{c}over 1234567");
    EXPECT(client, BIGKEY, "MSET s:{a} 1 s:{c}over 12345678");
    cr_assert_eq(keys_in(cluster), 1);
    EXPECT_OK(client, "MSET s:{a} 1234 s:{b} 2 s:{c}over 654321");
    EXPECT(client, "[1234 2 654321]", "MGET s:{a} s:{b} s:{c}over");
    EXPECT(client, BIGKEY, "APPEND s:{a} 5");
    EXPECT(client, ":3", "DEL s:{a} s:{b} s:{c}over");
}

/* Whatever keycap computes on must lie in the key's slot, with or without a hash tag. */
SCENARIO(budget_cluster, stores_and_transactions_work_for_any_name) {
    static const char *const names[] = {"t:{a}", "t:plain", "t:{}empty", "t:{open", "t:close}"};
    struct cluster *cluster = cluster_start("");
    struct conn *client = conn_open(proxy_start(cluster->nodes[0]->port, CLUSTER_RULES)->port);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *key = names[i];
        EXPECT(client, ":3", "RPUSH %s 3 1 2", key);
        EXPECT(client, ":3", "SORT %s STORE %s", key, key);
        queue_joined(client, text("MULTI; LPUSH %s 0; LTRIM %s 0 2; EXEC", key, key));
        EXPECT_NEXT(client, "+OK", "+QUEUED", "+QUEUED", "[:4 +OK]");
        queue_joined(client, text("MULTI; LPOP %s; RPUSH %s 8 9; EXEC", key, key));
        EXPECT_NEXT(client, "+OK", "+QUEUED", "+QUEUED", BIGKEY);
        EXPECT(client, "[0 1 2]", "LRANGE %s 0 -1", key);
    }
    EXPECT(client, ":4", "SADD {t:plain}source 1 2 3 4");
    EXPECT(client, BIGKEY, "SUNIONSTORE t:plain {t:plain}source");
    EXPECT(client, BIGKEY, "RENAME {t:plain}source t:plain");
    EXPECT(client, "-CROSSSLOT *", "SUNIONSTORE t:{a} {t:plain}source");
    EXPECT(client, "-CROSSSLOT *", "LMOVE t:plain t:{a} LEFT LEFT");
    cr_assert_eq(keys_in(cluster), (long long)COUNT_OF(names) + 1);
}

SCENARIO(budget_cluster, a_budget_holds_through_each_step_of_a_migration) {
    struct cluster *cluster = cluster_start("");
    struct proxy *proxy = proxy_start(cluster->nodes[0]->port, CLUSTER_RULES);
    struct crowd crowd = crowd_over(&proxy, 1);
    const struct collection *set = &collections[SET];
    static const char *const keys[] = {"k:{b}stays", "k:{b}moves", "k:{b}waits", "k:{b}new"};
    for (size_t i = 0; i < 3; i++)
        collection_fill(crowd.clients[0], set, keys[i], 50);

    struct migration migration = migration_begin(cluster, key_slot("{b}"), cluster->nodes[1]);
    migration_move_key(&migration, "k:{b}moves");
    cr_assert_eq(crowd_flood(&crowd, set, "k:{b}stays", 3, 8), 150);
    cr_assert_eq(crowd_flood(&crowd, set, "k:{b}moves", 3, 8), 150);
    cr_assert_eq(crowd_flood(&crowd, set, "k:{b}new", 3, 8), 200);
    migration_finish(&migration);
    cr_assert_eq(crowd_flood(&crowd, set, "k:{b}waits", 3, 8), 150);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        EXPECT(cluster->nodes[1]->admin, ":200", "SCARD %s", keys[i]);
}

SCENARIO(budget_cluster, a_budget_holds_across_a_failover) {
    struct cluster *cluster = cluster_start_with_replicas("");
    struct proxy *proxy = proxy_start(cluster->nodes[0]->port, CLUSTER_RULES);
    struct crowd crowd = crowd_over(&proxy, 1);
    struct server *replica = cluster->nodes[CLUSTER_PRIMARIES];
    collection_fill(crowd.clients[0], &collections[SET], "k:{b}", 50);
    EXPECT_OK(replica->admin, "CLUSTER FAILOVER");
    WAIT_UNTIL(!strcmp(info_text(cluster->nodes[0]->admin, "replication", "role"), "slave"));
    crowd_fill_exactly(&crowd, replica->admin, &collections[SET], "k:{b}", 150);
}
