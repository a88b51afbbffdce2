/* Hands requests to errands. Those that a client has pipelined travel in one. */
#include "split.h"

#include "traffic.h"

enum { MOST_COLLECTED_BYTES = 256 * 1024 };

struct split_turn *split_turn_new(struct client *client, const struct errand_hooks *hooks,
                                  void *work) {
    struct split_turn *turn = client->split = account_alloc(sizeof *turn);
    *turn = (struct split_turn){.client = client, .phase = SPLIT_RUNNING, .work = work};
    turn->errand =
        errand_new(client->worker->splitter, &client->caller, client->writer.name, hooks, turn);
    return turn;
}

void *split_turn_end(struct split_turn *turn) {
    void *work = turn->work;
    turn->client->split = NULL;
    client_wake(turn->client);
    account_free(turn, sizeof *turn);
    return work;
}

static const struct rule *rule_of(const struct client *client, struct span key) {
    return policy_match(worker_policy(client->worker), key.data, key.len);
}

void split_see(void *turn, struct span key, enum value_type type, int64_t size, bool is_split) {
    struct client *client = ((struct split_turn *)turn)->client;
    struct sighting sighting = sighting_of(&client->writer, rule_of(client, key), key);
    watchlist_note_size(&sighting, &(struct key_size){type, size, SIZE_UNKNOWN, is_split});
}

void split_refuse(void *turn, struct span key, struct span reason) {
    struct client *client = ((struct split_turn *)turn)->client;
    const struct rule *rule = rule_of(client, key);
    if (rule)
        report_event(&client->writer, rule, key, EVENT_WRITE_REFUSED, 1);
    if (log_allowed(LOG_VERDICT))
        log_line("refused a write from %s: %.*s", client->writer.name, (int)reason.len,
                 reason.data);
}

void split_account(struct client *client, const struct split_reply *reply) {
    if (reply->statement->command->flags & COMMAND_MAY_WRITE)
        client->written_nodes = UINT64_MAX;
    if (reply->grows_other_keys)
        budget_note_growth(&client->writer, reply->statement);
}

/* The parts of a long reply go out as they are, if nothing is owed before it. */
static void answer_in_parts(struct request *request, const struct split_reply *reply) {
    size_t left = reply->start.bytes.len + reply->rest->bytes;
    struct slice part = reply->start;
    struct text whole = {0};
    if (request != client_of(&request->call)->oldest) {
        split_reply_write(reply, &whole);
        request_answer_text(request, &whole);
        return;
    }
    for (const struct outbox_segment *next = reply->rest->head;; next = next->next) {
        if (part.bytes.len > 0) {
            request_take_piece(&request->call, part, left);
            request->call.flags |= CALL_BEGUN;
        }
        left -= part.bytes.len;
        if (!next)
            break;
        part = next->slice;
    }
    request_answer(request, slice_borrow(SPAN("")));
}

bool split_reply_is_refused(struct client *client, const struct split_reply *reply,
                            struct text *out) {
    bool starts_later = reply->start.bytes.len == 0 && reply->rest->head;
    return reply->statement->command->flags & COMMAND_READS &&
           reply_is_refused(&client->writer, reply->statement,
                            starts_later ? reply->rest->head->slice.bytes : reply->start.bytes,
                            reply->start.bytes.len + reply->rest->bytes, out);
}

static void answer(void *turn, void *tag, const struct split_reply *reply) {
    struct client *client = ((struct split_turn *)turn)->client;
    struct request *request = tag;
    size_t len = reply->start.bytes.len + reply->rest->bytes;
    struct text refusal = {0};
    struct split_reply unreserved = *reply;
    unreserved.grows_other_keys &= !ticket_is_issued(&request->ticket);
    split_account(client, &unreserved);
    if (ticket_is_issued(&request->ticket))
        budget_settle(&client->writer, &request->ticket, reply->outcome, &(struct slice){0}, NULL);
    if (reply->outcome != OUTCOME_REPLY) {
        request_fail(request, reply->outcome);
        return;
    }
    traffic_note_length(request, reply->statement, len);
    if (split_reply_is_refused(client, reply, &refusal))
        request_answer_text(request, &refusal);
    else if (reply->rest->bytes > 0)
        answer_in_parts(request, reply);
    else
        request_answer(request, reply->start);
}

static void finish(void *turn) {
    ((struct split_turn *)turn)->client->busy = false;
    split_turn_end(turn);
}

void split_seal(struct client *client) {
    struct split_turn *turn = client->split;
    if (turn->phase != SPLIT_COLLECTING)
        return;
    turn->phase = SPLIT_RUNNING;
    client->busy = true;
    errand_start(turn->errand);
}

void split_set_preamble(struct client *client) {
    struct text preamble = {0};
    write_caching(client, &preamble);
    errand_set_preamble(client->split->errand, text_slice(&preamble).bytes);
    text_release(&preamble);
}

