/* Commands that wait inside Redis, each on a connection of its client's own. */
#include "handlers.h"

#include <stdio.h>

#define UNBLOCK_SENT (UINT64_C(1) << 63)

void job_block(struct job *job, struct call shape, int64_t wait, struct slice request,
               void (*done)(struct batch *batch)) {
    struct client *client = job->client;
    client->caller.patience = wait == WAITS_FOREVER ? INT64_MAX / 2 : wait;
    job->blocks = true;
    job->request->sample.started_us = 0;
    card_set(&client->card, CARD_BLOCKED, 1);
    shape.flags |= CALL_BLOCKS;
    job_send(job, shape, request, done);
    client_wake(client);
}

void job_unblock(struct job *job) {
    struct client *client = job->client;
    job->blocks = false;
    card_set(&client->card, CARD_BLOCKED, 0);
    /* A CLIENT UNBLOCK that is still on its way must not find the next user of the link. */
    client->caller.spoiled |= atomic_exchange(&client->caller.blocked_on, 0) >= UNBLOCK_SENT;
}

uint64_t blocked_link_to_free(struct client *client) {
    return atomic_fetch_or(&client->caller.blocked_on, UNBLOCK_SENT) & ~UNBLOCK_SENT;
}

/* A blocked move cannot be checked when it is sent. So the wait is a move from the source to
 * itself, which changes nothing, and the real move follows without blocking. */
static void try_move(struct job *job);

static void source_is_ready(struct batch *batch) {
    struct job *job = job_resume(batch);
    if (!job)
        return;
    if (!span_starts(batch_reply(batch, 0), "$") || reply_is_nil(batch_reply(batch, 0))) {
        job_relay(batch);
        return;
    }
    if (job->dismissed) {
        job_fail(job, OUTCOME_UNAVAILABLE);
        return;
    }
    job_unblock(job);
    batch_clear(batch);
    try_move(job);
}

static void wait_for_source(struct job *job) {
    const struct statement *statement = job->statement;
    struct span source = statement->argv[1];
    struct span seconds = statement->argv[statement->argc - 1];
    struct text request = {0};
    char rest[32];
    int64_t wait = WAITS_FOREVER;
    if (job->deadline) {
        wait = max_i64(job->deadline - client_now(job->client), 1);
        (void)snprintf(rest, sizeof rest, "%.4f", (double)wait / 1000 + 0.0005);
        seconds = span_of(rest);
    }
    WRITE_COMMAND(&request, SPAN("BLMOVE"), source, source, SPAN("LEFT"), SPAN("LEFT"), seconds);
    job_block(job, (struct call){.slot = key_slot(source)}, wait, text_slice(&request),
              source_is_ready);
    text_release(&request);
}

static void move_was_tried(void *context, enum outcome outcome, struct slice reply) {
    struct job *job = context;
    if (outcome == OUTCOME_REPLY && reply_is_nil(reply.bytes))
        wait_for_source(job);
    else
        job_conclude(job, outcome, reply);
}

static void try_move(struct job *job) {
    struct client *client = job->client;
    measure_start(&client->writer, &(struct measure_request){.statements = &job->stand_in,
                                                             .count = 1,
                                                             .use_own_links = !client->watch.active,
                                                             .done = move_was_tried,
                                                             .context = job});
}

static void start_move(struct job *job, int64_t wait) {
    const struct statement *statement = job->statement;
    const struct span *argv = statement->argv;
    bool has_sides = statement->argc > 4;
    struct span move[] = {has_sides ? SPAN("LMOVE") : SPAN("RPOPLPUSH"), argv[1], argv[2],
                          argv[has_sides ? 3 : 0], argv[has_sides ? 4 : 0]};
    double seconds = 0;
    job->stand_in =
        statement_make(job->client->worker->router->topology.commands, has_sides ? 5 : 3, move);
    job->deadline = wait > 0 ? client_now(job->client) + wait : 0;
    /* Redis has the last word on a time that looks wrong. */
    if (wait > 0 || (span_to_double(argv[statement->argc - 1], &seconds) && seconds == 0))
        try_move(job);
    else
        wait_for_source(job);
}

static bool moves_under_a_budget(const struct client *client, const struct statement *statement) {
    struct change change;
    if (!(statement->command->flags & COMMAND_GROWS) || !statement->command->effect)
        return false;
    statement_change(statement, 0, &change);
    return change.kind == CHANGE_MOVE && !span_equals(*change.key, change.sources[0]) &&
           budget_is_enforced(&client->writer, *change.key);
}

static void unblocked(struct batch *batch) {
    struct job *job = CONTAINER_OF(batch, struct job, batch);
    if (batch->worst == OUTCOME_REPLY && job->statement->command->flags & COMMAND_GROWS)
        budget_note_growth(&job->client->writer, job->statement);
    struct span reply = batch_reply(batch, 0);
    struct text refusal = {0};
    if (batch->worst == OUTCOME_REPLY &&
        reply_is_refused(&job->client->writer, job->statement, reply, reply.len, &refusal))
        job_answer_text(job, &refusal);
    else
        job_relay(batch);
}

enum progress handle_blocking(struct client *client, const struct statement *statement) {
    int64_t wait = statement_wait(statement);
    struct route route = route_of(client, statement);
    if (wait <= NEVER_WAITS || route.slot == MANY_SLOTS)
        return forward(client, statement);
    if (!client_is_drained(client) || !client_use_own_links(client))
        return PROGRESS_HELD;
    /* A client that has left must not take an element with it. */
    if (client->input_ended) {
        client_end(client);
        return PROGRESS_HELD;
    }
    struct job *job = job_start(client, statement);
    note_write(client, statement);
    if (route.flags & CALL_WRITES)
        client->written_nodes = UINT64_MAX;
    if (moves_under_a_budget(client, statement))
        start_move(job, wait);
    else
        job_block(job, (struct call){.slot = route.slot, .flags = route.flags}, wait,
                  statement->request, unblocked);
    return PROGRESS_TAKEN;
}
