/* The ledger against a model of Redis, in which writes run in any order and are answered in any
 * other. A write on credit runs unchecked, so only the ledger keeps it within the limit. */
#include <criterion/criterion.h>

#include "budget/ledger.h"
#include "support/random.h"

/* The keys share one bucket, which has fewer entries than that. */
enum { KEYS = 6, WRITES = 12, MOST_PROCESSES = 3, SEEDS = 150, STEPS = 4000 };

enum stage { UNUSED, SENT, MEASURED, RAN };

struct write {
    enum stage stage;
    int key;
    int64_t size_seen; /* by a sole claim, some time before it writes */
    struct claim claim;
    struct claim_result result;
};

struct world {
    struct rng rng;
    unsigned seed;
    struct ledger *ledgers[MOST_PROCESSES];
    struct claim_terms terms;
    uint32_t epoch;
    int keys;
    int64_t sizes[KEYS];
    struct write writes[WRITES];
    int credits;
};

static uint64_t hash_of(unsigned seed, int key) {
    return (uint64_t)seed << 32 | (uint64_t)(2 * key + 1);
}

static void send_write(struct world *world, struct write *write) {
    struct rng *rng = &world->rng;
    struct claim_terms terms = world->terms;
    struct memory_hint hint;
    write->key = rng_one_in(rng, 2) ? 0 : rng_below(rng, world->keys);
    write->claim = (struct claim){
        .growth = rng_between(rng, 1, 4), .epoch = world->epoch, .kind = CLAIM_CREDIT};
    if (rng_one_in(rng, 8)) {
        bool sole = terms.processes == 1 && rng_one_in(rng, 4);
        write->claim.kind = sole ? CLAIM_SOLE : CLAIM_CHECKED;
        terms.passing = !sole && rng_one_in(rng, 2);
    }
    if (ledger_claim(world->ledgers[rng_below(rng, terms.processes)],
                     hash_of(world->seed, write->key), &terms, &write->claim, &hint))
        write->stage = SENT;
}

/* Some writes add less than they might, some replies do not tell the size, and some are lost. */
static void run_write(struct world *world, struct write *write) {
    struct rng *rng = &world->rng;
    int64_t *size = &world->sizes[write->key];
    int64_t limit = world->terms.size_limit;
    int64_t growth = write->claim.growth - (rng_one_in(rng, 5) ? 1 : 0);
    int64_t seen = write->claim.kind == CLAIM_SOLE ? write->size_seen : *size;
    if (write->claim.kind != CLAIM_CREDIT && seen + growth > limit)
        growth = 0;
    world->credits += write->claim.kind == CLAIM_CREDIT;
    *size += growth;
    if (growth > 0 && *size > limit + world->terms.slack * world->terms.processes)
        cr_assert_fail("seed %u: a claim of kind %d took a key to %lld of %lld", world->seed,
                       write->claim.kind, (long long)*size, (long long)limit);
    bool lost = rng_one_in(rng, 20);
    write->result = (struct claim_result){.growth = lost ? write->claim.growth : growth,
                                          .size = lost || rng_one_in(rng, 3) ? NOT_READ : *size,
                                          .memory = NOT_READ};
    write->stage = RAN;
}

static void advance(struct world *world, struct write *write) {
    if (write->stage == UNUSED) {
        send_write(world, write);
    } else if (write->stage == RAN) {
        write->result.now = world->terms.now;
        ledger_settle(&write->claim, &write->result);
        write->stage = UNUSED;
    } else if (rng_one_in(&world->rng, 30)) {
        ledger_cancel(&write->claim);
        write->stage = UNUSED;
    } else if (write->claim.kind != CLAIM_SOLE || write->stage == MEASURED) {
        run_write(world, write);
    } else if (ledger_is_quiet(&write->claim)) {
        write->size_seen = world->sizes[write->key];
        write->stage = MEASURED;
    }
}

