/* A client's life: opening, its turn at the end of a loop pass, and closing. */
#include "split.h"

enum { CONGESTED_OUTPUT = 4 * OUTPUT_MARK };

static void lost_link(struct caller *caller) {
    struct client *client = CONTAINER_OF(caller, struct client, caller);
    if (client_has_link_state(client))
        client_end(client);
}

static void may_pass(struct caller *caller) {
    client_wake(CONTAINER_OF(caller, struct client, caller));
}

static const struct caller_hooks hooks = {request_take_piece, client_hear, lost_link, may_pass};

static bool listens(const struct client *client) {
    return client_is_subscribed(client) || client->card.numbers[CARD_MONITORS];
}

bool client_has_link_state(const struct client *client) {
    return client->pinned || client->watch.active || client->card.redirect != NOT_TRACKING ||
           listens(client) || client->caller.has_passage;
}

bool client_is_drained(struct client *client) {
    client->awaits_drain = client->pending > 0 || caller_is_busy(&client->caller);
    return !client->awaits_drain;
}

bool client_use_own_links(struct client *client) {
    if (!caller_has_own_links(&client->caller) && !client_is_drained(client))
        return false;
    caller_use_own_links(&client->caller);
    return true;
}

void client_set_identity(struct client *client, const struct identity *identity) {
    caller_set_pool(&client->caller, pool_get(client->worker->router, identity));
    card_set(&client->card, CARD_DB, identity->db);
    card_set(&client->card, CARD_PROTOCOL, identity->protocol);
}

size_t client_holding(const struct client *client) {
    return (client->in.block ? client->in.block->capacity : 0) + client->backlog.bytes +
           client->out.bytes + client->held_bytes + transaction_bytes(client->transaction);
}

static void drop_input(struct client *client) {
    inbox_clear(&client->in);
    outbox_clear(&client->backlog);
    split_abandon_exec(client);
    transaction_free(client->transaction);
    client->transaction = NULL;
}

static void destroy(struct client *client) {
    struct worker *worker = client->worker;
    DL_DELETE(worker->clients, client);
    client->caller.spoiled |= client_has_link_state(client);
    tracking_stop(client);
    caller_destroy(&client->caller);

    flood_free(client->flood);
    free(client->subscriptions);
    free(client->sample_key);
    free(client->card.address);
    free(client->card.local_address);
    for (enum card_text text = 0; text < CARD_TEXTS; text++)
        card_set_text(&client->card, text, SPAN(""));
    account_free(client, sizeof *client);
    if (worker->stop_by && !worker->clients)
        worker->loop.stopped = true;
}

/* Its buffers are freed in its turn, since the request that closes it may lie in one of them. */
void client_close(struct client *client) {
    struct worker *worker = client->worker;
    if (client->state == CLIENT_CLOSED)
        return;
    client->state = CLIENT_CLOSED;
    registry_remove(worker->server, &client->card);
    worker->client_count--;
    worker->server->client_count--;
    stream_close(&client->stream);
    client_stop_waiting(client);
    caller_close(&client->caller);
    client_wake(client);
}

void client_end(struct client *client) {
    if (client->state == CLIENT_OPEN)
        client->state = CLIENT_ENDING;
    client_wake(client);
}

/* Redis would still run the requests that it had read. */
void client_lose_socket(struct client *client) {
    client->muted = client->input_ended = true;
    stream_set_reading(&client->stream, false);
    outbox_clear(&client->out);
    caller_set_congested(&client->caller, false);
    client_wake(client);
}

static void flush(struct client *client) {
    size_t before = client->out.bytes;
    if (!stream_flush(&client->stream, &client->out)) {
        client_lose_socket(client);
        return;
    }
    stat_add(&client->worker->loop.stats, STAT_BYTES_SENT, (int64_t)(before - client->out.bytes));
    if (client->out.bytes < before)
        client->caller.drained_at = client_now(client);
    if (client->out.bytes == 0)
        outbox_clear(&client->out);
    if (client->caller.congested || client->out.bytes >= CONGESTED_OUTPUT)
        caller_set_congested(&client->caller, client->out.bytes >= OUTPUT_MARK);
}

