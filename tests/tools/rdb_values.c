/* Every kind of value, in files that the server writes, against what the server says of it. */
#include "tools/rdb_rig.h"

static void add_strings(struct conn *conn) {
    static const char *const integers[] = {
        "0", "-1", "-129", "40000", "-2147483648", "4294967296", "-9223372036854775808", "007"};
    static const int lengths[] = {1, 20, 44, 45, 63, 64, 300, 16383, 16384, 300000};
    for (size_t i = 0; i < COUNT_OF(integers); i++)
        EXPECT_OK(conn, "MSET n:%zu %s %s name", i, integers[i], integers[i]);
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        make_key(conn, "string", text("s:%d", lengths[i]), lengths[i]);
    EXPECT_OK(conn, "SET empty ''");
    EXPECT_OK(conn, "SET %s a-long-name-is-compressed EX 5000", filler('k', 200));
}

static void add_collections(struct conn *conn) {
    static const char *const types[] = {"list", "set", "hash", "zset", "stream"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        make_key(conn, types[i], text("small:%s", types[i]), 20);
        make_key(conn, types[i], text("large:%s", types[i]), 3000);
        EXPECT(conn, ":1", "EXPIRE small:%s 9000", types[i]);
    }
    repeat_lua(conn, "intset:16", 100, "r('SADD', k, i - 50)");
    repeat_lua(conn, "intset:32", 100, "r('SADD', k, i * -100000)");
    repeat_lua(conn, "intset:64", 100, "r('SADD', k, i .. '000000000000')");
    repeat_lua(conn, "integers", 18, "local n = string.rep('9', i) r('RPUSH', k, n, '-' .. n, i)");
    repeat_lua(conn, "wide:hash", 100, "r('HSET', k, string.rep('f', i), string.rep('v', 5 * i))");
    repeat_lua(conn, "wide:list", 30, "r('RPUSH', k, string.rep('v', 700 * i))");
    EXPECT(conn, ":3", "ZADD scores -inf a 1.2345678901234567 b inf c");
}

static void add_streams(struct conn *conn) {
    repeat_lua(conn, "jobs", 1000,
               "r('XADD', k, (1700000000000 + 7 * i) .. '-0', 'f' .. i % 3, i)");
    EXPECT(conn, "*-0", "XADD jobs 1800000000000-0 deleted %s", filler('x', 100));
    EXPECT(conn, ":2", "XDEL jobs 1700000000014-0 1800000000000-0");
    EXPECT_OK(conn, "XGROUP CREATE jobs idle $");
    EXPECT_OK(conn, "XGROUP CREATE jobs busy 0");
    EXPECT(conn, "[*]", "XREADGROUP GROUP busy one COUNT 300 STREAMS jobs >");
    EXPECT(conn, "[*]", "XREADGROUP GROUP busy two COUNT 200 STREAMS jobs >");
    EXPECT(conn, ":1", "XACK jobs busy 1700000000007-0");
    EXPECT_OK(conn, "XGROUP CREATE no-entries readers $ MKSTREAM");
}

static void add_newer_kinds(struct server *redis) {
    struct conn *conn = redis->admin;
    if (server_has_command(redis, "hexpire")) {
        const char *expiring =
            "r('HSET', k, 'field' .. i, string.rep('v', 40)) "
            "if i % 2 == 0 then r('HEXPIRE', k, 9000 + i, 'FIELDS', 1, 'field' .. i) end";
        repeat_lua(conn, "expiring:small", 6, expiring);
        repeat_lua(conn, "expiring:large", 800, expiring);
    }
    if (server_has_command(redis, "xcfgset"))
        repeat_lua(conn, "jobs", 9, "r('XADD', k, 'IDMP', 'producer' .. i % 2, i, '*', 'f', i)");
    if (server_has_command(redis, "xnack"))
        EXPECT(conn, ":1", "XNACK jobs busy FAIL IDS 1 1700000000021-0");
    if (server_has_command(redis, "arset")) {
        repeat_lua(conn, "array:dense", 1500,
                   "r('ARINSERT', k, i, i + 0.5, 'tiny', 'not so tiny')");
        repeat_lua(conn, "array:sparse", 100, "r('ARSET', k, i * 5000, i)");
    }
    if (server_has_command(redis, "function"))
        EXPECT(
            conn, "library",
            "FUNCTION LOAD \"#!lua name=library\\nredis.register_function('f', function() end)\"");
}

static struct server *server_with_everything(const char *config) {
    struct server *redis = server_start(config);
    add_strings(redis->admin);
    add_collections(redis->admin);
    add_streams(redis->admin);
    add_newer_kinds(redis);
    EXPECT_OK(redis->admin, "SELECT 11");
    make_key(redis->admin, "list", "small:hash", 3);
    return redis;
}

SCENARIO(rdb_values, every_encoding_is_reported_as_the_server_reports_it) {
    struct server *redis = server_with_everything("maxmemory-policy allkeys-lru");
    expect_same_keys(redis, report_on_save(redis));
}

SCENARIO(rdb_values, so_it_is_without_compression) {
    struct server *redis =
        server_with_everything("rdbcompression no\nmaxmemory-policy allkeys-lfu");
    expect_same_keys(redis, report_on_save(redis));
}

