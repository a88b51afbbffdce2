/* Measurements that no client waits for: of observed keys, after scripts, and after credit. */
#include "facts.h"

enum { TRIM_PAUSE_MS = 2, SURVEY_SAMPLES = 5000, OVERDRAFT = 2000, LONGEST_SURVEYED_KEY = 65536 };

struct survey {
    struct writer writer;
    struct caller caller;
    struct ticket ticket;
    struct facts facts;
    struct call trim_step;
    struct event *timer; /* NULL once it has begun */
    bool trims;
    bool stepped;
    size_t size;
    struct survey *prev, *next;
    char names[]; /* the key, then the client */
};

static void end(struct survey *survey) {
    DL_DELETE(survey->writer.keeper->surveys, survey);
    if (survey->timer)
        event_free(survey->timer);
    facts_clear(&survey->facts);
    caller_destroy(&survey->caller);
    account_free(survey, survey->size);
}

static void trimmed(struct call *call, enum outcome outcome, struct slice reply) {
    struct survey *survey = CONTAINER_OF(call, struct survey, trim_step);
    struct text unused = {0};
    survey->stepped = true;
    budget_settle(&survey->writer, &survey->ticket, outcome, &reply, &unused);
    text_release(&unused);
    end(survey);
}

static void send_trim_step(struct survey *survey) {
    struct text request = {0};
    guard_write_trim_step(survey->writer.keeper->scripts, &survey->ticket, &request);
    survey->ticket.guarded = true;
    survey->trim_step = (struct call){
        .done = trimmed, .replies = 1, .slot = key_slot(survey->ticket.key), .flags = CALL_WRITES};
    call_send(&survey->caller, &survey->trim_step, text_slice(&request));
    text_release(&request);
}

static void measure(struct facts *facts, enum outcome outcome) {
    struct survey *survey = CONTAINER_OF(facts, struct survey, facts);
    struct ticket *ticket = &survey->ticket;
    int db = db_of(&survey->caller);
    if (outcome != OUTCOME_REPLY) {
        ticket_fail(&survey->writer, ticket, OUTCOME_UNAVAILABLE);
        end(survey);
        return;
    }
    struct findings findings = ticket_assume(ticket);
    enum value_type type = ticket->type;
    findings.is_survey = true;
    findings.bound = findings.size = facts_size(facts, db, ticket->key, &type);
    if (ticket->rule->max_bytes && type > TYPE_STRING)
        findings.memory = facts_memory(facts, db, ticket->key, SURVEY_SAMPLES);
    if (facts_send(facts, &survey->caller))
        return;
    /* A sample will do for a report, but no refusal may rest on it. */
    if (findings.size > SURVEY_SAMPLES &&
        rule_enforces(survey->writer.keeper->policy, ticket->rule))
        findings.memory_is_rough = true;
    ticket->type = (uint8_t)type;
    ticket_close(&survey->writer, ticket, db, &findings);
    end(survey);
}

/* A reload may have changed the key's rule while the survey waited. */
static bool find_rule(struct survey *survey) {
    const struct rule *rule = size_rule_of(&survey->writer, survey->ticket.key);
    survey->ticket.rule = rule;
    return rule && (!survey->trims || (rule_trims(rule, survey->ticket.type) &&
                                       rule_enforces(survey->writer.keeper->policy, rule)));
}

static void begin(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    (void)events;
    struct survey *survey = context;
    struct memory_hint hint;
    if (!find_rule(survey)) {
        end(survey);
        return;
    }
    event_free(survey->timer);
    survey->timer = NULL;
    loop_read_clock(survey->writer.keeper->loop);
    ticket_claim(&survey->writer, &survey->ticket, db_of(&survey->caller), CLAIM_FREE,
                 &(struct demand){0}, &hint);
    if (survey->trims)
        send_trim_step(survey);
    else
        measure(&survey->facts, OUTCOME_REPLY);
}

/* One chain of steps a key is enough for a thread. */
static bool is_being_trimmed(const struct bookkeeper *keeper, struct span key, int db) {
    for (const struct survey *survey = keeper->surveys; survey && survey->trims;
         survey = survey->next) {
        if (!survey->stepped && db_of(&survey->caller) == db &&
            span_equals(survey->ticket.key, key))
            return true;
    }
    return false;
}

void survey_schedule(const struct writer *writer, const struct ticket *ticket, int db,
                     int64_t delay, bool matters) {
    struct bookkeeper *keeper = writer->keeper;
    struct span key = ticket->key;
    bool trims = delay == TRIM_AGAIN;
    if (keeper->stopping || key.len > LONGEST_SURVEYED_KEY || !account_has_room(key.len) ||
        (trims ? is_being_trimmed(keeper, key, db)
               : keeper->survey_allowance <= (matters ? -OVERDRAFT : 0)))
        return;
    keeper->survey_allowance -= !trims;

    size_t name_size = strlen(writer->name) + 1;
    size_t size = sizeof(struct survey) + key.len + name_size;
    struct survey *survey = account_alloc(size);
    *survey = (struct survey){
        .writer = {keeper, &survey->caller, survey->names + key.len},
        .ticket = {.key = {survey->names, key.len},
                   .flags = ticket->flags & AT_HEAD,
                   .kind = ticket->kind,
                   .type = ticket->type},
        .facts.done = measure,
        .timer = evtimer_new(keeper->loop->base, begin, survey),
        .trims = trims,
        .size = size,
    };
    memcpy(survey->names, key.data, key.len);
    memcpy(survey->names + key.len, writer->name, name_size);
    struct identity identity = writer->caller->pool->identity;
    identity.db = db;
    caller_init(&survey->caller, pool_get(keeper->router, &identity), NULL);
    /* The few that trim come first, so that they are quick to find. */
    if (trims)
        DL_PREPEND(keeper->surveys, survey);
    else
        DL_APPEND(keeper->surveys, survey);
    timer_start(survey->timer, trims ? TRIM_PAUSE_MS : delay);
}

void surveys_cancel(struct bookkeeper *keeper) {
    struct survey *survey = NULL;
    struct survey *next = NULL;
    DL_FOREACH_SAFE (keeper->surveys, survey, next) {
        if (survey->timer)
            end(survey);
        else
            caller_close(&survey->caller);
    }
}
