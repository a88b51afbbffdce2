/* Every setting outside a rule, and the checks between them. */
#include <ctype.h>

#include "config/address.h"
#include "config/values.h"

#define FIELD(name) offsetof(struct config, name)

static const struct range thread_range = {&quantity_count, 1, 1024, "from 1 to 1024"};
static const struct range timeout_range = {&quantity_duration, 1, 24 * 3600 * 1000,
                                           "from 1ms to 24h"};
static const struct range memory_range = {&quantity_size, 1 << 20, QUANTITY_MAX,
                                          "at least 1MiB and below 2^48"};
static const struct range request_range = {&quantity_size, 1, QUANTITY_MAX,
                                           "above zero and at most half of memory"};
static const struct range client_range = {&quantity_count, 1, INT32_MAX,
                                          "above zero and below 2^31"};
static const struct choices failure_choices = {
    "close or error", {{"close", ON_FAILURE_CLOSE}, {"error", ON_FAILURE_ERROR}}};

static bool finish_tls(struct document *document, const yaml_node_t *mapping, void *target) {
    struct tls_files *tls = target;
    tls->enabled = true;
    return section_requires(document, mapping, "cert", "key") &&
           section_requires(document, mapping, "key", "cert");
}

static const struct setting tls_settings[] = {
    {"cert", "the PEM file of keycap's certificate chain", setting_readable_path,
     offsetof(struct tls_files, cert), NULL},
    {"key", "the PEM file of that certificate's private key", setting_readable_path,
     offsetof(struct tls_files, key), NULL},
    {"ca", "the PEM file of the authorities that vouch for the other side", setting_readable_path,
     offsetof(struct tls_files, ca), NULL},
    {0},
};

static const struct section tls_section = {"under tls", tls_settings, finish_tls};

/* A bare "tls:" is an error, since it could mean on or off. */
static bool read_tls(struct document *document, const struct setting *setting,
                     const yaml_node_t *value, void *field) {
    struct tls_files *tls = field;
    if (value->type == YAML_SCALAR_NODE)
        return setting_bool(document, setting, value, &tls->enabled);
    return section_read(document, &tls_section, value, tls);
}

static bool finish_backend(struct document *document, const yaml_node_t *mapping, void *target) {
    const struct config *config = target;
    if (config->backend.nodes.count == 0)
        return document_fail(document, mapping,
                             "backend has no nodes; add nodes: [127.0.0.1:6379] under it");

    const yaml_node_t *password_file = document_find(document, mapping, "password_file");
    if (password_file != NULL && document_find(document, mapping, "password") != NULL)
        return document_fail(document, password_file,
                             "password and password_file are both set; keep one of them");
    if (config->backend.login.username != NULL && config->backend.login.password == NULL)
        return document_fail(document, document_find(document, mapping, "username"),
                             "username has no password; add password or password_file (any "
                             "password will do for a nopass user)");
    return section_requires(document, mapping, "sentinel_username", "sentinel_password") &&
           section_requires(document, mapping, "sentinel_password", "sentinel_master");
}

static const struct setting backend_settings[] = {
    {"nodes", "the address of one server, of a cluster's seeds, or of the sentinels",
     setting_address_list, FIELD(backend.nodes), NULL},
    {"timeout", "the time a request may wait for Redis, retries included", setting_int64,
     FIELD(backend.timeout_ms), &timeout_range},
    {"on_failure", "what a client gets when Redis is lost", setting_choice,
     FIELD(backend.on_failure), &failure_choices},
    {"username", "the Redis user of keycap's own connections", setting_text,
     FIELD(backend.login.username), NULL},
    {"password", "the password of keycap's own connections", setting_text,
     FIELD(backend.login.password), NULL},
    {"password_file", "a file that holds the password of keycap's own connections",
     setting_file_line, FIELD(backend.login.password), NULL},
    {"sentinel_master", "the name by which the sentinels know the primary", setting_text,
     FIELD(backend.sentinel_master), NULL},
    {"sentinel_username", "the user for the sentinels", setting_text,
     FIELD(backend.sentinel_login.username), NULL},
    {"sentinel_password", "the password for the sentinels", setting_text,
     FIELD(backend.sentinel_login.password), NULL},
    {"tls", "true, or the ca, cert and key for TLS to Redis", read_tls, FIELD(backend.tls), NULL},
    {0},
};

static const struct section backend_section = {"under backend", backend_settings, finish_backend};

