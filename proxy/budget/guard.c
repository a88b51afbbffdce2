/* Wraps a write in guard.lua, and unwraps the script's reply. */
#include "internal.h"

#include <stdio.h>

extern const char guard_lua[];

/* Lua cannot unpack many more arguments, and handles large ones slowly. */
enum { MOST_ARGUMENTS = 4000, LARGEST_WRITE = 128 * 1024 };

enum value_rule { VALUE_NONE, VALUE_REPLACED, VALUE_KEPT, VALUE_COUNTER, VALUE_RULES };

struct variant {
    enum value_type type;
    size_t stride; /* 0 if the write's items are all new */
    enum value_rule value;
    enum trim_end trim;
    bool memory;
    bool entry_id;
    bool named_user;
};

enum { STRIDES = 4, SWITCHES = 8 };

/* Each is an encoded bulk, made when it is first needed. */
struct guard_scripts {
    struct text variants[TYPE_OTHER][STRIDES][VALUE_RULES][TRIMS][SWITCHES];
};

struct guard_scripts *guard_scripts_new(void) {
    return mem_zalloc(sizeof(struct guard_scripts));
}

void guard_scripts_free(struct guard_scripts *scripts) {
    for (size_t at = 0; at < sizeof *scripts; at += sizeof(struct text))
        text_release((struct text *)(void *)((char *)scripts + at));
    free(scripts);
}

static int64_t settings_of(const struct variant *variant) {
    return 2 + (variant->memory ? 4 : 0) + (variant->trim != TRIM_NONE) + variant->entry_id;
}

static void compose(const struct variant *variant, struct text *bulk) {
    char values[8][24];
    struct text trim = {0};
    struct text script = {0};
    int64_t numbers[] = {settings_of(variant) + 1,
                         (int64_t)variant->stride,
                         variant->type == TYPE_ZSET ? (int64_t)variant->stride : 1,
                         TRIM_STEP,
                         EXACT_MEMORY_ELEMENTS,
                         MEMORY_SAMPLES};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        (void)snprintf(values[i], sizeof values[i], "%d", (int)numbers[i]);
    (void)snprintf(values[6], sizeof values[6], "'%s'", type_size_command(variant->type));
    if (variant->stride)
        (void)snprintf(values[7], sizeof values[7], "'%s'", type_member_command(variant->type));
    if (variant->trim != TRIM_NONE) {
        trim_write_lua(&trim, variant->trim);
        text_append(&trim, (struct span){"", 1});
    }
    const struct definition definitions[] = {
        {"FIRST", values[0]},
        {"STRIDE", values[1]},
        {"SKIP", values[2]},
        {"STEP", values[3]},
        {"EXACT", values[4]},
        {"SAMPLES", values[5]},
        {"SIZE", values[6]},
        {"MEMBER", variant->stride ? values[7] : NULL},
        {"TRIM", trim.block ? trim.block->data : NULL},
        {"MEMORY_LIMIT", variant->memory ? "ARGV[3]+0" : NULL},
        {"REPLACES_VALUE", variant->value == VALUE_REPLACED ? "" : NULL},
        {"KEEPS_VALUE", variant->value >= VALUE_KEPT ? "" : NULL},
        {"CUT_TO", variant->memory ? "7" : "3"},
        {"ENTRY_ID", variant->entry_id ? "" : NULL},
        {"NAMED_USER", variant->named_user ? "" : NULL},
        {"COUNTER", variant->value == VALUE_COUNTER ? "" : NULL},
    };
    script_write(&script, guard_lua, definitions, COUNT_OF(definitions));
    write_bulk(bulk, text_slice(&script).bytes);
    text_release(&script);
    text_release(&trim);
}

