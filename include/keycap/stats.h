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
    X(ELEMENTS_TRIMMED, "elements_trimmed")                                                        \
    X(READS_REFUSED, "reads_refused")                                                              \
    X(READS_OBSERVED, "reads_observed")                                                            \
    X(REDIRECTS, "redirects")                                                                      \
    X(RETRIES, "retries")                                                                          \
    X(ERRORS_OVERLOADED, "errors_overloaded")                                                      \
    X(ERRORS_UNAVAILABLE, "errors_unavailable")                                                    \
    X(ERRORS_INDOUBT, "errors_indoubt")                                                            \
    X(CLIENTS_EVICTED, "clients_evicted")

#define STAT_ENUMERATOR(id, name) STAT_##id,
enum stat_id { STATS(STAT_ENUMERATOR) STAT_COUNT };

struct stats {
    _Atomic int64_t values[STAT_COUNT];
};

/* Only the owning thread adds, so no locked instruction is needed. */
static inline void stat_add(struct stats *stats, enum stat_id id, int64_t amount) {
    int64_t value = atomic_load_explicit(&stats->values[id], memory_order_relaxed);
    atomic_store_explicit(&stats->values[id], value + amount, memory_order_relaxed);
}

#endif
