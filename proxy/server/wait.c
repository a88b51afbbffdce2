/* WAIT and WAITAOF count only the writes of the connection that they run on.
 *
 * So the first one is preceded by a marker, a write that replicates after all the client's earlier
 * ones, and from then on the client keeps its connections. */
#include "handlers.h"

static bool is_asked(const struct client *client, uint16_t node) {
    const struct router *router = client->worker->router;
    if (client->written_nodes == 0)
        return node == router_home(router);
    return client->written_nodes >> node % 64 & 1 || router->topology.primary_count == 1;
}

static void waited(struct batch *batch) {
    struct job *job = job_resume(batch);
    struct text out = {0};
    if (!job)
        return;
    merge_replies(batch, MERGE_EACH_LEAST, &out);
    job_answer_text(job, &out);
}

static void wait_on_nodes(struct job *job) {
    struct client *client = job->client;
    const struct topology *topology = &client->worker->router->topology;
    client->waits = client->pinned = true;
    for (size_t i = 0; i < topology->primary_count; i++) {
        struct call shape = {.node = topology->primaries[i], .flags = CALL_TO_NODE | CALL_NO_RETRY};
        /* If every node that it wrote to has gone, one must still answer. */
        if (is_asked(client, shape.node) || (i + 1 == topology->primary_count && !job->batch.count))
            job_block(job, shape, statement_wait(job->statement), job->statement->request, waited);
    }
}

/* The name extends one that the client has written, so that its key patterns allow it. */
static void write_marker_name(const struct client *client, uint16_t node, struct text *out) {
    const char *sample = client->sample_key ? client->sample_key : "";
    for (int attempt = 0; attempt < SLOTS * 16; attempt++) {
        struct text stem = {0};
        text_printf(&stem, "%.*s{%d}", (int)strcspn(sample, "{"), sample, attempt);
        struct span key =
            router_is_cluster(client->worker->router) ? text_slice(&stem).bytes : span_of(sample);
        bool lands = router_owner(client->worker->router, key_slot(key)) == node;
        if (lands)
            write_scratch_name(out, key);
        text_release(&stem);
        if (lands)
            return;
    }
}

static void marked(struct batch *batch) {
    struct job *job = job_resume(batch);
    if (!job)
        return;
    for (size_t i = 0; i < batch->count; i++) {
        if (reply_is_error(batch_reply(batch, i)) && batch->parts[i]->call.flags & CALL_WRITES) {
            job_answer(job, batch->parts[i]->reply);
            return;
        }
    }
    batch_clear(batch);
    wait_on_nodes(job);
}

static void mark_with_keys(struct job *job) {
    const struct topology *topology = &job->client->worker->router->topology;
    for (size_t i = 0; i < topology->primary_count; i++) {
        struct text name = {0};
        struct text request = {0};
        if (!is_asked(job->client, topology->primaries[i]))
            continue;
        write_marker_name(job->client, topology->primaries[i], &name);
        struct span key = text_slice(&name).bytes;
        WRITE_COMMAND(&request, SPAN("SET"), key, SPAN(""), SPAN("PX"), SPAN("1"));
        job_send(job, (struct call){.slot = key_slot(key), .flags = CALL_WRITES},
                 text_slice(&request), marked);
        text_release(&request);
        WRITE_COMMAND(&request, SPAN("UNLINK"), key);
        job_send(job, (struct call){.slot = key_slot(key)}, text_slice(&request), marked);
        text_release(&request);
        text_release(&name);
    }
    if (job->batch.count == 0)
        wait_on_nodes(job);
}

static void published(struct batch *batch) {
    struct job *job = job_resume(batch);
    if (!job)
        return;
    bool denied = reply_is_error(batch_reply(batch, 0));
    batch_clear(batch);
    (denied ? mark_with_keys : wait_on_nodes)(job);
}

enum progress handle_wait(struct client *client, const struct statement *statement) {
    if (!client_is_drained(client) || !client_use_own_links(client))
        return PROGRESS_HELD;
    struct job *job = job_start(client, statement);
    struct text request = {0};
    if (client->waits || client->written_nodes == 0) {
        wait_on_nodes(job);
    } else if (router_is_cluster(client->worker->router) || statement->argc > 3) {
        mark_with_keys(job);
    } else {
        /* Outside a cluster a message replicates, and touches no key. It is not in the AOF. */
        WRITE_COMMAND(&request, SPAN("PUBLISH"), SPAN("keycap:wait"), SPAN(""));
        job_send(job, (struct call){.slot = NO_SLOT}, text_slice(&request), published);
        text_release(&request);
    }
    return PROGRESS_TAKEN;
}
