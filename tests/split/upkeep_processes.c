/* Split keys through a process that has no rule for them, and the record that tells it of them. */
#include "split/faults_traffic.h"
#include "split/tools_run.h"

/* Redis answers these on a head without WRONGTYPE, so they come before any other command. */
static void expect_heads_are_recognised(struct traffic *traffic, struct conn *client) {
    for (enum shape shape = 0; shape < SHAPES; shape++)
        EXPECT(client, shape_type(shape), "TYPE %s", traffic_key(traffic, shape));
    struct reply *values = EXPECT(client, "[* (nil)]", "MGET k:journal k:hash");
    const char *flaw = traffic_flaw(traffic, SHAPE_JOURNAL, &values->items[0]);
    REQUIRE(!flaw, "MGET: %s", flaw);
    EXPECT(client, WRONGTYPE, "XADD k:list * field value");
    EXPECT(client, WRONGTYPE, "XLEN k:list");
    cr_assert_eq(call(client, "KEYS *")->count, SHAPES);
}

static void check_ruleless_process(struct split_rig *rig, struct traffic *traffic,
                                   const struct proxy *ruleless, struct conn *client) {
    expect_heads_are_recognised(traffic, client);
    traffic_audit(traffic, client);
    traffic_start(traffic, rig->proxy->pid ? rig->proxy : ruleless, ruleless);
    traffic_await(traffic);
    traffic_stop(traffic);
    cr_assert_eq(traffic_failures(traffic), 0);
    traffic_audit(traffic, client);
    traffic_expect_split(traffic, rig);

    /* Nothing makes it split the page, but the pieces that it has written keep their budget. */
    EXPECT_OK(client, "SET k:page short");
    EXPECT_UNSPLIT(rig, "k:page");
    EXPECT_WITHIN_BUDGET(rig);
    traffic_delete_keys(traffic, client);
    EXPECT_NO_PIECES(rig);
    EXPECT_NOTHING_LEFT(rig);
}

SCENARIO(split_upkeep, a_process_without_rules_knows_keys_that_are_split_after_its_start) {
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct proxy *ruleless = proxy_start(rig.redis->port, "");
    struct conn *client = served_client(ruleless, "k:hash");
    check_ruleless_process(&rig, traffic_prepare(rig.client, "k:", SOME_BALLAST), ruleless, client);
}

SCENARIO(split_upkeep, a_process_without_rules_knows_split_keys_from_its_first_command) {
    struct split_rig rig = split_rig_on_cluster(cluster_start(""), TRAFFIC_RULE, "");
    struct traffic *traffic = traffic_prepare(rig.client, "k:", SOME_BALLAST);
    struct proxy *ruleless = proxy_start(rig.redis->port, "");
    check_ruleless_process(&rig, traffic, ruleless, conn_open(ruleless->port));
}

SCENARIO(split_upkeep, a_process_without_rules_needs_no_other_process) {
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct traffic *traffic = traffic_prepare(rig.client, "k:", SOME_BALLAST);
    proxy_kill(rig.proxy);
    EXPECT_OK(rig.redis->admin, "SCRIPT FLUSH");
    struct proxy *ruleless = proxy_start(rig.redis->port, "");
    check_ruleless_process(&rig, traffic, ruleless, conn_open(ruleless->port));
}

SCENARIO(split_upkeep, a_process_without_rules_finds_split_keys_in_any_database) {
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct conn *early = served_client(proxy_start(rig.redis->port, ""), "k:hash");
    EXPECT_OK(rig.client, "SELECT 9");
    struct traffic *traffic = traffic_prepare(rig.client, "k:", SOME_BALLAST);
    EXPECT_OK(early, "SELECT 9");
    expect_heads_are_recognised(traffic, early);

    struct conn *late = conn_open(proxy_start(rig.redis->port, "")->port);
    EXPECT_OK(late, "SELECT 9");
    expect_heads_are_recognised(traffic, late);
    EXPECT_OK(late, "SWAPDB 9 4");
    EXPECT_OK(late, "SELECT 4");
    expect_heads_are_recognised(traffic, late);
    traffic_audit(traffic, late);
}

static bool record_exists(const struct split_rig *rig) {
    return call(split_holder(rig, PREFIX_RECORD), "EXISTS " PREFIX_RECORD)->integer == 1;
}

static void delete_record(const struct split_rig *rig) {
    EXPECT(split_holder(rig, PREFIX_RECORD), ":1", "DEL " PREFIX_RECORD);
}

SCENARIO(split_upkeep, the_record_of_prefixes_is_written_again_when_it_is_lost) {
    skip_in_control_run();
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct traffic *traffic = traffic_prepare(rig.client, "k:", SOME_BALLAST);
    struct conn *ruleless = served_client(proxy_start(rig.redis->port, ""), "k:hash");
    delete_record(&rig);
    expect_heads_are_recognised(traffic, ruleless);
    WAIT_UNTIL(record_exists(&rig));

    /* Now only a process that learnt the prefix from the record can write it. */
    proxy_kill(rig.proxy);
    delete_record(&rig);
    WAIT_UNTIL(record_exists(&rig));
    expect_heads_are_recognised(traffic, ruleless);
    expect_heads_are_recognised(traffic, conn_open(proxy_start(rig.redis->port, "")->port));
}

SCENARIO(split_upkeep, a_record_that_was_lost_while_no_process_ran_is_written_again) {
    skip_in_control_run();
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct traffic *traffic = traffic_prepare(rig.client, "k:", SOME_BALLAST);
    proxy_kill(rig.proxy);
    delete_record(&rig);
    proxy_restart(rig.proxy);
    traffic_audit(traffic, conn_open(rig.proxy->port));
    WAIT_UNTIL(record_exists(&rig));
    expect_heads_are_recognised(traffic, conn_open(proxy_start(rig.redis->port, "")->port));
}
