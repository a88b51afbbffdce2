#include "tools/session.h"

#include "keycap/log.h"
#include "keycap/memory.h"
#include "tools/notes.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>

#define LOGIN_ADVICE                                                                               \
    "set KEYCAP_PASSWORD and KEYCAP_USERNAME, or backend.password and backend.username"

enum { POLL_MS = 2, KNOCK_AFTER_MS = 100, CATCH_UP_MS = 20, EXIT_BY_SIGNAL = 128 };

void session_fail(struct session *session, const char *format, ...) {
    char problem[1024];
    if (session->failed)
        return;
    session->failed = true;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    progress_stop(&session->progress);
    notes_print_held();
    tool_error("%s", problem);
}

void session_fail_by(struct session *session, enum outcome outcome) {
    const char *name = session->name.text;
    int db = session_database(session);
    if (outcome == OUTCOME_LOGGED_OUT && db != 0)
        session_fail(session, "the backend %s has no database %d, or refuses it to this user", name,
                     db);
    else if (outcome == OUTCOME_LOGGED_OUT)
        session_fail(session, "the backend %s %s; " LOGIN_ADVICE, name,
                     session->config.backend.login.password ? "refuses the login"
                                                            : "needs a login");
    else if (outcome == OUTCOME_IN_DOUBT)
        session_fail(session, "the backend %s did not confirm a write; run the command again",
                     name);
    else
        session_fail(session, "cannot reach the backend %s", name);
}

void session_wake(struct session *session) {
    session->loop.stopped = true;
}

void session_wait(struct session *session) {
    session->loop.stopped = false;
    loop_run(&session->loop);
    progress_draw(&session->progress, session->loop.now);
}

static void on_timer(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    (void)events;
    session_wake(context);
}

/* A second signal gets its usual effect. */
static void on_signal(evutil_socket_t number, short events, void *context) {
    (void)events;
    struct session *session = context;
    session->interrupted_by = number;
    for (size_t i = 0; i < COUNT_OF(session->signals); i++)
        event_del(session->signals[i]);
    session_wake(session);
}

void session_sleep(struct session *session, int64_t ms) {
    timer_start(session->timer, ms);
    while (session_goes_on(session) && evtimer_pending(session->timer, NULL))
        session_wait(session);
    evtimer_del(session->timer);
    loop_read_clock(&session->loop);
}

void session_pace(struct session *session, int64_t steps) {
    if (session->options->rate == 0)
        return;
    loop_read_clock(&session->loop);
    double now = (double)session->loop.now;
    /* A coarse clock's lateness is made up for, but a slow spell earns no burst. */
    if (session->next_step_at < now - CATCH_UP_MS)
        session->next_step_at = now;
    if (session->next_step_at > now)
        session_sleep(session, (int64_t)ceil(session->next_step_at - now));
    session->next_step_at += 1000.0 * (double)steps / (double)session->options->rate;
}

bool session_begin_step(struct session *session) {
    session_pace(session, 1);
    session->progress.steps++;
    return session_goes_on(session);
}

static void on_batch(struct batch *batch) {
    session_wake(CONTAINER_OF(batch->parts[0]->call.caller, struct session, caller));
}

void session_send(struct session *session, struct batch *batch, struct call shape, size_t argc,
                  const struct span *argv) {
    /* Printing may have blocked for longer than the timeout. */
    if (batch->count == 0)
        loop_read_clock(&session->loop);
    batch->done = on_batch;
    text_restart(&session->request);
    write_command(&session->request, argc, argv);
    batch_send(batch, &session->caller, shape, text_slice(&session->request));
}

static enum outcome wait_for(struct session *session, const struct batch *batch) {
    while (batch->pending > 0)
        session_wait(session);
    return batch->worst;
}

bool session_await(struct session *session, struct batch *batch) {
    if (wait_for(session, batch) != OUTCOME_REPLY)
        session_fail_by(session, batch->worst);
    return batch->worst == OUTCOME_REPLY;
}

bool session_accepts(struct session *session, struct span reply) {
    if (reply_is_error(reply))
        session_fail(session, "the backend %s answers %s", session->name.text,
                     quote(reply_text(reply)).text);
    return !reply_is_error(reply);
}

void session_use_database(struct session *session, int db) {
    caller_set_pool(&session->caller, directory_own_pool(session->directory, db));
}

/* Discovery would try until the timeout, but a lone address that refuses can be reported now. */
static void knock(struct session *session) {
    const struct address *seed = session->config.backend.nodes.items;
    struct socket_address numeric;
    struct batch batch = {0};
    struct call shape = asking_node(0);
    shape.flags |= CALL_NO_RETRY;
    SESSION_SEND(session, &batch, shape, SPAN("HELLO"), SPAN("2"));
    enum outcome outcome = wait_for(session, &batch);
    if (outcome == OUTCOME_LOGGED_OUT ||
        (outcome != OUTCOME_REPLY && socket_address_parse(&numeric, seed->host, seed->port)))
        session_fail_by(session, outcome);
    batch_clear(&batch);
}

