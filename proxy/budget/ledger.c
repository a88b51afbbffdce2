#include "ledger.h"

#include "keycap/memory.h"

#include <sched.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    BUCKETS = 16384,
    WAYS = 4,
    SPINS = 64,
    READING_LIFETIME_MS = 900,
    GUARDED_SPELL_MS = 100,
    SURVEY_GAP_MS = 400,
    SURVEY_LATER_MS = 750, /* in time to renew a reading */
    BUSY_GROWTH = 64,
    /* MEMORY USAGE takes longer the more elements a key has. */
    CHEAP_TO_MEASURE = 256,
    CHEAP_MEASUREMENTS = 8,
    DOUBLING_BYTES = 20, /* for each element, at most */
    VALKEY_BUCKET = 7,
};

struct ledger_entry {
    int64_t size;    /* leaves out what is pending */
    int64_t pending; /* the growth of all unsettled claims */
    uint64_t grown;  /* the growth of all settled ones */
    int64_t unread;  /* growth on credit that no reading has confirmed */
    int64_t read_at;
    int64_t guarded_until;

    int64_t memory;
    int64_t memory_size;
    int64_t pending_bytes;
    uint64_t grown_bytes;
    uint64_t measured_bytes; /* the part of `grown_bytes` that `memory` includes */
    int64_t measured_at;

    int64_t survey_at;
    uint32_t epoch;
    uint32_t claims;
    uint32_t credits;
    uint32_t measuring;
    uint32_t unjudged;
    uint8_t levels[2];
    bool sole;
};

struct ledger_bucket {
    _Atomic bool locked;
    uint32_t untracked; /* claims without an entry; while there are any, nobody gets credit */
    uint64_t hashes[WAYS];
    struct ledger_entry entries[WAYS];
};

struct ledger {
    uint64_t seed;
    struct ledger_bucket buckets[BUCKETS];
};

/* A bucket is held for some nanoseconds. A mutex would double the locked instructions of a write,
 * and a plain spin lock would burn a time slice whenever its holder is preempted. */
static inline void lock(struct ledger_bucket *bucket) {
    for (unsigned tries = 1; atomic_exchange_explicit(&bucket->locked, true, memory_order_acquire);
         tries++) {
        if (tries % SPINS == 0)
            sched_yield();
    }
}

static inline void unlock(struct ledger_bucket *bucket) {
    atomic_store_explicit(&bucket->locked, false, memory_order_release);
}

struct ledger *ledger_new(void) {
    struct ledger *ledger = mem_zalloc_huge(sizeof *ledger);
    arc4random_buf(&ledger->seed, sizeof ledger->seed);
    return ledger;
}

void ledger_free(struct ledger *ledger) {
    free(ledger);
}

size_t ledger_size(void) {
    return sizeof(struct ledger);
}

uint64_t ledger_hash(const struct ledger *ledger, int db, struct span key) {
    const uint64_t odd = 0x9e3779b97f4a7c15;
    return XXH3_64bits_withSeed(key.data, key.len, ledger->seed + (uint64_t)db * odd) | 1;
}

void ledger_prefetch(const struct claim *claim) {
    __builtin_prefetch(claim->bucket, 1);
    if (claim->entry) {
        __builtin_prefetch(&claim->entry->size, 1);
        __builtin_prefetch(&claim->entry->pending_bytes, 1);
        __builtin_prefetch(&claim->entry->sole, 1);
    }
}

static void forget_readings(struct ledger_entry *entry, uint32_t epoch) {
    entry->epoch = epoch;
    entry->size = UNBOUNDED;
    entry->memory = NOT_READ;
}

static struct ledger_entry *replace_stalest(struct ledger_bucket *bucket, uint64_t hash,
                                            uint32_t epoch) {
    struct ledger_entry *stalest = NULL;
    for (struct ledger_entry *entry = bucket->entries; entry < bucket->entries + WAYS; entry++) {
        if (entry->claims == 0 && (!stalest || max_i64(entry->read_at, entry->survey_at) <
                                                   max_i64(stalest->read_at, stalest->survey_at)))
            stalest = entry;
    }
    if (stalest) {
        bucket->hashes[stalest - bucket->entries] = hash;
        *stalest = (struct ledger_entry){0};
        forget_readings(stalest, epoch);
    }
    return stalest;
}

static struct ledger_bucket *bucket_of(struct ledger *ledger, uint64_t hash) {
    return &ledger->buckets[(hash >> 32) % BUCKETS];
}

static struct ledger_entry *find_entry(struct ledger_bucket *bucket, uint64_t hash) {
    for (size_t i = 0; i < WAYS; i++) {
        if (bucket->hashes[i] == hash)
            return &bucket->entries[i];
    }
    return NULL;
}

static bool has_fresh_memory(const struct ledger_entry *entry, int64_t now) {
    return entry->memory != NOT_READ && now - entry->measured_at < READING_LIFETIME_MS;
}

static bool doubles_between(int64_t capacity, int64_t least, int64_t most) {
    while (capacity < least)
        capacity *= 2;
    return capacity <= most;
}

