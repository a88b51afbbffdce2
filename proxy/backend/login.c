/* Login links: connections that RESET makes as good as new between calls.
 *
 * From Redis 7.2 on, a failed AUTH gets no reply while earlier replies are unsent. So a password
 * always comes first in its call, on a link that has nothing else in flight. */
#include "internal.h"

#define RESET_REQUEST "*1\r\n$5\r\nRESET\r\n"

/* Before Redis 6.2.7, RESET is refused on a connection that is not logged in. */
static bool reset_was_needless(struct span reply) {
    return span_starts(reply, "-NOAUTH");
}

bool reply_shows_reset(struct span reply) {
    return span_starts(reply, "+RESET") || reset_was_needless(reply);
}

void login_pools_open(struct router *router) {
    for (size_t i = 0; i < LOGIN_POOLS; i++) {
        struct pool *pool = router->login_pools[i] = account_alloc(sizeof *pool);
        *pool = (struct pool){
            .router = router, .greeting_replies = 1, .for_logins = true, .one_at_a_time = i > 0};
        /* The links of the others close when a rush of logins is over. */
        pool->users = i <= 1;
        text_append(&pool->greeting, SPAN(RESET_REQUEST));
    }
}

struct pool *login_pool_for(struct router *router, const struct call *call) {
    if (!(call->flags & CALL_LOGS_IN))
        return router->login_pools[0];
    for (size_t i = 1; i < LOGIN_POOLS; i++) {
        const struct link *link = lane_link(&router->login_pools[i]->shared, call->node);
        if (!link || !link->oldest)
            return router->login_pools[i];
    }
    return router->login_pools[1 + router->login_turn++ % (LOGIN_POOLS - 1)];
}

uint32_t login_request_write(const struct login_request *request, struct call *call,
                             struct text *out) {
    const struct pool *pool = request->pool;
    bool logs_in = pool ? pool->identity.login.password.data != NULL : request->logs_in;
    uint32_t preamble = !logs_in + (pool ? pool->greeting_replies : 0);
    if (!logs_in)
        text_append(out, SPAN(RESET_REQUEST));
    if (pool)
        text_append(out, text_slice(&pool->greeting).bytes);
    text_append(out, request->commands);
    if (logs_in)
        text_append(out, SPAN(RESET_REQUEST));
    call->replies = preamble + request->count + logs_in;
    call->flags = CALL_ON_LOGIN_LINK | CALL_NO_REDIRECT | (logs_in ? CALL_LOGS_IN : 0);
    return preamble;
}

bool take_login_preamble(struct span *replies, uint32_t count) {
    bool accepted = true;
    bool is_first = true;
    for (; count > 0; count--) {
        struct span reply = reply_take(replies);
        accepted &= !reply_is_error(reply) || span_starts(reply, "-BUSY") ||
                    (is_first && reset_was_needless(reply));
        is_first = false;
    }
    return accepted;
}
