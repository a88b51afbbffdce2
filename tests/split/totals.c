/* max_total_elements and max_total_bytes bound the whole of a split key. */
#include "split/kinds.h"

enum { TOTAL = 30, WRITERS = 6, WRITES_EACH = 10 };

#define BIGKEY "-BIGKEY *"

static struct split_rig rig_with(struct split_rule rule) {
    skip_in_control_run();
    return split_rig_start(rule);
}

static struct split_rig rig_with_total_elements(void) {
    return rig_with((struct split_rule){.elements = 4, .more = "max_total_elements: 30"});
}

static struct split_rig rig_with_total_bytes(void) {
    return rig_with((struct split_rule){.bytes = 400, .more = "max_total_bytes: 3000"});
}

static void expect_exact_total(const struct split_rig *rig, const struct kind *kind) {
    EXPECT(rig->client, BIGKEY, "%s", kind_add(kind, kind->key, 0, TOTAL + 1));
    EXPECT(rig->client, ":0", "EXISTS %s", kind->key);
    kind_split(rig, kind, kind->key, TOTAL - 1);
    EXPECT(rig->client, BIGKEY, "%s", kind_add(kind, kind->key, TOTAL - 1, 2));
    EXPECT(rig->client, ":*", "%s", kind_add(kind, kind->key, TOTAL - 1, 1));
    EXPECT(rig->client, text("-BIGKEY *\"%s\"*max_total_*", kind->key), "%s",
           kind_add(kind, kind->key, TOTAL, 1));
    EXPECT_HOLDS(rig->client, kind, kind->key, TOTAL);
}

SCENARIO(split_totals, elements_are_exact) {
    struct split_rig rig = rig_with_total_elements();
    FOR_EACH_COLLECTION_KIND(kind) {
        expect_exact_total(&rig, kind);
        if (kind != &kinds[KIND_LIST])
            EXPECT(rig.client, ":0", "%s", kind_add(kind, kind->key, 0, TOTAL));
        call(rig.client, "%s", kind_remove(kind, kind->key, 0, 1));
        EXPECT(rig.client, ":*", "%s", kind_add(kind, kind->key, TOTAL, 1));
    }
    EXPECT(rig.client, BIGKEY, "LINSERT k:list BEFORE e9 new");
    EXPECT(rig.client, ":-1", "LINSERT k:list BEFORE absent new");
    EXPECT(rig.client, "e1", "LMOVE k:list k:list LEFT RIGHT");
    EXPECT(rig.client, BIGKEY, "HINCRBY k:hash new 1");
    EXPECT(rig.client, BIGKEY, "ZINCRBY k:zset 1 new");
    EXPECT(rig.client, ":0", "ZADD k:zset XX 1 new");
    EXPECT(rig.client, ":1", "SADD k:{set} new");
    EXPECT(rig.client, BIGKEY, "SMOVE k:{set} k:set new");
    EXPECT(rig.client, BIGKEY, "SUNIONSTORE k:union k:{set} k:set");
    EXPECT(rig.client, ":1", "EXISTS k:{set} k:union");
    kind_fill(rig.client, &kinds[KIND_LIST], "outside", TOTAL + 1);
    EXPECT(rig.client, BIGKEY, "LMOVE outside k:list LEFT LEFT");
    EXPECT(rig.client, BIGKEY, "RENAME outside k:renamed");
    EXPECT(rig.client, BIGKEY, "COPY outside k:copied");
    EXPECT_HOLDS(rig.client, &kinds[KIND_LIST], "outside", TOTAL + 1);
}

SCENARIO(split_totals, a_strings_length_is_exact) {
    struct split_rig rig = rig_with_total_bytes();
    expect_exact_total(&rig, &kinds[KIND_STRING]);
    EXPECT(rig.client, BIGKEY, "SETRANGE k:string 3000 x");
    EXPECT(rig.client, BIGKEY, "SETBIT k:string 24000 1");
    EXPECT(rig.client, BIGKEY, "BITFIELD k:string SET u8 23993 1");
    EXPECT(rig.client, BIGKEY, "SET k:string %s", filler('x', 3001));
    EXPECT(rig.client, BIGKEY, "MSET k:other v k:string %s", filler('x', 3001));
    EXPECT(rig.client, "(nil)", "SET k:string %s NX", filler('x', 3001));
    EXPECT(rig.client, ":0", "EXISTS k:other");
    EXPECT_HOLDS(rig.client, &kinds[KIND_STRING], "k:string", TOTAL);
    EXPECT(rig.client, ":3000", "SETRANGE k:string 2999 x");
    EXPECT_OK(rig.client, "SET k:string %s", filler('x', 3000));
}

