#include "keycap/buffer.h"
#include "keycap/memory.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

bool span_equals(struct span a, struct span b) {
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

bool span_is(struct span span, const char *word) {
    size_t len = strlen(word);
    return span.len >= len && strncasecmp(span.data, word, len) == 0 &&
           (span.len == len || span.data[len] == '\0');
}

bool span_to_integer(struct span span, int64_t *value) {
    bool negative = span.len > 0 && span.data[0] == '-';
    size_t digits = span.len - negative;
    if (digits == 0 || digits > 19 || (span.data[negative] == '0' && span.len > 1))
        return false;
    uint64_t magnitude = 0;
    for (size_t i = negative; i < span.len; i++) {
        unsigned digit = (unsigned char)span.data[i] - (unsigned)'0';
        if (digit > 9)
            return false;
        magnitude = magnitude * 10 + digit;
    }
    if (magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *value = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

bool span_to_double(struct span span, double *value) {
    char buffer[64];
    if (span.len == 0 || isspace((unsigned char)span.data[0]))
        return false;
    char *text = span.len < sizeof buffer ? memcpy(buffer, span.data, span.len)
                                          : mem_copy(span.data, span.len);
    text[span.len] = '\0';
    char *end = NULL;
    errno = 0;
    *value = strtod(text, &end);
    bool is_out_of_range = errno == ERANGE && (isinf(*value) || *value == 0);
    bool valid = end == text + span.len && !isnan(*value) && !is_out_of_range;
    if (text != buffer)
        free(text);
    return valid;
}

struct span span_take_line(struct span *text) {
    const char *newline = memchr(text->data, '\n', text->len);
    struct span line = {text->data, newline ? (size_t)(newline + 1 - text->data) : text->len};
    *text = span_from(*text, line.len);
    return line;
}
