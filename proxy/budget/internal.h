/* What the parts of the budget layer share. */
#ifndef KEYCAP_BUDGET_INTERNAL_H
#define KEYCAP_BUDGET_INTERNAL_H

#include "keycap/log.h"
#include "keycap/memory.h"
#include "keycap/script.h"
#include "ledger.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

/* A key that is far over is cut by this many elements at a time. */
enum { TRIM_STEP = 1000 };

/* Above this many elements a key's memory is estimated from a sample. */
enum { EXACT_MEMORY_ELEMENTS = 50000, MEMORY_SAMPLES = 64 };

struct hold;
struct guard_scripts;

struct budgets {
    struct directory *directory;
    struct ledger *ledger;
    struct watchlist *watchlist;
    _Atomic int suspensions;

    /* Overwriting a string costs no visit to the ledger until the first APPEND wants credit. */
    _Atomic bool strings_wanted;
    _Atomic int keepers_with_untracked_strings;

    pthread_mutex_t holds_lock;
    struct hold *holds;
    _Atomic uint64_t held_keys;
};

/* A rule is sure to last only until the loop's next event, unless its tenure has a user. */
struct tenure {
    struct config *config;
    size_t users;
    struct tenure *next; /* an earlier one */
};

struct bookkeeper {
    const struct policy *policy;
    struct tenure *tenure;
    bool has_reply_limits;
    size_t unremarkable_string; /* no rule refuses or reports one that is shorter */
    int64_t reloaded_at;        /* 0 once the ledger is trusted again */
    struct budgets *budgets;
    struct router *router;
    struct loop *loop;
    struct event *timer;
    bool stopping;
    struct guard_scripts *scripts;
    int64_t strings_tracked_at; /* when this thread began to track them; 0 if it has not */
    bool strings_caught_up;
    struct doubt *doubts;
    struct survey *surveys;
    int64_t survey_allowance;
    struct measure *waiting;
    size_t measures_running;
    struct task wake_task;
    struct task wake_mail; /* the same, from other threads */
    struct event *wait_timer;
};

/* The key's rule if that limits its size, or NULL. */
static inline const struct rule *size_rule_in(const struct policy *policy, struct span key) {
    const struct rule *rule = policy_match(policy, key.data, key.len);
    return rule && (rule->max_elements || rule->max_bytes || rule->max_element_bytes) ? rule : NULL;
}

static inline const struct rule *size_rule_of(const struct writer *writer, struct span key) {
    return size_rule_in(writer->keeper->policy, key);
}

static inline bool rule_enforces(const struct policy *policy, const struct rule *rule) {
    return rule->action != ACTION_OBSERVE && !policy->dry_run;
}

/* Under a split rule only a stream is refused. Any other key that comes this way must stay whole,
 * and is observed. */
static inline bool rule_stops(const struct policy *policy, const struct rule *rule,
                              enum value_type type) {
    return rule_enforces(policy, rule) && (rule->action != ACTION_SPLIT || type == TYPE_STREAM);
}

/* The limit on what type_size_command() reads. */
static inline int64_t rule_size_limit(const struct rule *rule, enum value_type type) {
    return type == TYPE_STRING ? rule->max_bytes : rule->max_elements;
}

static inline bool rule_trims(const struct rule *rule, enum value_type type) {
    return rule->action == ACTION_TRIM && (type == TYPE_LIST || type == TYPE_STREAM ||
                                           (type == TYPE_ZSET && rule->keep != KEEP_UNSET));
}

static inline int db_of(const struct caller *caller) {
    return caller->pool->identity.db;
}

/* Such a user's rights may be narrow, and a write that they forbid gets Redis's denial first. */
static inline bool is_named_user(const struct writer *writer) {
    return login_is_named(&writer->caller->pool->identity.login);
}

/* How a key passes a limit. */
struct excess {
    enum limit limit;
    int64_t size;   /* that it would have */
    int64_t before; /* NOT_READ if Redis was not asked */
};

/* admit.c. The enforcing rule of a statement that appends, pushes or adds to one key, and its
 * change; NULL for any other statement. */
const struct rule *enforced_addition(const struct writer *writer, const struct statement *statement,
                                     struct change *change);

/* ticket.c */
struct demand {
    int64_t growth;
    int64_t bytes;
    int64_t payload;
    bool scouting;
};

/* Whether a change leaves a string within its limit whatever it held before. */
bool change_is_harmless(const struct rule *rule, const struct change *change);
/* Describes the change in the ticket, and returns the most that it can add. */
struct demand ticket_describe(struct ticket *ticket, const struct rule *rule,
                              const struct change *change);
/* False if the write has to wait. */
bool ticket_claim(const struct writer *writer, struct ticket *ticket, int db, enum claim_kind kind,
                  const struct demand *demand, struct memory_hint *hint);
