/* Which statements concern split keys, and what this process's rules say about them. */
#include "plan.h"

#include "chart.h"

#include <xxhash.h>

/* Dividing a larger piece would hold Redis up for longer than a budget is meant to. */
enum { PIECE_ELEMENTS = 1024 };

struct splits *splits_start(struct directory *directory, bool sweeps) {
    struct splits *splits = mem_zalloc(sizeof *splits);
    splits->directory = directory;
    splits->has_prefixes = true;
    pthread_mutex_init(&splits->lock, NULL);
    library_build(splits);
    steward_start(splits, sweeps);
    return splits;
}

void splits_stop(struct splits *splits) {
    steward_stop(splits->steward);
}

void splits_free(struct splits *splits) {
    prefixes_free(splits);
    pthread_mutex_destroy(&splits->lock);
    free(splits->script.source);
    free(splits->direct_script.source);
    free(splits);
}

struct splitter *splitter_new(struct splits *splits, struct router *router,
                              const struct policy *policy) {
    struct splitter *splitter = mem_zalloc(sizeof *splitter);
    splitter->splits = splits;
    splitter->router = router;
    splitter->has_prefixes = &splits->has_prefixes;
    splitter_set_policy(splitter, policy);
    return splitter;
}

void splitter_set_policy(struct splitter *splitter, const struct policy *policy) {
    splitter->policy = policy;
    splitter->has_rules = false;
    for (size_t i = 0; policy && !policy->dry_run && i < policy->rule_count; i++)
        splitter->has_rules |= policy->rules[i].action == ACTION_SPLIT;
}

void splitter_stop(struct splitter *splitter) {
    splitter->stopping = true;
    chores_stop(splitter);
    errands_wake(splitter);
}

void splitter_free(struct splitter *splitter) {
    assert(!splitter->chores && !splitter->sleepers);
    codec_free(splitter->codec);
    charts_free(splitter);
    free(splitter);
}

static uint64_t hash_of(struct span key) {
    return XXH3_64bits(key.data, key.len);
}

static uint32_t fingerprint(uint64_t hash) {
    return (uint32_t)(hash >> 32) | 1;
}

bool key_is_hinted(const struct splitter *splitter, struct span key) {
    uint64_t hash = hash_of(key);
    return splitter->hints[hash % HINTS] == fingerprint(hash);
}

bool splitter_has_seen(const struct splitter *splitter, const struct statement *statement) {
    struct key_list keys = statement_keys(statement);
    return key_is_hinted(splitter, statement->argv[key_position(&keys, 0)]);
}

void key_set_hint(struct splitter *splitter, struct span key, bool is_split) {
    uint64_t hash = hash_of(key);
    if (is_split || splitter->hints[hash % HINTS] == fingerprint(hash))
        splitter->hints[hash % HINTS] = is_split ? fingerprint(hash) : 0;
}

enum { PIN_WAYS = 8 };

/* The place that has the key's pin, or else a free one, or else any. */
static _Atomic uint32_t *pin_for(struct splits *splits, uint64_t hash) {
    _Atomic uint32_t *ways = &splits->pins[hash % (PINS / PIN_WAYS) * PIN_WAYS];
    for (size_t i = 0; i < PIN_WAYS; i++) {
        uint32_t pin = atomic_load_explicit(&ways[i], memory_order_relaxed);
        if (pin == 0 || pin == fingerprint(hash))
            return &ways[i];
    }
    return &ways[hash / PINS % PIN_WAYS];
}

void key_pin(struct splits *splits, struct span key) {
    uint64_t hash = hash_of(key);
    atomic_store_explicit(pin_for(splits, hash), fingerprint(hash), memory_order_relaxed);
}

static const struct rule *size_rule(const struct splitter *splitter, struct span key) {
    const struct rule *rule =
        splitter->policy ? policy_match(splitter->policy, key.data, key.len) : NULL;
    return rule && (rule->max_elements || rule->max_bytes || rule->max_element_bytes) ? rule : NULL;
}

static bool is_enforced(const struct splitter *splitter, const struct rule *rule) {
    return rule && rule->action != ACTION_OBSERVE && !splitter->policy->dry_run;
}

static const struct rule *enforcing_rule(const struct splitter *splitter, struct span key) {
    const struct rule *rule = size_rule(splitter, key);
    return is_enforced(splitter, rule) ? rule : NULL;
}

