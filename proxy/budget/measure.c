/* A measured write's life: it waits for its turn, makes attempts, and ends. */
#include "measure.h"

enum {
    MOST_RUNNING = 128,
    WAIT_MS = 1,
    ATTEMPTS_BEFORE_FENCE = 2,
};

static struct bookkeeper *keeper_of(const struct measure *measure) {
    return measure->plan->writer.keeper;
}

void measure_finish(struct measure *measure, enum outcome outcome) {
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
        measure_attempt(waiting);
    }
}

void measure_send(struct measure *measure, struct caller *caller, struct text *request,
                  struct call shape) {
    measure->call = shape;
    measure->call.slot = key_slot(first_judged(measure->plan));
    call_send(caller, &measure->call, text_slice(request));
    text_release(request);
}

void measure_try_again(struct measure *measure) {
    plan_settle(measure->plan, OUTCOME_UNAVAILABLE);
    text_release(&measure->reply);
    measure->claimed = false;
    measure->watch = (struct watch){0};
    /* The client's WATCH has gone with the failed EXEC, so the client must try again itself. */
    if (measure->request.watch.active) {
        write_nil_array(&measure->reply, measure->caller->pool->identity.protocol);
        measure_finish(measure, OUTCOME_REPLY);
    } else if (++measure->attempts > ATTEMPTS_BEFORE_FENCE * 2) {
        wait_a_moment(measure);
    } else {
        measure_attempt(measure);
    }
}

void measure_start_afresh(struct measure *measure) {
    if (measure->caller == &measure->own) {
        measure->own.spoiled = true;
        caller_use_shared_links(&measure->own);
        caller_use_own_links(&measure->own);
    }
    measure_try_again(measure);
}

static void right_is_known(void *context, enum outcome outcome) {
    outcome == OUTCOME_REPLY ? measure_attempt(context) : measure_finish(context, outcome);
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

void measure_attempt(struct measure *measure) {
    struct plan *plan = measure->plan;
    struct bookkeeper *keeper = keeper_of(measure);
    if (plan->writer.caller->closed || keeper->stopping || keeper->loop->now >= measure->deadline) {
        bool contended = measure->attempts > 0 || !measure->running;
        measure_finish(measure, contended ? OUTCOME_CONTENDED : OUTCOME_UNAVAILABLE);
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
        measure_commit(measure);
        return;
    }
    plan->depth = DEPTH_SIZES;
    if (measure->sole ||
        (measure->attempts < ATTEMPTS_BEFORE_FENCE && !measure->request.watch.active))
        measure_begin_watching(measure);
    measure_decide(measure);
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
    measure->plan->facts.done = measure_take_facts;
    measure->plan->facts.watch = &measure->watch;
    stat_add(&keeper->loop->stats, STAT_WRITES_MEASURED, 1);
    DL_APPEND(keeper->waiting, measure);
    loop_defer(keeper->loop, &keeper->wake_task);
}
