/* A client's requests in order: a reply goes out once all earlier ones have. */
#include "handlers.h"
#include "traffic.h"

#include <stdarg.h>
#include <stdio.h>

enum { SMALL_REPLY = WINDOW_BYTES / WIDEST_WINDOW, HEAVY_SPELL_MS = 1000 };

/* Requests are laid out in the order of their arrival, which is nearly that of their replies, so a
 * deep pipeline walks through memory instead of missing the cache. Sanitizers see each one alone.
 */
#ifdef KEYCAP_JEMALLOC
enum { REQUESTS_A_SLAB = 48 };
#else
enum { REQUESTS_A_SLAB = 1 };
#endif

static inline struct request *take_from(struct block *slab, struct client *client) {
    struct request *request = (struct request *)(void *)(slab->data + slab->used);
    slab->used += sizeof *request;
    slab->refs++;
    request->slab = slab;
    request_prefetch_later(request, offsetof(struct request, ticket.key));
    request->call.caller = &client->caller;
    request->call.flags = 0;
    request->call.done = NULL;
    request->next = NULL;
    request->statement = NULL;
    request->transaction = NULL;
    request->flags = 0;
    request->answers = 1;
    request->skipped_replies = 0;
    request->ticket.rule = NULL;
    request->ticket.plan = NULL;
    client->pending++;
    return request;
}

struct request *request_prepare(struct client *client) {
    struct block **slab = &client->worker->request_slab;
    if (!*slab || (*slab)->used == (*slab)->capacity) {
        block_release(*slab);
        *slab = block_new(REQUESTS_A_SLAB * sizeof(struct request));
    }
    return take_from(*slab, client);
}

struct request *request_new_lasting(struct client *client) {
    struct block *slab = block_new(sizeof(struct request));
    struct request *request = take_from(slab, client);
    slab->refs--;
    return request_enqueue(request);
}

struct request *request_enqueue(struct request *request) {
    struct client *client = client_of(&request->call);
    *(client->oldest ? &client->newest->next : &client->oldest) = request;
    client->newest = request;
    if (client->reply_mode != REPLY_ON) {
        request->flags = REQUEST_SILENT;
        if (client->reply_mode == REPLY_SKIP)
            client->reply_mode = REPLY_ON;
    }
    uint32_t weight = sampler_offer(&client->worker->sampler);
    if (weight > 0)
        traffic_sample(request, weight);
    return request;
}

void request_discard(struct request *request) {
    struct client *client = client_of(&request->call);
    client->pending--;
    if (request->statement)
        statement_free(request->statement);
    if (request->transaction)
        transaction_free(request->transaction);
    block_release(request->slab);
}

static inline void retire_oldest(struct client *client) {
    struct request *request = client->oldest;
    client->oldest = request->next;
    client->muted |= (request->flags & REQUEST_LAST) != 0;
    request_discard(request);
}

static inline bool is_heard(const struct client *client, const struct request *request) {
    return !(request->flags & REQUEST_SILENT) && !client->muted && client->state != CLIENT_CLOSED;
}

static void hold_reply(struct client *client, struct request *request, struct slice reply) {
    request->flags |= REQUEST_DONE;
    client->held_replies++;
    request->reply = slice_borrow(SPAN(""));
    if (!is_heard(client, request) || reply.bytes.len == 0)
        return;
    client->held_bytes += reply.bytes.len;
    request->reply = room_keep(&client->held_room, reply);
}

static void release_held_replies(struct client *client) {
    while (client->oldest && client->oldest->flags & REQUEST_DONE) {
        struct slice reply = client->oldest->reply;
        client->held_bytes -= reply.bytes.len;
        client->held_replies--;
        if (is_heard(client, client->oldest))
            outbox_add(&client->out, reply);
        block_release(reply.block);
        retire_oldest(client);
    }
    if (client->held_replies == 0) {
        block_release(client->held_room);
        client->held_room = NULL;
    }
}

void requests_drop_replies(struct client *client) {
    for (struct request *request = client->oldest; request; request = request->next) {
        if (request->flags & REQUEST_DONE) {
            client->held_bytes -= request->reply.bytes.len;
            slice_release(&request->reply);
        }
    }
}

static void adjust_window(struct client *client, const struct request *request, size_t reply_len) {
    int64_t wider = client->window + (client->window_is_full ? request->answers : 0);
    int64_t fitting = WIDEST_WINDOW;
    if (reply_len > (size_t)SMALL_REPLY * request->answers) {
        fitting = max_i64((int64_t)WINDOW_BYTES * request->answers / (int64_t)reply_len, 1);
        if (reply_len >= (size_t)HEAVY_MESSAGE * request->answers)
            client->heavy_until = client_now(client) + HEAVY_SPELL_MS;
    }
    client->window = (uint32_t)min_i64(wider, fitting);
}

void request_answer(struct request *request, struct slice reply) {
    struct client *client = client_of(&request->call);
    if (request->flags & REQUEST_SAMPLED)
        traffic_note_latency(request);
    adjust_window(client, request,
                  reply.bytes.len + (request->call.flags & CALL_BEGUN ? request->streamed : 0));
    if (request != client->oldest) {
        hold_reply(client, request, reply);
        if (client->held_bytes > OUTPUT_MARK)
            client_wake(client);
        return;
    }
    if (is_heard(client, request))
        outbox_add(&client->out, reply);
    retire_oldest(client);
    if (client->held_replies > 0)
        release_held_replies(client);
    client_wake(client);
}

