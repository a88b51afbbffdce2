/* Budgets work within what the client's Redis user may do, and reveal nothing beyond it. */
#include "budget/cases.h"

static void expect_missing_right(struct conn *client, const char *write, const char *right) {
    const char *error = EXPECT(client, "-*", "%s", write)->text;
    REQUIRE(strcasestr(error, right), "the answer to %s does not name %s: %s", write, right, error);
    REQUIRE(!strstr(error, "73"), "the answer to %s tells the size: %s", write, error);
}

SCENARIO(budget_rights, a_write_that_cannot_be_checked_names_the_missing_right) {
    struct rig rig = rig_with_rules("rules: [{prefix: 'k:', max_elements: 100},"
                                    " {prefix: 's:', max_bytes: 10KiB},"
                                    " {prefix: 'seen:', max_elements: 1, action: observe}]");
    collection_fill(rig.direct, &collections[LIST], "k:list", 73);
    rig_add_user(rig.redis, "~* +@all -llen -scard -hlen -zcard -xlen -strlen -memory");
    rig_log_in(rig.client);
    const char *before = data_digest(rig.direct);
    expect_missing_right(rig.client, "RPUSH k:list a", "llen");
    expect_missing_right(rig.client, "SADD k:set a", "scard");
    expect_missing_right(rig.client, "HSET k:hash a b", "hlen");
    expect_missing_right(rig.client, "ZADD k:zset 1 a", "zcard");
    expect_missing_right(rig.client, "XADD k:stream * a b", "xlen");
    expect_missing_right(rig.client, "APPEND s:string a", "strlen");
    cr_assert_str_eq(data_digest(rig.direct), before);

    EXPECT_OK(rig.client, "SET s:string 'the request alone settles this'");
    EXPECT(rig.client, "e*", "LPOP k:list");
    EXPECT(rig.client, ":2", "RPUSH free a b");
    EXPECT(rig.client, ":2", "RPUSH seen:a a b");
}

SCENARIO(budget_rights, a_byte_budget_on_a_collection_needs_memory_usage) {
    struct rig rig = rig_with_rules(RULE("max_bytes: 10KiB"));
    EXPECT(rig.direct, ":1", "RPUSH k:a a");
    rig_add_user(rig.redis, "~* +@all -memory");
    expect_missing_right(rig_log_in(rig.client), "RPUSH k:a b", "memory");
    EXPECT(rig.direct, ":1", "LLEN k:a");
}

SCENARIO(budget_rights, a_copy_to_another_database_needs_select) {
    struct rig rig = rig_with_rules(RULE("max_elements: 3"));
    collection_fill(rig.direct, &collections[LIST], "source", 5);
    rig_add_user(rig.redis, "~* +@all -select");
    const char *before = data_digest(rig.direct);
    expect_missing_right(rig_log_in(rig.client), "COPY source k:a DB 1", "select");
    cr_assert_str_eq(data_digest(rig.direct), before);
}

SCENARIO(budget_rights, a_size_that_another_user_read_is_not_told) {
    struct rig rig = rig_with_rules(RULE("max_elements: 50"));
    collection_fill(rig.direct, &collections[SET], "k:a", 73);
    EXPECT(rig.client, BIGKEY, "SADD k:a more");
    rig_add_user(rig.redis, "~* +@all -scard");
    expect_missing_right(rig_log_in(rig.client), "SADD k:a more", "scard");
}

SCENARIO(budget_rights, a_forbidden_write_gets_redis_s_own_denial) {
    static const char *const rights[] = {"~* +@all -rpush -set", "~other:* +@all",
                                         "~* +@all -rpush -set -@scripting"};
    struct rig rig = rig_with_rules("rules: [{prefix: 'k:', max_elements: 2},"
                                    " {prefix: 's:', max_bytes: 4}]");
    EXPECT(rig.client, ":2", "RPUSH k:full a b");
    const char *writes[] = {"RPUSH k:new a", "RPUSH k:full c", "RPUSH k:new a b c",
                            "SET s:a 12345"};
    /* For the first user, the guard needs redis.acl_check_cmd. */
    for (size_t user = server_version(rig.redis) < 700; user < COUNT_OF(rights); user++) {
        rig_add_user(rig.redis, rights[user]);
        struct conn *client = rig_log_in(conn_open(rig.proxy->port));
        struct conn *oracle = rig_log_in(conn_open(rig.redis->port));
        for (size_t i = 0; i < COUNT_OF(writes); i++)
            EXPECT_REPLY(EXPECT_SAME(client, oracle, "%s", writes[i]), "-NOPERM *");
    }
}

