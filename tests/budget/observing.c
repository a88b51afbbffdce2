/* Rules that let everything through: observe, dry_run and exempt. */
#include "budget/cases.h"

#define LIMITS "max_elements: 2, max_bytes: 4, max_element_bytes: 4, max_reply_elements: 2"

static const char *const rule_breakers[] = {
    "RPUSH k:list a b c",
    "LPUSH k:list oversized",
    "LRANGE k:list 0 -1",
    "SADD k:set a b c",
    "SUNIONSTORE k:copy k:set",
    "BLMOVE k:list k:other LEFT LEFT 0",
    "SET k:string 12345",
    "APPEND k:string 6",
    "XADD k:stream MAXLEN ~ 1 1 f v",
    "XADD k:stream MAXLEN ~ 1 2 f v",
    "XADD k:stream MAXLEN ~ 1 3 f v",
    "MULTI",
    "RPUSH k:list d",
    "EXEC",
    "DEL k:set",
};

/* Skips keycap's own readings, until MONITOR shows this command as a client's, word for word. */
static void await_unchanged(struct conn *monitor, const char *command) {
    const char *pattern = "+*127.0.0.1:*]";
    char *rest = text("%s", command);
    for (const char *word; (word = strsep(&rest, " "));)
        pattern = text("%s \"%s\"", pattern, word);
    struct reply *line = NULL;
    do {
        line = try_receive(monitor, PATIENCE_MS);
        REQUIRE(line, "%s did not reach Redis unchanged", command);
    } while (!reply_is(line, pattern));
}

static struct rig check_nothing_changes(const char *rules) {
    struct rig rig = rig_with_rules(rules);
    struct conn *oracle = server_start("")->admin;
    struct conn *monitor = conn_open(rig.redis->port);
    EXPECT_OK(monitor, "MONITOR");
    for (size_t i = 0; i < COUNT_OF(rule_breakers); i++)
        EXPECT_SAME(rig.client, oracle, "%s", rule_breakers[i]);
    for (size_t i = 0; i < COUNT_OF(rule_breakers); i++)
        await_unchanged(monitor, rule_breakers[i]);
    cr_assert_str_eq(data_digest(rig.direct), data_digest(oracle));
    static const char *const counters[] = {"writes_guarded", "writes_measured", "writes_refused",
                                           "reads_refused", "elements_trimmed"};
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        cr_assert_eq(proxy_info(rig.proxy, counters[i]), 0, "%s is not 0", counters[i]);
    return rig;
}

static void check_only_reports(const char *rules) {
    struct rig rig = check_nothing_changes(rules);
    await_key_log_line(rig.proxy, "k:list", "would refuse");
    cr_assert_gt(proxy_info(rig.proxy, "writes_observed"), 0);
}

SCENARIO(budget_observing, observe_only_reports) {
    check_only_reports(RULE(LIMITS ", action: observe"));
}

SCENARIO(budget_observing, dry_run_makes_reject_only_report) {
    check_only_reports("dry_run: true\n" RULE(LIMITS));
}

SCENARIO(budget_observing, dry_run_makes_trim_only_report) {
    struct rig rig = check_nothing_changes("dry_run: true\n" RULE("max_elements: 2, action: trim"));
    await_key_log_line(rig.proxy, "k:list", "would ");
}

SCENARIO(budget_observing, exempt_carves_a_prefix_out_of_a_wider_rule) {
    struct rig rig = check_nothing_changes("rules: [{prefix: '', " LIMITS "},"
                                           " {prefix: 'k:', action: exempt}]");
    cr_assert_eq(proxy_info(rig.proxy, "writes_observed"), 0);
    cr_assert_null(key_log_line(rig.proxy, "k:list", ""));
    EXPECT(rig.client, BIGKEY, "SET k 12345");
}

SCENARIO(budget_observing, the_longest_prefix_wins_whole) {
    struct rig rig = rig_with_rules("rules: [{prefix: 'k:', max_elements: 1, max_element_bytes: 2},"
                                    " {prefix: 'k:wide:', max_elements: 3}]");
    EXPECT(rig.client, ":3", "RPUSH k:wide:a long long long");
    EXPECT(rig.client, BIGKEY, "RPUSH k:wide:a x");
    EXPECT(rig.client, BIGKEY, "RPUSH k:wide a b");
    EXPECT(rig.client, BIGKEY, "RPUSH k: long");
    EXPECT(rig.client, ":2", "RPUSH K:a long long");
}

SCENARIO(budget_observing, only_writes_past_the_budget_are_counted) {
    struct rig rig = rig_with_rules(RULE("max_elements: 10, action: observe"));
    for (int size = 1; size <= 10; size++)
        EXPECT(rig.client, text(":%d", size), "RPUSH k:a x");
    cr_assert_eq(proxy_info(rig.proxy, "writes_observed"), 0);
    for (int size = 11; size <= 15; size++)
        EXPECT(rig.client, text(":%d", size), "RPUSH k:a x");
    WAIT_UNTIL(proxy_info(rig.proxy, "writes_observed") == 5);
}

static bool is_reported_after_a_write(struct rig rig, const struct collection *collection,
                                      const char *key) {
    collection_fill(rig.client, collection, key, 1);
    return key_log_line(rig.proxy, key, "would refuse") != NULL;
}

/* Only a list's replies tell its size, so keycap has to ask for the others. */
SCENARIO(budget_observing, a_big_key_from_before_keycap_is_found_by_its_writes) {
    struct rig rig = rig_with_rules(RULE("max_elements: 5000, action: observe"));
    FOR_EACH_COLLECTION(collection) {
        const char *key = text("k:%s", collection->type);
        collection_fill(rig.direct, collection, key, 5000);
        WAIT_UNTIL(is_reported_after_a_write(rig, collection, key));
    }
}

SCENARIO(budget_observing, a_watched_transaction_over_two_databases_is_only_forwarded) {
    static const struct write_case cases[] = {
        {"SET @ v", "WATCH @; " ATOMIC("MOVE @ 1"), ""},
        {"", "WATCH &; " ATOMIC("SELECT 1; RPUSH @ a b c"), ""},
        {"RPUSH @ a b c", "MOVE @ 1", ""},
    };
    struct rig rig = rig_with_rules(RULE("max_elements: 2, action: observe"));
    RUN_CASES(rig, UNKNOWN_KEY, cases);
    cr_assert_eq(proxy_info(rig.proxy, "writes_measured"), 0);
}
