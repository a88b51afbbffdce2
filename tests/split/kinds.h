/* The five types that split, for tests that treat them alike. A key is written as in a command.
 * Elements are numbered; a string's are runs of ELEMENT_BYTES. */
#ifndef TESTS_SPLIT_KINDS_H
#define TESTS_SPLIT_KINDS_H

#include "split/rig.h"

enum { ELEMENT_BYTES = 100 };

/* Splits every type after its fourth element. */
#define FOUR_ELEMENTS ((struct split_rule){.elements = 4, .bytes = 4 * ELEMENT_BYTES})

struct kind {
    const char *type;
    const char *key; /* A name for it, under the rule. */
    const char *add_command;
    const char *size_command;
    const char *read_command;
    const char *read_arguments;
};

enum { KIND_STRING, KIND_LIST, KIND_SET, KIND_HASH, KIND_ZSET, KINDS };
extern const struct kind kinds[KINDS];

#define FOR_EACH_KIND(name)                                                                        \
    for (const struct kind *(name) = kinds; (name) < kinds + KINDS; (name)++)
#define FOR_EACH_COLLECTION_KIND(name)                                                             \
    for (const struct kind *(name) = kinds + KIND_LIST; (name) < kinds + KINDS; (name)++)

/* These return a command. Element 7 is "e7", with the value "v7" or the score 7. */
const char *kind_add(const struct kind *kind, const char *key, int first, int count);
/* Not for a string. A list loses its first elements, whichever they are. */
const char *kind_remove(const struct kind *kind, const char *key, int first, int count);
const char *kind_read(const struct kind *kind, const char *key);

/* Adds the elements from 0 on. */
void kind_fill(struct conn *conn, const struct kind *kind, const char *key, int count);
/* The same through keycap, and requires that the key is split then. */
void kind_split(const struct split_rig *rig, const struct kind *kind, const char *key, int count);

/* The key holds exactly the elements from 0 to count - 1. `conn` speaks RESP2. */
#define EXPECT_HOLDS(conn, kind, key, count)                                                       \
    expect_holds(__FILE__, __LINE__, conn, kind, key, count)
void expect_holds(const char *file, int line, struct conn *conn, const struct kind *kind,
                  const char *key, int count);

#endif
