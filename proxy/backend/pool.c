/* Pools of connections by identity, and the lanes that hold them. */
#include "internal.h"

static struct span copy_span(struct span span) {
    return (struct span){span.data ? mem_copy(span.data, span.len) : NULL, span.len};
}

static uint32_t write_greeting(struct text *out, const struct identity *identity) {
    const struct login *login = &identity->login;
    if (login->password.data)
        WRITE_COMMAND(out, SPAN("AUTH"), login->user.data ? login->user : SPAN("default"),
                      login->password);
    /* Unlike PING, HELLO needs no right, and it fails if the connection is not logged in. */
    WRITE_COMMAND(out, SPAN("HELLO"), DIGITS(identity->protocol));
    if (identity->db != 0)
        WRITE_COMMAND(out, SPAN("SELECT"), DIGITS(identity->db));
    return 1U + (login->password.data != NULL) + (identity->db != 0);
}

static void offer_login(struct pool *pool) {
    struct directory *directory = pool->router->directory;
    if (directory->wants_login && !pool->offered && pool->identity.login.password.data &&
        pool->router->loop != directory->control_loop) {
        pool->offered = true;
        directory_offer_login(directory, &pool->identity.login);
    }
}

struct pool *pool_get(struct router *router, const struct identity *identity) {
    struct text greeting = {0};
    uint32_t replies = write_greeting(&greeting, identity);
    struct span key = text_slice(&greeting).bytes;
    struct pool *pool = NULL;
    HASH_FIND(hh, router->pools, key.data, key.len, pool);
    if (pool) {
        text_release(&greeting);
    } else {
        pool = account_alloc(sizeof *pool);
        *pool = (struct pool){.router = router,
                              .identity = *identity,
                              .greeting = greeting,
                              .greeting_replies = replies};
        pool->identity.login.user = copy_span(identity->login.user);
        pool->identity.login.password = copy_span(identity->login.password);
        HASH_ADD_KEYPTR(hh, router->pools, key.data, key.len, pool);
    }
    pool->users++;
    offer_login(pool);
    return pool;
}

void pool_release(struct pool *pool) {
    assert(pool->users > 0);
    pool->users--;
}

void pool_free(struct pool *pool) {
    assert(pool->link_count == 0);
    text_release(&pool->greeting);
    free((char *)pool->identity.login.user.data);
    free((char *)pool->identity.login.password.data);
    free(pool->shared.links);
    account_free(pool, sizeof *pool);
}

void pools_sweep(struct router *router) {
    struct pool *pool = NULL;
    struct pool *next = NULL;
    HASH_ITER (hh, router->pools, pool, next) {
        if (pool->users > 0) {
            pool->offered &= router->directory->wants_login;
            offer_login(pool);
        } else if (pool->link_count == 0) {
            HASH_DELETE(hh, router->pools, pool);
            pool_free(pool);
        }
    }
}

static struct link *take_idle(struct pool *pool, uint16_t node) {
    struct link *link = NULL;
    DL_FOREACH2(pool->idle, link, rest_next) {
        if (link->node->id == node) {
            link_unregister(link);
            break;
        }
    }
    return link;
}

struct link *lane_connect(struct lane *lane, struct pool *pool, struct caller *owner,
                          uint16_t node) {
    struct router *router = pool->router;
    struct link *link = take_idle(pool, node);
    if (!link)
        link = link_open(pool, router->directory->nodes[node]);
    if (!link)
        return NULL;
    if (node >= lane->count) {
        lane->links = mem_resize(lane->links, (node + 1U) * sizeof(struct link *));
        while (lane->count <= node)
            lane->links[lane->count++] = NULL;
    }
    link->lane = lane;
    link->owner = owner;
    router->private_links += owner != NULL;
    return lane->links[node] = link;
}

void lane_give_back(struct lane *lane, bool reusable) {
    for (size_t i = 0; i < lane->count; i++) {
        struct link *link = lane->links[i];
        if (!link)
            continue;
        link_unregister(link);
        if (!reusable || link->demoted) {
            link_close(link, SETBACK_LOST, NULL);
            continue;
        }
        /* The busiest links come first, so that the spare ones go unused and are closed. */
        link_pause(link, false);
        link->idle = true;
        DL_PREPEND2(link->pool->idle, link, rest_prev, rest_next);
    }
    free(lane->links);
    *lane = (struct lane){0};
}
