/* Asks Redis about the listed keys, since traffic does not show that one has shrunk or gone. */
#ifndef KEYCAP_ADMIN_RECHECK_H
#define KEYCAP_ADMIN_RECHECK_H

#include "keycap/budget.h"

struct recheck {
    struct key_copies leaders;
    struct key_query *queries;
    struct watchlist *watchlist;
    int64_t now; /* when it began */
};

/* Takes the first `depth` keys of each ranking, and a few to stand in for those that have gone.
 * A client gets only the figures that Redis lets it read. For anyone else, a key that traffic has
 * left alone is only tested for being there: reading its size would count as a use, and keep it
 * from being evicted. `done` never runs before this returns. */
struct recheck_request {
    const struct pool *pool; /* whose login asks */
    struct watchlist *watchlist;
    const struct policy *policy;
    size_t depth;
    bool is_for_a_client;
    void (*done)(void *context);
    void *context;
};

void recheck_start(struct recheck *recheck, const struct recheck_request *request);
/* Call it from `done`. Corrects the watchlist, and returns the keys that Redis answered about. */
struct key_copies recheck_finish(struct recheck *recheck, const struct policy *policy);

#endif
