#include "split/faults_traffic.h"

enum { BALLAST_PER_PIPELINE = 100 };

struct writer {
    struct traffic *traffic;
    int id;
    int operations; /* Sent to each key so far. */
    struct history histories[SHAPES];
    long long journal_offsets[MOST_OPERATIONS];
};

struct traffic {
    const char *keys[SHAPES];
    int ballast;
    bool evictable;
    atomic_bool distrusting;
    atomic_int failures;
    struct writer writers[TRAFFIC_WRITERS];
    struct background *clients[TRAFFIC_WRITERS + 1];
};

static void add_ballast(struct conn *conn, enum shape shape, const char *key, int batches) {
    for (int sent = 0, answered = 0; answered < batches;) {
        while (sent < batches && sent - answered < BALLAST_PER_PIPELINE)
            shape_queue_addition(conn, shape, key, (struct batch){BALLAST, sent++});
        for (; answered < sent; answered++)
            EXPECT_NEXT(conn, shape == SHAPE_PAGE ? "+OK" : ":*");
    }
}

struct traffic *traffic_prepare(struct conn *conn, const char *prefix, int ballast) {
    struct traffic *traffic = scratch(sizeof *traffic);
    traffic->ballast = ballast;
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        traffic->keys[shape] = text("%s%s", prefix, shape_names[shape]);
        add_ballast(conn, shape, traffic->keys[shape], shape == SHAPE_PAGE ? 1 : ballast);
    }
    return traffic;
}

const char *traffic_key(const struct traffic *traffic, enum shape shape) {
    return traffic->keys[shape];
}

void traffic_count_ballast(struct traffic *traffic, int ballast) {
    traffic->ballast = ballast;
}

void traffic_allow_eviction(struct traffic *traffic) {
    traffic->evictable = true;
}

/* Returns the next reply unless the request failed, and says in *outcome what became of it. */
static struct reply *await_reply(struct background *self, struct traffic *traffic, enum shape shape,
                                 enum outcome *outcome) {
    struct reply *reply = self->complaint ? NULL : try_receive(self->conn, PATIENCE_MS);
    *outcome = OUTCOME_APPLIED;
    if (reply && reply->type != '-')
        return reply;
    traffic->failures++;
    bool lost = reply ? reply_is(reply, "-INDOUBT *") : self->conn->closed;
    *outcome = lost ? OUTCOME_IN_DOUBT : OUTCOME_REFUSED;
    bool refused = reply && (reply_is(reply, "-UNAVAILABLE *") || reply_is(reply, "-OOM *") ||
                             reply_is(reply, "-CLUSTERDOWN *") || reply_is(reply, "-LOADING *"));
    if (!lost && !refused && !self->complaint)
        background_complain(self, text("a command on %s got %.300s", traffic->keys[shape],
                                       reply ? reply_show(reply) : "no reply"));
    return NULL;
}

static enum outcome outcome_of_addition(struct writer *writer, enum shape shape, int operation) {
    return writer->histories[shape].outcomes[operation_that_added(operation_batch(operation))];
}

/* A journal's batch can be blanked only while it is certain where it lies. */
static bool is_left_out(struct writer *writer, enum shape shape, int operation) {
    return shape == SHAPE_JOURNAL && !operation_adds(operation) &&
           (writer->traffic->evictable ||
            outcome_of_addition(writer, shape, operation) != OUTCOME_APPLIED);
}

static void queue_operation(struct conn *conn, struct writer *writer, enum shape shape,
                            int operation) {
    const char *key = writer->traffic->keys[shape];
    struct batch batch = {writer->id, shape == SHAPE_PAGE ? operation : operation_batch(operation)};
    if (shape == SHAPE_PAGE || operation_adds(operation))
        shape_queue_addition(conn, shape, key, batch);
    else if (!is_left_out(writer, shape, operation))
        shape_queue_removal(conn, shape, key, batch, writer->journal_offsets[batch.number]);
    writer->histories[shape].sent = operation + 1;
}

