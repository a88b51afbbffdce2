/* SCAN and RANDOMKEY over a cluster. A cursor is a node's own times MOST_PRIMARIES, plus the node's
 * place among the primaries. That stays below 2^53 for any table that fits in memory. */
#include "split.h"

static void scanned(struct batch *batch) {
    struct job *job = job_resume(batch);
    struct text out = {0};
    struct span items;
    int64_t cursor = 0;
    int64_t place = 0;
    if (!job)
        return;
    if (reply_open(batch_reply(batch, 0), &items) != 2 ||
        !span_to_integer(reply_text(reply_take(&items)), &cursor) ||
        !span_to_integer(job->statement->argv[1], &place) ||
        cursor > INT64_MAX / MOST_PRIMARIES - 1) {
        job_relay(batch);
        return;
    }
    place = place % MOST_PRIMARIES + (cursor == 0);
    bool finished = place >= job->client->worker->router->topology.primary_count;
    write_header(&out, '*', 2);
    write_number(&out, finished ? 0 : cursor * MOST_PRIMARIES + place);
    text_append(&out, items);
    job_answer_text(job, &out);
}

enum progress handle_scan(struct client *client, const struct statement *statement) {
    const struct topology *topology = &client->worker->router->topology;
    struct text request = {0};
    int64_t cursor = 0;
    if (!span_to_integer(statement->argv[1], &cursor) || cursor < 0)
        return client_refuse(client, "ERR invalid cursor");
    if (cursor % MOST_PRIMARIES >= topology->primary_count)
        return client_answer(client, SPAN("*2\r\n$1\r\n0\r\n*0\r\n"));
    if (!client_is_drained(client) || !choose_links(client, statement->request.bytes.len))
        return PROGRESS_HELD;
    write_header(&request, '*', (int64_t)statement->argc);
    for (size_t i = 0; i < statement->argc; i++)
        write_bulk(&request, i == 1 ? DIGITS(cursor / MOST_PRIMARIES) : statement->argv[i]);
    job_send(
        job_start(client, statement),
        (struct call){.node = topology->primaries[cursor % MOST_PRIMARIES], .flags = CALL_TO_NODE},
        text_slice(&request), scanned);
    text_release(&request);
    return PROGRESS_TAKEN;
}

/* Each node's pick counts by the number of keys that the node has. */
static void picked(struct batch *batch) {
    struct job *job = job_resume(batch);
    struct span chosen = {0};
    int64_t total = 0;
    if (!job)
        return;
    size_t nodes = batch->count / 2;
    for (size_t i = 0; i < nodes && !reply_is_error(chosen); i++) {
        struct span key = batch_reply(batch, i);
        int64_t weight = 1;
        reply_to_integer(batch_reply(batch, nodes + i), &weight);
        weight = reply_is_nil(key) ? 0 : max_i64(weight, 1);
        total += weight;
        if (total == weight || reply_is_error(key) ||
            (double)arc4random() / UINT32_MAX * (double)total < (double)weight)
            chosen = key;
    }
    job_answer(job, slice_borrow(chosen));
}

void randomkey_ask(struct job *job) {
    job_send_to_primaries(job, 0, job->statement->request, picked);
    job_send_to_primaries(job, 0, slice_borrow(SPAN("*1\r\n$6\r\nDBSIZE\r\n")), picked);
}

enum progress handle_randomkey(struct client *client, const struct statement *statement) {
    if (!client_is_drained(client))
        return PROGRESS_HELD;
    randomkey_ask(job_start(client, statement));
    return PROGRESS_TAKEN;
}
