/* Leaves keys half adopted, as a keycap does that dies after the first step. */
#ifndef TESTS_SPLIT_INTERRUPTION_H
#define TESTS_SPLIT_INTERRUPTION_H

#include "split/rig.h"

/* Starts a keycap with the rig's rule, whose `client` may then send one pipeline. Redis runs it,
 * but keycap never hears so, and takes no further step. No other keycap may be running. */
struct split_rig interruption_begin(struct split_rig rig);
/* Waits until the key has been split, and requires that its adoption is not over. */
void interruption_await(const struct split_rig *stalled, const char *key);
void interruption_end(const struct split_rig *stalled);

#endif
