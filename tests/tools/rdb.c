/* `keycap rdb` as a command: its input, its errors, its memory, and split keys. */
#include "tools/rdb_rig.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static long long size_of(const char *path) {
    struct stat status;
    REQUIRE(stat(path, &status) == 0, "there is no %s", path);
    return status.st_size;
}

static void overwrite(const char *path, long long offset, const char *bytes) {
    FILE *file = fopen(path, "r+e");
    REQUIRE(file && fseek(file, offset, SEEK_SET) == 0 && fputs(bytes, file) >= 0 &&
                fclose(file) == 0,
            "cannot change %s", path);
}

static struct server *server_with_one_value(const char *config) {
    struct server *redis = server_start(text("rdbcompression no\n%s", config));
    make_key(redis->admin, "string", "page:1", 400000);
    return redis;
}

static void expect_refusal(const char *path, const char *message) {
    struct tool tool = TOOL(1, "rdb", path);
    EXPECT_TEXT(tool.errors, message);
    REQUIRE(!*tool.output, "a bad file got a report: %s", tool.output);
}

/* Runs `command` in a shell, with keycap as $0 and the file as $1. */
static const char *shell(int status, const char *command, const char *path) {
    const char *output = NULL;
    const char *argv[] = {"sh", "-c", command, KEYCAP_BINARY, path, NULL};
    REQUIRE(process_run(argv, &output) == status, "%s: %s", command, output);
    return output;
}

SCENARIO(rdb, a_bad_file_gets_its_cause_and_offset_and_no_report) {
    struct server *redis = server_with_one_value("");
    const char *path = save_file(redis);
    overwrite(path, 300000, "y");
    expect_refusal(path, text("wrong checksum at offset %lld", size_of(path) - 8));

    cr_assert(truncate(save_file(redis), 300000) == 0);
    expect_refusal(path, "cut off at offset 300000, in the key \"page:1\"");

    overwrite(save_file(redis), 9, "\x63");
    expect_refusal(path, "damaged or too new at offset 9: this keycap knows no record of type 99");

    overwrite(save_file(redis), 0, "REDIS0099");
    expect_refusal(path, "too new at offset 5: the file has RDB version 99");
    overwrite(path, 0, "VALKEY081");
    expect_refusal(path, "too new at offset 6: the file has RDB version 81");
}

SCENARIO(rdb, other_files_are_named_for_what_they_are) {
    const char *path = text("%s/file", temp_folder());
    expect_refusal(path, "No such file");
    expect_refusal(temp_folder(), "Is a directory");
    write_file(path, "");
    expect_refusal(path, "it is empty");
    write_file(path, "*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n");
    expect_refusal(path, "append-only file");
    write_file(path, "REDIS is a server");
    expect_refusal(path, "not an RDB file at offset 0");
    EXPECT_TEXT(shell(1, "gzip <\"$1\" | \"$0\" rdb -", path), "zcat");
}

SCENARIO(rdb, a_pipe_is_read_and_a_full_output_is_an_error) {
    const char *path = save_file(server_with_one_value(""));
    EXPECT_TEXT(shell(0, "cat \"$1\" | \"$0\" rdb - --format csv", path), "\n0,string,page:1,");
    EXPECT_TEXT(shell(1, "\"$0\" rdb \"$1\" >/dev/full", path), "cannot write the report");
}

SCENARIO(rdb, what_could_not_be_checked_is_noted) {
    const char *path = save_file(server_with_one_value("rdbchecksum no"));
    EXPECT_TEXT(TOOL(0, "rdb", path).errors, "has no checksum");

    path = save_file(server_with_one_value(""));
    cr_assert_str_empty(TOOL(0, "rdb", path).errors);
    long long size = size_of(path);
    overwrite(path, size, "*1\r\n$5\r\nMULTI\r\n");
    EXPECT_TEXT(TOOL(0, "rdb", path).errors, text("the snapshot ends at offset %lld", size));
}

SCENARIO(rdb, an_empty_server_gets_a_report_and_valid_rules) {
    struct server *redis = server_start("");
    EXPECT_TEXT(TOOL(0, "rdb", save_file(redis)).output, ": 0 keys");
    cr_assert(json_number(report_on_save(redis), "total_keys") == 0);
    const char *rules = text("%s/rules.yaml", redis->folder);
    write_file(rules, TOOL(0, "rdb", save_file(redis), "--suggest").output);
    TOOL(0, "check", rules);
}

/* Of all the programs that have ended so far. */
static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return usage.ru_maxrss;
}

