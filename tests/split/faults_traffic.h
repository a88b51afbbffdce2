/* Two writers and a reader, each on a thread of its own, that share one key of every shape. They
 * reconnect when they are closed. Every whole read must show its key as it was at one moment during
 * that read: with all that was acknowledged, nothing that was refused, and no command in part. */
#ifndef TESTS_SPLIT_FAULTS_TRAFFIC_H
#define TESTS_SPLIT_FAULTS_TRAFFIC_H

#include "split/faults_shapes.h"
#include "split/rig.h"

/* So many batches make each key several pieces under TRAFFIC_RULE. */
enum { SOME_BALLAST = 30 };
#define TRAFFIC_RULE ((struct split_rule){.elements = 16, .bytes = KIB})

struct traffic;

/* Makes the keys through `conn`. Each is named `prefix` and its shape, as in "k:hash". */
struct traffic *traffic_prepare(struct conn *conn, const char *prefix, int ballast);
const char *traffic_key(const struct traffic *traffic, enum shape shape);
/* For a test that has added batches of ballast itself: there are now so many. */
void traffic_count_ballast(struct traffic *traffic, int ballast);
/* Lets a key vanish at any moment, as long as all of it does. Call it before traffic_start. */
void traffic_allow_eviction(struct traffic *traffic);

/* Each of the two processes gets one writer, and the second gets the reader. Returns once all are
 * being served. */
void traffic_start(struct traffic *traffic, const struct proxy *first, const struct proxy *second);
/* Waits until each writer has had writes to every key acknowledged, and the reader has read them
 * all, since this call. */
void traffic_await(struct traffic *traffic);
/* While this is on, an acknowledged write may be lost: Redis replicates after it replies. */
void traffic_distrust_replies(struct traffic *traffic, bool distrust);
/* How many requests have been refused or have gone unanswered. */
int traffic_failures(struct traffic *traffic);
void traffic_stop(struct traffic *traffic);

/* For when no writer runs: NULL if `whole` is all of the key, and else what is wrong with it. */
const char *traffic_flaw(struct traffic *traffic, enum shape shape, struct reply *whole);
/* Reads every key through `conn`, and fails the test unless it is as the writers left it. */
void traffic_audit(struct traffic *traffic, struct conn *conn);
/* Every key is split. The page is left out once it has been overwritten, since it may be short. */
void traffic_expect_split(const struct traffic *traffic, const struct split_rig *rig);
void traffic_delete_keys(const struct traffic *traffic, struct conn *conn);

#endif
