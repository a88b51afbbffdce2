#include "faults/writers.h"

#include "faults/background.h"

enum { WRITERS = 4, BATCH = 12, ITEMS = BACKGROUND_STEPS * BATCH };

static const char *const lists[] = {"{a}:0", "{a}:1", "{b}:0", "{b}:1", "{c}:0", "{c}:1"};

enum fate { UNSENT, ACKNOWLEDGED, IN_DOUBT, REFUSED };

struct item {
    enum fate fate;
    int position; /* RPUSH's reply. */
    bool found;
};

struct writer {
    int id;
    struct background *client;
    atomic_int sent;
    int excused; /* Items before this one may be lost. */
    int failures;
    struct item items[ITEMS];
};

struct writers {
    struct writer each[WRITERS];
};

/* keycap's two errors for a command that changed nothing, and Redis's own during a failover. */
static bool is_refusal(struct reply *reply) {
    static const char *const refusals[] = {"-UNAVAILABLE *", "-OVERLOADED *", "-CLUSTERDOWN *",
                                           "-LOADING *"};
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (reply_is(reply, refusals[i]))
            return true;
    return false;
}

static void complain_of(struct background *self, const char *request, struct reply *reply) {
    background_complain(self,
                        text("%s got %.200s", request, reply ? reply_show(reply) : "nothing"));
}

static struct item read_push_reply(struct background *self) {
    struct reply *reply = try_receive(self->conn, PATIENCE_MS);
    if (reply && reply->type == ':')
        return (struct item){.fate = ACKNOWLEDGED, .position = (int)reply->integer};
    if (reply && is_refusal(reply))
        return (struct item){.fate = REFUSED};
    if (reply ? !reply_is(reply, "-INDOUBT *") : !self->conn->closed)
        complain_of(self, "RPUSH", reply);
    return (struct item){.fate = IN_DOUBT};
}

/* Only this writer reads its name, so any other value was meant for somebody else. */
static bool read_name_reply(struct background *self, int id) {
    struct reply *reply = try_receive(self->conn, PATIENCE_MS);
    if (reply && reply->type == '$' && !reply->nil && reply->integer == id)
        return true;
    if (reply ? !is_refusal(reply) : !self->conn->closed)
        complain_of(self, "GET", reply);
    return false;
}

static bool push_batch(struct background *self, int step) {
    struct writer *writer = self->subject;
    if (self->conn->closed && !conn_reopen(self->conn, self->port)) {
        background_complain(self, "keycap no longer listens");
        return false;
    }
    int first = step * BATCH;
    int failures_before = writer->failures;
    writer->sent = first + BATCH;
    for (int number = first; number < first + BATCH; number++)
        queue(self->conn, "RPUSH %s %d", lists[number % COUNT_OF(lists)],
              number * WRITERS + writer->id);
    queue(self->conn, "GET {a}:name:%d", writer->id);
    for (int number = first; number < first + BATCH && !self->complaint; number++) {
        writer->items[number] = read_push_reply(self);
        writer->failures += writer->items[number].fate != ACKNOWLEDGED;
    }
    writer->failures += self->complaint || !read_name_reply(self, writer->id);
    return writer->failures == failures_before;
}

struct writers *writers_start(const struct proxy *proxy) {
    struct writers *writers = scratch(sizeof *writers);
    struct conn *setup = conn_open(proxy->port);
    for (int id = 0; id < WRITERS; id++) {
        WAIT_UNTIL(reply_is(call(setup, "SET {a}:name:%d %d", id, id), "+OK"));
        writers->each[id].id = id;
        writers->each[id].client = background_start(proxy, push_batch, &writers->each[id]);
    }
    writers_await(writers);
    return writers;
}

void writers_await(struct writers *writers) {
    for (int id = 0; id < WRITERS; id++)
        background_await(writers->each[id].client);
}

void writers_excuse_losses(struct writers *writers) {
    for (int id = 0; id < WRITERS; id++)
        writers->each[id].excused = writers->each[id].sent;
}

static void audit_list(struct writers *writers, size_t list, struct server *holder) {
    struct reply *stored = call(holder->admin, "LRANGE %s 0 -1", lists[list]);
    REQUIRE(stored->type == '*', "LRANGE gave %s", reply_show(stored));
    int latest[WRITERS] = {0};
    for (size_t index = 0; index < stored->count; index++) {
        int value = (int)stored->items[index].integer;
        int id = value % WRITERS;
        int number = value / WRITERS;
        REQUIRE(value >= 0 && number < ITEMS && number % COUNT_OF(lists) == list,
                "item %d does not belong in %s", value, lists[list]);
        struct item *item = &writers->each[id].items[number];
        REQUIRE(!item->found, "item %d was applied twice", value);
        item->found = true;
        if (item->fate == IN_DOUBT)
            continue;
        REQUIRE(item->fate == ACKNOWLEDGED, "item %d was refused, and yet applied", value);
        REQUIRE(item->position == (int)index + 1, "item %d is at %zu, but its reply said %d", value,
                index + 1, item->position);
        REQUIRE(number >= latest[id], "item %d was overtaken in %s", value, lists[list]);
        latest[id] = number;
    }
}

static int audit(struct writers *writers, struct server *const holders[]) {
    for (int id = 0; id < WRITERS; id++)
        background_stop(writers->each[id].client);
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        audit_list(writers, list, holders[list]);
    int failures = 0;
    for (int id = 0; id < WRITERS; id++) {
        const struct writer *writer = &writers->each[id];
        for (int number = writer->excused; number < writer->sent; number++)
            REQUIRE(writer->items[number].found || writer->items[number].fate != ACKNOWLEDGED,
                    "item %d was acknowledged, and is missing", number * WRITERS + id);
        failures += writer->failures;
    }
    return failures;
}

int writers_audit(struct writers *writers, struct server *redis) {
    struct server *holders[COUNT_OF(lists)];
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        holders[list] = redis;
    return audit(writers, holders);
}

int writers_audit_cluster(struct writers *writers, struct cluster *cluster) {
    struct server *holders[COUNT_OF(lists)];
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        holders[list] = cluster_owner(cluster, key_slot(lists[list]));
    return audit(writers, holders);
}
