#include "tools/upkeep.h"

#include "keycap/log.h"

#include <inttypes.h>

enum { RECORD_POLL_MS = 2 };

struct round {
    struct workshop *workshop;
    struct upkeep_item *next; /* to be answered */
    bool is_over;
};

static void await_record(struct workshop *workshop) {
    struct session *session = workshop->session;
    int64_t deadline = session->loop.now + session->config.backend.timeout_ms;
    while (session_goes_on(session) && !splits_are_recorded(workshop->splits)) {
        if (session->loop.now >= deadline)
            session_fail(session, "cannot read or write " PREFIX_RECORD "; run the command again");
        session_sleep(session, RECORD_POLL_MS);
    }
}

/* A proxy hides heads and pieces, so through it every key would look whole, and no piece in use. */
static void refuse_a_proxy(struct session *session) {
    struct batch batch = {0};
    SESSION_SEND(session, &batch, asking_node(router_home(session->caller.router)), SPAN("INFO"),
                 SPAN("keycap"));
    if (session_await(session, &batch) &&
        span_starts(reply_text(batch_reply(&batch, 0)), "# Keycap"))
        session_fail(session, "%s is a keycap proxy; name the Redis behind it", session->name.text);
    batch_clear(&batch);
}

bool workshop_open(struct workshop *workshop, const struct config *config,
                   const struct tool_options *options, const struct policy *policy) {
    struct session *session = session_open(config, options);
    if (!session)
        return false;
    refuse_a_proxy(session);
    if (session->failed) {
        session_close(session);
        return false;
    }
    *workshop = (struct workshop){session, splits_start(session->directory, false), NULL, 0};
    workshop->splitter = splitter_new(workshop->splits, session->caller.router, policy);
    await_record(workshop);
    return true;
}

int workshop_close(struct workshop *workshop) {
    await_record(workshop);
    if (workshop->failures > 0)
        session_fail(workshop->session, "keys that failed: %" PRId64, workshop->failures);
    splitter_stop(workshop->splitter);
    splits_stop(workshop->splits);
    splitter_free(workshop->splitter);
    int status = session_close(workshop->session);
    splits_free(workshop->splits);
    return status;
}

void workshop_give_up_on(struct workshop *workshop, struct span name, const char *reason) {
    workshop->failures++;
    progress_erase(&workshop->session->progress);
    tool_error("key %s in database %d: %s", quote(name).text, session_database(workshop->session),
               reason);
}

static void answer(void *context, void *tag, const struct split_reply *reply) {
    struct round *round = context;
    struct upkeep_item *work = tag;
    struct span bytes = reply->start.bytes;
    round->next = work + 1;
    work->failed = reply->outcome != OUTCOME_REPLY || reply_is_error(bytes);
    work->has_more = !work->failed && span_starts(bytes, ":1");
    work->is_orphan = !work->failed && span_is(reply_text(bytes), "orphan");
    work->is_gone = !work->failed && span_is(reply_text(bytes), "gone");
    if (reply->outcome != OUTCOME_REPLY)
        session_fail_by(round->workshop->session, reply->outcome);
    else if (reply_bars_key(bytes))
        round->workshop->session->keys_barred++;
    else if (work->failed)
        workshop_give_up_on(round->workshop, work->name, quote(reply_text(bytes)).text);
}

static void see(void *context, struct span key, enum value_type type, int64_t size, bool is_split) {
    (void)type;
    (void)size;

    struct round *round = context;
    round->next->was_split |= is_split && span_equals(round->next->name, key);
}

static void finish(void *context) {
    struct round *round = context;
    round->is_over = true;
    session_wake(round->workshop->session);
}

void workshop_step(struct workshop *workshop, enum upkeep upkeep, struct upkeep_item *work,
                   size_t count) {
    static const struct errand_hooks hooks = {.answer = answer, .finish = finish, .see = see};
    struct session *session = workshop->session;
    struct round round = {workshop, work, false};
    loop_read_clock(&session->loop);
    struct errand *errand =
        errand_new(workshop->splitter, &session->caller, "keycap", &hooks, &round);
    for (size_t i = 0; i < count; i++)
        errand_add_upkeep(errand, upkeep, work[i].name, &work[i]);
    errand_start(errand);
    while (!round.is_over)
        session_wait(session);
}
