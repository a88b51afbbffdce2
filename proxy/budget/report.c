/* What budgets tell clients and the log. */
#include "internal.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *setting;
    const char *unit;
} limits[] = {
    [LIMIT_ELEMENTS] = {"max_elements", "elements"},
    [LIMIT_LENGTH] = {"max_bytes", "value bytes"},
    [LIMIT_MEMORY] = {"max_bytes", "bytes of Redis memory"},
    [LIMIT_ELEMENT_BYTES] = {"max_element_bytes", "value bytes in one element"},
};

int64_t limit_of(const struct rule *rule, enum limit limit) {
    if (limit == LIMIT_ELEMENT_BYTES)
        return rule->max_element_bytes;
    return limit == LIMIT_ELEMENTS ? rule->max_elements : rule->max_bytes;
}

struct sighting sighting_of(const struct writer *writer, const struct rule *rule, struct span key) {
    const struct bookkeeper *keeper = writer->keeper;
    return (struct sighting){
        keeper->budgets->watchlist, db_of(writer->caller), key, rule, writer->name,
        keeper->loop->now};
}

static void count_event(const struct writer *writer, const struct sighting *sighting,
                        enum rule_event event, int64_t count) {
    static const enum stat_id totals[RULE_EVENTS] = {
        [EVENT_WRITE_REFUSED] = STAT_WRITES_REFUSED,
        [EVENT_WRITE_OBSERVED] = STAT_WRITES_OBSERVED,
        [EVENT_WRITE_TRIMMED] = STAT_WRITES_TRIMMED,
        [EVENT_READ_REFUSED] = STAT_READS_REFUSED,
        [EVENT_READ_OBSERVED] = STAT_READS_OBSERVED,
        [EVENT_KEY_NEAR] = STAT_KEYS_NEAR,
        [EVENT_KEY_OVER] = STAT_KEYS_OVER,
        [EVENT_ELEMENT_TRIMMED] = STAT_ELEMENTS_TRIMMED};
    struct stats *stats = &writer->keeper->loop->stats;
    stat_add(stats, totals[event], count);
    sighting->rule->counts->events[event] += count;
    if (event == EVENT_WRITE_REFUSED)
        stat_add(stats, STAT_ERRORS_BIGKEY, count);
    if (event == EVENT_WRITE_REFUSED || event == EVENT_READ_REFUSED)
        watchlist_note_refusals(sighting, count, 0);
    else if (event == EVENT_WRITE_OBSERVED || event == EVENT_READ_OBSERVED)
        watchlist_note_refusals(sighting, 0, count);
}

void report_event(const struct writer *writer, const struct rule *rule, struct span key,
                  enum rule_event event, int64_t count) {
    struct sighting sighting = sighting_of(writer, rule, key);
    count_event(writer, &sighting, event, count);
}

_Static_assert((int)NOT_READ == (int)SIZE_UNKNOWN, "readings go to the watchlist as they are");

void report_size(const struct writer *writer, const struct ticket *ticket, int db, int64_t size,
                 int64_t memory) {
    struct sighting sighting = sighting_of(writer, ticket->rule, ticket->key);
    sighting.db = db;
    if (size > 0)
        watchlist_note_size(&sighting, &(struct key_size){ticket->type, size, memory, false});
}

struct sentence {
    char text[640];
};

static struct quoted prefix_of(const struct rule *rule) {
    return quote((struct span){rule->prefix, rule->prefix_len});
}

static struct sentence describe(const struct rule *rule, struct span key, const char *verb,
                                const struct excess *excess) {
    struct sentence sentence;
    char before[48] = "";
    if (excess->before != NOT_READ)
        (void)snprintf(before, sizeof before, "has %" PRId64 " and ", excess->before);
    (void)snprintf(sentence.text, sizeof sentence.text,
                   "key %s %s%s %" PRId64 " %s; rule %s sets %s to %" PRId64, quote(key).text,
                   before, verb, excess->size, limits[excess->limit].unit, prefix_of(rule).text,
                   limits[excess->limit].setting, limit_of(rule, excess->limit));
    return sentence;
}

void report_refusal(const struct writer *writer, const struct refused_key *key,
                    const struct excess *excess, struct text *out) {
    struct sentence sentence = describe(key->rule, key->name, "would have", excess);
    struct sighting sighting = sighting_of(writer, key->rule, key->name);
    sighting.db = key->db;
    count_event(writer, &sighting, EVENT_WRITE_REFUSED, 1);
    /* No write to a full key succeeds, so nothing else would bring its size up to date. */
    if (key->size.type != TYPE_UNKNOWN && key->size.size > 0)
        watchlist_note_size(&sighting, &key->size);
    text_append(out, SPAN("-BIGKEY "));
    text_append(out, span_of(sentence.text));
    text_append(out, SPAN("\r\n"));
    if (log_allowed(LOG_VERDICT))
        log_line("refused a write from %s: %s", writer->name, sentence.text);
}

void report_observed(const struct writer *writer, const struct rule *rule, struct span key,
                     const struct excess *excess, int64_t writes) {
    bool trims = rule->action == ACTION_TRIM && excess->limit == LIMIT_ELEMENTS;
    report_event(writer, rule, key, EVENT_WRITE_OBSERVED, writes);
    if (log_allowed(LOG_VERDICT))
        log_line("would %s a write from %s: %s", trims ? "trim after" : "refuse", writer->name,
                 describe(rule, key, "has", excess).text);
}

void report_level(const struct writer *writer, const struct ticket *ticket, enum limit limit,
                  int64_t size, enum level level) {
    const char *cause = "";
    if (ticket->kind == CHANGE_SCRIPT)
        cause = " after a script";
    else if (level == LEVEL_OVER &&
             rule_stops(writer->keeper->policy, ticket->rule, ticket->type) &&
             (limit != LIMIT_MEMORY || size > ticket->rule->max_bytes * 11 / 10))
        cause = ", grown outside keycap,";
    report_event(writer, ticket->rule, ticket->key,
                 level == LEVEL_OVER ? EVENT_KEY_OVER : EVENT_KEY_NEAR, 1);
    if (log_allowed(LOG_KEY_STATE))
        log_line("a key is %s its budget%s on a write from %s: %s",
                 level == LEVEL_OVER ? "over" : "near", cause, writer->name,
                 describe(ticket->rule, ticket->key, "has", &(struct excess){limit, size, NOT_READ})
                     .text);
}

void report_trimmed(const struct writer *writer, const struct rule *rule, struct span key,
                    int64_t elements) {
    report_event(writer, rule, key, EVENT_WRITE_TRIMMED, 1);
    report_event(writer, rule, key, EVENT_ELEMENT_TRIMMED, elements);
    if (log_allowed(LOG_VERDICT))
        log_line("trimmed %" PRId64 " elements after a write from %s: key %s, rule %s", elements,
                 writer->name, quote(key).text, prefix_of(rule).text);
}

void report_missing_right(const struct writer *writer, struct span key, struct span right,
                          struct text *out) {
    stat_add(&writer->keeper->loop->stats, STAT_WRITES_REFUSED, 1);
    write_error(out, "NOPERM keycap cannot check the budget of key %s: this user may not run %.*s",
                quote(key).text, (int)right.len, right.data);
    if (log_allowed(LOG_VERDICT))
        log_line("refused a write from %s to key %s: its user may not run %.*s", writer->name,
                 quote(key).text, (int)right.len, right.data);
}
