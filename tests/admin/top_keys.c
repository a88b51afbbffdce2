/* What keycap finds in traffic. */
#include "admin/station.h"

static void expect_leader(const struct station *station, const char *list, const char *key) {
    cr_expect_str_eq(string_in(leader(station, list), "key"), key, "%s is led by %s", list,
                     string_in(leader(station, list), "key"));
}

static const char *address_of(struct conn *client) {
    const char *address = strstr(call(client, "CLIENT INFO")->text, "addr=") + strlen("addr=");
    return text("%.*s", (int)strcspn(address, " "), address);
}

SCENARIO(admin_top, each_list_has_its_own_leader) {
    struct station station = station_start(
        "rules: [{prefix: 'k:', max_elements: 5}, {prefix: 'g:', max_elements: 5000}]");
    struct conn *flooder = conn_open(station.proxy->port);
    EXPECT_OK(station.client, "SET page %s", filler('x', 900000));
    cr_expect_eq(repeat(flooder, 25, "RPUSH k:full ", ""), 5);
    repeat(station.client, 200, "RPUSH g:growing ", "");
    EXPECT_OK(station.client, "SET hot %s", filler('x', 30000));
    repeat(station.client, 100, "GETRANGE hot ", " -1");
    EXPECT(station.client, ":5", "LLEN k:full");

    expect_leader(&station, "biggest", "page");
    expect_leader(&station, "messages", "page");
    expect_leader(&station, "fullest", "k:full");
    expect_leader(&station, "growing", "g:growing");
    expect_leader(&station, "traffic", "hot");
    json_t *refused = leader(&station, "refused");
    cr_expect_str_eq(string_in(refused, "key"), "k:full");
    cr_expect_str_eq(string_in(refused, "rule"), "k:");
    cr_expect_str_eq(string_in(refused, "client"), address_of(flooder));
    cr_expect(number_in(refused, "refused") == 20 && number_in(refused, "full_percent") == 100);
    cr_expect_eq(number_in(leader(&station, "biggest"), "value_bytes"), 900000);
    cr_expect_eq(number_in(leader(&station, "growing"), "elements"), 200);
}

SCENARIO(admin_top, a_size_that_no_reply_tells_is_found) {
    struct station station =
        station_start(RULE("max_elements: 5000, max_bytes: 1MiB, action: observe"));
    repeat(station.client, 300, "HSET k:h f", " v");
    WAIT_UNTIL(listed(&station, "biggest", "k:h") &&
               number_in(leader(&station, "biggest"), "elements") == 300);
    cr_expect_str_eq(string_in(leader(&station, "biggest"), "type"), "hash");
    cr_expect_gt(number_in(leader(&station, "biggest"), "memory_bytes"), 1000);
}

SCENARIO(admin_top, a_looped_read_of_a_big_hash_is_named_by_its_reply_bytes) {
    struct station station = station_start("");
    struct conn *small = conn_open(station.proxy->port);
    repeat(station.redis->admin, 500, "HSET wide f", text(" %s", filler('v', 10000)));
    size_t reply_bytes = 0;
    for (int i = 0; i < 3; i++) {
        reply_bytes = call(station.client, "HGETALL wide")->raw_length;
        repeat(small, 50, "GET small:", "");
    }
    json_t *entry = leader(&station, "traffic");
    cr_expect_str_eq(string_in(entry, "key"), "wide");
    cr_expect(json_is_null(json_object_get(entry, "rule")));
    cr_expect_str_eq(string_in(entry, "client"), address_of(station.client));
    cr_expect_eq(number_in(entry, "largest_reply_wire_bytes"), reply_bytes);
    cr_expect_eq(number_in(entry, "reply_wire_bytes"), 3 * reply_bytes);
    EXPECT(station.client, "[biggest [[key wide db :0 type hash * elements :500]] *", "KEYCAP TOP");
}

/* One reply arrives whole and one in pieces, while a flood leaves little to be sampled. */
SCENARIO(admin_top, large_replies_are_counted_exactly_inside_pipelines_and_transactions) {
    struct station station = station_start("");
    EXPECT_OK(station.redis->admin, "MSET whole %s pieces %s queued %s", filler('x', 70000),
              filler('x', 2000000), filler('x', 80000));
    for (int i = 0; i < 6000; i++)
        queue(station.client, "GET %s", i == 3001 ? "whole" : i == 5003 ? "pieces" : "small");
    queue(station.client, "MULTI");
    queue(station.client, "GET small");
    queue(station.client, "GET queued");
    queue(station.client, "EXEC");
    for (int i = 0; i < 6004; i++)
        receive(station.client);
    cr_expect_eq(number_in(listed(&station, "messages", "whole"), "reply_wire_bytes"), 70010);
    cr_expect_eq(number_in(listed(&station, "messages", "pieces"), "reply_wire_bytes"), 2000012);
    cr_expect_eq(number_in(listed(&station, "messages", "queued"), "reply_wire_bytes"), 80010);
    cr_expect_null(listed(&station, "messages", "small"));
}

