/* One listed key: what it remembers, and how it ranks. */
#include "entry.h"

#include "keycap/memory.h"

#include <math.h>

enum { FADING_MS = 30000, SHORTEST_RATE_MS = 1000, EVENT_LIFETIME_MS = 3600 * 1000 };

/* Below these a fading rate counts as over. */
#define LEAST_GROWTH 0.01
#define LEAST_TRAFFIC 1.0

static double fading(int64_t age) {
    return age > 0 ? exp((double)-age / FADING_MS) : 1;
}

static void fade(struct listed_key *key, int64_t now) {
    double left = fading(now - key->faded_at);
    key->recent_requests *= left;
    key->recent_bytes *= left;
    key->recent_growth *= left;
    key->faded_at = max_i64(key->faded_at, now);
}

static void copy_client(char *to, const char *client) {
    size_t len = strnlen(client, LISTED_CLIENT_BYTES - 1);
    memcpy(to, client, len);
    to[len] = '\0';
}

void entry_init(struct listed_key *key, const struct sighting *sighting) {
    *key = (struct listed_key){.db = sighting->db,
                               .size = {TYPE_UNKNOWN, SIZE_UNKNOWN, SIZE_UNKNOWN, false},
                               .listed_at = sighting->now,
                               .faded_at = sighting->now,
                               .name_len = sighting->key.len};
    memcpy(key->name, sighting->key.data, listed_name(key).len);
}

void entry_take_sighting(struct listed_key *key, const struct sighting *sighting) {
    key->seen_at = sighting->now;
    copy_client(key->client, sighting->client);
}

void entry_take_size(struct listed_key *key, const struct key_size *size, int64_t now) {
    struct key_size old = key->size;
    bool continues = old.type == size->type && old.size != SIZE_UNKNOWN;
    fade(key, now);
    key->recent_growth = continues ? key->recent_growth + (double)(size->size - old.size) : 0;
    key->size = *size;
    key->size.split |= continues && old.split;
    /* Memory is read less often than the count. An old reading will do until the key shrinks. */
    if (continues && size->memory == SIZE_UNKNOWN && size->size >= old.size)
        key->size.memory = old.memory;
}

void entry_take_refusals(struct listed_key *key, const struct sighting *sighting, int64_t refused,
                         int64_t observed) {
    key->refused += refused;
    key->observed += observed;
    key->refused_at = sighting->now;
    copy_client(key->refused_client, sighting->client);
}

void entry_take_traffic(struct listed_key *key, const int64_t bytes[SIDES], int64_t weight,
                        int64_t now) {
    fade(key, now);
    key->recent_requests += (double)weight;
    for (size_t side = 0; side < SIDES; side++) {
        key->recent_bytes += (double)(bytes[side] * weight);
        key->wire_bytes[side] += bytes[side] * weight;
        key->largest[side] = max_i64(key->largest[side], bytes[side]);
        if (bytes[side] >= NOTABLE_MESSAGE)
            key->large_at = now;
    }
}

struct span listed_name(const struct listed_key *key) {
    return (struct span){key->name, (size_t)min_i64((int64_t)key->name_len, LISTED_NAME_BYTES)};
}

const struct rule *listed_rule(const struct listed_key *key, const struct policy *policy) {
    return policy_match(policy, key->name, listed_name(key).len);
}

/* A sum that has been kept for only a short while is not yet as large as its rate will make it. */
double listed_rate(const struct listed_key *key, double sum, int64_t now) {
    double seconds =
        FADING_MS / 1000.0 * (1 - fading(max_i64(now - key->listed_at, SHORTEST_RATE_MS)));
    return sum * fading(now - key->faded_at) / seconds;
}

struct key_size size_limits(const struct key_size *size, const struct rule *rule) {
    if (!rule)
        return (struct key_size){0};
    bool splits = rule->action == ACTION_SPLIT && size->type != TYPE_STREAM;
    int64_t elements = splits ? rule->max_total_elements : rule->max_elements;
    int64_t bytes = splits ? rule->max_total_bytes : rule->max_bytes;
    return size->type == TYPE_STRING ? (struct key_size){.size = bytes}
                                     : (struct key_size){.size = elements, .memory = bytes};
}

static double share(int64_t used, int64_t limit) {
    return used == SIZE_UNKNOWN || limit == 0 ? SIZE_UNKNOWN : (double)used / (double)limit;
}

double size_fullness(const struct key_size *size, const struct rule *rule) {
    struct key_size limits = size_limits(size, rule);
    return fmax(share(size->size, limits.size), share(size->memory, limits.memory));
}

double listed_score(const struct listed_key *key, enum ranking ranking, const struct rule *rule,
                    int64_t now) {
    static const struct rule usual = {.max_elements = USUAL_MAX_ELEMENTS,
                                      .max_bytes = USUAL_MAX_BYTES};
    double rate = 0;
    switch (ranking) {
    case RANK_BIGGEST:
        return size_fullness(&key->size, &usual);
    case RANK_FULLEST:
        return size_fullness(&key->size, rule);
    case RANK_GROWING:
        rate = key->recent_growth > 0 ? listed_rate(key, key->recent_growth, now) : 0;
        return rate < LEAST_GROWTH ? 0 : rate / (double)size_limits(&key->size, &usual).size;
    case RANK_REFUSED:
        return (double)(key->refused + key->observed) *
               score_fading(ranking, now - key->refused_at);
    case RANK_TRAFFIC:
        rate = listed_rate(key, key->recent_bytes, now);
        return rate < LEAST_TRAFFIC ? 0 : rate;
    default:
        return key->large_at
                   ? (double)max_i64(key->largest[REQUEST_SIDE], key->largest[REPLY_SIDE]) *
                         score_fading(ranking, now - key->large_at)
                   : 0;
    }
}

double score_fading(enum ranking ranking, int64_t age) {
    if (ranking == RANK_GROWING || ranking == RANK_TRAFFIC)
        return fading(age);
    return ranking <= RANK_FULLEST || age < EVENT_LIFETIME_MS;
}
