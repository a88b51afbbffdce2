/* A transaction is collected here, and reaches Redis as one request, from MULTI to EXEC.
 *
 * QUEUED must be Redis's own answer. When EXEC arrives with the commands, that request gives it. A
 * client that waits for it gets it from a trial: MULTI, the new commands, DISCARD. */
#ifndef KEYCAP_SERVER_TRANSACTION_H
#define KEYCAP_SERVER_TRANSACTION_H

#include "split.h"

struct transaction {
    struct statement **statements; /* as they are sent */
    struct statement **originals;  /* NULL where keycap has nothing to do with the reply */
    size_t count;
    size_t capacity;
    size_t answered;
    size_t bytes;
    struct route route;
    struct span first_key;
    struct text answer; /* to EXEC, if a reply budget or an errand has given it */
    bool spoiled;
    bool spans_slots;
    bool needs_own_links;
    bool needs_finishing;
    bool is_gauged;
    bool swaps;
    struct watch watch; /* the client's, once EXEC has taken it over */
};

#endif
