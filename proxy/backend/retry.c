/* The one place that decides whether, where and when a call is sent again.
 *
 * A call that comes back is parked. Its caller sends nothing new, and once its other calls are off
 * the wire, the parked ones go out again in their first order. */
#include "internal.h"

enum {
    PROMPT_REDIRECTS = 4,
    MOST_LOSSES = 3,
    FIRST_DELAY_MS = 4,
    LONGEST_DELAY_MS = 250,
    RETRY_TICK_MS = 4,
};

static void insert_in_order(struct caller *caller, struct call *call) {
    struct call **at = &caller->parked;
    if (caller->parked && (int32_t)(caller->last_parked->sequence - call->sequence) < 0)
        at = &caller->last_parked->next;
    while (*at && (int32_t)((*at)->sequence - call->sequence) < 0)
        at = &(*at)->next;
    call->next = *at;
    *at = call;
    if (!call->next)
        caller->last_parked = call;
}

static bool is_hopeless(const struct call *call) {
    const struct caller *caller = call->caller;
    const struct router *router = caller->router;
    bool failed_here = call->flags & CALL_OVERTAKABLE;
    return router->hanging_up || caller->closed || caller->gives_up ||
           call->flags & CALL_OVERTAKEN || router->loop->now >= call->deadline ||
           (failed_here && call->flags & CALL_NO_RETRY) ||
           (failed_here && call->attempts > 0 && router_has_given_up(router, call->node) &&
            (call->flags & CALL_TO_NODE || router_owner(router, call->slot) == call->node));
}

void retry_park(struct call *call, enum retry_time when) {
    struct caller *caller = call->caller;
    struct router *router = caller->router;
    int64_t now = router->loop->now;
    if (!caller->parked) {
        DL_APPEND(router->retrying, caller);
        caller->retry_at = now;
    }
    insert_in_order(caller, call);
    if (when == RETRY_BACK_OFF) {
        int64_t delay = min_i64(FIRST_DELAY_MS << min_i64(call->attempts, 16), LONGEST_DELAY_MS);
        call->attempts += call->attempts < UINT8_MAX;
        if (!is_hopeless(call) && caller->parked == call)
            caller->retry_at = min_i64(now + jitter(delay), call->deadline);
    }
    loop_defer(router->loop, &router->retry_task);
}

/* A call that failed must not run after a later one that it may affect, or be affected by. */
void retry_note_finished(const struct call *call, enum outcome outcome) {
    struct caller *caller = call->caller;
    bool may_have_run = outcome == OUTCOME_REPLY || outcome == OUTCOME_IN_DOUBT;
    for (struct call *parked = caller->parked; may_have_run && parked; parked = parked->next) {
        if ((int32_t)(parked->sequence - call->sequence) > 0)
            break;
        if (parked->flags & CALL_OVERTAKABLE && parked->node == call->node &&
            (parked->flags | call->flags) & CALL_WRITES)
            parked->flags |= CALL_OVERTAKEN;
    }
    if (caller->in_flight == 0)
        loop_defer(caller->router->loop, &caller->router->retry_task);
}

/* A blocked call's time for retries starts when it stops waiting. */
static void restart_clock_if_blocking(struct call *call) {
    const struct router *router = call->caller->router;
    if (call->flags & CALL_BLOCKS && call->attempts < PROMPT_REDIRECTS)
        call->deadline = router->loop->now + router->timeout;
}

static void forget_redirect(struct call *call) {
    if (call->flags & CALL_REDIRECTED)
        call->flags &= ~(uint32_t)(CALL_REDIRECTED | CALL_ASKING);
}

void retry_after_setback(struct call *call, enum setback setback) {
    struct slice nothing = {0};
    bool lost = setback == SETBACK_LOST;
    if (setback == SETBACK_LOGIN) {
        call_finish(call, OUTCOME_LOGGED_OUT, nothing);
    } else if (lost && call->flags & (CALL_WRITES | CALL_BEGUN)) {
        call_finish(call, OUTCOME_IN_DOUBT, nothing);
    } else if (call->flags & CALL_NO_RETRY ||
               (lost && (call->flags & CALL_BLOCKS || ++call->losses > MOST_LOSSES))) {
        call_finish(call, OUTCOME_UNAVAILABLE, nothing);
    } else {
        stat_add(&call->caller->router->loop->stats, STAT_RETRIES, 1);
        forget_redirect(call);
        call->flags |= CALL_OVERTAKABLE;
        retry_park(call, RETRY_BACK_OFF);
    }
}

/* Reads "SLOT HOST:PORT". An empty host means the one that answered. */
static struct node *redirect_target(const struct call *call, struct span words) {
    struct directory *directory = call->caller->router->directory;
    const char *space = memchr(words.data, ' ', words.len);
    const char *colon = memrchr(words.data, ':', words.len);
    int64_t slot = 0;
    int64_t port = 0;
    if (!space || !colon || colon < space ||
        !span_to_integer((struct span){words.data, (size_t)(space - words.data)}, &slot) ||
        !span_to_integer(span_from(words, (size_t)(colon + 1 - words.data)), &port) || port <= 0 ||
        port > UINT16_MAX || (slot != call->slot && !(call->flags & CALL_HIDES_KEYS)))
        return NULL;
    struct span host = {space + 1, (size_t)(colon - space - 1)};
    if (host.len == 0 || span_is(host, "?"))
        host = span_of(directory->nodes[call->node]->host);
    return directory_node(directory, host, (uint16_t)port);
}

