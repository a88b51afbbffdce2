#include "tools/walk.h"

#include "keycap/log.h"
#include "keycap/memory.h"

#include <stdlib.h>

/* A page, and the questions about it, each hold Redis for well under a millisecond. */
enum { PAGE_KEYS = 500, PAGES_A_SECOND_UNDER_A_RATE = 20 };

struct walk {
    struct session *session;
    struct visitor *visitor;
    struct text pattern;
    int64_t page_keys;
    uint16_t primaries[MOST_PRIMARIES];
    size_t primary_count;
    int *databases;
    size_t database_count;
    int64_t total;
    struct span *names;
    size_t name_count;
};

bool walk_selects(const struct session *session, struct span name) {
    return !session->options->prefix || span_starts(name, session->options->prefix);
}

static void write_pattern(struct text *pattern, const char *prefix) {
    for (; prefix && *prefix; prefix++)
        text_printf(pattern, strchr("*?[]\\", *prefix) ? "\\%c" : "%c", *prefix);
    text_append(pattern, SPAN("*"));
}

static void add_database(struct walk *walk, int db) {
    for (size_t i = 0; i < walk->database_count; i++) {
        if (walk->databases[i] == db)
            return;
    }
    walk->databases = mem_resize(walk->databases, ++walk->database_count * sizeof(int));
    walk->databases[walk->database_count - 1] = db;
}

/* Its lines are like "db0:keys=12,expires=0". Each is followed by a line end. */
static void read_keyspace(struct walk *walk, struct span reply) {
    if (reply_is_denial(reply))
        session_fail(walk->session,
                     "this user may not run INFO, which lists the databases; give --db N");
    if (!session_accepts(walk->session, reply))
        return;
    for (struct span lines = reply_text(reply); lines.len > 0;) {
        struct span line = span_take_line(&lines);
        char *rest = NULL;
        if (!span_starts(line, "db"))
            continue;
        long db = strtol(line.data + strlen("db"), &rest, 10);
        if (!span_starts(span_from(line, (size_t)(rest - line.data)), ":keys="))
            continue;
        add_database(walk, (int)db);
        walk->total += strtoll(rest + strlen(":keys="), NULL, 10);
    }
}

static void find_databases(struct walk *walk) {
    struct session *session = walk->session;
    struct batch batch = {0};
    bool wants_all = session->options->db == EVERY_DATABASE;
    if (!wants_all) {
        add_database(walk, (int)session->options->db);
        session_use_database(session, (int)session->options->db);
    }
    for (size_t i = 0; i < walk->primary_count; i++) {
        struct call shape = asking_node(walk->primaries[i]);
        if (wants_all)
            SESSION_SEND(session, &batch, shape, SPAN("INFO"), SPAN("keyspace"));
        else
            SESSION_SEND(session, &batch, shape, SPAN("DBSIZE"));
    }
    bool answered = session_await(session, &batch);
    for (size_t i = 0; answered && i < batch.count; i++) {
        int64_t keys = 0;
        if (wants_all)
            read_keyspace(walk, batch_reply(&batch, i));
        else if (reply_to_integer(batch_reply(&batch, i), &keys))
            walk->total += keys;
    }
    batch_clear(&batch);
}

static void ask_for_page(struct walk *walk, struct batch *batch, uint16_t node,
                         struct span cursor) {
    SESSION_SEND(walk->session, batch, asking_node(node), SPAN("SCAN"), cursor, SPAN("MATCH"),
                 text_slice(&walk->pattern).bytes, SPAN("COUNT"), DIGITS(walk->page_keys));
}

/* Gathers a page's names, and returns the cursor that follows it. */
static struct span read_page(struct walk *walk, struct span reply) {
    struct span parts;
    struct span names;
    if (!session_accepts(walk->session, reply))
        return SPAN("0");
    reply_open(reply, &parts);
    struct span cursor = reply_text(reply_take(&parts));
    int64_t count = reply_open(parts, &names);
    if (count < 0) {
        session_fail(walk->session, "the backend answers SCAN with %s", quote(reply).text);
        return SPAN("0");
    }
    walk->names = mem_resize(walk->names, (walk->name_count + (size_t)count) * sizeof(struct span));
    for (int64_t i = 0; i < count; i++)
        walk->names[walk->name_count++] = reply_text(reply_take(&names));
    return cursor;
}

/* The next pages are asked for first, so they travel with the visitor's questions. */
static void visit_pages(struct walk *walk, const struct batch *pages, struct batch *next) {
    struct session *session = walk->session;
    walk->name_count = 0;
    for (size_t i = 0; i < pages->count; i++) {
        struct span cursor = read_page(walk, batch_reply(pages, i));
        if (!span_equals(cursor, SPAN("0")))
            ask_for_page(walk, next, pages->parts[i]->call.node, cursor);
    }
    /* Redis also spends time on the keys that do not match. */
    int64_t passed = (int64_t)walk->name_count;
    if (!span_equals(text_slice(&walk->pattern).bytes, SPAN("*")))
        passed = max_i64(passed, (int64_t)next->count * walk->page_keys);
    session_pace(session, passed);
    session->progress.done += passed;
    if (walk->name_count > 0 && session_goes_on(session))
        walk->visitor->visit(walk->visitor, walk->names, walk->name_count);
}

static void walk_database(struct walk *walk, int db) {
    struct session *session = walk->session;
    struct batch batches[2] = {0};
    size_t turn = 0;
    session_use_database(session, db);
    for (size_t i = 0; i < walk->primary_count; i++)
        ask_for_page(walk, &batches[turn], walk->primaries[i], SPAN("0"));
    for (; batches[turn].count > 0; turn = !turn) {
        if (session_await(session, &batches[turn]) && session_goes_on(session))
            visit_pages(walk, &batches[turn], &batches[!turn]);
        batch_clear(&batches[turn]);
    }
    if (walk->visitor->leave_database)
        walk->visitor->leave_database(walk->visitor);
}

bool walk_keys(struct session *session, struct visitor *visitor) {
    const struct topology *topology = &session->caller.router->topology;
    struct walk walk = {.session = session,
                        .visitor = visitor,
                        .page_keys = PAGE_KEYS,
                        .primary_count = topology->primary_count};
    int64_t share = session->options->rate / PAGES_A_SECOND_UNDER_A_RATE / topology->primary_count;
    if (session->options->rate > 0)
        walk.page_keys = min_i64(max_i64(share, 1), PAGE_KEYS);
    memcpy(walk.primaries, topology->primaries, sizeof walk.primaries);
    if (visitor->pattern)
        text_append(&walk.pattern, span_of(visitor->pattern));
    else
        write_pattern(&walk.pattern, session->options->prefix);

    if (session_goes_on(session))
        find_databases(&walk);
    progress_start(&session->progress, visitor->activity, walk.total, session->loop.now);
    for (size_t i = 0; i < walk.database_count && session_goes_on(session); i++)
        walk_database(&walk, walk.databases[i]);
    progress_stop(&session->progress);

    text_release(&walk.pattern);
    free(walk.databases);
    free(walk.names);
    return session_goes_on(session);
}
