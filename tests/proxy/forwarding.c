/* Ordinary commands reach one server, and their replies come back whole and in order. */
#include "proxy/stage.h"

SCENARIO(forwarding, a_write_reaches_redis_and_a_read_comes_from_it) {
    struct stage stage = stage_server("", "");
    EXPECT_OK(stage.client, "SET through keycap");
    EXPECT(stage.redis->admin, "keycap", "GET through");
    EXPECT_OK(stage.redis->admin, "SET beside redis");
    EXPECT(stage.client, "redis", "GET beside");
    EXPECT(stage.redis->admin, ":2", "DBSIZE");
}

SCENARIO(forwarding, keys_and_values_may_hold_any_bytes) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage,
                      "SET \"a\\x00\\r\\n\\xff\" \"\\r\\n*1\\r\\n$4\\r\\nQUIT\\r\\n\"; "
                      "GET \"a\\x00\\r\\n\\xff\"; GET a; SET '' ''; GET ''; sEt k v; gEt k");
}

SCENARIO(forwarding, errors_are_those_of_redis) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage, "SET k v; LPUSH k v; INCR k; GET; GET a b; MSET a; MSET a b c; MGET; "
                              "DEL; SET k v EX; NOSUCH x y; \"GE\\r\\nT\" k; '' k; OBJECT; "
                              "OBJECT NOSUCH k; EVAL x -1; EVAL x 5 k; ZUNION 0; XREAD STREAMS k; "
                              "SCAN x; PING a b; ECHO; PING");
}

SCENARIO(forwarding, a_pipeline_takes_effect_in_order) {
    enum { ROUNDS = 10000 };
    struct stage stage = stage_server("", "threads: 4\n");
    for (int i = 0; i < ROUNDS; i++) {
        queue(stage.client, "ZADD k 1 m");
        queue(stage.client, "ZREM k m");
    }
    for (int i = 0; i < ROUNDS; i++)
        EXPECT_NEXT(stage.client, ":1", ":1");
    EXPECT(stage.client, ":0", "EXISTS k");
}

SCENARIO(forwarding, each_of_many_clients_gets_its_own_replies) {
    enum { CLIENTS = 40, DEPTH = 200 };
    struct stage stage = stage_server("", "");
    struct conn *clients[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        clients[i] = i % 2 ? conn_open(stage.port) : conn_open_resp3(stage.port);
        for (int step = 0; step < DEPTH; step++)
            queue(clients[i], "INCRBY counter:%d %d", i, i + 1);
    }
    for (int i = 0; i < CLIENTS; i++)
        conn_flush(clients[i]);
    for (int i = 0; i < CLIENTS; i++)
        for (int step = 1; step <= DEPTH; step++)
            EXPECT_NEXT(clients[i], text(":%d", step * (i + 1)));
    cr_assert_lt(info_number(stage.redis->admin, "clients", "connected_clients"), CLIENTS / 2,
                 "clients do not share backend connections");
}

static void expect_round_trip(struct conn *client, const char *value, size_t length) {
    queue_argv(client, 3, (const char *[]){"SET", "k", value}, (size_t[]){3, 1, length});
    queue(client, "GET k");
    EXPECT_NEXT(client, "+OK");
    const struct reply *reply = receive(client);
    REQUIRE(reply->length == length && !memcmp(reply->text, value, length),
            "a value of %zu bytes came back changed, as %zu", length, reply->length);
}

SCENARIO(forwarding, values_of_every_length_near_a_buffer_size_come_back_unchanged) {
    enum { KIB = 1024, MARGIN = 128, LARGEST = 8 * KIB * KIB };
    static const size_t sizes_kib[] = {1, 2, 3, 4, 8, 12, 16, 32, 48, 64, 96, 128, 192};
    struct stage stage = stage_server("", "");
    struct rng rng = {1};
    char *noise = scratch(LARGEST);
    for (size_t i = 0; i < LARGEST; i++)
        noise[i] = (char)rng_next(&rng);
    for (size_t i = 0; i < COUNT_OF(sizes_kib); i++)
        for (size_t offset = 0; offset <= 2 * MARGIN; offset++)
            expect_round_trip(stage.client, noise + offset, sizes_kib[i] * KIB - MARGIN + offset);
    expect_round_trip(stage.client, noise, LARGEST);
}

