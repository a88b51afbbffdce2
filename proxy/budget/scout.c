/* Reads a key's size ahead of a pipelined write. */
#include "internal.h"

struct scout {
    struct call call;
    struct ticket ticket;
    const struct writer *writer;
    void (*done)(const struct writer *writer);
};

bool scouting_pays(const struct writer *writer, const struct ticket *guarded) {
    const struct bookkeeper *keeper = writer->keeper;
    return guarded->claim.was_unread &&
           directory_is_alone(keeper->router->directory, keeper->loop->now);
}

static void reported(struct call *call, enum outcome outcome, struct slice replies) {
    struct scout *scout = CONTAINER_OF(call, struct scout, call);
    struct findings findings = ticket_assume(&scout->ticket);
    if (outcome == OUTCOME_REPLY && reply_to_integer(reply_take(&replies.bytes), &findings.size)) {
        findings.bound = findings.size;
        if (reply_is_nil(replies.bytes))
            findings.memory = 0;
        else if (findings.size <= MEMORY_SAMPLES)
            reply_to_integer(replies.bytes, &findings.memory);
    }
    ticket_close(scout->writer, &scout->ticket, db_of(call->caller), &findings);
    scout->done(scout->writer);
    account_free(scout, sizeof *scout);
}

static void send_questions(struct scout *scout) {
    struct ticket *ticket = &scout->ticket;
    struct caller *caller = scout->writer->caller;
    struct text request = {0};
    WRITE_COMMAND(&request, span_of(type_size_command(ticket->type)), ticket->key);
    size_t key_offset = text_slice(&request).bytes.len - ticket->key.len - 2;
    bool wants_memory = ticket->rule->max_bytes && ticket->type != TYPE_STRING;
    if (wants_memory)
        WRITE_COMMAND(&request, SPAN("MEMORY"), SPAN("USAGE"), ticket->key, SPAN("SAMPLES"),
                      DIGITS(MEMORY_SAMPLES));
    scout->call =
        (struct call){.done = reported,
                      .replies = 1U + wants_memory,
                      .slot = router_is_cluster(caller->router) ? key_slot(ticket->key) : NO_SLOT,
                      .flags = CALL_NO_RETRY | CALL_NO_REDIRECT};
    call_send(caller, &scout->call, text_slice(&request));
    ticket->key.data = scout->call.request.bytes.data + key_offset;
    text_release(&request);
}

bool scout(const struct writer *writer, const struct statement *statement,
           void (*done)(const struct writer *writer)) {
    struct change change;
    struct memory_hint hint;
    struct ticket ticket = {0};
    const struct rule *rule = enforced_addition(writer, statement, &change);
    if (!rule || change_is_harmless(rule, &change))
        return false;
    ticket_describe(&ticket, rule, &change);
    if (!ticket_claim(writer, &ticket, db_of(writer->caller), CLAIM_FREE,
                      &(struct demand){.scouting = true}, &hint))
        return false;
    struct scout *scout = account_alloc(sizeof *scout);
    *scout = (struct scout){.ticket = ticket, .writer = writer, .done = done};
    send_questions(scout);
    return true;
}
