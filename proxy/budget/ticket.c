/* One key's part in a write: its claim on the ledger, and what its reply reveals. */
#include "internal.h"

/* Generous guesses at what Redis spends on an element besides its bytes. */
static const int64_t element_overhead[TYPE_OTHER + 1] = {
    [TYPE_UNKNOWN] = 128, [TYPE_LIST] = 16,   [TYPE_SET] = 80,   [TYPE_HASH] = 112,
    [TYPE_ZSET] = 160,    [TYPE_STREAM] = 96, [TYPE_OTHER] = 128};

bool change_is_harmless(const struct rule *rule, const struct change *change) {
    if (change->type != TYPE_STRING)
        return false;
    return !rule->max_bytes || (change->kind <= CHANGE_REWRITE && change->count <= rule->max_bytes);
}

static void note_oversize(struct ticket *ticket, enum limit limit, int64_t size) {
    int64_t allowed = limit_of(ticket->rule, limit);
    if (allowed > 0 && size > allowed) {
        ticket->oversize_limit = (uint8_t)limit;
        ticket->oversize = size;
    }
}

struct demand ticket_describe(struct ticket *ticket, const struct rule *rule,
                              const struct change *change) {
    ticket->rule = rule;
    ticket->key = *change->key;
    ticket->flags = change->flags;
    ticket->kind = (uint8_t)change->kind;
    ticket->type = (uint8_t)change->type;
    ticket->oversize_limit = LIMIT_NONE;
    ticket->guarded = ticket->reports_length = false;

    if (change->kind >= CHANGE_COPY && change->kind <= CHANGE_SCRIPT)
        return (struct demand){.growth = UNBOUNDED, .bytes = UNBOUNDED};
    if (change->type == TYPE_STRING) {
        if (change->kind != CHANGE_REWRITE)
            note_oversize(ticket, LIMIT_LENGTH, change->count);
        return (struct demand){.growth = min_i64(change->count, UNBOUNDED)};
    }
    struct payload payload = change_payload(change);
    struct demand demand = {change->count, payload.total + payload.total / 4, payload.total, false};
    demand.bytes += change->count * element_overhead[change->type];
    if (change->kind == CHANGE_UNKNOWN)
        return demand;
    note_oversize(ticket, LIMIT_ELEMENT_BYTES, payload.largest);
    if (change->kind == CHANGE_REPLACE)
        demand.growth = 0;
    else if (change->kind == CHANGE_MOVE && !change->items)
        demand.bytes = UNBOUNDED;
    return demand;
}

bool is_announced(const struct bookkeeper *keeper, struct span key) {
    const struct router *router = keeper->router;
    int64_t now = keeper->loop->now;
    if (is_announced_everywhere(keeper))
        return true;
    /* A write to a node that is down fails at once, and need not wait for that. */
    uint16_t node = router_owner(router, key_slot(key));
    return router->directory->nodes[node]->announced_at <= now || router_has_given_up(router, node);
}

static bool type_has_table(enum value_type type) {
    return type == TYPE_SET || type == TYPE_HASH || type == TYPE_ZSET;
}

