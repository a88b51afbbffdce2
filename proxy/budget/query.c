/* Reads the sizes of keys for a person to look at. */
#include "facts.h"
#include "keycap/layout.h"

struct reader {
    struct inquiry *inquiry;
    struct key_query *query;
    struct caller caller;
    struct facts facts;
};

struct inquiry {
    struct task finish;
    struct loop *loop;
    void (*done)(void *context);
    void *context;
    size_t unanswered;
    struct reader readers[];
};

static void finish(struct task *task) {
    struct inquiry *inquiry = CONTAINER_OF(task, struct inquiry, finish);
    inquiry->done(inquiry->context);
    free(inquiry);
}

static void count_answer(struct inquiry *inquiry) {
    if (--inquiry->unanswered == 0)
        loop_defer(inquiry->loop, &inquiry->finish);
}

/* A user who may not read the entry is shown the stream that Redis has. */
static bool read_head(struct facts *facts, struct key_query *query) {
    struct head head;
    struct span entry = FACT(facts, query->db, "XRANGE", query->key, SPAN(HEAD_EPOCH),
                             SPAN(HEAD_EPOCH), SPAN("COUNT"), SPAN("1"));
    if (entry.len == 0 || !head_read_reply(query->key, entry, &head))
        return false;
    query->size = head.type == TYPE_OTHER
                      ? (struct key_size){TYPE_UNKNOWN, SIZE_UNKNOWN, SIZE_UNKNOWN, true}
                      : (struct key_size){head.type, head.size, SIZE_UNKNOWN, true};
    return true;
}

/* Returns whether it has found out what the query asks, but for the key's memory. */
static bool ask(struct facts *facts, struct key_query *query) {
    struct key_size *size = &query->size;
    struct span type = facts_about(facts, query->db, "TYPE", query->key);
    *size = (struct key_size){TYPE_UNKNOWN, SIZE_UNKNOWN, SIZE_UNKNOWN, false};
    if (!span_starts(type, "+"))
        return false;
    size->type = type_named(reply_text(type));
    if (query->depth == QUERY_TYPE || size->type == TYPE_NONE)
        return true;
    if (size->type == TYPE_STREAM && read_head(facts, query))
        return true;
    if (size->type != TYPE_OTHER) {
        size->size = facts_size(facts, query->db, query->key, &size->type);
        if (size->size == NOT_READ)
            return false;
    }
    if (query->depth == QUERY_MEMORY && size->type != TYPE_STRING)
        size->memory = facts_memory(facts, query->db, query->key,
                                    size->size > EXACT_MEMORY_ELEMENTS ? MEMORY_SAMPLES : 0);
    return true;
}

/* Asks only to see whether Redis would answer. Any deeper query reads the size itself. */
static bool may_read_remembered(struct facts *facts, struct key_query *query) {
    const struct key_size *size = query->remembered;
    if (!size)
        return true;
    query->may_read_memory =
        size->memory != SIZE_UNKNOWN && facts_memory(facts, query->db, query->key, 1) != NOT_READ;
    return query->depth != QUERY_TYPE || !type_size_command(size->type) ||
           !reply_is_denial(
               facts_about(facts, query->db, type_size_command(size->type), query->key));
}

static void proceed(struct facts *facts, enum outcome outcome) {
    struct reader *reader = CONTAINER_OF(facts, struct reader, facts);
    struct key_query *query = reader->query;
    query->outcome = outcome;
    query->is_answered =
        outcome == OUTCOME_REPLY && may_read_remembered(facts, query) && ask(facts, query);
    if (outcome == OUTCOME_REPLY && facts_send(facts, &reader->caller))
        return;
    const struct fact *obstacle = facts->denied ? facts->denied : facts->failed;
    if (!query->is_answered && obstacle)
        text_append(&query->error, fact_reply(obstacle));
    facts_clear(facts);
    caller_destroy(&reader->caller);
    count_answer(reader->inquiry);
}

void keys_query(const struct pool *pool, struct key_query *queries, size_t count,
                void (*done)(void *context), void *context) {
    struct inquiry *inquiry = mem_zalloc(sizeof *inquiry + count * sizeof(struct reader));
    struct identity identity = pool->identity;
    *inquiry = (struct inquiry){{.run = finish}, pool->router->loop, done, context, count + 1};
    for (size_t i = 0; i < count; i++) {
        struct reader *reader = &inquiry->readers[i];
        *reader = (struct reader){inquiry, &queries[i], .facts.done = proceed};
        identity.db = queries[i].db;
        caller_init(&reader->caller, pool_get(pool->router, &identity), NULL);
        proceed(&reader->facts, OUTCOME_REPLY);
    }
    count_answer(inquiry);
}