/* A table that doubles can use up the whole tolerance in one write, so the next must be measured.
 * Redis doubles one at a power of two, and Valkey at seven times that. */
static bool may_have_leapt(const struct ledger_entry *entry, const struct claim_terms *terms,
                           int64_t growth, int64_t wanted) {
    int64_t most = entry->size + entry->pending + growth;
    /* Other processes write unseen: allow for a tenth of the budget. */
    if (terms->processes > 1 && entry->memory > 0)
        most += terms->memory_limit / 10 / (entry->memory / (entry->memory_size + 1) + 1);
    return terms->has_table &&
           entry->memory + wanted + most * DOUBLING_BYTES > terms->memory_limit &&
           (doubles_between(1, entry->memory_size, most) ||
            doubles_between(VALKEY_BUCKET, entry->memory_size, most));
}

/* All processes together may write a twentieth of the budget between measurements. A lone one may
 * use a quarter of the headroom, which leaves room for a change of encoding. */
static bool memory_is_covered(const struct ledger_entry *entry, const struct claim_terms *terms,
                              const struct claim *claim) {
    int64_t headroom = terms->memory_limit - entry->memory;
    if (!has_fresh_memory(entry, terms->now) || terms->payload > headroom)
        return false;
    int64_t unmeasured = (int64_t)(entry->grown_bytes - entry->measured_bytes);
    int64_t wanted = unmeasured + entry->pending_bytes + claim->bytes;
    if (may_have_leapt(entry, terms, claim->growth, wanted))
        return false;
    if (terms->processes == 1 && wanted <= headroom / 4)
        return true;
    return wanted < UNBOUNDED && wanted * 20 * terms->processes <= terms->memory_limit;
}

static bool may_credit(const struct ledger_bucket *bucket, const struct ledger_entry *entry,
                       const struct claim_terms *terms, int64_t growth) {
    if (terms->size_limit == 0)
        return true;
    return terms->now - entry->read_at < READING_LIFETIME_MS &&
           terms->now >= entry->guarded_until && bucket->untracked == 0 &&
           (terms->processes == 1 || entry->unread + growth <= terms->slack);
}

static bool decide(struct ledger_bucket *bucket, struct ledger_entry *entry,
                   const struct claim_terms *terms, struct claim *claim, struct memory_hint *hint) {
    claim->was_unread =
        entry->size >= UNBOUNDED || terms->now - entry->read_at >= READING_LIFETIME_MS;
    if (claim->kind == CLAIM_FREE)
        return !terms->scouting || (claim->was_unread && entry->claims == 0);
    if (entry->sole)
        return false;
    int64_t bound = entry->size + entry->pending + claim->growth;
    bool fits = terms->size_limit == 0 ? claim->growth < UNBOUNDED
                                       : bound <= terms->size_limit && bound < UNBOUNDED;
    bool covered = terms->memory_limit == 0 || memory_is_covered(entry, terms, claim);
    if (claim->kind == CLAIM_CREDIT) {
        if (fits && covered && may_credit(bucket, entry, terms, claim->growth))
            return true;
        claim->kind = CLAIM_CHECKED;
    }
    /* A write on credit could land after this one has been checked without it. */
    if (!fits && entry->credits > 0) {
        entry->guarded_until = terms->now + GUARDED_SPELL_MS;
        return false;
    }
    claim->measures_memory = !covered;
    if (covered)
        return true;
    if (has_fresh_memory(entry, terms->now) &&
        entry->memory + terms->payload > terms->memory_limit) {
        *hint = (struct memory_hint){entry->memory, entry->memory_size};
        return true;
    }
    /* On a key with no room for elements, only a write that turns out to grow need be measured. */
    if (!fits && terms->size_limit > 0 && entry->size < UNBOUNDED &&
        entry->size + claim->growth > terms->size_limit && !terms->trims) {
        *hint = (struct memory_hint){0, 0};
        return true;
    }
    uint32_t most = entry->memory_size > CHEAP_TO_MEASURE ? 1 : CHEAP_MEASUREMENTS;
    return !terms->may_wait_for_memory || entry->measuring < most;
}

static void reserve(struct ledger_entry *entry, struct claim *claim) {
    claim->growth_mark = entry->grown;
    claim->bytes_mark = entry->grown_bytes;
    entry->pending += claim->growth;
    entry->pending_bytes += claim->bytes;
    entry->claims++;
    entry->measuring += claim->measures_memory;
    entry->sole |= claim->kind == CLAIM_SOLE;
    if (claim->kind == CLAIM_CREDIT) {
        entry->credits++;
        entry->unread += claim->growth;
    }
}

