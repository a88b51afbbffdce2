/* Split keys whose rule is reloaded, and the keys of other rules among them. */
#include "admin/station.h"
#include "split/twin.h"

enum { SIZE = 20 };

static void reload(const struct split_rig *rig, const char *old, const char *replacement) {
    config_replace(rig->proxy, old, replacement);
    EXPECT_OK(rig->client, "KEYCAP RELOAD");
}

static void grow_all(struct twin *twin, int first, int count) {
    FOR_EACH_KIND(kind) {
        for (int i = first; i < first + count; i++)
            agree(twin, "%s", kind_add(kind, kind->key, i, 1));
        agree_on_key(twin, kind->key);
    }
}

static void delete_all(struct twin *twin) {
    FOR_EACH_KIND(kind) {
        agree(twin, "DEL %s", kind->key);
    }
    EXPECT_NO_PIECES(&twin->rig);
}

SCENARIO(split_rules, a_rule_that_is_added_splits_keys_at_their_next_write) {
    skip_in_control_run();
    struct split_rig rig = {.redis = server_start(""), .rule = FOUR_ELEMENTS};
    rig.proxy = proxy_start(rig.redis->port, "rules: []\n");
    rig.client = conn_open(rig.proxy->port);
    struct twin *twin = twin_beside(rig, rig.proxy);
    grow_all(twin, 0, SIZE);
    EXPECT_NO_PIECES(&rig);
    reload(&rig, "rules: []\n", split_rule_yaml(rig.rule));
    grow_all(twin, SIZE, 1);
    FOR_EACH_KIND(kind) {
        EXPECT_PIECES(&rig, kind->key, SIZE / 4);
    }
    EXPECT_WITHIN_BUDGET(&rig);
    delete_all(twin);
}

SCENARIO(split_rules, a_budget_that_is_changed_sizes_the_pieces_that_are_written_next) {
    skip_in_control_run();
    struct split_rule wide = {.elements = 12, .bytes = 12 * ELEMENT_BYTES};
    struct twin *twin = twin_start(wide);
    struct split_rig *rig = &twin->rig;
    twin_split_all(twin, SIZE);
    reload(rig, split_rule_yaml(wide), split_rule_yaml(FOUR_ELEMENTS));
    grow_all(twin, SIZE, 2 * SIZE);
    FOR_EACH_KIND(kind) {
        EXPECT_PIECES(rig, kind->key, 2 * SIZE / 4);
    }
    reload(rig, split_rule_yaml(FOUR_ELEMENTS), split_rule_yaml(wide));
    size_t pieces = split_pieces(rig, "k:list")->count;
    grow_all(twin, 3 * SIZE, SIZE);
    cr_assert_lt(split_pieces(rig, "k:list")->count, pieces + SIZE / 4);
    EXPECT_WITHIN_BUDGET(rig);
    delete_all(twin);
}

static void check_keys_outlive_their_rule(const char *replacement) {
    skip_in_control_run();
    struct twin *twin = twin_start(FOUR_ELEMENTS);
    twin_split_all(twin, SIZE);
    reload(&twin->rig, split_rule_yaml(FOUR_ELEMENTS), replacement);
    grow_all(twin, SIZE, SIZE);
    EXPECT_WITHIN_BUDGET(&twin->rig);
    agree(twin, "%s\nKEYS *", kind_add(&kinds[KIND_LIST], "k:new", 0, SIZE));
    EXPECT_UNSPLIT(&twin->rig, "k:new");
    delete_all(twin);
}

SCENARIO(split_rules, split_keys_outlive_their_rule) {
    check_keys_outlive_their_rule("rules: []\n");
}

SCENARIO(split_rules, a_dry_run_splits_no_more_keys_and_serves_those_that_are_split) {
    check_keys_outlive_their_rule(text("dry_run: true\n%s", split_rule_yaml(FOUR_ELEMENTS)));
}

