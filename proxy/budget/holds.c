/* Turns at contended keys. WATCH keeps a measured write exact; a hold only lets it get through. */
#include "internal.h"

uint64_t hold_bit(const struct budgets *budgets, int db, struct span key) {
    return (uint64_t)1 << (ledger_hash(budgets->ledger, db, key) >> 8) % 64;
}

static void grant_in_order(struct budgets *budgets) {
    uint64_t taken = 0;
    for (struct hold *hold = budgets->holds; hold; hold = hold->next) {
        if (!(hold->keys & taken) && !atomic_exchange(&hold->granted, true))
            loop_post(hold->keeper->loop, &hold->keeper->wake_mail);
        taken |= hold->keys;
    }
    budgets->held_keys = taken;
}

void hold_request(struct bookkeeper *keeper, struct hold *hold, uint64_t keys) {
    struct budgets *budgets = keeper->budgets;
    pthread_mutex_lock(&budgets->holds_lock);
    hold->keys = keys;
    hold->keeper = keeper;
    hold->granted = !(atomic_fetch_or(&budgets->held_keys, keys) & keys);
    DL_APPEND(budgets->holds, hold);
    pthread_mutex_unlock(&budgets->holds_lock);
}

void hold_release(struct hold *hold) {
    if (!hold->keys)
        return;
    struct budgets *budgets = hold->keeper->budgets;
    pthread_mutex_lock(&budgets->holds_lock);
    DL_DELETE(budgets->holds, hold);
    hold->keys = 0;
    grant_in_order(budgets);
    pthread_mutex_unlock(&budgets->holds_lock);
}

bool budget_is_held(const struct writer *writer, const struct statement *statement) {
    const struct budgets *budgets = writer->keeper->budgets;
    uint64_t held = atomic_load_explicit(&budgets->held_keys, memory_order_relaxed);
    if (!held || statement->argc < 2)
        return false;
    struct span key = statement->argv[1];
    return held & hold_bit(budgets, db_of(writer->caller), key) && budget_is_enforced(writer, key);
}
