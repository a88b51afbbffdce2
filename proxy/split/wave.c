/* Sends as many operations at once as can go without one overtaking another.
 *
 * Reads go to Redis as they are, since a head gives itself away and a read can be done again.
 * Anything else goes in a call of the script. On a cluster each key has its own. */
#include "chart.h"

enum { MOST_CALLS = 256, CALL_OPERATIONS = 256, CALL_BYTES = 128 * 1024 };

static struct operation *next_open(struct operation *operation) {
    do
        operation = operation->next;
    while (operation && operation->state == OPERATION_DONE);
    return operation;
}

static bool may_go_as_it_is(const struct operation *operation) {
    if (operation->state != OPERATION_READY || operation->is_scripted ||
        operation->step.flags & (STEP_WRITES | STEP_NEVER_NATIVE | STEP_SCRIPT_ONLY))
        return false;
    for (size_t i = 0; i < operation->key_count; i++) {
        if (key_is_hinted(operation->errand->splitter, operation_key(operation, i)))
            return false;
    }
    return true;
}

static bool hints_at_head(const struct operation *operation, struct span reply) {
    struct span items;
    if (operation->step.type == TYPE_UNKNOWN)
        return span_equals(reply_text(reply), SPAN("stream"));
    if (operation->step.product == PRODUCT_STRINGS && reply_open(reply, &items) > 0) {
        while (items.len > 0) {
            if (reply_is_nil(reply_take(&items)))
                return true;
        }
    }
    return span_starts(reply, "-WRONGTYPE");
}

/* Once a read must be done again, so must all that follow it. */
static void take_plain_replies(struct operation *operation, struct slice replies,
                               bool *is_in_order) {
    for (; operation; operation = operation->next_in_call) {
        struct slice reply = {reply_take(&replies.bytes), replies.block};
        operation->is_scripted = !operation->is_raw && hints_at_head(operation, reply.bytes);
        *is_in_order &= !operation->is_scripted || operation->errand->is_unordered;
        if (*is_in_order && !operation->is_scripted)
            operation_answer(operation, reply);
        for (size_t i = 0; operation->missing_right && i < operation->key_count; i++) {
            if (span_starts(reply_take(&replies.bytes), "+stream") &&
                operation->step.type != TYPE_UNKNOWN && hints_at_head(operation, reply.bytes))
                result_refuse_right(operation, operation_key(operation, i),
                                    span_of(operation->missing_right));
        }
    }
}

/* With no script, a write may go as it is once its keys are known to be plain. */
static void take_types(struct operation *operation, struct span replies) {
    operation_go_raw(operation, NULL, false);
    for (size_t i = 0; i < operation->key_count; i++) {
        struct span type = reply_take(&replies);
        if (span_starts(type, "+stream") || (reply_is_error(type) && !reply_bars_key(type)))
            result_refuse_right(operation, operation_key(operation, i), SPAN("EVAL"));
    }
}

static bool has_limits(const struct operation *operation) {
    bool has_any = false;
    for (size_t i = 0; i < operation->key_count; i++)
        has_any |= operation->keys[i].terms.rule != 0;
    return has_any;
}

/* Redis will not run the script for this user, or not on these keys. */
static void take_denial(struct operation *operation, struct slice denial) {
    const struct statement *statement = operation->statement;
    unsigned flags = operation->step.flags;
    bool is_harmless = !(statement->command->flags & COMMAND_GROWS) &&
                       (operation->step.type != TYPE_UNKNOWN || !(flags & STEP_WRITES) ||
                        statement->command->merge == MERGE_SUM) &&
                       statement->command->handling != HANDLE_BLOCKING;
    if (operation->probe != PROBE_NONE ||
        (operation == operation->errand->check && !operation->errand->is_whole))
        operation_answer(operation, slice_borrow(SPAN("")));
    else if (is_harmless && !operation->is_upkeep && !operation->errand->is_transaction)
        operation_go_raw(operation, "EVAL", false);
    else if (!operation->is_upkeep && !operation->errand->is_transaction &&
             !has_limits(operation) && statement->command->handling != HANDLE_BLOCKING)
        operation_go_raw(operation, "EVAL", true);
    else if (reply_bars_key(denial.bytes))
        operation_answer(operation, denial);
    else
        result_refuse_right(operation, operation_key(operation, 0), SPAN("EVAL"));
}

