/* Every command that grows a key in place takes it exactly to its budget, and no further. */
#include "budget/cases.h"

SCENARIO(budget_growth, the_last_element_is_accepted_and_the_next_is_not) {
    static const struct write_case cases[] = {
        {"RPUSH @ a b", "RPUSH @ c", "RPUSH @ d"},
        {"RPUSH @ a b", "rPush @ c", "rpush @ d"},
        {"RPUSH @ a b", "LPUSH @ c", "LPUSH @ d"},
        {"RPUSH @ a b", "RPUSHX @ c", "RPUSHX @ d"},
        {"RPUSH @ a b", "LPUSHX @ c", "LPUSHX @ d"},
        {"RPUSH @ a b", "LINSERT @ BEFORE b c", "LINSERT @ AFTER b d"},
        {"SADD @ a b", "SADD @ c", "SADD @ d"},
        {"SADD @ a b", "SADD @ a b c c c", "SADD @ a b d"},
        {"SADD @ 1 2", "SADD @ 01", "SADD @ 001"},
        {"HSET @ a 1 b 1", "HSET @ c 1", "HSET @ d 1"},
        {"HSET @ a 1 b 1", "HSET @ a 2 c 1 c 2", "HSET @ a 3 d 1"},
        {"HSET @ a 1 b 1", "HMSET @ c 1", "HMSET @ d a"},
        {"HSET @ a 1 b 1", "HSETNX @ c 1", "HSETNX @ d 1"},
        {"HSET @ a 1 b 1", "HINCRBY @ c 1", "HINCRBY @ d 0"},
        {"HSET @ a 1 b 1", "HINCRBYFLOAT @ c 1.5", "HINCRBYFLOAT @ d 1.5"},
        {"ZADD @ 1 a 2 b", "ZADD @ 3 c", "ZADD @ 4 d"},
        {"ZADD @ 1 a 2 b", "ZADD @ 3 c 4 c 5 a", "ZADD @ 6 a 7 d"},
        {"ZADD @ 1 a 2 b", "ZADD @ NX CH 3 c 9 a", "ZADD @ nx ch 4 d"},
        {"ZADD @ 1 a 2 b", "ZADD @ GT 3 c", "ZADD @ LT 4 d"},
        {"ZADD @ 1 a 2 b", "ZADD @ INCR 3 c", "ZADD @ INCR 4 d"},
        {"ZADD @ 1 a 2 b", "ZADD @ 3 NX", "ZADD @ 4 XX"},
        {"ZADD @ 1 a 2 b", "ZINCRBY @ 3 c", "ZINCRBY @ 0 d"},
        {"GEOADD @ 1 1 a 2 2 b", "GEOADD @ 3 3 c", "GEOADD @ 4 4 d"},
        {"GEOADD @ 1 1 a 2 2 b", "GEOADD @ NX CH 3 3 c 4 4 a", "GEOADD @ CH 4 4 d"},
        {"XADD @ 1 f v; XADD @ 2 f v", "XADD @ 3 a 1 b 2 c 3 d 4", "XADD @ * f v"},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 3")), USUAL_ROUTES | USER_WITHOUT_WATCH, cases);
}

SCENARIO(budget_growth, a_write_that_half_fits_writes_nothing) {
    static const struct write_case cases[] = {
        {"", "RPUSH @a 1 2 3", "RPUSH @b 1 2 3 4"},
        {"", "SADD @a 1 2 3", "SADD @b 1 2 3 4"},
        {"", "HSET @a 1 v 2 v 3 v", "HSET @b 1 v 2 v 3 v 4 v"},
        {"", "ZADD @a 1 a 2 b 3 c", "ZADD @b 1 a 2 b 3 c 4 d"},
        {"RPUSH @ a b", "", "LPUSH @ c d"},
        {"SADD @ a b", "", "SADD @ c d"},
        {"HSET @ a 1 b 1", "", "HSET @ a 2 c 1 d 1"},
        {"ZADD @ 1 a 2 b", "", "ZADD @ 9 a 3 c 4 d"},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 3")), USUAL_ROUTES | USER_WITHOUT_WATCH, cases);
}

SCENARIO(budget_growth, the_last_byte_of_a_string_is_accepted_and_the_next_is_not) {
    static const struct write_case cases[] = {
        {"", "SET @ 12345678", "SET @ 123456789"},
        {"SET @ a", "SET @ 12345678 XX GET EX 100", "SET @ 123456789 XX GET KEEPTTL"},
        {"", "SET @a 12345678 NX", "SET @b 123456789 NX"},
        {"", "SETNX @a 12345678", "SETNX @b 123456789"},
        {"", "SETEX @ 100 12345678", "SETEX @ 100 123456789"},
        {"", "PSETEX @ 100000 12345678", "PSETEX @ 100000 123456789"},
        {"SET @ a", "GETSET @ 12345678", "GETSET @ 123456789"},
        {"", "MSET @a 12345678 & 123456789", "MSET & x @a y @b 123456789"},
        {"", "MSET @ 123456789 @ last", "MSET @ first @ 123456789"},
        {"", "MSETNX @a 12345678 &a x", "MSETNX &b x @b 123456789"},
        {"SET @ 1234", "APPEND @ 5678", "APPEND @ 9"},
        {"", "APPEND @a 12345678", "APPEND @b 123456789"},
        {"SET @ 1234", "SETRANGE @ 2 345678", "SETRANGE @ 7 89"},
        {"", "SETRANGE @a 7 x", "SETRANGE @b 8 x"},
        {"SET @ a", "SETBIT @ 63 1", "SETBIT @ 64 0"},
        {"SET @ a", "BITFIELD @ SET u8 56 1", "BITFIELD @ SET u8 57 1"},
        {"SET @ a", "BITFIELD @ SET u16 #3 1", "BITFIELD @ SET u16 #4 1"},
        {"SET @ a", "BITFIELD @ GET u8 900 INCRBY i4 60 1", "BITFIELD @ SET u1 0 1 INCRBY i4 61 1"},
        {"SET @ 99999998", "INCR @", "INCR @"},
        {"SET @ -9999998", "DECR @", "DECR @"},
        {"SET @ 1", "INCRBY @ 99999998", "INCRBY @ 1"},
        {"SET @ 1", "DECRBY @ 10000000", "DECRBY @ 1"},
        {"SET @ 1", "INCRBYFLOAT @ 0.015625", "INCRBYFLOAT @ 9"},
    };
    RUN_CASES(rig_with_rules(RULE("max_bytes: 8")), USUAL_ROUTES | USER_WITHOUT_WATCH, cases);
}

SCENARIO(budget_growth, a_far_offset_is_refused_before_redis_allocates_it) {
    struct rig rig = rig_with_rules(RULE("max_bytes: 1KiB"));
    EXPECT(rig.client, BIGKEY, "SETRANGE k:a 500000000 x");
    EXPECT(rig.client, BIGKEY, "SETBIT k:a 4000000000 1");
    EXPECT(rig.client, BIGKEY, "BITFIELD k:a SET i64 #60000000 1");
    cr_assert_lt(info_number(rig.direct, "memory", "used_memory_peak"), 50000000);
}

/* Only Redis knows what one more element does to the length, so the oracle shows each step. */
SCENARIO(budget_growth, a_hyperloglog_is_held_to_its_length) {
    enum { LIMIT = 64 };
    struct rig rig = rig_with_rules(RULE("max_bytes: 64"));
    int refusals = 0;
    for (int i = 0; i < 40; i++) {
        call(rig.direct, "DEL trial");
        call(rig.direct, "COPY k:visitors trial");
        long long changed = EXPECT(rig.direct, ":*", "PFADD trial v%d", i)->integer;
        bool fits = call(rig.direct, "STRLEN trial")->integer <= LIMIT;
        EXPECT(rig.client, fits ? text(":%lld", changed) : BIGKEY, "PFADD k:visitors v%d", i);
        cr_assert_leq(call(rig.direct, "STRLEN k:visitors")->integer, LIMIT);
        refusals += !fits;
    }
    cr_assert_gt(refusals, 0);
    EXPECT(rig.client, ":0", "PFADD k:visitors v0");
    EXPECT(rig.direct, ":2", "DBSIZE");
}

SCENARIO(budget_growth, hsetex_counts_new_fields) {
    static const struct write_case cases[] = {
        {"HSET @ a 1 b 1", "HSETEX @ FIELDS 2 a 2 c 1", "HSETEX @ EX 100 FIELDS 1 d 1"},
        {"HSET @ a 1 b 1 c 1", "HSETEX @ FXX FIELDS 1 d 1", "HSETEX @ FNX FIELDS 1 d 1"},
        {"HSET @ a 1 b 1 c 1", "HSETEX @ FNX FIELDS 2 a 1 d 1", ""},
    };
    RUN_CASES(rig_that_knows("hsetex", RULE("max_elements: 3")), USUAL_ROUTES, cases);
}

SCENARIO(budget_growth, msetex_counts_every_value) {
    static const struct write_case cases[] = {
        {"", "MSETEX 2 @a 12345678 & 123456789 EX 100", "MSETEX 2 @a x @b 123456789 EX 100"},
    };
    RUN_CASES(rig_that_knows("msetex", RULE("max_bytes: 8")), USUAL_ROUTES, cases);
}

SCENARIO(budget_growth, an_unknown_growing_command_is_refused_on_a_full_key) {
    const char *module = text("%s/push.so", temp_folder());
    const char *source =
        text("%.*s/module/push.c", (int)(strrchr(__FILE__, '/') - __FILE__), __FILE__);
    const char *compile[] = {"cc", "-shared", "-fPIC", "-o", module, source, NULL};
    const char *output = NULL;
    REQUIRE(process_run(compile, &output) == 0, "cannot build the module: %s", output);

    struct server *redis = server_start(text("loadmodule %s", module));
    struct conn *client = conn_open(proxy_start(redis->port, RULE("max_elements: 3"))->port);
    EXPECT(client, ":1", "RPUSH k:a a");
    EXPECT(client, ":2", "TEST.PUSH k:a b");
    EXPECT(client, ":3", "TEST.PUSH k:a c");
    EXPECT(client, BIGKEY, "RPUSH k:a d");
    EXPECT(client, BIGKEY, "TEST.PUSH k:a d");
    EXPECT(redis->admin, "a", "LPOP k:a");
    EXPECT(client, ":3", "TEST.PUSH k:a d");
}

SCENARIO(budget_growth, one_element_field_or_value_has_a_limit_of_its_own) {
    static const struct write_case cases[] = {
        {"", "RPUSH @ 1234 1234", "RPUSH @ a 12345"},
        {"RPUSH @ a", "LPUSHX @ 1234", "LPUSHX @ 12345"},
        {"RPUSH @ a", "LINSERT @ BEFORE a 1234", "LINSERT @ BEFORE a 12345"},
        {"RPUSH @ a", "LSET @ 0 1234", "LSET @ 0 12345"},
        {"", "SADD @ 1234", "SADD @ a 12345"},
        {"", "HSET @ 1234 1234", "HSET @ 12345 v"},
        {"HSET @ f v", "HSET @ f 1234", "HSET @ g v f 12345"},
        {"", "HSETNX @ 1234 1234", "HSETNX @ f 12345"},
        {"", "HINCRBY @ 1234 1", "HINCRBY @ 12345 1"},
        {"", "ZADD @ 1234567.5 1234", "ZADD @ 1 12345"},
        {"", "ZINCRBY @ 1234567 1234", "ZINCRBY @ 1 12345"},
        {"", "GEOADD @ 13.361389 38.115556 1234", "GEOADD @ 1 1 12345"},
        {"", "XADD @ MAXLEN 100000 1234567-1 1234 1234", "XADD @ * f 12345"},
        {"", "", "XADD @ * 12345 v"},
        {"SADD & 1234 12345", "SMOVE & @ 1234", "SMOVE & @ 12345"},
        {"RPUSH & 1234 12345", "LMOVE & @ LEFT LEFT", "LMOVE & @ LEFT LEFT"},
        {"SADD @ a", "SREM @ 12345; SISMEMBER @ 12345", ""},
        {"", "MULTI; RPUSH @ 1234; EXEC", "MULTI; SET & x; RPUSH @ 12345; EXEC"},
    };
    RUN_CASES(rig_with_rules(RULE("max_element_bytes: 4")), USUAL_ROUTES, cases);
}

/* Redis reads an option only up to a NUL, and takes a number of any length. */
SCENARIO(budget_growth, odd_spellings_that_redis_accepts_are_counted) {
    const struct write_case cases[] = {
        {"ZADD @ 1 a 2 b", "ZADD @ \"ch\\x00\" 3 c", "ZADD @ \"ch\\x00x\" 4 d"},
        {"RPUSH & 1 2 3 4", "", "SORT & \"store\\x00\" @"},
        {"RPUSH @ a b c", "", "LINSERT @ \"before\\x00\" a d"},
        {"ZADD @ 1 a 2 b 3 c", "", text("ZADD @ 0.%s d", filler('1', 6000))},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 3")), USUAL_ROUTES, cases);
}
