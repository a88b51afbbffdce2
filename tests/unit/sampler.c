#include <criterion/criterion.h>

#include "keycap/sampler.h"

struct tally {
    int64_t picks;
    int64_t estimate;
};

static struct tally offer(struct sampler *sampler, int ticks, int events_a_tick) {
    struct tally tally = {0};
    for (int tick = 0; tick < ticks; tick++) {
        for (int i = 0; i < events_a_tick; i++) {
            uint32_t weight = sampler_offer(sampler);
            tally.picks += weight > 0;
            tally.estimate += weight;
        }
        sampler_tick(sampler);
    }
    return tally;
}

Test(sampler, a_flood_is_estimated_from_few_picks) {
    struct sampler sampler = {0};
    struct tally tally = offer(&sampler, 100, 50000);
    cr_expect_lt(tally.picks, 100 * 75);
    cr_expect_float_eq(tally.estimate, 5e6, 5e6 * 0.05);
}

Test(sampler, light_traffic_is_exact_also_right_after_a_flood) {
    struct sampler sampler = {0};
    cr_expect_eq(offer(&sampler, 1, 1000).picks, 1000);
    offer(&sampler, 20, 50000);
    offer(&sampler, 1, 25);
    struct tally tally = offer(&sampler, 20, 25);
    cr_expect(tally.picks == 500 && tally.estimate == 500);
}
