/* New rules without a restart. Certificates are in proxy/tls.c. */
#include "admin/station.h"

#include <signal.h>
#include <unistd.h>

static void reload_with(struct rig *rig, const char *old, const char *replacement) {
    config_replace(rig->proxy, old, replacement);
    EXPECT_OK(rig->client, "KEYCAP RELOAD");
}

SCENARIO(admin_reload, sighup_applies_rules_and_keeps_connections_and_their_state) {
    struct rig rig = rig_with_rules(RULE("max_elements: 5"));
    struct conn *subscriber = conn_open(rig.proxy->port);
    struct conn *blocked = conn_open(rig.proxy->port);
    EXPECT(subscriber, "[subscribe news :1]", "SUBSCRIBE news");
    post(blocked, "BLPOP k:jobs 0");
    cr_expect_eq(repeat(rig.client, 9, "RPUSH k:1 ", ""), 5);
    config_replace(rig.proxy, "max_elements: 5", "max_elements: 7");
    kill(rig.proxy->pid, SIGHUP);
    WAIT_UNTIL(proxy_logged(rig.proxy, "reloaded: 1 rule"));
    cr_expect_eq(repeat(rig.client, 9, "RPUSH k:1 ", ""), 2);
    EXPECT(rig.client, "[[* max_elements :7 * write_refused :11 *]]", "KEYCAP RULES");
    EXPECT(rig.client, ":1", "PUBLISH news hello");
    EXPECT(rig.client, ":1", "RPUSH k:jobs job");
    EXPECT_NEXT(subscriber, "[message news hello]");
    EXPECT_NEXT(blocked, "[k:jobs job]");
    cr_expect_not(proxy_logged(rig.proxy, "restart"));
}

SCENARIO(admin_reload, a_bad_file_leaves_the_old_rules) {
    struct station station = station_start(RULE("max_elements: 1"));
    config_replace(station.proxy, "max_elements: 1", "max_element: 9");
    EXPECT(station.client, "-ERR nothing was reloaded: *keycap.yaml:5: unknown setting*",
           "KEYCAP RELOAD");
    remove(station.proxy->config_path);
    kill(station.proxy->pid, SIGHUP);
    WAIT_UNTIL(proxy_logged(station.proxy, "cannot read the file"));
    EXPECT(station.client, BIGKEY, "RPUSH k:1 a b");
    cr_expect_eq(metric(&station, "keycap_last_reload_successful"), 0);
    cr_expect_eq(metric(&station, "keycap_reloads_total{result=\"failed\"}"), 2);

    write_file(station.proxy->config_path,
               text("backend: {nodes: 127.0.0.1:%d}", station.redis->port));
    EXPECT_OK(station.client, "KEYCAP RELOAD");
    EXPECT(station.client, ":2", "RPUSH k:1 a b");
    cr_expect_eq(metric(&station, "keycap_last_reload_successful"), 1);
    cr_expect_eq(metric(&station, "keycap_rules"), 0);
}

SCENARIO(admin_reload, settings_that_need_a_restart_are_named_and_dry_run_is_not) {
    struct rig rig = rig_with_rules("  timeout: 4s\ndry_run: false\n" RULE("max_elements: 1"));
    config_replace(rig.proxy, "threads: 2", "threads: 3");
    reload_with(&rig, "  timeout: 4s\ndry_run: false", "  password: hunter2\ndry_run: true");
    cr_expect(
        proxy_logged(rig.proxy, "need a restart: threads, backend.timeout, backend.password\n"));
    cr_expect_not(proxy_logged(rig.proxy, "hunter2"));
    EXPECT(rig.client, ":2", "RPUSH k:1 a b");
    cr_expect(proxy_info(rig.proxy, "threads") == 2 && proxy_info(rig.proxy, "dry_run") == 1);
}

SCENARIO(admin_reload, growth_while_a_key_had_no_rule_is_not_forgotten) {
    struct rig rig = rig_with_rules(RULE("max_elements: 200"));
    struct crowd crowd = crowd_over(&rig.proxy, 1);
    WAIT_UNTIL(call(rig.client, "RPUSH k:1 a")->integer > 0 && call(rig.client, "LPOP k:1") &&
               proxy_info(rig.proxy, "writes_on_credit") > 0);
    reload_with(&rig, "'k:'", "'other:'");
    cr_expect_eq(repeat(rig.client, 190, "RPUSH k:1 ", ""), 190);
    reload_with(&rig, "'other:'", "'k:'");
    cr_expect_eq(crowd_flood(&crowd, &collections[LIST], "k:1", 3, 4), 10);
}

SCENARIO(admin_reload, budgets_stay_exact_while_rules_are_replaced_under_traffic) {
    struct rig rig = rig_with_rules(RULE("max_elements: 900, max_bytes: 1MiB"));
    struct conn *transactions = conn_open(rig.proxy->port);
    struct crowd crowd = crowd_over(&rig.proxy, 1);
    long long accepted = 0;
    for (int round = 0; round < 25; round++) {
        kill(rig.proxy->pid, SIGHUP);
        queue(transactions, "MULTI");
        queue(transactions, "SADD k:other %d", round);
        post(transactions, "EXEC");
        accepted += crowd_flood(&crowd, &collections[HASH], "k:1", 1, 4);
        EXPECT_NEXT(transactions, "+OK", "+QUEUED", "[:1]");
    }
    cr_expect_eq(accepted, 900);
    EXPECT(rig.direct, ":900", "HLEN k:1");
    cr_expect_gt(proxy_info(rig.proxy, "reloads"), 1);
}