SCENARIO(split_rules, a_rule_that_turns_into_reject_bounds_the_whole_key) {
    skip_in_control_run();
    struct twin *twin = twin_start(FOUR_ELEMENTS);
    twin_split_all(twin, SIZE);
    reload(&twin->rig, split_rule_yaml(FOUR_ELEMENTS),
           text("rules: [{prefix: 'k:', max_elements: %d}, {prefix: 'k:string', max_bytes: %d}]\n",
                SIZE + 2, (SIZE + 2) * ELEMENT_BYTES));
    grow_all(twin, SIZE, 2);
    FOR_EACH_KIND(kind) {
        const char *one_more = kind_add(kind, kind->key, SIZE + 2, 1);
        EXPECT(twin->rig.client, BIGKEY, "%s", one_more);
        if (kind != &kinds[KIND_STRING])
            agree(twin, "%s\n%s", kind_remove(kind, kind->key, 0, 1), one_more);
        agree_on_key(twin, kind->key);
    }
    agree(twin, "HSET k:hash e5 other\nSADD k:set e5\nZADD k:zset 0.5 e5\nSETRANGE k:string 7 x\n"
                "MULTI\nLPUSH k:list first\nRPOP k:list\nEXEC\nLRANGE k:list 0 -1");
    delete_all(twin);
}

static struct twin *twin_with_nested_rules(void) {
    skip_in_control_run();
    struct twin *twin = twin_start(FOUR_ELEMENTS);
    twin_split_all(twin, SIZE);
    reload(&twin->rig, "rules: [",
           "rules: [{prefix: 'k:strict:', max_elements: 6}, {prefix: 'k:free:', action: exempt}, "
           "{prefix: 'k:seen:', max_elements: 6, action: observe}, "
           "{prefix: 'k:cut:', max_elements: 6, action: trim}, ");
    return twin;
}

SCENARIO(split_rules, a_rule_inside_a_split_prefix_keeps_its_own_action) {
    struct twin *twin = twin_with_nested_rules();
    struct conn *client = twin->rig.client;
    struct conn *direct = twin->rig.redis->admin;
    FOR_EACH_COLLECTION_KIND(kind) {
        const char *strict = text("k:strict:%s", kind->type);
        kind_fill(client, kind, strict, 6);
        EXPECT(client, BIGKEY, "%s", kind_add(kind, strict, 6, 1));
        EXPECT_HOLDS(direct, kind, strict, 6);
        const char *unbounded[] = {text("k:free:%s", kind->type), text("k:seen:%s", kind->type)};
        for (size_t i = 0; i < COUNT_OF(unbounded); i++) {
            kind_fill(client, kind, unbounded[i], SIZE);
            EXPECT_HOLDS(direct, kind, unbounded[i], SIZE);
        }
    }
    EXPECT(client, ":*", "RPUSH k:cut:list a b c d e f g h");
    EXPECT(direct, "[c d e f g h]", "LRANGE k:cut:list 0 -1");
}

SCENARIO(split_rules, a_split_key_cannot_fill_a_key_of_a_rejecting_rule_past_its_budget) {
    static const char *const refused[] = {
        "RENAME k:list k:strict:new",           "COPY k:hash k:strict:new",
        "SUNIONSTORE k:strict:new k:set",       "ZRANGESTORE k:strict:new k:zset 0 6",
        "LMOVE k:list k:strict:list LEFT LEFT", "BLMOVE k:list k:strict:list LEFT LEFT 1",
        "SMOVE k:set k:strict:set e9"};
    struct twin *twin = twin_with_nested_rules();
    agree(twin, "RPUSH k:strict:list a b c d e\nLMOVE k:list k:strict:list LEFT LEFT\n"
                "SADD k:strict:set a b c d e\nSMOVE k:set k:strict:set e0\n"
                "ZRANGESTORE k:strict:zset k:zset 0 5");
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        EXPECT(twin->rig.client, BIGKEY, "%s", refused[i]);
    agree(twin, "EXISTS k:strict:new\nLRANGE k:strict:list 0 -1\nSMEMBERS k:strict:set");
    FOR_EACH_KIND(kind) {
        agree_on_key(twin, kind->key);
    }
}

SCENARIO(split_rules, a_split_key_that_is_renamed_to_another_rule_keeps_its_pieces_in_budget) {
    struct twin *twin = twin_with_nested_rules();
    agree(twin,
          "LTRIM k:list 0 4\nRENAME k:list k:strict:list\nRPUSH k:strict:list last\n"
          "RENAME k:hash k:free:hash\n%s",
          kind_add(&kinds[KIND_HASH], "k:free:hash", SIZE, SIZE));
    agree_on_key(twin, "k:strict:list");
    agree_on_key(twin, "k:free:hash");
    EXPECT_WITHIN_BUDGET(&twin->rig);
    agree(twin, "DEL k:strict:list k:free:hash");
    delete_all(twin);
}
