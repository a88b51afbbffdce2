/* Keys that were already far over their budget when keycap first met them. */
#include "split/faults_traffic.h"
#include "split/interruption.h"
#include "split/tools_run.h"

enum { HUGE_BALLAST = 400, TTL_SECONDS = 100000 };

/* Measuring every piece is too much work to do as often as WAIT_UNTIL would. */
static bool adoption_is_over(const struct split_rig *rig) {
    sleep_ms(100);
    return !split_over_budget(rig, 0);
}

static void use_until_adopted(struct traffic *traffic, struct split_rig *rig,
                              const struct proxy *other) {
    traffic_start(traffic, other, rig->proxy);
    traffic_await(traffic);
    traffic_stop(traffic);
    WAIT_UNTIL(adoption_is_over(rig));
    cr_assert_eq(traffic_failures(traffic), 0, "adoption caused client errors");
    traffic_audit(traffic, rig->client);
    traffic_expect_split(traffic, rig);
}

SCENARIO(split_upkeep, huge_keys_are_adopted_while_two_processes_use_them) {
    struct split_rig rig = split_rig_on_server(server_start(""), TRAFFIC_RULE, LONG_TIMEOUT);
    struct traffic *traffic = traffic_prepare(rig.redis->admin, "k:", HUGE_BALLAST);
    for (enum shape shape = 0; shape < SHAPE_PAGE; shape++)
        EXPECT(rig.redis->admin, ":1", "EXPIRE %s %d", traffic_key(traffic, shape), TTL_SECONDS);
    use_until_adopted(traffic, &rig, split_rig_add_proxy(&rig, LONG_TIMEOUT));
    for (enum shape shape = 0; shape < SHAPE_PAGE; shape++) {
        long long ttl = call(rig.client, "TTL %s", traffic_key(traffic, shape))->integer;
        cr_assert(ttl > TTL_SECONDS / 2 && ttl <= TTL_SECONDS, "the TTL became %lld", ttl);
    }
}

/* One write to each key begins its adoption, and keycap is killed before it can go on. */
static struct traffic *interrupt_adoptions(const struct split_rig *rig) {
    skip_in_control_run();
    proxy_stop(rig->proxy);
    struct traffic *traffic = traffic_prepare(rig->redis->admin, "k:", HUGE_BALLAST - 1);
    /* Or the journal would be too few pieces for a second step. */
    struct split_rig finer = *rig;
    finer.rule.bytes /= 4;
    struct split_rig stalled = interruption_begin(finer);
    for (enum shape shape = 0; shape < SHAPE_PAGE; shape++)
        shape_queue_addition(stalled.client, shape, traffic_key(traffic, shape),
                             (struct batch){BALLAST, HUGE_BALLAST - 1});
    conn_flush(stalled.client);
    traffic_count_ballast(traffic, HUGE_BALLAST);
    for (enum shape shape = 0; shape < SHAPE_PAGE; shape++)
        interruption_await(rig, traffic_key(traffic, shape));
    interruption_end(&stalled);
    return traffic;
}

SCENARIO(split_upkeep, adoption_resumes_after_a_kill) {
    struct split_rig rig = split_rig_on_server(server_start(""), TRAFFIC_RULE, LONG_TIMEOUT);
    struct traffic *traffic = interrupt_adoptions(&rig);
    split_tool_run(&rig, "gc");
    proxy_restart(rig.proxy);
    rig.client = conn_open(rig.proxy->port);
    traffic_audit(traffic, rig.client);
    use_until_adopted(traffic, &rig, rig.proxy);
}

SCENARIO(split_upkeep, a_half_adopted_key_is_deleted_with_all_its_pieces) {
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct traffic *traffic = interrupt_adoptions(&rig);
    proxy_restart(rig.proxy);
    traffic_delete_keys(traffic, conn_open(rig.proxy->port));
    EXPECT_NO_PIECES(&rig);
    EXPECT_NOTHING_LEFT(&rig);
}

SCENARIO(split_upkeep, a_half_adopted_key_can_be_merged) {
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct traffic *traffic = interrupt_adoptions(&rig);
    split_tool_run(&rig, "merge --prefix k:");
    traffic_audit(traffic, rig.redis->admin);
    cr_assert_eq(split_stored_keys(&rig), SHAPES);
}