static bool finish_limits(struct document *document, const yaml_node_t *mapping, void *target) {
    struct config *config = target;
    int64_t half = config->limits.memory / 2;
    if (config->limits.request_bytes <= half)
        return true;
    const yaml_node_t *given = document_find(document, mapping, "request_bytes");
    if (given != NULL)
        return document_fail(document, given,
                             "request_bytes is more than half of memory; make it at most %lld "
                             "bytes, or raise memory",
                             (long long)half);
    config->limits.request_bytes = half;
    return true;
}

static const struct setting limit_settings[] = {
    {"memory", "the size of everything keycap buffers, over all clients", setting_int64,
     FIELD(limits.memory), &memory_range},
    {"request_bytes", "the largest size of one request", setting_int64, FIELD(limits.request_bytes),
     &request_range},
    {"clients", "the most clients at one time", setting_int64, FIELD(limits.clients),
     &client_range},
    {0},
};

static const struct section limits_section = {"under limits", limit_settings, finish_limits};

static bool fits_a_header(const char *token) {
    while (isgraph((unsigned char)*token))
        token++;
    return *token == '\0';
}

static bool check_token(struct document *document, const yaml_node_t *mapping,
                        const struct config *config) {
    const yaml_node_t *token = document_find(document, mapping, "admin_token");
    const yaml_node_t *file = document_find(document, mapping, "admin_token_file");
    if (token != NULL && file != NULL)
        return document_fail(document, file,
                             "admin_token and admin_token_file are both set; keep one of them");
    if (config->admin_token != NULL && !fits_a_header(config->admin_token))
        return document_fail(document, token != NULL ? token : file,
                             "the admin token cannot be sent in an HTTP header; use only ASCII "
                             "letters, digits and punctuation");
    return section_requires(document, mapping, "admin_token", "admin") &&
           section_requires(document, mapping, "admin_token_file", "admin");
}

static bool check_admin(struct document *document, const yaml_node_t *mapping,
                        const struct config *config) {
    const yaml_node_t *admin = document_find(document, mapping, "admin");
    if (admin == NULL || config->admin_token != NULL || config->admin.port == 0 ||
        config_host_is_loopback(config->admin.host))
        return true;
    return document_fail(document, admin,
                         "the admin address shows key names, and other machines can reach it; add "
                         "admin_token, or use 127.0.0.1");
}

static bool finish_top(struct document *document, const yaml_node_t *mapping, void *target) {
    const struct config *config = target;
    if (config->backend.nodes.count == 0)
        return document_fail(document, mapping,
                             "there is no backend; add backend: {nodes: [127.0.0.1:6379]}");
    if (config->tls.enabled && config->tls.cert == NULL)
        return document_fail(document, document_find(document, mapping, "tls"),
                             "tls for clients needs a certificate; add cert and key under it");
    if (config->announce.host != NULL && config->announce.port == 0)
        return document_fail(
            document, document_find(document, mapping, "announce"),
            "a cluster client cannot be sent to a Unix socket; announce HOST:PORT");
    return check_token(document, mapping, config) && check_admin(document, mapping, config);
}

static const struct setting top_settings[] = {
    {"listen", "the addresses that clients connect to", setting_address_list, FIELD(listen), NULL},
    {"announce", "the address that cluster clients are told to use", setting_address,
     FIELD(announce), NULL},
    {"threads", "the number of worker threads", setting_unsigned, FIELD(threads), &thread_range},
    {"protected_mode", "true to keep remote clients from a Redis that has no password",
     setting_bool, FIELD(protected_mode), NULL},
    {"dry_run", "true to make every rule only observe", setting_bool, FIELD(policy.dry_run), NULL},
    {"warn_at", "the warn_at of rules that have none", setting_fraction, FIELD(policy.warn_at),
     &warn_at_range},
    {"tls", "the cert, key and ca for TLS from clients", read_tls, FIELD(tls), NULL},
    {"backend", "the Redis behind keycap", setting_section, 0, &backend_section},
    {"limits", "the bounds on keycap itself", setting_section, 0, &limits_section},
    {"rules", "the budgets, by key prefix", setting_rules, FIELD(policy), NULL},
    {"admin", "the address of the dashboard and the metrics", setting_address, FIELD(admin), NULL},
    {"admin_token", "the secret that the admin address asks for", setting_text, FIELD(admin_token),
     NULL},
    {"admin_token_file", "a file that holds the secret that the admin address asks for",
     setting_file_line, FIELD(admin_token), NULL},
    {0},
};

const struct section config_top_section = {"at the top level", top_settings, finish_top};

const struct section *const config_sections[] = {&config_top_section, &backend_section,
                                                 &limits_section,     &config_rule_section,
                                                 &tls_section,        NULL};
