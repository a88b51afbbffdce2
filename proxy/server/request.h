/* A client's requests in order, and the way of an ordinary one. */
#ifndef KEYCAP_SERVER_REQUEST_H
#define KEYCAP_SERVER_REQUEST_H

#include "client.h"

enum request_flag {
    REQUEST_DONE = 1 << 0,
    REQUEST_SILENT = 1 << 1,
    REQUEST_LAST = 1 << 2,     /* the connection closes after its reply */
    REQUEST_IN_PARTS = 1 << 3, /* some of its reply may already have arrived */
    REQUEST_GAUGED = 1 << 4,   /* a reply budget covers it */
    REQUEST_TOO_BIG = 1 << 5,  /* and `reply` holds the refusal, while the real one is dropped */
    REQUEST_SAMPLED = 1 << 6,
};

/* How far a run's requests have been paired with their replies. */
struct tally {
    struct reply_framer framer;
    size_t reply_len;
    uint32_t request_offset;
    uint16_t requests;
    uint16_t replies;
};

/* One place in a client's order of replies. */
struct request {
    struct call call;
    struct request *next;
    struct block *slab;
    struct statement *statement;     /* kept only if it is needed later */
    struct transaction *transaction; /* likewise */
    uint16_t flags;
    uint16_t answers;         /* more than one for a run */
    uint32_t skipped_replies; /* the first few are not for the client */
    struct ticket ticket;     /* an ordinary request touches nothing past the start of this */
    struct slice reply;       /* while an earlier request is unanswered */
    size_t streamed;
    struct block *tickets; /* a run's */
    struct tally tally;
    struct {
        int64_t started_us; /* 0 if it waits on purpose */
        uint32_t weight;
    } sample;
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
bool client_closes_on_failure(const struct client *client);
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

/* run.c. A run starts zeroed, and must be sent before another starts. */
struct run_ticket {
    struct ticket ticket;
    size_t place; /* of its request in the run */
};

struct run {
    struct span bytes;
    uint16_t count;
    uint16_t ticket_count; /* in its worker's `run_tickets` */
    uint16_t flags;        /* of all its commands */
    bool may_reply_long;
    const struct command *last;
};

bool run_may_start(const struct client *client);
/* The request must lie right behind the run's. False if it has to go by itself. */
bool run_take(struct run *run, const struct client *client, const struct statement *statement);
void run_send(const struct run *run, struct client *client);

/* upload.c. How many more bytes of the arriving request should go through its passage, which this
 * opens if it can. The inbox must have room for them. */
size_t upload_wants(struct client *client);
enum progress upload_finish(struct client *client, const struct statement *statement);

/* forward.c */
struct route {
    uint16_t slot;
    uint32_t flags;
};

static inline bool may_concern_split_keys(const struct client *client,
                                          const struct statement *statement) {
    const struct splitter *splitter = client->worker->splitter;
    return splitter_is_needed(splitter) && split_way(splitter, statement) != SPLIT_UNCONCERNED;
}

/* Whether its next request is an ordinary one for one fixed server, whose loss closes the client.
 */
bool client_has_one_way(const struct client *client);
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

#endif
