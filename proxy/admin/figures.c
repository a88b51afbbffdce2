#include "figures.h"

#include "keycap/memory.h"

#include <math.h>
#include <stdlib.h>

const char *const rule_event_names[RULE_EVENTS] = {
    [EVENT_WRITE_REFUSED] = "write_refused", [EVENT_WRITE_OBSERVED] = "write_observed",
    [EVENT_WRITE_TRIMMED] = "write_trimmed", [EVENT_READ_REFUSED] = "read_refused",
    [EVENT_READ_OBSERVED] = "read_observed", [EVENT_KEY_NEAR] = "key_near",
    [EVENT_KEY_OVER] = "key_over",           [EVENT_ELEMENT_TRIMMED] = "trimmed_elements",
};

enum part {
    PART_GROWTH = 1,
    PART_REFUSALS = 2,
    PART_TRAFFIC = 4,
    PART_MESSAGES = 8,
    ALL_PARTS = 15
};

static const struct {
    const char *name;
    unsigned parts;
} rankings[RANKINGS] = {
    [RANK_BIGGEST] = {"biggest", 0},
    [RANK_FULLEST] = {"fullest", 0},
    [RANK_GROWING] = {"growing", PART_GROWTH},
    [RANK_REFUSED] = {"refused", PART_REFUSALS},
    [RANK_TRAFFIC] = {"traffic", PART_TRAFFIC},
    [RANK_MESSAGES] = {"messages", PART_MESSAGES},
};

void write_printable(struct text *out, struct span bytes) {
    for (size_t i = 0; i < bytes.len; i++) {
        unsigned char byte = (unsigned char)bytes.data[i];
        if (byte < ' ' || byte > '~')
            text_printf(out, "\\x%02x", byte);
        else
            text_append(out, byte == '\\' ? SPAN("\\\\") : (struct span){bytes.data + i, 1});
    }
}

static json_t *bytes_figure(struct span bytes) {
    return json_stringn_nocheck(bytes.data, bytes.len);
}

json_t *printable_figure(struct span bytes) {
    struct text printable = {0};
    write_printable(&printable, bytes);
    json_t *figure = bytes_figure(text_slice(&printable).bytes);
    text_release(&printable);
    return figure;
}

static json_t *name_figure(const struct view *view, struct span name) {
    return view->for_resp ? bytes_figure(name) : printable_figure(name);
}

static json_t *prefix_figure(const struct view *view, const struct rule *rule) {
    return name_figure(view, (struct span){rule->prefix, rule->prefix_len});
}

json_t *figure_or_null(int64_t number) {
    return number < 0 ? json_null() : json_integer(number);
}

static json_t *limit_figure(int64_t limit) {
    return limit ? json_integer(limit) : json_null();
}

static json_t *rounded(double number) {
    return json_real(round(number * 100) / 100 + 0.0);
}

static json_t *word_or_null(const char *word) {
    return word && *word ? printable_figure(span_of(word)) : json_null();
}

static void set(json_t *map, const char *name, json_t *figure) {
    json_object_set_new_nocheck(map, name, figure);
}

static void set_size(json_t *map, const struct key_size *size, const struct rule *rule) {
    bool is_string = size->type == TYPE_STRING;
    double fullness = size_fullness(size, rule);
    set(map, "elements", is_string ? json_null() : figure_or_null(size->size));
    set(map, "value_bytes", is_string ? figure_or_null(size->size) : json_null());
    set(map, "memory_bytes", figure_or_null(size->memory));
    set(map, "full_percent", fullness < 0 ? json_null() : rounded(fullness * 100));
}

static void set_activity(json_t *map, const struct listed_key *key, unsigned parts, int64_t now) {
    if (parts & PART_GROWTH) {
        set(map, "growth_per_second", rounded(listed_rate(key, key->recent_growth, now)));
        set(map, "growth_unit",
            word_or_null(key->size.type == TYPE_STRING ? "value_bytes" : "elements"));
    }
    if (parts & PART_REFUSALS) {
        set(map, "refused", json_integer(key->refused));
        set(map, "observed", json_integer(key->observed));
    }
    if (parts & PART_TRAFFIC) {
        set(map, "requests_per_second", rounded(listed_rate(key, key->recent_requests, now)));
        set(map, "wire_bytes_per_second", rounded(listed_rate(key, key->recent_bytes, now)));
        set(map, "request_wire_bytes", json_integer(key->wire_bytes[REQUEST_SIDE]));
        set(map, "reply_wire_bytes", json_integer(key->wire_bytes[REPLY_SIDE]));
    }
    if (parts & PART_MESSAGES) {
        set(map, "largest_request_wire_bytes", json_integer(key->largest[REQUEST_SIDE]));
        set(map, "largest_reply_wire_bytes", json_integer(key->largest[REPLY_SIDE]));
    }
}

