/* The measured way: WATCH the keys, ask Redis what the plan needs to know, decide, and commit. If a
 * key changed meanwhile, the commit fails and the attempt is made again. */
#include "plan.h"

enum {
    MOST_RUNNING = 128,
    WAIT_MS = 1,
    ATTEMPTS_BEFORE_FENCE = 2,
    ATTEMPTS_TO_CONFIRM_REFUSAL = 4,

};

enum fence { FENCE_UNTRIED, FENCE_WORKS, FENCE_UNUSABLE };

struct measure {
    struct measure_request request;
    struct plan *plan;
    struct caller *caller;
    struct caller own;  /* unless the client's links are used */
    struct caller side; /* for rehearsals, whose EXEC would end the WATCH */
    struct call call;
    struct watch watch;
    struct hold hold;
    struct text reply;
    struct commit_form form;
    enum fence fence;
    bool sole; /* the user may not WATCH, so the rest of this process stands back instead */
    bool running;
    bool claimed;
    bool watching;
    unsigned attempts;
    int64_t invalid_db;
    int64_t deadline;
    struct measure *prev, *next;
};

static void attempt(struct measure *measure);
static void decide(struct measure *measure);

static struct bookkeeper *keeper_of(const struct measure *measure) {
    return measure->plan->writer.keeper;
}

static struct span first_judged(const struct plan *plan) {
    const struct plan_key *key = plan->keys;
    while (key && !key->judged && key->hh.next)
        key = key->hh.next;
    return key ? key->name : SPAN("");
}

static void finish(struct measure *measure, enum outcome outcome) {
    struct bookkeeper *keeper = keeper_of(measure);
    plan_settle(measure->plan, outcome == OUTCOME_IN_DOUBT ? outcome : OUTCOME_UNAVAILABLE);
    hold_release(&measure->hold);
    keeper->measures_running -= measure->running;
    if (keeper->waiting)
        loop_defer(keeper->loop, &keeper->wake_task);
    if (measure->watch.active)
        measure->caller->spoiled = true;
    caller_destroy(&measure->own);
    caller_destroy(&measure->side);
    plan_free(measure->plan);
    measure->request.done(measure->request.context, outcome, text_slice(&measure->reply));
    text_release(&measure->reply);
    account_free(measure, sizeof *measure);
}

static void wait_a_moment(struct measure *measure) {
    struct bookkeeper *keeper = keeper_of(measure);
    DL_APPEND(keeper->waiting, measure);
    timer_start(keeper->wait_timer, WAIT_MS);
}

void measures_wake(struct bookkeeper *keeper) {
    struct measure *waiting = keeper->waiting;
    keeper->waiting = NULL;
    for (struct measure *next = NULL; waiting; waiting = next) {
        next = waiting->next;
        attempt(waiting);
    }
}

static void send_call(struct measure *measure, struct caller *caller, struct text *request,
                      struct call shape) {
    measure->call = shape;
    measure->call.slot = key_slot(first_judged(measure->plan));
    call_send(caller, &measure->call, text_slice(request));
    text_release(request);
}

static struct measure *measure_of(struct call *call) {
    return CONTAINER_OF(call, struct measure, call);
}

static void try_again(struct measure *measure) {
    plan_settle(measure->plan, OUTCOME_UNAVAILABLE);
    text_release(&measure->reply);
    measure->claimed = false;
    measure->watch = (struct watch){0};
    /* The client's WATCH has gone with the failed EXEC, so the client must try again itself. */
    if (measure->request.watch.active) {
        write_nil_array(&measure->reply, measure->caller->pool->identity.protocol);
        finish(measure, OUTCOME_REPLY);
    } else if (++measure->attempts > ATTEMPTS_BEFORE_FENCE * 2) {
        wait_a_moment(measure);
    } else {
        attempt(measure);
    }
}