static void take_error(struct operation *first, struct slice error, bool had_source) {
    struct errand *errand = first->errand;
    bool is_denial = reply_is_denial(error.bytes);
    bool bars_key = reply_bars_key(error.bytes);
    if (first->step.flags & STEP_NEVER_WAITS && replies_redirect(error.bytes)) {
        directory_doubt_topology(errand->splitter->splits->directory);
        error = slice_borrow(SPAN("+live\r\n"));
    }
    if (!had_source && (span_starts(error.bytes, "-NOSCRIPT") || (is_denial && !bars_key))) {
        errand->sends_source = true;
    } else if (bars_key && first->next_in_call && !errand->is_transaction) {
        errand->sends_singly = true;
    } else {
        /* A replica refuses the first write, but may serve what follows. */
        bool is_for_all = errand->is_transaction || !span_starts(error.bytes, "-READONLY");
        for (struct operation *operation = first; operation;
             operation = is_for_all ? operation->next_in_call : NULL)
            (is_denial ? take_denial : operation_answer)(operation, error);
    }
}

static void warm_chart(const struct operation *first) {
    int64_t count = 0;
    for (const struct operation *operation = first; operation;
         operation = operation->next_in_call, count++) {
        if (!direct_suits(operation) ||
            !span_equals(operation_key(operation, 0), operation_key(first, 0)))
            return;
    }
    if (key_is_hinted(first->errand->splitter, operation_key(first, 0)))
        chart_warm(first->errand, operation_key(first, 0), count);
}

/* The script's notes are on its own database. */
static void note_copies(const struct operation *operation) {
    struct splitter *splitter = operation->errand->splitter;
    for (; operation; operation = operation->next_in_call) {
        if (operation->step.fetch == FETCH_COPY && operation->step.db != SAME_DB &&
            span_starts(operation->reply.bytes, ":1") &&
            key_is_hinted(splitter, operation_key(operation, 0)))
            prefix_is_recorded(splitter->splits, (int)operation->step.db,
                               prefix_for(splitter, operation_key(operation, 1)), true);
    }
}

void wave_take(struct operation *first, struct slice reply) {
    struct span results;
    int64_t count = reply_open(reply.bytes, &results) - 1;
    for (struct operation *operation = first; count-- > 0; operation = operation->next_in_call)
        result_take(operation, first, (struct slice){reply_take(&results), reply.block});
    notes_take(first, results);
    warm_chart(first);
    note_copies(first);
    if (first->errand->checks_rights && first->step.flags & STEP_WRITES)
        first->errand->splitter->rights_checked_at = first->errand->splitter->router->loop->now;
}

static void answered(struct batch *batch) {
    struct errand *errand = CONTAINER_OF(batch, struct errand, batch);
    bool had_source = errand->sends_source;
    bool is_in_order = true;
    struct operation *first = errand->wave;
    errand->sends_source = false;
    for (size_t i = 0; i < batch->count; i++, first = first->next_call) {
        struct slice reply = batch->parts[i]->reply;
        assert(first);
        if (errand->preamble.block)
            reply_take(&reply.bytes);
        if (batch->parts[i]->outcome == OUTCOME_NO_ROOM && first->next_in_call &&
            !errand->is_transaction) {
            errand->sends_singly = true;
            is_in_order = false;
        } else if (batch->parts[i]->outcome != OUTCOME_REPLY) {
            for (struct operation *operation = first; operation;
                 operation = operation->next_in_call)
                operation_fail(operation, batch->parts[i]->outcome);
        } else if (first->asks_types_first) {
            take_types(first, reply.bytes);
        } else if (errand->is_plain_wave) {
            take_plain_replies(first, reply, &is_in_order);
        } else if (reply_is_error(reply.bytes)) {
            take_error(first, reply, had_source);
        } else {
            wave_take(first, reply);
        }
    }
    batch_clear(batch);
    errand_release(errand);
}

