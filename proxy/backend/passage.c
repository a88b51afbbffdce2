/* Lets the start of a request through to a caller's own link before the call is made. */
#include "internal.h"

static struct link *passage_of(const struct caller *caller) {
    struct link **link = caller->own.links;
    while (!*link || !(*link)->is_passage)
        link++;
    return *link;
}

bool passage_open(struct caller *caller) {
    struct router *router = caller->router;
    uint16_t node = router_home(router);
    assert(caller_has_own_links(caller) && !caller_is_busy(caller));
    if (node == NO_NODE || router->directory->tls || router->directory->nodes[node]->failing_since)
        return false;
    struct link *link = lane_link(&caller->own, node);
    if (!link)
        link = lane_connect(&caller->own, caller->pool, caller, node);
    if (!link || link->state != LINK_READY)
        return false;
    link->is_passage = caller->has_passage = true;
    link->passed = 0;
    /* Redis may refuse the request from its header alone. */
    caller->listening = true;
    return true;
}

bool passage_is_full(const struct caller *caller) {
    return caller->has_passage && passage_of(caller)->out.bytes > 0;
}

ssize_t passage_move(struct caller *caller, struct inbox *request, struct stream *from,
                     size_t most) {
    struct link *link = passage_of(caller);
    struct loop *loop = caller->router->loop;
    struct slice held = inbox_slice(request);
    outbox_add(&link->out, (struct slice){span_from(held.bytes, link->passed), held.block});
    ssize_t len = stream_splice(from, &link->stream, &link->out, most, loop);
    request->block->used += (size_t)max_i64(len, 0);
    link->passed = inbox_slice(request).bytes.len;
    link->active_at = loop->now;
    if (link->out.bytes > 0)
        loop_defer(loop, &link->flush_task);
    return len;
}

static struct link *leave_passage(struct caller *caller) {
    struct link *link = passage_of(caller);
    link->is_passage = caller->has_passage = false;
    caller->listening = false;
    return link;
}

void passage_finish(struct call *call, struct slice request) {
    struct caller *caller = call->caller;
    struct link *link = leave_passage(caller);
    assert(call->flags & CALL_ENDS_PASSAGE);
    call->flags |= CALL_NO_RETRY | CALL_NO_REDIRECT;
    call->node = link->node->id;
    call->request = slice_keep(request);
    caller->epoch = caller->router->epoch;
    outbox_add(&link->out, (struct slice){span_from(request.bytes, link->passed), request.block});
    link_submit(link, call);
}

void passage_abandon(struct caller *caller) {
    if (caller->has_passage)
        link_close(leave_passage(caller), SETBACK_LOST, NULL);
}
