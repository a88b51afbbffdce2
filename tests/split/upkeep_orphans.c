/* Pieces that have lost their key, and what `keycap gc` and the sweep may and may not remove. */
#include "split/faults_traffic.h"
#include "split/tools_run.h"

enum { SWEEP_PATIENCE_MS = 60000 };

/* Makes keys that stay, and keys whose heads are then deleted, overwritten or split anew by a
 * client that goes round keycap. Returns how many stored keys are not orphans. */
static long long make_orphans_beside(struct split_rig *rig, struct traffic **staying) {
    *staying = traffic_prepare(rig->client, "k:stays:", SOME_BALLAST);
    long long wanted = split_stored_keys(rig);
    traffic_prepare(rig->client, "k:goes:", SOME_BALLAST);
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        const char *key = text("k:goes:%s", shape_names[shape]);
        EXPECT_SPLIT(rig, key);
        if (shape % 2)
            EXPECT(split_holder(rig, key), ":1", "DEL %s", key);
        else
            EXPECT_OK(split_holder(rig, key), "SET %s overwritten", key);
    }
    return wanted + SHAPES / 2;
}

static void expect_survivors(struct split_rig *rig, struct traffic *staying) {
    struct conn *client = conn_open(split_rig_add_proxy(rig, "")->port);
    traffic_audit(staying, client);
    EXPECT(client, "[overwritten (nil) overwritten]", "MGET k:goes:hash k:goes:set k:goes:list");
}

static void check_gc(struct split_rig rig) {
    struct traffic *staying = NULL;
    long long wanted = make_orphans_beside(&rig, &staying);
    proxy_kill(rig.proxy);
    split_tool_run(&rig, "gc");
    cr_assert_eq(split_stored_keys(&rig), wanted);
    expect_survivors(&rig, staying);
}

SCENARIO(split_upkeep, gc_removes_the_pieces_of_heads_that_were_deleted_or_overwritten) {
    check_gc(split_rig_start(TRAFFIC_RULE));
}

SCENARIO(split_upkeep, gc_covers_every_node_of_a_cluster) {
    check_gc(split_rig_on_cluster(cluster_start(""), TRAFFIC_RULE, ""));
}

SCENARIO(split_upkeep, the_sweep_removes_orphans_and_no_piece_that_is_in_use) {
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct traffic *staying = NULL;
    long long wanted = make_orphans_beside(&rig, &staying);
    WAIT_UNTIL_WITHIN(SWEEP_PATIENCE_MS, split_stored_keys(&rig) <= wanted);
    cr_assert_eq(split_stored_keys(&rig), wanted);
    expect_survivors(&rig, staying);
}

SCENARIO(split_upkeep, a_key_that_is_made_again_shares_nothing_with_its_orphans) {
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    traffic_delete_keys(traffic_prepare(rig.client, "k:", 2 * SOME_BALLAST), rig.redis->admin);
    struct traffic *again = traffic_prepare(rig.client, "k:", SOME_BALLAST);
    traffic_audit(again, rig.client);
    split_tool_run(&rig, "gc");
    traffic_audit(again, rig.client);
    traffic_delete_keys(again, rig.client);
    EXPECT_NO_PIECES(&rig);
}

SCENARIO(split_upkeep, gc_leaves_users_keys_that_only_look_like_pieces) {
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct traffic *traffic = traffic_prepare(rig.client, "k:", SOME_BALLAST);
    const char *names = "k:hash" PIECE_MARK " k:hash" PIECE_MARK "1 k:none" PIECE_MARK "notes";
    for (char *rest = text("%s", names); rest;)
        EXPECT_OK(rig.redis->admin, "SET %s mine", strsep(&rest, " "));
    traffic_delete_keys(traffic, rig.client);
    split_tool_run(&rig, "gc");
    EXPECT(rig.redis->admin, "[mine mine mine]", "MGET %s", names);
}

/* A value of so many pieces cannot be stored in one step. */
enum { PIECE_BYTES = 64 * KIB, LONG_VALUE_BYTES = 8 * MIB };

struct slow_store {
    struct split_rig rig; /* Its own keycap is stopped. */
    struct relay *relay;
    struct proxy *proxy;
    struct conn *client;
    const char *old_value;
    size_t old_pieces;
};