SCENARIO(admin_reload, requests_in_flight_outlive_their_rule) {
    struct station station = station_start(RULE("max_elements: 2, max_reply_bytes: 1MiB"));
    struct conn *reader = conn_open(station.proxy->port);
    struct conn *mover = conn_open(station.proxy->port);
    EXPECT_OK(station.client, "SET k:long %s", filler('x', 600000));
    EXPECT(station.client, ":2", "RPUSH k:1 a b");
    EXPECT(mover, ":1", "RPUSH source a");
    EXPECT(reader, "+PONG", "PING");
    double taken = metric(&station, "keycap_requests_total");
    server_pause(station.redis);
    post(station.client, "RPUSH k:1 c");
    post(mover, "LMOVE source k:1 LEFT LEFT");
    post(reader, "MGET k:long");
    WAIT_UNTIL(metric(&station, "keycap_requests_total") == taken + 3);
    config_replace(station.proxy, "'k:'", "'other:'");
    kill(station.proxy->pid, SIGHUP);
    WAIT_UNTIL(proxy_logged(station.proxy, "reloaded"));
    sleep_ms(150);
    server_resume(station.redis);
    EXPECT_NEXT(station.client, "-BIGKEY *rule \"k:\" sets max_elements to 2");
    EXPECT_NEXT(mover, "-BIGKEY *rule \"k:\" sets max_elements to 2");
    cr_expect_eq(receive(reader)->items[0].length, 600000);
    EXPECT(station.client, ":3", "RPUSH k:1 c");
}

SCENARIO(admin_reload, a_long_trim_stops_with_its_rule) {
    struct rig rig = rig_with_rules(RULE("max_elements: 10, action: trim"));
    EXPECT(rig.direct, "(nil)",
           "EVAL \"local t={} for i=1,1000 do t[i]=i end for i=1,1000 do "
           "redis.call('RPUSH',KEYS[1],unpack(t)) end\" 1 k:1");
    config_replace(rig.proxy, "action: trim", "action: observe");
    queue(rig.client, "RPUSH k:1 a");
    queue(rig.client, "KEYCAP RELOAD");
    EXPECT_NEXT(rig.client, ":*", "+OK");
    long long left = call(rig.client, "LLEN k:1")->integer;
    sleep_ms(200);
    cr_expect_gt(left, 10000);
    cr_expect_geq(call(rig.direct, "LLEN k:1")->integer, left - 1000);
}

SCENARIO(admin_reload, old_rules_are_freed) {
    struct bytes yaml = {0};
    bytes_printf(&yaml, "rules:\n- {prefix: 'k:', max_elements: 1000}\n");
    for (int i = 0; i < 50; i++)
        bytes_printf(&yaml, "- {prefix: %d%s, max_elements: 1}\n", i, filler('p', 4000));
    struct rig rig = rig_with_rules(yaml.data);
    bytes_free(&yaml);
    if (proxy_is_sanitized(rig.proxy))
        cr_skip_test("a sanitizer's allocator gives no figures");
    post(conn_open(rig.proxy->port), "BLMOVE k:empty k:1 LEFT LEFT 0");
    EXPECT_OK(rig.client, "KEYCAP RELOAD");
    long long before = proxy_info(rig.proxy, "allocator_allocated_bytes");
    for (int i = 0; i < 60; i++) {
        EXPECT(rig.client, ":1", "SADD k:1 %d", i);
        EXPECT_OK(rig.client, "KEYCAP RELOAD");
    }
    WAIT_UNTIL(proxy_info(rig.proxy, "allocator_allocated_bytes") < before + (4 << 20));
}

SCENARIO(admin_reload, without_a_file_there_is_nothing_to_read) {
    struct proxy proxy = {.port = free_port(), .log_path = text("%s/log", temp_folder())};
    const char *argv[] = {KEYCAP_BINARY,
                          "--backend",
                          text("127.0.0.1:%d", server_start("")->port),
                          "--listen",
                          text("127.0.0.1:%d", proxy.port),
                          NULL};
    proxy.pid = process_start(argv, proxy.log_path);
    WAIT_UNTIL(proxy_logged(&proxy, "listening on"));
    EXPECT(conn_open(proxy.port), "-ERR nothing was reloaded: *no file*", "KEYCAP RELOAD");
    proxy_stop(&proxy);
}

SCENARIO(admin_reload, a_signal_for_it_does_not_spoil_a_stop) {
    struct station station = station_start("");
    long long deadline = now_ms() + PATIENCE_MS;
    kill(station.proxy->pid, SIGTERM);
    while (process_runs(station.proxy->pid) && now_ms() < deadline) {
        kill(station.proxy->pid, SIGHUP);
        usleep(100);
    }
    proxy_await_exit(station.proxy);
}
