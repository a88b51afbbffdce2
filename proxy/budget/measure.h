/* The measured way: WATCH the keys, ask Redis what the plan needs to know, decide, and commit. If a
 * key changed meanwhile, the commit fails and the attempt is made again. */
#ifndef KEYCAP_BUDGET_MEASURE_H
#define KEYCAP_BUDGET_MEASURE_H

#include "plan.h"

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

static inline struct span first_judged(const struct plan *plan) {
    const struct plan_key *key = plan->keys;
    while (key && !key->judged && key->hh.next)
        key = key->hh.next;
    return key ? key->name : SPAN("");
}

static inline struct measure *measure_of(struct call *call) {
    return CONTAINER_OF(call, struct measure, call);
}

/* measure.c. Any step may finish the measure, which frees it. */
void measure_attempt(struct measure *measure);
void measure_try_again(struct measure *measure);
/* The same on new links, since the old ones may hold a WATCH. */
void measure_start_afresh(struct measure *measure);
void measure_finish(struct measure *measure, enum outcome outcome);
/* Releases `request`. */
void measure_send(struct measure *measure, struct caller *caller, struct text *request,
                  struct call shape);

/* measure_decision.c */
void measure_begin_watching(struct measure *measure);
void measure_decide(struct measure *measure);
void measure_take_facts(struct facts *facts, enum outcome outcome);

/* measure_ending.c */
void measure_commit(struct measure *measure);
/* Answers with `reply`, or if that is empty with the plan's excess. */
void measure_refuse(struct measure *measure);
/* If the user may not run the write at all, Redis's own words say so. */
void measure_refuse_unless_denied(struct measure *measure);
void measure_refuse_for_right(struct measure *measure, struct span key, struct span right);

#endif
