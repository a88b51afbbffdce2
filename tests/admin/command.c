/* The KEYCAP command. */
#include "admin/station.h"

SCENARIO(admin_command, key_tells_the_real_size_and_the_headroom) {
    struct rig rig = rig_with_rules(RULE("max_elements: 10, max_bytes: 1000"));
    EXPECT(rig.direct, ":3", "SADD k:set a b c");
    EXPECT_OK(rig.direct, "SET k:string %s", filler('x', 1200));
    EXPECT(rig.direct, ":1", "RPUSH free a");
    long long memory = call(rig.direct, "MEMORY USAGE k:set SAMPLES 0")->integer;
    EXPECT(rig.client,
           text("[key k:set * type set * rule k: action reject elements :3 memory_bytes :%lld * "
                "limit_elements :10 headroom_elements :7 limit_memory_bytes :1000 "
                "headroom_memory_bytes :%lld]",
                memory, 1000 - memory),
           "KEYCAP KEY k:set");
    EXPECT(rig.client, "* value_bytes :1200 full_percent 120 * headroom_value_bytes :0]",
           "keycap key k:string");
    EXPECT(rig.client, "* type none * headroom_elements :10 *", "KEYCAP KEY k:absent");
    cr_expect_null(reply_get(EXPECT(rig.client, "* elements :1 *", "KEYCAP KEY free"), "rule"));
    EXPECT_OK(rig.client, "SELECT 1");
    EXPECT(rig.client, "* db :1 type none *", "KEYCAP KEY k:set");
}

SCENARIO(admin_command, key_shows_a_split_key_as_the_whole_that_it_is) {
    struct rig rig =
        rig_with_rules(RULE("max_elements: 10, max_total_elements: 1024, action: split"));
    cr_expect_eq(repeat(rig.client, 256, "HSET k:1 f", " v"), 256);
    EXPECT(rig.direct, ":1", "COPY k:1 k:0");
    EXPECT(rig.client,
           "* type hash split :1 * elements :256 full_percent 25 * headroom_elements :768]",
           "KEYCAP KEY k:1");
    EXPECT(rig.client, "* type stream split :0 * elements :1 *", "KEYCAP KEY k:0");
    EXPECT(rig.direct, "7*", "XADD later 7000000000000000000-0 keycap-split 2 key later state new");
    struct reply *later = EXPECT(rig.client, "* split :1 *", "KEYCAP KEY later");
    cr_expect(!reply_get(later, "type") && !reply_get(later, "elements"));
}

SCENARIO(admin_command, replies_have_the_shapes_of_each_protocol) {
    struct rig rig = rig_with_rules(RULE("max_elements: 8"));
    struct conn *resp3 = conn_open_resp3(rig.proxy->port);
    EXPECT(rig.client, ":1", "RPUSH k:1 a");
    EXPECT(rig.client, "[[prefix k: action reject max_elements :8 warn_at_percent 80 *]]",
           "KEYCAP RULES");
    EXPECT(resp3, "[%[prefix k: action reject max_elements :8 warn_at_percent ,80 *]]",
           "KEYCAP RULES");
    EXPECT(resp3, "%[key k:1 * split #f * full_percent ,12.5 *]", "KEYCAP KEY k:1");
    EXPECT(resp3, "%[biggest [%[key k:1 *]] fullest * refused [] traffic * messages []]",
           "KEYCAP TOP");
    EXPECT(rig.client, "[+KEYCAP <subcommand> * +RELOAD *]", "KEYCAP HELP");
}

SCENARIO(admin_command, top_lists_so_many_keys_as_they_are_now_in_every_database) {
    struct rig rig = rig_with_rules("");
    repeat(rig.client, 12, "RPUSH k:", " a");
    EXPECT(rig.client, ":4", "RPUSH gone a b c d");
    EXPECT_OK(rig.client, "SELECT 2");
    EXPECT(rig.client, ":2", "RPUSH other a b");
    EXPECT(rig.direct, ":1", "DEL gone");
    EXPECT(rig.direct, ":3", "RPUSH k:7 b c");
    cr_expect_eq(reply_get(call(rig.client, "KEYCAP TOP"), "biggest")->count, 10);
    EXPECT(rig.client,
           "[biggest [[key k:7 db :0 * elements :3] [key other db :2 * elements :2]] fullest *",
           "KEYCAP TOP 2");
    cr_expect_eq(reply_get(call(rig.client, "KEYCAP TOP 1000000"), "biggest")->count, 13);
}

SCENARIO(admin_command, misuse_gets_an_error_in_its_turn) {
    struct rig rig = rig_with_rules("");
    static const char *const bad[] = {"KEYCAP",         "KEYCAP \"a\\r\\nb\"", "KEYCAP KEY",
                                      "KEYCAP TOP 1 2", "KEYCAP TOP 0",        "KEYCAP TOP x",
                                      "KEYCAP RULES x"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        queue(rig.client, "ECHO before");
        queue(rig.client, "%s", bad[i]);
        queue(rig.client, "ECHO after");
        EXPECT_NEXT(rig.client, "before", "-ERR *", "after");
    }
    EXPECT_OK(rig.client, "MULTI");
    EXPECT(rig.client, "+QUEUED", "SET k v");
    EXPECT(rig.client, "-ERR Command not allowed inside a transaction", "KEYCAP TOP");
    EXPECT(rig.client, "-EXECABORT *", "EXEC");
    EXPECT(rig.direct, ":0", "EXISTS k");
}

