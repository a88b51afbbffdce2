/* What one writer did to one key, and whether a reading of that key can be explained by it.
 *
 * A writer's operations are numbered, and each adds or removes one batch of elements. */
#ifndef TESTS_SPLIT_FAULTS_HISTORY_H
#define TESTS_SPLIT_FAULTS_HISTORY_H

#include "faults/background.h"

enum { OPERATIONS_PER_STEP = 2, MOST_OPERATIONS = BACKGROUND_STEPS * OPERATIONS_PER_STEP };
/* The elements of a batch are written by one command, and belong in different pieces. */
enum { BATCH_PARTS = 3 };

/* An operation that has no answer yet is in doubt too. */
enum outcome { OUTCOME_IN_DOUBT, OUTCOME_APPLIED, OUTCOME_REFUSED };

struct history {
    atomic_int sent;
    atomic_int answered;
    _Atomic(enum outcome) outcomes[MOST_OPERATIONS];
};

/* Runs of additions and of removals alternate, so that pieces both split and merge. */
bool operation_adds(int operation);
int operation_batch(int operation);
int operation_that_added(int batch);

/* `parts` holds how many elements of each batch a reading had. `answered_before` is from before it
 * was asked for. Returns NULL if it shows the key as it was at one moment since then, and else what
 * is wrong. After an eviction the oldest batches may be missing. */
const char *history_contradiction(struct history *history, int answered_before,
                                  const unsigned char parts[], bool evicted);

#endif
