/* policy_match against a search through every rule. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config/prefix_tree.h"
#include "support/random.h"

enum { MAX_RULES = 60, MAX_LEN = 40 };

static const struct rule *naive_match(const struct policy *policy, const char *key, size_t len) {
    const struct rule *best = NULL;
    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count;
         rule++) {
        if (rule->prefix_len <= len && memcmp(rule->prefix, key, rule->prefix_len) == 0 &&
            (best == NULL || rule->prefix_len > best->prefix_len))
            best = rule;
    }
    return best;
}

/* Part of an existing prefix, extended and sometimes altered: near misses are the hard cases. */
static size_t random_name(struct rng *rng, const struct policy *policy, char *name) {
    static const char bytes[] = {'\0', '\1', 'a', 'b', ':', '\x7f', '\x80', '\xff'};
    int len = 0;
    if (policy->rule_count > 0) {
        const struct rule *base = &policy->rules[rng_below(rng, (int)policy->rule_count)];
        len =
            rng_one_in(rng, 2) ? (int)base->prefix_len : rng_between(rng, 0, (int)base->prefix_len);
        memcpy(name, base->prefix, (size_t)len);
    }
    for (int more = rng_below(rng, rng_one_in(rng, 3) ? 20 : 3); more > 0 && len < MAX_LEN; more--)
        name[len++] = RNG_PICK(rng, bytes);
    if (len > 0 && rng_one_in(rng, 3))
        name[rng_below(rng, len)] = RNG_PICK(rng, bytes);
    return (size_t)len;
}

static void add_random_rules(struct rng *rng, struct policy *policy, char prefixes[][MAX_LEN]) {
    for (int tries = rng_between(rng, 1, MAX_RULES); tries > 0; tries--) {
        char *prefix = prefixes[policy->rule_count];
        size_t len = random_name(rng, policy, prefix);
        const struct rule *match = naive_match(policy, prefix, len);
        if (match == NULL || match->prefix_len != len)
            policy->rules[policy->rule_count++] =
                (struct rule){.prefix = prefix, .prefix_len = len};
    }
}

Test(prefix_tree, agrees_with_a_naive_search) {
    for (unsigned seed = 1; seed <= 500; seed++) {
        struct rng rng = {seed};
        struct rule rules[MAX_RULES];
        char prefixes[MAX_RULES][MAX_LEN];
        struct policy policy = {.rules = rules};
        add_random_rules(&rng, &policy, prefixes);
        policy.tree = prefix_tree_build(rules, policy.rule_count, &(struct repeated_prefix){0});
        cr_assert_not_null(policy.tree, "seed %u", seed);

        int wrong = 0;
        for (int i = 0; i < 500; i++) {
            /* The key ends where its array does, so that ASan sees a read past it. */
            char name[MAX_LEN];
            size_t len = random_name(&rng, &policy, name);
            const char *key = memmove(name + MAX_LEN - len, name, len);
            wrong += policy_match(&policy, key, len) != naive_match(&policy, key, len);
        }
        cr_assert_eq(wrong, 0, "seed %u", seed);
        free(policy.tree);
    }
}

Test(prefix_tree, a_hundred_thousand_rules_each_match_their_own_keys) {
    enum { TENANTS = 100000 };
    char *text = NULL;
    size_t len = 0;
    FILE *stream = open_memstream(&text, &len);
    fputs("backend: {nodes: a:1}\nrules:\n", stream);
    for (int i = 1; i <= TENANTS; i++)
        fprintf(stream, "- {prefix: 'tenant%d:', max_elements: %d}\n", i, i);
    fclose(stream);

    struct config_error error;
    struct config *config = config_parse("tenants.yaml", text, len, &error);
    cr_assert_not_null(config, "%s", error.text);
    int right = 0;
    for (int i = 0; i <= 2 * TENANTS; i++) {
        char key[32];
        int key_len = snprintf(key, sizeof key, "tenant%d:cart", i);
        const struct rule *rule = policy_match(&config->policy, key, (size_t)key_len);
        right += (rule != NULL ? rule->max_elements : 0) == (i <= TENANTS ? i : 0);
    }
    cr_expect_eq(right, 2 * TENANTS + 1);
    config_free(config);
    free(text);
}
