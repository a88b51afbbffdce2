/* WATCH and EXEC. */
#include "transaction.h"

static void forgotten(struct call *call, enum outcome outcome, struct slice reply) {
    (void)reply;
    call->caller->spoiled |= outcome != OUTCOME_REPLY;
    client_wake(client_of(call));
    account_free(call, sizeof *call);
}

/* An empty transaction does what UNWATCH does, for a user that may not run that. */
static void unwatch_links(struct client *client) {
    struct caller *caller = &client->caller;
    bool may_multi = pool_last_right(caller->pool, RIGHT_MULTI) == ANSWER_YES;
    struct span request = may_multi ? SPAN("*1\r\n$5\r\nMULTI\r\n*1\r\n$4\r\nEXEC\r\n")
                                    : SPAN("*1\r\n$7\r\nUNWATCH\r\n");
    caller->spoiled |= !may_multi;
    for (size_t node = 0; node < caller->own.count; node++) {
        if (!caller_has_link(caller, (uint16_t)node))
            continue;
        struct call *call = account_alloc(sizeof *call);
        *call = (struct call){.done = forgotten,
                              .replies = 1U + may_multi,
                              .node = (uint16_t)node,
                              .flags = CALL_TO_NODE | CALL_NO_RETRY | CALL_NO_REDIRECT};
        call_send(caller, call, slice_borrow(request));
    }
}

void watch_forget(struct client *client) {
    if (client->watch.active)
        unwatch_links(client);
    client->watch = (struct watch){0};
}

static void watched(struct batch *batch) {
    struct job *job = job_resume(batch);
    if (!job)
        return;
    struct client *client = job->client;
    const struct call *call = &batch->parts[0]->call;
    if (!reply_is_error(batch_reply(batch, 0))) {
        bool same_slot = !client->watch.active || client->watched_slot == call->slot;
        client->watched_slot = same_slot ? call->slot : MANY_SLOTS;
        watch_note(&client->watch, call);
    }
    job_relay(batch);
}

enum progress handle_watch(struct client *client, const struct statement *statement) {
    struct route route = route_of(client, statement);
    if (client->transaction)
        return transaction_catch_up(client)
                   ? client_refuse(client, "ERR WATCH inside MULTI is not allowed")
                   : PROGRESS_HELD;
    if (route.slot == MANY_SLOTS)
        return client_answer(client, SPAN(CROSSSLOT_ERROR));
    if (!client_is_drained(client) || !client_use_own_links(client))
        return PROGRESS_HELD;
    job_send(job_start(client, statement), (struct call){.slot = route.slot}, statement->request,
             watched);
    return PROGRESS_TAKEN;
}

static void unwatched(struct batch *batch) {
    struct job *job = job_resume(batch);
    if (job && !reply_is_error(batch_reply(batch, 0)))
        job->client->watch = (struct watch){0};
    if (job)
        job_relay(batch);
}

enum progress handle_unwatch(struct client *client, const struct statement *statement) {
    if (!client->watch.active)
        return forward_to(client, statement, (struct call){.slot = NO_SLOT});
    if (!client_is_drained(client))
        return PROGRESS_HELD;
    struct job *job = job_start(client, statement);
    if (!job_send_on_own_links(job, statement->request, unwatched))
        job_fail(job, OUTCOME_LOGGED_OUT);
    return PROGRESS_TAKEN;
}

static void finish_items(struct client *client, const struct transaction *transaction,
                         struct span reply, struct text *out) {
    struct span items;
    if (reply_open(reply, &items) != (int64_t)transaction->count) {
        text_append(out, reply);
        return;
    }
    write_header(out, '*', (int64_t)transaction->count);
    for (size_t i = 0; i < transaction->count; i++) {
        const struct statement *original = transaction->originals[i];
        struct span item = reply_take(&items);
        if (original && original->command->handling == HANDLE_SUBSCRIPTION)
            subscription_finish(
                client, router_owner(client->worker->router, transaction->route.slot), item);
        if (original)
            local_finish(client, original, item, out);
        else
            text_append(out, item);
    }
}