/* Writes all that comes before the script's optional settings. */
static void write_start(struct guard_scripts *scripts, const struct variant *variant,
                        const struct ticket *ticket, size_t argc, int64_t adds, struct text *out) {
    struct text *script =
        &scripts->variants[variant->type][variant->stride][variant->value][variant->trim]
                          [variant->memory + 2 * variant->entry_id + 4 * variant->named_user];
    int64_t limit = rule_size_limit(ticket->rule, variant->type);
    if (!script->block)
        compose(variant, script);
    write_header(out, '*', 4 + settings_of(variant) + (int64_t)argc);
    text_append(out, SPAN("$4\r\nEVAL\r\n"));
    text_append(out, text_slice(script).bytes);
    text_append(out, SPAN("$1\r\n1\r\n"));
    write_bulk(out, ticket->key);
    write_number(out, limit ? limit : UNBOUNDED);
    write_number(out, adds);
}

bool guard_fits(const struct statement *statement, const struct change *change,
                const struct ticket *ticket) {
    const struct rule *rule = ticket->rule;
    if (change->kind < CHANGE_APPEND || change->kind > CHANGE_ADD ||
        statement->argc > MOST_ARGUMENTS || statement->request.bytes.len > LARGEST_WRITE ||
        change->flags & (IF_ALL_AGREE | IF_UNKNOWN) || change->min_id ||
        (change->items && change->items + change->item_args != statement->argv + statement->argc))
        return false;
    /* The script cannot tell a list that is missing from one with no room. */
    if (change->flags & IF_PRESENT && ((rule->max_elements && change->count > rule->max_elements) ||
                                       (rule->max_bytes && ticket->claim.bytes > rule->max_bytes)))
        return false;
    return change->cap == NO_CAP ||
           (change->cap <= rule->max_elements && !ticket->claim.measures_memory);
}

static struct variant variant_for(const struct change *change, const struct ticket *ticket) {
    struct variant variant = {.type = change->type, .memory = ticket->claim.measures_memory};
    if (change->kind == CHANGE_ADD)
        variant.stride = change->item_stride;
    if (change->flags & REPLIES_COUNTER)
        variant.value = VALUE_COUNTER;
    else if (change->type == TYPE_HASH && variant.memory)
        variant.value = change->flags & (KEEPS_VALUE | IF_MISSING) ? VALUE_KEPT : VALUE_REPLACED;
    if (rule_trims(ticket->rule, change->type) || change->cap != NO_CAP)
        variant.trim = trim_for(ticket->rule, change->type, change->flags);
    return variant;
}

void guard_write(const struct writer *writer, const struct statement *statement,
                 const struct change *change, const struct demand *demand,
                 const struct memory_hint *hint, struct ticket *ticket, struct text *out) {
    struct variant variant = variant_for(change, ticket);
    variant.named_user = is_named_user(writer);
    variant.entry_id = change->operands;
    write_start(writer->keeper->scripts, &variant, ticket, statement->argc, demand->growth, out);
    if (variant.memory) {
        write_number(out, ticket->rule->max_bytes);
        write_number(out, demand->payload);
        write_number(out, hint->memory);
        write_number(out, hint->memory == NOT_READ ? 0 : hint->size);
    }
    if (variant.trim != TRIM_NONE)
        write_number(out, change->cap != NO_CAP ? change->cap : ticket->rule->max_elements);

    if (variant.entry_id)
        write_number(out, (int64_t)change->item_args);

    struct span request = statement->request.bytes;
    const char *arguments = (const char *)memchr(request.data, '\n', request.len) + 1;
    size_t key_offset = text_slice(out).bytes.len + (size_t)(ticket->key.data - arguments);
    text_append(out, span_from(request, (size_t)(arguments - request.data)));
    ticket->key.data = out->block->data + key_offset;
    ticket->guarded = true;
}

void guard_write_trim_step(struct guard_scripts *scripts, const struct ticket *ticket,
                           struct text *out) {
    struct variant variant = {.type = ticket->type,
                              .trim = trim_for(ticket->rule, ticket->type, ticket->flags)};
    write_start(scripts, &variant, ticket, 2, 0, out);
    write_number(out, ticket->rule->max_elements);
    write_word(out, type_size_command(ticket->type));
    write_bulk(out, ticket->key);
}

struct statement *guard_unwrap(const struct command_table *commands, struct span request) {
    struct statement *guard = statement_parse(commands, request);
    size_t first = 4;
    int64_t setting = 0;
    while (span_to_integer(guard->argv[first], &setting))
        first++;
    struct statement *write = statement_make(commands, guard->argc - first, guard->argv + first);
    statement_free(guard);
    return write;
}