static void start_afresh(struct measure *measure) {
    if (measure->caller == &measure->own) {
        measure->own.spoiled = true;
        caller_use_shared_links(&measure->own);
        caller_use_own_links(&measure->own);
    }
    try_again(measure);
}

static void committed(struct call *call, enum outcome outcome, struct slice replies) {
    struct measure *measure = measure_of(call);
    struct span last = reply_last(replies.bytes);
    bool bound = call->flags & CALL_NO_RETRY;
    measure->watch = (struct watch){0};
    if (outcome != OUTCOME_REPLY) {
        (bound && outcome == OUTCOME_UNAVAILABLE) ? try_again(measure) : finish(measure, outcome);
        return;
    }
    if (measure->form.wrapped &&
        (reply_is_nil(last) || (bound && replies_redirect(replies.bytes)))) {
        try_again(measure);
        return;
    }
    if (measure->form.wrapped && !reply_is_error(last)) {
        commit_read(measure->plan, last, measure->request.is_transaction, &measure->reply);
    } else {
        /* A command that was not queued gets its own error, as if it had been sent alone. */
        struct span error = last;
        while (measure->form.wrapped && !measure->request.is_transaction &&
               !reply_is_error(error = reply_take(&replies.bytes))) {
        }
        /* A full server queues nothing, though it would run a command that needs no memory. */
        if (span_starts(error, "-OOM") && !measure->request.is_transaction && !measure->sole &&
            !(measure->request.statements[0]->command->flags & COMMAND_DENYOOM)) {
            measure->sole = true;
            try_again(measure);
            return;
        }
        text_append(&measure->reply, error);
    }
    plan_settle(measure->plan, reply_is_error(last) ? OUTCOME_UNAVAILABLE : OUTCOME_REPLY);
    finish(measure, OUTCOME_REPLY);
}

static void refusal_confirmed(struct call *call, enum outcome outcome, struct slice replies) {
    struct measure *measure = measure_of(call);
    struct plan *plan = measure->plan;
    measure->watch = (struct watch){0};
    /* Facts that were read one after another may never have held at the same time. */
    bool doubtful = outcome != OUTCOME_REPLY || reply_is_nil(reply_last(replies.bytes));
    if (doubtful && !measure->reply.block && !measure->request.watch.active &&
        (plan->depth == DEPTH_CONTENTS || HASH_COUNT(plan->keys) > 1) &&
        measure->attempts < ATTEMPTS_TO_CONFIRM_REFUSAL) {
        try_again(measure);
        return;
    }
    if (!measure->reply.block)
        report_refusal(&plan->writer, plan->culprit->rule, plan->culprit->name, &plan->excess,
                       &measure->reply);
    finish(measure, OUTCOME_REPLY);
}

/* Answers with `reply`, or if that is empty with the plan's excess. An empty transaction ends the
 * WATCH, and tells whether the keys stood still. */
static void refuse(struct measure *measure) {
    struct call shape = {.done = refusal_confirmed, .replies = 2};
    struct text request = {0};
    if (!measure->watch.active) {
        refusal_confirmed(&measure->call, OUTCOME_REPLY, slice_borrow(SPAN("*0\r\n")));
        return;
    }
    watch_aim(&measure->watch, measure->caller, &shape);
    WRITE_COMMAND(&request, SPAN("MULTI"));
    WRITE_COMMAND(&request, SPAN("EXEC"));
    send_call(measure, measure->caller, &request, shape);
}

static void write_was_tried(struct call *call, enum outcome outcome, struct slice replies) {
    struct measure *measure = measure_of(call);
    reply_take(&replies.bytes);
    struct span queued = reply_take(&replies.bytes);
    if (outcome == OUTCOME_REPLY && reply_is_denial(queued)) {
        text_release(&measure->reply);
        text_append(&measure->reply, queued);
    }
    refuse(measure);
}

