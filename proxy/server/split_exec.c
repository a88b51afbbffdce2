/* A transaction with keys that may be split. An errand either runs all of it, or replaces some of
 * its statements and lets it go its ordinary way. */
#include "split.h"
#include "transaction.h"

struct split_exec {
    struct transaction *transaction; /* until it is parked */
    size_t count;
    bool is_refused;
    enum outcome outcome;
    struct text refusal;

    struct job *job;
    exec_continuation *next;
    struct slice replies;
    struct item {
        struct slice original;
        struct text revised;
    } items[];
};

static size_t size_for(size_t count) {
    return sizeof(struct split_exec) + count * sizeof(struct item);
}

static void answer(void *context, void *tag, const struct split_reply *reply) {
    struct split_turn *turn = context;
    struct split_exec *exec = turn->work;
    struct item *item = tag;
    split_account(turn->client, reply);
    if (reply->is_for_all) {
        if (!exec->is_refused && exec->transaction) {
            exec->outcome = reply->outcome;
            split_reply_write(reply, &exec->refusal);
        }
        exec->is_refused = true;
    } else if (reply->outcome == OUTCOME_REPLY) {
        if (!split_reply_is_refused(turn->client, reply, &item->revised))
            split_reply_write(reply, &item->revised);
    } else if (!write_failure(turn->client, reply->outcome, &item->revised)) {
        exec->outcome = OUTCOME_IN_DOUBT;
    }
}

static void write_items(struct split_exec *exec, struct text *out) {
    write_header(out, '*', (int64_t)exec->count);
    for (struct item *item = exec->items; item < exec->items + exec->count; item++) {
        text_append(out,
                    item->revised.block ? text_slice(&item->revised).bytes : item->original.bytes);
        text_release(&item->revised);
    }
}

static void finish(void *context) {
    struct client *client = ((struct split_turn *)context)->client;
    struct split_exec *exec = split_turn_end(context);
    struct span replies = exec->replies.bytes;
    if (exec->job && !exec->is_refused) {
        text_append(&exec->refusal,
                    (struct span){replies.data, replies.len - reply_last(replies).len});
        write_items(exec, &exec->refusal);
        exec->next(exec->job, exec->outcome, text_slice(&exec->refusal));
    } else if (exec->job) {
        exec->next(exec->job, exec->outcome, exec->replies);
    } else if (exec->transaction) {
        if (!exec->is_refused)
            write_items(exec, &exec->refusal);
        exec->transaction->answer = exec->refusal;
        exec->refusal.block = NULL;

        client_question_answered(client, exec->outcome);
    }
    for (size_t i = 0; i < exec->count; i++)
        text_release(&exec->items[i].revised);
    text_release(&exec->refusal);
    slice_release(&exec->replies);
    account_free(exec, size_for(exec->count));
}

static void replace(void *context, void *tag, struct statement *stand_in) {
    struct split_exec *exec = ((struct split_turn *)context)->work;
    struct statement **place = &exec->transaction->statements[(struct item *)tag - exec->items];
    statement_free(*place);
    *place = stand_in;
    exec->transaction->route.flags |= exec->transaction->route.slot < SLOTS ? CALL_SEVERAL_KEYS : 0;
}

static void park(void *context) {
    struct split_turn *turn = context;
    ((struct split_exec *)turn->work)->transaction = NULL;
    turn->phase = SPLIT_PARKED;
    client_question_answered(turn->client, OUTCOME_REPLY);
}

static bool is_concerned(enum split_way way) {
    return way == SPLIT_PLANNED || way == SPLIT_PROBED;
}

bool split_prepares_exec(struct client *client) {
    static const struct errand_hooks hooks = {answer, finish, SPLIT_HOOKS, .replace = replace,
                                              .commit = park};
    struct transaction *transaction = client->transaction;
    const struct splitter *splitter = client->worker->splitter;
    size_t first = 0;
    if (client->split || !splitter_is_needed(splitter))
        return false;
    while (first < transaction->count &&
           !is_concerned(split_way(splitter, transaction->statements[first])))
        first++;
    if (first == transaction->count)
        return false;
    /* Redis must have queued the statements themselves, so that its rights and limits apply. */
    if (!transaction_catch_up(client) || !client_is_drained(client))
        return true;

    struct split_exec *exec = account_zalloc(size_for(transaction->count));
    struct errand *errand = split_turn_new(client, &hooks, exec)->errand;
    bool is_whole = !client->watch.active && !client->caching;

    exec->transaction = transaction;
    exec->count = transaction->count;
    errand_begin_transaction(errand, transaction->statements, transaction->count);
    for (size_t i = 0; i < transaction->count; i++)
        is_whole &= errand_add_queued(errand, transaction->statements[i], &exec->items[i]);
    client->busy = true;
    errand_start_transaction(errand, is_whole);
    return true;
}

static struct slice reply_for(void *tag) {
    return ((struct item *)tag)->original;
}

void split_finish_exec(struct job *job, enum outcome outcome, struct slice replies,
                       exec_continuation *next) {
    struct split_turn *turn = job->client->split;
    struct split_exec *exec = turn->work;
    struct span items = {0};
    exec->job = job;
    exec->next = next;
    exec->outcome = outcome;
    exec->replies = slice_keep(outcome == OUTCOME_REPLY ? replies : slice_borrow(SPAN("")));
    bool has_run = outcome == OUTCOME_REPLY &&
                   reply_open(reply_last(exec->replies.bytes), &items) == (int64_t)exec->count;
    for (size_t i = 0; has_run && i < exec->count; i++)
        exec->items[i].original = (struct slice){reply_take(&items), exec->replies.block};
    turn->phase = SPLIT_RUNNING;
    errand_resume(turn->errand, has_run ? reply_for : NULL);
}

void split_abandon_exec(struct client *client) {
    if (!client->split || client->split->phase != SPLIT_PARKED)
        return;
    client->split->phase = SPLIT_RUNNING;
    errand_resume(client->split->errand, NULL);
}
