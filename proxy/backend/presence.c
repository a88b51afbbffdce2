/* One connection to each primary. It tells whether the node is alive, and whether this process is
 * the only keycap that writes there.
 *
 * Every process subscribes to one channel, and waits ANNOUNCE_MS before its first growing write.
 * So a subscriber count of one proves that nobody else writes for the shorter LEASE_MS. */
#include "control.h"

enum {
    ANNOUNCE_MS = 300,
    LEASE_MS = 220,
    RENEW_MS = 45,
    LEASE_WANTED_MS = 5000,
    PROCESSES_IF_UNKNOWN = 4,
    RESUBSCRIBE_MS = 10000,
};

struct presence {
    struct probe probe;
    struct node *node;
    bool connected;
    bool subscribed;
    bool may_count;
    unsigned failures;
    int64_t asked_at;
    int64_t retry_at;
    int64_t alone_until;
    int64_t processes;
    struct presence *next;
};

static struct presence *presence_of(struct caller *caller) {
    return CONTAINER_OF(caller, struct presence, probe.caller);
}

static void summarise(struct control *control) {
    struct directory *directory = &control->directory;
    int64_t alone_until = control->presences ? INT64_MAX : 0;
    int64_t announced_at = control->presences ? 0 : INT64_MAX;
    int64_t processes = 1;
    for (struct presence *presence = control->presences; presence; presence = presence->next) {
        if (!topology_has_primary(&directory->topology, presence->node->id))
            continue;
        alone_until = min_i64(alone_until, presence->alone_until);
        announced_at = max_i64(announced_at, presence->node->announced_at);
        processes = max_i64(processes, presence->processes);
    }
    /* While the lease had lapsed, another process may have come, written and gone. */
    if (alone_until > control->loop->now && directory->alone_until <= control->loop->now)
        directory->epoch++;
    directory->alone_until = alone_until == INT64_MAX ? 0 : alone_until;
    directory->announced_at = announced_at;
    directory->processes = (int)processes;
}

static void lost_link(struct caller *caller) {
    struct presence *presence = presence_of(caller);
    struct control *control = control_of(caller);
    if (!presence->connected)
        return;
    control->directory.wants_commands = true;
    presence->retry_at = 0;
    presence->connected = presence->subscribed = false;
    presence->alone_until = 0;
    presence->node->announced_at = INT64_MAX;
    control->directory.epoch++;
    summarise(control);
}

static enum heard hear(struct caller *caller, uint16_t node, struct call *oldest,
                       struct slice message) {
    struct directory *directory = caller->router->directory;
    struct span items;
    (void)node;
    (void)oldest;
    if (!span_starts(message.bytes, ">3\r\n$7\r\nmessage"))
        return HEARD_REPLY;
    if (directory->hear && reply_open(message.bytes, &items) > 0)
        directory->hear(directory->listener, reply_text(reply_last(items)));
    return HEARD_OTHER;
}

/* Returns whether the node answered. */
static bool note_health(struct presence *presence, enum outcome outcome) {
    struct control *control = control_of(&presence->probe.caller);
    struct node *node = presence->node;
    presence->probe.busy = false;
    if (control->stopping)
        return false;
    if (outcome == OUTCOME_REPLY || outcome == OUTCOME_LOGGED_OUT) {
        if (atomic_exchange(&node->failing_since, 0))
            log_line("backend %s answers again", node->name.text);
    } else {
        if (!node->failing_since)
            node->failing_since = presence->asked_at;
        directory_doubt_topology(&control->directory);
        resolve_node(control, node);
    }
    if (outcome == OUTCOME_LOGGED_OUT)
        control_logged_out(control, node);
    presence->failures = outcome == OUTCOME_REPLY ? 0 : presence->failures + 1;
    if (outcome != OUTCOME_REPLY)
        presence->retry_at = control->loop->now + control_back_off(presence->failures);
    return outcome == OUTCOME_REPLY;
}

static void got_subscription(struct call *call, enum outcome outcome, struct slice reply) {
    struct presence *presence = presence_of(call->caller);
    struct control *control = control_of(call->caller);
    const struct config *config = control->directory.config;
    bool was_connected = presence->connected;
    if (outcome == OUTCOME_REPLY && !was_connected)
        presence->node->announced_at = control->loop->now + ANNOUNCE_MS;
    /* Without a login it cannot announce itself. Clients' writes go on, each checked by Redis. */
    if (outcome == OUTCOME_LOGGED_OUT && presence->node->announced_at == INT64_MAX) {
        presence->node->announced_at = control->loop->now + ANNOUNCE_MS;
        presence->processes = PROCESSES_IF_UNKNOWN;
    }
    if (!note_health(presence, outcome))
        return;
    presence->connected = true;
    presence->subscribed = !reply_is_error(reply.bytes);
    control->directory.subscriptions += presence->subscribed;
    /* Another process that borrows a login may have got one that cannot subscribe. */
    presence->may_count =
        presence->subscribed &&
        (config->backend.login.password || !login_is_named(&call->caller->pool->identity.login));
    presence->processes = presence->may_count ? 1 : PROCESSES_IF_UNKNOWN;
    if (!presence->subscribed)
        presence->retry_at =
            control->loop->now + (span_starts(reply.bytes, "-NOPERM") ? RESUBSCRIBE_MS : RENEW_MS);
    if (!presence->may_count && !was_connected && config->policy.rule_count > 0)
        log_line("backend %s: keycap cannot count other keycap processes, so Redis checks every "
                 "growing write. Set backend.username and backend.password to a user that may run "
                 "SUBSCRIBE and PUBSUB NUMSUB on " PRESENCE_CHANNEL,
                 presence->node->name.text);
    summarise(control);
}

