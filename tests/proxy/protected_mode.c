/* A backend that needs no password is served to local clients only. Each test moves into an empty
 * network namespace of its own, where it can give itself an address that is not loopback. */
#include "proxy/stage.h"

#include <sched.h>

#define NOT_LOCAL "198.51.100.1"

static void run_ip(const char *const argv[]) {
    const char *output = NULL;
    REQUIRE(process_run(argv, &output) == 0, "ip failed: %s", output);
}

static void enter_private_network(void) {
    if (unshare(CLONE_NEWNET) != 0)
        cr_skip_test("making a network namespace is not permitted");
    run_ip((const char *[]){"ip", "link", "set", "lo", "up", NULL});
    run_ip((const char *[]){"ip", "address", "add", NOT_LOCAL, "dev", "lo", NULL});
}

static int listen_everywhere(const struct server *redis, const char *yaml) {
    int port = free_port();
    proxy_start_config(port, text("listen: 0.0.0.0:%d\nthreads: 1\n"
                                  "backend:\n  nodes: [127.0.0.1:%d]\n%s",
                                  port, redis->port, yaml));
    return port;
}

static struct conn *remote_client(int port) {
    struct conn *client = conn_try_open(NOT_LOCAL, port);
    cr_assert_not_null(client);
    return client;
}

SCENARIO(protected_mode, a_remote_client_is_denied_and_a_local_one_served) {
    enter_private_network();
    struct server *redis = server_start("");
    int port = listen_everywhere(redis, "");
    EXPECT_OK(conn_open(port), "SET k local");
    static const char *const openings[] = {"SET k remote", "AUTH default anything",
                                           "HELLO 3 AUTH default anything", "RESET"};
    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        struct conn *remote = remote_client(port);
        queue(remote, "%s", openings[i]);
        queue(remote, "SET k remote");
        EXPECT_NEXT(remote, "-DENIED *");
        EXPECT_CLOSED(remote);
    }
    EXPECT(redis->admin, "local", "GET k");
}

SCENARIO(protected_mode, it_can_be_turned_off) {
    enter_private_network();
    int port = listen_everywhere(server_start(""), "protected_mode: false\n");
    EXPECT_OK(remote_client(port), "SET k v");
}

SCENARIO(protected_mode, a_remote_client_is_served_only_while_a_password_is_needed) {
    enter_private_network();
    struct server *redis = server_start("requirepass secret");
    int port = listen_everywhere(redis, "");
    struct conn *remote = remote_client(port);
    EXPECT(remote, "-NOAUTH *", "GET k");
    EXPECT_OK(remote, "AUTH secret");
    EXPECT_OK(remote, "SET k v");
    EXPECT_OK(remote, "CONFIG SET requirepass ''");
    EXPECT(remote_client(port), "-DENIED *", "GET k");
}
