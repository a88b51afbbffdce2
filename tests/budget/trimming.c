/* Under `trim` a write goes through, and the key is cut back in the same atomic step. */
#include "budget/cases.h"

#define TRIM_RULE(settings) RULE("action: trim, " settings)

static void check_lists(const char *rights) {
    struct rig rig = rig_with_rules(TRIM_RULE("max_elements: 3"));
    rig_add_user(rig.redis, rights);
    rig_log_in(rig.client);
    EXPECT(rig.direct, ":2", "RPUSH source s t");
    static const char *const steps[][2] = {
        {"RPUSH k:a a b c", "[a b c]"},
        {"RPUSH k:a d", "[b c d]"},
        {"LPUSH k:a e", "[e b c]"},
        {"RPUSHX k:a f g", "[c f g]"},
        {"LPUSHX k:a h", "[h c f]"},
        {"RPUSH k:a 1 2 3 4 5", "[3 4 5]"},
        {"LMOVE source k:a LEFT RIGHT", "[4 5 s]"},
        {"BRPOPLPUSH source k:a 0", "[t 4 5]"},
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct reply *reply = call(rig.client, "%s", steps[i][0]);
        REQUIRE(reply->type != '-', "%s got %s", steps[i][0], reply->text);
        EXPECT(rig.direct, steps[i][1], "LRANGE k:a 0 -1");
    }
    cr_assert_eq(proxy_info(rig.proxy, "elements_trimmed"), 12);
    await_key_log_line(rig.proxy, "k:a", "trimmed");
}

SCENARIO(budget_trimming, a_list_is_cut_from_the_other_end) {
    check_lists("~* +@all");
}

SCENARIO(budget_trimming, a_list_is_cut_for_a_user_without_scripts) {
    check_lists(WITHOUT_SCRIPTS);
}

SCENARIO(budget_trimming, a_stream_loses_its_oldest_entries) {
    struct rig rig = rig_with_rules(TRIM_RULE("max_elements: 2"));
    for (int id = 1; id <= 4; id++)
        EXPECT(rig.client, text("%d-0", id), "XADD k:a %d f v", id);
    EXPECT(rig.client, "5-0", "XADD k:a MAXLEN ~ 1000 5 f v");
    EXPECT(rig.direct, "[[4-0 [f v]] [5-0 [f v]]]", "XRANGE k:a - +");
    cr_assert_eq(proxy_info(rig.proxy, "elements_trimmed"), 3);
}

static void check_sorted_set(const char *rules, const char *after_adds, const char *at_end) {
    struct rig rig = rig_with_rules(rules);
    EXPECT(rig.client, ":3", "ZADD k:a 2 b 3 c 4 d");
    EXPECT(rig.client, ":2", "ZADD k:a 1 a 5 e");
    EXPECT(rig.direct, after_adds, "ZRANGE k:a 0 -1");
    EXPECT(rig.client, "3.5", "ZINCRBY k:a 3.5 middle");
    EXPECT(rig.direct, at_end, "ZRANGE k:a 0 -1");
    cr_assert_eq(proxy_info(rig.proxy, "elements_trimmed"), 3);
}

SCENARIO(budget_trimming, a_sorted_set_keeps_its_highest) {
    check_sorted_set(TRIM_RULE("max_elements: 3, keep: highest"), "[c d e]", "[middle d e]");
}

SCENARIO(budget_trimming, a_sorted_set_keeps_its_lowest) {
    check_sorted_set(TRIM_RULE("max_elements: 3, keep: lowest"), "[a b c]", "[a b c]");
}

SCENARIO(budget_trimming, other_types_and_limits_reject) {
    const struct write_case cases[] = {
        {"SADD @ a", "SADD @ b", "SADD @ c"},
        {"HSET @ a 1", "HSET @ b 1", "HSET @ c 1"},
        {"ZADD @ 1 a", "ZADD @ 2 b", "ZADD @ 3 c"},
        {"RPUSH @ a", "RPUSH @ 1234", "RPUSH @ 12345"},
        {"", text("SET @ %s", filler('x', 2000)), "APPEND @ x"},
    };
    RUN_CASES(rig_with_rules(TRIM_RULE("max_elements: 2, max_bytes: 2000, max_element_bytes: 4")),
              USUAL_ROUTES, cases);
}

SCENARIO(budget_trimming, a_write_that_fails_cuts_nothing) {
    static const struct write_case cases[] = {
        {"XADD @ 5 f v; XADD @ 6 f v", "XADD @ 6 f v", ""},
        {"ZADD @ 1 a 2 b", "ZADD @ high c", ""},
        {"RPUSH @ a b", "ZADD @ 1 a", ""},
        {"RPUSH @ a b; CONFIG SET maxmemory 1", "RPUSH @ c", ""},
    };
    RUN_CASES(rig_with_rules(TRIM_RULE("max_elements: 2, keep: highest")),
              UNKNOWN_KEY | REDIS_OBJECTS, cases);
}

