#include "split/interruption.h"

#include "faults/faults.h"

struct split_rig interruption_begin(struct split_rig rig) {
    /* Or the sweep would find the keys, and go on with them. */
    EXPECT_OK(rig.redis->admin, "ACL SETUSER default -scan");
    struct relay *relay = relay_start(rig.redis->port);
    rig.proxy = proxy_start(relay_port(relay), text(LONG_TIMEOUT "%s", split_rule_yaml(rig.rule)));
    rig.client = served_client(rig.proxy, "k:first");
    /* Once the prefix is recorded and the script is loaded, a write takes the first step itself. */
    EXPECT_OK(rig.client, "SET k:first %s", filler('f', (size_t)rig.rule.bytes + 1));
    EXPECT(rig.client, ":1", "DEL k:first");
    relay_arm(relay, RELAY_STALL_REPLY, "EVALSHA", 0);
    return rig;
}

void interruption_await(const struct split_rig *stalled, const char *key) {
    WAIT_UNTIL(key_is_split(stalled, key));
    REQUIRE(split_over_budget_among(stalled, text("%s" PIECE_MARK "*", key), 0),
            "the adoption of %s is over", key);
}

void interruption_end(const struct split_rig *stalled) {
    proxy_kill(stalled->proxy);
    EXPECT_OK(stalled->redis->admin, "ACL SETUSER default +scan");
}
