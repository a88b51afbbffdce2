/* MULTI, EXEC, DISCARD and WATCH. */
#include "proxy/stage.h"

static void expect_exec(struct conn *client, const char *command, const char *outcome) {
    queue(client, "MULTI");
    queue(client, "%s", command);
    queue(client, "EXEC");
    EXPECT_NEXT(client, "+OK", "+QUEUED", outcome);
}

SCENARIO(transactions, commit_and_discard_answer_as_redis_does) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage, "MULTI; SET k v; INCR k; HSET h f v; HGETALL h; PING; EXEC; MULTI; "
                              "EXEC; MULTI; SET k w; DISCARD; GET k");
}

SCENARIO(transactions, misuse_answers_as_redis_does) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage, "EXEC; DISCARD; UNWATCH; WATCH; MULTI x; EXEC x");
    EXPECT_LIKE_REDIS(&stage, "MULTI; MULTI; INCR k; EXEC; MULTI; WATCH k; INCR k; EXEC; GET k");
    EXPECT_LIKE_REDIS(&stage, "MULTI; INCR k; EXEC x; GET k; EXEC");
}

SCENARIO(transactions, a_command_that_cannot_be_queued_aborts_the_transaction) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage, "MULTI; SET k v; NOSUCH; SET j v; EXEC; MULTI; SET k v; GET; EXEC; "
                              "MULTI; SET k v; OBJECT NOSUCH; EXEC; MGET k j; MULTI; PING; EXEC");
}

SCENARIO(transactions, a_full_server_aborts_the_transaction) {
    struct stage stage = stage_server("maxmemory 1", "");
    EXPECT_LIKE_REDIS(&stage, "MULTI; SET k v; EXEC; GET k");
}

SCENARIO(transactions, blocking_commands_do_not_block_inside) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage, "MULTI; BLPOP k 0; BLMOVE a b LEFT LEFT 0; WAIT 1 0; "
                              "XREAD BLOCK 0 STREAMS s $; RPUSH k v; BLPOP k 0; EXEC");
}

SCENARIO(transactions, select_inside_lasts_for_its_client_alone) {
    struct stage stage = stage_server("", ONE_THREAD);
    EXPECT_LIKE_REDIS(&stage, "MULTI; SET k zero; SELECT 1; SET k one; EXEC; GET k; MULTI; "
                              "SELECT 2; DISCARD; GET k; MULTI; SELECT 99; EXEC; GET k");
    EXPECT(stage.client, "zero", "GET k");
}

SCENARIO(transactions, client_state_set_inside_lasts_for_its_client_alone) {
    struct stage stage = stage_server("user bob on >build ~* +@all\n", ONE_THREAD);
    EXPECT_LIKE_REDIS(&stage, "MULTI; CLIENT SETNAME n; CLIENT GETNAME; EXEC; CLIENT GETNAME");
    EXPECT_LIKE_REDIS(&stage, "MULTI; AUTH bob build; EXEC; ACL WHOAMI");
    EXPECT_LIKE_REDIS(&stage, "MULTI; SUBSCRIBE c; EXEC; PING");
    EXPECT(stage.client, "default", "ACL WHOAMI");
    EXPECT(stage.client, "(nil)", "CLIENT GETNAME");
}

SCENARIO(transactions, an_open_transaction_holds_up_nobody_and_dies_with_its_client) {
    struct stage stage = stage_server("", ONE_THREAD);
    struct conn *neighbour = conn_open(stage.port);
    EXPECT_OK(stage.client, "MULTI");
    EXPECT(stage.client, "+QUEUED", "SET k v");
    EXPECT(neighbour, "(nil)", "GET k");
    conn_close(stage.client);
    EXPECT(neighbour, "-ERR EXEC without MULTI", "EXEC");
    expect_exec(neighbour, "GET k", "[(nil)]");
}

SCENARIO(transactions, without_watch_they_share_a_connection_and_stay_atomic) {
    enum { CLIENTS = 30 };
    struct stage stage = stage_server("", ONE_THREAD);
    struct conn *clients[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        clients[i] = conn_open(stage.port);
        EXPECT_OK(clients[i], "MULTI");
        EXPECT(clients[i], "+QUEUED", "INCR k");
    }
    for (int i = 0; i < CLIENTS; i++) {
        queue(clients[i], "DECR k");
        post(clients[i], "EXEC");
    }
    for (int i = 0; i < CLIENTS; i++)
        EXPECT_NEXT(clients[i], "+QUEUED", "[:1 :0]");
    cr_assert_lt(info_number(stage.redis->admin, "stats", "total_connections_received"),
                 CLIENTS / 2);
}

SCENARIO(transactions, a_long_transaction_commits) {
    enum { COMMANDS = 20000 };
    struct stage stage = stage_server("", "");
    queue(stage.client, "MULTI");
    for (int i = 0; i < COMMANDS; i++)
        queue(stage.client, "INCR k");
    queue(stage.client, "EXEC");
    EXPECT_NEXT(stage.client, "+OK");
    for (int i = 0; i < COMMANDS; i++)
        EXPECT_NEXT(stage.client, "+QUEUED");
    cr_assert_eq(EXPECT_NEXT(stage.client, text("[:1 :2 * :%d]", COMMANDS))->count, COMMANDS);
}

