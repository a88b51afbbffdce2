/* What the fault tests share. */
#ifndef TESTS_FAULTS_FAULTS_H
#define TESTS_FAULTS_FAULTS_H

#include "support/harness.h"

enum { KIB = 1024, MIB = 1024 * KIB };
/* Service is promised this soon after Redis is back. */
enum { RECOVERY_MS = 5000 };

/* Backend settings for proxy_start. The second is for tests in which nothing may time out. */
enum { SHORT_TIMEOUT_MS = 1000 };
#define SHORT_TIMEOUT "  timeout: 1s\n"
#define LONG_TIMEOUT "  timeout: 60s\n"
#define SEND_ERRORS "  on_failure: error\n"
/* Puts every write under a budget that it does not reach. */
#define ROOMY_RULE "rules: [{prefix: \"\", max_elements: 1000000}]\n"

/* One server behind a keycap that has a memory limit, and that sends errors. */
struct bounded {
    struct server *redis;
    struct proxy *proxy;
    long long memory;
};

struct bounded bounded_start(int memory_mib, int timeout_seconds);
/* Checks keycap's own count now and, without a sanitizer, its resident peak so far. */
void bounded_check(const struct bounded *bounded);
/* Waits until keycap has taken in what it is going to, and returns the bytes that it holds. */
long long await_steady_buffers(struct proxy *proxy);

/* Opens a client, and returns once keycap has answered a read of `key` on it. */
struct conn *served_client(const struct proxy *proxy, const char *key);
/* Repeats a read of `key` until it gives `value`, for RECOVERY_MS at most. */
void await_recovery(struct conn *client, const char *key, const char *value);
/* Gives `conn` a new socket. Returns false if nobody listens. Any thread may call it. */
bool conn_reopen(struct conn *conn, int port);

/* A SET of `size` bytes, sent piece by piece. */
struct upload {
    struct conn *conn;
    size_t left;
};

struct upload upload_begin(struct conn *conn, const char *key, size_t size);
/* Sends up to `most` bytes of the value, waiting `wait_ms` for room. Returns what was taken. */
size_t upload_offer(struct upload *upload, size_t most, int wait_ms);
/* Sends the rest, and returns the reply. */
struct reply *upload_finish(struct upload *upload);

/* Sends `command` again and again, until `most_bytes` are out or nothing is taken for a while.
 * Returns how many whole commands went. */
size_t pour(struct conn *conn, const char *command, size_t most_bytes);

#endif
