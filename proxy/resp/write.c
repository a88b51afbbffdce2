#include "keycap/resp.h"

#include <stdarg.h>
#include <stdio.h>

/* Writes backwards from `end`, and returns the first character. */
static char *format_number(char *end, int64_t number) {
    uint64_t magnitude = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    do {
        *--end = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude > 0);
    if (number < 0)
        *--end = '-';
    return end;
}

struct span digits_span(struct digits *digits, int64_t number) {
    char *end = digits->text + sizeof digits->text;
    char *start = format_number(end, number);
    return (struct span){start, (size_t)(end - start)};
}

void write_header(struct text *out, char type, int64_t number) {
    char line[32];
    char *end = line + sizeof line;
    end[-2] = '\r';
    end[-1] = '\n';
    char *start = format_number(end - 2, number);
    *--start = type;
    text_append(out, (struct span){start, (size_t)(end - start)});
}

void write_bulk(struct text *out, struct span bytes) {
    write_header(out, '$', (int64_t)bytes.len);
    text_append(out, bytes);
    text_append(out, SPAN("\r\n"));
}

void write_word(struct text *out, const char *word) {
    write_bulk(out, span_of(word));
}

void write_number(struct text *out, int64_t number) {
    write_bulk(out, DIGITS(number));
}

void write_command(struct text *out, size_t argc, const struct span *argv) {
    write_header(out, '*', (int64_t)argc);
    for (size_t i = 0; i < argc; i++)
        write_bulk(out, argv[i]);
}

void write_nil(struct text *out, int protocol) {
    text_append(out, protocol == 3 ? SPAN("_\r\n") : SPAN("$-1\r\n"));
}

void write_nil_array(struct text *out, int protocol) {
    text_append(out, protocol == 3 ? SPAN("_\r\n") : SPAN("*-1\r\n"));
}

void write_map(struct text *out, int protocol, int64_t pairs) {
    write_header(out, protocol == 3 ? '%' : '*', protocol == 3 ? pairs : pairs * 2);
}

void write_verbatim(struct text *out, int protocol, struct span bytes) {
    struct span format = protocol == 3 ? SPAN("txt:") : SPAN("");
    write_header(out, protocol == 3 ? '=' : '$', (int64_t)(format.len + bytes.len));
    text_append(out, format);
    text_append(out, bytes);
    text_append(out, SPAN("\r\n"));
}

void write_with_number(struct text *out, struct span reply, const char *name, int64_t number) {
    struct span value = reply_find(reply, name);
    size_t before = value.len > 0 ? (size_t)(value.data - reply.data) : reply.len;
    text_append(out, (struct span){reply.data, before});
    if (value.len > 0)
        write_header(out, ':', number);
    text_append(out, span_from(reply, before + value.len));
}

void write_error(struct text *out, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    for (char *at = message; (at = strpbrk(at, "\r\n"));)
        *at = ' ';
    text_printf(out, "-%s\r\n", message);
}
