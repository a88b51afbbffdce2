/* What a split key looks like in Redis. See docs/stored-format.md. */
#ifndef KEYCAP_LAYOUT_H
#define KEYCAP_LAYOUT_H

#include "keycap/change.h"

#define PIECE_MARKER ":keycap-piece:"
#define PREFIX_RECORD "keycap:split-prefixes"
/* XRANGE key HEAD_EPOCH HEAD_EPOCH COUNT 1 returns a head's entry. */
#define HEAD_EPOCH "7000000000000000000"

enum { GENERATION_LEN = 16, HEAD_FIELDS = 3, NUMBER_LEN = 6, ROW_LEN = 32, NO_STEER = -1 };

struct generation {
    char digits[GENERATION_LEN];
};

/* Random bits, without a system call each time. */
uint64_t noise(void);
struct generation generation_new(void);

/* What keeps the names of a key's pieces in its slot. */
struct piece_tag {
    char text[6];
    int steer; /* otherwise NO_STEER: the name's CRC16, XOR this, follows it as two bytes */
};

struct piece_tag piece_tag(struct span key);

/* A piece, a page, or a staged key. */
struct piece {
    struct span key;
    struct generation generation;
    int64_t id;
};

void piece_write_name(struct text *out, const struct piece *piece);
/* The same as a bulk. */
void piece_write_argument(struct text *out, const struct piece *piece);
/* False for any name that keycap would not make. `piece->key` points into `name`. */
bool piece_read_name(struct span name, struct piece *piece);
/* Whether the name is a piece's, or the record's. */
bool name_is_bookkeeping(struct span name);

struct head {
    enum value_type type; /* TYPE_OTHER for a format that this version cannot read */
    struct generation generation;
    int64_t size; /* a string's bytes, otherwise elements */
    int64_t shape;
    int64_t piece_elements;
    int64_t piece_bytes;
    bool is_settled;  /* it has no source and no trash, and is not being merged */
    int depth;        /* of its hashed table */
    struct span root; /* likewise; it points into the entry */
};

/* Whether a member lies in the same piece under both. */
bool heads_agree(const struct head *a, const struct head *b);

/* `entry` holds HEAD_FIELDS names, each before its value. False if it is not this key's head. */
bool head_read(struct span key, const struct span *entry, struct head *head);
/* The same from the reply to the XRANGE above. */
bool head_read_reply(struct span key, struct span reply, struct head *head);

/* Of a table. */
struct row {
    int64_t id;
    double bound;
    int64_t count;
    int64_t stamp;
};

struct row row_read(const char *bytes);

/* A stored number: NUMBER_LEN bytes, big-endian. */
int64_t number_read(const char *bytes);
void number_write(struct text *out, int64_t number);

#endif
