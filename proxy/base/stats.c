#include "keycap/stats.h"

#include <stddef.h>

const int64_t latency_bounds_us[LATENCY_BUCKETS - 1] = {
    50,   100,  150,   200,   300,   500,    750,    1000,   1500,    2000,    3000,
    5000, 7500, 10000, 25000, 50000, 100000, 250000, 500000, 1000000, 2500000, 10000000};

void stats_add_latency(struct stats *stats, int64_t microseconds, int64_t requests) {
    size_t bucket = 0;
    while (bucket < LATENCY_BUCKETS - 1 && microseconds > latency_bounds_us[bucket])
        bucket++;
    stats->latencies[bucket] += requests;
    stats->latency_sum_us += microseconds * requests;
}

void totals_add(struct totals *totals, const struct stats *stats) {
    for (size_t i = 0; i < STAT_COUNT; i++)
        totals->values[i] += stats->values[i];
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        totals->latencies[i] += stats->latencies[i];
    totals->latency_sum_us += stats->latency_sum_us;
}
