/* keycap describes itself as a cluster of one node, so that no client goes round it. */
#include "proxy/stage.h"

SCENARIO(cluster_view, one_node_owns_every_slot) {
    struct stage stage = stage_cluster("");
    struct conn *client = stage.client;
    const char *id = text("%s", call(client, "CLUSTER MYID")->text);
    cr_assert_eq(strlen(id), 40);
    const char *slots = text("[[:0 :16383 [127.0.0.1 :%d %s*]]]", stage.port, id);
    struct reply *ranges = EXPECT(client, slots, "CLUSTER SLOTS");
    cr_assert(ranges->count == 1 && ranges->items[0].count == 3);
    EXPECT(conn_open_resp3(stage.port), slots, "CLUSTER SLOTS");
    const char *line =
        text("%s 127.0.0.1:%d@* myself,master - * connected 0-16383\n", id, stage.port);
    cr_assert_str_eq(strchr(EXPECT(client, line, "CLUSTER NODES")->text, '\n'), "\n");
    EXPECT(client,
           "*cluster_state:ok\r\ncluster_slots_assigned:16384\r\n*cluster_known_nodes:1\r\n"
           "cluster_size:1\r\n*",
           "CLUSTER INFO");
    if (server_version(stage.redis) >= 700)
        EXPECT(client, text("[[slots [:0 :16383] nodes [[id %s port :%d *]]*]]", id, stage.port),
               "CLUSTER SHARDS");
}

SCENARIO(cluster_view, announce_replaces_the_address) {
    struct stage stage = stage_cluster("announce: cache.invalid:7000\n");
    EXPECT(stage.client, "[[:0 :16383 [cache.invalid :7000 *]]]", "CLUSTER SLOTS");
    EXPECT(stage.client, "* cache.invalid:7000@*", "CLUSTER NODES");
}

SCENARIO(cluster_view, the_handshake_of_a_cluster_client_works) {
    struct stage stage = stage_cluster("");
    struct conn *client = stage.client;
    EXPECT(client, "*redis_version:*loading:0*role:master*cluster_enabled:1*", "INFO");
    EXPECT(client, "[* mode cluster role master *]", "HELLO");
    EXPECT_OK(client, "READONLY");
    EXPECT_OK(client, "READWRITE");
    EXPECT_OK(client, "ASKING");
    EXPECT_OK(client, "SELECT 0");
    EXPECT_REPLY(EXPECT_SAME(client, stage.redis->admin, "SELECT 1"), "-ERR *");
    EXPECT_SAME(client, stage.redis->admin, "COMMAND COUNT");
    EXPECT_OK(client, "SET a v");
    EXPECT(client, text(":%d", key_slot("a")), "CLUSTER KEYSLOT a");
    EXPECT(client, ":1", "CLUSTER COUNTKEYSINSLOT %d", key_slot("a"));
    EXPECT(client, "[a]", "CLUSTER GETKEYSINSLOT %d 10", key_slot("a"));
}

/* A port counts when it stands alone: its digits may also turn up inside a byte count. */
static bool mentions_number(const char *shown, int number) {
    const char *digits = text("%d", number);
    for (const char *at = shown; (at = strstr(at, digits)); at++) {
        char after = at[strlen(digits)];
        if (at > shown && strchr(":= ", at[-1]) && (after < '0' || after > '9'))
            return true;
    }
    return false;
}

/* In INFO any counter may happen to equal a port, so only what looks like an address counts. */
static bool mentions_port(struct reply *reply, int port) {
    if (!reply_is(reply, "*# Server*"))
        return mentions_number(reply_show(reply), port);
    return reply_is(reply, text("*port:%d\r*", port)) || reply_is(reply, text("*port=%d*", port)) ||
           reply_is(reply, text("*127.0.0.1:%d*", port));
}

SCENARIO(cluster_view, no_reply_holds_the_address_of_a_backend) {
    struct stage stage = stage_before(cluster_start_with_replicas(""), "");
    const char *node = stage.redis->id;
    const char *commands[] = {"CLUSTER SLOTS",
                              "CLUSTER NODES",
                              "CLUSTER SHARDS",
                              "CLUSTER LINKS",
                              "CLUSTER INFO",
                              "ROLE",
                              "HELLO",
                              "INFO",
                              "INFO everything",
                              "CLIENT LIST",
                              "CLIENT INFO",
                              "GET a",
                              "WATCH a",
                              "UNWATCH",
                              "BLPOP a 0.01",
                              "DEBUG OBJECT a",
                              "EVAL 'return 1' 1 a",
                              text("CLUSTER REPLICAS %s", node),
                              text("CLUSTER SLAVES %s", node),
                              "MULTI",
                              "GET a",
                              "CLUSTER SLOTS",
                              "ROLE",
                              "EXEC",
                              "MULTI",
                              "CLUSTER NODES",
                              "EXEC",
                              "MULTI",
                              "INFO",
                              "EXEC"};
    struct conn *clients[] = {stage.client, conn_open_resp3(stage.port)};
    EXPECT(stage.client, "(nil)", "GET a");
    migration_begin(stage.cluster, key_slot("a"), stage.cluster->nodes[1]);
    for (size_t i = 0; i < 2 * COUNT_OF(commands); i++) {
        const char *command = commands[i % COUNT_OF(commands)];
        struct reply *reply = call(clients[i / COUNT_OF(commands)], "%s", command);
        for (int n = 0; n < stage.cluster->count; n++)
            REQUIRE(!mentions_port(reply, stage.cluster->nodes[n]->port), "%s gave %s", command,
                    reply_show(reply));
    }
}
