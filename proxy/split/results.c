/* Acts on what the script says: each step's reply or signal, and its notes on the keys. */
#include "gather.h"

#include <inttypes.h>
#include <stdio.h>

/* A write waits for its key to be tidied only if that is quickly done. */
enum { PROMPT_ELEMENTS = 32 * 1024, PROMPT_BYTES = 16 * 1024 * 1024, MOST_THAWS = 4096 };

static const struct operand *take_key(struct operation *first, struct span *items) {
    int64_t index = 1;
    reply_to_integer(reply_take(items), &index);
    return wire_key(&first, index);
}

void result_refuse_right(struct operation *operation, struct span key, struct span right) {
    struct text reply = {0};
    write_error(&reply,
                "NOPERM key %s may be split, so this user must be able to run %.*s on every key "
                "that starts with its name",
                quote(key).text, (int)right.len, right.data);
    operation_answer_text(operation, &reply);
}

static void take_plain(struct operation *operation, struct slice reply) {
    int protocol = errand_protocol(operation->errand);
    struct text shaped = {0};
    reply.bytes = reply_out_of_script(reply.bytes);
    if (operation->probe != PROBE_NONE) {
        operation_answer(operation, slice_borrow(SPAN("")));
    } else if (reply_is_denial_in_script(reply.bytes) && !operation->errand->is_transaction &&
               operation->statement->command->handling != HANDLE_BLOCKING) {
        operation_go_raw(operation, operation->statement->command->name, false);
    } else if (shape_is_needed(&operation->step, protocol, reply.bytes)) {
        shape_reply(&operation->step, protocol, reply.bytes, &shaped);
        operation_answer_text(operation, &shaped);
    } else {
        operation_answer(operation, reply);
    }
}

/* One of the script's own commands has failed. */
static void take_failure(struct operation *operation, struct span message) {
    struct text reply = {0};
    write_error(&reply, "%.*s", (int)message.len, message.data);
    bool is_denial = reply_is_denial_in_script(text_slice(&reply).bytes);
    if (operation->probe != PROBE_NONE && is_denial)
        operation_answer(operation, slice_borrow(SPAN("")));
    else if (is_denial)
        result_refuse_right(operation, operation_key(operation, 0),
                            SPAN("the commands that keycap's manual lists"));
    else
        operation_answer(operation, text_slice(&reply));
    text_release(&reply);
}

static void take_need(struct operation *operation, struct slice signal, struct span items) {
    if (span_starts(items, ":1") && !operation->has_awaited_adoption) {
        operation->has_awaited_adoption = true;
        for (size_t i = 0; i < operation->key_count; i++)
            chore_request(operation->errand, operation_key(operation, i), PATIENCE_ALL);
        return;
    }
    operation->rounds++;
    operation->state = OPERATION_NEW;
    if (operation->step.fetch != FETCH_NOTHING)
        fetch_start(operation, signal, items);
}

static void take_unsupported(struct operation *operation, struct span key) {
    char reason[160];
    if (operation->probe == PROBE_PLANS ||
        (operation->errand->is_transaction && operation->probe != PROBE_NONE)) {
        operation->meets_head = true;
        operation_answer(operation, slice_borrow(SPAN("")));
    } else if (operation->statement->command->name[0] == 'x') {
        operation_answer(operation, slice_borrow(SPAN(WRONGTYPE_ERROR)));
    } else {
        (void)snprintf(reason, sizeof reason, "is split, so '%s' cannot run on it in this form",
                       operation->statement->command->name);
        operation_refuse_split(operation, key, reason);
    }
}

static void take_total(struct operation *operation, const struct operand *key, struct span items) {
    struct span limit = reply_text(reply_take(&items));
    int64_t size = 0;
    reply_to_integer(reply_take(&items), &size);
    operation_refuse_size(operation, key,
                          span_is(limit, "elements") ? SIZE_ELEMENTS
                          : span_is(limit, "length") ? SIZE_LENGTH
                                                     : SIZE_MEMORY,
                          size);
}

static void take_signal_on_key(struct operation *operation, struct span name,
                               const struct operand *key, struct span items) {
    struct errand *errand = operation->errand;
    if (span_is(name, "missing")) {
        if (log_allowed(LOG_KEY_STATE))
            log_line("split key %s has lost a piece; delete or overwrite it",
                     quote(*key->name).text);
        operation_refuse_split(operation, *key->name, "has lost a piece");
    } else if (span_is(name, "format")) {
        operation_refuse_split(operation, *key->name, "was split by a later version of keycap");
    } else if (span_is(name, "lacks")) {
        errand->splitter->has_lacked_rights = true;
        result_refuse_right(operation, *key->name, reply_text(reply_take(&items)));
    } else if (span_is(name, "total")) {
        take_total(operation, key, items);
    } else if (span_is(name, "unsupported")) {
        take_unsupported(operation, *key->name);
    } else if (span_is(name, "freeze")) {
        operation_answer(operation, slice_borrow(SPAN(":1\r\n")));
        swap_start(operation, *key->name, items, true);
    } else if (errand->is_transaction && operation != errand->check) {
        operation_refuse_split(operation, *key->name, "was compressed as the transaction began");
    } else if (++operation->thaws > MOST_THAWS) {
        operation_fail(operation, OUTCOME_CONTENDED);
    } else {
        swap_start(operation, *key->name, items, false);
    }
}

