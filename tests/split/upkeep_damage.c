/* Split keys that have lost a piece. No test knows which piece holds what, so each tries them all.
 */
#include "split/faults_traffic.h"
#include "split/tools_run.h"

/* The names last until the test ends, and end with NULL. */
static const char **piece_names(const struct split_rig *rig, const char *key) {
    struct reply *pieces = split_pieces(rig, key);
    const char **names = scratch((pieces->count + 1) * sizeof *names);
    for (size_t i = 0; i < pieces->count; i++)
        names[i] = text("%s", pieces->items[i].text);
    return names;
}

static void hide(const struct split_rig *rig, const char *piece) {
    EXPECT_OK(rig->redis->admin, "RENAME '%s' hidden", piece);
}

/* Fails if keycap has made an empty piece in its place. */
static void bring_back(const struct split_rig *rig, const char *piece) {
    EXPECT(rig->redis->admin, ":1", "RENAMENX hidden '%s'", piece);
}

static void expect_answer_or_refusal(struct conn *client, const char *answer) {
    struct reply *reply = receive(client);
    if (!reply_is(reply, SPLITKEY))
        EXPECT_REPLY(reply, answer);
}

/* Reads single elements, and writes ones that are there already. Neither may find them absent. */
static void probe_elements(struct conn *client, enum shape shape, const char *key) {
    for (int number = 0; number < SOME_BALLAST; number += 4) {
        const char *element = text("102%05d", number);
        if (shape == SHAPE_LIST) {
            queue(client, "LINDEX %s %d", key, number * BATCH_PARTS);
        } else if (shape == SHAPE_JOURNAL) {
            int offset = number * JOURNAL_BATCH_BYTES;
            queue(client, "GETRANGE %s %d %zu", key, offset, offset + strlen(element) - 1);
        } else if (shape != SHAPE_PAGE) {
            shape_queue_addition(client, shape, key, (struct batch){BALLAST, number});
            element = ":0";
        } else {
            return;
        }
        expect_answer_or_refusal(client, element);
    }
}

SCENARIO(split_upkeep, a_missing_piece_is_an_error_where_the_backend_does_not_evict) {
    skip_in_control_run();
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct traffic *traffic = traffic_prepare(rig.client, "k:", SOME_BALLAST);
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        const char *key = traffic_key(traffic, shape);
        int refusals = 0;
        for (const char **piece = piece_names(&rig, key); *piece; piece++) {
            hide(&rig, *piece);
            probe_elements(rig.client, shape, key);
            struct reply *whole = shape_read_whole(rig.client, shape, key);
            const char *flaw = traffic_flaw(traffic, shape, whole);
            REQUIRE(!flaw || reply_is(whole, SPLITKEY), "without %s: %s", *piece, flaw);
            refusals += flaw != NULL;
            bring_back(&rig, *piece);
        }
        cr_assert_geq(refusals, 2, "%s did not miss its pieces", key);
    }
    traffic_audit(traffic, rig.client);
}

/* Hides one piece after another until a whole read misses one, and returns that read's reply. */
static struct reply *lose_a_piece(const struct split_rig *rig, struct traffic *traffic,
                                  enum shape shape) {
    const char *key = traffic_key(traffic, shape);
    for (const char **piece = piece_names(rig, key); *piece; piece++) {
        hide(rig, *piece);
        struct reply *whole = shape_read_whole(rig->client, shape, key);
        if (traffic_flaw(traffic, shape, whole)) {
            EXPECT(rig->redis->admin, ":1", "DEL hidden");
            return whole;
        }
        bring_back(rig, *piece);
    }
    FAIL("%s did not miss its pieces", key);
}

SCENARIO(split_upkeep, the_tools_leave_a_damaged_key_alone_and_its_owner_can_delete_it) {
    skip_in_control_run();
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct traffic *traffic = traffic_prepare(rig.client, "k:", SOME_BALLAST);
    for (enum shape shape = 0; shape < SHAPES; shape++)
        EXPECT_REPLY(lose_a_piece(&rig, traffic, shape), SPLITKEY);
    long long stored = split_stored_keys(&rig);
    split_tool_run(&rig, "gc");
    cr_assert_eq(split_stored_keys(&rig), stored, "gc removed part of a damaged key");

    process_wait(split_tool_start(&rig, "merge --prefix k:", text("%s/log", temp_folder())));
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        struct reply *whole = shape_read_whole(rig.client, shape, traffic_key(traffic, shape));
        REQUIRE(reply_is(whole, SPLITKEY) || !traffic_flaw(traffic, shape, whole),
                "merge made a part of %s its whole", traffic_key(traffic, shape));
    }
    traffic_delete_keys(traffic, rig.client);
    split_tool_run(&rig, "gc");
    EXPECT_NOTHING_LEFT(&rig);
}

SCENARIO(split_upkeep, a_missing_piece_evicts_the_whole_key_where_the_backend_evicts) {
    skip_in_control_run();
    struct server *redis = server_start("maxmemory 1gb\nmaxmemory-policy allkeys-lru\n");
    struct split_rig rig = split_rig_on_server(redis, TRAFFIC_RULE, "");
    struct traffic *traffic = traffic_prepare(rig.client, "k:", SOME_BALLAST);
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        const char *key = traffic_key(traffic, shape);
        EXPECT(rig.client, ":1", "EXPIRE %s 1000", key);
        EXPECT_REPLY(lose_a_piece(&rig, traffic, shape), shape < SHAPE_JOURNAL ? "[]" : "(nil)");
        EXPECT(rig.client, "+none", "TYPE %s", key);
        EXPECT(redis->admin, ":0", "EXISTS %s", key);
    }
    EXPECT_NOTHING_LEFT(&rig);
    traffic_audit(traffic_prepare(rig.client, "k:", SOME_BALLAST), rig.client);
    EXPECT(rig.client, ":-1", "TTL k:hash");
}
