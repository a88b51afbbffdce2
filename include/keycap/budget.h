/* Keeps keys within their budgets. A write goes one of three ways:
 *
 *   on credit  the ledger's upper bound shows that it fits, and it is forwarded unchanged;
 *   guarded    a small script measures and writes, in the write's own place in the stream;
 *   measured   keycap reads what it needs under WATCH, decides, and commits.
 *
 * The ledger can only say yes. A refusal rests on the request alone, or on what Redis says. */
#ifndef KEYCAP_BUDGET_H
#define KEYCAP_BUDGET_H

#include "keycap/backend.h"
#include "keycap/watchlist.h"

/* What all threads share. */
struct budgets;

struct budgets *budgets_new(struct directory *directory, struct watchlist *watchlist);
void budgets_free(struct budgets *budgets);
size_t budgets_ledger_bytes(void);
/* SWAPDB gives every name another key, so no size is trusted while one is on its way. */
void budgets_suspend(struct budgets *budgets);
void budgets_resume(struct budgets *budgets);

/* One thread's share of the work. */
struct bookkeeper;

struct bookkeeper *bookkeeper_new(struct budgets *budgets, struct router *router);
/* Judges by this configuration's rules from now on. Call it before anything else, and on a reload.
 * What is under way ends under the rules that it began with. */
void bookkeeper_adopt(struct bookkeeper *keeper, const struct config *config);
/* Makes all that it has under way give up. Free it once its router has hung up. */
void bookkeeper_stop(struct bookkeeper *keeper);
void bookkeeper_free(struct bookkeeper *keeper);

/* The client on whose behalf, and with whose rights, keys are measured. */
struct writer {
    struct bookkeeper *keeper;
    struct caller *caller;
    const char *name;
};

/* For the watchlist_note functions. `rule` may be NULL. */
struct sighting sighting_of(const struct writer *writer, const struct rule *rule, struct span key);
/* Counts it for INFO and the rule's metrics, and lists a key that is refused or would be. */
void report_event(const struct writer *writer, const struct rule *rule, struct span key,
                  enum rule_event event, int64_t count);

enum claim_kind {
    CLAIM_CREDIT,
    CLAIM_CHECKED, /* Redis's own figures decide */
    CLAIM_SOLE,    /* the same, and nothing else in this process may grow the key meanwhile */
    CLAIM_FREE,    /* nothing stops it */
};

/* A write's reservation in the ledger. */
struct claim {
    struct ledger_bucket *bucket;
    struct ledger_entry *entry; /* NULL if the bucket had no room */
    int64_t growth;
    int64_t bytes;
    uint64_t growth_mark;
    uint64_t bytes_mark;
    uint32_t epoch;
    uint8_t kind;
    bool measures_memory;
    bool was_unread; /* the ledger had no fresh reading */
};

/* Readies the cache for settling it. */
void ledger_prefetch(const struct claim *claim);

enum limit { LIMIT_NONE, LIMIT_ELEMENTS, LIMIT_LENGTH, LIMIT_MEMORY, LIMIT_ELEMENT_BYTES };

/* What must be settled when a write has been answered. */
struct ticket {
    const struct rule *rule; /* NULL if there is no claim */
    struct plan *plan;       /* instead of the rest, for a write on several keys */
    struct span key;
    struct claim claim;
    struct tenure *tenure; /* keeps `rule` alive while the claim lasts */
    int64_t oversize;      /* what the request alone shows to pass `oversize_limit` */
    uint32_t flags;        /* the change's */
    uint8_t kind;
    uint8_t type;
    uint8_t oversize_limit;
    bool guarded;
    bool reports_length; /* the string that it writes is near its limit */
};

static inline bool ticket_is_issued(const struct ticket *ticket) {
    return ticket->rule || ticket->plan;
}

enum verdict {
    VERDICT_FORWARD, /* unchanged; a ticket may have been issued */
    VERDICT_GUARD,   /* send `out` in its place; a ticket has been issued */
    VERDICT_REFUSE,  /* `out` is the reply */
    VERDICT_WAIT,    /* ask again shortly */
    VERDICT_ASK,     /* ask again once RIGHT_SCRIPT is known */
    VERDICT_MEASURE, /* use measure_start() once the client's earlier requests are answered */
};

/* A quick look that spares most string writes the rest. False proves nothing. */
bool budget_is_unconcerned(const struct writer *writer, const struct statement *statement);
/* For a command with COMMAND_GROWS. The ticket's key points into the request that is to be sent;
 * move it along when that is copied. With no `out`, any verdict but VERDICT_FORWARD only says to
 * ask again with one. */
enum verdict budget_admit(const struct writer *writer, const struct statement *statement,
                          struct ticket *ticket, struct text *out);
