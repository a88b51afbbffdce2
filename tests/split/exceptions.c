/* What does not work on a split key, and what a split rule does not split. */
#include "split/twin.h"

enum { SIZE = 20 };

#define BIGKEY "-BIGKEY *"

static const char *const exceptions[] = {
    "EVAL 'return 1' 1 k:hash",
    "EVAL 'return redis.call(\"SET\", KEYS[1], 1)' 2 out k:list",
    "EVAL_RO 'return 1' 1 k:string",
    "DUMP k:string",
    "DUMP k:zset",
    "SORT k:list ALPHA",
    "SORT k:set ALPHA STORE out",
    "SORT_RO k:zset ALPHA",
    "LCS k:string plain-string",
    "BITOP OR out plain-string k:string",
    "GEOSEARCH k:zset FROMLONLAT 0 0 BYRADIUS 1 km",
    "GEOSEARCHSTORE out k:zset FROMLONLAT 0 0 BYRADIUS 1 km",
    "GEORADIUS k:zset 0 0 1 km",
    "GEORADIUS_RO k:zset 0 0 1 km",
    "GEORADIUSBYMEMBER k:zset e1 1 km",
    "GEORADIUSBYMEMBER_RO k:zset e1 1 km",
    "HEXPIRE k:hash 1000 FIELDS 1 e1",
    "HPEXPIRE k:hash 1000000 FIELDS 1 e1",
    "HEXPIREAT k:hash 4000000000 FIELDS 1 e1",
    "HPEXPIREAT k:hash 4000000000000 FIELDS 1 e1",
    "HGETEX k:hash EX 1000 FIELDS 1 e1",
    "HSETEX k:hash EX 1000 FIELDS 1 e1 v",
    "ZUNION 2 plain-zset k:zset",
    "ZUNION 1 k:set",
    "ZINTER 2 k:zset plain-zset",
    "ZDIFF 2 k:zset plain-zset",
    "ZINTERCARD 1 k:zset",
    "ZUNIONSTORE out 1 k:zset",
    "ZINTERSTORE out 1 k:zset",
    "ZDIFFSTORE out 1 k:zset",
    "ZUNIONSTORE k:zset 1 plain-zset",
    "BITOP NOT k:string plain-string",
    "SORT plain-zset ALPHA STORE k:list",
    "MOVE k:set 1",
};

static const char *digest(const struct twin *twin) {
    return text("%s", EXPECT(twin->rig.redis->admin, "+*", "DEBUG DIGEST")->text);
}

/* Leaves out what the server lacks, and proves on the oracle that the rest is well formed. */
static void expect_exceptions(struct twin *twin, struct conn *client) {
    const char *before = digest(twin);
    for (size_t i = 0; i < COUNT_OF(exceptions); i++) {
        struct reply *plain = call(twin->oracle->admin, "%s", exceptions[i]);
        if (reply_is(plain, "-ERR unknown command*"))
            continue;
        REQUIRE(plain->type != '-', "%s: %s", exceptions[i], plain->text);
        if (!split_control_run())
            EXPECT(client, SPLITKEY, "%s", exceptions[i]);
    }
    EXPECT(twin->rig.redis->admin, text("+%s", before), "DEBUG DIGEST");
    FOR_EACH_KIND(kind) {
        EXPECT_HOLDS(client, kind, kind->key, SIZE);
    }
}

static struct twin *twin_with_split_keys(void) {
    struct twin *twin = twin_start(FOUR_ELEMENTS);
    twin_split_all(twin, SIZE);
    agree(twin, "SET plain-string v\nZADD plain-zset 1 e1");
    return twin;
}

SCENARIO(split_exceptions, get_splitkey_and_change_nothing) {
    struct twin *twin = twin_with_split_keys();
    expect_exceptions(twin, twin->rig.client);
}

SCENARIO(split_exceptions, get_splitkey_from_a_process_with_no_rules) {
    struct twin *twin = twin_with_split_keys();
    expect_exceptions(twin, conn_open(proxy_start(twin->rig.redis->port, "")->port));
}

