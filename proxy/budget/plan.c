/* A plan's keys, and their claims on the ledger. */
#include "plan.h"

static uint64_t hash_of(const struct plan *plan, int db, struct span name) {
    return ledger_hash(plan->writer.keeper->budgets->ledger, db, name);
}

struct plan_key *plan_find(const struct plan *plan, int db, struct span name) {
    uint64_t hash = hash_of(plan, db, name);
    struct plan_key *key = NULL;
    HASH_FIND_BYHASHVALUE(hh, plan->keys, &hash, sizeof hash, (unsigned)(hash >> 1), key);
    return key;
}

static struct plan_key *enter(struct plan *plan, int db, struct span name, enum value_type type) {
    struct plan_key *key = plan_find(plan, db, name);
    if (!key) {
        key = account_alloc(sizeof *key);
        *key = (struct plan_key){.db = db,
                                 .name = name,
                                 .hash = hash_of(plan, db, name),
                                 .size_read = NOT_READ,
                                 .memory_read = NOT_READ};
        HASH_ADD_BYHASHVALUE(hh, plan->keys, hash, sizeof key->hash, (unsigned)(key->hash >> 1),
                             key);
    }
    if (key->guess == TYPE_UNKNOWN)
        key->guess = type;
    return key;
}

int change_db(const struct step *step, const struct change *change) {
    return change->db == SAME_DB ? step->db : (int)change->db;
}

static void add_growth(struct plan *plan, struct plan_key *key, const struct rule *rule,
                       const struct change *change) {
    struct ticket described = {0};
    struct demand demand = ticket_describe(&described, rule, change);
    bool is_script = change->kind == CHANGE_SCRIPT;
    if (!key->rule || (key->only_script && !is_script)) {
        key->ticket = described;
        key->only_script = is_script;
    } else if (!is_script) {
        key->varied |= key->ticket.type != described.type;
        key->ticket.kind = (uint8_t)max_i64(key->ticket.kind, described.kind);
    }
    if (described.oversize_limit != LIMIT_NONE) {
        key->ticket.oversize_limit = described.oversize_limit;
        key->ticket.oversize = described.oversize;
    }
    key->rule = rule;
    key->ticket.rule = NULL;
    key->varied |= described.oversize_limit != LIMIT_NONE ||
                   (demand.bytes >= UNBOUNDED && (rule->max_element_bytes || rule->max_bytes)) ||
                   demand.growth >= UNBOUNDED;
    key->demand.growth = min_i64(key->demand.growth + demand.growth, UNBOUNDED);
    key->demand.bytes = min_i64(key->demand.bytes + demand.bytes, UNBOUNDED);
    key->demand.payload += demand.payload;

    if (is_script || change_is_harmless(rule, change) ||
        !rule_stops(&plan->tenure->config->policy, rule, change->type))
        return;
    plan->judged_keys += !key->judged;
    key->judged = key->involved = true;
    plan->wants_memory |= rule->max_bytes && change->type != TYPE_STRING;
}

static void add_step(struct plan *plan, const struct step *step) {
    size_t count = statement_change_count(step->statement);
    for (size_t i = 0; i < count; i++) {
        struct change change;
        statement_change(step->statement, i, &change);
        plan->changes_db |= change_db(step, &change) != db_of(plan->writer.caller);
        struct plan_key *key = enter(plan, change_db(step, &change), *change.key, change.type);
        key->changed |= change.kind != CHANGE_SCRIPT;
        for (size_t j = 0; j < change.source_count; j++) {
            struct plan_key *source = enter(plan, step->db, change.sources[j], change.type);
            source->is_source = true;
            source->changed |= change.kind == CHANGE_MOVE || change.flags & TAKES_SOURCE;
        }
        const struct rule *rule = size_rule_in(&plan->tenure->config->policy, key->name);
        if (change_grows(&change) && rule && (change.type != TYPE_STRING || rule->max_bytes))
            add_growth(plan, key, rule, &change);
    }
}

