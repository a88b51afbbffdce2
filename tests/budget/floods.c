/* A budget is exact whatever the number of threads, clients and keycap processes. */
#include "budget/rig.h"

#include <signal.h>

SCENARIO(budget_floods, a_coupon_flood_stops_at_5000_and_spares_other_users) {
    enum { ROUNDS = 20, DEPTH = 50, BUDGET = 5000 };
    struct rig rig = rig_with_rules("threads: 4\nrules: [{prefix: 'coupon:', max_elements: 5000}]");
    struct crowd crowd = crowd_over(&rig.proxy, 1);
    long long accepted = 0;
    for (int round = 1; round <= ROUNDS; round++) {
        post(rig.client, "RPUSH coupon:alice batch");
        accepted += crowd_flood(&crowd, &collections[LIST], "coupon:mallory", 1, DEPTH);
        EXPECT_NEXT(rig.client, text(":%d", round));
    }
    cr_assert_eq(accepted, BUDGET);
    EXPECT(rig.direct, ":5000", "LLEN coupon:mallory");
    cr_assert_eq(proxy_info(rig.proxy, "writes_refused"), ROUNDS * DEPTH * CROWD_SIZE - BUDGET);
    cr_assert_gt(proxy_info(rig.proxy, "writes_on_credit"), 0);
    collection_fill(rig.client, &collections[LIST], "cart:mallory", BUDGET + 1);
}

/* Each key crosses from credit to the guard while writes of both kinds are in flight. */
static void fill_many_keys(struct crowd *crowd, struct conn *direct, int keys_per_type, int room) {
    FOR_EACH_COLLECTION(collection) {
        for (int i = 0; i < keys_per_type; i++) {
            const char *key = text("k:%s:%d", collection->type, i);
            collection_fill(crowd->clients[i % CROWD_SIZE], collection, key, 1 + i);
            crowd_fill_exactly(crowd, direct, collection, key, room - 1 - i);
        }
    }
}

SCENARIO(budget_floods, credit_and_the_guard_never_overlap) {
    struct rig rig = rig_with_rules("threads: 4\n" RULE("max_elements: 60"));
    struct crowd crowd = crowd_over(&rig.proxy, 1);
    fill_many_keys(&crowd, rig.direct, 25, 60);
    cr_assert_gt(proxy_info(rig.proxy, "writes_on_credit"), 0);
    cr_assert_gt(proxy_info(rig.proxy, "writes_guarded"), 0);
}

SCENARIO(budget_floods, appends_from_a_crowd_stop_at_the_exact_length) {
    enum { APPENDS = 200 };
    struct rig rig = rig_with_rules(RULE("max_bytes: 3001"));
    struct crowd crowd = crowd_over(&rig.proxy, 1);
    for (int i = 0; i < CROWD_SIZE * APPENDS; i++)
        post(crowd.clients[i % CROWD_SIZE], "APPEND k:a abc");
    int accepted = 0;
    for (int i = 0; i < CROWD_SIZE * APPENDS; i++)
        accepted += !reply_is(receive(crowd.clients[i % CROWD_SIZE]), BIGKEY);
    cr_assert_eq(accepted, 1000);
    EXPECT(rig.client, ":3001", "APPEND k:a z");
}

SCENARIO(budget_floods, a_key_from_before_keycap_and_before_a_restart_is_counted) {
    struct server *redis = server_start("");
    FOR_EACH_COLLECTION(collection) {
        collection_fill(redis->admin, collection, text("k:%s", collection->type), 200);
    }
    struct proxy *proxy = proxy_start(redis->port, RULE("max_elements: 500"));
    struct conn *client = conn_open(proxy->port);
    FOR_EACH_COLLECTION(collection) {
        collection_fill(client, collection, text("k:%s", collection->type), 100);
    }
    proxy_kill(proxy);
    proxy_restart(proxy);
    struct crowd crowd = crowd_over(&proxy, 1);
    FOR_EACH_COLLECTION(collection) {
        crowd_fill_exactly(&crowd, redis->admin, collection, text("k:%s", collection->type), 200);
    }
}

static struct crowd crowd_over_new_processes(struct server *redis, int count, const char *yaml) {
    struct proxy **proxies = scratch((size_t)count * sizeof *proxies);
    for (int i = 0; i < count; i++)
        proxies[i] = proxy_start(redis->port, yaml);
    return crowd_over(proxies, count);
}

SCENARIO(budget_floods, three_processes_are_exact_with_no_setting) {
    struct server *redis = server_start("");
    struct crowd crowd = crowd_over_new_processes(redis, 3, RULE("max_elements: 150"));
    fill_many_keys(&crowd, redis->admin, 6, 150);
}

