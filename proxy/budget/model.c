/* Follows a plan's steps, keeping for each key the least and the most that it can be. */
#include "plan.h"

enum { STORED_ELEMENT_OVERHEAD = 160, STORED_KEY_OVERHEAD = 1024 };

static struct range read_or_any(const struct plan *plan, int64_t read) {
    if (read == NOT_READ)
        return (struct range){0, UNBOUNDED};
    return plan->margin == NO_MARGIN ? exactly(read) : (struct range){0, read + plan->margin};
}

static void load_memory(struct plan *plan, struct plan_key *key) {
    struct shape *shape = &key->first;
    const struct claim *claim = &key->ticket.claim;
    bool on_allowance = key->judged && !claim->measures_memory && !key->varied && !key->is_source;
    if (shape->type == TYPE_STRING) {
        shape->memory = shape->size;
    } else if (!plan->wants_memory || on_allowance) {
        shape->memory = exactly(0);
    } else if (key->size_read != NOT_READ) {
        int64_t samples = key->size_read > EXACT_MEMORY_ELEMENTS ? MEMORY_SAMPLES : 0;
        key->memory_read = key->size_read == 0 && shape->type != TYPE_OTHER
                               ? 0
                               : facts_memory(&plan->facts, key->db, key->name, samples);
        if (key->memory_read != NOT_READ)
            shape->memory = exactly(key->memory_read);
    }
}

static void load(struct plan *plan, struct plan_key *key) {
    enum value_type type = key->guess;
    key->size_read = key->memory_read = NOT_READ;
    if (plan->depth == DEPTH_CONTENTS && (type == TYPE_STRING || type == TYPE_STREAM) &&
        facts_size(&plan->facts, key->db, key->name, &type) == 0)
        type = TYPE_UNKNOWN; /* these two can be empty without being missing */
    bool asks_type = !type_size_command(type);
    if (plan->depth > DEPTH_REQUEST)
        key->size_read = facts_size(&plan->facts, key->db, key->name, &type);

    key->first =
        (struct shape){.size = read_or_any(plan, key->size_read), .memory = {0, UNBOUNDED}};
    key->first.assumed = key->size_read == NOT_READ;
    if (!key->first.assumed) {
        bool may_be_empty = type == TYPE_STRING || type == TYPE_STREAM;
        key->first.type = type;
        key->first.size = type == TYPE_NONE ? exactly(0) : key->first.size;
        key->first.sure = type == TYPE_NONE ||
                          (plan->margin == NO_MARGIN && (key->size_read > 0 || asks_type ||
                                                         type != key->guess || !may_be_empty));
        if (key->first.sure && key->size_read == 0 && !may_be_empty && type != TYPE_OTHER)
            key->first.type = TYPE_NONE;
    }
    load_memory(plan, key);

    members_forget(key);
    key->now = key->first;
    key->touched = key->added = key->taken[0] = key->taken[1] = 0;
    key->replaced = key->emptied = key->thinned = false;
    key->cap = NO_CAP;
}

bool model_may_ask(const struct plan *plan, const struct plan_key *key) {
    return plan->depth == DEPTH_CONTENTS && !key->replaced && !key->thinned && key->touched == 0;
}

void model_replace(struct plan_key *key, const struct shape *shape, bool sure) {
    if (sure)
        key->now = *shape;
    else
        shape_join(&key->now, shape);
    members_forget(key);
    key->replaced = true;
    key->emptied = shape_exists(&key->now) == ANSWER_NO;
    key->thinned = false;
}

/* Whether the change's condition on its key holds. */
static enum answer condition(const struct plan_key *key, const struct change *change) {
    enum answer exists = shape_exists(&key->now);
    bool other_type = exists == ANSWER_YES && key->now.type != TYPE_STRING;
    if ((change->flags & IF_MISSING && exists == ANSWER_YES) ||
        (change->flags & IF_PRESENT && exists == ANSWER_NO) ||
        (change->flags & IF_STRING && other_type))
        return ANSWER_NO;
    bool depends = change->flags & (IF_MISSING | IF_PRESENT | IF_STRING);
    return change->flags & IF_UNKNOWN || (depends && exists == ANSWER_UNKNOWN) ? ANSWER_UNKNOWN
                                                                               : ANSWER_YES;
}

