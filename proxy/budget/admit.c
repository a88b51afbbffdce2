/* Chooses a write's way. A change to one key is decided here; the rest goes through a plan. */
#include "plan.h"

static enum verdict forward_with_claim(const struct writer *writer, struct ticket *ticket,
                                       enum claim_kind kind, const struct demand *demand) {
    struct memory_hint hint;
    if (ticket_claim(writer, ticket, db_of(writer->caller), kind, demand, &hint))
        return VERDICT_FORWARD;
    ticket->rule = NULL;
    return VERDICT_WAIT;
}

static enum verdict admit_harmless(const struct writer *writer, const struct rule *rule,
                                   const struct change *change, struct ticket *ticket) {
    struct bookkeeper *keeper = writer->keeper;
    bool enforced = rule_enforces(keeper->policy, rule);
    bool is_near = (double)change->count >= rule->warn_at * (double)rule->max_bytes &&
                   change->kind != CHANGE_REWRITE;
    if (!rule->max_bytes || (!enforced && !is_near))
        return VERDICT_FORWARD;
    if (!is_near && !strings_are_tracked(keeper))
        return is_announced(keeper, *change->key) ? VERDICT_FORWARD : VERDICT_WAIT;
    struct demand demand = ticket_describe(ticket, rule, change);
    ticket->reports_length = is_near;
    return forward_with_claim(writer, ticket, enforced ? CLAIM_CHECKED : CLAIM_FREE, &demand);
}

static enum verdict withdraw(struct ticket *ticket, enum verdict verdict) {
    ledger_cancel(&ticket->claim);
    ticket_end(ticket);
    return verdict;
}

static bool caps_itself(const struct change *change, const struct ticket *ticket) {
    int64_t limit = ticket->rule->max_elements;
    return change->cap != NO_CAP && change->cap <= limit && !ticket->claim.measures_memory &&
           !(change->flags & (APPROXIMATE | IF_UNKNOWN));
}

static enum verdict admit_growth(const struct writer *writer, const struct statement *statement,
                                 const struct change *change, const struct demand *demand,
                                 struct ticket *ticket, struct text *out) {
    struct stats *stats = &writer->keeper->loop->stats;
    struct memory_hint hint;
    if (!ticket_claim(writer, ticket, db_of(writer->caller), CLAIM_CREDIT, demand, &hint)) {
        ticket->rule = NULL;
        return VERDICT_WAIT;
    }
    if (ticket->claim.kind == CLAIM_CREDIT || caps_itself(change, ticket)) {
        stat_add(stats, STAT_WRITES_ON_CREDIT, 1);
        return VERDICT_FORWARD;
    }
    if (!out || !guard_fits(statement, change, ticket))
        return withdraw(ticket, VERDICT_MEASURE);
    enum answer may_script = pool_right(writer->caller->pool, RIGHT_SCRIPT);
    if (may_script != ANSWER_YES)
        return withdraw(ticket, may_script == ANSWER_NO ? VERDICT_MEASURE : VERDICT_ASK);
    stat_add(stats, STAT_WRITES_GUARDED, 1);
    guard_write(writer, statement, change, demand, &hint, ticket, out);
    return VERDICT_GUARD;
}

static enum verdict admit_change(const struct writer *writer, const struct statement *statement,
                                 const struct change *change, struct ticket *ticket,
                                 struct text *out) {
    const struct policy *policy = writer->keeper->policy;
    const struct rule *rule = size_rule_of(writer, *change->key);
    if (!rule || change->kind == CHANGE_NONE)
        return VERDICT_FORWARD;
    if (change_is_harmless(rule, change))
        return admit_harmless(writer, rule, change, ticket);

    struct demand demand = ticket_describe(ticket, rule, change);
    if (!rule_stops(policy, rule, change->type) || change->kind == CHANGE_SCRIPT)
        return forward_with_claim(writer, ticket, CLAIM_FREE, &demand);
    if (ticket->oversize_limit == LIMIT_NONE && change->kind > CHANGE_REWRITE) {
        if (change->type == TYPE_STRING || rule->max_elements || rule->max_bytes)
            return admit_growth(writer, statement, change, &demand, ticket, out);
        ticket->rule = NULL;
        return VERDICT_FORWARD;
    }
    ticket->rule = NULL;
    /* Anything else may turn out to leave the key as it is. */
    if (change->kind != CHANGE_PUSH || change->flags & (IF_PRESENT | IF_UNKNOWN) ||
        is_named_user(writer) || !out)
        return VERDICT_MEASURE;
    report_refusal(
        writer,
        &(struct refused_key){rule, db_of(writer->caller), *change->key, {.type = TYPE_UNKNOWN}},
        &(struct excess){ticket->oversize_limit, ticket->oversize, NOT_READ}, out);
    return VERDICT_REFUSE;
}

