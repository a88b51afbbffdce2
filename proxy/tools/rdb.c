/* `keycap rdb FILE` */
#include "keycap/rdb.h"

#include "keycap/log.h"
#include "keycap/memory.h"
#include "tools/report_parts.h"
#include "tools/tools.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum { SPLIT_KEY_ROOM = 16 * 1024 * 1024 };

_Static_assert((int)RDB_UNKNOWN == (int)REPORT_UNKNOWN, "numbers pass from one to the other");
_Static_assert((int)RDB_NAME_MAX > (int)REPORT_NAME_MAX, "the report must see that a name is cut");

/* A head and its pieces lie anywhere in their database. The row's name is the generation, and then
 * the key's name. */
struct split_key {
    struct tally_row row;
    bool has_head;
    enum value_type type;
    int64_t elements;
    int64_t largest_element;
    int64_t expires_at;
};

struct survey {
    struct report *report;
    int64_t database;
    struct tally split_keys; /* of that database */
    struct text row_name;
    int64_t orphaned_memory;
};

static void offer_split_key(struct survey *survey, const struct split_key *split) {
    int64_t elements = split->has_head ? split->elements : REPORT_UNKNOWN;
    report_offer(
        survey->report,
        &(struct report_key){
            .database = survey->database,
            .name = span_from(split->row.name, GENERATION_LEN),
            .type = span_of(split->type == TYPE_UNKNOWN ? "unknown" : type_name(split->type)),
            .encoding = SPAN("split"),
            .memory = split->row.memory,
            .elements = elements,
            .largest_element = split->type <= TYPE_STRING ? elements : split->largest_element,
            .expires_at = split->expires_at,
        });
}

static void finish_database(struct survey *survey) {
    for (const struct tally_row *row = survey->split_keys.rows; row; row = row->hh.next) {
        const struct split_key *split = (const struct split_key *)row;
        /* After an overflow, a head that is missing may only have been forgotten. */
        if (split->has_head || survey->split_keys.overflowed)
            offer_split_key(survey, split);
        else
            survey->orphaned_memory += row->memory;
    }
    tally_clear(&survey->split_keys);
}

static struct split_key *add_to_split_key(struct survey *survey, struct span name,
                                          const struct generation *generation, int64_t memory) {
    text_restart(&survey->row_name);
    text_append(&survey->row_name, (struct span){generation->digits, GENERATION_LEN});
    text_append(&survey->row_name, name);
    return tally_add(&survey->split_keys, text_slice(&survey->row_name).bytes, memory);
}

static void add_head(struct survey *survey, const struct rdb_key *key) {
    struct split_key *split =
        add_to_split_key(survey, key->name, &key->head->generation, key->memory);
    split->has_head = true;
    split->type = key->head->type;
    split->elements = key->head->size;
    split->expires_at = key->expires_at;
}

static void add_piece(struct survey *survey, const struct rdb_key *key, const struct piece *piece) {
    report_count_piece(survey->report, piece->key, key->memory);
    struct split_key *split = add_to_split_key(survey, piece->key, &piece->generation, key->memory);
    /* Among a collection's pieces, the strings are its tables. */
    enum value_type type = type_named(span_of(key->type));
    if (type == TYPE_STRING)
        return;
    split->largest_element = max_i64(split->largest_element, key->largest_element);
    if (!split->has_head)
        split->type = type;
}

static void add_key(struct survey *survey, const struct rdb_key *key) {
    report_count(survey->report, key->name, key->memory);
    if (key->head && key->head->type != TYPE_OTHER)
        add_head(survey, key);
    else if (report_wants(survey->report, key->memory))
        report_offer(survey->report,
                     &(struct report_key){key->database, key->name, span_of(key->type),
                                          span_of(key->encoding), key->memory, key->elements,
                                          key->largest_element, key->expires_at});
}

static void visit(void *context, const struct rdb_key *key) {
    struct survey *survey = context;
    if (key->database != survey->database)
        finish_database(survey);
    survey->database = key->database;
    struct piece piece;
    if (key->name.len > strlen(PIECE_MARKER) + GENERATION_LEN && piece_read_name(key->name, &piece))
        add_piece(survey, key, &piece);
    else if (!span_equals(key->name, SPAN(PREFIX_RECORD)))
        add_key(survey, key);
}

static void print_notes(const struct survey *survey, const struct rdb_outcome *outcome) {
    if (!outcome->checksummed)
        tool_error("note: the file has no checksum, so damage to it may have gone unnoticed");
    if (outcome->more_follows)
        tool_error("note: the snapshot ends at offset %" PRIu64 "; what follows was not read",
                   outcome->length);
    if (survey->split_keys.overflowed)
        tool_error("note: there were too many split keys to track; each may be short by up to %s",
                   figure_bytes(survey->split_keys.most_forgotten).text);
    if (survey->orphaned_memory > 0)
        tool_error("note: the totals include %s of Redis memory in pieces that belong to no key; "
                   "keycap gc removes them",
                   figure_bytes(survey->orphaned_memory).text);
}

static int report_on(FILE *file, const struct report_options *options) {
    struct survey survey = {
        .report = report_new(options),
        .split_keys = {.row_size = sizeof(struct split_key), .room = SPLIT_KEY_ROOM},
    };
    struct rdb_outcome outcome;
    bool whole = rdb_read(file, visit, &survey, &outcome);
    finish_database(&survey);
    int status = EXIT_SUCCESS;
    if (!whole)
        status = tool_error("%s: %s", quote(span_of(options->source)).text, outcome.error);
    else if (!report_write(survey.report, stdout))
        status = tool_error("cannot write the report: %s", strerror(errno));
    else
        print_notes(&survey, &outcome);
    text_release(&survey.row_name);
    report_free(survey.report);
    return status;
}

int tool_rdb(const struct config *config, const struct tool_options *options) {
    (void)config;
    bool piped = strcmp(options->file, "-") == 0;
    FILE *file = piped ? stdin : fopen(options->file, "re");
    if (!file)
        return tool_error("cannot open %s: %s", quote(span_of(options->file)).text,
                          strerror(errno));
    struct report_options report =
        tool_report_options(options, piped ? "standard input" : options->file);
    report.estimated = true;
    int status = report_on(file, &report);
    fclose(file);
    return status;
}
