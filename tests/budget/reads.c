/* Reply budgets refuse a big read before Redis spends time on it. */
#include "budget/cases.h"

#define BIGREPLY "-BIGREPLY *"

static struct rig rig_with_collections(const char *rules, int size) {
    struct rig rig = rig_with_rules(rules);
    FOR_EACH_COLLECTION(collection) {
        collection_fill(rig.direct, collection, text("k:%s", collection->type), size);
    }
    return rig;
}

static const struct {
    const char *command;
    const char *arguments;
    const char *error;
} whole_reads[] = {
    {"lrange", "k:list 0 -1", "-BIGREPLY *LRANGE*"},
    {"smembers", "k:set", "-BIGREPLY *SSCAN*"},
    {"hgetall", "k:hash", "-BIGREPLY *HSCAN*"},
    {"hkeys", "k:hash", "-BIGREPLY *HSCAN*"},
    {"hvals", "k:hash", "-BIGREPLY *HSCAN*"},
    {"zrange", "k:zset 0 -1 WITHSCORES", BIGREPLY},
    {"zrevrange", "k:zset 0 -1", BIGREPLY},
    {"zrangebyscore", "k:zset -inf +inf", BIGREPLY},
    {"xrange", "k:stream - +", "-BIGREPLY *COUNT*"},
    {"xrevrange", "k:stream + -", "-BIGREPLY *COUNT*"},
};

SCENARIO(budget_reads, a_whole_read_is_refused_with_the_way_to_page) {
    struct rig rig = rig_with_collections(RULE("max_reply_elements: 10"), 500);
    for (size_t i = 0; i < COUNT_OF(whole_reads); i++) {
        const char *command = whole_reads[i].command;
        EXPECT(rig.client, whole_reads[i].error, "%s %s", command, whole_reads[i].arguments);
        /* A stream's range can only be counted by reading a bounded part of it. */
        if (command[0] != 'x')
            cr_assert_eq(server_calls(rig.redis, command), 0, "Redis ran %s", command);
    }
    cr_assert_eq(proxy_info(rig.proxy, "reads_refused"), (long long)COUNT_OF(whole_reads));
}

static void check_whole_reads_pass(const char *rules, int size) {
    struct rig rig = rig_with_collections(rules, size);
    struct conn *clients[] = {rig.client, conn_open_resp3(rig.proxy->port)};
    struct conn *oracles[] = {rig.direct, conn_open_resp3(rig.redis->port)};
    for (size_t protocol = 0; protocol < COUNT_OF(clients); protocol++)
        for (size_t i = 0; i < COUNT_OF(whole_reads); i++)
            cr_assert_gt(EXPECT_SAME(clients[protocol], oracles[protocol], "%s %s",
                                     whole_reads[i].command, whole_reads[i].arguments)
                             ->count,
                         0);
}

SCENARIO(budget_reads, a_read_within_the_budget_gets_redis_s_bytes) {
    check_whole_reads_pass(RULE("max_reply_elements: 10, max_reply_bytes: 100KiB"), 5);
}

SCENARIO(budget_reads, no_read_is_refused_without_a_reply_budget) {
    check_whole_reads_pass(RULE("max_elements: 2, max_bytes: 10"), 30);
}

SCENARIO(budget_reads, a_big_key_can_be_read_in_pages) {
    static const char *const pages[] = {
        "LRANGE k:list 0 9",
        "LRANGE k:list -10 -1",
        "LRANGE k:list 490 100000",
        "LRANGE k:list 400 3",
        "LRANGE k:absent 0 -1",
        "ZRANGE k:zset 10 19",
        "ZRANGE k:zset -inf +inf BYSCORE LIMIT 20 10",
        "ZRANGEBYSCORE k:zset 2 +inf",
        "ZRANGEBYSCORE k:zset -inf +inf LIMIT 0 10",
        "XRANGE k:stream - + COUNT 10",
        "XRANGE k:stream - 1",
        "HGET k:hash absent",
        "HLEN k:hash",
        "LRANGE k:list zero -1",
        "HGETALL k:list",
    };
    struct rig rig = rig_with_collections(RULE("max_reply_elements: 10"), 500);
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        EXPECT_SAME(rig.client, rig.direct, "%s", pages[i]);
    EXPECT(rig.client, "[* [e*]]", "HSCAN k:hash 0");
    EXPECT(rig.client, "[* [e*]]", "SSCAN k:set 0");
    EXPECT(rig.client, BIGREPLY, "LRANGE k:list 0 10");
    EXPECT(rig.client, BIGREPLY, "LRANGE k:list -11 -1");
    EXPECT(rig.client, BIGREPLY, "XRANGE k:stream - + COUNT 11");
}