/* The script's reply, after its first item. */
enum { SIZE, MEMORY, CUT, REFUSED_ADDS = 1, REFUSED_MEMORY, REFUSED_BYTES, NUMBERS };

static void refuse(const struct writer *writer, const struct ticket *ticket, const int64_t *numbers,
                   struct text *out) {
    enum limit limit = ticket->type == TYPE_STRING ? LIMIT_LENGTH : LIMIT_ELEMENTS;
    int64_t allowed = limit_of(ticket->rule, limit);
    int64_t memory =
        numbers[REFUSED_MEMORY] < 0 ? -2 - numbers[REFUSED_MEMORY] : numbers[REFUSED_MEMORY];
    struct excess excess = {limit, numbers[SIZE] + numbers[REFUSED_ADDS], numbers[SIZE]};
    if (!allowed || excess.size <= allowed || numbers[REFUSED_ADDS] == 0 ||
        rule_trims(ticket->rule, ticket->type))
        excess = (struct excess){LIMIT_MEMORY, memory + numbers[REFUSED_BYTES], memory};
    struct refused_key key = {
        ticket->rule,
        db_of(writer->caller),
        ticket->key,
        {ticket->type, numbers[SIZE], max_i64(numbers[REFUSED_MEMORY], NOT_READ), false}};
    report_refusal(writer, &key, &excess, out);
}

/* Gives the reply the type that it would have had outside Lua. */
static struct slice retype(const struct writer *writer, const struct ticket *ticket,
                           struct slice reply, struct text *out) {
    reply.bytes = reply_out_of_script(reply.bytes);
    bool is_double = ticket->flags & REPLIES_DOUBLE && writer->caller->pool->identity.protocol == 3;
    if (reply.bytes.data[0] != '$' || (!is_double && !(ticket->flags & REPLIES_COUNTER)))
        return reply;
    struct span text = reply_text(reply.bytes);
    text_printf(out, "%c%.*s\r\n", is_double ? ',' : ':', (int)text.len, text.data);
    return text_slice(out);
}

enum settlement guard_settle(const struct writer *writer, struct ticket *ticket,
                             struct slice *reply, struct text *out) {
    struct span items;
    int64_t count = reply_open(reply->bytes, &items);
    if (count > 0)
        reply->bytes = reply_take(&items);
    if (count <= 1) {
        ticket_fail(writer, ticket, OUTCOME_UNAVAILABLE);
        if (count < 1 && reply_is_denial(reply->bytes))
            pool_doubt_rights(writer->caller->pool);
        return reply_is_denial_in_script(reply->bytes) || reply_is_denial(reply->bytes)
                   ? SETTLED_UNTRIED
                   : SETTLED;
    }
    int64_t numbers[NUMBERS] = {0, NOT_READ, 0, 0};
    for (int64_t i = 0; i < min_i64(count - 1, NUMBERS); i++)
        reply_to_integer(reply_take(&items), &numbers[i]);

    struct findings findings = ticket_assume(ticket);
    enum settlement settlement = reply_is_denial_in_script(reply->bytes) ? SETTLED_DENIED : SETTLED;
    findings.size = numbers[SIZE];
    if (count > NUMBERS) {
        findings.growth = findings.bytes = 0;
        findings.memory = max_i64(numbers[REFUSED_MEMORY], NOT_READ);
        refuse(writer, ticket, numbers, out);
        *reply = text_slice(out);
    } else {
        findings.memory = max_i64(numbers[MEMORY], NOT_READ);
        ticket_read_reply(ticket, reply->bytes, &findings);
        *reply = retype(writer, ticket, *reply, out);
    }
    findings.bound = numbers[SIZE] + findings.growth;
    if (count == NUMBERS) {
        findings.trimmed = numbers[CUT];
        findings.bound = findings.size = numbers[SIZE];
    }
    ticket_close(writer, ticket, db_of(writer->caller), &findings);
    return settlement;
}
