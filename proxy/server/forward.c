/* The way of an ordinary request: budget, route, backend, and back. */
#include "handlers.h"
#include "traffic.h"

enum { MOST_HEAVY_LINKS = 64, GIVE_WAY_MS = 5, LONGEST_SAMPLE_KEY = 128 };

struct route route_of(const struct client *client, const struct statement *statement) {
    struct route route = {NO_SLOT, statement->command->flags & COMMAND_MAY_WRITE ? CALL_WRITES : 0};
    if (statement->command->flags & COMMAND_RUNS_SCRIPT)
        route.flags |= CALL_RUNS_SCRIPT;
    if (router_is_cluster(client->worker->router)) {
        bool several = false;
        route.slot = statement_slot(statement, &several);
        if (several && route.slot < SLOTS)
            route.flags |= CALL_SEVERAL_KEYS;
    }
    return route;
}

bool client_has_one_way(const struct client *client) {
    const struct router *router = client->worker->router;
    return router->topology.mode == MODE_SINGLE && client->logged_in && client->vetted &&
           !client->transaction && !client->split && client->split_verdict == 0 &&
           client->reply_mode == REPLY_ON && client->failure == OUTCOME_REPLY &&
           client->fallbacks == 0 && !router->directory->config->backend.sentinel_master &&
           client_closes_on_failure(client);
}

bool choose_links(struct client *client, size_t request_len) {
    bool heavy = request_len >= HEAVY_MESSAGE || client_now(client) < client->heavy_until;
    if (!heavy ||
        (request_len < RISKY_REQUEST && client->worker->router->private_links >= MOST_HEAVY_LINKS))
        return true;
    return client_use_own_links(client);
}

void note_write(struct client *client, const struct statement *statement) {
    if (client->sample_key || !(statement->command->flags & COMMAND_MAY_WRITE))
        return;
    struct key_list keys = statement_keys(statement);
    struct span key = keys.count > 0 ? statement->argv[key_position(&keys, 0)] : SPAN("");
    client->sample_key = mem_copy(key.data, (size_t)min_i64((int64_t)key.len, LONGEST_SAMPLE_KEY));
}

bool forward_must_see_more(struct request *request, struct span start, size_t known_length) {
    const struct writer *writer = &client_of(&request->call)->writer;
    struct text refusal = {0};
    if (!(request->flags & REQUEST_GAUGED))
        return false;
    const struct rule *rule = reply_rule(writer, request->statement);
    /* A reload may have taken the rule away. */
    if (rule && rule->max_reply_bytes && (int64_t)known_length <= rule->max_reply_bytes)
        return true;
    request->flags &= ~REQUEST_GAUGED;
    if (reply_is_refused(writer, request->statement, start, known_length, &refusal)) {
        request->flags |= REQUEST_TOO_BIG;
        request->reply = text_slice(&refusal);
    }
    return false;
}

void request_answer_gauged(struct request *request, struct slice reply) {
    struct text refusal = {0};
    if (request->flags & REQUEST_GAUGED &&
        reply_is_refused(&client_of(&request->call)->writer, request->statement, reply.bytes,
                         reply.bytes.len, &refusal))
        request_answer_text(request, &refusal);
    else
        request_answer(request, reply);
}

static void measured_after_all(void *context, enum outcome outcome, struct slice reply) {
    struct request *request = context;
    client_of(&request->call)->fallbacks--;
    if (outcome == OUTCOME_REPLY)
        request_answer(request, reply);
    else
        request_fail(request, outcome);
}

/* Redis denied a guard. If later requests have run, the write can no longer take its place. */
static void fall_back(struct request *request, enum settlement settlement) {
    struct client *client = client_of(&request->call);
    request->statement = guard_unwrap(client->worker->router->topology.commands,
                                      reply_last(request->call.request.bytes));
    request->call.replies = 1;
    if (settlement == SETTLED_DENIED) {
        request->call.flags = CALL_WRITES;
        request_send(request, request->statement->request);
        return;
    }
    client->fallbacks++;
    measure_start(&client->writer,
                  &(struct measure_request){.statements = &request->statement,
                                            .count = 1,
                                            .refuse_only = request != client->newest,
                                            .done = measured_after_all,
                                            .context = request});
}

__attribute__((noinline)) static void conclude(struct request *request, enum outcome outcome,
                                               struct slice reply) {
    struct client *client = client_of(&request->call);
    struct text rewritten = {0};
    enum settlement settlement = SETTLED;
    request_prefetch_later(request, sizeof *request);
    if (request->next && request->next->ticket.rule)
        ledger_prefetch(&request->next->ticket.claim);
    for (; request->skipped_replies > 0; request->skipped_replies--)
        reply_take(&reply.bytes);
    if (ticket_is_issued(&request->ticket))
        settlement = budget_settle(&client->writer, &request->ticket, outcome, &reply, &rewritten);
    if (request->flags & REQUEST_TOO_BIG) {
        rewritten.block = request->reply.block;
        reply = text_slice(&rewritten);
        outcome = OUTCOME_REPLY;
    }
    if (outcome != OUTCOME_REPLY) {
        request_fail(request, outcome);
    } else if (settlement != SETTLED) {
        fall_back(request, settlement);
    } else {

        client->was_refused |= rewritten.block && span_starts(reply.bytes, "-BIGKEY");
        request_answer_gauged(request, reply);
    }
    text_release(&rewritten);
}

