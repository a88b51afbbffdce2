#include "control.h"

#include <openssl/ssl.h>

enum { STEP_MS = 25, FIRST_BACK_OFF_MS = 25, LONGEST_BACK_OFF_MS = 400 };

void probe_init(struct probe *probe, struct pool *pool, const struct caller_hooks *hooks) {
    pool->users++;
    caller_init(&probe->caller, pool, hooks);
    caller_use_own_links(&probe->caller);
}

void probe_send(struct probe *probe, uint16_t node, int64_t timeout, call_done *done,
                const char *command, const char *argument, const char *another) {
    const char *words[] = {command, argument, another};
    struct text request = {0};
    int64_t count = 1 + (argument != NULL) + (another != NULL);
    write_header(&request, '*', count);
    for (int64_t i = 0; i < count; i++)
        write_word(&request, words[i]);
    probe->busy = true;
    probe->call = (struct call){.done = done,
                                .deadline = probe->caller.router->loop->now + timeout,
                                .replies = 1,
                                .node = node,
                                .flags = CALL_TO_NODE | CALL_NO_RETRY | CALL_NO_REDIRECT |
                                         CALL_KEEPS_DEADLINE};
    call_send(&probe->caller, &probe->call, text_slice(&request));
    text_release(&request);
}

void probe_reset(struct probe *probe) {
    struct control *control = control_of(&probe->caller);
    struct identity identity = probe->caller.pool->identity;
    identity.login = control->pool->identity.login;
    caller_set_pool(&probe->caller, pool_get(control->router, &identity));
    caller_use_shared_links(&probe->caller);
    caller_use_own_links(&probe->caller);
}

struct login login_of(const struct credentials *credentials) {
    struct login login = {0};
    if (credentials->username)
        login.user = span_of(credentials->username);
    if (credentials->password)
        login.password = span_of(credentials->password);
    return login;
}

int64_t control_back_off(unsigned failures) {
    return jitter(min_i64(FIRST_BACK_OFF_MS << min_i64(failures, 8), LONGEST_BACK_OFF_MS));
}

static void use_login(struct control *control, const struct credentials *credentials) {
    struct pool *old = control->pool;
    control->pool = pool_get(control->router,
                             &(struct identity){.login = login_of(credentials), .protocol = 2});
    if (old)
        pool_release(old);
}

void control_logged_out(struct control *control, const struct node *node) {
    const struct credentials *own = &control->directory.config->backend.login;
    if (own->password) {
        if (log_allowed(LOG_BACKEND))
            log_line("backend %s refuses backend.username and backend.password", node->name.text);
        return;
    }
    use_login(control, own);
    control->directory.wants_login = true;
}

static void take_offered_login(struct control *control) {
    struct directory *directory = &control->directory;
    pthread_mutex_lock(&directory->lock);
    struct credentials offer = {directory->offered_user, directory->offered_password};
    directory->offered_user = directory->offered_password = NULL;
    pthread_mutex_unlock(&directory->lock);
    if (offer.password) {
        use_login(control, &offer);
        directory->wants_commands = true;
        control->discovery.retry_at = 0;
    }
    free(offer.username);
    free(offer.password);
}

static void step(struct task *task) {
    struct control *control = CONTAINER_OF(task, struct control, directory.control_wake);
    if (control->stopping)
        return;
    if (!control->discovery.probe.busy)
        take_offered_login(control);
    presence_step(control);
    discovery_step(control);
}

static void on_timer(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    (void)events;
    struct control *control = context;
    loop_read_clock(control->loop);
    step(&control->directory.control_wake);
    timer_start(control->timer, STEP_MS);
}

struct directory *directory_start(const struct config *config, struct loop *loop) {
    SSL_CTX *tls = config->backend.tls.enabled ? tls_client_context(&config->backend.tls) : NULL;
    if (config->backend.tls.enabled && !tls)
        return NULL;
    struct control *control = mem_zalloc(sizeof *control);
    struct directory *directory = &control->directory;
    directory->config = config;
    directory->tls = tls;
    directory->nodes = mem_zalloc(NO_NODE * sizeof(struct node *));
    directory->control_loop = control->loop = loop;
    directory->control_wake.run = step;
    directory->announced_at = INT64_MAX;
    directory->failing_since = loop->now;
    pthread_mutex_init(&directory->lock, NULL);

    control->router = router_new(loop, directory);
    use_login(control, &config->backend.login);
    discovery_start(control);
    control->timer = evtimer_new(loop->base, on_timer, control);
    timer_start(control->timer, 0);
    return directory;
}

struct directory *directory_start_observing(const struct config *config, struct loop *loop) {
    struct directory *directory = directory_start(config, loop);
    if (directory)
        CONTAINER_OF(directory, struct control, directory)->observing = true;
    return directory;
}

struct pool *directory_own_pool(struct directory *directory, int db) {
    struct control *control = CONTAINER_OF(directory, struct control, directory);
    struct identity identity = control->pool->identity;
    identity.db = db;
    return pool_get(control->router, &identity);
}

struct router *directory_own_router(struct directory *directory) {
    return CONTAINER_OF(directory, struct control, directory)->router;
}

void directory_hang_up(struct directory *directory) {
    CONTAINER_OF(directory, struct control, directory)->stopping = true;
    router_hang_up(directory_own_router(directory));
}

void directory_stop(struct directory *directory) {
    struct control *control = CONTAINER_OF(directory, struct control, directory);
    event_free(control->timer);
    directory_hang_up(directory);
    presence_step(control);
    discovery_stop(control);
    resolve_stop(control);
    pool_release(control->pool);
    router_free(control->router);

    for (size_t i = 0; i < directory->node_count; i++) {
        free(directory->nodes[i]->host);
        free(directory->nodes[i]);
    }
    free(directory->nodes);
    free(directory->offered_user);
    free(directory->offered_password);
    SSL_CTX_free(directory->tls);
    pthread_mutex_destroy(&directory->lock);
    free(control);
}
