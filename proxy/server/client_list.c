/* Finds clients on all threads by CLIENT LIST's and CLIENT KILL's filters. */
#include "client_list.h"

#include <inttypes.h>

static const char *text_of(const struct card *card, enum card_text which) {
    if (card->texts[which])
        return card->texts[which];
    return which == CARD_USER ? "default" : "";
}

static bool is_subscriber(const struct card *card) {
    return card->numbers[CARD_CHANNELS] || card->numbers[CARD_PATTERNS] ||
           card->numbers[CARD_SHARDS];
}

/* ID takes any number of values. */
static bool has_id(const struct card *card, const struct statement *statement, size_t *at) {
    bool found = false;
    int64_t id = 0;
    for (; *at + 1 < statement->argc && span_to_integer(statement->argv[*at + 1], &id); ++*at)
        found |= id == card->id;
    --*at;
    return found;
}

/* ANSWER_UNKNOWN for a filter that keycap does not have. */
static enum answer passes(const struct card *card, const struct client *asker,
                          const struct statement *statement, size_t *at) {
    const struct {
        const char *filter;
        const char *value;
    } texts[] = {{"addr", card->address},
                 {"laddr", card->local_address},
                 {"user", text_of(card, CARD_USER)},
                 {"name", text_of(card, CARD_NAME)},
                 {"lib-name", text_of(card, CARD_LIB_NAME)},
                 {"lib-ver", text_of(card, CARD_LIB_VERSION)}};
    struct span filter = statement->argv[*at];
    struct span value = statement->argv[*at + 1];
    int64_t age = 0;
    bool passed = false;
    size_t i = 0;
    while (i < COUNT_OF(texts) && !span_is(filter, texts[i].filter))
        i++;
    if (i < COUNT_OF(texts))
        passed = span_equals(value, span_of(texts[i].value));
    else if (span_is(filter, "id"))
        passed = has_id(card, statement, at);
    else if (span_is(filter, "type"))
        passed = span_is(value, is_subscriber(card) ? "pubsub" : "normal");
    else if (span_is(filter, "skipme"))
        passed = card != &asker->card || span_is(value, "no");
    else if (span_is(filter, "maxage") && span_to_integer(value, &age))
        passed = (client_now(asker) - card->created_at) / 1000 >= age;
    else
        return ANSWER_UNKNOWN;
    return passed ? ANSWER_YES : ANSWER_NO;
}

static enum answer matches(const struct card *card, const struct client *asker,
                           const struct statement *statement) {
    enum answer all = card->killed ? ANSWER_NO : ANSWER_YES;
    for (size_t at = 2; at + 1 < statement->argc; at += 2) {
        enum answer answer = passes(card, asker, statement, &at);
        if (answer == ANSWER_UNKNOWN)
            return answer;
        all = answer == ANSWER_NO ? answer : all;
    }
    return all;
}

static void write_flags(const struct card *card, struct text *out) {
    const bool set[] = {card->numbers[CARD_MONITORS], is_subscriber(card),
                        card->numbers[CARD_QUEUED] >= 0, card->numbers[CARD_BLOCKED],
                        card->redirect != NOT_TRACKING};
    size_t before = text_slice(out).bytes.len;
    for (size_t i = 0; i < COUNT_OF(set); i++)
        text_append(out, (struct span){&"OPxbt"[i], set[i]});
    if (text_slice(out).bytes.len == before)
        text_append(out, SPAN("N"));
}

static void write_line(const struct card *card, int64_t now, struct text *out) {
    text_printf(
        out,
        "id=%" PRId64 " addr=%s laddr=%s fd=%d name=%s age=%" PRId64 " idle=%" PRId64 " flags=",
        card->id, card->address, card->local_address, card->fd, text_of(card, CARD_NAME),
        max_i64(now - card->created_at, 0) / 1000, max_i64(now - card->active_at, 0) / 1000);
    write_flags(card, out);
    text_printf(out,
                " db=%d sub=%d psub=%d ssub=%d multi=%d qbuf=0 qbuf-free=0 argv-mem=0 multi-mem=0 "
                "rbs=0 rbp=0 obl=0 oll=0 omem=0 tot-mem=0 events=r cmd=%s user=%s redir=%" PRId64
                " resp=%d lib-name=%s lib-ver=%s\n",
                card->numbers[CARD_DB], card->numbers[CARD_CHANNELS], card->numbers[CARD_PATTERNS],
                card->numbers[CARD_SHARDS], card->numbers[CARD_QUEUED], card->command,
                text_of(card, CARD_USER), card->redirect, card->numbers[CARD_PROTOCOL],
                text_of(card, CARD_LIB_NAME), text_of(card, CARD_LIB_VERSION));
}

static bool knows_filters(struct client *asker, const struct statement *statement,
                          struct text *out) {
    if (matches(&asker->card, asker, statement) != ANSWER_UNKNOWN)
        return true;
    write_error(out, "ERR keycap does not have one of these filters");
    return false;
}

void clients_list(struct client *asker, const struct statement *statement, struct text *out) {
    struct server *server = asker->worker->server;
    bool only_itself = span_is(statement->argv[1], "info");
    struct text lines = {0};
    pthread_mutex_lock(&server->registry_lock);
    if (knows_filters(asker, statement, out)) {
        if (only_itself)
            write_line(&asker->card, client_now(asker), &lines);
        for (const struct card *card = server->cards; card && !only_itself; card = card->hh.next) {
            if (matches(card, asker, statement) == ANSWER_YES)
                write_line(card, client_now(asker), &lines);
        }
        write_verbatim(out, client_protocol(asker), text_slice(&lines).bytes);
    }
    pthread_mutex_unlock(&server->registry_lock);
    text_release(&lines);
}

static void close_killed(struct client *client, struct span unused) {
    (void)unused;
    client_close(client);
}

static bool is_doomed(const struct card *card, const struct client *asker,
                      const struct statement *statement) {
    if (statement->argc == 3)
        return !card->killed && span_equals(statement->argv[2], span_of(card->address));
    bool spares_itself = true;
    for (size_t i = 2; i + 1 < statement->argc; i++)
        spares_itself &= !span_is(statement->argv[i], "skipme");
    return matches(card, asker, statement) == ANSWER_YES &&
           (card != &asker->card || !spares_itself);
}

void clients_kill(struct client *asker, const struct statement *statement, struct text *out) {
    struct server *server = asker->worker->server;
    int64_t killed = 0;
    pthread_mutex_lock(&server->registry_lock);
    bool valid = knows_filters(asker, statement, out);
    for (struct card *card = server->cards; card && valid; card = card->hh.next) {
        if (!is_doomed(card, asker, statement))
            continue;
        killed++;
        card->killed = true;
        if (card == &asker->card)
            client_end(asker);
        else
            registry_send(card, close_killed, SPAN(""));
    }
    pthread_mutex_unlock(&server->registry_lock);
    if (valid && statement->argc == 3)
        text_append(out, killed ? SPAN("+OK\r\n") : SPAN("-ERR No such client\r\n"));
    else if (valid)
        write_header(out, ':', killed);
}
