/* What the main thread keeps track of for the admin address. */
#ifndef KEYCAP_ADMIN_MONITOR_H
#define KEYCAP_ADMIN_MONITOR_H

#include "recheck.h"
#include "server/worker.h"

enum { HISTORY_SECONDS = 300 };

/* One second's counts. */
struct point {
    int64_t time;
    struct totals counts;
};

struct shard {
    const struct node *node;
    bool up;
    int64_t memory_used; /* both SIZE_UNKNOWN until it has told them */
    int64_t memory_limit;
};

struct monitor {
    struct server *server;
    struct event *timer;
    int64_t started_at; /* Unix time */
    struct totals totals;
    size_t seconds;
    struct point history[HISTORY_SECONDS]; /* a ring */

    struct caller caller; /* only while `memory_round` is out */
    struct batch memory_round;
    struct shard measured[MOST_PRIMARIES];
    size_t measured_count;

    struct recheck recheck;
    size_t watched_depth;
};

struct monitor *monitor_new(struct server *server);
void monitor_free(struct monitor *monitor);
/* Has the first `depth` keys of each ranking checked in the next round. */
void monitor_watch(struct monitor *monitor, size_t depth);

/* Only the main thread changes the directory's topology, so it needs no lock. */
static inline const struct topology *monitor_topology(const struct monitor *monitor) {
    return &monitor->server->directory->topology;
}

/* Primary number `index` of the topology. */
struct shard monitor_shard(const struct monitor *monitor, size_t index);
/* Why keycap is not ready, or NULL. */
const char *monitor_trouble(const struct monitor *monitor);

/* metrics.c, status.c */
void write_metrics(struct text *out, const struct monitor *monitor);
void write_status(struct text *out, const struct monitor *monitor, size_t depth);

#endif
