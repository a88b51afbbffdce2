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

void report_refusal(const struct writer *writer, const struct rule *rule, struct span key,
                    const struct excess *excess, struct text *out) {
    struct sentence sentence = describe(rule, key, "would have", excess);
    stat_add(&writer->keeper->loop->stats, STAT_WRITES_REFUSED, 1);
    text_append(out, SPAN("-BIGKEY "));
    text_append(out, span_of(sentence.text));
    text_append(out, SPAN("\r\n"));
    if (log_allowed(LOG_VERDICT))
        log_line("refused a write from %s: %s", writer->name, sentence.text);
}

void report_observed(const struct writer *writer, const struct rule *rule, struct span key,
                     const struct excess *excess, int64_t writes) {
    bool trims = rule->action == ACTION_TRIM && excess->limit == LIMIT_ELEMENTS;
    stat_add(&writer->keeper->loop->stats, STAT_WRITES_OBSERVED, writes);
    if (log_allowed(LOG_VERDICT))
        log_line("would %s a write from %s: %s", trims ? "trim after" : "refuse", writer->name,
                 describe(rule, key, "has", excess).text);
}

void report_level(const struct writer *writer, const struct ticket *ticket, enum limit limit,
                  int64_t size, enum level level) {
    const char *cause = "";
    if (ticket->kind == CHANGE_SCRIPT)
        cause = " after a script";
    else if (level == LEVEL_OVER && rule_enforces(writer->keeper->budgets->policy, ticket->rule) &&
             (limit != LIMIT_MEMORY || size > ticket->rule->max_bytes * 11 / 10))
        cause = ", grown outside keycap,";
    if (log_allowed(LOG_KEY_STATE))
        log_line("a key is %s its budget%s on a write from %s: %s",
                 level == LEVEL_OVER ? "over" : "near", cause, writer->name,
                 describe(ticket->rule, ticket->key, "has", &(struct excess){limit, size, NOT_READ})
                     .text);
}

void report_trimmed(const struct writer *writer, const struct rule *rule, struct span key,
                    int64_t elements) {
    stat_add(&writer->keeper->loop->stats, STAT_ELEMENTS_TRIMMED, elements);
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
