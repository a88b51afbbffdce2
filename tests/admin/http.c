/* The admin address: who may use it, readiness, and the metrics. */
#include "admin/station.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

static const char *const private_paths[] = {"/", "/status", "/metrics"};

static void expect_private_paths(const struct station *station, const char *headers, int status) {
    for (size_t i = 0; i < COUNT_OF(private_paths); i++)
        cr_expect_eq(http_get_with(station, private_paths[i], headers).status, status, "%s with %s",
                     private_paths[i], headers);
}

SCENARIO(admin_http, all_but_the_health_check_needs_the_token) {
    struct station station = station_start("admin_token: 's3:cret'");
    expect_private_paths(&station, "", 401);
    expect_private_paths(&station, "Authorization: Bearer s3:cre\r\n", 401);
    expect_private_paths(&station, "Authorization: Bearer s3:crets\r\n", 401);
    expect_private_paths(&station, "Authorization: Bearer\r\n", 401);
    expect_private_paths(&station, "Authorization: Basic ***\r\n", 401);
    expect_private_paths(&station, "Authorization: Basic czM6Y3JldA==\r\n", 401); /* s3:cret */
    expect_private_paths(&station, "Authorization: Basic bWU6czM6Y3JldA==\r\n",
                         200); /* me:s3:cret */
    expect_private_paths(&station, "Host: keycap.test\r\nAuthorization: bearer s3:cret\r\n", 200);
    cr_expect_not_null(strstr(http_get(&station, "/").head, "WWW-Authenticate: Basic"));
    cr_expect_eq(http_get(&station, "/healthz").status, 200);
    cr_expect_not(proxy_logged(station.proxy, "s3:cret"));
}

SCENARIO(admin_http, without_a_token_the_host_must_be_local) {
    struct station station = station_start("");
    expect_private_paths(&station, "Host: localhost:1\r\n", 200);
    expect_private_paths(&station, "Host: [::1]:1\r\n", 200);
    expect_private_paths(&station, "Host: rebound.test\r\n", 403);
    expect_private_paths(&station, "Host: 127.0.0.1.rebound.test:80\r\n", 403);
    expect_private_paths(&station, "Host: localhost.rebound.test\r\n", 403);
    cr_expect_eq(http_get_with(&station, "/healthz", "Host: keycap.test\r\n").status, 200);
}

SCENARIO(admin_http, the_page_may_run_only_its_own_script) {
    struct station station = station_start("");
    struct response page = http_get(&station, "/");
    const char *script = strstr(page.body, "<script>") + strlen("<script>");
    const char *path = text("%s/script", temp_folder());
    const char *hash = NULL;
    write_file(path, text("%.*s", (int)(strstr(script, "</script>") - script), script));
    const char *command = text("openssl sha256 -binary %s | openssl base64 -A", path);
    cr_assert_eq(process_run((const char *[]){"sh", "-c", command, NULL}, &hash), 0);
    cr_expect_not_null(strstr(page.head, text("script-src 'sha256-%.44s'", hash)), "%s", page.head);
    cr_expect_not_null(strstr(page.head, "Content-Security-Policy: default-src 'none';"));
    cr_expect_null(strstr(page.head, "unsafe"));
}

