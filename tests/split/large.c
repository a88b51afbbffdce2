/* Keys so large that their commands take several steps, or must touch only a few of their pieces.
 */
#include "split/twin.h"

enum { LARGE = 50000, FEWEST_STEPS = 2 };

#define LARGE_PIECES ((struct split_rule){.elements = 1000})

static long long scripts_run(const struct twin *twin) {
    return server_calls(twin->rig.redis, "eval") + server_calls(twin->rig.redis, "evalsha");
}

/* The key is read whole: one script lists its pieces, and another checks what was fetched. */
static struct twin *twin_with_large(const struct kind *kind, struct split_rule rule) {
    struct twin *twin = twin_start(rule);
    twin_split(twin, kind, "k:a", LARGE);
    long long before = scripts_run(twin);
    agree(twin, "%s", kind_read(kind, "k:a"));
    cr_assert(split_control_run() || scripts_run(twin) - before >= FEWEST_STEPS);
    return twin;
}

static void finish(struct twin *twin) {
    twin->lane = 1;
    agree_on_key(twin, "k:a");
    agree_on_key(twin, "k:b");
    EXPECT_WITHIN_BUDGET(&twin->rig);
    agree(twin, "DEL k:a k:b k:c");
    EXPECT_NO_PIECES(&twin->rig);
}

SCENARIO(split_large, a_string) {
    struct twin *twin = twin_with_large(&kinds[KIND_STRING], (struct split_rule){.bytes = 65536});
    agree(twin,
          "COPY k:a k:b\nBITCOUNT k:b\nSETRANGE k:b 1000000 %s\nGETRANGE k:b 999 -3000000\n"
          "SETBIT k:c 40000000 1\nBITPOS k:c 1\nBITPOS k:c 0 -1\nBITCOUNT k:c 1 -1\n"
          "GETSET k:a %s",
          filler('r', 300000), filler('s', 2000000));
    finish(twin);
}

SCENARIO(split_large, a_list) {
    struct twin *twin = twin_with_large(&kinds[KIND_LIST], LARGE_PIECES);
    for (int i = 1; i < LARGE; i += 2499)
        agree(twin, "LSET k:a %d twin", i);
    agree(twin, "LPOS k:a e49990\nLPOS k:a absent\nLPOS k:a twin COUNT 0\nLPOS k:a twin RANK -15\n"
                "LPOS k:a twin RANK 3 COUNT 0 MAXLEN 40000\nLINSERT k:a AFTER e49000 new\n"
                "LINSERT k:a BEFORE absent new\nCOPY k:a k:b\nLREM k:a -12 twin\nLREM k:b 0 twin\n"
                "LRANGE k:a 12345 -23456\nLPOP k:a 21000\nRPOP k:a 21000\nLTRIM k:b 22222 -22222\n"
                "RENAME k:b k:c\nCOPY k:c k:b");
    finish(twin);
}

SCENARIO(split_large, sets) {
    const struct kind *set = &kinds[KIND_SET];
    struct twin *twin = twin_with_large(set, LARGE_PIECES);
    agree(twin, "%s\nSADD k:c e5 e49999 other", kind_add(set, "k:b", LARGE - 6000, 12000));
    agree(twin, "SINTER k:a k:b\nSDIFF k:b k:a\nSINTER k:a k:c\nSDIFF k:c k:a k:b\n"
                "SUNIONSTORE k:c k:a k:b\nSISMEMBER k:c e55999\nSDIFFSTORE k:b k:c k:a\n"
                "SRANDMEMBER k:a 12000\nSPOP k:a 30000");
    if (server_has_command(twin->oracle, "sintercard"))
        agree(twin, "SINTERCARD 2 k:a k:c\nSINTERCARD 2 k:a k:c LIMIT 15000");
    agree(twin, "SINTERSTORE k:a k:a k:c");
    finish(twin);
}

SCENARIO(split_large, a_hash) {
    const struct kind *hash = &kinds[KIND_HASH];
    struct twin *twin = twin_with_large(hash, LARGE_PIECES);
    agree(twin, "HVALS k:a\nCOPY k:a k:b\n%s\n%s\nHRANDFIELD k:a -12000 WITHVALUES",
          kind_remove(hash, "k:a", 0, 40000), kind_add(hash, "k:a", 35000, 10000));
    finish(twin);
}

SCENARIO(split_large, a_sorted_set) {
    struct twin *twin = twin_with_large(&kinds[KIND_ZSET], LARGE_PIECES);
    agree(twin, "ZREVRANGEBYSCORE k:a +inf (100 LIMIT 20000 12000\nCOPY k:a k:b\n"
                "ZRANGESTORE k:c k:a 1000 13000\nZRANK k:c e12999\n"
                "ZREMRANGEBYSCORE k:a 5000 (35000\nZSCORE k:a e20000\nZADD k:a NX 1 e20001\n"
                "ZREM k:a e20002\nZCARD k:a\nZRANK k:a e35000\nZPOPMAX k:a 12000\n"
                "ZREMRANGEBYRANK k:b 100 -101\nZMSCORE k:b e99 e100 e49899 e49900\n"
                "ZSCAN k:b 0 COUNT 100000");
    twin->lane = 1;
    agree_on_key(twin, "k:a");
    agree_on_key(twin, "k:b");
    agree(twin, "ZPOPMIN k:c 11000");
    finish(twin);
}

