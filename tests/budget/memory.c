/* A collection's max_bytes is its MEMORY USAGE, to within 10% or one write. */
#include "budget/cases.h"

#define MEMORY_RULE RULE("max_bytes: 256KiB")

enum { BUDGET = 256 * 1024, MARGIN = BUDGET / 10, SMALL = 100, LARGE = 12000 };

static long long usage(struct conn *direct, const char *key) {
    return call(direct, "MEMORY USAGE %s SAMPLES 0", key)->integer;
}

/* Random letters, so that no two elements are the same and none compresses. */
static const char *random_element(int length) {
    static struct rng rng = {7};
    char *element = scratch((size_t)length + 1);
    for (int i = 0; i < length; i++)
        element[i] = (char)rng_between(&rng, 'a', 'z');
    return element;
}

static struct reply *add_element(struct conn *conn, const struct collection *collection,
                                 const char *key, int length) {
    collection_queue_add(conn, collection, key, random_element(length));
    return receive(conn);
}

static int all_small(int index) {
    (void)index;
    return SMALL;
}

static int large_first(int index) {
    return index < 5 ? LARGE : SMALL;
}

static int large_late_and_rare(int index) {
    return index > 300 && index % 40 == 0 ? LARGE : SMALL;
}

static void fill_until_refused(struct rig rig, const struct collection *collection,
                               int (*length_at)(int index)) {
    const char *key = text("k:%s", collection->type);
    long long peak = 0; /* Usage falls again when a table has been rehashed. */
    long long before = 0;
    for (int index = 0;; index++) {
        struct reply *reply = add_element(rig.client, collection, key, length_at(index));
        if (reply->type == '-') {
            EXPECT_REPLY(reply, BIGKEY);
            REQUIRE(peak + length_at(index) >= BUDGET - MARGIN, "%s refused at %lld", key, peak);
            return;
        }
        long long after = usage(rig.direct, key);
        REQUIRE(after <= BUDGET + MARGIN || before <= BUDGET, "%s grew from %lld to %lld", key,
                before, after);
        peak = after > peak ? after : peak;
        before = after;
    }
}

static void fill_every_type(int (*length_at)(int index)) {
    struct rig rig = rig_with_rules(MEMORY_RULE);
    FOR_EACH_COLLECTION(collection) {
        fill_until_refused(rig, collection, length_at);
    }
}

SCENARIO(budget_memory, even_elements_stop_near_the_budget) {
    fill_every_type(all_small);
}

SCENARIO(budget_memory, large_first_elements_cause_no_early_refusal) {
    fill_every_type(large_first);
}

SCENARIO(budget_memory, rare_large_elements_are_not_overlooked) {
    fill_every_type(large_late_and_rare);
}

/* Grows a sorted set that is under no rule to so many bytes, and returns its number of members. */
static long long members_to_reach(struct conn *direct, long long bytes) {
    while (usage(direct, "twin") < bytes)
        collection_fill(direct, &collections[SORTED_SET], "twin", 1);
    return collection_size(direct, &collections[SORTED_SET], "twin");
}

/* Tiny members cost Redis many times their length, and one that doubles a table far more. */
SCENARIO(budget_memory, a_crowd_on_two_processes_stops_near_the_budget) {
    struct rig rig = rig_with_rules(MEMORY_RULE);
    struct proxy *proxies[] = {rig.proxy, proxy_start(rig.redis->port, MEMORY_RULE)};
    struct crowd crowd = crowd_over(proxies, 2);
    long long least = members_to_reach(rig.direct, BUDGET - MARGIN) - 1;
    long long most = members_to_reach(rig.direct, BUDGET + MARGIN);
    int rounds = (int)(most / (CROWD_SIZE * 8)) + 2;
    long long accepted = crowd_flood(&crowd, &collections[SORTED_SET], "k:a", rounds, 8);
    REQUIRE(least <= accepted && accepted <= most, "%lld members, and not %lld to %lld", accepted,
            least, most);
}