void request_answer_text(struct request *request, struct text *reply) {
    request_answer(request, text_slice(reply));
    text_release(reply);
}

bool request_take_piece(struct call *call, struct slice piece, size_t known_length) {
    struct request *request = CONTAINER_OF(call, struct request, call);
    struct client *client = client_of(call);
    if (!(call->flags & CALL_BEGUN)) {
        if ((request->answers == 1 && reply_is_error(piece.bytes)) ||
            forward_must_see_more(request, piece.bytes, known_length))
            return false;
        if (is_heard(client, request) && request != client->oldest &&
            !(request->flags & REQUEST_TOO_BIG))
            return false;
        request->streamed = 0;
    }
    request->streamed += piece.bytes.len;
    if (request->answers > 1)
        traffic_note_piece(request, piece.bytes);
    size_t known = request->streamed + known_length - piece.bytes.len;
    if (known > (size_t)SMALL_REPLY * request->answers)
        adjust_window(client, request, known);
    if (is_heard(client, request) && !(request->flags & REQUEST_TOO_BIG)) {
        outbox_add(&client->out, piece);
        client_wake(client);
    }
    return true;
}

bool client_closes_on_failure(const struct client *client) {
    const struct config *config = client->worker->server->config;
    enum backend_mode mode = client->worker->router->topology.mode;
    if (config->backend.on_failure != ON_FAILURE_BY_BACKEND)
        return config->backend.on_failure == ON_FAILURE_CLOSE;
    if (mode >= MODE_SINGLE)
        return mode == MODE_SINGLE;
    return config->backend.sentinel_master || config->backend.nodes.count == 1;
}

bool write_failure(struct client *client, enum outcome outcome, struct text *out) {
    struct stats *stats = &client->worker->loop.stats;
    if (client->state == CLIENT_CLOSED)
        return false;
    if (outcome == OUTCOME_NO_ROOM || outcome == OUTCOME_CONTENDED) {
        stat_add(stats, STAT_ERRORS_OVERLOADED, 1);
        write_error(out, "OVERLOADED %s; the command did not run",
                    outcome == OUTCOME_NO_ROOM
                        ? "limits.memory has been reached"
                        : "other writers kept its keys from being measured within backend.timeout");
        return true;
    }
    if (outcome == OUTCOME_LOGGED_OUT)
        return false;
    bool in_doubt = outcome == OUTCOME_IN_DOUBT;
    stat_add(stats, in_doubt ? STAT_ERRORS_INDOUBT : STAT_ERRORS_UNAVAILABLE, 1);
    if (client_closes_on_failure(client))
        return false;
    write_error(out, in_doubt ? "INDOUBT the write was sent, and whether it took effect is unknown"
                              : "UNAVAILABLE no backend answered in time; nothing was changed");
    return true;
}

void request_fail(struct request *request, enum outcome outcome) {
    struct client *client = client_of(&request->call);
    struct text reply = {0};
    bool cut_short = request->call.flags & CALL_BEGUN;
    if (request->transaction)
        transaction_write_queued(request->transaction, &reply);
    if (cut_short || !write_failure(client, outcome, &reply)) {
        text_release(&reply);
        request->flags |= REQUEST_LAST;
        client_end(client);
        /* Later requests must not run without the one that failed. */
        client->caller.gives_up = true;
    }
    request_answer_text(request, &reply);
}

enum progress client_answer(struct client *client, struct span reply) {
    request_answer(request_new(client), slice_borrow(reply));
    return PROGRESS_TAKEN;
}

enum progress client_refuse(struct client *client, const char *format, ...) {
    char message[512];
    struct text reply = {0};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    write_error(&reply, "%s", message);
    request_answer_text(request_new(client), &reply);
    return PROGRESS_TAKEN;
}

enum progress client_overloaded(struct client *client, const char *limit) {
    stat_add(&client->worker->loop.stats, STAT_ERRORS_OVERLOADED, 1);
    return client_refuse(client, "OVERLOADED the request would pass %s, and did not run", limit);
}

/* It must not pass a reply that Redis sent before it: an invalidation would miss the value. */
void client_push(struct client *client, struct slice message) {
    struct request *before = NULL;
    for (struct request *request = client->oldest; request; request = request->next) {
        if ((request->flags & REQUEST_DONE && request->call.done) ||
            request->call.flags & CALL_BEGUN || request->flags & REQUEST_IN_PARTS)
            before = request;
    }
    if (!before) {
        if (client->state != CLIENT_CLOSED && !client->muted)
            outbox_add(&client->out, message);
        client_wake(client);
        return;
    }
    struct request *push = request_prepare(client);
    push->flags = REQUEST_IN_PARTS;
    push->next = before->next;
    before->next = push;
    if (client->newest == before)
        client->newest = push;
    hold_reply(client, push, message);
    client_wake(client);
}
