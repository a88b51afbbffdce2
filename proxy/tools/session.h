/* A tool's use of the backend, through the proxy's own directory and router. A tool is
 * straight-line code: it sends calls, and runs the loop while it waits for them. */
#ifndef KEYCAP_TOOLS_SESSION_H
#define KEYCAP_TOOLS_SESSION_H

#include "keycap/backend.h"
#include "keycap/resp.h"
#include "tools/progress.h"
#include "tools/tools.h"

struct session {
    struct loop loop;
    struct config config; /* a shallow copy, with the environment's login */
    const struct tool_options *options;
    struct directory *directory;
    struct caller caller; /* on the current database */
    struct address_text name;
    struct progress_bar progress;
    struct text request;
    struct event *timer;
    struct event *signals[2];
    double next_step_at;
    int64_t keys_barred; /* by the ACL; session_close() tells of them */
    int interrupted_by;  /* a signal, or 0 */
    bool failed;
};

/* Returns once the backend is known. NULL, after saying why, if it is unreachable or refuses. */
struct session *session_open(const struct config *config, const struct tool_options *options);
/* No call may be on its way. Returns the exit status: 0, 1 after a failure, or 128 plus a signal.
 */
int session_close(struct session *session);

/* The address of a primary, which `name` need not be. */
struct address_text session_primary(const struct session *session);

/* False after a failure, SIGINT or SIGTERM. Calls still work, so that a step can be finished. */
static inline bool session_goes_on(const struct session *session) {
    return !session->failed && !session->interrupted_by;
}

/* Prints the first failure only. */
__attribute__((format(printf, 2, 3))) void session_fail(struct session *session, const char *format,
                                                        ...);
/* Fails it with the reason why a call got no reply. */
void session_fail_by(struct session *session, enum outcome outcome);

/* No call may be on its way. */
void session_use_database(struct session *session, int db);

static inline int session_database(const struct session *session) {
    return session->caller.pool->identity.db;
}

/* Runs the loop until a callback calls session_wake(), or a signal comes: call it in a loop. */
void session_wait(struct session *session);
void session_wake(struct session *session);
/* Ends early if the session does not go on. */
void session_sleep(struct session *session, int64_t ms);
/* Waits until --rate allows more work, and then books so many steps. */
void session_pace(struct session *session, int64_t steps);
/* The same for one step of work on a key, which the progress bar counts. Returns session_goes_on().
 */
bool session_begin_step(struct session *session);

/* Adds a command to a batch, which starts zeroed. `shape` is as for batch_send(). */
void session_send(struct session *session, struct batch *batch, struct call shape, size_t argc,
                  const struct span *argv);

#define SESSION_SEND(session, batch, shape, ...)                                                   \
    session_send(session, batch, shape,                                                            \
                 sizeof((struct span[]){__VA_ARGS__}) / sizeof(struct span),                       \
                 (struct span[]){__VA_ARGS__})

static inline struct call reading_key(struct span key) {
    return (struct call){.slot = key_slot(key)};
}

static inline struct call writing_key(struct span key) {
    return (struct call){.slot = key_slot(key), .flags = CALL_WRITES};
}

static inline struct call asking_node(uint16_t node) {
    return (struct call){.node = node, .flags = CALL_TO_NODE};
}

/* Waits for a batch. False, and the session fails, if a reply is missing. */
bool session_await(struct session *session, struct batch *batch);
/* False, and the session fails, if the reply is an error. */
bool session_accepts(struct session *session, struct span reply);

#endif
