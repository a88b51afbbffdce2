/* A backend connection that breaks with a request on it, or with a client's state. */
#include "faults/faults.h"

#define PATIENT_WITH_ERRORS "  timeout: 10s\n" SEND_ERRORS

struct fragile {
    struct server *redis;
    struct relay *relay;
    struct proxy *proxy;
    struct conn *client;
};

static struct fragile fragile_start(const char *yaml) {
    struct fragile path = {.redis = server_start("")};
    path.relay = relay_start(path.redis->port);
    path.proxy = proxy_start(relay_port(path.relay), yaml);
    path.client = served_client(path.proxy, "k");
    return path;
}

SCENARIO(faults_lost, a_write_whose_reply_is_lost_is_in_doubt_and_ran_once) {
    static const char *const writes[] = {"INCR marked",
                                         "EVAL 'return redis.call(\"INCR\", KEYS[1])' 1 marked"};
    struct fragile path = fragile_start(PATIENT_WITH_ERRORS);
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        relay_arm(path.relay, RELAY_CUT_REPLY, "marked", 0);
        EXPECT(path.client, "-INDOUBT *", "%s", writes[i]);
        await_recovery(path.client, "marked", text("%zu", i + 1));
    }
}

/* keycap cannot tell this from a lost reply. */
SCENARIO(faults_lost, a_write_that_was_lost_on_its_way_is_not_sent_again) {
    struct fragile path = fragile_start(PATIENT_WITH_ERRORS);
    relay_arm(path.relay, RELAY_LOSE_REQUEST, "marked", 0);
    EXPECT(path.client, "-INDOUBT *", "INCR marked");
    await_recovery(path.client, "marked", "(nil)");
}

SCENARIO(faults_lost, a_transaction_whose_reply_is_lost_is_in_doubt_and_ran_once) {
    struct fragile path = fragile_start(PATIENT_WITH_ERRORS);
    EXPECT_OK(path.client, "MULTI");
    EXPECT(path.client, "+QUEUED", "INCR n");
    relay_arm(path.relay, RELAY_CUT_REPLY, "EXEC", 0);
    EXPECT(path.client, "-INDOUBT *", "EXEC");
    await_recovery(path.client, "n", "1");
}

SCENARIO(faults_lost, a_lost_reply_closes_the_writer_by_default_and_nobody_else) {
    struct fragile path = fragile_start("  timeout: 10s\n");
    struct conn *bystander = served_client(path.proxy, "k");
    relay_arm(path.relay, RELAY_CUT_REPLY, "marked", 0);
    post(path.client, "INCR marked");
    EXPECT_CLOSED(path.client);
    EXPECT(bystander, "1", "GET marked");
}

SCENARIO(faults_lost, a_read_that_loses_some_of_its_reply_is_tried_again) {
    static const size_t cuts[] = {0, 2, 9, 30};
    struct fragile path = fragile_start(PATIENT_WITH_ERRORS);
    EXPECT(path.redis->admin, ":3", "RPUSH marked first second third");
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        relay_arm(path.relay, RELAY_CUT_REPLY, "marked", cuts[i]);
        EXPECT(path.client, "[first second third]", "LRANGE marked 0 -1");
    }
    cr_assert_eq(relay_strikes(path.relay), (int)COUNT_OF(cuts));
    cr_assert_geq(proxy_info(path.proxy, "retries"), (long long)COUNT_OF(cuts));
}

SCENARIO(faults_lost, half_a_reply_to_a_write_is_never_passed_on) {
    struct fragile path = fragile_start(PATIENT_WITH_ERRORS);
    EXPECT(path.redis->admin, ":2", "RPUSH marked first second");
    relay_arm(path.relay, RELAY_CUT_REPLY, "marked", 6);
    EXPECT(path.client, "-INDOUBT *", "LPOP marked");
    EXPECT(path.client, "[second]", "LRANGE marked 0 -1");
}

/* If the first half has gone to the client, a close is the only honest end. */
SCENARIO(faults_lost, half_a_large_reply_is_never_taken_for_the_whole) {
    enum { VALUE_BYTES = 4 * MIB };
    struct fragile path = fragile_start(PATIENT_WITH_ERRORS);
    const char *value = filler('v', VALUE_BYTES);
    EXPECT_OK(path.redis->admin, "SET marked %s", value);
    relay_arm(path.relay, RELAY_CUT_REPLY, "marked", VALUE_BYTES / 2);
    queue(path.client, "GET marked");
    struct reply *reply = try_receive(path.client, PATIENCE_MS);
    cr_assert_eq(relay_strikes(path.relay), 1);
    REQUIRE(reply ? !strcmp(reply->text, value) : path.client->closed,
            "the reply is not the value");
    if (reply)
        EXPECT(path.client, "+PONG", "PING");
}

