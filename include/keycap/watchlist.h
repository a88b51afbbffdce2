/* The keys that stand out in traffic, in fixed memory. Any thread may use it. */
#ifndef KEYCAP_WATCHLIST_H
#define KEYCAP_WATCHLIST_H

#include "keycap/change.h"
#include "keycap/config.h"

enum {
    LISTED_NAME_BYTES = 256,
    LISTED_CLIENT_BYTES = 56,
    /* A request or reply of this size is never left to sampling. */
    NOTABLE_MESSAGE = 64 * 1024,
    SIZE_UNKNOWN = -1,
};

enum ranking {
    RANK_BIGGEST,
    RANK_FULLEST,
    RANK_GROWING,
    RANK_REFUSED,
    RANK_TRAFFIC,
    RANK_MESSAGES,
    RANKINGS,
};

/* Of a split key, that of the whole. */
struct key_size {
    enum value_type type;
    int64_t size;   /* a string's bytes or a collection's elements, or SIZE_UNKNOWN */
    int64_t memory; /* a collection's, or SIZE_UNKNOWN */
    bool split;     /* traffic need not know: only watchlist_correct() takes it back */
};

enum { REQUEST_SIDE, REPLY_SIDE, SIDES };

struct listed_key {
    int db;
    struct key_size size;
    int64_t listed_at; /* times are a loop's */
    int64_t seen_at;   /* in traffic */
    int64_t refused_at;
    int64_t large_at;
    int64_t refused;
    int64_t observed;
    int64_t wire_bytes[SIDES];
    int64_t largest[SIDES];
    int64_t faded_at; /* the three sums below fade with time, and are as of then */
    double recent_requests;
    double recent_bytes;
    double recent_growth;
    size_t name_len; /* may be more than `name` holds */
    char client[LISTED_CLIENT_BYTES];
    char refused_client[LISTED_CLIENT_BYTES];
    char name[LISTED_NAME_BYTES];
};

struct watchlist;

struct watchlist *watchlist_new(void);
void watchlist_free(struct watchlist *watchlist);

/* A key as a client used it. Nothing of it is kept by reference. */
struct sighting {
    struct watchlist *watchlist;
    int db;
    struct span key;
    const struct rule *rule; /* may be NULL */
    const char *client;
    int64_t now;
};

/* Each takes a lock and about 200 ns: do not call it for every request. */
void watchlist_note_size(const struct sighting *sighting, const struct key_size *size);
void watchlist_note_refusals(const struct sighting *sighting, int64_t refused, int64_t observed);
/* One command, which stands for `weight` of its kind. */
void watchlist_note_traffic(const struct sighting *sighting, const int64_t bytes[SIDES],
                            int64_t weight);

/* Copies of listed keys, for free(). */
struct key_copies {
    struct listed_key *keys;
    size_t count;
};

/* Each key that is among the first `depth` of some ranking, once. */
struct key_copies watchlist_leaders(struct watchlist *watchlist, const struct policy *policy,
                                    size_t depth, int64_t now);
/* A copy of the key's entry, or a blank one if it is not listed. */
struct listed_key watchlist_find(const struct sighting *sighting);
/* Applies a size that was read outside traffic to a copy, and to its entry if there is one. */
void watchlist_correct(struct watchlist *watchlist, const struct policy *policy,
                       struct listed_key *copy, const struct key_size *size, int64_t now);

/* What an entry says. */
struct span listed_name(const struct listed_key *key);
const struct rule *listed_rule(const struct listed_key *key, const struct policy *policy);
/* One of its fading sums, for each second. */
double listed_rate(const struct listed_key *key, double sum, int64_t now);
/* A key has a place in a ranking if this is above zero. */
double listed_score(const struct listed_key *key, enum ranking ranking, const struct rule *rule,
                    int64_t now);

/* The limits on a key's `size` and `memory` as a whole; 0 for none. `rule` may be NULL. */
struct key_size size_limits(const struct key_size *size, const struct rule *rule);
/* The share of the nearest limit that is used, or SIZE_UNKNOWN. */
double size_fullness(const struct key_size *size, const struct rule *rule);

#endif
