/* Finds out what the backend is. One round asks a sentinel if there are any, then a node for HELLO,
 * CLUSTER SLOTS and COMMAND, leaving out what is known or does not apply. */
#include "control.h"

#include <hiredis/hiredis.h>

enum { QUESTION_MS = 1000, CLUSTER_POLL_MS = 1000, SENTINEL_POLL_MS = 250, ROUND_GAP_MS = 20 };

static struct node *node_at(struct control *control, const struct address *address) {
    return directory_node(&control->directory, span_of(address->host), address->port);
}

static void ask(struct control *control, call_done *done, const char *command, const char *word) {
    struct discovery *discovery = &control->discovery;
    probe_send(&discovery->probe, discovery->asked, QUESTION_MS, done, command, word, NULL);
}

static void publish(struct control *control) {
    struct directory *directory = &control->directory;
    const struct topology *found = &control->discovery.found;
    const struct topology *old = &directory->topology;
    bool rerouted = found->mode != old->mode ||
                    memcmp(found->owners, old->owners, sizeof found->owners) != 0 ||
                    memcmp(found->primaries, old->primaries, sizeof found->primaries) != 0;
    if (!rerouted && found->commands == old->commands)
        return;
    if (memcmp(found->primaries, old->primaries, sizeof found->primaries) != 0) {
        directory->alone_until = 0;
        directory->announced_at = INT64_MAX;
    }
    if (found->mode == MODE_CLUSTER &&
        (old->mode != MODE_CLUSTER || old->primary_count != found->primary_count))
        log_line("backend is a cluster of %u primaries", found->primary_count);
    else if (found->mode == MODE_SINGLE && rerouted)
        log_line("backend is the server %s", directory->nodes[found->primaries[0]]->name.text);
    directory_publish(directory, found);
    directory->failing_since = 0;
    presence_step(control);
}

static void end_round(struct control *control, bool succeeded) {
    struct discovery *discovery = &control->discovery;
    discovery->probe.busy = discovery->sentinel.busy = false;
    discovery->failures = succeeded ? 0 : discovery->failures + 1;
    discovery->retry_at =
        control->loop->now + (succeeded ? ROUND_GAP_MS : control_back_off(discovery->failures / 2));
    if (control->stopping)
        return;
    if (succeeded) {
        publish(control);
        return;
    }
    discovery->turn++;
    discovery->sentinel_turn++;
}

static void use_only_node(struct discovery *discovery, enum backend_mode mode) {
    struct topology *found = &discovery->found;
    *found = (struct topology){mode, 1, {discovery->asked}, {0}, found->commands};
    for (size_t slot = 0; slot < SLOTS; slot++)
        found->owners[slot] = discovery->asked;
}

/* Returns the reply as a tree, or ends the round and returns NULL. */
static redisReply *answer(struct call *call, enum outcome outcome, struct slice reply) {
    struct control *control = control_of(call->caller);
    struct discovery *discovery = &control->discovery;
    struct node *node = control->directory.nodes[call->node];
    control->directory.is_silent = outcome != OUTCOME_REPLY && outcome != OUTCOME_LOGGED_OUT;
    bool passing = span_starts(reply.bytes, "-LOADING") || span_starts(reply.bytes, "-BUSY");
    redisReply *tree = outcome == OUTCOME_REPLY && !passing ? reply_decode(reply.bytes) : NULL;
    if (tree && !control->stopping)
        return tree;
    freeReplyObject(tree);
    if (outcome == OUTCOME_LOGGED_OUT && call == &discovery->sentinel.call) {
        if (log_allowed(LOG_BACKEND))
            log_line("sentinel %s needs the right backend.sentinel_password", node->name.text);
    } else if (outcome == OUTCOME_LOGGED_OUT) {
        control_logged_out(control, node);
        if (control->directory.wants_login && control->directory.topology.mode <= MODE_LOCKED) {
            use_only_node(discovery, MODE_LOCKED);
            publish(control);
        }
    } else if (!control->stopping) {
        resolve_node(control, node);
    }
    end_round(control, false);
    return NULL;
}

