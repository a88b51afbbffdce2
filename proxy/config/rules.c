/* The settings of a rule, and the list of rules. */
#include <openssl/evp.h>
#include <string.h>

#include "config/allocated.h"
#include "config/prefix_tree.h"
#include "config/values.h"

#define LIMIT_RANGE "above zero and below 2^48; for no limit, leave it out"

const struct range warn_at_range = {&quantity_percentage, 1, QUANTITY_WHOLE,
                                    "above 0% and at most 100%"};
static const struct range slack_range = {&quantity_percentage, 0, QUANTITY_WHOLE,
                                         "from 0% to 100%"};
static const struct range count_limit = {&quantity_count, 1, QUANTITY_MAX, LIMIT_RANGE};
static const struct range size_limit = {&quantity_size, 1, QUANTITY_MAX, LIMIT_RANGE};

static const struct choices actions = {"reject, observe, trim, split or exempt",
                                       {{"reject", ACTION_REJECT},
                                        {"observe", ACTION_OBSERVE},
                                        {"trim", ACTION_TRIM},
                                        {"split", ACTION_SPLIT},
                                        {"exempt", ACTION_EXEMPT}}};
static const struct choices ends_to_keep = {"highest or lowest",
                                            {{"highest", KEEP_HIGHEST}, {"lowest", KEEP_LOWEST}}};

const char *rule_action_name(enum rule_action action) {
    const struct choice *choice = actions.list;
    while (choice->value != action)
        choice++;
    return choice->name;
}

/* Decodes in place. */
static bool decode_base64(char *text, size_t *len) {
    EVP_ENCODE_CTX *context = allocated(EVP_ENCODE_CTX_new());
    unsigned char *bytes = (unsigned char *)text;
    int body = 0;
    int tail = 0;
    EVP_DecodeInit(context);
    bool valid = strchr(text, '-') == NULL && /* which OpenSSL takes for the end of a PEM block */
                 EVP_DecodeUpdate(context, bytes, &body, bytes, (int)*len) >= 0 &&
                 EVP_DecodeFinal(context, bytes + body, &tail) == 1;
    EVP_ENCODE_CTX_free(context);
    *len = (size_t)body + (size_t)tail;
    text[*len] = '\0';
    return valid;
}

static bool read_prefix(struct document *document, const struct setting *setting,
                        const yaml_node_t *value, void *field) {
    struct rule *rule = field;
    if (!setting_expect_scalar(document, setting, value))
        return false;
    rule->prefix_len = value->data.scalar.length;
    if (rule->prefix_len > MAX_PREFIX_LEN)
        return document_fail(document, value, "prefix is too long; use at most %d bytes",
                             MAX_PREFIX_LEN);
    rule->prefix = allocated(malloc(rule->prefix_len + 1));
    memcpy(rule->prefix, node_text(value), rule->prefix_len + 1);

    /* YAML's "\xff" is a character and not a byte, so bytes that are not UTF-8 need !!binary. */
    if (strcmp((const char *)value->tag, "tag:yaml.org,2002:binary") == 0 &&
        !decode_base64(rule->prefix, &rule->prefix_len))
        return document_fail(document, value, "prefix is not base64; write it like !!binary rO0=");
    return true;
}

static bool check_exempt(struct document *document, const yaml_node_t *mapping) {
    for (const struct setting *setting = config_rule_section.settings; setting->name != NULL;
         setting++) {
        const yaml_node_t *key = document_find(document, mapping, setting->name);
        if (key != NULL && setting->read != read_prefix && setting->detail != &actions)
            return document_fail(document, key,
                                 "an exempt rule has no budget; remove %s, or use action: observe",
                                 setting->name);
    }
    return true;
}

static bool check_not_split(struct document *document, const yaml_node_t *mapping) {
    static const char *const names[] = {"compress", "max_total_elements", "max_total_bytes"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const yaml_node_t *key = document_find(document, mapping, names[i]);
        if (key != NULL)
            return document_fail(document, key,
                                 "%s applies only to action: split; set that, or remove %s",
                                 names[i], names[i]);
    }
    return true;
}

static bool check_total(struct document *document, const yaml_node_t *mapping, const char *name,
                        int64_t total, int64_t piece) {
    return total == 0 || total >= piece ||
           document_fail(document, document_find(document, mapping, name),
                         "%s is below the budget of one piece; make it at least %lld", name,
                         (long long)piece);
}

static bool check_split(struct document *document, const yaml_node_t *mapping,
                        const struct rule *rule) {
    if (rule->max_elements == 0 && rule->max_bytes == 0)
        return document_fail(document, document_find(document, mapping, "action"),
                             "action: split needs the size of a piece; add max_elements or "
                             "max_bytes");
    if (rule->compress && rule->max_bytes == 0)
        return document_fail(document, document_find(document, mapping, "compress"),
                             "compress applies to strings, which only max_bytes splits; add that, "
                             "or remove compress");
    return check_total(document, mapping, "max_total_elements", rule->max_total_elements,
                       rule->max_elements) &&
           check_total(document, mapping, "max_total_bytes", rule->max_total_bytes,
                       rule->max_bytes);
}

