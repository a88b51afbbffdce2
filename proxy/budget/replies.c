/* Reply budgets. A read is refused before it is sent where its size can be told, and otherwise when
 * its reply arrives. */
#include "facts.h"

#include <inttypes.h>

enum {
    /* An element's least framing, and the most that Redis's memory can exceed its bytes by. */
    LEAST_WIRE_BYTES = 6,
    MOST_ELEMENT_OVERHEAD = 256,
    MOST_KEY_OVERHEAD = 4 * 1024,
    MOST_WASTE_FACTOR = 2,
    GAUGE_SAMPLES = 1000,
};

struct gauge {
    struct writer writer;
    struct statement *const *statements;
    size_t count;
    struct facts facts;
    struct task start;
    void (*done)(void *context, enum outcome outcome, struct slice refusal);
    void *context;
};

/* The least that a reply would hold. */
struct extent {
    int64_t elements;
    int64_t bytes;
};

static const struct rule *rule_of_key(const struct writer *writer, struct span key) {
    const struct rule *rule = policy_match(writer->keeper->policy, key.data, key.len);
    return rule && (rule->max_reply_elements || rule->max_reply_bytes) ? rule : NULL;
}

/* A read of several keys falls under the first of their rules that has a reply budget. */
static const struct rule *find_rule(const struct writer *writer, const struct statement *statement,
                                    struct span *key, struct read *read) {
    if (!writer->keeper->has_reply_limits)
        return NULL;
    struct key_list keys = statement_keys(statement);
    for (size_t i = 0; i < keys.count; i++) {
        *key = statement->argv[key_position(&keys, i)];
        const struct rule *rule = rule_of_key(writer, *key);
        if (rule)
            return statement_read(statement, read) ? rule : NULL;
    }
    return NULL;
}

const struct rule *reply_rule(const struct writer *writer, const struct statement *statement) {
    struct span key;
    struct read read;
    return find_rule(writer, statement, &key, &read);
}

static bool has_too_many(const struct rule *rule, struct extent extent) {
    return rule->max_reply_elements && extent.elements > rule->max_reply_elements;
}

static bool exceeds(const struct rule *rule, struct extent extent) {
    return has_too_many(rule, extent) ||
           (rule->max_reply_bytes && extent.bytes > rule->max_reply_bytes);
}

/* Returns whether the read is refused; an observing rule only reports it. */
static bool judge(const struct writer *writer, const struct rule *rule, struct span key,
                  const struct read *read, struct extent extent, struct text *out) {
    bool too_many = has_too_many(rule, extent);
    if (!exceeds(rule, extent))
        return false;
    bool enforced = rule_enforces(writer->keeper->policy, rule);
    struct text why = {0};
    text_printf(&why,
                "key %s would reply with at least %" PRId64 " %s; rule %s sets %s to %" PRId64,
                quote(key).text, too_many ? extent.elements : extent.bytes,
                too_many ? "elements" : "wire bytes",
                quote((struct span){rule->prefix, rule->prefix_len}).text,
                too_many ? "max_reply_elements" : "max_reply_bytes",
                too_many ? rule->max_reply_elements : rule->max_reply_bytes);
    struct span text = text_slice(&why).bytes;
    report_event(writer, rule, key, enforced ? EVENT_READ_REFUSED : EVENT_READ_OBSERVED, 1);
    if (log_allowed(LOG_VERDICT))
        log_line("%s a read from %s: %.*s", enforced ? "refused" : "would refuse", writer->name,
                 (int)text.len, text.data);
    if (enforced)
        write_error(out, "BIGREPLY %.*s; use %s", (int)text.len, text.data, read->paging);
    text_release(&why);
    return enforced;
}

/* RESP3 has a map of names to entries, and RESP2 a list of such pairs. */
static int64_t count_entries(struct span reply) {
    struct span streams;
    struct span entries;
    int64_t count = 0;
    reply_open(reply, &streams);
    for (struct span stream; (stream = reply_take(&streams)).len > 0;) {
        struct span pair = stream;
        if (reply.data[0] != '%') {
            reply_open(stream, &pair);
            reply_take(&pair);
        }
        count += max_i64(reply_open(pair, &entries), 0);
    }
    return count;
}

bool reply_is_refused(const struct writer *writer, const struct statement *statement,
                      struct span start, size_t length, struct text *out) {
    struct span key;
    struct span items;
    struct read read;
    const struct rule *rule = find_rule(writer, statement, &key, &read);
    if (!rule || reply_is_error(start))
        return false;
    struct extent extent = {reply_open(start, &items), (int64_t)length};
    if (read.by_stream)
        extent.elements = count_entries(start);
    if (read.pairs && writer->caller->pool->identity.protocol == 2)
        extent.elements /= 2;
    return judge(writer, rule, key, &read, extent, out);
}

static int64_t most_by_request(const struct read *read) {
    if (read->kind != READ_INDEXES)
        return read->most;
    return index_range_length(read->bounds, UNBOUNDED) == 0 && span_starts(read->bounds[0], "-")
               ? INT64_MAX
               : index_range_length(read->bounds, UNBOUNDED);
}

bool reply_needs_gauging(const struct writer *writer, const struct statement *statement) {
    const int64_t a_page = 100;
    struct span key;
    struct read read;
    const struct rule *rule = find_rule(writer, statement, &key, &read);
    if (!rule || read.kind == READ_OTHER || !rule_enforces(writer->keeper->policy, rule))
        return false;
    int64_t most = most_by_request(&read);
    if (read.type == TYPE_STRING)
        return rule->max_reply_bytes && most > rule->max_reply_bytes;
    return (rule->max_reply_elements && most > rule->max_reply_elements) ||
           (rule->max_reply_bytes && most > a_page);
}

