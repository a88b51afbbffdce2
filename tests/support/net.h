/* Ports and sockets on this machine. */
#ifndef TESTS_SUPPORT_NET_H
#define TESTS_SUPPORT_NET_H

/* A cluster node's bus listens this far above its port. */
enum { BUS_PORT_OFFSET = 10000 };

/* A port that no other test, in any suite, gets until this one ends. Its bus port is free too. */
int free_port(void);

/* Blocking sockets, or -1. `host` is a numeric address, or the path of a Unix socket. */
int socket_connect(const char *host, int port);
int socket_listen(int port);

#endif
