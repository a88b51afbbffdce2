/* Split keys in use while keycap dies, loses its connections or is slow. */
#include "split/faults_traffic.h"

/* Two processes. The rig's own reaches Redis directly, and `far` through the relay. */
struct pair {
    struct split_rig rig;
    struct relay *relay;
    struct proxy *far;
    struct traffic *traffic;
};

static struct pair pair_start(const char *far_yaml) {
    struct pair pair = {.rig = split_rig_on_server(server_start(""), TRAFFIC_RULE, LONG_TIMEOUT)};
    pair.relay = relay_start(pair.rig.redis->port);
    pair.far = proxy_start(relay_port(pair.relay),
                           text(LONG_TIMEOUT "%s%s", far_yaml, split_rule_yaml(TRAFFIC_RULE)));
    pair.traffic = traffic_prepare(pair.rig.client, "k:", SOME_BALLAST);
    traffic_expect_split(pair.traffic, &pair.rig);
    return pair;
}

static void pair_finish(struct pair *pair) {
    relay_delay(pair->relay, 0);
    traffic_await(pair->traffic);
    traffic_stop(pair->traffic);
    traffic_audit(pair->traffic, pair->rig.client);
    traffic_audit(pair->traffic, conn_open(pair->far->port));
    traffic_expect_split(pair->traffic, &pair->rig);
    EXPECT_WITHIN_BUDGET(&pair->rig);
}

/* The delay stretches every command of several steps, so that faults fall between its steps. */
enum { STEP_DELAY_MS = 3, FAULTS = 8, MOST_MS_BETWEEN_FAULTS = 60 };

SCENARIO(split_faults, killing_keycap_tears_no_value_and_loses_no_acknowledged_write) {
    struct pair pair = pair_start("");
    struct rng rng = {6};
    traffic_start(pair.traffic, pair.far, pair.rig.proxy);
    relay_delay(pair.relay, STEP_DELAY_MS);
    for (int kills = 0; kills < FAULTS; kills++) {
        sleep_ms(MOST_MS_BETWEEN_FAULTS + rng_below(&rng, MOST_MS_BETWEEN_FAULTS));
        proxy_kill(pair.far);
        proxy_restart(pair.far);
    }
    pair_finish(&pair);
    cr_assert_gt(traffic_failures(pair.traffic), 0, "the writers met no fault");
}

SCENARIO(split_faults, a_lost_connection_repeats_no_write_and_applies_none_that_was_refused) {
    struct pair pair = pair_start(SEND_ERRORS);
    struct rng rng = {7};
    traffic_start(pair.traffic, pair.rig.proxy, pair.far);
    relay_delay(pair.relay, STEP_DELAY_MS);
    long long deadline = now_ms() + PATIENCE_MS;
    for (int cuts = 0; cuts < FAULTS || traffic_failures(pair.traffic) == 0; cuts++) {
        REQUIRE(now_ms() < deadline, "the writers met no fault");
        sleep_ms(MOST_MS_BETWEEN_FAULTS + rng_below(&rng, MOST_MS_BETWEEN_FAULTS));
        relay_cut(pair.relay);
    }
    pair_finish(&pair);
}

SCENARIO(split_faults, a_server_that_forgets_its_scripts_causes_no_error) {
    struct pair pair = pair_start("");
    traffic_start(pair.traffic, pair.rig.proxy, pair.far);
    for (int flushes = 0; flushes < FAULTS; flushes++) {
        EXPECT_OK(pair.rig.redis->admin, "SCRIPT FLUSH");
        sleep_ms(MOST_MS_BETWEEN_FAULTS / 2);
    }
    pair_finish(&pair);
    cr_assert_eq(traffic_failures(pair.traffic), 0);
}

/* The near writer changes every key between any two steps of the far reader. */
SCENARIO(split_faults, a_slow_whole_read_is_a_snapshot_and_ends_under_constant_writes) {
    enum { LONGER_THAN_A_WRITERS_REST_MS = 15 };
    struct pair pair = pair_start("");
    relay_delay(pair.relay, LONGER_THAN_A_WRITERS_REST_MS);
    traffic_start(pair.traffic, pair.rig.proxy, pair.far);
    pair_finish(&pair);
    cr_assert_eq(traffic_failures(pair.traffic), 0);
}

SCENARIO(split_faults, split_keys_outlive_a_crash_of_a_server_that_logs_its_writes) {
    struct server *redis = server_start("appendonly yes\nappendfsync no\n");
    struct split_rig rig = split_rig_on_server(redis, TRAFFIC_RULE, SEND_ERRORS);
    struct traffic *traffic = traffic_prepare(rig.client, "k:", SOME_BALLAST);
    traffic_start(traffic, rig.proxy, rig.proxy);
    server_restart(redis);
    traffic_await(traffic);
    traffic_stop(traffic);
    traffic_audit(traffic, rig.client);
    traffic_expect_split(traffic, &rig);
}
