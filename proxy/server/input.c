/* Reads a client's bytes, and offers its requests one by one for as long as it has room.
 *
 * Bytes are framed where they were read, in the thread's scratch space. Only what cannot be used at
 * once stays with the client: in its inbox, and behind that in its backlog. */
#include "transaction.h"

enum {
    SMALL_REQUEST = LOOP_SCRATCH_SIZE / 2,
    BACKLOG_MARK = 64 * 1024,
    TIGHT_READ = 4 * 1024,
    TIGHT_HOLDING = 16 * 1024,
    IDLE_MS = 1000,
    LARGE_ARGV = 64 * 1024,
    /* What an argument costs besides its bytes, if the request is kept. */
    ARGUMENT_COST = 4 * sizeof(struct span),
};

static bool needs_bytes(const struct client *client) {
    return !client->in.block || client->needed > inbox_slice(&client->in).bytes.len;
}

bool input_is_spent(const struct client *client) {
    return needs_bytes(client) && client->backlog.bytes == 0 && !client->is_waiting;
}

/* When memory is short, only clients that hold next to nothing go on. */
static bool has_headroom(const struct client *client) {
    return account_has_room(0) ||
           (account_total() <= account_limit() &&
            client->sent_bytes + client->out.bytes + client->held_bytes < TIGHT_HOLDING);
}

/* A client that is not reading yet may be waiting for its writes to be taken, and a blocked one
 * must be seen to leave. Any other is held back by its socket. */
bool input_may_read(const struct client *client) {
    if (client->state != CLIENT_OPEN || client->input_ended || client->awaits_room)
        return client->state == CLIENT_ENDING && !client->input_ended;
    if (needs_bytes(client) && client->backlog.bytes == 0)
        return client->in.block ? !passage_is_full(&client->caller)
                                : account_total() <= account_limit();
    bool must = client->stream.blocked || (client->job && client->job->blocks);
    return account_has_room(0) && (must || client->backlog.bytes < BACKLOG_MARK);
}

static inline bool may_proceed(struct client *client) {
    if (client->state != CLIENT_OPEN || client->busy || !caller_is_settled(&client->caller))
        return false;
    if (client->pending >= client->window) {
        client->window_is_full = true;
        return false;
    }
    return client->sent_bytes < WINDOW_BYTES &&
           client->out.bytes + client->held_bytes < OUTPUT_MARK;
}

/* A refusal must come after the replies that are still owed for queued commands. */
static bool refuse_frame(struct client *client, enum frame_status status, const char *error) {
    if (status == FRAME_TOO_SOON && !client->login_refused) {
        login_check(client, NULL);
        return false;
    }
    if (status == FRAME_TOO_BIG) {
        frame_skip(&client->framer);
        client->refusal = error[0] == 'l' ? REFUSAL_BYTES : REFUSAL_ARGUMENTS;
        return true;
    }
    if (!transaction_catch_up(client))
        return false;
    client_refuse(client, "ERR Protocol error: %s", error);
    client_end(client);
    return false;
}

static bool send_refusal(struct client *client) {
    static const char *const limits[] = {[REFUSAL_BYTES] = "limits.request_bytes",
                                         [REFUSAL_ARGUMENTS] = "the limit on arguments",
                                         [REFUSAL_MEMORY] = "limits.memory"};
    if (!transaction_catch_up(client))
        return false;
    transaction_spoil(client);
    passage_abandon(&client->caller);
    client_overloaded(client, limits[client->refusal]);
    client->refusal = REFUSAL_NONE;
    return true;
}

static struct frame_limits limits_of(const struct client *client) {
    const struct config *config = client->worker->server->config;
    return (struct frame_limits){
        (size_t)config->limits.request_bytes,
        (size_t)min_i64(RESP_MAX_ARGUMENTS, config->limits.memory / ARGUMENT_COST),
        /* A request must be framed to be failed in its turn. */
        client->logged_in || client->failure != OUTCOME_REPLY};
}

/* The request has run already, and is offered only to be taken. */
static bool is_answered(const struct client *client) {
    return client->split_verdict == SPLIT_ANSWERED ||
           (client->transaction && client->transaction->answer.block);
}

static inline enum progress offer(struct client *client, const struct frame *frame,
                                  struct slice input, bool is_tight) {
    struct statement statement = {
        command_find(client->worker->router->topology.commands, frame->argc, frame->argv),
        frame->argc,
        frame->argv,
        {frame->bytes, NULL}};
    if (frame->bytes.data == input.bytes.data)
        statement.request.block = input.block;
    client->ends_input = frame->length == input.bytes.len;
    if (is_tight && client->failure == OUTCOME_REPLY && !has_headroom(client) &&
        !is_answered(client) && frame->length < SMALL_REQUEST)
        return dispatch_later(client, OUTCOME_NO_ROOM);
    return dispatch(client, &statement);
}

