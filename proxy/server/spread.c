/* Commands whose keys span slots, and commands for every primary. */
#include "split.h"
#include "traffic.h"

/* A key's slot above its number, so that sorting groups the keys and keeps their order. */
enum { KEY_NUMBER_BITS = 32 };

struct spread {
    struct request *request;
    struct batch batch;
    const struct command *command;
    uint32_t preceding_replies;
    size_t bytes;
    size_t key_count;
    uint64_t order[];
};

static size_t spread_size(size_t key_count) {
    return sizeof(struct spread) + key_count * sizeof(uint64_t);
}

static void merge_by_key(const struct spread *spread, struct text *out) {
    size_t size = spread->key_count * sizeof(struct span);
    struct span *values = account_alloc(size);
    struct span items = {0};
    for (size_t i = 0, part = 0; i < spread->key_count; i++) {
        if (items.len == 0 && part < spread->batch.count)
            reply_open(batch_reply(&spread->batch, part++), &items);
        values[(uint32_t)spread->order[i]] = reply_take(&items);
    }
    write_header(out, '*', (int64_t)spread->key_count);
    for (size_t i = 0; i < spread->key_count; i++)
        text_append(out, values[i]);
    account_free(values, size);
}

/* Merging copies the parts. */
static enum outcome read_parts(struct spread *spread, bool *any_error) {
    struct batch *batch = &spread->batch;
    struct client *client = client_of(&spread->request->call);
    bool writes = spread->command->flags & COMMAND_MAY_WRITE;
    size_t bytes = 0;
    for (size_t i = 0; i < batch->count; i++) {
        struct batch_part *part = batch->parts[i];
        if (spread->preceding_replies > 0)
            reply_take(&part->reply.bytes);
        bytes += part->reply.bytes.len;
        *any_error |= reply_is_error(part->reply.bytes);
        client->written_nodes |= (uint64_t)writes << part->call.node % 64;
    }
    if (!writes && bytes > OUTPUT_MARK && !account_has_room(bytes))
        return OUTCOME_NO_ROOM;
    return *any_error || batch->worst != OUTCOME_REPLY ? merge_outcome(batch, writes)
                                                       : OUTCOME_REPLY;
}

static void parts_are_in(struct batch *batch) {
    struct spread *spread = CONTAINER_OF(batch, struct spread, batch);
    struct request *request = spread->request;
    struct client *client = client_of(&request->call);
    struct text out = {0};
    bool any_error = false;
    enum outcome outcome = read_parts(spread, &any_error);
    client->sent_bytes -= spread->bytes;
    if (ticket_is_issued(&request->ticket))
        budget_settle(&client->writer, &request->ticket, outcome, &(struct slice){0}, NULL);
    if (outcome == OUTCOME_REPLY && spread->command->merge == MERGE_BY_KEY && !any_error)
        merge_by_key(spread, &out);
    else if (outcome == OUTCOME_REPLY)
        merge_replies(batch, spread->command->merge, &out);
    batch_clear(batch);
    account_free(spread, spread_size(spread->key_count));
    if (outcome == OUTCOME_REPLY && request->statement)
        traffic_note_statement(request, request->statement, text_slice(&out).bytes);
    if (outcome == OUTCOME_REPLY)
        request_answer_gauged(request, text_slice(&out));
    else
        request_fail(request, outcome);
    text_release(&out);
}