static void note_replies(struct request *request, struct span replies) {
    struct client *client = client_of(&request->call);
    if (request->call.flags & CALL_BEGUN)
        return;
    if (request->transaction) {
        transaction_check_opening(client, replies);
    } else if (span_starts(replies, "-ERR Protocol error")) {
        request->flags |= REQUEST_LAST;
        client_end(client);
    } else if (reply_is_denial(replies)) {
        pool_doubt_rights(client->caller.pool);
    }
}

static void replied(struct call *call, enum outcome outcome, struct slice reply) {
    struct request *request = CONTAINER_OF(call, struct request, call);
    struct client *client = client_of(call);
    request_prefetch_later(request, offsetof(struct request, ticket.key));
    client->sent_bytes -= call->request.bytes.len;
    client->written_nodes |= (uint64_t)(call->flags & CALL_WRITES) << call->node % 64;
    if (outcome == OUTCOME_REPLY && traffic_is_notable(request, reply.bytes))
        traffic_note_call(request, reply.bytes);
    if (outcome != OUTCOME_REPLY || request->flags || request->skipped_replies ||
        ticket_is_issued(&request->ticket) || call->replies > 1 || reply.bytes.data[0] == '-') {
        if (outcome == OUTCOME_REPLY)
            note_replies(request, reply.bytes);
        conclude(request, outcome, reply);
    } else {
        request_answer(request, reply);
    }
}

void request_send(struct request *request, struct slice bytes) {
    struct client *client = client_of(&request->call);
    request->call.done = replied;
    client->sent_bytes += bytes.bytes.len;
    call_send(&client->caller, &request->call, bytes);
    if (request->ticket.rule)
        request->ticket.key.data =
            request->call.request.bytes.data + (request->ticket.key.data - bytes.bytes.data);
}

enum progress forward_to(struct client *client, const struct statement *statement,
                         struct call shape) {
    if (!choose_links(client, statement->request.bytes.len))
        return PROGRESS_HELD;
    struct request *request = request_new(client);
    request->call.replies = 1;
    request->call.slot = shape.slot;
    request->call.node = shape.node;
    request->call.flags = shape.flags;
    request_send(request, statement->request);
    return PROGRESS_TAKEN;
}

static void send_with_caching(struct request *request, const struct statement *statement) {
    struct text both = {0};
    request->skipped_replies = write_caching(client_of(&request->call), &both);
    request->call.replies += request->skipped_replies;
    request->call.flags &= ~(uint32_t)CALL_IN_PIECES;
    size_t prefix = text_slice(&both).bytes.len;
    text_append(&both, statement->request.bytes);
    if (request->ticket.rule)
        request->ticket.key.data =
            both.block->data + prefix + (request->ticket.key.data - statement->request.bytes.data);
    request_send(request, text_slice(&both));
    text_release(&both);
}

static inline void send_statement(struct request *request, const struct statement *statement,
                                  struct route route) {
    request->call.replies = 1;
    request->call.slot = route.slot;
    request->call.flags = route.flags | (ticket_is_issued(&request->ticket) ? 0 : CALL_IN_PIECES);
    if (route.slot == MANY_SLOTS)
        spread_send(request, statement);
    else if (client_of(&request->call)->caching)
        send_with_caching(request, statement);
    else
        request_send(request, statement->request);
}

static void send_judged(struct request *request) {
    struct client *client = client_of(&request->call);
    if (request->statement->command->flags & COMMAND_GROWS)
        budget_note_growth(&client->writer, request->statement);
    send_statement(request, request->statement, route_of(client, request->statement));
}

/* An empty verdict lets the request go on its ordinary way. */
static void judged(void *context, enum outcome outcome, struct slice verdict) {
    struct request *request = context;
    struct client *client = client_of(&request->call);
    client->busy = false;
    client_wake(client);
    if (outcome != OUTCOME_REPLY) {
        request_fail(request, outcome);
    } else if (verdict.bytes.len > 0) {
        traffic_note_statement(request, request->statement, verdict.bytes);
        request_answer(request, verdict);
    } else {
        send_judged(request);
    }
    client->caching = CACHING_UNSET;
}

