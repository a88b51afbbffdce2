#include "recheck.h"

#include "keycap/memory.h"

#include <stdlib.h>

enum { STAND_INS = 10, IDLE_MS = 60 * 1000 };

static bool name_is_whole(const struct listed_key *key) {
    return key->name_len <= LISTED_NAME_BYTES;
}

void recheck_start(struct recheck *recheck, const struct recheck_request *request) {
    int64_t now = request->pool->router->loop->now;
    struct key_copies leaders =
        watchlist_leaders(request->watchlist, request->policy, request->depth + STAND_INS, now);
    struct key_query *queries = mem_zalloc((leaders.count + 1) * sizeof *queries);
    for (size_t i = 0; i < leaders.count; i++) {
        const struct listed_key *key = &leaders.keys[i];
        /* The start of a long name still shows whether the user's key patterns cover it. */
        bool is_spared =
            !name_is_whole(key) || (!request->is_for_a_client && now - key->seen_at > IDLE_MS);
        queries[i] = (struct key_query){.db = key->db,
                                        .key = listed_name(key),
                                        .depth = is_spared ? QUERY_TYPE : QUERY_SIZE,
                                        .remembered = request->is_for_a_client ? &key->size : NULL};
    }
    *recheck = (struct recheck){leaders, queries, request->watchlist, now};
    keys_query(request->pool, queries, leaders.count, request->done, request->context);
}

struct key_copies recheck_finish(struct recheck *recheck, const struct policy *policy) {
    struct key_copies answered = {recheck->leaders.keys, 0};
    for (size_t i = 0; i < recheck->leaders.count; i++) {
        struct listed_key *key = &recheck->leaders.keys[i];
        struct key_query *query = &recheck->queries[i];
        text_release(&query->error);
        if (!query->is_answered)
            continue;
        if (name_is_whole(key) && (query->depth != QUERY_TYPE || query->size.type == TYPE_NONE))
            watchlist_correct(recheck->watchlist, policy, key, &query->size, recheck->now);
        if (!query->may_read_memory)
            key->size.memory = SIZE_UNKNOWN;
        answered.keys[answered.count++] = *key;
    }
    free(recheck->queries);
    *recheck = (struct recheck){0};
    return answered;
}
