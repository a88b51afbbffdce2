/* A transaction is judged by each key's size at its end, and is all or nothing. */
#include "budget/cases.h"

SCENARIO(budget_transactions, only_the_net_effect_counts) {
    static const struct write_case cases[] = {
        {"RPUSH @ a b c", ATOMIC("LPUSH @ x; LTRIM @ 0 2"), ATOMIC("LPUSH @ y; LTRIM @ 0 3")},
        {"RPUSH @ a b c", ATOMIC("RPUSH @ x y; LTRIM @ -3 -1"), ATOMIC("LTRIM @ -3 -1; RPUSH @ z")},
        {"RPUSH @ a b c", ATOMIC("RPUSH @ x; LLEN @; LPOP @"), ATOMIC("LPOP @; RPUSH @ y z")},
        {"RPUSH @ a a c", ATOMIC("RPUSH @ x y; LREM @ 0 a"), ATOMIC("RPUSH @ z; LREM @ 0 a")},
        {"RPUSH @ a", ATOMIC("RPUSH @ b; RPUSH @ c"), "RPUSH @ d"},
        {"RPUSH @ a b", "", ATOMIC("RPUSH @ c; RPUSH @ d")},
        {"RPUSH @ a b c", ATOMIC("DEL @; SADD @ x y z"), ATOMIC("DEL @; RPUSH @ 1 2 3 4")},
        {"RPUSH @ a b c", ATOMIC("RPUSH @ d e; RENAME @ &"), ATOMIC("LPOP &; RENAME & @")},
        {"RPUSH @ a b c", ATOMIC("RPUSH @ d; PEXPIREAT @ 1"), ""},
        {"RPUSH @ a b c", ATOMIC("RPUSH @ d; FLUSHDB; RPUSH @ 1 2 3"), "RPUSH @ 4"},
        {"RPUSH @ a b c", ATOMIC("RPUSH @ d; LMOVE @ & LEFT LEFT"), ATOMIC("RPOPLPUSH & @")},
        {"RPUSH @ a b", ATOMIC("RPUSH & x y; RPOPLPUSH & @"), ATOMIC("BRPOPLPUSH & @ 0")},
        {"SADD @ a b c", ATOMIC("SADD @ d; SREM @ a"), ATOMIC("SADD @ e; SREM @ absent")},
        {"SADD @ a b", ATOMIC("SADD @ c; SADD @ c; SADD @ a"), ATOMIC("SREM @ a; SADD @ a d")},
        {"", ATOMIC("SADD & 1 2 3; SUNIONSTORE @ &"), ATOMIC("SADD & 4; SUNIONSTORE @ &")},
        {"HSET @ a 1 b 1 c 1", ATOMIC("HSET @ d 1; HDEL @ d"), ATOMIC("HDEL @ e; HINCRBY @ e 1")},
        {"ZADD @ 1 a 2 b 3 c", ATOMIC("ZADD @ 4 d; ZREMRANGEBYRANK @ 0 -4"),
         ATOMIC("ZADD @ 5 e; ZREMRANGEBYSCORE @ 0 1")},
        {"ZADD @ 1 a 2 b 3 c", ATOMIC("ZADD @ 4 d; ZREMRANGEBYSCORE @ 0 1"), "ZADD @ 5 e"},
        {"XADD @ 1 f v; XADD @ 2 f v; XADD @ 3 f v", ATOMIC("XADD @ 4 f v; XTRIM @ MAXLEN 3"),
         ATOMIC("XADD @ 5 f v; XDEL @ 1")},
        {"RPUSH @ a b c; RPUSH & x", "", ATOMIC("RPUSH @ d; BLPOP & @ 0")},
        {"RPUSH @ a b c", ATOMIC("RPUSH @ d; BLPOP & @ 0"), ""},
        {"RPUSH @a a b c; RPUSH @b x", ATOMIC("RPUSH @a d; BRPOP @a @b 0"),
         ATOMIC("RPUSH @a e; BRPOP @b @a 0")},
        {"", ATOMIC("RPUSH & 1 2; SORT & GET # STORE @"),
         ATOMIC("RPUSH & 3 4; SORT & GET # STORE @")},
        {"RPUSH & 1 2", "", ATOMIC("LLEN &; SORT & GET # GET # STORE @")},
        {"", "",
         ATOMIC("XGROUP CREATE @ g $ MKSTREAM; XADD @ NOMKSTREAM * f v; XADD @ NOMKSTREAM * f v; "
                "XADD @ NOMKSTREAM * f v; XADD @ NOMKSTREAM * f v")},
        {"XADD @ 1 f v; XADD @ 2 f v; XADD @ 3 f v", "",
         ATOMIC("XADD @ * f v; XADD @ MAXLEN 1 LIMIT 1 * f v")},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 3")), USUAL_ROUTES, cases);
}

SCENARIO(budget_transactions, a_pop_from_several_keys_shrinks_only_the_first_with_elements) {
    static const struct write_case cases[] = {
        {"RPUSH @ a b c; RPUSH & x", "", ATOMIC("RPUSH @ d; LMPOP 2 & @ LEFT")},
        {"RPUSH @ a b c", ATOMIC("RPUSH @ d e; LMPOP 2 & @ LEFT COUNT 2"), ""},
        {"ZADD @ 1 a 2 b 3 c; ZADD & 1 x", "", ATOMIC("ZADD @ 4 d; ZMPOP 2 & @ MIN")},
    };
    RUN_CASES(rig_that_knows("lmpop", RULE("max_elements: 3")), USUAL_ROUTES, cases);
}

SCENARIO(budget_transactions, strings_are_judged_at_the_end_too) {
    static const struct write_case cases[] = {
        {"SET @ 1234", ATOMIC("APPEND @ 56; SET @ ab; APPEND @ cd"), ATOMIC("APPEND @ e")},
        {"", ATOMIC("SET @ 123456; GETDEL @"), ATOMIC("SET @ 12; APPEND @ 34; APPEND @ 5")},
        {"", ATOMIC("SET @ 1; SETNX @ 123456"), ATOMIC("DEL @; SETNX @ 123456")},
    };
    RUN_CASES(rig_with_rules(RULE("max_bytes: 4")), USUAL_ROUTES, cases);
}

SCENARIO(budget_transactions, a_key_that_is_over_may_stay_as_big) {
    static const struct write_case cases[] = {
        {"RPUSH @ 1 2 3 4 5", ATOMIC("RPUSH @ 6; LPOP @"), ATOMIC("RPUSH @ 7 8; LPOP @")},
        {"RPUSH @ 1 2 3 4 5", ATOMIC("LPUSH @ 6; LTRIM @ 0 3"), "LPUSH @ 7"},
        {"RPUSH @a 1 2 3 4 5", ATOMIC("LLEN @a; EXPIRE @a 100; RPUSH @b 1"), ""},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 3")), EXISTING_KEY_ROUTES, cases);
}

SCENARIO(budget_transactions, nothing_of_a_refused_one_is_applied) {
    static const struct write_case cases[] = {
        {"RPUSH @ a b c; SET &old x", "", ATOMIC("INCR &new; DEL &old; RPUSH @ d; SET &late x")},
        {"RPUSH @b a b c", "", ATOMIC("RPUSH @a 1; EXPIRE @b 100; RPUSH @b d; RPUSH @c 1")},
        {"RPUSH @ a b c", ATOMIC("SADD @ wrong type; RPUSH @ d; RPOP @"),
         ATOMIC("RPUSH @ d; LTRIM @ one two")},
        {"RPUSH @ a b c", "MULTI; RPUSH @ d; DISCARD; LLEN @", ""},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 3")), USUAL_ROUTES, cases);
}

SCENARIO(budget_transactions, an_error_in_the_queue_aborts_as_in_redis) {
    static const struct write_case cases[] = {
        {"RPUSH @ a b c", ATOMIC("RPUSH @ d; NOSUCH x"), ""},
        {"RPUSH @ a b c", ATOMIC("RPUSH @ d; GET"), ""},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 3")), USUAL_ROUTES | REDIS_OBJECTS, cases);
}

SCENARIO(budget_transactions, select_inside_one_changes_which_key_is_meant) {
    static const struct write_case cases[] = {
        {"RPUSH @ a b c", ATOMIC("SELECT 1; RPUSH @ 1 2 3"), "RPUSH @ 4"},
        {"SELECT 1; RPUSH @ a b c; SELECT 0", "", ATOMIC("RPUSH @ 1; SELECT 1; RPUSH @ d")},
        {"", ATOMIC("RPUSH @ 1 2; SELECT 1; RPUSH @ 1 2; SELECT 0; RPUSH @ 3"), "RPUSH @ 4"},
        {"RPUSH @ a b c", "", ATOMIC("RPUSH @ d; SELECT 1; DEL @")},
        {"RPUSH @ a b c", "", ATOMIC("SELECT 99; RPUSH @ d")},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 3")), USUAL_ROUTES, cases);
}

SCENARIO(budget_transactions, a_refusal_ends_the_transaction_and_its_watches) {
    struct rig rig = rig_with_rules(RULE("max_elements: 1"));
    queue_joined(rig.client, "WATCH seen; " ATOMIC("SELECT 1; RPUSH k:a 1 2"));
    EXPECT_NEXT(rig.client, "+OK", "+OK", "+QUEUED", "+QUEUED", BIGKEY);
    EXPECT(rig.client, "-ERR EXEC without MULTI", "EXEC");
    EXPECT_OK(rig.direct, "SET seen 'in database 0'");
    queue_joined(rig.client, ATOMIC("GET seen"));
    EXPECT_NEXT(rig.client, "+OK", "+QUEUED", "[in database 0]");
}

static void expect_rotation(struct conn *client, const char *outcome) {
    queue_joined(client, ATOMIC("RPUSH k:full x; LPOP k:full"));
    EXPECT_NEXT(client, "+OK", "+QUEUED", "+QUEUED", outcome);
}

/* Without scripts, keycap checks the writes between WATCH and MULTI under a WATCH of its own. */
static void check_watches(const char *rights) {
    struct rig rig = rig_with_rules(RULE("max_elements: 2"));
    rig_add_user(rig.redis, rights);
    rig_log_in(rig.client);
    EXPECT(rig.client, ":2", "RPUSH k:full x x");

    EXPECT_OK(rig.client, "WATCH seen");
    EXPECT(rig.client, ":1", "RPUSH k:a 1");
    EXPECT(rig.client, BIGKEY, "RPUSH k:full x");
    EXPECT_OK(rig.direct, "SET seen later");
    expect_rotation(rig.client, "(nil)");

    EXPECT_OK(rig.client, "WATCH seen");
    EXPECT_OK(rig.direct, "SET seen earlier");
    EXPECT(rig.client, ":1", "RPUSH k:b 1");
    expect_rotation(rig.client, "(nil)");

    EXPECT_OK(rig.client, "WATCH seen");
    EXPECT(rig.client, ":1", "RPUSH k:c 1");
    EXPECT(rig.client, BIGKEY, "RPUSH k:full x");
    EXPECT(rig.direct, ":1", "DEL k:c");
    EXPECT_OK(rig.direct, "LSET k:full 0 x");
    expect_rotation(rig.client, "[:3 x]");

    EXPECT_OK(rig.client, "WATCH k:full");
    EXPECT(conn_open(rig.proxy->port), BIGKEY, "RPUSH k:full x");
    expect_rotation(rig.client, "[:3 x]");
}

SCENARIO(budget_transactions, a_clients_watches_are_neither_lost_nor_added_to) {
    check_watches("~* +@all");
}

SCENARIO(budget_transactions, a_clients_watches_are_kept_without_scripts) {
    check_watches(WITHOUT_SCRIPTS);
}

SCENARIO(budget_transactions, a_watched_one_survives_a_key_that_keeps_changing_its_type) {
    struct rig rig = rig_with_rules(RULE("max_elements: 3"));
    collection_fill(rig.client, &collections[LIST], "k:first", 1);
    for (int round = 0; round < 100; round++) {
        queue_joined(rig.client, "WATCH seen; " ATOMIC("RPUSH k:a 1 2 3"));
        conn_flush(rig.client);
        struct reply *reply = NULL;
        for (int replies = 0; replies < 4; replies += reply != NULL) {
            call(rig.direct, "%s", rig.direct->replies_read % 2 ? "SET k:a v" : "DEL k:a");
            reply = try_receive(rig.client, 0);
            REQUIRE(!rig.client->closed, "keycap closed the connection");
        }
        REQUIRE(reply->type == '*', "EXEC got %s", reply_show(reply));
        EXPECT(rig.direct, ":*", "DEL k:a");
    }
}

enum { CONTEST_ROUNDS = 10, CONTEST_DEPTH = 3 };

struct contest {
    long long committed;
    long long pushed;
    long long overloaded;
    long long refused;
};

static void score(struct contest *contest, struct conn *client, bool in_transaction) {
    if (in_transaction)
        EXPECT_NEXT(client, "+OK", "+QUEUED", "+QUEUED", "+QUEUED");
    struct reply *reply = receive(client);
    if (reply_is(reply, BIGKEY)) {
        contest->refused += in_transaction;
    } else if (in_transaction && reply_is(reply, "-OVERLOADED *")) {
        contest->overloaded++;
    } else {
        EXPECT_REPLY(reply, in_transaction ? "[*]" : ":*");
        ++*(in_transaction ? &contest->committed : &contest->pushed);
    }
}

/* A third of the crowd sends two commands and a counter as a transaction; the rest push. */
static struct contest compete(struct rig rig, int processes, const char *rules,
                              const char *commands) {
    struct proxy *proxies[] = {rig.proxy,
                               processes > 1 ? proxy_start(rig.redis->port, rules) : NULL};
    struct crowd crowd = crowd_over(proxies, processes);
    const char *transaction = text(ATOMIC("%s; INCR commits"), commands);
    struct contest contest = {0};
    for (int round = 0; round < CONTEST_ROUNDS; round++) {
        for (int i = 0; i < CROWD_SIZE; i++) {
            for (int depth = 0; depth < CONTEST_DEPTH; depth++)
                queue_joined(crowd.clients[i], i % 3 ? "LPUSH k:a single" : transaction);
            conn_flush(crowd.clients[i]);
        }
        for (int i = 0; i < CROWD_SIZE; i++)
            for (int depth = 0; depth < CONTEST_DEPTH; depth++)
                score(&contest, crowd.clients[i], i % 3 == 0);
    }
    EXPECT(rig.direct, text(":%lld", contest.committed), "INCRBY commits 0");
    return contest;
}

static struct contest compete_for_a_capped_list(int processes) {
    const char *rules = RULE("max_elements: 1000");
    struct rig rig = rig_with_rules(rules);
    collection_fill(rig.direct, &collections[LIST], "k:a", 1000);
    /* Each transaction leaves room, so that the pushes keep changing the key. */
    struct contest contest = compete(rig, processes, rules, "LPUSH k:a x; LTRIM k:a 0 994");
    cr_assert_eq(contest.refused, 0);
    cr_assert_gt(contest.pushed, 0);
    cr_assert_leq(collection_size(rig.direct, &collections[LIST], "k:a"), 1000);
    return contest;
}

SCENARIO(budget_transactions, all_commit_against_writers_in_the_same_process) {
    cr_assert_eq(compete_for_a_capped_list(1).overloaded, 0);
}

/* Retries are bounded, so a few may be told to try again; none may get a nil that it cannot
 * explain. */
SCENARIO(budget_transactions, nearly_all_commit_against_writers_in_another_process) {
    struct contest contest = compete_for_a_capped_list(2);
    cr_assert_geq(contest.committed, 9 * contest.overloaded);
}

static void check_race_to_the_budget(int processes) {
    const char *rules = RULE("max_elements: 201");
    struct rig rig = rig_with_rules(rules);
    struct contest contest = compete(rig, processes, rules, "RPUSH k:a x; RPUSH k:a y");
    cr_assert_gt(contest.committed, 0);
    cr_assert_eq(2 * contest.committed + contest.pushed, 201);
    EXPECT(rig.direct, ":201", "LLEN k:a");
}

SCENARIO(budget_transactions, racing_single_writes_they_stop_exactly_at_the_budget) {
    check_race_to_the_budget(1);
}

SCENARIO(budget_transactions, racing_another_process_they_stop_exactly_at_the_budget) {
    check_race_to_the_budget(2);
}