static void overwrite(struct plan_key *key, const struct change *change, const struct shape *shape,
                      bool sure) {
    enum answer happens = condition(key, change);
    if (happens != ANSWER_NO)
        model_replace(key, shape, sure && happens == ANSWER_YES);
}

static void push(struct plan_key *key, int64_t count, struct payload payload, bool sure) {
    shape_grow(&key->now, (struct range){sure * count, count},
               (struct range){sure * payload.total, payload.total},
               (struct range){sure * payload.largest, payload.largest});
}

static void push_items(struct plan *plan, struct plan_key *key, const struct change *change,
                       bool sure) {
    /* An XADD fails if its ID is not the newest, and then its cap does not cut either. */
    struct span newer = {0};
    struct span items;
    if (change->operands && model_may_ask(plan, key))
        newer = FACT(&plan->facts, key->db, "XRANGE", key->name, change->operands[0], SPAN("+"),
                     SPAN("COUNT"), SPAN("1"));
    if (reply_open(newer, &items) > 0)
        return;
    push(key, change->count, change_payload(change), sure && (!change->operands || newer.len > 0));
    if (change->type != TYPE_STREAM)
        return;
    struct shape uncut = key->now;
    model_stream_cap(plan, key, change);
    if (plan->step_count > 1 && (change->operands || !sure))
        shape_join(&key->now, &uncut);
    key->cap = change->flags & APPROXIMATE ? change->cap : NO_CAP;
}

static void grow_string(struct plan *plan, struct plan_key *key, const struct statement *statement,
                        const struct change *change) {
    struct shape *shape = &key->now;
    int64_t length =
        change->kind == CHANGE_REWRITE ? counter_length(plan, key, statement) : NOT_READ;
    if (length != NOT_READ) {
        shape->size = exactly(length);
        return;
    }
    if (change->kind == CHANGE_APPEND) {
        shape_grow(shape, exactly(change->count), exactly(0), exactly(0));
        return;
    }
    shape->size.low = change->kind == CHANGE_EXTEND ? max_i64(shape->size.low, change->count) : 0;
    shape->size.high = max_i64(shape->size.high, change->count);
}

static void insert(struct plan *plan, struct plan_key *key, const struct change *change) {
    struct span position = {0};
    if (model_may_ask(plan, key))
        position = FACT(&plan->facts, key->db, "LPOS", key->name, change->operands[0]);
    if (!reply_is_nil(position))
        push(key, 1, change_payload(change), span_starts(position, ":"));
}

static void replace_element(struct plan *plan, struct plan_key *key, const struct change *change) {
    struct payload payload = change_payload(change);
    struct span old = {0};
    if (model_may_ask(plan, key))
        old = FACT(&plan->facts, key->db, "LINDEX", key->name, change->operands[0]);
    if (reply_is_nil(old) || span_starts(old, "-ERR"))
        return;
    bool is_known = span_starts(old, "$");
    payload.total -= (int64_t)reply_text(old).len;
    payload.largest *= payload.total > 0;
    push(key, 0, payload, is_known);
    key->now.memory.low *= is_known;
}

static struct payload moved_element(struct plan *plan, const struct plan_key *source,
                                    const struct plan_key *key, const struct change *change) {
    const struct rule *rule = key->rule;
    struct span element = {0};
    if (key->judged && !key->is_source && !rule->max_bytes && !rule->max_element_bytes)
        return (struct payload){0, 0};
    bool from_head = change->flags & FROM_HEAD;
    int64_t index = from_head ? source->taken[true] : -1 - source->taken[false];
    if (plan->depth > DEPTH_REQUEST && !source->replaced &&
        source->touched == source->taken[0] + source->taken[1])
        element = FACT(&plan->facts, source->db, "LINDEX", source->name, DIGITS(index));
    if (!span_starts(element, "$") && !reply_is_nil(element))
        return (struct payload){UNBOUNDED, UNBOUNDED};
    int64_t len = (int64_t)reply_text(element).len;
    return (struct payload){max_i64(len, 1), plan->margin == NO_MARGIN ? len : UNBOUNDED};
}