static json_t *entry_figures(const struct view *view, const struct listed_key *key,
                             struct span name, unsigned parts) {
    const struct rule *rule = policy_match(view->policy, name.data, name.len);
    bool is_brief = parts != ALL_PARTS;
    json_t *map = json_object();
    set(map, "key", name_figure(view, name));
    if (!is_brief || name.len < key->name_len)
        set(map, "key_length_bytes", json_integer((json_int_t)key->name_len));
    set(map, "db", json_integer(key->db));
    set(map, "type",
        word_or_null(key->size.type == TYPE_OTHER ? "module" : type_name(key->size.type)));
    if (!is_brief || key->size.split)
        set(map, "split", json_boolean(key->size.split));
    set(map, "rule", rule ? prefix_figure(view, rule) : json_null());
    set(map, "action", word_or_null(rule ? rule_action_name(rule->action) : NULL));
    set(map, "client", word_or_null(key->client));
    set_size(map, &key->size, rule);
    set_activity(map, key, parts, view->now);
    if (!is_brief)
        set(map, "idle_seconds",
            key->seen_at ? json_integer(max_i64(view->now - key->seen_at, 0) / 1000) : json_null());
    return map;
}

static json_t *headroom_figure(int64_t limit, int64_t used) {
    return limit && used != SIZE_UNKNOWN ? json_integer(max_i64(limit - used, 0)) : json_null();
}

json_t *key_figures(const struct view *view, const struct listed_key *key, struct span name) {
    json_t *map = entry_figures(view, key, name, ALL_PARTS);
    struct key_size size = key->size;
    if (size.type == TYPE_NONE)
        size.size = size.memory = 0;
    struct key_size limits = size_limits(&size, policy_match(view->policy, name.data, name.len));
    bool is_string = size.type == TYPE_STRING;
    set(map, is_string ? "limit_value_bytes" : "limit_elements", limit_figure(limits.size));
    set(map, is_string ? "headroom_value_bytes" : "headroom_elements",
        headroom_figure(limits.size, size.size));
    set(map, "limit_memory_bytes", limit_figure(limits.memory));
    set(map, "headroom_memory_bytes", headroom_figure(limits.memory, size.memory));
    return map;
}

struct placing {
    double score;
    const struct listed_key *key;
};

static int compare_placings(const void *a, const void *b) {
    double first = ((const struct placing *)a)->score;
    double second = ((const struct placing *)b)->score;
    return (first < second) - (first > second);
}

static json_t *ranking_figures(const struct view *view, struct key_copies copies,
                               enum ranking ranking, size_t depth) {
    struct placing *placings = mem_zalloc((copies.count + 1) * sizeof *placings);
    json_t *list = json_array();
    for (size_t i = 0; i < copies.count; i++) {
        const struct listed_key *key = &copies.keys[i];
        placings[i] = (struct placing){
            listed_score(key, ranking, listed_rule(key, view->policy), view->now), key};
    }
    qsort(placings, copies.count, sizeof *placings, compare_placings);
    for (size_t i = 0; i < depth && placings[i].score > 0; i++) {
        const struct listed_key *key = placings[i].key;
        json_t *entry = entry_figures(view, key, listed_name(key),
                                      view->for_resp ? rankings[ranking].parts : ALL_PARTS);
        if (ranking == RANK_REFUSED)
            set(entry, "client", word_or_null(key->refused_client));
        json_array_append_new(list, entry);
    }
    free(placings);
    return list;
}

json_t *top_figures(const struct view *view, struct key_copies copies, size_t depth) {
    json_t *map = json_object();
    for (enum ranking ranking = 0; ranking < RANKINGS; ranking++)
        set(map, rankings[ranking].name, ranking_figures(view, copies, ranking, depth));
    return map;
}

static json_t *rule_figures(const struct view *view, const struct rule *rule) {
    static const char *const ends[] = {[KEEP_HIGHEST] = "highest", [KEEP_LOWEST] = "lowest"};
    json_t *map = json_object();
    set(map, "prefix", prefix_figure(view, rule));
    set(map, "action", word_or_null(rule_action_name(rule->action)));
    set(map, "max_elements", limit_figure(rule->max_elements));
    set(map, "max_bytes", limit_figure(rule->max_bytes));
    set(map, "max_element_bytes", limit_figure(rule->max_element_bytes));
    set(map, "max_reply_elements", limit_figure(rule->max_reply_elements));
    set(map, "max_reply_bytes", limit_figure(rule->max_reply_bytes));
    set(map, "max_total_elements", limit_figure(rule->max_total_elements));
    set(map, "max_total_bytes", limit_figure(rule->max_total_bytes));
    set(map, "keep", word_or_null(ends[rule->keep]));
    set(map, "compress", rule->action == ACTION_SPLIT ? json_boolean(rule->compress) : json_null());
    set(map, "warn_at_percent", rounded(rule->warn_at * 100));
    set(map, "slack_percent", rule->slack > 0 ? rounded(rule->slack * 100) : json_null());
    for (enum rule_event event = 0; event < RULE_EVENTS; event++)
        set(map, rule_event_names[event], json_integer(rule->counts->events[event]));
    return map;
}

json_t *rules_figures(const struct view *view) {
    json_t *list = json_array();
    for (size_t i = 0; i < view->policy->rule_count; i++)
        json_array_append_new(list, rule_figures(view, &view->policy->rules[i]));
    return list;
}