/* Whether a step's keys bear on each other. */
static bool is_entangling(const struct change *change) {
    return change->source_count > 0 || change->flags & IF_ALL_AGREE ||
           change->kind == CHANGE_SHRINK;
}

/* Goes over a step's keys. Returns whether any was involved; with `involve`, they all become so. */
static bool visit_keys(const struct plan *plan, const struct step *step, bool involve) {
    size_t count = statement_change_count(step->statement);
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        struct change change;
        statement_change(step->statement, i, &change);
        for (size_t j = 0; j <= change.source_count && change.kind != CHANGE_SCRIPT; j++) {
            struct plan_key *key = j == 0 ? plan_find(plan, change_db(step, &change), *change.key)
                                          : plan_find(plan, step->db, change.sources[j - 1]);
            any |= key->involved;
            key->involved |= involve && is_entangling(&change);
        }
    }
    return any;
}

static bool empties_a_db(const struct statement *statement) {
    return command_is(statement->command, "flushdb") || command_is(statement->command, "flushall");
}

/* Sizes flow forwards, so one pass backwards finds all that a judged key depends on. */
static void find_involved(struct plan *plan) {
    for (size_t i = plan->step_count; plan->judged_keys > 0 && i-- > 0;) {
        struct step *step = &plan->steps[i];
        step->involved = visit_keys(plan, step, false) && visit_keys(plan, step, true);
        step->empties = empties_a_db(step->statement);
    }
}

static bool read_db(const struct plan *plan, struct span text, int *db) {
    int64_t number = 0;
    if (!span_to_integer(text, &number) || number < 0 || number > INT32_MAX ||
        (plan->facts.invalid_db && number >= plan->facts.invalid_db))
        return false;
    *db = (int)number;
    return true;
}

static int swapped(const struct plan *plan, size_t step, int db) {
    const struct statement *statement = plan->steps[step].statement;
    int first = 0;
    int second = 0;
    if (statement->command->handling != HANDLE_SWAPDB ||
        !read_db(plan, statement->argv[1], &first) || !read_db(plan, statement->argv[2], &second) ||
        (db != first && db != second))
        return db;
    return db == first ? second : first;
}

/* The database whose keys `db` holds at step `before`, after the SWAPDB steps until then. */
static int db_before_swaps(const struct plan *plan, size_t before, int db) {
    for (size_t i = before; plan->swaps && i-- > 0;)
        db = swapped(plan, i, db);
    return db;
}

int plan_db_at_end(const struct plan *plan, int db) {
    for (size_t i = 0; plan->swaps && i < plan->step_count; i++)
        db = swapped(plan, i, db);
    return db;
}

static void lay_out(struct plan *plan) {
    int selected = db_of(plan->writer.caller);
    int db = selected;
    for (size_t i = 0; i < plan->step_count; i++) {
        const struct statement *statement = plan->steps[i].statement;
        enum handling handling = statement->command->handling;
        plan->steps[i].db = db;
        add_step(plan, &plan->steps[i]);
        plan->swaps |= handling == HANDLE_SWAPDB;
        if (handling == HANDLE_SWAPDB ||
            (handling == HANDLE_SELECT && read_db(plan, statement->argv[1], &selected)))
            db = db_before_swaps(plan, i + 1, selected);
    }
    plan->last_db = selected;
    find_involved(plan);
}

struct plan *plan_new(const struct writer *writer, struct statement *const *statements,
                      size_t count) {
    struct plan *plan = account_alloc(sizeof *plan + count * sizeof(struct step));
    *plan = (struct plan){.writer = *writer,
                          .tenure = writer->keeper->tenure,
                          .step_count = count,
                          .margin = NO_MARGIN};
    plan->tenure->users++;
    for (size_t i = 0; i < count; i++)
        plan->steps[i] = (struct step){.statement = statements[i]};
    lay_out(plan);
    return plan;
}

