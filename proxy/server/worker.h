/* The process's threads: one that accepts and watches the backend, and workers that serve. */
#ifndef KEYCAP_SERVER_WORKER_H
#define KEYCAP_SERVER_WORKER_H

#include "keycap/budget.h"
#include "keycap/log.h"
#include "keycap/memory.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

struct client;
struct request;
struct listener;

struct server {
    const struct config *config;
    SSL_CTX *tls;
    struct loop loop;
    struct directory *directory;
    struct budgets *budgets;
    struct worker *workers;
    size_t worker_count;
    size_t workers_running;
    struct listener *listeners;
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
    struct frame frame;
    struct block *request_slab;
    struct run_ticket *run_tickets; /* of the run being taken */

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

/* worker.c. Logs the reason and returns false if the thread cannot be made. */
bool worker_init(struct worker *worker, struct server *server);
void worker_start(struct worker *worker);
void worker_destroy(struct worker *worker);
/* From the accepting thread. */
void worker_hand_over(struct worker *worker, int fd, const struct socket_address *peer);
uint64_t worker_primaries(const struct worker *worker);

/* listener.c. Logs the reason and returns false if an address cannot be had. */
bool listeners_open(struct server *server);
void listeners_close(struct server *server);

/* server.c. Runs on the accepting thread. */
void server_worker_stopped(struct task *task);

/* pressure.c. Disconnects the clients that hold the most, if nothing else brings memory down. */
void pressure_relieve(struct task *task);

#endif
