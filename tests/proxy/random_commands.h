/* Random commands of every family, whose replies two servers with the same data agree on. */
#ifndef TESTS_PROXY_RANDOM_COMMANDS_H
#define TESTS_PROXY_RANDOM_COMMANDS_H

#include "support/harness.h"

/* A key is a hash tag, a letter for its usual type, and a digit below KEYS_OF_A_TYPE. */
#define KEY_TAGS "abcdef"
#define KEY_TYPES "snbplehzgx"
enum { KEYS_OF_A_TYPE = 2 };

struct command_source {
    struct rng rng;
    bool for_cluster;    /* Leaves out what a cluster cannot do. */
    const char *payload; /* From DUMP, escaped for double quotes. */
    int stream_id;
};

/* Appends one command, or a group such as a transaction, with a newline after each command. */
void add_random_commands(struct command_source *source, struct bytes *script);

#endif