static void use_table(struct discovery *discovery, struct command_table *table) {
    for (size_t i = 0; i < discovery->table_count; i++) {
        if (command_tables_agree(discovery->tables[i], table)) {
            command_table_free(table);
            discovery->found.commands = discovery->tables[i];
            return;
        }
    }
    discovery->tables = mem_resize(discovery->tables, ++discovery->table_count * sizeof(void *));
    discovery->found.commands = discovery->tables[discovery->table_count - 1] = table;
}

/* keycap works without the answer, more slowly. Another client's login may get it. */
static void note_denial(struct control *control, const char *command) {
    if (!control->directory.config->backend.login.password)
        control->directory.wants_login = true;
    log_line("the backend denies keycap %s, which makes routing slower: set backend.username and "
             "backend.password to a user that may run it",
             command);
}

static void got_commands(struct call *call, enum outcome outcome, struct slice reply) {
    struct control *control = control_of(call->caller);
    redisReply *tree = answer(call, outcome, reply);
    if (!tree)
        return;
    if (tree->elements > 0)
        use_table(&control->discovery, command_table_new(tree));
    else
        note_denial(control, "COMMAND");
    freeReplyObject(tree);
    control->discovery.knows_commands = true;
    end_round(control, true);
}

static void ask_commands(struct control *control) {
    if (control->discovery.knows_commands)
        end_round(control, true);
    else
        ask(control, got_commands, "COMMAND", NULL);
}

static void got_slots(struct call *call, enum outcome outcome, struct slice reply) {
    struct control *control = control_of(call->caller);
    redisReply *tree = answer(call, outcome, reply);
    if (!tree)
        return;
    bool denied = span_starts(reply.bytes, "-NOPERM");
    bool has_slots = slots_read(control, tree);
    freeReplyObject(tree);
    if (denied && !control->discovery.knows_commands)
        note_denial(control, "CLUSTER SLOTS");
    if (denied && control->directory.topology.mode != MODE_CLUSTER)
        use_only_node(&control->discovery, MODE_CLUSTER);
    if (has_slots || denied)
        ask_commands(control);
    else
        end_round(control, false);
}

static bool field_is(const redisReply *map, const char *name, const char *expected) {
    const redisReply *value = reply_field(map, name);
    return value && value->str && strcmp(value->str, expected) == 0;
}

/* Two unrelated servers would each get some of the data, so only the first listed is used. */
static bool is_the_one_server(struct control *control, const redisReply *hello) {
    const struct config *config = control->directory.config;
    const struct node *asked = control->directory.nodes[control->discovery.asked];
    if (config->backend.sentinel_master)
        return field_is(hello, "role", "master");
    const char *problem = NULL;
    if (field_is(hello, "mode", "sentinel"))
        problem = "is a sentinel: set backend.sentinel_master";
    else if (asked != node_at(control, &config->backend.nodes.items[0]))
        problem = "is not in a cluster, and is not the first of backend.nodes: it is not used";
    if (problem && log_allowed(LOG_BACKEND))
        log_line("backend %s %s", asked->name.text, problem);
    return !problem;
}

static void got_hello(struct call *call, enum outcome outcome, struct slice reply) {
    struct control *control = control_of(call->caller);
    redisReply *tree = answer(call, outcome, reply);
    if (!tree)
        return;
    control->directory.wants_login = false;
    if (field_is(tree, "mode", "cluster")) {
        ask(control, got_slots, "CLUSTER", "SLOTS");
    } else if (is_the_one_server(control, tree)) {
        use_only_node(&control->discovery, MODE_SINGLE);
        ask_commands(control);
    } else {
        end_round(control, false);
    }
    freeReplyObject(tree);
}

static void ask_node(struct control *control, uint16_t node) {
    struct discovery *discovery = &control->discovery;
    if (node != discovery->asked || discovery->probe.caller.pool != control->pool)
        probe_reset(&discovery->probe);
    discovery->asked = node;
    if (discovery->found.mode == MODE_CLUSTER && discovery->knows_commands)
        ask(control, got_slots, "CLUSTER", "SLOTS");
    else
        ask(control, got_hello, "HELLO", "2");
}

