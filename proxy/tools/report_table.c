/* The report for a terminal. Names come last, so that a long one spoils no column. */
#include "keycap/log.h"
#include "tools/report_parts.h"

#define KEY_ROW "%10s  %-9s  %-10s  %20s  %15s  %-20s  %2s  %s\n"
#define PREFIX_ROW "%10s  %6s  %13s  %11s  %s\n"

static struct figure length_of(const struct listed_key *listed) {
    static const struct {
        const char *type;
        const char *one;
        const char *many;
    } units[] = {
        {"hash", "field", "fields"},    {"set", "member", "members"}, {"zset", "member", "members"},
        {"stream", "entry", "entries"}, {"string", "byte", "bytes"},  {NULL, "element", "elements"},
    };
    int64_t elements = listed->key.elements;
    struct figure figure = {"-"};
    size_t i = 0;
    while (units[i].type && strcmp(units[i].type, listed->type) != 0)
        i++;
    if (elements >= 0)
        snprintf(figure.text, sizeof figure.text, "%.26s %s", figure_count(elements).text,
                 elements == 1 ? units[i].one : units[i].many);
    return figure;
}

static struct figure expiry_of(const struct report_key *key) {
    struct figure figure = {"-"};
    if (key->expires_at > 0)
        snprintf(figure.text, sizeof figure.text, "%.19sZ", figure_time(key->expires_at).text);
    return figure;
}

static void write_keys(const struct report *report, FILE *out) {
    fputs("\nBiggest keys\n", out);
    fprintf(out, KEY_ROW, "MEMORY", "TYPE", "ENCODING", "LENGTH", "LARGEST ELEMENT", "EXPIRES",
            "DB", "KEY");
    for (size_t i = 0; i < report->listed_count; i++) {
        const struct listed_key *listed = report->listed[i];
        const struct report_key *key = &listed->key;
        fprintf(out, KEY_ROW, figure_bytes(key->memory).text, listed->type, listed->encoding,
                length_of(listed).text,
                key->largest_element < 0 ? "-" : figure_bytes(key->largest_element).text,
                expiry_of(key).text, figure_count(key->database).text, quote(key->name).text);
    }
}

static void write_prefix(const struct report *report, const struct prefix_total *total,
                         const char *name, FILE *out) {
    char share[16];
    snprintf(share, sizeof share, "%.1f%%",
             report->memory ? 100.0 * (double)total->row.memory / (double)report->memory : 0);
    fprintf(out, PREFIX_ROW, figure_bytes(total->row.memory).text, share,
            figure_count(total->keys).text,
            total->biggest ? figure_bytes(total->biggest).text : "-", name);
}

static void write_prefixes(const struct report *report, FILE *out) {
    fputs("\nBiggest prefixes\n", out);
    fprintf(out, PREFIX_ROW, "MEMORY", "SHARE", "KEYS", "BIGGEST KEY", "PREFIX");
    struct prefix_total rest = {.row.memory = report->memory, .keys = report->keys};
    size_t shown = 0;
    for (const struct prefix_total *total = NULL;
         (total = report_next_prefix(report, total, &shown));) {
        write_prefix(report, total, total->row.name.len ? quote(total->row.name).text : "(none)",
                     out);
        rest.row.memory -= total->row.memory;
        rest.keys -= total->keys;
    }
    if (rest.keys > 0)
        write_prefix(report, &rest, "(all others)", out);
    if (report->prefixes.overflowed)
        fprintf(out, "There were too many prefixes to track. Each may be short by up to %s.\n",
                figure_bytes(report->prefixes.most_forgotten).text);
}

void report_write_table(const struct report *report, FILE *out) {
    fprintf(out, "%s: %s %s in %s%s of Redis memory\n", quote(span_of(report->options.source)).text,
            figure_count(report->keys).text, report->keys == 1 ? "key" : "keys",
            report->options.estimated ? "about " : "", figure_bytes(report->memory).text);
    if (report->memory == 0)
        return;
    write_keys(report, out);
    write_prefixes(report, out);
    fprintf(out,
            "\nMEMORY and BIGGEST KEY are Redis memory, %s MEMORY USAGE.\n"
            "A string's LENGTH and LARGEST ELEMENT are value bytes.\n",
            report->options.estimated ? "an estimate of" : "from");
}
