#include "support/sentinel.h"

struct sentinel_group *sentinel_start(const char *config) {
    struct sentinel_group *group = scratch(sizeof *group);
    group->primary = server_start("");
    group->replica = replica_start(group->primary, "");
    group->sentinel =
        server_prepare(text("sentinel monitor " SENTINEL_MASTER " 127.0.0.1 %d 1\n"
                            "sentinel down-after-milliseconds " SENTINEL_MASTER " 1000\n"
                            "sentinel failover-timeout " SENTINEL_MASTER " 5000\n"
                            "sentinel known-replica " SENTINEL_MASTER " 127.0.0.1 %d\n%s",
                            group->primary->port, group->replica->port, config));
    group->sentinel->is_sentinel = true;
    server_launch(group->sentinel);
    WAIT_UNTIL(reply_is(call(group->sentinel->admin, "SENTINEL REPLICAS " SENTINEL_MASTER),
                        "*master-link-status ok*"));
    return group;
}

void sentinel_await_failover(struct sentinel_group *group) {
    struct server *promoted = group->replica;
    WAIT_UNTIL(reply_is(call(group->sentinel->admin, "SENTINEL MASTER " SENTINEL_MASTER),
                        text("* port %d *", promoted->port)));
    /* Sentinel closes the clients of a server that it promotes. */
    promoted->admin = conn_open(promoted->port);
    group->replica = group->primary;
    group->primary = promoted;
}

void sentinel_fail_over(struct sentinel_group *group) {
    WAIT_UNTIL(reply_is(call(group->sentinel->admin, "SENTINEL FAILOVER " SENTINEL_MASTER), "+OK"));
    sentinel_await_failover(group);
}
