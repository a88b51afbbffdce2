/* A connection's life: opening, writing, pausing and closing. */
#include "internal.h"

#include <errno.h>

static void free_link(struct link *link) {
    inbox_clear(&link->in);
    text_release(&link->gathered);
    account_free(link, sizeof *link);
}

static struct outbox *writable_outbox(struct link *link) {
    if (link->state == LINK_READY && !link->pool->one_at_a_time)
        return &link->out;
    if (link->state == LINK_READY && link->oldest && !link->oldest_is_ahead) {
        outbox_add(&link->ahead, link->oldest->request);
        outbox_drop(&link->out, link->oldest->request.bytes.len);
        link->oldest_is_ahead = true;
    }
    return &link->ahead;
}

static void flush(struct task *task) {
    struct link *link = CONTAINER_OF(task, struct link, flush_task);
    if (link->state == LINK_CLOSED) {
        free_link(link);
        return;
    }
    struct outbox *outbox = writable_outbox(link);
    bool was_blocked = link->stream.blocked;
    size_t before = outbox->bytes;
    if (!stream_flush(&link->stream, outbox)) {
        const char *reason = stream_error(&link->stream);
        /* Redis may have said why it hung up. */
        link_read(link);
        link_close(link, SETBACK_LOST, reason);
    } else if (was_blocked && outbox->bytes < before) {
        link->active_at = link->router->loop->now;
    }
    if (link->is_passage && link->out.bytes == 0)
        link->owner->hooks->may_pass(link->owner);
}

static void on_event(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    struct link *link = context;
    loop_read_clock(link->router->loop);
    if (events & EV_READ || link->stream.tls)
        link_read(link);
    if (events & EV_WRITE || (link->stream.tls && link->stream.blocked))
        loop_defer(link->router->loop, &link->flush_task);
}

static void log_trouble(const struct node *node, const char *reason) {
    if (!node->failing_since && log_allowed(LOG_BACKEND))
        log_line("backend %s: %s", node->name.text, reason);
}

struct link *link_open(struct pool *pool, struct node *node) {
    struct router *router = pool->router;
    struct directory *directory = router->directory;
    struct socket_address address = directory_address(directory, node);
    int fd = address.len > 0 ? socket_connect(&address) : -1;
    if (fd < 0) {
        if (address.len > 0)
            log_trouble(node, strerrordesc_np(errno));
        directory_suspect(directory, node);
        return NULL;
    }

    struct link *link = account_alloc(sizeof *link);
    *link = (struct link){.router = router,
                          .pool = pool,
                          .node = node,
                          .flush_task.run = flush,
                          .greeting_left = pool->greeting_replies,
                          .active_at = router->loop->now};
    SSL *tls = directory->tls ? tls_connect(directory->tls, node->host) : NULL;
    stream_open(&link->stream, router->loop, fd, tls, on_event, link);
    outbox_add(&link->ahead, text_slice(&pool->greeting));
    loop_defer(router->loop, &link->flush_task);
    DL_APPEND(router->links, link);
    pool->link_count++;
    stat_add(&router->loop->stats, STAT_BACKEND_CONNECTIONS, 1);
    return link;
}

void link_pause(struct link *link, bool paused) {
    struct router *router = link->router;
    if (link->paused == paused)
        return;
    link->paused = paused;
    link->active_at = router->loop->now;
    stream_set_reading(&link->stream, !paused);
    if (paused)
        DL_APPEND2(router->paused, link, pause_prev, pause_next);
    else
        DL_DELETE2(router->paused, link, pause_prev, pause_next);
}

void link_unregister(struct link *link) {
    if (link->idle)
        DL_DELETE2(link->pool->idle, link, rest_prev, rest_next);
    if (link->lane)
        link->lane->links[link->node->id] = NULL;
    if (link->owner)
        link->router->private_links--;
    link->idle = false;
    link->lane = NULL;
    link->owner = NULL;
}

struct call *link_take_call(struct link *link) {
    struct call *call = link->oldest;
    link->oldest = call->next;
    /* The queue of a deep pipeline is too long for the cache. */
    if (call->next && call->next->next) {
        __builtin_prefetch(call->next->next);
        __builtin_prefetch(&call->next->next->flags);
    }
    call->caller->in_flight--;
    if (link->oldest_is_ahead) {
        link->oldest_is_ahead = false;
        loop_defer(link->router->loop, &link->flush_task);
    }
    return call;
}

/* A request whose last byte never left cannot have run. */
static void return_calls(struct link *link, enum setback setback) {
    size_t queued = 0;
    for (const struct call *call = link->oldest; call; call = call->next)
        queued += call->request.bytes.len;
    while (link->oldest) {
        struct call *call = link_take_call(link);
        queued -= call->request.bytes.len;
        bool sent = queued >= link->out.bytes;
        retry_after_setback(call, setback == SETBACK_LOST && !sent ? SETBACK_NOT_SENT : setback);
    }
}

void link_close(struct link *link, enum setback setback, const char *reason) {
    struct router *router = link->router;
    struct caller *owner = link->owner;
    if (link->state == LINK_CLOSED)
        return;
    if (reason && !link->hanging_up && (link->oldest || owner)) {
        log_trouble(link->node, reason);
        directory_suspect(router->directory, link->node);
    }
    link_pause(link, false);
    link->state = LINK_CLOSED;
    link_unregister(link);
    DL_DELETE(router->links, link);
    stream_close(&link->stream);
    stat_add(&router->loop->stats, STAT_BACKEND_CONNECTIONS, -1);

    if (owner)
        owner->links_lost++;
    /* An owner with no hook may be freed along with its last call. */
    bool tells_owner = owner && owner->hooks && owner->hooks->lost_link;
    return_calls(link, setback);
    if (tells_owner && !owner->closed)
        owner->hooks->lost_link(owner);
    if (tells_owner && link->is_passage)
        link->is_passage = owner->has_passage = false;
    link->pool->link_count--;
    outbox_clear(&link->out);
    outbox_clear(&link->ahead);
    /* It is freed there, since whoever closed it may still be looking at it. */
    loop_defer(router->loop, &link->flush_task);
}
