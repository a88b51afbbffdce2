/* Any text gives either a configuration that keeps config.h's promises, or one line of error. */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "config/file.h"
#include "config/quantity.h"
#include "keycap/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Replaces the real one, so that no input opens a file. A file holds its own absolute path. */
char *config_read_file(const char *path, size_t *len) {
    *len = strlen(path);
    errno = ENOENT;
    return path[0] == '/' ? strdup(path) : NULL;
}

static void check_error(const char *text) {
    static const char name[] = "fuzz.yaml:";
    assert(strncmp(text, name, strlen(name)) == 0);
    char *end = NULL;
    long line = strtol(text + strlen(name), &end, 10);
    assert(line >= 1 && *end == ':');
    assert(strstr(text, "; ") != NULL);
    for (; *text != '\0'; text++)
        assert(*text >= ' ' && *text <= '~');
}

static void check_rule(const struct policy *policy, const struct rule *rule) {
    int64_t limits = rule->max_elements | rule->max_bytes | rule->max_element_bytes |
                     rule->max_reply_elements | rule->max_reply_bytes;
    assert(limits >= 0 && limits <= QUANTITY_MAX);
    assert((limits == 0) == (rule->action == ACTION_EXEMPT));
    assert(rule->action != ACTION_TRIM || rule->max_elements > 0);
    assert(rule->warn_at > 0 && rule->warn_at <= 1);
    assert(rule->slack >= 0 && rule->slack <= 1);
    assert(policy_match(policy, rule->prefix, rule->prefix_len) == rule);
}

static void check_config(const struct config *config) {
    assert(config->listen.count > 0 && config->backend.nodes.count > 0);
    assert(config->threads > 0 && config->backend.timeout_ms > 0 && config->limits.clients > 0);
    assert(config->limits.request_bytes > 0);
    assert(config->limits.request_bytes <= config->limits.memory / 2);
    assert(!config->tls.enabled || (config->tls.cert != NULL && config->tls.key != NULL));
    assert(config->backend.login.username == NULL || config->backend.login.password != NULL);
    for (size_t i = 0; i < config->policy.rule_count; i++)
        check_rule(&config->policy, &config->policy.rules[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct config_error error;
    struct config *config = config_parse("fuzz.yaml", (const char *)data, size, &error);
    if (config != NULL)
        check_config(config);
    else
        check_error(error.text);
    config_free(config);
    return 0;
}
