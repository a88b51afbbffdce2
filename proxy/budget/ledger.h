/* A fixed table of upper bounds on key sizes, shared by the threads. A bound is the last reading,
 * plus all that was admitted since that reading was asked for. */
#ifndef KEYCAP_BUDGET_LEDGER_H
#define KEYCAP_BUDGET_LEDGER_H

#include "keycap/budget.h"

/* Larger than any key, and small enough that sums of it do not overflow. */
#define UNBOUNDED ((int64_t)1 << 36)

enum { NOT_READ = -1 };

struct ledger;

struct ledger *ledger_new(void);
void ledger_free(struct ledger *ledger);
size_t ledger_size(void);
uint64_t ledger_hash(const struct ledger *ledger, int db, struct span key);

struct claim_terms {
    int64_t now;
    int64_t size_limit;   /* 0 for none */
    int64_t memory_limit; /* likewise */
    int64_t payload;
    int64_t slack; /* the credit that may be out while the process is not alone */
    int processes; /* 1 only under a lease */
    bool may_wait_for_memory;
    bool trims;
    bool has_table; /* the key is a hash table, which doubles as it grows */
    bool scouting;  /* it is wanted only if the key is unread and idle */
    bool passing;   /* a key without an entry gets none */
};

/* What the ledger knows that spares Redis a measurement. */
struct memory_hint {
    int64_t memory; /* NOT_READ unless a write that does not grow the key needs no measuring */
    int64_t size;   /* at that reading */
};

/* `claim` brings its growth, bytes, epoch and the kind that it hopes for, and may get a lesser kind
 * than credit. False if it has to wait. */
bool ledger_claim(struct ledger *ledger, uint64_t hash, const struct claim_terms *terms,
                  struct claim *claim, struct memory_hint *hint);
/* Whether a sole claim is now the only one on its key. */
bool ledger_is_quiet(const struct claim *claim);

/* The fresh reading of a key's memory, if there is one. */
struct memory_hint ledger_memory(struct ledger *ledger, uint64_t hash, int64_t now, uint32_t epoch);

enum level { LEVEL_UNKNOWN, LEVEL_FINE, LEVEL_NEAR, LEVEL_OVER };
enum survey_need { SURVEY_NONE, SURVEY_LATER, SURVEY_SOON };

struct claim_result {
    int64_t now;
    int64_t growth; /* at most */
    int64_t bytes;
    int64_t size;         /* at most, after the write; or NOT_READ */
    int64_t memory;       /* before the write; or NOT_READ */
    enum level levels[2]; /* of the size and of the memory */
    enum survey_need survey;
    bool unjudged; /* an observed write whose size only a survey will tell */
    bool is_survey;
};

/* What settling a claim brought to light. */
struct claim_news {
    bool level_rose[2];
    bool is_busy;         /* the key has grown by more than a few elements */
    int64_t survey_delay; /* NOT_READ if no new survey is needed */
    int64_t unjudged;     /* writes since the last survey */
};

struct claim_news ledger_settle(const struct claim *claim, const struct claim_result *result);
/* For a write that did not run. */
void ledger_cancel(const struct claim *claim);

#endif
