/* Looks down a client's pipeline for writes whose keys are worth reading first. */
#include "job.h"
#include "traffic.h"

/* For fewer, the extra round trip costs more than the guards that it saves. */
enum { FEWEST_REQUESTS = 4 };

static void scout_reported(const struct writer *writer) {
    struct client *client = CONTAINER_OF(writer->caller, struct client, caller);
    if (--client->scouts == 0)
        client_question_answered(client, OUTCOME_REPLY);
}

static bool next_statement(const struct client *client, struct span *upcoming,
                           const struct frame_limits *limits, struct statement *statement) {
    struct frame *frame = &client->worker->frame;
    if (upcoming->len == 0 ||
        frame_request(&(struct request_framer){0}, *upcoming, limits, frame) != FRAME_DONE)
        return false;
    *upcoming = span_from(*upcoming, frame->length);
    *statement = (struct statement){
        command_find(client->worker->router->topology.commands, frame->argc, frame->argv),
        frame->argc, frame->argv, slice_borrow(frame->bytes)};
    return statement->command->handling <= HANDLE_SPREAD;
}

void look_ahead(struct client *client, struct span upcoming, const struct frame_limits *limits) {
    struct statement statement;
    struct span rest = upcoming;
    client->wants_scouts = false;
    if (client->scouted_requests > 0)
        return;
    for (int i = 0; i < FEWEST_REQUESTS; i++) {
        if (!next_statement(client, &rest, limits, &statement))
            return;
    }
    while (client->scouted_requests < WIDEST_WINDOW &&
           next_statement(client, &upcoming, limits, &statement)) {
        client->scouted_requests++;
        client->scouts += scout(&client->writer, &statement, scout_reported);
    }
    client->busy = client->scouts > 0;
}

static void flood_is_known(const struct writer *writer) {
    client_question_answered(CONTAINER_OF(writer->caller, struct client, caller), OUTCOME_REPLY);
}

static bool ask_about_flood(struct client *client, struct span upcoming,
                            const struct frame_limits *limits) {
    struct statement statement;
    client->flood = flood_new(&client->writer, flood_is_known);
    client->flood_requests = 0;
    while (client->flood_requests < WIDEST_WINDOW &&
           next_statement(client, &upcoming, limits, &statement) &&
           flood_judge(client->flood, &statement, NULL) == FLOOD_ASKS)
        client->flood_requests++;
    return flood_ask(client->flood);
}

struct span turn_back_flood(struct client *client, struct span input,
                            const struct frame_limits *limits) {
    struct statement statement;
    struct text refusal = {0};
    bool applies = !client->transaction && !client->subscriptions && client->logged_in &&
                   client->failure == OUTCOME_REPLY && client->fallbacks == 0 &&
                   !client->framer.begun;
    if (!client->flood && applies && ask_about_flood(client, input, limits)) {
        client->busy = true;
        return input;
    }
    client->was_refused = client->flood && client->flood_requests > 0;
    for (struct span rest = input; client->was_refused && client->flood_requests > 0;
         client->flood_requests--) {
        client->was_refused = next_statement(client, &rest, limits, &statement) &&
                              flood_judge(client->flood, &statement, &refusal) == FLOOD_REFUSES;
        if (client->was_refused) {
            input = rest;
            stat_add(&client->worker->loop.stats, STAT_REQUESTS, 1);
            struct request *request = request_new(client);
            traffic_note_statement(request, &statement, text_slice(&refusal).bytes);
            request_answer(request, text_slice(&refusal));
            text_restart(&refusal);
        }
    }
    text_release(&refusal);
    flood_free(client->flood);
    client->flood = NULL;
    return input;
}
