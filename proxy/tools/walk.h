/* Visits the keys that --prefix and --db select, on all primaries at once, at --rate. */
#ifndef KEYCAP_TOOLS_WALK_H
#define KEYCAP_TOOLS_WALK_H

#include "tools/session.h"

/* Both functions run with the session on the keys' database, and may make calls of their own. */
struct visitor {
    const char *activity; /* for the progress bar */
    /* Stored names, pieces included, borrowed for the call. As with SCAN, one may come twice. */
    void (*visit)(struct visitor *visitor, const struct span *names, size_t count);
    /* After a database's last names, also if the walk was cut short. May be NULL. */
    void (*leave_database)(struct visitor *visitor);
    const char *pattern; /* for SCAN, instead of --prefix; or NULL */
};

/* Returns session_goes_on(). */
bool walk_keys(struct session *session, struct visitor *visitor);

/* Whether --prefix selects a name. */
bool walk_selects(const struct session *session, struct span name);

#endif
