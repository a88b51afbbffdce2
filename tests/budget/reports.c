/* What errors and the log say about a key, and the growth that keycap reports but never stops. */
#include "budget/cases.h"

#include <arpa/inet.h>
#include <ctype.h>

#define ADD_FIVE "return redis.call('SADD', KEYS[1], 1, 2, 3, 4, 5)"

static void require_phrase(const char *line, const char *phrase) {
    REQUIRE(strstr(line, phrase), "<%s> lacks <%s>", line, phrase);
}

static const char *own_address(const struct conn *conn) {
    struct sockaddr_in address = {0};
    cr_assert_eq(getsockname(conn->fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}),
                 0);
    return text("127.0.0.1:%d", ntohs(address.sin_port));
}

/* The prefix is also the start of the key's name, so it has to be found a second time. */
static void require_key_and_rule(const char *line) {
    const char *key = strstr(line, "coupon:mallory");
    REQUIRE(key, "<%s> lacks the key", line);
    REQUIRE(strstr(line, "coupon:") < key || strstr(key + 1, "coupon:"), "<%s> lacks the rule",
            line);
}

SCENARIO(budget_reports, a_refusal_names_the_key_the_size_the_rule_and_the_client) {
    struct rig rig = rig_with_rules("rules: [{prefix: 'coupon:', max_elements: 73}]");
    collection_fill(rig.direct, &collections[LIST], "coupon:mallory", 85);
    const char *error = EXPECT(rig.client, BIGKEY, "RPUSH coupon:mallory x")->text;
    require_key_and_rule(error);
    require_phrase(error, "73");
    REQUIRE(strstr(error, "85") || strstr(error, "86"), "<%s> lacks the size", error);

    const char *line = await_key_log_line(rig.proxy, "coupon:mallory", "refused");
    require_key_and_rule(line);
    require_phrase(line, own_address(rig.client));
}

SCENARIO(budget_reports, a_refused_write_leaves_no_trace_in_redis) {
    struct rig rig = rig_with_rules(RULE("max_elements: 2"));
    EXPECT(rig.client, ":2", "SADD k:a 1 2");
    long long changes = info_number(rig.direct, "persistence", "rdb_changes_since_last_save");
    EXPECT(rig.client, BIGKEY, "SADD k:a 3");
    EXPECT(rig.client, BIGKEY, "RPUSH k:b 1 2 3");
    cr_assert_eq(info_number(rig.direct, "persistence", "rdb_changes_since_last_save"), changes);
}

static void require_printable(const char *message, size_t length) {
    for (size_t i = 0; i < length; i++)
        REQUIRE(isprint((unsigned char)message[i]), "byte %zu of <%s> is not escaped", i, message);
}

/* Has a key refused whose name begins "k:start", and returns the error and the log line as one. */
static const char *refusal_texts(const char *rest_of_name) {
    struct rig rig = rig_with_rules(RULE("max_elements: 1"));
    const struct reply *error =
        EXPECT(rig.client, "-BIGKEY *k:start*", "RPUSH \"k:start%s\" a b", rest_of_name);
    require_printable(error->text, error->length);
    EXPECT(rig.client, "+PONG", "PING");

    WAIT_UNTIL(proxy_logged(rig.proxy, "refused") && proxy_logged(rig.proxy, "\"k:start"));
    const char *line = strstr(proxy_log(rig.proxy), "\"k:start");
    int length = (int)strcspn(line, "\n");
    require_printable(line, (size_t)length);
    return text("%s\n%.*s", error->text, length, line);
}

SCENARIO(budget_reports, binary_bytes_in_a_name_are_escaped) {
    const char *texts = refusal_texts("\\r\\n\\x00\\xff\\x1b\\\"%s%nend");
    const char *in_error = strstr(texts, "\\\"%s%nend");
    REQUIRE(in_error && strstr(in_error + 1, "\\\"%s%nend"), "the name is cut short: %s", texts);
}

SCENARIO(budget_reports, a_long_name_is_shortened) {
    cr_assert_lt(strlen(refusal_texts(filler('x', 100000))), 2000);
}

SCENARIO(budget_reports, a_flood_of_refusals_makes_few_log_lines) {
    enum { KEYS = 2000 };
    struct rig rig = rig_with_rules(RULE("max_elements: 1"));
    for (int i = 0; i < KEYS; i++)
        queue_joined(rig.client, text("RPUSH k:same a b; RPUSH k:%d a b", i));
    for (int i = 0; i < KEYS; i++)
        EXPECT_NEXT(rig.client, BIGKEY, BIGKEY);
    await_key_log_line(rig.proxy, "k:same", "refused");
    cr_assert_eq(proxy_info(rig.proxy, "writes_refused"), 2 * KEYS);
    int lines = 0;
    for (const char *log = proxy_log(rig.proxy); *log; log++)
        lines += *log == '\n';
    cr_assert_lt(lines, KEYS / 10);
}

