/* Tables of writes, each run through keycap and on a plain Redis that is the oracle. */
#ifndef TESTS_BUDGET_CASES_H
#define TESTS_BUDGET_CASES_H

#include "budget/rig.h"

/* Three steps, in order. Each is a pipeline of commands joined by ';', and may be empty. In them
 * '@' begins the name of a key under the rule for "k:", and '&' that of a key under no rule. */
struct write_case {
    const char *setup;
    const char *allowed; /* Gets the oracle's replies and leaves the oracle's data. */
    const char *refused; /* Ends in BIGKEY and changes nothing, though the oracle carries it out. */
};

#define ATOMIC(commands) "MULTI; " commands "; EXEC"

/* A table is run once for each route that is named, since each leads keycap to another check. */
enum case_option {
    UNKNOWN_KEY = 1 << 0, /* The setup goes round keycap, as in all but the next. */
    KNOWN_KEY = 1 << 1,
    IN_RESP3 = 1 << 2,
    USER_WITHOUT_SCRIPTS = 1 << 3,
    USER_WITHOUT_WATCH = 1 << 4, /* Nor scripts, nor MULTI. */
    EXISTING_KEY_ROUTES = UNKNOWN_KEY | IN_RESP3 | USER_WITHOUT_SCRIPTS,
    USUAL_ROUTES = EXISTING_KEY_ROUTES | KNOWN_KEY,
    /* `allowed` ends in an error of Redis's own. Without this it must not, which catches typos. */
    REDIS_OBJECTS = 1 << 5,
};

#define RUN_CASES(rig, options, cases) run_write_cases(rig, options, cases, COUNT_OF(cases))
void run_write_cases(struct rig rig, int options, const struct write_case cases[], size_t count);

/* A digest of all the data on the server. It lasts until the test ends. */
const char *data_digest(struct conn *direct);

/* Adds commands joined by ';' to the pipeline, and returns how many there were. */
int queue_joined(struct conn *conn, const char *commands);

#endif
