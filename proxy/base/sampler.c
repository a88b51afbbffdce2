#include "keycap/sampler.h"

#include "keycap/memory.h"

#include <math.h>
#include <stdlib.h>

enum { PICKS_A_TICK = 25, EXACT_BURST = 1000, WIDEST_GAP = 1 << 20, SMOOTHING = 20 };

/* Geometric gaps have no memory, so they can be drawn anew at any time, and follow no rhythm that
 * traffic could share. */
static void set_gap(struct sampler *sampler, int64_t gap) {
    sampler->gap = (uint32_t)min_i64(max_i64(gap, 1), WIDEST_GAP);
    sampler->countdown = 1;
    if (gap > 1)
        sampler->countdown += (int64_t)(log((rand_r(&sampler->seed) + 1.0) / (RAND_MAX + 1.0)) /
                                        log1p(-1.0 / sampler->gap));
}

uint32_t sampler_pick(struct sampler *sampler) {
    uint32_t weight = sampler->gap ? sampler->gap : 1;
    bool is_flooded = ++sampler->picks >= EXACT_BURST && sampler->picks % PICKS_A_TICK == 0;
    set_gap(sampler, is_flooded ? weight * 2 : weight);
    return weight;
}

/* The gap widens slowly, so that a short burst stays exact, and narrows at once. */
void sampler_tick(struct sampler *sampler) {
    sampler->mean_events += (sampler->events - sampler->mean_events) / SMOOTHING;
    set_gap(sampler, min_i64(sampler->events, sampler->mean_events) / PICKS_A_TICK);
    sampler->events = sampler->picks = 0;
}
