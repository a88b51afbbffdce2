/* The bit commands. Their answers are worked out here, from the bytes that a step returns. */
#include "plan.h"

#include <inttypes.h>

#define BIT_OFFSETS (INT64_C(1) << 32)

enum { LUA_BITS = 52 };

static const char *const content[] = {"GET", NULL};

struct field {
    const char *verb; /* NULL after the last */
    const char *overflow;
    int64_t offset;
    int64_t value;
    int64_t width;
    bool is_signed;
};

static bool is_bitfield(const struct statement *statement) {
    return statement->command->name[0] == 'b';
}

static bool read_offset(struct span word, int64_t width, int64_t *offset) {
    bool is_index = width > 0 && span_starts(word, "#");
    if (!plan_integer(span_from(word, is_index), offset) || *offset < 0)
        return false;
    *offset *= is_index ? width : 1;
    return *offset < BIT_OFFSETS;
}

static const char *one_of(struct span word, const char *const *names) {
    while (*names && !span_is(word, *names))
        names++;
    return *names;
}

/* `*at` starts as 2, and `*field` zeroed. GETBIT and SETBIT have one field. */
static bool next_field(const struct statement *statement, size_t *at, struct field *field) {
    static const char *const verbs[] = {"GET", "SET", "INCRBY", NULL};
    static const char *const overflows[] = {"WRAP", "SAT", "FAIL", NULL};
    const struct span *argv = statement->argv;
    *field = (struct field){.overflow = field->overflow ? field->overflow : "WRAP", .width = 1};
    for (; *at + 1 < statement->argc && is_bitfield(statement) && span_is(argv[*at], "overflow");
         *at += 2) {
        field->overflow = one_of(argv[*at + 1], overflows);
        if (!field->overflow)
            return false;
    }
    if (*at == statement->argc)
        return true;
    if (!is_bitfield(statement)) {
        *at = statement->argc;
        field->verb = verbs[statement->argc == 4];
        return read_offset(argv[2], 0, &field->offset) &&
               (statement->argc == 3 ||
                (span_to_integer(argv[3], &field->value) && (field->value & ~1) == 0));
    }
    const struct span *words = &argv[*at];
    field->verb = one_of(words[0], verbs);
    *at += field->verb == verbs[0] ? 3 : 4;
    if (!field->verb || *at > statement->argc)
        return false;
    field->is_signed = span_starts(words[1], "i");
    return (field->is_signed || span_starts(words[1], "u")) &&
           span_to_integer(span_from(words[1], 1), &field->width) && field->width >= 1 &&
           field->width <= 63 + field->is_signed &&
           read_offset(words[2], field->width, &field->offset) &&
           (field->verb == verbs[0] || span_to_integer(words[3], &field->value));
}

static int64_t last_byte(const struct field *field) {
    return (field->offset + field->width - 1) / 8;
}

static void write_field(const struct field *field, struct step *step) {
    int64_t first = field->offset / 8;
    int64_t len = last_byte(field) - first + 1;
    if (!step->reach) {
        text_printf(&step->settings, "[%" PRId64 ",%" PRId64 "]", first, last_byte(field));
        return;
    }
    text_printf(&step->settings,
                "[%" PRId64 ",%" PRId64 ",\"OVERFLOW\",\"%s\",\"%s\",\"%c%" PRId64 "\",%" PRId64
                ",\"%" PRId64 "\"]",
                first, len, field->overflow, field->verb, field->is_signed ? 'i' : 'u',
                field->width, field->offset % 8, field->value);
    text_printf(&step->thaws, ",[%" PRId64 ",%" PRId64 "]", first, len);
}

bool plan_bitfield(const struct statement *statement, struct step *step) {
    struct field field = {0};
    for (size_t at = 2; at < statement->argc;) {
        if (!next_field(statement, &at, &field))
            return false;
        if (field.verb && field.verb[0] != 'G')
            step->reach = max_i64(step->reach, last_byte(&field) + 1);
        step->flags |= field.width > LUA_BITS ? STEP_NEVER_NATIVE : 0;
    }
    if (step->reach && !(step->flags & STEP_WRITES))
        return false;
    step->product = PRODUCT_BIT_FIELDS;
    step_set_json(step, step->reach ? "fields" : "windows", "[");
    field = (struct field){0};
    for (size_t at = 2, count = 0; next_field(statement, &at, &field) && field.verb; count++) {
        text_append(&step->settings, count > 0 ? SPAN(",") : SPAN(""));
        write_field(&field, step);
    }
    text_append(&step->settings, SPAN("]"));
    if (!step->reach) {
        step_fetches(step, content);
        return step_is(step, "strings", "read");
    }
    step->flags |= STEP_MAY_THAW;
    step_set(step, "reach", step->reach);
    return step_is(step, "strings", "bits");
}

