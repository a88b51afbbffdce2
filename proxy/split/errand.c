/* Takes a client's operations through their stages, and answers them in order. */
#include "plan.h"

enum { RECORD_POLL_MS = 2, CONGESTED_POLL_MS = 10 };

static struct loop *loop_of(const struct errand *errand) {
    return errand->splitter->router->loop;
}

void errand_release(struct errand *errand) {
    if (--errand->busy == 0)
        loop_defer(loop_of(errand), &errand->task);
}

struct call errand_route(const struct errand *errand, struct span key, uint32_t flags) {
    if (router_is_cluster(errand->splitter->router))
        return (struct call){.slot = key_slot(key), .flags = flags};
    return (struct call){.slot = NO_SLOT, .flags = flags & ~(uint32_t)CALL_SEVERAL_KEYS};
}

void split_reply_write(const struct split_reply *reply, struct text *out) {
    text_append(out, reply->start.bytes);
    for (const struct outbox_segment *segment = reply->rest->head; segment; segment = segment->next)
        text_append(out, segment->slice.bytes);
}

static void wake(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    (void)events;
    loop_read_clock(loop_of(context));
    errand_release(context);
}

static void sleep_a_moment(struct errand *errand) {
    if (!errand->timer) {
        errand->timer = evtimer_new(loop_of(errand)->base, wake, errand);
        CDL_APPEND2(errand->splitter->sleepers, errand, prev_sleeper, next_sleeper);
    }
    errand_hold(errand);
    timer_start(errand->timer, errand->caller->congested ? CONGESTED_POLL_MS : RECORD_POLL_MS);
}

/* Other processes must know of a prefix before a key under it is split. */
static bool awaits_record(struct operation *operation) {
    struct errand *errand = operation->errand;
    struct splitter *splitter = errand->splitter;
    bool is_recorded = true;
    for (size_t i = 0; operation->needs_record && i < operation->key_count; i++) {
        struct span key = operation_key(operation, i);
        if (operation->keys[i].terms.splits || key_is_hinted(splitter, key))
            is_recorded &= prefix_is_recorded(splitter->splits, errand->caller->pool->identity.db,
                                              prefix_for(splitter, key), true);
    }
    operation->needs_record = !is_recorded && loop_of(errand)->now < errand->deadline &&
                              !errand->caller->closed && !splitter->stopping;
    if (!operation->needs_record)
        return false;
    sleep_a_moment(errand);
    return true;
}

void errands_wake(struct splitter *splitter) {
    struct errand *errand = NULL;
    CDL_FOREACH2(splitter->sleepers, errand, next_sleeper) {
        if (evtimer_pending(errand->timer, NULL)) {
            evtimer_del(errand->timer);
            errand_release(errand);
        }
    }
}

bool operation_prepare(struct operation *operation) {
    if (operation->state == OPERATION_DONE)
        return false;
    if (awaits_record(operation) || (operation->swap ? swap_work : staging_work)(operation))
        return true;
    if (operation->state == OPERATION_NEW)
        operation->state = OPERATION_READY;
    return false;
}

static void deliver_first(struct errand *errand) {
    struct operation *operation = errand->first;
    struct split_reply reply = {operation->outcome,
                                operation->reply,
                                &operation->rest,
                                operation->statement,
                                operation->meets_head,
                                errand->is_refused,
                                false};
    for (size_t i = 0;
         operation->statement->command->flags & COMMAND_GROWS && i < operation->key_count; i++)
        reply.grows_other_keys |=
            operation->keys[i].terms.is_budgeted && operation->probe == PROBE_NONE;
    if (operation->is_upkeep && operation->is_untidy)
        reply.start = slice_borrow(SPAN(":1\r\n"));
    errand->first = operation->next;
    errand->check = operation == errand->check ? NULL : errand->check;
    if (!operation->is_silent)
        errand->hooks->answer(errand->context, operation->tag, &reply);
    operation_free(operation);
}

static void finish(struct errand *errand) {
    const struct errand_hooks *hooks = errand->hooks;
    void *context = errand->context;
    if (errand->timer) {
        event_free(errand->timer);
        CDL_DELETE2(errand->splitter->sleepers, errand, prev_sleeper, next_sleeper);
    }
    text_release(&errand->preamble);
    transaction_release(errand);
    account_free(errand, sizeof *errand);
    hooks->finish(context);
}

static void advance(struct task *task) {
    struct errand *errand = CONTAINER_OF(task, struct errand, task);
    while (errand->busy == 0) {
        struct operation *operation = errand->first;
        if (!operation) {
            finish(errand);
            return;
        }
        if (errand->stage != STAGE_NONE) {
            transaction_advance(errand);
        } else if (operation->state == OPERATION_DONE) {
            if (!awaits_record(operation) && !staging_clean(operation))
                deliver_first(errand);
        } else if (errand->has_sent && errand->caller->congested && !errand->splitter->stopping) {
            sleep_a_moment(errand);
        } else if (!operation_prepare(operation) && operation->state == OPERATION_READY) {
            errand->has_sent = true;
            wave_send(operation);
        }
    }
}

struct errand *errand_new(struct splitter *splitter, struct caller *caller, const char *client,
                          const struct errand_hooks *hooks, void *context) {
    struct errand *errand = account_alloc(sizeof *errand);
    *errand = (struct errand){.splitter = splitter,
                              .caller = caller,
                              .client = client,
                              .hooks = hooks,
                              .context = context,
                              .task.run = advance,
                              .busy = 1,
                              .deadline = splitter->router->loop->now + splitter->router->timeout};
    return errand;
}

void errand_append(struct errand *errand, struct operation *operation, void *tag) {
    operation->tag = tag;
    *(errand->first ? &errand->last->next : &errand->first) = operation;
    errand->last = operation;
    if (operation->state == OPERATION_NEW && !operation->needs_record && !operation->stagings &&
        !operation->swap)
        operation->state = OPERATION_READY;
}

void errand_add(struct errand *errand, const struct statement *statement, enum split_way way,
                void *tag) {
    struct key_list keys = plan_keys(statement);
    struct operation *operation = operation_new(errand, statement_keep(statement), &keys);
    operation_plan(operation, way);
    errand_append(errand, operation, tag);
}

void errand_add_upkeep(struct errand *errand, enum upkeep upkeep, struct span key, void *tag) {
    struct piece piece;
    bool is_piece = upkeep >= UPKEEP_JUDGE && piece_read_name(key, &piece);
    struct operation *operation = operation_new_upkeep(
        errand, 1 + is_piece, (struct span[]){is_piece ? piece.key : key, key});
    struct step *step = &operation->step;
    assert(is_piece || upkeep < UPKEEP_JUDGE);
    step_is(step, "upkeep", is_piece ? "collect" : upkeep == UPKEEP_MERGE ? "merge" : "tidy");
    if (is_piece)
        text_printf(&step->settings, ",\"generation\":\"%.*s\"", GENERATION_LEN,
                    piece.generation.digits);
    if (upkeep == UPKEEP_SPLIT)
        step_set(step, "thorough", 1);
    step->flags |= (upkeep == UPKEEP_JUDGE ? 0 : STEP_WRITES) | (is_piece ? STEP_NEVER_WAITS : 0);
    operation->needs_record = upkeep <= UPKEEP_SPLIT;
    errand->is_upkeep = upkeep != UPKEEP_COLLECT;
    errand_append(errand, operation, tag);
}

void errand_set_preamble(struct errand *errand, struct span command) {
    text_append(&errand->preamble, command);
}

void errand_start(struct errand *errand) {
    errand_release(errand);
}
