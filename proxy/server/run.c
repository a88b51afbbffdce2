/* Consecutive requests that keycap forwards unchanged travel as one, with one place in the order.
 *
 * That is only for one fixed server whose loss closes the client: nothing is redirected there, and
 * no request needs an error of its own. */
#include "traffic.h"

enum { LONGEST_RUN_BYTES = 64 * 1024 };

bool run_may_start(const struct client *client) {
    return !caller_has_own_links(&client->caller) && client_now(client) >= client->heavy_until &&
           client_has_one_way(client);
}

/* A run with tickets is answered whole, so it holds nothing whose reply may be long. */
static inline bool admit(struct run *run, const struct client *client,
                         const struct statement *statement, bool is_brief) {
    const struct command *command = statement->command;
    if (!(command->flags & COMMAND_GROWS))
        return !command_is_del(command); /* it may have to become UNLINK */
    if (command->flags & COMMAND_READS)
        return false;
    if (budget_is_unconcerned(&client->writer, statement))
        return true;
    struct run_ticket *next = &client->worker->run_tickets[run->ticket_count];
    next->place = run->count;
    next->ticket.rule = NULL;
    next->ticket.plan = NULL;
    if (run->may_reply_long || !is_brief ||
        budget_admit(&client->writer, statement, &next->ticket, NULL) != VERDICT_FORWARD)
        return false;
    run->ticket_count += next->ticket.rule != NULL;
    return true;
}

static inline bool may_join(struct run *run, const struct client *client,
                            const struct statement *statement, bool is_brief) {
    const struct command *command = statement->command;
    if (command->handling > HANDLE_SPREAD || command->flags & COMMAND_RUNS_SCRIPT ||
        command == &command_misused)
        return false;
    if (may_concern_split_keys(client, statement))
        return false;
    if (!(command->flags & COMMAND_MAY_WRITE))
        return !reply_rule(&client->writer, statement);
    return client->sample_key && !budget_is_held(&client->writer, statement) &&
           admit(run, client, statement, is_brief);
}

bool run_take(struct run *run, const struct client *client, const struct statement *statement) {
    struct span request = statement->request.bytes;
    bool is_brief = statement_replies_briefly(statement);
    if (run->bytes.len + request.len > LONGEST_RUN_BYTES || (run->ticket_count > 0 && !is_brief) ||
        !may_join(run, client, statement, is_brief))
        return false;
    if (run->count++ == 0)
        run->bytes.data = request.data;
    run->bytes.len += request.len;
    run->flags |= statement->command->flags;
    run->may_reply_long |= !is_brief;
    run->last = statement->command;
    return true;
}

static void keep_tickets(const struct run *run, struct request *request) {
    const struct run_ticket *issued = client_of(&request->call)->worker->run_tickets;
    struct block *kept = request->tickets = block_new(run->ticket_count * sizeof *issued);
    struct run_ticket *tickets = memcpy(kept->data, issued, kept->capacity);
    for (size_t i = 0; i < run->ticket_count; i++)
        tickets[i].ticket.key.data =
            request->call.request.bytes.data + (tickets[i].ticket.key.data - run->bytes.data);
}

static void settle_tickets(struct request *request, enum outcome outcome, struct span replies) {
    const size_t lead = 4;
    const struct writer *writer = &client_of(&request->call)->writer;
    struct run_ticket *tickets = (struct run_ticket *)(void *)request->tickets->data;
    size_t count = request->tickets->capacity / sizeof *tickets;
    struct slice reply = {0};
    for (size_t i = 0, taken = 0; i < count; i++) {
        if (i + lead < count) {
            const struct ticket *later = &tickets[i + lead].ticket;
            ledger_prefetch(&later->claim);
            __builtin_prefetch(&later->rule->action);
            __builtin_prefetch(&later->rule->warn_at);
        }
        for (; taken <= tickets[i].place; taken++)
            reply.bytes = reply_take(&replies);
        budget_settle(writer, &tickets[i].ticket, outcome, &reply, NULL);
    }
    block_release(request->tickets);
}

static void run_answered(struct call *call, enum outcome outcome, struct slice replies) {
    struct request *request = CONTAINER_OF(call, struct request, call);
    struct client *client = client_of(call);
    client->sent_bytes -= call->request.bytes.len;
    client->pending -= call->replies - 1;
    client->written_nodes |= (uint64_t)(call->flags & CALL_WRITES) << call->node % 64;
    if (outcome == OUTCOME_REPLY && traffic_is_notable(request, replies.bytes))
        traffic_note_call(request, replies.bytes);
    if (request->tickets)
        settle_tickets(request, outcome, replies.bytes);
    if (outcome == OUTCOME_REPLY)
        request_answer(request, replies);
    else
        request_fail(request, outcome == OUTCOME_NO_ROOM && call->replies > 1 ? OUTCOME_UNAVAILABLE
                                                                              : outcome);
}

void run_send(const struct run *run, struct client *client) {
    struct request *request = request_new(client);
    request->call.done = run_answered;
    request->call.replies = request->answers = run->count;
    request->call.slot = NO_SLOT;
    request->call.flags = CALL_IS_PLAIN | (run->ticket_count == 0 ? CALL_IN_PIECES : 0) |
                          (run->flags & COMMAND_MAY_WRITE ? CALL_WRITES : 0);
    client->pending += run->count - 1;
    client->sent_bytes += run->bytes.len;
    client->waiting_since = 0;
    atomic_store_explicit(&client->card.command, run->last->name, memory_order_relaxed);
    call_send(&client->caller, &request->call, slice_borrow(run->bytes));
    request->tickets = NULL;
    if (run->ticket_count > 0)
        keep_tickets(run, request);
}