SCENARIO(faults_lost, a_reply_that_stalls_halfway_times_out) {
    struct fragile path = fragile_start(SHORT_TIMEOUT SEND_ERRORS);
    EXPECT_OK(path.redis->admin, "MSET marked doomed other intact");
    relay_arm(path.relay, RELAY_STALL_REPLY, "marked", 6);
    EXPECT(path.client, "-INDOUBT *", "GETDEL marked");
    await_recovery(path.client, "other", "intact");
}

SCENARIO(faults_lost, a_blocked_pop_that_loses_its_connection_is_in_doubt) {
    struct fragile path = fragile_start(PATIENT_WITH_ERRORS);
    post(path.client, "BLPOP queue 0");
    server_await_blocked(path.redis, 1);
    relay_cut(path.relay);
    EXPECT_NEXT(path.client, "-INDOUBT *");
    server_await_blocked(path.redis, 0);
    EXPECT(path.client, ":1", "RPUSH queue job");
    EXPECT(path.client, "[job]", "LRANGE queue 0 -1");
}

SCENARIO(faults_lost, a_client_whose_state_is_lost_is_closed_even_when_errors_are_wanted) {
    static const char *const commands[] = {"SUBSCRIBE news", "PSUBSCRIBE n*", "WATCH k",
                                           "CLIENT TRACKING ON"};
    struct fragile path = fragile_start(PATIENT_WITH_ERRORS);
    EXPECT_OK(path.client, "SELECT 1");
    EXPECT_OK(path.client, "SET k kept");
    struct conn *stateful[COUNT_OF(commands)];
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        stateful[i] = conn_open_resp3(path.proxy->port);
        struct reply *reply = call(stateful[i], "%s", commands[i]);
        REQUIRE(reply->type != '-', "%s gave %s", commands[i], reply_show(reply));
    }
    relay_cut(path.relay);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        EXPECT_CLOSED(stateful[i]);
    await_recovery(path.client, "k", "kept");
}

enum { BUDGET = 100 };

/* Loses one push of 30 elements. Returns whether keycap had admitted it on credit. */
static bool push_into_doubt(const struct fragile *path, const char *key, enum relay_fault fault) {
    for (int length = 1; length <= 3; length++)
        EXPECT(path->client, text(":%d", length), "RPUSH %s x", key);
    long long on_credit = proxy_info(path->proxy, "writes_on_credit");
    relay_arm(path->relay, fault, "marked", 0);
    EXPECT(path->client, "-INDOUBT *",
           "RPUSH %s marked 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 "
           "28 29 30",
           key);
    return proxy_info(path->proxy, "writes_on_credit") > on_credit;
}

/* One pipeline, so that no reply can correct keycap's count before all are admitted. */
static void require_exact_budget(const struct fragile *path, const char *key) {
    long long length = EXPECT(path->redis->admin, ":*", "LLEN %s", key)->integer;
    for (int i = 0; i < BUDGET; i++)
        queue(path->client, "RPUSH %s x", key);
    for (int i = 0; i < BUDGET; i++)
        EXPECT_NEXT(path->client, ++length <= BUDGET ? text(":%lld", length) : "-BIGKEY *");
    EXPECT(path->redis->admin, text(":%d", BUDGET), "LLEN %s", key);
}

/* Credit is a short lease that a busy machine can let lapse, so this may take several keys. */
static void check_budget_after_doubt(enum relay_fault fault) {
    struct fragile path =
        fragile_start(PATIENT_WITH_ERRORS "rules: [{prefix: \"\", max_elements: 100}]\n");
    bool was_on_credit = false;
    for (int attempt = 0; attempt < 10 && !was_on_credit; attempt++) {
        const char *key = text("list:%d", attempt);
        sleep_ms(attempt * 100);
        was_on_credit = push_into_doubt(&path, key, fault);
        require_exact_budget(&path, key);
    }
    REQUIRE(was_on_credit, "no write went on credit");
}

SCENARIO(faults_lost, a_credit_write_in_doubt_that_ran_counts_against_the_budget) {
    check_budget_after_doubt(RELAY_CUT_REPLY);
}

SCENARIO(faults_lost, a_credit_write_in_doubt_that_never_ran_causes_no_false_refusal) {
    check_budget_after_doubt(RELAY_LOSE_REQUEST);
}
