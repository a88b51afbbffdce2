/* Split keys as an earlier release stored them, which every later one must read and write.
 *
 * A sample is plain commands in RESP. To make one, with Redis 7.0 or later:
 *     KEYCAP_TEST_KEEP_SAMPLE=FILE integration_tests --filter 'split_sample/what_this_version*'
 * Never make a released sample again, and never change what its keys hold. */
#include "split/interruption.h"
#include "split/twin.h"

#include <time.h>

#define FORMAT_1_SAMPLE KEYCAP_SOURCE_DIR "/tests/split/sample-format-1.resp"
#define SAMPLE_RULE ((struct split_rule){.elements = 4, .bytes = 512})
/* The first second of the year 2200. */
#define FAR_EXPIRY 7258118400LL

enum {
    MANY_PIECES = 201,
    LONG_LIST = 4 * MANY_PIECES,
    LONG_ZSET = 100,
    SOME = 14,
    OVER_A_STEP = 300
};

enum sample_type { STRING, LIST, SET, HASH, ZSET };

/* `count` is of elements, or of a string's lines. */
static const struct sample_key {
    const char *name;
    enum sample_type type;
    int count;
} sample_keys[] = {{"k:string", STRING, 60},
                   {"k:compressed", STRING, 600},
                   {"k:sparse", STRING, 1},
                   {"k:list", LIST, SOME},
                   {"k:long-list", LIST, LONG_LIST},
                   {"k:set", SET, SOME},
                   {"k:hash", HASH, 80},
                   {"k:zset", ZSET, LONG_ZSET},
                   {"k:expiring", HASH, SOME},
                   {"k:{tag}", LIST, SOME},
                   {"k:{", SET, SOME},
                   {"k:}", HASH, SOME},
                   {"k:{}", ZSET, SOME},
                   {"k:{}{tag}", STRING, 60},
                   {"k:}{open", LIST, SOME},
                   {"k:{{a}}{b}", SET, SOME},
                   {"k:half-string", STRING, 8 * OVER_A_STEP},
                   {"k:half-list", LIST, OVER_A_STEP},
                   {"k:half-set", SET, OVER_A_STEP},
                   {"k:half-hash", HASH, 2 * OVER_A_STEP},
                   {"k:half-zset", ZSET, OVER_A_STEP}};

#define FOR_EACH_SAMPLE_KEY(key)                                                                   \
    for (const struct sample_key *(key) = sample_keys;                                             \
         (key) < sample_keys + COUNT_OF(sample_keys); (key)++)

/* Many scores tie, some have no short binary form, and two are infinite. */
static const char *score_of(int number) {
    if (number < 2)
        return number ? "+inf" : "-inf";
    return number % 2 ? "7" : text("%d.1", number - LONG_ZSET / 2);
}

static const char *addition(const struct sample_key *key, int first, int count) {
    static const char *const commands[] = {"APPEND", "RPUSH", "SADD", "HSET", "ZADD"};
    struct bytes command = {0};
    const char *name = key->type == STRING && first == 0 ? "SET" : commands[key->type];
    bytes_printf(&command, "%s %s %s", name, key->name, key->type == STRING ? "\"" : "");
    for (int number = first; number < first + count; number++) {
        if (key->type == STRING)
            bytes_printf(&command, "line %d of the value\\x00\\xff\\r\\n", number);
        else if (key->type == HASH)
            bytes_printf(&command, " f%d v%d", number, number);
        else
            bytes_printf(&command, " %s e%d", key->type == ZSET ? score_of(number) : "", number);
    }
    bytes_printf(&command, "%s", key->type == STRING ? "\"" : "");
    defer(free, command.data);
    return command.data;
}

static bool is_half_adopted(const struct sample_key *key) {
    return strstr(key->name, "half-") != NULL;
}

static void write_contents(struct conn *plain, struct conn *compressing) {
    FOR_EACH_SAMPLE_KEY(key) {
        if (is_half_adopted(key))
            continue;
        EXPECT(strcmp(key->name, "k:compressed") == 0 ? compressing : plain,
               key->type == STRING ? "+OK" : ":*", "%s", addition(key, 0, key->count));
    }
    EXPECT(plain, ":20003", "SETRANGE k:sparse 20000 end");
    EXPECT(plain, ":1", "EXPIREAT k:expiring %lld", FAR_EXPIRY);
}

/* These keys are huge before `conn` adds their last elements, and its replies are not awaited. */
static void write_huge_contents(struct conn *direct, struct conn *conn) {
    FOR_EACH_SAMPLE_KEY(key) {
        if (!is_half_adopted(key))
            continue;
        EXPECT(direct, key->type == STRING ? "+OK" : ":*", "%s", addition(key, 0, key->count - 1));
        queue(conn, "%s", addition(key, key->count - 1, 1));
    }
    post(conn, "ECHO written");
}