static void move_element(struct plan *plan, struct plan_key *source, struct plan_key *key,
                         const struct change *change) {
    if (source == key) {
        key->thinned = true;
        return;
    }
    if (shape_exists(&source->now) == ANSWER_NO || !shape_admits(&source->now, change->type) ||
        !shape_admits(&key->now, change->type)) {
        /* Either nothing moves, or nobody can tell. */
        if (source->now.confused || key->now.confused) {
            model_replace(key, &shape_unknown, false);
            model_replace(source, &shape_unknown, false);
        }
        return;
    }
    bool types_known = !source->now.assumed && !key->now.assumed;
    if (change->type == TYPE_SET && types_known) {
        enum answer moved = members_remove(plan, source, change);
        if (moved != ANSWER_NO)
            members_add(plan, key, change, moved == ANSWER_YES);
    } else {
        struct payload payload =
            change->items ? change_payload(change) : moved_element(plan, source, key, change);
        bool sure = types_known && source->now.size.low > 0;
        shape_grow(&key->now, (struct range){sure, 1}, exactly(0), exactly(0));
        push(key, 0, payload, sure && payload.largest < UNBOUNDED);
        shape_shrink(&source->now, (struct range){sure, 1});
        members_thin(source);
        source->taken[(change->flags & FROM_HEAD) != 0]++;
    }
    source->touched++;
}

static void copy_key(struct plan *plan, struct plan_key *source, struct plan_key *key,
                     const struct change *change) {
    enum answer exists = shape_exists(&source->now);
    enum answer happens = condition(key, change);
    if (source == key || exists == ANSWER_NO || happens == ANSWER_NO)
        return;
    struct shape copy = source->now;
    copy.confused |= copy.assumed;
    if (copy.type != TYPE_STRING && (!key->rule || key->rule->max_element_bytes)) {
        bool is_small = key->rule && copy.size.high <= max_i64(key->rule->max_elements, 1);
        bool worth_asking =
            key->rule && (is_small || !key->rule->max_elements || rule_trims(key->rule, copy.type));
        int64_t largest = worth_asking && model_may_ask(plan, source)
                              ? facts_largest(&plan->facts, source->db, source->name)
                              : NOT_READ;
        copy.largest = largest == NOT_READ ? (struct range){0, UNBOUNDED} : exactly(largest);
    }
    bool sure = exists == ANSWER_YES && happens == ANSWER_YES;
    model_replace(key, &copy, sure);
    if (change->flags & TAKES_SOURCE)
        model_replace(source, &shape_missing, sure);
}

static void store(struct plan *plan, const struct step *step, struct plan_key *key,
                  const struct change *change) {
    struct shape result = {.type = change->type, .largest = {0, UNBOUNDED}};
    int64_t source_memory = 0;
    bool sure = change->flags & HOLDS_EACH;
    for (size_t i = 0; i < change->source_count; i++) {
        const struct shape *source = &plan_find(plan, step->db, change->sources[i])->now;
        sure &= !source->assumed && !source->confused &&
                (source->type == change->type || source->type == TYPE_NONE);
        source_memory = min_i64(source_memory + source->memory.high, UNBOUNDED);
        result.size.low = max_i64(result.size.low, source->size.low);
        if (change->type == TYPE_STRING)
            result.size.high = max_i64(result.size.high, source->size.high);
        else if (i == 0 || !(change->flags & WITHIN_FIRST))
            result.size.high = min_i64(result.size.high + source->size.high, UNBOUNDED);
    }
    result.size.low *= sure;
    result.memory.high = min_i64(source_memory * 2 + result.size.high * STORED_ELEMENT_OVERHEAD +
                                     STORED_KEY_OVERHEAD,
                                 UNBOUNDED);
    if (change->source_count == 0 || change->flags & MULTIPLIES)
        result = shape_unknown;
    /* If it fails, the key stays as it was. That only matters if other steps have grown it, or
     * will. */
    overwrite(key, change, &result, plan->step_count == 1);
}

