/* Keys under a split rule, against keycap's memory limit, Redis's, and a rule's total. */
#include "faults/faults.h"
#include "split/kinds.h"

#define RULE ((struct split_rule){.bytes = MIB})
#define TIGHT "threads: 1\nlimits: {memory: 16MiB}\n"

static struct split_rig tight_rig(void) {
    return split_rig_on_server(server_start(""), RULE, TIGHT);
}

SCENARIO(split_memory, a_pipeline_of_long_strings_is_served_one_after_another) {
    enum { LENGTH = 5 * MIB, READS = 6 };
    struct split_rig rig = tight_rig();
    EXPECT(rig.client, ":*", "SETRANGE k:a %d x", LENGTH - 1);
    for (int i = 0; i < READS; i++)
        queue(rig.client, "GET k:a");
    for (int i = 0; i < READS; i++)
        cr_assert_eq(receive(rig.client)->length, LENGTH);
}

SCENARIO(split_memory, long_strings_that_many_read_at_once_stay_within_the_limit) {
    enum { LENGTH = 5 * MIB, READERS = 24 };
    skip_in_control_run();
    struct split_rig rig = tight_rig();
    EXPECT(rig.client, ":*", "SETRANGE k:a %d x", LENGTH - 1);
    long long before = proxy_peak_rss(rig.proxy);
    struct conn *readers[READERS];
    for (int i = 0; i < READERS; i++)
        readers[i] = served_client(rig.proxy, "k:absent");
    for (int i = 0; i < READERS; i++)
        post(readers[i], "GET k:a");
    int served = 0;
    for (int i = 0; i < READERS; i++) {
        struct reply *reply = try_receive(readers[i], PATIENCE_MS);
        served += reply && reply->length == LENGTH;
        cr_assert(reply ? reply->length == LENGTH || reply_is(reply, "-OVERLOADED *")
                        : readers[i]->closed);
        conn_close(readers[i]);
    }
    cr_assert_gt(served, 0);
    if (!proxy_is_sanitized(rig.proxy))
        cr_assert_lt(proxy_peak_rss(rig.proxy) - before, 48 * MIB);
}

SCENARIO(split_memory, a_transaction_that_ran_is_never_said_not_to_have) {
    skip_in_control_run();
    struct split_rig rig = tight_rig();
    EXPECT(rig.client, ":*", "SETRANGE k:a %d x", 3 * MIB);
    for (int reads = 3; reads <= 6; reads++) {
        struct conn *client = conn_open(rig.proxy->port);
        queue(client, "MULTI");
        queue(client, "INCR k:count%d", reads);
        for (int i = 0; i < reads; i++)
            queue(client, "GET k:a");
        for (int i = 0; i < reads + 2; i++)
            EXPECT_NEXT(client, "+*");
        post(client, "EXEC");
        struct reply *reply = try_receive(client, PATIENCE_MS);
        if (reply)
            EXPECT(rig.redis->admin, reply->type == '-' ? "(nil)" : "1", "GET k:count%d", reads);
        else
            cr_assert(client->closed);
        conn_close(client);
    }
}

SCENARIO(split_memory, a_pipeline_of_reads_of_plain_keys_is_not_held_whole) {
    enum { LENGTH = 200 * KIB, READS = 100, WIDENING = 1000 };
    struct split_rig rig = tight_rig();
    EXPECT_OK(rig.client, "SET k:a %s", filler('x', LENGTH));
    for (int writes = 0; writes <= 1; writes++) {
        for (int i = 0; i < WIDENING; i++)
            queue(rig.client, "GET k:absent");
        for (int i = 0; i < WIDENING; i++)
            EXPECT_NEXT(rig.client, "(nil)");
        queue(rig.client, writes ? "INCR k:count" : "EXISTS k:a");
        for (int i = 0; i < READS; i++)
            queue(rig.client, "GET k:a");
        EXPECT_NEXT(rig.client, ":1");
        for (int i = 0; i < READS; i++)
            cr_assert_eq(receive(rig.client)->length, LENGTH);
    }
}

SCENARIO(split_memory, nor_is_one_of_reads_that_give_arrays) {
    enum { LENGTH = 200 * KIB, READS = 100, WIDENING = 1000 };
    static const char *const reads[] = {"MGET k:string", "HMGET k:hash large"};
    struct split_rig rig =
        split_rig_on_server(server_start(""), (struct split_rule){.elements = 100}, TIGHT);
    EXPECT_OK(rig.client, "SET k:string %s", filler('x', LENGTH));
    kind_fill(rig.client, &kinds[KIND_HASH], "k:hash", 300);
    EXPECT(rig.client, ":1", "HSET k:hash large %s", filler('x', LENGTH));
    for (size_t read = 0; read < COUNT_OF(reads); read++) {
        for (int i = 0; i < WIDENING; i++)
            queue(rig.client, "HGET k:hash absent");
        for (int i = 0; i < WIDENING; i++)
            EXPECT_NEXT(rig.client, "(nil)");
        queue(rig.client, "HDEL k:hash e%zu", read);
        for (int i = 0; i < READS; i++)
            queue(rig.client, "%s", reads[read]);
        EXPECT_NEXT(rig.client, ":1");
        for (int i = 0; i < READS; i++)
            cr_assert_eq(receive(rig.client)->items[0].length, LENGTH);
    }
}

SCENARIO(split_memory, a_string_stays_whole_while_redis_has_no_room_for_a_copy) {
    enum { LENGTH = 12 * MIB };
    struct split_rig rig = split_rig_on_server(
        server_start("maxmemory 24mb\nmaxmemory-policy allkeys-lru\n"), RULE, "");
    EXPECT(rig.redis->admin, ":*", "SETRANGE k:a %d x", LENGTH - 1);
    EXPECT(rig.client, text(":%d", LENGTH), "SETRANGE k:a 5 y");
    EXPECT_UNSPLIT(&rig, "k:a");
    EXPECT_OK(rig.redis->admin, "CONFIG SET maxmemory 100mb");
    EXPECT(rig.client, text(":%d", LENGTH), "SETRANGE k:a 5 z");
    EXPECT_SPLIT(&rig, "k:a");
    cr_assert_eq(info_number(rig.redis->admin, "stats", "evicted_keys"), 0);
}

SCENARIO(split_memory, a_total_holds_against_a_pipeline) {
    enum { TOTAL = 256 * KIB, WRITES = 500 };
    skip_in_control_run();
    struct split_rig rig = split_rig_start(
        (struct split_rule){.bytes = 32 * KIB, .more = text("max_total_bytes: %d", TOTAL)});
    const char *value = filler('x', 1000);
    for (int i = 0; i < WRITES; i++)
        queue(rig.client, "HSET k:a e%d %s", i, value);
    for (int i = 1; i < WRITES; i++)
        receive(rig.client);
    EXPECT_NEXT(rig.client, "-BIGKEY *");
    cr_assert_lt(EXPECT(rig.client, ":*", "MEMORY USAGE k:a SAMPLES 0")->integer, TOTAL * 1.15);
}
