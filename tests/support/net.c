#include "support/net.h"

#include "support/random.h"
#include "support/scenario.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* These ports and their bus ports lie below those that Linux gives to outgoing connections. */
enum { FIRST_PORT = 12000, PORT_ATTEMPTS = 1000 };

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

static socklen_t parse_address(union address *address, const char *host, int port) {
    *address = (union address){.local = {.sun_family = AF_UNIX}};
    if (host[0] == '/') {
        (void)snprintf(address->local.sun_path, sizeof address->local.sun_path, "%s", host);
        return sizeof address->local;
    }
    if (inet_pton(AF_INET, host, &address->v4.sin_addr) == 1) {
        address->v4.sin_family = AF_INET;
        address->v4.sin_port = htons((uint16_t)port);
        return sizeof address->v4;
    }
    REQUIRE(inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1, "not an address: %s", host);
    address->v6.sin6_family = AF_INET6;
    address->v6.sin6_port = htons((uint16_t)port);
    return sizeof address->v6;
}

static int open_socket(const union address *address) {
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && address->any.sa_family != AF_UNIX) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    }
    return fd;
}

static int kept_if(bool usable, int fd) {
    if (!usable)
        close(fd);
    return usable ? fd : -1;
}

int socket_connect(const char *host, int port) {
    union address address;
    socklen_t length = parse_address(&address, host, port);
    int fd = open_socket(&address);
    return kept_if(connect(fd, &address.any, length) == 0, fd);
}

int socket_listen(int port) {
    union address address;
    socklen_t length = parse_address(&address, "127.0.0.1", port);
    int fd = open_socket(&address);
    return kept_if(bind(fd, &address.any, length) == 0 && listen(fd, SOMAXCONN) == 0, fd);
}

/* An abstract socket is a lock that every process sees, and that the kernel drops at exit. */
static bool claim(int port) {
    union address name = {.local = {.sun_family = AF_UNIX}};
    (void)snprintf(name.local.sun_path + 1, sizeof name.local.sun_path - 1, "keycap-test-%d", port);
    int fd = open_socket(&name);
    return kept_if(bind(fd, &name.any, sizeof name.local) == 0, fd) >= 0;
}

static bool is_unused(int port) {
    int fd = socket_listen(port);
    return fd >= 0 && close(fd) == 0;
}

int free_port(void) {
    struct rng rng = {(uint64_t)getpid() << 32U ^ (uint64_t)now_ms()};
    for (int attempt = 0; attempt < PORT_ATTEMPTS; attempt++) {
        int port = FIRST_PORT + rng_below(&rng, BUS_PORT_OFFSET);
        if (claim(port) && is_unused(port) && is_unused(port + BUS_PORT_OFFSET))
            return port;
    }
    FAIL("no free port");
}
