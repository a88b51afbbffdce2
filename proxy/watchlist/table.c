/* The watchlist's table. A key's name chooses a set. A full set keeps its leaders in each ranking,
 * and of the others gives up the one that was seen longest ago. */
#include "entry.h"

#include "keycap/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <xxhash.h>

enum { SETS = 256, WAYS = 16, KEPT_A_RANKING = 2 };

_Static_assert(RANKINGS *KEPT_A_RANKING < WAYS, "a set must have room for a new key");

struct set {
    pthread_mutex_t lock;
    size_t count;
    uint64_t hashes[WAYS];
    int64_t scored_at[WAYS];
    float scores[RANKINGS][WAYS]; /* so that choosing a victim reads no entry */
    struct listed_key keys[WAYS];
};

struct watchlist {
    uint64_t seed;
    struct set sets[SETS];
};

/* An entry whose set is locked. */
struct place {
    struct set *set;
    struct listed_key *key; /* NULL if the key is not listed */
    uint64_t hash;
};

struct watchlist *watchlist_new(void) {
    struct watchlist *watchlist = mem_zalloc(sizeof *watchlist);
    arc4random_buf(&watchlist->seed, sizeof watchlist->seed);
    for (size_t i = 0; i < SETS; i++)
        pthread_mutex_init(&watchlist->sets[i].lock, NULL);
    return watchlist;
}

void watchlist_free(struct watchlist *watchlist) {
    for (size_t i = 0; i < SETS; i++)
        pthread_mutex_destroy(&watchlist->sets[i].lock);
    free(watchlist);
}

static struct place look_up(struct watchlist *watchlist, int db, struct span name) {
    uint64_t hash = XXH3_64bits_withSeed(name.data, name.len, watchlist->seed + (uint64_t)db);
    struct place place = {&watchlist->sets[hash % SETS], NULL, hash};
    pthread_mutex_lock(&place.set->lock);
    for (size_t way = 0; way < place.set->count; way++) {
        if (place.set->hashes[way] == hash)
            place.key = &place.set->keys[way];
    }
    return place;
}

/* Returns a bit for each way. */
static unsigned leaders_of(const struct set *set, enum ranking ranking, int64_t now) {
    float scores[WAYS];
    unsigned leaders = 0;
    for (size_t way = 0; way < WAYS; way++) {
        scores[way] = set->scores[ranking][way];
        if (scores[way] > 0)
            scores[way] *= (float)score_fading(ranking, now - set->scored_at[way]);
    }
    for (size_t kept = 0; kept < KEPT_A_RANKING; kept++) {
        size_t best = 0;
        for (size_t way = 1; way < WAYS; way++)
            best = scores[way] > scores[best] ? way : best;
        if (scores[best] <= 0)
            break;
        leaders |= 1U << best;
        scores[best] = 0;
    }
    return leaders;
}

static size_t choose_victim(const struct set *set, int64_t now) {
    unsigned kept = 0;
    size_t victim = WAYS;
    for (enum ranking ranking = 0; ranking < RANKINGS; ranking++)
        kept |= leaders_of(set, ranking, now);
    for (size_t way = 0; way < WAYS; way++) {
        if (!(kept >> way & 1) && (victim == WAYS || set->scored_at[way] < set->scored_at[victim]))
            victim = way;
    }
    return victim;
}

static struct place enter(const struct sighting *sighting) {
    struct place place = look_up(sighting->watchlist, sighting->db, sighting->key);
    struct set *set = place.set;
    if (!place.key) {
        size_t way = set->count < WAYS ? set->count++ : choose_victim(set, sighting->now);
        set->hashes[way] = place.hash;
        place.key = &set->keys[way];
        entry_init(place.key, sighting);
    }
    entry_take_sighting(place.key, sighting);
    return place;
}

static void leave(struct place place, const struct rule *rule, int64_t now) {
    size_t way = (size_t)(place.key - place.set->keys);
    place.set->scored_at[way] = now;
    for (enum ranking ranking = 0; ranking < RANKINGS; ranking++)
        place.set->scores[ranking][way] = (float)listed_score(place.key, ranking, rule, now);
    pthread_mutex_unlock(&place.set->lock);
}

