/* `keycap split`, `merge` and `gc`: the way into splitting, and the way out. */
#include "split/faults_traffic.h"
#include "split/tools_run.h"

#include <signal.h>

enum { BIG_BALLAST = 150, TTL_SECONDS = 100000 };

/* The rig's keycap is stopped, and only lends its configuration to the tools. */
static struct split_rig without_proxy(struct split_rig rig) {
    proxy_stop(rig.proxy);
    return rig;
}

static void give_ttls_to_half(const struct traffic *traffic, struct conn *conn) {
    for (enum shape shape = 0; shape < SHAPES; shape += 2)
        EXPECT(conn, ":1", "EXPIRE %s %d", traffic_key(traffic, shape), TTL_SECONDS);
}

static void expect_ordinary_keys(struct traffic *traffic, const struct split_rig *rig) {
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        const char *key = traffic_key(traffic, shape);
        struct conn *direct = split_holder(rig, key);
        const char *flaw = traffic_flaw(traffic, shape, shape_read_whole(direct, shape, key));
        REQUIRE(!flaw, "%s, read directly: %s", key, flaw);
        long long ttl = call(direct, "TTL %s", key)->integer;
        REQUIRE(shape % 2 ? ttl == -1 : ttl > TTL_SECONDS / 2 && ttl <= TTL_SECONDS,
                "the TTL of %s became %lld", key, ttl);
    }
}

static void check_round_trip_under_traffic(struct split_rig rig) {
    struct proxy *ruleless = proxy_start(rig.redis->port, LONG_TIMEOUT);
    struct conn *client = conn_open(ruleless->port);
    struct traffic *traffic = traffic_prepare(client, "k:", BIG_BALLAST);
    give_ttls_to_half(traffic, client);
    traffic_start(traffic, ruleless, ruleless);
    split_tool_run(&rig, "split --prefix k:");
    traffic_expect_split(traffic, &rig);
    traffic_await(traffic);
    split_tool_run(&rig, "gc");
    traffic_await(traffic);
    split_tool_run(&rig, "merge --prefix k:");
    traffic_await(traffic);
    traffic_stop(traffic);
    cr_assert_eq(traffic_failures(traffic), 0, "the tools caused client errors");
    expect_ordinary_keys(traffic, &rig);
    EXPECT_NO_PIECES(&rig);
    WAIT_UNTIL(split_stored_keys(&rig) == SHAPES);
}

SCENARIO(split_tools, keys_are_split_and_merged_while_traffic_runs) {
    check_round_trip_under_traffic(without_proxy(split_rig_start(TRAFFIC_RULE)));
}

SCENARIO(split_tools, keys_are_split_and_merged_on_every_node_of_a_cluster) {
    check_round_trip_under_traffic(
        without_proxy(split_rig_on_cluster(cluster_start(""), TRAFFIC_RULE, "")));
}

static void select_database(const struct split_rig *rig, int database) {
    EXPECT_OK(rig->redis->admin, "SELECT %d", database);
}

SCENARIO(split_tools, every_database_is_covered_with_no_keycap_running) {
    static const int databases[] = {0, 3, 15};
    struct split_rig rig = without_proxy(split_rig_start(TRAFFIC_RULE));
    struct traffic *traffic = NULL;
    for (size_t i = 0; i < COUNT_OF(databases); i++) {
        select_database(&rig, databases[i]);
        traffic = traffic_prepare(rig.redis->admin, "k:", SOME_BALLAST);
        give_ttls_to_half(traffic, rig.redis->admin);
    }
    split_tool_run(&rig, "split --prefix k:");
    for (size_t i = 0; i < COUNT_OF(databases); i++) {
        select_database(&rig, databases[i]);
        traffic_expect_split(traffic, &rig);
        EXPECT_WITHIN_BUDGET(&rig);
    }
    traffic_delete_keys(traffic, rig.redis->admin);
    split_tool_run(&rig, "gc");
    cr_assert_eq(split_stored_keys(&rig), 0, "gc left something in the last database");
    split_tool_run(&rig, "merge --prefix k:");
    for (size_t i = 0; i + 1 < COUNT_OF(databases); i++) {
        select_database(&rig, databases[i]);
        expect_ordinary_keys(traffic, &rig);
        cr_assert_eq(split_stored_keys(&rig), SHAPES, "merge left something of keycap's");
    }
}