void result_take(struct operation *operation, struct operation *first, struct slice result) {
    struct span items;
    if (reply_open(result.bytes, &items) <= 0 || items.data[0] != '+') {
        take_plain(operation, result);
        return;
    }
    struct span name = reply_text(reply_take(&items));
    if (span_is(name, "parts")) {
        operation->rounds += (operation->step.flags & STEP_STORES) != 0;
        assembly_start(operation, result, items);
    } else if (span_is(name, "need")) {
        take_need(operation, result, items);
    } else if (span_is(name, "wrongtype")) {
        operation_answer(operation, slice_borrow(SPAN(WRONGTYPE_ERROR)));
    } else if (span_is(name, "long")) {
        operation_answer(operation,
                         slice_borrow(SPAN(
                             "-ERR string exceeds maximum allowed size (proto-max-bulk-len)\r\n")));
    } else if (span_is(name, "failed")) {
        take_failure(operation, reply_text(reply_take(&items)));
    } else if (span_is(name, "plain")) {
        operation->errand->goes_plain = true;
    } else if (span_is(name, "large")) {
        operation_fail(operation, OUTCOME_NO_ROOM);
    } else if (span_is(name, "lost")) {
        operation_fail(operation, OUTCOME_UNAVAILABLE);
    } else {
        const struct operand *key = take_key(first, &items);
        take_signal_on_key(operation, name, key, items);
    }
}

static void ask_for_tidying(struct errand *errand, struct span key, bool writes,
                            enum value_type type, int64_t size) {
    bool is_prompt = size <= (type == TYPE_STRING ? PROMPT_BYTES : PROMPT_ELEMENTS);
    chore_request(errand, key, writes && is_prompt ? PATIENCE_SOME : PATIENCE_NONE);
}

static void note_split(struct operation *operation, struct span key, bool writes) {
    struct errand *errand = operation->errand;
    struct splitter *splitter = errand->splitter;
    if (errand->is_upkeep && !writes)
        return;
    if (!prefix_is_recorded(splitter->splits, errand->caller->pool->identity.db,
                            prefix_for(splitter, key), true))
        operation->needs_record |= writes;
}

static const char *unit_of(enum value_type type) {
    return type == TYPE_STRING ? "value bytes" : "elements";
}

static void report_whole(struct operation *operation, struct span key, enum value_type type,
                         int64_t size, const char *reason) {
    struct text reply = {0};
    if (operation->errand->is_upkeep) {
        write_error(&reply, "SPLITKEY key %s stays whole: %s", quote(key).text, reason);
        operation_answer_text(operation, &reply);
    }
    if (log_allowed(LOG_KEY_STATE))
        log_line("a key is over its budget on a write from %s: key %s has %" PRId64
                 " %s, and stays whole: %s",
                 operation->errand->client, quote(key).text, size, unit_of(type), reason);
}

static void take_note(struct operation *operation, const struct operand *key, struct span items,
                      bool writes) {
    struct errand *errand = operation->errand;
    struct span state = reply_text(reply_take(&items));
    struct span word = reply_text(reply_take(&items));
    if (span_is(state, "litter")) {
        staging_add_litter(errand, *key->name, word, reply_text(items));
        return;
    }
    enum value_type type = type_named(word);
    int64_t size = 0;
    reply_to_integer(reply_take(&items), &size);
    if (items.len > 0 && log_allowed(LOG_KEY_STATE))
        log_line("a key is split after a write from %s: key %s has %" PRId64 " %s", errand->client,
                 quote(*key->name).text, size, unit_of(type));
    if (span_starts(items, ":1"))
        record_doubt(errand->splitter->splits, errand->caller->pool->identity.db);
    bool is_cramped = span_is(state, "cramped");
    bool has_expiring_fields = span_is(state, "expiring");
    bool is_over = is_cramped || has_expiring_fields || span_is(state, "over");
    bool is_untidy = span_is(state, "untidy");
    bool is_split = is_untidy || span_is(state, "split");
    key_set_hint(errand->splitter, *key->name, is_split);
    if (is_split && errand->stage != STAGE_NONE && !errand->is_whole)
        transaction_note_head(errand, *key->name);
    if (is_split)
        note_split(operation, *key->name, writes);
    else if (!is_over)
        errand->splitter->splits->wants_sweep = true;
    if (errand->hooks->see && writes && (is_split || is_over))
        errand->hooks->see(errand->context, *key->name, type, size, is_split);
    if (has_expiring_fields)
        key_pin(errand->splitter->splits, *key->name);
    if (is_cramped || has_expiring_fields ||
        (is_over && (key->terms.is_pinned || errand->is_upkeep))) {
        report_whole(operation, *key->name, type, size,
                     is_cramped             ? "Redis has too little memory left to split it"
                     : has_expiring_fields  ? "its fields may have TTLs of their own"
                     : key->terms.is_pinned ? "it has been used in a way that a split key cannot be"
                                            : "this user lacks a right that splitting needs");
    } else if (errand->is_upkeep) {
        operation->is_untidy = is_untidy && writes && !operation->swap;
    } else if (is_over || is_untidy) {
        ask_for_tidying(errand, *key->name, writes, type, size);
    }
}

void notes_take(struct operation *first, struct span reply) {
    struct span notes;
    bool writes = false;
    assert(first);
    if (reply_open(reply, &notes) <= 0)
        return;
    for (const struct operation *operation = first; operation; operation = operation->next_in_call)
        writes |= operation->step.flags & STEP_WRITES;
    for (struct operation *operation = first; notes.len > 0;) {
        struct span items;
        int64_t index = 1;
        reply_open(reply_take(&notes), &items);
        reply_to_integer(reply_take(&items), &index);
        if ((size_t)index < operation->first_key)
            operation = first;
        const struct operand *key = wire_key(&operation, index);
        take_note(operation, key, items, writes);
    }
}
