/* Keys that are stored as pieces, and that still behave as one. See docs/stored-format.md.
 *
 * An *errand* carries out a client's statements in order. Each becomes an *operation*: keycap reads
 * its arguments and plans a *step*, which script.lua runs on a plain key or on its pieces. What
 * takes longer than one step should is driven from here: long reads, staging and adoption. */
#ifndef KEYCAP_SPLIT_H
#define KEYCAP_SPLIT_H

#include "keycap/backend.h"
#include "keycap/layout.h"

/* What all threads share. It keeps the record of prefixes, on the directory's loop. */
struct splits;

/* With `sweeps` it also removes orphans, slowly. */
struct splits *splits_start(struct directory *directory, bool sweeps);
/* It hangs up the directory. Call it before directory_stop(), and splits_free() after. */
void splits_stop(struct splits *splits);
void splits_free(struct splits *splits);

enum { HINTS = 4096 };

/* One thread's share of the work. */
struct splitter {
    struct splits *splits;
    struct router *router;
    const struct policy *policy;
    const _Atomic bool *has_prefixes; /* or has not read the record yet */
    bool has_rules;
    bool stopping;
    bool has_lacked_rights;
    bool has_sent_direct;
    int64_t rights_checked_at;
    struct chore *chores;
    struct errand *sleepers;
    struct codec *codec;
    struct charts *charts;
    uint32_t hints[HINTS]; /* of keys that were split when last seen */
};

struct splitter *splitter_new(struct splits *splits, struct router *router,
                              const struct policy *policy);
/* No pointer into the old policy is kept. */
void splitter_set_policy(struct splitter *splitter, const struct policy *policy);
/* Makes its background work give up. Free it once its router has hung up. */
void splitter_stop(struct splitter *splitter);
void splitter_free(struct splitter *splitter);

/* False proves that no key is split. */
static inline bool splitter_is_needed(const struct splitter *splitter) {
    return splitter->has_rules ||
           atomic_load_explicit(splitter->has_prefixes, memory_order_acquire);
}

enum split_way {
    SPLIT_UNCONCERNED,
    SPLIT_UNKNOWN,   /* the record has not been read yet; ask again shortly */
    SPLIT_PLANNED,   /* an errand answers it */
    SPLIT_PROBED,    /* an errand answers it, or clears it for the ordinary way */
    SPLIT_FORBIDDEN, /* it names a piece, or would forge a head */
};

enum split_way split_way(const struct splitter *splitter, const struct statement *statement);

/* Whether its first key was split when this thread last saw it. */
bool splitter_has_seen(const struct splitter *splitter, const struct statement *statement);

/* A long reply is in two parts, so that it need not be copied. All of it is borrowed. */
struct split_reply {
    enum outcome outcome;
    struct slice start; /* with no `rest` either, a probed statement is cleared */
    struct outbox *rest;
    const struct statement *statement;
    bool meets_head;       /* then it is not cleared, but is to be planned */
    bool is_for_all;       /* it stands for a whole transaction, or for all of a spread statement */
    bool grows_other_keys; /* than those under a split rule, and a budget concerns them */
};

void split_reply_write(const struct split_reply *reply, struct text *out);

struct errand;

struct errand_hooks {
    /* Once for each statement, in order. */
    void (*answer)(void *context, void *tag, const struct split_reply *reply);
    /* The errand is gone when this runs. */
    void (*finish)(void *context);
    /* For reports; may be NULL. */
    void (*see)(void *context, struct span key, enum value_type type, int64_t size, bool is_split);
    void (*refuse)(void *context, struct span key, struct span reason);
    /* For a transaction that cannot run as one script. `replace` gives away what is to be sent for
     * a statement. After `commit` the errand waits for errand_resume(). */
    void (*replace)(void *context, void *tag, struct statement *stand_in);
    void (*commit)(void *context);
};

/* `client` is for the log. Of the hooks, only `refuse` runs before the errand has been started. */
struct errand *errand_new(struct splitter *splitter, struct caller *caller, const char *client,
                          const struct errand_hooks *hooks, void *context);
/* Its keys must share a slot. It is copied. */
void errand_add(struct errand *errand, const struct statement *statement, enum split_way way,
                void *tag);
/* One command that goes before each call, and whose reply is dropped. */
void errand_set_preamble(struct errand *errand, struct span command);
void errand_start(struct errand *errand);
/* For the parts of one statement: if the request alone refuses one of them, none runs. */
void errand_start_together(struct errand *errand);

/* Before and after a transaction's statements are added. `is_whole` says that it has no others,
 * and needs no MULTI of its own. */
void errand_begin_transaction(struct errand *errand, struct statement *const *statements,
                              size_t count);
/* False if the statement is none of the errand's concern. */
bool errand_add_queued(struct errand *errand, const struct statement *statement, void *tag);
void errand_start_transaction(struct errand *errand, bool is_whole);
/* `reply_for` gives Redis's reply to each statement. It is NULL if the transaction did not run. */
void errand_resume(struct errand *errand, struct slice (*reply_for)(void *tag));

/* One bounded step of upkeep. */
enum upkeep {
    UPKEEP_TIDY,   /* adopts a key that is over its budget; answers 1 while there is more to do */
    UPKEEP_SPLIT,  /* the same, and undoes a merge that was begun */
    UPKEEP_MERGE,  /* answers 1 until the key is plain */
    UPKEEP_JUDGE,  /* of a piece's name: answers live, staged, orphan or gone */
    UPKEEP_COLLECT /* the same, and removes an orphan */
};

void errand_add_upkeep(struct errand *errand, enum upkeep upkeep, struct span key, void *tag);
/* Whether every prefix that has been seen to hold split keys is in the record. */
bool splits_are_recorded(struct splits *splits);

#endif
