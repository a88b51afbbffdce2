/* The commands of the differential test, as templates.
 *
 *     <a|b|>   one of the alternatives          {text}   the text, once or more
 *     ?x       the blank named x                @h       a key that usually holds this type
 *
 * Key types: s string, l list, e set, h hash, z sorted set, g places, and x for a sorted set whose
 * scores are all 0, since only there are lex ranges defined. @? is any of them but x, and @@ the
 * same from any slot. @= is the previous key again. A template may begin with a mark: + grows its
 * key, - shrinks it, ! may destroy most of it, and ^ is not for transactions. */
#ifndef TESTS_SPLIT_GRAMMAR_H
#define TESTS_SPLIT_GRAMMAR_H

#include <stddef.h>

#define KEY_TYPES "slehzgx"

struct chapter {
    /* A key type, '?' for the commands of all keys, or '7' for what came after Redis 7.0. */
    char subject;
    const char *const *templates;
    size_t count;
};

/* The last has no templates. */
extern const struct chapter chapters[];

struct blank {
    char name;
    const char *valid;
    const char *invalid; /* Or NULL. */
};

/* The last has no name. The generator itself fills ?m (a member), ?n (the members in turn), ?V (a
 * long value), ?0 (up to 8), ?1 (up to the size of a key), ?2 (up to a long value's length) and ?3
 * (up to a million). */
extern const struct blank blanks[];

#endif
