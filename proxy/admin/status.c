/* The JSON document that the dashboard polls. */
#include "figures.h"
#include "monitor.h"

#include <time.h>

/* Takes the requests of a bucket to be spread evenly over it. */
static json_t *percentile(const int64_t *latencies, double share) {
    int64_t count = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        count += latencies[i];
    if (count == 0)
        return json_null();
    double rank = share * (double)count;
    double low = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS - 1; i++) {
        double high = (double)latency_bounds_us[i];
        if (rank <= (double)latencies[i])
            return json_real((double)(int64_t)(low + (high - low) * rank / (double)latencies[i]) /
                             1e6);
        rank -= (double)latencies[i];
        low = high;
    }
    return json_real(low / 1e6);
}

#define NUMBER(name, value) name, (json_int_t)(value)

static json_t *point_figures(const struct point *point) {
    const int64_t *counts = point->counts.values;
    return json_pack(
        "{sI sI sI sI sI sI sI so so}", NUMBER("time", point->time),
        NUMBER("requests", counts[STAT_REQUESTS]),
        NUMBER("received_bytes", counts[STAT_BYTES_RECEIVED]),
        NUMBER("sent_bytes", counts[STAT_BYTES_SENT]),
        NUMBER("refused", counts[STAT_ERRORS_BIGKEY] + counts[STAT_READS_REFUSED]),
        NUMBER("observed", counts[STAT_WRITES_OBSERVED] + counts[STAT_READS_OBSERVED]),
        NUMBER("errors", counts[STAT_ERRORS_SPLITKEY] + counts[STAT_ERRORS_OVERLOADED] +
                             counts[STAT_ERRORS_UNAVAILABLE] + counts[STAT_ERRORS_INDOUBT]),
        "p50_seconds", percentile(point->counts.latencies, 0.5), "p99_seconds",
        percentile(point->counts.latencies, 0.99));
}

static json_t *history_figures(const struct monitor *monitor) {
    json_t *list = json_array();
    size_t first = monitor->seconds > HISTORY_SECONDS ? monitor->seconds - HISTORY_SECONDS : 0;
    for (size_t second = first; second < monitor->seconds; second++)
        json_array_append_new(list, point_figures(&monitor->history[second % HISTORY_SECONDS]));
    return list;
}

static int64_t slots_of(const struct topology *topology, const struct node *node) {
    int64_t count = 0;
    for (size_t slot = 0; slot < SLOTS; slot++)
        count += topology->mode != MODE_CLUSTER || topology->owners[slot] == node->id;
    return count;
}

static json_t *shards_figures(const struct monitor *monitor) {
    const struct topology *topology = monitor_topology(monitor);
    json_t *list = json_array();
    for (size_t i = 0; i < topology->primary_count; i++) {
        struct shard shard = monitor_shard(monitor, i);
        json_array_append_new(list,
                              json_pack("{so sb sI so so}", "node",
                                        printable_figure(span_of(shard.node->name.text)), "up",
                                        shard.up, NUMBER("slots", slots_of(topology, shard.node)),
                                        "memory_used_bytes", figure_or_null(shard.memory_used),
                                        "memory_limit_bytes", figure_or_null(shard.memory_limit)));
    }
    return list;
}

static const char *backend_kind(const struct monitor *monitor) {
    static const char *const kinds[] = {[MODE_UNKNOWN] = "unknown",
                                        [MODE_LOCKED] = "locked",
                                        [MODE_SINGLE] = "single",
                                        [MODE_CLUSTER] = "cluster"};
    enum backend_mode mode = monitor_topology(monitor)->mode;
    return mode == MODE_SINGLE && monitor->server->config->backend.sentinel_master ? "sentinel"
                                                                                   : kinds[mode];
}

static int append(const char *bytes, size_t len, void *out) {
    text_append(out, (struct span){bytes, len});
    return 0;
}

void write_status(struct text *out, const struct monitor *monitor, size_t depth) {
    const struct server *server = monitor->server;
    struct view view = {server_policy(server), server->loop.now, false};
    struct key_copies leaders = watchlist_leaders(server->watchlist, view.policy, depth, view.now);
    time_t now = time(NULL);
    json_t *status = json_pack(
        "{ss sI sI sb sb sI sI sI sb sI sI sI so so so ss so}", "version", KEYCAP_VERSION,
        NUMBER("time", now), NUMBER("uptime_seconds", now - monitor->started_at), "ready",
        !monitor_trouble(monitor), "dry_run", view.policy->dry_run,
        NUMBER("threads", server->worker_count), NUMBER("clients", server->client_count),
        NUMBER("clients_limit", server->most_clients), "last_reload_successful",
        !server->last_reload_failed, NUMBER("buffered_bytes", max_i64(account_total(), 0)),
        NUMBER("buffered_limit_bytes", account_limit()),
        NUMBER("resident_bytes", allocator_usage().resident), "history", history_figures(monitor),
        "top", top_figures(&view, leaders, depth), "rules", rules_figures(&view), "backend",
        backend_kind(monitor), "shards", shards_figures(monitor));
    json_dump_callback(status, append, out, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(status);
    free(leaders.keys);
}
