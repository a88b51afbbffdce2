/* Where the inputs do not settle a size, Redis computes it on scratch keys. */
#include "plan.h"

struct script {
    struct text *out;
    uint32_t commands;
    int db;
    struct text name;
};

static void select_db(struct script *script, int db) {
    if (db == script->db)
        return;
    WRITE_COMMAND(script->out, SPAN("SELECT"), DIGITS(db));
    script->db = db;
    script->commands++;
}

/* Begins a command on a key's scratch copy, and returns its name, which is good until the next. */
static struct span begin(struct script *script, const struct plan_key *key) {
    select_db(script, key->db);
    script->commands++;
    text_restart(&script->name);
    write_scratch_name(&script->name, key->name);
    return text_slice(&script->name).bytes;
}

static void add(struct script *script, const char *command, const struct plan_key *key) {
    struct span scratch = begin(script, key);
    WRITE_COMMAND(script->out, span_of(command), scratch);
}

static void add_memory(struct script *script, const struct plan_key *key) {
    struct span scratch = begin(script, key);
    WRITE_COMMAND(script->out, SPAN("MEMORY"), SPAN("USAGE"), scratch, SPAN("SAMPLES"), SPAN("0"));
}

static void mark_changed(const struct plan *plan, int db, const struct statement *statement,
                         const struct span *name, bool *is_scratch) {
    const struct plan_key *key = plan_find(plan, db, *name);
    is_scratch[name - statement->argv] |= key->changed;
}

static void add_step(struct script *script, const struct plan *plan, const struct step *step) {
    const struct statement *statement = step->statement;
    bool *is_scratch = mem_zalloc(statement->argc);
    size_t count = statement_change_count(statement);
    bool matters = false;
    for (size_t i = 0; i < count; i++) {
        struct change change;
        statement_change(statement, i, &change);
        matters |= change.kind != CHANGE_NONE || change.items || change.flags & MAY_CREATE;
        mark_changed(plan, change_db(step, &change), statement, change.key, is_scratch);
        for (size_t j = 0; j < change.source_count; j++)
            mark_changed(plan, step->db, statement, &change.sources[j], is_scratch);
    }
    /* Of a request that Redis would refuse, keycap may not have found all the keys. */
    if (!matters) {
        free(is_scratch);
        return;
    }
    select_db(script, step->db);
    write_header(script->out, '*', (int64_t)statement->argc);
    for (size_t i = 0; i < statement->argc; i++) {
        struct text name = {0};
        if (is_scratch[i])
            write_scratch_name(&name, statement->argv[i]);
        write_bulk(script->out, is_scratch[i] ? text_slice(&name).bytes : statement->argv[i]);
        text_release(&name);
    }
    script->commands++;
    free(is_scratch);
}

static void add_removals(struct script *script, const struct plan *plan, const struct step *flush) {
    for (const struct plan_key *key = plan->keys; key; key = key->hh.next) {
        if (key->changed &&
            (!flush || key->db == flush->db || command_is(flush->statement->command, "flushall")))
            add(script, "UNLINK", key);
    }
}

/* A single command that replaces its key does not need the key's old contents. */
static bool needs_copy(const struct plan *plan, const struct plan_key *key) {
    return key->involved && key->changed &&
           (plan->step_count > 1 || key->is_source || key->ticket.kind != CHANGE_STORE ||
            key->ticket.flags & IF_MISSING);
}

bool rehearsal_is_too_costly(struct plan *plan) {
    const int64_t cheap_elements = 10000;
    const int64_t cheap_bytes = (int64_t)4 * 1024 * 1024;
    for (const struct plan_key *key = plan->keys; key; key = key->hh.next) {
        if (!key->judged || !needs_copy(plan, key) || key->judgement == JUDGED_FITS)
            continue;
        const struct rule *rule = key->rule;
        bool is_string = key->first.type == TYPE_STRING;
        int64_t bytes = is_string ? key->size_read : key->memory_read;
        plan->culprit = key;
        plan->excess = (struct excess){LIMIT_ELEMENTS, key->size_read + 1, key->size_read};
        if (!is_string && rule->max_elements &&
            key->size_read > max_i64(2 * rule->max_elements, cheap_elements))
            return true;
        plan->excess = (struct excess){is_string ? LIMIT_LENGTH : LIMIT_MEMORY, bytes + 1, bytes};
        if (rule->max_bytes && bytes > max_i64(2 * rule->max_bytes, cheap_bytes))
            return true;
    }
    return false;
}

