#include "facts.h"

extern const char largest_lua[];

struct fact {
    UT_hash_handle hh;
    struct slice reply;
    size_t size;
    bool select_denied;
    struct span key;
    struct span request;
    int db; /* with the bytes that follow it, the key of the hash table */
    char bytes[];
};

static struct span find_or_ask(struct facts *facts, int db, struct span key, struct span request) {
    size_t size = sizeof(struct fact) + request.len + key.len;
    struct fact *fact = account_alloc(size);
    *fact = (struct fact){.reply.bytes = SPAN(""), .size = size, .db = db};
    fact->request = (struct span){memcpy(fact->bytes, request.data, request.len), request.len};
    fact->key = (struct span){memcpy(fact->bytes + request.len, key.data, key.len), key.len};

    struct fact *known = NULL;
    const char *identity = (const char *)fact + offsetof(struct fact, db);
    size_t identity_len = sizeof fact->db + request.len;
    HASH_FIND(hh, facts->known, identity, identity_len, known);
    if (known) {
        account_free(fact, size);
        return known->reply.bytes;
    }
    HASH_ADD_KEYPTR(hh, facts->known, identity, identity_len, fact);
    if (!facts->unasked)
        facts->unasked = fact;
    return fact->reply.bytes;
}

struct span facts_get(struct facts *facts, int db, struct span key, size_t argc,
                      const struct span *argv) {
    struct text request = {0};
    write_command(&request, argc, argv);
    struct span reply = find_or_ask(facts, db, key, text_slice(&request).bytes);
    text_release(&request);
    return reply;
}

struct span facts_about(struct facts *facts, int db, const char *command, struct span key) {
    return facts_get(facts, db, key, 2, (struct span[]){span_of(command), key});
}

int64_t fact_number(struct span reply) {
    int64_t number = reply_is_nil(reply) ? 0 : NOT_READ;
    reply_to_integer(reply, &number);
    return number;
}

int64_t facts_size(struct facts *facts, int db, struct span key, enum value_type *type) {
    if (type_size_command(*type)) {
        struct span reply = facts_about(facts, db, type_size_command(*type), key);
        if (!span_starts(reply, "-WRONGTYPE"))
            return fact_number(reply);
    }
    struct span name = facts_about(facts, db, "TYPE", key);
    *type = span_starts(name, "+") ? type_named(reply_text(name)) : TYPE_UNKNOWN;
    if (!type_size_command(*type))
        return *type == TYPE_UNKNOWN ? NOT_READ : 0;
    return fact_number(facts_about(facts, db, type_size_command(*type), key));
}

int64_t facts_memory(struct facts *facts, int db, struct span key, int64_t samples) {
    struct span argv[] = {SPAN("MEMORY"), SPAN("USAGE"), key, SPAN("SAMPLES"), DIGITS(samples)};
    return fact_number(facts_get(facts, db, key, COUNT_OF(argv), argv));
}

void write_largest_query(struct text *out, struct span key) {
    struct text script = {0};
    script_write(&script, largest_lua, NULL, 0);
    WRITE_COMMAND(out, SPAN("EVAL"), text_slice(&script).bytes, SPAN("1"), key);
    text_release(&script);
}

int64_t facts_largest(struct facts *facts, int db, struct span key) {
    struct text request = {0};
    write_largest_query(&request, key);
    struct span reply = find_or_ask(facts, db, key, text_slice(&request).bytes);
    text_release(&request);
    return fact_number(reply);
}

struct span fact_key(const struct fact *fact) {
    return fact->key;
}

struct span fact_command(const struct fact *fact) {
    struct span items;
    if (fact->select_denied)
        return SPAN("SELECT");
    reply_open(fact->request, &items);
    struct span name = reply_text(reply_take(&items));
    return span_is(name, "memory") ? SPAN("MEMORY USAGE") : name;
}

struct span fact_reply(const struct fact *fact) {
    return fact->reply.bytes;
}

static void take_reply(struct facts *facts, struct fact *fact, const struct batch_part *part) {
    struct span reply = part->reply.bytes;
    if (part->call.replies > 1) {
        struct span selected = reply_take(&reply);
        struct span answer = reply_take(&reply);
        fact->select_denied = reply_is_denial(selected) || reply_is_denial(reply);
        if (!fact->select_denied && reply_is_error(selected))
            facts->invalid_db = facts->invalid_db ? min_i64(facts->invalid_db, fact->db) : fact->db;
        reply = fact->select_denied ? SPAN("-NOPERM\r\n") : answer;
    }
    fact->reply = slice_keep((struct slice){reply, part->reply.block});
    if (reply_is_denial(reply)) {
        facts->denied = facts->denied ? facts->denied : fact;
    } else if (reply_is_error(reply)) {
        if (!span_starts(reply, "-WRONGTYPE") && !span_starts(reply, "-ERR") && !facts->failed)
            facts->failed = fact;
    } else if (facts->watch && span_is(fact_command(fact), "watch")) {
        watch_note(facts->watch, &part->call);
    }
}

static void round_is_in(struct batch *batch) {
    struct facts *facts = CONTAINER_OF(batch, struct facts, batch);
    enum outcome outcome = batch->worst;
    size_t index = 0;
    for (struct fact *fact = facts->unasked; fact; fact = fact->hh.next, index++) {
        if (batch->parts[index]->outcome == OUTCOME_REPLY)
            take_reply(facts, fact, batch->parts[index]);
    }
    facts->unasked = NULL;
    batch_clear(batch);
    facts->done(facts, outcome);
}

bool facts_send(struct facts *facts, struct caller *caller) {
    facts->batch.done = round_is_in;
    for (const struct fact *fact = facts->unasked; fact; fact = fact->hh.next) {
        struct call shape = {.slot = key_slot(fact->key)};
        if (fact->db == db_of(caller)) {
            batch_send(&facts->batch, caller, shape, slice_borrow(fact->request));
            continue;
        }
        struct text request = {0};
        assert(caller_has_own_links(caller));
        caller->spoiled = true;
        WRITE_COMMAND(&request, SPAN("SELECT"), DIGITS(fact->db));
        text_append(&request, fact->request);
        WRITE_COMMAND(&request, SPAN("SELECT"), DIGITS(db_of(caller)));
        shape.replies = 3;
        batch_send(&facts->batch, caller, shape, text_slice(&request));
        text_release(&request);
    }
    return facts->unasked;
}

size_t facts_count(const struct facts *facts) {
    return HASH_COUNT(facts->known);
}

void facts_clear(struct facts *facts) {
    struct fact *fact = facts->known;
    HASH_CLEAR(hh, facts->known);
    while (fact) {
        struct fact *next = fact->hh.next;
        slice_release(&fact->reply);
        account_free(fact, fact->size);
        fact = next;
    }
    facts->unasked = NULL;
    facts->denied = facts->failed = NULL;
}
