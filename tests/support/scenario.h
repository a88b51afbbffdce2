/* A test's life: its deadline, its memory, its clean-up and its clock. */
#ifndef TESTS_SUPPORT_SCENARIO_H
#define TESTS_SUPPORT_SCENARIO_H

#include <criterion/criterion.h>
#include <stdbool.h>
#include <stddef.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* How long a step may take before the test fails. Generous, since the machine is shared. */
enum { PATIENCE_MS = 15000 };

/* Use in place of Criterion's Test(). Criterion ignores a failure in .fini, so the check that
 * keycap exits cleanly has to run inside the test. */
#define SCENARIO(suite, name)                                                                      \
    static void suite##_##name##_body(void);                                                       \
    Test(suite, name, .init = scenario_begin, .fini = scenario_abandon) {                          \
        suite##_##name##_body();                                                                   \
        scenario_finish();                                                                         \
    }                                                                                              \
    static void suite##_##name##_body(void)

void scenario_begin(void);
void scenario_finish(void);
void scenario_abandon(void);

/* True during the clean-up of a test that failed or was skipped. */
bool scenario_abandoned(void);

/* Runs clean_up(subject) when the test ends, the latest first. */
void defer(void (*clean_up)(void *), void *subject);

/* Unlike cr_assert, these may be used from any thread. */
_Noreturn void fail_at(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define REQUIRE(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))

/* Zeroed memory, a formatted string, and `length` times one letter. All last until the test ends.
 */
void *scratch(size_t size);
char *text(const char *format, ...) PRINTF_LIKE(1);
char *filler(char letter, size_t length);

long long now_ms(void);
void sleep_ms(long long duration);

/* Polls until the condition holds. Fails the test if it does not in time. */
#define WAIT_UNTIL(condition) WAIT_UNTIL_WITHIN(PATIENCE_MS, condition)
#define WAIT_UNTIL_WITHIN(limit_ms, condition)                                                     \
    for (long long give_up_at = now_ms() + (limit_ms); !(condition); sleep_ms(10))                 \
    REQUIRE(now_ms() < give_up_at, "never came true: %s", #condition)

#endif