static void free_keys(struct plan *plan) {
    plan_settle(plan, OUTCOME_UNAVAILABLE);
    struct plan_key *key = plan->keys;
    HASH_CLEAR(hh, plan->keys);
    while (key) {
        struct plan_key *next = key->hh.next;
        members_forget(key);
        account_free(key, sizeof *key);
        key = next;
    }
    plan->judged_keys = 0;
}

void plan_reconsider(struct plan *plan) {
    free_keys(plan);
    lay_out(plan);
}

void plan_free(struct plan *plan) {
    free_keys(plan);
    facts_clear(&plan->facts);
    statement_free(plan->own_statement);
    plan->tenure->users--;
    account_free(plan, sizeof *plan + plan->step_count * sizeof(struct step));
}

static enum claim_kind kind_for(const struct plan *plan, const struct plan_key *key,
                                enum claim_kind wanted) {
    if (key->judged)
        return wanted == CLAIM_CREDIT && key->varied ? CLAIM_CHECKED : wanted;
    bool enforced = rule_enforces(&plan->tenure->config->policy, key->rule);
    return enforced && !key->only_script ? CLAIM_CHECKED : CLAIM_FREE;
}

bool plan_claim(struct plan *plan, enum claim_kind kind) {
    for (struct plan_key *key = plan->keys; key; key = key->hh.next) {
        struct memory_hint hint;
        if (!key->rule)
            continue;
        key->ticket.rule = key->rule;
        key->size_read = key->memory_read = NOT_READ;
        key->trimmed = 0;
        key->trim = TRIM_NONE;
        if (!ticket_claim(&plan->writer, &key->ticket, key->db, kind_for(plan, key, kind),
                          &key->demand, &hint)) {
            key->ticket.rule = NULL;
            plan_settle(plan, OUTCOME_UNAVAILABLE);
            return false;
        }
    }
    return true;
}

bool plan_is_quiet(const struct plan *plan) {
    for (const struct plan_key *key = plan->keys; key; key = key->hh.next) {
        if (key->judged && !ledger_is_quiet(&key->ticket.claim))
            return false;
    }
    return true;
}

bool plan_needs_no_facts(struct plan *plan) {
    const struct plan_key *key = plan->keys;
    while (key && (!key->judged || key->ticket.claim.kind == CLAIM_CREDIT))
        key = key->hh.next;
    if (!key)
        return true;
    plan->depth = DEPTH_REQUEST;
    model_run(plan);
    bool fits = plan_judge(plan) == JUDGED_FITS;
    for (key = plan->keys; key; key = key->hh.next)
        fits &= key->trim == TRIM_NONE;
    return fits;
}

static struct findings findings_of(const struct plan_key *key, bool ran) {
    struct findings findings = ticket_assume(&key->ticket);
    bool scripted = key->demand.growth >= UNBOUNDED;
    if (!ran)
        findings.growth = findings.bytes = 0;
    if (ran && key->trim != TRIM_NONE) {
        findings.trimmed = key->trimmed;
        findings.bound = findings.size = key->size_after_cut;
        return findings;
    }
    if (key->size_read == NOT_READ || (ran && (scripted || key->varied)))
        return findings;
    findings.bound = key->size_read + findings.growth;
    findings.size = key->size_read;
    findings.memory = key->memory_read;
    if (ran && key->now.size.low == key->now.size.high)
        findings.size = key->now.size.low;
    return findings;
}

void plan_settle(struct plan *plan, enum outcome outcome) {
    for (struct plan_key *key = plan->keys; key; key = key->hh.next) {
        if (!key->ticket.rule)
            continue;
        if (outcome == OUTCOME_IN_DOUBT ||
            (outcome != OUTCOME_REPLY && key->size_read == NOT_READ)) {
            ticket_fail(&plan->writer, &key->ticket, outcome);
            continue;
        }
        struct findings findings = findings_of(key, outcome == OUTCOME_REPLY);
        if (key->judged && key->size_read != NOT_READ && key->now.type > TYPE_NONE)
            key->ticket.type = (uint8_t)key->now.type;
        key->ticket.flags = key->growth_flags;
        ticket_close(&plan->writer, &key->ticket, key->db, &findings);
    }
}
