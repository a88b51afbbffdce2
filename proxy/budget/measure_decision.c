/* Asks Redis more and more until a measured write is known to fit, or not to. */
#include "measure.h"

static void rehearsed(struct call *call, enum outcome outcome, struct slice replies) {
    struct measure *measure = measure_of(call);
    if (outcome != OUTCOME_REPLY) {
        measure_finish(measure, outcome == OUTCOME_IN_DOUBT ? OUTCOME_UNAVAILABLE : outcome);
        return;
    }
    struct span error = rehearsal_read(measure->plan, replies.bytes);
    enum judgement judgement = error.len ? JUDGED_UNSURE : plan_judge(measure->plan);
    if (judgement == JUDGED_FITS) {
        measure_commit(measure);
    } else if (judgement == JUDGED_EXCEEDS) {
        measure_refuse_unless_denied(measure);
    } else if (error.len > 0 && !reply_is_denial(error)) {
        text_append(&measure->reply, error);
        measure_refuse(measure);
    } else {
        measure_refuse_for_right(
            measure, first_judged(measure->plan),
            SPAN("COPY, UNLINK, EVAL and the size commands, on keys that extend its name"));
    }
}

static void rehearse(struct measure *measure) {
    struct text request = {0};
    if (pool_last_right(measure->caller->pool, RIGHT_MULTI) != ANSWER_YES) {
        measure_refuse_for_right(measure, first_judged(measure->plan), SPAN("MULTI"));
        return;
    }
    measure->side.spoiled |= measure->plan->changes_db;
    uint32_t replies = rehearsal_write(measure->plan, &request);
    measure_send(measure, &measure->side, &request,
                 (struct call){.done = rehearsed, .replies = replies});
}

static void fence_was_tried(struct call *call, enum outcome outcome, struct slice reply) {
    struct measure *measure = measure_of(call);
    bool works = outcome == OUTCOME_REPLY && span_equals(reply.bytes, SPAN(":1\r\n"));
    measure->fence = works ? FENCE_WORKS : FENCE_UNUSABLE;
    measure->plan->margin = NO_MARGIN;
    measure->plan->depth = DEPTH_SIZES;
    measure_decide(measure);
}

void measure_begin_watching(struct measure *measure) {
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
        measure_commit(measure);
        return true;
    }
    commit_write_fence_trial(measure->plan, &request);
    measure_send(measure, &measure->side, &request,
                 (struct call){.done = fence_was_tried, .replies = 1, .flags = CALL_NO_REDIRECT});
    return true;
}

void measure_decide(struct measure *measure) {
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
            measure_begin_watching(measure);
        } else if (judgement == JUDGED_UNSURE && plan->depth < DEPTH_CONTENTS) {
            plan->depth = DEPTH_CONTENTS;
        } else {
            break;
        }
    }
    if (judgement == JUDGED_FITS)
        measure_commit(measure);
    else if (judgement == JUDGED_UNSURE && plan->facts.denied)
        measure_refuse_for_right(measure, fact_key(plan->facts.denied),
                                 fact_command(plan->facts.denied));
    else if (judgement == JUDGED_EXCEEDS || rehearsal_is_too_costly(plan))
        measure_refuse_unless_denied(measure);
    else
        rehearse(measure);
}

void measure_take_facts(struct facts *facts, enum outcome outcome) {
    struct plan *plan = CONTAINER_OF(facts, struct plan, facts);
    struct measure *measure = plan->context;
    const struct fact *denied = facts->denied;
    if (outcome != OUTCOME_REPLY) {
        measure_finish(measure, outcome);
    } else if (facts->failed || (denied && reply_bars_key(fact_reply(denied)))) {
        /* Redis would give the write the same error: it is loading, say, or the key is barred. */
        text_append(&measure->reply, fact_reply(facts->failed ? facts->failed : denied));
        measure_refuse(measure);
    } else if (denied && span_is(fact_command(denied), "watch")) {
        pool_doubt_rights(measure->caller->pool);
        measure_start_afresh(measure);
    } else if (facts->invalid_db != measure->invalid_db) {
        measure->invalid_db = facts->invalid_db;
        measure->claimed = false;
        plan_reconsider(plan);
        measure_attempt(measure);
    } else {
        measure_decide(measure);
    }
}
