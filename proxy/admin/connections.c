#include "connections.h"

#include <event2/bufferevent.h>
#include <event2/event.h>

static void forget(struct evhttp_connection *connection, void *context) {
    struct connections *connections = context;
    size_t kept = 0;
    for (size_t i = 0; i < connections->count; i++) {
        if (connections->open[i] != connection)
            connections->open[kept++] = connections->open[i];
    }
    connections->count = kept;
}

void connections_note_use(struct connections *connections, struct evhttp_connection *connection) {
    forget(connection, connections);
    if (connections->count == MOST_ADMIN_CONNECTIONS) {
        struct evhttp_connection *stalest = connections->open[0];
        forget(stalest, connections);
        evhttp_connection_free(stalest);
    }
    connections->open[connections->count++] = connection;
}

/* Before its first request, a connection shows only as the argument of its stream's callbacks. */
static void enrol_newcomer(struct connections *connections) {
    void *connection = NULL;
    if (!connections->newcomer)
        return;
    bufferevent_getcb(connections->newcomer, NULL, NULL, NULL, &connection);
    bufferevent_decref(connections->newcomer);
    connections->newcomer = NULL;
    if (!connection)
        return;
    evhttp_connection_set_closecb(connection, forget, connections);
    connections_note_use(connections, connection);
}

static void on_enrolment(evutil_socket_t fd, short events, void *connections) {
    (void)fd;
    (void)events;
    enrol_newcomer(connections);
}

static struct bufferevent *new_stream(struct event_base *base, void *context) {
    struct connections *connections = context;
    struct bufferevent *stream = bufferevent_socket_new(base, -1, 0);
    /* libevent goes on reading while it writes, so a peer that never reads could fill memory. */
    bufferevent_setwatermark(stream, EV_READ, 0, 2 * HEADER_BYTES);
    enrol_newcomer(connections);
    bufferevent_incref(stream);
    connections->newcomer = stream;
    event_active(connections->enrolment, 0, 0);
    return stream;
}

void connections_start(struct connections *connections, struct event_base *base,
                       struct evhttp *http) {
    connections->enrolment = event_new(base, -1, 0, on_enrolment, connections);
    evhttp_set_bevcb(http, new_stream, connections);
}

void connections_stop(struct connections *connections) {
    enrol_newcomer(connections);
    event_free(connections->enrolment);
}
