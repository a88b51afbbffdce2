/* Subscriptions and MONITOR, and the sorting of what arrives on a listening client's links.
 *
 * In a cluster a message reaches every node, so a client subscribes on one, its home. Keyspace
 * events stay on their node, so subscriptions that may match them go to every primary. */
#include "handlers.h"

#include <ctype.h>

enum kind { KIND_CHANNEL, KIND_PATTERN, KIND_SHARD, KINDS };

struct node_subscriptions {
    int64_t counts[KINDS];
    size_t confirmed; /* of the command that is being answered */
};

struct subscriptions {
    uint16_t home;
    size_t node_count;
    struct node_subscriptions nodes[];
};

static struct node_subscriptions *on_node(struct client *client, uint16_t node) {
    struct subscriptions *all = client->subscriptions;
    size_t known = all ? all->node_count : 0;
    if (node >= known) {
        all = mem_resize(all, sizeof *all + (node + 1U) * sizeof *all->nodes);
        memset(&all->nodes[known], 0, (node + 1U - known) * sizeof *all->nodes);
        all->home = known ? all->home : NO_NODE;
        all->node_count = node + 1U;
        client->subscriptions = all;
    }
    return &all->nodes[node];
}

static bool has_any(const struct node_subscriptions *node) {
    return node->counts[KIND_CHANNEL] || node->counts[KIND_PATTERN] || node->counts[KIND_SHARD];
}

static uint16_t subscribed_node(const struct client *client) {
    const struct subscriptions *all = client->subscriptions;
    for (size_t node = 0; all && node < all->node_count; node++) {
        if (has_any(&all->nodes[node]))
            return (uint16_t)node;
    }
    return NO_NODE;
}

bool client_is_subscribed(const struct client *client) {
    return client->subscriptions && subscribed_node(client) != NO_NODE;
}

void subscriptions_forget(struct client *client) {
    free(client->subscriptions);
    client->subscriptions = NULL;
    for (int kind = 0; kind < KINDS; kind++)
        card_set(&client->card, CARD_CHANNELS + kind, 0);
    card_set(&client->card, CARD_MONITORS, 0);
}

/* Of a subscribing command or its confirmation, by name; KINDS for any other word. */
static enum kind kind_of(struct span name) {
    static const char *const names[KINDS][2] = {{"subscribe", "unsubscribe"},
                                                {"psubscribe", "punsubscribe"},
                                                {"ssubscribe", "sunsubscribe"}};
    enum kind kind = KIND_CHANNEL;
    while (kind < KINDS && !span_is(name, names[kind][0]) && !span_is(name, names[kind][1]))
        kind++;
    return kind;
}

/* Redis counts channels and patterns together, and shard channels by themselves. */
static void note_count(struct client *client, uint16_t node, enum kind kind, struct span count) {
    int64_t *counts = on_node(client, node)->counts;
    int64_t total = 0;
    reply_to_integer(count, &total);
    int64_t now = total - (kind == KIND_SHARD ? 0 : counts[kind == KIND_CHANNEL]);
    if (client->subscriptions->home == NO_NODE && kind != KIND_SHARD)
        client->subscriptions->home = node;
    if (kind == KIND_SHARD || node == client->subscriptions->home)
        card_set(&client->card, CARD_CHANNELS + kind,
                 client->card.numbers[CARD_CHANNELS + kind] + now - counts[kind]);
    counts[kind] = now;
}

void subscription_finish(struct client *client, uint16_t node, struct span reply) {
    struct span items;
    reply_open(reply, &items);
    enum kind kind = kind_of(reply_text(reply_take(&items)));
    if (kind != KINDS)
        note_count(client, node, kind, reply_last(items));
}

