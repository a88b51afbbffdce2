#include "internal.h"

static void part_done(struct call *call, enum outcome outcome, struct slice reply) {
    struct batch_part *part = CONTAINER_OF(call, struct batch_part, call);
    struct batch *batch = part->batch;
    part->outcome = outcome;
    if (outcome == OUTCOME_REPLY)
        part->reply = slice_keep(reply);
    if (outcome > batch->worst)
        batch->worst = outcome;
    if (--batch->pending == 0)
        batch->done(batch);
}

struct batch_part *batch_extend(struct batch *batch) {
    if ((batch->count & (batch->count - 1)) == 0)
        batch->parts = mem_resize(batch->parts, (batch->count * 2 + 1) * sizeof(void *));
    struct batch_part *part = account_alloc(sizeof *part);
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
        account_free(batch->parts[i], sizeof(struct batch_part));
    }
    free(batch->parts);
    *batch = (struct batch){.done = batch->done};
}
