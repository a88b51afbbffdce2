/* The last resort against running out of memory. Backpressure and OVERLOADED come before it. */
#include "client.h"

enum { WORTH_EVICTING = 64 * 1024, STALLED_UPLOAD_TIMEOUTS = 3, ROOM_WANTED_MS = 100 };

static bool is_stalled(const struct client *client) {
    int64_t timeout = client->worker->router->timeout;
    int64_t still = client_now(client) - max_i64(client->card.active_at, client->caller.drained_at);
    if (client->stream.blocked)
        return still >= timeout;
    return client->pending == 0 && !client->awaits_room &&
           still >= timeout * STALLED_UPLOAD_TIMEOUTS;
}

static struct client *largest_holder(const struct worker *worker, bool only_stalled) {
    struct client *largest = NULL;
    for (struct client *client = worker->clients; client; client = client->next) {
        if (client->state != CLIENT_CLOSED && (!only_stalled || is_stalled(client)) &&
            client_holding(client) >= (largest ? client_holding(largest) : WORTH_EVICTING))
            largest = client;
    }
    return largest;
}

/* Another thread's larger client goes first, unless memory runs away meanwhile. */
static bool is_among_the_worst(struct worker *worker, int64_t holding) {
    const struct server *server = worker->server;
    const int64_t runaway = (int64_t)16 * 1024 * 1024;
    if (account_total() > account_limit() + runaway && holding >= runaway / 16)
        return true;
    for (size_t i = 0; i < server->worker_count; i++) {
        if (server->workers[i].largest_holding > holding * 2)
            return false;
    }
    return true;
}

static void evict(struct client *client) {
    stat_add(&client->worker->loop.stats, STAT_CLIENTS_EVICTED, 1);
    if (log_allowed(LOG_CLIENT))
        log_line("disconnected %s, which held %zu bytes: limits.memory has been reached",
                 client->card.address, client_holding(client));
    client_close(client);
}

void pressure_relieve(struct task *task) {
    struct worker *worker = CONTAINER_OF(task, struct worker, relief_task);
    bool is_tight = !account_has_room((size_t)account_limit() / 8);
    struct client *largest = is_tight ? largest_holder(worker, false) : NULL;
    int64_t holding = largest ? (int64_t)client_holding(largest) : 0;
    worker->largest_holding = holding;
    if (largest && account_total() > account_limit() && is_among_the_worst(worker, holding)) {
        evict(largest);
        /* Its memory is freed by its own task, which runs first. */
        loop_defer(&worker->loop, task);
        return;
    }
    if (worker->loop.now - worker->server->room_wanted_at > ROOM_WANTED_MS)
        return;
    largest = largest_holder(worker, true);
    if (largest)
        evict(largest);
}
