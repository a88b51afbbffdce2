#include "tools/deletion.h"

#include "keycap/memory.h"

#include <stdlib.h>

enum { BATCH_ELEMENTS = 500, BATCH_BYTES = 1024 * 1024 };

int64_t unlink_names(struct session *session, const struct span *names, size_t count) {
    struct batch batch = {0};
    int64_t existed = 0;
    for (size_t i = 0; i < count; i++)
        SESSION_SEND(session, &batch, writing_key(names[i]), SPAN("UNLINK"), names[i]);
    bool answered = session_await(session, &batch);
    for (size_t i = 0; answered && i < count; i++) {
        int64_t removed = 0;
        if (session_accepts(session, batch_reply(&batch, i)))
            reply_to_integer(batch_reply(&batch, i), &removed);
        existed += removed;
    }
    batch_clear(&batch);
    return existed;
}

/* The reply to a batch of one, or nothing after a failure. */
static struct span sole_reply(struct session *session, struct batch *batch) {
    bool good = session_await(session, batch) && session_accepts(session, batch_reply(batch, 0));
    return good ? batch_reply(batch, 0) : SPAN("");
}

static void remove_members(struct session *session, const struct measured_key *key,
                           struct span page) {
    struct span items;
    struct batch batch = {0};
    int64_t count = reply_open(page, &items);
    if (count <= 0)
        return;
    struct span *argv = mem_zalloc(((size_t)count + 2) * sizeof *argv);
    size_t argc = 0;
    argv[argc++] = key->type == TYPE_HASH ? SPAN("HDEL") : SPAN("SREM");
    argv[argc++] = key->name;
    while (items.len > 0) {
        argv[argc++] = reply_text(reply_take(&items));
        if (key->type == TYPE_HASH)
            reply_take(&items);
    }
    session_send(session, &batch, writing_key(key->name), argc, argv);
    sole_reply(session, &batch);
    batch_clear(&batch);
    free(argv);
}

static void empty_by_scan(struct session *session, const struct measured_key *key, int64_t step) {
    struct span command = key->type == TYPE_HASH ? SPAN("HSCAN") : SPAN("SSCAN");
    struct batch page = {0};
    struct span cursor = SPAN("0");
    for (bool more = true; more && session_begin_step(session);) {
        struct batch previous = page;
        struct span parts;
        page = (struct batch){0};
        SESSION_SEND(session, &page, reading_key(key->name), command, key->name, cursor,
                     SPAN("COUNT"), DIGITS(step));
        batch_clear(&previous);
        reply_open(sole_reply(session, &page), &parts);
        cursor = reply_text(reply_take(&parts));
        more = !span_equals(cursor, SPAN("0"));
        remove_members(session, key, parts);
    }
    batch_clear(&page);
}

static void empty_by_range(struct session *session, const struct measured_key *key, int64_t step) {
    struct span name = key->name;
    for (int64_t left = key->length; left > 0 && session_begin_step(session); left -= step) {
        struct batch batch = {0};
        if (key->type == TYPE_LIST)
            SESSION_SEND(session, &batch, writing_key(name), SPAN("LTRIM"), name, DIGITS(step),
                         SPAN("-1"));
        else if (key->type == TYPE_ZSET)
            SESSION_SEND(session, &batch, writing_key(name), SPAN("ZREMRANGEBYRANK"), name,
                         SPAN("0"), DIGITS(step - 1));
        else /* LIMIT bounds the step even if the stream has grown; it counts whole nodes. */
            SESSION_SEND(session, &batch, writing_key(name), SPAN("XTRIM"), name, SPAN("MAXLEN"),
                         SPAN("~"), SPAN("0"), SPAN("LIMIT"), DIGITS(BATCH_ELEMENTS));
        sole_reply(session, &batch);
        batch_clear(&batch);
    }
}

void empty_gradually(struct session *session, const struct measured_key *key) {
    int64_t element_bytes = key->memory / max_i64(key->length, 1) + 1;
    int64_t step = min_i64(BATCH_BYTES / element_bytes + 1, BATCH_ELEMENTS);
    if (key->type == TYPE_HASH || key->type == TYPE_SET)
        empty_by_scan(session, key, step);
    else if (key->type == TYPE_LIST || key->type == TYPE_ZSET || key->type == TYPE_STREAM)
        empty_by_range(session, key, step);
}
