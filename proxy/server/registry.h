/* What every thread may know about every client. */
#ifndef KEYCAP_SERVER_REGISTRY_H
#define KEYCAP_SERVER_REGISTRY_H

#include "worker.h"

enum card_text { CARD_NAME, CARD_USER, CARD_LIB_NAME, CARD_LIB_VERSION, CARD_TEXTS };

enum card_number {
    CARD_DB,
    CARD_PROTOCOL,
    CARD_CHANNELS,
    CARD_PATTERNS,
    CARD_SHARDS,
    CARD_QUEUED, /* -1 outside MULTI */
    CARD_BLOCKED,
    CARD_MONITORS,
    CARD_NUMBERS,
};

enum { NOT_TRACKING = -1 };

/* Only the client's own thread writes to it. */
struct card {
    _Atomic(const char *) command;
    _Atomic int64_t active_at;
    _Atomic int64_t redirect; /* a client id, 0 for none, or NOT_TRACKING */
    _Atomic int32_t numbers[CARD_NUMBERS];
    int64_t id;
    int64_t created_at;
    int fd;
    bool killed; /* under the lock, as the texts are */
    char *address;
    char *local_address;
    char *texts[CARD_TEXTS];
    struct worker *worker;
    UT_hash_handle hh;
};

static inline void card_set(struct card *card, enum card_number which, int64_t value) {
    atomic_store_explicit(&card->numbers[which], (int32_t)value, memory_order_relaxed);
}

void registry_add(struct server *server, struct card *card);
void registry_remove(struct server *server, struct card *card);
/* Whether there is memory for the texts that a request may put on a card. */
bool card_has_room(const struct statement *statement);
/* An empty text removes it. */
void card_set_text(struct card *card, enum card_text which, struct span text);
/* Needs the lock. NULL if there is no such client. */
struct card *registry_find(struct server *server, int64_t id);

typedef void letter_handler(struct client *client, struct span content);

/* Runs `handle` on the client's own thread, if it is still there. Needs the lock. */
void registry_send(const struct card *card, letter_handler *handle, struct span content);

#endif