bool ticket_claim(const struct writer *writer, struct ticket *ticket, int db, enum claim_kind kind,
                  const struct demand *demand, struct memory_hint *hint) {
    struct bookkeeper *keeper = writer->keeper;
    struct budgets *budgets = keeper->budgets;
    const struct rule *rule = ticket->rule;
    bool is_string = ticket->type == TYPE_STRING;
    struct claim_terms terms = {.now = keeper->loop->now,
                                .size_limit = rule_size_limit(rule, ticket->type),
                                .memory_limit = is_string ? 0 : rule->max_bytes,
                                .payload = demand->payload,
                                .trims = rule_trims(rule, ticket->type),
                                .has_table = type_has_table(ticket->type),
                                .scouting = demand->scouting,
                                .may_wait_for_memory = kind == CLAIM_CREDIT,
                                .passing = is_string && ticket->kind <= CHANGE_REWRITE &&
                                           !ticket->reports_length && kind == CLAIM_CHECKED};
    if (kind != CLAIM_FREE) {
        if (!is_announced(keeper, ticket->key))
            return false;
        terms.processes = 1;
        if (!directory_is_alone(budgets->directory, terms.now)) {
            terms.processes = (int)max_i64(budgets->directory->processes, 2);
            terms.slack = (int64_t)(rule->slack * (double)terms.size_limit);
        }
    }
    if (kind == CLAIM_CREDIT && is_string && !strings_are_tracked(keeper))
        budgets->strings_wanted = true;
    if (kind == CLAIM_CREDIT &&
        (budgets->suspensions > 0 || (is_string && budgets->keepers_with_untracked_strings > 0)))
        kind = CLAIM_CHECKED;
    /* The epoch is read last, so that it is no older than the lease. */
    ticket->claim = (struct claim){.growth = demand->growth,
                                   .bytes = demand->bytes,
                                   .epoch = budgets->directory->epoch,
                                   .kind = (uint8_t)kind};
    bool granted = ledger_claim(budgets->ledger, ledger_hash(budgets->ledger, db, ticket->key),
                                &terms, &ticket->claim, hint);
    ticket->tenure = keeper->tenure;
    ticket->tenure->users += granted;
    return granted;
}

struct findings ticket_assume(const struct ticket *ticket) {
    return (struct findings){.growth = ticket->claim.growth,
                             .bytes = ticket->claim.bytes,
                             .bound = NOT_READ,
                             .size = NOT_READ,
                             .memory = NOT_READ};
}

void ticket_read_reply(const struct ticket *ticket, struct span reply, struct findings *findings) {
    int64_t number = 0;
    if (reply_to_integer(reply, &number) && ticket->flags & (REPLIES_SIZE | REPLIES_ADDED)) {
        if (ticket->flags & REPLIES_ADDED)
            findings->growth = min_i64(findings->growth, number);
        else if (number >= 0)
            findings->bound = findings->size = number;
        if (number <= 0 && ticket->type != TYPE_HASH)
            findings->growth = findings->bytes = 0;
    } else if (reply_is_error(reply) && ticket->kind != CHANGE_SCRIPT) {
        findings->growth = findings->bytes = 0;
    }
}

static enum level level_of(const struct rule *rule, int64_t size, int64_t limit) {
    if (size == NOT_READ || limit == 0)
        return LEVEL_UNKNOWN;
    if (size > limit)
        return LEVEL_OVER;
    return (double)size >= rule->warn_at * (double)limit ? LEVEL_NEAR : LEVEL_FINE;
}

/* Counts the writes that an enforcing rule would have stopped. */
static void observe(const struct writer *writer, const struct ticket *ticket,
                    const struct findings *findings, const struct claim_result *result,
                    int64_t unjudged) {
    enum limit size_limit = ticket->type == TYPE_STRING ? LIMIT_LENGTH : LIMIT_ELEMENTS;
    struct excess excess = {ticket->oversize_limit, ticket->oversize, NOT_READ};
    int64_t writes = findings->is_survey ? unjudged : findings->growth + findings->bytes > 0;
    if (excess.limit == LIMIT_NONE && result->levels[0] == LEVEL_OVER) {
        excess = (struct excess){size_limit, findings->size, NOT_READ};
        writes = min_i64(writes, findings->size - limit_of(ticket->rule, size_limit));
    } else if (excess.limit == LIMIT_NONE && result->levels[1] == LEVEL_OVER) {
        excess = (struct excess){LIMIT_MEMORY, findings->memory, NOT_READ};
    }
    if (excess.limit != LIMIT_NONE && writes > 0)
        report_observed(writer, ticket->rule, ticket->key, &excess, writes);
}

