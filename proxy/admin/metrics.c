/* The metrics, in Prometheus's text format. */
#include "figures.h"
#include "monitor.h"

#include <inttypes.h>

/* A row with no `help` continues the metric above it. */
struct series {
    const char *name;
    const char *help;
    const char *labels;
    int64_t value;
};

static void write_heading(struct text *out, const char *name, const char *type, const char *help) {
    text_printf(out, "# HELP keycap_%s %s\n# TYPE keycap_%s %s\n", name, help, name, type);
}

static void write_table(struct text *out, const char *type, const struct series *table,
                        size_t count) {
    for (const struct series *row = table; row < table + count; row++) {
        if (row->help)
            write_heading(out, row->name, type, row->help);
        text_printf(out, "keycap_%s%s %" PRId64 "\n", row->name, row->labels, row->value);
    }
}

static void write_gauges(struct text *out, const struct monitor *monitor, const int64_t *totals) {
    const struct server *server = monitor->server;
    struct allocator_usage allocator = allocator_usage();
    const struct series gauges[] = {
        {"build_info", "The version of keycap.", "{version=\"" KEYCAP_VERSION "\"}", 1},
        {"start_time_seconds", "When the process started, in Unix time.", "", monitor->started_at},
        {"ready", "Whether /healthz gives 200.", "", !monitor_trouble(monitor)},
        {"threads", "Worker threads.", "", (int64_t)server->worker_count},
        {"clients", "Connected clients.", "", server->client_count},
        {"clients_limit", "The most clients that keycap takes.", "", server->most_clients},
        {"rules", "Rules in force.", "", (int64_t)server_policy(server)->rule_count},
        {"dry_run", "Whether every rule only observes.", "", server_policy(server)->dry_run},
        {"last_reload_successful", "0 if the last reload failed.", "", !server->last_reload_failed},
        {"backend_connections", "Open connections to Redis.", "", totals[STAT_BACKEND_CONNECTIONS]},
        {"buffered_bytes", "What keycap buffers.", "", max_i64(account_total(), 0)},
        {"buffered_limit_bytes", "The setting limits.memory.", "", account_limit()},
        {"allocated_bytes", "Memory that keycap has allocated.", "", (int64_t)allocator.allocated},
        {"resident_bytes", "Memory that its allocator holds.", "", (int64_t)allocator.resident},
    };
    write_table(out, "gauge", gauges, COUNT_OF(gauges));
}

static void write_counters(struct text *out, const int64_t *totals) {
    const struct series counters[] = {
        {"requests_total", "Commands from clients.", "", totals[STAT_REQUESTS]},
        {"received_bytes_total", "Wire bytes from clients.", "", totals[STAT_BYTES_RECEIVED]},
        {"sent_bytes_total", "Wire bytes to clients.", "", totals[STAT_BYTES_SENT]},
        {"clients_evicted_total", "Clients disconnected to free memory.", "",
         totals[STAT_CLIENTS_EVICTED]},
        {"writes_total", "Writes under an enforcing rule, by how they were checked.",
         "{way=\"credit\"}", totals[STAT_WRITES_ON_CREDIT]},
        {"writes_total", NULL, "{way=\"guarded\"}", totals[STAT_WRITES_GUARDED]},
        {"writes_total", NULL, "{way=\"measured\"}", totals[STAT_WRITES_MEASURED]},
        {"errors_total", "Errors of keycap's own, sent or replaced by a close.",
         "{kind=\"bigkey\"}", totals[STAT_ERRORS_BIGKEY]},
        {"errors_total", NULL, "{kind=\"bigreply\"}", totals[STAT_READS_REFUSED]},
        {"errors_total", NULL, "{kind=\"splitkey\"}", totals[STAT_ERRORS_SPLITKEY]},
        {"errors_total", NULL, "{kind=\"overloaded\"}", totals[STAT_ERRORS_OVERLOADED]},
        {"errors_total", NULL, "{kind=\"unavailable\"}", totals[STAT_ERRORS_UNAVAILABLE]},
        {"errors_total", NULL, "{kind=\"indoubt\"}", totals[STAT_ERRORS_INDOUBT]},
        {"reloads_total", "Reloads of the rules and certificates.", "{result=\"ok\"}",
         totals[STAT_RELOADS]},
        {"reloads_total", NULL, "{result=\"failed\"}", totals[STAT_RELOADS_FAILED]},
        {"backend_redirects_total", "MOVED and ASK replies followed.", "", totals[STAT_REDIRECTS]},
        {"backend_retries_total", "Requests sent again.", "", totals[STAT_RETRIES]},
    };
    write_table(out, "counter", counters, COUNT_OF(counters));
}

