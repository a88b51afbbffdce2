/* A thread's copy of the hashed table of a key that is much used. With it keycap finds a member's
 * piece by itself. It proves nothing: each use checks the head's generation and shape. */
#ifndef KEYCAP_SPLIT_CHART_H
#define KEYCAP_SPLIT_CHART_H

#include "operation.h"

enum { IN_ROOT = -1 };

struct chart_row {
    double bound;
    int64_t id;
    int32_t page; /* the number of that page's own row, or IN_ROOT */
    uint16_t offset;
    uint16_t key_number; /* for direct.c: a page's place in the call being written */
};

struct chart {
    struct splitter *splitter;
    int db;
    struct text key;
    int64_t heat;
    bool is_loading;
    bool is_ready;

    struct head head;
    struct chart_row *rows; /* level after level */
    size_t row_count;
    size_t first_piece;
    int levels_left;
    struct caller caller;
    struct batch batch;
};

/* NULL unless one is ready. It lasts until the loop's next event. */
struct chart *chart_find(const struct errand *errand, struct span key);
void chart_drop(const struct errand *errand, struct span key);
/* Counts commands that a chart would have served, and makes one once that pays. */
void chart_warm(const struct errand *errand, struct span key, int64_t commands);
const struct chart_row *chart_piece(const struct chart *chart, struct span member);
void chart_write_name(const struct chart *chart, const struct chart_row *row, struct text *out);
/* The command that reads a key's head. */
void write_head_request(struct span key, struct text *out);
void charts_free(struct splitter *splitter);

/* direct.c. Sends the errand's remaining operations by a chart, if they suit one. */
bool direct_send(struct operation *first);
bool direct_suits(const struct operation *operation);

#endif
