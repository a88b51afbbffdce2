/* Writes a call of script.lua: its keys, its plan in JSON, and the client's commands. */
#include "gather.h"

enum {
    /* The elements that one step may read. It grows while constant writes keep a read from ending.
     */
    ALLOWANCE = 4096,
    QUIET_ROUNDS = 3,
    RIGHTS_CHECK_MS = 100,
    WARMED_PIECES = 4,
    /* How far back a step or a rule that is alike is sought. */
    REMEMBERED = 8,
};

/* A JSON list in which an item that is repeated soon stands once. */
struct catalogue {
    struct text json;
    int64_t count;
    struct {
        size_t start;
        size_t len;
    } recent[REMEMBERED];
};

struct wire {
    struct errand *errand;
    unsigned flags;
    struct catalogue steps;
    struct catalogue rules;
    struct text item;
    struct text order;
    struct text keys;
    struct text judged;
    struct text names;
    struct text arguments;
    struct span last_key;
    struct terms last_terms;
    int64_t last_rule;
    size_t key_count;
    size_t argument_count;
    bool is_judged;
    bool has_growth;
    bool has_removal;
};

static void add_number(struct text *out, const char *before, int64_t number) {
    text_append(out, span_of(before));
    text_append(out, DIGITS(number));
}

static void add_if_set(struct text *out, const char *member, int64_t number) {
    if (number)
        add_number(out, member, number);
}

/* Takes the item, and returns its place from 1. */
static int64_t catalogue_add(struct catalogue *catalogue, struct text *item) {
    struct span json = text_slice(item).bytes;
    int64_t place = catalogue->count;
    for (; place > max_i64(catalogue->count - REMEMBERED, 0); place--) {
        size_t at = (size_t)place % REMEMBERED;
        if (span_equals(json,
                        (struct span){catalogue->json.block->data + catalogue->recent[at].start,
                                      catalogue->recent[at].len})) {
            text_restart(item);
            return place;
        }
    }
    place = ++catalogue->count;
    text_append(&catalogue->json, SPAN(","));
    catalogue->recent[place % REMEMBERED].start = catalogue->json.block->used;
    catalogue->recent[place % REMEMBERED].len = json.len;
    text_append(&catalogue->json, json);
    text_restart(item);
    return place;
}

static bool terms_agree(const struct terms *a, const struct terms *b) {
    return a->rule == b->rule && a->is_pinned == b->is_pinned;
}

static int64_t add_rule(struct wire *wire, const struct operand *key) {
    const struct terms *terms = &key->terms;
    const struct errand *errand = wire->errand;
    struct text *item = &wire->item;
    if (!terms->splits && !terms->total_elements && !terms->total_bytes)
        return 0;
    if (wire->last_rule && terms_agree(terms, &wire->last_terms))
        return wire->last_rule;
    /* Inside MULTI a key stays plain, for the commands that keycap does not plan. */
    bool adopts = terms->splits && !terms->is_pinned && !(wire->flags & WIRE_IN_MULTI) &&
                  prefix_is_recorded(errand->splitter->splits, errand->caller->pool->identity.db,
                                     (struct span){key->name->data, terms->prefix_len}, false);
    text_append(item, terms->splits ? SPAN("{\"splits\":1") : SPAN("{\"other\":1"));
    add_if_set(item, ",\"trims\":", terms->trims);
    add_if_set(item, ",\"elements\":", terms->elements);
    add_if_set(item, ",\"piece\":", terms->piece_elements);
    add_if_set(item, ",\"bytes\":", terms->bytes);
    add_if_set(item, ",\"total_elements\":", terms->total_elements);
    add_if_set(item, ",\"total_bytes\":", terms->total_bytes);
    add_if_set(item, ",\"compress\":", terms->compresses);
    add_if_set(item, ",\"adopts\":", adopts);
    text_append(item, SPAN("}"));
    wire->last_terms = *terms;
    return wire->last_rule = catalogue_add(&wire->rules, item);
}

