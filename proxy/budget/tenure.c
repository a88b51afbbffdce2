/* A thread's time under one policy. It keeps that policy alive for the tickets and plans that point
 * at its rules, however long those take. */
#include "internal.h"

static void summarise(struct bookkeeper *keeper) {
    const struct policy *policy = keeper->policy;
    keeper->unremarkable_string = INT64_MAX;
    keeper->has_reply_limits = false;
    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count;
         rule++) {
        if (rule->max_bytes)
            keeper->unremarkable_string =
                (size_t)min_i64((int64_t)keeper->unremarkable_string,
                                (int64_t)(rule->warn_at * (double)rule->max_bytes));
        keeper->has_reply_limits |= rule->max_reply_elements || rule->max_reply_bytes;
    }
}

void bookkeeper_adopt(struct bookkeeper *keeper, const struct config *config) {
    /* The ledger knows nothing of writes that had no rule, so it waits until those have landed. */
    if (keeper->tenure) {
        if (!keeper->reloaded_at)
            budgets_suspend(keeper->budgets);
        keeper->reloaded_at = keeper->loop->now;
    }
    struct tenure *tenure = mem_zalloc(sizeof *tenure);
    tenure->config = config_hold(config);
    LL_PREPEND(keeper->tenure, tenure);
    keeper->policy = &tenure->config->policy;
    summarise(keeper);
}

static void end_unused(struct tenure **at) {
    while (*at) {
        struct tenure *tenure = *at;
        if (tenure->users > 0) {
            at = &tenure->next;
            continue;
        }
        *at = tenure->next;
        config_free(tenure->config);
        free(tenure);
    }
}

void tenures_sweep(struct bookkeeper *keeper) {
    end_unused(&keeper->tenure->next);
    /* A call that is older than the timeout has run, and only waits for its client to read. */
    if (!keeper->reloaded_at ||
        (router_has_calls_from(keeper->router, keeper->reloaded_at) &&
         keeper->loop->now - keeper->reloaded_at <= keeper->router->timeout))
        return;
    keeper->reloaded_at = 0;
    budgets_resume(keeper->budgets);
}

void tenures_end(struct bookkeeper *keeper) {
    end_unused(&keeper->tenure);
    assert(!keeper->tenure);
}
