/* What a request would do to the size of each key, as far as the request alone tells. */
#ifndef KEYCAP_CHANGE_H
#define KEYCAP_CHANGE_H

#include "keycap/command.h"

enum value_type {
    TYPE_UNKNOWN,
    TYPE_NONE,
    TYPE_STRING,
    TYPE_LIST,
    TYPE_SET,
    TYPE_HASH,
    TYPE_ZSET,
    TYPE_STREAM,
    TYPE_OTHER, /* has no size but its memory */
};

enum value_type type_named(struct span name);
/* NULL for TYPE_UNKNOWN and TYPE_OTHER. */
const char *type_name(enum value_type type);
/* The command that reads a key's length or element count; NULL if the type has none. */
const char *type_size_command(enum value_type type);
/* The command that answers 0 or nil for a member that is absent; NULL likewise. */
const char *type_member_command(enum value_type type);

enum change_kind {
    CHANGE_NONE,

    CHANGE_SET,     /* the key becomes a string of `count` bytes */
    CHANGE_EXTEND,  /* a string grows to `count` bytes if it is shorter */
    CHANGE_REWRITE, /* a string takes some new length, of `count` bytes at most */
    CHANGE_APPEND,  /* a string gains `count` bytes */
    CHANGE_PUSH,    /* a list or stream gains `count` items; `operands[0]` may be an ID */
    CHANGE_ADD,     /* a set, hash or sorted set gains those of `count` items that it lacks */
    CHANGE_INSERT,  /* a list gains an item if it holds `operands[0]` */
    CHANGE_REPLACE, /* an item takes the place of a list's element number `operands[0]` */
    CHANGE_MOVE,    /* one element leaves `sources[0]` for the key */
    CHANGE_COPY,    /* the key becomes what `sources[0]` is */
    CHANGE_STORE,   /* the key becomes something computed from the sources, if there are any */
    CHANGE_SCRIPT,  /* anything may happen */
    CHANGE_UNKNOWN, /* it grows in some way, by `count` elements at most */
    CHANGE_LAST_GROWING = CHANGE_UNKNOWN,

    CHANGE_DELETE,
    CHANGE_POP,        /* `count` elements go */
    CHANGE_REMOVE,     /* those of `count` items go that are there */
    CHANGE_KEEP_RANGE, /* only the indexes from `operands[0]` to `operands[1]` stay */
    CHANGE_DROP_RANGE, /* those indexes go */
    CHANGE_DROP_FOUND, /* the command `finder` counts, from the operands, what goes */
    CHANGE_DROP_VALUE, /* up to `count` elements equal to `operands[0]` go; 0 for all */
    CHANGE_CAP,        /* a stream is cut as `cap` or `min_id` says */
    CHANGE_SHRINK,     /* it may shrink in some way */
};

enum change_flag {
    IF_MISSING = 1 << 0,     /* of the key; for CHANGE_ADD, of each item */
    IF_PRESENT = 1 << 1,     /* likewise */
    IF_ALL_AGREE = 1 << 2,   /* the condition must hold for every key or item, or nothing changes */
    IF_UNKNOWN = 1 << 3,     /* there is a condition that keycap does not follow */
    IF_STRING = 1 << 4,      /* it fails on a key of another type */
    AT_HEAD = 1 << 5,        /* new elements go on a list's left */
    FROM_HEAD = 1 << 6,      /* a moved element comes from the left */
    TAKES_SOURCE = 1 << 7,   /* the source is deleted */
    APPROXIMATE = 1 << 8,    /* a stream is cut with ~ */
    KEEPS_VALUE = 1 << 9,    /* an existing field's value keeps about its length */
    REPLIES_SIZE = 1 << 10,  /* the reply is the key's new size */
    REPLIES_ADDED = 1 << 11, /* the reply is at least the number of new elements */
    REPLIES_DOUBLE = 1 << 12,
    REPLIES_COUNTER = 1 << 13, /* the reply is a field's value, as an integer */
    HOLDS_EACH = 1 << 14,      /* a stored result is no smaller than any source */
    MULTIPLIES = 1 << 15,   /* each element of the source may be stored as several, of any size */
    MAY_CREATE = 1 << 16,   /* a missing key may come to exist, empty */
    WITHIN_FIRST = 1 << 17, /* a stored result is no larger than the first source */
};

enum { SAME_DB = -1, NO_CAP = -1 };

struct change {
    enum change_kind kind;
    enum value_type type; /* the type that the command works on, or leaves */
    unsigned flags;
    const struct span *key; /* these pointers lead into the statement's argv */
    int64_t count;
    const struct span *items;
    size_t item_args;   /* arguments from the first item to the last */
    size_t item_stride; /* from one item to the next; a hash's value follows its field */
    const struct span *sources;
    size_t source_count;
    const struct span *operands;
    const char *finder;
    int64_t cap;
    const struct span *min_id;
    int64_t db;
};

/* How many changes a statement has. Each concerns one key. */
size_t statement_change_count(const struct statement *statement);
/* A request that Redis is sure to refuse changes nothing. */
void statement_change(const struct statement *statement, size_t n, struct change *change);

static inline bool change_grows(const struct change *change) {
    return change->kind != CHANGE_NONE && change->kind <= CHANGE_LAST_GROWING;
}

/* Whether it is a write whose reply holds nothing that Redis has stored. */
bool statement_replies_briefly(const struct statement *statement);

struct payload {
    int64_t total;
    int64_t largest;
};

/* The bytes of the elements, fields and values that the request carries. */
struct payload change_payload(const struct change *change);
/* How many of the indexes from bounds[0] to bounds[1] a key of `size` has; -1 if unreadable. */
int64_t index_range_length(const struct span *bounds, int64_t size);

enum read_kind {
    READ_OTHER, /* only its reply tells */
    READ_WHOLE,
    READ_INDEXES, /* from `bounds[0]` to `bounds[1]` */
    READ_FOUND,   /* the command `finder` counts what lies within the bounds */
    READ_ENTRIES, /* a stream's entries within the bounds */
    READ_UNION,   /* no fewer than the largest of its keys has */
    READ_EXACTLY, /* `most`, with repeats */
};

struct read {
    enum read_kind kind;
    enum value_type type;
    struct span bounds[2];
    const char *finder;
    int64_t skipped;
    int64_t most;       /* INT64_MAX if the request sets no count */
    bool pairs;         /* in RESP2 each element is two items of the reply */
    bool by_stream;     /* the reply lists streams, each with its entries */
    bool returns_part;  /* of each element, so the key's memory says little about the reply */
    const char *paging; /* what to use instead */
};

/* False for a write, a script or a paging command: no reply budget holds their replies back. */
bool statement_read(const struct statement *statement, struct read *read);

#endif