SCENARIO(budget_rights, a_client_that_has_not_logged_in_learns_nothing_of_budgets) {
    struct server *redis = server_start("requirepass secret");
    struct proxy *proxy = proxy_start(redis->port, "  password: secret\n" RULE("max_bytes: 4"));
    struct conn *client = conn_open(proxy->port);
    EXPECT_REPLY(EXPECT_SAME(client, redis->admin, "SET k:a 12345"), "-NOAUTH *");
    EXPECT_OK(client, "AUTH secret");
    EXPECT(client, BIGKEY, "SET k:a 12345");
}

SCENARIO(budget_rights, a_user_confined_to_a_prefix_can_store_and_transact) {
    static const char *const rights[] = {"~k:* +@all", "~k:* +@all -@scripting"};
    struct rig rig = rig_with_rules(RULE("max_elements: 3"));
    for (size_t user = 0; user < COUNT_OF(rights); user++) {
        rig_add_user(rig.redis, rights[user]);
        struct conn *client = rig_log_in(conn_open(rig.proxy->port));
        queue_joined(client, "SADD k:a 1 2 3; SADD k:b 3 4; SINTERSTORE k:c k:a k:b; "
                             "SUNIONSTORE k:c k:a k:b; MULTI; SADD k:a 4; SREM k:a 1; EXEC");
        EXPECT_NEXT(client, ":3", ":2", ":1", BIGKEY, "+OK", "+QUEUED", "+QUEUED", "[:1 :1]");
        EXPECT(rig.direct, ":3", "DEL k:a k:b k:c");
        EXPECT(rig.direct, ":0", "DBSIZE");
    }
}

SCENARIO(budget_rights, losing_the_right_to_scripts_in_mid_session_loses_no_write) {
    struct rig rig = rig_with_rules(RULE("max_elements: 2"));
    rig_add_user(rig.redis, "~* +@all");
    EXPECT(rig_log_in(rig.client), ":2", "RPUSH k:a 1 2");
    EXPECT_OK(rig.direct, "ACL SETUSER app -@scripting");
    EXPECT(rig.client, ":2", "RPUSH k:b 1 2");
    EXPECT(rig.client, BIGKEY, "RPUSH k:a 3");
}

/* Deletes a new key through keycap, and returns how often Redis ran UNLINK for it. */
static long long unlinks_for(struct rig rig, const char *key) {
    EXPECT_OK(rig.direct, "SET %s x", key);
    long long before = server_calls(rig.redis, "unlink");
    EXPECT(rig.client, ":1", "DEL %s", key);
    EXPECT(rig.direct, ":0", "EXISTS %s", key);
    return server_calls(rig.redis, "unlink") - before;
}

SCENARIO(budget_rights, del_is_sent_as_unlink_under_enforcing_rules_only) {
    struct rig rig = rig_with_rules("rules: [{prefix: 'k:', max_elements: 9},"
                                    " {prefix: 'trim:', max_elements: 9, action: trim},"
                                    " {prefix: 'seen:', max_elements: 9, action: observe},"
                                    " {prefix: 'k:spared:', action: exempt}]");
    cr_assert_eq(unlinks_for(rig, "k:a"), 1);
    cr_assert_eq(unlinks_for(rig, "trim:a"), 1);
    cr_assert_eq(unlinks_for(rig, "seen:a"), 0);
    cr_assert_eq(unlinks_for(rig, "k:spared:a"), 0);
    cr_assert_eq(unlinks_for(rig, "free"), 0);
    EXPECT_SAME(rig.client, rig.direct, "DEL");
}

SCENARIO(budget_rights, del_stays_del_for_a_user_without_unlink) {
    struct rig rig = rig_with_rules(RULE("max_elements: 9"));
    rig_add_user(rig.redis, "~* +@all -unlink");
    rig_log_in(rig.client);
    cr_assert_eq(unlinks_for(rig, "k:a"), 0);
}

SCENARIO(budget_rights, unlink_is_no_way_round_a_ban_on_del) {
    struct rig rig = rig_with_rules(RULE("max_elements: 9"));
    rig_add_user(rig.redis, "~* +@all -del");
    EXPECT_OK(rig_log_in(rig.client), "SET k:a x");
    EXPECT_REPLY(EXPECT_SAME(rig.client, rig_log_in(rig.direct), "DEL k:a"), "-NOPERM *");
    EXPECT(rig.direct, ":1", "EXISTS k:a");
}
