/* The direct way under ACLs, full memory, lost pieces, WATCH, tracking and a changing cluster. */
#include "faults/faults.h"
#include "split/direct_way.h"

enum { SIZE = 400 };

#define HASH (&kinds[KIND_HASH])
#define RULE ((struct split_rule){.elements = 12})

static struct split_rig warm_hash(struct split_rig rig, int size) {
    kind_split(&rig, HASH, "k:hash", size);
    direct_warm(&rig, rig.client, HASH, "k:hash");
    return rig;
}

static struct split_rig warm_start(void) {
    return warm_hash(split_rig_on_server(server_start(""), RULE, "threads: 1\n"), SIZE);
}

static struct conn *user_with(const struct split_rig *rig, const char *name, const char *rights) {
    EXPECT_OK(rig->redis->admin, "ACL SETUSER %s on >secret %s", name, rights);
    struct conn *client = conn_open(rig->proxy->port);
    EXPECT_OK(client, "AUTH %s secret", name);
    return client;
}

SCENARIO(split_direct, a_user_gains_no_right_from_the_use_that_others_make_of_a_key) {
    struct split_rig rig = warm_start();
    static const char *const cases[][2] = {
        {"~other* +@all", "HGET k:hash e1"},
        {"~k:hash:* +@all", "HGET k:hash e1"},
        {"~k:hash:* +@all", "HSET k:hash e1 x"},
        {"~k:hash +@all", "HSET k:hash e1 x"},
        {"~* +@all -hget", "HGET k:hash e1"},
        {"~* +@all -hincrby", "HINCRBY k:hash new 1"},
        {"~* +@read +@scripting", "HDEL k:hash e1"},
        {"~* +@all -xadd", "HSET k:hash new 1"},
        {"~* +@all -setrange", "HSET k:hash new 1"},
        {"~* +@all -hlen", "HSET k:hash new 1"},
        {"~* +@all -@scripting", "HSET k:hash new 1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct conn *user = user_with(&rig, text("user%zu", i), cases[i][0]);
        direct_warm(&rig, rig.client, HASH, "k:hash");
        EXPECT(user, "-NOPERM *", "%s", cases[i][1]);
    }
    audit_hashed_table(&rig, "k:hash");
    EXPECT_HOLDS(rig.client, HASH, "k:hash", SIZE);
}

SCENARIO(split_direct, a_default_user_without_bitfield_increments_once) {
    enum { DEEP = 1800, ADDED = 20 };
    struct split_rig rig =
        split_rig_on_server(server_start(""), (struct split_rule){.elements = 4}, "threads: 1\n");
    EXPECT_OK(rig.redis->admin, "ACL SETUSER default -bitfield");
    warm_hash(rig, DEEP);
    for (int i = 0; i < ADDED; i++) {
        /* This write has the rights checked, so the next need not. */
        EXPECT(rig.client, ":0", "HSET k:hash e0 v0 e1 v1");
        EXPECT(rig.client, ":1", "HINCRBY k:hash new%d 1", i);
        direct_warm(&rig, rig.client, HASH, "k:hash");
    }
    EXPECT(rig.client, text(":%d", DEEP + ADDED), "HLEN k:hash");
    cr_assert_eq(audit_hashed_table(&rig, "k:hash"), 2);
}

SCENARIO(split_direct, a_full_server_reads_and_removes_and_takes_no_more) {
    struct split_rig rig = warm_start();
    EXPECT_OK(rig.redis->admin, "CONFIG SET maxmemory 1");
    for (int i = SIZE - 1; i >= SIZE - 10; i--) {
        direct_warm(&rig, rig.client, HASH, "k:hash");
        queue(rig.client, "HDEL k:hash e%d", i);
        queue(rig.client, "HSET k:hash new x");
        EXPECT_NEXT(rig.client, ":1", "-OOM *");
        EXPECT(rig.client, "-OOM *", "HSET k:hash e0 x");
        EXPECT(rig.client, "-OOM *", "HINCRBY k:hash new 1");
        EXPECT(rig.client, ":1", "HDEL k:hash e%d", i - 10);
    }
    EXPECT_OK(rig.redis->admin, "CONFIG SET maxmemory 0");
    audit_hashed_table(&rig, "k:hash");
    EXPECT_HOLDS(rig.client, HASH, "k:hash", SIZE - 20);
}

/* Removes the hash that holds e399, or else every page. */
static const char loss_script[] =
    "for _, key in ipairs(redis.call(\"KEYS\", \"k:hash" PIECE_MARK "*\")) do "
    "  local found = redis.pcall(\"HEXISTS\", key, \"e399\") "
    "  if ARGV[1] == \"piece\" and found == 1 or ARGV[1] == \"page\" and type(found) == \"table\" "
    "    then redis.call(\"DEL\", key) end "
    "end";

SCENARIO(split_direct, a_lost_piece_or_page_is_an_error_and_is_not_made_again) {
    static const char *const cases[][2] = {
        {"piece", "HGET k:hash e399"},      {"piece", "HEXISTS k:hash e399"},
        {"piece", "HSET k:hash e399 x"},    {"piece", "HSETNX k:hash e399 x"},
        {"piece", "HINCRBY k:hash e399 1"}, {"piece", "HDEL k:hash e399"},
        {"page", "HSET k:hash e399 x"},     {"page", "HDEL k:hash e399"},
    };
    struct split_rig rig = warm_start();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        EXPECT(rig.redis->admin, "(nil)", "EVAL '%s' 0 %s", loss_script, cases[i][0]);
        size_t left = split_pieces(&rig, "k:hash")->count;
        EXPECT(rig.client, SPLITKEY, "%s", cases[i][1]);
        cr_assert_eq(split_pieces(&rig, "k:hash")->count, left);
        EXPECT(rig.client, ":1", "DEL k:hash");
        EXPECT_OK(rig.redis->admin, "FLUSHALL");
        warm_hash(rig, SIZE);
    }
}

