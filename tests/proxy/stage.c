#include "proxy/stage.h"

/* Only paces a conversation: some commands have no reply to wait for. */
enum { PAUSE_FOR_REPLY_MS = 30, CONTEXT_BYTES = 200 };

static struct stage stage_in_front_of(struct server *redis, const char *yaml) {
    struct proxy *proxy = proxy_start(redis->port, yaml);
    return (struct stage){
        .redis = redis, .proxy = proxy, .port = proxy->port, .client = conn_open(proxy->port)};
}

struct stage stage_server(const char *redis_config, const char *yaml) {
    return stage_in_front_of(server_start(redis_config), yaml);
}

struct stage stage_before(struct cluster *cluster, const char *yaml) {
    struct stage stage = stage_in_front_of(cluster->nodes[0], yaml);
    stage.cluster = cluster;
    return stage;
}

struct stage stage_cluster(const char *yaml) {
    return stage_before(cluster_start(""), yaml);
}

struct conn *stage_holder(const struct stage *stage, const char *key) {
    return (stage->cluster ? cluster_owner(stage->cluster, key_slot(key)) : stage->redis)->admin;
}

struct conn *stage_login(const struct stage *stage, const char *credentials) {
    struct conn *client = conn_open(stage->port);
    EXPECT_OK(client, "AUTH %s", credentials);
    return client;
}

long long client_id(struct conn *client) {
    return EXPECT(client, ":*", "CLIENT ID")->integer;
}

void skip_without_command(struct server *server, const char *name) {
    if (!server_has_command(server, name))
        cr_skip_test("this server has no %s", name);
}

static bool record_reply(struct bytes *heard, struct conn *conn, int wait_ms) {
    struct reply *reply = try_receive(conn, wait_ms);
    if (!reply)
        return false;
    const struct reply *id = reply_get(reply, "proto") ? reply_get(reply, "id") : NULL;
    const char *end = reply->raw + reply->raw_length;
    bytes_add(heard, reply->raw, (size_t)((id ? id->raw : end) - reply->raw));
    if (id)
        bytes_add(heard, id->raw + id->raw_length, (size_t)(end - id->raw) - id->raw_length);
    return true;
}

static void record_to_the_end(struct bytes *heard, struct conn *conn) {
    post(conn, "QUIT");
    while (record_reply(heard, conn, PATIENCE_MS))
        continue;
    bytes_printf(heard, "%s", conn->closed ? "(closed)" : "(still open)");
    conn_close(conn);
}

enum delivery { AS_PIPELINE, ONE_AT_A_TIME, IN_LOCKSTEP, AS_RAW_BYTES };

static struct bytes converse(const struct stage *stage, int port, const char *script,
                             enum delivery delivery) {
    EXPECT_OK(stage->redis->admin, "FLUSHALL");
    struct conn *conn = conn_open(port);
    struct bytes heard = {0};
    if (delivery == AS_RAW_BYTES)
        bytes_printf(&conn->output, "%s", script);
    while (delivery != AS_RAW_BYTES && *script) {
        const char *separator = strstr(script, "; ");
        int length = separator ? (int)(separator - script) : (int)strlen(script);
        queue(conn, "%.*s", length, script);
        script += length + (separator ? 2 : 0);
        if (delivery != AS_PIPELINE)
            record_reply(&heard, conn, delivery == IN_LOCKSTEP ? PATIENCE_MS : PAUSE_FOR_REPLY_MS);
    }
    record_to_the_end(&heard, conn);
    defer(free, heard.data);
    return heard;
}

static const char *excerpt(const struct bytes *heard, size_t middle) {
    size_t start = middle > CONTEXT_BYTES ? middle - CONTEXT_BYTES : 0;
    char *piece = text("%.*s", 2 * CONTEXT_BYTES, heard->data + start);
    for (char *letter = piece; (letter = strpbrk(letter, "\r\n"));)
        *letter = ' ';
    return piece;
}

static void compare(const char *file, int line, const struct stage *stage, const char *script,
                    enum delivery delivery) {
    struct bytes expected = converse(stage, stage->redis->port, script, delivery);
    struct bytes got = converse(stage, stage->port, script, delivery);
    size_t same = 0;
    while (same < expected.length && same < got.length && expected.data[same] == got.data[same])
        same++;
    if (same < expected.length || same < got.length)
        fail_at(file, line, "%.600s%s\ndiffers at byte %zu\nRedis:  %s\nkeycap: %s", script,
                delivery == ONE_AT_A_TIME ? " (one at a time)" : "", same, excerpt(&expected, same),
                excerpt(&got, same));
}

void expect_like_redis(const char *file, int line, const struct stage *stage,
                       const char *commands) {
    const char *scripts[] = {commands, text("HELLO 3; %s", commands)};
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        compare(file, line, stage, scripts[i], AS_PIPELINE);
        compare(file, line, stage, scripts[i], ONE_AT_A_TIME);
    }
}

void expect_steps_like_redis(const char *file, int line, const struct stage *stage,
                             const char *commands) {
    compare(file, line, stage, commands, IN_LOCKSTEP);
    compare(file, line, stage, text("HELLO 3; %s", commands), IN_LOCKSTEP);
}

void expect_raw_like_redis(const char *file, int line, const struct stage *stage, const char *raw) {
    compare(file, line, stage, raw, AS_RAW_BYTES);
}
