/* Requests that take several steps, and questions that come before a request. */
#ifndef KEYCAP_SERVER_JOB_H
#define KEYCAP_SERVER_JOB_H

#include "request.h"

/* A request that takes several steps, during which its client does nothing else. */
struct job {
    struct client *client;
    struct request *request;
    struct statement *statement;
    struct statement *stand_in; /* what is sent in its place; may be NULL */
    struct batch batch;
    /* If set, it gets the answer instead of the client, once. */
    void (*revise)(struct job *job, struct slice reply);
    int64_t deadline;
    int64_t slice_end; /* of a wait that keycap has cut short; otherwise 0 */
    uint32_t preamble;
    uint32_t tries;              /* of RANDOMKEY */
    enum value_type wanted_type; /* by SCAN */
    bool blocks;
    bool is_split;
    bool dismissed; /* its client is leaving */
    bool redirects; /* CLIENT TRACKING names a client that exists */
};

/* job.c. The client must be drained. */
struct job *job_start(struct client *client, const struct statement *statement);
void job_answer(struct job *job, struct slice reply);
void job_answer_text(struct job *job, struct text *reply);
/* Requests that were pipelined behind a failed SELECT, MULTI or the like must not run without it.
 */
void end_after_failed_state(struct request *request, const struct statement *statement);
void job_fail(struct job *job, enum outcome outcome);
/* For `done` callbacks whose context is the job. */
void job_conclude(void *job, enum outcome outcome, struct slice reply);
void job_send(struct job *job, struct call shape, struct slice request,
              void (*done)(struct batch *batch));
/* The job, or NULL if one of its calls failed, which has ended it. */
struct job *job_resume(struct batch *batch);
/* A `done` callback that answers with the first reply. */
void job_relay(struct batch *batch);
/* Returns the answer if it is known. Otherwise the client is busy until it is. */
enum answer client_right(struct client *client, enum right right, struct span key);
void client_ask_right(struct client *client, enum right right, struct span key);
void client_question_answered(void *context, enum outcome outcome);

#endif
