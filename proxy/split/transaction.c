/* A transaction cannot stop half way, so all that it may need comes first: staging, thawing, the
 * totals, and a look at the keys of the commands that keycap does not plan.
 *
 * One that holds nothing else is then a single script. In any other, each planned statement is
 * replaced by a call of the script. */
#include "plan.h"

/* A name that concerns the errand whatever its prefix: it may come to hold a head, or a step may
 * grow it. */
struct moved_key {
    UT_hash_handle hh;
    bool has_head;
};

static struct moved_key *moved_key(struct errand *errand, struct span key, bool adds) {
    struct moved_key *moved = NULL;
    HASH_FIND(hh, errand->moved_keys, key.data, key.len, moved);
    if (!moved && adds) {
        moved = mem_zalloc(sizeof *moved);
        HASH_ADD_KEYPTR(hh, errand->moved_keys, key.data, key.len, moved);
    }
    return moved;
}

void transaction_note_head(struct errand *errand, struct span key) {
    moved_key(errand, key, true)->has_head = true;
}

static bool may_have_head(struct errand *errand, struct span key) {
    const struct moved_key *moved = moved_key(errand, key, false);
    return moved && moved->has_head;
}

void transaction_release(struct errand *errand) {
    struct moved_key *moved = errand->moved_keys;
    HASH_CLEAR(hh, errand->moved_keys);
    for (struct moved_key *next = NULL; moved; moved = next) {
        next = moved->hh.next;
        free(moved);
    }
}

bool errand_add_queued(struct errand *errand, const struct statement *statement, void *tag) {
    struct key_list keys = errand->moved_keys ? plan_keys(statement) : (struct key_list){0};
    unsigned circumstances = WAY_IN_TRANSACTION;
    for (size_t i = 0; i < keys.count; i++) {
        if (moved_key(errand, statement->argv[key_position(&keys, i)], false))
            circumstances |= WAY_MAY_BE_SPLIT;
    }
    enum split_way way = split_way_in(errand->splitter, statement, circumstances);
    if (way != SPLIT_PLANNED && way != SPLIT_PROBED)
        return false;
    errand_add(errand, statement, way, tag);
    if (errand->last->step.flags & STEP_MOVES_HEADS && errand->last->key_count > 1)
        moved_key(errand, operation_key(errand->last, 1), true);
    return true;
}

static void refuse_all(struct errand *errand, const struct operation *cause) {
    struct slice reply = slice_keep(cause->reply);
    enum outcome outcome = cause->outcome;
    for (struct operation *operation = errand->first; operation; operation = operation->next) {
        operation_answer(operation, reply);
        operation->outcome = outcome;
    }
    slice_release(&reply);
    errand->is_refused = true;
    errand->stage = STAGE_NONE;
}

/* The first operation that has made the transaction fail before it began, or NULL. */
static struct operation *first_failure(const struct errand *errand, bool check_alone) {
    for (struct operation *operation = errand->first; operation;
         operation = check_alone ? NULL : operation->next) {
        if (operation->state == OPERATION_DONE &&
            (operation->outcome != OUTCOME_REPLY || reply_is_error(operation->reply.bytes)))
            return operation;
    }
    return NULL;
}

static void add_check(struct errand *errand, struct text *thaws) {
    struct operation *first = errand->first;
    struct operation *check = errand->check = operation_new_upkeep(errand, 1, first->keys[0].name);
    struct span ranges = text_slice(thaws).bytes;
    step_is(&check->step, ranges.len > 0 ? "strings" : "keys", ranges.len > 0 ? "thawed" : "skip");
    text_append(&check->step.settings, SPAN(",\"ranges\":["));
    text_append(&check->step.settings, span_from(ranges, ranges.len > 0));
    text_append(&check->step.settings, SPAN("]"));
    check->is_silent = true;
    check->next = first;
    errand->first = check;
}