/* Gives VERDICT_FORWARD, VERDICT_WAIT or VERDICT_MEASURE. */
enum verdict budget_admit_transaction(const struct writer *writer,
                                      struct statement *const *statements, size_t count,
                                      struct ticket *ticket);

/* For a write that is judged elsewhere. False says to ask again shortly; otherwise a ticket may
 * have been issued. */
bool budget_reserve(const struct writer *writer, const struct statement *statement,
                    struct ticket *ticket);

enum settlement {
    SETTLED,         /* `*reply` is the client's reply; it may point into `out` */
    SETTLED_DENIED,  /* Redis denied the write itself; send it unchanged for Redis's words */
    SETTLED_UNTRIED, /* the guard was denied, and nothing ran; measure instead */
};

enum settlement budget_settle(const struct writer *writer, struct ticket *ticket,
                              enum outcome outcome, struct slice *reply, struct text *out);
/* Accounts for a write that has run without being admitted, as one does for a script. */
void budget_note_growth(const struct writer *writer, const struct statement *statement);
/* The write that a guard's request holds. Free it with statement_free(). */
struct statement *guard_unwrap(const struct command_table *commands, struct span request);

/* Two plain reads cost Redis far less than a guard. So once a pipeline meets a key that the ledger
 * does not know, the keys of the writes behind it are read first, and those go on credit. */
bool scouting_pays(const struct writer *writer, const struct ticket *guarded);
/* Reads the size of a write's key if that would help. Then `done` runs later, and it returns true.
 */
bool scout(const struct writer *writer, const struct statement *statement,
           void (*done)(const struct writer *writer));

/* A client that floods a full key would cost Redis a script for each refusal. Instead one size
 * read, made after a run of its writes has arrived, refuses them all. */
struct flood;

enum flood_verdict { FLOOD_PASSES, FLOOD_ASKS, FLOOD_REFUSES };

struct flood *flood_new(const struct writer *writer, void (*done)(const struct writer *writer));
void flood_free(struct flood *flood);
/* Give it the run twice: before flood_ask() with no `out`, and after `done` for the refusals. */
enum flood_verdict flood_judge(struct flood *flood, const struct statement *statement,
                               struct text *out);
/* False if there is nothing to ask. */
bool flood_ask(struct flood *flood);

/* Whether a write must give way for a moment to a transaction that keeps losing its key. */
bool budget_is_held(const struct writer *writer, const struct statement *statement);
/* Whether a rule that can refuse or trim covers the key. */
bool budget_is_enforced(const struct writer *writer, struct span key);

struct measure_request {
    struct statement *const *statements; /* they must last until `done` */
    size_t count;
    bool is_transaction;
    bool refuse_only;   /* later requests have gone ahead, so it is too late to write */
    bool judge_only;    /* its keys span slots: an empty reply says that it may be sent */
    bool use_own_links; /* run it on the writer's own links, which hold its state */
    struct watch watch; /* the client's */
    /* `reply` is the statement's, or EXEC's. */
    void (*done)(void *context, enum outcome outcome, struct slice reply);
    void *context;
};

/* `done` runs exactly once, and never before this returns. */
void measure_start(const struct writer *writer, const struct measure_request *request);

enum query_depth { QUERY_TYPE, QUERY_SIZE, QUERY_MEMORY };

/* The asker fills in the first four. */
struct key_query {
    int db;
    struct span key;
    enum query_depth depth;
    const struct key_size *remembered; /* or NULL: figures that the user must be allowed to read */
    bool may_read_memory;              /* if that is among them */
    bool is_answered;                  /* Redis may still have kept the key's memory to itself */
    struct key_size size;
    enum outcome outcome;
    struct text error; /* Redis's, if that is why there is no answer; the asker releases it */
};

/* Asks with the pool's login. `done` runs exactly once, and never before this returns. */
void keys_query(const struct pool *pool, struct key_query *queries, size_t count,
                void (*done)(void *context), void *context);

/* The rule whose reply budget covers a statement, or NULL. */
const struct rule *reply_rule(const struct writer *writer, const struct statement *statement);
/* Whether Redis should be asked how large the reply would be, before it builds it. */
bool reply_needs_gauging(const struct writer *writer, const struct statement *statement);
/* `refusal` is empty if all the reads may run. Otherwise as measure_start(). */
void gauge_start(const struct writer *writer, struct statement *const *statements, size_t count,
                 void (*done)(void *context, enum outcome outcome, struct slice refusal),
                 void *context);
/* Judges a reply of `length` bytes that starts with `start`. If it is refused, writes the error. */
bool reply_is_refused(const struct writer *writer, const struct statement *statement,
                      struct span start, size_t length, struct text *out);

#endif
