/* How a thread talks to Redis. A caller makes calls; the router carries each to the right node, on
 * a connection that is logged in as the caller is, and keeps them in order. */
#ifndef KEYCAP_BACKEND_H
#define KEYCAP_BACKEND_H

#include "keycap/directory.h"

#include <uthash.h>

struct call;
struct caller;
struct link;

/* One connection for each node, made when it is first needed. */
struct lane {
    struct link **links;
    size_t count;
};

/* All that a connection remembers between ordinary commands. */
struct identity {
    struct login login;
    int db;
    int protocol;
};

enum right { RIGHT_MULTI, RIGHT_DISCARD, RIGHT_WATCH, RIGHT_SCRIPT, RIGHT_UNLINK, RIGHTS };
enum answer { ANSWER_UNKNOWN, ANSWER_YES, ANSWER_NO };

/* A thread's connections with one identity. */
struct pool {
    struct router *router;
    struct identity identity;
    struct text greeting; /* the commands that give a new connection that identity */
    uint32_t greeting_replies;
    size_t users;
    size_t link_count;
    struct lane shared;
    struct link *idle;
    bool offered;
    bool for_logins;
    bool one_at_a_time;
    struct {
        enum answer answer;
        int64_t until;
    } rights[RIGHTS];
    UT_hash_handle hh;
};

/* The first is pipelined. The others carry passwords, one call at a time. */
enum { LOGIN_POOLS = 9 };

struct router {
    struct loop *loop;
    struct directory *directory;
    int64_t timeout;
    uint32_t epoch; /* changes whenever a key may have a new route */
    struct pool *pools;
    struct pool *login_pools[LOGIN_POOLS];
    size_t login_turn;
    bool hanging_up;
    struct link *links;
    struct link *paused;
    size_t private_links;
    struct caller *retrying;
    struct task retry_task;
    struct event *retry_timer;
    struct event *sweep_timer;
    struct task topology_task;
    struct router *next; /* in the directory */
    struct topology topology;
};

struct router *router_new(struct loop *loop, struct directory *directory);
/* Every caller must have been closed, and have finished. */
void router_free(struct router *router);
/* Fails all calls that are still on their way. */
void router_hang_up(struct router *router);

static inline bool router_is_cluster(const struct router *router) {
    return router->topology.mode == MODE_CLUSTER;
}

/* Where commands with no key go, or NO_NODE. */
uint16_t router_home(const struct router *router);
uint16_t router_owner(const struct router *router, uint16_t slot);
/* Whether a node, or for NO_NODE the search for one, has failed for longer than the timeout. */
bool router_has_given_up(const struct router *router, uint16_t node);
/* Whether a call that was made before `time` may still be on its way. */
bool router_has_calls_from(const struct router *router, int64_t time);

/* Takes a reference, for pool_release(). */
struct pool *pool_get(struct router *router, const struct identity *identity);
void pool_release(struct pool *pool);

enum call_flag {
    CALL_WRITES = 1 << 0,
    CALL_SEVERAL_KEYS = 1 << 1, /* so a migration may make it wait */
    CALL_BLOCKS = 1 << 2,       /* for the caller's `patience` */
    CALL_TO_NODE = 1 << 3,      /* `node` says where it goes, not `slot` */
    CALL_ON_LOGIN_LINK = 1 << 4,
    CALL_ON_SHARED_LINK = 1 << 5, /* even if the caller has links of its own */
    CALL_RUNS_SCRIPT = 1 << 6,    /* a user's */
    CALL_IS_PLAIN = 1 << 7,       /* is never redirected, so its replies need no look */
    CALL_NO_RETRY = 1 << 8,
    CALL_NO_REDIRECT = 1 << 9,
    CALL_ASKING = 1 << 10,
    CALL_IN_PIECES = 1 << 11, /* a long reply is offered to the caller's `take_piece` */
    CALL_KEEPS_DEADLINE = 1 << 12,
    CALL_LOGS_IN = 1 << 13,
    CALL_HIDES_KEYS = 1 << 14, /* keycap does not know its slot */
    CALL_ENDS_PASSAGE = 1 << 15,

    /* The router sets these. */
    CALL_BEGUN = 1 << 16, /* part of the reply has been taken */
    CALL_REDIRECTED = 1 << 17,
    CALL_IS_MARK = 1 << 18,
    CALL_OVERTAKABLE = 1 << 19,
    CALL_OVERTAKEN = 1 << 20,
};

