/* Collects a report. */
#include "keycap/memory.h"
#include "tools/report_parts.h"

#include <ctype.h>
#include <stdlib.h>

enum { PREFIX_MAX = 256, PREFIX_ROOM = 2 * 1024 * 1024 };

struct report *report_new(const struct report_options *options) {
    struct report *report = mem_zalloc(sizeof *report);
    report->options = *options;
    report->options.depth = options->depth ? options->depth : 1;
    report->prefixes = (struct tally){.row_size = sizeof(struct prefix_total), .room = PREFIX_ROOM};
    report->memory_to_beat = -1;
    return report;
}

static void shorten_list(struct report *report, size_t count) {
    while (report->listed_count > count)
        free(report->listed[--report->listed_count]);
}

void report_free(struct report *report) {
    shorten_list(report, 0);
    free(report->listed);
    tally_clear(&report->prefixes);
    free(report);
}

static struct span prefix_of(struct span name, unsigned depth) {
    size_t limit = name.len < PREFIX_MAX ? name.len : PREFIX_MAX;
    struct span prefix = {name.data, 0};
    for (; depth > 0; depth--) {
        const char *colon = memchr(name.data + prefix.len, ':', limit - prefix.len);
        if (!colon)
            break;
        prefix.len = (size_t)(colon + 1 - name.data);
    }
    return prefix;
}

static struct prefix_total *add_memory(struct report *report, struct span name, int64_t memory) {
    report->memory += memory;
    return tally_add(&report->prefixes, prefix_of(name, report->options.depth), memory);
}

void report_count(struct report *report, struct span name, int64_t memory) {
    struct prefix_total *total = add_memory(report, name, memory);
    total->biggest = max_i64(total->biggest, memory);
    total->keys++;
    report->keys++;
}

void report_count_piece(struct report *report, struct span name, int64_t memory) {
    add_memory(report, name, memory);
}

static int by_name(const void *one, const void *other) {
    const struct report_key *a = &(*(struct listed_key *const *)one)->key;
    const struct report_key *b = &(*(struct listed_key *const *)other)->key;
    if (a->database != b->database)
        return a->database < b->database ? -1 : 1;
    return compare_names(a->name, b->name);
}

static int bigger_first(const void *one, const void *other) {
    int64_t a = (*(struct listed_key *const *)one)->key.memory;
    int64_t b = (*(struct listed_key *const *)other)->key.memory;
    return a != b ? (a < b) - (a > b) : by_name(one, other);
}

static int by_name_then_size(const void *one, const void *other) {
    int order = by_name(one, other);
    return order ? order : bigger_first(one, other);
}

/* Names that are cut may differ further on, so they never count as the same. */
static void drop_repeats(struct report *report) {
    struct listed_key **listed = report->listed;
    qsort(listed, report->listed_count, sizeof *listed, by_name_then_size);
    size_t kept = 1;
    for (size_t i = 1; i < report->listed_count; i++) {
        if (listed[i]->cut || listed[kept - 1]->cut || by_name(&listed[i], &listed[kept - 1]))
            listed[kept++] = listed[i];
        else
            free(listed[i]);
    }
    report->listed_count = kept;
}

static void keep_biggest(struct report *report) {
    if (report->listed_count == 0)
        return;
    drop_repeats(report);
    qsort(report->listed, report->listed_count, sizeof *report->listed, bigger_first);
    shorten_list(report, report->options.top);
    if (report->listed_count == report->options.top)
        report->memory_to_beat = report->listed[report->listed_count - 1]->key.memory;
}

bool report_wants(const struct report *report, int64_t memory) {
    return memory > report->memory_to_beat;
}

/* A module names its own type, so even that is not trusted to be text. */
static struct span copy_word(char word[REPORT_WORD_SIZE], struct span original) {
    size_t len = original.len < REPORT_WORD_SIZE ? original.len : REPORT_WORD_SIZE - 1;
    for (size_t i = 0; i < len; i++) {
        char c = original.data[i];
        word[i] = isalnum((unsigned char)c) || (i > 0 && c == '-') ? c : '_';
    }
    return (struct span){word, len};
}

static struct listed_key *copy_key(const struct report_key *key) {
    size_t len = key->name.len < REPORT_NAME_MAX ? key->name.len : REPORT_NAME_MAX;
    struct listed_key *copy = mem_zalloc(sizeof *copy + len);
    copy->key = *key;
    copy->key.name = (struct span){memcpy(copy->name, key->name.data, len), len};
    copy->key.type = copy_word(copy->type, key->type);
    copy->key.encoding = copy_word(copy->encoding, key->encoding);
    copy->cut = len < key->name.len;
    return copy;
}

void report_offer(struct report *report, const struct report_key *key) {
    /* A split key was counted in parts. */
    struct prefix_total *total = add_memory(report, key->name, 0);
    total->biggest = max_i64(total->biggest, key->memory);
    if (!report_wants(report, key->memory))
        return;
    if (report->listed_count == report->listed_capacity) {
        report->listed_capacity = report->listed_capacity * 2 + REPORT_DEFAULT_TOP;
        report->listed =
            mem_resize(report->listed, report->listed_capacity * sizeof *report->listed);
    }
    report->listed[report->listed_count++] = copy_key(key);
    if (report->listed_count / 2 >= report->options.top)
        keep_biggest(report);
}

const struct prefix_total *report_next_prefix(const struct report *report,
                                              const struct prefix_total *previous, size_t *shown) {
    if ((*shown)++ == report->options.top)
        return NULL;
    return previous ? previous->row.hh.next : (const void *)report->prefixes.rows;
}

bool report_write(struct report *report, FILE *out) {
    static void (*const writers[])(const struct report *, FILE *) = {
        [REPORT_TABLE] = report_write_table,
        [REPORT_JSON] = report_write_json,
        [REPORT_CSV] = report_write_csv,
    };
    keep_biggest(report);
    tally_sort(&report->prefixes);
    (report->options.suggest ? report_write_rules : writers[report->options.format])(report, out);
    return fflush(out) == 0 && !ferror(out);
}
