/* Keys and rules as named figures, for the status document and for KEYCAP alike. */
#ifndef KEYCAP_ADMIN_FIGURES_H
#define KEYCAP_ADMIN_FIGURES_H

#include "keycap/watchlist.h"

#include <jansson.h>

enum { DEFAULT_TOP = 10, LONGEST_TOP = 100 };

struct view {
    const struct policy *policy;
    int64_t now;
    /* Names stay bytes, and a ranking has only the figures that explain it. */
    bool for_resp;
};

extern const char *const rule_event_names[RULE_EVENTS];

/* Users' bytes as printable ASCII: a backslash is doubled, and any other byte is \xNN. */
void write_printable(struct text *out, struct span bytes);

/* Each returns a new reference. */
json_t *figure_or_null(int64_t number); /* null if it is negative */
json_t *printable_figure(struct span bytes);
json_t *key_figures(const struct view *view, const struct listed_key *key, struct span name);
json_t *top_figures(const struct view *view, struct key_copies copies, size_t depth);
json_t *rules_figures(const struct view *view);

/* A map leaves out its nulls. */
void write_figures(struct text *out, int protocol, json_t *figures);

#endif
