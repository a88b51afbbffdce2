#include "tools/measure.h"

#include "keycap/memory.h"
#include "tools/report_parts.h"

#include <stdlib.h>
#include <time.h>

enum {
    FIRST_SAMPLES = 64,
    CLOSE_SAMPLES = 50000,
    /* No element that MEMORY USAGE visits by itself is smaller. */
    LEAST_ELEMENT_BYTES = 24,
    /* Redis answers a pipeline without a pause, so one round trip visits only so many. */
    ELEMENTS_A_ROUND = 10000,
    PTTL_OF_NO_KEY = -2,
};

/* One command for each of some keys. */
struct question {
    /* Returns how many elements Redis may visit for it. */
    int64_t (*ask)(struct session *session, struct batch *batch, const struct measured_key *key);
    /* Returns false if the key is gone. */
    bool (*hear)(struct measured_key *key, struct span reply);
    bool (*matters)(const struct session *session, const struct measured_key *key); /* or NULL */
};

void measured_list_add(struct measured_list *list, struct span name) {
    if (list->count == list->capacity) {
        list->capacity = list->capacity * 2 + 1;
        list->keys = mem_resize(list->keys, list->capacity * sizeof *list->keys);
    }
    list->keys[list->count++] = (struct measured_key){.name = name, .length = REPORT_UNKNOWN};
}

void measured_list_fill(struct measured_list *list, const struct span *names, size_t count) {
    list->count = 0;
    for (size_t i = 0; i < count; i++)
        measured_list_add(list, names[i]);
}

void measured_list_release(struct measured_list *list) {
    free(list->keys);
    *list = (struct measured_list){0};
}

static void close_gaps(struct measured_list *list) {
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (!list->keys[i].dropped && kept++ != i)
            list->keys[kept - 1] = list->keys[i];
    }
    list->count = kept;
}

static bool hear(struct session *session, const struct question *question, struct measured_key *key,
                 struct span reply) {
    if (reply_bars_key(reply)) {
        session->keys_barred++;
        return false;
    }
    /* A key of another type has taken the name since the last question. */
    return !span_starts(reply, "-WRONGTYPE") && session_accepts(session, reply) &&
           question->hear(key, reply);
}

static void ask_each(struct session *session, struct measured_list *list,
                     struct question question) {
    close_gaps(list);
    struct measured_key **asked = mem_zalloc(list->count * sizeof *asked);
    for (size_t next = 0; next < list->count && !session->failed;) {
        struct batch batch = {0};
        for (int64_t work = 0; next < list->count && work < ELEMENTS_A_ROUND; next++) {
            struct measured_key *key = asked[batch.count] = &list->keys[next];
            if (!question.matters || question.matters(session, key))
                work += question.ask(session, &batch, key);
        }
        bool answered = session_await(session, &batch);
        for (size_t i = 0; answered && i < batch.count; i++)
            asked[i]->dropped = !hear(session, &question, asked[i], batch_reply(&batch, i));
        batch_clear(&batch);
    }
    free(asked);
    if (session->failed)
        list->count = 0;
    close_gaps(list);
}

static int64_t ask_memory(struct session *session, struct batch *batch,
                          const struct measured_key *key, int64_t samples) {
    SESSION_SEND(session, batch, reading_key(key->name), SPAN("MEMORY"), SPAN("USAGE"), key->name,
                 SPAN("SAMPLES"), DIGITS(samples));
    return min_i64(key->memory / LEAST_ELEMENT_BYTES, samples);
}

static int64_t ask_memory_first(struct session *session, struct batch *batch,
                                const struct measured_key *key) {
    return ask_memory(session, batch, key, FIRST_SAMPLES);
}

static int64_t ask_memory_again(struct session *session, struct batch *batch,
                                const struct measured_key *key) {
    return ask_memory(session, batch, key, EXACT_MEMORY_UP_TO);
}

static int64_t ask_memory_closely(struct session *session, struct batch *batch,
                                  const struct measured_key *key) {
    return ask_memory(session, batch, key, CLOSE_SAMPLES);
}

static bool hear_memory(struct measured_key *key, struct span reply) {
    return reply_to_integer(reply, &key->memory);
}

static bool may_be_an_estimate(const struct session *session, const struct measured_key *key) {
    (void)session;
    return key->memory > FIRST_SAMPLES * LEAST_ELEMENT_BYTES;
}

void measure_memory(struct session *session, struct measured_list *list) {
    ask_each(session, list, (struct question){ask_memory_first, hear_memory, NULL});
    ask_each(session, list, (struct question){ask_memory_again, hear_memory, may_be_an_estimate});
}

void measure_memory_closely(struct session *session, struct measured_list *list,
                            bool (*matters)(const struct session *, const struct measured_key *)) {
    ask_each(session, list, (struct question){ask_memory_closely, hear_memory, matters});
}

static void keep_word(char word[KEY_WORD_SIZE], struct span text) {
    snprintf(word, KEY_WORD_SIZE, "%.*s", (int)text.len, text.data);
}

