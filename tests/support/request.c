/* Turns the commands that tests write into RESP. */
#include "support/conn.h"

#include <stdlib.h>
#include <string.h>

static void add_bulk(struct bytes *out, const char *data, size_t length) {
    bytes_printf(out, "$%zu\r\n", length);
    bytes_add(out, data, length);
    bytes_add(out, "\r\n", 2);
}

/* `cursor` is just past the backslash. Returns what follows the escape. */
static const char *read_escape(struct bytes *word, const char *cursor) {
    if (*cursor == 'x') {
        char byte = (char)strtol((char[]){cursor[1], cursor[2], '\0'}, NULL, 16);
        bytes_add(word, &byte, 1);
        return cursor + 3;
    }
    if (*cursor == 'r' || *cursor == 'n')
        bytes_add(word, *cursor == 'r' ? "\r" : "\n", 1);
    else
        bytes_add(word, cursor, 1);
    return cursor + 1;
}

static const char *read_word(struct bytes *word, const char *cursor) {
    const char *stops = " ";
    if (*cursor == '\'' || *cursor == '"')
        stops = *cursor++ == '"' ? "\"\\" : "'";
    for (;;) {
        size_t length = strcspn(cursor, stops);
        bytes_add(word, cursor, length);
        cursor += length;
        if (*cursor != '\\')
            break;
        cursor = read_escape(word, cursor + 1);
    }
    REQUIRE(*cursor || stops[0] == ' ', "a quote is not closed: %.200s", word->data);
    return *cursor ? cursor + 1 : cursor;
}

void encode_command(struct bytes *out, const char *command) {
    struct bytes body = {0};
    struct bytes word = {0};
    size_t count = 0;
    for (; *(command += strspn(command, " ")); count++) {
        word.length = 0;
        command = read_word(&word, command);
        add_bulk(&body, word.data, word.length);
    }
    REQUIRE(count > 0, "an empty command");
    bytes_printf(out, "*%zu\r\n", count);
    bytes_add(out, body.data, body.length);
    bytes_free(&body);
    bytes_free(&word);
}

void queue_argv(struct conn *conn, size_t count, const char *const words[],
                const size_t lengths[]) {
    bytes_printf(&conn->output, "*%zu\r\n", count);
    for (size_t i = 0; i < count; i++)
        add_bulk(&conn->output, words[i], lengths[i]);
}

__attribute__((format(printf, 2, 0))) static void vqueue(struct conn *conn, const char *format,
                                                         va_list arguments) {
    struct bytes command = {0};
    bytes_vprintf(&command, format, arguments);
    encode_command(&conn->output, command.data);
    bytes_free(&command);
}

void queue(struct conn *conn, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vqueue(conn, format, arguments);
    va_end(arguments);
}

void post(struct conn *conn, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vqueue(conn, format, arguments);
    va_end(arguments);
    conn_flush(conn);
}

struct reply *call(struct conn *conn, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vqueue(conn, format, arguments);
    va_end(arguments);
    return receive(conn);
}

const char *info_text(struct conn *conn, const char *section, const char *field) {
    const char *info = call(conn, "INFO %s", section)->text;
    const char *line = strstr(info, text("\n%s:", field));
    REQUIRE(line, "INFO %s has no %s: %s", section, field, info);
    const char *value = strchr(line, ':') + 1;
    return text("%.*s", (int)strcspn(value, "\r\n"), value);
}

long long info_number(struct conn *conn, const char *section, const char *field) {
    return strtoll(info_text(conn, section, field), NULL, 10);
}
