/* keycap split and keycap merge: one key at a time, in steps that each leave it whole. */
#include "config/prefix_tree.h"
#include "keycap/memory.h"
#include "tools/measure.h"
#include "tools/report_parts.h"
#include "tools/upkeep.h"
#include "tools/walk.h"

#include <stdlib.h>

struct conversion {
    struct visitor visitor;
    struct workshop workshop;
    struct policy policy; /* for split */
    struct measured_list list;
    int64_t keys;
};

/* A split rule with the budget that the options, `model` or the defaults give. */
static struct rule splitting_rule(const struct rule *model, const struct tool_options *options) {
    struct rule rule = {.prefix = model->prefix,
                        .prefix_len = model->prefix_len,
                        .action = model->action == ACTION_EXEMPT ? ACTION_EXEMPT : ACTION_SPLIT,
                        .max_elements = USUAL_MAX_ELEMENTS,
                        .max_bytes = USUAL_MAX_BYTES,
                        .compress = model->compress};
    if (options->max_elements || options->max_bytes) {
        rule.max_elements = options->max_elements;
        rule.max_bytes = options->max_bytes;
    } else if (model->max_elements || model->max_bytes) {
        rule.max_elements = model->max_elements;
        rule.max_bytes = model->max_bytes;
    }
    return rule;
}

/* No rule is wider than --prefix, since proxies check every key under a recorded prefix. */
static struct policy splitting_policy(const struct policy *given,
                                      const struct tool_options *options) {
    struct span prefix = span_of(options->prefix);
    const struct rule *covering = policy_match(given, prefix.data, prefix.len);
    struct policy policy = {.rules = mem_zalloc((given->rule_count + 1) * sizeof(struct rule)),
                            .rule_count = 1};
    policy.rules[0] = splitting_rule(covering ? covering : &(struct rule){0}, options);
    policy.rules[0].prefix = mem_copy(prefix.data, prefix.len);
    policy.rules[0].prefix_len = prefix.len;
    for (const struct rule *rule = given->rules; rule < given->rules + given->rule_count; rule++) {
        if (rule->prefix_len > prefix.len && memcmp(rule->prefix, prefix.data, prefix.len) == 0)
            policy.rules[policy.rule_count++] = splitting_rule(rule, options);
    }
    policy.tree = prefix_tree_build(policy.rules, policy.rule_count, &(struct repeated_prefix){0});
    return policy;
}

static bool needs_splitting(const struct conversion *conversion, const struct measured_key *key) {
    const struct rule *rule = policy_match(&conversion->policy, key->name.data, key->name.len);
    return !key->is_split && key->type < TYPE_STREAM && rule && rule->action == ACTION_SPLIT &&
           measured_is_over(key, (struct size_limits){rule->max_elements, rule->max_bytes});
}

/* Returns whether it got to the end. */
static bool take_all_steps(struct workshop *workshop, enum upkeep upkeep,
                           struct upkeep_item *work) {
    work->has_more = true;
    while (work->has_more && session_begin_step(workshop->session))
        workshop_step(workshop, upkeep, work, 1);
    return !work->has_more && !work->failed;
}

/* Returns whether a plain key became split. One that was split already may have been left halfway.
 */
static bool split_key(struct conversion *conversion, const struct measured_key *key) {
    struct upkeep_item work = {.name = key->name};
    return take_all_steps(&conversion->workshop, UPKEEP_SPLIT, &work) && !key->is_split &&
           work.was_split;
}

static struct measured_list *take_user_keys(struct conversion *conversion, const struct span *names,
                                            size_t count) {
    conversion->list.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!name_is_bookkeeping(names[i]))
            measured_list_add(&conversion->list, names[i]);
    }
    return &conversion->list;
}

static void split_keys(struct visitor *visitor, const struct span *names, size_t count) {
    struct conversion *conversion = CONTAINER_OF(visitor, struct conversion, visitor);
    struct session *session = conversion->workshop.session;
    struct measured_list *list = take_user_keys(conversion, names, count);
    measure_memory(session, list);
    measure_length(session, list);
    for (const struct measured_key *key = list->keys; key < list->keys + list->count; key++) {
        bool is_wanted = needs_splitting(conversion, key);
        if (session->options->dry_run ? is_wanted
                                      : (is_wanted || key->is_split) && split_key(conversion, key))
            measured_print(session, key, conversion->keys++ == 0);
    }
}

static void merge_keys(struct visitor *visitor, const struct span *names, size_t count) {
    struct conversion *conversion = CONTAINER_OF(visitor, struct conversion, visitor);
    struct session *session = conversion->workshop.session;
    struct measured_list *list = take_user_keys(conversion, names, count);
    measure_length(session, list);
    for (const struct measured_key *key = list->keys; key < list->keys + list->count; key++) {
        struct upkeep_item work = {.name = key->name};
        if (key->is_split && (session->options->dry_run ||
                              take_all_steps(&conversion->workshop, UPKEEP_MERGE, &work)))
            measured_print(session, key, conversion->keys++ == 0);
    }
}

static int convert(struct conversion *conversion, const struct config *config,
                   const struct tool_options *options, const char *outcome) {
    const struct policy *policy = conversion->policy.rules ? &conversion->policy : NULL;
    if (!workshop_open(&conversion->workshop, config, options, policy))
        return EXIT_FAILURE;
    walk_keys(conversion->workshop.session, &conversion->visitor);
    printf("Keys %s%s: %s.\n", options->dry_run ? "that would be " : "", outcome,
           figure_count(conversion->keys).text);
    measured_list_release(&conversion->list);
    return workshop_close(&conversion->workshop);
}

int tool_split(const struct config *config, const struct tool_options *options) {
    if (strlen(options->prefix) > MAX_PREFIX_LEN)
        return tool_error("--prefix is too long; write at most %d bytes", MAX_PREFIX_LEN);
    struct conversion conversion = {.visitor = {.activity = "splitting", .visit = split_keys},
                                    .policy = splitting_policy(&config->policy, options)};
    int status = convert(&conversion, config, options, "split");
    free(conversion.policy.rules[0].prefix);
    free(conversion.policy.rules);
    free(conversion.policy.tree);
    return status;
}

int tool_merge(const struct config *config, const struct tool_options *options) {
    struct conversion conversion = {.visitor = {.activity = "merging", .visit = merge_keys}};
    const struct rule *rule =
        policy_match(&config->policy, options->prefix, strlen(options->prefix));
    if (rule && rule->action == ACTION_SPLIT)
        tool_error("note: a keycap that serves with %s will split these keys again",
                   options->config);
    int status = convert(&conversion, config, options, "merged");
    /* In a session of its own, since this one would keep its prefixes in the record. */
    return status == EXIT_SUCCESS ? tool_gc(config, options) : status;
}