/* Large values are left out, since they make no difference to the user's rights. */
static void write_trial(const struct statement *statement, struct text *out) {
    WRITE_COMMAND(out, SPAN("MULTI"));
    write_header(out, '*', (int64_t)statement->argc);
    for (size_t i = 0; i < statement->argc; i++)
        write_bulk(out, statement->argv[i].len < LARGE_MESSAGE ? statement->argv[i] : SPAN(""));
    WRITE_COMMAND(out, SPAN("DISCARD"));
}

/* If the user may not run the write at all, Redis's own words say so. */
static void refuse_unless_denied(struct measure *measure) {
    const struct pool *pool = measure->caller->pool;
    struct text request = {0};
    if (measure->request.is_transaction ||
        (!measure->reply.block && !is_named_user(&measure->plan->writer)) ||
        pool_last_right(pool, RIGHT_MULTI) != ANSWER_YES ||
        pool_last_right(pool, RIGHT_DISCARD) != ANSWER_YES) {
        refuse(measure);
        return;
    }
    write_trial(measure->request.statements[0], &request);
    send_call(measure, &measure->side, &request,
              (struct call){.done = write_was_tried, .replies = 3, .flags = CALL_NO_REDIRECT});
}

static void refuse_for_right(struct measure *measure, struct span key, struct span right) {
    report_missing_right(&measure->plan->writer, key, right, &measure->reply);
    refuse_unless_denied(measure);
}

static void commit(struct measure *measure) {
    struct plan *plan = measure->plan;
    struct call shape = {.done = committed, .flags = CALL_WRITES};
    struct text request = {0};
    bool cuts = false;
    for (const struct plan_key *key = plan->keys; key; key = key->hh.next)
        cuts |= key->trim != TRIM_NONE;
    measure->form.wrapped =
        measure->request.is_transaction || measure->watch.active || measure->form.fenced || cuts;
    if (measure->request.judge_only) {
        finish(measure, OUTCOME_REPLY);
    } else if (measure->request.refuse_only) {
        refuse_for_right(measure, first_judged(plan), SPAN("EVAL on it"));
    } else if (measure->form.wrapped &&
               pool_last_right(measure->caller->pool, RIGHT_MULTI) == ANSWER_NO) {
        refuse_for_right(measure, first_judged(plan), SPAN("MULTI"));
    } else if (!watch_aim(&measure->watch, measure->caller, &shape)) {
        start_afresh(measure);
    } else {
        if (measure->form.fenced)
            shape.flags |= CALL_NO_RETRY | CALL_NO_REDIRECT;
        shape.replies = commit_write(plan, measure->form, &request);
        send_call(measure, measure->caller, &request, shape);
    }
}

static void rehearsed(struct call *call, enum outcome outcome, struct slice replies) {
    struct measure *measure = measure_of(call);
    if (outcome != OUTCOME_REPLY) {
        finish(measure, outcome == OUTCOME_IN_DOUBT ? OUTCOME_UNAVAILABLE : outcome);
        return;
    }
    struct span error = rehearsal_read(measure->plan, replies.bytes);
    enum judgement judgement = error.len ? JUDGED_UNSURE : plan_judge(measure->plan);
    if (judgement == JUDGED_FITS) {
        commit(measure);
    } else if (judgement == JUDGED_EXCEEDS) {
        refuse_unless_denied(measure);
    } else if (error.len > 0 && !reply_is_denial(error)) {
        text_append(&measure->reply, error);
        refuse(measure);
    } else {
        refuse_for_right(
            measure, first_judged(measure->plan),
            SPAN("COPY, UNLINK, EVAL and the size commands, on keys that extend its name"));
    }
}

static void rehearse(struct measure *measure) {
    struct text request = {0};
    if (pool_last_right(measure->caller->pool, RIGHT_MULTI) != ANSWER_YES) {
        refuse_for_right(measure, first_judged(measure->plan), SPAN("MULTI"));
        return;
    }
    measure->side.spoiled |= measure->plan->changes_db;
    uint32_t replies = rehearsal_write(measure->plan, &request);
    send_call(measure, &measure->side, &request,
              (struct call){.done = rehearsed, .replies = replies});
}

