/* The same random pipelines go to a plain server and through keycap; the bytes must not differ.
 * KEYCAP_TEST_SEED tries other pipelines. */
#include "proxy/random_commands.h"
#include "proxy/stage.h"

enum { PIPELINES = 200, LONGEST_PIPELINE = 60 };

/* Short blocking waits end soon, and hashes keep the order in which their fields came. */
#define PREDICTABLE_SERVER "hz 500\nhash-max-ziplist-value 100000\n"
#define DISTANT_LIMITS                                                                             \
    "rules: [{prefix: \"\", max_elements: 100000, max_bytes: 64MiB, max_element_bytes: 1MiB,"      \
    " max_reply_elements: 100000}]\n"

struct tally {
    int replies;
    int errors;
};

static const char *sample_payload(struct conn *oracle) {
    EXPECT(oracle, ":2", "RPUSH sample restored list");
    const struct reply *dump = call(oracle, "DUMP sample");
    const char *escaped = "";
    for (size_t i = 0; i < dump->length; i++)
        escaped = text("%s\\x%02x", escaped, (unsigned char)dump->text[i]);
    EXPECT(oracle, ":1", "DEL sample");
    return escaped;
}

static const char *random_pipeline(struct command_source *source) {
    struct bytes script = {0};
    int left = rng_between(&source->rng, 1, LONGEST_PIPELINE);
    do
        add_random_commands(source, &script);
    while (--left > 0);
    defer(free, script.data);
    return script.data;
}

static int line_length(const char *line) {
    return (int)strcspn(line, "\n");
}

static void compare_pipeline(struct conn *client, struct conn *oracle, const char *script,
                             struct tally *tally) {
    for (const char *line = script; *line; line += line_length(line) + 1)
        queue(client, "%.*s", line_length(line), line);
    conn_flush(client);
    for (const char *line = script; *line; line += line_length(line) + 1) {
        /* One at a time: Valkey 9.1 stalls on a large argument behind a blocked command. */
        struct reply *expected = call(oracle, "%.*s", line_length(line), line);
        struct reply *got = try_receive(client, PATIENCE_MS);
        REQUIRE(got && same_bytes(got, expected),
                "command %d: %.300s\nRedis:  %c %.600s\nkeycap: %c %.600s\nafter: %s",
                tally->replies, text("%.*s", line_length(line), line), expected->type,
                reply_show(expected), got ? got->type : ' ', got ? reply_show(got) : "nothing",
                text("%.*s", line - script > 600 ? 600 : (int)(line - script),
                     line - script > 600 ? line - 600 : script));
        tally->replies++;
        tally->errors += expected->type == '-';
    }
}

static void compare_stored_data(const struct stage *stage, struct conn *oracle) {
    for (const char *tag = KEY_TAGS; *tag; tag++) {
        struct conn *holder = stage_holder(stage, text("%c", *tag));
        for (const char *type = KEY_TYPES; *type; type++)
            for (int number = 0; number < KEYS_OF_A_TYPE; number++)
                EXPECT_SAME(holder, oracle, "DEBUG DIGEST-VALUE {%c}%c%d", *tag, *type, number);
    }
    cr_assert_gt(EXPECT_SAME(stage->client, oracle, "DBSIZE")->integer, 0);
}

static void run_differential(struct stage stage, uint64_t seed) {
    const char *other_seed = getenv("KEYCAP_TEST_SEED");
    struct server *plain = server_start(PREDICTABLE_SERVER);
    struct command_source source = {
        .rng = {seed + (other_seed ? strtoull(other_seed, NULL, 10) : 0)},
        .for_cluster = stage.cluster != NULL,
        .payload = sample_payload(plain->admin)};
    struct conn *clients[] = {conn_open(stage.port), conn_open_resp3(stage.port)};
    struct conn *oracles[] = {conn_open(plain->port), conn_open_resp3(plain->port)};
    struct tally tally = {0};
    for (int i = 0; i < PIPELINES; i++)
        compare_pipeline(clients[i % 2], oracles[i % 2], random_pipeline(&source), &tally);
    compare_stored_data(&stage, plain->admin);
    cr_assert_lt(tally.errors, tally.replies / 4, "the commands mostly fail, and so show little");
}

SCENARIO(differential, one_server) {
    run_differential(stage_server(PREDICTABLE_SERVER, ""), 1000);
}

SCENARIO(differential, one_server_under_a_rule) {
    run_differential(stage_server(PREDICTABLE_SERVER, DISTANT_LIMITS), 2000);
}

SCENARIO(differential, cluster) {
    run_differential(stage_before(cluster_start(PREDICTABLE_SERVER), ""), 3000);
}

SCENARIO(differential, cluster_under_a_rule) {
    run_differential(stage_before(cluster_start(PREDICTABLE_SERVER), DISTANT_LIMITS), 4000);
}
