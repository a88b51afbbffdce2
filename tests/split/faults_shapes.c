#include "split/faults_shapes.h"

/* An element is a number of eight digits: 1, its part, its writer, and five for its batch. */
enum { FIRST_ELEMENT = 10000000, PER_PART = 1000000, PER_WRITER = 100000 };
enum { MOST_PAGE_RECORDS = 160, PAGE_STRIDE = 53 };

const char *const shape_names[SHAPES] = {"hash", "set", "list", "zset", "journal", "page"};

const char *shape_type(enum shape shape) {
    return shape < SHAPE_JOURNAL ? text("+%s", shape_names[shape]) : "+string";
}

static int element_of(struct batch batch, int part) {
    return FIRST_ELEMENT + part * PER_PART + batch.writer * PER_WRITER + batch.number;
}

static bool batch_of(long long element, struct batch *batch) {
    *batch = (struct batch){(int)(element % PER_PART / PER_WRITER), (int)(element % PER_WRITER)};
    return element >= FIRST_ELEMENT && element < FIRST_ELEMENT + BATCH_PARTS * PER_PART &&
           batch->writer <= BALLAST && batch->number < MOST_OPERATIONS;
}

static void add_records(struct bytes *out, struct batch batch, int count) {
    for (int index = 0; index < count; index++)
        bytes_printf(out, "%d:%022d;", element_of(batch, 0), index);
}

static int page_records(struct batch batch) {
    return MOST_PAGE_RECORDS - batch.number * PAGE_STRIDE % MOST_PAGE_RECORDS;
}

/* A list gets one element several times over, so that one LREM removes the batch. */
static void add_elements(struct bytes *out, enum shape shape, struct batch batch, bool paired) {
    for (int part = 0; part < BATCH_PARTS; part++)
        for (int copy = 0; copy <= paired; copy++)
            bytes_printf(out, " %d", element_of(batch, shape == SHAPE_LIST ? 0 : part));
}

static bool is_paired(enum shape shape) {
    return shape == SHAPE_HASH || shape == SHAPE_ZSET;
}

static bool pushes_left(struct batch batch) {
    return batch.writer == 1;
}

void shape_queue_addition(struct conn *conn, enum shape shape, const char *key,
                          struct batch batch) {
    static const char *const commands[SHAPES] = {"HSET", "SADD", "RPUSH", "ZADD", "APPEND", "SET"};
    struct bytes arguments = {0};
    if (shape == SHAPE_JOURNAL || shape == SHAPE_PAGE)
        add_records(&arguments, batch, shape == SHAPE_PAGE ? page_records(batch) : BATCH_PARTS);
    else
        add_elements(&arguments, shape, batch, is_paired(shape));
    queue(conn, "%s %s %s", shape == SHAPE_LIST && pushes_left(batch) ? "LPUSH" : commands[shape],
          key, arguments.data);
    bytes_free(&arguments);
}

void shape_queue_removal(struct conn *conn, enum shape shape, const char *key, struct batch batch,
                         long long offset) {
    static const char *const commands[SHAPES] = {"HDEL", "SREM", "LREM", "ZREM", "SETRANGE"};
    struct bytes arguments = {0};
    if (shape == SHAPE_JOURNAL)
        bytes_printf(&arguments, "%lld %0*d", offset, JOURNAL_BATCH_BYTES, 0);
    else if (shape == SHAPE_LIST)
        bytes_printf(&arguments, "0 %d", element_of(batch, 0));
    else
        add_elements(&arguments, shape, batch, false);
    queue(conn, "%s %s %s", commands[shape], key, arguments.data);
    bytes_free(&arguments);
}

void shape_queue_whole_read(struct conn *conn, enum shape shape, const char *key) {
    static const char *const commands[SHAPES][2] = {
        {"HGETALL", ""}, {"SMEMBERS", ""}, {"LRANGE", "0 -1"}, {"ZRANGE", "0 -1 WITHSCORES"},
        {"GET", ""},     {"GET", ""}};
    queue(conn, "%s %s %s", commands[shape][0], key, commands[shape][1]);
}

struct reply *shape_read_whole(struct conn *conn, enum shape shape, const char *key) {
    shape_queue_whole_read(conn, shape, key);
    return receive(conn);
}

/* Whether `data` begins with so many records of one batch, which it then gives. */
static bool has_records(const char *data, int count, struct batch *batch) {
    if (!batch_of(strtoll(data, NULL, 10), batch))
        return false;
    struct bytes expected = {0};
    add_records(&expected, *batch, count);
    bool same = strncmp(data, expected.data, expected.length) == 0;
    bytes_free(&expected);
    return same;
}

static const char *tally_journal(const struct reply *whole, struct tally *tally) {
    for (size_t offset = 0; offset < whole->length; offset += JOURNAL_BATCH_BYTES) {
        const char *data = whole->text + offset;
        struct batch batch;
        if (has_records(data, BATCH_PARTS, &batch))
            tally->parts[batch.writer][batch.number] += BATCH_PARTS;
        else if (strspn(data, "0") < JOURNAL_BATCH_BYTES)
            return text("it is torn at byte %zu: %.*s", offset, JOURNAL_BATCH_BYTES, data);
    }
    return NULL;
}

static bool is_in_list_order(struct batch batch, int latest[]) {
    int rank = pushes_left(batch) ? MOST_OPERATIONS - batch.number : batch.number;
    bool in_order = rank >= latest[batch.writer];
    latest[batch.writer] = rank;
    return in_order;
}

const char *shape_tally(enum shape shape, const struct reply *whole, struct tally *tally) {
    if (shape == SHAPE_JOURNAL)
        return tally_journal(whole, tally);
    size_t width = is_paired(shape) ? 2 : 1;
    int latest[TRAFFIC_WRITERS + 1] = {0};
    for (size_t i = 0; i + width <= whole->count; i += width) {
        long long element = whole->items[i].integer;
        struct batch batch;
        if (!batch_of(element, &batch) || whole->items[i + width - 1].integer != element)
            return text("nobody wrote item %zu, %.40s, like that", i, whole->items[i].text);
        if ((shape == SHAPE_LIST && !is_in_list_order(batch, latest)) ||
            (shape == SHAPE_ZSET && i > 0 && whole->items[i - 1].integer >= element))
            return text("item %zu, %lld, is out of order", i, element);
        tally->parts[batch.writer][batch.number]++;
    }
    return NULL;
}

const char *page_identify(const struct reply *whole, struct batch *batch) {
    int records = (int)(whole->length / JOURNAL_RECORD_BYTES);
    if (records > 0 && has_records(whole->text, records, batch) &&
        whole->length == (size_t)page_records(*batch) * JOURNAL_RECORD_BYTES)
        return NULL;
    return text("nobody wrote these %zu bytes: %.100s", whole->length, whole->text);
}
