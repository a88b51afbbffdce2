#include "keycap/sampler.h"

#include "keycap/memory.h"

#include <math.h>
#include <stdlib.h>

enum { WORK_A_TICK = 100, EXACT_BURST = 1000, WIDEST_GAP = 1 << 20, SMOOTHING = 10 };

/* Geometric gaps have no memory, so they can be drawn anew at any time, and follow no rhythm that
 * traffic could share. */
static void set_gap(struct sampler *sampler, int64_t gap) {
    sampler->gap = (uint32_t)min_i64(max_i64(gap, 1), WIDEST_GAP);
    sampler->countdown = 1;
    if (gap > 1)
        sampler->countdown += (int64_t)(log((rand_r(&sampler->seed) + 1.0) / (RAND_MAX + 1.0)) /
                                        log1p(-1.0 / sampler->gap));
}

void sampler_charge(struct sampler *sampler, int64_t work) {
    sampler->spent += work;
    if (sampler->spent <= EXACT_BURST)
        return;
    sampler->spent = EXACT_BURST - WORK_A_TICK;
    set_gap(sampler, (int64_t)sampler->gap * 2);
}

uint32_t sampler_draw(struct sampler *sampler) {
    uint32_t weight = sampler->gap ? sampler->gap : 1;
    set_gap(sampler, weight);
    sampler_charge(sampler, 1);
    return weight;
}

/* The gap widens slowly, so that a short burst stays exact, and narrows at once. */
void sampler_tick(struct sampler *sampler, int64_t work) {
    int64_t latest = work - sampler->work;
    sampler->work = work;
    sampler->spent = 0;
    sampler->mean_work += (latest - sampler->mean_work) / SMOOTHING;
    set_gap(sampler, min_i64(latest, sampler->mean_work) / WORK_A_TICK);
}
