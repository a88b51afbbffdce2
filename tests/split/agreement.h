/* When keycap's reply to a command counts as the one that plain Redis gives. */
#ifndef TESTS_SPLIT_AGREEMENT_H
#define TESTS_SPLIT_AGREEMENT_H

#include "support/harness.h"

/* An absolute expiry from this second on is compared exactly. Earlier ones may come from a relative
 * TTL, which two servers turn into different times. */
#define FIXED_EXPIRY 4000000000LL

/* A `command` is the array of its words. */
bool command_is(const struct reply *command, const char *name);

/* The word in the double quotes that conn.h reads. It lasts until the test ends. */
const char *quoted(const char *word, size_t length);

/* What stands for one command on the oracle. */
struct inquiry {
    int commands;
    int answer; /* Which of them gives the reply to compare. If not the first, the first gives all
                 * that a random pick or a scan may return. */
};

/* Queues the inquiry. `got` is keycap's reply, or NULL if the command did not run: the oracle has
 * to remove the members that SPOP chose. */
struct inquiry inquire(struct conn *oracle, const struct reply *command, const struct reply *got);

/* NULL, or what is wrong with `got`. `choices` is the reply to the inquiry's first command. */
const char *disagreement(const struct reply *command, const struct reply *got,
                         const struct reply *answer, const struct reply *choices);

#endif
