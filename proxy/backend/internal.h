/* What the parts of the backend layer share. */
#ifndef KEYCAP_BACKEND_INTERNAL_H
#define KEYCAP_BACKEND_INTERNAL_H

#include "keycap/backend.h"
#include "keycap/log.h"
#include "keycap/memory.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

enum link_state { LINK_GREETING, LINK_READY, LINK_CLOSED };

/* One connection to one node. */
struct link {
    struct outbox out;
    struct call *oldest;
    struct call *newest;
    struct task flush_task;
    enum link_state state;
    struct router *router;
    struct pool *pool;
    struct node *node;
    struct lane *lane;    /* NULL while it is idle, or after it was retired */
    struct caller *owner; /* NULL unless it is one caller's own */
    struct stream stream;

    struct outbox ahead; /* what may be written now, if not all of `out` may */
    bool oldest_is_ahead;
    uint32_t greeting_left;
    int64_t id; /* Redis's */
    struct inbox in;
    struct reply_framer framer;
    size_t scanned;       /* of the reply at the start of the input */
    struct text gathered; /* a listener's replies to the oldest call, without the pushes */
    uint32_t gathered_replies;
    size_t last_reply_len;
    bool discarding;
    bool is_passage;
    size_t passed;                      /* of the request in the passage */
    const struct caller *script_caller; /* has sent a script since the last mark; only compared */

    bool idle;
    bool hanging_up;
    int64_t starved_at; /* since when it has found no room in memory; 0 if it has */
    bool paused;
    bool demoted; /* its node has stopped being a primary */
    int64_t active_at;
    struct link *prev, *next;             /* in the router */
    struct link *rest_prev, *rest_next;   /* among the idle links of its pool */
    struct link *pause_prev, *pause_next; /* among the router's paused links */
};

/* Why a call came back without its answer. */
enum setback {
    SETBACK_NOT_SENT,
    SETBACK_LOST, /* it was sent, and may have run */
    SETBACK_LOGIN,
};

/* link.c. Returns NULL if no attempt to connect could be made. */
struct link *link_open(struct pool *pool, struct node *node);
/* `reason` is for the log; NULL if closing is no sign of trouble. */
void link_close(struct link *link, enum setback setback, const char *reason);
void link_pause(struct link *link, bool paused);
void link_unregister(struct link *link);
/* Takes the oldest call off the link. */
struct call *link_take_call(struct link *link);

static inline void link_submit(struct link *link, struct call *call) {
    call->next = NULL;
    *(link->oldest ? &link->newest->next : &link->oldest) = call;
    link->newest = call;
    call->caller->in_flight++;
    if (call->flags & CALL_BLOCKS)
        call->caller->blocked_on = blocked_link(link->id, link->node->id);
    loop_defer(link->router->loop, &link->flush_task);
}

/* link_read.c */
void link_read(struct link *link);

/* pool.c. Returns NULL as link_open() does. */
struct link *lane_connect(struct lane *lane, struct pool *pool, struct caller *owner,
                          uint16_t node);
void lane_give_back(struct lane *lane, bool reusable);
void pools_sweep(struct router *router);

void pool_free(struct pool *pool);

static inline struct link *lane_link(const struct lane *lane, uint16_t node) {
    return node < lane->count ? lane->links[node] : NULL;
}

/* login.c */
bool reply_shows_reset(struct span reply);
void login_pools_open(struct router *router);
struct pool *login_pool_for(struct router *router, const struct call *call);

/* call.c */
void call_transmit(struct call *call, struct slice request);
void call_finish(struct call *call, enum outcome outcome, struct slice reply);

/* passage.c */
void passage_finish(struct call *call, struct slice request);

/* retry.c */
void retry_after_setback(struct call *call, enum setback setback);
/* Returns true if the reply tells the call to go elsewhere or later, and has parked it. */
bool retry_after_reply(struct call *call, struct span replies);
enum retry_time { RETRY_IN_TURN, RETRY_BACK_OFF };
void retry_park(struct call *call, enum retry_time when);
void retry_note_finished(const struct call *call, enum outcome outcome);
void retry_start(struct router *router);

/* directory.c. A node is added if it is new; NULL if there are too many. */
struct node *directory_node(struct directory *directory, struct span host, uint16_t port);
struct socket_address directory_address(struct directory *directory, const struct node *node);
void directory_suspect(struct directory *directory, struct node *node);
void directory_offer_login(struct directory *directory, const struct login *login);
void directory_publish(struct directory *directory, const struct topology *topology);
bool topology_has_primary(const struct topology *topology, uint16_t node);

#endif
