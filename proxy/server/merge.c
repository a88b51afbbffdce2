/* Makes one reply of several nodes' replies. */
#include "handlers.h"

enum outcome merge_outcome(const struct batch *batch, bool writes) {
    bool any_succeeded = false;
    bool any_failed = false;
    for (size_t i = 0; i < batch->count; i++) {
        bool succeeded =
            batch->parts[i]->outcome == OUTCOME_REPLY && !reply_is_error(batch_reply(batch, i));
        any_succeeded |= succeeded;
        any_failed |= !succeeded;
    }
    return writes && any_succeeded && any_failed ? OUTCOME_IN_DOUBT : batch->worst;
}

static int64_t combine(int64_t so_far, int64_t next, enum merge merge) {
    return merge == MERGE_EACH_LEAST ? min_i64(so_far, next) : so_far + next;
}

/* Takes one item off each of `rests`. Numbers are combined; of anything else the first stands. */
static void merge_item(struct span *rests, size_t count, enum merge merge, struct text *out) {
    struct span first = reply_take(&rests[0]);
    int64_t result = 0;
    bool is_number = reply_to_integer(first, &result);
    for (size_t i = 1; i < count; i++) {
        int64_t next = 0;
        if (reply_to_integer(reply_take(&rests[i]), &next))
            result = combine(result, next, merge);
    }
    if (is_number)
        write_header(out, ':', result);
    else
        text_append(out, first);
}

static void merge_numbers(const struct batch *batch, enum merge merge, struct text *out) {
    struct span *rests = mem_zalloc(batch->count * sizeof *rests);
    struct span first = batch_reply(batch, 0);
    for (size_t i = 0; i < batch->count; i++) {
        if (reply_open(batch_reply(batch, i), &rests[i]) < 0)
            rests[i] = batch_reply(batch, i);
    }
    text_append(out, (struct span){first.data, first.len - rests[0].len});
    while (rests[0].len > 0)
        merge_item(rests, batch->count, merge, out);
    free(rests);
}

static void concatenate(const struct batch *batch, struct text *out) {
    struct span items;
    int64_t total = 0;
    for (size_t i = 0; i < batch->count; i++)
        total += max_i64(reply_open(batch_reply(batch, i), &items), 0);
    write_header(out, batch_reply(batch, 0).data[0], total);
    for (size_t i = 0; i < batch->count; i++) {
        reply_open(batch_reply(batch, i), &items);
        text_append(out, items);
    }
}

void merge_replies(const struct batch *batch, enum merge merge, struct text *out) {
    for (size_t i = 0; i < batch->count; i++) {
        struct span reply = batch_reply(batch, i);
        bool decides =
            merge == MERGE_ANY_SUCCESS ? !span_starts(reply, "-NOTBUSY") : reply_is_error(reply);
        if (decides) {
            text_append(out, reply);
            return;
        }
    }
    if (merge == MERGE_CONCATENATE)
        concatenate(batch, out);
    else if (merge == MERGE_SUM || merge == MERGE_EACH_SUM || merge == MERGE_EACH_LEAST)
        merge_numbers(batch, merge, out);
    else
        text_append(out, batch_reply(batch, 0));
}