static void add_keys(struct wire *wire, struct operation *operation) {
    bool repeats = operation->key_count == 1 && wire->key_count > 0 &&
                   span_equals(wire->last_key, operation_key(operation, 0));
    operation->first_key = wire->key_count + !repeats;
    for (size_t i = 0; i < operation->key_count && !repeats; i++) {
        wire->last_key = operation_key(operation, i);
        wire->key_count++;
        struct piece_tag tag = piece_tag(wire->last_key);
        write_bulk(&wire->names, wire->last_key);
        add_number(&wire->keys, ",", add_rule(wire, &operation->keys[i]));
        if (tag.steer == NO_STEER) {
            text_append(&wire->keys, SPAN(",\""));
            text_append(&wire->keys, span_of(tag.text));
            text_append(&wire->keys, SPAN("\""));
        } else {
            add_number(&wire->keys, ",", tag.steer);
        }
    }
}

static size_t add_arguments(struct wire *wire, const struct operation *operation) {
    const struct statement *statement = operation->statement;
    struct span request = statement->request.bytes;
    if (operation->probe != PROBE_NONE || operation->is_upkeep)
        return 0;
    if (operation->stagings) {
        for (const struct span *word = statement->argv; word < statement->argv + statement->argc;
             word++)
            write_bulk(&wire->arguments, staging_replaces(operation, word) ? SPAN("") : *word);
    } else {
        span_take_line(&request);
        text_append(&wire->arguments, request);
    }
    return statement->argc;
}

static void add_word(struct text *out, const char *before, const char *word) {
    text_append(out, span_of(before));
    text_append(out, span_of(word));
    text_append(out, SPAN("\""));
}

static void add_step(struct wire *wire, const struct operation *operation, size_t argc) {
    const struct step *step = &operation->step;
    struct text *item = &wire->item;
    bool writes = step->flags & STEP_WRITES;
    bool grows = writes && operation->statement->command->flags & COMMAND_DENYOOM;
    bool is_skipped = wire->flags & WIRE_CHECK_ONLY && operation->probe == PROBE_NONE &&
                      operation != wire->errand->check;
    add_word(item, "{\"use\":\"", is_skipped ? "keys" : step->module);
    add_word(item, ",\"step\":\"", is_skipped ? "skip" : step->name);
    add_number(item, ",\"argc\":", (int64_t)argc);
    if (is_skipped) {
        text_append(item, SPAN(",\"direct\":1"));
    } else {
        if (step->type != TYPE_UNKNOWN)
            add_word(item, ",\"type\":\"", type_name(step->type));
        add_if_set(item,
                   ",\"keys\":", operation->key_count > 1 ? (int64_t)operation->key_count : 0);
        add_if_set(item, ",\"writes\":", writes);
        add_if_set(item, ",\"grows\":", grows);
        add_if_set(item, ",\"native\":", operation_is_native(operation));
        add_if_set(item, ",\"direct\":", (step->flags & STEP_DIRECT) != 0);
        text_append(item, text_slice(&step->settings).bytes);
        staging_write_settings(operation, item);
    }
    text_append(item, SPAN("}"));
    add_number(&wire->order, ",", catalogue_add(&wire->steps, item));
    add_number(&wire->order, ",", (int64_t)operation->first_key);
    wire->has_growth |= grows;
    wire->has_removal |= writes && !grows;
}

/* The items each follow a comma. */
static void add_list(struct text *out, const char *before, const struct text *items) {
    struct span json = text_slice(items).bytes;
    text_append(out, span_of(before));
    text_append(out, SPAN("["));
    text_append(out, span_from(json, json.len > 0));
    text_append(out, SPAN("]"));
}

/* A transaction is judged as a whole, with its first step. */
static void add_changes(struct wire *wire, const struct operation *operation) {
    if (wire->errand->is_transaction) {
        changes_write(operation, wire->argument_count, &wire->judged);
        return;
    }
    if (changes_matter(operation))
        changes_write(operation, 0, &wire->item);
    add_list(&wire->judged, ",", &wire->item);
    text_restart(&wire->item);
}

static int64_t allowance_of(const struct operation *first) {
    if (first->errand->is_transaction)
        return LUA_EXACT;
    return (int64_t)ALLOWANCE << min_i64(3 * max_i64((int64_t)first->rounds - QUIET_ROUNDS, 0), 36);
}

bool rights_are_due(const struct errand *errand) {
    const struct splitter *splitter = errand->splitter;
    return splitter->has_lacked_rights || login_is_named(&errand->caller->pool->identity.login) ||
           splitter->router->loop->now - splitter->rights_checked_at >= RIGHTS_CHECK_MS;
}

