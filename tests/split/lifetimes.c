/* Pieces live as long as their key, and no longer. */
#include "split/twin.h"

enum { SIZE = 30, SHORT_TTL_MS = 1500, LONGEST_MARGIN_MS = 61000 };

static void expect_pieces_follow_the_ttl(const struct split_rig *rig, const char *key) {
    struct conn *direct = conn_open(rig->redis->port);
    EXPECT_SPLIT(rig, key);
    struct reply *pieces = split_pieces(rig, key);
    for (size_t i = 0; i < pieces->count; i++) {
        const char *name = quoted(pieces->items[i].text, pieces->items[i].length);
        long long of_piece = EXPECT(direct, ":*", "PTTL %s", name)->integer;
        long long of_key = EXPECT(direct, ":*", "PTTL %s", key)->integer;
        /* The margin may double before it is set anew. */
        bool follows = of_key < 0
                           ? of_piece == -1
                           : of_piece >= of_key && of_piece <= of_key + 2 * LONGEST_MARGIN_MS;
        REQUIRE(follows, "%s has %lld ms, and its key %lld", name, of_piece, of_key);
    }
    conn_close(direct);
}

static void expect_ttl_after(struct twin *twin, const char *key, const char *commands) {
    agree(twin, "%s", commands);
    agree_on_key(twin, key);
    expect_pieces_follow_the_ttl(&twin->rig, key);
}

SCENARIO(split_lifetimes, a_ttl_passes_through_every_change) {
    struct twin *twin = twin_start(FOUR_ELEMENTS);
    FOR_EACH_KIND(kind) {
        agree(twin, "%s\nEXPIRE k:a 5000", kind_add(kind, "k:a", 0, 2));
        expect_ttl_after(twin, "k:a", kind_add(kind, "k:a", 2, SIZE));
        expect_ttl_after(twin, "k:a", kind_add(kind, "k:a", 2 + SIZE, SIZE));
        expect_ttl_after(twin, "k:a", "EXPIRE k:a 90000");
        expect_ttl_after(twin, "k:a", "EXPIRE k:a 1000");
        expect_ttl_after(twin, "k:b", "RENAME k:a k:b");
        expect_ttl_after(twin, "k:c", "COPY k:b k:c");
        expect_ttl_after(twin, "k:b", "PERSIST k:b");
        expect_ttl_after(twin, "k:c", "EXISTS k:a");
        expect_ttl_after(twin, "k:c", "COPY k:b k:c REPLACE");
        expect_ttl_after(twin, "k:c", "MULTI\nEXPIRE k:c 7000\nEXPIRE k:b 3000\nEXEC");
        expect_ttl_after(twin, "k:c", "RENAME k:b k:c");
        expect_ttl_after(twin, "k:c", text("SET k:c %s KEEPTTL", filler('x', 2000)));
        expect_ttl_after(twin, "k:c", text("SET k:c %s", filler('y', 2000)));
        expect_ttl_after(twin, "k:c", "GETEX k:c EX 8000");
        expect_ttl_after(twin, "k:c", "GETEX k:c PERSIST");
        expect_ttl_after(twin, "k:c", text("SETEX k:c 2000 %s", filler('z', 2000)));
        agree(twin, "DEL k:c");
        EXPECT_NO_PIECES(&twin->rig);
    }
}

SCENARIO(split_lifetimes, expiry_takes_the_pieces_and_spares_a_key_that_was_kept) {
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    static const char *const reprieves[] = {"PERSIST", "EXPIRE"};
    FOR_EACH_KIND(kind) {
        for (size_t i = 0; i < COUNT_OF(reprieves); i++) {
            const char *key = text("%s-%zu", kind->key, i);
            kind_split(&rig, kind, key, SIZE);
            queue(rig.client, "PEXPIRE %s %d", key, SHORT_TTL_MS);
            queue(rig.client, "%s %s %s", reprieves[i], key, i ? "1000" : "");
            EXPECT_NEXT(rig.client, ":1", ":1");
        }
        kind_split(&rig, kind, "k:doomed", SIZE);
        queue(rig.client, "PEXPIRE k:doomed %d", SHORT_TTL_MS);
        queue(rig.client, "RENAME k:doomed k:doomed-%s", kind->type);
        EXPECT_NEXT(rig.client, ":1", "+OK");
    }
    /* With no keycap to sweep, only Redis's own expiry can remove them. */
    proxy_stop(rig.proxy);
    expect_none_stored(__FILE__, __LINE__, &rig, "k:doomed*", PATIENCE_MS);
    proxy_restart(rig.proxy);
    struct conn *client = conn_open(rig.proxy->port);
    FOR_EACH_KIND(kind) {
        for (size_t i = 0; i < COUNT_OF(reprieves); i++)
            EXPECT_HOLDS(client, kind, text("%s-%zu", kind->key, i), SIZE);
    }
}