static void send_call(struct operation *first, unsigned wire_flags) {
    struct errand *errand = first->errand;
    struct text request = {0};
    uint32_t flags = errand->is_plain_wave && first->key_count == 1 ? 0 : CALL_SEVERAL_KEYS;
    uint32_t count = 0;
    flags |= first->step.flags & STEP_NEVER_WAITS ? CALL_NO_REDIRECT : 0;
    text_append(&request, text_slice(&errand->preamble).bytes);
    for (struct operation *operation = first; operation; operation = operation->next_in_call) {
        if (operation->step.flags & STEP_WRITES && !(wire_flags & WIRE_CHECK_ONLY) &&
            !operation->asks_types_first)
            flags |= CALL_WRITES;
        if (errand->is_plain_wave && !operation->asks_types_first)
            text_append(&request, operation->statement->request.bytes);
        for (size_t i = 0; operation->missing_right && i < operation->key_count; i++, count++)
            WRITE_COMMAND(&request, SPAN("TYPE"), operation_key(operation, i));
        count += !operation->asks_types_first;
    }
    if (!errand->is_plain_wave)
        wire_write(first, wire_flags | (errand->sends_source ? WIRE_SOURCE : 0), &request);
    struct call shape = errand_route(errand, operation_key(first, 0), flags);
    shape.replies = (errand->is_plain_wave ? count : 1) + (errand->preamble.block != NULL);
    errand->batch.done = answered;
    batch_send(&errand->batch, errand->caller, shape, text_slice(&request));
    text_release(&request);
}

void wave_send_call(struct operation *first, unsigned wire_flags) {
    struct errand *errand = first->errand;
    errand->wave = first;
    errand->is_plain_wave = false;
    errand_hold(errand);
    send_call(first, wire_flags);
}

static bool goes_alone(const struct operation *operation) {
    return operation->held || operation->rounds > 0 || operation->is_raw ||
           operation->errand->sends_singly;
}

static bool may_join(const struct operation *last, const struct operation *next) {
    const struct errand *errand = last->errand;
    if (!next || next->state != OPERATION_READY || goes_alone(last) || goes_alone(next))
        return false;
    return !errand->is_plain_wave || may_go_as_it_is(next);
}

static bool may_share_call(const struct operation *last, const struct operation *next) {
    return !router_is_cluster(last->errand->splitter->router) ||
           (!last->errand->is_plain_wave &&
            (last->is_upkeep || last->key_count + next->key_count == 2) &&
            span_equals(operation_key(last, 0), operation_key(next, 0)));
}

/* Links a call's operations. Returns the last, and whether the script may stop before it is done.
 */
static struct operation *link_call(struct operation *first, bool *may_stop) {
    struct operation *last = first;
    size_t bytes = 0;
    for (size_t count = 1;; count++) {
        struct operation *next = next_open(last);
        bytes += last->stagings ? 0 : last->statement->request.bytes.len;
        *may_stop |= last->step.fetch != FETCH_NOTHING || last->step.flags & STEP_MAY_THAW ||
                     last->probe != PROBE_NONE;
        last->next_in_call = NULL;
        if (count == CALL_OPERATIONS || bytes >= CALL_BYTES || !may_join(last, next) ||
            !may_share_call(last, next))
            return last;
        last = last->next_in_call = next;
    }
}

static bool are_all_reads(struct operation *operation) {
    while (operation && may_go_as_it_is(operation))
        operation = next_open(operation);
    return !operation;
}

void wave_send(struct operation *first) {
    struct errand *errand = first->errand;
    bool is_cluster = router_is_cluster(errand->splitter->router);
    uint64_t slots[SLOTS / 64];
    if (direct_send(first))
        return;
    if (is_cluster)
        memset(slots, 0, sizeof slots);
    errand->wave = first;
    errand->is_plain_wave =
        first->is_raw || (is_cluster ? may_go_as_it_is(first) : are_all_reads(first));
    errand_hold(errand);
    for (size_t calls = 0; calls < MOST_CALLS; calls++) {
        /* A script may have to be sent again, so no second one follows it to its slot. */
        if (is_cluster && !errand->is_plain_wave) {
            uint16_t slot = key_slot(operation_key(first, 0));
            if (slots[slot / 64] >> slot % 64 & 1)
                return;
            slots[slot / 64] |= UINT64_C(1) << slot % 64;
        }
        bool may_stop = false;
        struct operation *last = link_call(first, &may_stop);
        send_call(first, 0);
        first = first->next_call = next_open(last);
        if (!is_cluster || (may_stop && !errand->is_plain_wave && !errand->is_unordered) ||
            !may_join(last, first))
            return;
    }
}
