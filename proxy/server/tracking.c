/* Client-side caching. A tracking client keeps a connection of its own to every primary.
 *
 * REDIRECT names one of keycap's clients, which Redis does not know. So Redis redirects to a second
 * connection of the tracking client's, and keycap passes on what arrives there. */
#include "handlers.h"

struct invalidations {
    struct caller caller;
    struct client *client;
};

static void deliver_invalidation(struct client *client, struct span message) {
    struct span items;
    struct text out = {0};
    if (client_protocol(client) == 3) {
        client_push(client, slice_borrow(message));
    } else if (client_is_subscribed(client)) {
        reply_open(message, &items);
        struct span keys = reply_last(items);
        write_header(&out, '*', 3);
        write_word(&out, "message");
        write_word(&out, "__redis__:invalidate");
        text_append(&out, reply_is_nil(keys) ? SPAN("$-1\r\n") : keys);
        client_push(client, text_slice(&out));
        text_release(&out);
    }
}

static enum heard hear_invalidation(struct caller *caller, uint16_t node, struct call *oldest,
                                    struct slice message) {
    (void)node;
    (void)oldest;
    struct client *client = CONTAINER_OF(caller, struct invalidations, caller)->client;
    struct server *server = client->worker->server;
    if (message.bytes.data[0] != '>')
        return HEARD_REPLY;
    pthread_mutex_lock(&server->registry_lock);
    const struct card *target = registry_find(server, client->card.redirect);
    if (target)
        registry_send(target, deliver_invalidation, message.bytes);
    pthread_mutex_unlock(&server->registry_lock);
    if (!target && client->card.redirect > 0 && client_protocol(client) == 3) {
        struct text broken = {0};
        write_header(&broken, '>', 2);
        write_word(&broken, "tracking-redir-broken");
        write_header(&broken, ':', client->card.redirect);
        client_push(client, text_slice(&broken));
        text_release(&broken);
    }
    return HEARD_OTHER;
}

static void lost_invalidations(struct caller *caller) {
    client_end(CONTAINER_OF(caller, struct invalidations, caller)->client);
}

static void open_invalidations(struct client *client) {
    static const struct caller_hooks hooks = {.hear = hear_invalidation,
                                              .lost_link = lost_invalidations};
    struct identity identity = {client->caller.pool->identity.login, .protocol = 3};
    struct invalidations *invalidations = account_alloc(sizeof *invalidations);
    invalidations->client = client;
    client->invalidations = &invalidations->caller;
    caller_init(client->invalidations, pool_get(client->worker->router, &identity), &hooks);
    caller_use_own_links(client->invalidations);
    client->invalidations->listening = true;
}

void tracking_stop(struct client *client) {
    client->card.redirect = NOT_TRACKING;
    client->caching = CACHING_UNSET;
    if (!client->invalidations)
        return;
    caller_destroy(client->invalidations);
    account_free(client->invalidations, sizeof(struct invalidations));
    client->invalidations = NULL;
}

uint32_t write_caching(const struct client *client, struct text *out) {
    if (client->caching == CACHING_UNSET)
        return 0;
    WRITE_COMMAND(out, SPAN("CLIENT"), SPAN("CACHING"),
                  client->caching == CACHING_YES ? SPAN("yes") : SPAN("no"));
    return 1;
}

/* The position of REDIRECT's value, or 0. */
static size_t find_redirect(const struct statement *statement, int64_t *id) {
    for (size_t i = 3; i + 1 < statement->argc; i++) {
        if (span_is(statement->argv[i], "prefix"))
            i++;
        else if (span_is(statement->argv[i], "redirect"))
            return span_to_integer(statement->argv[i + 1], id) ? i + 1 : 0;
    }
    return 0;
}

