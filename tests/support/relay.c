#include "support/relay.h"

#include "support/net.h"
#include "support/scenario.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CHUNK_BYTES = 65536 };

struct trap {
    const char *marker; /* NULL when there is no trap. */
    enum relay_fault fault;
    size_t reply_bytes;
};

/* One connection, with a thread for each direction. */
struct link {
    struct link *next;
    struct relay *relay;
    int client;
    int server;
    pthread_t requests;
    pthread_t replies;
    int directions_open;
    struct trap sprung;
};

struct relay {
    int port;
    int server_port;
    int listener;
    pthread_t acceptor;
    atomic_int delay_ms;
    atomic_int connections;
    atomic_int strikes;
    pthread_mutex_t lock; /* Guards what follows, and each link's last two fields. */
    struct link *links;
    struct trap armed;
};

static bool pass_on(int fd, const char *data, size_t length) {
    return send(fd, data, length, MSG_NOSIGNAL) == (ssize_t)length;
}

static void cut_link(const struct link *link) {
    if (link->directions_open > 0) {
        shutdown(link->client, SHUT_RDWR);
        shutdown(link->server, SHUT_RDWR);
    }
}

static void *end_direction(struct link *link) {
    pthread_mutex_lock(&link->relay->lock);
    cut_link(link);
    if (--link->directions_open == 0) {
        close(link->client);
        close(link->server);
    }
    pthread_mutex_unlock(&link->relay->lock);
    return NULL;
}

/* Springs the trap if the chunk holds its marker. Returns whether the chunk may pass. */
static bool screen_request(struct link *link, const char *chunk, size_t length) {
    struct relay *relay = link->relay;
    pthread_mutex_lock(&relay->lock);
    const char *marker = relay->armed.marker;
    if (marker && memmem(chunk, length, marker, strlen(marker))) {
        link->sprung = relay->armed;
        relay->armed.marker = NULL;
        relay->strikes++;
    }
    bool lost = link->sprung.marker && link->sprung.fault == RELAY_LOSE_REQUEST;
    pthread_mutex_unlock(&relay->lock);
    return !lost;
}

/* Shortens *length to what may pass. Returns whether the link stays open afterwards. */
static bool screen_reply(struct link *link, size_t *length) {
    bool stays_open = true;
    pthread_mutex_lock(&link->relay->lock);
    struct trap *trap = &link->sprung;
    if (trap->marker) {
        *length = *length < trap->reply_bytes ? *length : trap->reply_bytes;
        trap->reply_bytes -= *length;
        stays_open = trap->reply_bytes > 0 || trap->fault == RELAY_STALL_REPLY;
    }
    pthread_mutex_unlock(&link->relay->lock);
    return stays_open;
}

static void *carry_requests(void *subject) {
    struct link *link = subject;
    char chunk[CHUNK_BYTES];
    ssize_t received = 0;
    while ((received = read(link->client, chunk, sizeof chunk)) > 0) {
        size_t length = (size_t)received;
        if (!screen_request(link, chunk, length) || !pass_on(link->server, chunk, length))
            break;
    }
    return end_direction(link);
}

static void *carry_replies(void *subject) {
    struct link *link = subject;
    char chunk[CHUNK_BYTES];
    ssize_t received = 0;
    while ((received = read(link->server, chunk, sizeof chunk)) > 0) {
        size_t length = (size_t)received;
        bool stays_open = screen_reply(link, &length);
        int delay_ms = link->relay->delay_ms;
        if (delay_ms > 0)
            sleep_ms(delay_ms);
        if (!pass_on(link->client, chunk, length) || !stays_open)
            break;
    }
    return end_direction(link);
}

static void open_link(struct relay *relay, int client) {
    int server = socket_connect("127.0.0.1", relay->server_port);
    if (server < 0) {
        close(client);
        return;
    }
    struct link *link = scratch(sizeof *link);
    pthread_mutex_lock(&relay->lock);
    *link = (struct link){.next = relay->links, .relay = relay, .client = client, .server = server};
    link->directions_open = 2;
    relay->links = link;
    pthread_mutex_unlock(&relay->lock);
    REQUIRE(pthread_create(&link->requests, NULL, carry_requests, link) == 0 &&
                pthread_create(&link->replies, NULL, carry_replies, link) == 0,
            "cannot start the relay's threads");
}

static void *accept_links(void *subject) {
    struct relay *relay = subject;
    int client = 0;
    while ((client = accept4(relay->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0) {
        relay->connections++;
        open_link(relay, client);
    }
    return NULL;
}

static void stop_at_end(void *subject) {
    struct relay *relay = subject;
    shutdown(relay->listener, SHUT_RDWR);
    pthread_join(relay->acceptor, NULL);
    close(relay->listener);
    relay_cut(relay);
    for (struct link *link = relay->links; link; link = link->next) {
        pthread_join(link->requests, NULL);
        pthread_join(link->replies, NULL);
    }
}

struct relay *relay_start(int server_port) {
    struct relay *relay = scratch(sizeof *relay);
    relay->port = free_port();
    relay->server_port = server_port;
    relay->listener = socket_listen(relay->port);
    pthread_mutex_init(&relay->lock, NULL);
    REQUIRE(relay->listener >= 0 &&
                pthread_create(&relay->acceptor, NULL, accept_links, relay) == 0,
            "cannot start the relay");
    defer(stop_at_end, relay);
    return relay;
}

int relay_port(const struct relay *relay) {
    return relay->port;
}

void relay_delay(struct relay *relay, int delay_ms) {
    relay->delay_ms = delay_ms;
}

void relay_cut(struct relay *relay) {
    pthread_mutex_lock(&relay->lock);
    for (const struct link *link = relay->links; link; link = link->next)
        cut_link(link);
    pthread_mutex_unlock(&relay->lock);
}

void relay_arm(struct relay *relay, enum relay_fault fault, const char *marker,
               size_t reply_bytes) {
    pthread_mutex_lock(&relay->lock);
    relay->armed = (struct trap){marker, fault, reply_bytes};
    pthread_mutex_unlock(&relay->lock);
}

int relay_connections(struct relay *relay) {
    return relay->connections;
}

int relay_strikes(struct relay *relay) {
    return relay->strikes;
}
