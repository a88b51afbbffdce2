/* The split keys that a walk has come across. Their heads and pieces come in any order, so a
 * key's size is known only when its database has been walked. */
#ifndef KEYCAP_TOOLS_CENSUS_H
#define KEYCAP_TOOLS_CENSUS_H

#include "tools/measure.h"

struct census_row;

/* Starts zeroed. It holds one row for each generation of a key. */
struct census {
    struct census_row *rows;
    struct text label;
    int64_t orphans; /* pieces that census_settle() found no head for */
};

/* Both are for the session's current database. A head is added with no pieces. */
void census_add(struct census *census, const struct session *session, const struct piece *piece,
                int64_t pieces, int64_t memory);
bool census_has(struct census *census, const struct session *session, const struct piece *piece);

/* Takes the pieces and the record of prefixes off a list that measure_memory() has seen.
 * `note_piece`, unless NULL, is told of each piece of a key that --prefix selects. */
void census_take_pieces(struct census *census, struct session *session, struct measured_list *list,
                        void (*note_piece)(void *context, struct span key, int64_t memory),
                        void *context);
/* The same for the heads of known formats, in a list that measure_length() has seen. */
void census_take_heads(struct census *census, struct session *session, struct measured_list *list);

/* Reads the heads afresh, and hands on the split keys as measure_length() leaves them, but with
 * their pieces' memory. Leaves the census empty. */
void census_settle(struct census *census, struct session *session,
                   void (*take)(void *context, struct measured_list *list), void *context);
void census_release(struct census *census);

#endif