static void switched(struct batch *batch) {
    struct job *job = CONTAINER_OF(batch, struct job, batch);
    struct client *client = job->client;
    struct text out = {0};
    int64_t id = 0;
    client->caller.spoiled = true;
    if (batch->worst != OUTCOME_REPLY) {
        job_fail(job, OUTCOME_LOGGED_OUT);
        return;
    }
    merge_replies(batch, MERGE_FIRST, &out);
    bool done = !reply_is_error(text_slice(&out).bytes);
    if (done && span_is(job->statement->argv[2], "on")) {
        find_redirect(job->statement, &id);
        client->card.redirect = id;
        client->covered_primaries = worker_primaries(client->worker);
    } else if (done || client->card.redirect == NOT_TRACKING) {
        tracking_stop(client);
    }
    job_answer_text(job, &out);
}

static void send_switch(struct batch *batch) {
    struct job *job = job_resume(batch);
    if (!job)
        return;
    const struct statement *statement = job->statement;
    const struct client *client = job->client;
    const struct topology *topology = &client->worker->router->topology;
    int64_t id = 0;
    size_t redirect = find_redirect(statement, &id);
    batch_clear(batch);
    for (size_t i = 0; i < topology->primary_count; i++) {
        uint16_t node = topology->primaries[i];
        struct text request = {0};
        write_header(&request, '*', (int64_t)statement->argc);
        for (size_t at = 0; at < statement->argc; at++) {
            /* Redis words the error for a client that does not exist. */
            if (redirect && at == redirect)
                write_number(&request,
                             job->redirects ? caller_link_id(client->invalidations, node) : -1);
            else
                write_bulk(&request, statement->argv[at]);
        }
        job_send(job, (struct call){.node = node, .flags = CALL_TO_NODE}, text_slice(&request),
                 switched);
        text_release(&request);
    }
}

static bool client_exists(struct server *server, int64_t id) {
    pthread_mutex_lock(&server->registry_lock);
    bool exists = registry_find(server, id);
    pthread_mutex_unlock(&server->registry_lock);
    return exists;
}

static void switch_tracking(struct job *job) {
    struct client *client = job->client;
    const struct topology *topology = &client->worker->router->topology;
    int64_t id = 0;
    client->caller.listening = true;
    job->redirects =
        find_redirect(job->statement, &id) && client_exists(client->worker->server, id);
    if (!job->redirects) {
        send_switch(&job->batch);
        return;
    }
    if (!client->invalidations)
        open_invalidations(client);
    job->batch.done = send_switch;
    for (size_t i = 0; i < topology->primary_count; i++)
        batch_send(&job->batch, client->invalidations,
                   (struct call){.node = topology->primaries[i], .flags = CALL_TO_NODE},
                   slice_borrow(SPAN("*1\r\n$5\r\nHELLO\r\n")));
}

void tracking_finish(const struct client *client, struct span reply, struct text *out) {
    if (span_starts(reply, ":"))
        write_header(out, ':', client->card.redirect);
    else
        write_with_number(out, reply, "redirect", client->card.redirect);
}

static void inquiry_answered(struct batch *batch) {
    struct job *job = job_resume(batch);
    struct text out = {0};
    if (!job)
        return;
    struct client *client = job->client;
    struct span replies = batch_reply(batch, 0);
    struct span reply = reply_take(&replies);
    tracking_finish(client, reply, &out);
    if (span_starts(reply, "+"))
        client->caching = span_is(job->statement->argv[2], "yes") ? CACHING_YES : CACHING_NO;
    job_answer_text(job, &out);
}

enum progress handle_tracking(struct client *client, const struct statement *statement) {
    bool switches = command_is(statement->command, "client|tracking");
    struct text request = {0};
    if (!client_is_drained(client) || (switches && !client_use_own_links(client)))
        return PROGRESS_HELD;
    struct job *job = job_start(client, statement);
    if (switches) {
        switch_tracking(job);
        return PROGRESS_TAKEN;
    }
    /* CLIENT CACHING is sent again with the command that it is for, wherever that goes. Here a
     * command of another family follows, to use it up. */
    text_append(&request, statement->request.bytes);
    WRITE_COMMAND(&request, SPAN("HELLO"));
    job_send(job, (struct call){.slot = NO_SLOT, .replies = 2}, text_slice(&request),
             inquiry_answered);
    text_release(&request);
    return PROGRESS_TAKEN;
}
