/* Splits a typed line into arguments, with the quoting that Redis understands. */
#include "inline.h"

#include "keycap/resp.h"

#include <ctype.h>

static int hex_value(char digit) {
    return digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10;
}

/* Reads one byte inside quotes, and returns how many characters spelled it. */
static size_t read_quoted(struct span rest, char quote, char *byte) {
    static const char letters[] = "nrtba";
    static const char controls[] = "\n\r\t\b\a";
    const char *at = rest.data;
    *byte = at[0];
    if (at[0] != '\\' || rest.len < 2 || (quote == '\'' && at[1] != '\''))
        return 1;
    if (at[1] == 'x' && rest.len >= 4 && isxdigit((unsigned char)at[2]) &&
        isxdigit((unsigned char)at[3])) {
        *byte = (char)(hex_value(at[2]) * 16 + hex_value(at[3]));
        return 4;
    }
    const char *letter = strchr(letters, at[1]);
    *byte = *(letter ? &controls[letter - letters] : &at[1]);
    return 2;
}

static bool read_word(struct span *rest, struct text *word) {
    char quote = 0;
    while (rest->len > 0) {
        char byte = rest->data[0];
        size_t used = 1;
        if (!quote && strchr(" \t\r\n", byte))
            return true;
        if (quote && byte == quote) {
            *rest = span_from(*rest, 1);
            return rest->len == 0 || isspace((unsigned char)rest->data[0]);
        }
        if (!quote && (byte == '"' || byte == '\'')) {
            quote = byte;
        } else {
            if (quote)
                used = read_quoted(*rest, quote, &byte);
            text_append(word, (struct span){&byte, 1});
        }
        *rest = span_from(*rest, used);
    }
    return !quote;
}

int64_t inline_to_request(struct span line, struct text *out) {
    struct text arguments = {0};
    int64_t argc = 0;
    line.len = strnlen(line.data, line.len);
    if (line.len > 0 && line.data[line.len - 1] == '\r')
        line.len--;
    while (line.len > 0 && argc >= 0) {
        if (isspace((unsigned char)line.data[0])) {
            line = span_from(line, 1);
            continue;
        }
        struct text word = {0};
        argc = read_word(&line, &word) ? argc + 1 : -1;
        write_bulk(&arguments, text_slice(&word).bytes);
        text_release(&word);
    }
    write_header(out, '*', argc);
    text_append(out, text_slice(&arguments).bytes);
    text_release(&arguments);
    return argc;
}
