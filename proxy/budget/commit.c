/* The request that commits a plan: its statements, the cuts that its rules call for, and perhaps a
 * fence.
 *
 * A key that other processes write all the time changes between any WATCH and a later EXEC. A fence
 * sends WATCH, a check and the transaction in one packet, which Redis runs back to back. */
#include "plan.h"

extern const char fence_lua[];

bool commit_can_fence(struct plan *plan) {
    int64_t margin = 0;
    size_t facts_before = facts_count(&plan->facts);
    if (plan->changes_db || plan->judged_keys == 0)
        return false;
    for (const struct plan_key *key = plan->keys; key; key = key->hh.next) {
        if (key->involved && (key->size_read == NOT_READ || key->first.type == TYPE_OTHER))
            return false;
        if (key->judged)
            margin = max_i64(margin, rule_size_limit(key->rule, key->guess));
    }
    plan->depth = DEPTH_SIZES;
    for (plan->margin = margin ? margin : EXACT_MEMORY_ELEMENTS;; plan->margin /= 2) {
        model_run(plan);
        bool fits = plan_judge(plan) == JUDGED_FITS && facts_count(&plan->facts) == facts_before;
        for (const struct plan_key *key = plan->keys; key && plan->margin > TRIM_STEP;
             key = key->hh.next)
            fits &= key->trim == TRIM_NONE;
        if (fits)
            return true;
        if (plan->margin == 0)
            break;
    }
    plan->margin = NO_MARGIN;
    return false;
}

static const struct plan_key *next_involved(const struct plan_key *key) {
    while (key && !key->involved)
        key = key->hh.next;
    return key;
}

static void write_fence(const struct plan *plan, bool as_trial, struct text *out) {
    struct text script = {0};
    struct text keys = {0};
    struct text bounds = {0};
    struct text scratch = {0};
    int64_t count = 0;
    for (const struct plan_key *key = next_involved(plan->keys); key;
         key = next_involved(key->hh.next), count++) {
        write_bulk(&keys, key->name);
        write_word(&bounds,
                   key->first.type == TYPE_NONE ? "EXISTS" : type_size_command(key->first.type));
        write_number(&bounds, as_trial ? -1 : key->first.size.high);
    }
    write_scratch_name(&scratch, next_involved(plan->keys)->name);
    write_bulk(&keys, text_slice(&scratch).bytes);
    script_write(&script, fence_lua, NULL, 0);

    if (!as_trial) {
        write_header(out, '*', 2 + count);
        write_word(out, "WATCH");
        text_append(out, text_slice(&keys).bytes);
    }
    write_header(out, '*', 4 + 3 * count);
    write_word(out, "EVAL");
    write_bulk(out, text_slice(&script).bytes);
    write_number(out, count + 1);
    text_append(out, text_slice(&keys).bytes);
    text_append(out, text_slice(&bounds).bytes);
    text_release(&script);
    text_release(&keys);
    text_release(&bounds);
    text_release(&scratch);
}

void commit_write_fence_trial(const struct plan *plan, struct text *out) {
    write_fence(plan, true, out);
}

static bool cuts_need_select(const struct plan *plan) {
    return plan->changes_db || plan->swaps || plan->last_db != db_of(plan->writer.caller);
}

static uint32_t write_select(struct text *out, const struct plan *plan, int db) {
    if (cuts_need_select(plan))
        WRITE_COMMAND(out, SPAN("SELECT"), DIGITS(db));
    return cuts_need_select(plan);
}

static uint32_t write_cuts(const struct plan *plan, struct text *out) {
    uint32_t commands = 0;
    for (const struct plan_key *key = plan->keys; key; key = key->hh.next) {
        if (key->trim == TRIM_NONE)
            continue;
        struct span size = span_of(type_size_command(key->now.type));
        int64_t target = key->cap != NO_CAP && key->cap < key->rule->max_elements
                             ? key->cap
                             : key->rule->max_elements;
        int64_t before = key->replaced ? key->now.size.high : key->first.size.high;
        /* A result that was just computed costs no more to cut than it did to make. */
        if (key->replaced && key->ticket.kind == CHANGE_STORE)
            before = 0;
        commands += write_select(out, plan, plan_db_at_end(plan, key->db)) + 3;
        WRITE_COMMAND(out, size, key->name);
        trim_write(out, key->trim, key->name, max_i64(target, before - TRIM_STEP));
        WRITE_COMMAND(out, size, key->name);
    }
    return commands > 0 ? commands + write_select(out, plan, plan->last_db) : 0;
}

/* An XADD's ~ is dropped where the stream has to be cut anyway, and that takes one step. */
static void write_step(const struct plan *plan, const struct step *step, struct text *out) {
    const struct statement *statement = step->statement;
    struct change change = {0};
    if (step->involved && command_is(statement->command, "xadd"))
        statement_change(statement, 0, &change);
    const struct plan_key *key =
        change.kind == CHANGE_PUSH ? plan_find(plan, step->db, *change.key) : NULL;
    if (!key || !(change.flags & APPROXIMATE) || change.cap == NO_CAP || key->trim == TRIM_NONE ||
        change.cap > key->rule->max_elements || key->first.size.high - TRIM_STEP > change.cap) {
        text_append(out, statement->request.bytes);
        return;
    }
    struct text kept = {0};
    int64_t count = 0;
    for (const struct span *at = statement->argv; at < statement->argv + statement->argc; at++) {
        bool is_option = at > change.key && at < change.items - 1;
        if (is_option && span_is(*at, "limit")) {
            at++;
        } else if (!is_option || !span_is(*at, "~")) {
            write_bulk(&kept, *at);
            count++;
        }
    }
    write_header(out, '*', count);
    text_append(out, text_slice(&kept).bytes);
    text_release(&kept);
}

uint32_t commit_write(const struct plan *plan, struct commit_form form, struct text *out) {
    uint32_t replies = (uint32_t)plan->step_count + (form.fenced ? 2 : 0);
    if (form.fenced)
        write_fence(plan, false, out);
    if (form.wrapped)
        WRITE_COMMAND(out, SPAN("MULTI"));
    for (size_t i = 0; i < plan->step_count; i++)
        write_step(plan, &plan->steps[i], out);
    if (!form.wrapped)
        return replies;
    replies += write_cuts(plan, out);
    WRITE_COMMAND(out, SPAN("EXEC"));
    return replies + 2;
}

void commit_read(struct plan *plan, struct span exec_reply, bool as_array, struct text *out) {
    struct span items;
    reply_open(exec_reply, &items);
    if (as_array)
        write_header(out, '*', (int64_t)plan->step_count);
    for (size_t i = 0; i < plan->step_count; i++)
        text_append(out, reply_take(&items));
    for (struct plan_key *key = plan->keys; key; key = key->hh.next) {
        int64_t before = 0;
        int64_t after = 0;
        if (key->trim == TRIM_NONE)
            continue;
        if (cuts_need_select(plan))
            reply_take(&items);
        reply_to_integer(reply_take(&items), &before);
        reply_take(&items);
        reply_to_integer(reply_take(&items), &after);
        key->trimmed = before - after;
        key->size_after_cut = after;
    }
}
