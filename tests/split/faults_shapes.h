/* How batches of elements are written to each type of key, and found again in a whole read. */
#ifndef TESTS_SPLIT_FAULTS_SHAPES_H
#define TESTS_SPLIT_FAULTS_SHAPES_H

#include "split/faults_history.h"

/* The ballast is written once, as if by one more writer, and never removed. */
enum { TRAFFIC_WRITERS = 2, BALLAST = TRAFFIC_WRITERS };

/* A journal is a string that is appended to, and blanked in places. A page is a string that is
 * overwritten whole, and is now short and now long. */
enum shape { SHAPE_HASH, SHAPE_SET, SHAPE_LIST, SHAPE_ZSET, SHAPE_JOURNAL, SHAPE_PAGE, SHAPES };
extern const char *const shape_names[SHAPES];
/* The pattern of TYPE's reply. */
const char *shape_type(enum shape shape);

enum { JOURNAL_RECORD_BYTES = 32, JOURNAL_BATCH_BYTES = BATCH_PARTS * JOURNAL_RECORD_BYTES };

struct batch {
    int writer;
    int number;
};

void shape_queue_addition(struct conn *conn, enum shape shape, const char *key, struct batch batch);
/* `offset` is where the batch lies in a journal. */
void shape_queue_removal(struct conn *conn, enum shape shape, const char *key, struct batch batch,
                         long long offset);
void shape_queue_whole_read(struct conn *conn, enum shape shape, const char *key);
struct reply *shape_read_whole(struct conn *conn, enum shape shape, const char *key);

/* How many elements of each writer's batches were found. */
struct tally {
    unsigned char parts[TRAFFIC_WRITERS + 1][MOST_OPERATIONS];
};

/* These return NULL, or what is wrong with the reply. The first is for all but a page. */
const char *shape_tally(enum shape shape, const struct reply *whole, struct tally *tally);
const char *page_identify(const struct reply *whole, struct batch *batch);

#endif
