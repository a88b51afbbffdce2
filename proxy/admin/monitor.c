/* Each second: a point of history. Every other one: the shards' memory, and the listed keys. */
#include "monitor.h"

#include <time.h>

enum { ROUND_SECONDS = 2 };

struct shard monitor_shard(const struct monitor *monitor, size_t index) {
    const struct directory *directory = monitor->server->directory;
    const struct node *node = directory->nodes[directory->topology.primaries[index]];
    /* Nothing but discovery talks to a backend that waits for a login. */
    bool up =
        directory->topology.mode == MODE_LOCKED ? !directory->is_silent : !node->failing_since;
    struct shard shard = {node, up, SIZE_UNKNOWN, SIZE_UNKNOWN};
    for (size_t i = 0; shard.up && i < monitor->measured_count; i++) {
        if (monitor->measured[i].node == node)
            return monitor->measured[i];
    }
    return shard;
}

const char *monitor_trouble(const struct monitor *monitor) {
    const struct topology *topology = monitor_topology(monitor);
    if (monitor->server->is_stopping)
        return "stopping";
    for (size_t i = 0; i < topology->primary_count; i++) {
        if (monitor_shard(monitor, i).up)
            return NULL;
    }
    return "no primary answers";
}

static void record_point(struct monitor *monitor) {
    struct totals totals = server_totals(monitor->server);
    struct point *point = &monitor->history[monitor->seconds++ % HISTORY_SECONDS];
    point->time = time(NULL);
    for (size_t i = 0; i < STAT_COUNT; i++)
        point->counts.values[i] = totals.values[i] - monitor->totals.values[i];
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        point->counts.latencies[i] = totals.latencies[i] - monitor->totals.latencies[i];
    monitor->totals = totals;
}

static void memory_is_told(struct batch *batch) {
    struct monitor *monitor = CONTAINER_OF(batch, struct monitor, memory_round);
    monitor->measured_count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        struct span reply = batch_reply(batch, i);
        if (span_starts(reply, "$"))
            monitor->measured[monitor->measured_count++] =
                (struct shard){monitor->server->directory->nodes[batch->parts[i]->call.node], true,
                               info_sum(&reply, 1, SPAN("used_memory:"), ""),
                               info_sum(&reply, 1, SPAN("maxmemory:"), "")};
    }
    batch_clear(batch);
    caller_destroy(&monitor->caller);
}

static void ask_for_memory(struct monitor *monitor) {
    struct span question = SPAN("*2\r\n$4\r\nINFO\r\n$6\r\nmemory\r\n");
    caller_init(&monitor->caller, directory_own_pool(monitor->server->directory, 0), NULL);
    for (size_t i = 0; i < monitor_topology(monitor)->primary_count; i++) {
        struct shard shard = monitor_shard(monitor, i);
        if (shard.up)
            batch_send(&monitor->memory_round, &monitor->caller,
                       (struct call){.node = shard.node->id, .flags = CALL_TO_NODE | CALL_NO_RETRY},
                       slice_borrow(question));
    }
}

static void keys_are_checked(void *context) {
    struct monitor *monitor = context;
    free(recheck_finish(&monitor->recheck, server_policy(monitor->server)).keys);
}

static void check_keys(struct monitor *monitor) {
    struct server *server = monitor->server;
    struct pool *pool = directory_own_pool(server->directory, 0);
    recheck_start(&monitor->recheck, &(struct recheck_request){.pool = pool,
                                                               .watchlist = server->watchlist,
                                                               .policy = server_policy(server),
                                                               .depth = monitor->watched_depth,
                                                               .done = keys_are_checked,
                                                               .context = monitor});
    monitor->watched_depth = 0;
    pool_release(pool);
}

void monitor_watch(struct monitor *monitor, size_t depth) {
    monitor->watched_depth = (size_t)max_i64((int64_t)monitor->watched_depth, (int64_t)depth);
}

static void on_second(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    (void)events;
    struct monitor *monitor = context;
    loop_read_clock(&monitor->server->loop);
    record_point(monitor);
    if (monitor->seconds % ROUND_SECONDS != 1 || monitor_topology(monitor)->mode < MODE_SINGLE ||
        monitor_trouble(monitor))
        return;
    if (monitor->memory_round.count == 0)
        ask_for_memory(monitor);
    if (monitor->watched_depth > 0 && !monitor->recheck.queries)
        check_keys(monitor);
}

struct monitor *monitor_new(struct server *server) {
    struct monitor *monitor = mem_zalloc(sizeof *monitor);
    monitor->server = server;
    monitor->started_at = time(NULL);
    monitor->memory_round.done = memory_is_told;
    monitor->timer = event_new(server->loop.base, -1, EV_PERSIST, on_second, monitor);
    event_add(monitor->timer, &(struct timeval){.tv_sec = 1});
    return monitor;
}

void monitor_free(struct monitor *monitor) {
    event_free(monitor->timer);
    free(monitor);
}
