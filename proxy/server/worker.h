/* The process's threads: one that watches the backend, and workers that serve. */
#ifndef KEYCAP_SERVER_WORKER_H
#define KEYCAP_SERVER_WORKER_H

#include "keycap/budget.h"
#include "keycap/log.h"
#include "keycap/memory.h"
#include "keycap/sampler.h"
#include "keycap/split.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

struct admin;
struct client;
struct evconnlistener;
struct request;
struct listener;

struct server {
    const struct config *config;  /* as it was at the start, so not for its policy */
    struct config *policy_config; /* as it was last loaded; only the main thread may look */
    _Atomic(SSL_CTX *) tls;
    _Atomic bool last_reload_failed;
    struct loop loop;
    struct directory *directory;
    struct budgets *budgets;
    struct splits *splits;
    struct watchlist *watchlist;
    struct worker *workers;
    size_t worker_count;
    size_t workers_running;
    struct listener *listeners; /* on the first worker's loop */
    bool is_stopping;           /* only the main thread may look */
    struct admin *admin;
    int64_t most_clients;
    _Atomic int64_t room_wanted_at; /* when a client last found no room in memory */
    _Atomic int64_t client_count;

    pthread_mutex_t registry_lock;
    struct card *cards;
    int64_t last_client_id;
};

struct worker {
    struct loop loop;
    struct server *server;
    struct router *router;
    struct bookkeeper *keeper;
    struct splitter *splitter;
    const struct policy *policy;
    struct sampler sampler;        /* of requests, where a run is one */
    struct sampler member_sampler; /* of the commands in the runs and transactions picked */
    struct frame frame;
    struct frame traffic_frame;
    struct block *request_slab;
    struct run_ticket *run_tickets; /* of the run being taken */
    uint32_t slot_heads[SLOTS];     /* each slot's first key in the command being spread */

    struct client *clients;
    struct client *waiting;
    size_t waiters_last_time;
    struct event *wait_timer;
    struct event *chores_timer;
    struct task relief_task;
    uint64_t primaries; /* a digest, to notice when they change */
    int64_t stop_by;    /* 0 until it is told to stop */

    pthread_t thread;
    struct task stop_mail;
    struct task stopped_mail;
    _Atomic int64_t client_count;
    _Atomic int64_t largest_holding;
};

/* The rules in force on each thread. They may be freed once its loop goes on to another event, so
 * copy what has to last. */
static inline const struct policy *worker_policy(const struct worker *worker) {
    return worker->policy;
}

static inline const struct policy *server_policy(const struct server *server) {
    return &server->policy_config->policy;
}

/* worker.c. Logs the reason and returns false if the thread cannot be made. */
bool worker_init(struct worker *worker, struct server *server);
void worker_start(struct worker *worker);
void worker_destroy(struct worker *worker);
/* Where a worker's policy changes: in worker_init(), and on its own thread for a reload. */
void worker_set_policy(struct worker *worker, const struct config *config);
/* On the first worker's thread. */
void worker_hand_over(struct worker *worker, int fd, const struct socket_address *peer);
uint64_t worker_primaries(const struct worker *worker);

/* listener.c. The first two log the reason and return false if an address cannot be had. */
typedef void socket_taker(void *context, struct evconnlistener *socket, const char *path);
/* Gives away a listening socket for each of the name's addresses, with a Unix socket's path. */
bool address_bind(struct loop *loop, const struct address *address, socket_taker *take,
                  void *context);
bool listeners_open(struct server *server);
void listeners_close(struct server *server);

/* server.c. Runs on the main thread. */
void server_worker_stopped(struct task *task);

/* From any thread. */
struct totals server_totals(const struct server *server);

/* reload.c. `answer` is posted to `loop` once every worker has the new rules, or on a failure. */
struct reload_request {
    struct loop *loop;
    struct task answer;
    struct config_error error; /* starts empty, and stays so on success */
};

/* On the main thread. `request` may be NULL. */
void server_reload(struct server *server, struct reload_request *request);
/* Where the main thread's policy changes: at the start and on a reload, before any worker's. */
void server_set_policy(struct server *server, const struct config *config);

/* info.c. The number after `label` in the line that starts with `field`, summed over replies. */
int64_t info_sum(const struct span *replies, size_t count, struct span field, const char *label);

/* pressure.c. Disconnects the clients that hold the most, if nothing else brings memory down. */
void pressure_relieve(struct task *task);

#endif