static enum progress measure(struct client *client, const struct statement *statement,
                             struct route route) {
    if (!client_is_drained(client))
        return PROGRESS_HELD;
    struct request *request = request_new(client);
    request->statement = statement_keep(statement);
    client->busy = true;
    client->written_nodes = UINT64_MAX;
    /* Its EXEC would end the client's WATCH. */
    bool own_links = caller_has_own_links(&client->caller) && !client->watch.active;
    measure_start(&client->writer, &(struct measure_request){.statements = &request->statement,
                                                             .count = 1,
                                                             .judge_only = route.slot == MANY_SLOTS,
                                                             .use_own_links = own_links,
                                                             .done = judged,
                                                             .context = request});
    return PROGRESS_TAKEN;
}

__attribute__((noinline)) static enum progress
forward_growth(struct client *client, const struct statement *statement, struct route route) {
    struct request *request = request_prepare(client);
    struct text out = {0};
    request_prefetch_later(request, sizeof *request);
    enum verdict verdict = budget_admit(&client->writer, statement, &request->ticket, &out);
    if (verdict == VERDICT_FORWARD) {
        send_statement(request_enqueue(request), statement, route);
    } else if (verdict == VERDICT_GUARD) {
        client->wants_scouts = scouting_pays(&client->writer, &request->ticket);
        send_statement(request_enqueue(request), &(struct statement){.request = text_slice(&out)},
                       route);
        text_release(&out);
    } else if (verdict == VERDICT_REFUSE) {
        traffic_note_statement(request_enqueue(request), statement, text_slice(&out).bytes);
        request_answer_text(request, &out);
    } else {
        request_discard(request);
        if (verdict == VERDICT_MEASURE)
            return measure(client, statement, route);
        if (verdict == VERDICT_WAIT)
            return dispatch_later(client, OUTCOME_UNAVAILABLE);
        client_right(client, RIGHT_SCRIPT, statement->argv[1]);
        return PROGRESS_HELD;
    }
    return PROGRESS_TAKEN;
}

__attribute__((noinline)) static enum progress
forward_gauged(struct client *client, const struct statement *statement, struct route route) {
    struct request *request = request_new(client);
    request->statement = statement_keep(statement);
    request->flags |= REQUEST_GAUGED;
    if (!reply_needs_gauging(&client->writer, statement)) {
        send_statement(request, statement, route);
        return PROGRESS_TAKEN;
    }
    /* The questions follow the client's earlier requests, so they see what those did. */
    client->busy = true;
    gauge_start(&client->writer, &request->statement, 1, judged, request);
    return PROGRESS_TAKEN;
}

struct statement *unlink_for(struct client *client, const struct statement *statement, bool *held) {
    *held = false;
    if (!command_is_del(statement->command))
        return NULL;
    size_t key = 1;
    while (key < statement->argc && !budget_is_enforced(&client->writer, statement->argv[key]))
        key++;
    if (key == statement->argc)
        return NULL;
    enum answer answer = client_right(client, RIGHT_UNLINK, statement->argv[key]);
    *held = answer == ANSWER_UNKNOWN;
    if (answer != ANSWER_YES)
        return NULL;
    return statement_rename(client->worker->router->topology.commands, statement, "UNLINK");
}

__attribute__((noinline)) static enum progress
forward_delete(struct client *client, const struct statement *statement, struct route route) {
    bool held = false;
    struct statement *unlink = unlink_for(client, statement, &held);
    if (!held)
        send_statement(request_new(client), unlink ? unlink : statement, route);
    statement_free(unlink);
    return held ? PROGRESS_HELD : PROGRESS_TAKEN;
}

bool must_keep_order(const struct client *client, struct route route) {
    bool could_overtake =
        route.slot == MANY_SLOTS
            ? client->caller.filtering && client->caller.in_flight > 0 &&
                  (route.flags & CALL_WRITES || client->caller.delays_writes)
            : caller_could_overtake(&client->caller, route.slot, route.flags & CALL_WRITES);
    return could_overtake || client->fallbacks > 0;
}

enum progress forward(struct client *client, const struct statement *statement) {
    const struct command *command = statement->command;
    struct route route = route_of(client, statement);
    if (route.slot == MANY_SLOTS && command->handling != HANDLE_SPREAD)
        return client_answer(client, SPAN(CROSSSLOT_ERROR));
    if ((must_keep_order(client, route) && !client_is_drained(client)) ||
        !choose_links(client, statement->request.bytes.len))
        return PROGRESS_HELD;

    if (command->flags & COMMAND_READS && reply_rule(&client->writer, statement))
        return forward_gauged(client, statement, route);
    if (command->flags & COMMAND_MAY_WRITE) {
        note_write(client, statement);
        if (budget_is_held(&client->writer, statement) &&
            (!client->waiting_since || client_now(client) - client->waiting_since < GIVE_WAY_MS))
            return dispatch_later(client, OUTCOME_CONTENDED);
        if (!(command->flags & COMMAND_GROWS))
            return forward_delete(client, statement, route);
        if (!budget_is_unconcerned(&client->writer, statement))
            return forward_growth(client, statement, route);
    }
    send_statement(request_new(client), statement, route);
    return PROGRESS_TAKEN;
}
