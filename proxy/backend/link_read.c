/* Reads a connection's replies and hands each to its call. */
#include "internal.h"

enum {
    READ_SIZE = 64 * 1024,
    SMALLEST_READ = 512,
    TIGHT_READ = 4 * 1024,
    PIECE_SIZE = 256 * 1024,
    ALWAYS_FITS = 1024 * 1024,
    SLOW_READER_MS = 200,
};

static bool is_listened_to(const struct link *link) {
    return link->owner && link->owner->listening;
}

static bool refuses_identity(struct span error) {
    static const char *const signs[] = {"-WRONGPASS", "-NOAUTH",     "-NOPERM",
                                        "-ERR AUTH",  "-ERR SELECT", "-ERR DB index"};
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (span_starts(error, signs[i]))
            return true;
    }
    return false;
}

static void hear_greeting(struct link *link, struct span reply) {
    reply_to_integer(reply_find(reply, "id"), &link->id);
    if (link->pool->for_logins && reply_shows_reset(reply))
        reply = SPAN("");
    if (refuses_identity(reply)) {
        link_close(link, SETBACK_LOGIN, NULL);
    } else if (reply_is_error(reply)) {
        link_close(link, SETBACK_NOT_SENT, quote(reply_text(reply)).text);
    } else if (--link->greeting_left == 0) {
        link->state = LINK_READY;
        if (link->newest && link->oldest && link->newest->flags & CALL_BLOCKS)
            link->newest->caller->blocked_on = blocked_link(link->id, link->node->id);
        outbox_clear(&link->ahead);
        loop_defer(link->router->loop, &link->flush_task);
    }
}

static bool is_own_hello(const struct link *link, struct span reply) {
    int64_t id = 0;
    return reply_to_integer(reply_find(reply, "id"), &id) && id == link->id;
}

static void answer_unusually(struct link *link, struct call *call, struct slice reply) {
    if (link->discarding) {
        link->discarding = false;
        call_finish(call, call->flags & CALL_WRITES ? OUTCOME_IN_DOUBT : OUTCOME_NO_ROOM,
                    (struct slice){0});
        return;
    }
    bool torn = call->flags & CALL_IS_MARK && !is_own_hello(link, reply.bytes);
    bool unclean = link->pool->one_at_a_time && !reply_shows_reset(reply_last(reply.bytes));
    if (!retry_after_reply(call, reply.bytes))
        call_finish(call, OUTCOME_REPLY, reply);
    if (torn || unclean)
        link_close(link, SETBACK_LOST, torn ? "a script's error holds a line break" : NULL);
}

static inline void answer_oldest(struct link *link, struct slice reply) {
    struct call *call = link_take_call(link);
    if (link->discarding || call->flags & CALL_IS_MARK ||
        (!(call->flags & CALL_IS_PLAIN) && (reply.bytes.data[0] == '-' || call->replies > 1)))
        answer_unusually(link, call, reply);
    else
        call_finish(call, OUTCOME_REPLY, reply);
}

static void hear_message(struct link *link, struct slice message) {
    struct caller *owner = link->owner;
    if (owner->hooks->hear(owner, link->node->id, link->oldest, message) == HEARD_OTHER ||
        !link->oldest)
        return;
    if (link->oldest->replies == 1) {
        answer_oldest(link, message);
        return;
    }
    text_append(&link->gathered, message.bytes);
    if (++link->gathered_replies == link->oldest->replies) {
        answer_oldest(link, text_slice(&link->gathered));
        text_release(&link->gathered);
        link->gathered_replies = 0;
    }
}

/* Nobody else waits behind a caller's own link. */
static bool may_wait_for_room(const struct link *link) {
    const struct router *router = link->router;
    return link->owner &&
           (!link->starved_at || router->loop->now - link->starved_at < router->timeout);
}

/* A long reply is passed on, or dropped, as it arrives, so that it is never held whole. */
static bool dispose_of_piece(struct link *link, struct slice piece) {
    struct call *call = link->oldest;
    size_t known_length = piece.bytes.len + link->framer.bulk_left;
    if (link->discarding)
        return true;
    bool whole_only = link->state != LINK_READY || is_listened_to(link);
    if (!whole_only && call->flags & CALL_IN_PIECES &&
        (call->flags & CALL_BEGUN || known_length >= PIECE_SIZE) &&
        call->caller->hooks->take_piece(call, piece, known_length)) {
        call->flags |= CALL_BEGUN;
        return true;
    }
    if (known_length < ALWAYS_FITS ||
        (may_wait_for_room(link) && (int64_t)known_length < account_limit() / 2) ||
        account_has_room(inbox_growth(&link->in, link->framer.bulk_left + SMALLEST_READ)))
        return false;
    if (whole_only)
        link_close(link, SETBACK_LOST, "a message does not fit in limits.memory");
    link->discarding = true;
    return true;
}

