/* Commands whose size, timing or neighbours in a pipeline take them off the common path. */
#include "faults/faults.h"
#include "split/twin.h"

#define RULE ((struct split_rule){.elements = 8, .bytes = 1000})

enum { STAGED_BYTES = 70000 };

SCENARIO(split_corners, memory_usage_counts_pages_that_the_same_step_has_made) {
    static const char *const policies[] = {"allkeys-lru", "noeviction"};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        struct split_rig rig = split_rig_on_server(
            server_start(text("maxmemory 1gb\nmaxmemory-policy %s\n", policies[i])), RULE, "");
        FOR_EACH_KIND(kind) {
            kind_split(&rig, kind, kind->key, 20);
            queue(rig.client, "%s", kind_add(kind, kind->key, 20, 300));
            queue(rig.client, "MEMORY USAGE %s", kind->key);
            EXPECT_NEXT(rig.client, ":*", ":*");
            EXPECT_HOLDS(rig.client, kind, kind->key, 320);
        }
        queue(rig.client, "MULTI");
        queue(rig.client, "SET k:new %s", filler('x', STAGED_BYTES));
        queue(rig.client, "MEMORY USAGE k:new");
        queue(rig.client, "STRLEN k:new");
        queue(rig.client, "EXEC");
        EXPECT_NEXT(rig.client, "+OK", "+QUEUED", "+QUEUED", "+QUEUED", "[+OK :* :70000]");
    }
}

/* Lua cannot pass so many arguments to one command. */
enum { MANY = 7100 };

SCENARIO(split_corners, thousands_of_members_with_repeats_make_a_new_key) {
    struct twin *twin = twin_start((struct split_rule){.elements = 1000});
    FOR_EACH_COLLECTION_KIND(kind) {
        const char *rest = kind_add(kind, "", 15, kind < &kinds[KIND_HASH] ? MANY : MANY / 2);
        agree(twin, "%s%s", kind_add(kind, kind->key, 0, 16), strchr(rest, ' '));
        agree_on_key(twin, kind->key);
    }
    cr_assert_lt(server_calls(twin->rig.redis, "sadd"), MANY / 10);
}

SCENARIO(split_corners, a_bad_argument_after_thousands_gets_the_error_of_redis) {
    struct twin *twin = twin_start(RULE);
    for (int is_split = 0; is_split <= 1; is_split++) {
        agree(twin, "%s bad member", kind_add(&kinds[KIND_ZSET], "k:zset", 0, MANY / 2));
        agree(twin, "%s odd", kind_add(&kinds[KIND_HASH], "k:hash", 0, MANY / 2));
        agree_on_key(twin, "k:zset");
        agree_on_key(twin, "k:hash");
        twin_split_all(twin, 20);
    }
}

SCENARIO(split_corners, a_wide_bitfield_reads_what_it_has_just_added_to_a_plain_key) {
    struct twin *twin = twin_start(RULE);
    agree(twin, "BITFIELD k:a INCRBY i64 0 1 INCRBY i64 0 1 GET i64 0\nGET k:a");
    agree(twin, "SET k:b ab\nBITFIELD k:b SET u8 16 65 SET i64 8 7 GET u16 0 INCRBY u8 64 1");
    agree(twin, "BITFIELD k:b SET i64 20000 -1 GET i64 20004 INCRBY u63 20001 -5\nGET k:b");
}

SCENARIO(split_corners, a_long_value_whose_deadline_has_passed_is_not_stored) {
    struct twin *twin = twin_start(RULE);
    static const size_t lengths[] = {5000, STAGED_BYTES};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        const char *value = filler('x', lengths[i]);
        agree(twin, "SET k:a %s EXAT 1000\nEXISTS k:a", value);
        agree(twin, "SET k:a %s\nSET k:a %s PXAT 1 GET\nEXISTS k:a", value, value);
        agree(twin, "SET k:a %s\nGETEX k:a PXAT 1\nEXISTS k:a", value);
    }
    WAIT_UNTIL(split_pieces(&twin->rig, "k:a")->count == 0);
}

SCENARIO(split_corners, a_key_that_expires_while_it_is_split_leaves_no_stream) {
    enum { KEYS = 200 };
    struct split_rig rig = split_rig_start(RULE);
    const char *value = filler('x', 5000);
    for (int i = 0; i < KEYS; i++)
        EXPECT_OK(rig.client, "SET k:%d %s PX 1", i, value);
    sleep_ms(5);
    for (int i = 0; i < KEYS; i++)
        EXPECT(rig.redis->admin, "+none", "TYPE k:%d", i);
}

SCENARIO(split_corners, a_hash_whose_fields_expire_stays_whole) {
    struct split_rig rig = split_rig_start(RULE);
    if (!server_has_command(rig.redis, "hpexpire"))
        cr_skip_test("this server has no TTLs for fields");
    static const int sizes[] = {8, 600};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const char *key = text("k:%zu", i);
        kind_fill(rig.redis->admin, &kinds[KIND_HASH], key, sizes[i]);
        EXPECT(rig.redis->admin, "[:1]", "HEXPIREAT %s 4100000000 FIELDS 1 e7", key);
        EXPECT(rig.client, ":1", "HSET %s new value", key);
        EXPECT_UNSPLIT(&rig, key);
        EXPECT(rig.client, "[:4100000000]", "HEXPIRETIME %s FIELDS 1 e7", key);
    }
    kind_split(&rig, &kinds[KIND_HASH], "k:lasting", 20);
}

