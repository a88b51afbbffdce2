/* Runs one of keycap's commands, and makes keys for it to find. */
#ifndef TESTS_TOOLS_TOOL_H
#define TESTS_TOOLS_TOOL_H

#include "support/harness.h"

#include <jansson.h>

/* Its texts last until the test ends. */
struct tool {
    pid_t pid;
    const char *folder;
    int status;
    const char *output;
    const char *errors;
};

#define TOOL_START(...) tool_start((const char *const[]){__VA_ARGS__, NULL})
/* Fails the test unless keycap exits with `status`. */
#define TOOL(status, ...) tool_finish(TOOL_START(__VA_ARGS__), status)
/* Runs it with --format json, and returns the report. */
#define TOOL_JSON(...) tool_json(TOOL(0, __VA_ARGS__, "--format", "json"))

struct tool tool_start(const char *const arguments[]);
struct tool tool_finish(struct tool tool, int status);
json_t *tool_json(struct tool tool);

#define EXPECT_TEXT(whole, part) REQUIRE(strstr(whole, part), "no \"%s\" in: %s", part, whole)
#define EXPECT_NO_TEXT(whole, part) REQUIRE(!strstr(whole, part), "\"%s\" in: %s", part, whole)

/* "--backend=127.0.0.1:PORT" */
const char *backend_option(int port);
/* "--config=FILE". `yaml` follows the backend's nodes, as for proxy_start(). */
const char *config_option(int port, const char *yaml);

/* A row of a report's "keys" or "prefixes". Its absence fails the test. */
json_t *reported_key(json_t *report, const char *name);
json_t *reported_prefix(json_t *report, const char *prefix);
long long json_number(json_t *object, const char *member);
const char *json_text(json_t *object, const char *member);
/* The reported keys' names in alphabetical order, with a space between them. */
const char *reported_names(json_t *report);

/* `type` is as TYPE says it. A string gets so many bytes. */
void make_key(struct conn *conn, const char *type, const char *name, int length);
/* A quoted argument: the state of a hash's head, with empty tables. */
const char *hash_head_state(const char *generation, int size);
/* A split hash in format 1, of two pieces, made without keycap. `name` has a hash tag. Returns the
 * Redis memory of all that it stores. */
long long make_split_hash(struct conn *conn, const char *name, int fields_a_piece);
long long exact_memory(struct conn *conn, const char *name);

#endif
