/* A check must not cost Redis much more than the command that it is for. */
#include "budget/cases.h"

enum { HUGE = 20000 };

SCENARIO(budget_costs, a_key_far_over_its_budget_is_never_copied) {
    struct rig rig = rig_with_rules(RULE("max_elements: 10"));
    collection_fill(rig.direct, &collections[SORTED_SET], "k:a", HUGE);
    EXPECT(rig.direct, ":1", "ZADD k:a 0 oldest");
    queue_joined(rig.client, ATOMIC("ZADD k:a 9 new; ZREMRANGEBYSCORE k:a -inf 0"));
    EXPECT_NEXT(rig.client, "+OK", "+QUEUED", "+QUEUED", "[:1 :1]");
    queue_joined(rig.client, ATOMIC("ZADD k:a 9 newer; ZREMRANGEBYSCORE k:a -inf 0"));
    EXPECT_NEXT(rig.client, "+OK", "+QUEUED", "+QUEUED", BIGKEY);
    EXPECT(rig.direct, text(":%d", HUGE + 1), "ZCARD k:a");
    cr_assert_eq(server_calls(rig.redis, "copy"), 0);
}

SCENARIO(budget_costs, two_moves_do_not_copy_a_huge_source) {
    struct rig rig = rig_with_rules(RULE("max_elements: 10, max_element_bytes: 8"));
    collection_fill(rig.direct, &collections[LIST], "source", HUGE);
    EXPECT(rig.direct, ":*", "LPUSH source far-too-long c b a");
    const char *moves = ATOMIC("LMOVE source k:a LEFT RIGHT; LMOVE source k:a LEFT RIGHT");
    queue_joined(rig.client, moves);
    EXPECT_NEXT(rig.client, "+OK", "+QUEUED", "+QUEUED", "[a b]");
    queue_joined(rig.client, moves);
    EXPECT_NEXT(rig.client, "+OK", "+QUEUED", "+QUEUED", BIGKEY);
    cr_assert_eq(server_calls(rig.redis, "copy"), 0);
}

/* The relay's delay lets the source change between every WATCH and its EXEC. */
SCENARIO(budget_costs, a_source_that_never_stands_still_can_be_copied) {
    struct server *redis = server_start("");
    struct relay *relay = relay_start(redis->port);
    struct conn *client = conn_open(proxy_start(relay_port(relay), RULE("max_elements: 10"))->port);
    EXPECT(client, ":3", "RPUSH source a b c");
    relay_delay(relay, 10);
    post(client, "COPY source k:a REPLACE");
    struct reply *reply = NULL;
    while (!(reply = try_receive(client, 1)) && !client->closed)
        EXPECT_OK(redis->admin, "LSET source 0 a");
    REQUIRE(reply, "keycap closed the connection");
    EXPECT_REPLY(reply, ":1");
    EXPECT(redis->admin, "[a b c]", "LRANGE k:a 0 -1");
}

SCENARIO(budget_costs, a_page_of_a_stream_is_read_once) {
    struct rig rig = rig_with_rules("rules: [{prefix: 'k:', max_reply_bytes: 64KiB},"
                                    " {prefix: 'n:', max_reply_elements: 500}]");
    collection_fill(rig.direct, &collections[STREAM], "k:a", HUGE);
    EXPECT(rig.direct, ":1", "COPY k:a n:a");
    cr_assert_eq(EXPECT(rig.client, "[*]", "XRANGE k:a 5 + COUNT 200")->count, 200);
    cr_assert_eq(EXPECT(rig.client, "[*]", "XRANGE n:a 5 + COUNT 200")->count, 200);
    cr_assert_eq(server_calls(rig.redis, "xrange"), 2);
}
