/* Split keys under Redis's ACLs, and without its script cache. */
#include "split/twin.h"

enum { SIZE = 12 };

#define NOPERM "-NOPERM *"

/* Each user is new, so that nothing which keycap has learnt of an earlier one applies. */
static struct conn *user_with(const struct split_rig *rig, const char *rights) {
    static int serial;
    EXPECT_OK(rig->redis->admin, "ACL SETUSER user%d on >secret %s", ++serial, rights);
    struct conn *client = conn_open(rig->proxy->port);
    EXPECT_OK(client, "AUTH user%d secret", serial);
    return client;
}

static struct split_rig rig_with_split_keys(void) {
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    FOR_EACH_KIND(kind) {
        kind_split(&rig, kind, kind->key, SIZE);
    }
    return rig;
}

static void expect_no_writes(const struct split_rig *rig, struct conn *user) {
    FOR_EACH_KIND(kind) {
        EXPECT(user, NOPERM, "%s", kind_add(kind, kind->key, SIZE, 1));
        EXPECT(user, NOPERM, "DEL %s", kind->key);
        EXPECT(user, NOPERM, "EXPIRE %s 0", kind->key);
        EXPECT_HOLDS(rig->client, kind, kind->key, SIZE);
    }
}

SCENARIO(split_rights, a_reader_reads_and_cannot_write) {
    struct split_rig rig = rig_with_split_keys();
    struct conn *reader = user_with(&rig, "~k:* +@read +@scripting");
    FOR_EACH_KIND(kind) {
        EXPECT_HOLDS(reader, kind, kind->key, SIZE);
        EXPECT(reader, text("+%s", kind->type), "TYPE %s", kind->key);
    }
    expect_no_writes(&rig, reader);
}

SCENARIO(split_rights, a_user_of_one_prefix_splits_there_and_sees_no_other) {
    struct split_rig rig = rig_with_split_keys();
    struct conn *user = user_with(&rig, "~k:mine:* +@all");
    FOR_EACH_KIND(kind) {
        kind_fill(user, kind, "k:mine:a", SIZE);
        EXPECT_SPLIT(&rig, "k:mine:a");
        EXPECT_OK(user, "RENAME k:mine:a k:mine:{}b");
        EXPECT_HOLDS(user, kind, "k:mine:{}b", SIZE);
        EXPECT(user, NOPERM, "COPY k:mine:{}b k:theirs");
        EXPECT(user, NOPERM, "COPY %s k:mine:a", kind->key);
        EXPECT(user, NOPERM, "%s %s", kind->size_command, kind->key);
        EXPECT(user, NOPERM, "%s", kind_read(kind, kind->key));
    }
    expect_no_writes(&rig, user);
}

SCENARIO(split_rights, a_process_with_no_rules_reads_what_a_user_of_one_prefix_split) {
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    kind_fill(user_with(&rig, "~k:mine:* +@all"), &kinds[KIND_SET], "k:mine:a", SIZE);
    EXPECT_SPLIT(&rig, "k:mine:a");
    struct conn *other = conn_open(proxy_start(rig.redis->port, "")->port);
    EXPECT_HOLDS(other, &kinds[KIND_SET], "k:mine:a", SIZE);
}

SCENARIO(split_rights, a_denied_command_stays_denied) {
    static const char *const commands[] = {
        "GET k:string",
        "STRLEN k:string",
        "APPEND k:string x",
        "LINDEX k:list 0",
        "LINSERT k:list BEFORE e1 x",
        "SCARD k:set",
        "SPOP k:set",
        "SUNION k:set",
        "HGETALL k:hash",
        "HLEN k:hash",
        "HINCRBY k:hash n 1",
        "ZRANK k:zset e1",
        "ZPOPMIN k:zset",
        "COPY k:set k:b",
        "EXPIRE k:set 0",
        "DEL k:set",
    };
    struct split_rig rig = rig_with_split_keys();
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        int length = (int)strcspn(commands[i], " ");
        struct conn *user = user_with(&rig, text("~* +@all -%.*s", length, commands[i]));
        EXPECT(user, NOPERM, "%s", commands[i]);
        queue(user, "MULTI");
        queue(user, "%s", commands[i]);
        queue(user, "EXEC");
        EXPECT_NEXT(user, "+OK", NOPERM, "-EXECABORT *");
        conn_close(user);
    }
    FOR_EACH_KIND(kind) {
        EXPECT_HOLDS(rig.client, kind, kind->key, SIZE);
    }
}

