/* A write that keycap has to check still gets the very bytes that Redis would send. */
#include "budget/cases.h"

SCENARIO(budget_replies, numbers_and_nils_keep_their_form) {
    static const struct write_case cases[] = {
        {"HSET @ n 9007199254740992", "HINCRBY @ n 1", ""},
        {"", "HINCRBY @a n 9223372036854775807; HINCRBY @b n -9223372036854775807", ""},
        {"SET @ 9223372036854775806", "INCR @", ""},
        {"", "INCRBY @a 9007199254740993; DECRBY @b 9007199254740993", ""},
        {"", "BITFIELD @ SET i64 0 9223372036854775807 GET i64 0 INCRBY u63 64 9007199254740993",
         ""},
        {"", "BITFIELD @ OVERFLOW FAIL INCRBY u2 0 7 INCRBY u2 0 1; BITFIELD @none", ""},
        {"", "HINCRBYFLOAT @a n 0.1; INCRBYFLOAT @b 1e17", ""},
        {"", "ZINCRBY @a 0.1 m; ZINCRBY @b inf m; ZINCRBY @c 1e300 m; ZINCRBY @d 3 m", ""},
        {"", "ZADD @a INCR -inf m; ZADD @b XX INCR 1 m; ZADD @c INCR 9007199254740993 m", ""},
        {"SET @b old", "SET @a v GET; SET @b v NX; SET @b v GET; GETSET @c v", ""},
        {"", "XADD @a NOMKSTREAM * f v; XADD @b 18446744073709551615-1 f v", ""},
        {"", "HMSET @a f v; LINSERT @b BEFORE x y; LMOVE & @c LEFT LEFT", ""},
        {"RPUSH & '' 007 \"\\x00\\xff\\r\\n\"",
         "LMOVE & @a LEFT LEFT; LMOVE & @b LEFT LEFT; LMOVE & @c LEFT LEFT", ""},
        {"", "RPUSH \"@\\x00\\r\\n\" '' \"\\x00\" 1e3 0x10 ' 1'", ""},
    };
    struct rig rig = rig_with_rules(RULE("max_elements: 10, max_bytes: 10KiB"));
    RUN_CASES(rig, USUAL_ROUTES, cases);
    cr_assert_gt(proxy_info(rig.proxy, "writes_guarded"), 0);
    cr_assert_gt(proxy_info(rig.proxy, "writes_measured"), 0);
}