static enum heard hear_confirmation(struct client *client, uint16_t node, const struct call *oldest,
                                    struct span message, struct span name) {
    enum kind kind = kind_of(name);
    struct span items;
    reply_open(message, &items);
    struct span count = reply_last(items);
    note_count(client, node, kind, count);
    if (kind == KIND_SHARD) {
        struct text patched = {0};
        text_append(&patched, (struct span){message.data, message.len - count.len});
        write_header(&patched, ':', client->card.numbers[CARD_SHARDS]);
        client_push(client, text_slice(&patched));
        text_release(&patched);
    } else if (node == client->subscriptions->home) {
        client_push(client, slice_borrow(message));
    }

    const struct statement *asked = client->job && oldest ? client->job->statement : NULL;
    if (!asked || !span_is(name, asked->command->name))
        return HEARD_OTHER;
    struct node_subscriptions *here = on_node(client, node);
    bool last = asked->argc > 1 ? ++here->confirmed == asked->argc - 1 : here->counts[kind] == 0;
    return last ? HEARD_REPLY : HEARD_OTHER;
}

static bool is_node_local(struct span channel) {
    return span_starts(channel, "__key") && memmem(channel.data, channel.len, "__:", 3);
}

static void hear_published(struct client *client, uint16_t node, struct slice message,
                           struct span name, struct span items) {
    if (span_is(name, "pmessage"))
        reply_take(&items);
    if (span_is(name, "smessage") || node == client->subscriptions->home ||
        is_node_local(reply_text(reply_take(&items))))
        client_push(client, message);
}

static bool is_monitor_line(struct span message) {
    return message.data[0] == '+' && isdigit((unsigned char)message.data[1]) &&
           memmem(message.data, message.len, " [", 2);
}

enum heard client_hear(struct caller *caller, uint16_t node, struct call *oldest,
                       struct slice message) {
    struct client *client = CONTAINER_OF(caller, struct client, caller);
    char type = message.bytes.data[0];
    bool subscribing =
        client->job && client->job->statement->command->handling == HANDLE_SUBSCRIPTION;
    bool in_subscriber_mode = type == '*' && client_protocol(client) == 2 &&
                              (subscribing || !oldest || has_any(on_node(client, node)));
    if (type == '>' || in_subscriber_mode) {
        struct span items;
        reply_open(message.bytes, &items);
        struct span name = reply_text(reply_take(&items));
        if (span_is(name, "message") || span_is(name, "pmessage") || span_is(name, "smessage")) {
            on_node(client, node);
            hear_published(client, node, message, name, items);
            return HEARD_OTHER;
        }
        if (kind_of(name) != KINDS)
            return hear_confirmation(client, node, oldest, message.bytes, name);
    }
    if (oldest && type != '>' &&
        !(client->card.numbers[CARD_MONITORS] && is_monitor_line(message.bytes)))
        return HEARD_REPLY;
    client_push(client, message);
    return HEARD_OTHER;
}

/* The confirmations have been pushed. Only an error is left to send. */
static void subscription_answered(struct batch *batch) {
    struct job *job = CONTAINER_OF(batch, struct job, batch);
    if (batch->worst != OUTCOME_REPLY && client_is_subscribed(job->client))
        batch->worst = OUTCOME_LOGGED_OUT;
    if (!job_resume(batch))
        return;
    struct slice reply = batch->parts[0]->reply;
    job_answer(job, reply_is_error(reply.bytes) ? reply : slice_borrow(SPAN("")));
}

static void subscribe_at_home(struct batch *batch) {
    struct job *job = CONTAINER_OF(batch, struct job, batch);
    struct call shape = {.node = job->client->subscriptions->home, .flags = CALL_TO_NODE};
    if (batch->worst != OUTCOME_REPLY) {
        subscription_answered(batch);
        return;
    }
    batch_clear(batch);
    job_send(job, shape, job->statement->request, subscription_answered);
}

static bool may_match_keyspace(const struct statement *statement, enum kind kind) {
    const char prefix[] = "__key";
    for (size_t i = 1; i < statement->argc; i++) {
        struct span name = statement->argv[i];
        size_t same = 0;
        while (same < name.len && prefix[same] && name.data[same] == prefix[same])
            same++;
        if (!prefix[same] || (kind == KIND_PATTERN && same < name.len && name.data[same] &&
                              strchr("*?[\\", name.data[same])))
            return true;
    }
    return false;
}

