/* How a tool reaches the backend, and how it ends. keycap scan stands for all of them. */
#include "tools/tool.h"

#include <signal.h>

static long long keys_found(const char *server_option) {
    return json_number(TOOL_JSON("scan", server_option), "total_keys");
}

SCENARIO(scan_connection, a_cluster_is_covered_from_one_seed_while_a_slot_migrates) {
    struct cluster *cluster = cluster_start("");
    const char *seed = backend_option(cluster->nodes[0]->port);
    const char *const tags[] = {"{b}", "{c}", "{a}"};
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        EXPECT(cluster->nodes[i]->admin, "(nil)",
               "EVAL \"for i = 1, 700 do redis.call('SET', KEYS[1] .. i, i) end\" 1 %s", tags[i]);
        make_key(cluster->nodes[i]->admin, "list", text("big%s", tags[i]), 1000);
    }
    struct migration migration = migration_begin(cluster, key_slot("{b}"), cluster->nodes[1]);
    migration_move_key(&migration, "big{b}");

    json_t *report = TOOL_JSON("scan", seed, "--top", "3");
    cr_assert_str_eq(reported_names(report), "big{a} big{b} big{c}");
    cr_assert_eq(json_number(reported_key(report, "big{b}"), "elements"), 1000);
    cr_assert_eq(json_number(report, "total_keys"), 3 * 701);

    EXPECT_OK(cluster->nodes[0]->admin, "ACL SETUSER default -cluster");
    EXPECT_TEXT(TOOL(1, "scan", seed).errors, "NOPERM");
}

SCENARIO(scan_connection, sentinel_names_the_primary) {
    struct sentinel_group *group = sentinel_start("");
    EXPECT_OK(group->primary->admin, "SET k v");
    const char *config = config_option(group->sentinel->port, SENTINEL_YAML);
    cr_assert_eq(keys_found(config), 1);
    EXPECT_TEXT(TOOL(0, "scan", config, "--suggest").output, text(":%d", group->primary->port));
}

SCENARIO(scan_connection, a_login_comes_from_the_environment_or_the_file) {
    struct server *redis = server_start("requirepass secret");
    const char *backend = backend_option(redis->port);
    const char *config = config_option(redis->port, "  password: secret");
    EXPECT_OK(redis->admin, "AUTH secret");
    EXPECT_OK(redis->admin, "MSET mine:1 v theirs:1 v");
    EXPECT_TEXT(TOOL(1, "scan", backend).errors, "needs a login; set KEYCAP_PASSWORD");
    cr_assert_eq(keys_found(config), 2);

    setenv("KEYCAP_PASSWORD", "hunter2", true);
    struct tool refused = TOOL(1, "scan", config);
    EXPECT_TEXT(refused.errors, "refuses the login");
    EXPECT_NO_TEXT(refused.errors, "hunter2");

    EXPECT_OK(redis->admin, "ACL SETUSER reader on >hunter2 ~mine:* +@read +@connection");
    setenv("KEYCAP_USERNAME", "reader", true);
    EXPECT_TEXT(TOOL(1, "scan", backend).errors, "give --db N");
    struct tool limited = TOOL(0, "scan", backend, "--db", "0", "--format", "json");
    cr_assert_str_eq(reported_names(tool_json(limited)), "mine:1");
    EXPECT_TEXT(limited.errors, "keys that this user may not read: 1");
}

SCENARIO(scan_connection, a_backend_that_is_down_or_silent_is_an_error_and_no_report) {
    struct server *redis = server_prepare("");
    struct tool down = TOOL(1, "scan", backend_option(redis->port));
    EXPECT_TEXT(down.errors, text("cannot reach the backend 127.0.0.1:%d", redis->port));
    cr_assert(strstr(down.errors, "keycap: backend ") == down.errors, "no cause in %s",
              down.errors);
    cr_assert_str_empty(down.output);

    server_launch(redis);
    cr_assert_str_empty(TOOL(0, "scan", backend_option(redis->port)).errors);
    cr_assert_str_empty(TOOL(0, "gc", backend_option(redis->port)).errors);
    server_pause(redis);
    struct tool silent = TOOL(1, "scan", config_option(redis->port, "  timeout: 300ms"));
    EXPECT_TEXT(silent.errors, "keycap: cannot ");
    cr_assert_str_empty(silent.output);
}

SCENARIO(scan_connection, a_lost_reply_is_asked_for_again) {
    struct server *redis = server_start("");
    struct relay *relay = relay_start(redis->port);
    EXPECT_OK(redis->admin, "DEBUG POPULATE 2000");
    relay_arm(relay, RELAY_CUT_REPLY, "USAGE", 100);
    cr_assert_eq(keys_found(backend_option(relay_port(relay))), 2000);
    cr_assert_eq(relay_strikes(relay), 1);
}

/* At this rate the whole would take a quarter of an hour. */
static struct tool start_slow_scan(struct server *redis) {
    EXPECT_OK(redis->admin, "DEBUG POPULATE 20000");
    struct tool scan = TOOL_START("scan", config_option(redis->port, "  timeout: 2s"), "--rate",
                                  "20", "--format", "json");
    WAIT_UNTIL(server_calls(redis, "pttl") > 0);
    return scan;
}

SCENARIO(scan_connection, a_rate_limits_it_and_an_interruption_reports_what_it_has) {
    struct server *redis = server_start("");
    long long started_at = now_ms();
    struct tool scan = start_slow_scan(redis);
    sleep_ms(300);
    EXPECT(redis->admin, "[keycap:writers :0]", "PUBSUB NUMSUB keycap:writers");
    kill(scan.pid, SIGINT);
    scan = tool_finish(scan, 128 + SIGINT);
    long long seen = json_number(tool_json(scan), "total_keys");
    cr_assert(seen > 0 && seen <= 20 + (now_ms() - started_at) * 20 / 1000, "saw %lld", seen);
    EXPECT_TEXT(scan.errors, "interrupted");
    EXPECT_NO_TEXT(scan.errors, "\r");
}

SCENARIO(scan_connection, a_backend_that_dies_midway_is_an_error_and_no_report) {
    struct server *redis = server_start("");
    struct tool scan = start_slow_scan(redis);
    server_kill(redis);
    scan = tool_finish(scan, 1);
    EXPECT_TEXT(scan.errors, "cannot reach the backend");
    cr_assert_str_empty(scan.output);
}

SCENARIO(scan_connection, a_terminal_gets_a_progress_bar) {
    struct server *redis = server_start("");
    const char *screen = NULL;
    EXPECT_OK(redis->admin, "DEBUG POPULATE 500");
    const char *command =
        text("%s scan %s --rate 1000", KEYCAP_BINARY, backend_option(redis->port));
    int status = process_run(
        (const char *[]){"sh", "-c", "script -qec \"$0\" /dev/null </dev/null", command, NULL},
        &screen);
    REQUIRE(status == 0, "it failed: %s", screen);
    EXPECT_TEXT(screen, "% of 500 keys");
}
