/* keycap purge: lists the keys that are over their budget, and with --yes deletes them. */
#include "keycap/log.h"
#include "keycap/memory.h"
#include "tools/census.h"
#include "tools/deletion.h"
#include "tools/report_parts.h"
#include "tools/walk.h"

#include <stdlib.h>

struct purge {
    struct visitor finder;
    struct visitor sweeper;
    struct session *session;
    struct report *report; /* NULL for a table, whose rows are printed as they are found */
    struct measured_list list;
    struct census found;
    struct census deleted;
    int64_t keys;
    int64_t memory;
    int64_t without_budget;
};

static struct size_limits limits_of(const struct session *session, const struct measured_key *key) {
    const struct tool_options *options = session->options;
    const struct rule *rule = policy_match(&session->config.policy, key->name.data, key->name.len);
    bool has_later_format = key->is_split && key->type == TYPE_OTHER;
    if (has_later_format || (rule && rule->action == ACTION_EXEMPT))
        return (struct size_limits){0};
    if (options->max_elements || options->max_bytes)
        return (struct size_limits){options->max_elements, options->max_bytes};
    if (!rule)
        return (struct size_limits){0};
    /* Under a split rule a big key is wanted, whether or not it has been split yet. */
    bool may_be_split = rule->action == ACTION_SPLIT && key->type < TYPE_STREAM;
    if (options->config && (key->is_split || may_be_split))
        return (struct size_limits){rule->max_total_elements, rule->max_total_bytes};
    return (struct size_limits){rule->max_elements, rule->max_bytes};
}

static bool is_over(const struct session *session, const struct measured_key *key) {
    return measured_is_over(key, limits_of(session, key));
}

static bool hangs_on_an_estimate(const struct session *session, const struct measured_key *key) {
    struct size_limits limits = limits_of(session, key);
    return key->type != TYPE_STRING && key->length > EXACT_MEMORY_UP_TO && limits.bytes > 0 &&
           (limits.elements == 0 || key->length <= limits.elements);
}

/* Only a walk can total a split key's memory, so that is scaled to what is left of the key. */
static int64_t split_memory_now(const struct measured_key *before, const struct measured_key *now) {
    if (now->length >= before->length)
        return before->memory;
    return (int64_t)((double)before->memory * (double)now->length / (double)before->length);
}

static bool is_the_same_split_key(const struct measured_key *before,
                                  const struct measured_key *now) {
    return before->is_split &&
           memcmp(before->head.generation.digits, now->head.generation.digits, GENERATION_LEN) == 0;
}

/* Deleting the keys before it, or printing to a slow reader, may have taken any time. */
static bool is_still_over(struct session *session, struct measured_key *key) {
    struct measured_key before = *key;
    struct measured_list one = {key, 1, 1};
    key->is_split = false;
    measure_memory(session, &one);
    measure_length(session, &one);
    if (!key->is_split)
        measure_memory_closely(session, &one, hangs_on_an_estimate);
    else if (is_the_same_split_key(&before, key))
        key->memory = split_memory_now(&before, key);
    else
        return false;
    return one.count == 1 && is_over(session, key);
}

static void list_key(struct purge *purge, const struct measured_key *key) {
    struct report_key row = measured_for_report(purge->session, key);
    purge->keys++;
    purge->memory += key->memory;
    if (purge->report) {
        report_count(purge->report, key->name, key->memory);
        report_offer(purge->report, &row);
    } else {
        measured_print(purge->session, key, purge->keys == 1);
    }
}

/* A key that has been begun is finished even after an interruption, so none is left in part. */
static bool delete_key(struct purge *purge, const struct measured_key *key) {
    struct session *session = purge->session;
    if (session->options->incremental && !key->is_split)
        empty_gradually(session, key);
    if (!session->failed)
        unlink_names(session, &key->name, 1);
    if (key->is_split)
        census_add(&purge->deleted, session, &(struct piece){key->name, key->head.generation, 0}, 0,
                   0);
    if (session->failed)
        tool_error("stopped while deleting %s", quote(key->name).text);
    return !session->failed;
}