SCENARIO(split_totals, a_collections_memory_is_bounded) {
    enum { LIMIT = 40000, BATCH = 10 };
    struct split_rig rig =
        rig_with((struct split_rule){.bytes = 4000, .more = "max_total_bytes: 40000"});
    FOR_EACH_COLLECTION_KIND(kind) {
        int count = 0;
        struct reply *reply = NULL;
        while ((reply = call(rig.client, "%s", kind_add(kind, kind->key, count, BATCH)))->type ==
               ':')
            REQUIRE((count += BATCH) < LIMIT, "%s is never refused", kind->key);
        EXPECT_REPLY(reply, BIGKEY);
        EXPECT_HOLDS(rig.client, kind, kind->key, count);
        long long used = call(rig.client, "MEMORY USAGE %s SAMPLES 0", kind->key)->integer;
        REQUIRE(used > LIMIT * 0.85 && used < LIMIT * 1.15, "%s stops at %lld", kind->key, used);
    }
}

SCENARIO(split_totals, a_transaction_is_judged_by_its_end_and_refused_whole) {
    struct split_rig rig = rig_with_total_elements();
    FOR_EACH_COLLECTION_KIND(kind) {
        kind_split(&rig, kind, kind->key, TOTAL);
        for (int removed = 1; removed <= 2; removed++) {
            queue(rig.client, "MULTI");
            queue(rig.client, "SET marker-%s v", kind->type);
            queue(rig.client, "%s", kind_add(kind, kind->key, TOTAL, 2));
            queue(rig.client, "%s", kind_remove(kind, kind->key, 0, removed));
            queue(rig.client, "EXEC");
            EXPECT_NEXT(rig.client, "+OK", "+QUEUED", "+QUEUED", "+QUEUED",
                        removed == 1 ? BIGKEY : "[+OK :* *]");
            EXPECT(rig.client, text(":%d", removed - 1), "EXISTS marker-%s", kind->type);
            if (removed == 1)
                EXPECT_HOLDS(rig.client, kind, kind->key, TOTAL);
        }
        EXPECT(rig.client, ":30", "%s %s", kind->size_command, kind->key);
    }
}

SCENARIO(split_totals, hold_over_processes_and_pipelines) {
    struct split_rig rig = rig_with_total_elements();
    int ports[] = {rig.proxy->port, split_rig_add_proxy(&rig, "")->port};
    struct conn *writers[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        writers[i] = conn_open(ports[i % 2]);
    FOR_EACH_COLLECTION_KIND(kind) {
        for (int i = 0; i < WRITERS * WRITES_EACH; i++)
            post(writers[i % WRITERS], "%s", kind_add(kind, kind->key, i, 1));
        int accepted = 0;
        for (int i = 0; i < WRITERS * WRITES_EACH; i++) {
            struct reply *reply = receive(writers[i % WRITERS]);
            accepted += reply->type == ':';
            EXPECT_REPLY(reply, reply->type == ':' ? ":*" : BIGKEY);
        }
        cr_assert_eq(accepted, TOTAL, "%s took %d", kind->key, accepted);
        EXPECT(rig.client, ":30", "%s %s", kind->size_command, kind->key);
    }
    EXPECT_WITHIN_BUDGET(&rig);
}

static void expect_overloaded_by_whole_reads(bool compress) {
    enum { VALUE_BYTES = 100000, VALUES = 60 };
    skip_in_control_run();
    struct split_rig rig =
        split_rig_on_server(server_start(""), (struct split_rule){0, 256 * 1024, compress, NULL},
                            "limits: {memory: 4MiB}\n");
    const char *value = filler('x', VALUE_BYTES);
    for (int i = 0; i < VALUES; i++) {
        EXPECT(rig.client, ":*", "APPEND k:string %s", value);
        EXPECT(rig.client, ":1", "HSET k:hash f%d %s", i, value);
    }
    EXPECT(rig.client, "-OVERLOADED *memory*", "GET k:string");
    EXPECT(rig.client, "-OVERLOADED *memory*", "GETDEL k:string");
    EXPECT(rig.client, "-OVERLOADED *memory*", "HGETALL k:hash");
    EXPECT(rig.client, "xxx", "GETRANGE k:string -3 -1");
    EXPECT(rig.client, value, "HGET k:hash f7");
    cr_assert_eq(EXPECT(rig.client, "[*]", "HKEYS k:hash")->count, VALUES);
}

SCENARIO(split_totals, a_whole_read_past_the_memory_limit_is_overloaded) {
    expect_overloaded_by_whole_reads(false);
}

SCENARIO(split_totals, a_compressed_value_counts_at_its_full_length) {
    expect_overloaded_by_whole_reads(true);
}
