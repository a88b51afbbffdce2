/* The set-ups and the comparison that the transparency tests share. */
#ifndef TESTS_PROXY_STAGE_H
#define TESTS_PROXY_STAGE_H

#include "support/harness.h"

/* With one thread, all clients of one kind share one backend connection. */
#define ONE_THREAD "threads: 1\n"

struct stage {
    struct server *redis;    /* The one server, or the cluster's seed. */
    struct cluster *cluster; /* NULL for one server. */
    struct proxy *proxy;
    int port;            /* keycap's. */
    struct conn *client; /* Through keycap, in RESP2. It has sent nothing yet. */
};

struct stage stage_server(const char *redis_config, const char *yaml);
struct stage stage_cluster(const char *yaml);
struct stage stage_before(struct cluster *cluster, const char *yaml);

/* A direct connection to the server that holds the key. */
struct conn *stage_holder(const struct stage *stage, const char *key);
/* A client of keycap's that has sent AUTH with these arguments. */
struct conn *stage_login(const struct stage *stage, const char *credentials);

/* Sends the commands, which "; " separates, and QUIT, first to the emptied server and then through
 * keycap. Everything up to the close must be the same bytes, but for the id in a reply to HELLO.
 * It does so in both protocols, as one pipeline and one command at a time. */
#define EXPECT_LIKE_REDIS(stage, commands) expect_like_redis(__FILE__, __LINE__, stage, commands)
/* Only in lockstep, for commands with one reply each. Redis 8.8 drops the reply to a failed login
 * while earlier replies are unsent, so it is no oracle for a pipeline that holds one. */
#define EXPECT_STEPS_LIKE_REDIS(stage, commands)                                                   \
    expect_steps_like_redis(__FILE__, __LINE__, stage, commands)
/* Once, for bytes that are sent as they are. */
#define EXPECT_RAW_LIKE_REDIS(stage, raw) expect_raw_like_redis(__FILE__, __LINE__, stage, raw)

void expect_like_redis(const char *file, int line, const struct stage *stage, const char *commands);
void expect_steps_like_redis(const char *file, int line, const struct stage *stage,
                             const char *commands);
void expect_raw_like_redis(const char *file, int line, const struct stage *stage, const char *raw);

long long client_id(struct conn *client);
void skip_without_command(struct server *server, const char *name);

#endif
