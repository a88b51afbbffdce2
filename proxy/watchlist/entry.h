/* How an entry of the watchlist changes. */
#ifndef KEYCAP_WATCHLIST_ENTRY_H
#define KEYCAP_WATCHLIST_ENTRY_H

#include "keycap/watchlist.h"

void entry_init(struct listed_key *key, const struct sighting *sighting);
void entry_take_size(struct listed_key *key, const struct key_size *size, int64_t now);
void entry_take_refusals(struct listed_key *key, const struct sighting *sighting, int64_t refused,
                         int64_t observed);
void entry_take_traffic(struct listed_key *key, const int64_t bytes[SIDES], int64_t weight,
                        int64_t now);
void entry_take_sighting(struct listed_key *key, const struct sighting *sighting);
/* What is left of a score that has not been renewed for `age` milliseconds, as a factor. */
double score_fading(enum ranking ranking, int64_t age);

#endif
