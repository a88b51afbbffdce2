/* A thread that serves clients. */
#include "request.h"

#include <errno.h>
#include <unistd.h>

enum { CHORES_MS = SAMPLER_TICK_MS, STOP_GRACE_MS = 8000, WAITERS_A_MILLISECOND = 100 };

struct arrival {
    struct task task;
    struct worker *worker;
    int fd;
    struct socket_address peer;
};

static bool worker_accepts(const struct worker *worker) {
    return worker == worker->server->workers;
}

static void on_arrival(struct task *task) {
    struct arrival *arrival = CONTAINER_OF(task, struct arrival, task);
    client_open(arrival->worker, arrival->fd, &arrival->peer);
    free(arrival);
}

void worker_hand_over(struct worker *worker, int fd, const struct socket_address *peer) {
    worker->client_count++;
    worker->server->client_count++;
    if (worker_accepts(worker)) {
        loop_read_clock(&worker->loop);
        client_open(worker, fd, peer);
        return;
    }
    struct arrival *arrival = mem_zalloc(sizeof *arrival);
    *arrival = (struct arrival){{.run = on_arrival}, worker, fd, *peer};
    loop_post(&worker->loop, &arrival->task);
}

void client_wait(struct client *client) {
    struct worker *worker = client->worker;
    if (client->is_waiting)
        return;
    client->is_waiting = true;
    DL_APPEND2(worker->waiting, client, wait_prev, wait_next);
    timer_start(worker->wait_timer, 1 + (int64_t)worker->waiters_last_time / WAITERS_A_MILLISECOND);
}

void client_stop_waiting(struct client *client) {
    if (client->is_waiting)
        DL_DELETE2(client->worker->waiting, client, wait_prev, wait_next);
    client->is_waiting = false;
}

static void wake_waiters(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    (void)events;
    struct worker *worker = context;
    loop_read_clock(&worker->loop);
    for (worker->waiters_last_time = 0; worker->waiting; worker->waiters_last_time++) {
        client_wake(worker->waiting);
        client_stop_waiting(worker->waiting);
    }
}

uint64_t worker_primaries(const struct worker *worker) {
    const struct topology *topology = &worker->router->topology;
    uint64_t digest = 1;
    for (size_t i = 0; i < topology->primary_count; i++) {
        uint64_t mixed = (topology->primaries[i] + 1U) * UINT64_C(0x9e3779b97f4a7c15);
        digest += (mixed ^ mixed >> 29) * mixed << 1;
    }
    return digest;
}

/* A client that tracks or listens on every primary would silently miss a new one. */
static void close_uncovered_clients(struct worker *worker) {
    uint64_t primaries = worker_primaries(worker);
    if (primaries == worker->primaries)
        return;
    worker->primaries = primaries;
    for (struct client *client = worker->clients; client; client = client->next) {
        if (client->covered_primaries && client->covered_primaries != primaries)
            client_close(client);
    }
}

static void do_chores(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    (void)events;
    struct worker *worker = context;
    loop_read_clock(&worker->loop);
    sampler_tick(&worker->sampler);
    sampler_tick(&worker->member_sampler);
    close_uncovered_clients(worker);
    pressure_relieve(&worker->relief_task);

    if (worker->stop_by)
        worker->loop.stopped = !worker->clients || worker->loop.now >= worker->stop_by;
    timer_start(worker->chores_timer, CHORES_MS);
}

/* The others are told only now, so that none is handed a client after it has stopped. */
static void stop_accepting(struct server *server) {
    listeners_close(server);
    for (size_t i = 1; i < server->worker_count; i++)
        loop_post(&server->workers[i].loop, &server->workers[i].stop_mail);
}

static void begin_to_stop(struct task *task) {
    struct worker *worker = CONTAINER_OF(task, struct worker, stop_mail);
    if (worker_accepts(worker))
        stop_accepting(worker->server);
    worker->stop_by = worker->loop.now + STOP_GRACE_MS;
    worker->loop.stopped = !worker->clients;
    for (struct client *client = worker->clients; client; client = client->next) {
        /* What has already arrived is in flight too. */
        if (client->state == CLIENT_OPEN && client->stream.reading)
            input_on_readable(client);
        client->input_ended = true;
        client_wake(client);
    }
}

static void *run(void *context) {
    struct worker *worker = context;
    loop_run(&worker->loop);
    for (struct client *client = worker->clients; client; client = client->next)
        client_close(client);
    bookkeeper_stop(worker->keeper);
    splitter_stop(worker->splitter);
    router_hang_up(worker->router);
    assert(!worker->clients);
    loop_post(&worker->server->loop, &worker->stopped_mail);
    return NULL;
}

void worker_set_policy(struct worker *worker, const struct config *config) {
    bookkeeper_adopt(worker->keeper, config);
    splitter_set_policy(worker->splitter, &config->policy);
    worker->policy = &config->policy;
}

bool worker_init(struct worker *worker, struct server *server) {
    if (!loop_init(&worker->loop)) {
        log_line("cannot start a thread: %s", strerrordesc_np(errno));
        return false;
    }
    worker->server = server;
    worker->run_tickets = mem_zalloc(WIDEST_WINDOW * sizeof *worker->run_tickets);
    worker->router = router_new(&worker->loop, server->directory);
    worker->keeper = bookkeeper_new(server->budgets, worker->router);
    worker->splitter = splitter_new(server->splits, worker->router, NULL);
    worker_set_policy(worker, server->config);
    worker->wait_timer = evtimer_new(worker->loop.base, wake_waiters, worker);
    worker->chores_timer = evtimer_new(worker->loop.base, do_chores, worker);
    worker->relief_task.run = pressure_relieve;
    worker->stop_mail.run = begin_to_stop;
    worker->stopped_mail.run = server_worker_stopped;
    timer_start(worker->chores_timer, CHORES_MS);
    return true;
}

void worker_start(struct worker *worker) {
    int error = pthread_create(&worker->thread, NULL, run, worker);
    if (error) {
        log_line("cannot start a thread: %s", strerrordesc_np(error));
        _exit(EXIT_FAILURE);
    }
}

void worker_destroy(struct worker *worker) {
    bookkeeper_stop(worker->keeper);
    loop_finish_pass(&worker->loop);
    bookkeeper_free(worker->keeper);
    splitter_free(worker->splitter);
    router_free(worker->router);
    block_release(worker->request_slab);
    free(worker->run_tickets);
    frame_release(&worker->frame);
    frame_release(&worker->traffic_frame);
    event_free(worker->wait_timer);
    event_free(worker->chores_timer);
    loop_destroy(&worker->loop);
}
