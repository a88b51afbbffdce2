/* Strings under compress: true. */
#include "split/twin.h"

enum { BUDGET = 4096 };

#define COMPRESSING ((struct split_rule){.bytes = BUDGET, .compress = true})

/* These are as in a command. */
static const char *json_of(int records) {
    struct rng rng = {1};
    struct bytes json = {0};
    for (int i = 0; i < records; i++)
        bytes_printf(&json,
                     "{\"id\":%d,\"name\":\"user%d\",\"active\":true,\"tags\":[\"a\",\"b\"]},", i,
                     rng_below(&rng, 1000));
    defer(free, json.data);
    return quoted(json.data, json.length);
}

static const char *noise_of(size_t length) {
    struct rng rng = {2};
    char *noise = scratch(length);
    for (size_t i = 0; i < length; i++)
        noise[i] = (char)rng_next(&rng);
    return quoted(noise, length);
}

/* Pages included. */
static long long stored_bytes(const struct split_rig *rig, const char *key) {
    struct conn *direct = conn_open(rig->redis->port);
    struct reply *pieces = split_pieces(rig, key);
    long long bytes = 0;
    for (size_t i = 0; i < pieces->count; i++)
        bytes += call(direct, "STRLEN %s", quoted(pieces->items[i].text, pieces->items[i].length))
                     ->integer;
    conn_close(direct);
    return bytes;
}

SCENARIO(split_compression, a_value_that_then_fits_has_one_piece) {
    struct twin *twin = twin_start(COMPRESSING);
    agree(twin, "SET k:a %s\nGET k:a\nSTRLEN k:a", json_of(400));
    EXPECT_SPLIT(&twin->rig, "k:a");
    cr_assert_leq(split_pieces(&twin->rig, "k:a")->count, 1);
    EXPECT_WITHIN_BUDGET(&twin->rig);
}

SCENARIO(split_compression, a_value_within_the_budget_stays_as_it_is) {
    struct split_rig rig = split_rig_start(COMPRESSING);
    EXPECT_OK(rig.client, "SET k:a %s", filler('x', BUDGET));
    EXPECT(rig.redis->admin, filler('x', BUDGET), "GET k:a");
}

SCENARIO(split_compression, saves_space_and_never_costs_any) {
    enum { NOISE_BYTES = 50000 };
    struct twin *twin = twin_start(COMPRESSING);
    agree(twin, "SET k:json %s\nSET k:noise %s\nMGET k:json k:noise", json_of(10000),
          noise_of(NOISE_BYTES));
    EXPECT_PIECES(&twin->rig, "k:json", 2);
    long long length = EXPECT(twin->rig.client, ":*", "STRLEN k:json")->integer;
    cr_assert_lt(stored_bytes(&twin->rig, "k:json"), length / 4);
    cr_assert_leq(stored_bytes(&twin->rig, "k:noise"), NOISE_BYTES);
    EXPECT_WITHIN_BUDGET(&twin->rig);
}

SCENARIO(split_compression, is_off_unless_asked_for) {
    skip_in_control_run();
    struct split_rig rig = split_rig_start((struct split_rule){.bytes = BUDGET});
    EXPECT_OK(rig.client, "SET k:a %s", filler('x', 10 * BUDGET));
    cr_assert_geq(stored_bytes(&rig, "k:a"), 10 * BUDGET);
}

SCENARIO(split_compression, a_compressed_value_can_be_edited) {
    struct split_rig rig = split_rig_start(COMPRESSING);
    struct twin *twin = twin_beside(rig, proxy_start(rig.redis->port, ""));
    const char *json = json_of(2000);
    const char *edits =
        text("GETRANGE k:a 5 20\nGETRANGE k:a 30000 -30000\nAPPEND k:a tail\nGETRANGE k:a -9 -1\n"
             "SETRANGE k:a 50000 %s\nGETRANGE k:a 49990 50010\nSETBIT k:a 77 1\nGETBIT k:a 77\n"
             "BITFIELD k:a INCRBY u16 800003 9 GET i64 160000\nBITCOUNT k:a\nBITPOS k:a 1 90000\n"
             "APPEND k:a %s\nSETRANGE k:a 300000 far\nINCR k:a\nSTRLEN k:a\nGET k:a",
             noise_of(3 * BUDGET), json_of(300));
    for (twin->lane = 0; twin->lane < LANES; twin->lane++) {
        /* The process with no rules would not split it. */
        EXPECT_SAME(rig.client, twin->oracle->admin, "SET k:a %s", json);
        agree(twin, twin->lane % 2 ? "MULTI\n%s\nEXEC" : "%s", edits);
        EXPECT_WITHIN_BUDGET(&rig);
        agree_on_key(twin, "k:a");
    }
    twin->lane = 0;
    agree(twin, "MULTI\nSET k:a %s\nCOPY k:a k:b\n%s\nGETDEL k:b\nEXEC", json, edits);
    EXPECT_WITHIN_BUDGET(&rig);
    agree(twin, "GETDEL k:a");
    EXPECT_NO_PIECES(&rig);
}

SCENARIO(split_compression, a_value_that_is_itself_compressed_comes_back_unchanged) {
    /* A whole zstd frame, which holds "x". */
    const char *frame = "\\x28\\xb5\\x2f\\xfd\\x20\\x01\\x09\\x00\\x00x";
    struct twin *twin = twin_start((struct split_rule){.bytes = 10, .compress = true});
    agree(twin, "SET k:a \"%s\"\nGET k:a\nAPPEND k:a \"%s%s\"\nGET k:a", frame, frame, frame);
    EXPECT_SPLIT(&twin->rig, "k:a");
}