static int64_t ask_type(struct session *session, struct batch *batch,
                        const struct measured_key *key) {
    SESSION_SEND(session, batch, reading_key(key->name), SPAN("TYPE"), key->name);
    return 1;
}

static bool hear_type(struct measured_key *key, struct span reply) {
    keep_word(key->type_name, reply_text(reply));
    key->type = type_named(reply_text(reply));
    return key->type != TYPE_NONE;
}

static bool has_length(const struct session *session, const struct measured_key *key) {
    (void)session;
    return type_size_command(key->type);
}

static int64_t ask_length(struct session *session, struct batch *batch,
                          const struct measured_key *key) {
    SESSION_SEND(session, batch, reading_key(key->name), span_of(type_size_command(key->type)),
                 key->name);
    return 1;
}

static bool hear_length(struct measured_key *key, struct span reply) {
    return reply_to_integer(reply, &key->length);
}

static bool is_stream(const struct session *session, const struct measured_key *key) {
    (void)session;
    return key->type == TYPE_STREAM;
}

static int64_t ask_head(struct session *session, struct batch *batch,
                        const struct measured_key *key) {
    SESSION_SEND(session, batch, reading_key(key->name), SPAN("XRANGE"), key->name,
                 SPAN(HEAD_EPOCH), SPAN(HEAD_EPOCH), SPAN("COUNT"), SPAN("1"));
    return 1;
}

static bool hear_head(struct measured_key *key, struct span reply) {
    key->is_split = head_read_reply(key->name, reply, &key->head);
    if (key->is_split) {
        key->type = key->head.type;
        key->length = key->type == TYPE_OTHER ? REPORT_UNKNOWN : key->head.size;
        keep_word(key->type_name,
                  key->type == TYPE_OTHER ? SPAN("unknown") : span_of(type_name(key->type)));
    }
    return true;
}

void measure_length(struct session *session, struct measured_list *list) {
    ask_each(session, list, (struct question){ask_type, hear_type, NULL});
    ask_each(session, list, (struct question){ask_length, hear_length, has_length});
    ask_each(session, list, (struct question){ask_head, hear_head, is_stream});
}

static int64_t ask_encoding(struct session *session, struct batch *batch,
                            const struct measured_key *key) {
    SESSION_SEND(session, batch, reading_key(key->name), SPAN("OBJECT"), SPAN("ENCODING"),
                 key->name);
    return 1;
}

static bool hear_encoding(struct measured_key *key, struct span reply) {
    keep_word(key->encoding, key->is_split ? SPAN("split") : reply_text(reply));
    return !reply_is_nil(reply);
}

/* PEXPIRETIME would be exact, but Redis 6.2 lacks it. */
static int64_t ask_expiry(struct session *session, struct batch *batch,
                          const struct measured_key *key) {
    SESSION_SEND(session, batch, reading_key(key->name), SPAN("PTTL"), key->name);
    return 1;
}

static bool hear_expiry(struct measured_key *key, struct span reply) {
    int64_t left = PTTL_OF_NO_KEY;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    reply_to_integer(reply, &left);
    int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    key->expires_at = left < 0 ? 0 : now_ms + min_i64(left, INT64_MAX - now_ms);
    return left != PTTL_OF_NO_KEY;
}

void measure_details(struct session *session, struct measured_list *list) {
    ask_each(session, list, (struct question){ask_encoding, hear_encoding, NULL});
    ask_each(session, list, (struct question){ask_expiry, hear_expiry, NULL});
}

static bool passes(int64_t size, int64_t limit) {
    return limit > 0 && size > limit;
}

bool measured_is_over(const struct measured_key *key, struct size_limits limits) {
    if (key->type == TYPE_STRING)
        return passes(key->length, limits.bytes);
    return passes(key->length, limits.elements) || passes(key->memory, limits.bytes);
}

void measured_print(struct session *session, const struct measured_key *key, bool is_first) {
    const char *unit = key->type == TYPE_STRING ? "value bytes" : "elements";
    char *name = name_as_text(key->name);
    progress_erase(&session->progress);
    if (is_first)
        printf("%3s  %-9s %12s %13s %-11s  %s\n", "DB", "TYPE", "REDIS MEMORY", "LENGTH", "",
               "KEY");
    printf("%3d  %-9s %12s %13s %-11s  %s\n", session_database(session), key->type_name,
           key->memory > 0 ? figure_bytes(key->memory).text : "-",
           key->length < 0 ? "-" : figure_count(key->length).text, key->length < 0 ? "" : unit,
           name);
    free(name);
    if (fflush(stdout) != 0)
        session_fail(session, "cannot write to standard output");
}

struct report_key measured_for_report(const struct session *session,
                                      const struct measured_key *key) {
    return (struct report_key){.database = session_database(session),
                               .name = key->name,
                               .type = span_of(key->type_name),
                               .encoding = span_of(key->encoding),
                               .memory = key->memory,
                               .elements = key->length,
                               .largest_element =
                                   key->type == TYPE_STRING ? key->length : REPORT_UNKNOWN,
                               .expires_at = key->expires_at};
}
