/* What does not grow a key works however full it is, and a key that has shrunk takes writes. */
#include "budget/cases.h"

/* Every key here holds three elements. */
static const struct write_case harmless_to_collections[] = {
    {"RPUSH @ a b c", "LRANGE @ 0 -1; LSET @ 0 z; EXPIRE @ 100", "RPUSH @ d"},
    {"RPUSH @ a b c", "LINSERT @ BEFORE absent x", "LINSERT @ BEFORE a x"},
    {"RPUSH @ a b c", "LMOVE @ @ LEFT RIGHT; RPOPLPUSH @ @; BLMOVE @ @ LEFT RIGHT 1", ""},
    {"RPUSH @ a b c", "LMOVE & @ LEFT RIGHT; RPOPLPUSH & @", ""},
    {"RPUSH @ a b c", "LPOP @; LREM @ 0 b; LTRIM @ 1 0", ""},
    {"RPUSH @ a b c", "LMOVE @ & LEFT LEFT; RENAME @ &moved", ""},
    {"RPUSH @ a b c", "RENAME @ @", ""},
    {"RPUSH @ a b c", "SET @ 'a string has no elements'", ""},
    {"RPUSH @ a b c; RPUSH & 1 2 3 4", "RENAMENX & @; COPY & @", ""},
    {"", "RPUSHX @ a b c d e; LPUSHX @ a b c d e", ""},
    {"SADD @ a b c", "SADD @ a; SADD @ c b a a", "SADD @ a d"},
    {"SADD @ a b c; SADD & a z", "SMOVE & @ a; SMOVE & @ absent; SMOVE @ @ b", "SMOVE & @ z"},
    {"SADD @ a b c; SADD & a", "SUNIONSTORE @ @ &; SDIFFSTORE @ @ &", ""},
    {"HSET @ a 1 b 2 c 3", "HSET @ a longer b 5; HMSET @ c 6; HSETNX @ a 7", "HSETNX @ d 1"},
    {"HSET @ a 1 b 2 c 3", "HINCRBY @ a 10; HINCRBYFLOAT @ b 0.5; HDEL @ c", ""},
    {"ZADD @ 1 a 2 b 3 c", "ZADD @ 9 a 8 b; ZINCRBY @ 1 c; ZADD @ INCR 1 a", "ZADD @ 1 d"},
    {"ZADD @ 1 a 2 b 3 c", "ZADD @ XX 1 d 2 e 7 a; ZADD @ XX INCR 1 d; ZADD @ NX 5 b", ""},
    {"GEOADD @ 1 1 a 2 2 b 3 3 c", "GEOADD @ 4 4 a; GEOADD @ XX 5 5 d", "GEOADD @ 5 5 d"},
    {"XADD @ 1 f v; XADD @ 2 f v; XADD @ 3 f v",
     "XGROUP CREATE @ g 0; XREADGROUP GROUP g me STREAMS @ >; XACK @ g 1; XDEL @ 1", ""},
    {"XADD @ 1 f v; XADD @ 2 f v; XADD @ 3 f v", "XADD @ MAXLEN 3 4 f v", "XADD @ 5 f v"},
};

/* Every key here holds eight bytes. */
static const struct write_case harmless_to_strings[] = {
    {"SET @ 12345678", "GET @; SET @ abcdefgh; GETSET @ ABCDEFGH", "SET @ 123456789"},
    {"SET @ 12345678", "SET @ 1234567; SETEX @ 100 123456; MSET @ 12345 & x", "SET @ 123456789"},
    {"SET @ 12345678", "SET @ 1234567890 NX; SETNX @ 1234567890; MSETNX @ 1234567890 & x", ""},
    {"SET & taken", "SET @ 1234567890 XX; MSETNX @ 1234567890 & x", ""},
    {"SET @ 12345678", "APPEND @ ''; SETRANGE @ 4 abcd; SETRANGE @ 900 ''", "APPEND @ 9"},
    {"SET @ 12345678", "SETBIT @ 63 1; BITFIELD @ SET u8 56 1 GET u8 900", "SETBIT @ 64 1"},
    {"SET @ 12345678", "INCR @; DECRBY @ 12345670", ""},
    {"SET @ 12345678", "BITOP NOT @ @; GETDEL @", ""},
};

SCENARIO(budget_fits, full_collections_take_what_does_not_grow_them) {
    RUN_CASES(rig_with_rules(RULE("max_elements: 3")), USUAL_ROUTES, harmless_to_collections);
}

SCENARIO(budget_fits, collections_that_are_over_take_what_does_not_grow_them) {
    RUN_CASES(rig_with_rules(RULE("max_elements: 2")), EXISTING_KEY_ROUTES,
              harmless_to_collections);
}

SCENARIO(budget_fits, full_strings_take_what_does_not_grow_them) {
    RUN_CASES(rig_with_rules(RULE("max_bytes: 8")), USUAL_ROUTES, harmless_to_strings);
}