SCENARIO(split_large, many_members_with_one_score) {
    enum { MEMBERS = 20000, BATCH = 1000 };
    struct twin *twin = twin_start((struct split_rule){.elements = 100});
    for (int first = 0; first < MEMBERS; first += BATCH) {
        struct bytes members = {0};
        for (int i = first; i < first + BATCH; i++)
            bytes_printf(&members, " 7 e%d", i * 7919 % MEMBERS);
        agree(twin, "ZADD k:a%s", members.data);
        bytes_free(&members);
    }
    EXPECT_PIECES(&twin->rig, "k:a", MEMBERS / 100);
    EXPECT_WITHIN_BUDGET(&twin->rig);
    agree(twin, "ZRANK k:a e12345\nZREVRANK k:a e2\nZCOUNT k:a 7 7\nZCOUNT k:a (7 8\n"
                "ZLEXCOUNT k:a [e15 (e7\nZRANGE k:a 7 7 BYSCORE REV LIMIT 9000 150\n"
                "ZRANGESTORE k:b k:a [e3 (e31 BYLEX\nZREMRANGEBYLEX k:a (e10 [e8\n"
                "ZADD k:a 7 e5000\nZRANK k:a e5000\nZINCRBY k:a 1 e9");
    finish(twin);
}

SCENARIO(split_large, a_key_that_was_already_huge_is_adopted_while_in_use) {
    enum { SIZE = 8000 };
    struct twin *twin = twin_start((struct split_rule){.elements = 100, .bytes = 20000});
    FOR_EACH_KIND(kind) {
        kind_fill(twin->rig.redis->admin, kind, kind->key, SIZE);
        kind_fill(twin->oracle->admin, kind, kind->key, SIZE);
        EXPECT(twin->rig.redis->admin, ":1", "EXPIRE %s 5000", kind->key);
        EXPECT(twin->oracle->admin, ":1", "EXPIRE %s 5000", kind->key);
        for (int i = 0; i < 10; i++) {
            agree(twin, "%s\n%s %s", kind_add(kind, kind->key, SIZE - 5 * i, 10),
                  kind->size_command, kind->key);
            if (kind != &kinds[KIND_STRING])
                agree(twin, "%s", kind_remove(kind, kind->key, 700 * i, 5));
        }
        agree_on_key(twin, kind->key);
    }
    WAIT_UNTIL(!split_over_budget(&twin->rig, 256));
    FOR_EACH_KIND(kind) {
        EXPECT_PIECES(&twin->rig, kind->key, 40);
        agree_on_key(twin, kind->key);
    }
}

/* How many of the commands that Redis runs for this one name a piece. */
static int pieces_named(struct twin *twin, const char *command) {
    struct conn *monitor = conn_open(twin->rig.redis->port);
    EXPECT_OK(monitor, "MONITOR");
    agree(twin, "%s", command);
    EXPECT(twin->rig.redis->admin, "the-end", "ECHO the-end");
    int named = 0;
    bool is_sweep = false;
    for (const char *line; !strstr(line = receive(monitor)->text, "the-end");) {
        /* A script's own commands follow its line. */
        if (!strstr(line, " lua] "))
            is_sweep = strstr(line, "collect") || strstr(line, "] \"SCAN\"");
        for (; !is_sweep && (line = strstr(line, PIECE_MARK)); line++)
            named++;
    }
    conn_close(monitor);
    return named;
}

SCENARIO(split_large, a_small_command_touches_few_pieces) {
    enum { SIZE = 4000, MOST_NAMED = 100 };
    static const char *const commands[] = {
        "GETRANGE k:string 200000 200500",
        "SETRANGE k:string 200399 xx",
        "APPEND k:string x",
        "STRLEN k:string",
        "SETBIT k:string 1600000 1",
        "BITCOUNT k:string 200000 200500",
        "LRANGE k:list 2000 2009",
        "LINDEX k:list -2000",
        "LSET k:list 2000 x",
        "LPUSH k:list x",
        "RPOP k:list",
        "LTRIM k:list 1 -2",
        "LPOS k:list e3",
        "SISMEMBER k:set e2000",
        "SPOP k:set",
        "SSCAN k:set 0",
        "HGET k:hash e2000",
        "HSET k:hash new v",
        "HRANDFIELD k:hash",
        "ZRANK k:zset e2000",
        "ZADD k:zset 3000.5 e1000",
        "ZCOUNT k:zset 100 3900",
        "ZRANGE k:zset 0 9 REV",
        "ZRANGE k:zset 0 +inf BYSCORE LIMIT 2000 5",
        "ZPOPMIN k:zset",
        "TYPE k:hash",
    };
    struct twin *twin = twin_start((struct split_rule){.elements = 8, .bytes = 800});
    twin_split_all(twin, SIZE);
    FOR_EACH_KIND(kind) {
        EXPECT_PIECES(&twin->rig, kind->key, SIZE / 8);
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        int named = pieces_named(twin, commands[i]);
        REQUIRE(named <= MOST_NAMED, "%s names pieces %d times", commands[i], named);
    }
    agree(twin, "EXPIRE k:list 1000");
    cr_assert_leq(pieces_named(twin, "EXPIRE k:list 1001"), MOST_NAMED);
}
