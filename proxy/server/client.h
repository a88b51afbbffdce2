/* A client connection, its requests in order, and what each part of the server does with them. */
#ifndef KEYCAP_SERVER_CLIENT_H
#define KEYCAP_SERVER_CLIENT_H

#include "registry.h"

enum {
    /* Requests in flight: few at first, more while replies stay small. */
    FIRST_WINDOW = 16,
    WIDEST_WINDOW = 256,
    WINDOW_BYTES = 2 * 1024 * 1024,
    /* With this much output unsent, no more of a client's requests are forwarded. */
    OUTPUT_MARK = 256 * 1024,
    /* A client that moves messages of this size is kept off the shared connections. */
    HEAVY_MESSAGE = 128 * 1024,
    /* Redis may close the connection over a request of this size. */
    RISKY_REQUEST = 1000 * 1000,
};

enum request_flag {
    REQUEST_DONE = 1 << 0,
    REQUEST_SILENT = 1 << 1,
    REQUEST_LAST = 1 << 2,     /* the connection closes after its reply */
    REQUEST_IN_PARTS = 1 << 3, /* some of its reply may already have arrived */
    REQUEST_GAUGED = 1 << 4,   /* a reply budget covers it */
    REQUEST_TOO_BIG = 1 << 5,  /* and `reply` holds the refusal, while the real one is dropped */
};

/* One place in a client's order of replies. */
struct request {
    struct call call;
    struct request *next;
    struct block *slab;
    struct statement *statement;     /* kept only if it is needed later */
    struct transaction *transaction; /* likewise */
    uint32_t flags;
    uint32_t skipped_replies; /* the first few are not for the client */
    struct ticket ticket;     /* an ordinary request touches nothing past the start of this */
    struct slice reply;       /* while an earlier request is unanswered */
    size_t streamed;
};

/* A request that takes several steps, during which its client does nothing else. */
struct job {
    struct client *client;
    struct request *request;
    struct statement *statement;
    struct statement *stand_in; /* what is sent in its place; may be NULL */
    struct batch batch;
    int64_t deadline;
    uint32_t preamble;
    bool blocks;
    bool dismissed; /* its client is leaving */
    bool redirects; /* CLIENT TRACKING names a client that exists */
};

enum client_state {
    CLIENT_OPEN,
    CLIENT_ENDING, /* it takes no more requests, and closes once the others are answered */
    CLIENT_CLOSED,
};

enum reply_mode { REPLY_ON, REPLY_OFF, REPLY_SKIP };
enum caching { CACHING_UNSET, CACHING_YES, CACHING_NO };

struct client {
    struct caller caller;
    struct writer writer;
    struct worker *worker;
    struct task task;

    struct request *oldest;
    struct request *newest;
    uint32_t pending;
    uint32_t window;
    uint32_t held_replies;
    uint16_t flood_requests;
    uint16_t scouts;
    uint16_t scouted_requests; /* upcoming ones that have been looked at */
    uint32_t fallbacks;        /* guarded writes that are being measured after all */
    size_t sent_bytes;         /* of the requests in flight */
    size_t held_bytes;         /* of replies that wait their turn */
    struct block *held_room;
    struct outbox out;

    struct inbox in;
    struct request_framer framer;
    size_t needed;         /* input that the next request needs; 0 if it is all there */
    struct outbox backlog; /* read from the socket, but not yet looked at */

    uint8_t state;
    uint8_t reply_mode;
    uint8_t caching;
    uint8_t failure; /* an outcome that the next request must get */
    bool input_ended;
    bool muted; /* its last reply has been sent */
    bool busy;  /* with a job, or a question that comes before the next request */
    bool awaits_drain;

    bool awaits_room;
    bool ends_input; /* nothing follows the request being offered */
    bool has_asked;  /* about a right, for that request */
    bool wants_scouts;
    bool was_refused; /* by a guard, so it may be flooding a full key */
    bool window_is_full;
    bool is_waiting;
    bool logged_in;
    bool login_refused;
    bool vetted;         /* protected mode lets it in */
    bool pinned;         /* it keeps its own links for good */
    bool waits;          /* it has used WAIT */
    const char *refusal; /* the limit that the request being skipped has passed */
    int64_t waiting_since;
    int64_t heavy_until;
    uint64_t written_nodes;
    uint64_t covered_primaries; /* their digest, if it has state on all of them; otherwise 0 */
    char *sample_key;           /* one that it has written */

    struct flood *flood; /* judges the next `flood_requests` */
    struct job *job;
    struct transaction *transaction;
    struct watch watch;
    uint16_t watched_slot;
    struct subscriptions *subscriptions;
    struct caller *invalidations; /* receives them, for a client that redirects */

    struct stream stream;
    struct card card;
    struct client *prev, *next;
    struct client *wait_prev, *wait_next;
};

enum progress {
    PROGRESS_TAKEN, /* the request has been dealt with */
    PROGRESS_HELD,  /* offer it again when the client next runs */
};

static inline struct client *client_of(const struct call *call) {
    return CONTAINER_OF(call->caller, struct client, caller);
}

