/* Puts new rules and certificates in force. The main thread reads them, and each worker takes them
 * over between two requests. */
#include "worker.h"

#include <openssl/ssl.h>
#include <stdio.h>

struct handover {
    struct task mail;
    struct worker *worker;
    struct reload *reload;
};

struct reload {
    struct server *server;
    struct config *config;
    struct reload_request *request; /* may be NULL */
    SSL_CTX *client_tls;            /* the new ones, and once those are in force the old */
    SSL_CTX *backend_tls;
    _Atomic size_t workers_left;
    struct task finish_mail;
    struct handover handovers[];
};

void server_set_policy(struct server *server, const struct config *config) {
    struct config *old = server->policy_config;
    server->policy_config = config_hold(config);
    config_free(old);
}

static void finish(struct task *task) {
    struct reload *reload = CONTAINER_OF(task, struct reload, finish_mail);
    if (reload->request)
        loop_post(reload->request->loop, &reload->request->answer);
    SSL_CTX_free(reload->client_tls);
    SSL_CTX_free(reload->backend_tls);
    config_free(reload->config);
    free(reload);
}

static void announce(struct task *task) {
    const struct policy *policy = &CONTAINER_OF(task, struct reload, finish_mail)->config->policy;
    log_line("reloaded: %zu %s in force%s", policy->rule_count,
             policy->rule_count == 1 ? "rule is" : "rules are",
             policy->dry_run ? ", as a dry run" : "");
    finish(task);
}

static void take_over(struct task *task) {
    struct handover *handover = CONTAINER_OF(task, struct handover, mail);
    struct reload *reload = handover->reload;
    worker_set_policy(handover->worker, reload->config);
    if (--reload->workers_left == 0)
        loop_post(&reload->server->loop, &reload->finish_mail);
}

/* TLS that was off stays off, and TLS that the file no longer asks for keeps its certificates. */
static bool load_certificates(struct reload *reload) {
    const struct config *config = reload->config;
    if (reload->server->tls && config->tls.enabled) {
        reload->client_tls = tls_server_context(&config->tls);
        if (!reload->client_tls)
            return false;
    }
    if (!reload->server->directory->tls || !config->backend.tls.enabled)
        return true;
    reload->backend_tls = tls_client_context(&config->backend.tls);
    return reload->backend_tls;
}

static bool load(struct reload *reload, struct config_error *error) {
    const struct server *server = reload->server;
    const char *problem = NULL;
    if (!server->config->path)
        problem = "keycap was started with --backend, and has no file to read";
    else if (server->is_stopping)
        problem = "keycap is stopping";
    else
        reload->config = config_load(server->config->path, error);
    if (reload->config && !load_certificates(reload))
        problem = "a certificate or key cannot be used, and the log says which";
    if (problem)
        (void)snprintf(error->text, sizeof error->text, "%s", problem);
    return reload->config && !problem;
}

/* A connection holds on to the context that it was made with. */
static void swap_context(_Atomic(SSL_CTX *) *in_force, SSL_CTX **context) {
    if (*context)
        *context = atomic_exchange(in_force, *context);
}

static void apply(struct reload *reload) {
    struct server *server = reload->server;
    struct setting_names unapplied = config_needs_restart(server->config, reload->config);
    if (unapplied.text[0])
        log_line("these changed settings need a restart: %s", unapplied.text);
    swap_context(&server->tls, &reload->client_tls);
    swap_context(&server->directory->tls, &reload->backend_tls);
    policy_inherit_counts(&reload->config->policy, server_policy(server));
    server_set_policy(server, reload->config);

    reload->finish_mail.run = announce;
    reload->workers_left = server->worker_count;
    for (size_t i = 0; i < server->worker_count; i++) {
        reload->handovers[i] = (struct handover){{.run = take_over}, &server->workers[i], reload};
        loop_post(&server->workers[i].loop, &reload->handovers[i].mail);
    }
}

void server_reload(struct server *server, struct reload_request *request) {
    struct reload *reload =
        mem_zalloc(sizeof *reload + server->worker_count * sizeof(struct handover));
    struct config_error error = {""};
    reload->server = server;
    reload->request = request;
    server->last_reload_failed = !load(reload, &error);
    stat_add(&server->loop.stats, server->last_reload_failed ? STAT_RELOADS_FAILED : STAT_RELOADS,
             1);
    if (!server->last_reload_failed) {
        apply(reload);
        return;
    }
    log_line("cannot reload, so the old rules and certificates stay: %s", error.text);
    if (request)
        request->error = error;
    finish(&reload->finish_mail);
}
