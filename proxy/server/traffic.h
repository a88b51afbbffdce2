/* Feeds the latency histogram and the watchlist from requests and their replies. */
#ifndef KEYCAP_SERVER_TRAFFIC_H
#define KEYCAP_SERVER_TRAFFIC_H

#include "request.h"

/* For a request that the worker's sampler has picked, as it is taken and as it is answered. */
void traffic_sample(struct request *request, uint32_t weight);
void traffic_note_latency(const struct request *request);

/* Call one of the next three before each request is answered. Jobs do that by themselves. */
void traffic_note_statement(const struct request *request, const struct statement *statement,
                            struct span reply);
void traffic_note_length(const struct request *request, const struct statement *statement,
                         size_t reply_len);
/* Only while the request's own call is being finished, and if traffic_is_notable(). */
void traffic_note_call(struct request *request, struct span replies);
/* For each part of a run's replies that is passed on early. */
void traffic_note_piece(struct request *request, struct span piece);

static inline bool traffic_is_notable(const struct request *request, struct span replies) {
    return request->flags & REQUEST_SAMPLED || request->call.flags & CALL_BEGUN ||
           (request->call.request.bytes.len | replies.len) >= NOTABLE_MESSAGE;
}

#endif