SCENARIO(split_lifetimes, a_key_made_again_after_expiry_has_no_old_data) {
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    FOR_EACH_KIND(kind) {
        kind_split(&rig, kind, kind->key, 2 * SIZE);
        EXPECT(rig.client, ":1", "PEXPIRE %s 10", kind->key);
        WAIT_UNTIL(reply_is(call(rig.client, "EXISTS %s", kind->key), ":0"));
        kind_split(&rig, kind, kind->key, SIZE);
    }
    /* By now the old pieces have expired, and must have taken no new one along. */
    sleep_ms(SHORT_TTL_MS);
    FOR_EACH_KIND(kind) {
        EXPECT_HOLDS(rig.client, kind, kind->key, SIZE);
        EXPECT(rig.client, ":-1", "TTL %s", kind->key);
    }
}

SCENARIO(split_lifetimes, pieces_go_in_the_step_that_ends_their_key) {
    struct twin *twin = twin_start(FOUR_ELEMENTS);
    agree(twin, "RPUSH small v");
    const struct reply *dump = call(twin->oracle->admin, "DUMP small");
    const char *const ends[] = {
        "DEL k:a",
        "UNLINK absent k:a k:a",
        "SET k:a v",
        "MSET k:a v",
        "EXPIRE k:a 0",
        "PEXPIREAT k:a 1",
        "COPY small k:a REPLACE",
        "SET other v\nRENAME other k:a",
        "SINTERSTORE k:a absent",
        "ZRANGESTORE k:a absent 0 -1",
        "MULTI\nDEL k:a\nEXEC",
        text("RESTORE k:a 0 %s REPLACE", quoted(dump->text, dump->length)),
    };
    FOR_EACH_KIND(kind) {
        for (size_t i = 0; i < COUNT_OF(ends); i++) {
            twin_split(twin, kind, "k:a", SIZE / 3);
            agree(twin, "%s", ends[i]);
            REQUIRE(!split_pieces(&twin->rig, "k:a")->count, "%s leaves pieces of a %s", ends[i],
                    kind->type);
            agree_on_key(twin, "k:a");
            agree(twin, "DEL k:a");
        }
    }
}

SCENARIO(split_lifetimes, a_key_that_loses_its_last_element_is_gone) {
    struct twin *twin = twin_start(FOUR_ELEMENTS);
    FOR_EACH_COLLECTION_KIND(kind) {
        twin_split(twin, kind, kind->key, SIZE);
        agree(twin, "EXPIRE %s 1000\n%s", kind->key, kind_remove(kind, kind->key, 0, SIZE));
        EXPECT_NO_PIECES(&twin->rig);
        agree(twin, "EXISTS %s\n%s\nTTL %s\nDEL %s", kind->key, kind_add(kind, kind->key, 0, 1),
              kind->key, kind->key);
    }
    EXPECT_NOTHING_LEFT(&twin->rig);
}

SCENARIO(split_lifetimes, overwrites_do_not_pile_up) {
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    EXPECT_OK(rig.client, "SET k:a %s", filler('-', 3000));
    EXPECT_SPLIT(&rig, "k:a");
    size_t pieces = split_pieces(&rig, "k:a")->count;
    for (int i = 0; i < 100; i++)
        EXPECT_OK(rig.client, "SET k:a %s", filler((char)('a' + i % 26), 3000));
    cr_assert_eq(split_pieces(&rig, "k:a")->count, pieces);
    EXPECT(rig.client, ":1", "DEL k:a");
    EXPECT_NO_PIECES(&rig);
}