static void judge(void *context, struct measured_list *list) {
    struct purge *purge = context;
    struct session *session = purge->session;
    for (struct measured_key *key = list->keys; key < list->keys + list->count; key++) {
        struct size_limits limits = limits_of(session, key);
        purge->without_budget += !key->dropped && limits.elements == 0 && limits.bytes == 0;
        key->dropped |= !is_over(session, key);
    }
    measure_details(session, list);
    for (size_t i = 0; i < list->count && session_goes_on(session); i++) {
        struct measured_key *key = &list->keys[i];
        if (!session->options->yes || (is_still_over(session, key) && delete_key(purge, key)))
            list_key(purge, key);
    }
}

static void find_keys(struct visitor *visitor, const struct span *names, size_t count) {
    struct purge *purge = CONTAINER_OF(visitor, struct purge, finder);
    struct session *session = purge->session;
    struct measured_list *list = &purge->list;
    measured_list_fill(list, names, count);
    measure_memory(session, list);
    census_take_pieces(&purge->found, session, list, NULL, NULL);
    measure_length(session, list);
    census_take_heads(&purge->found, session, list);
    measure_memory_closely(session, list, hangs_on_an_estimate);
    judge(purge, list);
}

static void judge_split_keys(struct visitor *visitor) {
    struct purge *purge = CONTAINER_OF(visitor, struct purge, finder);
    census_settle(&purge->found, purge->session, judge, purge);
}

/* A generation gets no more pieces once its head is gone, so a second walk finds them all. */
static void sweep_pieces(struct visitor *visitor, const struct span *names, size_t count) {
    struct purge *purge = CONTAINER_OF(visitor, struct purge, sweeper);
    struct span *doomed = mem_zalloc(count * sizeof *doomed);
    size_t doomed_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct piece piece;
        if (piece_read_name(names[i], &piece) &&
            census_has(&purge->deleted, purge->session, &piece))
            doomed[doomed_count++] = names[i];
    }
    unlink_names(purge->session, doomed, doomed_count);
    free(doomed);
}

static void summarise(const struct purge *purge) {
    bool deletes = purge->session->options->yes;
    FILE *out = purge->report ? stderr : stdout;
    if (purge->report)
        report_write(purge->report, stdout);
    if (purge->keys == 0 && purge->session->failed)
        return;
    fprintf(out, "%s %s %s over budget, with %s of Redis memory.%s\n",
            deletes ? "Deleted" : "Found", figure_count(purge->keys).text,
            purge->keys == 1 ? "key" : "keys", figure_bytes(purge->memory).text,
            deletes || purge->keys == 0 ? "" : " Nothing was deleted; add --yes to delete.");
    if (purge->without_budget > 0)
        fprintf(out, "Keys under the prefix that have no budget: %s.\n",
                figure_count(purge->without_budget).text);
}

int tool_purge(const struct config *config, const struct tool_options *options) {
    struct session *session = session_open(config, options);
    if (!session)
        return EXIT_FAILURE;
    struct report_options layout = tool_report_options(options, session->name.text);
    layout.top = INT32_MAX;
    struct purge purge = {.finder = {"measuring", find_keys, judge_split_keys, NULL},
                          .sweeper = {"removing pieces", sweep_pieces, NULL, NULL},
                          .session = session,
                          .report = options->format == REPORT_TABLE ? NULL : report_new(&layout)};
    bool finished = walk_keys(session, &purge.finder);
    if (purge.deleted.rows && !(finished && walk_keys(session, &purge.sweeper)))
        tool_error("pieces of deleted keys are left; keycap gc removes them");
    summarise(&purge);
    if (purge.report)
        report_free(purge.report);
    census_release(&purge.deleted);
    measured_list_release(&purge.list);
    return session_close(session);
}