/* False if the client's earlier requests must be answered first. */
static bool may_follow(struct client *client, const struct statement *statement) {
    struct route route = route_of(client, statement);
    route.flags |= CALL_WRITES;
    return (!must_keep_order(client, route) || client_is_drained(client)) &&
           choose_links(client, statement->request.bytes.len);
}

static enum progress handle_planned(struct client *client, const struct statement *statement) {
    static const struct errand_hooks hooks = {answer, finish, SPLIT_HOOKS};
    struct split_turn *turn = client->split;
    size_t len = statement->request.bytes.len;
    if (turn && (turn->bytes + len > MOST_COLLECTED_BYTES || len >= HEAVY_MESSAGE ||
                 must_keep_order(client, route_of(client, statement)) ||
                 (command_is(statement->command, "del") &&
                  pool_right(client->caller.pool, RIGHT_UNLINK) == ANSWER_UNKNOWN))) {
        split_seal(client);
        return PROGRESS_HELD;
    }
    bool is_held = !turn && !may_follow(client, statement);
    struct statement *unlink = is_held ? NULL : unlink_for(client, statement, &is_held);
    if (is_held)
        return PROGRESS_HELD;
    struct request *request = request_prepare(client);
    if (!budget_reserve(&client->writer, statement, &request->ticket)) {
        request_discard(request);
        return dispatch_later(client, OUTCOME_CONTENDED);
    }
    if (!turn) {
        turn = split_turn_new(client, &hooks, NULL);
        turn->phase = SPLIT_COLLECTING;
    }
    note_write(client, statement);
    turn->bytes += len;
    errand_add(turn->errand, unlink ? unlink : statement, SPLIT_PLANNED, request_enqueue(request));
    statement_free(unlink);
    if (client->caching) {
        split_set_preamble(client);
        split_seal(client);
    }
    return PROGRESS_TAKEN;
}

static void probed(void *turn, void *tag, const struct split_reply *reply) {
    struct client *client = ((struct split_turn *)turn)->client;
    (void)tag;
    client->split_verdict = reply->meets_head ? SPLIT_MEETS_HEAD : SPLIT_CLEARED;
    if (reply->outcome == OUTCOME_REPLY && reply->start.bytes.len == 0)
        return;
    client->split_verdict = SPLIT_ANSWERED;
    answer(turn, request_new(client), reply);
}

static enum progress handle_probed(struct client *client, const struct statement *statement) {
    static const struct errand_hooks hooks = {probed, finish, SPLIT_HOOKS};
    if (may_follow(client, statement)) {
        struct split_turn *turn = split_turn_new(client, &hooks, NULL);
        client->busy = true;
        errand_add(turn->errand, statement, SPLIT_PROBED, NULL);
        errand_start(turn->errand);
    }
    return PROGRESS_HELD;
}

static enum progress handle_answered(struct client *client, const struct statement *statement) {
    (void)client;
    (void)statement;
    return PROGRESS_TAKEN;
}

static enum progress handle_forbidden(struct client *client, const struct statement *statement) {
    (void)statement;
    stat_add(&client->worker->loop.stats, STAT_ERRORS_SPLITKEY, 1);
    return client_answer(client, SPAN(FORBIDDEN_NAME_ERROR));
}

static enum progress handle_too_soon(struct client *client, const struct statement *statement) {
    (void)statement;
    return dispatch_later(client, OUTCOME_UNAVAILABLE);
}

handler *split_handler(struct client *client, const struct statement *statement) {
    enum handling handling = statement->command->handling;
    if (client->split_verdict == SPLIT_CLEARED || client->split_verdict == SPLIT_ANSWERED)
        return client->split_verdict == SPLIT_ANSWERED ? handle_answered : NULL;
    if (lists_keys(statement))
        return handle_split_keyspace;
    enum split_way way = split_way(client->worker->splitter, statement);
    if (way == SPLIT_UNCONCERNED)
        return NULL;
    if (way == SPLIT_UNKNOWN || way == SPLIT_FORBIDDEN)
        return way == SPLIT_UNKNOWN ? handle_too_soon : handle_forbidden;
    if (route_of(client, statement).slot == MANY_SLOTS)
        return handling == HANDLE_SPREAD ? handle_split_spread : NULL;
    if (way == SPLIT_PROBED && client->split_verdict == SPLIT_UNASKED)
        return handle_probed;
    return handling == HANDLE_BLOCKING && statement_wait(statement) > NEVER_WAITS
               ? handle_split_blocking
               : handle_planned;
}

bool split_admits(struct client *client, handler *handle) {
    enum split_phase phase = client->split->phase;
    if (phase == SPLIT_PARKED || (phase == SPLIT_COLLECTING && handle == handle_planned))
        return true;
    split_seal(client);
    return false;
}
