/* Compares `keycap rdb` with the server that wrote, or loaded, a file. */
#ifndef TESTS_TOOLS_RDB_RIG_H
#define TESTS_TOOLS_RDB_RIG_H

#include "tools/tool.h"

/* Returns the path of the file. */
const char *save_file(struct server *redis);
/* The report on a new file, with every key. */
json_t *report_on_save(struct server *redis);

/* Runs `commands`, which are Lua that calls `r(...)` on the key `k`, for i from 1 to `count`. */
void repeat_lua(struct conn *conn, const char *key, int count, const char *commands);

/* The keys' number, and each one's database, type, length, largest element and expiry. */
void expect_same_contents(struct server *redis, json_t *report);
/* Those, and each key's encoding, and its memory to within 10%. */
void expect_same_keys(struct server *redis, json_t *report);

#endif
