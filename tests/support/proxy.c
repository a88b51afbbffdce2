#include "support/proxy.h"

#include "support/process.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LOG_TAIL_BYTES = 6000 };

const char *proxy_log(const struct proxy *proxy) {
    return read_file(proxy->log_path);
}

bool proxy_logged(const struct proxy *proxy, const char *phrase) {
    return strstr(proxy_log(proxy), phrase) != NULL;
}

static const char *sanitizer_report(const struct proxy *proxy) {
    const char *log = proxy_log(proxy);
    const char *report = strstr(log, "Sanitizer");
    if (!report)
        report = strstr(log, "runtime error:");
    while (report && report > log && report[-1] != '\n')
        report--;
    return report;
}

static const char *log_excerpt(const struct proxy *proxy) {
    const char *report = sanitizer_report(proxy);
    const char *log = proxy_log(proxy);
    size_t length = strlen(log);
    if (report)
        return text("%.*s", LOG_TAIL_BYTES, report);
    return length > LOG_TAIL_BYTES ? log + length - LOG_TAIL_BYTES : log;
}

static void stop_at_end(void *subject) {
    struct proxy *proxy = subject;
    if (!proxy->pid)
        return;
    if (!scenario_abandoned()) {
        proxy_stop(proxy);
        return;
    }
    process_kill(&proxy->pid);
    (void)fprintf(stderr, "keycap's log in %s/%s:\n%s", criterion_current_test->category,
                  criterion_current_test->name, log_excerpt(proxy));
}

static void launch(struct proxy *proxy) {
    const char *argv[] = {KEYCAP_BINARY, "--config", proxy->config_path, NULL};
    proxy->observer = NULL;
    proxy->pid = process_start(argv, proxy->log_path);
    WAIT_UNTIL(proxy_logged(proxy, "listening on") || !process_runs(proxy->pid));
    REQUIRE(process_runs(proxy->pid), "keycap did not start: %s", log_excerpt(proxy));
}

struct proxy *proxy_start_config(int port, const char *yaml) {
    const char *folder = temp_folder();
    struct proxy *proxy = scratch(sizeof *proxy);
    proxy->port = port;
    proxy->config_path = text("%s/keycap.yaml", folder);
    proxy->log_path = text("%s/log", folder);
    write_file(proxy->config_path, yaml);
    defer(stop_at_end, proxy);
    launch(proxy);
    return proxy;
}

struct proxy *proxy_start(int backend_port, const char *yaml) {
    int port = free_port();
    const char *threads = strstr(yaml, "threads:") ? "" : "threads: 2\n";
    return proxy_start_config(
        port, text("listen: 127.0.0.1:%d\n%sbackend:\n  nodes: [\"127.0.0.1:%d\"]\n%s\n", port,
                   threads, backend_port, yaml));
}

static void require_no_report(const struct proxy *proxy) {
    REQUIRE(!sanitizer_report(proxy), "a sanitizer reported: %s", log_excerpt(proxy));
}

void proxy_await_exit(struct proxy *proxy) {
    int status = process_wait(proxy->pid);
    proxy->pid = 0;
    require_no_report(proxy);
    REQUIRE(status == 0, "keycap exited with %d: %s", status, log_excerpt(proxy));
}

void proxy_stop(struct proxy *proxy) {
    REQUIRE(proxy->pid > 0 && kill(proxy->pid, SIGTERM) == 0, "keycap is not running");
    proxy_await_exit(proxy);
}

void proxy_kill(struct proxy *proxy) {
    REQUIRE(proxy->pid > 0 && process_runs(proxy->pid), "keycap died: %s", log_excerpt(proxy));
    process_kill(&proxy->pid);
    require_no_report(proxy);
}

void proxy_restart(struct proxy *proxy) {
    if (proxy->pid)
        proxy_stop(proxy);
    launch(proxy);
}

static long long status_bytes(const struct proxy *proxy, const char *label) {
    const char *line = strstr(read_file(text("/proc/%d/status", proxy->pid)), label);
    REQUIRE(line, "keycap died: %s", log_excerpt(proxy));
    return strtoll(line + strlen(label), NULL, 10) * 1024;
}

long long proxy_rss(const struct proxy *proxy) {
    return status_bytes(proxy, "VmRSS:");
}

long long proxy_peak_rss(const struct proxy *proxy) {
    return status_bytes(proxy, "VmHWM:");
}

long long proxy_info(struct proxy *proxy, const char *field) {
    if (!proxy->observer)
        proxy->observer = conn_open(proxy->port);
    return info_number(proxy->observer, "keycap", field);
}

/* Both reserve terabytes of address space for their shadow memory, with either compiler. */
bool proxy_is_sanitized(const struct proxy *proxy) {
    return status_bytes(proxy, "VmSize:") > 1LL << 40U;
}