SCENARIO(split_corners, a_write_that_depends_on_a_split_value_compares_all_of_it) {
    struct twin *twin = twin_start(RULE);
    if (!reply_is(call(twin->oracle->admin, "SET absent a IFEQ b"), "(nil)"))
        cr_skip_test("this server has no SET ... IFEQ");
    const char *value = filler('x', 5000);
    agree(twin, "SET k:a %s\nSET k:a new IFEQ %.4999sy\nSTRLEN k:a", value, value);
    agree(twin, "SET k:a new IFEQ %s\nGET k:a", value);
    EXPECT_NO_PIECES(&twin->rig);
}

SCENARIO(split_corners, large_picks_and_appends_take_several_steps) {
    enum { SIZE = 6000 };
    struct twin *twin = twin_start((struct split_rule){.elements = 500, .bytes = 64 * KIB});
    struct server *redis = twin->rig.redis;
    twin_split(twin, &kinds[KIND_SET], "k:set", SIZE);
    twin_split(twin, &kinds[KIND_STRING], "k:string", 1000);
    agree(twin, "SRANDMEMBER k:set 5000\nSRANDMEMBER k:set -5000");
    /* Each may have been tried on the head first. */
    cr_assert_leq(server_calls(redis, "srandmember"), 2);
    /* The slow log shows 128 bytes of an argument, and counts the rest. */
    EXPECT_OK(redis->admin, "CONFIG SET slowlog-log-slower-than 0");
    agree(twin, "APPEND k:string %s", filler('x', MIB));
    bool had_one_step = reply_is(call(redis->admin, "SLOWLOG GET 128"), "*(1048448 more bytes)*");
    cr_assert_eq(had_one_step, split_control_run());
    agree_on_key(twin, "k:string");
}

SCENARIO(split_corners, a_waiting_client_is_served_between_the_commands_of_a_pipeline) {
    static const char *const cases[][5] = {
        {"BLPOP k:q 0", "RPUSH k:q a", "LPOP k:q", "[k:q a]", "(nil)"},
        {"BLPOP k:q 0", "RPUSH k:q a", "DEL k:q", "[k:q a]", ":0"},
        {"BZPOPMIN k:q 0", "ZADD k:q 1 a", "ZREM k:q a", "[k:q a 1]", ":0"},
    };
    struct split_rig rig = split_rig_start(RULE);
    struct conn *waiter = conn_open(rig.proxy->port);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        post(waiter, "%s", cases[i][0]);
        server_await_blocked(rig.redis, 1);
        queue(rig.client, "%s", cases[i][1]);
        queue(rig.client, "%s", cases[i][2]);
        EXPECT_NEXT(rig.client, ":1", cases[i][4]);
        EXPECT_NEXT(waiter, cases[i][3]);
    }
}

SCENARIO(split_corners, a_transaction_follows_a_split_key_to_a_name_with_no_rule) {
    struct twin *twin = twin_start(RULE);
    twin_split_all(twin, 20);
    FOR_EACH_KIND(kind) {
        const char *type = kind->type;
        agree(twin, "MULTI\n%s %s a-%s\n%s a-%s\nRENAME a-%s b-%s\n%s\n%sEXEC",
              kind == &kinds[KIND_SET] ? "COPY" : "RENAME", kind->key, type, kind->size_command,
              type, type, type, kind_add(kind, text("b-%s", type), 20, 1),
              kind == &kinds[KIND_HASH] ? "PING\n" : "");
        agree_on_key(twin, text("b-%s", type));
        agree(twin, "DEL %s b-%s", kind->key, type);
    }
    EXPECT_NO_PIECES(&twin->rig);
}

SCENARIO(split_corners, select_in_a_transaction_does_not_let_a_head_leave_its_pieces) {
    skip_in_control_run();
    struct split_rig rig = split_rig_start(RULE);
    struct conn *owner = conn_open(rig.proxy->port);
    EXPECT_OK(owner, "SELECT 1");
    kind_fill(owner, &kinds[KIND_LIST], "k:a", 20);
    static const char *const commands[] = {"MOVE k:a 2", "DUMP k:a", "EVAL 'return 1' 1 k:a"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        EXPECT_OK(rig.client, "SELECT 0");
        queue(rig.client, "MULTI");
        queue(rig.client, "SELECT 1");
        queue(rig.client, "%s", commands[i]);
        queue(rig.client, "EXEC");
        EXPECT_NEXT(rig.client, "+OK", "+QUEUED", "+QUEUED", "*-SPLITKEY *");
        EXPECT_HOLDS(owner, &kinds[KIND_LIST], "k:a", 20);
    }
}
