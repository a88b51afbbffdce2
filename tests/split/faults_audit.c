/* The audit on which the fault tests rest must itself notice damage. */
#include "split/faults_traffic.h"

/* Batch 8 of writer 0 is never removed, and batch 0 always is. */
static const struct {
    enum shape shape;
    const char *command;
} damages[] = {{SHAPE_HASH, "HDEL k:hash 11000008"},
               {SHAPE_HASH, "HSET k:hash 11000008 10000008"},
               {SHAPE_HASH, "HDEL k:hash 10200003 11200003 12200003"},
               {SHAPE_SET, "SREM k:set 10000008 11000008 12000008"},
               {SHAPE_SET, "SADD k:set 10000000 11000000 12000000"},
               {SHAPE_LIST, "RPUSH k:list 10000008 10000008 10000008"},
               {SHAPE_LIST, "LMOVE k:list k:list RIGHT LEFT"},
               {SHAPE_ZSET, "ZINCRBY k:zset 1 10000008"},
               {SHAPE_JOURNAL, "SETRANGE k:journal 100 x"},
               {SHAPE_PAGE, "APPEND k:page x"},
               {SHAPE_PAGE, "COPY first-page k:page REPLACE"},
               {SHAPE_PAGE, "DEL k:page"}};

SCENARIO(split_faults, the_audit_notices_torn_lost_repeated_and_stale_writes) {
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(redis->port, "");
    struct traffic *traffic = traffic_prepare(redis->admin, "k:", SOME_BALLAST);
    EXPECT(redis->admin, ":1", "COPY k:page first-page");
    traffic_start(traffic, proxy, proxy);
    for (int waits = 0; waits < 3; waits++)
        traffic_await(traffic);
    traffic_stop(traffic);
    for (size_t i = 0; i < COUNT_OF(damages); i++) {
        enum shape shape = damages[i].shape;
        const char *key = traffic_key(traffic, shape);
        EXPECT(redis->admin, ":1", "COPY %s intact", key);
        REQUIRE(call(redis->admin, "%s", damages[i].command)->type != '-', "cannot do the damage");
        REQUIRE(traffic_flaw(traffic, shape, shape_read_whole(redis->admin, shape, key)),
                "the audit missed %s", damages[i].command);
        EXPECT_OK(redis->admin, "RENAME intact %s", key);
    }
    traffic_audit(traffic, redis->admin);
}
