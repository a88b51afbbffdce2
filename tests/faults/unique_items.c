/* Unique items are written through one fault after another, and then audited. */
#include "faults/writers.h"

/* Redis writes its log before it replies, so killing the process loses no acknowledged item. */
#define DURABLE "appendonly yes\nappendfsync no\n"

static void pause_past_the_timeout(struct server *server) {
    server_pause(server);
    sleep_ms(SHORT_TIMEOUT_MS * 3 / 2);
    server_resume(server);
}

static void break_one_exchange(struct relay *relay, struct rng *rng) {
    int strikes = relay_strikes(relay);
    enum relay_fault fault = rng_one_in(rng, 3) ? RELAY_LOSE_REQUEST : RELAY_CUT_REPLY;
    relay_arm(relay, fault, rng_one_in(rng, 2) ? "{b}:1" : "{a}:name", (size_t)rng_below(rng, 40));
    WAIT_UNTIL(relay_strikes(relay) > strikes);
}

static void check_one_server(uint64_t seed, const char *yaml) {
    enum { ROUNDS = 12, PAUSE_ROUND = 4, KILL_ROUND = 8 };
    struct rng rng = {seed};
    struct server *redis = server_start(DURABLE);
    struct relay *relay = relay_start(redis->port);
    struct writers *writers = writers_start(proxy_start(relay_port(relay), yaml));
    for (int round = 0; round < ROUNDS; round++) {
        if (round == PAUSE_ROUND)
            pause_past_the_timeout(redis);
        else if (round == KILL_ROUND)
            server_restart(redis);
        else if (round % 3 == 2)
            relay_cut(relay);
        else
            break_one_exchange(relay, &rng);
        writers_await(writers);
    }
    cr_assert_gt(writers_audit(writers, redis), 0, "the writers met no fault");
}

SCENARIO(faults_unique_items, one_server_with_errors) {
    check_one_server(1, SHORT_TIMEOUT SEND_ERRORS);
}

SCENARIO(faults_unique_items, one_server_with_errors_under_a_budget) {
    check_one_server(2, SHORT_TIMEOUT SEND_ERRORS ROOMY_RULE);
}

SCENARIO(faults_unique_items, one_server_with_closes) {
    check_one_server(3, SHORT_TIMEOUT ROOMY_RULE);
}

/* With writes held in Redis, the cut is sure to find some in flight. */
static void cut_connections(struct server *node) {
    EXPECT_OK(node->admin, "CLIENT PAUSE 300 WRITE");
    sleep_ms(100);
    EXPECT(node->admin, ":*", "CLIENT KILL TYPE normal");
}

SCENARIO(faults_unique_items, cluster) {
    struct cluster *cluster = cluster_start_with_replicas(DURABLE);
    struct server **nodes = cluster->nodes;
    struct writers *writers = writers_start(proxy_start(nodes[0]->port, SHORT_TIMEOUT ROOMY_RULE));

    struct migration migration = migration_begin(cluster, key_slot("{a}"), nodes[0]);
    migration_move_key(&migration, "{a}:1");
    cut_connections(nodes[0]);
    writers_await(writers);
    cut_connections(nodes[2]);
    pause_past_the_timeout(nodes[0]);
    migration_finish(&migration);
    writers_await(writers);

    struct server *heir = nodes[CLUSTER_PRIMARIES + 1];
    EXPECT_OK(heir->admin, "CLUSTER FAILOVER");
    WAIT_UNTIL(reply_is(call(nodes[1]->admin, "ROLE"), "[slave *"));
    writers_await(writers);
    server_kill(nodes[1]);

    server_restart(nodes[0]);
    writers_await(writers);
    cr_assert_gt(writers_audit_cluster(writers, cluster), 0, "the writers met no fault");
}