SCENARIO(split_tools, only_big_keys_under_the_literal_prefix_are_touched) {
    struct split_rig rig = without_proxy(split_rig_start(TRAFFIC_RULE));
    struct conn *direct = rig.redis->admin;
    struct traffic *chosen = traffic_prepare(direct, "k:?:", SOME_BALLAST);
    struct traffic *other = traffic_prepare(direct, "k:x:", SOME_BALLAST);
    EXPECT(direct, ":2", "SADD k:?:small a b");
    for (int entry = 0; entry <= TRAFFIC_RULE.elements; entry++)
        EXPECT(direct, "*-*", "XADD k:?:stream * field value");
    split_tool_run(&rig, "split --prefix k:?:");
    traffic_expect_split(chosen, &rig);
    traffic_audit(other, direct);
    EXPECT(direct, ":2", "SCARD k:?:small");

    split_tool_run(&rig, "split --prefix k:");
    split_tool_run(&rig, "merge --prefix k:?:");
    traffic_audit(chosen, direct);
    EXPECT(direct, text(":%d", TRAFFIC_RULE.elements + 1), "XLEN k:?:stream");
    traffic_expect_split(other, &rig);
    struct conn *ruleless = conn_open(proxy_start(rig.redis->port, "")->port);
    EXPECT(ruleless, "+hash", "TYPE k:x:hash");
    traffic_audit(other, ruleless);
}

static long long writes_so_far(const struct split_rig *rig) {
    return info_number(rig->redis->admin, "persistence", "rdb_changes_since_last_save");
}

static void check_dry_run_then_real(const struct split_rig *rig, const char *command) {
    long long writes = writes_so_far(rig);
    split_tool_run(rig, text("%s --dry-run", command));
    cr_assert_eq(writes_so_far(rig), writes, "%s --dry-run wrote", command);
    split_tool_run(rig, command);
    cr_assert_gt(writes_so_far(rig), writes, "%s had nothing to do", command);
}

SCENARIO(split_tools, a_dry_run_changes_nothing) {
    skip_in_control_run();
    struct split_rig rig = without_proxy(split_rig_start(TRAFFIC_RULE));
    traffic_prepare(rig.redis->admin, "k:", SOME_BALLAST);
    check_dry_run_then_real(&rig, "split --prefix k:");
    EXPECT(rig.redis->admin, ":2", "DEL k:hash k:page");
    check_dry_run_then_real(&rig, "gc");
    check_dry_run_then_real(&rig, "merge --prefix k:");
}

/* The rate is so low that the tool is still at work when it has made a few writes. */
static void interrupt_tool(const struct split_rig *rig, const char *command, int signal_number) {
    enum { A_FEW_WRITES = 40 };
    const char *log_path = text("%s/output", temp_folder());
    long long writes = writes_so_far(rig);
    pid_t tool = split_tool_start(rig, text("%s --rate 40", command), log_path);
    WAIT_UNTIL(writes_so_far(rig) > writes + A_FEW_WRITES || !process_runs(tool));
    REQUIRE(process_runs(tool), "%s ended too soon: %s", command, read_file(log_path));
    kill(tool, signal_number);
    process_wait(tool);
}

/* A keycap that stayed would finish the tool's work itself. */
static void audit_through_a_new_process(struct traffic *traffic, const struct split_rig *rig) {
    struct proxy *ruleless = proxy_start(rig->redis->port, "");
    traffic_audit(traffic, conn_open(ruleless->port));
    proxy_kill(ruleless);
}

static void run_with_interruptions(const struct split_rig *rig, struct traffic *traffic,
                                   const char *command) {
    static const int signals[] = {SIGKILL, SIGINT, SIGKILL};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        interrupt_tool(rig, command, signals[i]);
        audit_through_a_new_process(traffic, rig);
    }
    split_tool_run(rig, command);
    split_tool_run(rig, command);
    audit_through_a_new_process(traffic, rig);
}

SCENARIO(split_tools, an_interrupted_run_loses_nothing_and_the_next_one_finishes) {
    skip_in_control_run();
    struct split_rig rig = without_proxy(split_rig_start(TRAFFIC_RULE));
    struct traffic *traffic = traffic_prepare(rig.redis->admin, "k:", BIG_BALLAST);
    give_ttls_to_half(traffic, rig.redis->admin);
    run_with_interruptions(&rig, traffic, "split --prefix k:");
    traffic_expect_split(traffic, &rig);
    EXPECT_WITHIN_BUDGET(&rig);
    run_with_interruptions(&rig, traffic, "merge --prefix k:");
    expect_ordinary_keys(traffic, &rig);
    cr_assert_eq(split_stored_keys(&rig), SHAPES, "merge left something of keycap's");
}

SCENARIO(split_tools, a_key_that_was_left_half_merged_takes_writes_and_merges_later) {
    skip_in_control_run();
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct traffic *traffic = traffic_prepare(rig.client, "k:", BIG_BALLAST);
    give_ttls_to_half(traffic, rig.client);
    proxy_stop(rig.proxy);
    interrupt_tool(&rig, "merge --prefix k:", SIGKILL);
    split_tool_run(&rig, "gc");
    struct proxy *ruleless = proxy_start(rig.redis->port, "");
    traffic_start(traffic, ruleless, ruleless);
    traffic_stop(traffic);
    cr_assert_eq(traffic_failures(traffic), 0);
    split_tool_run(&rig, "merge --prefix k:");
    expect_ordinary_keys(traffic, &rig);
    EXPECT_NO_PIECES(&rig);
}
