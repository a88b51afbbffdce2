/* A client is whoever Redis says it is, and may do what Redis lets it. */
#include "proxy/stage.h"

#define USERS                                                                                      \
    "user alice on >wonder ~alice:* resetchannels &alice:* +@all -@dangerous\n"                    \
    "user bob on >build ~* +@all\n"

/* The direct connection stays logged in, as any connection does. */
static void require_password(struct server *server) {
    EXPECT_OK(server->admin, "CONFIG SET requirepass secret");
}

static struct stage locked_stage(const char *yaml) {
    struct stage stage = {.redis = server_start(USERS)};
    require_password(stage.redis);
    stage.proxy = proxy_start(stage.redis->port, text("%s" ONE_THREAD, yaml));
    stage.port = stage.proxy->port;
    stage.client = conn_open(stage.port);
    return stage;
}

SCENARIO(logins, nothing_works_before_a_login) {
    struct stage stage = locked_stage("");
    EXPECT_OK(stage_login(&stage, "secret"), "SET k v");
    EXPECT(stage.client, "-NOAUTH *", "INFO keycap");
    EXPECT_LIKE_REDIS(&stage, "PING; GET k; SELECT 1; INFO; COMMAND; CLIENT ID; CLIENT LIST; "
                              "CLIENT SETNAME n; MULTI; WATCH k; SUBSCRIBE c; BLPOP k 0; MONITOR; "
                              "NOSUCH; GET; HELLO; AUTH secret; GET k");
}

SCENARIO(logins, auth_answers_as_redis_does) {
    struct stage stage = locked_stage("");
    EXPECT_STEPS_LIKE_REDIS(&stage,
                            "AUTH; AUTH a b c; AUTH wrong; AUTH nobody x; GET k; AUTH secret; "
                            "ACL WHOAMI; AUTH bob wrong; ACL WHOAMI; AUTH bob build; ACL WHOAMI; "
                            "HELLO 3 AUTH alice wrong; ACL WHOAMI; HELLO 3 AUTH alice wonder; "
                            "ACL WHOAMI; RESET; GET k");
}

SCENARIO(logins, auth_where_no_password_is_set_answers_as_redis_does) {
    struct stage stage = stage_server(USERS, "");
    EXPECT_STEPS_LIKE_REDIS(&stage,
                            "AUTH x; AUTH default x; SELECT 1; SET k v; AUTH bob build; GET k; "
                            "ACL WHOAMI; RESET; ACL WHOAMI");
}

SCENARIO(logins, a_large_request_before_a_login_is_a_protocol_error) {
    struct stage stage = locked_stage("");
    EXPECT_RAW_LIKE_REDIS(&stage, "*11\r\n");
    EXPECT_RAW_LIKE_REDIS(&stage, "*2\r\n$4\r\nECHO\r\n$16385\r\n");
    EXPECT_LIKE_REDIS(
        &stage, text("AUTH secret; MSET a 1 b 2 c 3 d 4 e 5 f %s; STRLEN f", filler('x', 20000)));
}

SCENARIO(logins, a_failed_login_does_not_touch_a_neighbour) {
    struct stage stage = stage_server(USERS, ONE_THREAD);
    struct conn *neighbour = conn_open(stage.port);
    EXPECT_OK(neighbour, "SET k v");
    queue(stage.client, "PING");
    queue(stage.client, "AUTH bob wrong");
    post(stage.client, "ECHO x");
    EXPECT(neighbour, "v", "GET k");
    EXPECT_NEXT(stage.client, "+PONG", "-WRONGPASS *", "x");
    EXPECT_OK(stage.client, "AUTH alice wonder");
    EXPECT(neighbour, "default", "ACL WHOAMI");
    EXPECT(neighbour, "v", "GET k");
}

SCENARIO(logins, acls_decide_on_keys_channels_and_commands) {
    struct stage stage = locked_stage("");
    EXPECT(stage_login(&stage, "alice wonder"), "-NOPERM *", "GET k");
    EXPECT_LIKE_REDIS(&stage, "AUTH alice wonder; SET alice:k v; GET k; MGET alice:k k; FLUSHALL; "
                              "KEYS *; WATCH k; BLPOP k 0; PUBLISH c m; SUBSCRIBE c; MONITOR; "
                              "MULTI; SET alice:k w; SET k w; EXEC; GET alice:k");
}

SCENARIO(logins, acls_decide_on_the_commands_that_keycap_answers_itself) {
    struct stage stage = stage_server("user reader on >r ~* +get\n", "");
    long long victim = client_id(stage.client);
    EXPECT(stage_login(&stage, "reader r"), "-NOPERM *", "INFO keycap");
    EXPECT_LIKE_REDIS(&stage, text("AUTH reader r; GET k; PING; INFO; SELECT 1; CLIENT LIST; "
                                   "CLIENT KILL ID %lld; CLIENT UNBLOCK %lld; CLIENT ID; "
                                   "CLIENT SETNAME n; CLIENT REPLY OFF; MULTI; UNWATCH; GET k",
                                   victim, victim));
    EXPECT(stage.client, "+PONG", "PING");
}

SCENARIO(logins, a_changed_acl_applies_to_a_client_at_once) {
    struct stage stage = locked_stage("");
    struct conn *bob = stage_login(&stage, "bob build");
    EXPECT_OK(bob, "SET k v");
    EXPECT(bob, "id=*", "CLIENT LIST");
    EXPECT_OK(stage.redis->admin, "ACL SETUSER bob -set -client");
    EXPECT(bob, "-NOPERM *", "SET k v");
    EXPECT(bob, "-NOPERM *", "CLIENT LIST");
}