/* A write that keycap ran twice, or in part, gives itself away by its count. */
static bool has_right_count(struct writer *writer, enum shape shape, int operation,
                            long long count) {
    if (shape == SHAPE_PAGE || shape == SHAPE_JOURNAL)
        return count % JOURNAL_BATCH_BYTES == 0;
    if (operation_adds(operation))
        return shape == SHAPE_LIST ? count % BATCH_PARTS == 0 : count == BATCH_PARTS;
    enum outcome added = outcome_of_addition(writer, shape, operation);
    if (count == 0)
        return added != OUTCOME_APPLIED || writer->traffic->evictable;
    return count == BATCH_PARTS && added != OUTCOME_REFUSED;
}

static bool settle_operation(struct background *self, enum shape shape, int operation,
                             bool distrusted) {
    struct writer *writer = self->subject;
    struct traffic *traffic = writer->traffic;
    bool left_out = is_left_out(writer, shape, operation);
    enum outcome outcome = OUTCOME_REFUSED;
    struct reply *reply = left_out ? NULL : await_reply(self, traffic, shape, &outcome);
    if (reply && !has_right_count(writer, shape, operation, reply->integer))
        background_complain(self, text("operation %d on %s got %s", operation, traffic->keys[shape],
                                       reply_show(reply)));
    if (reply && shape == SHAPE_JOURNAL && operation_adds(operation))
        writer->journal_offsets[operation_batch(operation)] = reply->integer - JOURNAL_BATCH_BYTES;
    if (reply && (distrusted || traffic->distrusting))
        outcome = OUTCOME_IN_DOUBT;
    writer->histories[shape].outcomes[operation] = outcome;
    writer->histories[shape].answered = operation + 1;
    return reply || left_out;
}

static bool is_connected(struct background *self) {
    return !self->conn->closed || conn_reopen(self->conn, self->port);
}

static bool write_to_every_key(struct background *self, int step) {
    struct writer *writer = self->subject;
    if (!is_connected(self))
        return false;
    bool distrusted = writer->traffic->distrusting;
    int first = writer->operations;
    writer->operations += OPERATIONS_PER_STEP;
    /* The keys take turns to come first, so that a fault finds any of them in the middle. */
    for (int turn = step; turn < step + SHAPES; turn++)
        for (int operation = first; operation < writer->operations; operation++)
            queue_operation(self->conn, writer, turn % SHAPES, operation);
    bool all_served = true;
    for (int turn = step; turn < step + SHAPES; turn++)
        for (int operation = first; operation < writer->operations; operation++)
            all_served &= settle_operation(self, turn % SHAPES, operation, distrusted);
    return all_served;
}

/* How many operations of each writer had been answered when a read was asked for. */
struct moment {
    int answered[TRAFFIC_WRITERS];
};

static struct moment present_moment(struct traffic *traffic, enum shape shape) {
    struct moment moment;
    for (int id = 0; id < TRAFFIC_WRITERS; id++)
        moment.answered[id] = traffic->writers[id].histories[shape].answered;
    return moment;
}

static const char *page_contradiction(struct traffic *traffic, struct moment asked,
                                      const struct reply *whole) {
    if (whole->nil && traffic->evictable)
        return NULL;
    struct batch page = {0};
    const char *torn = page_identify(whole, &page);
    if (torn)
        return torn;
    for (int id = 0; id < TRAFFIC_WRITERS; id++) {
        struct history *history = &traffic->writers[id].histories[SHAPE_PAGE];
        if (page.writer != id && page.writer != BALLAST)
            continue;
        if (page.writer == id && history->outcomes[page.number] == OUTCOME_REFUSED)
            return text("it holds write %d, which was refused", page.number);
        for (int later = page.writer == id ? page.number + 1 : 0; later < asked.answered[id];
             later++)
            if (history->outcomes[later] == OUTCOME_APPLIED)
                return text("it holds write %d, though %d was acknowledged", page.number, later);
    }
    return NULL;
}