/* A step may have to judge such a key, and then every statement on it counts. */
static void note_budgeted_keys(struct errand *errand, const struct statement *statement) {
    struct key_list keys = statement_keys(statement);
    if (keys.count < 2 || split_way(errand->splitter, statement) == SPLIT_UNCONCERNED)
        return;
    for (size_t i = 0; i < keys.count; i++) {
        struct span key = statement->argv[key_position(&keys, i)];
        struct terms terms = terms_of(errand->splitter, key);
        if (terms.rule && !terms.splits)
            moved_key(errand, key, true);
    }
}

void errand_begin_transaction(struct errand *errand, struct statement *const *statements,
                              size_t count) {
    errand->is_transaction = true;
    for (size_t i = 0; i < count; i++) {
        errand->changes_db |= statements[i]->command->handling == HANDLE_SELECT;
        errand->flushes_scripts |= command_is(statements[i]->command, "script|flush");
        note_budgeted_keys(errand, statements[i]);
    }
}

void errand_start_transaction(struct errand *errand, bool is_whole) {
    struct text thaws = {0};
    assert(errand->first);
    errand->is_whole = is_whole;
    errand->stage = STAGE_PREPARING;
    for (struct operation *operation = errand->first; operation; operation = operation->next) {
        text_append(&thaws, text_slice(&operation->step.thaws).bytes);
        errand->is_whole &= operation->probe == PROBE_NONE;
        errand->needs_check |= operation->probe != PROBE_NONE || changes_matter(operation);
    }
    for (struct operation *operation = errand->first; operation && thaws.block;
         operation = operation->next)
        staging_forgo_compression(operation);
    errand->needs_check |= thaws.block != NULL;
    add_check(errand, &thaws);
    errand->preparing = first_failure(errand, false) ? NULL : errand->first;
    text_release(&thaws);
    errand_start(errand);
}

static void send_all(struct errand *errand, unsigned wire_flags) {
    for (struct operation *operation = errand->first; operation; operation = operation->next) {
        operation->next_in_call = operation->next;
        operation->state = OPERATION_READY;
    }
    wave_send_call(errand->first, wire_flags);
}

void errand_start_together(struct errand *errand) {
    const struct operation *failure = first_failure(errand, false);
    errand->is_unordered = true;
    if (failure)
        refuse_all(errand, failure);
    errand_start(errand);
}

static void follow_heads(const struct operation *operation) {
    struct errand *errand = operation->errand;
    bool moves = operation->step.flags & STEP_MOVES_HEADS;
    bool leaves_head =
        operation->stagings || (moves && (operation->key_count == 1 ||
                                          may_have_head(errand, operation_key(operation, 0))));
    for (size_t i = 0; leaves_head && i < operation->key_count; i++)
        transaction_note_head(errand, operation_key(operation, i));
}

/* Returns false if the operation cannot run. */
static bool settle_probe(struct operation *operation) {
    const struct command *command = operation->statement->command;
    for (size_t i = 0; i < operation->key_count; i++)
        operation->meets_head |= may_have_head(operation->errand, operation_key(operation, i));
    /* After a SELECT, only the step itself sees the right database. */
    if (operation->probe == PROBE_IGNORES ||
        (!operation->meets_head && !operation->errand->changes_db))
        return true;
    if (operation->probe == PROBE_REFUSES &&
        (operation->meets_head || command->flags & COMMAND_RUNS_SCRIPT)) {
        operation_refuse_split(
            operation, operation_key(operation, 0),
            operation->meets_head
                ? "is split, and a command of the transaction cannot run on it"
                : "may be split, so a script cannot name it in a transaction with SELECT");
        return false;
    }
    if (operation->probe == PROBE_PLANS) {
        operation_plan(operation, SPLIT_PLANNED);
        return operation->state != OPERATION_DONE;
    }
    operation->probe = PROBE_NONE;
    operation->step = (struct step){"keys", "foreign", .flags = STEP_NEVER_NATIVE | STEP_DIRECT};
    step_set(&operation->step, "protocol", errand_protocol(operation->errand));
    return true;
}

/* A budget cannot see what a step does to its key. So once a step grows such a key, all that the
 * budgets would have judged become steps, and are judged as totals. Returns whether any did. */
