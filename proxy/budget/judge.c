/* Compares each judged key's shape at the end of a plan with its rule. */
#include "plan.h"

/* A key that is already over its limit may stay as large as it was. */
static enum judgement compare(struct range end, struct range start, int64_t limit) {
    if (limit == 0 || (end.high < UNBOUNDED && (end.high <= limit || end.high <= start.low)))
        return JUDGED_FITS;
    return end.low > limit && end.low > start.high ? JUDGED_EXCEEDS : JUDGED_UNSURE;
}

static enum judgement judge_limit(struct plan *plan, const struct plan_key *key, enum limit limit,
                                  struct range end, struct range start) {
    enum judgement judgement = compare(end, start, limit_of(key->rule, limit));
    if (judgement != JUDGED_EXCEEDS)
        return judgement;
    if (key->now.confused || key->now.assumed)
        return JUDGED_UNSURE;
    plan->culprit = key;
    bool has_start = start.low == start.high && limit != LIMIT_ELEMENT_BYTES;
    plan->excess = (struct excess){limit, end.low, has_start ? start.low : NOT_READ};
    return judgement;
}

static bool is_cut_instead(const struct plan_key *key) {
    const struct rule *rule = key->rule;
    return !key->now.confused && rule->max_elements &&
           (rule_trims(rule, key->now.type) ||
            (key->now.type == TYPE_STREAM && key->cap != NO_CAP && key->cap <= rule->max_elements));
}

static enum judgement judge_key(struct plan *plan, struct plan_key *key) {
    const struct shape *end = &key->now;
    bool is_string = end->type == TYPE_STRING;
    struct range start = key->first.size;
    enum judgement worst = JUDGED_FITS;
    if (!key->first.assumed && is_string != (key->first.type == TYPE_STRING))
        start = exactly(0);

    if (is_string || end->confused)
        worst = judge_limit(plan, key, LIMIT_LENGTH, end->size, start);
    if (is_string && !end->confused)
        return worst;
    if (!is_cut_instead(key)) {
        worst = max_i64(worst, judge_limit(plan, key, LIMIT_ELEMENTS, end->size, start));
    } else if (end->size.high > key->rule->max_elements) {
        key->trim = trim_for(key->rule, end->type, key->growth_flags);
        /* The cut must be bounded, and for that the size must be known. */
        worst = end->size.high < UNBOUNDED && !end->assumed ? worst : JUDGED_UNSURE;
    }
    if (worst != JUDGED_EXCEEDS)
        worst =
            max_i64(worst, judge_limit(plan, key, LIMIT_ELEMENT_BYTES, end->largest, exactly(0)));
    if (worst != JUDGED_EXCEEDS)
        worst =
            max_i64(worst, judge_limit(plan, key, LIMIT_MEMORY, end->memory, key->first.memory));
    return worst;
}

enum judgement plan_judge(struct plan *plan) {
    enum judgement worst = JUDGED_FITS;
    for (struct plan_key *key = plan->keys; key; key = key->hh.next) {
        key->trim = TRIM_NONE;
        key->judgement = JUDGED_FITS;
        if (key->judged && key->ticket.claim.kind != CLAIM_CREDIT && worst != JUDGED_EXCEEDS &&
            !(plan->facts.invalid_db && key->db >= plan->facts.invalid_db))
            key->judgement = judge_key(plan, key);
        worst = max_i64(worst, key->judgement);
    }
    return worst;
}
