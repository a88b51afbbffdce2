/* Counters that each thread keeps for itself, and that are summed on demand. */
#ifndef KEYCAP_STATS_H
#define KEYCAP_STATS_H

#include <stdatomic.h>
#include <stdint.h>

#define STATS(X)                                                                                   \
    X(BACKEND_CONNECTIONS, "backend_connections")                                                  \
    X(REQUESTS, "requests")                                                                        \
    X(WRITES_ON_CREDIT, "writes_on_credit")                                                        \
    X(WRITES_GUARDED, "writes_guarded")                                                            \
    X(WRITES_MEASURED, "writes_measured")                                                          \
    X(WRITES_REFUSED, "writes_refused")                                                            \
    X(WRITES_OBSERVED, "writes_observed")                                                          \
    X(WRITES_TRIMMED, "writes_trimmed")                                                            \
    X(ELEMENTS_TRIMMED, "elements_trimmed")                                                        \
    X(READS_REFUSED, "reads_refused")                                                              \
    X(READS_OBSERVED, "reads_observed")                                                            \
    X(REDIRECTS, "redirects")                                                                      \
    X(RETRIES, "retries")                                                                          \
    X(ERRORS_OVERLOADED, "errors_overloaded")                                                      \
    X(ERRORS_UNAVAILABLE, "errors_unavailable")                                                    \
    X(ERRORS_INDOUBT, "errors_indoubt")                                                            \
    X(ERRORS_BIGKEY, "errors_bigkey")                                                              \
    X(ERRORS_SPLITKEY, "errors_splitkey")                                                          \
    X(CLIENTS_EVICTED, "clients_evicted")                                                          \
    X(KEYS_NEAR, "keys_found_near_budget")                                                         \
    X(KEYS_OVER, "keys_found_over_budget")                                                         \
    X(BYTES_RECEIVED, "received_wire_bytes")                                                       \
    X(BYTES_SENT, "sent_wire_bytes")                                                               \
    X(RELOADS, "reloads")                                                                          \
    X(RELOADS_FAILED, "reloads_failed")

#define STAT_ENUMERATOR(id, name) STAT_##id,
enum stat_id { STATS(STAT_ENUMERATOR) STAT_COUNT };

/* The last bucket has no bound. */
enum { LATENCY_BUCKETS = 23 };
extern const int64_t latency_bounds_us[LATENCY_BUCKETS - 1];

struct stats {
    _Atomic int64_t values[STAT_COUNT];
    _Atomic int64_t latencies[LATENCY_BUCKETS];
    _Atomic int64_t latency_sum_us;
};

/* Of several threads; starts zeroed. */
struct totals {
    int64_t values[STAT_COUNT];
    int64_t latencies[LATENCY_BUCKETS];
    int64_t latency_sum_us;
};

void totals_add(struct totals *totals, const struct stats *stats);
void stats_add_latency(struct stats *stats, int64_t microseconds, int64_t requests);

/* Only the owning thread adds, so no locked instruction is needed. */
static inline void stat_add(struct stats *stats, enum stat_id id, int64_t amount) {
    int64_t value = atomic_load_explicit(&stats->values[id], memory_order_relaxed);
    atomic_store_explicit(&stats->values[id], value + amount, memory_order_relaxed);
}

#endif