static bool follow_redirect(struct call *call, struct span error, bool moved) {
    struct router *router = call->caller->router;
    size_t prefix = moved ? sizeof "MOVED" : sizeof "ASK";
    struct node *target = redirect_target(call, span_from(reply_text(error), prefix));
    if (!target)
        return false;
    if (moved) {
        directory_doubt_topology(router->directory);
        /* A script can make up such an error, so only a known primary gets others' commands. */
        if (call->slot < SLOTS && !(call->flags & CALL_HIDES_KEYS) &&
            router->topology.owners[call->slot] != target->id &&
            topology_has_primary(&router->topology, target->id)) {
            router->topology.owners[call->slot] = target->id;
            router->epoch++;
        }
    }
    stat_add(&router->loop->stats, STAT_REDIRECTS, 1);
    forget_redirect(call);
    call->flags |= CALL_REDIRECTED | (moved ? 0 : CALL_ASKING);
    call->node = target->id;
    bool prompt = call->attempts < PROMPT_REDIRECTS;
    call->attempts += prompt;
    retry_park(call, prompt ? RETRY_IN_TURN : RETRY_BACK_OFF);
    return true;
}

static bool retry_after_error(struct call *call, struct span error) {
    struct router *router = call->caller->router;
    bool cluster = router_is_cluster(router);
    bool moved = span_starts(error, "-MOVED ");
    if (cluster && (moved || span_starts(error, "-ASK ")))
        return follow_redirect(call, error, moved);

    /* A script that has written may return the same first word, so Redis's whole message counts. */
    bool migrating =
        cluster && span_starts(error, "-TRYAGAIN Multiple keys request during rehashing");
    bool failing_over = cluster ? span_starts(error, "-CLUSTERDOWN The cluster is down") ||
                                      span_starts(error, "-CLUSTERDOWN Hash slot not served")
                                : router->directory->config->backend.sentinel_master &&
                                      span_starts(error, "-READONLY You can't write");
    if (!migrating && !failing_over)
        return false;
    stat_add(&router->loop->stats, STAT_RETRIES, 1);
    forget_redirect(call);
    if (failing_over) {
        directory_doubt_topology(router->directory);
        call->flags |= CALL_OVERTAKABLE;
    }
    retry_park(call, RETRY_BACK_OFF);
    return true;
}

bool retry_after_reply(struct call *call, struct span replies) {
    const struct router *router = call->caller->router;
    if (call->flags & (CALL_NO_REDIRECT | CALL_BEGUN) ||
        (!router_is_cluster(router) && !router->directory->config->backend.sentinel_master))
        return false;
    while (replies.len > 0) {
        struct span reply = reply_take(&replies);
        if (reply_is_error(reply)) {
            restart_clock_if_blocking(call);
            if (retry_after_error(call, reply))
                return true;
        }
    }
    return false;
}

static void resend_parked(struct caller *caller) {
    struct call *call = caller->parked;
    caller->parked = NULL;
    DL_DELETE(caller->router->retrying, caller);
    /* Calls that go where a redirect said must finish before new ones follow the usual route. */
    bool detour = false;
    for (struct call *next = NULL; call; call = next) {
        next = call->next;
        if (is_hopeless(call)) {
            call_finish(call, OUTCOME_UNAVAILABLE, (struct slice){0});
        } else if (caller->parked) {
            retry_park(call, RETRY_IN_TURN);
        } else {
            detour |= call->flags & CALL_REDIRECTED;
            call->flags &= ~(uint32_t)CALL_OVERTAKABLE;
            call_transmit(call, call->request);
        }
    }
    if (detour)
        caller->epoch = caller->router->epoch - 1;
}

static void run_retries(struct task *task) {
    struct router *router = CONTAINER_OF(task, struct router, retry_task);
    struct caller *last = router->retrying ? router->retrying->prev : NULL;
    for (struct caller *caller = router->retrying, *next = NULL; caller; caller = next) {
        next = caller == last ? NULL : caller->next;
        if (caller->in_flight == 0 && (caller->retry_at <= router->loop->now || router->hanging_up))
            resend_parked(caller);
    }
    if (router->retrying)
        timer_start(router->retry_timer, RETRY_TICK_MS);
}

static void on_timer(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    (void)events;
    struct router *router = context;
    loop_read_clock(router->loop);
    loop_defer(router->loop, &router->retry_task);
}

void retry_start(struct router *router) {
    router->retry_task.run = run_retries;
    router->retry_timer = evtimer_new(router->loop->base, on_timer, router);
}
