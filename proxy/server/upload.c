/* A large string that no rule will stop moves from the client's socket to its own link without a
 * copy. So a slow client holds up nobody else, and Redis drops a request that never ends.
 *
 * The request keeps its full place in the inbox, with a hole where the value would be. Its last
 * bytes follow only once it has been judged whole. It can never be sent a second time, so this is
 * only for a server that redirects nothing, and whose loss closes the client. */
#include "handlers.h"

enum { MOST_WORDS = 4, WORTH_PASSING = 32 * 1024 };

static bool value_would_pass(const struct client *client, const struct statement *statement) {
    const struct command *command = statement->command;
    if (!(command->flags & COMMAND_SETS_STRINGS) || !(command->flags & COMMAND_ONE_KEY) ||
        statement->argc != (size_t)abs(command->arity))
        return false;
    struct span key = statement->argv[1];
    const struct rule *rule = policy_match(worker_policy(client->worker), key.data, key.len);
    return !may_concern_split_keys(client, statement) &&
           (!budget_is_enforced(&client->writer, key) || !rule->max_bytes ||
            (int64_t)statement->argv[statement->argc - 1].len <= rule->max_bytes);
}

static bool may_begin(struct client *client, struct span held) {
    if (client->stream.tls || client->needed < HEAVY_MESSAGE || client->needed > UINT32_MAX ||
        client->pending > 0 || client->busy || client->was_refused || client->caller.listening ||
        caller_is_busy(&client->caller) || !client_has_one_way(client) ||
        client_has_link_state(client))
        return false;
    struct span argv[MOST_WORDS];
    size_t argc = 0;
    size_t begun = frame_beginning(held, argv, MOST_WORDS, &argc);
    if (begun < 2)
        return false;
    const struct command *command =
        command_find(client->worker->router->topology.commands, argc, argv);
    return value_would_pass(client,
                            &(struct statement){command, begun, argv, slice_borrow(held)}) &&
           choose_links(client, client->needed) && caller_has_own_links(&client->caller) &&
           passage_open(&client->caller);
}

size_t upload_wants(struct client *client) {
    struct span held = inbox_slice(&client->in).bytes;
    if (!client->caller.has_passage) {
        if (client->framer.scanned < held.len + WORTH_PASSING || !may_begin(client, held))
            return 0;
        client->upload_end = (uint32_t)(client->framer.scanned - strlen("\r\n"));
    }
    return client->upload_end > held.len ? client->upload_end - held.len : 0;
}

enum progress upload_finish(struct client *client, const struct statement *statement) {
    struct request *request = request_prepare(client);
    enum verdict verdict = may_concern_split_keys(client, statement)
                               ? VERDICT_REFUSE
                               : budget_admit(&client->writer, statement, &request->ticket, NULL);
    if (verdict != VERDICT_FORWARD) {
        request_discard(request);
        if (verdict == VERDICT_WAIT)
            return dispatch_later(client, OUTCOME_UNAVAILABLE);
        passage_abandon(&client->caller);
        stat_add(&client->worker->loop.stats, STAT_ERRORS_OVERLOADED, 1);
        return client_refuse(client, "OVERLOADED the rule for its key changed while the request "
                                     "arrived; the command did not run");
    }
    note_write(client, statement);
    request->call.replies = 1;
    request->call.slot = NO_SLOT;
    request->call.flags =
        CALL_WRITES | CALL_ENDS_PASSAGE | (ticket_is_issued(&request->ticket) ? 0 : CALL_IN_PIECES);
    request_send(request_enqueue(request), statement->request);
    return PROGRESS_TAKEN;
}
