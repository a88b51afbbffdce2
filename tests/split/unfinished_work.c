/* Merges that stop half way, budgets that are lowered, and a record that comes late. */
#include "faults/faults.h"
#include "split/tools_run.h"
#include "split/twin.h"

#define SET (&kinds[KIND_SET])

enum { SIZE = 4000, PIECE = 100 };

/* Redis runs the tool's first step that holds `word`, which calls the command `sign`. The tool is
 * killed before it hears so. */
static void take_one_step(const struct split_rig *rig, const char *tool, const char *word,
                          const char *sign) {
    struct relay *relay = relay_start(rig->redis->port);
    const char *config = text("%s/keycap.yaml", temp_folder());
    write_file(config, text("backend:\n  nodes: [127.0.0.1:%d]\n" LONG_TIMEOUT "%s",
                            relay_port(relay), split_rule_yaml(rig->rule)));
    relay_arm(relay, RELAY_STALL_REPLY, word, 0);
    long long before = server_calls(rig->redis, sign);
    pid_t pid = process_start(
        (const char *[]){KEYCAP_BINARY, tool, "--prefix", "k:", "--config", config, NULL},
        text("%s.log", config));
    WAIT_UNTIL(server_calls(rig->redis, sign) > before);
    process_kill(&pid);
}

/* Leaves k:set with one piece that a step of a merge has grown. */
static void begin_a_merge(const struct split_rig *rig) {
    take_one_step(rig, "merge", "\"merge\"", "smembers");
    EXPECT_SPLIT(rig, "k:set");
    cr_assert_not_null(split_over_budget(rig, 0));
}

static const char over_budget_script[] =
    "local count = 0 "
    "for _, key in ipairs(redis.call(\"KEYS\", \"k:set:*\")) do "
    "  local size = redis.pcall(\"SCARD\", key) "
    "  count = count + (type(size) == \"number\" and size > tonumber(ARGV[1]) and 1 or 0) "
    "end "
    "return count";

SCENARIO(split_unfinished, an_interrupted_merge_leaves_one_large_piece_and_split_divides_it) {
    skip_in_control_run();
    struct split_rig rig = split_rig_start((struct split_rule){.elements = PIECE});
    kind_split(&rig, SET, "k:set", SIZE);
    begin_a_merge(&rig);
    EXPECT(rig.client, ":*", "%s", kind_add(SET, "k:set", SIZE, SIZE));
    EXPECT(rig.redis->admin, ":1", "EVAL '%s' 0 %d", over_budget_script, PIECE);
    split_tool_run(&rig, "split --prefix k:");
    EXPECT_WITHIN_BUDGET(&rig);
    EXPECT_HOLDS(rig.client, SET, "k:set", 2 * SIZE);
}

/* Returns the next cursor. */
static const char *scan_once(struct conn *client, const char *cursor, bool seen[]) {
    const struct reply *page = EXPECT(client, "[* [*]]", "SSCAN k:set %s COUNT 200", cursor);
    for (size_t i = 0; i < page->items[1].count; i++)
        seen[strtol(page->items[1].items[i].text + 1, NULL, 10)] = true;
    return text("%s", page->items[0].text);
}

SCENARIO(split_unfinished, a_scan_misses_nothing_while_a_merge_is_undone) {
    skip_in_control_run();
    struct split_rig rig = split_rig_start((struct split_rule){.elements = PIECE});
    bool *seen = scratch(SIZE);
    kind_split(&rig, SET, "k:set", SIZE);
    const char *cursor = scan_once(rig.client, "0", seen);
    begin_a_merge(&rig);
    take_one_step(&rig, "split", "\"thorough\"", "sscan");
    while (strcmp(cursor, "0") != 0)
        cursor = scan_once(rig.client, cursor, seen);
    cr_assert_null(memchr(seen, false, SIZE));
}

SCENARIO(split_unfinished, split_applies_a_lowered_budget_to_every_piece) {
    struct split_rig rig = split_rig_start((struct split_rule){.elements = 50, .bytes = 8000});
    FOR_EACH_KIND(kind) {
        kind_split(&rig, kind, kind->key, 200);
    }
    proxy_stop(rig.proxy);
    rig = split_rig_on_server(rig.redis, (struct split_rule){.elements = 10, .bytes = 2000}, "");
    split_tool_run(&rig, "split --prefix k:");
    EXPECT_WITHIN_BUDGET(&rig);
    FOR_EACH_KIND(kind) {
        EXPECT_HOLDS(rig.client, kind, kind->key, 200);
    }
}