SCENARIO(transactions, watch_answers_as_redis_does) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage, "SET k 1; WATCH k j; GET k; MULTI; INCR k; EXEC; WATCH k; INCR k; "
                              "MULTI; INCR k; EXEC; MULTI; INCR k; EXEC");
    EXPECT_LIKE_REDIS(&stage, "WATCH k; SELECT 1; SET k v; MULTI; GET k; EXEC; WATCH k; SELECT 0; "
                              "FLUSHALL; MULTI; GET k; EXEC");
    EXPECT_LIKE_REDIS(&stage, "WATCH k; SET k v; MULTI; UNWATCH; EXEC; WATCH k; MULTI; NOSUCH; "
                              "EXEC; SET k w; MULTI; GET k; EXEC");
}

static void expect_only_the_watcher_aborts(struct stage stage) {
    struct conn *other = conn_open(stage.port);
    EXPECT_OK(stage.client, "WATCH a");
    expect_exec(other, "SET a theirs", "[+OK]");
    expect_exec(other, "GET a", "[theirs]");
    EXPECT_OK(other, "UNWATCH");
    expect_exec(stage.client, "SET a mine", "(nil)");
    EXPECT_OK(stage.client, "WATCH a");
    expect_exec(stage.client, "GETSET a mine", "[theirs]");
}

SCENARIO(transactions, a_change_by_another_client_aborts_only_the_watcher) {
    expect_only_the_watcher_aborts(stage_server("", ONE_THREAD));
}

SCENARIO(transactions, watch_works_on_a_cluster) {
    expect_only_the_watcher_aborts(stage_cluster(ONE_THREAD));
}

SCENARIO(transactions, discard_unwatch_and_leaving_forget_a_watch) {
    struct stage stage = stage_server("", ONE_THREAD);
    EXPECT_OK(stage.client, "WATCH k");
    EXPECT_OK(stage.client, "MULTI");
    EXPECT_OK(stage.client, "DISCARD");
    EXPECT_OK(stage.redis->admin, "SET k changed");
    expect_exec(stage.client, "SET k 1", "[+OK]");

    EXPECT_OK(stage.client, "WATCH k");
    EXPECT_OK(stage.client, "UNWATCH");
    EXPECT_OK(stage.redis->admin, "SET k changed");
    expect_exec(stage.client, "SET k 1", "[+OK]");

    struct conn *leaver = conn_open(stage.port);
    EXPECT_OK(leaver, "WATCH k");
    EXPECT_OK(leaver, "QUIT");
    EXPECT_OK(stage.client, "WATCH other");
    EXPECT_OK(stage.redis->admin, "SET k changed");
    expect_exec(stage.client, "SET k 1", "[+OK]");
}

SCENARIO(transactions, on_a_cluster_they_run_in_one_slot_or_not_at_all) {
    struct stage stage = stage_cluster("");
    struct conn *client = stage.client;
    send_text(client, "MULTI\r\nPING\r\nSET {a}1 x\r\nMGET {a}1 {a}2\r\nEXEC\r\n");
    EXPECT_NEXT(client, "+OK", "+QUEUED", "+QUEUED", "+QUEUED", "[+PONG +OK [x (nil)]]");
    send_text(client, "MULTI\r\nSET a x\r\nSET b x\r\nEXEC\r\n");
    EXPECT_NEXT(client, "+OK", "+QUEUED", "+QUEUED", "-CROSSSLOT *");
    EXPECT(client, ":0", "EXISTS a b");
    EXPECT(client, "-CROSSSLOT *", "WATCH a b");
    expect_exec(client, "ECHO keyless", "[keyless]");
}

SCENARIO(transactions, one_whose_slot_has_moved_runs_once_on_the_new_node) {
    struct stage stage = stage_cluster("");
    expect_exec(stage.client, "INCR a", "[:1]");
    struct migration migration =
        migration_begin(stage.cluster, key_slot("a"), stage.cluster->nodes[1]);
    migration_move_key(&migration, "a");
    expect_exec(stage.client, "INCR a", "[:2]");
    migration_finish(&migration);
    expect_exec(stage.client, "INCR a", "[:3]");
    EXPECT(migration.target->admin, "3", "GET a");
}

SCENARIO(transactions, watch_survives_a_multi_whose_reply_is_awaited) {
    struct stage stage = stage_server("", "");
    EXPECT_OK(stage.client, "WATCH k");
    EXPECT_OK(stage.client, "MULTI");
    EXPECT(stage.client, "+QUEUED", "SET k mine");
    EXPECT_OK(stage.redis->admin, "SET k theirs");
    EXPECT(stage.client, "(nil)", "EXEC");
    EXPECT(stage.client, "theirs", "GET k");
}
