/* Split keys on a server that has reached maxmemory. */
#include "split/faults_traffic.h"
#include "split/kinds.h"
#include "split/tools_run.h"

static void set_maxmemory(struct server *redis, long long bytes) {
    EXPECT_OK(redis->admin, "CONFIG SET maxmemory %lld", bytes);
}

static long long used_memory(struct server *redis) {
    return info_number(redis->admin, "memory", "used_memory");
}

SCENARIO(split_faults, a_server_that_fills_up_refuses_writes_whole) {
    enum { ROUNDS = 6, HEADROOM = 2 * KIB };
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct traffic *traffic = traffic_prepare(rig.client, "k:", SOME_BALLAST);
    traffic_start(traffic, split_rig_add_proxy(&rig, ""), rig.proxy);
    for (int round = 0; round < ROUNDS; round++) {
        int failures = traffic_failures(traffic);
        /* At the edge the limit is crossed in the middle of a command. */
        set_maxmemory(rig.redis, used_memory(rig.redis) + HEADROOM);
        sleep_ms(30);
        set_maxmemory(rig.redis, 1);
        WAIT_UNTIL(traffic_failures(traffic) > failures);
        set_maxmemory(rig.redis, 0);
        traffic_await(traffic);
    }
    traffic_stop(traffic);
    traffic_audit(traffic, rig.client);
    traffic_expect_split(traffic, &rig);
    EXPECT_WITHIN_BUDGET(&rig);
}

/* A full server refuses the first seven, and runs the others. Each reply has one right order. */
static const char *const commands_when_full[] = {
    "HSET k:hash new 1", "SADD k:set new", "RPUSH k:list new", "ZADD k:zset 1 new",
    "APPEND k:journal new", "SETRANGE k:journal 0 new", "SET k:page new",
    /* Reads. */
    "HGET k:hash 10200001", "SISMEMBER k:set 10200001", "LINDEX k:list 40", "ZRANK k:zset 11200001",
    "GETRANGE k:journal 1000 1100", "GET k:page",
    /* Lifetimes. */
    "EXPIRE k:hash 1000", "PERSIST k:hash", "EXPIRE k:list 1000",
    /* Removals. */
    "HDEL k:hash 10200000 11200007 12200020", "SREM k:set 10200000 11200007 12200020",
    "LPOP k:list", "RPOP k:list 20", "LREM k:list 0 10200010", "LTRIM k:list 20 -10",
    "LRANGE k:list 0 -1", "ZREM k:zset 10200000 12200020", "ZPOPMIN k:zset 20", "ZPOPMAX k:zset",
    "ZREMRANGEBYRANK k:zset 5 25", "ZREMRANGEBYSCORE k:zset 12200005 12200015",
    "ZRANGE k:zset 0 -1", "HLEN k:hash", "SCARD k:set", "GETDEL k:page", "UNLINK k:journal",
    "DEL k:list k:zset"};

SCENARIO(split_faults, a_full_server_still_reads_shrinks_and_deletes_split_keys) {
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct server *oracle = server_start("");
    traffic_prepare(oracle->admin, "k:", SOME_BALLAST);
    traffic_expect_split(traffic_prepare(rig.client, "k:", SOME_BALLAST), &rig);
    set_maxmemory(oracle, 1);
    set_maxmemory(rig.redis, 1);
    for (size_t i = 0; i < COUNT_OF(commands_when_full); i++)
        EXPECT_SAME(rig.client, oracle->admin, "%s", commands_when_full[i]);

    /* Emptied a little at a time, their pieces merge on the way. */
    for (int number = 0; number < SOME_BALLAST; number++) {
        struct batch batch = {BALLAST, number};
        shape_queue_removal(oracle->admin, SHAPE_HASH, "k:hash", batch, 0);
        shape_queue_removal(rig.client, SHAPE_HASH, "k:hash", batch, 0);
        EXPECT_NEXT(rig.client, reply_show(receive(oracle->admin)));
        cr_assert_eq(EXPECT(rig.client, "[*]", "SPOP k:set 3")->count,
                     call(oracle->admin, "SPOP k:set 3")->count);
    }
    EXPECT_NOTHING_LEFT(&rig);
}

static long long evicted_keys(struct server *redis) {
    return info_number(redis->admin, "stats", "evicted_keys");
}