/* As in a failover, every size changes. Replies from before it may still be on their way. */
static void start_epoch(struct world *world) {
    for (int i = 0; i < WRITES; i++) {
        struct write *write = &world->writes[i];
        if (write->stage == MEASURED || (write->stage == SENT && write->claim.kind != CLAIM_SOLE))
            run_write(world, write);
    }
    world->epoch++;
    for (int key = 0; key < KEYS; key++)
        world->sizes[key] = rng_below(&world->rng, (int)world->terms.size_limit + 5);
}

static void run_world(struct world *world) {
    struct rng *rng = &world->rng;
    start_epoch(world);
    for (int step = 0; step < STEPS; step++) {
        /* The later places are visited rarely, so that their writes are overtaken by many. */
        advance(world, &world->writes[rng_below(rng, rng_between(rng, 1, WRITES))]);
        world->terms.now += rng_one_in(rng, 300) ? 1000 : rng_below(rng, 6);
        if (rng_one_in(rng, 40))
            world->sizes[rng_below(rng, world->keys)] /= 4;
        if (rng_one_in(rng, 200))
            start_epoch(world);
    }
}

/* Returns the writes that ran on credit. Each seed has a bucket of its own. */
static int run_worlds(int processes, int64_t slack) {
    struct ledger *ledgers[MOST_PROCESSES] = {0};
    int credits = 0;
    for (int i = 0; i < processes; i++)
        ledgers[i] = ledger_new();
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        struct world world = {
            .rng = {seed},
            .seed = seed,
            .keys = 1 + (int)seed % KEYS,
            .terms = {.size_limit = 10 + seed % 53, .slack = slack, .processes = processes}};
        memcpy(world.ledgers, ledgers, sizeof ledgers);
        run_world(&world);
        credits += world.credits;
    }
    for (int i = 0; i < processes; i++)
        ledger_free(ledgers[i]);
    return credits;
}

Test(ledger, credit_never_takes_a_key_past_its_limit) {
    cr_expect_gt(run_worlds(1, 0), SEEDS * 20);
}

Test(ledger, several_processes_get_no_credit_without_slack) {
    cr_expect_eq(run_worlds(2, 0), 0);
}

Test(ledger, each_process_overshoots_by_its_slack_at_most) {
    cr_expect_gt(run_worlds(2, 4), SEEDS * 20);
    cr_expect_gt(run_worlds(3, 3), SEEDS * 20);
}

static bool gets_credit(struct ledger *ledger, int64_t now, struct claim *claim) {
    struct claim_terms terms = {.now = now, .size_limit = 100, .processes = 1};
    struct memory_hint hint;
    *claim = (struct claim){.growth = 1, .kind = CLAIM_CREDIT};
    return ledger_claim(ledger, hash_of(0, 0), &terms, claim, &hint) && claim->kind == CLAIM_CREDIT;
}

static struct ledger *ledger_that_read(int64_t size, int64_t now) {
    struct ledger *ledger = ledger_new();
    struct claim claim;
    cr_assert_not(gets_credit(ledger, now, &claim), "credit for an unknown key");
    ledger_settle(&claim, &(struct claim_result){.now = now, .size = size, .memory = NOT_READ});
    return ledger;
}

Test(ledger, credit_reaches_the_limit_exactly) {
    struct ledger *ledger = ledger_that_read(60, 5000);
    struct claim claim;
    int credits = 0;
    while (credits < 100 && gets_credit(ledger, 5000, &claim))
        credits++;
    cr_expect_eq(credits, 40);
    ledger_free(ledger);
}

Test(ledger, a_reading_gives_credit_for_less_than_a_second) {
    struct ledger *ledger = ledger_that_read(0, 5000);
    struct claim claim;
    cr_expect(gets_credit(ledger, 5500, &claim));
    cr_expect_not(gets_credit(ledger, 6000, &claim));
    ledger_free(ledger);
}
