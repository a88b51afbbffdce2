/* A server behind a keycap that has an admin address, and a plain HTTP client for that. */
#ifndef TESTS_ADMIN_STATION_H
#define TESTS_ADMIN_STATION_H

#include "budget/rig.h"

#include <jansson.h>

struct station {
    struct server *redis;
    struct proxy *proxy;
    struct conn *client;
    int admin_port;
};

/* `yaml` is as for proxy_start. */
struct station station_start(const char *yaml);
struct station station_before(struct server *redis, const char *yaml);

/* Replaces `old` in the configuration file, where it must be. */
void config_replace(const struct proxy *proxy, const char *old, const char *replacement);

struct response {
    int status;
    const char *head;
    const char *body;
};

/* `host` is an address or a Unix socket's path. The request must ask for a close. */
struct response http_exchange(const char *host, int port, const char *request);
/* `headers` are whole lines, Host among them. */
struct response http_get_with(const struct station *station, const char *path, const char *headers);
struct response http_get(const struct station *station, const char *path);

/* The value of a series such as keycap_errors_total{kind="bigkey"}, or -1 if there is none. */
double metric(const struct station *station, const char *series);

/* These last until the test ends. */
json_t *status_of(const struct station *station);
/* The key's entry in one of the top lists, or NULL. */
json_t *listed(const struct station *station, const char *list, const char *key);
/* The first entry of a list. */
json_t *leader(const struct station *station, const char *list);
/* A field, which must be of that kind. */
double number_in(const json_t *object, const char *name);
const char *string_in(const json_t *object, const char *name);

/* Pipelines `count` commands, each with its number between the two texts. Returns how many got no
 * error. */
int repeat(struct conn *conn, int count, const char *before, const char *after);

#endif
