/* A caller's choice of connections. */
#include "internal.h"

void caller_init(struct caller *caller, struct pool *pool, const struct caller_hooks *hooks) {
    *caller = (struct caller){
        .router = pool->router, .pool = pool, .lane = &pool->shared, .hooks = hooks};
}

void caller_init_aside(struct caller *caller, const struct caller *model) {
    model->pool->users++;
    caller_init(caller, model->pool, NULL);
    caller_use_own_links(caller);
}

void caller_use_own_links(struct caller *caller) {
    assert(caller_has_own_links(caller) || !caller_is_busy(caller));
    caller->lane = &caller->own;
}

void caller_use_shared_links(struct caller *caller) {
    assert(!caller_is_busy(caller));
    lane_give_back(&caller->own, !caller->spoiled && !caller->listening);
    caller->lane = &caller->pool->shared;
    caller->spoiled = caller->listening = false;
}

void caller_set_pool(struct caller *caller, struct pool *pool) {
    assert(!caller_is_busy(caller));
    /* Links that the caller keeps have been told of the change, and belong to no pool's idle. */
    if (caller_has_own_links(caller))
        caller->spoiled = true;
    else
        caller->lane = &pool->shared;
    pool_release(caller->pool);
    caller->pool = pool;
}

static bool is_blocked(const struct link *link) {
    return link->oldest && link->newest->flags & CALL_BLOCKS;
}

void caller_stop_blocking(struct caller *caller) {
    caller->gives_up = caller->spoiled = true;
    caller->patience = caller->retry_at = 0;
    for (size_t i = 0; i < caller->own.count; i++) {
        struct link *link = caller->own.links[i];
        if (!link || !is_blocked(link))
            continue;
        link->hanging_up = true;
        link->active_at = caller->router->loop->now;
        if (link->state == LINK_READY && link->out.bytes == 0)
            shutdown(link->stream.fd, SHUT_WR);
        else
            link_close(link, SETBACK_LOST, NULL);
    }
}

void caller_close(struct caller *caller) {
    if (caller->closed)
        return;
    caller->closed = true;
    caller_set_congested(caller, false);
    for (size_t i = 0; i < caller->own.count; i++) {
        struct link *link = caller->own.links[i];
        if (link && (caller->listening || is_blocked(link)))
            link_close(link, SETBACK_LOST, NULL);
    }
    caller->retry_at = 0;
    if (caller->parked)
        loop_defer(caller->router->loop, &caller->router->retry_task);
}

void caller_destroy(struct caller *caller) {
    caller_use_shared_links(caller);
    pool_release(caller->pool);
}

void caller_set_congested(struct caller *caller, bool congested) {
    bool relieved = caller->congested && !congested;
    caller->congested = congested;
    if (!relieved)
        return;
    struct link *link = NULL;
    struct link *next = NULL;
    DL_FOREACH_SAFE2(caller->router->paused, link, next, pause_next) {
        if (link->owner == caller || (link->oldest && link->oldest->caller == caller))
            link_pause(link, false);
    }
}

bool caller_has_link(const struct caller *caller, uint16_t node) {
    return lane_link(&caller->own, node);
}

int64_t caller_link_id(const struct caller *caller, uint16_t node) {
    return caller_has_link(caller, node) ? caller->own.links[node]->id : 0;
}

void caller_drop_link(struct caller *caller, uint16_t node) {
    struct link *link = lane_link(caller->lane, node);
    if (link)
        link_close(link, SETBACK_LOST, NULL);
}
