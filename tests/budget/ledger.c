/* What keycap remembers of a key's size never outlives the facts, and takes fixed memory. */
#include "budget/cases.h"

/* Leaves keycap sure that the set has one member. SADD's replies will not correct it. */
static void teach_small_set(struct conn *client, const char *key) {
    EXPECT(client, ":1", "SADD %s a", key);
    EXPECT(client, ":0", "SADD %s a", key);
}

SCENARIO(budget_ledger, one_name_in_two_databases_is_two_keys) {
    struct rig rig = rig_with_rules(RULE("max_elements: 3"));
    queue_joined(rig.direct, "SELECT 1; SADD k:a 1 2 3");
    EXPECT_NEXT(rig.direct, "+OK", ":3");
    teach_small_set(rig.client, "k:a");
    queue_joined(rig.client, "SELECT 1; SADD k:a b; SELECT 0; SADD k:a b");
    EXPECT_NEXT(rig.client, "+OK", BIGKEY, "+OK", ":1");
}

/* The write is pipelined, so it reaches keycap before the change has been answered. */
SCENARIO(budget_ledger, a_write_right_behind_a_replacement_sees_the_new_size) {
    static const char *const replacements[] = {
        "SWAPDB 0 1",
        "MULTI; SWAPDB 1 0; EXEC",
        "RENAME full k:a",
        "COPY full k:a REPLACE",
        "SUNIONSTORE k:a full",
        "SMOVE full k:a 1; SMOVE full k:a 2",
        "DEL k:a; SELECT 1; MOVE k:a 0; SELECT 0",
        "SELECT 1; COPY k:a k:a DB 0 REPLACE; SELECT 0",
        "MULTI; SADD k:a b c; EXEC",
        "EVAL \"return redis.call('SADD', KEYS[1], 'b', 'c')\" 1 k:a",
    };
    struct rig rig = rig_with_rules(RULE("max_elements: 3"));
    for (size_t i = 0; i < COUNT_OF(replacements); i++) {
        queue_joined(rig.direct, "FLUSHALL; SELECT 1; SADD k:a 1 2 3; SELECT 0; SADD full 1 2 3");
        EXPECT_NEXT(rig.direct, "+OK", "+OK", ":3", "+OK", ":3");
        teach_small_set(rig.client, "k:a");

        int replies = queue_joined(rig.client, text("%s; SADD k:a more", replacements[i]));
        while (--replies > 0)
            cr_assert_neq(receive(rig.client)->type, '-', "%s failed", replacements[i]);
        cr_expect(reply_is(receive(rig.client), BIGKEY), "not refused after %s", replacements[i]);
    }
}

SCENARIO(budget_ledger, a_size_in_one_unit_is_not_taken_for_another) {
    const struct write_case cases[] = {
        {"SADD @ a", "SET @ 1; APPEND @ 2; DEL @; SADD @ a b c", "SADD @ d"},
        {"SET @ ''", "DEL @; RPUSH @ a b c", "RPUSH @ d"},
        {"RPUSH @ a", text("SET @ %s", filler('x', 1000)), "APPEND @ x"},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 3, max_bytes: 1000")), KNOWN_KEY, cases);
}

/* Sends the write again for as long as keycap has no backend. */
static struct reply *add_when_available(struct conn *client, const char *key) {
    struct reply *reply = NULL;
    WAIT_UNTIL(!reply_is(reply = collection_add(client, &collections[SET], key), "-UNAVAILABLE *"));
    return reply;
}

SCENARIO(budget_ledger, a_server_that_comes_back_with_other_data_is_measured_afresh) {
    struct rig rig = rig_with_rules("  on_failure: error\n" RULE("max_elements: 3"));
    queue_joined(rig.direct, "SADD k:a 1 2 3; SAVE; DEL k:a");
    EXPECT_NEXT(rig.direct, ":3", "+OK", ":1");
    teach_small_set(rig.client, "k:a");
    server_restart(rig.redis);
    WAIT_UNTIL(reply_is(call(rig.client, "SCARD k:a"), ":3"));
    EXPECT_REPLY(add_when_available(rig.client, "k:a"), BIGKEY);
}

SCENARIO(budget_ledger, a_write_in_doubt_still_counts) {
    struct server *redis = server_start("");
    struct relay *relay = relay_start(redis->port);
    struct proxy *proxy =
        proxy_start(relay_port(relay), "  on_failure: error\n" RULE("max_elements: 4"));
    struct conn *client = conn_open(proxy->port);
    teach_small_set(client, "k:a");
    relay_arm(relay, RELAY_CUT_REPLY, "doubtful", 0);
    EXPECT(client, "-INDOUBT *", "SADD k:a doubtful unanswered");
    WAIT_UNTIL(reply_is(call(redis->admin, "SCARD k:a"), ":3"));
    EXPECT_REPLY(add_when_available(client, "k:a"), ":1");
    EXPECT_REPLY(add_when_available(client, "k:a"), BIGKEY);
}

SCENARIO(budget_ledger, writes_of_a_client_that_has_left_neither_vanish_nor_block_the_room) {
    struct rig rig = rig_with_rules(RULE("max_elements: 300"));
    struct crowd crowd = crowd_over(&rig.proxy, 1);
    teach_small_set(rig.client, "k:a");
    for (int i = 0; i < 200; i++)
        queue(rig.client, "SADD k:a left%d", i);
    conn_flush(rig.client);
    conn_reset(rig.client);
    crowd_flood(&crowd, &collections[SET], "k:a", 5, 8);
    EXPECT(rig.direct, ":300", "SCARD k:a");
}

static void write_distinct_keys(struct conn *client, int first, int count) {
    enum { BATCH = 500, NAME_PADDING = 200 };
    for (int batch = first; batch < first + count; batch += BATCH) {
        for (int i = batch; i < batch + BATCH; i++)
            queue(client, "SADD k:%0*d a", NAME_PADDING, i);
        for (int i = 0; i < BATCH; i++)
            EXPECT_NEXT(client, ":1");
    }
}

SCENARIO(budget_ledger, its_memory_does_not_grow_with_the_number_of_keys) {
    enum { FIRST_KEYS = 5000, MORE_KEYS = 100000, BYTES_PER_KEY_AT_MOST = 16 };
    struct rig rig = rig_with_rules(RULE("max_elements: 3"));
    EXPECT(rig.client, ":2", "SADD k:early a b");
    write_distinct_keys(rig.client, 0, FIRST_KEYS);
    long long ledger = proxy_info(rig.proxy, "ledger_bytes");
    long long allocated = proxy_info(rig.proxy, "allocator_allocated_bytes");
    cr_assert_gt(ledger, 0);

    write_distinct_keys(rig.client, FIRST_KEYS, MORE_KEYS);
    cr_assert_eq(proxy_info(rig.proxy, "ledger_bytes"), ledger);
    if (!proxy_is_sanitized(rig.proxy))
        WAIT_UNTIL(proxy_info(rig.proxy, "allocator_allocated_bytes") <
                   allocated + MORE_KEYS * BYTES_PER_KEY_AT_MOST);
    EXPECT(rig.client, ":1", "SADD k:early c");
    EXPECT(rig.client, BIGKEY, "SADD k:early d");
}
