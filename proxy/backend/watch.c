/* A WATCH holds only on the connection that it ran on, so its transaction must go there. */
#include "internal.h"

void watch_note(struct watch *watch, const struct call *call) {
    if (!watch->active)
        *watch = (struct watch){true, false, call->node, 0, call->caller->links_lost};
    watch->broken |= watch->node != call->node;
    watch->asking |= call->flags & CALL_ASKING;
}

bool watch_aim(const struct watch *watch, const struct caller *caller, struct call *transaction) {
    if (!watch->active)
        return true;
    transaction->node = watch->node;
    transaction->flags |= CALL_TO_NODE | CALL_NO_RETRY | CALL_NO_REDIRECT | watch->asking;
    return !watch->broken && watch->links_lost == caller->links_lost;
}

bool replies_redirect(struct span replies) {
    while (replies.len > 0) {
        struct span reply = reply_take(&replies);
        if (span_starts(reply, "-MOVED ") || span_starts(reply, "-ASK ") ||
            span_starts(reply, "-TRYAGAIN ") || span_starts(reply, "-CLUSTERDOWN "))
            return true;
    }
    return false;
}
