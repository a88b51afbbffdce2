/* Seeded pipelines on single members of one key, beside plain Redis, while other clients and
 * another process change the key's layout. */
#include "split/direct_way.h"
#include "split/tools_run.h"
#include "split/twin.h"

/* The members in use lie on both sides of the last one that a key starts with. */
enum { HOT_MEMBERS = 40, LONGEST_PIPELINE = 24, ROUNDS_A_LANE = 20 };
enum { READS, GROWTH, REMOVALS, FAMILIES };

/* `?` stands for a value. */
static const char *const commands[KINDS][FAMILIES][10] = {
    [KIND_SET] = {{"SISMEMBER", "SMISMEMBER"}, {"SADD"}, {"SREM"}},
    [KIND_HASH] = {{"HGET", "HMGET", "HEXISTS", "HSTRLEN"},
                   {"HSET ?", "HSET 7", "HSET ''", "HMSET 1", "HSETNX ?", "HINCRBY -7", "HINCRBY x",
                    "HINCRBY 4611686018427387905", "HINCRBYFLOAT 0.5"},
                   {"HDEL"}},
    [KIND_ZSET] = {{"ZSCORE", "ZMSCORE", "GEOPOS", "GEOHASH"}, {"ZSCORE"}, {"ZREM"}},
};

struct trial {
    struct twin *twin;
    struct rng rng;
    const struct kind *kind;
    const char *key;
    int size;
    int longest_value;
};

static int hot_member(struct trial *trial) {
    return trial->size + rng_between(&trial->rng, -HOT_MEMBERS / 2, HOT_MEMBERS / 2);
}

static void add_command(struct trial *trial, int family, struct bytes *lines) {
    const char *const *choices = commands[trial->kind - kinds][family];
    int count = 1;
    while (choices[count])
        count++;
    const char *choice = choices[rng_below(&trial->rng, count)];
    int name_length = (int)strcspn(choice, " ");
    const char *rest = choice + name_length;
    if (!strcmp(rest, " ?"))
        rest = text(" v%s", filler('x', (size_t)rng_below(&trial->rng, trial->longest_value)));
    bytes_printf(lines, "%.*s %s e%d%s\n", name_length, choice, trial->key, hot_member(trial),
                 rest);
}

/* Most pipelines mix reads with one family, as the direct way wants them. */
static void send_pipeline(struct trial *trial) {
    struct rng *rng = &trial->rng;
    struct bytes lines = {0};
    int family = rng_below(rng, FAMILIES);
    bool is_mixed = rng_one_in(rng, 12);
    for (int left = rng_between(rng, 1, LONGEST_PIPELINE); left > 0; left--) {
        int other = is_mixed ? rng_below(rng, FAMILIES) : READS;
        add_command(trial, rng_one_in(rng, 2) ? other : family, &lines);
    }
    agree(trial->twin, "%s", lines.data);
    bytes_free(&lines);
}

static void reshape(struct trial *trial) {
    const char *key = trial->key;
    int first = hot_member(trial);
    if (rng_one_in(&trial->rng, 2))
        agree(trial->twin, "%s", kind_add(trial->kind, key, first, HOT_MEMBERS));
    else
        agree(trial->twin, "%s", kind_remove(trial->kind, key, first, HOT_MEMBERS));
    agree(trial->twin, rng_one_in(&trial->rng, 2) ? "EXPIREAT %s 4100000000" : "PERSIST %s", key);
}

static void run_trial(struct trial trial, int depth) {
    struct twin *twin = trial.twin;
    twin->title = text("%s of depth %d", trial.key, depth);
    /* The sweep's scripts would blur the count of direct calls. */
    EXPECT_OK(split_holder(&twin->rig, trial.key), "ACL SETUSER default -scan");
    twin_split(twin, trial.kind, trial.key, trial.size);
    for (int lane = 0; lane < LANES; lane++)
        direct_warm(&twin->rig, twin->clients[lane], trial.kind, trial.key);
    cr_assert_eq(audit_hashed_table(&twin->rig, trial.key), depth);
    struct direct_calls before = direct_calls(&twin->rig);
    for (int round = 0; round < LANES * ROUNDS_A_LANE; round++) {
        twin->lane = round / ROUNDS_A_LANE;
        send_pipeline(&trial);
    }
    for (int round = 0; round < LANES * ROUNDS_A_LANE; round++) {
        twin->lane = rng_below(&trial.rng, LANES);
        (rng_one_in(&trial.rng, 25) ? reshape : send_pipeline)(&trial);
    }
    struct direct_calls after = direct_calls(&twin->rig);
    cr_assert_geq(after.reads - before.reads, 10, "%s: few direct reads", twin->title);
    if (trial.kind != &kinds[KIND_ZSET])
        cr_assert_geq(after.writes - before.writes, 10, "%s: few direct writes", twin->title);
    audit_hashed_table(&twin->rig, trial.key);
    agree_on_key(twin, trial.key);
    EXPECT_WITHIN_BUDGET(&twin->rig);
}

static void run_kinds(struct twin *twin, int last_kind, int size, int depth) {
    for (int kind = KIND_SET; kind <= last_kind; kind++)
        run_trial(
            (struct trial){
                twin, {(uint64_t)(size + kind)}, &kinds[kind], kinds[kind].key, size, 100},
            depth);
}

#define ONE_THREAD "threads: 1\n"

static struct twin *two_processes(struct split_rule rule) {
    struct split_rig rig = split_rig_on_server(server_start(""), rule, ONE_THREAD);
    return twin_beside(rig, split_rig_add_proxy(&rig, ONE_THREAD));
}

