/* The length of a counter's next value. */
#include "plan.h"

#include <math.h>
#include <stdio.h>

enum { LONGEST_NUMBER = 5 * 1024 };

static int64_t integer_length(const struct statement *statement, struct span old) {
    int64_t value = 0;
    int64_t step = 1;
    if (!span_to_integer(old, &value) ||
        (statement->argc > 2 && !span_to_integer(statement->argv[2], &step)))
        return NOT_READ;
    bool overflows = statement->command->name[0] == 'i'
                         ? __builtin_add_overflow(value, step, &value)
                         : __builtin_sub_overflow(value, step, &value);
    return overflows ? NOT_READ : (int64_t)DIGITS(value).len;
}

static bool read_long_double(struct span span, long double *value) {
    double rough = 0;
    if (!span_to_double(span, &rough))
        return false;
    char *text = mem_copy(span.data, span.len);
    *value = strtold(text, NULL);
    free(text);
    return isfinite(*value);
}

/* Redis prints 17 decimals, and drops the zeros at their end. */
static int64_t float_length(const struct statement *statement, struct span old) {
    char text[LONGEST_NUMBER];
    long double value = 0;
    long double step = 0;
    if (!read_long_double(old, &value) || !read_long_double(statement->argv[2], &step) ||
        !isfinite(value + step))
        return NOT_READ;
    int64_t length = snprintf(text, sizeof text, "%.17Lf", value + step);
    while (text[length - 1] == '0')
        length--;
    return length - (text[length - 1] == '.');
}

int64_t counter_length(struct plan *plan, const struct plan_key *key,
                       const struct statement *statement) {
    const struct command *command = statement->command;
    if (command->name[0] == 'p' || command_is(command, "increx") || !model_may_ask(plan, key) ||
        key->first.size.high >= LONGEST_NUMBER)
        return NOT_READ;
    struct span reply = facts_about(&plan->facts, key->db, "GET", key->name);
    struct span old = reply_is_nil(reply) ? SPAN("0") : reply_text(reply);
    if (reply.len == 0 || reply_is_error(reply))
        return NOT_READ;
    int64_t length = command_is(command, "incrbyfloat") ? float_length(statement, old)
                                                        : integer_length(statement, old);
    /* What is not a number stays as it is. */
    return length == NOT_READ ? key->first.size.high : length;
}
