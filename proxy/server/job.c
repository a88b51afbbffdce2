/* Requests that take several steps, and questions that must be answered before a request. */
#include "handlers.h"
#include "traffic.h"

struct job *job_start(struct client *client, const struct statement *statement) {
    assert(!client->busy);
    struct job *job = account_alloc(sizeof *job);
    *job = (struct job){.client = client,
                        .request = request_new_lasting(client),
                        .statement = statement_keep(statement)};
    client->job = job;
    client->busy = true;
    return job;
}

/* Returns its request, which is still to be answered. */
static struct request *job_end(struct job *job) {
    struct client *client = job->client;
    struct request *request = job->request;
    if (job->blocks)
        job_unblock(job);
    batch_clear(&job->batch);
    statement_free(job->statement);
    statement_free(job->stand_in);
    account_free(job, sizeof *job);
    client->job = NULL;
    client->busy = false;
    client_wake(client);
    return request;
}

void job_answer(struct job *job, struct slice reply) {
    struct slice kept = slice_keep(reply);
    void (*revise)(struct job *, struct slice) = job->revise;
    job->revise = NULL;
    if (revise) {
        revise(job, kept);
    } else {
        traffic_note_statement(job->request, job->statement, kept.bytes);
        request_answer(job_end(job), kept);
    }
    slice_release(&kept);
}

void job_answer_text(struct job *job, struct text *reply) {
    job_answer(job, text_slice(reply));
    text_release(reply);
}

void end_after_failed_state(struct request *request, const struct statement *statement) {
    enum handling handling = statement->command->handling;
    if ((handling >= HANDLE_AUTH && handling <= HANDLE_SELECT) || handling == HANDLE_TRACKING ||
        handling == HANDLE_MULTI || handling == HANDLE_WATCH || handling == HANDLE_RESET) {
        request->flags |= REQUEST_LAST;
        client_end(client_of(&request->call));
    }
}

void job_fail(struct job *job, enum outcome outcome) {
    struct client *client = job->client;
    if (job->dismissed)
        outcome = OUTCOME_LOGGED_OUT;
    else if (!input_is_spent(client))
        end_after_failed_state(job->request, job->statement);
    request_fail(job_end(job), outcome);
}

void job_conclude(void *job, enum outcome outcome, struct slice reply) {
    if (outcome == OUTCOME_REPLY)
        job_answer(job, reply);
    else
        job_fail(job, outcome);
}

void job_send(struct job *job, struct call shape, struct slice request,
              void (*done)(struct batch *batch)) {
    job->batch.done = done;
    batch_send(&job->batch, &job->client->caller, shape, request);
}

struct job *job_resume(struct batch *batch) {
    struct job *job = CONTAINER_OF(batch, struct job, batch);
    if (batch->worst == OUTCOME_REPLY)
        return job;
    job_fail(job, batch->worst);
    return NULL;
}

void job_relay(struct batch *batch) {
    struct job *job = job_resume(batch);
    if (job)
        job_answer(job, batch->parts[0]->reply);
}

void client_question_answered(void *context, enum outcome outcome) {
    struct client *client = context;
    client->busy = false;
    client->failure = (uint8_t)outcome;
    client_wake(client);
}

void client_ask_right(struct client *client, enum right right, struct span key) {
    client->busy = client->has_asked = true;
    rights_ask(&client->caller, right, key, client_question_answered, client);
}

enum answer client_right(struct client *client, enum right right, struct span key) {
    enum answer answer = pool_right(client->caller.pool, right);
    if (answer == ANSWER_UNKNOWN)
        client_ask_right(client, right, key);
    return answer;
}
