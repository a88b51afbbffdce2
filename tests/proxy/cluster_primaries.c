/* Commands that cover every primary. */
#include "proxy/stage.h"

enum { KEYS = 1000 };

static struct stage filled_cluster(void) {
    struct stage stage = stage_cluster("");
    for (int i = 0; i < KEYS; i++)
        queue(stage.client, "%s key:%d v", i % 10 ? "SET" : "RPUSH", i);
    for (int i = 0; i < KEYS; i++)
        EXPECT_NEXT(stage.client, i % 10 ? "+OK" : ":1");
    return stage;
}

static int count_new_keys(bool seen[KEYS], const struct reply *keys) {
    int found = 0;
    for (size_t i = 0; i < keys->count; i++) {
        long number =
            strtol(EXPECT_REPLY(&keys->items[i], "key:*")->text + strlen("key:"), NULL, 10);
        cr_assert(number >= 0 && number < KEYS);
        found += !seen[number];
        seen[number] = true;
    }
    return found;
}

/* Each step comes from another client, and takes the cursor through a double as JavaScript does. */
static int scan_distinct_keys(const struct stage *stage, const char *options) {
    struct conn *clients[] = {conn_open(stage->port), conn_open_resp3(stage->port)};
    bool seen[KEYS] = {0};
    int found = 0;
    double cursor = 0;
    for (int step = 0; step == 0 || cursor > 0; step++) {
        struct reply *page = EXPECT(clients[step % 2], "[* [*]]", "SCAN %.0f %s", cursor, options);
        cr_assert(page->count == 2 && page->items[0].type == '$' && step < 10 * KEYS);
        cursor = strtod(page->items[0].text, NULL);
        cr_assert(cursor < 0x1p53);
        cr_assert_str_eq(page->items[0].text, text("%.0f", cursor));
        found += count_new_keys(seen, &page->items[1]);
    }
    return found;
}

static void expect_on_every_primary(const struct stage *stage, const char *pattern,
                                    const char *command) {
    for (int i = 0; i < CLUSTER_PRIMARIES; i++)
        EXPECT(stage->cluster->nodes[i]->admin, pattern, "%s", command);
}

SCENARIO(cluster_primaries, scan_sees_every_key_with_small_integer_cursors) {
    struct stage stage = filled_cluster();
    cr_assert_eq(scan_distinct_keys(&stage, ""), KEYS);
    cr_assert_eq(scan_distinct_keys(&stage, "COUNT 5000"), KEYS);
    cr_assert_eq(scan_distinct_keys(&stage, "MATCH key:1?? COUNT 100"), 100);
    cr_assert_eq(scan_distinct_keys(&stage, "TYPE list COUNT 100"), KEYS / 10);
    EXPECT_SAME(stage.client, stage.redis->admin, "SCAN x");
    EXPECT_SAME(stage.client, stage.redis->admin, "SCAN 0 COUNT 0");
    EXPECT_OK(stage.client, "FLUSHALL");
    cr_assert_eq(scan_distinct_keys(&stage, ""), 0);
}

SCENARIO(cluster_primaries, keys_dbsize_and_info_count_them_all) {
    struct stage stage = filled_cluster();
    struct reply *keys = call(stage.client, "KEYS *");
    cr_assert_eq(keys->count, KEYS);
    cr_assert_eq(count_new_keys((bool[KEYS]){0}, keys), KEYS);
    EXPECT(stage.client, "[key:7]", "KEYS key:7");
    EXPECT(stage.client, "[]", "KEYS none*");
    EXPECT(stage.client, text(":%d", KEYS), "DBSIZE");
    EXPECT(stage.client, text("*db0:keys=%d,*", KEYS), "INFO keyspace");
}

SCENARIO(cluster_primaries, a_flush_empties_them_all_in_its_place_in_a_pipeline) {
    static const char *const flushes[] = {"FLUSHDB", "FLUSHALL", "FLUSHALL ASYNC"};
    struct stage stage = stage_cluster("");
    for (size_t i = 0; i < COUNT_OF(flushes); i++) {
        send_text(stage.client,
                  text("MSET a 1 b 2 c 3\r\n%s\r\nSET c 4\r\nDBSIZE\r\nDEL c\r\n", flushes[i]));
        EXPECT_NEXT(stage.client, "+OK", "+OK", "+OK", ":1", ":1");
        expect_on_every_primary(&stage, ":0", "DBSIZE");
    }
}

SCENARIO(cluster_primaries, randomkey_draws_on_them_all) {
    struct stage stage = stage_cluster("");
    EXPECT(stage.client, "(nil)", "RANDOMKEY");
    EXPECT_OK(stage.client, "SET a v");
    for (int i = 0; i < 20; i++)
        EXPECT(stage.client, "a", "RANDOMKEY");
    EXPECT_OK(stage.client, "MSET b v c v");
    for (const char *key = "abc"; *key; key++)
        WAIT_UNTIL(call(stage.client, "RANDOMKEY")->text[0] == *key);
}

SCENARIO(cluster_primaries, a_script_is_loaded_on_them_all) {
    struct stage stage = stage_cluster("");
    const char *sha = text("%s", call(stage.client, "SCRIPT LOAD 'return KEYS[1]'")->text);
    expect_on_every_primary(&stage, "[:1]", text("SCRIPT EXISTS %s", sha));
    EXPECT(stage.client, "a", "EVALSHA %s 1 a", sha);
    EXPECT(stage.client, "[:1 :0]", "SCRIPT EXISTS %s none", sha);
    EXPECT_OK(stage_holder(&stage, "c"), "SCRIPT FLUSH");
    EXPECT(stage.client, "[:0]", "SCRIPT EXISTS %s", sha);
    EXPECT(stage.client, "-NOSCRIPT *", "EVALSHA %s 1 c", sha);
    EXPECT_OK(stage.client, "SCRIPT FLUSH");
    expect_on_every_primary(&stage, "[:0]", text("SCRIPT EXISTS %s", sha));
    EXPECT_SAME(stage.client, stage.redis->admin, "SCRIPT LOAD 'syntax error'");
    EXPECT_SAME(stage.client, stage.redis->admin, "SCRIPT KILL");
}

SCENARIO(cluster_primaries, a_function_is_loaded_on_them_all) {
    struct stage stage = stage_cluster("");
    skip_without_command(stage.redis, "fcall");
    EXPECT(stage.client, "lib",
           "FUNCTION LOAD \"#!lua name=lib\\n"
           "redis.register_function('name', function(keys) return keys[1] end)\"");
    expect_on_every_primary(&stage, "[[library_name lib *]]", "FUNCTION LIST");
    EXPECT_SAME(stage.client, stage.redis->admin, "FUNCTION LIST");
    for (const char *key = "abc"; *key; key++)
        EXPECT(stage.client, text("%c", *key), "FCALL name 1 %c", *key);
    EXPECT_OK(stage.client, "FUNCTION DELETE lib");
    expect_on_every_primary(&stage, "[]", "FUNCTION LIST");
}