static bool concerns_a_rule(const struct writer *writer, const struct statement *statement) {
    struct bookkeeper *keeper = writer->keeper;
    size_t count =
        statement->command->flags & COMMAND_GROWS ? statement_change_count(statement) : 0;
    for (size_t i = 0; i < count; i++) {
        struct change change;
        statement_change(statement, i, &change);
        const struct rule *rule = size_rule_of(writer, *change.key);
        if (!rule || !change_grows(&change))
            continue;
        if (!change_is_harmless(rule, &change) ||
            (rule->max_bytes &&
             (strings_are_tracked(keeper) || !is_announced(keeper, *change.key))))
            return true;
    }
    return false;
}

static enum verdict admit_plan(const struct writer *writer, struct plan *plan,
                               struct ticket *ticket) {
    enum verdict verdict = VERDICT_MEASURE;
    if (!plan->changes_db || plan->judged_keys == 0) {
        verdict = VERDICT_WAIT;
        if (plan_claim(plan, CLAIM_CREDIT))
            verdict = plan_needs_no_facts(plan) ? VERDICT_FORWARD : VERDICT_MEASURE;
    }
    if (verdict == VERDICT_FORWARD) {
        stat_add(&writer->keeper->loop->stats, STAT_WRITES_ON_CREDIT, plan->judged_keys > 0);
        ticket->plan = plan;
    } else {
        plan_free(plan);
    }
    return verdict;
}

enum verdict budget_admit_transaction(const struct writer *writer,
                                      struct statement *const *statements, size_t count,
                                      struct ticket *ticket) {
    size_t first = 0;
    while (first < count && !concerns_a_rule(writer, statements[first]))
        first++;
    if (first == count)
        return VERDICT_FORWARD;
    return admit_plan(writer, plan_new(writer, statements, count), ticket);
}

bool budget_is_unconcerned(const struct writer *writer, const struct statement *statement) {
    struct bookkeeper *keeper = writer->keeper;
    return statement->command->flags & COMMAND_SETS_STRINGS &&
           statement->request.bytes.len < keeper->unremarkable_string &&
           !strings_are_tracked(keeper) && is_announced_everywhere(keeper);
}

enum verdict budget_admit(const struct writer *writer, const struct statement *statement,
                          struct ticket *ticket, struct text *out) {
    if (statement_change_count(statement) == 1) {
        struct change change;
        statement_change(statement, 0, &change);
        if (change.kind < CHANGE_MOVE || change.kind >= CHANGE_SCRIPT)
            return admit_change(writer, statement, &change, ticket, out);
    }
    if (!concerns_a_rule(writer, statement))
        return VERDICT_FORWARD;
    if (!out)
        return VERDICT_MEASURE;
    struct statement *kept = statement_keep(statement);
    struct plan *plan = plan_new(writer, &kept, 1);
    plan->own_statement = kept;
    return admit_plan(writer, plan, ticket);
}

enum settlement budget_settle(const struct writer *writer, struct ticket *ticket,
                              enum outcome outcome, struct slice *reply, struct text *out) {
    if (ticket->plan) {
        plan_settle(ticket->plan, outcome);
        plan_free(ticket->plan);
        ticket->plan = NULL;
    } else if (outcome != OUTCOME_REPLY) {
        ticket_fail(writer, ticket, outcome);
    } else if (ticket->guarded) {
        return guard_settle(writer, ticket, reply, out);
    } else {
        struct findings findings = ticket_assume(ticket);
        if (ticket->reports_length)
            findings.size = findings.growth;
        ticket_read_reply(ticket, reply->bytes, &findings);
        ticket_close(writer, ticket, db_of(writer->caller), &findings);
    }
    return SETTLED;
}

void budget_note_growth(const struct writer *writer, const struct statement *statement) {
    for (size_t i = statement_change_count(statement); i-- > 0;) {
        struct change change;
        struct ticket ticket = {0};
        statement_change(statement, i, &change);
        const struct rule *rule = size_rule_of(writer, *change.key);
        if (!rule || !change_grows(&change))
            continue;
        struct demand demand = ticket_describe(&ticket, rule, &change);
        forward_with_claim(writer, &ticket, CLAIM_FREE, &demand);
        struct findings findings = ticket_assume(&ticket);
        ticket_close(writer, &ticket, db_of(writer->caller), &findings);
    }
}

bool budget_is_enforced(const struct writer *writer, struct span key) {
    const struct rule *rule = size_rule_of(writer, key);
    return rule && rule_enforces(writer->keeper->policy, rule);
}

const struct rule *enforced_addition(const struct writer *writer, const struct statement *statement,
                                     struct change *change) {
    if (!(statement->command->flags & COMMAND_GROWS) || statement_change_count(statement) != 1)
        return NULL;
    statement_change(statement, 0, change);
    if (change->kind < CHANGE_APPEND || change->kind > CHANGE_ADD)
        return NULL;
    const struct rule *rule = size_rule_of(writer, *change->key);
    return rule && rule_stops(writer->keeper->policy, rule, change->type) ? rule : NULL;
}
