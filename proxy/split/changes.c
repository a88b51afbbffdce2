/* Describes a statement's changes to totals.lua. */
#include "operation.h"

#include <inttypes.h>

static bool is_planned(const struct operation *operation) {
    return operation->probe == PROBE_NONE && !operation->is_upkeep &&
           !(operation->step.flags & STEP_INVALID);
}

bool changes_matter(const struct operation *operation) {
    if (!(operation->statement->command->flags & COMMAND_GROWS) || !is_planned(operation))
        return false;
    for (size_t i = 0; i < operation->key_count; i++) {
        if (operation->keys[i].terms.total_elements || operation->keys[i].terms.total_bytes)
            return true;
    }
    return false;
}

/* NULL for a change that is judged by its result, or not followed. */
static const char *kind_of(const struct change *change) {
    static const char *const kinds[CHANGE_SHRINK + 1] = {
        [CHANGE_SET] = "set",         [CHANGE_EXTEND] = "extend", [CHANGE_APPEND] = "push",
        [CHANGE_PUSH] = "push",       [CHANGE_INSERT] = "insert", [CHANGE_ADD] = "add",
        [CHANGE_MOVE] = "move",       [CHANGE_COPY] = "copy",     [CHANGE_DELETE] = "pop",
        [CHANGE_POP] = "pop",         [CHANGE_REMOVE] = "remove", [CHANGE_KEEP_RANGE] = "range",
        [CHANGE_DROP_RANGE] = "range"};
    return change->db == SAME_DB ? kinds[change->kind] : NULL;
}

static void write_details(const struct operation *operation, const struct change *change,
                          struct text *out) {
    const struct span *argv = operation->statement->argv;
    static const struct {
        unsigned flags;
        const char *name;
    } switches[] = {{IF_MISSING, "if_missing"},
                    {IF_PRESENT, "if_present"},
                    {KEEPS_VALUE, "keeps"},
                    {TAKES_SOURCE, "takes"}};
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        if (change->flags & switches[i].flags)
            text_printf(out, ",\"%s\":1", switches[i].name);
    }
    if (change->type > TYPE_NONE && (change->kind != CHANGE_SET || change->flags & IF_STRING))
        text_printf(out, ",\"type\":\"%s\"", type_name(change->type));
    if (change->items)
        text_printf(out, ",\"first\":%td,\"last\":%td,\"stride\":%zu", change->items - argv,
                    change->items - argv + (ptrdiff_t)change->item_args - 1, change->item_stride);
    if (change->sources)
        text_printf(out, ",\"source\":%zu",
                    operation->first_key + operation_key_number(operation, change->sources, 0));
    if (change->kind == CHANGE_KEEP_RANGE || change->kind == CHANGE_DROP_RANGE) {
        int64_t ends[2] = {0};
        span_to_integer(change->operands[0], &ends[0]);
        span_to_integer(change->operands[1], &ends[1]);
        text_printf(out, ",\"start\":%" PRId64 ",\"stop\":%" PRId64 "%s", ends[0], ends[1],
                    change->kind == CHANGE_KEEP_RANGE ? ",\"keeps\":1" : "");
    }
}

void changes_write(const struct operation *operation, size_t first_argument, struct text *out) {
    size_t count = is_planned(operation) ? statement_change_count(operation->statement) : 0;
    for (size_t i = 0; i < count; i++) {
        struct change change;
        statement_change(operation->statement, i, &change);
        if (!kind_of(&change))
            continue;
        int64_t amount = change.kind == CHANGE_DELETE ? LUA_EXACT : change.count;
        text_printf(
            out,
            ",{\"kind\":\"%s\",\"key\":%zu,\"at\":%zu,\"count\":%" PRId64 ",\"bytes\":%" PRId64,
            kind_of(&change), operation->first_key + operation_key_number(operation, change.key, i),
            first_argument, amount,
            change.kind == CHANGE_APPEND ? amount : change_payload(&change).total);
        write_details(operation, &change, out);
        text_append(out, SPAN("}"));
    }
}