/* `replies` ends with EXEC's, after those that are still owed for queued commands. */
static void exec_finished(void *context, enum outcome outcome, struct slice replies) {
    struct job *job = context;
    struct client *client = job->client;
    const struct transaction *transaction = job->request->transaction;
    struct text out = {0};
    if (client->split) {
        split_finish_exec(job, outcome, replies, exec_finished);
        return;
    }
    if (transaction->swaps)
        budgets_resume(client->worker->server->budgets);
    if (outcome != OUTCOME_REPLY) {
        watch_forget(client);
        job_fail(job, outcome);
        return;
    }
    /* Whatever the verdict, an EXEC has run on the connection that watched. */
    client->watch = (struct watch){0};
    if (!transaction->needs_finishing) {
        job_answer(job, replies);
        return;
    }
    struct span last = reply_last(replies.bytes);
    text_append(&out, (struct span){replies.bytes.data, replies.bytes.len - last.len});
    finish_items(client, transaction, last, &out);
    job_answer_text(job, &out);
}

static void conflict(struct job *job) {
    struct text replies = {0};
    transaction_write_queued(job->request->transaction, &replies);
    write_nil_array(&replies, client_protocol(job->client));
    exec_finished(job, OUTCOME_REPLY, text_slice(&replies));
    text_release(&replies);
}

static void executed(struct batch *batch) {
    struct job *job = CONTAINER_OF(batch, struct job, batch);
    struct request *request = job->request;
    struct transaction *transaction = request->transaction;
    struct slice replies = batch->parts[0]->reply;
    if (ticket_is_issued(&request->ticket))
        budget_settle(&job->client->writer, &request->ticket, batch->worst, &replies, NULL);
    if (batch->worst == OUTCOME_REPLY) {
        transaction_check_opening(job->client, replies.bytes);
        /* The watched keys have moved, so nobody can say that they did not change. */
        if (transaction->watch.active && replies_redirect(replies.bytes)) {
            directory_doubt_topology(job->client->worker->server->directory);
            conflict(job);
            return;
        }
    }
    for (uint32_t i = 0; i < request->skipped_replies; i++)
        reply_take(&replies.bytes);
    exec_finished(job, batch->worst, replies);
}

/* Returns the number of replies. */
static uint32_t write_block(struct request *request, struct text *out) {
    const struct transaction *transaction = request->transaction;
    uint32_t before = write_caching(client_of(&request->call), out);
    WRITE_COMMAND(out, SPAN("MULTI"));
    for (size_t i = 0; i < transaction->count; i++)
        text_append(out, transaction->statements[i]->request.bytes);
    WRITE_COMMAND(out, SPAN("EXEC"));
    request->skipped_replies = before + 1 + (uint32_t)transaction->answered;
    return before + 2 + (uint32_t)transaction->count;
}

static struct transaction *take_over(struct client *client) {
    struct transaction *transaction = client->transaction;
    client->transaction = NULL;
    transaction->watch = client->watch;
    card_set(&client->card, CARD_QUEUED, -1);
    if (transaction->swaps)
        budgets_suspend(client->worker->server->budgets);
    /* What it selects or subscribes to changes the connection. */
    for (size_t i = 0; i < transaction->count && transaction->needs_own_links; i++) {
        enum handling handling = transaction->statements[i]->command->handling;
        client->caller.listening |= handling == HANDLE_SUBSCRIPTION;
        client->caller.spoiled |= handling > HANDLE_WAIT;
        client->pinned |= handling == HANDLE_PINNING;
    }
    return transaction;
}

static void send_pipelined(struct client *client, const struct ticket *ticket) {
    struct request *request = request_new(client);
    struct text block = {0};
    request->transaction = take_over(client);
    request->ticket = *ticket;
    request->call.replies = write_block(request, &block);
    request->call.slot = request->transaction->route.slot;
    request->call.flags = request->transaction->route.flags;
    request_send(request, text_slice(&block));
    text_release(&block);
}