SCENARIO(split_direct, watch_sees_every_change_and_nothing_else) {
    static const struct {
        const char *command;
        bool is_noticed;
    } changes[] = {
        {"HSET k:hash e1 v1", true},   {"HDEL k:hash e1", true},
        {"HINCRBY k:hash e1 0", true}, {"HSETNX k:hash e1 x", false},
        {"HDEL k:hash absent", false}, {"HINCRBY k:hash e2 1", false},
    };
    struct split_rig rig = warm_start();
    struct conn *watcher = conn_open(rig.proxy->port);
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        direct_warm(&rig, rig.client, HASH, "k:hash");
        EXPECT_OK(watcher, "WATCH k:hash");
        call(rig.client, "%s", changes[i].command);
        EXPECT_OK(watcher, "MULTI");
        EXPECT(watcher, changes[i].is_noticed ? "(nil)" : "[]", "EXEC");
    }
}

/* Redis reads a long pipeline in parts, and serves other clients between them. */
SCENARIO(split_direct, a_tracking_client_hears_of_a_write_in_the_middle_of_its_reads) {
    enum { PADDING = 200, SENDING_MS = 50 };
    struct split_rig rig = warm_start();
    struct conn *reader = conn_open_resp3(rig.proxy->port);
    EXPECT_OK(reader, "CLIENT TRACKING ON");
    /* These widen the client's window. The write then ends the tracking that they began. */
    for (int i = 0; i < 10 * PADDING; i++)
        queue(reader, "HGET k:hash absent");
    for (int i = 0; i < 10 * PADDING; i++)
        EXPECT_NEXT(reader, "(nil)");
    EXPECT(rig.client, ":0", "HSET k:hash e1 old");
    while (!reply_is(receive(reader), ">[invalidate [k:hash]]"))
        continue;
    server_pause(rig.redis);
    queue(reader, "HGET k:hash e1");
    for (int i = 0; i < PADDING; i++)
        queue(reader, "HEXISTS k:hash %s", filler('z', 40));
    conn_flush(reader);
    sleep_ms(SENDING_MS);
    post(rig.client, "HSET k:hash e1 new");
    sleep_ms(SENDING_MS);
    server_resume(rig.redis);
    EXPECT_NEXT(rig.client, ":0");
    /* An invalidation that comes before the value counts: clients then do not keep that value. */
    for (struct reply *reply = receive(reader); !reply_is(reply, "new"); reply = receive(reader))
        if (reply_is(reply, ">[invalidate [k:hash]]"))
            break;
}

