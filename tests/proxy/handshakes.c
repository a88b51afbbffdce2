/* What client libraries send first, and the state that it sets. */
#include "proxy/stage.h"

SCENARIO(handshakes, each_client_on_one_port_gets_the_shapes_of_its_own_protocol) {
    struct stage stage = stage_server("", ONE_THREAD);
    struct conn *modern = conn_open_resp3(stage.port);
    EXPECT(stage.client, ":1", "HSET h f v");
    EXPECT(stage.client, ":1", "ZADD z 1.5 m");
    EXPECT(modern, "%[f v]", "HGETALL h");
    EXPECT(stage.client, "[f v]", "HGETALL h");
    EXPECT(modern, "[[m ,1.5]]", "ZRANGE z 0 -1 WITHSCORES");
    EXPECT(stage.client, "[m 1.5]", "ZRANGE z 0 -1 WITHSCORES");
}

SCENARIO(handshakes, hello_switches_protocol_in_the_middle_of_a_pipeline) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage,
                      "GET k; HELLO; HELLO 3; GET k; HELLO; CLIENT GETNAME; HELLO 2; GET k; "
                      "SELECT 2; SET k v; HELLO 3; GET k");
}

SCENARIO(handshakes, a_bad_hello_changes_nothing) {
    struct stage stage = stage_server("", "");
    EXPECT(stage.client, "-NOPROTO *", "HELLO 4");
    EXPECT_STEPS_LIKE_REDIS(&stage,
                            "HELLO 4; HELLO 1; HELLO x; HELLO 3 NOSUCH; HELLO 3 AUTH u; "
                            "HELLO 3 SETNAME; HELLO 3 SETNAME 'a b'; HELLO 3 AUTH nobody x; "
                            "GET k; CLIENT GETNAME");
}

SCENARIO(handshakes, hello_logs_in_and_names_the_client_at_once) {
    struct stage stage = stage_server("requirepass pw", "");
    struct reply *hello = EXPECT(stage.client, "%[*]", "HELLO 3 AUTH default pw SETNAME x");
    EXPECT_REPLY(reply_get(hello, "proto"), ":3");
    EXPECT_REPLY(reply_get(hello, "id"), text(":%lld", client_id(stage.client)));
    EXPECT_OK(stage.client, "SET k v");
    EXPECT(stage.client, "x", "CLIENT GETNAME");
}

SCENARIO(handshakes, an_unknown_command_leaves_the_connection_usable) {
    struct stage stage = stage_server("", "");
    queue(stage.client, "NOSUCH x");
    queue(stage.client, "PING");
    EXPECT_NEXT(stage.client, "-ERR unknown command*", "+PONG");
}

SCENARIO(handshakes, setinfo_works_whatever_the_version_of_the_backend) {
    struct stage stage = stage_server("", "");
    queue(stage.client, "CLIENT SETINFO LIB-NAME x");
    queue(stage.client, "CLIENT SETINFO LIB-VER 1");
    queue(stage.client, "CLIENT SETNAME n");
    queue(stage.client, "CLIENT GETNAME");
    EXPECT_NEXT(stage.client, "+OK", "+OK", "+OK", "n");
    EXPECT(stage.client, "* lib-name=x lib-ver=1*", "CLIENT INFO");
}

SCENARIO(handshakes, info_as_a_first_command_has_the_fields_of_redis) {
    struct stage stage = stage_server("", "");
    EXPECT(stage.client, "# Server\r\n*redis_version:*\r\nloading:0\r\n*\r\nrole:master\r\n*",
           "INFO");
    cr_assert_str_eq(info_text(stage.client, "server", "run_id"),
                     info_text(stage.redis->admin, "server", "run_id"));
    EXPECT_LIKE_REDIS(&stage, "SET k v; INFO keyspace; INFO cluster; INFO nosuch");
}

