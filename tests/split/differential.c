/* Random pipelines and transactions go through two keycap processes with tiny budgets, and to plain
 * Redis. KEYCAP_TEST_SEED tries others, and KEYCAP_TEST_LENGTH makes each run so many times longer.
 */
#include "split/generator.h"
#include "split/twin.h"

enum { PIPELINES_BETWEEN_CHECKS = 5, MANY_PIECES = 300, LONGEST_TIDE = 2000, SLACK_BYTES = 256 };

/* Pieces then have the encodings of big keys, and the oracle's keys those of small ones. */
#define NOTHING_COMPACT                                                                            \
    "hash-max-ziplist-entries 0\nzset-max-ziplist-entries 0\nset-max-intset-entries 0\n"

struct plan {
    uint64_t seed;
    struct split_rule rule;
    struct workload workload;
    int pipelines;
    bool on_cluster;
    bool second_has_no_rules;
    const char *server_config; /* Or NULL. */
};

struct run {
    struct plan plan;
    struct twin *twin;
    struct generator *generator;
    int checks;
    int checks_with_pieces;
};

static int from_environment(const char *name, int otherwise) {
    const char *value = getenv(name);
    return value ? (int)strtol(value, NULL, 10) : otherwise;
}

/* Only then can a key be over its budget before keycap first meets it. */
static bool adopts_keys(const struct plan *plan) {
    return plan->second_has_no_rules || plan->workload.outside_keys;
}

static struct run begin(struct plan plan) {
    int seed = from_environment("KEYCAP_TEST_SEED", 0);
    const char *config = text(PROMPT_SERVER "%s", plan.server_config ? plan.server_config : "");
    struct split_rig rig = plan.on_cluster
                               ? split_rig_on_cluster(cluster_start(config), plan.rule, "")
                               : split_rig_on_server(server_start(config), plan.rule, "");
    struct twin *twin = twin_beside(rig, plan.second_has_no_rules ? proxy_start(rig.redis->port, "")
                                                                  : split_rig_add_proxy(&rig, ""));
    twin->title = text("KEYCAP_TEST_SEED=%d", seed);
    /* A compressed piece is stored anew before a transaction writes inside it. */
    twin->forgives_conflicts = adopts_keys(&plan) || plan.rule.compress;
    struct generator *generator = generator_new(plan.workload, plan.seed + 1000 * (uint64_t)seed,
                                                twin->oracle, plan.on_cluster);
    return (struct run){.plan = plan, .twin = twin, .generator = generator};
}

static long long extra_keys(const struct run *run) {
    return split_stored_keys(&run->twin->rig) - call(run->twin->oracle->admin, "DBSIZE")->integer;
}

static void check_budget(const struct run *run) {
    const struct split_rig *rig = &run->twin->rig;
    int write_bytes = SLACK_BYTES + run->plan.workload.longest_value;
    long long deadline = now_ms() + (adopts_keys(&run->plan) ? PATIENCE_MS : 0);
    /* A process with no rules lets an ordinary key grow. */
    const char *pattern = run->plan.second_has_no_rules ? "k:*" PIECE_MARK "*" : "k:*";
    for (const char *excess; (excess = split_over_budget_among(rig, pattern, write_bytes));
         sleep_ms(10))
        if (now_ms() >= deadline)
            twin_fail(run->twin, NULL, excess);
}

static bool holds_its_type(const struct run *run, const struct random_key *key) {
    static const char *const names[] = {"string", "list", "set", "hash", "zset", "zset", "zset"};
    const char *type = call(run->twin->oracle->admin, "TYPE %s", key->name)->text;
    return !strcmp(type, names[strchr(KEY_TYPES, key->type) - KEY_TYPES]);
}

static void check_keys(struct run *run) {
    struct generator *generator = run->generator;
    for (int i = 0; i < generator->key_count; i++) {
        const struct random_key *key = &generator->keys[i];
        agree_on_key(run->twin, key->name);
        /* Or most commands would end as WRONGTYPE. */
        if (!holds_its_type(run, key) && !rng_one_in(&generator->rng, 4))
            agree(run->twin, "DEL %s", key->name);
    }
    run->checks++;
    run->checks_with_pieces += extra_keys(run) > 1;
}