SCENARIO(split_exceptions, include_hyperloglog_migrate_stored_scripts_and_functions) {
    skip_in_control_run();
    struct twin *twin = twin_with_split_keys();
    struct conn *client = twin->rig.client;
    EXPECT(client, SPLITKEY, "PFADD k:string a");
    EXPECT(client, SPLITKEY, "PFCOUNT k:string");
    EXPECT(client, SPLITKEY, "PFMERGE out k:string");
    EXPECT(client, SPLITKEY, "MIGRATE 127.0.0.1 %d k:list 1 1000", twin->oracle->port);
    EXPECT(client, SPLITKEY, "MIGRATE 127.0.0.1 %d '' 1 1000 KEYS plain-string k:list",
           twin->oracle->port);
    EXPECT(client, SPLITKEY, "EVALSHA %s 1 k:set", call(client, "SCRIPT LOAD 'return 1'")->text);
    if (server_has_command(twin->oracle, "fcall")) {
        EXPECT(client, "lib",
               "FUNCTION LOAD \"#!lua name=lib\\nredis.register_function('f', function() end)\"");
        EXPECT(client, SPLITKEY, "FCALL f 1 k:hash");
    }
    agree(twin, "KEYS *");
    FOR_EACH_KIND(kind) {
        agree_on_key(twin, kind->key);
    }
}

SCENARIO(split_exceptions, keep_their_place_in_a_pipeline_and_a_transaction) {
    skip_in_control_run();
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    const struct kind *list = &kinds[KIND_LIST];
    kind_split(&rig, list, "k:list", SIZE);
    queue(rig.client, "LLEN k:list");
    queue(rig.client, "SORT k:list ALPHA STORE out");
    queue(rig.client, "LINDEX k:list 7");
    EXPECT_NEXT(rig.client, ":20", SPLITKEY, "e7");
    queue(rig.client, "MULTI");
    queue(rig.client, "SORT k:list ALPHA STORE out");
    queue(rig.client, "EXEC");
    EXPECT_NEXT(rig.client, "+OK", "+QUEUED", "*" SPLITKEY);
    EXPECT(rig.client, ":0", "EXISTS out");
    EXPECT_HOLDS(rig.client, list, "k:list", SIZE);
}

SCENARIO(split_exceptions, a_key_that_one_has_named_grows_unsplit_and_is_reported) {
    static const char *const uses[KINDS] = {
        [KIND_STRING] = "BITOP NOT out k:string",
        [KIND_LIST] = "SORT k:list ALPHA",
        [KIND_SET] = "DUMP k:set",
        [KIND_HASH] = "EVAL 'return 1' 1 k:hash",
        [KIND_ZSET] = "ZUNION 1 k:zset",
    };
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    FOR_EACH_KIND(kind) {
        kind_fill(rig.client, kind, kind->key, 2);
        cr_assert_neq(call(rig.client, "%s", uses[kind - kinds])->type, '-');
        /* Another client, and so perhaps another thread. */
        EXPECT(conn_open(rig.proxy->port), ":*", "%s", kind_add(kind, kind->key, 2, SIZE - 2));
        EXPECT_HOLDS(rig.redis->admin, kind, kind->key, SIZE);
        cr_assert_neq(call(rig.client, "%s", uses[kind - kinds])->type, '-');
        WAIT_UNTIL(proxy_logged(rig.proxy, text("\"%s\"", kind->key)));
    }
    kind_split(&rig, &kinds[KIND_LIST], "k:unnamed", SIZE);
}

SCENARIO(split_exceptions, a_hyperloglog_grows_unsplit) {
    struct twin *twin = twin_start((struct split_rule){.bytes = 50});
    for (int i = 0; i < 100; i++)
        agree(twin, "PFADD k:visitors a%d b%d", i, i);
    agree(twin, "PFCOUNT k:visitors\nSTRLEN k:visitors");
    cr_assert_gt(EXPECT(twin->rig.redis->admin, ":*", "STRLEN k:visitors")->integer, 50);
}

SCENARIO(split_exceptions, stream_commands_do_not_see_the_head) {
    static const char *const commands[][2] = {
        {"XADD", "* f v"},
        {"XADD", "MAXLEN 0 * f v"},
        {"XLEN", ""},
        {"XRANGE", "- +"},
        {"XREVRANGE", "+ -"},
        {"XTRIM", "MAXLEN 0"},
        {"XDEL", "7000000000000000000-1"},
        {"XSETID", "8000000000000000000-0"},
        {"XREAD STREAMS", "0"},
        {"XREAD BLOCK 1 STREAMS", "$"},
        {"XGROUP CREATE", "g 0"},
        {"XREADGROUP GROUP g me STREAMS", ">"},
        {"XINFO STREAM", ""},
        {"XINFO GROUPS", ""},
        {"XACK", "g 1"},
        {"XPENDING", "g"},
        {"XCLAIM", "g me 0 1"},
        {"XAUTOCLAIM", "g me 0 0"},
    };
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    struct twin *twin = twin_beside(rig, proxy_start(rig.redis->port, ""));
    twin_split_all(twin, SIZE);
    FOR_EACH_KIND(kind) {
        twin->lane = (int)(kind - kinds) % LANES;
        for (size_t i = 0; i < COUNT_OF(commands); i++) {
            const char *command = text("%s %s %s", commands[i][0], kind->key, commands[i][1]);
            agree(twin, "%s\nMULTI\n%s\nEXEC", command, command);
        }
        agree_on_key(twin, kind->key);
    }
}

