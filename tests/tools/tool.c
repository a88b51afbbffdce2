#include "tools/tool.h"

enum { MOST_ARGUMENTS = 32 };

struct tool tool_start(const char *const arguments[]) {
    struct tool tool = {.folder = temp_folder()};
    const char *argv[MOST_ARGUMENTS] = {"sh", "-c", "exec \"$@\" >\"$0\"",
                                        text("%s/output", tool.folder), KEYCAP_BINARY};
    for (size_t count = 5; *arguments; arguments++) {
        REQUIRE(count + 1 < MOST_ARGUMENTS, "too many arguments");
        argv[count++] = *arguments;
    }
    tool.pid = process_start(argv, text("%s/errors", tool.folder));
    return tool;
}

struct tool tool_finish(struct tool tool, int status) {
    tool.status = process_wait(tool.pid);
    tool.output = read_file(text("%s/output", tool.folder));
    tool.errors = read_file(text("%s/errors", tool.folder));
    REQUIRE(tool.status == status, "keycap exited with %d, not %d:\n%s%s", tool.status, status,
            tool.output, tool.errors);
    /* A sanitizer's exit status is that of an ordinary failure. */
    EXPECT_NO_TEXT(tool.errors, "Sanitizer");
    EXPECT_NO_TEXT(tool.errors, "runtime error");
    return tool;
}

static void release_json(void *value) {
    json_decref(value);
}

json_t *tool_json(struct tool tool) {
    json_t *report = json_loads(tool.output, JSON_ALLOW_NUL, NULL);
    REQUIRE(report, "not JSON: %s", tool.output);
    defer(release_json, report);
    return report;
}

const char *backend_option(int port) {
    return text("--backend=127.0.0.1:%d", port);
}

const char *config_option(int port, const char *yaml) {
    const char *path = text("%s/keycap.yaml", temp_folder());
    write_file(path, text("backend:\n  nodes: [127.0.0.1:%d]\n%s\n", port, yaml));
    return text("--config=%s", path);
}

long long json_number(json_t *object, const char *member) {
    REQUIRE(json_is_integer(json_object_get(object, member)), "%s is not a number", member);
    return json_integer_value(json_object_get(object, member));
}

const char *json_text(json_t *object, const char *member) {
    const char *value = json_string_value(json_object_get(object, member));
    REQUIRE(value, "%s is not a string", member);
    return value;
}

static json_t *find_row(json_t *rows, const char *member, const char *name) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (strcmp(json_text(json_array_get(rows, i), member), name) == 0)
            return json_array_get(rows, i);
    }
    FAIL("the %s %s is not reported", member, name);
}

json_t *reported_key(json_t *report, const char *name) {
    return find_row(json_object_get(report, "keys"), "key", name);
}

json_t *reported_prefix(json_t *report, const char *prefix) {
    return find_row(json_object_get(report, "prefixes"), "prefix", prefix);
}

static int alphabetically(const void *one, const void *other) {
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

const char *reported_names(json_t *report) {
    json_t *keys = json_object_get(report, "keys");
    size_t count = json_array_size(keys);
    const char **names = scratch((count + 1) * sizeof *names);
    for (size_t i = 0; i < count; i++)
        names[i] = json_text(json_array_get(keys, i), "key");
    qsort(names, count, sizeof *names, alphabetically);
    const char *joined = "";
    for (size_t i = 0; i < count; i++)
        joined = text("%s%s%s", joined, i > 0 ? " " : "", names[i]);
    return joined;
}

void make_key(struct conn *conn, const char *type, const char *name, int length) {
    static const char *const additions[][2] = {
        {"list", "'RPUSH', KEYS[1], i"},
        {"set", "'SADD', KEYS[1], 'm' .. i"},
        {"hash", "'HSET', KEYS[1], 'f' .. i, i"},
        {"zset", "'ZADD', KEYS[1], i, i"},
        {"stream", "'XADD', KEYS[1], '*', 'f', i"},
    };
    for (size_t i = 0; i < COUNT_OF(additions); i++) {
        if (strcmp(type, additions[i][0]) == 0) {
            EXPECT(conn, "(nil)", "EVAL \"for i = 1, %d do redis.call(%s) end\" 1 %s", length,
                   additions[i][1], name);
            return;
        }
    }
    EXPECT_OK(conn, "SET %s %s", name, filler('x', (size_t)length));
}

long long exact_memory(struct conn *conn, const char *name) {
    return EXPECT(conn, ":*", "MEMORY USAGE %s SAMPLES 0", name)->integer;
}

/* The state is true as far as the size, which is all that scan and purge read. */
const char *hash_head_state(const char *generation, int size) {
    enum { ZEROS_AFTER_SIZE = 8 * 6 + 1 + 3 * 3 };
    const char *state =
        text("\\x04%s\\x00\\x00\\x00\\x00\\x%02x\\x%02x", generation, size >> 8, size & 0xff);
    for (int i = 0; i < ZEROS_AFTER_SIZE; i++)
        state = text("%s\\x00", state);
    return text("\"%s\"", state);
}

long long make_split_hash(struct conn *conn, const char *name, int fields_a_piece) {
    const char *generation = "0123456789abcdef";
    EXPECT(conn, "7000000000000000000-0",
           "XADD %s 7000000000000000000-0 keycap-split 1 key %s state %s", name, name,
           hash_head_state(generation, 2 * fields_a_piece));
    long long memory = exact_memory(conn, name);
    for (int id = 1; id <= 2; id++) {
        const char *piece = text("%s:keycap-piece:%s:%d", name, generation, id);
        make_key(conn, "hash", piece, fields_a_piece);
        memory += exact_memory(conn, piece);
    }
    return memory;
}
