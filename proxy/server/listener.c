/* Accepts clients, and gives each to the worker that has the fewest. This runs on the first worker,
 * which so gets its own share without another thread having to wake. */
#include "worker.h"

#include <errno.h>
#include <event2/listener.h>
#include <netdb.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BACKLOG = 65535, ACCEPT_PAUSE_MS = 50 };

struct listener {
    struct server *server;
    struct evconnlistener *socket;
    struct event *pause;
    const char *path; /* of a Unix socket */
    struct listener *next;
};

static void turn_away(struct server *server, int fd) {
    static const char error[] = "-OVERLOADED limits.clients has been reached\r\n";
    stat_add(&server->workers->loop.stats, STAT_ERRORS_OVERLOADED, 1);
    if (log_allowed(LOG_CLIENT))
        log_line("turned a client away: limits.clients has been reached");
    if (!server->tls)
        send(fd, error, sizeof error - 1, MSG_NOSIGNAL);
    socket_discard_input(fd);
    close(fd);
}

static void on_accept(struct evconnlistener *socket, evutil_socket_t fd, struct sockaddr *address,
                      int len, void *context) {
    (void)socket;
    struct server *server = ((struct listener *)context)->server;
    if (server->client_count >= server->most_clients) {
        turn_away(server, fd);
        return;
    }
    struct worker *idlest = server->workers;
    for (struct worker *worker = idlest; worker < server->workers + server->worker_count;
         worker++) {
        if (worker->client_count < idlest->client_count)
            idlest = worker;
    }
    struct socket_address peer = {.len = (socklen_t)len};
    memcpy(&peer.storage, address, (size_t)len);
    worker_hand_over(idlest, fd, &peer);
}

/* Without descriptors the socket stays readable, and the loop would spin. */
static void on_accept_error(struct evconnlistener *socket, void *context) {
    struct listener *listener = context;
    const char *reason = strerrordesc_np(errno);
    if (log_allowed(LOG_CLIENT))
        log_line("cannot accept a client: %s", reason);
    evconnlistener_disable(socket);
    timer_start(listener->pause, ACCEPT_PAUSE_MS);
}

static void on_pause_over(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    (void)events;
    evconnlistener_enable(((struct listener *)context)->socket);
}

static void take_socket(void *context, struct evconnlistener *socket, const char *path) {
    struct server *server = context;
    struct listener *listener = mem_zalloc(sizeof *listener);
    evconnlistener_set_cb(socket, on_accept, listener);
    evconnlistener_set_error_cb(socket, on_accept_error);
    listener->server = server;
    listener->socket = socket;
    listener->path = path;
    listener->pause = evtimer_new(server->workers->loop.base, on_pause_over, listener);
    LL_PREPEND(server->listeners, listener);
}

struct binding {
    struct loop *loop;
    socket_taker *take;
    void *context;
};

static bool listen_at(const struct binding *binding, const struct socket_address *address,
                      const char *path) {
    unsigned options = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE |
                       (address->storage.ss_family == AF_INET6 ? LEV_OPT_BIND_IPV6ONLY : 0);
    struct evconnlistener *socket =
        evconnlistener_new_bind(binding->loop->base, NULL, NULL, options, BACKLOG,
                                (const struct sockaddr *)&address->storage, (int)address->len);
    if (!socket) {
        const char *reason = strerrordesc_np(errno);
        log_line("cannot listen on %s: %s", socket_address_text(address).text, reason);
        return false;
    }
    /* Accepted sockets inherit these options. */
    socket_tune(evconnlistener_get_fd(socket), address);
    binding->take(binding->context, socket, path);
    return true;
}

/* A socket file that nobody answers at was left by a process that was killed. */
static bool listen_at_path(const struct binding *binding, const char *path) {
    struct socket_address address;
    struct stat file;
    socket_address_parse(&address, path, 0);
    int fd = socket_connect(&address);
    if (fd >= 0)
        close(fd);
    else if (errno == ECONNREFUSED && stat(path, &file) == 0 && S_ISSOCK(file.st_mode))
        unlink(path);
    return listen_at(binding, &address, path);
}

static bool listen_at_host(const struct binding *binding, const struct address *wanted) {
    struct address_text name = address_text(wanted->host, wanted->port);
    struct addrinfo *found = NULL;
    int error = getaddrinfo(wanted->host, strrchr(name.text, ':') + 1,
                            &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error) {
        log_line("cannot listen on %s: %s", name.text, gai_strerror(error));
        return false;
    }
    bool any = false;
    for (const struct addrinfo *at = found; at; at = at->ai_next) {
        struct socket_address address = {.len = at->ai_addrlen};
        memcpy(&address.storage, at->ai_addr, at->ai_addrlen);
        any |= listen_at(binding, &address, NULL);
    }
    freeaddrinfo(found);
    return any;
}

bool address_bind(struct loop *loop, const struct address *address, socket_taker *take,
                  void *context) {
    struct binding binding = {loop, take, context};
    return address->port ? listen_at_host(&binding, address)
                         : listen_at_path(&binding, address->host);
}

bool listeners_open(struct server *server) {
    const struct address_list *list = &server->config->listen;
    for (const struct address *at = list->items; at < list->items + list->count; at++) {
        if (!address_bind(&server->workers->loop, at, take_socket, server))
            return false;
    }
    for (const struct address *at = list->items; at < list->items + list->count; at++)
        log_line("keycap " KEYCAP_VERSION " is listening on %s%s", at->port ? "" : "unix:",
                 at->port ? address_text(at->host, at->port).text : at->host);
    return true;
}

void listeners_close(struct server *server) {
    while (server->listeners) {
        struct listener *listener = server->listeners;
        server->listeners = listener->next;
        evconnlistener_free(listener->socket);
        event_free(listener->pause);
        if (listener->path)
            unlink(listener->path);
        free(listener);
    }
}
