/* Looks at a sample of the requests, and at all large ones: how long they took, and on which keys.
 */
#include "traffic.h"

#include "transaction.h"

#include <time.h>

static int64_t precise_microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void traffic_sample(struct request *request, uint32_t weight) {
    request->flags |= REQUEST_SAMPLED;
    request->sample.weight = weight;
    request->sample.started_us = precise_microseconds();
}

void traffic_note_latency(const struct request *request) {
    struct worker *worker = client_of(&request->call)->worker;
    if (request->sample.started_us)
        stats_add_latency(&worker->loop.stats, precise_microseconds() - request->sample.started_us,
                          (int64_t)request->sample.weight * request->answers);
}

static int64_t sampled_weight(const struct request *request) {
    return request->flags & REQUEST_SAMPLED ? request->sample.weight : 0;
}

/* For each command of a run or a transaction, which are sampled once more. */
static int64_t member_weight(const struct request *request) {
    int64_t weight = sampled_weight(request);
    return weight ? weight * sampler_offer(&client_of(&request->call)->worker->member_sampler) : 0;
}

static bool is_large(size_t request_len, size_t reply_len) {
    return request_len >= NOTABLE_MESSAGE || reply_len >= NOTABLE_MESSAGE;
}

/* Some writes tell their key's size, also where no rule asks for it. */
static void note_size(const struct writer *writer, const struct sighting *sighting,
                      const struct statement *statement, struct span reply) {
    struct change change;
    if (!(statement->command->flags & COMMAND_GROWS) || statement_change_count(statement) != 1)
        return;
    statement_change(statement, 0, &change);
    struct key_size size = {change.type, SIZE_UNKNOWN, SIZE_UNKNOWN, false};
    if (change.kind == CHANGE_SET && span_starts(reply, "+OK"))
        size.size = change.count;
    else if (change.flags & REPLIES_SIZE)
        reply_to_integer(reply, &size.size);
    /* A list that is cut in the same step replies with its length before the cut. */
    bool is_passing = size_fullness(&size, sighting->rule) > 1 && change.kind == CHANGE_PUSH &&
                      budget_is_enforced(writer, sighting->key);
    if (size.size > 0 && !is_passing && span_equals(*change.key, sighting->key))
        watchlist_note_size(sighting, &size);
}

/* One command's reply, and how many small commands that stands for. */
struct response {
    struct span reply; /* empty if it did not arrive in one piece */
    size_t len;
    int64_t weight;
};

static struct response whole_response(const struct request *request, struct span reply) {
    return (struct response){reply, reply.len, sampled_weight(request)};
}

static void note_command(const struct request *request, const struct statement *statement,
                         struct response response) {
    const struct client *client = client_of(&request->call);
    size_t request_len = statement->request.bytes.len;
    int64_t weight = is_large(request_len, response.len) ? 1 : response.weight;
    if (weight == 0)
        return;
    struct key_list keys = statement_keys(statement);
    if (keys.count == 0)
        return;
    struct span key = statement->argv[key_position(&keys, 0)];
    struct sighting sighting = sighting_of(
        &client->writer, policy_match(worker_policy(client->worker), key.data, key.len), key);
    watchlist_note_traffic(&sighting, (int64_t[]){(int64_t)request_len, (int64_t)response.len},
                           weight);
    note_size(&client->writer, &sighting, statement, response.reply);
}

/* The worker's own frame may hold a request that is being dealt with. */
static void note_request_bytes(const struct request *request, struct span bytes,
                               struct response response) {
    struct worker *worker = client_of(&request->call)->worker;
    struct frame *frame = &worker->traffic_frame;
    const struct frame_limits limits = {INT64_MAX, RESP_MAX_ARGUMENTS, true};
    frame_request(&(struct request_framer){0}, bytes, &limits, frame);
    note_command(request,
                 &(struct statement){
                     command_find(worker->router->topology.commands, frame->argc, frame->argv),
                     frame->argc, frame->argv, slice_borrow(bytes)},
                 response);
    if (frame->argv_capacity > WIDEST_WINDOW)
        frame_release(frame);
}

/* A run's requests are framed only as far as one of them has to be looked at. */
static void note_in_run(struct request *request, struct span reply, int64_t weight) {
    struct tally *tally = &request->tally;
    struct span rest = span_from(request->call.request.bytes, tally->request_offset);
    struct span bytes = {0};
    for (; tally->requests <= tally->replies; tally->requests++) {
        bytes = reply_take(&rest);
        tally->request_offset += (uint32_t)bytes.len;
    }
    note_request_bytes(request, bytes,
                       (struct response){reply.len == tally->reply_len ? reply : SPAN(""),
                                         tally->reply_len, weight});
}

void traffic_note_piece(struct request *request, struct span piece) {
    struct tally *tally = &request->tally;
    if (!(request->call.flags & CALL_BEGUN))
        *tally = (struct tally){.framer.values_left = 1};
    while (piece.len > 0) {
        size_t used = 0;
        enum frame_status status = frame_reply(&tally->framer, piece, &used);
        tally->reply_len += used;
        if (status != FRAME_DONE)
            return;
        int64_t weight = member_weight(request);
        if (weight > 0 || is_large(0, tally->reply_len))
            note_in_run(request, (struct span){piece.data, used}, weight);
        piece = span_from(piece, used);
        tally->replies++;
        tally->reply_len = 0;
        tally->framer.values_left = 1;
    }
}

static void note_transaction(const struct request *request, struct span replies) {
    const struct transaction *transaction = request->transaction;
    struct span items = SPAN("");
    if (replies.len == 0 || reply_open(reply_last(replies), &items) <= 0)
        items = SPAN("");
    for (size_t i = 0; i < transaction->count; i++) {
        struct span item = reply_take(&items);
        note_command(request, transaction->statements[i],
                     (struct response){item, item.len, member_weight(request)});
    }
}

void traffic_note_statement(const struct request *request, const struct statement *statement,
                            struct span reply) {
    if (!request->transaction)
        note_command(request, statement, whole_response(request, reply));
    else if (request->flags & REQUEST_SAMPLED || is_large(request->transaction->bytes, reply.len))
        note_transaction(request, reply);
}

/* What counts is the client's write and its reply, not the script around them. */
static void note_guarded(const struct request *request, struct span reply) {
    struct statement *write =
        guard_unwrap(client_of(&request->call)->worker->router->topology.commands,
                     reply_last(request->call.request.bytes));
    struct span items;
    traffic_note_statement(request, write,
                           reply_open(reply, &items) > 0 ? reply_take(&items) : reply);
    statement_free(write);
}

void traffic_note_call(struct request *request, struct span replies) {
    struct span sent = request->call.request.bytes;
    /* A CLIENT CACHING may have gone ahead of it. */
    for (uint32_t i = 0; i < request->skipped_replies && !request->transaction; i++) {
        reply_take(&sent);
        reply_take(&replies);
    }
    if (request->transaction)
        note_transaction(request, replies);
    else if (request->answers > 1)
        traffic_note_piece(request, replies);
    else if (request->ticket.rule && request->ticket.guarded)
        note_guarded(request, replies);
    else if (request->call.flags & CALL_BEGUN)
        note_request_bytes(request, sent,
                           (struct response){SPAN(""), request->streamed + replies.len, 1});
    else
        note_request_bytes(request, sent, whole_response(request, replies));
}

void traffic_note_length(const struct request *request, const struct statement *statement,
                         size_t reply_len) {
    note_command(request, statement,
                 (struct response){SPAN(""), reply_len, sampled_weight(request)});
}