SCENARIO(budget_fits, strings_that_are_over_take_what_does_not_grow_them) {
    RUN_CASES(rig_with_rules(RULE("max_bytes: 4")), EXISTING_KEY_ROUTES, harmless_to_strings);
}

static void fill_to_refusal(struct rig rig, const struct collection *collection, const char *key,
                            int room) {
    collection_fill(rig.client, collection, key, room);
    EXPECT_REPLY(collection_add(rig.client, collection, key), BIGKEY);
}

SCENARIO(budget_fits, a_key_removed_behind_keycaps_back_takes_writes_at_once) {
    struct rig rig = rig_with_rules(RULE("max_elements: 5"));
    FOR_EACH_COLLECTION(collection) {
        const char *key = text("k:%s", collection->type);
        const char *removals[] = {text("DEL %s", key), text("RENAME %s elsewhere", key),
                                  text("PEXPIRE %s 1", key), "FLUSHALL"};
        fill_to_refusal(rig, collection, key, 5);
        for (size_t i = 0; i < COUNT_OF(removals); i++) {
            cr_assert_neq(call(rig.direct, "%s", removals[i])->type, '-');
            sleep_ms(3);
            fill_to_refusal(rig, collection, key, 5);
        }
    }
}

SCENARIO(budget_fits, a_key_shrunk_behind_keycaps_back_takes_exactly_the_difference) {
    static const char *const shrink_by_two[COLLECTION_TYPES] = {
        [LIST] = "LPOP k:list 2",
        [SET] = "SPOP k:set 2",
        [HASH] = "HDEL k:hash first second",
        [SORTED_SET] = "ZPOPMIN k:zset 2",
        [STREAM] = "XTRIM k:stream MAXLEN 3",
    };
    struct rig rig = rig_with_rules(RULE("max_elements: 5"));
    FOR_EACH_COLLECTION(collection) {
        const char *key = text("k:%s", collection->type);
        collection_queue_add(rig.client, collection, key, "first");
        collection_queue_add(rig.client, collection, key, "second");
        receive(rig.client);
        receive(rig.client);
        fill_to_refusal(rig, collection, key, 3);
        call(rig.direct, "%s", shrink_by_two[collection - collections]);
        fill_to_refusal(rig, collection, key, 2);
    }
}

SCENARIO(budget_fits, a_string_shortened_behind_keycaps_back_takes_appends_at_once) {
    struct rig rig = rig_with_rules(RULE("max_bytes: 8"));
    EXPECT(rig.client, ":8", "APPEND k:a 12345678");
    EXPECT(rig.client, BIGKEY, "APPEND k:a 9");
    EXPECT_OK(rig.direct, "SET k:a 123");
    EXPECT(rig.client, ":8", "APPEND k:a 45678");
}

SCENARIO(budget_fits, an_evicted_key_takes_writes_at_once) {
    struct rig rig = rig_with_rules(RULE("max_elements: 5"));
    fill_to_refusal(rig, &collections[LIST], "k:a", 5);
    EXPECT_OK(rig.direct, "CONFIG SET maxmemory-policy allkeys-random");
    EXPECT_OK(rig.direct, "CONFIG SET maxmemory 1");
    WAIT_UNTIL(info_number(rig.direct, "stats", "evicted_keys") == 1);
    EXPECT_OK(rig.direct, "CONFIG SET maxmemory 0");
    fill_to_refusal(rig, &collections[LIST], "k:a", 5);
}

SCENARIO(budget_fits, a_pipeline_may_use_the_room_that_it_has_just_made) {
    enum { ROUNDS = 2000 };
    struct rig rig = rig_with_rules(RULE("max_elements: 1"));
    for (int i = 0; i < ROUNDS; i++)
        queue_joined(rig.client, "ZADD k:a 1 m; ZADD k:a 1 other; ZREM k:a m");
    for (int i = 0; i < ROUNDS; i++)
        EXPECT_NEXT(rig.client, ":1", BIGKEY, ":1");
    EXPECT(rig.direct, ":0", "EXISTS k:a");
}

/* Each write might add a member, so the writes in flight together look far too big. */
SCENARIO(budget_fits, a_crowd_that_repeats_the_same_members_is_never_refused) {
    enum { WRITES = 200 };
    struct rig rig = rig_with_rules(RULE("max_elements: 10"));
    struct crowd crowd = crowd_over(&rig.proxy, 1);
    for (int i = 0; i < CROWD_SIZE; i++) {
        for (int write = 0; write < WRITES; write++)
            queue(crowd.clients[i], "SADD k:a m%d", (write + i) % 10);
        conn_flush(crowd.clients[i]);
    }
    long long added = 0;
    for (int i = 0; i < CROWD_SIZE * WRITES; i++)
        added += EXPECT_NEXT(crowd.clients[i / WRITES], ":*")->integer;
    cr_assert_eq(added, 10);
}
