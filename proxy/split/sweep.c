/* One slow pass over a database, which removes orphans and finds keys whose adoption was cut short.
 */
#include "internal.h"

enum { STEP_MS = 50, REMEMBERED = 256 };

struct sweep {
    struct splitter *splitter;
    struct caller *caller;
    void (*done)(void *context, bool has_pieces);
    void *context;
    struct batch batch;
    size_t primary;
    struct text cursor;
    int64_t step_at;
    bool is_busy;
    bool has_pieces; /* or the pass was cut short */
    bool is_over;
    struct generation live[REMEMBERED]; /* their other pieces need no look */
};

void sweep_free(struct sweep *sweep) {
    text_release(&sweep->cursor);
    free(sweep);
}

static void end_step(void *context) {
    struct sweep *sweep = context;
    sweep->is_busy = false;
    sweep->step_at = sweep->splitter->router->loop->now + STEP_MS;
    if (!sweep->is_over || sweep->splitter->stopping)
        return;
    sweep->done(sweep->context, sweep->has_pieces);
    sweep_free(sweep);
}

static struct generation *place_of(struct sweep *sweep, const struct generation *generation) {
    return &sweep->live[crc16_extend(0, (struct span){generation->digits, GENERATION_LEN}) %
                        REMEMBERED];
}

static void collected(void *context, void *tag, const struct split_reply *reply) {
    struct sweep *sweep = context;
    struct span verdict = reply_text(reply->start.bytes);
    struct piece piece;
    (void)tag;
    sweep->has_pieces |= !span_is(verdict, "orphan") && !span_is(verdict, "gone");
    if (span_is(verdict, "live") && piece_read_name(reply->statement->argv[2], &piece))
        *place_of(sweep, &piece.generation) = piece.generation;
}

static void collect(struct sweep *sweep, struct span names) {
    static const struct errand_hooks hooks = {.answer = collected, .finish = end_step};
    struct errand *errand = errand_new(sweep->splitter, sweep->caller, "keycap", &hooks, sweep);
    while (names.len > 0) {
        struct span name = reply_text(reply_take(&names));
        struct piece piece;
        if (piece_read_name(name, &piece) &&
            memcmp(place_of(sweep, &piece.generation), &piece.generation, GENERATION_LEN) != 0)
            errand_add_upkeep(errand, UPKEEP_COLLECT, name, NULL);
    }

    errand_start(errand);
}

static void note_eviction(struct splits *splits, struct span info) {
    if (info.len > 0)
        splits->backend_evicts =
            !memmem(info.data, info.len, "maxmemory:0\r", strlen("maxmemory:0\r")) &&
            !memmem(info.data, info.len, ":noeviction", strlen(":noeviction"));
}

static void scanned(struct batch *batch) {
    struct sweep *sweep = CONTAINER_OF(batch, struct sweep, batch);
    struct span items;
    struct span names = {"", 0};
    if (batch->count > 1 && !reply_is_error(batch_reply(batch, 1)))
        note_eviction(sweep->splitter->splits, reply_text(batch_reply(batch, 1)));
    text_release(&sweep->cursor);
    if (reply_open(batch_reply(batch, 0), &items) == 2) {
        struct span cursor = reply_text(reply_take(&items));
        reply_open(items, &names);
        if (span_equals(cursor, SPAN("0")))
            sweep->is_over = ++sweep->primary >= sweep->splitter->router->topology.primary_count;
        else
            text_append(&sweep->cursor, cursor);
    } else {
        sweep->is_over = sweep->has_pieces = true;
    }
    collect(sweep, names);
    batch_clear(batch);
}

void sweep_step(struct sweep *sweep) {
    const struct router *router = sweep->splitter->router;
    struct text request = {0};
    if (sweep->is_busy || router->loop->now < sweep->step_at)
        return;
    struct call shape = {.node = router->topology.primaries[sweep->primary % MOST_PRIMARIES],
                         .flags = CALL_TO_NODE};
    sweep->is_busy = true;
    WRITE_COMMAND(&request, SPAN("SCAN"),
                  sweep->cursor.block ? text_slice(&sweep->cursor).bytes : SPAN("0"), SPAN("MATCH"),
                  SPAN("*" PIECE_MARKER "*"), SPAN("COUNT"), SPAN("250"));
    batch_send(&sweep->batch, sweep->caller, shape, text_slice(&request));
    text_release(&request);
    if (!sweep->cursor.block && sweep->primary == 0)
        batch_send(&sweep->batch, sweep->caller, shape,
                   slice_borrow(SPAN("*2\r\n$4\r\nINFO\r\n$6\r\nmemory\r\n")));
}

struct sweep *sweep_start(struct splitter *splitter, struct caller *caller,
                          void (*done)(void *context, bool has_pieces), void *context) {
    struct sweep *sweep = mem_zalloc(sizeof *sweep);
    *sweep = (struct sweep){splitter, caller, done, context, .batch.done = scanned};
    return sweep;
}