static int64_t elements_read(struct gauge *gauge, const struct rule *rule, struct span key,
                             const struct read *read, int64_t size) {
    struct facts *facts = &gauge->facts;
    int db = db_of(gauge->writer.caller);
    struct span items;
    int64_t count = size;
    if (read->kind == READ_EXACTLY)
        return size > 0 ? min_i64(read->most, UNBOUNDED) : 0;
    if (read->kind == READ_INDEXES) {
        count = index_range_length(read->bounds, size);
    } else if (read->kind == READ_FOUND) {
        count = 0;
        reply_to_integer(FACT(facts, db, read->finder, key, read->bounds[0], read->bounds[1]),
                         &count);
    } else if (read->kind == READ_ENTRIES) {
        /* Redis cannot count a stream's range, but it can stop reading one. */
        int64_t enough = rule->max_reply_elements;
        count = enough == 0 || min_i64(size, read->most) <= enough
                    ? 0
                    : reply_open(FACT(facts, db, "XRANGE", key, read->bounds[0], read->bounds[1],
                                      SPAN("COUNT"), DIGITS(enough + 1)),
                                 &items);
    }
    return min_i64(max_i64(count - read->skipped, 0), read->most);
}

static struct extent extent_of(struct gauge *gauge, const struct rule *rule, struct span key,
                               const struct read *read) {
    int db = db_of(gauge->writer.caller);
    enum value_type type = read->type;
    int64_t size = facts_size(&gauge->facts, db, key, &type);
    if (size <= 0 || (read->type != TYPE_UNKNOWN && type != read->type))
        return (struct extent){0};
    int64_t count = elements_read(gauge, rule, key, read, size);
    if (type == TYPE_STRING)
        return (struct extent){0, count};
    struct extent extent = {count, count * LEAST_WIRE_BYTES};
    if (rule->max_reply_bytes && extent.bytes <= rule->max_reply_bytes && count == size &&
        !read->returns_part && read->kind != READ_EXACTLY && type != TYPE_STREAM) {
        /* A sample could overstate it. */
        int64_t samples = size > EXACT_MEMORY_ELEMENTS ? GAUGE_SAMPLES : 0;
        int64_t memory = facts_memory(&gauge->facts, db, key, samples);
        extent.bytes = max_i64(extent.bytes, (memory - MOST_KEY_OVERHEAD) / MOST_WASTE_FACTOR -
                                                 size * MOST_ELEMENT_OVERHEAD);
    }
    return extent;
}

/* The size that Redis has now says nothing after a step that may shrink or replace the key. */
static bool is_cut_before(const struct gauge *gauge, size_t index, struct span key) {
    for (size_t i = 0; i < index; i++) {
        const struct statement *statement = gauge->statements[i];
        for (size_t n = statement_change_count(statement); n-- > 0;) {
            struct change change;
            statement_change(statement, n, &change);
            bool only_adds = change.kind == CHANGE_NONE ||
                             (change.kind >= CHANGE_APPEND && change.kind <= CHANGE_INSERT &&
                              change.cap == NO_CAP && !change.min_id);
            if (!only_adds && span_equals(*change.key, key))
                return true;
        }
    }
    return false;
}

static bool gauge_statement(struct gauge *gauge, size_t index, struct text *refusal) {
    const struct statement *statement = gauge->statements[index];
    struct span key;
    struct read read = {0};
    if (!reply_needs_gauging(&gauge->writer, statement))
        return false;
    const struct rule *rule = find_rule(&gauge->writer, statement, &key, &read);
    struct key_list keys = statement_keys(statement);
    for (size_t i = 0; i < (read.kind == READ_UNION ? keys.count : 1); i++) {
        key = statement->argv[key_position(&keys, i)];
        struct extent extent = extent_of(gauge, rule, key, &read);
        if (exceeds(rule, extent) && !is_cut_before(gauge, index, key) &&
            judge(&gauge->writer, rule, key, &read, extent, refusal))
            return true;
    }
    return false;
}

static void run_gauge(struct facts *facts, enum outcome outcome) {
    struct gauge *gauge = CONTAINER_OF(facts, struct gauge, facts);
    struct text refusal = {0};
    for (size_t i = 0; outcome == OUTCOME_REPLY && i < gauge->count; i++) {
        if (gauge->statements[i]->command->handling == HANDLE_SELECT ||
            gauge_statement(gauge, i, &refusal))
            break;
    }
    if (outcome == OUTCOME_REPLY && !refusal.block && facts_send(facts, gauge->writer.caller))
        return;
    facts_clear(facts);
    gauge->done(gauge->context, outcome, text_slice(&refusal));
    text_release(&refusal);
    account_free(gauge, sizeof *gauge);
}

static void start_gauge(struct task *task) {
    run_gauge(&CONTAINER_OF(task, struct gauge, start)->facts, OUTCOME_REPLY);
}

void gauge_start(const struct writer *writer, struct statement *const *statements, size_t count,
                 void (*done)(void *context, enum outcome outcome, struct slice refusal),
                 void *context) {
    struct gauge *gauge = account_alloc(sizeof *gauge);
    *gauge = (struct gauge){
        *writer,      statements,        count, .facts.done = run_gauge, .start.run = start_gauge,
        .done = done, .context = context};
    loop_defer(writer->keeper->loop, &gauge->start);
}
