/* Split keys whose slot migrates, or whose primary is replaced. */
#include "split/faults_traffic.h"
#include "split/tools_run.h"

/* Long enough for every client to be waiting for the slot. */
enum { STANDSTILL_MS = 100 };

static void move_heads(const struct migration *migration, const struct traffic *traffic) {
    for (enum shape shape = 0; shape < SHAPES; shape++)
        migration_move_key(migration, traffic_key(traffic, shape));
}

/* A piece may be gone by the time that it is moved. */
static void move_every_other_piece(const struct migration *migration) {
    struct conn *mover = conn_open(migration->source->port);
    struct reply *pieces = call(migration->source->admin, "KEYS *" PIECE_MARK "*");
    for (size_t i = 0; i < pieces->count; i += 2)
        EXPECT(mover, "+*", "MIGRATE 127.0.0.1 %d '%s' 0 %d", migration->target->port,
               pieces->items[i].text, PATIENCE_MS);
}

static void finish_traffic(struct traffic *traffic, struct split_rig *rig) {
    traffic_await(traffic);
    traffic_stop(traffic);
    traffic_audit(traffic, rig->client);
    traffic_expect_split(traffic, rig);
    EXPECT_WITHIN_BUDGET(rig);
}

SCENARIO(split_faults, commands_wait_for_a_migrating_slot_and_lose_nothing) {
    struct cluster *cluster = cluster_start("");
    struct split_rig rig = split_rig_on_cluster(cluster, TRAFFIC_RULE, LONG_TIMEOUT);
    struct traffic *traffic = traffic_prepare(rig.client, "k:{a}", SOME_BALLAST);
    traffic_start(traffic, rig.proxy, split_rig_add_proxy(&rig, LONG_TIMEOUT));

    struct migration heads_first = migration_begin(cluster, key_slot("{a}"), cluster->nodes[0]);
    sleep_ms(STANDSTILL_MS);
    move_heads(&heads_first, traffic);
    sleep_ms(STANDSTILL_MS);
    migration_finish(&heads_first);
    traffic_await(traffic);

    struct migration pieces_first = migration_begin(cluster, key_slot("{a}"), cluster->nodes[1]);
    move_every_other_piece(&pieces_first);
    sleep_ms(STANDSTILL_MS);
    migration_finish(&pieces_first);
    finish_traffic(traffic, &rig);
    cr_assert_eq(traffic_failures(traffic), 0, "resharding caused client errors");
    traffic_delete_keys(traffic, rig.client);
    EXPECT_NOTHING_LEFT(&rig);
}

/* One client for each key, so that they wait for the timeout together. */
static void expect_whole_values_or_timeouts(struct traffic *traffic, const struct proxy *proxy) {
    struct conn *readers[SHAPES];
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        readers[shape] = conn_open(proxy->port);
        shape_queue_whole_read(readers[shape], shape, traffic_key(traffic, shape));
        conn_flush(readers[shape]);
    }
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        struct reply *reply = receive(readers[shape]);
        if (reply_is(reply, "-UNAVAILABLE *") || reply_is(reply, "-TRYAGAIN *"))
            continue;
        const char *flaw = traffic_flaw(traffic, shape, reply);
        REQUIRE(!flaw, "%s: %s", traffic_key(traffic, shape), flaw);
    }
}

/* Each node holds what looks like keys that lost pieces, and pieces that lost their keys. */
SCENARIO(split_faults, a_half_migrated_key_is_taken_for_neither_evicted_nor_orphaned) {
    struct cluster *cluster = cluster_start("maxmemory 1gb\nmaxmemory-policy allkeys-lru\n");
    struct split_rig rig = split_rig_on_cluster(cluster, TRAFFIC_RULE, LONG_TIMEOUT);
    struct proxy *impatient = split_rig_add_proxy(&rig, SHORT_TIMEOUT);
    struct traffic *traffic = traffic_prepare(rig.client, "k:{a}", SOME_BALLAST);
    struct migration migration = migration_begin(cluster, key_slot("{a}"), cluster->nodes[0]);
    move_every_other_piece(&migration);
    expect_whole_values_or_timeouts(traffic, impatient);
    split_tool_run(&rig, "gc");
    move_heads(&migration, traffic);
    expect_whole_values_or_timeouts(traffic, impatient);
    split_tool_run(&rig, "gc");
    migration_finish(&migration);
    traffic_audit(traffic, rig.client);
    traffic_expect_split(traffic, &rig);
}

/* The names have no hash tag, so keycap has to steer each piece into its key's slot. */
SCENARIO(split_faults, keys_that_grew_past_their_budget_move_whole_with_their_slots) {
    struct cluster *cluster = cluster_start("");
    struct split_rig rig = split_rig_on_cluster(cluster, TRAFFIC_RULE, LONG_TIMEOUT);
    struct traffic *traffic = traffic_prepare(rig.client, "k:", SOME_BALLAST);
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        const char *key = traffic_key(traffic, shape);
        size_t pieces = split_pieces(&rig, key)->count;
        struct server *source = cluster_owner(cluster, key_slot(key));
        cluster_move_slot(cluster, key_slot(key), cluster->nodes[source == cluster->nodes[0]]);
        EXPECT(source->admin, "[]", "KEYS %s*", key);
        EXPECT_PIECES(&rig, key, pieces);
    }
    traffic_audit(traffic, rig.client);
    EXPECT_WITHIN_BUDGET(&rig);
}

static void promote(struct server *replica, const char *manner) {
    EXPECT_OK(replica->admin, "CLUSTER FAILOVER %s", manner);
    WAIT_UNTIL(reply_is(call(replica->admin, "ROLE"), "[master *"));
}

/* Not the last shard: on Redis 6.2 its replica would take over with no newer epoch, unheeded. */
SCENARIO(split_faults, a_failover_loses_only_what_redis_had_not_replicated) {
    struct cluster *cluster = cluster_start_with_replicas("cluster-require-full-coverage no\n");
    struct server *first = cluster->nodes[0];
    struct server *second = cluster->nodes[CLUSTER_PRIMARIES];
    struct split_rig rig = split_rig_on_cluster(cluster, TRAFFIC_RULE, "  timeout: 3s\n");
    struct traffic *traffic = traffic_prepare(rig.client, "k:{b}", SOME_BALLAST);
    traffic_start(traffic, rig.proxy, rig.proxy);
    traffic_distrust_replies(traffic, true);
    replica_await(second, first);
    server_kill(first);
    traffic_distrust_replies(traffic, false);
    promote(second, "TAKEOVER");
    finish_traffic(traffic, &rig);
}

SCENARIO(split_faults, a_planned_failover_loses_nothing) {
    struct cluster *cluster = cluster_start_with_replicas("");
    struct split_rig rig = split_rig_on_cluster(cluster, TRAFFIC_RULE, "  timeout: 3s\n");
    struct traffic *traffic = traffic_prepare(rig.client, "k:{b}", SOME_BALLAST);
    traffic_start(traffic, rig.proxy, rig.proxy);
    promote(cluster->nodes[CLUSTER_PRIMARIES], "");
    finish_traffic(traffic, &rig);
}
