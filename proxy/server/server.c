/* Starts the threads, and stops them on a signal. */
#include "keycap/server.h"

#include "keycap/admin.h"
#include "worker.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <sys/resource.h>

enum { DESCRIPTORS_KEPT = 26, DESCRIPTORS_KEPT_A_THREAD = 10 };

/* Clients must leave descriptors for the connections that serve them. */
static int64_t raise_descriptor_limit(const struct config *config) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    int64_t kept = DESCRIPTORS_KEPT + (int64_t)config->threads * DESCRIPTORS_KEPT_A_THREAD +
                   (config->admin.host ? MOST_ADMIN_CONNECTIONS : 0);
    int64_t fitting = max_i64((int64_t)limit.rlim_cur - kept, 1);
    if (fitting < config->limits.clients)
        log_line("the limit of %" PRId64 " open files leaves room for %" PRId64 " clients",
                 (int64_t)limit.rlim_cur, fitting);
    return min_i64(fitting, config->limits.clients);
}

void server_worker_stopped(struct task *task) {
    struct server *server = CONTAINER_OF(task, struct worker, stopped_mail)->server;
    server->loop.stopped = --server->workers_running == 0;
}

struct totals server_totals(const struct server *server) {
    struct totals totals = {0};
    totals_add(&totals, &server->loop.stats);
    for (size_t i = 0; i < server->worker_count; i++)
        totals_add(&totals, &server->workers[i].loop.stats);
    return totals;
}

static void on_signal(evutil_socket_t number, short events, void *context) {
    (void)events;
    struct server *server = context;
    if (number == SIGHUP) {
        server_reload(server, NULL);
        return;
    }
    if (server->is_stopping)
        return;
    log_line("stopping: requests in flight will finish");
    server->is_stopping = true;
    loop_post(&server->workers->loop, &server->workers->stop_mail);
}

static bool serve(struct server *server) {
    const int signals[] = {SIGTERM, SIGINT, SIGHUP};
    struct event *signal_events[COUNT_OF(signals)];
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        signal_events[i] = evsignal_new(server->loop.base, signals[i], on_signal, server);
        evsignal_add(signal_events[i], NULL);
    }
    bool has_admin = server->config->admin.host;
    server->admin = has_admin ? admin_start(server) : NULL;
    bool listening = (server->admin || !has_admin) && listeners_open(server);
    if (listening) {
        for (; server->workers_running < server->worker_count; server->workers_running++)
            worker_start(&server->workers[server->workers_running]);
        loop_run(&server->loop);
        for (size_t i = 0; i < server->worker_count; i++)
            pthread_join(server->workers[i].thread, NULL);
    }
    listeners_close(server);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        event_free(signal_events[i]);
    return listening;
}

static bool run_workers(struct server *server) {
    unsigned threads = server->config->threads;
    server->budgets = budgets_new(server->directory, server->watchlist);
    server_set_policy(server, server->config);
    server->workers = mem_zalloc(threads * sizeof *server->workers);
    while (server->worker_count < threads &&
           worker_init(&server->workers[server->worker_count], server))
        server->worker_count++;
    bool served = server->worker_count == threads && serve(server);
    for (size_t i = 0; i < server->worker_count; i++)
        worker_destroy(&server->workers[i]);
    free(server->workers);
    budgets_free(server->budgets);
    return served;
}

int server_run(const struct config *config) {
    struct server server = {.config = config,
                            .most_clients = raise_descriptor_limit(config),
                            .registry_lock = PTHREAD_MUTEX_INITIALIZER};
    bool served = false;
    (void)signal(SIGPIPE, SIG_IGN);
    account_set_limit(config->limits.memory);
    if (!loop_init(&server.loop)) {
        log_line("cannot start: %s", strerrordesc_np(errno));
        return EXIT_FAILURE;
    }
    server.tls = config->tls.enabled ? tls_server_context(&config->tls) : NULL;
    if (server.tls || !config->tls.enabled)
        server.directory = directory_start(config, &server.loop);
    if (server.directory) {
        server.watchlist = watchlist_new();
        server.splits = splits_start(server.directory, true);
        served = run_workers(&server);
        splits_stop(server.splits);
        directory_stop(server.directory);
        splits_free(server.splits);
        admin_free(server.admin);
        watchlist_free(server.watchlist);
        config_free(server.policy_config);
    }
    SSL_CTX_free(server.tls);
    loop_destroy(&server.loop);
    return served ? EXIT_SUCCESS : EXIT_FAILURE;
}