static enum survey_need survey_need(const struct ticket *ticket, const struct findings *findings,
                                    bool enforced) {
    const struct rule *rule = ticket->rule;
    if (findings->is_survey || findings->growth + findings->bytes == 0 ||
        (ticket->type == TYPE_STRING && ticket->kind == CHANGE_SET))
        return SURVEY_NONE;
    bool size_untold = findings->size == NOT_READ && (ticket->type != TYPE_STRING || !enforced ||
                                                      ticket->claim.kind == CLAIM_CREDIT);
    /* The write may have crossed a threshold, and no later one may come to show it. */
    int64_t limit = rule_size_limit(rule, ticket->type);
    size_untold |=
        findings->size != findings->bound && level_of(rule, findings->bound, limit) > LEVEL_FINE;
    bool memory_untold =
        ticket->type != TYPE_STRING && rule->max_bytes && findings->memory == NOT_READ;
    if (ticket->claim.kind == CLAIM_FREE)
        return size_untold || memory_untold ? SURVEY_SOON : SURVEY_NONE;
    /* Somebody else may have grown the key since the reading that the write relied on. */
    return size_untold || memory_untold ? SURVEY_LATER : SURVEY_NONE;
}

/* Writes on credit are left to sampling and to surveys. Of the others, those are listed that take a
 * key over one of these marks. */
static bool passes_a_mark(const struct ticket *ticket, const struct findings *findings) {
    if (ticket->claim.kind == CLAIM_CREDIT || ticket->claim.kind == CLAIM_FREE)
        return false;
    int64_t step = 16;
    while (step * 32 <= findings->bound)
        step *= 2;
    return findings->bound >= step && findings->bound % step < findings->growth;
}

/* A size from before the write is of less use than one that allows for it. */
static int64_t size_after(const struct ticket *ticket, const struct findings *findings) {
    bool is_exact = ticket->flags & REPLIES_ADDED && ticket->guarded;
    return is_exact && findings->bound != NOT_READ ? findings->bound : findings->size;
}

void ticket_close(const struct writer *writer, struct ticket *ticket, int db,
                  const struct findings *findings) {
    const struct rule *rule = ticket->rule;
    bool enforced = rule_stops(writer->keeper->policy, rule, ticket->type);
    bool is_string = ticket->type == TYPE_STRING;
    struct claim_result result = {
        .now = writer->keeper->loop->now,
        .growth = findings->growth,
        .bytes = findings->bytes,
        .size = findings->bound,
        .memory = findings->memory_is_rough ? NOT_READ : findings->memory,
        .levels = {level_of(rule, findings->size, rule_size_limit(rule, ticket->type)),
                   level_of(rule, findings->memory, is_string ? 0 : rule->max_bytes)},
        .survey = survey_need(ticket, findings, enforced),
        .is_survey = findings->is_survey};
    result.unjudged = !enforced && result.survey != SURVEY_NONE && ticket->kind != CHANGE_SCRIPT &&
                      ticket->oversize_limit == LIMIT_NONE && result.levels[0] != LEVEL_OVER;
    struct claim_news news = ledger_settle(&ticket->claim, &result);

    if (findings->is_survey || news.level_rose[0] || news.level_rose[1] ||
        passes_a_mark(ticket, findings))
        report_size(writer, ticket, db, size_after(ticket, findings), findings->memory);
    if (news.level_rose[0])
        report_level(writer, ticket, is_string ? LIMIT_LENGTH : LIMIT_ELEMENTS, findings->size,
                     result.levels[0]);
    if (news.level_rose[1])
        report_level(writer, ticket, LIMIT_MEMORY, findings->memory, result.levels[1]);
    if (!enforced)
        observe(writer, ticket, findings, &result, news.unjudged);
    if (findings->trimmed > 0)
        report_trimmed(writer, rule, ticket->key, findings->trimmed);
    if (findings->trimmed > 0 && result.levels[0] == LEVEL_OVER && rule_trims(rule, ticket->type))
        survey_schedule(writer, ticket, db, TRIM_AGAIN, true);
    else if (news.survey_delay != NOT_READ)
        survey_schedule(writer, ticket, db, news.survey_delay, news.is_busy);
    ticket_end(ticket);
}

void ticket_fail(const struct writer *writer, struct ticket *ticket, enum outcome outcome) {
    if (outcome == OUTCOME_IN_DOUBT)
        doubt_keep(writer->keeper, ticket);
    else
        ledger_cancel(&ticket->claim);
    ticket_end(ticket);
}