static void check_warning(const char *rules, const struct collection *collection, int threshold) {
    struct rig rig = rig_with_rules(rules);
    collection_fill(rig.client, collection, "k:below", threshold - 1);
    collection_fill(rig.client, collection, "k:at", threshold);
    await_key_log_line(rig.proxy, "k:at", "near its budget");
    cr_assert_null(key_log_line(rig.proxy, "k:below", ""));
}

SCENARIO(budget_reports, a_key_is_reported_from_80_percent) {
    check_warning(RULE("max_elements: 100"), &collections[LIST], 80);
}

SCENARIO(budget_reports, warn_at_moves_the_threshold) {
    check_warning(RULE("max_elements: 100, warn_at: 50%"), &collections[SET], 50);
}

static void check_script_is_reported(struct rig rig, const char *invocation) {
    EXPECT(rig.client, ":1", "SADD k:a a");
    EXPECT(rig.client, ":5", "%s 1 k:a", invocation);
    require_phrase(await_key_log_line(rig.proxy, "k:a", "over its budget"), "a script");
    EXPECT(rig.client, BIGKEY, "SADD k:a b");
    EXPECT(rig.client, ":5", "SREM k:a 1 2 3 4 5");
    EXPECT(rig.client, ":1", "SADD k:a b");
}

SCENARIO(budget_reports, eval_is_reported_and_never_stopped) {
    check_script_is_reported(rig_with_rules(RULE("max_elements: 3")), "EVAL \"" ADD_FIVE "\"");
}

SCENARIO(budget_reports, evalsha_is_reported_and_never_stopped) {
    struct rig rig = rig_with_rules(RULE("max_elements: 3"));
    const char *sha = call(rig.client, "SCRIPT LOAD \"%s\"", ADD_FIVE)->text;
    check_script_is_reported(rig, text("EVALSHA %s", sha));
}

SCENARIO(budget_reports, a_function_is_reported_and_never_stopped) {
    struct rig rig = rig_with_rules(RULE("max_elements: 3"));
    if (!server_has_command(rig.redis, "fcall"))
        cr_skip_test("this server has no functions");
    EXPECT(
        rig.client, "lib",
        "FUNCTION LOAD \"#!lua name=lib\\nredis.register_function('add', function(KEYS) %s end)\"",
        ADD_FIVE);
    check_script_is_reported(rig, "FCALL add");
}

SCENARIO(budget_reports, a_script_runs_on_a_key_that_is_over_and_in_a_transaction) {
    static const struct write_case cases[] = {
        {"SADD @ a b c d", "EVAL \"" ADD_FIVE "\" 1 @", "SADD @ e"},
        {"SADD @ a", "MULTI; EVAL \"" ADD_FIVE "\" 1 @; RPUSH @other x; EXEC", "SADD @ e"},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 3")), UNKNOWN_KEY, cases);
}

static void check_outside_growth(struct rig rig, struct conn *writer, const char *growth) {
    EXPECT(rig.client, ":1", "SADD k:a a");
    EXPECT(writer, ":5", "%s", growth);
    EXPECT(rig.client, ":0", "SADD k:a a");
    sleep_ms(READING_EXPIRED_MS);
    EXPECT(rig.client, BIGKEY, "SADD k:a b");
    require_phrase(await_key_log_line(rig.proxy, "k:a", "over its budget"), "outside keycap");
}

SCENARIO(budget_reports, a_direct_client_is_noticed_within_a_second) {
    struct rig rig = rig_with_rules(RULE("max_elements: 3"));
    check_outside_growth(rig, rig.direct, "SADD k:a 1 2 3 4 5");
}

SCENARIO(budget_reports, a_key_that_a_script_does_not_declare_is_noticed_within_a_second) {
    struct rig rig = rig_with_rules(RULE("max_elements: 3"));
    check_outside_growth(rig, rig.client,
                         "EVAL \"return redis.call('SADD', ARGV[1], 1, 2, 3, 4, 5)\" 0 k:a");
}

SCENARIO(budget_reports, steady_writes_do_not_keep_an_old_reading_alive) {
    struct rig rig = rig_with_rules(RULE("max_elements: 1000"));
    EXPECT(rig.client, ":1", "SADD k:a a");
    collection_fill(rig.direct, &collections[SET], "k:a", 1000);
    for (long long end = now_ms() + READING_EXPIRED_MS; now_ms() < end; sleep_ms(20))
        EXPECT(rig.client, ":0", "SADD k:a a");
    EXPECT(rig.client, BIGKEY, "SADD k:a b");
}
