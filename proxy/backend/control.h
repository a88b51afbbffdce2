/* The control thread's work: it finds the nodes, watches their health, and holds the lease. */
#ifndef KEYCAP_BACKEND_CONTROL_H
#define KEYCAP_BACKEND_CONTROL_H

#include "internal.h"

/* One question at a time to one node, on a connection of its own. */
struct probe {
    struct caller caller;
    struct call call;
    bool busy;
};

struct discovery {
    struct probe probe;
    struct probe sentinel;
    struct topology found;
    uint16_t asked; /* the node that `probe` talks to */
    uint16_t *members;
    size_t member_count;
    size_t turn;
    size_t sentinel_turn;
    unsigned failures;
    int64_t started_at;
    int64_t retry_at;
    bool knows_commands;
    struct command_table **tables; /* all that were ever published, for statements point at them */
    size_t table_count;
};

struct presence;
struct lookup;

struct control {
    struct directory directory;
    struct loop *loop;
    struct router *router;
    struct event *timer;
    struct evdns_base *dns;
    struct lookup *lookups;
    struct pool *pool; /* keycap's own login, or one that a client used */
    bool observing;
    bool stopping;
    struct discovery discovery;
    struct presence *presences;
};

static inline struct control *control_of(const struct caller *caller) {
    return CONTAINER_OF(caller->router->directory, struct control, directory);
}

/* control.c */
void probe_init(struct probe *probe, struct pool *pool, const struct caller_hooks *hooks);
void probe_send(struct probe *probe, uint16_t node, int64_t timeout, call_done *done,
                const char *command, const char *argument, const char *another);
/* Drops its connection, and takes the control thread's current login. */
void probe_reset(struct probe *probe);
struct login login_of(const struct credentials *credentials);
/* Redis refused the control thread's login, or its lack of one. */
void control_logged_out(struct control *control, const struct node *node);
int64_t control_back_off(unsigned failures);

/* discovery.c */
void discovery_start(struct control *control);
void discovery_step(struct control *control);
void discovery_stop(struct control *control);

/* slots.c. Reads a CLUSTER SLOTS reply into the discovery. False if it names no slot. */
bool slots_read(struct control *control, const struct redisReply *reply);

/* presence.c */
void presence_step(struct control *control);

/* resolve.c. Looks a node's name up again, and moves on to its next address. */
void resolve_node(struct control *control, struct node *node);
void resolve_stop(struct control *control);

#endif
