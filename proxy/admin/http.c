/* Serves the admin address. */
#include "keycap/admin.h"

#include "access.h"
#include "connections.h"
#include "figures.h"
#include "monitor.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <unistd.h>

extern const char dashboard_html[];

enum { IDLE_SECONDS = 10, ACCEPT_PAUSE_US = 50000 };
enum { STATUS_UNAUTHORIZED = 401, STATUS_FORBIDDEN = 403 };

#define PLAIN_TEXT "text/plain; charset=utf-8"

struct admin {
    const struct config *config;
    struct evhttp *http;
    struct monitor *monitor;
    struct text content_policy;
    struct connections connections;
};

struct response {
    int status;
    const char *type;
    struct text body;
};

static struct response plain(int status, const char *line) {
    struct response response = {status, PLAIN_TEXT, {0}};
    text_printf(&response.body, "%s\n", line);
    return response;
}

static struct response get_health(struct admin *admin, const struct evhttp_uri *uri) {
    (void)uri;
    const char *trouble = monitor_trouble(admin->monitor);
    return trouble ? plain(HTTP_SERVUNAVAIL, trouble) : plain(HTTP_OK, "ok");
}

static struct response get_dashboard(struct admin *admin, const struct evhttp_uri *uri) {
    (void)admin;
    (void)uri;
    struct response response = {HTTP_OK, "text/html; charset=utf-8", {0}};
    text_append(&response.body, span_of(dashboard_html));
    return response;
}

static struct response get_metrics(struct admin *admin, const struct evhttp_uri *uri) {
    (void)uri;
    struct response response = {HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", {0}};
    write_metrics(&response.body, admin->monitor);
    return response;
}

/* Returns 0 for one that is not valid. */
static int64_t depth_asked(const char *query) {
    struct evkeyvalq fields;
    int64_t depth = DEFAULT_TOP;
    if (evhttp_parse_query_str(query, &fields) != 0)
        return 0;
    const char *top = evhttp_find_header(&fields, "top");
    if (top && (!span_to_integer(span_of(top), &depth) || depth < 0))
        depth = 0;
    evhttp_clear_headers(&fields);
    return min_i64(depth, LONGEST_TOP);
}

static struct response get_status(struct admin *admin, const struct evhttp_uri *uri) {
    struct response response = {HTTP_OK, "application/json", {0}};
    size_t depth = (size_t)depth_asked(evhttp_uri_get_query(uri));
    if (depth == 0)
        return plain(HTTP_BADREQUEST, "write /status?top=N, with a whole number above zero");
    monitor_watch(admin->monitor, depth);
    write_status(&response.body, admin->monitor, depth);
    return response;
}

static const struct route {
    const char *path;
    struct response (*get)(struct admin *admin, const struct evhttp_uri *uri);
    bool is_public;
} routes[] = {
    {"/", get_dashboard, false},
    {"/status", get_status, false},
    {"/metrics", get_metrics, false},
    {"/healthz", get_health, true},
};

/* HTTP_OK, or why not. */
static int admission(const struct config *config, const struct evkeyvalq *headers) {
    if (config->admin_token)
        return access_has_token(evhttp_find_header(headers, "Authorization"), config->admin_token)
                   ? HTTP_OK
                   : STATUS_UNAUTHORIZED;
    return config->admin.port == 0 || access_host_is_local(evhttp_find_header(headers, "Host"))
               ? HTTP_OK
               : STATUS_FORBIDDEN;
}

static struct response respond(struct admin *admin, struct evhttp_request *request) {
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *path = evhttp_uri_get_path(uri);
    const struct route *route = routes;
    while (route < routes + COUNT_OF(routes) && !(path && strcmp(route->path, path) == 0))
        route++;
    if (route == routes + COUNT_OF(routes))
        return plain(HTTP_NOTFOUND, "not found; there are /, /status, /metrics and /healthz");
    int status = route->is_public
                     ? HTTP_OK
                     : admission(admin->config, evhttp_request_get_input_headers(request));
    if (status == STATUS_UNAUTHORIZED)
        return plain(status, "give admin_token as a bearer token, or as the password");
    if (status == STATUS_FORBIDDEN)
        return plain(status, "use localhost or 127.0.0.1 as the host, or set admin_token");
    return route->get(admin, uri);
}

static void on_request(struct evhttp_request *request, void *context) {
    struct admin *admin = context;
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    loop_read_clock(&admin->monitor->server->loop);
    struct response response = respond(admin, request);
    struct span body = text_slice(&response.body).bytes;
    connections_note_use(&admin->connections, evhttp_request_get_connection(request));
    evhttp_add_header(headers, "Content-Type", response.type);
    evhttp_add_header(headers, "Content-Security-Policy", admin->content_policy.block->data);
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    if (response.status == STATUS_UNAUTHORIZED)
        evhttp_add_header(headers, "WWW-Authenticate", "Basic realm=\"keycap\"");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.len);
    evhttp_send_reply(request, response.status, NULL, NULL);
    text_release(&response.body);
}

static void on_pause_over(evutil_socket_t fd, short events, void *socket) {
    (void)fd;
    (void)events;
    evconnlistener_enable(socket);
}

/* Without descriptors the socket stays readable, and the loop would spin. */
static void on_accept_error(struct evconnlistener *socket, void *context) {
    (void)context;
    evconnlistener_disable(socket);
    event_base_once(evconnlistener_get_base(socket), -1, EV_TIMEOUT, on_pause_over, socket,
                    &(struct timeval){.tv_usec = ACCEPT_PAUSE_US});
}

static void take_socket(void *http, struct evconnlistener *socket, const char *path) {
    (void)path;
    evhttp_bind_listener(http, socket);
    evconnlistener_set_error_cb(socket, on_accept_error);
}

struct admin *admin_start(struct server *server) {
    const struct address *address = &server->config->admin;
    struct evhttp *http = evhttp_new(server->loop.base);
    if (!address_bind(&server->loop, address, take_socket, http)) {
        evhttp_free(http);
        return NULL;
    }
    struct admin *admin = mem_zalloc(sizeof *admin);
    *admin = (struct admin){.config = server->config, .http = http, .monitor = monitor_new(server)};
    write_content_policy(&admin->content_policy, dashboard_html);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(http, HEADER_BYTES);
    evhttp_set_max_body_size(http, 0);
    evhttp_set_timeout(http, IDLE_SECONDS);
    connections_start(&admin->connections, server->loop.base, http);
    evhttp_set_gencb(http, on_request, admin);
    log_line("the dashboard and metrics are at %s%s", address->port ? "http://" : "unix:",
             address->port ? address_text(address->host, address->port).text : address->host);
    return admin;
}

void admin_free(struct admin *admin) {
    if (!admin)
        return;
    connections_stop(&admin->connections);
    evhttp_free(admin->http);
    if (admin->config->admin.port == 0)
        unlink(admin->config->admin.host);
    monitor_free(admin->monitor);
    text_release(&admin->content_policy);
    free(admin);
}