SCENARIO(budget_floods, processes_that_may_not_use_channels_are_exact) {
    struct server *redis = server_start("");
    EXPECT_OK(redis->admin, "ACL SETUSER default resetchannels");
    struct crowd crowd = crowd_over_new_processes(redis, 2, RULE("max_elements: 150"));
    fill_many_keys(&crowd, redis->admin, 3, 150);
}

SCENARIO(budget_floods, processes_whose_subscriptions_are_cut_are_exact) {
    struct server *redis = server_start("");
    struct crowd crowd = crowd_over_new_processes(redis, 2, RULE("max_elements: 150"));
    for (int i = 0; i < 4; i++) {
        const char *key = text("k:%d", i);
        collection_fill(crowd.clients[0], &collections[SET], key, 1);
        collection_fill(crowd.clients[1], &collections[SET], key, 1);
        WAIT_UNTIL(call(redis->admin, "CLIENT KILL TYPE pubsub")->integer > 0);
        crowd_fill_exactly(&crowd, redis->admin, &collections[SET], key, 148);
    }
}

static void check_user_is_exact(const char *rights, int processes) {
    struct server *redis = server_start("");
    rig_add_user(redis, rights);
    struct crowd crowd = crowd_over_new_processes(redis, processes, RULE("max_elements: 60"));
    crowd_log_in(&crowd);
    fill_many_keys(&crowd, redis->admin, 2, 60);
}

SCENARIO(budget_floods, a_user_without_scripts_is_exact_over_two_processes) {
    check_user_is_exact(WITHOUT_SCRIPTS, 2);
}

SCENARIO(budget_floods, a_user_without_scripts_or_watch_is_exact_in_one_process) {
    check_user_is_exact(WITHOUT_SCRIPTS_OR_WATCH, 1);
}

SCENARIO(budget_floods, users_with_and_without_scripts_share_one_budget) {
    struct rig rig = rig_with_rules(RULE("max_elements: 60"));
    rig_add_user(rig.redis, WITHOUT_SCRIPTS_OR_WATCH);
    struct crowd crowd = crowd_over(&rig.proxy, 1);
    for (int i = 0; i < CROWD_SIZE; i += 3)
        rig_log_in(crowd.clients[i]);
    fill_many_keys(&crowd, rig.direct, 4, 60);
}

/* SADD's reply does not give the size away. */
static void add_until_on_credit(struct rig rig, const char *key) {
    long long before = proxy_info(rig.proxy, "writes_on_credit");
    WAIT_UNTIL(call(rig.client, "SADD %s member", key)->type == ':' &&
               proxy_info(rig.proxy, "writes_on_credit") > before);
}

SCENARIO(budget_floods, credit_ends_before_a_newcomer_writes_and_returns_when_it_dies) {
    const char *rules = RULE("max_elements: 100");
    struct rig rig = rig_with_rules(rules);
    add_until_on_credit(rig, "k:a");

    struct proxy *newcomer = proxy_start(rig.redis->port, rules);
    collection_fill(conn_open(newcomer->port), &collections[SET], "k:a", 99);
    EXPECT(rig.client, BIGKEY, "SADD k:a more");

    proxy_kill(newcomer);
    add_until_on_credit(rig, "k:b");
    EXPECT(rig.client, BIGKEY, "SADD k:a more");
}

SCENARIO(budget_floods, a_process_that_was_frozen_does_not_spend_old_credit) {
    const char *rules = RULE("max_elements: 100");
    struct rig rig = rig_with_rules(rules);
    add_until_on_credit(rig, "k:a");
    cr_assert_eq(kill(rig.proxy->pid, SIGSTOP), 0);
    struct proxy *newcomer = proxy_start(rig.redis->port, rules);
    collection_fill(conn_open(newcomer->port), &collections[SET], "k:a", 99);
    proxy_stop(newcomer);
    post(rig.client, "SADD k:a more");
    cr_assert_eq(kill(rig.proxy->pid, SIGCONT), 0);
    EXPECT_NEXT(rig.client, BIGKEY);
}

SCENARIO(budget_floods, slack_bounds_each_processs_overshoot_and_saves_guards) {
    const char *rules = RULE("max_elements: 2000, slack: 5%");
    struct rig rig = rig_with_rules(rules);
    struct proxy *proxies[] = {rig.proxy, proxy_start(rig.redis->port, rules)};
    struct crowd crowd = crowd_over(proxies, 2);
    FOR_EACH_COLLECTION(collection) {
        const char *key = text("k:%s", collection->type);
        long long accepted = crowd_flood(&crowd, collection, key, 60, 4);
        REQUIRE(accepted >= 2000 && accepted <= 2000 + 2 * 100, "%s took %lld", key, accepted);
        cr_assert_eq(collection_size(rig.direct, collection, key), accepted);
    }
    cr_assert_gt(proxy_info(proxies[0], "writes_on_credit"), 0);
    cr_assert_gt(proxy_info(proxies[1], "writes_on_credit"), 0);
}
