#include "keycap/loop.h"

#include "keycap/memory.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

static void queue_init(struct task_queue *queue) {
    *queue = (struct task_queue){NULL, &queue->head};
}

static struct task *queue_take(struct task_queue *queue) {
    struct task *task = queue->head;
    if (!task)
        return NULL;
    queue->head = task->next;
    if (!queue->head)
        queue->end = &queue->head;
    task->queued = false;
    return task;
}

static void read_mail(evutil_socket_t fd, short events, void *context) {
    (void)events;
    struct loop *loop = context;
    eventfd_t count = 0;
    eventfd_read(fd, &count);
    loop_read_clock(loop);
    for (;;) {
        pthread_mutex_lock(&loop->mailbox_lock);
        struct task *task = queue_take(&loop->mailbox);
        pthread_mutex_unlock(&loop->mailbox_lock);
        if (!task)
            return;
        task->run(task);
    }
}

void loop_post(struct loop *loop, struct task *task) {
    pthread_mutex_lock(&loop->mailbox_lock);
    bool was_empty = !loop->mailbox.head;
    task_enqueue(&loop->mailbox, task);
    pthread_mutex_unlock(&loop->mailbox_lock);
    if (was_empty)
        eventfd_write(loop->mailbox_fd, 1);
}

bool loop_init(struct loop *loop) {
    *loop = (struct loop){.mailbox_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
    struct event_config *options = event_config_new();
    event_config_set_flag(options, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    loop->base = event_base_new_with_config(options);
    event_config_free(options);
    if (!loop->base || loop->mailbox_fd < 0 || pipe2(loop->pipe, O_NONBLOCK | O_CLOEXEC) != 0)
        return false;
    fcntl(loop->pipe[1], F_SETPIPE_SZ, FAIR_SHARE);

    queue_init(&loop->this_pass);
    queue_init(&loop->next_pass);
    queue_init(&loop->mailbox);
    pthread_mutex_init(&loop->mailbox_lock, NULL);
    loop->scratch = mem_zalloc(LOOP_SCRATCH_SIZE);
    loop->mailbox_event =
        event_new(loop->base, loop->mailbox_fd, EV_READ | EV_PERSIST, read_mail, loop);
    event_add(loop->mailbox_event, NULL);
    loop_read_clock(loop);
    return true;
}

void loop_destroy(struct loop *loop) {
    event_free(loop->mailbox_event);
    event_base_free(loop->base);
    close(loop->mailbox_fd);
    close(loop->pipe[0]);
    close(loop->pipe[1]);
    pthread_mutex_destroy(&loop->mailbox_lock);
    free(loop->scratch);
}

static void run_tasks(struct loop *loop) {
    for (struct task *task; (task = queue_take(&loop->this_pass));)
        task->run(task);
}

static void resume_yielded(struct loop *loop) {
    for (struct task *task; (task = queue_take(&loop->next_pass));)
        loop_defer(loop, task);
}

void loop_run(struct loop *loop) {
    for (run_tasks(loop); !loop->stopped; run_tasks(loop)) {
        bool has_work = loop->next_pass.head;
        event_base_loop(loop->base, has_work ? EVLOOP_ONCE | EVLOOP_NONBLOCK : EVLOOP_ONCE);
        if (has_work) {
            loop_read_clock(loop);
            resume_yielded(loop);
        }
    }
}

void loop_finish_pass(struct loop *loop) {
    do {
        read_mail(loop->mailbox_fd, EV_READ, loop);
        resume_yielded(loop);
        run_tasks(loop);
    } while (loop->next_pass.head);
}

void loop_read_clock(struct loop *loop) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    loop->now = now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t jitter(int64_t ms) {
    return ms - (int64_t)arc4random_uniform((uint32_t)(ms / 2 + 1));
}

void timer_start(struct event *timer, int64_t ms) {
    if (!evtimer_pending(timer, NULL))
        evtimer_add(timer, &((struct timeval){ms / 1000, ms % 1000 * 1000}));
}
