#include "config/quantity.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { KIB = 1 << 10, MIB = 1 << 20, GIB = 1 << 30, FINEST_FRACTION = 1000000000 };

const struct quantity_kind quantity_count = {
    "a whole number",
    "write digits only, such as 5000",
    (const struct quantity_unit[]){{"", 1}, {0}},
};

const struct quantity_kind quantity_size = {
    "a size",
    "write a number of bytes, or add a unit as in 64KiB: k, m, g, kb, mb, gb, KiB, MiB or GiB",
    (const struct quantity_unit[]){{"", 1},
                                   {"b", 1},
                                   {"k", 1000},
                                   {"m", 1000000},
                                   {"g", 1000000000},
                                   {"kb", KIB},
                                   {"mb", MIB},
                                   {"gb", GIB},
                                   {"kib", KIB},
                                   {"mib", MIB},
                                   {"gib", GIB},
                                   {0}},
};

const struct quantity_kind quantity_duration = {
    "a duration",
    "write a number and a unit as in 5s: ms, s, m or h",
    (const struct quantity_unit[]){{"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {0}},
};

const struct quantity_kind quantity_percentage = {
    "a percentage",
    "write a number and a percent sign, such as 80%",
    (const struct quantity_unit[]){{"%", QUANTITY_WHOLE / 100}, {0}},
};

static bool is_digit(char c) {
    return isdigit((unsigned char)c) != 0;
}

static int64_t clamp(int64_t value) {
    return value > QUANTITY_MAX ? QUANTITY_MAX + 1 : value;
}

static int64_t scale_of(const struct quantity_kind *kind, const char *name) {
    for (const struct quantity_unit *unit = kind->units; unit->name != NULL; unit++) {
        if (strcasecmp(unit->name, name) == 0)
            return unit->scale;
    }
    return 0;
}

int64_t quantity_parse(const struct quantity_kind *kind, const char *text) {
    if (!is_digit(*text))
        return -1;

    int64_t whole = 0;
    for (; is_digit(*text) || (*text == '_' && is_digit(text[1])); text++) {
        if (*text != '_')
            whole = clamp(whole * 10 + (*text - '0'));
    }

    int64_t numerator = 0;
    int64_t denominator = 1;
    if (*text == '.' && is_digit(text[1])) {
        for (text++; is_digit(*text) && denominator < FINEST_FRACTION; text++) {
            numerator = numerator * 10 + (*text - '0');
            denominator *= 10;
        }
    }

    int64_t scale = scale_of(kind, text + strspn(text, " \t"));
    /* A point needs a larger unit to divide: "5.000" is five to some and five thousand to others.
     */
    if (scale == 0 || (scale == 1 && denominator > 1))
        return -1;
    if (whole > QUANTITY_MAX / scale)
        return QUANTITY_MAX + 1;
    return clamp(whole * scale + numerator * scale / denominator);
}