static struct slow_store slow_store_prepare(void) {
    struct slow_store store = {.rig = split_rig_start((struct split_rule){.bytes = PIECE_BYTES}),
                               .old_value = filler('o', 3 * PIECE_BYTES)};
    EXPECT_OK(store.rig.client, "SET k:page %s", store.old_value);
    store.old_pieces = split_pieces(&store.rig, "k:page")->count;
    proxy_stop(store.rig.proxy);
    store.relay = relay_start(store.rig.redis->port);
    store.proxy = proxy_start(relay_port(store.relay),
                              text(LONG_TIMEOUT "%s", split_rule_yaml(store.rig.rule)));
    store.client = served_client(store.proxy, "k:page");
    return store;
}

static size_t stored_pieces(const struct slow_store *store) {
    return split_pieces(&store->rig, "k:page")->count;
}

/* Returns once some of the new value is in Redis. */
static const char *begin_long_set(const struct slow_store *store) {
    const char *value = filler('n', LONG_VALUE_BYTES);
    post(store->client, "SET k:page %s", value);
    WAIT_UNTIL(stored_pieces(store) > store->old_pieces + 1);
    return value;
}

static void expect_value(struct conn *client, const char *value) {
    struct reply *stored = call(client, "GET k:page");
    REQUIRE(strcmp(stored->text, value) == 0, "GET gave %zu bytes: %.100s", stored->length,
            stored->text);
}

static struct slow_store kill_while_storing(void) {
    struct slow_store store = slow_store_prepare();
    relay_arm(store.relay, RELAY_STALL_REPLY, filler('n', 32), 0);
    begin_long_set(&store);
    proxy_kill(store.proxy);
    return store;
}

/* Until their writer's lease ends, staged pieces count as being written. */
static bool gc_has_removed_staged_pieces(const struct slow_store *store) {
    sleep_ms(500);
    split_tool_run(&store->rig, "gc");
    return stored_pieces(store) <= store->old_pieces;
}

SCENARIO(split_upkeep, a_kill_while_a_long_string_is_stored_leaves_the_old_one_and_work_for_gc) {
    skip_in_control_run();
    struct slow_store store = kill_while_storing();
    WAIT_UNTIL(gc_has_removed_staged_pieces(&store));
    struct conn *client = conn_open(split_rig_add_proxy(&store.rig, "")->port);
    expect_value(client, store.old_value);
    EXPECT(client, ":1", "DEL k:page");
    EXPECT_NOTHING_LEFT(&store.rig);
}

SCENARIO(split_upkeep, the_sweep_clears_up_after_a_kill_while_a_long_string_is_stored) {
    skip_in_control_run();
    struct slow_store store = kill_while_storing();
    struct conn *client = conn_open(split_rig_add_proxy(&store.rig, "")->port);
    expect_value(client, store.old_value);
    EXPECT(client, ":1", "DEL k:page");
    WAIT_UNTIL_WITHIN(SWEEP_PATIENCE_MS, split_stored_keys(&store.rig) == 0);
}

SCENARIO(split_upkeep, neither_gc_nor_the_sweep_removes_a_piece_that_is_being_written) {
    enum { STEP_DELAY_MS = 500, COLLECTIONS = 3 };
    skip_in_control_run();
    struct slow_store store = slow_store_prepare();
    struct conn *bystander = served_client(split_rig_add_proxy(&store.rig, ""), "k:page");
    relay_delay(store.relay, STEP_DELAY_MS);
    const char *value = begin_long_set(&store);
    for (int run = 0; run < COLLECTIONS; run++) {
        size_t before = stored_pieces(&store);
        split_tool_run(&store.rig, "gc");
        size_t after = stored_pieces(&store);
        /* Once the new value is in place, the old pieces are rightly gone. */
        if (call(bystander, "STRLEN k:page")->integer == LONG_VALUE_BYTES)
            break;
        cr_assert_geq(after, before, "gc removed staged pieces");
    }
    relay_delay(store.relay, 0);
    EXPECT_NEXT(store.client, "+OK");
    expect_value(bystander, value);
}
