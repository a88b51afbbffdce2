/* Clients that wait for a change to a split key: by WATCH, by tracking, or in a blocking pop. */
#include "split/kinds.h"

enum { SIZE = 30 };

/* Each changes the key, and leaves its size as it is. */
static const char *const overwrites[KINDS] = {
    [KIND_STRING] = "SETRANGE k:string 1500 x", [KIND_LIST] = "LSET k:list 15 x",
    [KIND_SET] = "EXPIRE k:set 1000",           [KIND_HASH] = "HSET k:hash e15 x",
    [KIND_ZSET] = "ZADD k:zset 15.5 e15",
};

/* Writes that Redis does not count as a change. */
static const char *const idle_writes[KINDS] = {
    [KIND_STRING] = "SETNX k:string x", [KIND_LIST] = "LREM k:list 0 absent",
    [KIND_SET] = "SADD k:set e15",      [KIND_HASH] = "HDEL k:hash absent",
    [KIND_ZSET] = "ZADD k:zset 15 e15",
};

struct change {
    const char *command;
    bool is_noticed;
};

enum { CHANGES = 8 };

/* For a key that is full, but not yet split. */
static struct change change_number(const struct kind *kind, int number) {
    const struct change changes[CHANGES] = {
        {kind_add(kind, kind->key, 4, SIZE - 4), true},
        {kind_read(kind, kind->key), false},
        {idle_writes[kind - kinds], false},
        {text("COPY %s k:copy REPLACE", kind->key), false},
        {overwrites[kind - kinds], true},
        {kind_add(kind, kind->key, SIZE, 1), true},
        {text("RENAME k:copy %s", kind->key), true},
        {text("DEL %s", kind->key), true},
    };
    return changes[number];
}

static void make_change(struct conn *writer, struct change change) {
    struct reply *reply = call(writer, "%s", change.command);
    REQUIRE(reply->type != '-', "%.100s: %s", change.command, reply->text);
}

SCENARIO(split_watching, watch_sees_every_change_and_nothing_else) {
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    struct conn *writer = conn_open(split_rig_add_proxy(&rig, "")->port);
    FOR_EACH_KIND(kind) {
        kind_fill(writer, kind, kind->key, 4);
        for (int i = 0; i < CHANGES; i++) {
            struct change change = change_number(kind, i);
            EXPECT_OK(rig.client, "WATCH %s", kind->key);
            EXPECT(rig.client, ":*", "%s %s", kind->size_command, kind->key);
            make_change(writer, change);
            EXPECT_OK(rig.client, "MULTI");
            EXPECT(rig.client, "+QUEUED", "%s %s", kind->size_command, kind->key);
            struct reply *result = call(rig.client, "EXEC");
            REQUIRE(reply_is(result, change.is_noticed ? "(nil)" : "[:*]"), "after %.60s: %s",
                    change.command, reply_show(result));
            if (i == 0)
                EXPECT_SPLIT(&rig, kind->key);
        }
    }
}

SCENARIO(split_watching, an_aborted_transaction_splits_nothing) {
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    FOR_EACH_KIND(kind) {
        EXPECT_OK(rig.client, "WATCH guard");
        EXPECT(rig.redis->admin, ":*", "INCR guard");
        queue(rig.client, "MULTI");
        queue(rig.client, "%s", kind_add(kind, kind->key, 0, SIZE));
        queue(rig.client, "EXEC");
        EXPECT_NEXT(rig.client, "+OK", "+QUEUED", "(nil)");
        EXPECT(rig.client, ":0", "EXISTS %s", kind->key);
    }
    EXPECT(rig.redis->admin, ":1", "DEL guard");
    EXPECT_NOTHING_LEFT(&rig);
}

/* Reads the pushes up to an invalidation of the key. Those of its pieces do no harm. */
static bool is_told_of(struct conn *reader, const char *key, int wait_ms) {
    for (struct reply *push; (push = try_receive(reader, wait_ms));) {
        const struct reply *names = &EXPECT_REPLY(push, ">[invalidate [*]]")->items[1];
        for (size_t i = 0; i < names->count; i++)
            if (!strcmp(names->items[i].text, key))
                return true;
    }
    return false;
}

static void expect_tracking(const char *options) {
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    FOR_EACH_KIND(kind) {
        kind_fill(rig.client, kind, kind->key, 4);
        for (int i = 0; i < CHANGES; i++) {
            struct change change = change_number(kind, i);
            struct conn *reader = conn_open_resp3(rig.proxy->port);
            EXPECT_OK(reader, "CLIENT TRACKING ON %s", options);
            cr_assert_not(reply_is(call(reader, "%s", kind_read(kind, kind->key)), "-*"));
            make_change(rig.client, change);
            bool told = is_told_of(reader, kind->key, change.is_noticed ? PATIENCE_MS : 20);
            REQUIRE(told == change.is_noticed, "after %.60s: told %d", change.command, told);
            conn_close(reader);
        }
    }
}

SCENARIO(split_watching, a_tracking_client_is_told_of_the_key) {
    expect_tracking("");
}

SCENARIO(split_watching, a_broadcast_names_the_key) {
    expect_tracking("BCAST PREFIX k:");
}

struct consumer {
    const char *command;
    int kind;
    const char *served;
    int taken;
};

