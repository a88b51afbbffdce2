/* Makes an operation of a statement, and gives it its answer. */
#include "gather.h"
#include "plan.h"

#include <inttypes.h>

static size_t size_for(size_t key_count) {
    return sizeof(struct operation) + key_count * sizeof(struct operand);
}

struct operation *operation_new(struct errand *errand, struct statement *statement,
                                const struct key_list *keys) {
    struct operation *operation = account_alloc(size_for(keys->count));
    *operation = (struct operation){.errand = errand,
                                    .statement = statement,
                                    .reply.bytes = SPAN(""),
                                    .key_count = keys->count};
    for (size_t i = 0; i < keys->count; i++) {
        const struct span *name = &statement->argv[key_position(keys, i)];
        operation->keys[i] = (struct operand){name, terms_of(errand->splitter, *name)};
    }
    return operation;
}

struct operation *operation_new_upkeep(struct errand *errand, size_t count,
                                       const struct span *keys) {
    struct span words[] = {SPAN("EXISTS"), keys[0], keys[count - 1]};
    struct statement *statement =
        statement_make(errand->splitter->router->topology.commands, 1 + count, words);
    struct operation *operation = operation_new(
        errand, statement, &(struct key_list){.runs = {{1, count, 1}}, .count = count});
    operation->is_upkeep = true;
    operation->step.flags = STEP_NEVER_NATIVE | STEP_DIRECT;
    return operation;
}

static void step_release(struct step *step) {
    text_release(&step->settings);
    text_release(&step->thaws);
}

void operation_free(struct operation *operation) {
    assert(!operation->stagings);
    step_release(&operation->step);
    held_free(operation);
    swap_free(operation->swap);
    statement_free(operation->statement);
    slice_release(&operation->reply);
    outbox_clear(&operation->rest);
    account_free(operation, size_for(operation->key_count));
}

void operation_answer(struct operation *operation, struct slice reply) {
    if (reply.block)
        reply.block->refs++;
    else
        reply = slice_keep(reply);
    slice_release(&operation->reply);
    outbox_clear(&operation->rest);
    operation->reply = reply;
    operation->state = OPERATION_DONE;
}

void operation_answer_text(struct operation *operation, struct text *reply) {
    operation_answer(operation, text_slice(reply));
    text_release(reply);
}

void operation_go_raw(struct operation *operation, const char *right, bool asks_types_first) {
    operation->is_raw = true;
    operation->missing_right = right;
    operation->asks_types_first = asks_types_first;
}

void operation_fail(struct operation *operation, enum outcome outcome) {
    operation_answer(operation, slice_borrow(SPAN("")));
    bool is_in_doubt = outcome == OUTCOME_IN_DOUBT && operation->step.flags & STEP_WRITES;
    operation->outcome = outcome != OUTCOME_IN_DOUBT || is_in_doubt ? outcome : OUTCOME_UNAVAILABLE;
}

void operation_refuse_split(struct operation *operation, struct span key, const char *reason) {
    struct text reply = {0};
    stat_add(&operation->errand->splitter->router->loop->stats, STAT_ERRORS_SPLITKEY, 1);
    write_error(&reply, "SPLITKEY key %s %s; nothing was changed", quote(key).text, reason);
    operation_answer_text(operation, &reply);
}

void operation_refuse_size(struct operation *operation, const struct operand *key,
                           enum size_limit limit, int64_t size) {
    static const char *const units[] = {"elements", "value bytes", "bytes of Redis memory",
                                        "value bytes in one element"};
    const struct errand *errand = operation->errand;
    const struct terms *terms = &key->terms;
    bool is_total = terms->splits && limit != SIZE_ELEMENT_BYTES;
    int64_t allowed = limit == SIZE_ELEMENTS        ? terms->total_elements
                      : limit == SIZE_ELEMENT_BYTES ? terms->element_bytes
                                                    : terms->total_bytes;
    struct text reply = {0};
    write_error(
        &reply, "BIGKEY key %s would have %" PRId64 " %s; rule %s sets max_%s%s to %" PRId64,
        quote(*key->name).text, size, units[limit],
        quote((struct span){key->name->data, terms->prefix_len}).text, is_total ? "total_" : "",
        limit == SIZE_ELEMENTS        ? "elements"
        : limit == SIZE_ELEMENT_BYTES ? "element_bytes"
                                      : "bytes",
        allowed);
    if (errand->hooks->refuse)
        errand->hooks->refuse(errand->context, *key->name,
                              span_from(reply_text(text_slice(&reply).bytes), strlen("BIGKEY ")));

    operation_answer_text(operation, &reply);
}

bool operation_is_native(const struct operation *operation) {
    return !(operation->step.flags & STEP_NEVER_NATIVE) && !operation->stagings &&
           operation->statement->argc <= LUA_ARGUMENTS;
}

size_t operation_key_number(const struct operation *operation, const struct span *name,
                            size_t guess) {
    for (size_t i = 0; i < operation->key_count; i++) {
        size_t at = (guess + i) % operation->key_count;
        if (operation->keys[at].name == name)
            return at;
    }
    return 0;
}

static const struct span *value_set_by(const struct statement *statement, const struct span *key) {
    bool has_ttl =
        command_is(statement->command, "setex") || command_is(statement->command, "psetex");
    return key + 1 + has_ttl;
}

