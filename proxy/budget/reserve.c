/* A write that a script of the split layer judges must not overlap writes on credit, just as a
 * guarded one must not. */
#include "plan.h"

static bool grows_enforced_key(const struct writer *writer, const struct statement *statement) {
    size_t count =
        statement->command->flags & COMMAND_GROWS ? statement_change_count(statement) : 0;
    for (size_t i = 0; i < count; i++) {
        struct change change;
        statement_change(statement, i, &change);
        const struct rule *rule = size_rule_of(writer, *change.key);
        if (rule && rule_stops(writer->keeper->policy, rule, change.type) && change_grows(&change))
            return true;
    }
    return false;
}

bool budget_reserve(const struct writer *writer, const struct statement *statement,
                    struct ticket *ticket) {
    if (!grows_enforced_key(writer, statement))
        return true;
    struct statement *kept = statement_keep(statement);
    struct plan *plan = plan_new(writer, &kept, 1);
    plan->own_statement = kept;
    if (plan_claim(plan, CLAIM_CHECKED)) {
        ticket->plan = plan;
        return true;
    }
    plan_free(plan);
    return false;
}