static void leave_keys_half_adopted(struct split_rig rig) {
    struct split_rig stalled = interruption_begin(rig);
    write_huge_contents(rig.redis->admin, stalled.client);
    FOR_EACH_SAMPLE_KEY(key) {
        if (is_half_adopted(key))
            interruption_await(&rig, key->name);
    }
    interruption_end(&stalled);
}

static void add_words(struct bytes *command, const struct reply *reply) {
    if (reply->type == '$')
        bytes_printf(command, " %s", quoted(reply->text, reply->length));
    for (size_t i = 0; i < reply->count; i++)
        add_words(command, &reply->items[i]);
}

/* ZRANGE puts a member before its score, and ZADD after it. */
static void swap_pairs(struct reply *pairs) {
    for (size_t i = 0; i + 1 < pairs->count; i += 2) {
        struct reply member = pairs->items[i];
        pairs->items[i] = pairs->items[i + 1];
        pairs->items[i + 1] = member;
    }
}

static void export_key(struct bytes *sample, struct conn *direct, const char *key) {
    static const struct {
        const char *type, *read, *arguments, *write;
    } ways[] = {{"string", "GET", "", "SET"},    {"list", "LRANGE", "0 -1", "RPUSH"},
                {"set", "SMEMBERS", "", "SADD"}, {"zset", "ZRANGE", "0 -1 WITHSCORES", "ZADD"},
                {"hash", "HGETALL", "", "HSET"}, {"stream", "XRANGE", "- +", "XADD"}};
    const char *type = call(direct, "TYPE %s", key)->text;
    size_t way = 0;
    while (strcmp(ways[way].type, type) != 0)
        REQUIRE(++way < COUNT_OF(ways), "%s has the type %s", key, type);
    struct reply *contents = call(direct, "%s %s %s", ways[way].read, key, ways[way].arguments);
    if (strcmp(type, "zset") == 0)
        swap_pairs(contents);
    struct bytes command = {0};
    bytes_printf(&command, "%s %s", ways[way].write, key);
    add_words(&command, contents);
    encode_command(sample, command.data);
    bytes_free(&command);

    long long expiry = EXPECT(direct, ":*", "PEXPIRETIME %s", key)->integer;
    REQUIRE(expiry == -1 || expiry >= FIXED_EXPIRY * 1000, "%s expires too soon", key);
    if (expiry > 0)
        encode_command(sample, text("PEXPIREAT %s %lld", key, expiry));
}

static const char *make_sample(const char *path) {
    struct split_rig rig = split_rig_start(SAMPLE_RULE);
    struct split_rule compressing = SAMPLE_RULE;
    compressing.compress = true;
    struct split_rig second = split_rig_on_server(rig.redis, compressing, "");
    write_contents(rig.client, second.client);
    WAIT_UNTIL(!split_over_budget(&rig, 0));
    proxy_stop(rig.proxy);
    proxy_stop(second.proxy);
    leave_keys_half_adopted(rig);

    struct bytes sample = {0};
    struct reply *keys = call(conn_open(rig.redis->port), "KEYS *");
    for (size_t i = 0; i < keys->count; i++)
        export_key(&sample, rig.redis->admin, quoted(keys->items[i].text, keys->items[i].length));
    defer(free, sample.data);
    REQUIRE(sample.data, "nothing is stored");
    REQUIRE(memmem(sample.data, sample.length, "\x28\xb5\x2f\xfd", 4),
            "the sample holds no zstd frame");
    FILE *file = fopen(path, "we");
    REQUIRE(file && fwrite(sample.data, sample.length, 1, file) == 1 && fclose(file) == 0,
            "cannot write %s", path);
    return path;
}

/* Offers each command to one server after another, since a node redirects what is not its own. */
static void load_sample(const char *path, struct server *const servers[], int count) {
    struct bytes sample = {0};
    FILE *file = fopen(path, "re");
    REQUIRE(file, "cannot read %s", path);
    for (size_t taken; (taken = fread(bytes_reserve(&sample, BUFSIZ), 1, BUFSIZ, file)) > 0;)
        sample.length += taken;
    fclose(file);
    defer(free, sample.data);
    /* The sweep would finish the adoptions before a command has met them. */
    for (int i = 0; i < count; i++)
        EXPECT_OK(servers[i]->admin, "ACL SETUSER default -scan");
    for (size_t offset = 0, length; offset < sample.length; offset += length) {
        length = reply_measure(sample.data + offset, sample.length - offset);
        REQUIRE(length > 0, "%s is cut short", path);
        struct reply *reply = NULL;
        for (int i = 0; i < count && (!reply || reply_is(reply, "-MOVED *")); i++) {
            send_raw(servers[i]->admin, sample.data + offset, length);
            reply = receive(servers[i]->admin);
        }
        REQUIRE(reply && reply->type != '-', "the command at byte %zu was refused", offset);
    }
}

