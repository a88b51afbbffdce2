/* Requests on keys that may be split. */
#ifndef KEYCAP_SERVER_SPLIT_H
#define KEYCAP_SERVER_SPLIT_H

#include "handlers.h"

enum split_phase {
    SPLIT_COLLECTING, /* the client's next requests may still join */
    SPLIT_RUNNING,
    SPLIT_PARKED, /* a transaction is on its ordinary way */
};

/* A client's errand. The client lives, and starts nothing else, until that has finished. */
struct split_turn {
    struct client *client;
    struct errand *errand;
    enum split_phase phase;
    size_t bytes;
    void *work; /* its starter's */
};

/* What an errand has made of the request that is being offered. */
enum split_verdict { SPLIT_UNASKED, SPLIT_CLEARED, SPLIT_MEETS_HEAD, SPLIT_ANSWERED };

/* split.c */
/* NULL if the statement goes its ordinary way. */
handler *split_handler(struct client *client, const struct statement *statement);
/* Whether `handle` may take a request while the client has an errand. Otherwise that is started. */
bool split_admits(struct client *client, handler *handle);
/* Starts an errand that is still collecting requests. */
void split_seal(struct client *client);
struct split_turn *split_turn_new(struct client *client, const struct errand_hooks *hooks,
                                  void *work);
/* Has CLIENT CACHING go before each of the errand's calls. */
void split_set_preamble(struct client *client);
/* For the `finish` hook. Returns the turn's work. */
void *split_turn_end(struct split_turn *turn);
void split_see(void *turn, struct span key, enum value_type type, int64_t size, bool is_split);
void split_refuse(void *turn, struct span key, struct span reason);
/* By a reply budget. If so, writes the error. */
bool split_reply_is_refused(struct client *client, const struct split_reply *reply,
                            struct text *out);
/* Tells the budgets what a step has done to a key with another rule. */
void split_account(struct client *client, const struct split_reply *reply);
#define FORBIDDEN_NAME_ERROR                                                                       \
    "-SPLITKEY that would be taken for the stored form of a split key; nothing was changed\r\n"

#define SPLIT_HOOKS .see = split_see, .refuse = split_refuse

/* split_exec.c. Returns true if EXEC must be offered again. */
bool split_prepares_exec(struct client *client);
typedef void exec_continuation(void *job, enum outcome outcome, struct slice replies);
/* Finishes EXEC's reply, which ends `replies`, and goes on with `next`. */
void split_finish_exec(struct job *job, enum outcome outcome, struct slice replies,
                       exec_continuation *next);
/* The transaction of a parked errand will not run. */
void split_abandon_exec(struct client *client);

/* split_keyspace.c */
bool lists_keys(const struct statement *statement);
handler handle_split_keyspace;
/* Inside a transaction; NULL if the statement itself will do. */
struct statement *keyspace_stand_in(const struct client *client, const struct statement *statement);
/* Writes the reply to SCAN, KEYS or RANDOMKEY without keycap's own keys. */
void keyspace_hide(const struct client *client, const struct statement *statement,
                   struct span reply, struct text *out);

/* blocking.c, spread.c, scan.c */
handler handle_split_blocking, handle_split_spread;
void randomkey_ask(struct job *job);

#endif
