/* A client connection: its state, its input and its turn in a loop pass. */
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

enum client_state {
    CLIENT_OPEN,
    CLIENT_ENDING, /* it takes no more requests, and closes once the others are answered */
    CLIENT_CLOSED,
};

enum refusal { REFUSAL_NONE, REFUSAL_BYTES, REFUSAL_ARGUMENTS, REFUSAL_MEMORY };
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
    uint16_t watched_slot;
    uint32_t fallbacks; /* guarded writes that are being measured after all */
    size_t sent_bytes;  /* of the requests in flight */
    size_t held_bytes;  /* of replies that wait their turn */
    struct block *held_room;
    struct outbox out;

    struct inbox in;
    struct request_framer framer;
    size_t needed;         /* input that the next request needs; 0 if it is all there */
    struct outbox backlog; /* read from the socket, but not yet looked at */

    uint8_t state;
    uint8_t reply_mode;
    uint8_t caching;
    uint8_t split_verdict;
    uint8_t failure; /* an outcome that the next request must get */
    uint8_t refusal; /* the limit that the request being skipped has passed */
    bool input_ended;
    bool hung_up; /* its socket has been read to the end */
    bool muted;   /* its last reply has been sent */
    bool busy;    /* with a job, or a question that comes before the next request */
    bool awaits_drain;

    bool awaits_room;
    bool ends_input;  /* nothing follows the request being offered */
    bool sends_large; /* its last request was, so the next may well be */
    bool has_asked;   /* about a right, for that request */
    bool wants_scouts;
    bool was_refused; /* by a guard, so it may be flooding a full key */
    bool window_is_full;
    bool is_waiting;
    bool logged_in;
    bool login_refused;
    bool vetted; /* protected mode lets it in */
    bool pinned; /* it keeps its own links for good */
    bool waits;  /* it has used WAIT */
    int64_t waiting_since;
    int64_t heavy_until;
    uint64_t written_nodes;
    uint64_t covered_primaries; /* their digest, if it has state on all of them; otherwise 0 */
    char *sample_key;           /* one that it has written */

    struct flood *flood; /* judges the next `flood_requests` */
    struct job *job;
    struct split_turn *split;
    struct transaction *transaction;
    struct watch watch;
    uint32_t upload_end; /* of the value that goes through the caller's passage */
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

#endif
