/* Seeded random commands from the templates of grammar.h. */
#ifndef TESTS_SPLIT_GENERATOR_H
#define TESTS_SPLIT_GENERATOR_H

#include "split/grammar.h"
#include "support/harness.h"

enum { MOST_KEYS = 64 };

struct workload {
    const char *subjects; /* The chapters to draw on. */
    int keys_of_a_type;   /* In one slot. */
    int members;          /* How many different ones there are. */
    int longest_value;
    int longest_batch; /* Of the elements in one command. */
    bool outside_keys; /* Some keys are not under the rule. */
};

enum tide { SLACK, RISING, FALLING };

struct random_key {
    const char *name; /* As in a command. */
    char type;
    int slot_group;
    int turn; /* For ?n. */
};

struct generator {
    struct rng rng;
    struct workload workload;
    enum tide tide; /* While it rises or falls, no command destroys a key. */
    struct random_key keys[MOST_KEYS];
    int key_count;
    int slot_groups;
    int slot_group;
    struct random_key *latest_key;
    const char **templates;
    int template_count;
};

/* Leaves out the commands that the server lacks. */
struct generator *generator_new(struct workload workload, uint64_t seed, struct server *server,
                                bool for_cluster);
/* Commands and whole transactions, one command a line. It lasts until the test ends. */
const char *generate_pipeline(struct generator *generator);

#endif
