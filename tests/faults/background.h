/* A client on a thread of its own, which repeats a step while the test does something else. */
#ifndef TESTS_FAULTS_BACKGROUND_H
#define TESTS_FAULTS_BACKGROUND_H

#include "faults/faults.h"

#include <pthread.h>
#include <stdatomic.h>

enum { BACKGROUND_STEPS = 10000 };

/* Returns whether all went well. What must fail the test goes to background_complain. */
struct background;
typedef bool background_step(struct background *self, int number);

struct background {
    struct conn *conn;
    int port;
    void *subject;
    background_step *step;
    pthread_t thread;
    bool running;
    atomic_bool stopping;
    atomic_int good_steps;
    _Atomic(const char *) complaint;
};

struct background *background_start(const struct proxy *proxy, background_step *step,
                                    void *subject);
/* Ends the steps. The test fails when it next waits for this client or stops it. */
void background_complain(struct background *self, const char *complaint);
/* Waits until a step that began after this call has gone well. */
void background_await(struct background *background);
void background_stop(struct background *background);

/* A well-behaved client that counts on `key`, and complains of anything but the next number. */
struct background *witness_start(const struct proxy *proxy, const char *key);
/* Checks that it has been served until now, and stops it. */
void witness_finish(struct background *witness);

#endif
