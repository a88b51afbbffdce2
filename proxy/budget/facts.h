/* Answers from Redis, fetched in rounds. Code that needs one simply asks, and carries on without it
 * if it is not there yet. Once the round is in, the same code runs again. */
#ifndef KEYCAP_BUDGET_FACTS_H
#define KEYCAP_BUDGET_FACTS_H

#include "internal.h"

struct fact;

/* Starts zeroed, but for `done`. */
struct facts {
    struct fact *known;
    struct fact *unasked;
    struct batch batch;
    struct watch *watch;       /* where to note a WATCH; may be NULL */
    const struct fact *denied; /* the first that the user may not ask */
    const struct fact *failed; /* the first that got an error which says nothing of the key */
    int64_t invalid_db;        /* the least that SELECT refused; 0 for none */
    void (*done)(struct facts *facts, enum outcome outcome);
};

/* The reply, or an empty span if there is none yet. `key` says where to send it. */
struct span facts_get(struct facts *facts, int db, struct span key, size_t argc,
                      const struct span *argv);
#define FACT(facts, db, command, key, ...)                                                         \
    facts_get(facts, db, key, 2 + sizeof((struct span[]){__VA_ARGS__}) / sizeof(struct span),      \
              (struct span[]){span_of(command), key, __VA_ARGS__})
struct span facts_about(struct facts *facts, int db, const char *command, struct span key);

/* These three return NOT_READ while they cannot tell. `*type` is a guess, and is corrected. */
int64_t facts_size(struct facts *facts, int db, struct span key, enum value_type *type);
int64_t facts_memory(struct facts *facts, int db, struct span key, int64_t samples);
int64_t facts_largest(struct facts *facts, int db, struct span key);
/* What facts_largest() sends. */
void write_largest_query(struct text *out, struct span key);

/* Sends the open questions, and returns false if there are none. Questions about another database
 * than the caller's need links of the caller's own. */
bool facts_send(struct facts *facts, struct caller *caller);
size_t facts_count(const struct facts *facts);
void facts_clear(struct facts *facts);

/* A reply as a number: 0 for nil, and NOT_READ for anything else. */
int64_t fact_number(struct span reply);
struct span fact_key(const struct fact *fact);
struct span fact_command(const struct fact *fact);
struct span fact_reply(const struct fact *fact);

#endif