static void got_master(struct call *call, enum outcome outcome, struct slice reply) {
    struct control *control = control_of(call->caller);
    const struct topology *current = &control->directory.topology;
    redisReply *tree = answer(call, outcome, reply);
    if (!tree)
        return;
    struct node *master = NULL;
    int64_t port = 0;
    if (tree->elements == 2 && tree->element[0]->str && tree->element[1]->str &&
        span_to_integer(span_of(tree->element[1]->str), &port))
        master = node_at(control, &(struct address){tree->element[0]->str, (uint16_t)port});
    else if (log_allowed(LOG_BACKEND))
        log_line("sentinel %s knows no master named %s",
                 control->directory.nodes[call->node]->name.text,
                 control->directory.config->backend.sentinel_master);
    freeReplyObject(tree);

    if (master && current->mode == MODE_SINGLE && current->primaries[0] == master->id &&
        control->discovery.knows_commands)
        end_round(control, !master->failing_since);
    else if (master)
        ask_node(control, master->id);
    else
        end_round(control, false);
}

/* Members come before seeds, which may be long gone. */
static uint16_t next_candidate(struct control *control) {
    const struct discovery *discovery = &control->discovery;
    const struct address_list *seeds = &control->directory.config->backend.nodes;
    size_t turn = discovery->turn % (discovery->member_count + seeds->count);
    if (turn < discovery->member_count)
        return discovery->members[turn];
    return node_at(control, &seeds->items[turn - discovery->member_count])->id;
}

static bool round_is_due(struct control *control) {
    struct directory *directory = &control->directory;
    struct discovery *discovery = &control->discovery;
    int64_t age = control->loop->now - discovery->started_at;
    if (atomic_exchange(&directory->wants_commands, false))
        discovery->knows_commands = false;
    bool doubted = atomic_exchange(&directory->wants_topology, false);
    if (directory->config->backend.sentinel_master && (doubted || age >= SENTINEL_POLL_MS))
        return true;
    if (directory->topology.mode == MODE_CLUSTER && (doubted || age >= CLUSTER_POLL_MS)) {
        /* One node's view may be behind, or cut off from the rest. */
        discovery->turn += doubted && discovery->failures == 0;
        return true;
    }
    return !discovery->knows_commands || discovery->failures > 0;
}

void discovery_step(struct control *control) {
    struct discovery *discovery = &control->discovery;
    const struct config *config = control->directory.config;
    if (discovery->probe.busy || discovery->sentinel.busy ||
        control->loop->now < discovery->retry_at || !round_is_due(control))
        return;
    discovery->started_at = control->loop->now;
    discovery->found = control->directory.topology;
    if (!config->backend.sentinel_master) {
        ask_node(control, next_candidate(control));
        return;
    }
    const struct address_list *sentinels = &config->backend.nodes;
    struct node *sentinel =
        node_at(control, &sentinels->items[discovery->sentinel_turn % sentinels->count]);
    probe_send(&discovery->sentinel, sentinel->id, QUESTION_MS, got_master, "SENTINEL",
               "get-master-addr-by-name", config->backend.sentinel_master);
}

void discovery_start(struct control *control) {
    struct discovery *discovery = &control->discovery;
    struct login login = login_of(&control->directory.config->backend.sentinel_login);
    struct pool *pool = pool_get(control->router, &(struct identity){login, .protocol = 2});
    probe_init(&discovery->sentinel, pool, NULL);
    pool_release(pool);
    probe_init(&discovery->probe, control->pool, NULL);
    use_table(discovery, command_table_new(NULL));
    directory_publish(&control->directory, &discovery->found);
}

void discovery_stop(struct control *control) {
    struct discovery *discovery = &control->discovery;
    caller_destroy(&discovery->probe.caller);
    caller_destroy(&discovery->sentinel.caller);
    for (size_t i = 0; i < discovery->table_count; i++)
        command_table_free(discovery->tables[i]);
    free(discovery->tables);
    free(discovery->members);
}