static void await_discovery(struct session *session) {
    const struct topology *topology = &session->caller.router->topology;
    const struct config *config = &session->config;
    int64_t started_at = session->loop.now;
    bool may_knock = config->backend.nodes.count == 1 && !config->backend.sentinel_master;
    while (session_goes_on(session) && topology->mode < MODE_SINGLE) {
        int64_t waited = session->loop.now - started_at;
        if (topology->mode == MODE_LOCKED) {
            session_fail_by(session, OUTCOME_LOGGED_OUT);
        } else if (waited >= config->backend.timeout_ms) {
            session_fail(session, "cannot use the backend %s; gave up after %" PRId64 " ms",
                         session->name.text, config->backend.timeout_ms);
        } else if (may_knock && waited >= KNOCK_AFTER_MS && session->directory->node_count > 0) {
            may_knock = false;
            knock(session);
        } else {
            session_sleep(session, POLL_MS);
        }
    }
}

/* The proxy gets by without the list of primaries, but a tool would miss their keys. */
static void require_all_primaries(struct session *session) {
    struct batch batch = {0};
    SESSION_SEND(session, &batch, asking_node(router_home(session->caller.router)), SPAN("CLUSTER"),
                 SPAN("SLOTS"));
    if (session_await(session, &batch))
        session_accepts(session, batch_reply(&batch, 0));
    batch_clear(&batch);
}

static bool take_login_from_environment(struct credentials *login) {
    struct credentials given = {getenv("KEYCAP_USERNAME"), getenv("KEYCAP_PASSWORD")};
    if (given.username && !*given.username)
        given.username = NULL;
    if (given.password && *given.password)
        *login = given;
    else if (given.username)
        return !tool_error("KEYCAP_USERNAME is set, so set KEYCAP_PASSWORD too");
    return true;
}

static void start_events(struct session *session) {
    const int signals[] = {SIGINT, SIGTERM};
    (void)signal(SIGPIPE, SIG_IGN);
    session->timer = evtimer_new(session->loop.base, on_timer, session);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        session->signals[i] = evsignal_new(session->loop.base, signals[i], on_signal, session);
        evsignal_add(session->signals[i], NULL);
    }
}

static bool start_directory(struct session *session) {
    if (!loop_init(&session->loop))
        return !tool_error("cannot start: %s", strerrordesc_np(errno));
    notes_hold();
    session->directory = directory_start_observing(&session->config, &session->loop);
    if (!session->directory) {
        notes_print_held();
        loop_destroy(&session->loop);
    }
    return session->directory;
}

/* As a user would write it. */
static struct address_text written_address(const char *host, uint16_t port) {
    struct address_text address = address_text(host, port);
    if (port == 0)
        snprintf(address.text, sizeof address.text, "unix:%s", host);
    return address;
}

struct address_text session_primary(const struct session *session) {
    const struct node *node = session->directory->nodes[router_home(session->caller.router)];
    return written_address(node->host, node->port);
}

struct session *session_open(const struct config *config, const struct tool_options *options) {
    struct session *session = mem_zalloc(sizeof *session);
    const struct address *seed = config->backend.nodes.items;
    session->config = *config;
    session->options = options;
    session->name = written_address(seed->host, seed->port);
    if (!take_login_from_environment(&session->config.backend.login) || !start_directory(session)) {
        free(session);
        return NULL;
    }
    start_events(session);
    caller_init(&session->caller, directory_own_pool(session->directory, 0), NULL);
    await_discovery(session);
    notes_release();
    if (session_goes_on(session) && router_is_cluster(session->caller.router))
        require_all_primaries(session);
    if (session_goes_on(session))
        return session;
    session_close(session);
    return NULL;
}

int session_close(struct session *session) {
    if (fflush(stdout) != 0 || ferror(stdout))
        session_fail(session, "cannot write to standard output");
    int status = session->failed ? EXIT_FAILURE : EXIT_SUCCESS;
    progress_stop(&session->progress);
    if (session->keys_barred > 0)
        tool_error("left out the keys that this user may not read: %" PRId64, session->keys_barred);
    if (session->interrupted_by && !session->failed) {
        tool_error("interrupted before the end");
        status = EXIT_BY_SIGNAL + session->interrupted_by;
    }
    caller_destroy(&session->caller);
    directory_stop(session->directory);
    for (size_t i = 0; i < COUNT_OF(session->signals); i++)
        event_free(session->signals[i]);
    event_free(session->timer);
    text_release(&session->request);
    loop_destroy(&session->loop);
    free(session);
    return status;
}