static bool is_idle(const struct client *client) {
    return client->pending == 0 && !client->busy && !client->split &&
           !caller_is_busy(&client->caller);
}

/* Redis may have served the command already, so its link is not just closed. */
static void stop_blocking(struct client *client) {
    bool is_leaving = client->input_ended || client->state == CLIENT_ENDING;
    if (!is_leaving || !client->job || !client->job->blocks || client->job->dismissed)
        return;
    client->job->dismissed = true;
    caller_stop_blocking(&client->caller);
}

static bool is_finished(const struct client *client) {
    if (client->state == CLIENT_ENDING)
        return client->pending == 0 && (client->out.bytes == 0 || listens(client));
    return client->input_ended && is_idle(client) && input_is_spent(client) &&
           (client->out.bytes == 0 || listens(client));
}

static void give_links_back(struct client *client) {
    if (!caller_has_own_links(&client->caller) || !is_idle(client) || client_has_link_state(client))
        return;
    client->caller.listening = false;
    client->covered_primaries = 0;
    caller_use_shared_links(&client->caller);
}

static void take_turn(struct task *task) {
    struct client *client = CONTAINER_OF(task, struct client, task);
    struct loop *loop = &client->worker->loop;
    if (client->state != CLIENT_CLOSED && client->out.bytes > 0)
        flush(client);
    if (client->state == CLIENT_OPEN) {
        give_links_back(client);
        input_resume(client);
    }
    if (client->state != CLIENT_CLOSED)
        stop_blocking(client);
    if (client->state != CLIENT_CLOSED && !task->queued && is_finished(client)) {
        if (!client->hung_up)
            socket_discard_input(client->stream.fd);
        client_close(client);
    }
    if (client->state != CLIENT_CLOSED) {
        if (!client->stream.reading && input_may_read(client))
            stream_set_reading(&client->stream, true);
        if (client->out.bytes + client->held_bytes > OUTPUT_MARK &&
            account_total() > account_limit())
            loop_defer(loop, &client->worker->relief_task);
        return;
    }
    if (!client->busy)
        drop_input(client);
    outbox_clear(&client->out);
    requests_drop_replies(client);
    if (is_idle(client) && !task->queued)
        destroy(client);
}

static void on_event(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    struct client *client = context;
    loop_read_clock(&client->worker->loop);
    if (events & EV_READ || (client->stream.tls && client->stream.reading))
        input_on_readable(client);
    if (events & EV_WRITE)
        client_wake(client);
}

static char *copy_address(const struct socket_address *address) {
    struct address_text name = socket_address_text(address);
    return mem_copy(name.text, strlen(name.text));
}

void client_open(struct worker *worker, int fd, const struct socket_address *peer) {
    struct server *server = worker->server;
    struct socket_address local = {.len = sizeof local.storage};
    getsockname(fd, (struct sockaddr *)&local.storage, &local.len);

    struct client *client = account_zalloc(sizeof *client);
    client->worker = worker;
    client->task.run = take_turn;
    client->window = FIRST_WINDOW;
    client->vetted = !server->config->protected_mode || socket_address_is_local(peer);
    caller_init(&client->caller, pool_get(worker->router, &(struct identity){.protocol = 2}),
                &hooks);

    struct card *card = &client->card;
    card->worker = worker;
    card->fd = fd;
    card->command = command_unknown.name;
    card->created_at = worker->loop.now;
    card->active_at = worker->loop.now;
    card->redirect = NOT_TRACKING;
    card->address = copy_address(peer->storage.ss_family == AF_UNIX ? &local : peer);
    card->local_address = copy_address(&local);
    card_set(card, CARD_PROTOCOL, 2);
    card_set(card, CARD_QUEUED, -1);
    client->writer = (struct writer){worker->keeper, &client->caller, card->address};
    registry_add(server, card);

    DL_APPEND(worker->clients, client);
    stream_open(&client->stream, &worker->loop, fd, server->tls ? tls_accept(server->tls) : NULL,
                on_event, client);
}