static void fence_was_tried(struct call *call, enum outcome outcome, struct slice reply) {
    struct measure *measure = measure_of(call);
    bool works = outcome == OUTCOME_REPLY && span_equals(reply.bytes, SPAN(":1\r\n"));
    measure->fence = works ? FENCE_WORKS : FENCE_UNUSABLE;
    measure->plan->margin = NO_MARGIN;
    measure->plan->depth = DEPTH_SIZES;
    decide(measure);
}

static void begin_watching(struct measure *measure) {
    struct plan *plan = measure->plan;
    bool may_watch = !measure->sole && !measure->request.judge_only;
    facts_clear(&plan->facts);
    measure->watching = true;
    measure->form.fenced = false;
    plan->margin = NO_MARGIN;
    plan->depth = DEPTH_SIZES;
    for (const struct plan_key *key = plan->keys; key && may_watch; key = key->hh.next) {
        if (key->involved)
            facts_about(&plan->facts, key->db, "WATCH", key->name);
    }
}

/* Returns false if the plan cannot be fenced. */
static bool fence(struct measure *measure) {
    struct text request = {0};
    if (measure->fence == FENCE_UNUSABLE || !commit_can_fence(measure->plan))
        return false;
    if (measure->fence == FENCE_WORKS) {
        measure->form.fenced = true;
        commit(measure);
        return true;
    }
    commit_write_fence_trial(measure->plan, &request);
    send_call(measure, &measure->side, &request,
              (struct call){.done = fence_was_tried, .replies = 1, .flags = CALL_NO_REDIRECT});
    return true;
}

static void decide(struct measure *measure) {
    struct plan *plan = measure->plan;
    enum judgement judgement = JUDGED_UNSURE;
    for (;;) {
        model_run(plan);
        judgement = plan_judge(plan);
        bool shown_by_request = judgement == JUDGED_EXCEEDS && plan->depth == DEPTH_CONTENTS;
        if (!shown_by_request && facts_send(&plan->facts, measure->caller))
            return;
        if (!measure->watching && judgement != JUDGED_EXCEEDS) {
            if (judgement == JUDGED_FITS && fence(measure))
                return;
            begin_watching(measure);
        } else if (judgement == JUDGED_UNSURE && plan->depth < DEPTH_CONTENTS) {
            plan->depth = DEPTH_CONTENTS;
        } else {
            break;
        }
    }
    if (judgement == JUDGED_FITS)
        commit(measure);
    else if (judgement == JUDGED_UNSURE && plan->facts.denied)
        refuse_for_right(measure, fact_key(plan->facts.denied), fact_command(plan->facts.denied));
    else if (judgement == JUDGED_EXCEEDS || rehearsal_is_too_costly(plan))
        refuse_unless_denied(measure);
    else
        rehearse(measure);
}

static void facts_are_in(struct facts *facts, enum outcome outcome) {
    struct plan *plan = CONTAINER_OF(facts, struct plan, facts);
    struct measure *measure = plan->context;
    const struct fact *denied = facts->denied;
    if (outcome != OUTCOME_REPLY) {
        finish(measure, outcome);
    } else if (facts->failed || (denied && reply_bars_key(fact_reply(denied)))) {
        /* Redis would give the write the same error: it is loading, say, or the key is barred. */
        text_append(&measure->reply, fact_reply(facts->failed ? facts->failed : denied));
        refuse(measure);
    } else if (denied && span_is(fact_command(denied), "watch")) {
        pool_doubt_rights(measure->caller->pool);
        start_afresh(measure);
    } else if (facts->invalid_db != measure->invalid_db) {
        measure->invalid_db = facts->invalid_db;
        measure->claimed = false;
        plan_reconsider(plan);
        attempt(measure);
    } else {
        decide(measure);
    }
}

