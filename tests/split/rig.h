/* What the tests of split keys share: keycap with a split rule, and checks made straight on Redis.
 *
 * KEYCAP_TEST_CONTROL=1 is a control run, which tests the tests: the rule only observes, so plain
 * Redis answers, and the checks here that a key is split or within budget are left out. */
#ifndef TESTS_SPLIT_RIG_H
#define TESTS_SPLIT_RIG_H

#include "support/harness.h"

#define SPLITKEY "-SPLITKEY *"
#define WRONGTYPE "-WRONGTYPE *"

/* In the name of every piece, after the name of its key. */
#define PIECE_MARK ":keycap-piece:"
#define PREFIX_RECORD "keycap:split-prefixes"

/* The rule for the keys that begin with "k:". A limit of 0 is left out. */
struct split_rule {
    int elements;
    int bytes;
    bool compress;
    const char *more; /* NULL, or further settings: "max_total_elements: 9" */
};

struct split_rig {
    struct server *redis;    /* The one server, or the cluster's seed. */
    struct cluster *cluster; /* NULL for one server. */
    struct split_rule rule;
    struct proxy *proxy;
    struct conn *client; /* Through keycap, in RESP2. */
};

bool split_control_run(void);
void skip_in_control_run(void);
/* The "rules:" line of a configuration. */
const char *split_rule_yaml(struct split_rule rule);

/* `yaml` goes before the rule, as for proxy_start. */
struct split_rig split_rig_on_server(struct server *redis, struct split_rule rule,
                                     const char *yaml);
struct split_rig split_rig_on_cluster(struct cluster *cluster, struct split_rule rule,
                                      const char *yaml);
/* A new server, and keycap with nothing but the rule. */
struct split_rig split_rig_start(struct split_rule rule);
/* One more keycap process with the same rule. */
struct proxy *split_rig_add_proxy(const struct split_rig *rig, const char *yaml);

/* A direct connection to the server that holds the key. */
struct conn *split_holder(const struct split_rig *rig, const char *key);

/* The rest looks at database 0, through the `admin` connections of the primaries that run. */
bool key_is_split(const struct split_rig *rig, const char *key);
/* The names of the key's pieces and bookkeeping, as a reply on split_holder's connection. */
struct reply *split_pieces(const struct split_rig *rig, const char *key);
/* Every stored key: users' keys, heads, pieces and bookkeeping. */
long long split_stored_keys(const struct split_rig *rig);

#define EXPECT_SPLIT(rig, key) expect_split(__FILE__, __LINE__, rig, key, 1)
/* The key is split, and has at least so many pieces. */
#define EXPECT_PIECES(rig, key, least) expect_split(__FILE__, __LINE__, rig, key, least)
#define EXPECT_UNSPLIT(rig, key)                                                                   \
    REQUIRE(!key_is_split(rig, key) && split_pieces(rig, key)->count == 0, "%s is split", key)

/* NULL, or a description of a piece or an ordinary key under the rule that is over budget. It sees
 * each server at one moment. A collection may pass `bytes` by 10% and by `write_bytes`. */
const char *split_over_budget(const struct split_rig *rig, int write_bytes);
/* The same for the stored keys that match a pattern. */
const char *split_over_budget_among(const struct split_rig *rig, const char *pattern,
                                    int write_bytes);
#define EXPECT_WITHIN_BUDGET(rig) expect_within_budget(__FILE__, __LINE__, rig)

/* No piece is stored, now. */
#define EXPECT_NO_PIECES(rig) expect_none_stored(__FILE__, __LINE__, rig, "*" PIECE_MARK "*", 0)
/* Waits until no key at all is stored. */
#define EXPECT_NOTHING_LEFT(rig) expect_none_stored(__FILE__, __LINE__, rig, "*", PATIENCE_MS)

void expect_split(const char *file, int line, const struct split_rig *rig, const char *key,
                  size_t least_pieces);
void expect_within_budget(const char *file, int line, const struct split_rig *rig);
void expect_none_stored(const char *file, int line, const struct split_rig *rig,
                        const char *pattern, int wait_ms);

#endif
