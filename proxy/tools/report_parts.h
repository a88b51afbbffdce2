/* What a report has collected, for the files that print it. */
#ifndef KEYCAP_TOOLS_REPORT_PARTS_H
#define KEYCAP_TOOLS_REPORT_PARTS_H

#include "tools/report.h"
#include "tools/tally.h"

enum { REPORT_WORD_SIZE = 24 };

struct listed_key {
    struct report_key key; /* its spans point into this allocation */
    bool cut;              /* the name goes on */
    char type[REPORT_WORD_SIZE];
    char encoding[REPORT_WORD_SIZE];
    char name[];
};

struct prefix_total {
    struct tally_row row;
    int64_t keys;
    int64_t biggest; /* the memory of its biggest key */
};

struct report {
    struct report_options options;
    int64_t keys;
    int64_t memory;
    struct tally prefixes;
    /* Up to twice `top` while keys come; the `top` biggest, in order, when it is printed. */
    struct listed_key **listed;
    size_t listed_count;
    size_t listed_capacity;
    int64_t memory_to_beat;
};

/* The listed prefix after `previous`, or the first after NULL. `*shown` counts them from 0. */
const struct prefix_total *report_next_prefix(const struct report *report,
                                              const struct prefix_total *previous, size_t *shown);

void report_write_table(const struct report *report, FILE *out);
void report_write_json(const struct report *report, FILE *out);
void report_write_csv(const struct report *report, FILE *out);
void report_write_rules(const struct report *report, FILE *out);

struct figure {
    char text[40];
};

/* "1,234,567" */
struct figure figure_count(int64_t count);
/* "512 B", "1.5 MiB" */
struct figure figure_bytes(int64_t bytes);
/* "2030-01-31T12:00:00.000Z" */
struct figure figure_time(int64_t unix_ms);

/* A name as one line of text that no terminal or spreadsheet acts on, for free(). It can be read
 * back: a backslash is doubled, and any other byte that had to go is written \xNN. */
char *name_as_text(struct span name);
/* For free(). */
char *name_as_base64(struct span name);

#endif