void watchlist_note_size(const struct sighting *sighting, const struct key_size *size) {
    struct place place = enter(sighting);
    entry_take_size(place.key, size, sighting->now);
    leave(place, sighting->rule, sighting->now);
}

void watchlist_note_refusals(const struct sighting *sighting, int64_t refused, int64_t observed) {
    struct place place = enter(sighting);
    entry_take_refusals(place.key, sighting, refused, observed);
    leave(place, sighting->rule, sighting->now);
}

void watchlist_note_traffic(const struct sighting *sighting, const int64_t bytes[SIDES],
                            int64_t weight) {
    struct place place = enter(sighting);
    entry_take_traffic(place.key, bytes, weight, sighting->now);
    leave(place, sighting->rule, sighting->now);
}

struct listed_key watchlist_find(const struct sighting *sighting) {
    struct place place = look_up(sighting->watchlist, sighting->db, sighting->key);
    struct listed_key copy;
    if (place.key)
        copy = *place.key;
    else
        entry_init(&copy, sighting);
    pthread_mutex_unlock(&place.set->lock);
    return copy;
}

void watchlist_correct(struct watchlist *watchlist, const struct policy *policy,
                       struct listed_key *copy, const struct key_size *size, int64_t now) {
    struct place place = look_up(watchlist, copy->db, listed_name(copy));
    copy->size.split = false;
    entry_take_size(copy, size, now);
    if (!place.key || copy->name_len > LISTED_NAME_BYTES) {
        pthread_mutex_unlock(&place.set->lock);
        return;
    }
    place.key->size.split = false;
    entry_take_size(place.key, size, now);
    leave(place, listed_rule(copy, policy), now);
}

struct candidate {
    double score;
    size_t slot; /* its set and way */
};

/* `ranked` holds `depth` candidates, best first. */
static void offer(struct candidate *ranked, size_t depth, struct candidate candidate) {
    size_t at = depth;
    for (; at > 0 && ranked[at - 1].score < candidate.score; at--) {
        if (at < depth)
            ranked[at] = ranked[at - 1];
    }
    if (at < depth)
        ranked[at] = candidate;
}

static struct candidate *rank_all(struct watchlist *watchlist, const struct policy *policy,
                                  size_t depth, int64_t now) {
    struct candidate *ranked = mem_zalloc(RANKINGS * depth * sizeof *ranked);
    for (size_t i = 0; i < SETS; i++) {
        struct set *set = &watchlist->sets[i];
        pthread_mutex_lock(&set->lock);
        for (size_t way = 0; way < set->count; way++) {
            const struct rule *rule = listed_rule(&set->keys[way], policy);
            for (enum ranking ranking = 0; ranking < RANKINGS; ranking++)
                offer(ranked + ranking * depth, depth,
                      (struct candidate){listed_score(&set->keys[way], ranking, rule, now),
                                         i * WAYS + way});
        }
        pthread_mutex_unlock(&set->lock);
    }
    return ranked;
}

struct key_copies watchlist_leaders(struct watchlist *watchlist, const struct policy *policy,
                                    size_t depth, int64_t now) {
    struct candidate *ranked = rank_all(watchlist, policy, depth, now);
    struct key_copies copies = {mem_zalloc(RANKINGS * depth * sizeof *copies.keys), 0};
    bool copied[SETS * WAYS] = {false};
    for (const struct candidate *at = ranked; at < ranked + RANKINGS * depth; at++) {
        struct set *set = &watchlist->sets[at->slot / WAYS];
        if (at->score <= 0 || copied[at->slot])
            continue;
        copied[at->slot] = true;
        pthread_mutex_lock(&set->lock);
        copies.keys[copies.count++] = set->keys[at->slot % WAYS];
        pthread_mutex_unlock(&set->lock);
    }
    free(ranked);
    return copies;
}