/* Lowers the limit until Redis has evicted a few keys of its own choice, and then lifts it. */
static void squeeze(struct server *redis) {
    enum { NOTCH = 512 };
    long long evicted = evicted_keys(redis);
    for (long long limit = used_memory(redis); evicted_keys(redis) == evicted; limit -= NOTCH) {
        REQUIRE(limit > 0, "nothing was evicted");
        set_maxmemory(redis, limit);
    }
    set_maxmemory(redis, 1024LL * MIB);
}

static struct split_rig rig_that_evicts(const char *policy) {
    struct server *redis = server_start(text("maxmemory 1gb\nmaxmemory-policy %s\n", policy));
    return split_rig_on_server(redis, TRAFFIC_RULE, "");
}

static void check_keys_are_whole_or_gone(const char *policy) {
    enum { GROUPS = 3, SQUEEZES = 3 };
    struct split_rig rig = rig_that_evicts(policy);
    struct traffic *groups[GROUPS];
    for (int group = 0; group < GROUPS; group++) {
        groups[group] = traffic_prepare(rig.client, text("k:%d:", group), SOME_BALLAST);
        traffic_expect_split(groups[group], &rig);
        traffic_allow_eviction(groups[group]);
        for (enum shape shape = 0; shape < SHAPES; shape++)
            EXPECT(rig.client, ":1", "EXPIRE %s 1000", traffic_key(groups[group], shape));
    }
    for (int round = 0; round < SQUEEZES && split_stored_keys(&rig) > 1; round++) {
        squeeze(rig.redis);
        for (int group = 0; group < GROUPS; group++)
            traffic_audit(groups[group], rig.client);
    }
    for (int group = 0; group < GROUPS; group++)
        traffic_delete_keys(groups[group], rig.client);
    split_tool_run(&rig, "gc");
    EXPECT_NOTHING_LEFT(&rig);
}

SCENARIO(split_faults, lfu_eviction_takes_keys_whole) {
    check_keys_are_whole_or_gone("allkeys-lfu");
}

/* The rivals are used more than a piece that no command reaches, and far less than the hot list. */
SCENARIO(split_faults, lfu_eviction_spares_the_middle_of_a_list_whose_end_is_hot) {
    enum { SIZE = 320, RIVALS = 300, RIVAL_USES = 40, HOT_USES = 600 };
    skip_in_control_run();
    const struct kind *list = &kinds[KIND_LIST];
    struct split_rig rig =
        rig_that_evicts("allkeys-lfu\nlfu-log-factor 0\nlfu-decay-time 0\nmaxmemory-samples 64");
    struct conn *direct = rig.redis->admin;
    kind_split(&rig, list, "k:hot", SIZE);
    kind_split(&rig, list, "k:cold", SIZE);
    EXPECT(direct, "(nil)",
           "EVAL \"for i = 1, %d do redis.call('SET', i, string.rep('r', 4000)) "
           "for _ = 1, %d do redis.call('STRLEN', i) end end\" 0",
           RIVALS, RIVAL_USES);
    /* keycap learns in the background that the server evicts. */
    WAIT_UNTIL(call(rig.client, "LLEN k:hot") && server_calls(rig.redis, "touch") > 0);
    for (int use = 0; use < HOT_USES; use++)
        EXPECT(rig.client, "e0", "LINDEX k:hot 0");
    long long stored = split_stored_keys(&rig);
    set_maxmemory(rig.redis, used_memory(rig.redis) - 4000 * RIVALS / 3);
    WAIT_UNTIL(split_stored_keys(&rig) < stored - RIVALS / 4);
    set_maxmemory(rig.redis, 1024LL * MIB);
    EXPECT_HOLDS(rig.client, list, "k:hot", SIZE);
    EXPECT(rig.client, "[]", "LRANGE k:cold 0 -1");
}

SCENARIO(split_faults, eviction_by_ttl_takes_keys_whole) {
    check_keys_are_whole_or_gone("volatile-ttl");
}

SCENARIO(split_faults, random_eviction_under_traffic_never_shows_part_of_a_key) {
    enum { SQUEEZES = 6 };
    struct split_rig rig = rig_that_evicts("allkeys-random");
    struct traffic *traffic = traffic_prepare(rig.client, "k:", SOME_BALLAST);
    traffic_expect_split(traffic, &rig);
    traffic_allow_eviction(traffic);
    traffic_start(traffic, split_rig_add_proxy(&rig, ""), rig.proxy);
    for (int round = 0; round < SQUEEZES; round++) {
        squeeze(rig.redis);
        traffic_await(traffic);
    }
    traffic_stop(traffic);
    traffic_audit(traffic, rig.client);
}
