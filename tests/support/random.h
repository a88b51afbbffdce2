/* A seeded generator, so that a failure repeats: struct rng rng = {42}; */
#ifndef TESTS_SUPPORT_RANDOM_H
#define TESTS_SUPPORT_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

struct rng {
    uint64_t state;
};

uint64_t rng_next(struct rng *rng);
int rng_below(struct rng *rng, int bound);
/* Both ends are included. */
int rng_between(struct rng *rng, int lowest, int highest);
bool rng_one_in(struct rng *rng, int chances);

#define RNG_PICK(rng, array) ((array)[rng_below(rng, (int)(sizeof(array) / sizeof((array)[0])))])

#endif