enum outcome {
    OUTCOME_REPLY,
    OUTCOME_UNAVAILABLE, /* it changed nothing */
    OUTCOME_NO_ROOM,     /* a read's reply did not fit in memory */
    OUTCOME_CONTENDED,   /* a measured write never found its keys at rest */
    OUTCOME_IN_DOUBT,
    OUTCOME_LOGGED_OUT, /* Redis no longer accepts the caller's identity */
};

/* `reply` is borrowed, and holds all of a call's replies. The call may be freed here. */
typedef void call_done(struct call *call, enum outcome outcome, struct slice reply);

/* The sender fills in `done`, `replies`, `slot` and `flags`. Several commands in one call must run
 * all or none, or be harmless to repeat. */
struct call {
    struct call *next;
    struct caller *caller;
    call_done *done;
    struct slice request; /* a copy, which lasts until `done` returns */
    int64_t deadline;
    uint32_t sequence;
    uint32_t replies;
    uint32_t flags;
    uint16_t slot;
    uint16_t node;
    uint8_t attempts;
    uint8_t losses;
};

enum heard {
    HEARD_REPLY, /* one of the oldest call's replies */
    HEARD_OTHER, /* dealt with; no call asked for it */
};

struct caller_hooks {
    /* Returns false to be offered the same bytes again, with more after them. */
    bool (*take_piece)(struct call *call, struct slice piece, size_t known_length);
    /* While the caller listens, sorts each message on its own links. `oldest` may be NULL. */
    enum heard (*hear)(struct caller *caller, uint16_t node, struct call *oldest,
                       struct slice message);
    /* One of the caller's own links has closed. */
    void (*lost_link)(struct caller *caller);
    /* Its passage is no longer full. */
    void (*may_pass)(struct caller *caller);
};

enum { SLOT_FILTER_WORDS = 2 };

struct caller {
    struct router *router;
    struct pool *pool;
    struct lane *lane; /* the pool's, or `own` */
    const struct caller_hooks *hooks;
    struct call *parked; /* calls that wait to be sent again, oldest first */
    uint32_t in_flight;
    uint32_t sequence;
    uint32_t epoch;
    uint32_t links_lost;
    bool closed;
    bool gives_up; /* nothing is sent again */
    bool listening;
    bool congested; /* it cannot take more replies for now */
    bool spoiled;   /* its own links are not fit for another caller */
    bool filtering;
    bool delays_writes;
    bool has_passage;
    int64_t drained_at; /* when it last got rid of reply bytes */
    int64_t patience;
    _Atomic uint64_t blocked_on; /* see blocked_link(); 0 for none */
    int64_t retry_at;
    struct lane own;
    struct call *last_parked;
    struct caller *prev;
    struct caller *next;
    /* The slots of calls in flight that a migration may delay: all of them, and the writes. */
    uint64_t delayable[2][SLOT_FILTER_WORDS];
};

/* Takes over the reference to `pool`. `hooks` may be NULL. */
void caller_init(struct caller *caller, struct pool *pool, const struct caller_hooks *hooks);
/* A second caller with the same identity, and links of its own. */
void caller_init_aside(struct caller *caller, const struct caller *model);
/* Calls that are waiting or blocked fail, and so do later ones. Calls on the wire finish. */
void caller_close(struct caller *caller);
/* Makes Redis drop a blocked call. One that it has already served still gets its reply. */
void caller_stop_blocking(struct caller *caller);
/* These four need a caller that is not busy. */
void caller_destroy(struct caller *caller);
void caller_set_pool(struct caller *caller, struct pool *pool);
void caller_use_own_links(struct caller *caller);
void caller_use_shared_links(struct caller *caller);
void caller_set_congested(struct caller *caller, bool congested);
bool caller_has_link(const struct caller *caller, uint16_t node);
/* Redis's client id for the caller's own link to a node; 0 if there is none. */
int64_t caller_link_id(const struct caller *caller, uint16_t node);
/* For a connection that was left in a state which would harm later calls. */
void caller_drop_link(struct caller *caller, uint16_t node);

/* Where a blocked call waits, in one word that other threads may read. */
static inline uint64_t blocked_link(int64_t link_id, uint16_t node) {
    return link_id ? (uint64_t)link_id << 16 | node : 0;
}

static inline bool caller_is_busy(const struct caller *caller) {
    return caller->in_flight > 0 || caller->parked;
}