/* Requests lie in the order of their arrival, so one that follows soon can be fetched early. */
static inline void request_prefetch_later(const struct request *request, size_t bytes) {
    const size_t distance = 8 * sizeof *request;
    const size_t cache_line = 64;
    for (size_t at = 0; at <= bytes; at += cache_line) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the slab */
        __builtin_prefetch((const void *)((uintptr_t)request + distance + at), 1);
    }
}

static inline int client_protocol(const struct client *client) {
    return client->caller.pool->identity.protocol;
}

static inline int64_t client_now(const struct client *client) {
    return client->worker->loop.now;
}

static inline void client_wake(struct client *client) {
    loop_defer(&client->worker->loop, &client->task);
}

/* client.c */
void client_open(struct worker *worker, int fd, const struct socket_address *peer);
void client_close(struct client *client);
void client_end(struct client *client);
void client_lose_socket(struct client *client);
/* Runs the client again in a moment. */
void client_wait(struct client *client);
void client_stop_waiting(struct client *client);
/* Each returns false if the client's earlier requests must be answered first. */
bool client_is_drained(struct client *client);
bool client_use_own_links(struct client *client);
/* Whether closing its own links would lose something that it relies on. */
bool client_has_link_state(const struct client *client);
void client_set_identity(struct client *client, const struct identity *identity);
size_t client_holding(const struct client *client);

/* input.c */
void input_on_readable(struct client *client);
void input_resume(struct client *client);
bool input_may_read(const struct client *client);
bool input_is_spent(const struct client *client);

/* lookahead.c. Has the keys of the writes in `upcoming` read, and is busy until they are. */
void look_ahead(struct client *client, struct span upcoming, const struct frame_limits *limits);

/* Refuses the writes at the start of `input` that flood a full key, and returns what is left. The
 * client is busy if it has to ask first. */
struct span turn_back_flood(struct client *client, struct span input,
                            const struct frame_limits *limits);

/* queue.c */
/* A prepared request has no place in the order until it is enqueued; otherwise discard it. */
struct request *request_prepare(struct client *client);
struct request *request_enqueue(struct request *request);
void request_discard(struct request *request);
/* For one that may wait a long time, and so must not keep its neighbours' memory alive. */
struct request *request_new_lasting(struct client *client);

static inline struct request *request_new(struct client *client) {
    return request_enqueue(request_prepare(client));
}
void request_answer(struct request *request, struct slice reply);
/* Releases the text. */
void request_answer_text(struct request *request, struct text *reply);
void request_fail(struct request *request, enum outcome outcome);
/* Writes the error for an outcome. False if the connection must be closed instead. */
bool write_failure(struct client *client, enum outcome outcome, struct text *out);
bool request_take_piece(struct call *call, struct slice piece, size_t known_length);
/* An answer that needs no backend. */
enum progress client_answer(struct client *client, struct span reply);
__attribute__((format(printf, 2, 3))) enum progress client_refuse(struct client *client,
                                                                  const char *format, ...);
enum progress client_overloaded(struct client *client, const char *limit);
/* A message that answers no request. */
void client_push(struct client *client, struct slice message);
/* Frees the replies that a closed client will never get. */
void requests_drop_replies(struct client *client);

/* job.c. The client must be drained. */
struct job *job_start(struct client *client, const struct statement *statement);
void job_answer(struct job *job, struct slice reply);
void job_answer_text(struct job *job, struct text *reply);
/* Requests that were pipelined behind a failed SELECT, MULTI or the like must not run without it.
 */
void end_after_failed_state(struct request *request, const struct statement *statement);
void job_fail(struct job *job, enum outcome outcome);
/* For `done` callbacks whose context is the job. */
void job_conclude(void *job, enum outcome outcome, struct slice reply);
void job_send(struct job *job, struct call shape, struct slice request,
              void (*done)(struct batch *batch));
/* The job, or NULL if one of its calls failed, which has ended it. */
struct job *job_resume(struct batch *batch);
/* A `done` callback that answers with the first reply. */
void job_relay(struct batch *batch);
/* Returns the answer if it is known. Otherwise the client is busy until it is. */
enum answer client_right(struct client *client, enum right right, struct span key);
void client_ask_right(struct client *client, enum right right, struct span key);
void client_question_answered(void *context, enum outcome outcome);

/* dispatch.c */
enum progress dispatch(struct client *client, const struct statement *statement);
/* Holds the request for a moment, or fails it with `outcome` once it has waited too long. */
enum progress dispatch_later(struct client *client, enum outcome outcome);

/* forward.c */
struct route {
    uint16_t slot;
    uint32_t flags;
};

struct route route_of(const struct client *client, const struct statement *statement);
/* Whether a request could take effect before an earlier one that is held up. */
bool must_keep_order(const struct client *client, struct route route);
enum progress forward(struct client *client, const struct statement *statement);
/* Sends a request as it is, with no budget. */
enum progress forward_to(struct client *client, const struct statement *statement,
                         struct call shape);
