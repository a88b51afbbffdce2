/* Reads an RDB file from start to end, in constant memory, and describes each key. */
#ifndef KEYCAP_RDB_H
#define KEYCAP_RDB_H

#include "keycap/layout.h"

#include <stdio.h>

enum { RDB_NAME_MAX = 16 * 1024, RDB_UNKNOWN = -1 };

/* Good until the visitor returns. */
struct rdb_key {
    int64_t database;
    struct span name;        /* cut at RDB_NAME_MAX */
    const char *type;        /* as TYPE says it */
    const char *encoding;    /* as OBJECT ENCODING said it on the server that wrote the file */
    int64_t memory;          /* an estimate of that server's MEMORY USAGE */
    int64_t elements;        /* of a string, its bytes; RDB_UNKNOWN for a module's value */
    int64_t largest_element; /* bytes; RDB_UNKNOWN for a module's value */
    int64_t expires_at;      /* Unix time in milliseconds; 0 for never */
    const struct head *head; /* NULL unless the key is the head of a split key */
};

typedef void rdb_visitor(void *context, const struct rdb_key *key);

struct rdb_outcome {
    char error[512]; /* after a failure: its cause and its offset, as one line of ASCII */
    bool checksummed;
    bool more_follows; /* as in an append-only file that begins with a snapshot */
    uint64_t length;   /* of the snapshot */
};

/* Keys are visited before the checksum is known: believe them only once this has returned true. */
bool rdb_read(FILE *file, rdb_visitor *visit, void *context, struct rdb_outcome *outcome);

#endif
