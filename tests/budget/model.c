/* Random commands through one, two and three keycap processes, with a plain Redis as the judge.
 * KEYCAP_TEST_SEED picks other runs than the fixed ones. */
#include "budget/cases.h"
#include "budget/model_commands.h"

enum {
    PROCESSES_AT_MOST = 3,
    PIPELINE_AT_MOST = 4,
    TURNS = 900,
    TURNS_PER_RESTART = 300,
    RACES = 60,
    REQUESTS_PER_RACE = 4,
};

struct model {
    struct rng rng;
    unsigned long long seed;
    int processes;
    struct proxy *proxies[PROCESSES_AT_MOST];
    struct crowd crowd;
    struct conn *direct;
    struct conn *oracle; /* Its database 1 holds the data from before the latest request. */
    int accepted;
    int refused;
};

/* What the last command of a request must get: these bytes, or BIGKEY where there are none. */
struct verdict {
    const char *request;
    int commands;
    struct reply *reply;
};

/* Every fourth client may not use scripts. */
static void connect_clients(struct model *model, int process) {
    for (int i = process; i < CROWD_SIZE; i += model->processes) {
        model->crowd.clients[i] = conn_open(model->proxies[process]->port);
        if (i % 4 == 3)
            rig_log_in(model->crowd.clients[i]);
    }
}

static struct reply *last_reply(struct conn *conn, int commands) {
    for (int i = 1; i < commands; i++)
        EXPECT_NEXT(conn, i == 1 ? "+OK" : "+QUEUED");
    return receive(conn);
}

/* Runs the request on the oracle, and takes it back if it has left a key past its budget. */
static struct verdict judge(struct model *model, const char *request) {
    queue(model->oracle, "EVAL \"redis.call('SELECT', 1) redis.call('FLUSHDB') "
                         "redis.call('SELECT', 0) for _, key in ipairs(redis.call('KEYS', '*')) do "
                         "redis.call('COPY', key, key, 'DB', 1) end\" 0");
    struct verdict verdict = {request, queue_joined(model->oracle, request), NULL};
    queue(model->oracle, MODEL_FIND_OVERFULL);
    EXPECT_NEXT(model->oracle, "(nil)");
    const struct reply *reply = last_reply(model->oracle, verdict.commands);
    const struct reply *overfull = receive(model->oracle);
    REQUIRE(overfull->type == '$', "the oracle failed: %s", overfull->text);
    if (overfull->nil)
        verdict.reply = reply_decode(reply->raw, reply->raw_length);
    else
        EXPECT_OK(model->oracle, "SWAPDB 0 1");
    return verdict;
}

static void check_verdict(struct model *model, struct conn *client, struct verdict verdict) {
    struct reply *reply = last_reply(client, verdict.commands);
    REQUIRE(verdict.reply ? same_bytes(reply, verdict.reply) : reply_is(reply, BIGKEY),
            "seed %llu, request %d: <%s> got <%s> in place of <%s>", model->seed,
            model->accepted + model->refused, verdict.request, reply_show(reply),
            verdict.reply ? reply_show(verdict.reply) : BIGKEY);
    ++*(verdict.reply ? &model->accepted : &model->refused);
    reply_free(verdict.reply);
}

/* EXISTS also removes what has expired, which the digest would still see. */
static void check_same_data(struct model *model, const char *after) {
    EXPECT_SAME(model->direct, model->oracle, "EXISTS " MODEL_KEYS);
    struct reply *digests = call(model->direct, "DEBUG DIGEST-VALUE " MODEL_KEYS);
    REQUIRE(same_bytes(digests, EXPECT(model->oracle, "[*]", "DEBUG DIGEST-VALUE " MODEL_KEYS)),
            "seed %llu: the data differ after a pipeline that ended <%s>", model->seed, after);
    EXPECT_SAME(model->direct, model->oracle, "DBSIZE");
}

