/* Gives each request to the code for its kind of command. */
#include "split.h"

enum progress dispatch_later(struct client *client, enum outcome outcome) {
    int64_t now = client_now(client);
    if (!client->waiting_since)
        client->waiting_since = now;
    if (now - client->waiting_since < client->worker->router->timeout) {
        client_wait(client);
        return PROGRESS_HELD;
    }
    client->failure = (uint8_t)outcome;
    client_wake(client);
    return PROGRESS_HELD;
}

static enum progress fail(struct client *client, const struct statement *statement) {
    enum outcome outcome = client->failure;
    if (!transaction_catch_up(client))
        return PROGRESS_HELD;
    client->failure = OUTCOME_REPLY;
    passage_abandon(&client->caller);
    transaction_spoil(client);
    if (statement->command->handling == HANDLE_EXEC)
        transaction_end(client);
    struct request *request = request_new(client);
    if (!client->ends_input || client->backlog.bytes > 0)
        end_after_failed_state(request, statement);
    request_fail(request, outcome);
    return PROGRESS_TAKEN;
}

static void unknown_answered(struct batch *batch) {
    struct job *job = job_resume(batch);
    if (!job)
        return;
    struct client *client = job->client;
    struct span reply = batch_reply(batch, 0);
    const struct command *command = job->statement->command;
    /* It may be a module's, loaded since the command table was read. */
    if (command == &command_unknown && !span_starts(reply, "-ERR unknown command"))
        directory_doubt_commands(client->worker->server->directory);
    if (command == &command_unknown || command->handling != HANDLE_UNKNOWN)
        client->pinned |= !reply_is_error(reply);
    job_answer(job, batch->parts[0]->reply);
}

static enum progress handle_alone(struct client *client, const struct statement *statement) {
    if (!client_is_drained(client) || !client_use_own_links(client))
        return PROGRESS_HELD;
    struct route route = route_of(client, statement);
    struct call shape = {.slot = route.slot < SLOTS ? route.slot : NO_SLOT,
                         .flags = route.flags | CALL_HIDES_KEYS};
    /* MIGRATE's key is its third argument. Of another command, the first is the best guess. */
    size_t likely_key = command_is(statement->command, "migrate") ? 3 : 1;
    if (statement->command->handling == HANDLE_UNKNOWN && statement->argc > likely_key &&
        !command_is(statement->command, "debug"))
        shape.slot = key_slot(statement->argv[likely_key]);
    note_write(client, statement);
    client->caller.listening = true;
    client->written_nodes = UINT64_MAX;
    job_send(job_start(client, statement), shape, statement->request, unknown_answered);
    return PROGRESS_TAKEN;
}

static enum progress handle_by_slot_number(struct client *client,
                                           const struct statement *statement) {
    int64_t slot = 0;
    bool valid = span_to_integer(statement->argv[2], &slot) && slot >= 0 && slot < SLOTS;
    return forward_to(client, statement, (struct call){.slot = valid ? (uint16_t)slot : NO_SLOT});
}

static enum progress handle_server_wide(struct client *client, const struct statement *statement) {
    return (statement->command->flags & COMMAND_ENDS_A_STALL ? handle_every_primary
                                                             : forward)(client, statement);
}

static void swapped(struct batch *batch) {
    budgets_resume(CONTAINER_OF(batch, struct job, batch)->client->worker->server->budgets);
    job_relay(batch);
}

static enum progress handle_swapdb(struct client *client, const struct statement *statement) {
    if (!client_is_drained(client))
        return PROGRESS_HELD;
    budgets_suspend(client->worker->server->budgets);
    job_send(job_start(client, statement), (struct call){.slot = NO_SLOT, .flags = CALL_WRITES},
             statement->request, swapped);
    return PROGRESS_TAKEN;
}

static enum progress handle_unsupported(struct client *client, const struct statement *statement) {
    return client_refuse(client, "ERR '%s' does not work through keycap; connect to Redis itself",
                         statement->command->name);
}

/* Redis takes these for a web browser that has been pointed at it. */
static enum progress hang_up(struct client *client, const struct statement *statement) {
    (void)statement;
    client_end(client);
    return PROGRESS_TAKEN;
}

