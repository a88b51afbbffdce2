/* A primary, its replica and one Sentinel that watches them. */
#ifndef TESTS_SUPPORT_SENTINEL_H
#define TESTS_SUPPORT_SENTINEL_H

#include "support/server.h"

#define SENTINEL_MASTER "main"
/* For proxy_start(group->sentinel->port, SENTINEL_YAML). */
#define SENTINEL_YAML "  sentinel_master: " SENTINEL_MASTER "\n"

struct sentinel_group {
    struct server *sentinel;
    struct server *primary;
    struct server *replica;
};

/* `config` holds more lines for sentinel.conf. A dead primary is noticed after a second. */
struct sentinel_group *sentinel_start(const char *config);
/* Waits until the Sentinel names the replica as primary, and swaps the two in `group`. */
void sentinel_await_failover(struct sentinel_group *group);
/* Asks for a failover while the primary lives, and waits for it in the same way. */
void sentinel_fail_over(struct sentinel_group *group);

#endif