void request_send(struct request *request, struct slice bytes);
/* The UNLINK that should stand for a DEL, or NULL. With `*held`, a right is being asked first. */
struct statement *unlink_for(struct client *client, const struct statement *statement, bool *held);
/* Applies a reply budget to the start of a long reply. True if more must arrive to tell. */
bool forward_must_see_more(struct request *request, struct span start, size_t known_length);
/* Answers, unless a reply budget refuses the reply. */
void request_answer_gauged(struct request *request, struct slice reply);
void note_write(struct client *client, const struct statement *statement);
/* Chooses the connection for a request of this size. False if it must wait for earlier ones. */
bool choose_links(struct client *client, size_t request_len);

#define CROSSSLOT_ERROR "-CROSSSLOT Keys in request don't hash to the same slot\r\n"

/* The rest each handle one kind of command. */
typedef enum progress handler(struct client *client, const struct statement *statement);

/* login.c */
handler login_check, handle_identity, handle_reset, handle_quit;
/* For Redis's own answer to a command that must not run on a shared connection. */
enum progress run_on_login_link(struct client *client, const struct statement *statement,
                                bool as_itself);
/* False if the client has none. */
bool job_send_on_own_links(struct job *job, struct slice request, void (*done)(struct batch *));
/* Applies AUTH, HELLO or SELECT, which Redis has answered, and writes the client's reply. */
void identity_finish(struct client *client, const struct statement *statement, struct span reply,
                     struct text *out);

/* local.c. Commands that keycap answers, once Redis has said that the user may run them. */
handler handle_local;
bool is_local(const struct client *client, const struct statement *statement);
/* The harmless request that stands for it, or NULL if that is itself. */
struct statement *local_stand_in(const struct client *client, const struct statement *statement);
void local_finish(struct client *client, const struct statement *statement, struct span reply,
                  struct text *out);

/* client_command.c */
struct statement *client_command_stand_in(const struct client *client,
                                          const struct statement *statement);
void client_command_finish(struct client *client, const struct statement *statement,
                           struct span reply, struct text *out);
handler handle_client;

/* cluster_view.c */
void cluster_view_finish(struct client *client, const struct statement *statement,
                         struct span reply, struct text *out);
bool cluster_view_is_served(const struct statement *statement);

/* info.c */
handler handle_info;
void info_finish(struct client *client, const struct statement *statement,
                 const struct span *replies, size_t count, struct text *out);

/* transaction.c */
struct transaction;
handler handle_multi, handle_exec, handle_discard, handle_watch, handle_unwatch, transaction_queue;
/* Has Redis answer the commands queued so far. False if the client must wait for that. */
bool transaction_catch_up(struct client *client);
/* The input has run out, perhaps in the middle of a request. */
void transaction_pause(struct client *client, bool more_is_coming);
/* Checks that Redis took MULTI; if not, the commands have run by themselves. */
bool transaction_check_opening(struct client *client, struct span replies);
void transaction_spoil(struct client *client);
void transaction_free(struct transaction *transaction);
size_t transaction_bytes(const struct transaction *transaction);
/* Writes the replies that a failed request still owes for queued commands. */
void transaction_write_queued(const struct transaction *transaction, struct text *out);
/* Drops the transaction and the WATCH. */
void transaction_end(struct client *client);
void watch_forget(struct client *client);

/* blocking.c, wait.c */
handler handle_blocking, handle_wait;
void job_unblock(struct job *job);
/* For CLIENT UNBLOCK, from any thread that holds the registry's lock. See blocked_link(). */
uint64_t blocked_link_to_free(struct client *client);
void job_block(struct job *job, struct call shape, int64_t wait, struct slice request,
               void (*done)(struct batch *batch));

/* pubsub.c */
handler handle_subscription, handle_monitor, handle_while_subscribed;
enum heard client_hear(struct caller *caller, uint16_t node, struct call *oldest,
                       struct slice message);
void subscriptions_forget(struct client *client);
bool client_is_subscribed(const struct client *client);
/* Notes a confirmation that came inside EXEC's reply. */
void subscription_finish(struct client *client, uint16_t node, struct span reply);

/* tracking.c */
handler handle_tracking;
/* Puts keycap's client id into an answer about REDIRECT. */
void tracking_finish(const struct client *client, struct span reply, struct text *out);
void tracking_stop(struct client *client);
/* Writes the CLIENT CACHING that must precede a read, and returns how many commands that is. */
uint32_t write_caching(const struct client *client, struct text *out);

/* spread.c, merge.c, scan.c: commands that cover several nodes of a cluster. */
void spread_send(struct request *request, const struct statement *statement);
handler handle_every_primary, handle_scan, handle_randomkey;
void job_send_to_primaries(struct job *job, uint32_t flags, struct slice request,
                           void (*done)(struct batch *batch));
/* A write that succeeded only in part is in doubt. */
enum outcome merge_outcome(const struct batch *batch, bool writes);
/* An error in any part is the whole reply. */
void merge_replies(const struct batch *batch, enum merge merge, struct text *out);

#endif
