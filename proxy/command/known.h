/* The tables of what keycap knows about commands before it has asked the backend. */
#ifndef KEYCAP_COMMAND_KNOWN_H
#define KEYCAP_COMMAND_KNOWN_H

#include "keycap/change.h"

struct effect {
    const char *name;
    int16_t arity;
    enum change_kind kind;
    enum value_type type;
    unsigned flags;
    /* Fills in what the arguments say. False if Redis would refuse them. May be NULL. */
    bool (*parse)(const struct statement *statement, struct change *change);
    bool each_key; /* one change for each of its keys, instead of one in all */
};

struct reading {
    const char *name;
    int16_t arity;
    enum read_kind kind;
    enum value_type type;
    const char *paging;
    void (*parse)(const struct statement *statement, struct read *read);
};

/* Each ends with a NULL name. */
extern const struct command known_commands[];
extern const struct effect growing_effects[];
extern const struct effect shrinking_effects[];
extern const struct reading readings[];

/* The position of the first `word` from `from` on, or 0. */
size_t find_word(const struct statement *statement, size_t from, const char *word);
/* Makes the arguments from `first` on into items of `stride` arguments each. */
bool take_items(const struct statement *statement, size_t first, size_t stride,
                struct change *change);
/* Reads MAXLEN or MINID and their options at `*at`, and moves past them. */
bool take_stream_cap(const struct statement *statement, size_t *at, struct change *change);

#endif