/* Home comes last, so that no event is missed once the client has its confirmation. */
static void send_unsharded(struct job *job, enum kind kind) {
    struct client *client = job->client;
    const struct router *router = client->worker->router;
    struct subscriptions *all = client->subscriptions;
    bool leaving = strstr(job->statement->command->name, "unsub");
    bool everywhere = !leaving && may_match_keyspace(job->statement, kind);
    if (all->home == NO_NODE || !client_is_subscribed(client))
        all->home = router_home(router);
    if (everywhere && router_is_cluster(router) && !client->covered_primaries)
        client->covered_primaries = worker_primaries(client->worker);
    for (size_t i = 0; i < router->topology.primary_count; i++) {
        uint16_t node = router->topology.primaries[i];
        if (node != client->subscriptions->home &&
            (everywhere || (leaving && on_node(client, node)->counts[kind] > 0)))
            job_send(job, (struct call){.node = node, .flags = CALL_TO_NODE},
                     job->statement->request, subscribe_at_home);
    }
    if (job->batch.count == 0)
        subscribe_at_home(&job->batch);
}

static void send_sharded(struct job *job, uint16_t slot) {
    const struct subscriptions *all = job->client->subscriptions;
    for (size_t node = 0; job->statement->argc == 1 && node < all->node_count; node++) {
        if (all->nodes[node].counts[KIND_SHARD] > 0)
            job_send(job, (struct call){.node = (uint16_t)node, .flags = CALL_TO_NODE},
                     job->statement->request, subscription_answered);
    }
    if (job->batch.count == 0)
        job_send(job, (struct call){.slot = slot}, job->statement->request, subscription_answered);
}

enum progress handle_subscription(struct client *client, const struct statement *statement) {
    enum kind kind = kind_of(statement->argv[0]);
    uint16_t slot = route_of(client, statement).slot;
    if (slot == MANY_SLOTS)
        return client_answer(client, SPAN(CROSSSLOT_ERROR));
    if (!client_is_drained(client) || !client_use_own_links(client))
        return PROGRESS_HELD;
    client->caller.listening = true;
    on_node(client, 0);
    for (size_t node = 0; node < client->subscriptions->node_count; node++)
        client->subscriptions->nodes[node].confirmed = 0;
    struct job *job = job_start(client, statement);
    if (kind == KIND_SHARD)
        send_sharded(job, slot);
    else
        send_unsharded(job, kind);
    return PROGRESS_TAKEN;
}

/* In RESP2 a subscriber may run next to nothing. A cluster would redirect before it says so. */
enum progress handle_while_subscribed(struct client *client, const struct statement *statement) {
    const struct command *command = statement->command;
    if (route_of(client, statement).slot == NO_SLOT)
        return forward_to(client, statement,
                          (struct call){.node = subscribed_node(client), .flags = CALL_TO_NODE});
    return client_refuse(client,
                         "ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / "
                         "QUIT / RESET are allowed in this context",
                         command->name);
}

static void monitoring(struct batch *batch) {
    struct job *job = CONTAINER_OF(batch, struct job, batch);
    struct client *client = job->client;
    struct text out = {0};
    if (batch->worst != OUTCOME_REPLY) {
        job_fail(job, OUTCOME_LOGGED_OUT);
        return;
    }
    merge_replies(batch, MERGE_FIRST, &out);
    if (reply_is_error(text_slice(&out).bytes)) {
        card_set(&client->card, CARD_MONITORS, 0);
        client->caller.spoiled = true;
    }
    job_answer_text(job, &out);
}

enum progress handle_monitor(struct client *client, const struct statement *statement) {
    if (!client_is_drained(client) || !client_use_own_links(client))
        return PROGRESS_HELD;
    /* Redis does not answer a second MONITOR. */
    if (client->card.numbers[CARD_MONITORS])
        return PROGRESS_TAKEN;
    struct job *job = job_start(client, statement);
    job->request->flags |= REQUEST_IN_PARTS;
    client->caller.listening = true;
    client->covered_primaries = worker_primaries(client->worker);
    card_set(&client->card, CARD_MONITORS, 1);
    job_send_to_primaries(job, 0, statement->request, monitoring);
    return PROGRESS_TAKEN;
}
