/* Scripts can return anything and run for ever. Neither may mislead keycap or harm a neighbour. */
#include "proxy/stage.h"

SCENARIO(scripts, one_that_returns_tryagain_runs_once) {
    struct stage stage = stage_cluster("  timeout: 1s\n");
    EXPECT(stage.client, "-TRYAGAIN rate limited*",
           "EVAL 'redis.call(\"INCR\", KEYS[1]) "
           "return redis.error_reply(\"TRYAGAIN rate limited\")' 1 k");
    EXPECT(stage.client, "1", "GET k");
}

SCENARIO(scripts, kill_overtakes_the_script_on_a_shared_connection) {
    struct stage stage = stage_server("lua-time-limit 50\n", "  timeout: 60s\n" ONE_THREAD);
    struct conn *killer = conn_open(stage.port);
    EXPECT(killer, "+PONG", "PING");
    post(stage.client, "EVAL 'while true do end' 0");
    WAIT_UNTIL(reply_is(call(stage.redis->admin, "PING"), "-BUSY *"));
    EXPECT_OK(killer, "SCRIPT KILL");
    EXPECT_NEXT(stage.client, "-ERR *killed*");
    EXPECT(killer, "+PONG", "PING");
}

/* Returns a neighbour whose next request waits right behind the script on one connection. */
static struct conn *run_ahead_of_neighbour(const struct stage *stage, const char *script) {
    struct conn *client = conn_open(stage->port);
    struct conn *neighbour = conn_open(stage->port);
    EXPECT(client, "+PONG", "PING");
    EXPECT(neighbour, "+PONG", "PING");
    server_pause(stage->redis);
    post(client, "EVAL '%s' 0", script);
    EXPECT_SILENCE(client, 50);
    post(neighbour, "ECHO mine");
    EXPECT_SILENCE(neighbour, 50);
    server_resume(stage->redis);
    EXPECT_NEXT(neighbour, "mine");
    EXPECT(neighbour, "again", "ECHO again");
    return client;
}

/* Redis 8 sends some of these with the line break in them. */
SCENARIO(scripts, an_error_with_a_line_break_never_reaches_a_neighbour) {
    static const char *const scripts[] = {
        "error(\"one\\r\\n+two\")",
        "error(\"one\\r\\n+two\", 0)",
        "error({err = \"one\\r\\n+two\"})",
        "return redis.error_reply(\"one\\r\\n+two\")",
        "error(\"one\\r\\n-two\", 0)",
        "error({err = \"one\\r\\n$3\\r\\ntwo\\r\\n-three\"})",
        "return redis.status_reply(\"one\\r\\n+two\")",
        "return redis.call(\"one\\r\\n+two\")",
    };
    struct stage stage = stage_server("", ONE_THREAD);
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        receive(run_ahead_of_neighbour(&stage, scripts[i]));
}

SCENARIO(scripts, a_status_reply_of_megabytes_arrives_whole) {
    struct stage stage = stage_server("", ONE_THREAD);
    struct reply *reply = receive(
        run_ahead_of_neighbour(&stage, "return redis.status_reply(string.rep(\"x\", 3000000))"));
    cr_assert_eq(reply->type, '+');
    cr_assert_eq(reply->length, 3000000);
}
