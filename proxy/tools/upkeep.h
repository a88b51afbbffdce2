/* A session that also runs the split layer's steps. */
#ifndef KEYCAP_TOOLS_UPKEEP_H
#define KEYCAP_TOOLS_UPKEEP_H

#include "keycap/split.h"
#include "tools/session.h"

struct workshop {
    struct session *session;
    struct splits *splits;
    struct splitter *splitter;
    int64_t failures; /* keys that a step refused */
};

/* `policy` may be NULL. False as session_open() fails. */
bool workshop_open(struct workshop *workshop, const struct config *config,
                   const struct tool_options *options, const struct policy *policy);
/* Returns the exit status. */
int workshop_close(struct workshop *workshop);

/* Starts zeroed but for `name`. */
struct upkeep_item {
    struct span name;
    bool failed; /* which has been reported */
    bool has_more;
    bool was_split;
    bool is_orphan;
    bool is_gone;
};

/* Takes one step on each, and waits for all. */
void workshop_step(struct workshop *workshop, enum upkeep upkeep, struct upkeep_item *work,
                   size_t count);
/* Names a key that could not be dealt with. The others go on, and the exit status is 1. */
void workshop_give_up_on(struct workshop *workshop, struct span name, const char *reason);

#endif
