/* Faults with big keys and big values that users of other proxies have met. */
#include "split/agreement.h"
#include "split/faults_traffic.h"
#include "split/tools_run.h"

SCENARIO(split_cases, a_key_that_is_deleted_and_made_again_at_once_has_no_old_data) {
    enum { LARGE_BALLAST = 200 };
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct traffic *traffic = traffic_prepare(rig.client, "k:", LARGE_BALLAST);
    traffic_expect_split(traffic, &rig);
    struct background *witness = witness_start(rig.proxy, "witness");
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        queue(rig.client, "DEL %s", traffic_key(traffic, shape));
        for (int number = 0; number < (shape == SHAPE_PAGE ? 1 : SOME_BALLAST); number++)
            shape_queue_addition(rig.client, shape, traffic_key(traffic, shape),
                                 (struct batch){BALLAST, number});
    }
    post(rig.client, "ECHO done");
    for (struct reply *reply; !reply_is(reply = receive(rig.client), "done");)
        REQUIRE(reply->type != '-', "a write got %s", reply_show(reply));
    witness_finish(witness);

    traffic_count_ballast(traffic, SOME_BALLAST);
    traffic_audit(traffic, rig.client);
    traffic_delete_keys(traffic, rig.client);
    EXPECT_NO_PIECES(&rig);
}

static void overwrite_many_times(const struct split_rig *rig, const char *options) {
    enum { OVERWRITES = 100, VALUE_BYTES = 5 * KIB };
    size_t first_pieces = 0;
    for (int round = 0; round < OVERWRITES; round++) {
        EXPECT_OK(rig->client, "SET k:page %s %s", filler((char)('a' + round % 26), VALUE_BYTES),
                  options);
        size_t pieces = split_pieces(rig, "k:page")->count;
        first_pieces = round ? first_pieces : pieces;
        cr_assert_leq(pieces, first_pieces, "overwrite %d left old pieces behind", round);
    }
    EXPECT_PIECES(rig, "k:page", VALUE_BYTES / KIB);
}

SCENARIO(split_cases, a_value_that_was_overwritten_many_times_leaves_nothing_when_it_is_deleted) {
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    overwrite_many_times(&rig, "");
    EXPECT(rig.client, ":1", "DEL k:page");
    EXPECT_NO_PIECES(&rig);
    EXPECT_NOTHING_LEFT(&rig);
}

/* No keycap runs when the keys expire, so Redis has to remove the pieces by itself. */
SCENARIO(split_cases, keys_that_expire_leave_no_piece_even_after_keycap_is_killed) {
    struct split_rig rig = split_rig_start(TRAFFIC_RULE);
    struct traffic *traffic = traffic_prepare(rig.client, "k:", SOME_BALLAST);
    overwrite_many_times(&rig, "EX 1000");
    for (enum shape shape = 0; shape < SHAPES; shape++)
        EXPECT(rig.client, ":1", "PEXPIRE %s 500", traffic_key(traffic, shape));
    proxy_kill(rig.proxy);
    expect_none_stored(__FILE__, __LINE__, &rig, "k:*", PATIENCE_MS);
    proxy_restart(rig.proxy);
    EXPECT_NOTHING_LEFT(&rig);
}

SCENARIO(split_cases, a_whole_read_beyond_the_memory_limit_gets_one_error_and_harms_nobody) {
    enum { FIELDS = 96, FIELD_BYTES = 256 * KIB };
    skip_in_control_run();
    struct split_rig rig = split_rig_on_server(server_start(""), (struct split_rule){.elements = 4},
                                               "limits: {memory: 16MiB}\n");
    const char *value = filler('v', FIELD_BYTES);
    for (int field = 0; field < FIELDS; field++)
        EXPECT(rig.client, ":1", "HSET k:hash %d %s", field, value);
    struct background *witness = witness_start(rig.proxy, "witness");
    EXPECT(rig.client, "-OVERLOADED *", "HGETALL k:hash");
    cr_assert_eq(EXPECT(rig.client, "[*]", "HKEYS k:hash")->count, FIELDS);
    witness_finish(witness);
}

static const char *quoted_items(const struct reply *array) {
    const char *words = "";
    for (size_t i = 0; i < array->count; i++)
        words = text("%s %s", words, quoted(array->items[i].text, array->items[i].length));
    return words;
}

static void expect_stored_faithfully(struct conn *writer, struct conn *reader, struct conn *oracle,
                                     const char *write, const char *read) {
    EXPECT_SAME(writer, oracle, "%s", write);
    EXPECT_SAME(reader, oracle, "%s", read);
    EXPECT_SAME(reader, oracle, "TYPE k:mine");
    EXPECT_SAME(reader, oracle, "DEL k:mine");
}

SCENARIO(split_cases, values_that_resemble_bookkeeping_come_back_unchanged) {
    skip_in_control_run();
    struct split_rule rule = {.elements = 16, .bytes = 6 * KIB, .compress = true};
    struct split_rig rig = split_rig_start(rule);
    struct conn *direct = rig.redis->admin;
    struct conn *oracle = server_start("")->admin;
    struct conn *ruleless = conn_open(proxy_start(rig.redis->port, "")->port);
    EXPECT_OK(rig.client, "SET k:real %s", filler('r', 8 * KIB));
    struct reply *entry = &EXPECT(direct, "[[*]]", "XRANGE k:real - +")->items[0];
    const char *id = text("%s", entry->items[0].text);
    const char *fields = quoted_items(&entry->items[1]);
    const char *const streams[] = {text("1-1 %s", fields), text("%s field value", id),
                                   text("%s %s", id, fields)};
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        EXPECT_SAME(direct, oracle, "XADD k:mine %s", streams[i]);
        expect_stored_faithfully(rig.client, ruleless, oracle,
                                 "XADD k:mine 7000000000000000001-1 a b", "XRANGE k:mine - +");
    }
    expect_stored_faithfully(rig.client, ruleless, oracle, text("RPUSH k:mine %s", fields),
                             "LRANGE k:mine 0 -1");

    /* A compressed piece as a value, once short and once long enough to be split itself. */
    struct reply *names = split_pieces(&rig, "k:real");
    cr_assert_eq(names->count, 1, "the value was not compressed into one piece");
    struct reply *piece = call(direct, "GET %s", names->items[0].text);
    cr_assert_gt(piece->length, 0);
    const char *frame = quoted(piece->text, piece->length);
    expect_stored_faithfully(rig.client, ruleless, oracle, text("SET k:mine %s", frame),
                             "GET k:mine");
    for (size_t copies = 12 * KIB / piece->length + 1; copies > 0; copies--)
        EXPECT_SAME(rig.client, oracle, "APPEND k:mine %s", frame);
    EXPECT_SPLIT(&rig, "k:mine");
    expect_stored_faithfully(rig.client, ruleless, oracle, "STRLEN k:mine", "GET k:mine");
    EXPECT(ruleless, ":8192", "STRLEN k:real");
}
