/* Tidies a key in the background, a step at a time, with the rights of a client that used it. */
#include "operation.h"

/* After this many steps a chore leaves Redis half of the time, and few clients wait for it. */
enum { PROMPT_STEPS = 128, REST_AFTER_FAILURE_MS = 1000 };

struct waiter {
    struct waiter *next;
    struct errand *errand;
    enum patience patience;
};

struct chore {
    UT_hash_handle hh;
    struct splitter *splitter;
    struct caller caller;
    struct event *timer;
    struct waiter *waiters;
    int64_t steps;
    int64_t began_at;
    bool goes_on;
    bool has_failed;
    size_t len;
    char identity[]; /* the pool's address, and then the key */
};

static void release_waiters(struct chore *chore, enum patience most) {
    for (struct waiter **at = &chore->waiters; *at;) {
        struct waiter *waiter = *at;
        if (waiter->patience <= most || waiter->errand->caller->closed) {
            *at = waiter->next;
            errand_release(waiter->errand);
            free(waiter);
        } else {
            at = &waiter->next;
        }
    }
}

static void chore_free(struct chore *chore) {
    release_waiters(chore, PATIENCE_ALL);
    HASH_DEL(chore->splitter->chores, chore);
    event_free(chore->timer);
    caller_destroy(&chore->caller);
    account_free(chore, sizeof *chore + chore->len);
}

static void answered(void *context, void *tag, const struct split_reply *reply) {
    struct chore *chore = context;
    (void)tag;
    chore->has_failed = reply->outcome != OUTCOME_REPLY || reply_is_error(reply->start.bytes);
    chore->goes_on |= span_starts(reply->start.bytes, ":1");
}

static void take_step(struct chore *chore);

static void step_ended(void *context) {
    struct chore *chore = context;
    if (chore->splitter->stopping || (!chore->goes_on && !chore->has_failed)) {
        chore_free(chore);
    } else if (chore->has_failed) {
        release_waiters(chore, PATIENCE_ALL);
        timer_start(chore->timer, REST_AFTER_FAILURE_MS);
    } else {
        if (++chore->steps >= PROMPT_STEPS)
            release_waiters(chore, PATIENCE_SOME);
        int64_t took = chore->splitter->router->loop->now - chore->began_at;
        if (chore->steps < PROMPT_STEPS || chore->waiters || took == 0)
            take_step(chore);
        else
            timer_start(chore->timer, min_i64(took, REST_AFTER_FAILURE_MS));
    }
}

static void take_step(struct chore *chore) {
    static const struct errand_hooks hooks = {.answer = answered, .finish = step_ended};
    struct errand *errand = errand_new(chore->splitter, &chore->caller, "keycap", &hooks, chore);
    chore->goes_on = false;
    chore->began_at = chore->splitter->router->loop->now;
    errand_add_upkeep(errand, UPKEEP_TIDY,
                      span_from((struct span){chore->identity, chore->len}, sizeof(void *)), NULL);
    errand_start(errand);
}

static void on_timer(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    (void)events;
    struct chore *chore = context;
    loop_read_clock(chore->splitter->router->loop);
    (chore->has_failed ? chore_free : take_step)(chore);
}

static struct chore *chore_for(struct errand *errand, struct span key) {
    struct splitter *splitter = errand->splitter;
    struct pool *pool = errand->caller->pool;
    size_t len = sizeof(void *) + key.len;
    struct chore *chore = account_zalloc(sizeof *chore + len);
    struct chore *known = NULL;
    memcpy(chore->identity, (const void *)&pool, sizeof(void *));
    memcpy(chore->identity + sizeof(void *), key.data, key.len);
    HASH_FIND(hh, splitter->chores, chore->identity, len, known);
    if (known) {
        account_free(chore, sizeof *chore + len);
        /* Its step may be older than the write that wants it. */
        known->goes_on = true;
        return known;
    }
    chore->splitter = splitter;
    chore->len = len;
    chore->timer = evtimer_new(splitter->router->loop->base, on_timer, chore);
    pool->users++;
    caller_init(&chore->caller, pool, NULL);
    HASH_ADD_KEYPTR(hh, splitter->chores, chore->identity, len, chore);
    take_step(chore);
    return chore;
}

void chore_request(struct errand *errand, struct span key, enum patience patience) {
    if (errand->splitter->stopping)
        return;
    struct chore *chore = chore_for(errand, key);
    if (patience == PATIENCE_NONE || chore->has_failed ||
        (patience == PATIENCE_SOME && chore->steps >= PROMPT_STEPS))
        return;
    struct waiter *waiter = mem_zalloc(sizeof *waiter);
    *waiter = (struct waiter){chore->waiters, errand, patience};
    chore->waiters = waiter;
    errand_hold(errand);
}

void chores_stop(struct splitter *splitter) {
    for (struct chore *chore = splitter->chores, *next = NULL; chore; chore = next) {
        next = chore->hh.next;
        if (evtimer_pending(chore->timer, NULL))
            chore_free(chore);
    }
}