static void send_alone(struct client *client, const struct statement *exec,
                       const struct ticket *ticket) {
    struct job *job = job_start(client, exec);
    struct transaction *transaction = job->request->transaction = take_over(client);
    struct call shape = {.slot = transaction->route.slot, .flags = transaction->route.flags};
    struct text block = {0};
    job->request->ticket = *ticket;
    client->written_nodes = UINT64_MAX;
    shape.replies = write_block(job->request, &block);
    watch_aim(&transaction->watch, &client->caller, &shape);
    job_send(job, shape, text_slice(&block), executed);
    text_release(&block);
}

static enum progress send_measured(struct client *client, const struct statement *exec) {
    if (!transaction_catch_up(client) || !client_is_drained(client))
        return PROGRESS_HELD;
    struct job *job = job_start(client, exec);
    struct transaction *transaction = job->request->transaction = take_over(client);
    client->written_nodes = UINT64_MAX;
    measure_start(&client->writer,
                  &(struct measure_request){.statements = transaction->statements,
                                            .count = transaction->count,
                                            .is_transaction = true,
                                            .use_own_links = caller_has_own_links(&client->caller),
                                            .watch = transaction->watch,
                                            .done = exec_finished,
                                            .context = job});
    return PROGRESS_TAKEN;
}

static void gauged(void *context, enum outcome outcome, struct slice refusal) {
    struct client *client = context;
    struct transaction *transaction = client->transaction;
    client_question_answered(client, outcome);
    transaction->is_gauged = false;
    text_append(&transaction->answer, refusal.bytes);
}

/* Ends the transaction without running it. */
static enum progress abort_with(struct client *client, struct slice reply) {
    if (!transaction_catch_up(client))
        return PROGRESS_HELD;
    if (client->transaction->spoiled)
        reply =
            slice_borrow(SPAN("-EXECABORT Transaction discarded because of previous errors.\r\n"));
    request_answer(request_new(client), reply);
    transaction_end(client);
    return PROGRESS_TAKEN;
}

static bool spans_slots(const struct client *client) {
    const struct transaction *transaction = client->transaction;
    uint16_t watched = client->watch.active ? client->watched_slot : NO_SLOT;
    return transaction->spans_slots || watched == MANY_SLOTS ||
           (watched != NO_SLOT && transaction->route.slot != NO_SLOT &&
            watched != transaction->route.slot);
}

enum progress handle_exec(struct client *client, const struct statement *statement) {
    struct transaction *transaction = client->transaction;
    struct ticket ticket = {0};
    if (!transaction)
        return forward_to(client, statement, (struct call){.slot = NO_SLOT});
    if (transaction->spoiled || spans_slots(client))
        return abort_with(client, slice_borrow(SPAN(CROSSSLOT_ERROR)));
    if (transaction->answer.block)
        return abort_with(client, text_slice(&transaction->answer));
    if (client->watch.broken)
        return abort_with(
            client, slice_borrow(client_protocol(client) == 3 ? SPAN("_\r\n") : SPAN("*-1\r\n")));

    bool alone = transaction->needs_finishing || transaction->swaps || client->watch.active ||
                 transaction->needs_own_links || client->split;
    if (((alone || must_keep_order(client, transaction->route)) && !client_is_drained(client)) ||
        !(transaction->needs_own_links ? client_use_own_links(client)
                                       : choose_links(client, transaction->bytes)))
        return PROGRESS_HELD;
    if (transaction->is_gauged) {
        client->busy = true;
        gauge_start(&client->writer, transaction->statements, transaction->count, gauged, client);
        return PROGRESS_HELD;
    }
    if (split_prepares_exec(client))
        return PROGRESS_HELD;
    enum verdict verdict = budget_admit_transaction(&client->writer, transaction->statements,
                                                    transaction->count, &ticket);
    if (verdict == VERDICT_WAIT)
        return dispatch_later(client, OUTCOME_UNAVAILABLE);
    if (verdict == VERDICT_MEASURE)
        return send_measured(client, statement);
    if (alone)
        send_alone(client, statement, &ticket);
    else
        send_pipelined(client, &ticket);
    return PROGRESS_TAKEN;
}