static void write_latency(struct text *out, const struct totals *totals) {
#define DURATION "request_duration_seconds"
    int64_t count = 0;
    write_heading(out, DURATION, "histogram", "From taking a command to having its reply.");
    for (size_t i = 0; i < LATENCY_BUCKETS - 1; i++) {
        count += totals->latencies[i];
        text_printf(out, "keycap_" DURATION "_bucket{le=\"%g\"} %" PRId64 "\n",
                    (double)latency_bounds_us[i] / 1e6, count);
    }
    count += totals->latencies[LATENCY_BUCKETS - 1];
    text_printf(out,
                "keycap_" DURATION "_bucket{le=\"+Inf\"} %" PRId64 "\nkeycap_" DURATION
                "_sum %.6f\nkeycap_" DURATION "_count %" PRId64 "\n",
                count, (double)totals->latency_sum_us / 1e6, count);
}

/* Leaves the braces open for more labels. */
static void begin_series(struct text *out, const char *name, const char *label, struct span value) {
    struct text printable = {0};
    write_printable(&printable, value);
    value = text_slice(&printable).bytes;
    text_printf(out, "keycap_%s{%s=\"", name, label);
    for (const char *at = value.data; at < value.data + value.len; at++) {
        if (*at == '\\' || *at == '"')
            text_append(out, SPAN("\\"));
        text_append(out, (struct span){at, 1});
    }
    text_append(out, SPAN("\""));
    text_release(&printable);
}

static void write_rules(struct text *out, const struct policy *policy) {
    const struct rule *end = policy->rules + policy->rule_count;
    write_heading(out, "verdicts_total", "counter", "What each rule has done.");
    for (const struct rule *rule = policy->rules; rule < end; rule++) {
        for (enum rule_event event = 0; event < EVENT_ELEMENT_TRIMMED; event++) {
            begin_series(out, "verdicts_total", "rule",
                         (struct span){rule->prefix, rule->prefix_len});
            text_printf(out, ",verdict=\"%s\"} %" PRId64 "\n", rule_event_names[event],
                        rule->counts->events[event]);
        }
    }
    write_heading(out, "trimmed_elements_total", "counter", "Elements cut by action: trim.");
    for (const struct rule *rule = policy->rules; rule < end; rule++) {
        begin_series(out, "trimmed_elements_total", "rule",
                     (struct span){rule->prefix, rule->prefix_len});
        text_printf(out, "} %" PRId64 "\n", rule->counts->events[EVENT_ELEMENT_TRIMMED]);
    }
}

static void write_shards(struct text *out, const struct monitor *monitor) {
    static const char *const metrics[][2] = {
        {"backend_up", "Whether a primary answers."},
        {"backend_memory_used_bytes", "A primary's used_memory."},
        {"backend_memory_limit_bytes", "A primary's maxmemory; 0 for none."}};
    for (size_t metric = 0; metric < COUNT_OF(metrics); metric++) {
        write_heading(out, metrics[metric][0], "gauge", metrics[metric][1]);
        for (size_t i = 0; i < monitor_topology(monitor)->primary_count; i++) {
            struct shard shard = monitor_shard(monitor, i);
            const int64_t values[] = {shard.up, shard.memory_used, shard.memory_limit};
            if (values[metric] == SIZE_UNKNOWN)
                continue;
            begin_series(out, metrics[metric][0], "node", span_of(shard.node->name.text));
            text_printf(out, "} %" PRId64 "\n", values[metric]);
        }
    }
}

void write_metrics(struct text *out, const struct monitor *monitor) {
    struct totals totals = server_totals(monitor->server);
    write_gauges(out, monitor, totals.values);
    write_counters(out, totals.values);
    write_latency(out, &totals);
    write_rules(out, server_policy(monitor->server));
    write_shards(out, monitor);
}