static void run_pipeline(struct run *run) {
    run->twin->lane = rng_below(&run->generator->rng, LANES);
    agree(run->twin, "%s", generate_pipeline(run->generator));
    check_budget(run);
}

static void run_pipelines(struct run *run, int count) {
    for (int i = 1; i <= count; i++) {
        run_pipeline(run);
        if (i % PIPELINES_BETWEEN_CHECKS == 0)
            check_keys(run);
    }
}

static void finish(struct run *run) {
    struct twin *twin = run->twin;
    check_keys(run);
    cr_assert_lt(twin->errors, twin->replies / 3, "the commands mostly fail, and so show little");

    for (int i = 0; i < run->generator->key_count; i++) {
        twin->lane = i % LANES;
        agree(twin, i % 3 == 1 ? "PEXPIRE %s 20" : "DEL %s", run->generator->keys[i].name);
    }
    EXPECT_NOTHING_LEFT(&twin->rig);
}

static void run_plan(struct plan plan) {
    struct run run = begin(plan);
    run_pipelines(&run, plan.pipelines * from_environment("KEYCAP_TEST_LENGTH", 1));
    finish(&run);
    cr_assert(split_control_run() || run.checks_with_pieces > run.checks / 2,
              "keys were split at only %d of %d checks", run.checks_with_pieces, run.checks);
}

/* The size of a key, in full pieces. */
static long long extreme_size(const struct run *run, bool largest) {
    static const char *const commands[] = {"STRLEN", "LLEN",  "SCARD", "HLEN",
                                           "ZCARD",  "ZCARD", "ZCARD"};
    long long found = -1;
    for (int i = 0; i < run->generator->key_count; i++) {
        const struct random_key *key = &run->generator->keys[i];
        const char *command = commands[strchr(KEY_TYPES, key->type) - KEY_TYPES];
        long long size = call(run->twin->oracle->admin, "%s %s", command, key->name)->integer;
        int budget = key->type == 's' ? run->plan.rule.bytes : run->plan.rule.elements;
        REQUIRE(budget > 0, "the rule does not limit %s", key->name);
        size /= budget;
        if (found < 0 || (size > found) == largest)
            found = size;
    }
    return found;
}

static void run_tide(struct run *run, enum tide tide) {
    run->generator->tide = tide;
    for (int i = 0; tide == RISING ? extreme_size(run, false) < MANY_PIECES
                                   : extreme_size(run, true) > MANY_PIECES / 30;
         i++) {
        REQUIRE(i < LONGEST_TIDE, "the keys never reach their size");
        run_pipeline(run);
    }
    check_keys(run);
    run->generator->tide = SLACK;
}

/* Grows every key to several hundred pieces, and shrinks it: bit by bit, and then anyhow. */
static void run_tides(struct plan plan) {
    struct run run = begin(plan);
    for (int i = from_environment("KEYCAP_TEST_LENGTH", 1); i > 0; i--) {
        run_tide(&run, RISING);
        cr_assert(split_control_run() || extra_keys(&run) >= MANY_PIECES);
        if (!strchr(plan.workload.subjects, 's')) {
            run_tide(&run, FALLING);
            run_tide(&run, RISING);
        }
        run_pipelines(&run, plan.pipelines);
        for (int key = 0; key < run.generator->key_count; key++)
            if (!holds_its_type(&run, &run.generator->keys[key]))
                agree(run.twin, "DEL %s", run.generator->keys[key].name);
    }

    finish(&run);
}

static struct workload small_keys(const char *subjects, int keys_of_a_type, int longest_value) {
    return (struct workload){subjects, keys_of_a_type, .members = 32,
                             .longest_value = longest_value, .longest_batch = 10};
}

static struct workload large_keys(const char *subjects, int longest_value) {
    return (struct workload){subjects, 1, .members = 1100, .longest_value = longest_value,
                             .longest_batch = 60};
}

#define ALL_TYPES KEY_TYPES "?"