SCENARIO(admin_http, bad_requests_get_errors) {
    struct station station = station_start("");
    cr_expect_eq(http_get(&station, "/nothing").status, 404);
    cr_expect_eq(http_get(&station, "/status?top=0").status, 400);
    cr_expect_eq(http_get(&station, "/status?top=-1").status, 400);
    cr_expect_eq(http_get(&station, "/status?top=many").status, 400);
    cr_expect_eq(http_get(&station, "/status?top=99999999999").status, 200);
    const char *const bad[] = {"POST /metrics HTTP/1.0\r\n\r\n", "PING\r\n\r\n",
                               "GET * HTTP/1.0\r\n\r\n",
                               "GET / HTTP/1.0\r\nContent-Length: 99999999\r\n\r\n"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        cr_expect_geq(http_exchange("127.0.0.1", station.admin_port, bad[i]).status, 400);
    struct response head =
        http_exchange("127.0.0.1", station.admin_port, "HEAD /healthz HTTP/1.0\r\n\r\n");
    cr_expect(head.status == 200 && !*head.body);
    EXPECT(station.client, "+PONG", "PING");
}

static size_t count_open(const int *sockets, size_t count) {
    size_t open = 0;
    for (size_t i = 0; i < count; i++)
        open += recv(sockets[i], &(char){0}, 1, MSG_DONTWAIT) != 0;
    return open;
}

SCENARIO(admin_http, idle_connections_are_capped_and_lock_nobody_out) {
    struct station station = station_start("");
    int idle[100];
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        idle[i] = socket_connect("127.0.0.1", station.admin_port);
    for (int i = 0; i < 100; i++)
        cr_assert_eq(http_get(&station, "/healthz").status, 200);
    cr_expect_eq(count_open(idle, COUNT_OF(idle)), 63, "one place served all the health checks");
    cr_expect_eq(count_open(idle, 37), 0, "the oldest go first");
    proxy_stop(station.proxy);
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        close(idle[i]);
}

SCENARIO(admin_http, a_unix_socket_serves_and_goes_with_keycap) {
    const char *path = text("%s/admin.sock", temp_folder());
    struct proxy *proxy = proxy_start(server_start("")->port, text("admin: unix:%s", path));
    cr_expect_eq(http_exchange(path, 0, "GET /metrics HTTP/1.0\r\nHost: any\r\n\r\n").status, 200);
    proxy_stop(proxy);
    cr_expect_neq(access(path, F_OK), 0);
}

SCENARIO(admin_http, an_address_that_is_taken_stops_the_start) {
    struct server *redis = server_start("");
    const char *path = text("%s/keycap.yaml", temp_folder());
    const char *output = NULL;
    write_file(path,
               text("listen: 127.0.0.1:%d\nadmin: 127.0.0.1:%d\nbackend: {nodes: 127.0.0.1:%d}",
                    free_port(), redis->port, redis->port));
    cr_expect_eq(process_run((const char *[]){KEYCAP_BINARY, "--config", path, NULL}, &output), 1);
    cr_expect_not_null(strstr(output, "cannot listen on"), "%s", output);
}

SCENARIO(admin_health, follows_the_backend_with_no_traffic) {
    struct station station = station_before(server_prepare("maxmemory 100mb"), "");
    const char *node = text("{node=\"127.0.0.1:%d\"}", station.redis->port);
    const char *limit = text("keycap_backend_memory_limit_bytes%s", node);
    cr_expect_eq(http_get(&station, "/healthz").status, 503);
    server_launch(station.redis);
    WAIT_UNTIL(http_get(&station, "/healthz").status == 200);
    WAIT_UNTIL(metric(&station, limit) == 100 << 20);
    cr_expect_gt(metric(&station, text("keycap_backend_memory_used_bytes%s", node)), 100000);
    server_kill(station.redis);
    WAIT_UNTIL(http_get(&station, "/healthz").status == 503);
    cr_expect_eq(metric(&station, text("keycap_backend_up%s", node)), 0);
    cr_expect_eq(metric(&station, "keycap_ready"), 0);
    cr_expect_eq(metric(&station, limit), -1);
}

SCENARIO(admin_health, a_backend_that_hangs_is_not_ready) {
    struct station station = station_start("  timeout: 300ms");
    server_pause(station.redis);
    WAIT_UNTIL(http_get(&station, "/healthz").status == 503);
    server_resume(station.redis);
    WAIT_UNTIL(http_get(&station, "/healthz").status == 200);
}

SCENARIO(admin_health, a_backend_that_waits_for_a_login_is_ready) {
    struct station station = station_before(server_start("requirepass secret"), "");
    WAIT_UNTIL(http_get(&station, "/healthz").status == 200);
    cr_expect_str_eq(string_in(status_of(&station), "backend"), "locked");
    server_kill(station.redis);
    WAIT_UNTIL(http_get(&station, "/healthz").status == 503);
}

SCENARIO(admin_health, fails_from_sigterm_on_while_requests_finish) {
    struct station station = station_start("");
    server_pause(station.redis);
    post(station.client, "ECHO last");
    WAIT_UNTIL(metric(&station, "keycap_requests_total") == 2);
    kill(station.proxy->pid, SIGTERM);
    WAIT_UNTIL(proxy_logged(station.proxy, "stopping"));
    struct response health = http_get(&station, "/healthz");
    cr_expect_eq(health.status, 503);
    cr_expect_str_eq(health.body, "stopping\n");
    server_resume(station.redis);
    EXPECT_NEXT(station.client, "last");
    proxy_await_exit(station.proxy);
}

SCENARIO(admin_health, a_cluster_shows_each_shard_and_outlives_one) {
    struct cluster *cluster = cluster_start("cluster-require-full-coverage no");
    struct station station = station_before(cluster->nodes[0], RULE("max_elements: 5"));
    EXPECT(station.client, ":2", "RPUSH k:{a} 1 2");
    EXPECT(station.client, ":3", "RPUSH k:{b} 1 2 3");
    EXPECT(station.client, "[biggest [[key k:{b} *] [key k:{a} *]] fullest *", "KEYCAP TOP");
    EXPECT(station.client, "* elements :2 *", "KEYCAP KEY k:{a}");
    const char *last = text("{node=\"127.0.0.1:%d\"}", cluster->nodes[2]->port);
    WAIT_UNTIL(metric(&station, text("keycap_backend_memory_used_bytes%s", last)) > 0);
    server_kill(cluster->nodes[2]);
    WAIT_UNTIL(metric(&station, text("keycap_backend_up%s", last)) == 0);
    json_t *shards = json_object_get(status_of(&station), "shards");
    double slots = 0;
    for (size_t i = 0; i < json_array_size(shards); i++) {
        slots += number_in(json_array_get(shards, i), "slots");
        cr_expect_eq(json_is_true(json_object_get(json_array_get(shards, i), "up")), i < 2);
    }
    cr_expect_eq(slots, CLUSTER_SLOTS);
    cr_expect_eq(http_get(&station, "/healthz").status, 200);
}

static double verdicts(const struct station *station, const char *rule, const char *verdict) {
    return metric(station,
                  text("keycap_verdicts_total{rule=\"%s\",verdict=\"%s\"}", rule, verdict));
}

SCENARIO(admin_metrics, count_verdicts_by_rule_and_name_no_key) {
    struct station station =
        station_start("rules: [{prefix: 'k:', max_elements: 5, max_reply_elements: 2},"
                      " {prefix: 't:', max_elements: 2, action: trim},"
                      " {prefix: \"o\\\"\\n\", max_elements: 1, action: observe}]");
    cr_expect_eq(repeat(station.client, 8, "RPUSH k:private ", ""), 5);
    EXPECT(station.client, "-BIGREPLY *", "LRANGE k:private 0 -1");
    EXPECT(station.client, ":5", "RPUSH t:private a b c d e");
    EXPECT(station.client, ":2", "RPUSH \"o\\\"\\nprivate\" a b");
    cr_expect_eq(verdicts(&station, "k:", "write_refused"), 3);
    cr_expect_eq(verdicts(&station, "k:", "read_refused"), 1);
    cr_expect_eq(verdicts(&station, "k:", "key_near"), 1);
    cr_expect_eq(verdicts(&station, "t:", "write_refused"), 0);
    cr_expect_eq(verdicts(&station, "t:", "write_trimmed"), 1);
    cr_expect_eq(verdicts(&station, "o\\\"\\\\x0a", "write_observed"), 1);
    cr_expect_eq(metric(&station, "keycap_trimmed_elements_total{rule=\"t:\"}"), 3);
    cr_expect_eq(metric(&station, "keycap_errors_total{kind=\"bigkey\"}"), 3);
    cr_expect_eq(metric(&station, "keycap_errors_total{kind=\"bigreply\"}"), 1);
    cr_expect_null(strstr(http_get(&station, "/metrics").body, "private"));
    cr_expect_null(strstr(call(station.client, "INFO keycap")->text, "private"));
}

SCENARIO(admin_metrics, count_requests_bytes_and_time_but_not_blocking) {
    struct station station = station_start("");
    const char *const slow = "keycap_request_duration_seconds_bucket{le=\"0.1\"}";
    cr_expect_eq(repeat(station.client, 10, "GET k", ""), 10);
    cr_expect_eq(metric(&station, "keycap_requests_total"), 11);
    cr_expect_eq(metric(&station, "keycap_received_bytes_total"), 14 + 10 * 21);
    WAIT_UNTIL(metric(&station, "keycap_sent_bytes_total") == 7 + 10 * 5);
    EXPECT(station.client, "(nil)", "BLPOP k 0.01");
    cr_expect_eq(metric(&station, "keycap_request_duration_seconds_count"), 11);

    double quick = metric(&station, slow);
    EXPECT_OK(station.client, "DEBUG SLEEP 0.15");
    cr_expect_eq(metric(&station, "keycap_request_duration_seconds_count"), 12);
    cr_expect_eq(metric(&station, slow), quick);
    cr_expect_geq(metric(&station, "keycap_request_duration_seconds_sum"), 0.15);
}

static double history_sum(const struct station *station, const char *field) {
    json_t *history = json_object_get(status_of(station), "history");
    double sum = 0;
    for (size_t i = 0; i < json_array_size(history); i++)
        sum += json_number_value(json_object_get(json_array_get(history, i), field));
    return sum;
}

SCENARIO(admin_metrics, history_is_kept_before_anybody_looks) {
    struct station station = station_start(RULE("max_elements: 5"));
    repeat(station.client, 9, "RPUSH k:1 ", "");
    sleep_ms(1100);
    WAIT_UNTIL(history_sum(&station, "refused") == 4);
    cr_expect_eq(history_sum(&station, "requests"), 10);
    cr_expect_gt(history_sum(&station, "p50_seconds"), 0);
    cr_expect_geq(history_sum(&station, "p99_seconds"), history_sum(&station, "p50_seconds"));
}

SCENARIO(admin_metrics, the_manual_names_each) {
    struct station station = station_start("");
    const char *manual = read_file(KEYCAP_SOURCE_DIR "/docs/monitoring.md");
    const char *at = http_get(&station, "/metrics").body;
    int count = 0;
    for (; (at = strstr(at, "# TYPE ")); count++) {
        at += strlen("# TYPE ");
        const char *name = text("`%.*s`", (int)strcspn(at, " "), at);
        cr_expect_not_null(strstr(manual, name), "%s is not documented", name);
    }
    cr_expect_gt(count, 20);
}
