/* Commands on one member of a much-used key go straight to its piece. These look on from Redis.
 * A control run leaves them out. */
#ifndef TESTS_SPLIT_DIRECT_WAY_H
#define TESTS_SPLIT_DIRECT_WAY_H

#include "split/kinds.h"

/* Calls that went the direct way so far. Only differences mean anything. */
struct direct_calls {
    long long reads;
    long long writes;
};

struct direct_calls direct_calls(const struct split_rig *rig);

/* Reads the key until this client's commands on it go the direct way. */
void direct_warm(const struct split_rig *rig, struct conn *client, const struct kind *kind,
                 const char *key);

/* The command that asks for element `number`. */
const char *kind_lookup(const struct kind *kind, const char *key, int number);

/* Requires that every count in the key's hashed table is true. Returns the table's depth. */
int audit_hashed_table(const struct split_rig *rig, const char *key);

#endif
