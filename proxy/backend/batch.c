#include "internal.h"

static void part_done(struct call *call, enum outcome outcome, struct slice reply) {
    struct batch_part *part = CONTAINER_OF(call, struct batch_part, call);
    struct batch *batch = part->batch;
    part->outcome = outcome;
    if (outcome == OUTCOME_REPLY)
        part->reply = batch->reserved ? room_keep(&batch->room, reply) : slice_keep(reply);
    if (outcome > batch->worst)
        batch->worst = outcome;
    if (--batch->pending == 0)
        batch->done(batch);
}

void batch_reserve(struct batch *batch, size_t count) {
    assert(!batch->parts);
    batch->parts = mem_resize(NULL, count * sizeof(void *));
    batch->reserved = block_new(count * sizeof(struct batch_part));
}

static struct batch_part *allocate_part(struct batch *batch) {
    if (batch->reserved) {
        assert(batch->count * sizeof(struct batch_part) < batch->reserved->capacity);
        return (struct batch_part *)(void *)batch->reserved->data + batch->count;
    }
    if ((batch->count & (batch->count - 1)) == 0)
        batch->parts = mem_resize(batch->parts, (batch->count * 2 + 1) * sizeof(void *));
    return account_alloc(sizeof(struct batch_part));
}

struct batch_part *batch_extend(struct batch *batch) {
    struct batch_part *part = allocate_part(batch);
    *part = (struct batch_part){.batch = batch, .reply.bytes = SPAN("")};
    return batch->parts[batch->count++] = part;
}

void batch_send(struct batch *batch, struct caller *caller, struct call shape,
                struct slice request) {
    struct batch_part *part = batch_extend(batch);
    part->call = shape;
    part->call.done = part_done;
    part->call.replies = shape.replies ? shape.replies : 1;
    batch->pending++;
    call_send(caller, &part->call, request);
}

void batch_clear(struct batch *batch) {
    assert(batch->pending == 0);
    for (size_t i = 0; i < batch->count; i++) {
        slice_release(&batch->parts[i]->reply);
        if (!batch->reserved)
            account_free(batch->parts[i], sizeof(struct batch_part));
    }
    block_release(batch->reserved);
    block_release(batch->room);
    free(batch->parts);
    *batch = (struct batch){.done = batch->done};
}
