#include "support/scenario.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { DEADLINE_SECONDS = 180, MESSAGE_BYTES = 4096 };

struct chore {
    struct chore *next;
    void (*run)(void *);
    void *subject;
};

static pthread_mutex_t chores_lock = PTHREAD_MUTEX_INITIALIZER;
static struct chore *clean_ups;
static struct chore *allocations; /* Kept apart, since clean-ups still read this memory. */
static pthread_t test_thread;
static bool abandoned;

static void push_chore(struct chore **stack, void (*run)(void *), void *subject) {
    struct chore *chore = malloc(sizeof *chore);
    REQUIRE(chore, "out of memory");
    pthread_mutex_lock(&chores_lock);
    *chore = (struct chore){*stack, run, subject};
    *stack = chore;
    pthread_mutex_unlock(&chores_lock);
}

static void run_chores(struct chore **stack) {
    while (*stack) {
        struct chore chore = **stack;
        free(*stack);
        *stack = chore.next;
        chore.run(chore.subject);
    }
}

void scenario_begin(void) {
    test_thread = pthread_self();
    REQUIRE(signal(SIGPIPE, SIG_IGN) != SIG_ERR, "cannot ignore SIGPIPE");
    alarm(DEADLINE_SECONDS);
}

void scenario_finish(void) {
    run_chores(&clean_ups);
}

void scenario_abandon(void) {
    abandoned = true;
    run_chores(&clean_ups);
    run_chores(&allocations);
}

bool scenario_abandoned(void) {
    return abandoned;
}

void defer(void (*clean_up)(void *), void *subject) {
    push_chore(&clean_ups, clean_up, subject);
}

void fail_at(const char *file, int line, const char *format, ...) {
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* Criterion leaves a failed test by longjmp, which only the test's own thread may do. */
    if (pthread_equal(pthread_self(), test_thread))
        cr_assert_fail("%s:%d: %s", file, line, message);
    (void)fprintf(stderr, "%s:%d: %s\n", file, line, message);
    abort();
}

void *scratch(size_t size) {
    void *memory = calloc(1, size);
    REQUIRE(memory, "out of memory");
    push_chore(&allocations, free, memory);
    return memory;
}

char *text(const char *format, ...) {
    char *result = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&result, format, arguments);
    va_end(arguments);
    REQUIRE(length >= 0, "out of memory");
    push_chore(&allocations, free, result);
    return result;
}

char *filler(char letter, size_t length) {
    return memset(scratch(length + 1), letter, length);
}

long long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

void sleep_ms(long long duration) {
    nanosleep(&(struct timespec){duration / 1000, duration % 1000 * 1000000}, NULL);
}