SCENARIO(logins, a_pooled_connection_is_no_proof_of_a_removed_password) {
    struct stage stage = locked_stage("");
    struct conn *early = stage_login(&stage, "bob build");
    EXPECT_OK(early, "SET k v");
    EXPECT_OK(stage.redis->admin, "ACL SETUSER bob resetpass >other");
    EXPECT(stage.client, "-WRONGPASS *", "AUTH bob build");
    EXPECT(stage.client, "-WRONGPASS *", "HELLO 2 AUTH bob build");
    EXPECT(stage.client, "-NOAUTH *", "GET k");
    EXPECT(stage_login(&stage, "bob other"), "v", "GET k");
    EXPECT(early, "v", "GET k");
}

SCENARIO(logins, a_pooled_connection_is_no_proof_that_no_password_is_needed) {
    struct stage stage = stage_server("", ONE_THREAD);
    EXPECT_OK(stage.client, "SET k v");
    require_password(stage.redis);
    EXPECT(conn_open(stage.port), "-NOAUTH *", "GET k");
    EXPECT(stage.client, "v", "GET k");
    EXPECT(stage.client, "+RESET", "RESET");
    EXPECT(stage.client, "-NOAUTH *", "GET k");
}

SCENARIO(logins, a_deleted_user_is_served_no_more) {
    struct stage stage = locked_stage("");
    struct conn *bob = stage_login(&stage, "bob build");
    EXPECT_OK(bob, "SET k v");
    EXPECT(stage.redis->admin, ":1", "ACL DELUSER bob");
    queue(bob, "GET k");
    EXPECT_CLOSED(bob);
}

SCENARIO(logins, the_login_of_keycap_is_never_lent) {
    struct stage stage = locked_stage("  username: bob\n  password: build\n");
    EXPECT(stage.client, "-NOAUTH *", "GET k");
    EXPECT(stage.client, "-NOAUTH *", "ACL WHOAMI");
    struct conn *alice = stage_login(&stage, "alice wonder");
    EXPECT(alice, "-NOPERM *", "GET k");
    EXPECT(alice, "-NOPERM *", "BLPOP k 0");
    EXPECT_OK(alice, "WATCH alice:k");
    EXPECT(alice, "-NOPERM *", "GET k");
    EXPECT(stage_login(&stage, "secret"), "default", "ACL WHOAMI");
}

SCENARIO(logins, a_private_connection_does_not_carry_its_login_to_the_next_client) {
    struct stage stage = locked_stage("");
    struct conn *bob = stage_login(&stage, "bob build");
    EXPECT(bob, "(nil)", "BLPOP k 0.01");
    EXPECT_OK(bob, "QUIT");
    EXPECT(stage_login(&stage, "alice wonder"), "-NOPERM *", "BLPOP k 0.01");
    EXPECT(stage.client, "-NOAUTH *", "BLPOP k 0.01");
}

SCENARIO(logins, a_cluster_is_discovered_with_the_login_of_a_client) {
    struct cluster *cluster = cluster_start("");
    for (int i = 0; i < cluster->count; i++)
        require_password(cluster->nodes[i]);
    struct stage stage = stage_before(cluster, "");
    EXPECT(stage.client, "-NOAUTH *", "GET a");
    queue(stage.client, "AUTH secret");
    queue(stage.client, "MSET a 1 b 2 c 3");
    queue(stage.client, "DBSIZE");
    EXPECT_NEXT(stage.client, "+OK", "+OK", ":3");
    struct conn *stranger = conn_open(stage.port);
    EXPECT(stranger, "-NOAUTH *", "MGET a b c");
    EXPECT(stranger, "-NOAUTH *", "CLUSTER SLOTS");
}

SCENARIO(logins, a_user_who_loses_multi_is_told_at_the_next_one) {
    struct stage stage = locked_stage("");
    struct conn *bob = stage_login(&stage, "bob build");
    EXPECT_OK(bob, "MULTI");
    EXPECT(bob, "+QUEUED", "INCR n");
    EXPECT(bob, "[:1]", "EXEC");
    EXPECT_OK(stage.redis->admin, "ACL SETUSER bob -multi");
    EXPECT(bob, "-NOPERM *", "MULTI");
    EXPECT(bob, "1", "GET n");
}

SCENARIO(logins, a_client_whose_password_was_rotated_still_writes_under_a_rule) {
    struct stage stage = locked_stage("rules: [{prefix: \"\", max_elements: 3}]\n");
    struct conn *bob = stage_login(&stage, "bob build");
    EXPECT_OK(bob, "SET k v");
    EXPECT_OK(stage.redis->admin, "ACL SETUSER bob resetpass >other");
    EXPECT(bob, ":1", "DEL k");
    EXPECT(bob, ":2", "RPUSH list a b");
    EXPECT_OK(bob, "MULTI");
    EXPECT(bob, "+QUEUED", "LPOP list");
    EXPECT(bob, "[a]", "EXEC");
    EXPECT(bob, ":3", "RPUSH list c d");
    EXPECT(bob, "-BIGKEY *", "RPUSH list e");
}

SCENARIO(logins, budgets_hold_while_redis_refuses_the_login_of_keycap) {
    struct stage stage = locked_stage("  username: bob\n  password: build\n"
                                      "rules: [{prefix: \"\", max_elements: 3}]\n");
    struct conn *alice = stage_login(&stage, "alice wonder");
    EXPECT(alice, ":1", "RPUSH alice:list a");
    EXPECT_OK(stage.redis->admin, "ACL SETUSER bob resetpass >other");
    EXPECT(stage.redis->admin, ":*", "CLIENT KILL USER bob");
    WAIT_UNTIL(proxy_logged(stage.proxy, "refuses backend.username"));
    EXPECT(alice, ":3", "RPUSH alice:list b c");
    EXPECT(alice, "-BIGKEY *", "RPUSH alice:list d");
}
