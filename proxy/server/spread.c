/* Commands whose keys span slots, and commands for every primary. */
#include "split.h"
#include "traffic.h"

/* The keys of one slot make a part, and are chained in their order. */
struct spread_key {
    uint32_t next;  /* 0 for none */
    uint32_t last;  /* of a part's first key: the end of the chain */
    uint32_t count; /* likewise: its length; otherwise 0 */
    uint16_t slot;
    uint16_t part;
};

struct spread {
    struct request *request;
    struct batch batch;
    const struct command *command;
    uint32_t preceding_replies;
    size_t bytes;
    size_t key_count;
    struct spread_key keys[];
};

static size_t spread_size(size_t key_count) {
    return sizeof(struct spread) + key_count * sizeof(struct spread_key);
}

/* Uses up the parts' replies. */
static void merge_by_key(const struct spread *spread, size_t bytes, struct text *out) {
    text_reserve(out, bytes);
    write_header(out, '*', (int64_t)spread->key_count);
    for (const struct spread_key *key = spread->keys; key < spread->keys + spread->key_count;
         key++) {
        struct span *items = &spread->batch.parts[key->part]->reply.bytes;
        if (key->count > 0)
            reply_open(*items, items);
        text_append(out, key->next ? reply_take(items) : *items);
    }
}

/* Merging copies the parts. */
static enum outcome read_parts(struct spread *spread, size_t *bytes, bool *any_error) {
    struct batch *batch = &spread->batch;
    struct client *client = client_of(&spread->request->call);
    bool writes = spread->command->flags & COMMAND_MAY_WRITE;
    for (size_t i = 0; i < batch->count; i++) {
        struct batch_part *part = batch->parts[i];
        if (spread->preceding_replies > 0)
            reply_take(&part->reply.bytes);
        *bytes += part->reply.bytes.len;
        *any_error |= reply_is_error(part->reply.bytes);
        client->written_nodes |= (uint64_t)writes << part->call.node % 64;
    }
    if (!writes && *bytes > OUTPUT_MARK && !account_has_room(*bytes))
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
    size_t bytes = 0;
    enum outcome outcome = read_parts(spread, &bytes, &any_error);
    client->sent_bytes -= spread->bytes;
    if (ticket_is_issued(&request->ticket))
        budget_settle(&client->writer, &request->ticket, outcome, &(struct slice){0}, NULL);
    if (outcome == OUTCOME_REPLY && spread->command->merge == MERGE_BY_KEY && !any_error)
        merge_by_key(spread, bytes, &out);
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

/* Returns the number of parts. */
static size_t group_by_slot(struct spread *spread, const struct span *first_key, size_t stride) {
    uint32_t *heads = client_of(&spread->request->call)->worker->slot_heads;
    struct spread_key *keys = spread->keys;
    uint16_t parts = 0;
    for (uint32_t i = 0; i < spread->key_count; i++) {
        uint16_t slot = key_slot(first_key[i * stride]);
        /* What an earlier command left there does not pass this test. */
        struct spread_key *head = heads[slot] < i ? &keys[heads[slot]] : NULL;
        if (head && head->slot == slot) {
            keys[i] = (struct spread_key){.slot = slot, .part = head->part};
            keys[head->last].next = i;
            head->last = i;
            head->count++;
        } else {
            keys[i] = (struct spread_key){.last = i, .count = 1, .slot = slot, .part = parts++};
            heads[slot] = i;
        }
    }
    return parts;
}

static void send_part(struct spread *spread, const struct statement *statement, uint32_t first,
                      struct text *part) {
    struct client *client = client_of(&spread->request->call);
    size_t stride = (size_t)statement->command->keys[0].step;
    size_t count = spread->keys[first].count;
    struct call shape = {.slot = spread->keys[first].slot,
                         .flags = (spread->request->call.flags & CALL_WRITES) |
                                  (count > 1 ? CALL_SEVERAL_KEYS : 0)};
    text_restart(part);
    spread->preceding_replies = client->split ? 0 : write_caching(client, part);
    shape.replies = spread->preceding_replies + 1;
    write_header(part, '*', (int64_t)(1 + count * stride));
    text_append(part, statement_bulks(statement, 0, 1));
    for (uint32_t key = first; count-- > 0; key = spread->keys[key].next)
        text_append(part, statement_bulks(statement, 1 + key * stride, stride));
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
    batch_reserve(&spread->batch, group_by_slot(spread, &statement->argv[1], stride));
    for (uint32_t i = 0; i < count; i++) {
        if (spread->keys[i].count > 0)
            send_part(spread, statement, i, &part);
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
    bool is_held = false;
    struct statement *unlink = unlink_for(client, statement, &is_held);
    if (is_held)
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
    spread_send(request, unlink ? unlink : statement);
    statement_free(unlink);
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
