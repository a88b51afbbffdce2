/* Fetches the pieces that a step has listed, a little at a time, with plain commands.
 *
 * A piece is held under the stamp that it had when listed. If the next step finds the same stamp,
 * it did not change in between. */
#include "gather.h"

/* One turn asks for about this many elements, or the bytes that they are worth. */
enum { TURN_ELEMENTS = 2048, ELEMENT_BYTES = 256, PIECE_COST = 16 };

struct held {
    UT_hash_handle hh;
    struct identifier {
        struct generation generation;
        int64_t id;
    } identifier;
    int64_t stamp;
    bool has_match;
    struct slice reply;
};

struct fetch {
    struct operation *operation;
    struct listing listing;
    struct batch batch;
    size_t next;
    size_t turn_start;
};

static struct held *held_find(const struct operation *operation, const struct part *part) {
    struct identifier identifier = {part->generation, part->id};
    struct held *held = NULL;
    HASH_FIND(hh, operation->held, &identifier, sizeof identifier, held);
    return held;
}

void held_fill(const struct operation *operation, struct part *part) {
    const struct held *held = held_find(operation, part);
    if (held)
        part->data = held->reply;
}

size_t held_bytes(const struct operation *operation) {
    size_t bytes = 0;
    for (const struct held *held = operation->held; held; held = held->hh.next)
        bytes += held->reply.bytes.len;
    return bytes;
}

void held_write(const struct operation *operation, struct text *out) {
    for (const struct held *held = operation->held; held; held = held->hh.next) {
        text_append(out, (struct span){held->identifier.generation.digits, GENERATION_LEN});
        number_write(out, held->identifier.id);
        number_write(out, held->stamp);
        text_append(out, (struct span){held->has_match ? "\1" : "\0", 1});
    }
}

static void held_remove(struct operation *operation, struct held *held) {
    HASH_DEL(operation->held, held);
    slice_release(&held->reply);
    account_free(held, sizeof *held);
}

void held_free(struct operation *operation) {
    struct held *held = operation->held;
    HASH_CLEAR(hh, operation->held);
    for (struct held *next = NULL; held; held = next) {
        next = held->hh.next;
        slice_release(&held->reply);
        account_free(held, sizeof *held);
    }
}

static bool is_wanted(const struct fetch *fetch, const struct part *part) {
    const struct held *held = held_find(fetch->operation, part);
    return part->flags & PART_FETCHABLE && (!held || held->stamp != part->stamp);
}

/* A piece that has gone meanwhile is left for the next step to account for. */
static void hold(struct operation *operation, const struct part *part, struct slice reply) {
    struct held *held = held_find(operation, part);
    bool is_empty =
        operation->step.fetch == FETCH_COPY
            ? !span_starts(reply.bytes, ":1")
            : reply_open(reply.bytes, &(struct span){0}) <= 0 && reply_text(reply.bytes).len == 0;
    if (held)
        held_remove(operation, held);
    if (is_empty && operation->step.fetch != FETCH_MATCH)
        return;
    held = account_zalloc(sizeof *held);
    held->identifier = (struct identifier){part->generation, part->id};
    held->stamp = part->stamp;
    held->has_match = !reply_is_nil(reply.bytes);
    held->reply = reply;
    reply.block->refs++;
    HASH_ADD(hh, operation->held, identifier, sizeof held->identifier, held);
}

static struct span key_of(const struct operation *operation, const struct part *part) {
    size_t key = part->source + ((operation->step.flags & STEP_STORES) != 0);
    return operation_key(operation, operation->key_count > 1 ? key : 0);
}

static void send_one(struct fetch *fetch, const struct part *part) {
    struct operation *operation = fetch->operation;
    const struct step *step = &operation->step;
    struct span key = key_of(operation, part);
    struct text name = {0};
    struct text request = {0};
    uint32_t flags = 0;
    piece_write_name(&name, &(struct piece){key, part->generation, part->id});
    struct span words[5] = {SPAN("LPOS"), text_slice(&name).bytes,
                            operation->statement->argv[step->sought]};
    size_t count = 3;
    struct text copy = {0};
    if (step->fetch == FETCH_COPY) {
        struct staging *staging = staging_of_copies(operation);
        staging_note_id(staging, part->id);
        piece_write_name(&copy, &(struct piece){operation_key(operation, 1),
                                                staging_generation(staging), part->id});
        words[0] = SPAN("COPY");
        words[2] = text_slice(&copy).bytes;
        words[count++] = SPAN("REPLACE");
        flags = CALL_SEVERAL_KEYS;
    } else if (step->fetch == FETCH_CONTENT) {
        words[0] = span_of(step->fetch_words[0]);
        for (count = 2; step->fetch_words[count - 1]; count++)
            words[count] = span_of(step->fetch_words[count - 1]);
    }
    write_command(&request, count, words);
    batch_send(&fetch->batch, operation->errand->caller,
               errand_route(operation->errand, key, flags), text_slice(&request));
    text_release(&name);
    text_release(&copy);
    text_release(&request);
}

static void finish(struct fetch *fetch) {
    struct operation *operation = fetch->operation;
    listing_release(&fetch->listing);
    account_free(fetch, sizeof *fetch);
    errand_release(operation->errand);
}

static void take_turn(struct fetch *fetch) {
    struct operation *operation = fetch->operation;

    fetch->turn_start = fetch->next;
    for (int64_t cost = 0; fetch->next < fetch->listing.part_count && cost < TURN_ELEMENTS / 2;) {
        struct part *part = &fetch->listing.parts[fetch->next++];
        if (is_wanted(fetch, part)) {
            send_one(fetch, part);
            cost += PIECE_COST + (fetch->listing.sources[part->source].is_string
                                      ? part->count / ELEMENT_BYTES
                                      : part->count);
        } else {
            part->flags &= ~(unsigned)PART_FETCHABLE;
        }
    }
    if (fetch->batch.count == 0)
        finish(fetch);
    else if (operation->step.fetch == FETCH_COPY)
        staging_send_lease(staging_of_copies(operation), &fetch->batch);
}

static void fetched(struct batch *batch) {
    struct fetch *fetch = CONTAINER_OF(batch, struct fetch, batch);
    struct operation *operation = fetch->operation;
    if (batch->worst != OUTCOME_REPLY || !account_has_room(0))
        operation_fail(operation, batch->worst == OUTCOME_REPLY ? OUTCOME_NO_ROOM : batch->worst);
    for (size_t i = fetch->turn_start, sent = 0;
         i < fetch->next && operation->state != OPERATION_DONE; i++) {
        const struct part *part = &fetch->listing.parts[i];
        if (!(part->flags & PART_FETCHABLE))
            continue;
        struct slice reply = batch->parts[sent++]->reply;
        if (reply_is_error(reply.bytes))
            operation_answer(operation, reply);
        else
            hold(operation, part, reply);
    }
    batch_clear(batch);
    if (operation->state == OPERATION_DONE)
        finish(fetch);
    else
        take_turn(fetch);
}

void fetch_start(struct operation *operation, struct slice signal, struct span items) {
    struct fetch *fetch = account_alloc(sizeof *fetch);
    *fetch = (struct fetch){.operation = operation, .batch.done = fetched};
    listing_read(&fetch->listing, signal, items);
    errand_hold(operation->errand);
    take_turn(fetch);
}
