/* The report as one JSON object. Rows are printed one at a time, so a long list costs no more. */
#include "tools/report_parts.h"

#include <jansson.h>
#include <stdlib.h>

/* Jansson escapes every control character but this one. */
static int write_escaping_delete(const char *text, size_t len, void *out) {
    for (size_t i = 0; i < len; i++) {
        if (text[i] == '\x7f')
            fputs("\\u007F", out);
        else
            fputc(text[i], out);
    }
    return 0;
}

/* Printable ASCII alone, so that no name acts on a terminal. */
static void write_and_release(json_t *value, size_t flags, FILE *out) {
    json_dump_callback(value, write_escaping_delete, out, JSON_ENSURE_ASCII | flags);
    json_decref(value);
}

/* JSON holds only Unicode. Any other name is escaped, and its bytes go in a second member. */
static json_t *object_named(const char *member, const char *bytes_member, struct span name) {
    json_t *object = json_pack("{s:s%}", member, name.data, name.len);
    if (object)
        return object;
    char *text = name_as_text(name);
    char *base64 = name_as_base64(name);
    object = json_pack("{s:s, s:s}", member, text, bytes_member, base64);
    free(text);
    free(base64);
    return object;
}

static void set_number(json_t *object, const char *member, int64_t number) {
    json_object_set_new(object, member,
                        number == REPORT_UNKNOWN ? json_null() : json_integer(number));
}

static json_t *key_object(const struct listed_key *listed) {
    const struct report_key *key = &listed->key;
    json_t *object = object_named("key", "key_base64", key->name);
    if (listed->cut)
        json_object_set_new(object, "key_is_cut", json_true());
    set_number(object, "database", key->database);
    json_object_set_new(object, "type", json_string(listed->type));
    json_object_set_new(object, "encoding", json_string(listed->encoding));
    set_number(object, "memory_bytes", key->memory);
    set_number(object, strcmp(listed->type, "string") == 0 ? "value_bytes" : "elements",
               key->elements);
    set_number(object, "largest_element_bytes", key->largest_element);
    set_number(object, "expires_at_unix_ms",
               key->expires_at > 0 ? key->expires_at : REPORT_UNKNOWN);
    return object;
}

static json_t *prefix_object(const struct prefix_total *total) {
    json_t *object = object_named("prefix", "prefix_base64", total->row.name);
    set_number(object, "keys", total->keys);
    set_number(object, "memory_bytes", total->row.memory);
    set_number(object, "biggest_key_memory_bytes", total->biggest);
    return object;
}

static json_t *summary_object(const struct report *report) {
    json_t *object = object_named("source", "source_base64", span_of(report->options.source));
    set_number(object, "total_keys", report->keys);
    set_number(object, "total_memory_bytes", report->memory);
    json_object_set_new(object, "memory_is_estimated", json_boolean(report->options.estimated));
    set_number(object, "prefix_error_bytes", report->prefixes.most_forgotten);
    return object;
}

static void write_row(json_t *row, bool first, FILE *out) {
    fputs(first ? "\n  " : ",\n  ", out);
    write_and_release(row, 0, out);
}

void report_write_json(const struct report *report, FILE *out) {
    fputc('{', out);
    write_and_release(summary_object(report), JSON_EMBED, out);
    fputs(",\n \"keys\": [", out);
    for (size_t i = 0; i < report->listed_count; i++)
        write_row(key_object(report->listed[i]), i == 0, out);
    fputs("],\n \"prefixes\": [", out);
    size_t shown = 0;
    for (const struct prefix_total *total = NULL;
         (total = report_next_prefix(report, total, &shown));)
        write_row(prefix_object(total), shown == 1, out);
    fputs("]}\n", out);
}
