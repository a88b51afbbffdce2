#include "faults/faults.h"

#include <fcntl.h>

enum { CHUNK_BYTES = 256 * KIB, STALL_MS = 400, STEADY_MS = 250 };

struct bounded bounded_start(int memory_mib, int timeout_seconds) {
    struct server *redis = server_start("");
    const char *yaml =
        text(SEND_ERRORS "  timeout: %ds\nlimits: {memory: %dMiB}\n", timeout_seconds, memory_mib);
    return (struct bounded){redis, proxy_start(redis->port, yaml), (long long)memory_mib * MIB};
}

void bounded_check(const struct bounded *bounded) {
    long long buffered = proxy_info(bounded->proxy, "buffered_bytes");
    REQUIRE(buffered <= bounded->memory, "keycap buffers %lld KiB", buffered / KIB);
    if (proxy_is_sanitized(bounded->proxy))
        return;
    long long peak = proxy_peak_rss(bounded->proxy);
    REQUIRE(peak < bounded->memory + 64 * MIB, "resident memory reached %lld MiB", peak / MIB);
}

long long await_steady_buffers(struct proxy *proxy) {
    long long before = proxy_info(proxy, "buffered_bytes");
    for (int look = 0; look < PATIENCE_MS / STEADY_MS; look++) {
        sleep_ms(STEADY_MS);
        long long now = proxy_info(proxy, "buffered_bytes");
        if (llabs(now - before) < MIB)
            break;
        before = now;
    }
    return before;
}

struct conn *served_client(const struct proxy *proxy, const char *key) {
    struct conn *client = conn_open(proxy->port);
    WAIT_UNTIL(call(client, "EXISTS %s", key)->type == ':');
    return client;
}

void await_recovery(struct conn *client, const char *key, const char *value) {
    long long start = now_ms();
    struct reply *reply = NULL;
    WAIT_UNTIL((reply = call(client, "GET %s", key))->type != '-');
    EXPECT_REPLY(reply, value);
    REQUIRE(now_ms() - start <= RECOVERY_MS, "service took %lld ms to resume", now_ms() - start);
}

bool conn_reopen(struct conn *conn, int port) {
    conn_close(conn);
    int fd = socket_connect("127.0.0.1", port);
    if (fd < 0)
        return false;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    *conn = (struct conn){.fd = fd, .timeout_ms = PATIENCE_MS};
    return true;
}

struct upload upload_begin(struct conn *conn, const char *key, size_t size) {
    send_text(conn, text("*3\r\n$3\r\nSET\r\n$%zu\r\n%s\r\n$%zu\r\n", strlen(key), key, size));
    return (struct upload){conn, size};
}

size_t upload_offer(struct upload *upload, size_t most, int wait_ms) {
    static const char zeros[CHUNK_BYTES];
    size_t goal = most < upload->left ? most : upload->left;
    size_t sent = 0;
    while (sent < goal) {
        size_t length = goal - sent < sizeof zeros ? goal - sent : sizeof zeros;
        size_t taken = conn_offer(upload->conn, zeros, length, wait_ms);
        sent += taken;
        if (taken < length)
            break;
    }
    upload->left -= sent;
    return sent;
}

struct reply *upload_finish(struct upload *upload) {
    upload_offer(upload, upload->left, PATIENCE_MS);
    REQUIRE(upload->left == 0, "the last %zu bytes of a value were not taken", upload->left);
    send_text(upload->conn, "\r\n");
    return receive(upload->conn);
}

size_t pour(struct conn *conn, const char *command, size_t most_bytes) {
    struct bytes chunk = {0};
    encode_command(&chunk, command);
    size_t command_length = chunk.length;
    while (chunk.length < CHUNK_BYTES)
        encode_command(&chunk, command);
    size_t sent = 0;
    for (size_t taken = chunk.length; taken == chunk.length && sent < most_bytes; sent += taken)
        taken = conn_offer(conn, chunk.data, chunk.length, STALL_MS);
    bytes_free(&chunk);
    return sent / command_length;
}
