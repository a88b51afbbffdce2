/* Unix sockets, IPv6, host names and Sentinel. */
#include "proxy/stage.h"

static struct conn *connect_to(const char *host, int port) {
    struct conn *client = NULL;
    WAIT_UNTIL((client = conn_try_open(host, port)));
    return client;
}

static void expect_reaches(struct conn *client, struct server *redis) {
    long long count = EXPECT(client, ":*", "INCR visits")->integer;
    EXPECT(redis->admin, text("%lld", count), "GET visits");
}

static struct conn *client_of_backend(const char *nodes, const char *yaml) {
    int port = free_port();
    proxy_start_config(port, text("listen: 127.0.0.1:%d\nthreads: 2\nbackend:\n  nodes: [%s]\n%s",
                                  port, nodes, yaml));
    return conn_open(port);
}

static void skip_without_ipv6(void) {
    const char *output = NULL;
    process_run((const char *[]){"ip", "-6", "address", "show", "dev", "lo", NULL}, &output);
    if (!strstr(output, "inet6 ::1/"))
        cr_skip_test("this machine has no IPv6 loopback");
}

SCENARIO(addresses, keycap_listens_on_tcp_and_a_unix_socket_at_once) {
    struct server *redis = server_start("");
    const char *path = text("%s/keycap.sock", temp_folder());
    int port = free_port();
    struct proxy *proxy = proxy_start_config(
        port, text("listen: [\"127.0.0.1:%d\", \"unix:%s\"]\nbackend: {nodes: [\"127.0.0.1:%d\"]}",
                   port, path, redis->port));
    expect_reaches(connect_to("127.0.0.1", port), redis);
    expect_reaches(connect_to(path, 0), redis);
    /* A killed process leaves its socket file behind. */
    proxy_kill(proxy);
    proxy_restart(proxy);
    expect_reaches(connect_to(path, 0), redis);
}

SCENARIO(addresses, the_backend_may_be_a_unix_socket) {
    const char *path = text("%s/redis.sock", temp_folder());
    struct server *redis = server_start(text("unixsocket %s", path));
    expect_reaches(client_of_backend(text("\"unix:%s\"", path), ""), redis);
    EXPECT(redis->admin, text("*%s*", path), "CLIENT LIST");
}

SCENARIO(addresses, both_sides_may_be_ipv6) {
    skip_without_ipv6();
    struct server *redis = server_start("bind 127.0.0.1 ::1");
    int port = free_port();
    proxy_start_config(
        port, text("listen: \"[::1]:%d\"\nbackend: {nodes: [\"[::1]:%d\"]}", port, redis->port));
    struct conn *client = connect_to("::1", port);
    expect_reaches(client, redis);
    EXPECT(client, "* addr=[::1]:*", "CLIENT INFO");
    EXPECT(redis->admin, "* addr=[::1]:*", "CLIENT LIST");
}

SCENARIO(addresses, the_backend_may_be_a_host_name) {
    struct server *redis = server_start("");
    expect_reaches(client_of_backend(text("\"localhost:%d\"", redis->port), ""), redis);
}

SCENARIO(addresses, cluster_nodes_may_announce_host_names) {
    struct cluster *cluster = cluster_start("");
    if (server_version(cluster->nodes[0]) < 700)
        cr_skip_test("this server cannot announce a host name");
    for (int i = 0; i < cluster->count; i++)
        EXPECT_OK(cluster->nodes[i]->admin, "CONFIG SET cluster-announce-hostname localhost "
                                            "cluster-preferred-endpoint-type hostname");
    for (int i = 0; i < cluster->count; i++)
        WAIT_UNTIL(reply_is(call(cluster->nodes[i]->admin, "CLUSTER SLOTS"),
                            "*[localhost *[localhost *[localhost *"));
    struct stage stage = stage_before(cluster, "");
    EXPECT_OK(stage.client, "MSET a 1 b 2 c 3");
    cluster_move_slot(cluster, key_slot("a"), cluster->nodes[1]);
    EXPECT(stage.client, "[1 2 3]", "MGET a b c");
}

SCENARIO(addresses, a_dead_seed_is_passed_over) {
    struct cluster *cluster = cluster_start("");
    const char *seeds =
        text("\"127.0.0.1:%d\", \"127.0.0.1:%d\"", free_port(), cluster->nodes[1]->port);
    EXPECT_OK(client_of_backend(seeds, ""), "MSET a 1 b 2 c 3");
}

SCENARIO(sentinel, clients_reach_the_primary_and_see_a_plain_server) {
    struct sentinel_group *group = sentinel_start("");
    const char *sentinels =
        text("\"127.0.0.1:%d\", \"127.0.0.1:%d\"", free_port(), group->sentinel->port);
    struct conn *client = client_of_backend(sentinels, SENTINEL_YAML);
    expect_reaches(client, group->primary);
    EXPECT(client, "[* mode standalone role master *]", "HELLO");
    EXPECT_OK(client, "SELECT 1");
}

SCENARIO(sentinel, it_may_need_a_login_of_its_own) {
    struct sentinel_group *group = sentinel_start("");
    EXPECT_OK(group->sentinel->admin, "ACL SETUSER asker on >secret allchannels +@all");
    EXPECT_OK(group->sentinel->admin, "ACL SETUSER default off");
    struct proxy *proxy = proxy_start(group->sentinel->port, SENTINEL_YAML
                                      "  sentinel_username: asker\n  sentinel_password: secret\n");
    expect_reaches(conn_open(proxy->port), group->primary);
}

SCENARIO(sentinel, a_failover_closes_subscribers_and_leads_new_clients_to_the_new_primary) {
    struct sentinel_group *group = sentinel_start("");
    struct proxy *proxy = proxy_start(group->sentinel->port, SENTINEL_YAML);
    struct conn *subscriber = conn_open(proxy->port);
    EXPECT(subscriber, "[subscribe c :1]", "SUBSCRIBE c");
    sentinel_fail_over(group);
    EXPECT_CLOSED(subscriber);
    expect_reaches(conn_open(proxy->port), group->primary);
}
