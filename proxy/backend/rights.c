/* Asks Redis what a user may do, in ways that leave a shared connection as it was. */
#include "internal.h"

enum { ANSWER_LIFETIME_MS = 1000, LONGEST_SAMPLE_KEY = 256 };

struct inquiry {
    struct call call;
    enum right right;

    void (*done)(void *context, enum outcome outcome);
    void *context;
};

enum answer pool_right(const struct pool *pool, enum right right) {
    return pool->router->loop->now < pool->rights[right].until ? pool->rights[right].answer
                                                               : ANSWER_UNKNOWN;
}

enum answer pool_last_right(const struct pool *pool, enum right right) {
    return pool->rights[right].answer;
}

void pool_doubt_rights(struct pool *pool) {
    memset(pool->rights, 0, sizeof pool->rights);
}

bool reply_is_denial(struct span reply) {
    return span_starts(reply, "-NOPERM") || span_starts(reply, "-ERR unknown command");
}

bool reply_bars_key(struct span reply) {
    return span_starts(reply, "-NOPERM") && memmem(reply.data, reply.len, " to access", 10);
}

/* The loss of EVAL or WATCH shows harmlessly when it is next used. That of the others does not. */
static void record(struct pool *pool, enum right right, bool denied) {
    bool lasting = !denied && (right == RIGHT_SCRIPT || right == RIGHT_WATCH);
    pool->rights[right].answer = denied ? ANSWER_NO : ANSWER_YES;
    pool->rights[right].until = lasting ? INT64_MAX : pool->router->loop->now + ANSWER_LIFETIME_MS;
}

static void read_answer(struct pool *pool, enum right right, struct span replies) {
    struct span first = reply_take(&replies);
    struct span second = reply_take(&replies);
    if (right == RIGHT_UNLINK) {
        record(pool, right, reply_is_denial(second) || reply_is_denial(reply_take(&replies)));
    } else if (right == RIGHT_SCRIPT || right == RIGHT_WATCH) {
        /* A key that is barred says nothing of the command. */
        record(pool, right,
               reply_is_denial(first) && (right == RIGHT_SCRIPT || !reply_bars_key(first)));
    } else {
        record(pool, RIGHT_MULTI, reply_is_denial(first));
        record(pool, RIGHT_DISCARD, reply_is_denial(second));
    }
}

static void answered(struct call *call, enum outcome outcome, struct slice reply) {
    struct inquiry inquiry = *CONTAINER_OF(call, struct inquiry, call);
    account_free(call, sizeof inquiry);
    if (outcome == OUTCOME_REPLY)
        read_answer(inquiry.call.caller->pool, inquiry.right, reply.bytes);
    inquiry.done(inquiry.context, outcome);
}

static uint32_t write_question(struct text *out, enum right right, struct span key) {
    uint32_t count = 2;
    key.len = (size_t)min_i64((int64_t)key.len, LONGEST_SAMPLE_KEY);
    if (right == RIGHT_SCRIPT) {
        WRITE_COMMAND(out, SPAN("EVAL"), SPAN("return 1"), SPAN("1"), key);
        return 1;
    }
    if (right == RIGHT_WATCH) {
        WRITE_COMMAND(out, SPAN("WATCH"), key);
        count++;
    } else {
        WRITE_COMMAND(out, SPAN("MULTI"));
        if (right == RIGHT_UNLINK) {
            /* These two run if MULTI is denied, so they name a key that does not exist. */
            struct text name = {0};
            write_scratch_name(&name, key);
            WRITE_COMMAND(out, SPAN("DEL"), text_slice(&name).bytes);
            WRITE_COMMAND(out, SPAN("UNLINK"), text_slice(&name).bytes);
            text_release(&name);
            count += 2;
        }
        WRITE_COMMAND(out, SPAN("DISCARD"));
        count += 2;
    }
    /* Whatever was denied, EXEC ends the WATCH or the transaction. */
    WRITE_COMMAND(out, SPAN("MULTI"));
    WRITE_COMMAND(out, SPAN("EXEC"));
    return count;
}

void rights_ask(struct caller *caller, enum right right, struct span key,
                void (*done)(void *context, enum outcome outcome), void *context) {
    struct text request = {0};
    struct inquiry *inquiry = account_alloc(sizeof *inquiry);
    *inquiry = (struct inquiry){.call = {.done = answered,
                                         .replies = write_question(&request, right, key),
                                         .slot = key.len > 0 ? key_slot(key) : NO_SLOT,
                                         .flags = CALL_ON_SHARED_LINK | CALL_NO_REDIRECT},
                                .right = right,
                                .done = done,
                                .context = context};
    call_send(caller, &inquiry->call, text_slice(&request));
    text_release(&request);
}
