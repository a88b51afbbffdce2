/* The shared state of budgets, and each thread's periodic chores. */
#include "internal.h"

enum { CHORES_MS = 50, DOUBT_MS = 1000, SURVEYS_A_SECOND = 2000 };

struct doubt {
    struct claim claim;
    uint16_t slot;
    int64_t since;
    struct doubt *next;
};

struct budgets *budgets_new(struct directory *directory, struct watchlist *watchlist) {
    struct budgets *budgets = mem_zalloc(sizeof *budgets);
    budgets->directory = directory;
    budgets->ledger = ledger_new();
    budgets->watchlist = watchlist;
    pthread_mutex_init(&budgets->holds_lock, NULL);
    return budgets;
}

void budgets_free(struct budgets *budgets) {
    ledger_free(budgets->ledger);
    pthread_mutex_destroy(&budgets->holds_lock);
    free(budgets);
}

size_t budgets_ledger_bytes(void) {
    return ledger_size();
}

void budgets_suspend(struct budgets *budgets) {
    budgets->suspensions++;
}

void budgets_resume(struct budgets *budgets) {
    budgets->directory->epoch++;
    budgets->suspensions--;
}

void doubt_keep(struct bookkeeper *keeper, const struct ticket *ticket) {
    struct doubt *doubt = account_alloc(sizeof *doubt);
    *doubt = (struct doubt){ticket->claim, key_slot(ticket->key), keeper->loop->now, NULL};
    LL_PREPEND(keeper->doubts, doubt);
}

/* A server that was stalled still runs what a closed connection had sent, as soon as it wakes. */
static bool is_resolved(const struct bookkeeper *keeper, const struct doubt *doubt) {
    if (keeper->stopping)
        return true;
    const struct node *node =
        keeper->router->directory->nodes[router_owner(keeper->router, doubt->slot)];
    return keeper->loop->now - doubt->since >= DOUBT_MS && node->announced_at <= keeper->loop->now;
}

static void resolve_doubts(struct bookkeeper *keeper) {
    for (struct doubt **at = &keeper->doubts; *at;) {
        struct doubt *doubt = *at;
        if (!is_resolved(keeper, doubt)) {
            at = &doubt->next;
            continue;
        }
        ledger_settle(&doubt->claim, &(struct claim_result){.growth = doubt->claim.growth,
                                                            .bytes = doubt->claim.bytes,
                                                            .size = NOT_READ,
                                                            .memory = NOT_READ});
        *at = doubt->next;
        account_free(doubt, sizeof *doubt);
    }
}

bool strings_are_tracked(struct bookkeeper *keeper) {
    if (!keeper->strings_tracked_at &&
        atomic_load_explicit(&keeper->budgets->strings_wanted, memory_order_relaxed))
        keeper->strings_tracked_at = keeper->loop->now;
    return keeper->strings_tracked_at != 0;
}

/* Readings of strings count once no thread has an untracked overwrite on its way. */
static void catch_up_on_strings(struct bookkeeper *keeper) {
    struct budgets *budgets = keeper->budgets;
    if (keeper->strings_caught_up || !strings_are_tracked(keeper) ||
        router_has_calls_from(keeper->router, keeper->strings_tracked_at))
        return;
    keeper->strings_caught_up = true;
    budgets->directory->epoch++;
    budgets->keepers_with_untracked_strings--;
}

static void do_chores(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    (void)events;
    struct bookkeeper *keeper = context;
    loop_read_clock(keeper->loop);
    resolve_doubts(keeper);
    catch_up_on_strings(keeper);
    tenures_sweep(keeper);
    keeper->survey_allowance =
        min_i64(keeper->survey_allowance + SURVEYS_A_SECOND * CHORES_MS / 1000, SURVEYS_A_SECOND);
    timer_start(keeper->timer, CHORES_MS);
}

static void on_wait_over(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    (void)events;
    struct bookkeeper *keeper = context;
    loop_read_clock(keeper->loop);
    measures_wake(keeper);
}

static void on_wake_task(struct task *task) {
    measures_wake(CONTAINER_OF(task, struct bookkeeper, wake_task));
}

static void on_wake_mail(struct task *task) {
    measures_wake(CONTAINER_OF(task, struct bookkeeper, wake_mail));
}

struct bookkeeper *bookkeeper_new(struct budgets *budgets, struct router *router) {
    struct bookkeeper *keeper = mem_zalloc(sizeof *keeper);
    *keeper = (struct bookkeeper){
        .budgets = budgets,
        .router = router,
        .loop = router->loop,
        .timer = evtimer_new(router->loop->base, do_chores, keeper),
        .wait_timer = evtimer_new(router->loop->base, on_wait_over, keeper),
        .scripts = guard_scripts_new(),
        .wake_task.run = on_wake_task,
        .wake_mail.run = on_wake_mail,
        .survey_allowance = SURVEYS_A_SECOND,
    };
    budgets->keepers_with_untracked_strings++;
    timer_start(keeper->timer, CHORES_MS);
    return keeper;
}

void bookkeeper_stop(struct bookkeeper *keeper) {
    keeper->stopping = true;
    surveys_cancel(keeper);
    measures_wake(keeper);
}

void bookkeeper_free(struct bookkeeper *keeper) {
    assert(!keeper->surveys && !keeper->waiting);
    resolve_doubts(keeper);
    tenures_end(keeper);
    guard_scripts_free(keeper->scripts);
    event_free(keeper->timer);
    event_free(keeper->wait_timer);
    free(keeper);
}
