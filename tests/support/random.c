#include "support/random.h"

/* SplitMix64: any seed, zero included, gives a good sequence. */
uint64_t rng_next(struct rng *rng) {
    uint64_t mixed = rng->state += 0x9e3779b97f4a7c15ULL;
    mixed = (mixed ^ (mixed >> 30U)) * 0xbf58476d1ce4e5b9ULL;
    mixed = (mixed ^ (mixed >> 27U)) * 0x94d049bb133111ebULL;
    return mixed ^ (mixed >> 31U);
}

int rng_below(struct rng *rng, int bound) {
    return (int)(rng_next(rng) % (uint64_t)bound);
}

int rng_between(struct rng *rng, int lowest, int highest) {
    return lowest + rng_below(rng, highest - lowest + 1);
}

bool rng_one_in(struct rng *rng, int chances) {
    return rng_below(rng, chances) == 0;
}
