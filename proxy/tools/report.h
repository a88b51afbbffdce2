/* The biggest keys and the totals by prefix, as `keycap scan` and `keycap rdb` print them.
 * Its memory depends on `top` alone, not on the number of keys or prefixes. */
#ifndef KEYCAP_TOOLS_REPORT_H
#define KEYCAP_TOOLS_REPORT_H

#include "keycap/buffer.h"

#include <stdio.h>

enum report_format { REPORT_TABLE, REPORT_JSON, REPORT_CSV };

enum {
    REPORT_DEFAULT_TOP = 20,
    REPORT_UNKNOWN = -1,
    REPORT_NAME_MAX = 8192, /* a longer name is cut here, and shown as cut */
};

/* The strings must outlive the report. */
struct report_options {
    enum report_format format;
    size_t top;          /* rows of keys, and of prefixes; at least 1 */
    unsigned depth;      /* a prefix runs to a name's `depth`th colon, or its last; 0 means 1 */
    bool suggest;        /* print a configuration with starter rules, and no report */
    bool estimated;      /* memory is an estimate of MEMORY USAGE, and not the server's word */
    const char *source;  /* the server or the file, for the heading */
    const char *backend; /* HOST:PORT for the suggested configuration; NULL for 127.0.0.1:6379 */
};

/* Everything is borrowed for the call. A number that was not measured is REPORT_UNKNOWN. */
struct report_key {
    int64_t database;
    struct span name;
    struct span type;        /* as TYPE says it; of a split key, its own type */
    struct span encoding;    /* as OBJECT ENCODING says it, or "split" */
    int64_t memory;          /* bytes of Redis memory; of a split key, with its pieces */
    int64_t elements;        /* of a string, its length in bytes */
    int64_t largest_element; /* value bytes */
    int64_t expires_at;      /* Unix time in milliseconds; 0 for never */
};

struct report;

struct report *report_new(const struct report_options *options);
void report_free(struct report *report);

/* Adds a key to the totals. Call it once for every key. */
void report_count(struct report *report, struct span name, int64_t memory);
/* Adds a piece's memory to the totals of the split key `name`, and counts no key. */
void report_count_piece(struct report *report, struct span name, int64_t memory);
/* Whether a key of this size could enter the list of the biggest now. One comparison. */
bool report_wants(const struct report *report, int64_t memory);
/* Offers a key to that list, and leaves the totals alone. A key that is offered again while it is
 * listed, as SCAN may cause, is shown once. */
void report_offer(struct report *report, const struct report_key *key);

/* Call it once. False, with errno set, if the output could not be written. */
bool report_write(struct report *report, FILE *out);

#endif