/* Returns what is left of the input. */
static struct span consume(struct link *link, struct slice input) {
    while (input.bytes.len > link->scanned && link->state != LINK_CLOSED) {
        bool ordinary = link->state == LINK_READY && !is_listened_to(link);
        if (ordinary && !link->oldest) {
            link_close(link, SETBACK_LOST, NULL);
            break;
        }
        if (link->framer.values_left == 0 && link->framer.bulk_left == 0)
            link->framer.values_left = ordinary ? link->oldest->replies : 1;
        size_t used = 0;
        enum frame_status status =
            frame_reply(&link->framer, span_from(input.bytes, link->scanned), &used);
        struct slice reply = {{input.bytes.data, link->scanned + used}, input.block};
        if (status == FRAME_INVALID ||
            (status == FRAME_MORE && input.bytes.len - reply.bytes.len > ALWAYS_FITS &&
             !account_has_room(input.bytes.len * 2))) {
            link_close(link, SETBACK_LOST, "its reply is not RESP, or has an endless line");
            break;
        }
        if (status == FRAME_MORE) {
            link->scanned = dispose_of_piece(link, reply) ? 0 : reply.bytes.len;
            return span_from(input.bytes, reply.bytes.len - link->scanned);
        }
        link->scanned = 0;
        link->last_reply_len = reply.bytes.len;
        input.bytes = span_from(input.bytes, reply.bytes.len);
        if (ordinary)
            answer_oldest(link, reply);
        else if (link->state == LINK_GREETING)
            hear_greeting(link, reply.bytes);
        else
            hear_message(link, reply);
    }
    return input.bytes;
}

static bool serves_only(const struct link *link, const struct caller *caller) {
    const struct call *call = link->oldest;
    while (call && call->caller == caller)
        call = call->next;
    return !call;
}

/* Replies that their caller cannot take are best left in Redis, unless others wait behind them. */
static void push_back(struct link *link) {
    struct caller *caller = link->oldest ? link->oldest->caller : link->owner;
    if (!caller || !caller->congested || link->state != LINK_READY)
        return;
    if (!serves_only(link, caller)) {
        bool is_reading = link->router->loop->now - caller->drained_at < SLOW_READER_MS;
        link_pause(link, is_reading && account_total() > account_limit() / 2);
        return;
    }
    if (!link->owner) {
        link_unregister(link);
        caller->epoch--;
    }
    link_pause(link, true);
}

/* One that is read into a block of its size goes to the client without a copy. */
static bool expects_long_reply(const struct link *link) {
    return link->last_reply_len >= READ_SIZE && link->last_reply_len < PIECE_SIZE && link->oldest &&
           account_has_room(link->last_reply_len);
}

static struct iovec reading_space(struct link *link) {
    bool in_pieces = link->oldest && link->oldest->flags & CALL_BEGUN;
    if (!link->in.block && !in_pieces && expects_long_reply(link))
        return inbox_reserve(&link->in, link->last_reply_len);
    if (!link->in.block && !in_pieces) {
        /* The start of a message is kept while it waits for room, by every subscriber. */
        bool sips = is_listened_to(link) && !account_has_room((size_t)account_limit() / 4);
        return (struct iovec){link->router->loop->scratch, sips ? TIGHT_READ : LOOP_SCRATCH_SIZE};
    }
    int64_t wanted = (int64_t)link->framer.bulk_left;
    if (in_pieces || link->discarding)
        wanted = min_i64(wanted, PIECE_SIZE);
    if ((int64_t)inbox_spare(&link->in) < max_i64(wanted, SMALLEST_READ))
        wanted = max_i64(wanted, READ_SIZE);
    return inbox_reserve(&link->in, (size_t)wanted);
}

/* One message to many subscribers takes its turn at memory, instead of being held by all at once.
 */
static bool lacks_room(const struct link *link) {
    bool in_pieces = link->discarding || (link->oldest && link->oldest->flags & CALL_BEGUN);
    if (!link->owner || in_pieces || !link->in.block)
        return false;
    size_t growth = inbox_growth(&link->in, link->framer.bulk_left);
    return growth > READ_SIZE && !account_has_room(growth);
}

void link_read(struct link *link) {
    if (!lacks_room(link)) {
        link->starved_at = 0;
    } else if (may_wait_for_room(link)) {
        link->starved_at = link->starved_at ? link->starved_at : link->router->loop->now;
        link_pause(link, true);
        return;
    } else if (link->framer.bulk_left >= ALWAYS_FITS) {
        link_close(link, SETBACK_LOST, "a message does not fit in limits.memory");
        return;
    }
    struct iovec space = reading_space(link);
    ssize_t len = stream_read(&link->stream, space);
    if (len == STREAM_AGAIN)
        return;
    if (len <= 0) {
        link_close(link, SETBACK_LOST,
                   len == 0 ? "it closed the connection" : stream_error(&link->stream));
        return;
    }
    link->active_at = link->router->loop->now;
    struct slice input = {{space.iov_base, (size_t)len}, NULL};
    if (link->in.block) {
        link->in.block->used += (size_t)len;
        input = inbox_slice(&link->in);
    }
    inbox_keep(&link->in, consume(link, input));
    if (!link->oldest)
        link->script_caller = NULL;
    push_back(link);
}
