/* The keycap program. When it stops, at the latest as the test ends, an exit code other than 0 or
 * a sanitizer's report fails the test. A failed test prints the end of its log. */
#ifndef TESTS_SUPPORT_PROXY_H
#define TESTS_SUPPORT_PROXY_H

#include "support/conn.h"

#include <sys/types.h>

struct proxy {
    int port;
    pid_t pid; /* 0 while it is down. */
    const char *config_path;
    const char *log_path;
    struct conn *observer; /* Opened by the first proxy_info, and a client from then on. */
};

/* Starts keycap with two threads, unless `yaml` sets them, and returns once it listens. `yaml`
 * follows the line with the backend's nodes, so lines indented by two still belong to `backend`:
 *     proxy_start(redis->port, "  timeout: 1s\nrules: [{prefix: k, max_elements: 5}]\n") */
struct proxy *proxy_start(int backend_port, const char *yaml);
/* The same with a whole configuration, which listens on `port`. */
struct proxy *proxy_start_config(int port, const char *yaml);

void proxy_stop(struct proxy *proxy); /* SIGTERM, then proxy_await_exit. */
void proxy_await_exit(struct proxy *proxy);
void proxy_kill(struct proxy *proxy);
/* Stops it if it runs, and starts it on the same port with an empty log. */
void proxy_restart(struct proxy *proxy);

const char *proxy_log(const struct proxy *proxy);
bool proxy_logged(const struct proxy *proxy, const char *phrase);
/* Resident memory in bytes: now, and the most so far. */
long long proxy_rss(const struct proxy *proxy);
long long proxy_peak_rss(const struct proxy *proxy);
/* A number from INFO keycap. */
long long proxy_info(struct proxy *proxy, const char *field);
/* Whether ASan or TSan is linked in, which makes memory figures meaningless. */
bool proxy_is_sanitized(const struct proxy *proxy);

#endif