static void expect_no_splitting_for(const char *rights, const char *refusal) {
    skip_in_control_run();
    struct split_rig rig = rig_with_split_keys();
    struct conn *user = user_with(&rig, rights);
    FOR_EACH_KIND(kind) {
        EXPECT(user, refusal, "%s", kind_read(kind, kind->key));
        EXPECT(user, refusal, "%s", kind_add(kind, kind->key, SIZE, 1));
        EXPECT_HOLDS(rig.client, kind, kind->key, SIZE);
        EXPECT(user, refusal, "%s", kind_add(kind, "k:new", 0, SIZE));
        EXPECT(user, ":0", "EXISTS k:new");
    }
}

SCENARIO(split_rights, a_user_without_scripts_is_told_what_it_lacks) {
    expect_no_splitting_for("~* +@all -@scripting", "-NOPERM *EVAL*");
}

SCENARIO(split_rights, a_user_of_exact_names_is_refused) {
    expect_no_splitting_for("~k:string ~k:list ~k:set ~k:hash ~k:zset ~k:new +@all", NOPERM);
}

static bool is_allowed(struct conn *user, const char *command) {
    struct reply *reply = call(user, "%s", command);
    if (reply->type == '-')
        expect_reply(__FILE__, __LINE__, reply, NOPERM, command);
    return reply->type != '-';
}

/* Each write is done whole or refused whole. Returns how many were refused. */
static int write_without_tearing(const struct split_rig *rig, struct conn *user,
                                 const struct kind *kind) {
    int refused = 0;
    int size = 2;
    kind_fill(rig->client, kind, "k:a", size);
    EXPECT(rig->client, ":1", "EXPIRE k:a 5000");
    /* The first round splits the key, and the second its pieces. */
    for (int round = 0; round < 2; round++) {
        const char *add = kind_add(kind, "k:a", size, SIZE);
        if (!is_allowed(user, add)) {
            refused++;
            EXPECT_HOLDS(rig->client, kind, "k:a", size);
            EXPECT(rig->client, ":*", "%s", add);
        }
        size += SIZE;
    }
    const char *key = is_allowed(user, "RENAME k:a k:b") ? "k:b" : "k:a";
    EXPECT_HOLDS(rig->client, kind, key, size);
    cr_assert_gt(EXPECT(rig->client, ":*", "TTL %s", key)->integer, 0);
    if (!is_allowed(user, text("DEL %s", key))) {
        EXPECT_HOLDS(rig->client, kind, key, size);
        EXPECT(rig->client, ":1", "DEL %s", key);
    }
    EXPECT_NO_PIECES(rig);
    return refused;
}

SCENARIO(split_rights, a_user_who_lacks_one_command_tears_nothing) {
    static const char *const commands[] = {
        "xadd",
        "xrange",
        "del",
        "unlink",
        "rename",
        "set",
        "get",
        "pexpireat",
        "pttl",
        "time",
        "exists",
        "type",
        "memory",
        "rpush",
        "sadd",
        "hset",
        "zadd",
        "append",
        "srem",
        "ltrim",
        "hdel",
        "zrem",
        "zremrangebyrank",
    };
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    int refused = 0;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct conn *user = user_with(&rig, text("~* +@all -%s", commands[i]));
        FOR_EACH_KIND(kind) {
            refused += write_without_tearing(&rig, user, kind);
        }
        conn_close(user);
    }
    cr_assert_geq(refused, 2 * KINDS);
}

SCENARIO(split_rights, script_flush_in_a_pipeline_or_a_transaction_changes_no_reply) {
    struct twin *twin = twin_start(FOUR_ELEMENTS);
    twin_split_all(twin, SIZE);
    FOR_EACH_KIND(kind) {
        const char *read = kind_read(kind, kind->key);
        const char *commands =
            text("%s\nSCRIPT FLUSH\n%s\n%s\nSCRIPT FLUSH\n%s", kind_add(kind, kind->key, 20, 5),
                 kind_add(kind, kind->key, 30, 5), read, read);
        agree(twin, "%s\nMULTI\n%s\nEXEC", commands, commands);
    }
}

SCENARIO(split_rights, script_flush_by_another_client_keeps_a_pipeline_in_order) {
    enum { ROUNDS = 10, DEPTH = 20 };
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    const struct kind *list = &kinds[KIND_LIST];
    for (int first = 0; first < ROUNDS * DEPTH; first += DEPTH) {
        for (int i = first; i < first + DEPTH; i++) {
            post(rig.client, "%s", kind_add(list, "k:list", i, 1));
            if (i % 7 == 0)
                EXPECT_OK(rig.redis->admin, "SCRIPT FLUSH");
        }
        for (int i = first; i < first + DEPTH; i++)
            EXPECT_NEXT(rig.client, text(":%d", i + 1));
    }
    EXPECT_SPLIT(&rig, "k:list");
    EXPECT_HOLDS(rig.client, list, "k:list", ROUNDS * DEPTH);
}