SCENARIO(split_exceptions, a_stream_is_refused_at_its_budget) {
    skip_in_control_run();
    struct split_rig rig = split_rig_start((struct split_rule){.elements = 4});
    for (int i = 1; i <= 4; i++)
        EXPECT(rig.client, text("%d-0", i), "XADD k:stream %d f v", i);
    EXPECT(rig.client, BIGKEY, "XADD k:stream 5 f v");
    EXPECT(rig.client, "5-0", "XADD k:stream MAXLEN 4 5 f v");
    EXPECT(rig.client, ":4", "XLEN k:stream");
    EXPECT(rig.client, "+stream", "TYPE k:stream");
    EXPECT_UNSPLIT(&rig, "k:stream");
}

SCENARIO(split_exceptions, a_large_element_is_refused_before_and_after_the_split) {
    static const char *const writes[KINDS] = {[KIND_LIST] = "RPUSH k:list small",
                                              [KIND_SET] = "SADD k:set small",
                                              [KIND_HASH] = "HSET k:hash small v large",
                                              [KIND_ZSET] = "ZADD k:zset 1 small 2"};
    skip_in_control_run();
    struct split_rig rig =
        split_rig_start((struct split_rule){.elements = 4, .more = "max_element_bytes: 10"});
    FOR_EACH_COLLECTION_KIND(kind) {
        kind_fill(rig.client, kind, kind->key, 4);
        EXPECT(rig.client, BIGKEY, "%s %s", writes[kind - kinds], filler('x', 11));
        EXPECT(rig.client, ":*", "%s", kind_add(kind, kind->key, 4, SIZE - 4));
        EXPECT_SPLIT(&rig, kind->key);
        EXPECT(rig.client, BIGKEY, "%s %s", writes[kind - kinds], filler('x', 11));
        EXPECT_HOLDS(rig.client, kind, kind->key, SIZE);
        EXPECT(rig.client, ":*", "%s %s", writes[kind - kinds], filler('x', 10));
    }
}

SCENARIO(split_exceptions, a_dry_run_never_splits) {
    struct split_rig rig = split_rig_on_server(server_start(""), FOUR_ELEMENTS, "dry_run: true\n");
    FOR_EACH_KIND(kind) {
        kind_fill(rig.client, kind, kind->key, SIZE);
        EXPECT_HOLDS(rig.redis->admin, kind, kind->key, SIZE);
    }
    WAIT_UNTIL(proxy_logged(rig.proxy, "\"k:string\""));
    cr_assert_eq(split_stored_keys(&rig), KINDS);
}

SCENARIO(split_exceptions, a_dry_run_still_serves_keys_that_are_split) {
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    struct conn *client = conn_open(split_rig_add_proxy(&rig, "dry_run: true\n")->port);
    FOR_EACH_KIND(kind) {
        kind_split(&rig, kind, kind->key, SIZE);
        EXPECT(client, ":*", "%s", kind_add(kind, kind->key, SIZE, SIZE));
        EXPECT_HOLDS(client, kind, kind->key, 2 * SIZE);
    }
    EXPECT_WITHIN_BUDGET(&rig);
}

SCENARIO(split_exceptions, the_newest_string_commands_that_the_manual_lists_are_refused) {
    static const char *const commands[] = {
        "INCREX k:string", "SET k:string v IFDEQ 0123456789abcdef", "SET k:string v IFNE w GET",
        "DELEX k:string IFDNE 0123456789abcdef"};
    skip_in_control_run();
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    if (!server_has_command(rig.redis, "increx"))
        cr_skip_test("needs INCREX");
    kind_split(&rig, &kinds[KIND_STRING], "k:string", 9);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        EXPECT(rig.client, SPLITKEY, "%s", commands[i]);
    EXPECT_HOLDS(rig.client, &kinds[KIND_STRING], "k:string", 9);
}