SCENARIO(forwarding, nested_replies_keep_their_shape) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage, "EVAL 'return {1,{2,{}},3}' 1 k; PING; "
                              "EVAL 'return {false,{err=\"E x\"},{ok=\"y\"},\"\"}' 0; "
                              "EVAL 'return {map={a={set={b=true}}}}' 0; "
                              "EVAL 'return {double=1.5}' 0; PING");
}

SCENARIO(forwarding, every_resp3_type_passes) {
    static const char *const types[] = {"string", "integer", "double", "bignum",   "null", "array",
                                        "set",    "map",     "attrib", "verbatim", "true", "false"};
    struct stage stage = stage_server("", "");
    for (size_t i = 0; i < COUNT_OF(types); i++)
        EXPECT_LIKE_REDIS(&stage, text("DEBUG PROTOCOL %s; PING", types[i]));
    EXPECT_LIKE_REDIS(&stage, "HELLO 3; DEBUG PROTOCOL push; PING");
}

SCENARIO(forwarding, a_reply_of_a_million_elements_passes_beside_small_ones) {
    enum { FIELDS = 1100000 };
    struct stage stage = stage_server("", ONE_THREAD);
    struct conn *neighbour = conn_open(stage.port);
    EXPECT_OK(neighbour, "SET small value");
    /* The reply is as long as that of HKEYS on such a hash, and far cheaper to set up. */
    post(stage.client, "EVAL 'local t = {} for i = 1, %d do t[i] = i end return t' 0", FIELDS);
    for (int i = 0; i < 100; i++)
        EXPECT(neighbour, "value", "GET small");
    const struct reply *reply = receive(stage.client);
    cr_assert_eq(reply->count, FIELDS);
    cr_assert_eq(reply->items[FIELDS - 1].integer, FIELDS);
}

SCENARIO(forwarding, scripts_work) {
    struct stage stage = stage_server("", "");
    const char *load = "SCRIPT LOAD 'return redis.call(\"INCR\", KEYS[1])'";
    const char *sha = text("%s", call(stage.redis->admin, "%s", load)->text);
    EXPECT_LIKE_REDIS(&stage, text("SCRIPT FLUSH; EVALSHA %s 1 k; %s; SCRIPT EXISTS %s none; "
                                   "EVALSHA %s 1 k; EVAL 'syntax error' 0; EVAL 'error(1)' 0; "
                                   "SCRIPT KILL; GET k",
                                   sha, load, sha, sha));
}

SCENARIO(forwarding, functions_work) {
    struct stage stage = stage_server("", "");
    skip_without_command(stage.redis, "fcall");
    EXPECT_LIKE_REDIS(&stage, "FUNCTION FLUSH; FCALL bump 1 k; FUNCTION LOAD \"#!lua name=lib\\n"
                              "redis.register_function('bump', function(keys) "
                              "return redis.call('INCR', keys[1]) end)\"; FCALL bump 1 k; "
                              "FCALL_RO bump 1 k; FUNCTION LIST; FUNCTION DELETE lib; GET k");
}

SCENARIO(forwarding, a_command_that_keycap_has_never_heard_of_works) {
    struct stage stage = stage_server("rename-command STRLEN HOWLONG", "");
    queue(stage.client, "SET k four");
    queue(stage.client, "HOWLONG k");
    queue(stage.client, "APPEND k !");
    queue(stage.client, "HOWLONG k");
    EXPECT_NEXT(stage.client, "+OK", ":4", ":5", ":5");
}

SCENARIO(forwarding, whole_database_commands_work) {
    struct stage stage = stage_server("", "");
    EXPECT_LIKE_REDIS(&stage, "RANDOMKEY; SET k v; RANDOMKEY; KEYS *; SCAN 0 COUNT 100; DBSIZE; "
                              "MOVE k 1; SWAPDB 0 1; GET k; FLUSHDB; DBSIZE; CONFIG GET databases; "
                              "CLUSTER INFO; CLUSTER SLOTS; READONLY; ASKING; ROLE");
}
