#include "budget/rig.h"

enum { FLOOD_DEPTH = 8 };

const struct collection collections[COLLECTION_TYPES] = {
    [LIST] = {"list", "LLEN", "RPUSH", "", ""},
    [SET] = {"set", "SCARD", "SADD", "", ""},
    [HASH] = {"hash", "HLEN", "HSET", "", "value"},
    [SORTED_SET] = {"zset", "ZCARD", "ZADD", "1", ""},
    [STREAM] = {"stream", "XLEN", "XADD", "* field", ""},
};

struct rig rig_with_rules(const char *yaml) {
    struct server *redis = server_start("");
    struct proxy *proxy = proxy_start(redis->port, yaml);
    return (struct rig){redis, proxy, conn_open(proxy->port), conn_open(redis->port)};
}

struct rig rig_that_knows(const char *command, const char *rules) {
    struct rig rig = rig_with_rules(rules);
    if (!server_has_command(rig.redis, command))
        cr_skip_test("this server has no %s", command);
    return rig;
}

void rig_add_user(struct server *server, const char *rights) {
    EXPECT_OK(server->admin, "ACL SETUSER app reset on >secret %s", rights);
}

struct conn *rig_log_in(struct conn *conn) {
    EXPECT_OK(conn, "AUTH app secret");
    return conn;
}

void collection_queue_add(struct conn *conn, const struct collection *collection, const char *key,
                          const char *element) {
    queue(conn, "%s %s %s %s %s", collection->add_command, key, collection->before_element, element,
          collection->after_element);
}

static void queue_new_elements(struct conn *conn, const struct collection *collection,
                               const char *key, int count) {
    static int serial;
    for (int i = 0; i < count; i++) {
        char element[16];
        snprintf(element, sizeof element, "e%07d", serial++);
        collection_queue_add(conn, collection, key, element);
    }
    conn_flush(conn);
}

struct reply *collection_add(struct conn *conn, const struct collection *collection,
                             const char *key) {
    queue_new_elements(conn, collection, key, 1);
    return receive(conn);
}

void collection_fill(struct conn *conn, const struct collection *collection, const char *key,
                     int count) {
    queue_new_elements(conn, collection, key, count);
    for (int i = 1; i <= count; i++) {
        struct reply *reply = receive(conn);
        REQUIRE(reply->type != '-', "write %d of %d to %s: %s", i, count, key, reply->text);
    }
}

long long collection_size(struct conn *conn, const struct collection *collection, const char *key) {
    return EXPECT(conn, ":*", "%s %s", collection->size_command, key)->integer;
}

struct crowd crowd_over(struct proxy *const proxies[], int count) {
    struct crowd crowd;
    for (int i = 0; i < CROWD_SIZE; i++)
        crowd.clients[i] = conn_open(proxies[i % count]->port);
    return crowd;
}

void crowd_log_in(struct crowd *crowd) {
    for (int i = 0; i < CROWD_SIZE; i++)
        rig_log_in(crowd->clients[i]);
}

static int count_accepted(struct conn *client, int replies) {
    int accepted = 0;
    for (int i = 0; i < replies; i++) {
        struct reply *reply = receive(client);
        REQUIRE(!reply->nil, "a write was answered with nil");
        if (reply->type == '-')
            EXPECT_REPLY(reply, BIGKEY);
        else
            accepted++;
    }
    return accepted;
}

long long crowd_flood(struct crowd *crowd, const struct collection *collection, const char *key,
                      int rounds, int depth) {
    long long accepted = 0;
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < CROWD_SIZE; i++)
            queue_new_elements(crowd->clients[i], collection, key, depth);
        for (int i = 0; i < CROWD_SIZE; i++)
            accepted += count_accepted(crowd->clients[i], depth);
    }
    return accepted;
}

void crowd_fill_exactly(struct crowd *crowd, struct conn *direct,
                        const struct collection *collection, const char *key, int room) {
    long long before = collection_size(direct, collection, key);
    int rounds = room / (CROWD_SIZE * FLOOD_DEPTH) + 2;
    long long accepted = crowd_flood(crowd, collection, key, rounds, FLOOD_DEPTH);
    long long stored = collection_size(direct, collection, key) - before;
    REQUIRE(accepted == room && stored == room, "%s had room for %d: %lld accepted, %lld stored",
            key, room, accepted, stored);
}

const char *key_log_line(const struct proxy *proxy, const char *key, const char *phrase) {
    const char *quoted = text("\"%s\"", key);
    char *rest = read_file(proxy->log_path);
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, quoted) && strstr(line, phrase))
            return line;
    return NULL;
}

const char *await_key_log_line(const struct proxy *proxy, const char *key, const char *phrase) {
    const char *line = NULL;
    WAIT_UNTIL((line = key_log_line(proxy, key, phrase)));
    return line;
}
