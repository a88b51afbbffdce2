/* A key also grows as the destination of a move, rename, copy, restore or store. */
#include "budget/cases.h"

#define PLACES "GEOADD & 1 1 a 1.001 1 b 1.002 1 c 2 1 d"

SCENARIO(budget_moves, a_refused_move_leaves_the_element_in_its_source) {
    static const struct write_case cases[] = {
        {"RPUSH @ a b; RPUSH & x y", "LMOVE & @ LEFT RIGHT", "LMOVE & @ LEFT RIGHT"},
        {"RPUSH @ a b; RPUSH & x y", "RPOPLPUSH & @", "RPOPLPUSH & @"},
        {"RPUSH @ a b; RPUSH & x y", "BLMOVE & @ RIGHT LEFT 0", "BLMOVE & @ RIGHT LEFT 0"},
        {"RPUSH @ a b; RPUSH & x y", "BRPOPLPUSH & @ 0", "BRPOPLPUSH & @ 0"},
        {"RPUSH @a 1 2 3; RPUSH @b 1 2", "LMOVE @a @b LEFT LEFT; RPUSH @a 4", "RPUSH @b 4"},
        {"SADD @ a b; SADD & x y", "SMOVE & @ x", "SMOVE & @ y"},
        {"SADD @ a b; SADD & x", "SMOVE & @ x", "SADD @ y"},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 3")), USUAL_ROUTES | USER_WITHOUT_WATCH, cases);
}

SCENARIO(budget_moves, a_whole_key_arrives_only_if_it_fits) {
    static const struct write_case cases[] = {
        {"RPUSH &a 1 2 3; RPUSH &b 1 2 3 4", "RENAME &a @", "RENAME &b @"},
        {"SADD &a 1 2 3; SADD &b 1 2 3 4", "RENAMENX &a @a", "RENAMENX &b @b"},
        {"HSET & a 1 b 2 c 3; EXPIRE & 100", "COPY & @; HSET & d 4", "COPY & @ REPLACE"},
        {"ZADD & 1 a 2 b 3 c", "COPY & @a DB 1; ZADD & 4 d", "COPY & @b DB 1"},
        {"RPUSH @ 1 2 3; SADD & x", "RENAME & @; SADD @ y z", "SADD @ more"},
        {"RPUSH @ a; RPUSH & 1 2 3", "RENAME & @", "RPUSH @ 4"},
        {"RPUSH @ a; RPUSH & 1 2 3", "COPY & @ REPLACE", "RPUSH @ 4"},
        {"RPUSH @ 1 2 3", "SELECT 1; RPUSH @ a; DEL @; SELECT 0; MOVE @ 1; SELECT 1", "RPUSH @ 4"},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 3")), USUAL_ROUTES, cases);
}

SCENARIO(budget_moves, a_key_that_is_over_cannot_spread) {
    static const struct write_case cases[] = {
        {"RPUSH @a 1 2 3 4", "", "COPY @a @b"},
        {"RPUSH @a 1 2 3 4", "", "RENAME @a @b"},
        {"RPUSH @ 1 2 3 4", "", "MOVE @ 1"},
        {"RPUSH @ 1 2 3 4; SELECT 1; SET @ taken; SELECT 0", "MOVE @ 1; COPY @ @ DB 1", ""},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 3")), EXISTING_KEY_ROUTES, cases);
}

SCENARIO(budget_moves, a_store_is_judged_by_its_result) {
    static const struct write_case cases[] = {
        {"SADD &a 1 2; SADD &b 2 3; SADD &c 4", "SUNIONSTORE @ &a &b", "SUNIONSTORE @ @ &c"},
        {"SADD &a 1 2 3 4 5; SADD &b 3 4 5 6", "SINTERSTORE @ &a &b", "SINTERSTORE @ &b &b"},
        {"SADD &a 1 2 3 4 5; SADD &b 4 5", "SDIFFSTORE @ &a &b", "SDIFFSTORE @ &a &none"},
        {"ZADD &a 1 a 2 b; ZADD &b 3 b 4 c; SADD &c d",
         "ZUNIONSTORE @ 2 &a &b WEIGHTS 2 3 AGGREGATE MAX", "ZUNIONSTORE @ 2 @ &c"},
        {"ZADD &a 1 a 2 b 3 c 4 d; SADD &b a b c z", "ZINTERSTORE @ 2 &a &b", "ZINTERSTORE @ 1 &a"},
        {"ZADD &a 1 a 2 b 3 c 4 d; ZADD &b 1 a", "ZDIFFSTORE @ 2 &a &b", "ZDIFFSTORE @ 1 &a"},
        {"ZADD & 1 a 2 b 3 c 4 d", "ZRANGESTORE @ & 0 9 BYSCORE LIMIT 1 3", "ZRANGESTORE @ & 0 -1"},
        {"RPUSH & 4 3 2 1", "SORT & LIMIT 0 3 STORE @", "SORT & STORE @"},
        {"RPUSH & 2 1", "SORT & STORE @ GET #", "SORT & STORE @ GET # GET #"},
        {PLACES, "GEOSEARCHSTORE @ & FROMMEMBER a BYRADIUS 5 km",
         "GEOSEARCHSTORE @ & FROMMEMBER a BYRADIUS 500 km STOREDIST"},
        {PLACES, "GEORADIUS & 1 1 5 km STORE @", "GEORADIUS & 1 1 500 km STOREDIST @"},
        {PLACES, "GEORADIUSBYMEMBER & a 500 km COUNT 3 STOREDIST @",
         "GEORADIUSBYMEMBER & a 500 km STORE @"},
        {"SADD @ a; EXPIRE @ 100; SADD & 1 2 3", "SUNIONSTORE @ &", "SADD @ 4"},
        {"RPUSH @ a b c", "SINTERSTORE @ &none; RPUSH @ 1 2 3", "RPUSH @ 4"},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 3")), USUAL_ROUTES, cases);
}

SCENARIO(budget_moves, a_string_arrives_only_if_it_fits) {
    const char *sources = text("SET &a %s; SET &b %s", filler('a', 32), filler('b', 33));
    const struct write_case cases[] = {
        {sources, "RENAME &a @", "RENAME &b @"},
        {sources, "COPY &a @a", "COPY &b @b"},
        {sources, "BITOP NOT @ &a", "BITOP AND @ &a &b"},
        {text("SET @ x; %s", sources), "BITOP OR @ @ &a", "APPEND @ x"},
        {"PFADD &a x; PFADD &b a b c d e f g h i j k l", "PFMERGE @ &a", "PFMERGE @ &b"},
    };
    RUN_CASES(rig_with_rules(RULE("max_bytes: 32")), USUAL_ROUTES, cases);
}

/* DUMP's reply, as a quoted word. */
static const char *dump_of_size(struct conn *direct, const struct collection *collection,
                                int size) {
    collection_fill(direct, collection, "model", size);
    const struct reply *dump = call(direct, "DUMP model");
    const char *word = "";
    for (size_t i = 0; i < dump->length; i++)
        word = text("%s\\x%02x", word, (unsigned char)dump->text[i]);
    EXPECT(direct, ":1", "DEL model");
    return text("\"%s\"", word);
}

SCENARIO(budget_moves, a_restore_is_judged_by_what_the_payload_holds) {
    struct rig rig = rig_with_rules(RULE("max_elements: 3"));
    struct write_case cases[COLLECTION_TYPES];
    FOR_EACH_COLLECTION(collection) {
        const char *fitting = dump_of_size(rig.direct, collection, 3);
        const char *too_big = dump_of_size(rig.direct, collection, 4);
        /* The second RESTORE is BUSYKEY, and the third has expired already. */
        cases[collection - collections] = (struct write_case){
            "",
            text("RESTORE @ 100000 %s; RESTORE @ 0 %s; RESTORE @gone 1 %s ABSTTL", fitting, too_big,
                 too_big),
            text("RESTORE @ 0 %s REPLACE", too_big)};
    }
    RUN_CASES(rig, USUAL_ROUTES, cases);
}

static void block_a_move(struct rig rig, const char *move) {
    post(rig.client, "%s", move);
    server_await_blocked(rig.redis, 1);
}

static const char *const blocking_moves[] = {"BLMOVE source k:a RIGHT LEFT 0",
                                             "BRPOPLPUSH source k:a 0"};

SCENARIO(budget_moves, a_blocked_move_is_refused_if_its_destination_fills_meanwhile) {
    struct rig rig = rig_with_rules(RULE("max_elements: 2"));
    struct conn *rival = conn_open(rig.proxy->port);
    for (size_t i = 0; i < COUNT_OF(blocking_moves); i++) {
        block_a_move(rig, blocking_moves[i]);
        EXPECT(rival, ":2", "RPUSH k:a a b");
        EXPECT(rival, ":3", "RPUSH source x y z");
        EXPECT_NEXT(rig.client, BIGKEY);
        EXPECT(rig.direct, "[x y z]", "LRANGE source 0 -1");
        EXPECT(rig.direct, "[a b]", "LRANGE k:a 0 -1");
        EXPECT(rival, ":2", "DEL source k:a");
    }
}

SCENARIO(budget_moves, a_blocked_move_succeeds_if_its_destination_drains_meanwhile) {
    struct rig rig = rig_with_rules(RULE("max_elements: 2"));
    for (size_t i = 0; i < COUNT_OF(blocking_moves); i++) {
        EXPECT(rig.client, ":2", "RPUSH k:a a b");
        block_a_move(rig, blocking_moves[i]);
        EXPECT(rig.direct, "b", "RPOP k:a");
        EXPECT(rig.direct, ":3", "RPUSH source x y z");
        EXPECT_NEXT(rig.client, "z");
        EXPECT(rig.direct, "[x y]", "LRANGE source 0 -1");
        EXPECT(rig.direct, "[z a]", "LRANGE k:a 0 -1");
        EXPECT(rig.direct, ":2", "DEL source k:a");
    }
}

SCENARIO(budget_moves, a_blocked_move_times_out_as_in_redis) {
    static const struct write_case cases[] = {
        {"RPUSH @ a b", "BLMOVE & @ LEFT LEFT 0.01; BRPOPLPUSH & @ 0.01", ""},
        {"RPUSH @ a b", "MULTI; BLMOVE & @ LEFT LEFT 0; EXEC", ""},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 2")), EXISTING_KEY_ROUTES, cases);
}

SCENARIO(budget_moves, one_element_wakes_one_of_many_blocked_moves) {
    enum { ROOM = 5 };
    struct rig rig = rig_with_rules(RULE("max_elements: 5"));
    struct crowd crowd = crowd_over(&rig.proxy, 1);
    for (int i = 0; i < CROWD_SIZE; i++)
        post(crowd.clients[i], "BLMOVE source k:a LEFT RIGHT 0");
    server_await_blocked(rig.redis, CROWD_SIZE);
    EXPECT(rig.direct, ":1", "RPUSH source job");
    WAIT_UNTIL(reply_is(call(rig.direct, "LLEN k:a"), ":1"));
    server_await_blocked(rig.redis, CROWD_SIZE - 1);

    collection_fill(rig.direct, &collections[LIST], "source", CROWD_SIZE - 1);
    int moved = 0;
    for (int i = 0; i < CROWD_SIZE; i++) {
        struct reply *reply = receive(crowd.clients[i]);
        if (reply->type == '$' && !reply->nil)
            moved++;
        else
            EXPECT_REPLY(reply, BIGKEY);
    }
    cr_assert_eq(moved, ROOM);
    EXPECT(rig.direct, text(":%d", ROOM), "LLEN k:a");
    EXPECT(rig.direct, text(":%d", CROWD_SIZE - ROOM), "LLEN source");
}
