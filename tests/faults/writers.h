/* Clients that push unique items onto shared lists and remember what each push was told, so that
 * the lists can be audited after a fault. They reconnect when they are closed. */
#ifndef TESTS_FAULTS_WRITERS_H
#define TESTS_FAULTS_WRITERS_H

#include "faults/faults.h"

/* The lists are "{a}:0", "{a}:1", and the same for {b} and {c}: two on each node of a cluster. */
struct writers;

/* Returns once all are being served. */
struct writers *writers_start(const struct proxy *proxy);
/* Waits until each has had a whole pipeline acknowledged that it sent after this call. */
void writers_await(struct writers *writers);
/* Excuses the loss of the items sent so far. Redis replicates after it replies, so it loses some
 * by itself when a primary is replaced without warning. */
void writers_excuse_losses(struct writers *writers);

/* These stop the writers and read the lists straight from Redis. They fail the test if an item is
 * there twice, is there though it was refused, is missing though it was acknowledged, is not where
 * its reply said, or overtook an earlier one. They return how many requests had failed. */
int writers_audit(struct writers *writers, struct server *redis);
int writers_audit_cluster(struct writers *writers, struct cluster *cluster);

#endif
