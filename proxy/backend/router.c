/* A thread's view of the topology, and the periodic care of its connections. */
#include "internal.h"

enum {
    SWEEP_MS = 50,
    SPARE_LINK_MS = 5000,
    UNUSED_POOL_MS = 5000,
    QUIET_LINK_MS = 1000,
    DEMOTED_LINK_MS = 500,
};

uint16_t router_home(const struct router *router) {
    const struct topology *topology = &router->topology;
    for (size_t i = 0; topology->primary_count > 1 && i < topology->primary_count; i++) {
        if (!router->directory->nodes[topology->primaries[i]]->failing_since)
            return topology->primaries[i];
    }
    return topology->primary_count > 0 ? topology->primaries[0] : NO_NODE;
}

uint16_t router_owner(const struct router *router, uint16_t slot) {
    return slot < SLOTS && router_is_cluster(router) ? router->topology.owners[slot]
                                                     : router_home(router);
}

bool router_has_given_up(const struct router *router, uint16_t node) {
    const struct directory *directory = router->directory;
    int64_t since =
        node == NO_NODE ? directory->failing_since : directory->nodes[node]->failing_since;
    return since != 0 && router->loop->now - since > router->timeout;
}

bool router_has_calls_from(const struct router *router, int64_t time) {
    for (const struct link *link = router->links; link; link = link->next) {
        for (const struct call *call = link->oldest; call; call = call->next) {
            if (!(call->flags & CALL_BLOCKS) && call->deadline - router->timeout <= time)
                return true;
        }
    }
    return router->retrying;
}

static void adopt_topology(struct task *task) {
    struct router *router = CONTAINER_OF(task, struct router, topology_task);
    struct directory *directory = router->directory;
    pthread_mutex_lock(&directory->lock);
    for (struct link *link = router->links; link; link = link->next) {
        bool is_primary = topology_has_primary(&directory->topology, link->node->id);
        link->demoted = !is_primary && router->topology.mode >= MODE_SINGLE &&
                        (link->demoted || topology_has_primary(&router->topology, link->node->id));
    }
    router->topology = directory->topology;
    pthread_mutex_unlock(&directory->lock);
    router->epoch++;
    for (struct caller *caller = router->retrying; caller; caller = caller->next)
        caller->retry_at = 0;
    loop_defer(router->loop, &router->retry_task);
}

/* Replies that keep coming show that the node is alive, however long the queue is. */
static bool has_timed_out(const struct link *link, int64_t now) {
    const struct call *call = link->oldest;
    if (link->is_passage)
        return link->out.bytes > 0 && now - link->active_at >= link->router->timeout;
    if (!call || link->paused)
        return false;
    if (link->state == LINK_GREETING)
        return now >= call->deadline;
    int64_t patience = call->flags & CALL_BLOCKS ? call->caller->patience : 0;
    return now - patience >= call->deadline && now - link->active_at >= link->router->timeout / 4;
}

static bool is_unwanted(const struct link *link, int64_t quiet) {
    if (link->demoted && (quiet >= DEMOTED_LINK_MS || !link->oldest))
        return true;
    if (link->oldest || link->owner)
        return false;
    if (link->idle)
        return quiet >= SPARE_LINK_MS;
    return !link->lane || (link->pool->users == 0 && quiet >= UNUSED_POOL_MS);
}

static void sweep_link(struct link *link, int64_t now) {
    int64_t quiet = now - link->active_at;
    if (has_timed_out(link, now))
        link_close(link, SETBACK_LOST, "it did not answer in time");
    else if (is_unwanted(link, quiet))
        link_close(link, SETBACK_LOST, NULL);
    else if (link->paused && link->lane && (!link->owner || link->starved_at))
        link_pause(link, false);
    else if (link->out.bytes == 0 && (quiet >= QUIET_LINK_MS || link->owner))
        outbox_clear(&link->out);
}

static void sweep(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    (void)events;
    struct router *router = context;
    loop_read_clock(router->loop);
    /* Closing one link can close others, which stay allocated until the pass ends. */
    for (struct link *link = router->links; link; link = link->next) {
        if (link->state != LINK_CLOSED)
            sweep_link(link, router->loop->now);
    }
    pools_sweep(router);
    timer_start(router->sweep_timer, SWEEP_MS);
}

struct router *router_new(struct loop *loop, struct directory *directory) {
    struct router *router = mem_zalloc(sizeof *router);
    router->loop = loop;
    router->directory = directory;
    router->timeout = directory->config->backend.timeout_ms;
    login_pools_open(router);
    router->topology_task.run = adopt_topology;
    router->sweep_timer = evtimer_new(loop->base, sweep, router);
    timer_start(router->sweep_timer, SWEEP_MS);
    retry_start(router);

    pthread_mutex_lock(&directory->lock);
    router->topology = directory->topology;
    LL_PREPEND(directory->routers, router);
    pthread_mutex_unlock(&directory->lock);
    return router;
}

void router_hang_up(struct router *router) {
    router->hanging_up = true;
    do {
        while (router->links)
            link_close(router->links, SETBACK_LOST, NULL);
        loop_defer(router->loop, &router->retry_task);
        loop_finish_pass(router->loop);
    } while (router->links || router->retrying);
}

void router_free(struct router *router) {
    pthread_mutex_lock(&router->directory->lock);
    LL_DELETE(router->directory->routers, router);
    pthread_mutex_unlock(&router->directory->lock);
    router_hang_up(router);
    pools_sweep(router);
    assert(!router->pools);
    for (size_t i = 0; i < LOGIN_POOLS; i++)
        pool_free(router->login_pools[i]);
    event_free(router->sweep_timer);
    event_free(router->retry_timer);
    free(router);
}