static bool may_be(const struct plan_key *key, enum value_type type) {
    return key->now.confused || key->now.type == type;
}

static void add_measurements(struct script *script, struct plan_key *key) {
    select_db(script, key->db);
    key->measured_at = script->commands;
    for (enum value_type type = TYPE_STRING; type < TYPE_OTHER; type++) {
        if (may_be(key, type))
            add(script, type_size_command(type), key);
    }
    if (key->rule->max_bytes && (key->now.confused || key->now.type != TYPE_STRING))
        add_memory(script, key);
    if (key->rule->max_element_bytes && key->now.largest.high > key->rule->max_element_bytes)
        write_largest_query(script->out, begin(script, key));
}

uint32_t rehearsal_write(struct plan *plan, struct text *out) {
    struct script script = {.out = out, .db = db_of(plan->writer.caller)};
    WRITE_COMMAND(out, SPAN("MULTI"));
    for (struct plan_key *key = plan->keys; key; key = key->hh.next) {
        key->copied_at = 0;
        if (!needs_copy(plan, key))
            continue;
        struct span scratch = begin(&script, key);
        WRITE_COMMAND(out, SPAN("COPY"), key->name, scratch, SPAN("REPLACE"));
        if (key->judged && key->memory_read != NOT_READ) {
            key->copied_at = script.commands;
            add_memory(&script, key);
        }
    }
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->empties)
            add_removals(&script, plan, step);
        else if (step->involved)
            add_step(&script, plan, step);
    }
    for (struct plan_key *key = plan->keys; key; key = key->hh.next) {
        if (key->judged)
            add_measurements(&script, key);
    }
    add_removals(&script, plan, NULL);
    select_db(&script, db_of(plan->writer.caller));
    text_release(&script.name);
    WRITE_COMMAND(out, SPAN("EXEC"));
    return script.commands + 2;
}

static void read_measurements(struct plan_key *key, const struct span *results) {
    const struct span *at = &results[key->measured_at];
    struct shape shape = {.type = TYPE_OTHER, .sure = true, .largest = key->now.largest};
    for (enum value_type type = TYPE_STRING; type < TYPE_OTHER; type++) {
        int64_t size = may_be(key, type) ? fact_number(*at++) : NOT_READ;
        if (size != NOT_READ) {
            shape.type = type;
            shape.size = exactly(size);
        }
    }
    if (key->rule->max_bytes && (key->now.confused || key->now.type != TYPE_STRING))
        shape.memory = exactly(max_i64(fact_number(*at++), 0));
    if (key->rule->max_element_bytes && key->now.largest.high > key->rule->max_element_bytes) {
        int64_t largest = fact_number(*at);
        /* Oversize elements that were there before do not count, so only a new key is held to it.
         */
        if (key->replaced || largest <= key->rule->max_element_bytes)
            shape.largest = largest == NOT_READ ? (struct range){0, UNBOUNDED} : exactly(largest);
        else
            shape.largest = exactly(min_i64(largest, shape.largest.high));
    }
    /* A copy is laid out more tightly than its original, so it is compared with itself. */
    if (key->copied_at)
        key->first.memory = exactly(max_i64(fact_number(results[key->copied_at]), 0));
    key->now = shape;
}

struct span rehearsal_read(struct plan *plan, struct span replies) {
    struct span reply = reply_take(&replies);
    while (replies.len > 0 && !reply_is_error(reply))
        reply = reply_take(&replies);
    struct span items;
    int64_t count = reply_open(reply, &items);
    if (count < 0)
        return reply;
    struct span *results = mem_zalloc(((size_t)count + 1) * sizeof *results);
    for (int64_t i = 0; i < count; i++)
        results[i] = reply_take(&items);
    for (struct plan_key *key = plan->keys; key; key = key->hh.next) {
        if (key->judged)
            read_measurements(key, results);
    }
    free(results);
    return SPAN("");
}
