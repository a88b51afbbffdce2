/* Plain keys, and keys of other rules, that share a command or a prefix with split keys. */
#include "faults/faults.h"
#include "split/twin.h"

#define BIGKEY "-BIGKEY *"
#define LIST (&kinds[KIND_LIST])

static struct split_rig rig_with_rules(const char *more) {
    skip_in_control_run();
    struct split_rig rig = {.redis = server_start(""), .rule = {.elements = 8}};
    rig.proxy =
        proxy_start(rig.redis->port,
                    text("rules: [{prefix: 'k:', action: split, max_elements: 8}, %s]\n", more));
    rig.client = conn_open(rig.proxy->port);
    kind_split(&rig, LIST, "k:split", 100);
    kind_fill(rig.client, LIST, "k:plain", 4);
    return rig;
}

static void expect_transaction(struct conn *client, const char *first, const char *second,
                               const char *pattern) {
    queue(client, "MULTI");
    queue(client, "%s", first);
    queue(client, "%s", second);
    queue(client, "EXEC");
    EXPECT_NEXT(client, "+OK", "+QUEUED", "+QUEUED", pattern);
}

static void check_a_move_and_a_push(const char *source) {
    struct split_rig rig = rig_with_rules("{prefix: 'r:', max_elements: 5}");
    const char *move = text("LMOVE %s r:a LEFT RIGHT", source);
    kind_fill(rig.client, LIST, "r:a", 4);
    expect_transaction(rig.client, "RPUSH r:a x", move, BIGKEY);
    expect_transaction(rig.client, move, "RPUSH r:a x", BIGKEY);
    EXPECT_HOLDS(rig.client, LIST, "r:a", 4);
    EXPECT(rig.client, "e0", "LINDEX %s 0", source);
}

SCENARIO(split_neighbours, a_move_and_a_push_in_one_transaction_share_a_budget) {
    check_a_move_and_a_push("k:plain");
}

SCENARIO(split_neighbours, a_move_from_a_split_key_and_a_push_share_one_too) {
    check_a_move_and_a_push("k:split");
}

static void check_racing_moves_and_pushes(const char *source) {
    struct split_rig rig = rig_with_rules("{prefix: 'r:', max_elements: 5}");
    struct conn *pusher = conn_open(rig.proxy->port);
    for (int round = 0; round < 60; round++) {
        EXPECT(pusher, ":1", "RPUSH r:%d a", round);
        for (int i = 0; i < 4; i++) {
            queue(rig.client, "LMOVE %s r:%d LEFT RIGHT", source, round);
            queue(pusher, "RPUSH r:%d b", round);
        }
        conn_flush(rig.client);
        conn_flush(pusher);
        for (int i = 0; i < 4; i++) {
            receive(pusher);
            receive(rig.client);
        }
        EXPECT(rig.redis->admin, ":5", "LLEN r:%d", round);
        EXPECT(rig.client, ":*", "RPUSH %s a b c d", source);
        EXPECT_OK(rig.client, "LTRIM %s 0 %d", source, strcmp(source, "k:plain") ? 99 : 3);
    }
}

SCENARIO(split_neighbours, moves_and_pushes_that_race_share_a_budget) {
    check_racing_moves_and_pushes("k:plain");
}

SCENARIO(split_neighbours, moves_from_a_split_key_and_pushes_that_race_share_one_too) {
    check_racing_moves_and_pushes("k:split");
}

SCENARIO(split_neighbours, a_transaction_makes_room_in_a_key_of_a_nested_rule) {
    struct split_rig rig = rig_with_rules("{prefix: 'k:r:', max_elements: 5}");
    kind_fill(rig.client, LIST, "k:r:a", 5);
    expect_transaction(rig.client, "LPUSH k:r:a x", "LTRIM k:r:a 0 4", "[:6 +OK]");
    expect_transaction(rig.client, "RPOP k:r:a", "LPUSH k:r:a y", "[e3 :5]");
    expect_transaction(rig.client, "LPUSH k:r:a z", "LTRIM k:r:a 0 5", BIGKEY);
    expect_transaction(rig.client, "DEL k:r:a", "LPUSH k:r:a z", "[:1 :1]");
}

static void check_that_a_move_trims(const char *source) {
    struct split_rig rig = rig_with_rules("{prefix: 't:', max_elements: 3, action: trim}");
    EXPECT(rig.client, ":3", "RPUSH t:a a b c");
    EXPECT(rig.client, "e0", "LMOVE %s t:a LEFT RIGHT", source);
    EXPECT(rig.client, "[b c e0]", "LRANGE t:a 0 -1");
    EXPECT(rig.client, "e1", "LMOVE %s t:a LEFT LEFT", source);
    EXPECT(rig.client, "[e1 b c]", "LRANGE t:a 0 -1");
}

