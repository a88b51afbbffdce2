/* What a newer configuration takes over from an older one, and what it cannot change. */
#include <string.h>

#include "config/address.h"
#include "config/allocated.h"

static bool same_text(const char *a, const char *b) {
    return a != NULL && b != NULL ? strcmp(a, b) == 0 : a == b;
}

static bool same_address(const struct address *a, const struct address *b) {
    return a->host != NULL && b->host != NULL ? config_same_address(a, b) : a->host == b->host;
}

static bool same_addresses(const struct address_list *a, const struct address_list *b) {
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = same_address(&a->items[i], &b->items[i]);
    return same;
}

struct setting_names config_needs_restart(const struct config *running,
                                          const struct config *wanted) {
#define SAME(field) (running->field == wanted->field)
#define SAME_TEXT(field) same_text(running->field, wanted->field)
    const struct {
        const char *name;
        bool same;
    } settings[] = {
        {"listen", same_addresses(&running->listen, &wanted->listen)},
        {"announce", same_address(&running->announce, &wanted->announce)},
        {"admin", same_address(&running->admin, &wanted->admin)},
        {"admin_token", SAME_TEXT(admin_token)},
        {"threads", SAME(threads)},
        {"protected_mode", SAME(protected_mode)},
        {"tls", SAME(tls.enabled)},
        {"backend.nodes", same_addresses(&running->backend.nodes, &wanted->backend.nodes)},
        {"backend.timeout", SAME(backend.timeout_ms)},
        {"backend.on_failure", SAME(backend.on_failure)},
        {"backend.username", SAME_TEXT(backend.login.username)},
        {"backend.password", SAME_TEXT(backend.login.password)},
        {"backend.sentinel_master", SAME_TEXT(backend.sentinel_master)},
        {"backend.sentinel_username", SAME_TEXT(backend.sentinel_login.username)},
        {"backend.sentinel_password", SAME_TEXT(backend.sentinel_login.password)},
        {"backend.tls", SAME(backend.tls.enabled)},
        {"limits.memory", SAME(limits.memory)},
        {"limits.request_bytes", SAME(limits.request_bytes)},
        {"limits.clients", SAME(limits.clients)},
    };
    struct setting_names names = {""};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        size_t used = strlen(names.text);
        if (!settings[i].same)
            snprintf(names.text + used, sizeof names.text - used, "%s%s", used > 0 ? ", " : "",
                     settings[i].name);
    }
    return names;
}

void policy_inherit_counts(struct policy *policy, const struct policy *old) {
    for (size_t i = 0; i < policy->rule_count; i++) {
        struct rule *rule = &policy->rules[i];
        const struct rule *same = policy_match(old, rule->prefix, rule->prefix_len);
        if (same == NULL || same->prefix_len != rule->prefix_len)
            continue;
        free(rule->counts);
        rule->counts = same->counts;
        rule->counts->other_holders++;
    }
}
