/* Carries out the decision on a measured write: commits it, or refuses it. */
#include "measure.h"

enum { ATTEMPTS_TO_CONFIRM_REFUSAL = 4 };

static void report_culprit(const struct plan *plan, struct text *out) {
    const struct plan_key *culprit = plan->culprit;
    const struct shape *first = &culprit->first;
    struct refused_key key = {culprit->rule, culprit->db, culprit->name, {.type = TYPE_UNKNOWN}};
    if (!first->assumed && !first->confused && first->size.low == first->size.high)
        key.size = (struct key_size){first->type, first->size.low, SIZE_UNKNOWN, false};
    report_refusal(&plan->writer, &key, &plan->excess, out);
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
        measure_try_again(measure);
        return;
    }
    if (!measure->reply.block)
        report_culprit(plan, &measure->reply);
    measure_finish(measure, OUTCOME_REPLY);
}

/* An empty transaction ends the WATCH, and tells whether the keys stood still. */
void measure_refuse(struct measure *measure) {
    struct call shape = {.done = refusal_confirmed, .replies = 2};
    struct text request = {0};
    if (!measure->watch.active) {
        refusal_confirmed(&measure->call, OUTCOME_REPLY, slice_borrow(SPAN("*0\r\n")));
        return;
    }
    watch_aim(&measure->watch, measure->caller, &shape);
    WRITE_COMMAND(&request, SPAN("MULTI"));
    WRITE_COMMAND(&request, SPAN("EXEC"));
    measure_send(measure, measure->caller, &request, shape);
}

static void write_was_tried(struct call *call, enum outcome outcome, struct slice replies) {
    struct measure *measure = measure_of(call);
    reply_take(&replies.bytes);
    struct span queued = reply_take(&replies.bytes);
    if (outcome == OUTCOME_REPLY && reply_is_denial(queued)) {
        text_release(&measure->reply);
        text_append(&measure->reply, queued);
    }
    measure_refuse(measure);
}

/* Large values are left out, since they make no difference to the user's rights. */
static void write_trial(const struct statement *statement, struct text *out) {
    WRITE_COMMAND(out, SPAN("MULTI"));
    write_header(out, '*', (int64_t)statement->argc);
    for (size_t i = 0; i < statement->argc; i++)
        write_bulk(out, statement->argv[i].len < LARGE_MESSAGE ? statement->argv[i] : SPAN(""));
    WRITE_COMMAND(out, SPAN("DISCARD"));
}

void measure_refuse_unless_denied(struct measure *measure) {
    const struct pool *pool = measure->caller->pool;
    struct text request = {0};
    if (measure->request.is_transaction ||
        (!measure->reply.block && !is_named_user(&measure->plan->writer)) ||
        pool_last_right(pool, RIGHT_MULTI) != ANSWER_YES ||
        pool_last_right(pool, RIGHT_DISCARD) != ANSWER_YES) {
        measure_refuse(measure);
        return;
    }
    write_trial(measure->request.statements[0], &request);
    measure_send(measure, &measure->side, &request,
                 (struct call){.done = write_was_tried, .replies = 3, .flags = CALL_NO_REDIRECT});
}

void measure_refuse_for_right(struct measure *measure, struct span key, struct span right) {
    report_missing_right(&measure->plan->writer, key, right, &measure->reply);
    measure_refuse_unless_denied(measure);
}

static void committed(struct call *call, enum outcome outcome, struct slice replies) {
    struct measure *measure = measure_of(call);
    struct span last = reply_last(replies.bytes);
    bool bound = call->flags & CALL_NO_RETRY;
    measure->watch = (struct watch){0};
    if (outcome != OUTCOME_REPLY) {
        (bound && outcome == OUTCOME_UNAVAILABLE) ? measure_try_again(measure)
                                                  : measure_finish(measure, outcome);
        return;
    }
    if (measure->form.wrapped &&
        (reply_is_nil(last) || (bound && replies_redirect(replies.bytes)))) {
        measure_try_again(measure);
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
            measure_try_again(measure);
            return;
        }
        text_append(&measure->reply, error);
    }
    plan_settle(measure->plan, reply_is_error(last) ? OUTCOME_UNAVAILABLE : OUTCOME_REPLY);
    measure_finish(measure, OUTCOME_REPLY);
}

void measure_commit(struct measure *measure) {
    struct plan *plan = measure->plan;
    struct call shape = {.done = committed, .flags = CALL_WRITES};
    struct text request = {0};
    bool cuts = false;
    for (const struct plan_key *key = plan->keys; key; key = key->hh.next)
        cuts |= key->trim != TRIM_NONE;
    measure->form.wrapped =
        measure->request.is_transaction || measure->watch.active || measure->form.fenced || cuts;
    if (measure->request.judge_only) {
        measure_finish(measure, OUTCOME_REPLY);
    } else if (measure->request.refuse_only) {
        measure_refuse_for_right(measure, first_judged(plan), SPAN("EVAL on it"));
    } else if (measure->form.wrapped &&
               pool_last_right(measure->caller->pool, RIGHT_MULTI) == ANSWER_NO) {
        measure_refuse_for_right(measure, first_judged(plan), SPAN("MULTI"));
    } else if (!watch_aim(&measure->watch, measure->caller, &shape)) {
        measure_start_afresh(measure);
    } else {
        if (measure->form.fenced)
            shape.flags |= CALL_NO_RETRY | CALL_NO_REDIRECT;
        shape.replies = commit_write(plan, measure->form, &request);
        measure_send(measure, measure->caller, &request, shape);
    }
}
