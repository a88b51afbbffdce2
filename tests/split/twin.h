/* keycap beside a plain server, which gets the same commands and must give the same replies. */
#ifndef TESTS_SPLIT_TWIN_H
#define TESTS_SPLIT_TWIN_H

#include "split/agreement.h"
#include "split/kinds.h"

/* Short blocking waits end soon. */
#define PROMPT_SERVER "hz 500\n"

/* A connection through keycap, with its like to the oracle. The odd ones speak RESP3, and the last
 * two go through the second process. */
enum { LANES = 4 };

struct twin {
    struct split_rig rig;
    struct server *oracle;
    struct conn *clients[LANES];
    struct conn *oracles[LANES];
    int lane;          /* The one in use. */
    const char *title; /* Heads the report of a failure. */
    /* Work in the background may touch a watched key, so EXEC may give nil where Redis commits. */
    bool forgives_conflicts;
    struct step *latest;
    int replies;
    int errors;
};

/* `second` may be the rig's own process. */
struct twin *twin_beside(struct split_rig rig, const struct proxy *second);
/* A new server, and one process. */
struct twin *twin_start(struct split_rule rule);

/* Sends the commands, one a line, as one pipeline, and compares every reply. A transaction must end
 * in the pipeline that begins it. A failure prints the last commands on the keys concerned. */
void agree(struct twin *twin, const char *format, ...) PRINTF_LIKE(2);
/* Compares the type, the TTL and all the contents. `key` is as in a command. */
void agree_on_key(struct twin *twin, const char *key);

/* Adds the elements from 0 on to both sides, and requires that the key is split then. */
void twin_split(struct twin *twin, const struct kind *kind, const char *key, int count);
/* The same for each kind, under its own name. */
void twin_split_all(struct twin *twin, int count);

/* Fails the test, with the last commands that hold `key`, or the last of all if it is NULL. */
_Noreturn void twin_fail(const struct twin *twin, const char *key, const char *why);

#endif
