/* Figures as a RESP2 or RESP3 reply. */
#include "figures.h"

#include <stdio.h>

static void write_object(struct text *out, int protocol, json_t *object) {
    const char *name = NULL;
    json_t *value = NULL;
    int64_t count = 0;
    json_object_foreach(object, name, value) count += !json_is_null(value);
    write_map(out, protocol, count);
    json_object_foreach(object, name, value) {
        if (json_is_null(value))
            continue;
        write_word(out, name);
        write_figures(out, protocol, value);
    }
}

static void write_real(struct text *out, int protocol, double number) {
    char digits[32];
    (void)snprintf(digits, sizeof digits, "%.15g", number);
    if (protocol == 3)
        text_printf(out, ",%s\r\n", digits);
    else
        write_word(out, digits);
}

void write_figures(struct text *out, int protocol, json_t *figures) {
    if (json_is_object(figures)) {
        write_object(out, protocol, figures);
    } else if (json_is_array(figures)) {
        write_header(out, '*', (int64_t)json_array_size(figures));
        for (size_t i = 0; i < json_array_size(figures); i++)
            write_figures(out, protocol, json_array_get(figures, i));
    } else if (json_is_string(figures)) {
        write_bulk(out, (struct span){json_string_value(figures), json_string_length(figures)});
    } else if (json_is_real(figures)) {
        write_real(out, protocol, json_real_value(figures));
    } else if (json_is_boolean(figures) && protocol == 3) {
        text_append(out, json_is_true(figures) ? SPAN("#t\r\n") : SPAN("#f\r\n"));
    } else {
        write_header(out, ':', json_is_true(figures) ? 1 : json_integer_value(figures));
    }
}