static int64_t value_of(const struct field *field, struct span bytes) {
    uint64_t value = 0;
    for (int64_t bit = field->offset % 8; bit < field->offset % 8 + field->width; bit++) {
        unsigned byte = (size_t)bit / 8 < bytes.len ? (unsigned char)bytes.data[bit / 8] : 0;
        value = value << 1 | (byte >> (7 - bit % 8) & 1);
    }
    if (field->is_signed && field->width < 64 && value >> (field->width - 1))
        value |= UINT64_MAX << field->width;
    return (int64_t)value;
}

void bits_write_fields(const struct statement *statement, struct span windows, int protocol,
                       struct text *out) {
    struct field field = {0};
    int64_t count = 0;
    for (struct span rest = windows; rest.len > 0; count++)
        reply_take(&rest);
    if (is_bitfield(statement))
        write_header(out, '*', count);
    for (size_t at = 2; next_field(statement, &at, &field) && field.verb;) {
        struct span window = reply_take(&windows);
        if (reply_is_nil(window))
            write_nil(out, protocol);
        else
            write_header(out, ':', value_of(&field, reply_text(window)));
    }
}

struct ends {
    int64_t start;
    int64_t stop;
    int64_t unit; /* in a byte */
    int64_t bit;
    bool has_stop;
};

static bool read_ends(const struct statement *statement, struct ends *ends) {
    const struct span *argv = statement->argv;
    bool seeks = command_is(statement->command, "bitpos");
    size_t at = 2 + seeks;
    size_t count = statement->argc - at;
    *ends = (struct ends){.stop = -1, .unit = 1, .has_stop = count > 1};
    if (count == 3 && span_is(argv[at + 2], "bit"))
        ends->unit = 8;
    else if (count > 3 || (count == 3 && !span_is(argv[at + 2], "byte")))
        return false;
    if ((seeks && (!span_to_integer(argv[2], &ends->bit) || ends->bit & ~1)) ||
        (count > 0 && !plan_integer(argv[at], &ends->start)) ||
        (count > 1 && !plan_integer(argv[at + 1], &ends->stop)))
        return false;
    if (!seeks && ends->start < 0 && ends->stop < 0 && ends->start > ends->stop) {
        ends->start = 1;
        ends->stop = 0;
    }
    return true;
}

bool plan_bit_range(const struct statement *statement, struct step *step) {
    struct ends ends;
    if (!read_ends(statement, &ends))
        return false;
    bool seeks = command_is(statement->command, "bitpos");
    step->product = seeks ? PRODUCT_BIT_POSITION : PRODUCT_BIT_COUNT;
    /* Only some servers take these forms. */
    if (ends.unit == 8 || statement->argc == 5U + seeks || (!seeks && statement->argc == 3))
        step_set(step, "rehearses", 1);
    step_fetches(step, content);
    step_set(step, "unit", ends.unit);
    text_printf(&step->settings, ",\"windows\":[[%" PRId64 ",%" PRId64 "]]", ends.start, ends.stop);
    return step_is(step, "strings", "read");
}

struct bit_range bit_range_of(const struct statement *statement, int64_t size) {
    struct ends ends;
    read_ends(statement, &ends);
    size *= ends.unit;
    int64_t start = max_i64(ends.start < 0 ? ends.start + size : ends.start, 0);
    int64_t stop = min_i64(max_i64(ends.stop < 0 ? ends.stop + size : ends.stop, 0), size - 1);
    int64_t bits = 8 / ends.unit;
    return (struct bit_range){start * bits, (stop + 1) * bits - 1, (int)ends.bit, ends.has_stop};
}

/* The bits of a byte that lie within the range. */
static unsigned mask_at(const struct bit_range *range, int64_t offset) {
    unsigned mask = range->start <= range->stop ? 0xff : 0;
    if (offset == range->start / 8)
        mask &= 0xffU >> range->start % 8;
    if (offset == range->stop / 8)
        mask &= 0xff00U >> (range->stop % 8 + 1);
    return mask;
}

int64_t bits_count(const struct bit_range *range, int64_t offset, struct span bytes) {
    int64_t count = 0;
    for (size_t i = 0; i < bytes.len; i++) {
        uint64_t word = (unsigned char)bytes.data[i] & mask_at(range, offset + (int64_t)i);
        if (i > 0 && i + sizeof word < bytes.len) {
            memcpy(&word, bytes.data + i, sizeof word);
            i += sizeof word - 1;
        }
        count += __builtin_popcountll(word);
    }
    return count;
}

int64_t bits_find(const struct bit_range *range, int64_t offset, struct span bytes) {
    for (size_t i = 0; i < bytes.len; i++) {
        unsigned found = (unsigned char)bytes.data[i] ^ (range->bit ? 0 : 0xffU);
        found &= found ? mask_at(range, offset + (int64_t)i) : 0;
        if (found)
            return (offset + (int64_t)i) * 8 + __builtin_clz(found << 24);
    }
    return -1;
}