static const struct {
    handler *on_one_server;
    handler *on_a_cluster; /* NULL for the same */
} handlers[HANDLINGS] = {
    [HANDLE_FORWARD] = {forward, NULL},
    [HANDLE_SPREAD] = {forward, NULL},
    [HANDLE_EVERY_PRIMARY] = {handle_server_wide, handle_every_primary},
    [HANDLE_SCAN] = {forward, handle_scan},
    [HANDLE_RANDOMKEY] = {forward, handle_randomkey},
    [HANDLE_BY_SLOT_NUMBER] = {forward, handle_by_slot_number},
    [HANDLE_CHANNEL_LIST] = {handle_local, NULL},
    [HANDLE_CLUSTER_VIEW] = {forward, handle_local},
    [HANDLE_INFO] = {handle_info, NULL},
    [HANDLE_SWAPDB] = {handle_swapdb, NULL},
    [HANDLE_CLIENT] = {handle_client, NULL},
    [HANDLE_UNWATCH] = {handle_unwatch, NULL},
    [HANDLE_BLOCKING] = {handle_blocking, NULL},
    [HANDLE_WAIT] = {handle_wait, NULL},
    [HANDLE_UNKNOWN] = {handle_alone, NULL},
    [HANDLE_PINNING] = {handle_alone, NULL},
    [HANDLE_CLUSTER_MODE] = {handle_alone, handle_local},
    [HANDLE_AUTH] = {handle_identity, NULL},
    [HANDLE_HELLO] = {handle_identity, NULL},
    [HANDLE_SELECT] = {handle_identity, NULL},
    [HANDLE_SUBSCRIPTION] = {handle_subscription, NULL},
    [HANDLE_MONITOR] = {handle_monitor, NULL},
    [HANDLE_TRACKING] = {handle_tracking, NULL},
    [HANDLE_KEYCAP] = {handle_keycap, NULL},
    [HANDLE_UNSUPPORTED] = {handle_unsupported, NULL},
    [HANDLE_MULTI] = {handle_multi, NULL},
    [HANDLE_EXEC] = {handle_exec, NULL},
    [HANDLE_DISCARD] = {handle_discard, NULL},
    [HANDLE_WATCH] = {handle_watch, NULL},
    [HANDLE_RESET] = {handle_reset, NULL},
    [HANDLE_QUIT] = {handle_quit, NULL},
    [HANDLE_HANG_UP] = {hang_up, NULL},
};

static handler *choose_handler(struct client *client, const struct statement *statement) {
    const struct router *router = client->worker->router;
    enum handling handling = statement->command->handling;
    bool logs_in = handling == HANDLE_AUTH || handling == HANDLE_HELLO;
    if (client->failure != OUTCOME_REPLY)
        return fail;
    if (client->caller.has_passage)
        return upload_finish;
    if (!client->vetted || (!client->logged_in && !logs_in && handling < HANDLE_RESET))
        return login_check;
    if (client->transaction &&
        (handling <= HANDLE_LAST_QUEUED || statement->command->flags & COMMAND_NO_MULTI))
        return transaction_queue;
    if (client->subscriptions && client_protocol(client) == 2 && client_is_subscribed(client) &&
        handling != HANDLE_SUBSCRIPTION && handling < HANDLE_RESET)
        return handle_while_subscribed;
    if (router->topology.mode < MODE_SINGLE && !logs_in && handling < HANDLE_RESET)
        return NULL;
    handler *for_split_keys =
        splitter_is_needed(client->worker->splitter) ? split_handler(client, statement) : NULL;
    if (for_split_keys)
        return for_split_keys;
    handler *on_a_cluster = router_is_cluster(router) ? handlers[handling].on_a_cluster : NULL;
    return on_a_cluster ? on_a_cluster : handlers[handling].on_one_server;
}

enum progress dispatch(struct client *client, const struct statement *statement) {
    handler *handle = choose_handler(client, statement);
    uint8_t caching = client->caching;
    atomic_store_explicit(&client->card.command, statement->command->name, memory_order_relaxed);
    if (client->split && !split_admits(client, handle))
        return PROGRESS_HELD;
    if (!handle)
        return dispatch_later(client, OUTCOME_UNAVAILABLE);
    if ((handle == forward ? forward(client, statement) : handle(client, statement)) ==
        PROGRESS_HELD)
        return PROGRESS_HELD;
    client->has_asked = false;
    client->split_verdict = SPLIT_UNASKED;
    if (handle != fail)
        client->waiting_since = 0;
    /* CLIENT CACHING lasts for one command, or one transaction. */
    bool is_still_to_be_sent = client->busy && !client->job && !client->split;
    if (caching && !client->transaction && !is_still_to_be_sent)
        client->caching = CACHING_UNSET;
    return PROGRESS_TAKEN;
}