/* Each would pass the budget if it were valid. */
SCENARIO(budget_replies, an_invalid_write_to_a_full_collection_gets_redis_s_error) {
    static const struct write_case cases[] = {
        {"RPUSH @ a b", "RPUSH @", ""},
        {"RPUSH @ a b", "SADD @ x y z", ""},
        {"RPUSH @ a b", "XADD @ * f v", ""},
        {"SET @ text", "RPUSH @ a b c", ""},
        {"RPUSH @ a b", "LINSERT @ BESIDE a x", ""},
        {"RPUSH @ a b; RPUSH & x", "LMOVE & @ UP DOWN", ""},
        {"RPUSH @ a b; RPUSH & x", "BLMOVE & @ LEFT LEFT -1", ""},
        {"RPUSH @ a b; SET & x", "LMOVE & @ LEFT LEFT", ""},
        {"RPUSH @ a b; SET & x", "BLMOVE & @ LEFT LEFT 1", ""},
        {"SADD @ a b; RPUSH & x", "LMOVE & @ LEFT LEFT", ""},
        {"SADD @ a b; SET & x", "SMOVE & @ x", ""},
        {"SADD &a 1 2 3; SET &b x", "SUNIONSTORE @ &a &b", ""},
        {"ZADD & 1 a 2 b 3 c", "ZUNIONSTORE @ 1 & WEIGHTS heavy", ""},
        {"ZADD & 1 a 2 b 3 c", "ZUNIONSTORE @ 5 &", ""},
        {"RPUSH & a b c", "SORT & STORE @", ""},
        {"RPUSH & a b c", "COPY & @ DB 99", ""},
        {"RPUSH @ a b", "RENAME & @", ""},
        {"", "RESTORE @ 0 garbage", ""},
        {"HSET @ a 1 b 2", "HSET @ c 1 d", ""},
        {"HSET @ a 1 b 2", "HINCRBY @ c one", ""},
        {"HSET @ a 1 b 2", "HINCRBY @ c 9223372036854775808", ""},
        {"HSET @ a 1 b 2", "HINCRBYFLOAT @ c one", ""},
        {"HSET @ a 1 b 2", "HINCRBY @ a 9223372036854775807", ""},
        {"ZADD @ 1 a 2 b", "ZADD @ 3 c high d", ""},
        {"ZADD @ 1 a 2 b", "ZADD @ nan c", ""},
        {"ZADD @ 1 a 2 b", "ZADD @ 3 c 4", ""},
        {"ZADD @ 1 a 2 b", "ZADD @ NX GT 3 c", ""},
        {"ZADD @ 1 a 2 b", "ZADD @ INCR 3 c 4 d", ""},
        {"ZADD @ 1 a 2 b", "ZINCRBY @ high c", ""},
        {"GEOADD @ 1 1 a 2 2 b", "GEOADD @ 200 100 c", ""},
        {"XADD @ 5 f v; XADD @ 6 f v", "XADD @ 6 f v", ""},
        {"XADD @ 5 f v; XADD @ 6 f v", "XADD @ soon f v", ""},
        {"XADD @ 5 f v; XADD @ 6 f v", "XADD @ * f v g", ""},
        {"XADD @ 5 f v; XADD @ 6 f v", "XADD @ MAXLEN -1 * f v", ""},
        {"XADD @ 5 f v; XADD @ 6 f v", "XADD @ MAXLEN 2 LIMIT 5 * f v", ""},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 2")), USUAL_ROUTES | REDIS_OBJECTS, cases);
}

SCENARIO(budget_replies, an_invalid_write_to_a_full_string_gets_redis_s_error) {
    static const struct write_case cases[] = {
        {"", "SET @ 12345 NX XX", ""},
        {"", "SET @ 12345 EX 0", ""},
        {"", "SET @ 12345 FOREVER", ""},
        {"", "SETEX @ soon 12345", ""},
        {"", "MSET @a 12345 @b", ""},
        {"SET @ 1234", "APPEND @ 5 6", ""},
        {"SET @ 1234", "SETRANGE @ -1 12345", ""},
        {"SET @ 1234", "SETRANGE @ 010 x", ""},

        {"SET @ 1234", "SETBIT @ 100 2", ""},

        {"SET @ 1234", "BITFIELD @ SET u64 100 1", ""},
        {"SET @ 1234", "BITFIELD @ SET u8 100 1 OVERFLOW SPILL", ""},
        {"SET @ 1234", "PFADD @ a", ""},
        {"SET @ 1234", "INCRBY @ 9223372036854775807", ""},
        {"SET @ text", "INCRBY @ 100000", ""},
        {"SET & 12345", "BITOP NOT @ & &", ""},
    };
    RUN_CASES(rig_with_rules(RULE("max_bytes: 4")), USUAL_ROUTES | REDIS_OBJECTS, cases);
}

/* Whether Redis would refuse these depends on its proto-max-bulk-len, so they must not reach it. */
SCENARIO(budget_replies, an_offset_that_only_some_servers_allow_is_refused) {
    struct rig rig = rig_with_rules(RULE("max_bytes: 4"));
    EXPECT_OK(rig.direct, "CONFIG SET proto-max-bulk-len 1gb");
    EXPECT(rig.client, BIGKEY, "SETRANGE k:a 536870912 x");
    EXPECT(rig.client, BIGKEY, "SETBIT k:a 4294967296 1");
    EXPECT(rig.direct, ":0", "EXISTS k:a");
}

/* `command` followed by the numbers from 1, each with `suffix`. */
static const char *with_numbers(const char *command, int count, const char *suffix) {
    struct bytes words = {0};
    bytes_printf(&words, "%s", command);
    for (int i = 1; i <= count; i++)
        bytes_printf(&words, " %d%s", i, suffix);
    const char *lasting = text("%s", words.data);
    bytes_free(&words);
    return lasting;
}

/* Lua cannot unpack more than about 8,000 values. */
SCENARIO(budget_replies, twenty_thousand_arguments_are_one_write) {
    const struct write_case cases[] = {
        {"", with_numbers("RPUSH @", 20000, ""), "RPUSH @ more"},
        {"RPUSH @ a", "", with_numbers("LPUSH @", 20000, "")},
        {"SADD @ 1 2", with_numbers("SADD @", 20000, ""), with_numbers("SADD @", 20001, "")},
        {"HSET @ 1 old", with_numbers("HSET @", 10000, " v"), ""},
        {"", with_numbers("XADD @ 1", 10000, " v"), ""},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 20000")), UNKNOWN_KEY | USER_WITHOUT_SCRIPTS,
              cases);
}

SCENARIO(budget_replies, a_large_value_is_exact_to_the_byte) {
    const char *half = filler('x', 512 * 1024);
    const struct write_case cases[] = {
        {text("SET @ %s", half), text("APPEND @ %s", half), "APPEND @ x"},
        {"", text("SET @ %s%s", half, half), text("SET @ x%s%s", half, half)},
    };
    RUN_CASES(rig_with_rules(RULE("max_bytes: 1MiB")), UNKNOWN_KEY | KNOWN_KEY, cases);
}

SCENARIO(budget_replies, a_flushed_script_cache_upsets_no_pipeline) {
    enum { KEYS = 200 };
    struct rig rig = rig_with_rules(RULE("max_elements: 2"));
    for (int i = 0; i < KEYS; i++)
        queue_joined(rig.client, text("RPUSH k:%d a; SCRIPT FLUSH; RPUSH k:%d b; RPUSH k:%d c; "
                                      "LRANGE k:%d 0 -1",
                                      i, i, i, i));
    for (int i = 0; i < KEYS; i++)
        EXPECT_NEXT(rig.client, ":1", "+OK", ":2", BIGKEY, "[a b]");
}

#define ON_A_FULL_SERVER(setup) "CONFIG SET maxmemory 0; " setup "; CONFIG SET maxmemory 1"

/* Redis judges a script's memory by its first write alone. */
SCENARIO(budget_replies, a_server_at_maxmemory_still_refuses_growth) {
    static const struct write_case cases[] = {
        {ON_A_FULL_SERVER("RPUSH @ a"), "RPUSH @ b", ""},
        {ON_A_FULL_SERVER("RPUSH @ a; RPUSH & b"), "LMOVE & @ LEFT LEFT", ""},
        {ON_A_FULL_SERVER("SADD @ a; SADD & b"), "SUNIONSTORE @ @ &", ""},
        {ON_A_FULL_SERVER("XADD @ 1 f v; XADD @ 2 f v"), "XADD @ MAXLEN 2 3 f v", ""},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 2")), UNKNOWN_KEY | REDIS_OBJECTS, cases);
}

SCENARIO(budget_replies, a_server_at_maxmemory_still_allows_what_redis_allows) {
    static const struct write_case cases[] = {
        {ON_A_FULL_SERVER("RPUSH @ a b c"), "LPOP @; LTRIM @ 0 0; DEL @", ""},
        {ON_A_FULL_SERVER("SADD @ a; SADD & b c"), "SMOVE & @ b", "SMOVE & @ c"},
        {ON_A_FULL_SERVER("RPUSH &a 1 2; RPUSH &b 1 2 3"), "RENAME &a @", "RENAME &b @"},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 2")), UNKNOWN_KEY, cases);
}

SCENARIO(budget_replies, a_refusal_keeps_its_place_behind_a_slow_reply) {
    struct server *redis = server_start("");
    struct relay *relay = relay_start(redis->port);
    struct conn *client = conn_open(proxy_start(relay_port(relay), RULE("max_bytes: 4"))->port);
    EXPECT_OK(client, "MSET a first k:b last");
    relay_delay(relay, 100);
    queue_joined(client, "GET a; PING; SET k:b 12345; GET k:b");
    EXPECT_NEXT(client, "first", "+PONG", BIGKEY, "last");
}

SCENARIO(budget_replies, inline_and_silenced_writes_are_checked_too) {
    struct rig rig = rig_with_rules(RULE("max_elements: 2"));
    send_text(rig.client, "RPUSH k:a \"x y\" z\r\nRPUSH k:a more\r\n");
    EXPECT_NEXT(rig.client, ":2", BIGKEY);
    queue_joined(rig.client, "CLIENT REPLY OFF; RPUSH k:b 1 2; RPUSH k:b 3; CLIENT REPLY ON");
    EXPECT_NEXT(rig.client, "+OK");
    EXPECT(rig.client, "[1 2]", "LRANGE k:b 0 -1");
}
