/* All that a black-box test needs:
 *
 *     SCENARIO(lists, a_push_is_forwarded) {
 *         struct server *redis = server_start("");
 *         struct conn *client = conn_open(proxy_start(redis->port, "")->port);
 *         EXPECT(client, ":2", "RPUSH k a b");
 *         EXPECT(redis->admin, "[a b]", "LRANGE k 0 -1");
 *     }
 *
 * A function here that cannot do its job fails the test. Nothing needs to be freed or stopped. */
#ifndef TESTS_SUPPORT_HARNESS_H
#define TESTS_SUPPORT_HARNESS_H

#include "support/cluster.h"
#include "support/conn.h"
#include "support/expect.h"
#include "support/process.h"
#include "support/proxy.h"
#include "support/random.h"
#include "support/relay.h"
#include "support/scenario.h"
#include "support/sentinel.h"
#include "support/server.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#endif
