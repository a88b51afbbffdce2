/* What the budget tests share: a server behind keycap, the collection types, floods and logs. */
#ifndef TESTS_BUDGET_RIG_H
#define TESTS_BUDGET_RIG_H

#include "support/harness.h"

#define BIGKEY "-BIGKEY *"

/* One rule for the keys that begin with "k:". */
#define RULE(settings) "rules: [{prefix: 'k:', " settings "}]\n"

/* Rights for rig_add_user. */
#define WITHOUT_SCRIPTS "~* +@all -@scripting"
#define WITHOUT_SCRIPTS_OR_WATCH "~* +@all -@scripting -@transaction"

/* keycap trusts a reading for a second. This is safely longer. */
enum { READING_EXPIRED_MS = 1200 };

struct rig {
    struct server *redis;
    struct proxy *proxy;
    struct conn *client; /* Through keycap. */
    struct conn *direct; /* Round it. */
};

struct rig rig_with_rules(const char *yaml);
/* The same, but skips the test on a server without the command. */
struct rig rig_that_knows(const char *command, const char *rules);
/* Makes or resets the user "app", with the password "secret". */
void rig_add_user(struct server *server, const char *rights);
/* Logs in as that user, and returns `conn`. */
struct conn *rig_log_in(struct conn *conn);

struct collection {
    const char *type;
    const char *size_command;
    const char *add_command;
    const char *before_element;
    const char *after_element;
};

enum { LIST, SET, HASH, SORTED_SET, STREAM, COLLECTION_TYPES };
extern const struct collection collections[COLLECTION_TYPES];

#define FOR_EACH_COLLECTION(name)                                                                  \
    for (const struct collection *(name) = collections; (name) < collections + COLLECTION_TYPES;   \
         (name)++)

void collection_queue_add(struct conn *conn, const struct collection *collection, const char *key,
                          const char *element);
/* These add elements that no earlier call has. Each of the second's must be accepted. */
struct reply *collection_add(struct conn *conn, const struct collection *collection,
                             const char *key);
void collection_fill(struct conn *conn, const struct collection *collection, const char *key,
                     int count);
long long collection_size(struct conn *conn, const struct collection *collection, const char *key);

/* Connections that write at the same time, spread over keycap's processes and threads. */
enum { CROWD_SIZE = 12 };

struct crowd {
    struct conn *clients[CROWD_SIZE];
};

struct crowd crowd_over(struct proxy *const proxies[], int count);
void crowd_log_in(struct crowd *crowd);
/* Every client pipelines `depth` new elements, `rounds` times. Returns how many were accepted.
 * Any error but BIGKEY fails the test. */
long long crowd_flood(struct crowd *crowd, const struct collection *collection, const char *key,
                      int rounds, int depth);
/* Floods until well past `room`, and requires that exactly so many were accepted and stored. */
void crowd_fill_exactly(struct crowd *crowd, struct conn *direct,
                        const struct collection *collection, const char *key, int room);

/* The first log line that holds the key in quotes and the phrase: or NULL, or once there is one. */
const char *key_log_line(const struct proxy *proxy, const char *key, const char *phrase);
const char *await_key_log_line(const struct proxy *proxy, const char *key, const char *phrase);

#endif
