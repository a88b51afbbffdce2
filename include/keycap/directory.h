/* What all threads know about the backend. The control thread finds it out and writes it. */
#ifndef KEYCAP_DIRECTORY_H
#define KEYCAP_DIRECTORY_H

#include "keycap/command.h"
#include "keycap/stream.h"

/* Every keycap process subscribes to this on each primary, so that each can count the others. */
#define PRESENCE_CHANNEL "keycap:writers"

enum { NO_NODE = UINT16_MAX, MOST_PRIMARIES = 1024 };

/* A server's address. It lives as long as the directory. */
struct node {
    uint16_t id;
    uint16_t port;
    char *host;
    struct address_text name;
    struct socket_address address; /* under the directory's lock */
    _Atomic int64_t failing_since; /* 0 while it answers */
    _Atomic int64_t announced_at;  /* from then on, other keycap processes know of this one */
    _Atomic bool suspect;
};

enum backend_mode {
    MODE_UNKNOWN,
    MODE_LOCKED, /* a node answers, but tells nothing until keycap has a login */
    MODE_SINGLE,
    MODE_CLUSTER,
};

struct topology {
    enum backend_mode mode;
    uint16_t primary_count;
    uint16_t primaries[MOST_PRIMARIES]; /* in the order of their lowest slots */
    uint16_t owners[SLOTS];
    const struct command_table *commands;
};

/* A NULL password is no login at all; a NULL user is the default one. */
struct login {
    struct span user;
    struct span password;
};

static inline bool login_is_named(const struct login *login) {
    return login->user.data && !span_equals(login->user, SPAN("default"));
}

struct pool;
struct router;

struct directory {
    const struct config *config;
    _Atomic(SSL_CTX *) tls; /* a reload replaces it */

    pthread_mutex_t lock;
    struct topology topology;
    struct node **nodes;
    size_t node_count;
    struct router *routers;
    char *offered_user;
    char *offered_password;

    struct loop *control_loop;
    struct task control_wake;
    _Atomic bool wants_login;
    _Atomic bool wants_topology;
    _Atomic bool wants_commands;
    _Atomic int64_t failing_since; /* of the search for a first node */
    bool is_silent; /* discovery's last question got no answer; for the control thread alone */

    /* For the control thread alone: who hears what is published on PRESENCE_CHANNEL. */
    void (*hear)(void *listener, struct span message);
    void *listener;
    uint32_t subscriptions; /* so far; a message may have been missed before each */

    _Atomic int64_t announced_at; /* on every primary */
    _Atomic int64_t alone_until;  /* no other keycap process writes before then */
    _Atomic int64_t lease_wanted_at;
    _Atomic int processes;
    _Atomic uint32_t epoch; /* sizes that were read in another one are worthless */
};

/* Starts discovery on `loop`. Logs the reason and returns NULL if TLS cannot be set up. */
struct directory *directory_start(const struct config *config, struct loop *loop);
/* The same for a tool: running proxies do not count it as a writer, and it never holds a lease. */
struct directory *directory_start_observing(const struct config *config, struct loop *loop);
/* Only on the directory's own loop: connections to a database, in RESP2, with the login that the
 * control thread has now. Takes a reference, which must be released before directory_stop(). */
struct pool *directory_own_pool(struct directory *directory, int db);
struct router *directory_own_router(struct directory *directory);
/* Fails every call on that router, for good. */
void directory_hang_up(struct directory *directory);
/* Every other router must have been freed. */
void directory_stop(struct directory *directory);

/* Each asks for it to be read again. */
void directory_doubt_topology(struct directory *directory);
void directory_doubt_commands(struct directory *directory);

/* Whether this process is the only writer now. Asking keeps the lease renewed. */
static inline bool directory_is_alone(struct directory *directory, int64_t now) {
    const int64_t renewal = 1000;
    if (now - atomic_load_explicit(&directory->lease_wanted_at, memory_order_relaxed) > renewal) {
        directory->lease_wanted_at = now;
        loop_post(directory->control_loop, &directory->control_wake);
    }
    return now < atomic_load_explicit(&directory->alone_until, memory_order_acquire);
}

#endif
