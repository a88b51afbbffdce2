/* Picks events at random, about 500 a second, and all of them while they are fewer. */
#ifndef KEYCAP_SAMPLER_H
#define KEYCAP_SAMPLER_H

#include <stdint.h>

enum { SAMPLER_TICK_MS = 50 };

/* Starts zeroed, and belongs to one thread. */
struct sampler {
    int64_t countdown;
    int64_t events; /* in this tick, as `picks` is */
    int64_t picks;
    int64_t mean_events;
    uint32_t gap; /* one event in this many is picked; 0 counts as 1 */
    unsigned seed;
};

uint32_t sampler_pick(struct sampler *sampler);

/* Returns how many events this one stands for: 0 unless it is picked. */
static inline uint32_t sampler_offer(struct sampler *sampler) {
    sampler->events++;
    return --sampler->countdown > 0 ? 0 : sampler_pick(sampler);
}

void sampler_tick(struct sampler *sampler);

#endif