/* Takes the requests at the start of the input that can travel as one. Returns how many. */
static int64_t take_run(struct client *client, struct span *input,
                        const struct frame_limits *limits) {
    const struct command_table *commands = client->worker->router->topology.commands;
    struct frame *frame = &client->worker->frame;
    struct span rest = *input;
    struct run run = {0};
    uint32_t room = client->window - client->pending;
    while (rest.len > 0 && run.count < room && frame_whole_request(rest, limits, frame)) {
        struct statement statement = {command_find(commands, frame->argc, frame->argv),
                                      frame->argc,
                                      frame->argv,
                                      {{rest.data, frame->length}, NULL}};
        if (!run_take(&run, client, &statement))
            break;
        rest = span_from(rest, frame->length);
    }
    int64_t taken = run.count;
    if (taken > 0)
        run_send(&run, client);
    *input = rest;
    return taken;
}

/* Returns what is left of the input. */
static struct span process(struct client *client, struct slice input) {
    struct worker *worker = client->worker;
    struct frame *frame = &worker->frame;
    struct frame_limits limits = limits_of(client);
    bool is_tight = !account_has_room(0);
    int64_t requests = 0;
    bool tries_runs = !is_tight;
    bool last_was_run = false;
    client->needed = 0;
    while (input.bytes.len > 0 && may_proceed(client) &&
           (!client->refusal || send_refusal(client))) {
        if (client->was_refused) {
            input.bytes = turn_back_flood(client, input.bytes, &limits);
            continue;
        }
        if (tries_runs && !client->framer.begun && client->scouted_requests == 0 &&
            run_may_start(client)) {
            int64_t taken = take_run(client, &input.bytes, &limits);
            requests += taken;
            /* A request that ends a run is framed twice, so two in a row end the attempts. */
            tries_runs = taken > 0 || requests == 0 || last_was_run;
            last_was_run = taken > 0;
            if (taken > 0)
                continue;
        }
        enum frame_status status = frame_request(&client->framer, input.bytes, &limits, frame);
        if (status == FRAME_DONE) {
            if (offer(client, frame, input, is_tight) == PROGRESS_HELD)
                break;
            requests++;
        } else if (status == FRAME_MORE) {
            client->needed = frame->length;
            break;
        } else if (status != FRAME_EMPTY) {
            if (!refuse_frame(client, status, frame->error))
                break;
            continue;
        }
        input.bytes = span_from(input.bytes, frame->length);
        client->scouted_requests -= client->scouted_requests > 0;
        if (client->wants_scouts)
            look_ahead(client, input.bytes, &limits);
    }
    if (client->split)
        split_seal(client);
    stat_add(&worker->loop.stats, STAT_REQUESTS, requests);
    if (frame->argv_capacity > LARGE_ARGV || frame->rewritten.block)
        frame_release(frame);
    if (input.bytes.len == 0) {
        client->window_is_full &= client->backlog.bytes > 0;
        client->waiting_since = 0;
    }
    return input.bytes;
}

static ssize_t note_read(struct client *client, ssize_t len) {
    if (len == STREAM_ERROR) {
        client_lose_socket(client);
    } else if (len == 0) {
        client->input_ended = true;
        client->hung_up = !client->stream.tls;
        stream_set_reading(&client->stream, false);
        client_wake(client);
    } else if (len > 0) {
        stat_add(&client->worker->loop.stats, STAT_BYTES_RECEIVED, len);
        if (client_now(client) - client->card.active_at > IDLE_MS && client->window > FIRST_WINDOW)
            client->window = FIRST_WINDOW;
        atomic_store_explicit(&client->card.active_at, client_now(client), memory_order_relaxed);
    }
    return len;
}

static ssize_t read_socket(struct client *client, struct iovec space) {
    return note_read(client, stream_read(&client->stream, space));
}

static size_t read_backlog(struct client *client, struct iovec space) {
    size_t total = 0;
    struct iovec part;
    while (total < space.iov_len && outbox_peek(&client->backlog, &part, 1)) {
        size_t len = (size_t)min_i64((int64_t)part.iov_len, (int64_t)(space.iov_len - total));
        memcpy((char *)space.iov_base + total, part.iov_base, len);
        outbox_drop(&client->backlog, len);
        total += len;
    }
    if (client->backlog.bytes == 0)
        outbox_clear(&client->backlog);
    return total;
}

static size_t read_more(struct client *client, struct iovec space) {
    if (client->backlog.bytes > 0)
        return read_backlog(client, space);
    return (size_t)max_i64(read_socket(client, space), 0);
}

