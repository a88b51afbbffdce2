/* Picks events at random, about 2,000 a second, and all of them while they are fewer. */
#ifndef KEYCAP_SAMPLER_H
#define KEYCAP_SAMPLER_H

#include <stdbool.h>
#include <stdint.h>

enum { SAMPLER_TICK_MS = 50 };

/* Starts zeroed, and belongs to one thread. */
struct sampler {
    int64_t countdown;
    uint32_t gap;      /* one event in this many is picked; 0 counts as 1 */
    int64_t spent;     /* in this tick */
    int64_t work;      /* as of the last tick */
    int64_t mean_work; /* of a tick */
    unsigned seed;
};

static inline bool sampler_picks(struct sampler *sampler) {
    return --sampler->countdown <= 0;
}

/* Must follow a pick. Returns how many events that stands for. */
uint32_t sampler_draw(struct sampler *sampler);
/* A pick costs one unit of work, and this adds more. */
void sampler_charge(struct sampler *sampler, int64_t work);
/* `work` is what looking at every event so far would have cost. */
void sampler_tick(struct sampler *sampler, int64_t work);

#endif