/* A twin shows where the server doubles a table, and the budget is put just above that point. */
SCENARIO(budget_memory, the_write_that_doubles_a_table_is_the_last) {
    enum { FIRST = 1500, LAST = 2500 };
    struct server *redis = server_start("");
    long long budget = 0;
    int members = 0;
    for (long long before = 0; !budget; before = usage(redis->admin, "t:a")) {
        REQUIRE(++members < LAST, "no table has doubled");
        EXPECT(redis->admin, ":1", "SADD t:a m%d", members);
        if (members > FIRST && usage(redis->admin, "t:a") > before + before / 6)
            budget = before + before / 25;
    }
    const char *rules = text(RULE("max_bytes: %lld"), budget);
    struct conn *client = conn_open(proxy_start(redis->port, rules)->port);
    for (int i = 1; i <= members; i++)
        EXPECT(client, ":1", "SADD k:a m%d", i);
    EXPECT(client, BIGKEY, "SADD k:a more");
}

static void add_directly(struct rig rig, const struct collection *collection, const char *key,
                         int count, int length) {
    for (int i = 0; i < count; i++)
        cr_assert_neq(add_element(rig.direct, collection, key, length)->type, '-');
}

/* A sample of the first elements would misjudge both keys. */
SCENARIO(budget_memory, a_skewed_key_from_before_keycap_is_measured_whole) {
    struct rig rig = rig_with_rules(MEMORY_RULE);
    FOR_EACH_COLLECTION(collection) {
        const char *over = text("k:over:%s", collection->type);
        add_directly(rig, collection, over, 1200, 20);
        add_directly(rig, collection, over, 3, BUDGET / 2);
        EXPECT_REPLY(collection_add(rig.client, collection, over), BIGKEY);

        const char *under = text("k:under:%s", collection->type);
        add_directly(rig, collection, under, 5, LARGE);
        add_directly(rig, collection, under, 600, SMALL);
        cr_assert_lt(usage(rig.direct, under), BUDGET - MARGIN);
        collection_fill(rig.client, collection, under, 1);
    }
}

SCENARIO(budget_memory, longer_values_and_arriving_keys_count) {
    const char *small = random_element(2000);
    const char *big = random_element(40000);
    const struct write_case cases[] = {
        {"", text("RPUSH @a %s", small), text("RPUSH @b %s", big)},
        {"HSET @ f v", text("HSET @ f %s", small), text("HSET @ f %s", big)},
        {"RPUSH @ v", text("LSET @ 0 %s", small), text("LSET @ 0 %s", big)},
        {text("RPUSH & %s %s", small, big), "LMOVE & @ LEFT LEFT", "LMOVE & @ LEFT LEFT"},
        {text("SADD &a %s; SADD &b %s", small, big), "SUNIONSTORE @ &a", "SUNIONSTORE @ &b"},
        {text("HSET &a f %s; HSET &b f %s", small, big), "RENAME &a @", "RENAME &b @"},
        {"", text("MULTI; HSET @ f %s g v; HDEL @ f; EXEC", big),
         text("MULTI; HDEL @ g; HSET @ f %s; EXEC", big)},
        {text("HSET @ f %.12000s", big), text("HSET @ f x f %.12000s", big),
         text("HSET @ f x f x f x f %.12000s g %.12000s", big, big)},
    };
    RUN_CASES(rig_with_rules(RULE("max_bytes: 16KiB")), USUAL_ROUTES, cases);
}