/* A large request gets all its memory at once, so that two of them cannot starve each other. */
static bool find_room(struct client *client, size_t missing) {
    size_t growth = inbox_growth(&client->in, missing);
    client->awaits_room = growth > 0 && !account_has_room(growth) && growth > client->backlog.bytes;
    if (!client->awaits_room) {
        client->waiting_since = 0;
        return true;
    }
    int64_t now = client_now(client);
    client->worker->server->room_wanted_at = now;
    if (!client->waiting_since)
        client->waiting_since = now;
    if (now - client->waiting_since < client->worker->router->timeout) {
        client_wait(client);
        return false;
    }
    frame_skip(&client->framer);
    client->refusal = REFUSAL_MEMORY;
    client->needed = 0;
    client->awaits_room = false;
    client_wake(client);
    return false;
}

static bool awaits_large_request(const struct client *client) {
    return client->needed > SMALL_REQUEST && client->framer.begun && !client->framer.skipping;
}

/* After a large request only the start of the next is read here, to spare its value two copies. */
static void fill_scratch(struct client *client) {
    struct span held = inbox_slice(&client->in).bytes;
    char *scratch = client->worker->loop.scratch;
    bool sips = client->sends_large || !account_has_room(0);
    size_t len =
        read_more(client, (struct iovec){scratch + held.len,
                                         sips ? TIGHT_READ : LOOP_SCRATCH_SIZE - held.len});
    if (len == 0)
        return;
    struct span input = {memcpy(scratch, held.data, held.len), held.len + len};
    inbox_clear(&client->in);
    inbox_keep(&client->in, process(client, slice_borrow(input)));
    client->sends_large &= awaits_large_request(client);
}

/* False if the socket has no more to give for now. */
static bool pass_value(struct client *client) {
    size_t wanted = client->backlog.bytes == 0 ? upload_wants(client) : 0;
    if (wanted == 0)
        return true;
    ssize_t len =
        note_read(client, passage_move(&client->caller, &client->in, &client->stream, wanted));
    /* splice() does not get past TCP's urgent data, which an ordinary read does. */
    return len == STREAM_AGAIN || len == (ssize_t)wanted;
}

static void fill_inbox(struct client *client) {
    size_t missing = client->needed - inbox_slice(&client->in).bytes.len;
    if (!find_room(client, missing))
        return;
    inbox_reserve(&client->in, missing);
    client->sends_large = true;
    if (!pass_value(client))
        return;
    size_t len = read_more(client, inbox_reserve(&client->in, 1));
    client->in.block->used += len;
    if (!needs_bytes(client))
        inbox_keep(&client->in, process(client, inbox_slice(&client->in)));
}

static void fill_and_process(struct client *client) {
    if (!awaits_large_request(client)) {
        fill_scratch(client);
        if (!client->sends_large || !awaits_large_request(client) || !input_may_read(client) ||
            client->state != CLIENT_OPEN)
            return;
    }
    fill_inbox(client);
}

static void after_input(struct client *client) {
    if (client->refusal && client->state == CLIENT_OPEN && !client->busy)
        send_refusal(client);
    if (client->transaction && client->state == CLIENT_OPEN && needs_bytes(client) &&
        client->backlog.bytes == 0)
        transaction_pause(client, client->in.block);
}

static void add_to_backlog(struct client *client) {
    char *scratch = client->worker->loop.scratch;
    ssize_t len = read_socket(client, (struct iovec){scratch, LOOP_SCRATCH_SIZE});
    if (len > 0 && client->state == CLIENT_OPEN)
        outbox_add(&client->backlog, slice_borrow((struct span){scratch, (size_t)len}));
}

void input_on_readable(struct client *client) {
    if (!input_may_read(client)) {
        stream_set_reading(&client->stream, false);
        if (client->state == CLIENT_OPEN && !client->input_ended && !account_has_room(0)) {
            client->worker->server->room_wanted_at = client_now(client);
            client_wait(client);
        }
    } else if (client->state == CLIENT_OPEN && needs_bytes(client) && client->backlog.bytes == 0) {
        fill_and_process(client);
        after_input(client);
    } else {
        add_to_backlog(client);
    }
}

void input_resume(struct client *client) {
    if (client->awaits_drain && !client_is_drained(client))
        return;
    if (!needs_bytes(client))
        inbox_keep(&client->in, process(client, inbox_slice(&client->in)));
    if (client->awaits_room && client->backlog.bytes == 0)
        find_room(client, client->needed - inbox_slice(&client->in).bytes.len);
    if (client->backlog.bytes > 0 && needs_bytes(client) && may_proceed(client)) {
        fill_and_process(client);
        /* One helping a pass, so that a long pipeline does not starve the other clients. */
        if (client->backlog.bytes > 0 && needs_bytes(client) && !client->awaits_room)
            loop_yield(&client->worker->loop, &client->task);
    }
    after_input(client);
    if (!client->stream.reading && !client->input_ended && !account_has_room(0)) {
        client->worker->server->room_wanted_at = client_now(client);
        client_wait(client);
    }
}