static int compare_numbers(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static void send_part(struct spread *spread, const struct statement *statement,
                      const uint64_t *keys, size_t count, struct text *part) {
    struct client *client = client_of(&spread->request->call);
    size_t stride = (size_t)statement->command->keys[0].step;
    struct call shape = {.slot = (uint16_t)(keys[0] >> KEY_NUMBER_BITS),
                         .flags = (spread->request->call.flags & CALL_WRITES) |
                                  (count > 1 ? CALL_SEVERAL_KEYS : 0)};
    text_restart(part);
    spread->preceding_replies = client->split ? 0 : write_caching(client, part);
    shape.replies = spread->preceding_replies + 1;
    write_header(part, '*', (int64_t)(1 + count * stride));
    write_bulk(part, statement->argv[0]);
    for (size_t i = 0; i < count; i++) {
        for (size_t at = 0; at < stride; at++)
            write_bulk(part, statement->argv[1 + (uint32_t)keys[i] * stride + at]);
    }
    if (!client->split) {
        batch_send(&spread->batch, &client->caller, shape, text_slice(part));
        return;
    }
    struct statement *planned =
        statement_parse(client->worker->router->topology.commands, text_slice(part).bytes);
    client->split->work = spread;
    errand_add(client->split->errand, planned, SPLIT_PLANNED, batch_extend(&spread->batch));
    statement_free(planned);
}

void spread_send(struct request *request, const struct statement *statement) {
    if (!request->statement &&
        (request->flags & REQUEST_SAMPLED || statement->request.bytes.len >= NOTABLE_MESSAGE))
        request->statement = statement_keep(statement);
    size_t stride = (size_t)statement->command->keys[0].step;
    size_t count = (statement->argc - 1) / stride;
    struct text part = {0};
    /* Redis words the error for a key without a value. */
    if (count * stride != statement->argc - 1) {
        WRITE_COMMAND(&part, statement->argv[0], statement->argv[1]);
        request->call.slot = NO_SLOT;
        request_send(request, text_slice(&part));
        text_release(&part);
        return;
    }
    struct spread *spread = account_alloc(spread_size(count));
    *spread =
        (struct spread){.request = request,
                        .batch.done = parts_are_in,
                        .command = statement->command,
                        .bytes = statement->request.bytes.len + count * sizeof(struct batch_part),
                        .key_count = count};
    request->flags |= REQUEST_IN_PARTS;
    client_of(&request->call)->sent_bytes += spread->bytes;
    for (size_t i = 0; i < count; i++)
        spread->order[i] =
            (uint64_t)key_slot(statement->argv[1 + i * stride]) << KEY_NUMBER_BITS | i;
    qsort(spread->order, count, sizeof *spread->order, compare_numbers);
    for (size_t start = 0, end = 1; start < count; end++) {
        if (end < count &&
            spread->order[end] >> KEY_NUMBER_BITS == spread->order[start] >> KEY_NUMBER_BITS)
            continue;
        send_part(spread, statement, &spread->order[start], end - start, &part);
        start = end;
    }
    text_release(&part);
}

static void part_answered(void *turn, void *tag, const struct split_reply *reply) {
    struct batch_part *part = tag;
    struct text whole = {0};
    split_account(((struct split_turn *)turn)->client, reply);
    split_reply_write(reply, &whole);
    part->outcome = reply->outcome;
    part->reply = text_slice(&whole);
    part->batch->worst = reply->outcome > part->batch->worst ? reply->outcome : part->batch->worst;
}

static void parts_were_run(void *turn) {
    ((struct split_turn *)turn)->client->busy = false;
    struct spread *spread = split_turn_end(turn);
    if (spread)
        parts_are_in(&spread->batch);
}

enum progress handle_split_spread(struct client *client, const struct statement *statement) {
    static const struct errand_hooks hooks = {part_answered, parts_were_run, SPLIT_HOOKS};
    if (!client_is_drained(client) || !choose_links(client, statement->request.bytes.len))
        return PROGRESS_HELD;
    struct errand *errand = split_turn_new(client, &hooks, NULL)->errand;
    struct request *request = request_new(client);
    if (statement->command->flags & COMMAND_READS && reply_rule(&client->writer, statement)) {
        request->statement = statement_keep(statement);
        request->flags |= REQUEST_GAUGED;
    }
    note_write(client, statement);
    request->call.replies = 1;
    client->busy = true;
    spread_send(request, statement);
    split_set_preamble(client);
    errand_start_together(errand);
    return PROGRESS_TAKEN;
}

void job_send_to_primaries(struct job *job, uint32_t flags, struct slice request,
                           void (*done)(struct batch *batch)) {
    const struct topology *topology = &job->client->worker->router->topology;
    for (size_t i = 0; i < topology->primary_count; i++)
        job_send(job, (struct call){.node = topology->primaries[i], .flags = CALL_TO_NODE | flags},
                 request, done);
}

static void primaries_answered(struct batch *batch) {
    struct job *job = CONTAINER_OF(batch, struct job, batch);
    const struct command *command = job->statement->command;
    struct text out = {0};
    enum outcome outcome =
        merge_outcome(batch, command->flags & COMMAND_MAY_WRITE && batch->worst != OUTCOME_REPLY);
    if (outcome != OUTCOME_REPLY) {
        job_fail(job, outcome);
        return;
    }
    merge_replies(batch, command->merge, &out);
    job_answer_text(job, &out);
}

enum progress handle_every_primary(struct client *client, const struct statement *statement) {
    uint32_t flags = route_of(client, statement).flags;
    if (!client_is_drained(client) || !choose_links(client, statement->request.bytes.len))
        return PROGRESS_HELD;
    if (statement->command->flags & COMMAND_ENDS_A_STALL)
        client_use_own_links(client);
    if (flags & CALL_WRITES)
        client->written_nodes = UINT64_MAX;
    job_send_to_primaries(job_start(client, statement), flags, statement->request,
                          primaries_answered);
    return PROGRESS_TAKEN;
}
