/* The biggest keys in the columns of redis-rdb-tools' memory report. */
#include "tools/report_parts.h"

#include <inttypes.h>
#include <stdlib.h>

static void write_name(const struct listed_key *listed, FILE *out) {
    char *text = name_as_text(listed->key.name);
    /* Some spreadsheets split at a semicolon. */
    const char *quotes = strpbrk(text, ",;\"") ? "\"" : "";
    fputs(quotes, out);
    for (const char *at = text; *at; at++) {
        if (*at == '"')
            fputc('"', out);
        fputc(*at, out);
    }
    fprintf(out, "%s%s,", listed->cut ? "\\..." : "", quotes);
    free(text);
}

static void write_number(int64_t number, FILE *out) {
    if (number != REPORT_UNKNOWN)
        fprintf(out, "%" PRId64, number);
    fputc(',', out);
}

void report_write_csv(const struct report *report, FILE *out) {
    fputs("database,type,key,size_in_bytes,encoding,num_elements,len_largest_element,expiry\n",
          out);
    for (size_t i = 0; i < report->listed_count; i++) {
        const struct listed_key *listed = report->listed[i];
        const struct report_key *key = &listed->key;
        fprintf(out, "%" PRId64 ",%s,", key->database, listed->type);
        write_name(listed, out);
        fprintf(out, "%" PRId64 ",%s,", key->memory, listed->encoding);
        write_number(key->elements, out);
        write_number(key->largest_element, out);
        fprintf(out, "%s\n", key->expires_at > 0 ? figure_time(key->expires_at).text : "");
    }
}
