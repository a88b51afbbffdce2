/* Refuses a run of plain writes from plain reads. */
#include "facts.h"

struct flood {
    const struct writer *writer;
    struct facts facts;
    void (*done)(const struct writer *writer);
};

static void answered(struct facts *facts, enum outcome outcome) {
    (void)outcome;
    const struct flood *flood = CONTAINER_OF(facts, struct flood, facts);
    flood->done(flood->writer);
}

struct flood *flood_new(const struct writer *writer, void (*done)(const struct writer *writer)) {
    struct flood *flood = account_alloc(sizeof *flood);
    *flood = (struct flood){writer, .facts.done = answered, .done = done};
    return flood;
}

void flood_free(struct flood *flood) {
    if (!flood)
        return;
    facts_clear(&flood->facts);
    account_free(flood, sizeof *flood);
}

bool flood_ask(struct flood *flood) {
    return facts_send(&flood->facts, flood->writer->caller);
}

/* Whether it adds all that it carries, but for one member that may be there already. */
static bool is_plain(const struct change *change) {
    return !(change->flags & (IF_PRESENT | IF_ALL_AGREE | IF_UNKNOWN)) && change->cap == NO_CAP &&
           !change->min_id && !change->operands &&
           (change->kind != CHANGE_ADD || change->count == 1);
}

static struct excess excess_of(const struct writer *writer, const struct rule *rule,
                               const struct change *change, int64_t size) {
    const struct budgets *budgets = writer->keeper->budgets;
    enum limit limit = change->type == TYPE_STRING ? LIMIT_LENGTH : LIMIT_ELEMENTS;
    if (limit_of(rule, limit) && change->count > 0 && size + change->count > limit_of(rule, limit))
        return (struct excess){limit, size + change->count, size};
    if (change->type == TYPE_STRING || !rule->max_bytes)
        return (struct excess){0};
    uint64_t hash = ledger_hash(budgets->ledger, db_of(writer->caller), *change->key);
    struct memory_hint known =
        ledger_memory(budgets->ledger, hash, writer->keeper->loop->now, budgets->directory->epoch);
    int64_t payload = change_payload(change).total;
    if (known.memory == NOT_READ || size == 0 || size < known.size || payload == 0 ||
        known.memory + payload <= rule->max_bytes)
        return (struct excess){0};
    return (struct excess){LIMIT_MEMORY, known.memory + payload, known.memory};
}

enum flood_verdict flood_judge(struct flood *flood, const struct statement *statement,
                               struct text *out) {
    const struct writer *writer = flood->writer;
    int db = db_of(writer->caller);
    struct change change;
    /* A read does not show whether a named user may run the write, but the guard does. */
    if (is_named_user(writer))
        return FLOOD_PASSES;
    const struct rule *rule = enforced_addition(writer, statement, &change);
    if (!rule || !is_plain(&change) || rule_trims(rule, change.type))
        return FLOOD_PASSES;

    struct span member = SPAN(":0");
    if (change.kind == CHANGE_ADD)
        member =
            FACT(&flood->facts, db, type_member_command(change.type), *change.key, change.items[0]);
    struct span size_reply =
        facts_about(&flood->facts, db, type_size_command(change.type), *change.key);
    int64_t size = 0;
    if (!out)
        return FLOOD_ASKS;
    if ((!span_starts(member, ":0") && !reply_is_nil(member)) ||
        !reply_to_integer(size_reply, &size))
        return FLOOD_PASSES;
    struct excess excess = excess_of(writer, rule, &change, size);
    if (excess.limit == LIMIT_NONE)
        return FLOOD_PASSES;
    struct refused_key key = {rule, db, *change.key, {change.type, size, SIZE_UNKNOWN, false}};
    report_refusal(writer, &key, &excess, out);
    return FLOOD_REFUSES;
}
