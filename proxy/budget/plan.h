/* A write on several keys, or a transaction, judged by each key's size at its end. */
#ifndef KEYCAP_BUDGET_PLAN_H
#define KEYCAP_BUDGET_PLAN_H

#include "facts.h"

struct range {
    int64_t low;
    int64_t high;
};

/* What a key may be like at some point of the plan. */
struct shape {
    enum value_type type; /* unless `sure`, only the type that it has if it is not missing */
    bool sure;
    bool confused; /* it may be of more than one type */
    bool assumed;  /* nobody has looked, so it may be of a type that makes every step fail */
    struct range size;
    struct range memory;
    struct range largest; /* of the elements that the plan brings */
};

enum judgement { JUDGED_FITS, JUDGED_UNSURE, JUDGED_EXCEEDS };

struct member;

struct plan_key {
    UT_hash_handle hh;
    int db;
    struct span name;
    uint64_t hash;
    enum value_type guess;
    bool involved; /* what happens to it can affect a judged key */
    bool judged;
    bool changed;
    bool is_source;
    struct ticket ticket; /* has a rule while the key is claimed */
    const struct rule *rule;
    struct demand demand;
    bool varied;      /* it grows as more than one type, or not by what the request shows */
    bool only_script; /* nothing but scripts grow it */

    /* The model's, made anew for each judgement. */
    struct shape first;
    struct shape now;
    int64_t size_read;
    int64_t memory_read;
    int64_t touched;  /* elements that the plan has added, changed or removed so far */
    int64_t added;    /* those of them that were new */
    int64_t taken[2]; /* those that were moved off its tail, and its head */
    uint32_t thinnings;
    bool replaced; /* it no longer holds what Redis holds now */
    bool emptied;  /* and it holds only the members listed */
    bool thinned;  /* members may have gone unnamed */
    int64_t cap;   /* of the last XADD, if that was approximate */
    unsigned growth_flags;
    struct member *members;
    int64_t added_members; /* those that the plan has added, and that are sure to be there */
    enum judgement judgement;
    enum trim_end trim;
    int64_t trimmed;
    int64_t size_after_cut;
    uint32_t copied_at; /* where in the rehearsal it is measured, before and after */
    uint32_t measured_at;
};

struct step {
    const struct statement *statement;
    int db;
    bool involved;
    bool empties; /* FLUSHDB or FLUSHALL */
};

/* How much a judgement may ask of Redis. */
enum depth { DEPTH_REQUEST, DEPTH_SIZES, DEPTH_CONTENTS };

enum { NO_MARGIN = -1 };

struct plan {
    struct writer writer;
    struct tenure *tenure;
    size_t step_count;
    struct plan_key *keys;
    size_t judged_keys;
    bool changes_db;
    bool swaps;
    int last_db; /* the one that is selected at its end */
    bool wants_memory;
    struct statement *own_statement;

    struct facts facts;
    void *context; /* for whoever waits for the facts */
    enum depth depth;
    int64_t margin; /* judge as if each key could shrink to nothing, or grow by this much */
    const struct plan_key *culprit;
    struct excess excess;
    struct step steps[];
};

/* plan.c. The statements must outlive the plan. */
struct plan *plan_new(const struct writer *writer, struct statement *const *statements,
                      size_t count);
/* Lays the steps out again, now that the facts have shown a SELECT to fail. */
void plan_reconsider(struct plan *plan);
void plan_free(struct plan *plan);
struct plan_key *plan_find(const struct plan *plan, int db, struct span name);
/* Where the keys of a database are after the plan's SWAPDB steps. */
int plan_db_at_end(const struct plan *plan, int db);
int change_db(const struct step *step, const struct change *change);
/* Claims all keys or none. */
bool plan_claim(struct plan *plan, enum claim_kind kind);
bool plan_is_quiet(const struct plan *plan);
bool plan_needs_no_facts(struct plan *plan);
/* Any outcome but OUTCOME_REPLY and OUTCOME_IN_DOUBT says that nothing was written. */
void plan_settle(struct plan *plan, enum outcome outcome);

/* model.c. Follows the steps with what is known, and asks for what is not. */
void model_run(struct plan *plan);

/* shape.c */
enum answer shape_exists(const struct shape *shape);
/* Makes `shape` cover `other` too. */
void shape_join(struct shape *shape, const struct shape *other);
/* Readies a key for a command of `type`. False if that is sure to fail, or nobody can tell. */
bool shape_admits(struct shape *shape, enum value_type type);
void shape_grow(struct shape *shape, struct range elements, struct range bytes,
                struct range largest);
void shape_shrink(struct shape *shape, struct range elements);
extern const struct shape shape_missing;
extern const struct shape shape_unknown;

static inline struct range exactly(int64_t number) {
    return (struct range){number, number};
}

/* members.c. With `sure` false, the change may not happen at all. */
void members_add(struct plan *plan, struct plan_key *key, const struct change *change, bool sure);
/* Returns whether the last item was there. */
enum answer members_remove(struct plan *plan, struct plan_key *key, const struct change *change);
void members_forget(struct plan_key *key);
/* Any member may have gone. */
void members_thin(struct plan_key *key);

/* counter.c. The length that INCR or one of its kin leaves, or NOT_READ. */
int64_t counter_length(struct plan *plan, const struct plan_key *key,
                       const struct statement *statement);

/* removal.c */
void model_removal(struct plan *plan, struct plan_key *key, const struct change *change);
void model_stream_cap(struct plan *plan, struct plan_key *key, const struct change *change);
/* Whether a key is still as Redis has it, so that Redis can be asked about its contents. */
bool model_may_ask(const struct plan *plan, const struct plan_key *key);
/* Makes a key something else, or if not `sure`, either that or what it was. */
void model_replace(struct plan_key *key, const struct shape *shape, bool sure);

/* judge.c. Sets `culprit` and `excess` for JUDGED_EXCEEDS, and each key's `trim`. */
enum judgement plan_judge(struct plan *plan);

/* rehearsal.c. Runs the steps on scratch copies of their keys, in a transaction that leaves nothing
 * behind. Returns the number of replies. */
uint32_t rehearsal_write(struct plan *plan, struct text *out);
/* A rehearsal must not copy a key that is far over its budget: that would stall Redis, and could
 * make it evict. Such a key takes only what is shown not to grow it. True if the plan is refused.
 */
bool rehearsal_is_too_costly(struct plan *plan);
/* Sets the judged keys' shapes from the replies. Returns the first error if it did not run. */
struct span rehearsal_read(struct plan *plan, struct span replies);

/* commit.c */
struct commit_form {
    bool wrapped; /* in MULTI and EXEC */
    bool fenced;
};

/* Finds a margin by which the keys may grow before the commit. False if there is none. */
bool commit_can_fence(struct plan *plan);
/* Returns the number of replies. */
uint32_t commit_write(const struct plan *plan, struct commit_form form, struct text *out);
/* Takes the replies to the plan's own trimming out of EXEC's, and notes what they cut. */
void commit_read(struct plan *plan, struct span exec_reply, bool as_array, struct text *out);
/* A fence that fails on purpose, to prove that the user's rights let one work. */
void commit_write_fence_trial(const struct plan *plan, struct text *out);

#endif