/* Returns whether the step must look at the key's size afterwards. */
static bool plan_growth(struct operation *operation, const struct change *change, size_t number) {
    const struct operand *key = &operation->keys[number];
    const struct terms *terms = &key->terms;
    struct payload payload = change_payload(change);
    if (terms->element_bytes && payload.largest > terms->element_bytes &&
        change->type != TYPE_STRING) {
        operation_refuse_size(operation, key, SIZE_ELEMENT_BYTES, payload.largest);
    } else if (change->kind == CHANGE_SET) {
        const struct span *value = value_set_by(operation->statement, change->key);
        if (terms->total_bytes && change->count > terms->total_bytes &&
            !(change->flags & (IF_MISSING | IF_PRESENT)) && !operation->errand->is_transaction)
            operation_refuse_size(operation, key, SIZE_LENGTH, change->count);
        else if (!operation->errand->changes_db && staging_is_wanted(operation, number, *value))
            staging_add(operation, number, value);
        return terms->bytes && change->count > terms->bytes;
    } else if (change->kind == CHANGE_APPEND) {
        const struct span *value = change->key + 1;
        if (!operation->errand->changes_db && staging_is_wanted(operation, number, *value))
            staging_add(operation, number, value);
    } else if (terms->bytes && !terms->is_pinned && operation->step.reach > 2 * terms->bytes) {
        step_set(&operation->step, "splits", operation->step.reach - terms->bytes);
        operation->step.flags |= STEP_NEVER_NATIVE | STEP_MOVES_HEADS;
        operation->needs_record = true;
    } else if (change->kind == CHANGE_STORE && (terms->total_elements || terms->total_bytes) &&
               operation->step.flags & STEP_STORES) {
        operation->step.flags |= STEP_NEVER_NATIVE;
    }
    return terms->splits;
}

static void plan_changes(struct operation *operation) {
    const struct statement *statement = operation->statement;
    size_t count =
        statement->command->flags & COMMAND_GROWS ? statement_change_count(statement) : 0;
    int64_t grown = -1;
    bool is_sized = true;
    for (size_t i = 0; i < count && operation->state != OPERATION_DONE; i++) {
        struct change change;
        statement_change(statement, i, &change);
        size_t number = operation_key_number(operation, change.key, i);
        if (change_grows(&change) && plan_growth(operation, &change, number))
            grown = grown < 0 ? (int64_t)number + 1 : 0;
        is_sized &= change.kind != CHANGE_COPY && change.kind != CHANGE_STORE;
    }
    if (grown < 0)
        return;
    /* Rounded, so that the steps of a pipeline are alike. */
    size_t payload = statement->request.bytes.len + 64 * statement->argc / 2;
    step_set(&operation->step, "grown", grown);
    step_set(&operation->step, "payload",
             is_sized ? INT64_C(1) << (63 - __builtin_clzll(payload)) : LUA_EXACT);
    operation->needs_record |= operation->stagings != NULL;
}

static void plan_step(struct operation *operation, const struct planner *planner,
                      enum value_type type) {
    const struct statement *statement = operation->statement;
    struct step *step = &operation->step;
    unsigned flags = statement->command->flags & COMMAND_MAY_WRITE ? STEP_WRITES : 0;
    step_release(step);
    *step = (struct step){.type = type, .flags = flags | planner->flags, .shape = planner->shape};
    if (!planner->plan(statement, step)) {
        step_release(step);
        *step = (struct step){.type = type, .flags = flags | STEP_DIRECT | STEP_INVALID};
        step_is(step, "keys", "invalid");
        /* Lua cannot run these, and Redis reads their arguments before it looks at the key. */
        bool blocks = statement->command->handling == HANDLE_BLOCKING;
        if (!operation->errand->is_transaction) {
            operation->is_raw = blocks || statement->argc >= LUA_ARGUMENTS;
        } else if (blocks) {
            operation->probe = PROBE_IGNORES;
            step_is(step, "keys", "skip");
        }
        return;
    }
    int db = operation->errand->caller->pool->identity.db;
    if (step->fetch == FETCH_COPY && step->db != SAME_DB && step->db != db) {
        step_set(step, "db", step->db);
        step_set(step, "own_db", db);
    }
    if (step->flags & STEP_REVERSES)
        step_set(step, "reverse", 1);
    if (step->shape == SHAPE_COUNTER)
        step_set(step, "counter", 1);
    plan_changes(operation);
}

void operation_plan(struct operation *operation, enum split_way way) {
    enum value_type type = TYPE_UNKNOWN;
    const struct planner *planner = planner_find(operation->statement, &type);
    const char *name = operation->statement->command->name;
    operation->probe = PROBE_NONE;
    operation->state = OPERATION_NEW;
    operation->meets_head = false;
    if (way == SPLIT_PLANNED) {
        plan_step(operation, planner, type);
        return;
    }
    operation->probe = planner ? PROBE_PLANS : name[0] == 'x' ? PROBE_MISTYPES : PROBE_REFUSES;
    operation->step = (struct step){"keys", "probe", .flags = STEP_NEVER_NATIVE | STEP_DIRECT};
    for (size_t i = 0; operation->probe == PROBE_REFUSES && i < operation->key_count; i++) {
        if (operation->keys[i].terms.splits)
            key_pin(operation->errand->splitter->splits, operation_key(operation, i));
    }
}
