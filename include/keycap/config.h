/* The configuration: shared by every thread, and never changed. A reload makes another. */
#ifndef KEYCAP_CONFIG_H
#define KEYCAP_CONFIG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum rule_action { ACTION_REJECT, ACTION_OBSERVE, ACTION_TRIM, ACTION_EXEMPT, ACTION_SPLIT };
enum rule_keep { KEEP_UNSET, KEEP_HIGHEST, KEEP_LOWEST };

/* What counts as a big key where no rule says. */
enum { USUAL_MAX_ELEMENTS = 5000, USUAL_MAX_BYTES = 1 << 20 };

enum rule_event {
    EVENT_WRITE_REFUSED,
    EVENT_WRITE_OBSERVED,
    EVENT_WRITE_TRIMMED,
    EVENT_READ_REFUSED,
    EVENT_READ_OBSERVED,
    EVENT_KEY_NEAR,
    EVENT_KEY_OVER,
    EVENT_ELEMENT_TRIMMED,
    RULE_EVENTS,
};

/* What a rule has done. Its successors with the same prefix share it. */
struct rule_counts {
    _Atomic int64_t events[RULE_EVENTS];
    _Atomic int other_holders;
};

/* A limit that is not set is 0. One that is set is below 2^48. */
struct rule {
    char *prefix; /* may hold any byte */
    size_t prefix_len;
    enum rule_action action;
    enum rule_keep keep;
    int64_t max_elements;
    int64_t max_bytes;
    int64_t max_element_bytes;
    int64_t max_reply_elements;
    int64_t max_reply_bytes;
    int64_t max_total_elements; /* these three go with ACTION_SPLIT */
    int64_t max_total_bytes;
    bool compress;
    double warn_at; /* fractions of a limit */
    double slack;
    struct rule_counts *counts;
};

struct prefix_tree;

struct policy {
    struct rule *rules;
    size_t rule_count;
    bool dry_run;
    double warn_at; /* already copied into each rule that has none of its own */
    struct prefix_tree *tree;
};

/* A host name or address (IPv6 without brackets) with a port, or a Unix socket's path with port 0.
 */
struct address {
    char *host;
    uint16_t port;
};

struct address_list {
    struct address *items;
    size_t count;
};

/* A file that is not named is NULL. A backend with no `ca` is verified against the system's. */
struct tls_files {
    bool enabled;
    char *cert;
    char *key;
    char *ca;
};

/* Both are NULL for no login; the username alone is NULL for the default user. */
struct credentials {
    char *username;
    char *password;
};

enum on_failure { ON_FAILURE_BY_BACKEND, ON_FAILURE_CLOSE, ON_FAILURE_ERROR };

struct config {
    char *path; /* the file that it came from, or NULL */
    struct address_list listen;
    struct address announce; /* host is NULL when not set */
    struct address admin;    /* likewise */
    char *admin_token;       /* NULL when not set */
    unsigned threads;
    bool protected_mode;
    struct tls_files tls;
    struct {
        struct address_list nodes;
        int64_t timeout_ms;
        enum on_failure on_failure;
        struct credentials login;
        char *sentinel_master; /* NULL without Sentinel */
        struct credentials sentinel_login;
        struct tls_files tls;
    } backend;
    struct {
        int64_t memory;
        int64_t request_bytes;
        int64_t clients;
    } limits;
    struct policy policy;
    _Atomic int other_holders;
};

/* One line for the user: "FILE:LINE: what is wrong, and what would be right". */
struct config_error {
    char text[1024];
};

/* Each returns a configuration for config_free, or NULL with `error` filled in. */
struct config *config_load(const char *path, struct config_error *error);
struct config *config_parse(const char *name, const char *text, size_t len,
                            struct config_error *error);
/* `listen` may be NULL. */
struct config *config_for_backend(const char *backend, const char *listen,
                                  struct config_error *error);
/* Keeps it alive for one more config_free(), from any thread. */
struct config *config_hold(const struct config *config);
void config_free(struct config *config);

struct setting_names {
    char text[384];
};

/* The settings that differ and that a reload cannot apply; empty if there are none. */
struct setting_names config_needs_restart(const struct config *running,
                                          const struct config *wanted);
/* For a policy that is not in use yet. */
void policy_inherit_counts(struct policy *policy, const struct policy *old);
const char *rule_action_name(enum rule_action action);

/* The rule with the longest prefix of `key`, or NULL. */
const struct rule *policy_match(const struct policy *policy, const char *key, size_t len);

#endif
