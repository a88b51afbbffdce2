/* One thread's event loop: its clock, its deferred work and its mailbox. */
#ifndef KEYCAP_LOOP_H
#define KEYCAP_LOOP_H

#include "keycap/stats.h"

#include <event2/event.h>
#include <pthread.h>
#include <stdbool.h>

enum {
    LOOP_SCRATCH_SIZE = 128 * 1024,
    /* The most that one socket moves in a pass, so that a large value delays nobody for long. */
    FAIR_SHARE = 512 * 1024,
};

/* Work that runs once at the end of a loop pass, however often it was asked for. */
struct task {
    struct task *next;
    void (*run)(struct task *task);
    bool queued;
};

struct task_queue {
    struct task *head;
    struct task **end;
};

struct loop {
    struct event_base *base;
    int64_t now; /* monotonic milliseconds, as of the event being handled */
    struct task_queue this_pass;
    struct task_queue next_pass;
    struct stats stats;
    bool stopped;
    char *scratch; /* what a socket is read into; empty between events */
    int pipe[2];   /* what a socket is spliced into; likewise */

    pthread_mutex_t mailbox_lock;
    struct task_queue mailbox;
    int mailbox_fd;
    struct event *mailbox_event;
};

/* Returns false, with errno set, if the system has no descriptors to spare. */
bool loop_init(struct loop *loop);
void loop_destroy(struct loop *loop);
/* Runs until `stopped` is set. */
void loop_run(struct loop *loop);
/* Runs the deferred tasks and the mail, as the end of a pass does. */
void loop_finish_pass(struct loop *loop);
void loop_read_clock(struct loop *loop);
/* A number in [ms / 2, ms]. */
int64_t jitter(int64_t ms);

static inline void task_enqueue(struct task_queue *queue, struct task *task) {
    if (task->queued)
        return;
    task->queued = true;
    task->next = NULL;
    *queue->end = task;
    queue->end = &task->next;
}

static inline void loop_defer(struct loop *loop, struct task *task) {
    task_enqueue(&loop->this_pass, task);
}

/* Lets every ready socket have its turn first. */
static inline void loop_yield(struct loop *loop, struct task *task) {
    task_enqueue(&loop->next_pass, task);
}

/* From any thread. A task that is posted must never also be deferred. */
void loop_post(struct loop *loop, struct task *task);

/* Starts a libevent timer, unless it is already running. */
void timer_start(struct event *timer, int64_t ms);

#endif