static void send_a_pipeline(struct model *model) {
    struct conn *client = RNG_PICK(&model->rng, model->crowd.clients);
    struct verdict verdicts[PIPELINE_AT_MOST];
    int count = rng_between(&model->rng, 1, PIPELINE_AT_MOST);
    const char *request = "";
    for (int i = 0; i < count; i++) {
        request = model_request(&model->rng);
        verdicts[i] = judge(model, request);
        queue_joined(client, request);
    }
    for (int i = 0; i < count; i++)
        check_verdict(model, client, verdicts[i]);
    check_same_data(model, request);
}

static void remove_a_key_directly(struct model *model) {
    const char *key = model_key(&model->rng);
    bool by_expiry = rng_one_in(&model->rng, 2);
    EXPECT(model->direct, ":*", by_expiry ? "PEXPIRE %s 1" : "DEL %s", key);
    EXPECT(model->oracle, ":*", "DEL %s", key);
    if (by_expiry)
        sleep_ms(3);
}

static void restart_a_process(struct model *model) {
    int process = rng_below(&model->rng, model->processes);
    if (rng_one_in(&model->rng, 2))
        proxy_kill(model->proxies[process]);
    proxy_restart(model->proxies[process]);
    connect_clients(model, process);
}

/* One client at a time, so that the oracle knows every answer. */
static void take_turns(struct model *model) {
    for (int turn = 1; turn < TURNS; turn++) {
        if (turn % TURNS_PER_RESTART == 0)
            restart_a_process(model);
        if (rng_one_in(&model->rng, 12))
            remove_a_key_directly(model);
        send_a_pipeline(model);
    }
    REQUIRE(model->refused > TURNS / 10 && model->accepted > TURNS,
            "a lopsided run: %d accepted, %d refused", model->accepted, model->refused);
}

static void check_racer(struct model *model, struct conn *client, int commands) {
    struct reply *reply = last_reply(client, commands);
    REQUIRE(commands == 1 || !reply->nil, "seed %llu: a nil EXEC without WATCH", model->seed);
    REQUIRE(!reply_is(reply, "-UNAVAILABLE*") && !reply_is(reply, "-INDOUBT*") &&
                !reply_is(reply, "-*script*"),
            "seed %llu: %s", model->seed, reply->text);
    struct reply *overfull = call(model->direct, MODEL_FIND_OVERFULL);
    REQUIRE(overfull->nil, "seed %llu: %s is past its budget", model->seed, overfull->text);
}

/* All clients at once. The order is unknown, but no order lets a key pass its budget. */
static void race(struct model *model) {
    int commands[CROWD_SIZE][REQUESTS_PER_RACE];
    for (int i = 0; i < CROWD_SIZE; i++)
        for (int request = 0; request < REQUESTS_PER_RACE; request++)
            commands[i][request] =
                queue_joined(model->crowd.clients[i], model_request(&model->rng));
    for (int i = 0; i < CROWD_SIZE; i++)
        conn_flush(model->crowd.clients[i]);
    EXPECT(model->direct, ":*", "DEL %s", model_key(&model->rng));
    EXPECT(model->direct, ":*", "PEXPIRE %s 2", model_key(&model->rng));
    for (int request = 0; request < REQUESTS_PER_RACE; request++)
        for (int i = 0; i < CROWD_SIZE; i++)
            check_racer(model, model->crowd.clients[i], commands[i][request]);
}

static void run_model(int processes) {
    const char *chosen = getenv("KEYCAP_TEST_SEED");
    unsigned long long seed = chosen ? strtoull(chosen, NULL, 10) : (unsigned)processes;
    struct server *redis = server_start("");
    struct model model = {.rng = {seed},
                          .seed = seed,
                          .processes = processes,
                          .direct = redis->admin,
                          .oracle = server_start("")->admin};
    rig_add_user(redis, WITHOUT_SCRIPTS);
    for (int i = 0; i < processes; i++) {
        model.proxies[i] = proxy_start(redis->port, MODEL_RULES);
        connect_clients(&model, i);
    }
    take_turns(&model);
    for (int i = 0; i < RACES; i++)
        race(&model);
}

SCENARIO(budget_model, one_process) {
    run_model(1);
}

SCENARIO(budget_model, two_processes) {
    run_model(2);
}

SCENARIO(budget_model, three_processes) {
    run_model(3);
}
