/* Commands that wait inside Redis, each on a connection of its client's own. */
#include "split.h"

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
 * itself, which changes nothing, and the real move follows without blocking.
 *
 * A key that may be split is tried by an errand, and then waited for as a plain one. Redis wakes
 * nobody for a head that RENAME or COPY brings, so that wait ends now and then. */
enum { SLICE_MS = 1000, EARLY_MS = 20 };

static void try_move(struct job *job);
static void try_errand(struct job *job);

static bool is_move(const struct statement *statement) {
    return statement->command->flags & COMMAND_GROWS;
}

static size_t time_position(const struct statement *statement) {
    struct key_list keys = statement_keys(statement);
    return key_position(&keys, 0) > 1 ? 1 : statement->argc - 1;
}

/* Redis has the last word on a time that looks wrong. */
static bool has_wait(const struct statement *statement, int64_t wait) {
    double seconds = 0;
    return wait > 0 ||
           (span_to_double(statement->argv[time_position(statement)], &seconds) && seconds == 0);
}

static void source_is_ready(struct batch *batch) {
    struct job *job = job_resume(batch);
    if (!job)
        return;
    struct span reply = batch_reply(batch, 0);
    /* A nil that comes early is from CLIENT UNBLOCK. */
    bool goes_on = reply_is_nil(reply)
                       ? job->slice_end && client_now(job->client) >= job->slice_end - EARLY_MS
                       : (is_move(job->statement) && span_starts(reply, "$")) ||
                             (job->is_split && span_starts(reply, "-WRONGTYPE"));
    if (!goes_on) {
        job_relay(batch);
    } else if (job->dismissed) {
        job_fail(job, OUTCOME_UNAVAILABLE);
    } else {
        job_unblock(job);
        batch_clear(batch);
        (job->is_split ? try_errand : try_move)(job);
    }
}

static void wait_for_source(struct job *job) {
    const struct statement *statement = job->statement;
    struct key_list keys = statement_keys(statement);
    struct span source = statement->argv[key_position(&keys, 0)];
    size_t time_at = time_position(statement);
    struct span seconds = statement->argv[time_at];
    struct text request = {0};
    char rest[32];
    int64_t now = client_now(job->client);
    int64_t wait = job->deadline ? max_i64(job->deadline - now, 1) : WAITS_FOREVER;
    job->slice_end = job->is_split && (!wait || wait > SLICE_MS) ? now + SLICE_MS : 0;
    wait = job->slice_end ? SLICE_MS : wait;
    if (wait) {
        (void)snprintf(rest, sizeof rest, "%.4f", (double)wait / 1000 + 0.0005);
        seconds = span_of(rest);
    }
    if (is_move(statement)) {
        WRITE_COMMAND(&request, SPAN("BLMOVE"), source, source, SPAN("LEFT"), SPAN("LEFT"),
                      seconds);
    } else {
        write_header(&request, '*', (int64_t)statement->argc);
        for (size_t i = 0; i < statement->argc; i++)
            write_bulk(&request, i == time_at ? seconds : statement->argv[i]);
    }
    job_block(
        job, (struct call){.slot = key_slot(source), .flags = is_move(statement) ? 0 : CALL_WRITES},
        wait, text_slice(&request), source_is_ready);
    text_release(&request);
}

struct attempt {
    enum outcome outcome;
    struct text reply;
};

static void note_attempt(void *context, void *tag, const struct split_reply *reply) {
    struct split_turn *turn = context;
    struct attempt *attempt = turn->work;
    (void)tag;
    split_account(turn->client, reply);
    attempt->outcome = reply->outcome;
    split_reply_write(reply, &attempt->reply);
}

static void errand_was_tried(void *turn) {
    struct job *job = ((struct split_turn *)turn)->client->job;
    struct attempt *attempt = split_turn_end(turn);
    if (attempt->outcome == OUTCOME_REPLY && reply_is_nil(text_slice(&attempt->reply).bytes))
        wait_for_source(job);
    else
        job_conclude(job, attempt->outcome, text_slice(&attempt->reply));
    text_release(&attempt->reply);
    free(attempt);
}

static void try_errand(struct job *job) {
    static const struct errand_hooks hooks = {note_attempt, errand_was_tried, SPLIT_HOOKS};
    struct errand *errand =
        split_turn_new(job->client, &hooks, mem_zalloc(sizeof(struct attempt)))->errand;
    errand_add(errand, job->statement, SPLIT_PLANNED, NULL);
    errand_start(errand);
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
    job->stand_in =
        statement_make(job->client->worker->router->topology.commands, has_sides ? 5 : 3, move);
    job->deadline = wait > 0 ? client_now(job->client) + wait : 0;
    if (has_wait(statement, wait))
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

/* NULL if the request is held. */
static struct job *start_job(struct client *client, const struct statement *statement) {
    if (!client_is_drained(client) || !client_use_own_links(client))
        return NULL;
    /* A client that has left must not take an element with it. */
    if (client->input_ended) {
        client_end(client);
        return NULL;
    }
    note_write(client, statement);
    if (statement->command->flags & COMMAND_MAY_WRITE)
        client->written_nodes = UINT64_MAX;
    return job_start(client, statement);
}

enum progress handle_split_blocking(struct client *client, const struct statement *statement) {
    struct job *job = start_job(client, statement);
    int64_t wait = statement_wait(statement);
    if (!job)
        return PROGRESS_HELD;
    job->is_split = true;
    job->deadline = wait > 0 ? client_now(client) + wait : 0;
    /* A pop that meets a head fails harmlessly. */
    if (is_move(statement) || !has_wait(statement, wait) ||
        splitter_has_seen(client->worker->splitter, statement))
        try_errand(job);
    else
        wait_for_source(job);
    return PROGRESS_TAKEN;
}

enum progress handle_blocking(struct client *client, const struct statement *statement) {
    int64_t wait = statement_wait(statement);
    struct route route = route_of(client, statement);
    if (wait <= NEVER_WAITS || route.slot == MANY_SLOTS)
        return forward(client, statement);
    struct job *job = start_job(client, statement);
    if (!job)
        return PROGRESS_HELD;
    if (moves_under_a_budget(client, statement))
        start_move(job, wait);
    else
        job_block(job, (struct call){.slot = route.slot, .flags = route.flags}, wait,
                  statement->request, unblocked);
    return PROGRESS_TAKEN;
}