SCENARIO(split_neighbours, a_move_into_a_full_key_of_a_trim_rule_trims) {
    check_that_a_move_trims("k:plain");
}

SCENARIO(split_neighbours, a_move_from_a_split_key_trims_too) {
    check_that_a_move_trims("k:split");
}

SCENARIO(split_neighbours, a_reply_budget_holds_for_a_split_key_in_a_transaction) {
    skip_in_control_run();
    struct split_rig rig =
        split_rig_start((struct split_rule){.elements = 8, .more = "max_reply_elements: 20"});
    kind_split(&rig, LIST, "k:a", 100);
    EXPECT(rig.client, "-BIGREPLY *", "LRANGE k:a 0 -1");
    expect_transaction(rig.client, "LLEN k:a", "LRANGE k:a 0 -1", "*-BIGREPLY *");
    expect_transaction(rig.client, "PING", "LRANGE k:a 0 -1", "*-BIGREPLY *");
    expect_transaction(rig.client, "PING", "LRANGE k:a 0 1", "[+PONG [e0 e1]]");
}

SCENARIO(split_neighbours, a_user_without_scripts_keeps_the_keys_that_no_split_rule_covers) {
    struct split_rig rig = rig_with_rules(
        "{prefix: 'k:x:', action: exempt}, {prefix: 'k:o:', action: observe, max_elements: 1}");
    EXPECT_OK(rig.redis->admin, "ACL SETUSER plain on >secret ~* +@all -@scripting");
    struct conn *user = conn_open(rig.proxy->port);
    EXPECT_OK(user, "AUTH plain secret");
    EXPECT_OK(rig.client, "RENAME k:split a");
    EXPECT_OK(user, "SET k:x:1 1");
    EXPECT(user, ":2", "RPUSH k:o:1 1 2");
    EXPECT_OK(user, "SET apple 1");
    EXPECT(user, ":1", "EXPIRE apple 100");
    EXPECT(user, "-NOPERM *", "RPUSH a x");
    EXPECT(user, "-NOPERM *", "EXPIRE a 100");
    EXPECT_HOLDS(rig.client, LIST, "a", 100);
}

static long long cluster_calls(const struct cluster *cluster, const char *command) {
    long long calls = 0;
    for (int i = 0; i < cluster->count; i++)
        calls += server_calls(cluster->nodes[i], command);
    return calls;
}

static void expect_misses_to_be_read_once(const struct split_rig *rig) {
    enum { KEYS = 300 };
    struct bytes keys = {0};
    for (int i = 0; i < KEYS; i++)
        bytes_printf(&keys, " k:%d", i);
    cr_assert_eq(call(rig->client, "MGET%s", keys.data)->count, KEYS);
    bytes_free(&keys);
    cr_assert_leq(cluster_calls(rig->cluster, "mget"), 3 * KEYS);
}

static void expect_service_while_a_slot_migrates(const struct split_rig *rig) {
    kind_fill(rig->client, LIST, "k:{a}", 3);
    struct migration migration =
        migration_begin(rig->cluster, key_slot("{a}"), rig->cluster->nodes[0]);
    expect_transaction(rig->client, "RPUSH k:{a} x", "LLEN k:{a}", "[:4 :4]");
    EXPECT(rig->client, "[k:{a} e0]", "BLPOP k:{a} 1");
    migration_finish(&migration);
}

static void expect_service_while_the_record_is_out_of_reach(const struct split_rig *rig) {
    struct server *hung = cluster_owner(rig->cluster, key_slot(PREFIX_RECORD));
    bool is_first = hung == rig->cluster->nodes[0];
    server_pause(hung);
    struct proxy *late = proxy_start(rig->cluster->nodes[is_first]->port, LONG_TIMEOUT);
    EXPECT(conn_open(late->port), "(nil)", "GET {%s}", is_first ? "c" : "b");
    server_resume(hung);
}

/* One scenario, since a cluster is slow to start. */
SCENARIO(split_neighbours, plain_keys_on_a_cluster_are_not_held_up) {
    struct split_rig rig = split_rig_on_cluster(cluster_start(""), FOUR_ELEMENTS, "");
    expect_misses_to_be_read_once(&rig);
    expect_service_while_a_slot_migrates(&rig);
    expect_service_while_the_record_is_out_of_reach(&rig);
}
