/* INFO: Redis's own fields, summed over a cluster where that makes sense, and keycap's. */
#include "handlers.h"

#include <inttypes.h>

#define STAT_NAME(id, name) name,
static const char *const stat_names[] = {STATS(STAT_NAME)};

static const char *const summed_fields[] = {
    "used_memory:",     "used_memory_rss:", "used_memory_dataset:",       "maxmemory:",
    "expired_keys:",    "evicted_keys:",    "total_commands_processed:",  "keyspace_hits:",
    "keyspace_misses:", "blocked_clients:", "instantaneous_ops_per_sec:",
};

static void write_own_section(const struct worker *worker, struct text *out) {
    const struct server *server = worker->server;
    struct allocator_usage allocator = allocator_usage();
    text_printf(out,
                "# Keycap\r\nkeycap_version:" KEYCAP_VERSION "\r\nthreads:%zu\r\nclients:%" PRId64
                "\r\nclients_by_thread:",
                server->worker_count, server->client_count);
    for (size_t i = 0; i < server->worker_count; i++)
        text_printf(out, i ? ",%" PRId64 : "%" PRId64, server->workers[i].client_count);
    text_printf(out,
                "\r\nbuffered_bytes:%" PRId64 "\r\nallocator_allocated_bytes:%zu\r\n"
                "allocator_resident_bytes:%zu\r\nledger_bytes:%zu\r\n",
                max_i64(account_total(), 0), allocator.allocated, allocator.resident,
                budgets_ledger_bytes());
    struct totals totals = server_totals(server);
    for (size_t stat = 0; stat < STAT_COUNT; stat++)
        text_printf(out, "%s:%" PRId64 "\r\n", stat_names[stat], totals.values[stat]);
    text_printf(out, "rules:%zu\r\ndry_run:%d\r\nlast_reload_successful:%d\r\n",
                worker_policy(worker)->rule_count, worker_policy(worker)->dry_run,
                !server->last_reload_failed);
}

int64_t info_sum(const struct span *replies, size_t count, struct span field, const char *label) {
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        for (struct span rest = reply_text(replies[i]); rest.len > 0;) {
            struct span line = span_take_line(&rest);
            if (line.len < field.len || memcmp(line.data, field.data, field.len) != 0)
                continue;
            line = span_from(line, field.len);
            const char *found = memmem(line.data, line.len, label, strlen(label));
            sum += found ? strtoll(found + strlen(label), NULL, 10) : 0;
        }
    }
    return sum;
}

static void write_keyspace(const struct span *replies, size_t count, struct text *out) {
    int64_t keys = info_sum(replies, count, SPAN("db0:"), "keys=");
    if (keys > 0)
        text_printf(out, "db0:keys=%" PRId64 ",expires=%" PRId64 ",avg_ttl=%" PRId64 "\r\n", keys,
                    info_sum(replies, count, SPAN("db0:"), "expires="),
                    info_sum(replies, count, SPAN("db0:"), "avg_ttl=") / (int64_t)count);
}

static void write_cluster_line(const struct client *client, struct span line,
                               const struct span *replies, size_t count, struct text *out) {
    for (size_t i = 0; i < COUNT_OF(summed_fields); i++) {
        if (span_starts(line, summed_fields[i])) {
            text_printf(out, "%s%" PRId64 "\r\n", summed_fields[i],
                        info_sum(replies, count, span_of(summed_fields[i]), ""));
            return;
        }
    }
    bool names_a_node = (span_starts(line, "slave") && memchr(line.data, '=', line.len)) ||
                        span_starts(line, "listener") || span_starts(line, "master_host:") ||
                        span_starts(line, "master_port:");
    if (span_starts(line, "tcp_port:"))
        text_printf(out, "tcp_port:%s\r\n", strrchr(client->card.local_address, ':') + 1);
    else if (span_starts(line, "connected_slaves:"))
        text_append(out, SPAN("connected_slaves:0\r\n"));
    else if (!names_a_node && !span_starts(line, "db0:"))
        text_append(out, line);
    if (span_starts(line, "# Keyspace"))
        write_keyspace(replies, count, out);
}

static bool asks_for_own_section(const struct statement *statement) {
    static const char *const names[] = {"keycap", "default", "all", "everything"};
    for (size_t i = 1; i < statement->argc; i++) {
        for (size_t name = 0; name < COUNT_OF(names); name++) {
            if (span_is(statement->argv[i], names[name]))
                return true;
        }
    }
    return statement->argc == 1;
}

void info_finish(struct client *client, const struct statement *statement,
                 const struct span *replies, size_t count, struct text *out) {
    struct text lines = {0};
    if (reply_is_error(replies[0])) {
        text_append(out, replies[0]);
        return;
    }
    struct span rest = reply_text(replies[0]);
    if (!router_is_cluster(client->worker->router))
        text_append(&lines, rest);
    while (router_is_cluster(client->worker->router) && rest.len > 0)
        write_cluster_line(client, span_take_line(&rest), replies, count, &lines);
    if (asks_for_own_section(statement)) {
        if (lines.block)
            text_append(&lines, SPAN("\r\n"));
        write_own_section(client->worker, &lines);
    }
    write_verbatim(out, client_protocol(client), text_slice(&lines).bytes);
    text_release(&lines);
}

/* Libraries ask for INFO as they connect, so a node that is down must not fail it. */
static void answered(struct batch *batch) {
    struct job *job = CONTAINER_OF(batch, struct job, batch);
    struct span replies[MOST_PRIMARIES];
    struct text out = {0};
    size_t count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->parts[i]->outcome == OUTCOME_REPLY)
            replies[count++] = batch_reply(batch, i);
    }
    if (count == 0) {
        job_fail(job, batch->worst);
        return;
    }
    info_finish(job->client, job->statement, replies, count, &out);
    job_answer_text(job, &out);
}

enum progress handle_info(struct client *client, const struct statement *statement) {
    const struct router *router = client->worker->router;
    bool only_own = statement->argc == 2 && span_is(statement->argv[1], "keycap");
    if (!client_is_drained(client) || !choose_links(client, statement->request.bytes.len))
        return PROGRESS_HELD;
    struct job *job = job_start(client, statement);
    uint16_t home = router_home(router);
    job_send(job, (struct call){.slot = NO_SLOT}, statement->request, answered);
    for (size_t i = 0; i < router->topology.primary_count && !only_own; i++) {
        uint16_t node = router->topology.primaries[i];
        if (node != home && !router->directory->nodes[node]->failing_since)
            job_send(job, (struct call){.node = node, .flags = CALL_TO_NODE | CALL_NO_RETRY},
                     statement->request, answered);
    }
    return PROGRESS_TAKEN;
}
