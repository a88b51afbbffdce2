/* MULTI, queued commands and DISCARD. */
#include "transaction.h"

enum { PAUSE_MS = 8, STATEMENT_OVERHEAD = 160 };

size_t transaction_bytes(const struct transaction *transaction) {
    return transaction ? transaction->bytes : 0;
}

void transaction_free(struct transaction *transaction) {
    if (!transaction)
        return;
    for (size_t i = 0; i < transaction->count; i++) {
        if (transaction->originals[i] != transaction->statements[i])
            statement_free(transaction->originals[i]);
        statement_free(transaction->statements[i]);
    }
    text_release(&transaction->answer);
    free(transaction->statements);
    free(transaction->originals);
    account_free(transaction, sizeof *transaction);
}

void transaction_spoil(struct client *client) {
    if (client->transaction)
        client->transaction->spoiled = true;
}

void transaction_end(struct client *client) {
    split_abandon_exec(client);
    transaction_free(client->transaction);
    client->transaction = NULL;
    card_set(&client->card, CARD_QUEUED, -1);
    watch_forget(client);
}

void transaction_write_queued(const struct transaction *transaction, struct text *out) {
    for (size_t i = transaction->answered; i < transaction->count; i++)
        text_append(out, SPAN("+QUEUED\r\n"));
}

bool transaction_check_opening(struct client *client, struct span replies) {
    if (!reply_is_denial(reply_take(&replies)))
        return true;
    pool_doubt_rights(client->caller.pool);
    client->caller.spoiled |= caller_has_own_links(&client->caller);
    client_close(client);
    return false;
}

/* DISCARD would end the client's WATCH, so a trial never runs on the client's own links. */
struct trial {
    struct call call;
    struct caller aside;
    struct request *request;
    uint32_t commands;
};

static void check_trial(struct client *client, struct trial *trial, struct span replies) {
    bool by_discard = trial->call.replies == trial->commands + 2;
    bool opened = transaction_check_opening(client, replies);
    /* Without DISCARD the connection is still inside MULTI, and would swallow what others send. */
    if (!opened || (by_discard && reply_is_denial(reply_last(replies)))) {
        pool_doubt_rights(client->caller.pool);
        caller_drop_link(trial->call.caller, trial->call.node);
    }
}

static void trial_answered(struct call *call, enum outcome outcome, struct slice replies) {
    struct trial *trial = CONTAINER_OF(call, struct trial, call);
    struct request *request = trial->request;
    struct client *client = client_of(&request->call);
    struct text out = {0};
    bool closes = false;
    client->busy = false;
    if (outcome == OUTCOME_REPLY)
        check_trial(client, trial, replies.bytes);
    reply_take(&replies.bytes);
    for (uint32_t i = 0; i < trial->commands && !closes; i++) {
        struct span reply = reply_take(&replies.bytes);
        text_append(&out, reply);
        if (!span_starts(reply, "+"))
            transaction_spoil(client);
        closes = outcome != OUTCOME_REPLY && !write_failure(client, outcome, &out);
    }
    caller_destroy(&trial->aside);
    account_free(trial, sizeof *trial);
    if (closes)
        request_fail(request, outcome);
    else
        request_answer(request, text_slice(&out));
    text_release(&out);
    client_wake(client);
}

bool transaction_catch_up(struct client *client) {
    struct transaction *transaction = client->transaction;
    struct text block = {0};
    if (!transaction || transaction->answered == transaction->count || client->busy)
        return !client->busy;

    struct trial *trial = account_alloc(sizeof *trial);
    trial->request = request_new(client);
    trial->commands = (uint32_t)(transaction->count - transaction->answered);
    trial->call = (struct call){
        .done = trial_answered, .replies = trial->commands + 2, .slot = transaction->route.slot};
    WRITE_COMMAND(&block, SPAN("MULTI"));
    for (; transaction->answered < transaction->count; transaction->answered++)
        text_append(&block, transaction->statements[transaction->answered]->request.bytes);
    if (pool_last_right(client->caller.pool, RIGHT_DISCARD) == ANSWER_YES) {
        WRITE_COMMAND(&block, SPAN("DISCARD"));
    } else {
        /* A command that cannot be queued makes EXEC discard the rest. */
        WRITE_COMMAND(&block, SPAN("GET"));
        WRITE_COMMAND(&block, SPAN("EXEC"));
        trial->call.replies++;
    }
    caller_init_aside(&trial->aside, &client->caller);
    bool aside = transaction->needs_own_links || caller_has_own_links(&client->caller) ||
                 text_slice(&block).bytes.len >= HEAVY_MESSAGE;
    client->busy = true;
    call_send(aside ? &trial->aside : &client->caller, &trial->call, text_slice(&block));
    text_release(&block);
    return false;
}

void transaction_pause(struct client *client, bool more_is_coming) {
    struct transaction *transaction = client->transaction;
    if (transaction->answered == transaction->count)
        return;
    if (more_is_coming && client_now(client) - client->card.active_at < PAUSE_MS)
        client_wait(client);
    else
        transaction_catch_up(client);
}

enum progress handle_multi(struct client *client, const struct statement *statement) {
    if (client->transaction)
        return transaction_catch_up(client)
                   ? client_refuse(client, "ERR MULTI calls can not be nested")
                   : PROGRESS_HELD;
    /* A client that waits for this reply must not go on if the right has just been taken away. */
    if (client->ends_input && !client->has_asked) {
        client_ask_right(client, RIGHT_MULTI, SPAN(""));
        return PROGRESS_HELD;
    }
    enum answer answer = client_right(client, RIGHT_MULTI, SPAN(""));
    if (answer != ANSWER_YES)
        return answer == ANSWER_NO ? run_on_login_link(client, statement, true) : PROGRESS_HELD;
    client->transaction = account_zalloc(sizeof *client->transaction);
    client->transaction->route.slot = NO_SLOT;
    card_set(&client->card, CARD_QUEUED, 0);
    return client_answer(client, SPAN("+OK\r\n"));
}