SCENARIO(rdb_values, compressed_and_plain_list_nodes_are_read) {
    struct server *redis = server_start("list-compress-depth 1\nlist-max-ziplist-size 50");
    if (server_version(redis) >= 700)
        EXPECT_OK(redis->admin, "DEBUG QUICKLIST-PACKED-THRESHOLD 1000");
    repeat_lua(redis->admin, "list", 500,
               "r('RPUSH', k, string.rep('ab', i % 100 == 0 and 900 or 9))");
    expect_same_contents(redis, report_on_save(redis));
}

/* Too many to declare in the header, longer than the reader's window, and of the lengths at which
 * an item's trailer grows. */
SCENARIO(rdb_values, huge_packed_values_are_read) {
    struct server *redis = server_start("hash-max-ziplist-value 9000000\n"
                                        "stream-node-max-bytes 0\nstream-node-max-entries 0");
    repeat_lua(redis->admin, "stream", 20000, "r('XADD', k, '*', 'f', redis.sha1hex(i % 150))");
    repeat_lua(redis->admin, "hash", 9, "r('HSET', k, i, string.rep('x', 16373 + i))");
    repeat_lua(redis->admin, "hash", 3, "r('HSET', k, -i, string.rep('x', 2097144 + i))");
    expect_same_keys(redis, report_on_save(redis));
    EXPECT_OK(redis->admin, "CONFIG SET rdbcompression no");
    expect_same_contents(redis, report_on_save(redis));
}

SCENARIO(rdb_values, a_cluster_nodes_file_is_read) {
    struct server *redis = server_start(
        text("cluster-enabled yes\ncluster-require-full-coverage no\n%s",
             server_program_version() >= 700 ? text("cluster-port %d", free_port()) : ""));
    EXPECT_OK(redis->admin, "CLUSTER ADDSLOTS %d %d", key_slot("a"), key_slot("b"));
    WAIT_UNTIL(reply_is(call(redis->admin, "SET a 1 EX 9000"), "+OK"));
    make_key(redis->admin, "hash", "b", 10);
    expect_same_contents(redis, report_on_save(redis));
}

SCENARIO(rdb_values, what_a_module_wrote_is_passed) {
    const char *module = text("%s/blob.so", temp_folder());
    const char *source = KEYCAP_SOURCE_DIR "/tests/tools/module/blob.c";
    const char *compile[] = {"cc", "-shared", "-fPIC", "-o", module, source, NULL};
    const char *output = NULL;
    REQUIRE(process_run(compile, &output) == 0, "cannot build the module: %s", output);
    struct server *redis = server_start(text("loadmodule %s", module));
    EXPECT(redis->admin, ":1", "TEST.BLOB blob");
    for (int i = 0; i < 20; i++)
        make_key(redis->admin, "set", text("set:%d", i), 5);

    json_t *report = report_on_save(redis);
    json_t *blob = reported_key(report, "blob");
    EXPECT(redis->admin, text("+%s", json_text(blob, "type")), "TYPE blob");
    cr_assert(json_is_null(json_object_get(blob, "elements")));
    cr_assert(json_number(blob, "memory_bytes") / 1000 == 50);
    cr_assert(json_number(report, "total_keys") == 21);
}

#define BYTES(literal) literal, sizeof(literal) - 1

/* No server since 4.0 writes these, but every one still loads them, and so is their oracle. */
SCENARIO(rdb_values, the_oldest_encodings_are_read_as_the_server_loads_them) {
    struct bytes file = {0};
    bytes_add(&file, BYTES("REDIS0004\xfe\x00"));
    bytes_add(&file, BYTES("\xfd\xff\xff\xff\x7f\x01\x01l\x02\x03xyz\xc1\x39\x30"));
    bytes_add(&file, BYTES("\x03\x01z\x03\x01p\x03"
                           "1.5\x02qq\xfe\x01r\xff"));
    bytes_add(&file, BYTES("\x09\x01m\x0f\x02\x01g\x03\x02www..\x01h\x00\x00\xff"));
    bytes_add(&file, BYTES("\x0a\x01y\x19\x19\0\0\0\x16\0\0\0\x04\0"
                           "\0\x02hi\x04\xfe\x80\x03\xf0\0\0\x80\x05\xfd\xff"));
    bytes_add(&file, BYTES("\x0c\x01s\x10\x10\0\0\0\x0d\0\0\0\x02\0\0\x01m\x03\xf2\xff"));
    bytes_add(&file, BYTES("\x0d\x01h\x12\x12\0\0\0\x0d\0\0\0\x02\0\0\x01k\x03\xc0\x39\x30\xff"));
    bytes_add(&file, BYTES("\xff"));
    struct server *redis = server_prepare("");
    const char *path = text("%s/dump.rdb", redis->folder);
    FILE *out = fopen(path, "we");
    cr_assert(out && fwrite(file.data, file.length, 1, out) == 1 && fclose(out) == 0);
    bytes_free(&file);

    server_launch(redis);
    EXPECT(redis->admin, ":6", "DBSIZE");
    expect_same_contents(redis, TOOL_JSON("rdb", path));
}