SCENARIO(split_direct, a_pipeline_of_large_values_is_served_within_the_memory_limit) {
    enum { READS = 100, VALUE_BYTES = 200 * KIB };
    struct split_rig rig = warm_hash(
        split_rig_on_server(server_start(""), RULE, "threads: 1\nlimits: {memory: 16MiB}\n"), SIZE);
    EXPECT(rig.client, ":1", "HSET k:hash large %s", filler('x', VALUE_BYTES));
    for (int writes = 0; writes <= 1; writes++) {
        for (int i = 0; i < 4; i++)
            direct_warm(&rig, rig.client, HASH, "k:hash");
        queue(rig.client, writes ? "HINCRBY k:hash count 1" : "HEXISTS k:hash large");
        for (int i = 0; i < READS; i++)
            queue(rig.client, "HGET k:hash large");
        EXPECT_NEXT(rig.client, ":1");
        for (int i = 0; i < READS; i++)
            cr_assert_eq(receive(rig.client)->length, VALUE_BYTES);
    }
}

SCENARIO(split_direct, removals_make_room_under_a_total) {
    struct split_rule rule = {.elements = 100, .more = "max_total_bytes: 256KiB"};
    struct split_rig rig = warm_hash(split_rig_start(rule), SIZE);
    const char *value = filler('x', 10000);
    int count = 0;
    while (reply_is(call(rig.client, "HSET k:hash large%d %s", count, value), ":1"))
        cr_assert_lt(++count, 200);
    direct_warm(&rig, rig.client, HASH, "k:hash");
    while (count-- > 0)
        EXPECT(rig.client, ":1", "HDEL k:hash large%d", count);
    EXPECT(rig.client, ":1", "HSET k:hash large %s", value);
}

static void read_and_add(const struct split_rig *rig, int first, int count) {
    for (int i = first; i < first + count; i++) {
        queue(rig->client, "HGET k:hash e%d", i);
        queue(rig->client, "HSET k:hash e%d v%d", SIZE + i, SIZE + i);
    }
    conn_flush(rig->client);
}

static void expect_read_and_added(const struct split_rig *rig, int first, int count) {
    for (int i = first; i < first + count; i++)
        EXPECT_NEXT(rig->client, text("v%d", i), ":1");
}

SCENARIO(split_direct, commands_outlast_a_migration_and_a_failover) {
    enum { BATCH = 20, STANDSTILL_MS = 50 };
    struct cluster *cluster = cluster_start_with_replicas("");
    struct split_rig rig = warm_hash(split_rig_on_cluster(cluster, RULE, LONG_TIMEOUT), SIZE);
    int slot = key_slot("k:hash");
    int done = 0;
    for (int heads_first = 0; heads_first <= 1; heads_first++, done += BATCH) {
        struct server *target = cluster->nodes[cluster_owner(cluster, slot) == cluster->nodes[0]];
        struct reply *pieces = split_pieces(&rig, "k:hash");
        const char **names = scratch(pieces->count * sizeof *names);
        size_t count = heads_first ? 0 : pieces->count / 2;
        for (size_t i = 0; i < count; i++)
            names[i] = text("%s", pieces->items[i].text);
        struct migration migration = migration_begin(cluster, slot, target);
        for (size_t i = 0; i < count; i++)
            migration_move_key(&migration, names[i]);
        if (heads_first)
            migration_move_key(&migration, "k:hash");
        read_and_add(&rig, done, BATCH);
        sleep_ms(STANDSTILL_MS);
        migration_finish(&migration);
        expect_read_and_added(&rig, done, BATCH);
        direct_warm(&rig, rig.client, HASH, "k:hash");
    }
    struct server *owner = cluster_owner(cluster, slot);
    struct server *replica = cluster->nodes[CLUSTER_PRIMARIES + (owner == cluster->nodes[1])];
    EXPECT_OK(replica->admin, "CLUSTER FAILOVER");
    WAIT_UNTIL(reply_is(call(owner->admin, "ROLE"), "[slave *"));
    read_and_add(&rig, done, BATCH);
    expect_read_and_added(&rig, done, BATCH);
    audit_hashed_table(&rig, "k:hash");
    EXPECT_HOLDS(rig.client, HASH, "k:hash", SIZE + done + BATCH);
}