SCENARIO(budget_reads, a_read_is_judged_by_the_size_at_its_place_in_the_pipeline) {
    static const char *const rights[] = {"~* +@all", WITHOUT_SCRIPTS};
    struct rig rig = rig_with_rules(RULE("max_reply_elements: 2"));
    for (size_t user = 0; user < COUNT_OF(rights); user++) {
        rig_add_user(rig.redis, rights[user]);
        struct conn *client = rig_log_in(conn_open(rig.proxy->port));
        queue_joined(client, "RPUSH k:a a b; LRANGE k:a 0 -1; RPUSH k:a c; LRANGE k:a 0 -1");
        EXPECT_NEXT(client, ":2", "[a b]", ":3", BIGREPLY);
        EXPECT(rig.direct, "a", "LPOP k:a");
        EXPECT(client, "[b c]", "LRANGE k:a 0 -1");
        EXPECT(client, ":1", "DEL k:a");
    }
}

SCENARIO(budget_reads, bytes_have_a_budget_too) {
    struct rig rig = rig_with_rules(RULE("max_reply_bytes: 10000"));
    const char *large = filler('x', 30000);
    EXPECT_OK(rig.client, "MSET k:small %s k:large %s", filler('x', 9000), large);
    EXPECT(rig.client, ":2", "HSET k:hash large %s small v", large);
    EXPECT(rig.client, "-BIGREPLY *GETRANGE*", "GET k:large");
    EXPECT(rig.client, BIGREPLY, "GETRANGE k:large 0 -1");
    EXPECT(rig.client, "-BIGREPLY *HSCAN*", "HGETALL k:hash");
    cr_assert_eq(server_calls(rig.redis, "get") + server_calls(rig.redis, "hgetall"), 0);
    EXPECT_SAME(rig.client, rig.direct, "GET k:small");
    EXPECT_SAME(rig.client, rig.direct, "GETRANGE k:large 100 9000");
    EXPECT(rig.client, "v", "HGET k:hash small");
}

SCENARIO(budget_reads, a_writes_reply_is_never_dropped) {
    static const struct write_case cases[] = {
        {"RPUSH @ a b c d", "LPOP @ 4", ""},
        {"ZADD @ 1 a 2 b 3 c", "ZPOPMAX @ 3", ""},
        {"SET @ 'longer than the budget'", "GETDEL @", ""},
        {"SET @ 'longer than the budget'", "GETSET @ x", ""},
        {"SET @ 'longer than the budget'", "SET @ x GET", ""},
        {"RPUSH @ 'longer than the budget'", "BLMOVE @ @other LEFT LEFT 0", ""},
        {"XADD @ 1 f v; XADD @ 2 f v; XADD @ 3 f v; XGROUP CREATE @ g 0",
         "XREADGROUP GROUP g me STREAMS @ >", ""},
    };
    RUN_CASES(rig_with_rules(RULE("max_reply_elements: 2, max_reply_bytes: 8")), USUAL_ROUTES,
              cases);
}

SCENARIO(budget_reads, an_xread_is_held_to_the_bytes_of_its_reply) {
    struct rig rig = rig_with_rules(RULE("max_reply_bytes: 1000"));
    collection_fill(rig.direct, &collections[STREAM], "k:a", 100);
    EXPECT_SAME(rig.client, rig.direct, "XREAD COUNT 2 STREAMS k:a 0");
    EXPECT(rig.client, "-BIGREPLY *", "XREAD STREAMS k:a 0");
    EXPECT_SAME(rig.client, rig.direct, "XREAD BLOCK 1 STREAMS k:a $");
}

SCENARIO(budget_reads, xread_counts_entries_whether_or_not_it_blocks) {
    struct rig rig = rig_with_rules(RULE("max_reply_elements: 2"));
    struct conn *clients[] = {rig.client, conn_open_resp3(rig.proxy->port)};
    for (int id = 1; id <= 3; id++)
        EXPECT(rig.direct, "*", "XADD k:a %d f v", id);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        EXPECT(clients[i], "-BIGREPLY *COUNT*", "XREAD STREAMS k:a 0");
        EXPECT(clients[i], "-BIGREPLY *COUNT*", "XREAD BLOCK 100 STREAMS k:a 0");
        EXPECT(clients[i], "*2-0*3-0*", "XREAD BLOCK 100 STREAMS k:a 1");
    }
}
