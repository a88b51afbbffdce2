/* Asks Redis about many keys at once, in steps that are short whatever the keys' sizes. */
#ifndef KEYCAP_TOOLS_MEASURE_H
#define KEYCAP_TOOLS_MEASURE_H

#include "keycap/layout.h"
#include "tools/session.h"

enum { KEY_WORD_SIZE = 24, EXACT_MEMORY_UP_TO = 5000 };

struct measured_key {
    struct span name; /* borrowed */
    int64_t memory;
    enum value_type type;
    int64_t length; /* of a split key, the whole's; REPORT_UNKNOWN for a module's type */
    bool is_split;
    struct head head;
    int64_t expires_at;
    char type_name[KEY_WORD_SIZE];
    char encoding[KEY_WORD_SIZE];
    bool dropped; /* set it to take the key off its list at the next step */
};

/* Starts zeroed. */
struct measured_list {
    struct measured_key *keys;
    size_t count;
    size_t capacity;
};

void measured_list_add(struct measured_list *list, struct span name);
/* Replaces what the list holds. */
void measured_list_fill(struct measured_list *list, const struct span *names, size_t count);
void measured_list_release(struct measured_list *list);

/* Each takes off the list the keys that are gone, or closed to this user, and all of them if the
 * session fails. */

/* Fills in `memory`. It is exact up to EXACT_MEMORY_UP_TO elements. */
void measure_memory(struct session *session, struct measured_list *list);
/* Fills in `type`, `type_name`, `length`, `is_split` and `head`. */
void measure_length(struct session *session, struct measured_list *list);
/* After measure_length(): fills in `encoding` and `expires_at`. */
void measure_details(struct session *session, struct measured_list *list);
/* After measure_length(): reads `memory` again, as a budget does, for the keys that `matters`. */
void measure_memory_closely(struct session *session, struct measured_list *list,
                            bool (*matters)(const struct session *, const struct measured_key *));

/* A limit that is not set is 0. */
struct size_limits {
    int64_t elements;
    int64_t bytes;
};

bool measured_is_over(const struct measured_key *key, struct size_limits limits);
/* One row of a table on standard output, at once: it is the record of what a tool has done. */
void measured_print(struct session *session, const struct measured_key *key, bool is_first);
/* It borrows from `key`. */
struct report_key measured_for_report(const struct session *session,
                                      const struct measured_key *key);

#endif