static const char *contradiction(struct traffic *traffic, enum shape shape, struct moment asked,
                                 const struct reply *whole) {
    if (shape == SHAPE_PAGE)
        return page_contradiction(traffic, asked, whole);
    struct tally tally = {0};
    const char *wrong = shape_tally(shape, whole, &tally);
    bool evicted = traffic->evictable && !tally.parts[BALLAST][0];
    for (int batch = 0; batch < MOST_OPERATIONS && !wrong; batch++)
        if (tally.parts[BALLAST][batch] != (evicted || batch >= traffic->ballast ? 0 : BATCH_PARTS))
            wrong = text("batch %d of its first contents has %d elements", batch,
                         tally.parts[BALLAST][batch]);
    for (int id = 0; id < TRAFFIC_WRITERS && !wrong; id++)
        wrong = history_contradiction(&traffic->writers[id].histories[shape], asked.answered[id],
                                      tally.parts[id], evicted);
    return wrong;
}

static bool read_every_key(struct background *self, int step) {
    struct traffic *traffic = self->subject;
    for (int turn = step; turn < step + SHAPES; turn++) {
        enum shape shape = turn % SHAPES;
        if (!is_connected(self))
            return false;
        enum outcome outcome = OUTCOME_IN_DOUBT;
        struct moment asked = present_moment(traffic, shape);
        shape_queue_whole_read(self->conn, shape, traffic->keys[shape]);
        struct reply *whole = await_reply(self, traffic, shape, &outcome);
        const char *wrong = whole ? contradiction(traffic, shape, asked, whole) : NULL;
        if (wrong)
            background_complain(self, text("a read of %s: %s", traffic->keys[shape], wrong));
        if (!whole || wrong)
            return false;
    }
    return true;
}

void traffic_start(struct traffic *traffic, const struct proxy *first, const struct proxy *second) {
    for (int id = 0; id < TRAFFIC_WRITERS; id++) {
        struct writer *writer = &traffic->writers[id];
        writer->traffic = traffic;
        writer->id = id;
        traffic->clients[id] = background_start(id ? second : first, write_to_every_key, writer);
    }
    traffic->clients[TRAFFIC_WRITERS] = background_start(second, read_every_key, traffic);
    traffic_await(traffic);
}

void traffic_await(struct traffic *traffic) {
    for (size_t i = 0; i < COUNT_OF(traffic->clients); i++)
        background_await(traffic->clients[i]);
}

void traffic_distrust_replies(struct traffic *traffic, bool distrust) {
    traffic->distrusting = distrust;
}

int traffic_failures(struct traffic *traffic) {
    return traffic->failures;
}

void traffic_stop(struct traffic *traffic) {
    for (size_t i = 0; i < COUNT_OF(traffic->clients); i++)
        background_stop(traffic->clients[i]);
}

/* A count that is kept apart from the pieces must still agree with them. */
static void audit_size(struct conn *conn, enum shape shape, const char *key,
                       const struct reply *whole) {
    static const char *const commands[SHAPES] = {"HLEN",  "SCARD",  "LLEN",
                                                 "ZCARD", "STRLEN", "STRLEN"};
    size_t items = whole->count / (shape == SHAPE_HASH || shape == SHAPE_ZSET ? 2 : 1);
    EXPECT(conn, text(":%zu", whole->type == '$' ? whole->length : items), "%s %s", commands[shape],
           key);
}

const char *traffic_flaw(struct traffic *traffic, enum shape shape, struct reply *whole) {
    if (whole->type == '-')
        return reply_show(whole);
    return contradiction(traffic, shape, present_moment(traffic, shape), whole);
}

void traffic_audit(struct traffic *traffic, struct conn *conn) {
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        struct reply *whole = shape_read_whole(conn, shape, traffic->keys[shape]);
        const char *flaw = traffic_flaw(traffic, shape, whole);
        REQUIRE(!flaw, "the audit of %s: %s", traffic->keys[shape], flaw);
        audit_size(conn, shape, traffic->keys[shape], whole);
    }
}

void traffic_expect_split(const struct traffic *traffic, const struct split_rig *rig) {
    for (enum shape shape = 0; shape < SHAPES; shape++)
        if (shape != SHAPE_PAGE || !traffic->clients[0])
            EXPECT_PIECES(rig, traffic->keys[shape], 2);
}

void traffic_delete_keys(const struct traffic *traffic, struct conn *conn) {
    for (enum shape shape = 0; shape < SHAPES; shape++)
        EXPECT(conn, traffic->evictable ? ":*" : ":1", "DEL %s", traffic->keys[shape]);
}
