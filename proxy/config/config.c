/* A configuration's life: its defaults, its sources and its release. */
#include "keycap/config.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

#include "config/address.h"
#include "config/allocated.h"
#include "config/file.h"
#include "config/prefix_tree.h"
#include "config/section.h"

#define LOOP_PROBLEM "keycap would forward to itself; listen on another address than the backend's"

static unsigned usable_processors(void) {
    cpu_set_t allowed;
    /* The call fails only on a machine with more processors than the set holds. */
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed)
                                                               : CPU_SETSIZE;
}

static struct config *new_config(void) {
    struct config *config = allocated(malloc(sizeof *config));
    *config = (struct config){
        .threads = usable_processors(),
        .protected_mode = true,
        .backend.timeout_ms = 5000,
        .limits = {.memory = 1 << 30, .request_bytes = 512 << 20, .clients = 10000},
        .policy.warn_at = 0.8,
    };
    return config;
}

static struct address_list list_of(struct address address) {
    struct address *item = allocated(malloc(sizeof *item));
    *item = address;
    return (struct address_list){item, 1};
}

/* The defaults that cannot be filled in until every setting has been read. */
static void apply_late_defaults(struct config *config) {
    if (config->listen.count == 0)
        config->listen = list_of((struct address){allocated(strdup("127.0.0.1")), 7379});
    for (size_t i = 0; i < config->policy.rule_count; i++) {
        config->policy.rules[i].counts = allocated(calloc(1, sizeof(struct rule_counts)));
        if (config->policy.rules[i].warn_at == 0)
            config->policy.rules[i].warn_at = config->policy.warn_at;
    }
}

static bool list_holds(const struct address_list *list, const struct address *address) {
    for (size_t i = 0; i < list->count; i++) {
        if (config_same_address(&list->items[i], address))
            return true;
    }
    return false;
}

static bool forwards_to_itself(const struct config *config) {
    for (size_t i = 0; i < config->listen.count; i++) {
        if (list_holds(&config->backend.nodes, &config->listen.items[i]))
            return true;
    }
    return false;
}

static bool read_document(struct document *document, const yaml_node_t *root,
                          struct config *config) {
    if (!section_read(document, &config_top_section, root, config))
        return false;
    apply_late_defaults(config);
    if (config->admin.host != NULL && list_holds(&config->listen, &config->admin))
        return document_fail(document, document_find(document, root, "admin"),
                             "admin is also where clients connect; give it a port of its own");
    if (!forwards_to_itself(config))
        return true;
    const yaml_node_t *listen = document_find(document, root, "listen");
    return document_fail(document, listen ? listen : document_find(document, root, "backend"),
                         LOOP_PROBLEM);
}

static void destroy(struct config *config);

static struct config *keep_if(bool valid, struct config *config) {
    if (valid)
        return config;
    destroy(config);
    return NULL;
}

struct config *config_parse(const char *name, const char *text, size_t len,
                            struct config_error *error) {
    struct document document = {.name = name, .text = text, .len = len, .error = error};
    const yaml_node_t *root = document_load(&document);
    if (root == NULL)
        return NULL;
    struct config *config = new_config();
    bool valid = read_document(&document, root, config);
    yaml_document_delete(&document.yaml);
    return keep_if(valid, config);
}

struct config *config_load(const char *path, struct config_error *error) {
    size_t len = 0;
    char *text = config_read_file(path, &len);
    if (text == NULL) {
        snprintf(error->text, sizeof error->text,
                 "%s: cannot read the file (%s); name a YAML file that keycap may read", path,
                 strerror(errno));
        return NULL;
    }
    struct config *config = config_parse(path, text, len, error);
    free(text);
    if (config != NULL)
        config->path = allocated(strdup(path));
    return config;
}

static bool read_option(const char *option, const char *text, struct address_list *list,
                        struct config_error *error) {
    struct address address;
    const char *problem = config_parse_address(text, &address);
    if (problem == NULL)
        *list = list_of(address);
    else
        snprintf(error->text, sizeof error->text, "%s: the address %s %s", option,
                 config_excerpt(text).text, problem);
    return problem == NULL;
}

static void observe_every_key(struct policy *policy) {
    policy->rules = allocated(malloc(sizeof *policy->rules));
    policy->rules[0] = (struct rule){.prefix = allocated(strdup("")),
                                     .action = ACTION_OBSERVE,
                                     .max_elements = USUAL_MAX_ELEMENTS,
                                     .max_bytes = USUAL_MAX_BYTES};
    policy->rule_count = 1;
    policy->tree = prefix_tree_build(policy->rules, 1, &(struct repeated_prefix){0});
}

struct config *config_for_backend(const char *backend, const char *listen,
                                  struct config_error *error) {
    struct config *config = new_config();
    bool valid = read_option("--backend", backend, &config->backend.nodes, error) &&
                 (listen == NULL || read_option("--listen", listen, &config->listen, error));
    observe_every_key(&config->policy);
    apply_late_defaults(config);
    if (valid && forwards_to_itself(config)) {
        snprintf(error->text, sizeof error->text, "--backend: " LOOP_PROBLEM);
        valid = false;
    }
    return keep_if(valid, config);
}

static void free_addresses(struct address_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].host);
    free(list->items);
}

static void free_tls(struct tls_files *tls) {
    free(tls->cert);
    free(tls->key);
    free(tls->ca);
}

static void free_credentials(struct credentials *login) {
    free(login->username);
    free(login->password);
}

static void free_rule(struct rule *rule) {
    free(rule->prefix);
    if (rule->counts != NULL && rule->counts->other_holders-- == 0)
        free(rule->counts);
}

struct config *config_hold(const struct config *config) {
    struct config *held = (struct config *)config;
    held->other_holders++;
    return held;
}

void config_free(struct config *config) {
    if (config != NULL && config->other_holders-- == 0)
        destroy(config);
}

static void destroy(struct config *config) {
    free_addresses(&config->listen);
    free(config->path);
    free(config->announce.host);
    free(config->admin.host);
    free(config->admin_token);
    free_tls(&config->tls);
    free_addresses(&config->backend.nodes);
    free_credentials(&config->backend.login);
    free(config->backend.sentinel_master);
    free_credentials(&config->backend.sentinel_login);
    free_tls(&config->backend.tls);
    for (size_t i = 0; i < config->policy.rule_count; i++)
        free_rule(&config->policy.rules[i]);
    free(config->policy.rules);
    free(config->policy.tree);
    free(config);
}
