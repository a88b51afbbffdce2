/* keycap scan: every key's memory is read, and the rest only for keys that may be listed. */
#include "keycap/memory.h"
#include "tools/census.h"
#include "tools/walk.h"

#include <inttypes.h>
#include <stdlib.h>

struct scan {
    struct visitor visitor;
    struct session *session;
    struct report *report;
    struct measured_list list;
    struct census census;
};

static void count_piece(void *report, struct span key, int64_t memory) {
    report_count_piece(report, key, memory);
}

static void offer(void *context, struct measured_list *list) {
    struct scan *scan = context;
    measure_details(scan->session, list);
    for (size_t i = 0; i < list->count; i++) {
        struct report_key key = measured_for_report(scan->session, &list->keys[i]);
        report_offer(scan->report, &key);
    }
}

static void visit(struct visitor *visitor, const struct span *names, size_t count) {
    struct scan *scan = CONTAINER_OF(visitor, struct scan, visitor);
    struct measured_list *list = &scan->list;
    measured_list_fill(list, names, count);
    measure_memory(scan->session, list);
    census_take_pieces(&scan->census, scan->session, list, count_piece, scan->report);
    for (struct measured_key *key = list->keys; key < list->keys + list->count; key++) {
        if (!key->dropped)
            report_count(scan->report, key->name, key->memory);
        key->dropped |= !report_wants(scan->report, key->memory);
    }
    measure_length(scan->session, list);
    census_take_heads(&scan->census, scan->session, list);
    offer(scan, list);
}

static void leave_database(struct visitor *visitor) {
    struct scan *scan = CONTAINER_OF(visitor, struct scan, visitor);
    census_settle(&scan->census, scan->session, offer, scan);
}

int tool_scan(const struct config *config, const struct tool_options *options) {
    struct session *session = session_open(config, options);
    if (!session)
        return EXIT_FAILURE;
    struct report_options layout = tool_report_options(options, session->name.text);
    struct address_text primary = session_primary(session);
    layout.backend = primary.text;
    struct scan scan = {.visitor = {"scanning", visit, leave_database, NULL},
                        .session = session,
                        .report = report_new(&layout)};
    walk_keys(session, &scan.visitor);
    /* After an interruption it covers the keys seen so far. session_close() checks the output. */
    if (!session->failed)
        report_write(scan.report, stdout);
    if (scan.census.orphans > 0)
        tool_error("the totals include pieces that belong to no split key: %" PRId64
                   "; keycap gc removes orphans",
                   scan.census.orphans);
    report_free(scan.report);
    measured_list_release(&scan.list);
    return session_close(session);
}