static bool finish_rule(struct document *document, const yaml_node_t *mapping, void *target) {
    const struct rule *rule = target;
    if (rule->prefix == NULL)
        return document_fail(document, mapping,
                             "the rule has no prefix; add one, or prefix: \"\" for every key");
    if (rule->action == ACTION_EXEMPT)
        return check_exempt(document, mapping);
    if (!(rule->action == ACTION_SPLIT ? check_split(document, mapping, rule)
                                       : check_not_split(document, mapping)))
        return false;

    bool limits_writes = rule->max_elements || rule->max_bytes || rule->max_element_bytes;
    if (!limits_writes && !rule->max_reply_elements && !rule->max_reply_bytes)
        return document_fail(document, mapping,
                             "the rule for %s has no limit; add one such as max_elements or "
                             "max_bytes, or action: exempt",
                             config_excerpt(rule->prefix).text);
    if (rule->action == ACTION_TRIM && rule->max_elements == 0)
        return document_fail(document, document_find(document, mapping, "action"),
                             "action: trim cuts a key to max_elements, which is not set; add it");
    if (rule->action != ACTION_TRIM && rule->keep != KEEP_UNSET)
        return document_fail(document, document_find(document, mapping, "keep"),
                             "keep applies only to action: trim; set that, or remove keep");
    if (rule->slack > 0 && !limits_writes)
        return document_fail(document, document_find(document, mapping, "slack"),
                             "slack applies only to a budget on writes; add one, or remove slack");
    return true;
}

#define FIELD(name) offsetof(struct rule, name)

static const struct setting rule_settings[] = {
    {"prefix", "the start of the keys' names, or \"\" for every key", read_prefix, 0, NULL},
    {"action", "what happens to a write past the budget", setting_choice, FIELD(action), &actions},
    {"max_elements", "the most elements in a collection", setting_int64, FIELD(max_elements),
     &count_limit},
    {"max_bytes", "the largest size of a key", setting_int64, FIELD(max_bytes), &size_limit},
    {"max_element_bytes", "the largest size of one element", setting_int64,
     FIELD(max_element_bytes), &size_limit},
    {"max_reply_elements", "the most elements in a read's reply", setting_int64,
     FIELD(max_reply_elements), &count_limit},
    {"max_reply_bytes", "the largest size of a read's reply", setting_int64, FIELD(max_reply_bytes),
     &size_limit},
    {"keep", "the scores that a trimmed sorted set keeps", setting_choice, FIELD(keep),
     &ends_to_keep},
    {"warn_at", "the share of a budget from which a key is reported", setting_fraction,
     FIELD(warn_at), &warn_at_range},
    {"slack", "the share by which each keycap process may overshoot", setting_fraction,
     FIELD(slack), &slack_range},
    {"compress", "true to compress a split string's pieces", setting_bool, FIELD(compress), NULL},
    {"max_total_elements", "the most elements in the whole of a split key", setting_int64,
     FIELD(max_total_elements), &count_limit},
    {"max_total_bytes", "the largest size of the whole of a split key", setting_int64,
     FIELD(max_total_bytes), &size_limit},
    {0},
};

const struct section config_rule_section = {"in a rule", rule_settings, finish_rule};

static bool index_rules(struct document *document, const yaml_node_item_t *items,
                        struct policy *policy) {
    struct repeated_prefix repeat = {0};
    policy->tree = prefix_tree_build(policy->rules, policy->rule_count, &repeat);
    if (policy->tree != NULL)
        return true;
    const yaml_node_t *first = document_node(document, items[repeat.first]);
    const yaml_node_t *second = document_node(document, items[repeat.second]);
    return document_fail(document, document_find(document, second, "prefix"),
                         "the prefix %s already has a rule on line %zu; merge the two",
                         config_excerpt(policy->rules[repeat.second].prefix).text,
                         node_line(document_find(document, first, "prefix")));
}

bool setting_rules(struct document *document, const struct setting *setting,
                   const yaml_node_t *value, void *field) {
    struct policy *policy = field;
    if (node_is_null(value))
        return true;
    if (value->type != YAML_SEQUENCE_NODE)
        return document_fail(document, value,
                             "%s is not a list; begin each rule with \"- prefix:\"", setting->name);
    const yaml_node_item_t *items = value->data.sequence.items.start;
    policy->rule_count = (size_t)(value->data.sequence.items.top - items);
    if (policy->rule_count == 0)
        return true;

    policy->rules = allocated(calloc(policy->rule_count, sizeof *policy->rules));
    for (size_t i = 0; i < policy->rule_count; i++) {
        if (!section_read(document, &config_rule_section, document_node(document, items[i]),
                          &policy->rules[i]))
            return false;
    }
    return index_rules(document, items, policy);
}