SCENARIO(split_differential, strings) {
    run_plan((struct plan){1, {.bytes = 8}, small_keys("s?", 3, 60), .pipelines = 60});
}

SCENARIO(split_differential, compressed_strings) {
    run_plan((struct plan){
        2, {.bytes = 200, .compress = true}, small_keys("s?", 3, 2000), .pipelines = 60});
}

SCENARIO(split_differential, lists) {
    run_plan((struct plan){3, {.elements = 3}, small_keys("l?", 3, 100), .pipelines = 60});
}

SCENARIO(split_differential, sets) {
    run_plan((struct plan){4, {.elements = 4}, small_keys("e?", 3, 100), .pipelines = 70});
}

SCENARIO(split_differential, hashes) {
    run_plan((struct plan){5, {.elements = 2}, small_keys("h?", 2, 100), .pipelines = 40});
}

SCENARIO(split_differential, sorted_sets) {
    run_plan((struct plan){6, {.elements = 3}, small_keys("zxg?", 2, 100), .pipelines = 100});
}

SCENARIO(split_differential, commands_newer_than_redis_7_0) {
    run_plan((struct plan){
        7, {.elements = 3, .bytes = 1000}, small_keys("shz7", 1, 3000), .pipelines = 40});
}

SCENARIO(split_differential, one_element_a_piece) {
    run_plan((struct plan){
        8, {.elements = 1, .bytes = 1}, small_keys(ALL_TYPES, 2, 20), .pipelines = 30});
}

SCENARIO(split_differential, byte_budgets) {
    run_plan((struct plan){9,
                           {.bytes = 700},
                           small_keys(ALL_TYPES, 2, 400),
                           .pipelines = 40,
                           .server_config = NOTHING_COMPACT});
}

SCENARIO(split_differential, values_larger_than_a_piece) {
    run_plan((struct plan){10,
                           {.elements = 8, .bytes = 4096, .compress = true},
                           small_keys(ALL_TYPES, 1, 40000),
                           .pipelines = 20});
}

SCENARIO(split_differential, keys_outside_the_prefix) {
    struct plan plan = {
        11, {.elements = 5, .bytes = 2000}, small_keys(ALL_TYPES, 2, 3000), .pipelines = 40};
    plan.workload.outside_keys = true;
    run_plan(plan);
}

SCENARIO(split_differential, a_process_with_no_rules) {
    run_plan((struct plan){12,
                           {.elements = 4, .bytes = 600},
                           small_keys(ALL_TYPES, 2, 900),
                           .pipelines = 40,
                           .second_has_no_rules = true});
}

SCENARIO(split_differential, cluster) {
    run_plan((struct plan){13,
                           {.elements = 3, .bytes = 500, .compress = true},
                           small_keys(ALL_TYPES, 2, 900),
                           .pipelines = 60,
                           .on_cluster = true});
}

SCENARIO(split_differential, cluster_with_outside_keys_and_a_process_with_no_rules) {
    struct plan plan = {14,
                        {.elements = 6, .bytes = 900},
                        small_keys(ALL_TYPES, 2, 1500),
                        .pipelines = 30,
                        .on_cluster = true,
                        .second_has_no_rules = true};
    plan.workload.outside_keys = true;
    run_plan(plan);
}

SCENARIO(split_differential, a_string_of_many_pieces) {
    run_tides((struct plan){15, {.bytes = 16}, large_keys("s", 2500), .pipelines = 10});
}

SCENARIO(split_differential, a_list_of_many_pieces) {
    run_tides((struct plan){16, {.elements = 2}, large_keys("l", 30), .pipelines = 5});
}

SCENARIO(split_differential, a_set_of_many_pieces) {
    run_tides((struct plan){17, {.elements = 3}, large_keys("e", 30), .pipelines = 5});
}

SCENARIO(split_differential, a_hash_of_many_pieces) {
    run_tides((struct plan){18, {.elements = 3}, large_keys("h", 30), .pipelines = 5});
}

SCENARIO(split_differential, sorted_sets_of_many_pieces) {
    run_tides((struct plan){19, {.elements = 2}, large_keys("zx", 30), .pipelines = 5});
}