/* The range is so long that its pieces wait in the trash table. */
SCENARIO(split_unfinished, a_removed_member_does_not_return_when_its_piece_is_lost) {
    static const char loss_script[] =
        "for _, key in ipairs(redis.call(\"KEYS\", \"k:zset:*\")) do "
        "  if redis.pcall(\"ZCOUNT\", key, 1499, 1501) == 3 then return key end "
        "end";
    skip_in_control_run();
    struct split_rig rig = split_rig_start((struct split_rule){.elements = PIECE});
    kind_split(&rig, &kinds[KIND_ZSET], "k:zset", SIZE);
    const char *piece = text("%s", call(rig.redis->admin, "EVAL '%s' 0", loss_script)->text);
    queue(rig.client, "MULTI");
    queue(rig.client, "ZREMRANGEBYRANK k:zset 0 2999");
    queue(rig.client, "EVAL 'return redis.call(\"DEL\", ARGV[1])' 0 %s", piece);
    queue(rig.client, "EXEC");
    EXPECT_NEXT(rig.client, "+OK", "+QUEUED", "+QUEUED", "[:3000 :1]");
    for (int i = 0; i < 20; i++) {
        struct reply *score = call(rig.client, "ZSCORE k:zset e1500");
        REQUIRE(score->nil || reply_is(score, SPLITKEY), "e1500 has %s", reply_show(score));
        sleep_ms(5);
    }
}

SCENARIO(split_unfinished, a_copy_in_another_database_is_known_to_every_process) {
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    kind_split(&rig, SET, "k:set", 20);
    EXPECT(rig.client, ":1", "COPY k:set k:set DB 2");
    EXPECT(rig.client, ":1", "COPY k:set elsewhere DB 3");
    EXPECT(rig.client, ":1", "DEL k:set");
    EXPECT_OK(rig.client, "SELECT 3");
    EXPECT_HOLDS(rig.client, SET, "elsewhere", 20);
    for (int db = 2; db <= 3 && !split_control_run(); db++) {
        EXPECT_OK(rig.redis->admin, "SELECT %d", db);
        WAIT_UNTIL(call(rig.redis->admin, "EXISTS " PREFIX_RECORD)->integer);
    }
    struct conn *other = conn_open(proxy_start(rig.redis->port, "")->port);
    EXPECT_OK(other, "SELECT 2");
    EXPECT_HOLDS(other, SET, "k:set", 20);
    EXPECT_OK(other, "SELECT 3");
    EXPECT_HOLDS(other, SET, "elsewhere", 20);
}

SCENARIO(split_unfinished, the_record_stays_while_the_first_key_is_split) {
    skip_in_control_run();
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    kind_split(&rig, SET, "k:set", 20);
    EXPECT(rig.redis->admin, ":1", "EXISTS " PREFIX_RECORD);
    cr_assert_eq(server_calls(rig.redis, "append"), 1);
}

SCENARIO(split_unfinished, a_process_that_starts_while_redis_loads_finds_every_database) {
    /* Redis serves its clients after each key that it loads. */
    struct server *redis = server_start(
        "key-load-delay 20000\nloading-process-events-interval-bytes 1024\nrdbcompression no\n");
    struct split_rig rig = split_rig_on_server(redis, FOUR_ELEMENTS, "");
    EXPECT_OK(redis->admin, "DEBUG POPULATE 1000 other 1024");
    EXPECT_OK(rig.client, "SELECT 3");
    kind_fill(rig.client, SET, "k:set", 20);
    proxy_stop(rig.proxy);
    EXPECT_OK(redis->admin, "SAVE");
    EXPECT_OK(redis->admin, "CONFIG RESETSTAT");
    struct conn *reloader = conn_open(redis->port);
    post(reloader, "DEBUG RELOAD NOSAVE");
    WAIT_UNTIL(info_number(redis->admin, "persistence", "loading") == 1);
    struct proxy *late = proxy_start(redis->port, LONG_TIMEOUT);
    WAIT_UNTIL(reply_is(call(redis->admin, "INFO commandstats"), "*cmdstat_getrange:*"));
    /* keycap then asks for the list of databases again, and still too early. */
    sleep_ms(150);
    EXPECT_OK(redis->admin, "CONFIG SET key-load-delay 0");
    EXPECT_NEXT(reloader, "+OK");
    struct conn *client = conn_open(late->port);
    EXPECT_OK(client, "SELECT 3");
    EXPECT_HOLDS(client, SET, "k:set", 20);
}
