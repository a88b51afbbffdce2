/* Redis hashes a script's whole text on every EVAL, so each is sent as short as it can be. */
#include "keycap/script.h"

#include "keycap/memory.h"

#include <ctype.h>

static bool is_name_character(char character) {
    return isalnum((unsigned char)character) || character == '_';
}

static const char *value_of(struct span name, const struct definition *definitions, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (span_equals(name, span_of(definitions[i].name)))
            return definitions[i].value;
    }
    return NULL;
}

static void append_token(struct text *out, struct span token, bool after_blank) {
    struct span so_far = text_slice(out).bytes;
    if (after_blank && so_far.len > 0 && token.len > 0 &&
        is_name_character(so_far.data[so_far.len - 1]) && is_name_character(token.data[0]))
        text_append(out, SPAN(" "));
    text_append(out, token);
}

static void append_line(struct text *out, struct span line, const struct definition *definitions,
                        size_t count) {
    bool after_blank = true;
    while (line.len > 0 && !span_starts(line, "--")) {
        struct span token = {line.data, 1};
        while (token.len < line.len && is_name_character(line.data[0]) &&
               is_name_character(line.data[token.len]))
            token.len++;
        const char *value = value_of(token, definitions, count);
        if (token.data[0] != ' ')
            append_token(out, value ? span_of(value) : token, after_blank);
        after_blank = token.data[0] == ' ';
        line = span_from(line, token.len);
    }
}

void script_write(struct text *out, const char *source, const struct definition *definitions,
                  size_t count) {
    int depth = 0;
    int skipping_from = 0;
    while (*source) {
        source += strspn(source, " \n");
        struct span line = {source, strcspn(source, "\n")};
        source += line.len;
        if (span_starts(line, "-- if ")) {
            depth++;
            if (!skipping_from && !value_of(span_from(line, strlen("-- if ")), definitions, count))
                skipping_from = depth;
        } else if (span_equals(line, SPAN("-- end"))) {
            skipping_from = skipping_from == depth ? 0 : skipping_from;
            depth--;
        } else if (!skipping_from) {
            append_line(out, line, definitions, count);
        }
    }
}

struct span reply_out_of_script(struct span reply) {
    /* Redis 6.2 puts the script's position before an error of its own. */
    const char *own =
        span_starts(reply, "-@user_script") ? memchr(reply.data + 1, '-', reply.len - 1) : NULL;
    return own ? span_from(reply, (size_t)(own - reply.data)) : reply;
}

bool reply_is_denial_in_script(struct span reply) {
    static const char *const signs[] = {"NOPERM", "The user executing the script", "ACL failure",
                                        "Unknown Redis command", "Unknown command"};
    for (size_t i = 0; span_starts(reply, "-") && i < COUNT_OF(signs); i++) {
        if (memmem(reply.data, reply.len, signs[i], strlen(signs[i])))
            return true;
    }
    return false;
}