enum progress handle_discard(struct client *client, const struct statement *statement) {
    if (!client->transaction)
        return forward_to(client, statement, (struct call){.slot = NO_SLOT});
    if (!transaction_catch_up(client) || (client->watch.active && !client_is_drained(client)))
        return PROGRESS_HELD;
    transaction_end(client);
    return client_answer(client, SPAN("+OK\r\n"));
}

static bool covers_every_node(const struct client *client, const struct statement *statement) {
    enum handling handling = statement->command->handling;
    return client->worker->router->topology.primary_count > 1 && handling >= HANDLE_EVERY_PRIMARY &&
           handling <= HANDLE_RANDOMKEY;
}

/* A reply of keycap's own must wait for those that Redis owes. */
static enum progress answer_unqueued(struct client *client, struct span reply) {
    if (!transaction_catch_up(client))
        return PROGRESS_HELD;
    if (reply_is_error(reply))
        transaction_spoil(client);
    else
        client->transaction->spans_slots = true;
    return client_answer(client, reply);
}

static void add_route(struct transaction *transaction, const struct statement *statement,
                      struct route route) {
    transaction->route.flags |= route.flags;
    if (route.slot == NO_SLOT)
        return;
    struct key_list keys = statement_keys(statement);
    struct span key = statement->argv[key_position(&keys, 0)];
    if (transaction->route.slot == NO_SLOT)
        transaction->first_key = key;
    else if (!span_equals(key, transaction->first_key))
        transaction->route.flags |= CALL_SEVERAL_KEYS;
    transaction->route.slot = route.slot;
}

static void append(struct client *client, const struct statement *statement,
                   struct statement *stand_in, struct route route) {
    struct transaction *transaction = client->transaction;
    enum handling handling = statement->command->handling;
    if (transaction->count == transaction->capacity) {
        transaction->capacity = transaction->capacity * 2 + 8;
        size_t size = transaction->capacity * sizeof(struct statement *);
        transaction->statements = mem_resize(transaction->statements, size);
        transaction->originals = mem_resize(transaction->originals, size);
    }
    bool needs_finishing = is_local(client, statement);
    struct statement *kept = stand_in && !needs_finishing ? stand_in : statement_keep(statement);
    transaction->originals[transaction->count] = needs_finishing ? kept : NULL;
    transaction->statements[transaction->count++] = stand_in ? stand_in : kept;
    transaction->bytes +=
        statement->request.bytes.len + statement->argc * sizeof(struct span) + STATEMENT_OVERHEAD;
    transaction->needs_finishing |= needs_finishing;
    transaction->needs_own_links |= handling > HANDLE_LAST_SHARED;
    transaction->swaps |= handling == HANDLE_SWAPDB;
    transaction->is_gauged |= statement->command->flags & COMMAND_READS &&
                              reply_needs_gauging(&client->writer, statement);
    add_route(transaction, kept, route);
    note_write(client, statement);
    card_set(&client->card, CARD_QUEUED, (int64_t)transaction->count);
}

enum progress transaction_queue(struct client *client, const struct statement *statement) {
    struct transaction *transaction = client->transaction;
    enum handling handling = statement->command->handling;
    struct route route = route_of(client, statement);
    /* An EXEC that Redis refuses ends the transaction all the same. */
    if (span_is(statement->argv[0], "exec")) {
        if (!transaction_catch_up(client))
            return PROGRESS_HELD;
        transaction_end(client);
        return forward(client, statement);
    }
    if (route.slot == MANY_SLOTS)
        return answer_unqueued(client, SPAN(CROSSSLOT_ERROR));
    enum split_way way = splitter_is_needed(client->worker->splitter)
                             ? split_way(client->worker->splitter, statement)
                             : SPLIT_UNCONCERNED;
    if (way == SPLIT_UNKNOWN)
        return dispatch_later(client, OUTCOME_UNAVAILABLE);
    if (way == SPLIT_FORBIDDEN)
        return answer_unqueued(client, SPAN(FORBIDDEN_NAME_ERROR));
    bool is_refused = handling == HANDLE_MONITOR || handling == HANDLE_KEYCAP ||
                      handling == HANDLE_UNSUPPORTED ||
                      command_is(statement->command, "client|tracking");
    if (is_refused && !(statement->command->flags & COMMAND_NO_MULTI))
        return answer_unqueued(client, SPAN("-ERR Command not allowed inside a transaction\r\n"));
    if (covers_every_node(client, statement) ||
        (route.slot != NO_SLOT && transaction->route.slot != NO_SLOT &&
         route.slot != transaction->route.slot))
        return answer_unqueued(client, SPAN("+QUEUED\r\n"));
    /* It is held, and then copied to be sent, so it must fit as one request does. */
    if ((int64_t)(transaction->bytes + statement->request.bytes.len) >
            max_i64(client->worker->server->config->limits.request_bytes, account_limit() / 2) ||
        (transaction->bytes > HEAVY_MESSAGE && !account_has_room(transaction->bytes))) {
        client->refusal = REFUSAL_MEMORY;
        return PROGRESS_TAKEN;
    }

    bool held = false;
    struct statement *stand_in = is_local(client, statement) ? local_stand_in(client, statement)
                                                             : unlink_for(client, statement, &held);
    if (held)
        return PROGRESS_HELD;
    append(client, statement, stand_in, route);
    if (client->reply_mode != REPLY_ON)
        transaction_catch_up(client);
    return PROGRESS_TAKEN;
}
