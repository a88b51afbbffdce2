#include "client.h"

struct letter {
    struct task task;
    struct server *server;
    int64_t id;
    letter_handler *handler;
    size_t len;
    char content[];
};

void registry_add(struct server *server, struct card *card) {
    pthread_mutex_lock(&server->registry_lock);
    card->id = ++server->last_client_id;
    HASH_ADD(hh, server->cards, id, sizeof card->id, card);
    pthread_mutex_unlock(&server->registry_lock);
}

void registry_remove(struct server *server, struct card *card) {
    pthread_mutex_lock(&server->registry_lock);
    HASH_DELETE(hh, server->cards, card);
    pthread_mutex_unlock(&server->registry_lock);
}

bool card_has_room(const struct statement *statement) {
    const size_t always_fits = 256;
    return statement->request.bytes.len <= always_fits ||
           account_has_room(statement->request.bytes.len);
}

void card_set_text(struct card *card, enum card_text which, struct span text) {
    char *old = card->texts[which];
    char *copy = NULL;
    text.len = strnlen(text.data, text.len);
    if (text.len == 0 && !old)
        return;
    if (text.len > 0)
        copy = memcpy(account_zalloc(text.len + 1), text.data, text.len);
    pthread_mutex_lock(&card->worker->server->registry_lock);
    card->texts[which] = copy;
    pthread_mutex_unlock(&card->worker->server->registry_lock);
    if (old)
        account_free(old, strlen(old) + 1);
}

struct card *registry_find(struct server *server, int64_t id) {
    struct card *card = NULL;
    HASH_FIND(hh, server->cards, &id, sizeof id, card);
    return card;
}

/* Only this thread can free the client, so it may be used once the lock is released. */
static void open_letter(struct task *task) {
    struct letter *letter = CONTAINER_OF(task, struct letter, task);
    pthread_mutex_lock(&letter->server->registry_lock);
    struct card *card = registry_find(letter->server, letter->id);
    pthread_mutex_unlock(&letter->server->registry_lock);
    if (card)
        letter->handler(CONTAINER_OF(card, struct client, card),
                        (struct span){letter->content, letter->len});
    account_free(letter, sizeof *letter + letter->len);
}

void registry_send(const struct card *card, letter_handler *handle, struct span content) {
    struct letter *letter = account_alloc(sizeof *letter + content.len);
    *letter =
        (struct letter){{.run = open_letter}, card->worker->server, card->id, handle, content.len};
    memcpy(letter->content, content.data, content.len);
    loop_post(&card->worker->loop, &letter->task);
}