SCENARIO(split_direct, a_table_with_no_pages) {
    run_kinds(two_processes((struct split_rule){.elements = 24}), KIND_ZSET, 100, 0);
}

SCENARIO(split_direct, a_table_with_pages_and_a_process_with_no_rules) {
    struct split_rig rig =
        split_rig_on_server(server_start(""), (struct split_rule){.elements = 12}, ONE_THREAD);
    kind_split(&rig, &kinds[KIND_LIST], "k:first", 13);
    run_kinds(twin_beside(rig, proxy_start(rig.redis->port, ONE_THREAD)), KIND_ZSET, 400, 1);
}

SCENARIO(split_direct, a_table_with_pages_of_pages) {
    run_kinds(two_processes((struct split_rule){.elements = 8}), KIND_HASH, 3200, 2);
}

SCENARIO(split_direct, a_byte_budget) {
    struct twin *twin = two_processes((struct split_rule){.elements = 200, .bytes = 96 * 1024});
    run_trial((struct trial){twin, {1}, &kinds[KIND_HASH], "k:hash", 600, 1500}, 0);
}

/* There the script takes no memory reading, and relies on the general way's. */
SCENARIO(split_direct, a_roomy_byte_budget) {
    enum { FIELDS = 3000, VALUE_BYTES = 1000 };
    struct split_rig rig =
        split_rig_on_server(server_start(""), (struct split_rule){.bytes = 512 * 1024}, ONE_THREAD);
    const char *value = filler('v', VALUE_BYTES);
    skip_in_control_run();
    for (int i = 0; i < FIELDS; i++)
        EXPECT(rig.client, ":1", "HSET k:hash f%d %s", i, value);
    cr_expect_gt(direct_calls(&rig).writes, FIELDS / 2);
    EXPECT_WITHIN_BUDGET(&rig);
    audit_hashed_table(&rig, "k:hash");
}

SCENARIO(split_direct, a_cluster) {
    struct split_rig rig =
        split_rig_on_cluster(cluster_start(""), (struct split_rule){.elements = 12}, ONE_THREAD);
    run_kinds(twin_beside(rig, split_rig_add_proxy(&rig, ONE_THREAD)), KIND_ZSET, 400, 1);
}

enum { SIZE = 100 };

static void use_members(struct twin *twin, const struct kind *kind, bool writes_first) {
    const char *add = kind_add(kind, kind->key, SIZE, 1);
    const char *lookup = kind_lookup(kind, kind->key, 7);
    agree(twin, "%s", writes_first ? add : lookup);
    agree(twin, "%s\n%s", kind_remove(kind, kind->key, 7, 1), lookup);
    agree(twin, "%s\n%s %s", add, kind->size_command, kind->key);
}

/* `@` stands for the key. k:other is of the same kind, and has other members. */
static const char *const replacements[] = {
    "DEL @",
    "SET @ text",
    "PEXPIREAT @ 1",
    "RENAME @ k:away",
    "RENAME k:other @",
    "COPY k:other @ REPLACE",
    "RENAME @ k:away\nRENAME k:away @",
    "COPY k:other @ DB 1\nSWAPDB 0 1",
    "FLUSHDB",
    "SCRIPT FLUSH",
};

static const char *with_key(const char *lines, const char *key) {
    for (const char *at; (at = strchr(lines, '@'));)
        lines = text("%.*s%s%s", (int)(at - lines), lines, key, at + 1);
    return lines;
}

SCENARIO(split_direct, a_key_that_another_process_has_replaced_is_seen_at_once) {
    struct twin *twin = two_processes((struct split_rule){.elements = 24});
    for (size_t i = 0; i < 2 * COUNT_OF(replacements); i++) {
        const struct kind *kind = &kinds[KIND_SET + i % 3];
        agree(twin, "FLUSHALL\n%s", kind_add(kind, "k:other", SIZE / 2, SIZE));
        twin_split(twin, kind, kind->key, SIZE);
        direct_warm(&twin->rig, twin->clients[0], kind, kind->key);
        twin->lane = 2;
        agree(twin, "%s", with_key(replacements[i / 2], kind->key));
        twin->lane = 0;
        use_members(twin, kind, i % 2);
        agree_on_key(twin, kind->key);
    }
}

SCENARIO(split_direct, so_is_one_that_was_merged_and_split_again) {
    struct twin *twin = two_processes((struct split_rule){.elements = 24});
    for (const struct kind *kind = &kinds[KIND_SET]; kind < kinds + KINDS; kind++) {
        twin_split(twin, kind, kind->key, SIZE);
        direct_warm(&twin->rig, twin->clients[0], kind, kind->key);
    }
    split_tool_run(&twin->rig, "merge --prefix k:");
    for (const struct kind *kind = &kinds[KIND_SET]; kind < kinds + KINDS; kind++) {
        EXPECT_UNSPLIT(&twin->rig, kind->key);
        use_members(twin, kind, kind == &kinds[KIND_HASH]);
        EXPECT_SPLIT(&twin->rig, kind->key);
        agree_on_key(twin, kind->key);
    }
}

SCENARIO(split_direct, a_range_that_was_removed_is_gone_while_the_index_still_has_it) {
    struct twin *twin = two_processes((struct split_rule){.elements = 24});
    twin_split(twin, &kinds[KIND_ZSET], "k:zset", 3000);
    direct_warm(&twin->rig, twin->clients[0], &kinds[KIND_ZSET], "k:zset");
    agree(twin, "ZREMRANGEBYRANK k:zset 0 2800");
    for (int i = 0; i < 3000; i += 25)
        agree(twin, "ZSCORE k:zset e%d", i);
}