struct terms terms_of(const struct splitter *splitter, struct span key) {
    const struct rule *rule = size_rule(splitter, key);
    if (!is_enforced(splitter, rule))
        return (struct terms){.is_budgeted = rule};
    /* To a script, any other rule is a total. */
    struct terms terms = {.rule = (uintptr_t)rule,
                          .total_elements = rule->max_elements,
                          .total_bytes = rule->max_bytes,
                          .element_bytes = rule->max_element_bytes,
                          .prefix_len = (uint32_t)rule->prefix_len,
                          .is_budgeted = rule->action != ACTION_SPLIT,
                          .trims = rule->action == ACTION_TRIM};
    if (rule->action != ACTION_SPLIT)
        return terms;
    uint64_t hash = hash_of(key);
    terms.elements = rule->max_elements;
    terms.piece_elements =
        min_i64(rule->max_elements ? rule->max_elements : PIECE_ELEMENTS, PIECE_ELEMENTS);
    terms.bytes = rule->max_bytes;
    terms.total_elements = rule->max_total_elements;
    terms.total_bytes = rule->max_total_bytes;
    terms.splits = true;
    terms.compresses = rule->compress;
    terms.is_pinned = atomic_load_explicit(pin_for(splitter->splits, hash), memory_order_relaxed) ==
                      fingerprint(hash);
    return terms;
}

struct span prefix_for(const struct splitter *splitter, struct span key) {
    const struct rule *rule = enforcing_rule(splitter, key);
    if (rule && rule->action == ACTION_SPLIT)
        return (struct span){key.data, rule->prefix_len};
    return (struct span){key.data, prefix_length(splitter->splits, key)};
}

static bool forges_head(const struct statement *statement) {
    const size_t words = 2 * (size_t)HEAD_FIELDS;
    return statement->argc > words + 2 && command_is(statement->command, "xadd") &&
           head_read(statement->argv[1], statement->argv + statement->argc - words,
                     &(struct head){0});
}

static bool grows_under_other_rule(const struct splitter *splitter,
                                   const struct statement *statement) {
    struct change change;
    statement_change(statement, 0, &change);
    const struct rule *rule = enforcing_rule(splitter, *change.key);
    return rule && rule->action != ACTION_SPLIT;
}

enum split_way split_way(const struct splitter *splitter, const struct statement *statement) {
    return split_way_in(splitter, statement, 0);
}

enum split_way split_way_in(const struct splitter *splitter, const struct statement *statement,
                            unsigned circumstances) {
    struct key_list keys = plan_keys(statement);
    bool may_be_split = circumstances & WAY_MAY_BE_SPLIT;
    bool has_split_rule = false;
    bool has_other_rule = false;
    if (keys.count > 0 &&
        !atomic_load_explicit(&splitter->splits->has_read_record, memory_order_acquire))
        return SPLIT_UNKNOWN;
    for (size_t i = 0; i < keys.count; i++) {
        struct span key = statement->argv[key_position(&keys, i)];
        const struct rule *rule = enforcing_rule(splitter, key);
        bool splits = rule && rule->action == ACTION_SPLIT;
        bool is_covered = splits || prefix_known(splitter->splits, key) >= 0;
        if ((is_covered || key.len == strlen(PREFIX_RECORD)) && name_is_bookkeeping(key))
            return SPLIT_FORBIDDEN;
        may_be_split |= is_covered;
        has_split_rule |= splits;
        has_other_rule |= rule && !splits;
    }
    if (!may_be_split)
        return SPLIT_UNCONCERNED;
    if (forges_head(statement))
        return SPLIT_FORBIDDEN;
    enum value_type type = TYPE_UNKNOWN;
    const struct planner *planner = planner_find(statement, &type);
    if (planner && !planner->plan)
        return SPLIT_UNCONCERNED;
    /* Another rule keeps its own ways for as long as the keys are plain. A head must never be
     * renamed by those, should one appear after the probe. */
    bool is_budgeted = has_other_rule && !has_split_rule && circumstances & WAY_IN_TRANSACTION;
    if (has_other_rule && statement->command->flags & COMMAND_GROWS)
        is_budgeted = statement_change_count(statement) > 1
                          ? !has_split_rule
                          : grows_under_other_rule(splitter, statement);
    is_budgeted &= !planner || !(planner->flags & STEP_MOVES_HEADS);
    return planner && !is_budgeted ? SPLIT_PLANNED : SPLIT_PROBED;
}