SCENARIO(admin_command, redis_decides_who_is_an_admin) {
    static const char *const commands[] = {"TOP", "KEY k:1", "RULES", "RELOAD", "HELP"};
    struct rig rig = rig_with_rules(RULE("max_elements: 8"));
    rig_add_user(rig.redis, "~* +@all");
    struct conn *user = rig_log_in(conn_open(rig.proxy->port));
    EXPECT(user, "[[prefix k: *", "KEYCAP RULES");
    EXPECT_OK(rig.direct, "ACL SETUSER app -@admin");
    EXPECT_OK(rig.direct, "CONFIG SET requirepass secret");
    struct conn *stranger = conn_open(rig.proxy->port);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        EXPECT(user, "-NOPERM KEYCAP is for users with admin rights*", "KEYCAP %s", commands[i]);
        EXPECT(stranger, "-*", "KEYCAP %s", commands[i]);
    }
    EXPECT(stranger, "-NOAUTH *", "KEYCAP TOP");
    cr_expect_not(proxy_logged(rig.proxy, "reloaded"));
}

SCENARIO(admin_command, an_admin_sees_only_the_keys_that_it_may_read) {
    struct rig rig = rig_with_rules("");
    rig_add_user(rig.redis, "~own:* +@all -memory");
    struct conn *user = rig_log_in(conn_open(rig.proxy->port));
    EXPECT(rig.client, ":2", "RPUSH secret a b");
    EXPECT(rig.client, ":1", "RPUSH own:1 a");
    struct reply *top = EXPECT(user, "[biggest [[key own:1 *", "KEYCAP TOP");
    cr_expect_null(strstr(reply_show(top), "secret"));
    EXPECT(user, "-NOPERM *", "KEYCAP KEY secret");
    cr_expect_null(reply_get(EXPECT(user, "* elements :1 *", "KEYCAP KEY own:1"), "memory_bytes"));
}

SCENARIO(admin_command, a_client_may_leave_before_its_answer) {
    static const char *const commands[] = {"TOP", "KEY k:1", "RELOAD"};
    struct rig rig = rig_with_rules("");
    repeat(rig.client, 20, "RPUSH k:", " a");
    for (size_t i = 0; i < 4 * COUNT_OF(commands); i++) {
        struct conn *leaver = conn_open(rig.proxy->port);
        post(leaver, "KEYCAP %s", commands[i % COUNT_OF(commands)]);
        conn_reset(leaver);
    }
    WAIT_UNTIL(proxy_info(rig.proxy, "clients") == 2);
}

SCENARIO(admin_command, top_shows_no_remembered_figure_that_the_user_may_not_read) {
    struct rig rig = rig_with_rules("");
    rig_add_user(rig.redis, "~* +@all -memory");
    struct conn *user = rig_log_in(conn_open(rig.proxy->port));
    EXPECT(rig.client, ":2", "RPUSH list a b");
    EXPECT(rig.client, "* memory_bytes *", "KEYCAP KEY list");
    EXPECT(rig.client, "[biggest [[key list * memory_bytes *", "KEYCAP TOP");
    cr_expect_null(
        strstr(reply_show(EXPECT(user, "[biggest [[key list *", "KEYCAP TOP")), "memory_bytes"));

    EXPECT(rig.client, ":3", "RPUSH %s a b c", filler('n', 300));
    EXPECT(user, "[biggest [[key nnn* elements :3] *", "KEYCAP TOP");
    EXPECT_OK(rig.direct, "ACL SETUSER app -llen");
    EXPECT(user, "[biggest [] *", "KEYCAP TOP");
}

SCENARIO(admin_command, a_split_key_is_one_key_and_its_pieces_cannot_be_named) {
    struct rig rig = rig_with_rules(RULE("max_elements: 10, action: split"));
    cr_expect_eq(repeat(rig.client, 100, "RPUSH k:1 ", ""), 100);
    struct reply *top =
        EXPECT(rig.client, "[biggest [[key k:1 * split :1 * elements :100]] *", "KEYCAP TOP");
    cr_expect_null(strstr(reply_show(top), "keycap-piece"));
    const char *piece = call(rig.direct, "KEYS k:1:*")->items[0].text;
    const char *refusal = reply_show(EXPECT(rig.client, "-SPLITKEY *", "TYPE %s", piece));
    EXPECT(rig.client, refusal, "KEYCAP KEY %s", piece);
    EXPECT(rig.client, refusal, "KEYCAP KEY keycap:split-prefixes");
}
