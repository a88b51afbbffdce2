/* Deletes keys without blocking Redis. */
#ifndef KEYCAP_TOOLS_DELETION_H
#define KEYCAP_TOOLS_DELETION_H

#include "tools/measure.h"

/* Returns how many of the names existed. A refusal fails the session. */
int64_t unlink_names(struct session *session, const struct span *names, size_t count);
/* Removes a collection's elements in small batches at --rate, until the session is interrupted.
 * The key has been through measure_length(), and is to be unlinked afterwards. */
void empty_gradually(struct session *session, const struct measured_key *key);

#endif
