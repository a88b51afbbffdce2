#include "split/faults_history.h"

enum { RUN_OF_ADDITIONS = 9, CYCLE = 16 };

enum presence { ABSENT, PRESENT, EITHER };

bool operation_adds(int operation) {
    return operation % CYCLE < RUN_OF_ADDITIONS;
}

int operation_batch(int operation) {
    return operation / CYCLE * RUN_OF_ADDITIONS + operation % CYCLE % RUN_OF_ADDITIONS;
}

int operation_that_added(int batch) {
    return batch / RUN_OF_ADDITIONS * CYCLE + batch % RUN_OF_ADDITIONS;
}

static enum presence presence_after(enum presence before, int operation, enum outcome outcome) {
    enum presence intended = operation_adds(operation) ? PRESENT : ABSENT;
    if (outcome == OUTCOME_REFUSED)
        return before;
    return outcome == OUTCOME_APPLIED || before == intended ? intended : EITHER;
}

static bool differs(enum presence presence, int parts) {
    return presence == (parts ? ABSENT : PRESENT);
}

const char *history_contradiction(struct history *history, int answered_before,
                                  const unsigned char parts[], bool evicted) {
    int sent = history->sent;
    int differences = 0;
    int oldest = MOST_OPERATIONS;
    for (int batch = MOST_OPERATIONS - 1; batch >= 0; batch--) {
        if (!parts[batch])
            continue;
        if (parts[batch] != BATCH_PARTS)
            return text("batch %d has %d elements, not %d", batch, parts[batch], BATCH_PARTS);
        differences++;
        oldest = batch;
    }
    /* Replays the operations until the key is as it was read. */
    unsigned char model[MOST_OPERATIONS] = {ABSENT};
    for (int done = 0; done < answered_before || differences > 0; done++) {
        if (done == sent)
            return text("it is the state after none of operations %d to %d; %d batches differ "
                        "from the last",
                        answered_before, sent, differences);
        int batch = operation_batch(done);
        if (evicted && batch < oldest)
            continue;
        differences -= differs(model[batch], parts[batch]);
        model[batch] = presence_after(model[batch], done, history->outcomes[done]);
        differences += differs(model[batch], parts[batch]);
    }
    return NULL;
}