static bool plan_budgeted(struct errand *errand) {
    bool is_needed = false;
    bool has_planned = false;
    for (const struct operation *operation = errand->check->next; operation;
         operation = operation->next) {
        is_needed |= operation->probe == PROBE_PLANS && operation->meets_head;
        if (operation->probe == PROBE_NONE && operation->step.flags & STEP_MOVES_HEADS) {
            const struct terms *terms = &operation->keys[operation->key_count - 1].terms;
            is_needed |= terms->rule && !terms->splits;
        }
    }
    for (struct operation *operation = errand->check->next; operation && is_needed;
         operation = operation->next) {
        if (operation->probe == PROBE_PLANS) {
            operation_plan(operation, SPLIT_PLANNED);
            has_planned = true;
        }
    }
    return has_planned;
}

static void commit(struct errand *errand) {
    /* It names its keys as a script does, and no budget need look at it. */
    static const struct command script_call = {
        .name = "eval",
        .flags = COMMAND_MAY_WRITE,
        .keys = {{.index = 2, .counted = true, .first = 1, .step = 1}}};
    unsigned flags = WIRE_IN_MULTI | WIRE_SOURCE;
    for (struct operation *operation = errand->check->next; operation;
         operation = operation->next) {
        if (operation->probe != PROBE_NONE && !errand->goes_plain && !settle_probe(operation)) {
            refuse_all(errand, operation);
            return;
        }
        follow_heads(operation);
    }
    for (struct operation *operation = errand->check->next; operation;
         operation = operation->next) {
        struct text request = {0};
        if (operation->probe != PROBE_NONE)
            continue;
        operation->next_in_call = NULL;
        operation->state = OPERATION_READY;
        wire_write(operation, flags, &request);
        flags = errand->flushes_scripts ? flags : WIRE_IN_MULTI;
        struct statement *stand_in = statement_parse(errand->splitter->router->topology.commands,
                                                     text_slice(&request).bytes);
        stand_in->command = &script_call;
        errand->hooks->replace(errand->context, operation->tag, stand_in);
        text_release(&request);
    }
    operation_answer(errand->check, slice_borrow(SPAN("")));
    errand->stage = STAGE_NONE;
    errand_hold(errand);
    errand->hooks->commit(errand->context);
}

void errand_resume(struct errand *errand, struct slice (*reply_for)(void *tag)) {
    errand->is_refused = !reply_for;
    for (struct operation *operation = errand->check->next; operation;
         operation = operation->next) {
        struct slice reply = reply_for ? reply_for(operation->tag) : slice_borrow(SPAN(""));
        if (!reply_for || operation->probe != PROBE_NONE || reply_is_error(reply.bytes))
            operation_answer(operation, reply);
        else
            wave_take(operation, reply);
    }
    errand_release(errand);
}

void transaction_advance(struct errand *errand) {
    struct operation *failure =
        errand->preparing ? NULL : first_failure(errand, errand->stage != STAGE_PREPARING);
    if (failure) {
        /* Whatever became of the script, it was the transaction. */

        for (struct operation *other = failure; other; other = other->next)
            failure = other->outcome == OUTCOME_IN_DOUBT && errand->is_whole ? other : failure;
        refuse_all(errand, failure);
    } else if (errand->stage == STAGE_PREPARING) {
        for (; errand->preparing; errand->preparing = errand->preparing->next) {
            if (operation_prepare(errand->preparing))
                return;
        }
        if (!first_failure(errand, false))
            errand->stage = STAGE_CHECKING;
    } else if (errand->goes_plain) {
        for (struct operation *operation = errand->check->next; operation;
             operation = operation->next)
            operation->probe = PROBE_PLANS;
        commit(errand);
    } else if (errand->check->state != OPERATION_DONE &&
               (errand->is_whole || errand->needs_check)) {
        send_all(errand, errand->is_whole ? 0 : WIRE_CHECK_ONLY);
    } else if (errand->is_whole) {
        errand->stage = STAGE_NONE;
    } else if (plan_budgeted(errand)) {
        errand->check->state = OPERATION_READY;
        errand->stage = STAGE_PREPARING;
    } else {
        commit(errand);
    }
}