static const struct consumer consumers[] = {
    {"BLPOP k:{q}other k:{q} 0", KIND_LIST, "[k:{q} e0]", 1},
    {"BRPOP k:{q} 100", KIND_LIST, "[k:{q} e29]", 1},
    {"BLMOVE k:{q} k:{q}done LEFT RIGHT 0", KIND_LIST, "e0", 1},
    {"BRPOPLPUSH k:{q} {q}done 0", KIND_LIST, "e29", 1},
    {"BZPOPMIN k:{q} 0", KIND_ZSET, "[k:{q} e0 0]", 1},
    {"BZPOPMAX k:{q}other k:{q} 0", KIND_ZSET, "[k:{q} e29 29]", 1},
    {"BLMPOP 0 1 k:{q} LEFT COUNT 6", KIND_LIST, "[k:{q} [e0 e1 e2 e3 e4 e5]]", 6},
    {"BZMPOP 0 1 k:{q} MAX COUNT 2", KIND_ZSET, "[k:{q} [[e29 29] [e28 28]]]", 2},
};

enum { CONSUMERS_OF_REDIS_6 = 6 };

enum arrival { BY_PUSH, BY_TRANSACTION, BY_RENAME, ARRIVALS };

static void deliver(const struct split_rig *rig, const struct kind *kind, enum arrival arrival) {
    if (arrival == BY_PUSH) {
        EXPECT(rig->client, ":30", "%s", kind_add(kind, "k:{q}", 0, SIZE));
    } else if (arrival == BY_TRANSACTION) {
        queue(rig->client, "MULTI");
        queue(rig->client, "%s", kind_add(kind, "k:{q}", 0, 1));
        queue(rig->client, "%s", kind_add(kind, "k:{q}", 1, SIZE - 1));
        queue(rig->client, "EXEC");
        EXPECT_NEXT(rig->client, "+OK", "+QUEUED", "+QUEUED", "[:1 :*]");
    } else {
        kind_split(rig, kind, "k:{q}new", SIZE);
        EXPECT_OK(rig->client, "RENAME k:{q}new k:{q}");
    }
}

static void await_waiting(const struct split_rig *rig, int clients) {
    WAIT_UNTIL(info_number(split_holder(rig, "q"), "clients", "blocked_clients") == clients);
}

static void expect_consumers_served(struct split_rig rig, int consumer_port) {
    size_t count = server_version(rig.redis) < 700 ? CONSUMERS_OF_REDIS_6 : COUNT_OF(consumers);
    struct conn *waiter = conn_open(consumer_port);
    for (size_t i = 0; i < count + ARRIVALS - 1; i++) {
        const struct consumer *consumer = &consumers[i % count];
        const struct kind *kind = &kinds[consumer->kind];
        post(waiter, "%s", consumer->command);
        await_waiting(&rig, 1);
        deliver(&rig, kind, i < count ? BY_PUSH : (enum arrival)(i - count + 1));
        EXPECT_NEXT(waiter, consumer->served);
        EXPECT_SPLIT(&rig, "k:{q}");
        EXPECT(rig.client, text(":%d", SIZE - consumer->taken), "%s k:{q}", kind->size_command);
        EXPECT(rig.client, ":1", "DEL k:{q}");
    }
    EXPECT(rig.client, "[e0]", "LRANGE k:{q}done 0 -1");
    EXPECT(rig.client, "[e29]", "LRANGE {q}done 0 -1");
}

SCENARIO(split_watching, a_waiting_consumer_is_served_by_the_push_that_splits) {
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    expect_consumers_served(rig, rig.proxy->port);
}

SCENARIO(split_watching, so_is_one_on_a_process_with_no_rules) {
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    expect_consumers_served(rig, proxy_start(rig.redis->port, "")->port);
}

SCENARIO(split_watching, so_is_one_on_a_cluster) {
    struct split_rig rig = split_rig_on_cluster(cluster_start(""), FOUR_ELEMENTS, "");
    expect_consumers_served(rig, split_rig_add_proxy(&rig, "")->port);
}

SCENARIO(split_watching, each_of_many_consumers_gets_its_own_element) {
    enum { WAITERS = 8 };
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    struct conn *waiters[WAITERS];
    for (int i = 0; i < WAITERS; i++)
        post(waiters[i] = conn_open(rig.proxy->port), "BLPOP k:{q} 0");
    await_waiting(&rig, WAITERS);
    deliver(&rig, &kinds[KIND_LIST], BY_PUSH);
    unsigned taken = 0;
    for (int i = 0; i < WAITERS; i++) {
        const char *element = EXPECT_NEXT(waiters[i], "[k:{q} e*]")->items[1].text;
        taken |= 1U << (unsigned)strtol(element + 1, NULL, 10);
    }
    cr_assert_eq(taken, (1U << WAITERS) - 1);
    EXPECT(rig.client, ":22", "LLEN k:{q}");
}

SCENARIO(split_watching, a_consumer_that_has_left_takes_nothing) {
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    struct conn *waiter = conn_open(rig.proxy->port);
    long long began = now_ms();
    EXPECT(waiter, "(nil)", "BLPOP k:{q} 0.3");
    cr_assert_geq(now_ms() - began, 290);
    post(waiter, "BLPOP k:{q} 0");
    await_waiting(&rig, 1);
    conn_close(waiter);
    WAIT_UNTIL(!reply_is(call(rig.client, "CLIENT LIST"), "*id=*\nid=*"));
    await_waiting(&rig, 0);
    deliver(&rig, &kinds[KIND_LIST], BY_PUSH);
    sleep_ms(300);
    EXPECT_HOLDS(rig.client, &kinds[KIND_LIST], "k:{q}", SIZE);
}