static void write_plan(struct wire *wire, const struct operation *first, struct text *plan) {
    struct errand *errand = wire->errand;
    struct generation seed = generation_new();
    text_append(plan, SPAN("{\"marker\":\"" PIECE_MARKER "\",\"seed\":\""));
    text_append(plan, (struct span){seed.digits, GENERATION_LEN});
    add_number(plan, "\",\"chance\":", (int64_t)(noise() % 1000000));
    add_number(plan, "e-6,\"allowance\":", allowance_of(first));
    add_number(plan, ",\"stamp\":", (int64_t)(noise() >> 16));
    add_number(plan,
               ",\"room\":", max_i64(account_room() + (int64_t)held_bytes(first), TURN_BYTES));
    errand->checks_rights = rights_are_due(errand);
    add_if_set(plan, ",\"checks\":", errand->checks_rights);
    add_if_set(plan, ",\"atomic\":", errand->is_transaction);
    add_if_set(plan, ",\"mixed\":", wire->has_growth && wire->has_removal);
    add_if_set(plan, ",\"warms\":", errand->splitter->splits->backend_evicts ? WARMED_PIECES : 0);
    /* These words make the router wait, and send the call again. */
    if (router_is_cluster(errand->splitter->router) && !(wire->flags & WIRE_IN_MULTI))
        text_append(
            plan, SPAN(",\"cluster\":\"TRYAGAIN Multiple keys request during rehashing of slot\""));
    if (!router_is_cluster(errand->splitter->router) && (wire->has_growth || errand->is_upkeep))
        text_append(plan, SPAN(",\"record\":\"" PREFIX_RECORD "\""));
    add_list(plan, ",\"ops\":", &wire->steps.json);
    add_list(plan, ",\"rules\":", &wire->rules.json);
    add_list(plan, ",\"keys\":", &wire->keys);
    add_list(plan, ",\"order\":", &wire->order);
    if (wire->is_judged) {
        add_list(plan, errand->is_transaction ? ",\"judged\":[" : ",\"judged\":", &wire->judged);
        text_append(plan, errand->is_transaction ? SPAN("]") : SPAN(""));
    }
    text_append(plan, SPAN("}"));
}

/* Redis refuses a whole transaction that names a missing key on a migrating slot. */
static void add_missing_key(struct wire *wire) {
    struct piece piece = {.key = wire->last_key};
    memset(piece.generation.digits, '0', GENERATION_LEN);
    piece_write_argument(&wire->names, &piece);
    wire->key_count++;
}

void wire_write(struct operation *first, unsigned flags, struct text *out) {
    struct wire wire = {.errand = first->errand, .flags = flags};
    const struct splits *splits = wire.errand->splitter->splits;
    struct text plan = {0};
    for (struct operation *operation = first; operation; operation = operation->next_in_call)
        wire.is_judged |= !(flags & WIRE_IN_MULTI) && changes_matter(operation);
    for (struct operation *operation = first; operation; operation = operation->next_in_call) {
        size_t argc = add_arguments(&wire, operation);
        add_keys(&wire, operation);
        add_step(&wire, operation, argc);
        if (wire.is_judged)
            add_changes(&wire, operation);
        wire.argument_count += argc;
    }
    write_plan(&wire, first, &plan);
    if (flags & WIRE_IN_MULTI && router_is_cluster(wire.errand->splitter->router))
        add_missing_key(&wire);
    held_write(first, &wire.item);

    write_header(out, '*', (int64_t)(5 + wire.key_count + wire.argument_count));
    script_write_call(&splits->script, flags & WIRE_SOURCE, out);
    write_number(out, (int64_t)wire.key_count);
    text_append(out, text_slice(&wire.names).bytes);
    write_bulk(out, text_slice(&plan).bytes);
    write_bulk(out, text_slice(&wire.item).bytes);
    text_append(out, text_slice(&wire.arguments).bytes);
    struct text *texts[] = {&wire.steps.json, &wire.rules.json, &wire.item,
                            &wire.order,      &wire.keys,       &wire.judged,
                            &wire.names,      &wire.arguments,  &plan};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        text_release(texts[i]);
}

const struct operand *wire_key(struct operation **operation, int64_t index) {
    while ((*operation)->next_in_call &&
           (size_t)index >= (*operation)->first_key + (*operation)->key_count)
        *operation = (*operation)->next_in_call;
    return &(*operation)->keys[(size_t)index - (*operation)->first_key];
}