static void grow(struct plan *plan, struct plan_key *key, const struct statement *statement,
                 const struct change *change) {
    enum answer happens = change->kind == CHANGE_ADD ? ANSWER_YES : condition(key, change);
    bool needs_list = change->kind == CHANGE_INSERT || change->kind == CHANGE_REPLACE;
    if (happens == ANSWER_NO || (needs_list && shape_exists(&key->now) == ANSWER_NO) ||
        !shape_admits(&key->now, change->type))
        return;
    if (change->type == TYPE_STRING) {
        grow_string(plan, key, statement, change);
    } else if (change->kind == CHANGE_ADD) {
        members_add(plan, key, change, true);
    } else if (change->kind == CHANGE_INSERT) {
        insert(plan, key, change);
    } else if (change->kind == CHANGE_REPLACE) {
        replace_element(plan, key, change);
    } else {
        push_items(plan, key, change, happens == ANSWER_YES);
    }
}

static void apply(struct plan *plan, const struct step *step, const struct change *change) {
    struct plan_key *key = plan_find(plan, change_db(step, change), *change->key);
    if (!key->involved || change->kind == CHANGE_SCRIPT)
        return;
    if (plan->facts.invalid_db && key->db >= plan->facts.invalid_db)
        return;
    if (change_grows(change))
        key->growth_flags = change->flags;

    if (change->kind == CHANGE_SET) {
        struct shape string = {.type = TYPE_STRING, .sure = true, .size = exactly(change->count)};
        overwrite(key, change, &string, true);
    } else if (change->kind == CHANGE_MOVE) {
        move_element(plan, plan_find(plan, step->db, change->sources[0]), key, change);
    } else if (change->kind == CHANGE_COPY) {
        copy_key(plan, plan_find(plan, step->db, change->sources[0]), key, change);
    } else if (change->kind == CHANGE_STORE) {
        store(plan, step, key, change);
    } else if (change->kind == CHANGE_UNKNOWN) {
        /* It is refused only on a key that is already at its budget. */
        shape_grow(&key->now, exactly(key->now.type != TYPE_OTHER), exactly(1), exactly(0));
    } else if (change->flags & MAY_CREATE) {
        shape_admits(&key->now, change->type);
    } else if (change_grows(change)) {
        grow(plan, key, step->statement, change);
    } else if (change->kind != CHANGE_NONE && shape_exists(&key->now) != ANSWER_NO &&
               shape_admits(&key->now, change->type)) {
        model_removal(plan, key, change);
    }
    key->touched += change->items ? max_i64(change->count, 1) : change->kind != CHANGE_NONE;
    key->added += change->kind == CHANGE_PUSH ? change->count : 0;
}

/* With options, FLUSHDB and FLUSHALL may fail. */
static void empty_databases(const struct plan *plan, const struct step *step) {
    bool all = command_is(step->statement->command, "flushall");
    for (struct plan_key *key = plan->keys; key; key = key->hh.next) {
        if (key->involved && (all || key->db == step->db))
            model_replace(key, &shape_missing, step->statement->argc == 1);
    }
}

/* MSETNX and its kin set all their keys or none. */
static enum answer all_agree(const struct plan *plan, const struct step *step, size_t count) {
    enum answer all = ANSWER_YES;
    for (size_t i = 0; i < count && all != ANSWER_NO; i++) {
        struct change change;
        statement_change(step->statement, i, &change);
        if (change.kind != CHANGE_SET || !(change.flags & IF_ALL_AGREE))
            break;
        enum answer answer = condition(plan_find(plan, step->db, *change.key), &change);
        all = answer == ANSWER_YES ? all : answer;
    }
    return all;
}

void model_run(struct plan *plan) {
    for (struct plan_key *key = plan->keys; key; key = key->hh.next) {
        if (key->involved)
            load(plan, key);
    }
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        size_t count = step->involved ? statement_change_count(step->statement) : 0;
        enum answer agreed = all_agree(plan, step, count);
        if (step->empties)
            empty_databases(plan, step);
        for (size_t i = 0; i < count && agreed != ANSWER_NO; i++) {
            struct change change;
            statement_change(step->statement, i, &change);
            if (change.kind == CHANGE_SET && change.flags & IF_ALL_AGREE)
                change.flags = agreed == ANSWER_YES ? 0 : IF_UNKNOWN;
            apply(plan, step, &change);
        }
    }
}
