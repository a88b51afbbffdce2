/* Starts the servers and keycap for each real client's script, which holds the assertions. */
#include "support/harness.h"

/* Debian's own Python is the one that sees Debian's redis-py and RQ. */
#define PYTHON "/usr/bin/python3"

/* Every key has an enforced budget, so that the clients' own writes meet the checks too. */
static const char rules[] = "rules:\n"
                            "  - {prefix: '', max_elements: 10000, max_bytes: 4MiB}\n"
                            "  - {prefix: 'capped:', max_elements: 100}\n";

static struct proxy *before_one_server(void) {
    return proxy_start(server_start("")->port, rules);
}

static struct proxy *before_a_cluster(void) {
    return proxy_start(cluster_start("")->nodes[0]->port, rules);
}

/* `kind` picks the library's "plain" or "cluster" client, or is NULL where it has only one. */
static void run_script(struct proxy *proxy, const char *interpreter, const char *script,
                       const char *kind) {
    REQUIRE(setenv("NODE_PATH", NODE_MODULES, 1) == 0, "cannot set NODE_PATH");
    const char *argv[] = {interpreter, text("%s/%s", SCRIPTS_FOLDER, script),
                          text("%d", proxy->port), kind, NULL};
    const char *output = NULL;
    int status = process_run(argv, &output);
    if (status != 0)
        fputs(output, stderr);
    REQUIRE(status == 0, "%s exited with %d", script, status);
    REQUIRE(proxy_info(proxy, "requests") > 20, "%s hardly used keycap", script);
}

SCENARIO(redis_cli, on_one_server) {
    run_script(before_one_server(), "bash", "redis_cli.sh", NULL);
}

SCENARIO(redis_cli, on_a_cluster) {
    run_script(before_a_cluster(), "bash", "redis_cli.sh", NULL);
}

/* RQ's transactions span slots, so it runs on no cluster. */
SCENARIO(rq, on_one_server) {
    run_script(before_one_server(), PYTHON, "rq_worker.py", NULL);
}

#define LIBRARY_SCENARIOS(suite, interpreter, script)                                              \
    SCENARIO(suite, on_one_server) {                                                               \
        run_script(before_one_server(), interpreter, script, "plain");                             \
    }                                                                                              \
    SCENARIO(suite, plain_client_on_a_cluster) {                                                   \
        run_script(before_a_cluster(), interpreter, script, "plain");                              \
    }                                                                                              \
    SCENARIO(suite, cluster_client_on_a_cluster) {                                                 \
        run_script(before_a_cluster(), interpreter, script, "cluster");                            \
    }

LIBRARY_SCENARIOS(redis_py, PYTHON, "redis_py.py")
LIBRARY_SCENARIOS(ioredis, "node", "ioredis.test.js")
LIBRARY_SCENARIOS(node_redis, "node", "node_redis.test.js")
LIBRARY_SCENARIOS(bullmq, "node", "bullmq.test.js")