/* For a claim that has been settled, cancelled or put in doubt. */
static inline void ticket_end(struct ticket *ticket) {
    ticket->tenure->users--;
    ticket->rule = NULL;
}

bool strings_are_tracked(struct bookkeeper *keeper);
static inline bool is_announced_everywhere(const struct bookkeeper *keeper) {
    return atomic_load_explicit(&keeper->router->directory->announced_at, memory_order_relaxed) <=
           keeper->loop->now;
}

bool is_announced(const struct bookkeeper *keeper, struct span key);

/* What is known of a write that has been answered. */
struct findings {
    int64_t growth;
    int64_t bytes;
    int64_t bound; /* on the size after it */
    int64_t size;  /* one that the key really had */
    int64_t memory;
    int64_t trimmed;
    bool is_survey;
    bool memory_is_rough;
};

/* All that it may have added, and no readings. */
struct findings ticket_assume(const struct ticket *ticket);
void ticket_close(const struct writer *writer, struct ticket *ticket, int db,
                  const struct findings *findings);
void ticket_fail(const struct writer *writer, struct ticket *ticket, enum outcome outcome);
/* Narrows the findings by what the write's own reply says. */
void ticket_read_reply(const struct ticket *ticket, struct span reply, struct findings *findings);

/* bookkeeper.c. Keeps a claim until its write can no longer land. */
void doubt_keep(struct bookkeeper *keeper, const struct ticket *ticket);

/* tenure.c */
void tenures_sweep(struct bookkeeper *keeper);
void tenures_end(struct bookkeeper *keeper);

/* report.c */
void report_size(const struct writer *writer, const struct ticket *ticket, int db, int64_t size,
                 int64_t memory);

/* A key whose write is refused, and what was read of it. Its type is TYPE_UNKNOWN if nothing was.
 */
struct refused_key {
    const struct rule *rule;
    int db;
    struct span name;
    struct key_size size;
};

void report_refusal(const struct writer *writer, const struct refused_key *key,
                    const struct excess *excess, struct text *out);
void report_observed(const struct writer *writer, const struct rule *rule, struct span key,
                     const struct excess *excess, int64_t writes);
void report_level(const struct writer *writer, const struct ticket *ticket, enum limit limit,
                  int64_t size, enum level level);
void report_trimmed(const struct writer *writer, const struct rule *rule, struct span key,
                    int64_t elements);
void report_missing_right(const struct writer *writer, struct span key, struct span right,
                          struct text *out);
int64_t limit_of(const struct rule *rule, enum limit limit);

/* guard.c */
struct guard_scripts *guard_scripts_new(void);
void guard_scripts_free(struct guard_scripts *scripts);
bool guard_fits(const struct statement *statement, const struct change *change,
                const struct ticket *ticket);
void guard_write(const struct writer *writer, const struct statement *statement,
                 const struct change *change, const struct demand *demand,
                 const struct memory_hint *hint, struct ticket *ticket, struct text *out);
/* A guard that writes nothing, and cuts the key by one step. */
void guard_write_trim_step(struct guard_scripts *scripts, const struct ticket *ticket,
                           struct text *out);
enum settlement guard_settle(const struct writer *writer, struct ticket *ticket,
                             struct slice *reply, struct text *out);

/* trim.c. Named for the end that goes. */
enum trim_end {
    TRIM_NONE,
    TRIM_LIST_TAIL,
    TRIM_LIST_HEAD,
    TRIM_LOWEST,
    TRIM_HIGHEST,
    TRIM_OLDEST,
    TRIMS
};

enum trim_end trim_for(const struct rule *rule, enum value_type type, unsigned change_flags);
void trim_write(struct text *out, enum trim_end end, struct span key, int64_t keep);
/* The same as arguments of a Lua call, in terms of `key` and `keep`. */
void trim_write_lua(struct text *out, enum trim_end end);

/* survey.c. Measures the ticket's key after `delay`, on nobody's time. With TRIM_AGAIN it cuts the
 * key by another step instead. */
enum { TRIM_AGAIN = -2 };
void survey_schedule(const struct writer *writer, const struct ticket *ticket, int db,
                     int64_t delay, bool matters);
void surveys_cancel(struct bookkeeper *keeper);

/* holds.c. Transactions that keep losing a key to other writers take turns at it. */
struct hold {
    uint64_t keys; /* a filter; 0 while the hold is not queued */
    struct bookkeeper *keeper;
    _Atomic bool granted;
    struct hold *prev, *next;
};

uint64_t hold_bit(const struct budgets *budgets, int db, struct span key);
void hold_request(struct bookkeeper *keeper, struct hold *hold, uint64_t keys);
void hold_release(struct hold *hold);

/* measure.c. Lets the measured writes that are waiting try again. */
void measures_wake(struct bookkeeper *keeper);

#endif