SCENARIO(handshakes, info_gains_a_keycap_section) {
    struct stage stage = stage_server("", "threads: 3\n");
    EXPECT(stage.client, "# Server\r\n*\r\n\r\n# *eycap\r\n*keycap_version:*", "INFO");
    EXPECT(conn_open_resp3(stage.port), "=txt:# *eycap\r\n*threads:3\r\n*", "INFO KEYCAP");
    long long before = proxy_info(stage.proxy, "requests");
    for (int i = 0; i < 100; i++)
        EXPECT(stage.client, "(nil)", "GET k");
    cr_assert_geq(proxy_info(stage.proxy, "requests"), before + 100);
    cr_assert_eq(proxy_info(stage.proxy, "clients"), 3);
}

SCENARIO(handshakes, command_has_the_shapes_of_redis) {
    struct stage stage = stage_server("", "");
    EXPECT(stage.client, "[[geoadd *] (nil)]", "COMMAND INFO geoadd nosuch");
    EXPECT_LIKE_REDIS(&stage, "COMMAND INFO geoadd nosuch; COMMAND; COMMAND COUNT; COMMAND DOCS; "
                              "COMMAND GETKEYS MSET a 1 b 2; COMMAND NOSUCH");
}

SCENARIO(handshakes, select_really_switches_and_never_gives_a_false_ok) {
    struct stage stage = stage_server("databases 4", "");
    EXPECT_LIKE_REDIS(&stage, "SELECT 0; SET k zero; SELECT 1; GET k; SET k one; SELECT 99999; "
                              "SELECT 4; SELECT -1; SELECT x; SELECT 01; SELECT; GET k; SELECT 0; "
                              "GET k; SELECT 3; DBSIZE");
}

SCENARIO(handshakes, a_selected_database_is_private_and_outlives_the_backend_connection) {
    struct stage stage = stage_server("", ONE_THREAD);
    EXPECT_OK(stage.client, "SELECT 1");
    EXPECT_OK(stage.client, "SET k x");
    EXPECT(conn_open(stage.port), "(nil)", "GET k");
    cr_assert_gt(call(stage.redis->admin, "CLIENT KILL TYPE normal")->integer, 0);
    EXPECT(stage.client, "x", "GET k");
    EXPECT(conn_open(stage.port), "(nil)", "GET k");
}

SCENARIO(handshakes, reset_undoes_every_kind_of_state) {
    static const char *const states[] = {
        "SELECT 1",          "CLIENT SETNAME n", "MULTI; SET k w",           "WATCH k; SET k v",
        "SUBSCRIBE channel", "CLIENT REPLY OFF", "CLIENT TRACKING ON; GET k"};
    struct stage stage = stage_server("", "");
    for (size_t i = 0; i < COUNT_OF(states); i++)
        EXPECT_LIKE_REDIS(&stage, text("SET k v; %s; RESET; GET k; GET nothing; CLIENT GETNAME; "
                                       "CLIENT GETREDIR; MULTI; SET k x; EXEC; PUBLISH channel m",
                                       states[i]));
}

SCENARIO(handshakes, quit_waits_for_earlier_replies_and_drops_later_requests) {
    struct stage stage = stage_server("", "");
    EXPECT_RAW_LIKE_REDIS(&stage, "INCR k\r\nBLPOP nothing 0.05\r\nQUIT\r\nINCR k\r\n");
    EXPECT(stage.client, "1", "GET k");
}

SCENARIO(handshakes, an_unknown_command_that_changes_its_connection_reaches_no_other_client) {
    struct stage stage = stage_server("rename-command SELECT HOP", ONE_THREAD);
    struct conn *neighbour = conn_open(stage.port);
    EXPECT_OK(neighbour, "SET k zero");
    EXPECT_OK(stage.client, "HOP 1");
    EXPECT(neighbour, "zero", "GET k");
    conn_close(stage.client);
    EXPECT_OK(neighbour, "WATCH k");
    EXPECT(neighbour, "zero", "GET k");
}
