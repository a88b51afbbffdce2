/* Who a client is: AUTH, HELLO, SELECT, RESET and QUIT.
 *
 * A pooled connection stays logged in after its password has changed, so it proves nothing. These
 * commands run instead on the login link, right after a RESET, as on a new connection. */
#include "handlers.h"

/* More would make Redis close a connection that is not logged in. */
enum { MOST_LOGIN_ARGUMENTS = 10, LONGEST_LOGIN_ARGUMENT = 16 * 1024 };

struct hello {
    const struct span *login; /* the user, then the password */
    const struct span *name;
};

static struct hello read_hello(const struct statement *statement) {
    struct hello hello = {0};
    for (size_t i = 2; i + 1 < statement->argc; i += 2) {
        if (span_is(statement->argv[i], "auth") && i + 2 < statement->argc)
            hello.login = &statement->argv[++i];
        else if (span_is(statement->argv[i], "setname"))
            hello.name = &statement->argv[i + 1];
    }
    return hello;
}

static bool carries_password(const struct statement *statement) {
    enum handling handling = statement->command->handling;
    return handling == HANDLE_AUTH || (handling == HANDLE_HELLO && read_hello(statement).login);
}

static void deny_stranger(struct client *client) {
    client_refuse(client, "DENIED keycap is running in protected mode: its backend needs no "
                          "password, so it serves local clients only. Set a password in Redis, or "
                          "set protected_mode: false in keycap's configuration.");
    client_end(client);
}

static void checked(struct call *call, enum outcome outcome, struct slice replies) {
    struct client *client = client_of(call);
    account_free(call, sizeof *call);
    if (outcome == OUTCOME_REPLY && !take_login_preamble(&replies.bytes, 1))
        outcome = OUTCOME_LOGGED_OUT;
    client_question_answered(client, outcome);
    if (outcome != OUTCOME_REPLY)
        return;
    client->login_refused = span_starts(replies.bytes, "-NOAUTH");
    if (!client->vetted && !client->login_refused) {
        deny_stranger(client);
        return;
    }
    client->vetted = true;
    client->logged_in = !client->login_refused;
}

static void relay_after_preamble(struct batch *batch) {
    struct job *job = job_resume(batch);
    if (!job)
        return;
    struct span replies = batch_reply(batch, 0);
    struct text out = {0};
    if (!take_login_preamble(&replies, job->preamble)) {
        job_fail(job, OUTCOME_LOGGED_OUT);
        return;
    }
    replies = reply_take(&replies);
    if (job->statement->command->handling == HANDLE_MULTI && !reply_is_error(replies))
        replies = SPAN("-NOPERM this user's right to run MULTI has just changed; try again\r\n");
    identity_finish(job->client, job->statement, replies, &out);
    job_answer_text(job, &out);
}

enum progress run_on_login_link(struct client *client, const struct statement *statement,
                                bool as_itself) {
    struct text request = {0};
    if (!client_is_drained(client))
        return PROGRESS_HELD;
    struct job *job = job_start(client, statement);
    struct call shape = {.slot = NO_SLOT};
    job->preamble = login_request_write(
        &(struct login_request){as_itself ? client->caller.pool : NULL, statement->request.bytes, 1,
                                carries_password(statement)},
        &shape, &request);
    job_send(job, shape, text_slice(&request), relay_after_preamble);
    text_release(&request);
    return PROGRESS_TAKEN;
}

/* Asks whether a new connection would be logged in without a password. `statement` may be NULL. */
enum progress login_check(struct client *client, const struct statement *statement) {
    struct text request = {0};
    if (client->login_refused && statement) {
        bool is_valid =
            statement->command != &command_unknown && statement->command != &command_misused;
        enum progress progress =
            is_valid ? client_answer(client, SPAN("-NOAUTH Authentication required.\r\n"))
                     : run_on_login_link(client, statement, false);
        client->login_refused = progress == PROGRESS_HELD;
        return progress;
    }
    struct call *call = account_alloc(sizeof *call);
    uint16_t slot = statement ? route_of(client, statement).slot : NO_SLOT;
    *call = (struct call){.done = checked, .slot = slot < SLOTS ? slot : NO_SLOT};
    login_request_write(
        &(struct login_request){.commands = SPAN("*1\r\n$4\r\nPING\r\n"), .count = 1}, call,
        &request);
    client->busy = true;
    call_send(&client->caller, call, text_slice(&request));
    text_release(&request);
    return PROGRESS_HELD;
}

static void log_in(struct client *client, struct identity *identity, struct span user,
                   struct span password) {
    identity->login = (struct login){user, password};
    card_set_text(&client->card, CARD_USER, user);
}