static void right_is_known(void *context, enum outcome outcome) {
    outcome == OUTCOME_REPLY ? attempt(context) : finish(context, outcome);
}

/* Returns false while Redis is being asked. */
static bool knows_rights(struct measure *measure) {
    const enum right rights[] = {RIGHT_MULTI, RIGHT_WATCH};
    for (size_t i = 0; i < COUNT_OF(rights); i++) {
        enum answer answer = pool_right(measure->caller->pool, rights[i]);
        if (answer == ANSWER_UNKNOWN) {
            rights_ask(&measure->side, rights[i], first_judged(measure->plan), right_is_known,
                       measure);
            return false;
        }
        if (answer == ANSWER_NO) {
            measure->sole = true;
            break;
        }
    }
    return true;
}

static bool has_its_turn(struct measure *measure) {
    struct bookkeeper *keeper = keeper_of(measure);
    uint64_t keys = 0;
    if (!measure->hold.keys && !measure->running && keeper->measures_running >= MOST_RUNNING)
        return false;
    for (const struct plan_key *key = measure->plan->keys; key && !measure->hold.keys;
         key = key->hh.next)
        keys |= key->involved ? hold_bit(keeper->budgets, key->db, key->name) : 0;
    if (keys && (measure->attempts > 0 || measure->sole || measure->request.watch.active ||
                 keys & keeper->budgets->held_keys))
        hold_request(keeper, &measure->hold, keys);
    if (measure->hold.keys && !measure->hold.granted)
        return false;
    keeper->measures_running += !measure->running;
    measure->running = true;
    return true;
}

static void attempt(struct measure *measure) {
    struct plan *plan = measure->plan;
    struct bookkeeper *keeper = keeper_of(measure);
    if (plan->writer.caller->closed || keeper->stopping || keeper->loop->now >= measure->deadline) {
        bool contended = measure->attempts > 0 || !measure->running;
        finish(measure, contended ? OUTCOME_CONTENDED : OUTCOME_UNAVAILABLE);
        return;
    }
    if (!measure->claimed && !knows_rights(measure))
        return;
    if (!measure->claimed && has_its_turn(measure))
        measure->claimed = plan_claim(plan, measure->sole ? CLAIM_SOLE : CLAIM_CREDIT);
    if (!measure->claimed || (measure->sole && !plan_is_quiet(plan))) {
        wait_a_moment(measure);
        return;
    }
    facts_clear(&plan->facts);
    plan->margin = NO_MARGIN;
    measure->form.fenced = measure->watching = false;
    if (!plan->changes_db && plan_needs_no_facts(plan)) {
        commit(measure);
        return;
    }
    plan->depth = DEPTH_SIZES;
    if (measure->sole ||
        (measure->attempts < ATTEMPTS_BEFORE_FENCE && !measure->request.watch.active))
        begin_watching(measure);
    decide(measure);
}

void measure_start(const struct writer *writer, const struct measure_request *request) {
    struct bookkeeper *keeper = writer->keeper;
    struct measure *measure = account_alloc(sizeof *measure);
    *measure = (struct measure){.request = *request,
                                .plan = plan_new(writer, request->statements, request->count),
                                .watch = request->watch,
                                .deadline = keeper->loop->now + keeper->router->timeout};
    caller_init_aside(&measure->own, writer->caller);
    caller_init_aside(&measure->side, writer->caller);
    measure->caller = request->use_own_links ? writer->caller : &measure->own;
    measure->plan->context = measure;
    measure->plan->facts.done = facts_are_in;
    measure->plan->facts.watch = &measure->watch;
    stat_add(&keeper->loop->stats, STAT_WRITES_MEASURED, 1);
    DL_APPEND(keeper->waiting, measure);
    loop_defer(keeper->loop, &keeper->wake_task);
}