SCENARIO(budget_trimming, a_transaction_is_cut_at_its_end_and_gets_only_its_own_replies) {
    struct rig rig = rig_with_rules(TRIM_RULE("max_elements: 3"));
    EXPECT(rig.client, ":3", "RPUSH k:a a b c");
    queue_joined(rig.client, "MULTI; RPUSH k:a d; RPUSH k:a e; INCR pushes; EXEC");
    cr_assert_eq(EXPECT_NEXT(rig.client, "+OK", "+QUEUED", "+QUEUED", "+QUEUED", "[* :1]")->count,
                 3);
    EXPECT(rig.direct, "[c d e]", "LRANGE k:a 0 -1");
}

static const int trimmable[] = {LIST, SORTED_SET, STREAM};

SCENARIO(budget_trimming, no_reader_sees_a_flooded_key_over_its_budget) {
    enum { ROUNDS = 40, BUDGET = 20 };
    const char *rules = TRIM_RULE("max_elements: 20, keep: highest");
    struct rig rig = rig_with_rules(rules);
    struct proxy *proxies[] = {rig.proxy, proxy_start(rig.redis->port, rules)};
    struct crowd crowd = crowd_over(proxies, 2);
    for (size_t type = 0; type < COUNT_OF(trimmable); type++) {
        const struct collection *collection = &collections[trimmable[type]];
        const char *key = text("k:%s", collection->type);
        for (int i = 0; i < ROUNDS * CROWD_SIZE; i++)
            collection_queue_add(crowd.clients[i % CROWD_SIZE], collection, key, text("m%d", i));
        for (int i = 0; i < CROWD_SIZE; i++)
            conn_flush(crowd.clients[i]);
        for (int i = 0; i < ROUNDS * CROWD_SIZE; i++) {
            cr_assert_leq(collection_size(rig.direct, collection, key), BUDGET);
            cr_assert_neq(receive(crowd.clients[i % CROWD_SIZE])->type, '-');
        }
        cr_assert_eq(collection_size(rig.direct, collection, key), BUDGET);
    }
    cr_assert_eq(proxy_info(proxies[0], "elements_trimmed") +
                     proxy_info(proxies[1], "elements_trimmed"),
                 (long long)COUNT_OF(trimmable) * (ROUNDS * CROWD_SIZE - BUDGET));
}

static int count_events(struct conn *subscriber) {
    int events = 0;
    post(subscriber, "PING");
    while (reply_is(receive(subscriber), "[message *"))
        events++;
    return events;
}

SCENARIO(budget_trimming, a_key_that_is_far_over_is_cut_in_steps) {
    enum { START = 30000, BUDGET = 10, WRITES_AT_MOST = 3000 };
    struct rig rig = rig_with_rules(TRIM_RULE("max_elements: 10, keep: highest"));
    EXPECT_OK(rig.direct, "CONFIG SET notify-keyspace-events KA");
    long long cut = 0;
    for (size_t type = 0; type < COUNT_OF(trimmable); type++) {
        const struct collection *collection = &collections[trimmable[type]];
        const char *key = text("k:%s", collection->type);
        collection_fill(rig.direct, collection, key, START);
        struct conn *subscriber = conn_open(rig.redis->port);
        EXPECT(subscriber, "[subscribe *]", "SUBSCRIBE __keyspace@0__:%s", key);

        int writes = 0;
        for (; collection_size(rig.direct, collection, key) > BUDGET; writes++) {
            REQUIRE(writes < WRITES_AT_MOST, "%s does not come down to its budget", key);
            collection_fill(rig.client, collection, key, 1);
        }
        cr_assert_eq(collection_size(rig.direct, collection, key), BUDGET);
        cr_assert_gt(count_events(subscriber) - writes, 2, "%s was cut in one or two steps", key);
        cut += START + writes - BUDGET;
    }
    WAIT_UNTIL(proxy_info(rig.proxy, "elements_trimmed") == cut);
}

SCENARIO(budget_trimming, the_cut_is_made_in_the_database_that_holds_the_key) {
    struct rig rig = rig_with_rules(TRIM_RULE("max_elements: 3"));
    struct conn *second = conn_open(rig.redis->port);
    EXPECT_OK(second, "SELECT 1");
    EXPECT(second, ":5", "RPUSH k:a 1 2 3 4 5");
    queue_joined(rig.client, ATOMIC("RPUSH k:a a b c d; SELECT 1") "; LLEN k:a; SELECT 0");
    EXPECT_NEXT(rig.client, "+OK", "+QUEUED", "+QUEUED", "[:4 +OK]", ":5", "+OK");
    EXPECT(rig.direct, "[b c d]", "LRANGE k:a 0 -1");

    queue_joined(rig.client, ATOMIC("RPUSH k:a e; SWAPDB 0 1") "; LLEN k:a");
    EXPECT_NEXT(rig.client, "+OK", "+QUEUED", "+QUEUED", "[:4 +OK]", ":5");
    EXPECT(second, "[c d e]", "LRANGE k:a 0 -1");
}

SCENARIO(budget_trimming, a_stored_result_is_cut_at_once) {
    struct rig rig = rig_with_rules(TRIM_RULE("max_elements: 10, keep: highest"));
    collection_fill(rig.direct, &collections[SORTED_SET], "source", 5000);
    EXPECT(rig.client, ":500", "ZRANGESTORE k:a source 0 499");
    EXPECT(rig.direct, ":10", "ZCARD k:a");
    EXPECT(rig.client, ":5000", "ZRANGESTORE k:b source 0 -1");
    EXPECT(rig.direct, ":10", "ZCARD k:b");
}