SCENARIO(budget_memory, a_key_that_is_over_takes_what_does_not_grow_it) {
    const char *big = random_element(40000);
    const struct write_case cases[] = {
        {text("HSET @ big %s f 1234", big), "HSET @ f 4321; HSET @ f 1; HSETNX @ f 1234",
         "HSET @ g v"},
        {text("HSET @ big %s", big), text("HSET @ big %s", big + 1000), "HSET @ g v"},
        {text("SADD @ %s a", big), "SADD @ a", "SADD @ b"},
        {text("ZADD @ 1 %s 2 a", big), "ZADD @ 3 a; ZINCRBY @ 1 a", "ZADD @ 1 b"},
        {text("RPUSH @ %s a b", big), "LSET @ 1 z; RPOP @", text("RPUSH @ %s", big + 30000)},
        {text("RPUSH @ %s", big), "", text(ATOMIC("APPEND @ x; RPUSH @ %s"), big + 30000)},
        {text("HSET @ big %s", big), ATOMIC("HSET @ big '' new hello"), ""},
        {text("RPUSH @ %s a", big), ATOMIC("LSET @ 0 ''; RPUSH @ b"), ""},
    };
    RUN_CASES(rig_with_rules(RULE("max_bytes: 16KiB")), EXISTING_KEY_ROUTES, cases);
}

SCENARIO(budget_memory, a_key_that_has_shrunk_takes_writes_within_a_second) {
    struct rig rig = rig_with_rules(MEMORY_RULE);
    EXPECT(rig.direct, ":2", "HSET k:a big %s small v", random_element(2 * BUDGET));
    EXPECT(rig.client, BIGKEY, "HSET k:a more v");
    EXPECT(rig.direct, ":0", "HSET k:a big v");
    sleep_ms(READING_EXPIRED_MS);
    EXPECT(rig.client, ":1", "HSET k:a more v");
}

/* Each try also overwrites a field, which must not keep the old reading alive. */
static bool takes_a_field(struct conn *client, int tries) {
    bool taken = false;
    EXPECT(client, ":0", "HSET k:a small v");
    for (int i = 0; i < tries; i++)
        queue(client, "HSET k:a more v");
    for (int i = 0; i < tries; i++)
        taken |= !reply_is(receive(client), BIGKEY);
    return taken;
}

static void check_shrinking_is_noticed(int tries) {
    struct rig rig = rig_with_rules(MEMORY_RULE);
    EXPECT(rig.direct, ":2", "HSET k:a big %s small v", random_element(2 * BUDGET));
    cr_assert_not(takes_a_field(rig.client, tries));
    EXPECT(rig.direct, ":0", "HSET k:a big v");
    bool taken = false;
    for (long long end = now_ms() + READING_EXPIRED_MS; !taken && now_ms() < end; sleep_ms(10))
        taken = takes_a_field(rig.client, tries);
    cr_assert(taken || takes_a_field(rig.client, tries));
}

SCENARIO(budget_memory, shrinking_is_noticed_while_overwrites_go_on) {
    check_shrinking_is_noticed(1);
}

SCENARIO(budget_memory, shrinking_is_noticed_while_a_flood_goes_on) {
    check_shrinking_is_noticed(200);
}

SCENARIO(budget_memory, empty_elements_count) {
    struct rig rig = rig_with_rules(RULE("max_bytes: 20000"));
    const char *push = "RPUSH k:a";
    for (int i = 0; i < 200; i++)
        push = text("%s ''", push);
    for (int i = 0; i < 100; i++)
        call(rig.client, "%s", push);
    EXPECT(rig.client, BIGKEY, "%s", push);
    cr_assert_leq(usage(rig.direct, "k:a"), 22000);
}

/* On some servers an exact reading walks the whole key. */
SCENARIO(budget_memory, a_flood_of_refusals_seldom_measures_the_key) {
    enum { ROUNDS = 25, DEPTH = 10 };
    struct rig rig = rig_with_rules(MEMORY_RULE);
    struct crowd crowd = crowd_over(&rig.proxy, 1);
    collection_fill(rig.direct, &collections[HASH], "k:a", 20000);
    cr_assert_eq(crowd_flood(&crowd, &collections[HASH], "k:a", ROUNDS, DEPTH), 0);
    const char *command = server_version(rig.redis) < 700 ? "memory" : "memory|usage";
    cr_assert_gt(server_calls(rig.redis, command), 0);
    cr_assert_lt(server_calls(rig.redis, command), ROUNDS * DEPTH * CROWD_SIZE / 10);
}