static void got_count(struct call *call, enum outcome outcome, struct slice reply) {
    struct presence *presence = presence_of(call->caller);
    struct span items;
    int64_t count = PROCESSES_IF_UNKNOWN;
    if (!note_health(presence, outcome))
        return;
    if (span_starts(reply.bytes, "-NOPERM"))
        presence->may_count = false;
    if (reply_open(reply.bytes, &items) > 0)
        reply_to_integer(reply_last(items), &count);
    presence->processes = count;
    presence->alone_until = count == 1 ? presence->asked_at + LEASE_MS : 0;
    summarise(control_of(call->caller));
}

static void got_pong(struct call *call, enum outcome outcome, struct slice reply) {
    (void)reply;
    note_health(presence_of(call->caller), outcome);
}

static void attend(struct control *control, struct presence *presence) {
    struct probe *probe = &presence->probe;
    int64_t now = control->loop->now;
    int64_t timeout = control->router->timeout;
    uint16_t node = presence->node->id;
    bool suspect = atomic_exchange(&presence->node->suspect, false);
    if (suspect)
        directory_doubt_topology(&control->directory);
    if (probe->busy || now - presence->asked_at < RENEW_MS)
        return;

    if (control->observing) {
        if (suspect || (presence->failures > 0 && now >= presence->retry_at)) {
            probe_reset(probe);
            probe_send(probe, node, timeout, got_pong, "PING", NULL, NULL);
        }
    } else if (!presence->subscribed && now >= presence->retry_at) {
        if (!presence->connected)
            probe_reset(probe);
        probe->caller.listening = true;
        probe_send(probe, node, timeout, got_subscription, "SUBSCRIBE", PRESENCE_CHANNEL, NULL);
    } else if (presence->subscribed && presence->may_count &&
               now - control->directory.lease_wanted_at < LEASE_WANTED_MS) {
        probe_send(probe, node, timeout, got_count, "PUBSUB", "NUMSUB", PRESENCE_CHANNEL);
    } else if (presence->connected && suspect) {
        probe_send(probe, node, timeout, got_pong, "PING", NULL, NULL);
    }
    if (probe->busy)
        presence->asked_at = now;
}

static void add_presence(struct control *control, struct node *node) {
    static const struct caller_hooks hooks = {.hear = hear, .lost_link = lost_link};
    struct presence *presence = NULL;
    LL_SEARCH_SCALAR(control->presences, presence, node, node);
    if (presence)
        return;
    presence = mem_zalloc(sizeof *presence);
    presence->node = node;
    struct pool *pool = pool_get(control->router, &(struct identity){.protocol = 3});
    probe_init(&presence->probe, pool, &hooks);
    pool_release(pool);
    LL_PREPEND(control->presences, presence);
}

static void free_presence(struct presence *presence) {
    presence->node->announced_at = INT64_MAX;
    presence->node->failing_since = 0;
    caller_destroy(&presence->probe.caller);
    free(presence);
}

/* Workers need the address of a node that a redirect names, but it gets no login of keycap's. */
static void resolve_strangers(struct control *control) {
    struct directory *directory = &control->directory;
    pthread_mutex_lock(&directory->lock);
    size_t count = directory->node_count;
    pthread_mutex_unlock(&directory->lock);
    for (size_t i = 0; i < count; i++) {
        struct node *node = directory->nodes[i];
        if (node->suspect && !topology_has_primary(&directory->topology, node->id)) {
            node->suspect = false;
            if (directory_address(directory, node).len == 0)
                resolve_node(control, node);
        }
    }
}

void presence_step(struct control *control) {
    const struct topology *topology = &control->directory.topology;
    bool active = topology->mode >= MODE_SINGLE && !control->stopping;
    for (size_t i = 0; active && i < topology->primary_count; i++)
        add_presence(control, control->directory.nodes[topology->primaries[i]]);
    for (struct presence **at = &control->presences; *at;) {
        struct presence *presence = *at;
        bool wanted = active && topology_has_primary(topology, presence->node->id);
        if (wanted)
            attend(control, presence);
        if (wanted || presence->probe.busy) {
            at = &presence->next;
        } else {
            *at = presence->next;
            free_presence(presence);
        }
    }
    summarise(control);
    if (active)
        resolve_strangers(control);
}
