/* Real servers on loopback. KEYCAP_TEST_SERVER names the program; the default is redis-server. */
#ifndef TESTS_SUPPORT_SERVER_H
#define TESTS_SUPPORT_SERVER_H

#include "support/conn.h"

#include <sys/types.h>

struct server {
    int port;
    struct conn *admin; /* A direct connection, not logged in. A restart replaces it. */
    const char *folder;
    const char *id; /* Of a cluster node. */
    bool is_sentinel;
    pid_t pid; /* 0 while it is down. */
};

/* `config` holds more lines for redis.conf. Nothing is saved unless they say so. DEBUG works. */
struct server *server_start(const char *config);
/* The same in two steps, for a server that is down at first. */
struct server *server_prepare(const char *config);
void server_launch(struct server *server);

/* Returns once the replica has synchronised. */
struct server *replica_start(struct server *primary, const char *config);
void replica_await(struct server *replica, struct server *primary);

void server_stop(struct server *server); /* SIGTERM */
void server_kill(struct server *server); /* SIGKILL */
void server_pause(struct server *server);
void server_resume(struct server *server);
/* Kills it if it runs, and launches it on the same port and folder. */
void server_restart(struct server *server);

/* 702 for 7.2, the version that INFO gives as redis_version. */
int server_version(struct server *server);
/* The same from --version, before any server runs. Valkey gives its own number here. */
int server_program_version(void);
bool server_has_command(struct server *server, const char *name);
/* How often it has run a command ("get", "client|id"), by INFO commandstats. */
long long server_calls(struct server *server, const char *command);
/* Waits until exactly so many clients are blocked. */
void server_await_blocked(struct server *server, int clients);

#endif