/* The twin would take so long a PTTL for an absolute time, and compare it exactly. */
static void agree_on_whole(struct twin *twin, const struct sample_key *key) {
    if (strcmp(key->name, "k:expiring") != 0) {
        agree_on_key(twin, key->name);
        return;
    }
    agree(twin, "HGETALL k:expiring");
    long long ttl = EXPECT(twin->clients[twin->lane], ":*", "TTL k:expiring")->integer;
    cr_assert_leq(llabs(time(NULL) + ttl - FAR_EXPIRY), PATIENCE_MS / 1000);
}

/* These find an element by way of the stored tables, which a whole read only walks. As one
 * pipeline they meet a half-adopted key before its adoption goes on. */
static void agree_on_elements(struct twin *twin, const struct sample_key *key) {
    static const char *const lookups[] = {"GETBIT", "LINDEX", "SISMEMBER", "HGET", "ZRANK"};
    static const char *const prefixes[] = {"", "", "e", "f", "e"};
    struct bytes pipeline = {0};
    for (int number = 0; number < key->count; number += 1 + key->count / SOME)
        bytes_printf(&pipeline, "%s %s %s%d\n", lookups[key->type], key->name, prefixes[key->type],
                     key->type == STRING ? number * 173 : number);
    agree(twin, "%s", pipeline.data);
    bytes_free(&pipeline);
}

static void agree_on_changes(struct twin *twin, const struct sample_key *key) {
    static const char *const changes[][2] = {{"SETRANGE", "505 across-two-pieces"},
                                             {"LTRIM", "5 -3"},
                                             {"SREM", "e1 e5 e9 e13"},
                                             {"HDEL", "f1 f5 f9 f13"},
                                             {"ZREMRANGEBYSCORE", "-30 7"}};
    agree(twin, "%s", addition(key, key->count, SOME));
    agree(twin, "%s %s %s", changes[key->type][0], key->name, changes[key->type][1]);
}

static void check_loaded_sample(struct split_rig rig, int lane) {
    struct twin *twin = twin_beside(rig, rig.proxy);
    twin->lane = lane;
    write_contents(twin->oracle->admin, twin->oracle->admin);
    struct conn *last_writer = conn_open(twin->oracle->port);
    write_huge_contents(twin->oracle->admin, last_writer);
    WAIT_UNTIL(reply_is(receive(last_writer), "written"));
    EXPECT_PIECES(&rig, "k:long-list", MANY_PIECES);
    cr_assert_eq(call(twin->clients[lane], "KEYS *")->count, COUNT_OF(sample_keys));
    FOR_EACH_SAMPLE_KEY(key) {
        EXPECT_SPLIT(&rig, key->name);
        agree_on_elements(twin, key);
        agree_on_whole(twin, key);
    }
    FOR_EACH_SAMPLE_KEY(key) {
        agree_on_changes(twin, key);
        agree_on_whole(twin, key);
        agree(twin, "DEL %s", key->name);
    }
    EXPECT_NO_PIECES(&rig);
}

/* Through a process that has no rule, and so has only the sample to go by. */
static void check_on_one_server(const char *path) {
    struct server *redis = server_start("");
    load_sample(path, &redis, 1);
    struct proxy *ruleless = proxy_start(redis->port, "");
    check_loaded_sample((struct split_rig){.redis = redis, .proxy = ruleless}, 0);
}

SCENARIO(split_sample, format_1_is_read_and_written_on_one_server) {
    skip_in_control_run();
    check_on_one_server(FORMAT_1_SAMPLE);
}

/* The sample was made on one server, and its pieces must lie in their keys' slots all the same. */
SCENARIO(split_sample, format_1_is_read_and_written_on_a_cluster) {
    skip_in_control_run();
    struct cluster *cluster = cluster_start("");
    load_sample(FORMAT_1_SAMPLE, cluster->nodes, CLUSTER_PRIMARIES);
    struct split_rig rig = split_rig_on_cluster(cluster, SAMPLE_RULE, "");
    check_loaded_sample(rig, 1);
}

SCENARIO(split_sample, what_this_version_stores_makes_a_sample) {
    skip_in_control_run();
    if (server_program_version() < 700)
        cr_skip_test("needs PEXPIRETIME");
    const char *kept = getenv("KEYCAP_TEST_KEEP_SAMPLE");
    check_on_one_server(make_sample(kept ? kept : text("%s/sample", temp_folder())));
}
