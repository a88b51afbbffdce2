#include "support/reply.h"

#include "support/bytes.h"

#include <stdlib.h>
#include <string.h>

struct header {
    size_t line_length;
    size_t body_length; /* Of a string, with its CRLF. */
    size_t children;
    bool nil;
};

static bool is_aggregate(char type) {
    return strchr("*%~>|", type) != NULL;
}

/* Returns false if the line is not yet whole. */
static bool read_header(const char *data, size_t length, struct header *header) {
    const char *end = length ? memmem(data, length, "\r\n", 2) : NULL;
    if (!end)
        return false;
    char type = data[0];
    REQUIRE(type && strchr("+-:$*_,#(=!%~>|", type), "not RESP: %.*s", (int)(end - data), data);
    *header = (struct header){.line_length = (size_t)(end - data) + 2, .nil = type == '_'};
    if (!is_aggregate(type) && !strchr("$=!", type))
        return true;
    long long number = strtoll(data + 1, NULL, 10);
    if (number < 0)
        header->nil = true;
    else if (!is_aggregate(type))
        header->body_length = (size_t)number + 2;
    else
        header->children = (size_t)number * (strchr("%|", type) ? 2 : 1) + (type == '|');
    return true;
}

size_t reply_measure(const char *data, size_t length) {
    size_t used = 0;
    for (size_t missing = 1; missing > 0; missing--) {
        struct header header;
        if (used >= length || !read_header(data + used, length - used, &header))
            return 0;
        used += header.line_length + header.body_length;
        missing += header.children;
    }
    return used <= length ? used : 0;
}

static void decode_text(struct reply *reply, const struct header *header) {
    struct bytes content = {0};
    if (header->body_length) {
        const char *body = reply->raw + header->line_length;
        REQUIRE(!memcmp(body + header->body_length - 2, "\r\n", 2), "a string lacks its CRLF");
        bytes_add(&content, body, header->body_length - 2);
    } else {
        bool empty = header->nil || is_aggregate(reply->type);
        bytes_add(&content, reply->raw + 1, empty ? 0 : header->line_length - 3);
    }
    reply->text = content.data;
    reply->length = content.length;
    reply->integer = strtoll(content.data, NULL, 10);
}

// NOLINTBEGIN(misc-no-recursion): replies nest.
static void decode(struct reply *reply, const char *data, size_t length) {
    struct header header;
    REQUIRE(read_header(data, length, &header), "the reply is cut short");
    *reply = (struct reply){.type = data[0], .nil = header.nil, .raw = data};
    reply->raw_length = header.line_length + header.body_length;
    decode_text(reply, &header);
    if (!header.children)
        return;
    reply->items = calloc(header.children, sizeof *reply->items);
    REQUIRE(reply->items, "out of memory");
    for (; reply->count < header.children; reply->count++) {
        struct reply *item = &reply->items[reply->count];
        decode(item, data + reply->raw_length, length - reply->raw_length);
        reply->raw_length += item->raw_length;
    }
}

static void free_contents(struct reply *reply) {
    for (size_t i = 0; i < reply->count; i++)
        free_contents(&reply->items[i]);
    free(reply->items);
    free(reply->text);
    free(reply->shown);
}

static void show(struct bytes *out, const struct reply *reply) {
    if (reply->nil) {
        bytes_printf(out, "(nil)");
        return;
    }
    if (reply->type != '$' && reply->type != '*')
        bytes_add(out, &reply->type, 1);
    if (!is_aggregate(reply->type)) {
        bytes_add(out, reply->text, reply->length);
        return;
    }
    bytes_add(out, "[", 1);
    for (size_t i = 0; i < reply->count; i++) {
        bytes_add(out, " ", i > 0);
        show(out, &reply->items[i]);
    }
    bytes_add(out, "]", 1);
}
// NOLINTEND(misc-no-recursion)

struct reply *reply_decode(const char *data, size_t length) {
    struct reply *reply = malloc(sizeof *reply + length);
    REQUIRE(reply, "out of memory");
    decode(reply, memcpy(reply + 1, data, length), length);
    return reply;
}

void reply_free(struct reply *reply) {
    if (reply)
        free_contents(reply);
    free(reply);
}

const char *reply_show(struct reply *reply) {
    if (!reply->shown) {
        struct bytes out = {0};
        show(&out, reply);
        for (size_t i = 0; i < out.length; i++)
            if (!out.data[i])
                out.data[i] = '?'; /* A NUL would hide what follows it from a comparison. */
        reply->shown = out.data;
    }
    return reply->shown;
}

bool reply_is(struct reply *reply, const char *pattern) {
    const char *subject = reply_show(reply);
    const char *after_star = NULL;
    const char *retry_from = NULL;
    while (*subject) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry_from = subject;
        } else if (*pattern == *subject) {
            pattern++;
            subject++;
        } else if (after_star) {
            pattern = after_star;
            subject = ++retry_from;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

struct reply *reply_get(struct reply *map, const char *name) {
    for (size_t i = 0; i + 1 < map->count; i += 2)
        if (!strcmp(map->items[i].text, name))
            return &map->items[i + 1];
    return NULL;
}
