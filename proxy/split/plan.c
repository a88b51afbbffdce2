/* Finds a command's planner, and plans what several types have in common. */
#include "plan.h"

#include <xxhash.h>

enum { BUCKETS = 1024 };

static struct {
    const struct planner *planner;
    enum value_type type;
} buckets[BUCKETS];

static size_t bucket_of(const char *name) {
    size_t at = XXH3_64bits(name, strlen(name)) % BUCKETS;
    while (buckets[at].planner && strcmp(buckets[at].planner->name, name) != 0)
        at = (at + 1) % BUCKETS;
    return at;
}

__attribute__((constructor)) static void index_planners(void) {
    const struct planner *tables[] = {
        [TYPE_UNKNOWN] = key_planners, [TYPE_STRING] = string_planners,
        [TYPE_LIST] = list_planners,   [TYPE_SET] = set_planners,
        [TYPE_HASH] = hash_planners,   [TYPE_ZSET] = zset_planners};
    for (enum value_type type = 0; type < COUNT_OF(tables); type++) {
        for (const struct planner *planner = tables[type]; planner && planner->name; planner++) {
            size_t at = bucket_of(planner->name);
            buckets[at].planner = planner;
            buckets[at].type = type;
        }
    }
}

const struct planner *planner_find(const struct statement *statement, enum value_type *type) {
    const struct command *command = statement->command;
    bool is_object = strncmp(command->name, "object", strlen("object")) == 0;
    const char *name = command->name;
    /* Redis 6.2 lists no subcommands. */
    if (is_object)
        name = span_is(statement->argv[1], "encoding") ? "object|encoding" : "object";
    size_t at = bucket_of(name);
    *type = buckets[at].type;
    if (statement->argc > 3 && (command_is(command, "set") || command_is(command, "delex")) &&
        !string_form_is_planned(statement))
        return NULL;
    return buckets[at].planner;
}

struct key_list plan_keys(const struct statement *statement) {
    if (statement->command->handling != HANDLE_UNKNOWN ||
        !command_is(statement->command, "migrate"))
        return statement_keys(statement);
    size_t first = 3;
    size_t count = 1;
    for (size_t i = 6; statement->argv[3].len == 0 && first == 3 && i < statement->argc; i++) {
        if (span_is(statement->argv[i], "keys")) {
            first = i + 1;
            count = statement->argc - first;
        }
    }
    return (struct key_list){.runs = {{first, count, 1}}, .count = count};
}

bool step_is(struct step *step, const char *module, const char *name) {
    step->module = module;
    step->name = name;
    return true;
}

static void set(struct step *step, const char *name, struct span json) {
    text_append(&step->settings, SPAN(",\""));
    text_append(&step->settings, span_of(name));
    text_append(&step->settings, SPAN("\":"));
    text_append(&step->settings, json);
}

void step_set_json(struct step *step, const char *name, const char *json) {
    set(step, name, span_of(json));
}

void step_set(struct step *step, const char *name, int64_t number) {
    set(step, name, DIGITS(number));
}

static void append_word(struct step *step, const char *word) {
    text_append(&step->settings, SPAN("\""));
    text_append(&step->settings, span_of(word));
    text_append(&step->settings, SPAN("\""));
}

void step_set_word(struct step *step, const char *name, const char *word) {
    set(step, name, SPAN(""));
    append_word(step, word);
}

void step_fetches(struct step *step, const char *const *words) {
    step->fetch = FETCH_CONTENT;
    step->fetch_words = words;
    set(step, "fetch", SPAN("["));
    for (; *words; words++) {
        append_word(step, *words);
        text_append(&step->settings, words[1] ? SPAN(",") : SPAN("]"));
    }
}

bool plan_integer(struct span argument, int64_t *value) {
    if (!span_to_integer(argument, value))
        return false;
    *value = max_i64(min_i64(*value, LUA_EXACT), -LUA_EXACT);
    return true;
}

bool plan_items(const struct statement *statement, struct step *step, struct items items) {
    size_t first = 2 + items.lead;
    if (first >= statement->argc || (statement->argc - first) % items.stride != 0)
        return false;
    step->flags |= STEP_DIRECT;
    if (statement->argc == 2 + items.stride &&
        !(step->type == TYPE_ZSET && step->flags & STEP_WRITES))
        step->flags |= STEP_ONE_MEMBER;
    step_set(step, "lead", (int64_t)items.lead);
    step_set(step, "stride", (int64_t)items.stride);
    step_set(step, "member", (int64_t)items.member);
    if (!(step->flags & STEP_WRITES))
        return step_is(step, "hashed", "read");
    return step_is(step, step->type == TYPE_ZSET ? "scored" : "hashed", "write");
}

bool plan_lookup(const struct statement *statement, struct step *step) {
    if (statement->argc == 2)
        return false;
    return plan_items(statement, step, (struct items){.stride = 1});
}

bool plan_size(const struct statement *statement, struct step *step) {
    (void)statement;
    return step_is(step, "keys", "size");
}

bool plan_overwrite(const struct statement *statement, struct step *step) {
    (void)statement;
    step->flags |= STEP_OVERWRITES;
    return step_is(step, "keys", "overwrite");
}

