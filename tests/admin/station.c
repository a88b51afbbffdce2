#include "admin/station.h"

#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

struct station station_before(struct server *redis, const char *yaml) {
    struct station station = {.redis = redis, .admin_port = free_port()};
    station.proxy =
        proxy_start(redis->port, text("%s\nadmin: 127.0.0.1:%d\n", yaml, station.admin_port));
    station.client = conn_open(station.proxy->port);
    return station;
}

struct station station_start(const char *yaml) {
    struct station station = station_before(server_start(""), yaml);
    EXPECT(station.client, "+PONG", "PING");
    return station;
}

void config_replace(const struct proxy *proxy, const char *old, const char *replacement) {
    const char *yaml = read_file(proxy->config_path);
    const char *at = strstr(yaml, old);
    REQUIRE(at, "the configuration lacks %s", old);
    write_file(proxy->config_path,
               text("%.*s%s%s", (int)(at - yaml), yaml, replacement, at + strlen(old)));
}

struct response http_exchange(const char *host, int port, const char *request) {
    enum { CHUNK = 65536 };
    struct bytes input = {0};
    struct timeval patience = {.tv_sec = PATIENCE_MS / 1000};
    int fd = socket_connect(host, port);
    REQUIRE(fd >= 0, "nobody listens at the admin address");
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    send(fd, request, strlen(request), MSG_NOSIGNAL);
    for (ssize_t got; (got = read(fd, bytes_reserve(&input, CHUNK), CHUNK)) > 0;)
        input.length += (size_t)got;
    close(fd);
    char *head = text("%.*s", (int)input.length, input.data);
    bytes_free(&input);
    char *gap = strstr(head, "\r\n\r\n");
    REQUIRE(gap, "no HTTP response: %s", head);
    gap[2] = '\0';
    return (struct response){(int)strtol(head + strlen("HTTP/1.1"), NULL, 10), head, gap + 4};
}

struct response http_get_with(const struct station *station, const char *path,
                              const char *headers) {
    return http_exchange("127.0.0.1", station->admin_port,
                         text("GET %s HTTP/1.1\r\nConnection: close\r\n%s\r\n", path, headers));
}

struct response http_get(const struct station *station, const char *path) {
    return http_get_with(station, path, text("Host: 127.0.0.1:%d\r\n", station->admin_port));
}

double metric(const struct station *station, const char *series) {
    const char *start = text("\n%s ", series);
    const char *line = strstr(http_get(station, "/metrics").body, start);
    return line ? strtod(line + strlen(start), NULL) : -1;
}

static void release_json(void *json) {
    json_decref(json);
}

json_t *status_of(const struct station *station) {
    const char *body = http_get(station, "/status").body;
    json_t *status = json_loads(body, JSON_REJECT_DUPLICATES, NULL);
    REQUIRE(status, "not JSON: %s", body);
    defer(release_json, status);
    return status;
}

static json_t *top_list(const struct station *station, const char *name) {
    json_t *list = json_object_get(json_object_get(status_of(station), "top"), name);
    REQUIRE(json_is_array(list), "there is no list %s", name);
    return list;
}

json_t *listed(const struct station *station, const char *list, const char *key) {
    json_t *entries = top_list(station, list);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        if (strcmp(string_in(json_array_get(entries, i), "key"), key) == 0)
            return json_array_get(entries, i);
    }
    return NULL;
}

json_t *leader(const struct station *station, const char *list) {
    json_t *entry = json_array_get(top_list(station, list), 0);
    REQUIRE(entry, "the list %s is empty", list);
    return entry;
}

double number_in(const json_t *object, const char *name) {
    json_t *field = json_object_get(object, name);
    REQUIRE(json_is_number(field), "no number %s in %s", name, json_dumps(object, 0));
    return json_number_value(field);
}

const char *string_in(const json_t *object, const char *name) {
    json_t *field = json_object_get(object, name);
    REQUIRE(json_is_string(field), "no string %s in %s", name, json_dumps(object, 0));
    return json_string_value(field);
}

int repeat(struct conn *conn, int count, const char *before, const char *after) {
    int accepted = 0;
    for (int i = 0; i < count; i++)
        queue(conn, "%s%d%s", before, i, after);
    for (int i = 0; i < count; i++)
        accepted += receive(conn)->type != '-';
    return accepted;
}
