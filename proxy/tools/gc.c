/* keycap gc: removes orphaned pieces, and the record of prefixes where no piece is left. */
#include "keycap/memory.h"
#include "tools/deletion.h"
#include "tools/report_parts.h"
#include "tools/upkeep.h"
#include "tools/walk.h"

#include <stdlib.h>

struct gc {
    struct visitor visitor;
    struct workshop workshop;
    int64_t orphans;
    int64_t kept;
    bool has_unjudged;
    bool has_pieces; /* the current database */
};

static void collect(struct visitor *visitor, const struct span *names, size_t count) {
    struct gc *gc = CONTAINER_OF(visitor, struct gc, visitor);
    struct session *session = gc->workshop.session;
    struct upkeep_item *work = mem_zalloc(count * sizeof *work);
    size_t chosen = 0;
    for (size_t i = 0; i < count; i++) {
        struct piece piece;
        if (!piece_read_name(names[i], &piece))
            continue;
        if (walk_selects(session, piece.key))
            work[chosen++].name = names[i];
        else
            gc->has_pieces = true;
    }
    workshop_step(&gc->workshop, session->options->dry_run ? UPKEEP_JUDGE : UPKEEP_COLLECT, work,
                  chosen);
    for (size_t i = 0; i < chosen; i++) {
        bool stays = !work[i].is_orphan && !work[i].is_gone;
        gc->orphans += work[i].is_orphan;
        gc->kept += stays && !work[i].failed;
        gc->has_unjudged |= work[i].failed;
        gc->has_pieces |= stays;
    }
    free(work);
}

/* A process that splits a key just now finds the record missing, and writes it again. */
static void remove_record(struct visitor *visitor) {
    struct gc *gc = CONTAINER_OF(visitor, struct gc, visitor);
    struct session *session = gc->workshop.session;
    struct measured_key record = {.name = SPAN(PREFIX_RECORD)};
    struct measured_list one = {&record, 1, 1};
    if (!gc->has_pieces && !session->options->dry_run && session_goes_on(session)) {
        measure_length(session, &one);
        unlink_names(session, &record.name, one.count);
    }
    gc->has_pieces = false;
}

int tool_gc(const struct config *config, const struct tool_options *options) {
    /* Pieces outside the prefix still decide whether the record stays. */
    struct gc gc = {.visitor = {"collecting", collect, remove_record, "*" PIECE_MARKER "*"}};
    if (!workshop_open(&gc.workshop, config, options, NULL))
        return EXIT_FAILURE;
    /* A count of 0 tells the operator that keycap can go, so it must not come from half a look. */
    bool saw_all = walk_keys(gc.workshop.session, &gc.visitor) && !gc.has_unjudged;
    printf("Orphaned pieces %s: %s. Pieces in use: %s%s.\n",
           options->dry_run ? "that would be removed" : "removed", figure_count(gc.orphans).text,
           saw_all ? "" : "at least ", figure_count(gc.kept).text);
    return workshop_close(&gc.workshop);
}