bool plan_scan(const struct statement *statement, struct step *step) {
    int64_t cursor = 0;
    int64_t count = 10;
    /* Redis reads a cursor more loosely than other numbers, and any cursor leads somewhere. */
    if (!span_to_integer(statement->argv[2], &cursor)) {
        char *text = mem_copy(statement->argv[2].data, statement->argv[2].len);
        char *end = NULL;
        cursor = (int64_t)strtoull(text, &end, 10);
        bool is_number = *end == '\0' && (*text < '\t' || *text > '\r') && *text != ' ';
        free(text);
        if (!is_number || statement->argv[2].len > 20)
            return false;
    }
    for (size_t i = 3; i < statement->argc; i++) {
        bool is_count = span_is(statement->argv[i], "count");
        if ((is_count || span_is(statement->argv[i], "match")) && ++i == statement->argc)
            return false;
        if (is_count)
            plan_integer(statement->argv[i], &count);
    }
    if (cursor >= LUA_EXACT && cursor < 2 * LUA_EXACT)
        step->flags |= STEP_NEVER_NATIVE;
    else
        cursor &= LUA_EXACT - 1;
    step_set(step, "cursor", cursor);
    step_set(step, "count", min_i64(max_i64(count, 1), 4096));
    return statement->argc < LUA_ARGUMENTS && step_is(step, "hashed", "scan");
}

bool plan_indexes(const struct statement *statement, struct step *step) {
    size_t at = step->flags & STEP_STORES ? 3 : 2;
    int64_t start = 0;
    int64_t stop = 0;
    if (!plan_integer(statement->argv[at], &start) || !plan_integer(statement->argv[at + 1], &stop))
        return false;
    step_set(step, "start", start);
    step_set(step, "stop", stop);
    return true;
}

bool plan_pick(const struct statement *statement, struct step *step, const char *option,
               const char *const *pair_words) {
    int64_t count = 1;
    bool has_pairs = statement->argc == 4 && option && span_is(statement->argv[3], option);
    if (statement->argc > 3U + has_pairs ||
        (statement->argc > 2 && !span_to_integer(statement->argv[2], &count)) ||
        count == INT64_MIN || (has_pairs && llabs(count) > INT64_MAX / 2) ||
        (count < 0 && step->flags & STEP_WRITES))
        return false;
    if (has_pairs) {
        step->shape = step->type == TYPE_ZSET ? SHAPE_SCORED : SHAPE_PAIRS;
        step->fetch_words = pair_words;
    }
    if (statement->argc == 2) {
        step->product = PRODUCT_ELEMENT;
        step->shape = SHAPE_ARRAY;
    }
    step->flags |= STEP_PICKS | (count < 0 ? STEP_SHUFFLES : 0);
    step->most = count;
    step_fetches(step, step->fetch_words);
    step_set(step, "count", max_i64(min_i64(count, LUA_EXACT), -LUA_EXACT));
    return step_is(step, "parts", "pick");
}

static bool pops(struct step *step, int64_t count) {
    static const char *const elements[] = {"LRANGE", "0", "-1", NULL};
    static const char *const scored[] = {"ZRANGE", "0", "-1", "WITHSCORES", NULL};
    step_fetches(step, step->type == TYPE_LIST ? elements : scored);
    step_set(step, "count", count);
    return step_is(step, "ordered", "pop");
}

bool plan_pop(const struct statement *statement, struct step *step) {
    int64_t count = 1;
    if (statement->argc > 3 ||
        (statement->argc == 3 && (!plan_integer(statement->argv[2], &count) || count < 0)))
        return false;
    if (step->type == TYPE_ZSET)
        step->shape = statement->argc == 3 ? SHAPE_SCORED : SHAPE_SCORED_FLAT;
    else if (statement->argc == 3)
        step->flags |= STEP_NIL_ARRAY;
    else
        step->product = PRODUCT_ELEMENT;
    if (step->product == PRODUCT_ELEMENT)
        step_set(step, "single", 1);
    return pops(step, count);
}

bool plan_timeout(struct span seconds) {
    double value = 0;
    return span_to_double(seconds, &value) && value >= 0 && value < (double)LUA_EXACT;
}

bool plan_blocking_pop(const struct statement *statement, struct step *step) {
    step->flags |= STEP_NEVER_NATIVE;
    step->product = PRODUCT_KEY_AND_ELEMENT;
    return plan_timeout(statement->argv[statement->argc - 1]) && pops(step, 1);
}

bool plan_multiple_pop(const struct statement *statement, struct step *step, const char *first,
                       const char *last) {
    const struct span *argv = statement->argv;
    size_t at = statement->command->handling == HANDLE_BLOCKING ? 2 : 1;
    int64_t keys = 0;
    int64_t count = 1;
    if ((at == 2 && !plan_timeout(argv[1])) || !span_to_integer(argv[at], &keys) || keys <= 0 ||
        keys >= (int64_t)(statement->argc - at - 1))
        return false;
    at += (size_t)keys + 1;
    if (span_is(argv[at], last))
        step->flags |= STEP_REVERSES;
    else if (!span_is(argv[at], first))
        return false;
    if (at + 1 < statement->argc && (at + 3 != statement->argc || !span_is(argv[at + 1], "count") ||
                                     !plan_integer(argv[at + 2], &count) || count <= 0))
        return false;
    step->flags |= STEP_NEVER_NATIVE;
    step->product = PRODUCT_KEY_AND_ELEMENTS;
    return pops(step, count);
}