SCENARIO(admin_top, leaders_outlast_many_more_keys_than_the_table_holds) {
    struct station station = station_start(RULE("max_element_bytes: 1"));
    EXPECT_OK(station.client, "SET big %s", filler('x', 200000));
    cr_expect_eq(repeat(station.client, 9, "RPUSH k:often x", ""), 0);
    cr_expect_eq(repeat(station.client, 20000, "RPUSH k:", " xx"), 0);
    expect_leader(&station, "biggest", "big");
    expect_leader(&station, "refused", "k:often");
    cr_expect_eq(number_in(leader(&station, "refused"), "refused"), 9);
}

SCENARIO(admin_top, the_dashboard_drops_keys_that_others_shrink_or_delete) {
    struct station station = station_start(RULE("max_elements: 100"));
    repeat(station.client, 90, "RPUSH k:deleted ", "");
    repeat(station.client, 80, "RPUSH k:cut ", "");
    expect_leader(&station, "biggest", "k:deleted");
    EXPECT(station.redis->admin, ":1", "DEL k:deleted");
    EXPECT_OK(station.redis->admin, "LTRIM k:cut 0 6");
    WAIT_UNTIL(!listed(&station, "biggest", "k:deleted"));
    cr_expect_eq(number_in(leader(&station, "fullest"), "full_percent"), 7);
    cr_expect_null(listed(&station, "growing", "k:deleted"));
}

SCENARIO(admin_top, a_list_that_is_cut_as_it_grows_is_not_shown_over_its_budget) {
    struct station station = station_start(RULE("max_elements: 5"));
    repeat(station.client, 5, "LPUSH k:1 ", "");
    queue(station.client, "MULTI");
    queue(station.client, "LPUSH k:1 a");
    queue(station.client, "LTRIM k:1 0 4");
    queue(station.client, "EXEC");
    EXPECT_NEXT(station.client, "+OK", "+QUEUED", "+QUEUED", "[:6 +OK]");
    cr_expect_eq(number_in(leader(&station, "fullest"), "full_percent"), 100);
}

SCENARIO(admin_top, names_stay_text) {
    struct station station = station_start("");
    EXPECT(station.client, ":2", "RPUSH \"</script>\\\"\\\\\\x00\\xff\\r\\n\" a b");
    EXPECT(station.client, ":1", "RPUSH %s a", filler('n', 1000));
    expect_leader(&station, "biggest", "</script>\"\\\\\\x00\\xff\\x0d\\x0a");
    cr_expect_eq(number_in(listed(&station, "biggest", filler('n', 256)), "key_length_bytes"),
                 1000);
    struct reply *biggest = reply_get(call(station.client, "KEYCAP TOP"), "biggest");
    cr_assert_eq(biggest->count, 2);
    struct reply *name = reply_get(biggest->items, "key");
    cr_expect(name->length == 15 && memcmp(name->text, "</script>\"\\\0\xff\r\n", 15) == 0);
}

/* Each key is filled behind keycap's back, so only its refusal can have told its size. */
SCENARIO(admin_top, a_refusal_brings_the_size_up_to_date) {
    struct station station = station_start(RULE("max_elements: 200"));
    static const char *const keys[] = {"k:single", "k:flood", "k:moved"};
    struct conn *direct = station.redis->admin;
    repeat(station.client, 196, "RPUSH k:single ", "");
    repeat(direct, 4, "RPUSH k:single ", "");
    EXPECT(direct, ":1", "COPY k:single k:flood");
    EXPECT(direct, ":1", "COPY k:single k:moved");
    EXPECT(direct, ":1", "COPY k:single k:elsewhere DB 1");
    repeat(direct, 201, "RPUSH source ", "");
    WAIT_UNTIL(call(station.client, "RPUSH k:single x")->type == '-');
    EXPECT_OK(direct, "LTRIM k:single 0 199");
    EXPECT(station.client, "-BIGKEY *", "RPUSH k:single x");
    cr_expect_eq(repeat(station.client, 500, "RPUSH k:flood ", ""), 0);
    EXPECT(station.client, "-BIGKEY *", "LMOVE source k:moved LEFT LEFT");
    EXPECT(station.client, "-BIGKEY *", "COPY source k:elsewhere DB 1 REPLACE");
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        cr_expect_eq(number_in(listed(&station, "refused", keys[i]), "elements"), 200, "%s",
                     keys[i]);
    cr_expect_eq(number_in(listed(&station, "refused", "k:elsewhere"), "db"), 1);
}
