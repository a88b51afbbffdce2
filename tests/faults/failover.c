/* Primaries that die or are replaced, in a cluster and under Sentinel. */
#include "faults/writers.h"

/* The others go on serving while one shard is down. */
#define PARTIAL_COVERAGE "cluster-require-full-coverage no\n"
#define QUICK_ELECTIONS PARTIAL_COVERAGE "cluster-node-timeout 2000\n"

static struct server *replica_of(struct cluster *cluster, int shard) {
    return cluster->nodes[CLUSTER_PRIMARIES + shard];
}

static void await_promotion(struct server *replica) {
    WAIT_UNTIL(reply_is(call(replica->admin, "ROLE"), "[master *"));
}

static void take_over(struct server *replica) {
    EXPECT_OK(replica->admin, "CLUSTER FAILOVER TAKEOVER");
    await_promotion(replica);
}

static void store_on_both(struct cluster *cluster, int shard, const char *key) {
    EXPECT_OK(cluster->nodes[shard]->admin, "SET %s replicated", key);
    replica_await(replica_of(cluster, shard), cluster->nodes[shard]);
}

SCENARIO(faults_failover, writes_resume_on_the_replica_that_a_cluster_elects) {
    struct cluster *cluster = cluster_start_with_replicas(QUICK_ELECTIONS);
    store_on_both(cluster, 0, "{b}");
    struct proxy *proxy = proxy_start(cluster->nodes[1]->port, SHORT_TIMEOUT ROOMY_RULE);
    struct conn *reader = served_client(proxy, "{b}");
    struct writers *writers = writers_start(proxy);
    server_kill(cluster->nodes[0]);
    writers_excuse_losses(writers);
    await_promotion(replica_of(cluster, 0));
    await_recovery(reader, "{b}", "replicated");
    writers_await(writers);
    cr_assert_gt(writers_audit_cluster(writers, cluster), 0, "the writers met no fault");
}

SCENARIO(faults_failover, a_planned_cluster_failover_causes_no_error_and_loses_nothing) {
    struct cluster *cluster = cluster_start_with_replicas("");
    struct writers *writers =
        writers_start(proxy_start(cluster->nodes[0]->port, LONG_TIMEOUT ROOMY_RULE));
    EXPECT_OK(replica_of(cluster, 0)->admin, "CLUSTER FAILOVER");
    await_promotion(replica_of(cluster, 0));
    writers_await(writers);
    int errors = writers_audit_cluster(writers, cluster);
    /* Redis 6.2 leaves the old primary paused for ten seconds, with the writes that it holds. */
    if (server_version(cluster->nodes[0]) >= 700)
        cr_assert_eq(errors, 0, "the failover caused client errors");
}

/* It neither closes its connections nor sends MOVED, and it is the only seed. */
SCENARIO(faults_failover, a_primary_that_goes_silent_is_replaced) {
    struct cluster *cluster = cluster_start_with_replicas(PARTIAL_COVERAGE);
    store_on_both(cluster, 0, "{b}");
    struct conn *client = served_client(proxy_start(cluster->nodes[0]->port, SHORT_TIMEOUT), "{b}");
    server_pause(cluster->nodes[0]);
    EXPECT(client, "-UNAVAILABLE *", "GET {b}");
    take_over(replica_of(cluster, 0));
    await_recovery(client, "{b}", "replicated");
}

SCENARIO(faults_failover, keycap_outlives_every_seed) {
    struct cluster *cluster = cluster_start_with_replicas(PARTIAL_COVERAGE);
    store_on_both(cluster, 0, "{b}");
    store_on_both(cluster, 2, "{a}");
    struct proxy *proxy = proxy_start(cluster->nodes[0]->port, SHORT_TIMEOUT);
    struct conn *client = served_client(proxy, "{b}");
    server_kill(cluster->nodes[0]);
    take_over(replica_of(cluster, 0));
    await_recovery(client, "{b}", "replicated");

    /* A later change is learnt as well, and a new client can still log in. */
    server_kill(cluster->nodes[2]);
    take_over(replica_of(cluster, 2));
    await_recovery(conn_open(proxy->port), "{a}", "replicated");
}

SCENARIO(faults_failover, a_dead_node_fails_its_part_of_a_command_and_never_reads_as_nil) {
    struct cluster *cluster = cluster_start(PARTIAL_COVERAGE);
    struct proxy *proxy = proxy_start(cluster->nodes[0]->port, SHORT_TIMEOUT);
    struct conn *client = served_client(proxy, "{a} {b} {c}");
    struct conn *closing = served_client(
        proxy_start(cluster->nodes[0]->port, "  timeout: 2s\n  on_failure: close\n"), "{a}");
    server_kill(cluster->nodes[2]);
    post(closing, "GET {a}");
    queue(client, "SET {b} before");
    queue(client, "GET {a}");
    queue(client, "GET {b}");
    EXPECT_NEXT(client, "+OK", "-UNAVAILABLE *", "before");
    EXPECT(client, "-UNAVAILABLE *", "MGET {b} {a} {c}");
    EXPECT(client, "-UNAVAILABLE *", "EXISTS {b} {a}");

    struct reply *partial = call(client, "MSET {a} after {b} after");
    bool applied = reply_is(call(cluster->nodes[0]->admin, "GET {b}"), "after");
    EXPECT_REPLY(partial, applied ? "-INDOUBT *" : "-UNAVAILABLE *");
    EXPECT_CLOSED(closing);
}

/* Reads are not replicated, so one on the promoted server can only have come from keycap. */
static void await_reads_on(struct server *promoted) {
    promoted->admin = conn_open(promoted->port); /* Sentinel has closed its clients. */
    WAIT_UNTIL_WITHIN(RECOVERY_MS, server_calls(promoted, "get") > 0);
}

SCENARIO(faults_failover, writes_resume_on_the_replica_that_sentinel_promotes) {
    struct sentinel_group *group = sentinel_start("");
    struct proxy *proxy =
        proxy_start(group->sentinel->port, SENTINEL_YAML "  timeout: 2s\n" ROOMY_RULE);
    struct writers *writers = writers_start(proxy);
    struct conn *subscriber = conn_open(proxy->port);
    EXPECT(subscriber, "[subscribe news :1]", "SUBSCRIBE news");
    struct conn *reader = served_client(proxy, "k");
    replica_await(group->replica, group->primary);
    server_kill(group->primary);
    writers_excuse_losses(writers);
    EXPECT_CLOSED(subscriber);

    /* By default a request outlasts the failover or is closed. It never gets an error. */
    queue(reader, "EXISTS k");
    struct reply *reply = try_receive(reader, PATIENCE_MS);
    REQUIRE(reply ? reply_is(reply, ":0") : reader->closed, "a read was neither served nor closed");
    sentinel_await_failover(group);
    await_reads_on(group->primary);
    writers_await(writers);
    writers_audit(writers, group->primary);
}

/* The old primary goes on accepting writes, which are doomed, so keycap has to leave by itself. */
SCENARIO(faults_failover, keycap_leaves_a_living_primary_that_sentinel_has_replaced) {
    struct sentinel_group *group = sentinel_start("");
    struct writers *writers = writers_start(
        proxy_start(group->sentinel->port, SENTINEL_YAML "  timeout: 10s\n" SEND_ERRORS));
    sentinel_fail_over(group);
    await_reads_on(group->primary);
    writers_await(writers);
    writers_excuse_losses(writers);
    writers_await(writers);
    writers_audit(writers, group->primary);
}
