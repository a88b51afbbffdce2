/* Stores one piece of a string anew: decoded, so that a step can write inside it, or compressed.
 * An errand of its own does that, while the operation that was offered the piece waits. */
#include "plan.h"

struct swap {
    struct operation *operation;
    struct batch batch;
    struct piece piece;
    int64_t limit;
    bool compresses;
    struct span content;
};

static void answered(void *context, void *tag, const struct split_reply *reply) {
    struct operation *waiter = context;
    (void)tag;
    if (reply->outcome != OUTCOME_REPLY)
        operation_fail(waiter,
                       reply->outcome == OUTCOME_IN_DOUBT ? OUTCOME_UNAVAILABLE : reply->outcome);
    else if (reply_is_error(reply->start.bytes))
        operation_answer(waiter, reply->start);
}

static void finished(void *context) {
    errand_release(((struct operation *)context)->errand);
}

static void fetched(struct batch *batch) {
    struct swap *swap = CONTAINER_OF(batch, struct swap, batch);
    struct operation *operation = swap->operation;
    swap->content = reply_text(batch_reply(batch, 0));
    if (batch->worst != OUTCOME_REPLY)
        operation_fail(operation, batch->worst);
    else if (!span_starts(batch_reply(batch, 0), "$") || swap->content.len == 0)
        operation_answer(operation, batch->parts[0]->reply);
    else
        staging_set_terms(staging_add(operation, 0, &swap->content), swap->limit, swap->compresses,
                          !swap->compresses);
    errand_release(operation->errand);
}

bool swap_work(struct operation *operation) {
    struct swap *swap = operation->swap;
    struct text name = {0};
    struct text request = {0};
    if (swap->batch.count > 0) {
        if (staging_work(operation))
            return true;
        if (swap->compresses && !staging_gains(operation->stagings))
            operation_answer(operation, slice_borrow(SPAN(":0\r\n")));
        return false;
    }
    piece_write_name(&name, &swap->piece);
    WRITE_COMMAND(&request, SPAN("GET"), text_slice(&name).bytes);
    errand_hold(operation->errand);
    batch_send(&swap->batch, operation->errand->caller,
               errand_route(operation->errand, swap->piece.key, 0), text_slice(&request));
    text_release(&name);
    text_release(&request);
    return true;
}

void swap_free(struct swap *swap) {
    if (!swap)
        return;
    batch_clear(&swap->batch);
    account_free(swap, sizeof *swap);
}

void swap_start(struct operation *waiter, struct span key, struct span offer, bool compresses) {
    static const struct errand_hooks hooks = {.answer = answered, .finish = finished};
    struct errand *parent = waiter->errand;
    struct errand *errand =
        errand_new(parent->splitter, parent->caller, parent->client, &hooks, waiter);
    struct operation *operation = operation_new_upkeep(errand, 1, &key);
    struct swap *swap = operation->swap = account_alloc(sizeof *swap);
    *swap = (struct swap){.operation = operation,
                          .batch.done = fetched,
                          .piece.key = operation_key(operation, 0),
                          .compresses = compresses};
    char generation[GENERATION_LEN + 1] = "";
    int64_t numbers[4] = {0};
    memcpy(generation, reply_text(reply_take(&offer)).data, GENERATION_LEN);
    memcpy(swap->piece.generation.digits, generation, GENERATION_LEN);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        reply_to_integer(reply_take(&offer), &numbers[i]);
    swap->piece.id = numbers[0];
    swap->limit = numbers[3];

    struct step *step = &operation->step;
    step_is(step, "strings", "swap");
    step_set_word(step, "generation", generation);
    step_set(step, "id", numbers[0]);
    step_set(step, "stamp", numbers[1]);
    step_set(step, "rank", numbers[2]);
    step->flags |= STEP_WRITES;
    errand->is_upkeep = true;
    errand_append(errand, operation, NULL);
    errand_hold(parent);
    errand_start(errand);
}
