/* Bounds the admin address's connections and what each buffers, which libevent 2.1 does not. A new
 * one displaces the one that was used longest ago, so idle peers cannot lock out a health check. */
#ifndef KEYCAP_ADMIN_CONNECTIONS_H
#define KEYCAP_ADMIN_CONNECTIONS_H

#include "keycap/admin.h"

#include <event2/http.h>

enum { HEADER_BYTES = 32 * 1024 };

struct connections {
    struct evhttp_connection *open[MOST_ADMIN_CONNECTIONS]; /* the one used last is last */
    size_t count;
    struct bufferevent *newcomer; /* accepted, but not yet in `open` */
    struct event *enrolment;
};

/* `connections` starts zeroed, and must outlive `http`. */
void connections_start(struct connections *connections, struct event_base *base,
                       struct evhttp *http);
/* Call it before freeing `http`. */
void connections_stop(struct connections *connections);
void connections_note_use(struct connections *connections, struct evhttp_connection *connection);

#endif
