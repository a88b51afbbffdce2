/* Commands whose replies keycap makes or mends. Redis still sees each, or a harmless stand-in, so
 * that its ACLs and its syntax errors apply. The same code serves inside a transaction. */
#include "split.h"

bool is_local(const struct client *client, const struct statement *statement) {
    switch (statement->command->handling) {
    case HANDLE_CLUSTER_VIEW:
    case HANDLE_CLUSTER_MODE:
        return router_is_cluster(client->worker->router);
    case HANDLE_CHANNEL_LIST:
    case HANDLE_INFO:
    case HANDLE_CLIENT:
    case HANDLE_AUTH:
    case HANDLE_HELLO:
    case HANDLE_SELECT:
    case HANDLE_SUBSCRIPTION:
    case HANDLE_TRACKING:
        return true;
    default:
        return lists_keys(statement) && splitter_is_needed(client->worker->splitter);
    }
}

struct statement *local_stand_in(const struct client *client, const struct statement *statement) {
    const struct command_table *commands = client->worker->router->topology.commands;
    enum handling handling = statement->command->handling;
    if (lists_keys(statement))
        return keyspace_stand_in(client, statement);
    if (handling == HANDLE_CLIENT)
        return client_command_stand_in(client, statement);
    if (handling == HANDLE_CLUSTER_MODE ||
        (handling == HANDLE_CLUSTER_VIEW && !cluster_view_is_served(statement)))
        return statement_make(commands, 1, &SPAN("PING"));
    return NULL;
}

static void hide_presence_channel(struct span reply, struct text *out) {
    struct span items;
    struct text kept = {0};
    int64_t count = reply_open(reply, &items);
    while (items.len > 0) {
        struct span item = reply_take(&items);
        if (span_equals(reply_text(item), SPAN(PRESENCE_CHANNEL)))
            count--;
        else
            text_append(&kept, item);
    }
    write_header(out, reply.data[0], count);
    text_append(out, text_slice(&kept).bytes);
    text_release(&kept);
}

void local_finish(struct client *client, const struct statement *statement, struct span reply,
                  struct text *out) {
    enum handling handling = statement->command->handling;
    if (lists_keys(statement))
        keyspace_hide(client, statement, reply, out);
    else if (handling == HANDLE_CLIENT)
        client_command_finish(client, statement, reply, out);
    else if (handling == HANDLE_CLUSTER_MODE)
        text_append(out, SPAN("+OK\r\n"));
    else if (handling == HANDLE_CLUSTER_VIEW)
        cluster_view_finish(client, statement, reply, out);
    else if (handling == HANDLE_TRACKING)
        tracking_finish(client, reply, out);
    else if (handling == HANDLE_INFO)
        info_finish(client, statement, &reply, 1, out);
    else if (handling == HANDLE_CHANNEL_LIST && !reply_is_error(reply))
        hide_presence_channel(reply, out);
    else
        identity_finish(client, statement, reply, out);
}

static void answered(struct batch *batch) {
    struct job *job = job_resume(batch);
    struct text out = {0};
    if (!job)
        return;
    local_finish(job->client, job->statement, batch_reply(batch, 0), &out);
    job_answer_text(job, &out);
}

enum progress handle_local(struct client *client, const struct statement *statement) {
    if (!client_is_drained(client) || !choose_links(client, statement->request.bytes.len))
        return PROGRESS_HELD;
    struct job *job = job_start(client, statement);
    job->stand_in = local_stand_in(client, statement);
    job_send(job, (struct call){.slot = NO_SLOT},
             (job->stand_in ? job->stand_in : statement)->request, answered);
    return PROGRESS_TAKEN;
}
