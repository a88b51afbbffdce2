/* Puts a call on the right connection, and ends it. */
#include "internal.h"

static uint16_t choose_node(const struct router *router, const struct call *call) {
    if (call->flags & (CALL_TO_NODE | CALL_REDIRECTED))
        return call->node;
    if (router->topology.mode < (call->flags & CALL_ON_LOGIN_LINK ? MODE_LOCKED : MODE_SINGLE))
        return NO_NODE;
    return router_owner(router, call->slot);
}

static struct link *find_link(struct caller *caller, const struct call *call) {
    struct router *router = caller->router;
    bool for_login = call->flags & CALL_ON_LOGIN_LINK;
    struct pool *pool = for_login ? login_pool_for(router, call) : caller->pool;
    struct lane *lane =
        call->flags & (CALL_ON_LOGIN_LINK | CALL_ON_SHARED_LINK) ? &pool->shared : caller->lane;
    struct link *link = lane_link(lane, call->node);
    if (link && link->state == LINK_READY)
        return link;
    /* The control thread's calls are the probes that end a failure. */
    bool is_probe = router->loop == router->directory->control_loop;
    if (call->node == NO_NODE || (!is_probe && router_has_given_up(router, call->node)))
        return NULL;
    return link ? link : lane_connect(lane, pool, lane == &caller->own ? caller : NULL, call->node);
}

static void put_on_link(struct link *link, struct call *call, struct slice request) {
    struct slice copy = outbox_add(&link->out, request);
    if (!call->request.block) {
        call->request = copy;
        copy.block->refs++;
    }
    link_submit(link, call);
}

static void free_extra(struct call *call, enum outcome outcome, struct slice reply) {
    (void)outcome;
    (void)reply;
    account_free(call, sizeof *call);
}

static void send_before(struct link *link, const struct call *call, struct span request,
                        uint32_t flags) {
    struct call *extra = account_alloc(sizeof *extra);
    *extra = (struct call){.caller = call->caller,
                           .done = free_extra,
                           .deadline = call->deadline,
                           .replies = 1,
                           .node = NO_NODE,
                           .flags = CALL_NO_RETRY | CALL_NO_REDIRECT | flags};
    put_on_link(link, extra, slice_borrow(request));
}

/* Some servers leave line breaks in a script's error, so that its rest looks like more replies. A
 * mark with a known reply keeps those from the next caller. HELLO needs no right. */
static void fence_off_scripts(struct link *link, const struct call *call) {
    if (link->script_caller && link->script_caller != call->caller) {
        send_before(link, call, SPAN("*1\r\n$5\r\nHELLO\r\n"), CALL_IS_MARK);
        link->script_caller = NULL;
    }
    if (call->flags & CALL_RUNS_SCRIPT)
        link->script_caller = call->caller;
}

static void note_delayable(struct caller *caller, const struct call *call) {
    size_t word = call->slot / 64 % SLOT_FILTER_WORDS;
    uint64_t bit = (uint64_t)1 << call->slot % 64;
    caller->filtering = true;
    caller->delayable[0][word] |= bit;
    if (call->flags & CALL_WRITES) {
        caller->delays_writes = true;
        caller->delayable[1][word] |= bit;
    }
}

void call_transmit(struct call *call, struct slice request) {
    struct caller *caller = call->caller;
    call->node = choose_node(caller->router, call);
    struct link *link = find_link(caller, call);
    if (!link) {
        if (!call->request.block)
            call->request = slice_keep(request);
        call->flags |= CALL_OVERTAKABLE;
        retry_park(call, RETRY_BACK_OFF);
        return;
    }
    if (caller->in_flight == 0) {
        caller->epoch = caller->router->epoch;
        if (caller->filtering)
            memset(caller->delayable, 0, sizeof caller->delayable);
        caller->filtering = caller->delays_writes = false;
    }
    if (call->flags & CALL_SEVERAL_KEYS)
        note_delayable(caller, call);
    fence_off_scripts(link, call);
    if (call->flags & CALL_ASKING)
        send_before(link, call, SPAN("*1\r\n$6\r\nASKING\r\n"), 0);
    put_on_link(link, call, request);
}

void call_send(struct caller *caller, struct call *call, struct slice request) {
    call->caller = caller;
    call->request.block = NULL;
    call->sequence = caller->sequence++;
    call->attempts = call->losses = 0;
    if (!(call->flags & CALL_KEEPS_DEADLINE))
        call->deadline = caller->router->loop->now + caller->router->timeout;
    if (caller->has_passage) {
        passage_finish(call, request);
        return;
    }
    if (caller_is_settled(caller) && !caller->closed) {
        call_transmit(call, request);
        return;
    }
    call->request = slice_keep(request);
    retry_park(call, RETRY_IN_TURN);
}

void call_finish(struct call *call, enum outcome outcome, struct slice reply) {
    struct block *request = call->request.block;
    if (call->caller->parked)
        retry_note_finished(call, outcome);
    call->done(call, outcome, reply);
    block_release(request);
}