static inline bool caller_has_own_links(const struct caller *caller) {
    return caller->lane == &caller->own;
}

/* False while a new call would have to wait behind earlier ones that may be redirected. */
static inline bool caller_is_settled(const struct caller *caller) {
    return !caller->parked && (caller->in_flight == 0 || caller->epoch == caller->router->epoch);
}

/* Whether a command on this slot could overtake one that a migration delays. */
static inline bool caller_could_overtake(const struct caller *caller, uint16_t slot, bool writes) {
    return caller->filtering && caller->in_flight > 0 &&
           caller->delayable[!writes][slot / 64 % SLOT_FILTER_WORDS] >> slot % 64 & 1;
}

/* `done` runs exactly once, and never before this returns. */
void call_send(struct caller *caller, struct call *call, struct slice request);

/* A passage carries the start of a request while that still arrives. The caller's next call must be
 * the whole request. Only its rest is sent then, and never a second time. A passage that is lost
 * is reported to `lost_link`. To open one, the caller must use own links and not be busy. */
bool passage_open(struct caller *caller);
/* Sends what is new in `request`, and then up to `most` bytes straight from `from`, for which
 * `request` gets a hole. Returns as stream_read() does. */
ssize_t passage_move(struct caller *caller, struct inbox *request, struct stream *from,
                     size_t most);
bool passage_is_full(const struct caller *caller);
/* Makes Redis drop the unfinished request, if there is one. */
void passage_abandon(struct caller *caller);

/* Calls that are answered together; starts zeroed. */
struct batch_part {
    struct call call;
    struct batch *batch;
    enum outcome outcome;
    struct slice reply;
};

struct batch {
    struct batch_part **parts;
    size_t count;
    size_t pending;
    enum outcome worst;
    void (*done)(struct batch *batch);
    struct block *reserved; /* holds all the parts, if their number was known */
    struct block *room;     /* for the small replies of those */
};

/* Spares an empty batch the allocations for each part. It may then have at most `count`. */
void batch_reserve(struct batch *batch, size_t count);
/* `shape` gives `slot`, `node`, `flags` and, unless it is 1, `replies`. */
void batch_send(struct batch *batch, struct caller *caller, struct call shape,
                struct slice request);
/* A part whose reply comes by other means. */
struct batch_part *batch_extend(struct batch *batch);
/* Makes a finished batch ready for use again. */
void batch_clear(struct batch *batch);

static inline struct span batch_reply(const struct batch *batch, size_t index) {
    return batch->parts[index]->reply.bytes;
}

/* Commands that run on a connection as good as new, where they can harm nobody. */
struct login_request {
    const struct pool *pool; /* whose identity they run under; NULL for none */
    struct span commands;
    uint32_t count;
    bool logs_in; /* the first command carries a password */
};

/* Writes the request, and fills in the call's `replies` and `flags`. Returns how many replies
 * precede those of the commands. */
uint32_t login_request_write(const struct login_request *request, struct call *call,
                             struct text *out);
/* Takes those replies off `*replies`. False if Redis refused the identity. */
bool take_login_preamble(struct span *replies, uint32_t count);

/* Where a caller's WATCH commands ended up; starts zeroed. */
struct watch {
    bool active;
    bool broken; /* no one node can vouch for all the keys */
    uint16_t node;
    uint32_t asking;
    uint32_t links_lost;
};

/* Call it with each WATCH that succeeded. */
void watch_note(struct watch *watch, const struct call *call);
/* Aims a transaction at the connection that watches, if one does. False if it cannot commit. */
bool watch_aim(const struct watch *watch, const struct caller *caller, struct call *transaction);
/* Whether any of the replies says that the keys are not, or not all, on that node. */
bool replies_redirect(struct span replies);

/* Whether Redis refused a command for who sent it, or has had it renamed. */
bool reply_is_denial(struct span reply);
bool reply_bars_key(struct span reply);
/* What Redis lately said about a right of the pool's user. */
enum answer pool_right(const struct pool *pool, enum right right);
/* The same, however long ago. */
enum answer pool_last_right(const struct pool *pool, enum right right);
void pool_doubt_rights(struct pool *pool);
/* Asks Redis, with a key that the user would name. Takes effect in pool_right(). */
void rights_ask(struct caller *caller, enum right right, struct span key,
                void (*done)(void *context, enum outcome outcome), void *context);

#endif