void identity_finish(struct client *client, const struct statement *statement, struct span reply,
                     struct text *out) {
    const struct span *argv = statement->argv;
    enum handling handling = statement->command->handling;
    struct identity identity = client->caller.pool->identity;
    int64_t number = 0;
    if (reply_is_error(reply) || handling < HANDLE_AUTH || handling > HANDLE_SELECT) {
        text_append(out, reply);
        return;
    }
    if (handling == HANDLE_AUTH) {
        log_in(client, &identity, statement->argc > 2 ? argv[1] : SPAN("default"),
               argv[statement->argc - 1]);
    } else if (handling == HANDLE_SELECT && span_to_integer(argv[1], &number)) {
        identity.db = (int)number;
    } else if (handling == HANDLE_HELLO) {
        struct hello hello = read_hello(statement);
        identity.protocol = reply.data[0] == '%' ? 3 : 2;
        if (hello.login)
            log_in(client, &identity, hello.login[0], hello.login[1]);
        if (hello.name)
            card_set_text(&client->card, CARD_NAME, *hello.name);
    }
    client->logged_in = true;
    client->login_refused = false;
    client_set_identity(client, &identity);
    write_with_number(out, reply, "id", client->card.id);
}

static void own_links_answered(struct batch *batch) {
    struct job *job = job_resume(batch);
    struct text out = {0};
    if (!job)
        return;
    /* Links that disagree would serve the client as two different users. */
    for (size_t i = 1; i < batch->count; i++) {
        if (reply_is_error(batch_reply(batch, i)) != reply_is_error(batch_reply(batch, 0))) {
            job_fail(job, OUTCOME_LOGGED_OUT);
            return;
        }
    }
    identity_finish(job->client, job->statement, batch_reply(batch, 0), &out);
    job_answer_text(job, &out);
}

bool job_send_on_own_links(struct job *job, struct slice request, void (*done)(struct batch *)) {
    const struct caller *caller = &job->client->caller;
    for (size_t node = 0; node < caller->own.count; node++) {
        struct call shape = {.node = (uint16_t)node, .flags = CALL_TO_NODE | CALL_NO_RETRY};
        if (caller_has_link(caller, shape.node))
            job_send(job, shape, request, done);
    }
    return job->batch.count > 0;
}

static bool fits_login_link(const struct statement *statement) {
    for (size_t i = 0; i < statement->argc; i++) {
        if (statement->argv[i].len > LONGEST_LOGIN_ARGUMENT)
            return false;
    }
    return statement->argc <= MOST_LOGIN_ARGUMENTS;
}

enum progress handle_identity(struct client *client, const struct statement *statement) {
    if (!client_is_drained(client))
        return PROGRESS_HELD;
    if (!fits_login_link(statement))
        return client_refuse(client, "ERR too many or too long arguments for '%s'",
                             statement->command->name);
    if (!card_has_room(statement))
        return client_overloaded(client, "limits.memory");
    if (client_has_link_state(client)) {
        struct job *job = job_start(client, statement);
        if (!job_send_on_own_links(job, statement->request, own_links_answered))
            job_fail(job, OUTCOME_LOGGED_OUT);
        return PROGRESS_TAKEN;
    }
    caller_use_shared_links(&client->caller);
    /* A new login must work even if the old one no longer does. */
    return run_on_login_link(client, statement, client->logged_in && !carries_password(statement));
}

enum progress handle_reset(struct client *client, const struct statement *statement) {
    (void)statement;
    if (!transaction_catch_up(client) || !client_is_drained(client))
        return PROGRESS_HELD;
    client->watch = (struct watch){0};
    transaction_end(client);
    tracking_stop(client);
    subscriptions_forget(client);
    client->caller.spoiled = true;
    caller_use_shared_links(&client->caller);
    client->pinned = client->waits = client->logged_in = client->login_refused = false;
    client->covered_primaries = 0;
    client->reply_mode = REPLY_ON;
    card_set_text(&client->card, CARD_NAME, SPAN(""));
    card_set_text(&client->card, CARD_USER, SPAN(""));
    client_set_identity(client, &(struct identity){.protocol = 2});
    return client_answer(client, SPAN("+RESET\r\n"));
}

enum progress handle_quit(struct client *client, const struct statement *statement) {
    (void)statement;
    if (!transaction_catch_up(client))
        return PROGRESS_HELD;
    struct request *request = request_new(client);
    request->flags |= REQUEST_LAST;
    request_answer(request, slice_borrow(SPAN("+OK\r\n")));
    client_end(client);
    return PROGRESS_TAKEN;
}
