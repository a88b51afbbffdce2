/* The code for each kind of command. */
#ifndef KEYCAP_SERVER_HANDLERS_H
#define KEYCAP_SERVER_HANDLERS_H

#include "job.h"

/* dispatch.c */
enum progress dispatch(struct client *client, const struct statement *statement);
/* Holds the request for a moment, or fails it with `outcome` once it has waited too long. */
enum progress dispatch_later(struct client *client, enum outcome outcome);

typedef enum progress handler(struct client *client, const struct statement *statement);

/* login.c */
handler login_check, handle_identity, handle_reset, handle_quit;
/* For Redis's own answer to a command that must not run on a shared connection. */
enum progress run_on_login_link(struct client *client, const struct statement *statement,
                                bool as_itself);
/* False if the client has none. */
bool job_send_on_own_links(struct job *job, struct slice request, void (*done)(struct batch *));
/* Applies AUTH, HELLO or SELECT, which Redis has answered, and writes the client's reply. */
void identity_finish(struct client *client, const struct statement *statement, struct span reply,
                     struct text *out);

/* local.c. Commands that keycap answers, once Redis has said that the user may run them. */
handler handle_local;
bool is_local(const struct client *client, const struct statement *statement);
/* The harmless request that stands for it, or NULL if that is itself. */
struct statement *local_stand_in(const struct client *client, const struct statement *statement);
void local_finish(struct client *client, const struct statement *statement, struct span reply,
                  struct text *out);

/* client_command.c */
struct statement *client_command_stand_in(const struct client *client,
                                          const struct statement *statement);
void client_command_finish(struct client *client, const struct statement *statement,
                           struct span reply, struct text *out);
handler handle_client;

/* cluster_view.c */
void cluster_view_finish(struct client *client, const struct statement *statement,
                         struct span reply, struct text *out);
bool cluster_view_is_served(const struct statement *statement);

/* info.c */
handler handle_info;
void info_finish(struct client *client, const struct statement *statement,
                 const struct span *replies, size_t count, struct text *out);

/* admin/command.c */
handler handle_keycap;

/* transaction.c */
struct transaction;
handler handle_multi, handle_exec, handle_discard, handle_watch, handle_unwatch, transaction_queue;
/* Has Redis answer the commands queued so far. False if the client must wait for that. */
bool transaction_catch_up(struct client *client);
/* The input has run out, perhaps in the middle of a request. */
void transaction_pause(struct client *client, bool more_is_coming);
/* Checks that Redis took MULTI; if not, the commands have run by themselves. */
bool transaction_check_opening(struct client *client, struct span replies);
void transaction_spoil(struct client *client);
void transaction_free(struct transaction *transaction);
size_t transaction_bytes(const struct transaction *transaction);
/* Writes the replies that a failed request still owes for queued commands. */
void transaction_write_queued(const struct transaction *transaction, struct text *out);
/* Drops the transaction and the WATCH. */
void transaction_end(struct client *client);
void watch_forget(struct client *client);

/* blocking.c, wait.c */
handler handle_blocking, handle_wait;
void job_unblock(struct job *job);
/* For CLIENT UNBLOCK, from any thread that holds the registry's lock. See blocked_link(). */
uint64_t blocked_link_to_free(struct client *client);
void job_block(struct job *job, struct call shape, int64_t wait, struct slice request,
               void (*done)(struct batch *batch));

/* pubsub.c */
handler handle_subscription, handle_monitor, handle_while_subscribed;
enum heard client_hear(struct caller *caller, uint16_t node, struct call *oldest,
                       struct slice message);
void subscriptions_forget(struct client *client);
bool client_is_subscribed(const struct client *client);
/* Notes a confirmation that came inside EXEC's reply. */
void subscription_finish(struct client *client, uint16_t node, struct span reply);

/* tracking.c */
handler handle_tracking;
/* Puts keycap's client id into an answer about REDIRECT. */
void tracking_finish(const struct client *client, struct span reply, struct text *out);
void tracking_stop(struct client *client);
/* Writes the CLIENT CACHING that must precede a read, and returns how many commands that is. */
uint32_t write_caching(const struct client *client, struct text *out);

/* spread.c, merge.c, scan.c: commands that cover several nodes of a cluster. */
void spread_send(struct request *request, const struct statement *statement);
handler handle_every_primary, handle_scan, handle_randomkey;
void job_send_to_primaries(struct job *job, uint32_t flags, struct slice request,
                           void (*done)(struct batch *batch));
/* A write that succeeded only in part is in doubt. */
enum outcome merge_outcome(const struct batch *batch, bool writes);
/* An error in any part is the whole reply. */
void merge_replies(const struct batch *batch, enum merge merge, struct text *out);

#endif
