/* Numbers with units: counts, sizes, durations and percentages. */
#ifndef KEYCAP_CONFIG_QUANTITY_H
#define KEYCAP_CONFIG_QUANTITY_H

#include <stdint.h>

#define QUANTITY_MAX ((INT64_C(1) << 48) - 1)
/* A percentage is read in millionths. */
#define QUANTITY_WHOLE 1000000

struct quantity_unit {
    const char *name; /* "" allows a bare number, and NULL ends the list */
    int64_t scale;
};

struct quantity_kind {
    const char *noun;
    const char *spelling; /* what to write */
    const struct quantity_unit *units;
};

extern const struct quantity_kind quantity_count, quantity_size, quantity_duration,
    quantity_percentage;

/* The value in the kind's smallest unit, rounded down; -1 when the text is not of this kind.
 * Values above QUANTITY_MAX all read as QUANTITY_MAX + 1. */
int64_t quantity_parse(const struct quantity_kind *kind, const char *text);

#endif