SCENARIO(rdb, a_huge_value_takes_no_more_memory_than_a_small_one) {
    enum { HUGE = 48 * 1024 * 1024 };
    struct server *redis = server_with_one_value("");
    report_on_save(redis);
    long before = peak_kib();
    EXPECT(redis->admin, ":*", "SETRANGE huge %d x", HUGE - 1);
    for (int compress = 0; compress <= 1; compress++) {
        EXPECT_OK(redis->admin, "CONFIG SET rdbcompression %s", compress ? "yes" : "no");
        cr_assert(json_number(reported_key(report_on_save(redis), "huge"), "value_bytes") == HUGE);
    }
    REQUIRE(peak_kib() < before + 8192, "it grew from %ld to %ld KiB", before, peak_kib());
}

SCENARIO(rdb, a_split_key_is_one_key_of_its_own_type) {
    struct server *redis = server_start("");
    long long memory = make_split_hash(redis->admin, "cart:{7}", 800);
    EXPECT(redis->admin, ":1", "PEXPIREAT cart:{7} 4000000000123");
    EXPECT_OK(redis->admin, "SET keycap:split-prefixes 5:cart:,");
    EXPECT(redis->admin, "7*",
           "XADD events 7000000000000000000-0 keycap-split 1 key other state 0");
    EXPECT_OK(redis->admin, "SELECT 1");
    make_key(redis->admin, "hash", "cart:{7}:keycap-piece:0123456789abcdef:3", 1);

    struct tool tool = TOOL(0, "rdb", save_file(redis), "--format", "json");
    json_t *report = tool_json(tool);
    cr_assert_str_eq(reported_names(report), "cart:{7} events");
    cr_assert_str_eq(json_text(reported_key(report, "events"), "type"), "stream");
    json_t *cart = reported_key(report, "cart:{7}");
    cr_assert_str_eq(json_text(cart, "type"), "hash");
    cr_assert_str_eq(json_text(cart, "encoding"), "split");
    cr_assert(json_number(cart, "elements") == 1600);
    cr_assert(json_number(cart, "largest_element_bytes") == 4);
    cr_assert(json_number(cart, "expires_at_unix_ms") == 4000000000123);
    cr_assert(llabs(json_number(cart, "memory_bytes") - memory) * 10 < memory);
    json_t *prefix = reported_prefix(report, "cart:");
    cr_assert(json_number(prefix, "keys") == 1);
    cr_assert(json_number(prefix, "biggest_key_memory_bytes") == json_number(cart, "memory_bytes"));
    EXPECT_TEXT(tool.errors, "pieces that belong to no key");
}

/* A head is rewritten by adding an entry and deleting the one before. */
SCENARIO(rdb, a_heads_deleted_entries_are_passed) {
    struct server *redis = server_start("");
    make_split_hash(redis->admin, "cart:{7}", 10);
    EXPECT(redis->admin, "7*",
           "XADD cart:{7} MAXLEN 1 7000000000000000000-1 keycap-split 1 key cart:{7} state %s",
           hash_head_state("0123456789abcdef", 19));
    cr_assert(json_number(reported_key(report_on_save(redis), "cart:{7}"), "elements") == 19);
}

SCENARIO(rdb, keys_that_keycap_split_are_reported_as_scan_reports_them) {
    struct server *redis = server_start("");
    const char *rules = "rules: [{prefix: '', max_elements: 20, max_bytes: 8KiB, action: split}]";
    struct conn *client = conn_open(proxy_start(redis->port, rules)->port);
    EXPECT_OK(client, "SET string %s", filler('x', 50000));
    for (int i = 0; i < 150; i++) {
        EXPECT(client, ":*", "RPUSH list %d", i);
        EXPECT(client, ":1", "SADD set m%d", i);
        EXPECT(client, ":1", "HSET hash f%d v", i);
        EXPECT(client, ":1", "ZADD zset %d m%d", i, i);
    }
    json_t *report = report_on_save(redis);
    json_t *live = TOOL_JSON("scan", backend_option(redis->port));
    cr_assert_str_eq(reported_names(report), "hash list set string zset");
    for (size_t i = 0; i < json_array_size(json_object_get(report, "keys")); i++) {
        json_t *row = json_array_get(json_object_get(report, "keys"), i);
        const char *name = json_text(row, "key");
        long long memory = json_number(reported_key(live, name), "memory_bytes");
        cr_assert_str_eq(json_text(row, "type"), name);
        cr_assert_str_eq(json_text(row, "encoding"), "split");
        cr_assert(strcmp(name, "string") ? json_number(row, "elements") == 150
                                         : json_number(row, "value_bytes") == 50000);
        REQUIRE(llabs(json_number(row, "memory_bytes") - memory) * 10 <= memory,
                "%s takes %lld bytes, not %lld", name, memory, json_number(row, "memory_bytes"));
    }
}
