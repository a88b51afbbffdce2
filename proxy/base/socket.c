/* Socket addresses and options. */
#include "keycap/stream.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

enum { KEEPALIVE_IDLE_SECONDS = 30, KEEPALIVE_INTERVAL_SECONDS = 5, KEEPALIVE_PROBES = 3 };

union any_address {
    struct sockaddr_storage storage;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

bool socket_address_parse(struct socket_address *out, const char *host, uint16_t port) {
    union any_address address;
    memset(&address, 0, sizeof address);
    out->len = 0;
    if (port == 0) {
        address.local.sun_family = AF_UNIX;
        (void)snprintf(address.local.sun_path, sizeof address.local.sun_path, "%s", host);
        out->len = sizeof address.local;
    } else if (inet_pton(AF_INET, host, &address.v4.sin_addr) == 1) {
        address.v4.sin_family = AF_INET;
        address.v4.sin_port = htons(port);
        out->len = sizeof address.v4;
    } else if (inet_pton(AF_INET6, host, &address.v6.sin6_addr) == 1) {
        address.v6.sin6_family = AF_INET6;
        address.v6.sin6_port = htons(port);
        out->len = sizeof address.v6;
    }
    out->storage = address.storage;
    return out->len > 0;
}

bool socket_address_is_local(const struct socket_address *address) {
    union any_address any = {address->storage};
    if (any.storage.ss_family == AF_INET)
        return ntohl(any.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return any.storage.ss_family == AF_UNIX || IN6_IS_ADDR_LOOPBACK(&any.v6.sin6_addr);
}

void socket_address_split(const struct socket_address *address, char *host, size_t size,
                          uint16_t *port) {
    union any_address any = {address->storage};
    if (any.storage.ss_family == AF_INET) {
        inet_ntop(AF_INET, &any.v4.sin_addr, host, (socklen_t)size);
        *port = ntohs(any.v4.sin_port);
    } else if (any.storage.ss_family == AF_INET6) {
        inet_ntop(AF_INET6, &any.v6.sin6_addr, host, (socklen_t)size);
        *port = ntohs(any.v6.sin6_port);
    } else {
        (void)snprintf(host, size, "%s", any.local.sun_path);
        *port = 0;
    }
}

struct address_text address_text(const char *host, uint16_t port) {
    struct address_text out;
    bool bracket = port != 0 && strchr(host, ':');
    (void)snprintf(out.text, sizeof out.text, bracket ? "[%.255s]:%u" : "%.255s:%u", host, port);
    return out;
}

struct address_text socket_address_text(const struct socket_address *address) {
    char host[sizeof(struct sockaddr_un)];
    uint16_t port = 0;
    socket_address_split(address, host, sizeof host, &port);
    return address_text(host, port);
}

/* On a Unix socket the TCP options fail, and are not needed. */
void socket_tune(int fd, const struct socket_address *address) {
    /* Loopback has no congestion, and a default such as BBR would still set a timer for each
     * packet. */
    if (socket_address_is_local(address))
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_INTERVAL_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEPALIVE_PROBES}, sizeof(int));
}

int socket_connect(const struct socket_address *address) {
    int fd = socket(address->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    socket_tune(fd, address);
    if (connect(fd, (const struct sockaddr *)&address->storage, address->len) == 0 ||
        errno == EINPROGRESS)
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

void socket_discard_input(int fd) {
    char sink[64 * 1024];
    for (int reads = 0; reads < 64 && recv(fd, sink, sizeof sink, MSG_DONTWAIT) > 0; reads++) {
    }
}