bool ledger_claim(struct ledger *ledger, uint64_t hash, const struct claim_terms *terms,
                  struct claim *claim, struct memory_hint *hint) {
    struct ledger_bucket *bucket = bucket_of(ledger, hash);
    bool granted = claim->kind != CLAIM_SOLE && !terms->scouting;
    claim->bucket = bucket;
    claim->measures_memory = false;
    hint->memory = NOT_READ;

    lock(bucket);
    struct ledger_entry *entry = find_entry(bucket, hash);
    if (!entry && !terms->passing)
        entry = replace_stalest(bucket, hash, claim->epoch);
    claim->entry = entry;
    if (entry) {
        if (entry->epoch != claim->epoch)
            forget_readings(entry, claim->epoch);
        granted = decide(bucket, entry, terms, claim, hint);
        if (granted)
            reserve(entry, claim);
    } else if (granted) {
        claim->kind = claim->kind == CLAIM_FREE ? CLAIM_FREE : CLAIM_CHECKED;
        claim->measures_memory = terms->memory_limit > 0;
        claim->growth_mark = hash;
        bucket->untracked++;
    }
    unlock(bucket);
    return granted;
}

struct memory_hint ledger_memory(struct ledger *ledger, uint64_t hash, int64_t now,
                                 uint32_t epoch) {
    struct ledger_bucket *bucket = bucket_of(ledger, hash);
    struct memory_hint known = {NOT_READ, 0};
    lock(bucket);
    const struct ledger_entry *entry = find_entry(bucket, hash);
    if (entry && entry->epoch == epoch && has_fresh_memory(entry, now))
        known = (struct memory_hint){entry->memory, entry->memory_size};
    unlock(bucket);
    return known;
}

bool ledger_is_quiet(const struct claim *claim) {
    lock(claim->bucket);
    bool quiet = claim->entry->claims == 1 && claim->bucket->untracked == 0;
    unlock(claim->bucket);
    return quiet;
}

/* Writes that were settled since the reading was asked for may have run before it or after. */
static void take_readings(struct ledger_entry *entry, const struct claim *claim,
                          const struct claim_result *result, int64_t grown_since) {
    if (result->size != NOT_READ) {
        int64_t bound = min_i64(result->size + grown_since, UNBOUNDED);
        if (bound < entry->size || result->size > entry->size)
            entry->size = bound;
        entry->unread = min_i64(entry->unread, grown_since + entry->pending);
        entry->read_at = result->now;
    }
    if (result->memory != NOT_READ) {
        entry->memory = result->memory;
        entry->memory_size = result->size - result->growth;
        entry->measured_bytes = claim->bytes_mark;
        entry->measured_at = result->now;
    }
}

static void gather_news(struct ledger_entry *entry, const struct claim_result *result,
                        struct claim_news *news) {
    for (size_t i = 0; i < 2; i++) {
        if (result->levels[i] == LEVEL_UNKNOWN)
            continue;
        news->level_rose[i] = result->levels[i] > max_i64(entry->levels[i], LEVEL_FINE);
        entry->levels[i] = (uint8_t)result->levels[i];
    }
    entry->unjudged += result->unjudged;
    if (result->is_survey) {
        news->unjudged = entry->unjudged;
        entry->unjudged = 0;
    }
    if (result->survey == SURVEY_NONE || entry->survey_at > result->now)
        return;
    entry->survey_at = result->survey == SURVEY_SOON
                           ? max_i64(entry->survey_at + SURVEY_GAP_MS, result->now)
                           : result->now + SURVEY_LATER_MS;
    news->survey_delay = entry->survey_at - result->now;
    news->is_busy = entry->grown % UNBOUNDED >= BUSY_GROWTH || entry->levels[0] > LEVEL_FINE;
}

static void settle_entry(struct ledger_entry *entry, const struct claim *claim,
                         const struct claim_result *result) {
    int64_t grown_since = (int64_t)(entry->grown - claim->growth_mark);
    entry->pending -= claim->growth;
    entry->pending_bytes -= claim->bytes;
    entry->claims--;
    entry->measuring -= claim->measures_memory;
    entry->credits -= claim->kind == CLAIM_CREDIT;
    entry->sole &= claim->kind != CLAIM_SOLE;
    entry->grown += (uint64_t)result->growth;
    entry->grown_bytes += (uint64_t)result->bytes;
    entry->size = min_i64(entry->size + result->growth, UNBOUNDED);
    if (result->bytes >= UNBOUNDED)
        entry->memory = NOT_READ;
    if (claim->epoch == entry->epoch)
        take_readings(entry, claim, result, min_i64(grown_since, UNBOUNDED));
}

struct claim_news ledger_settle(const struct claim *claim, const struct claim_result *result) {
    struct ledger_bucket *bucket = claim->bucket;
    struct claim_news news = {.survey_delay = NOT_READ};
    lock(bucket);
    if (claim->entry) {
        settle_entry(claim->entry, claim, result);
        gather_news(claim->entry, result, &news);
    } else {
        /* The key may have got an entry, and a reading, while this write was on its way. */
        struct ledger_entry *entry = find_entry(bucket, claim->growth_mark);
        if (entry) {
            entry->grown += (uint64_t)result->growth;
            entry->size = min_i64(entry->size + result->growth, UNBOUNDED);
        }
        bucket->untracked--;
    }
    unlock(bucket);
    return news;
}

void ledger_cancel(const struct claim *claim) {
    ledger_settle(claim, &(struct claim_result){.size = NOT_READ, .memory = NOT_READ});
}
