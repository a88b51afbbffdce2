/* Keeps the record of prefixes in each database that has split keys, and has those swept. It runs
 * on the directory's loop, with keycap's own login. Where no key is split it reads once, and rests.
 */
#include "internal.h"

#define NEWS "split "

enum {
    TICK_MS = 25,
    CHECK_MS = 250,
    SWEEP_REST_MS = 1000,
    FIRST_READ_MS = 1000,
    /* What other processes get to hear of a new prefix. */
    NEWS_MS = 100,
};

/* The steward's work in one database. */
struct ward {
    struct steward *steward;
    struct database *database;
    struct caller caller;
    struct batch batch;
    struct sweep *sweep;
    int64_t check_at;
    int64_t sweep_at;
    int64_t heard_at;
    int64_t wanted_at; /* when a split key was last seen, or about to be made */
    int64_t swept_from;
    bool is_busy;
    bool has_record;
    bool is_loading;
    bool backs_off; /* after a failure */

    bool has_complained;
};

struct steward {
    struct splits *splits;
    struct router *router;
    struct splitter *splitter;
    struct event *timer;
    struct caller caller;
    struct batch batch;
    uint32_t subscriptions; /* the directory's count when the records were last read */

    int64_t survey_at;
    int64_t serve_at; /* even if the records have not been read by then */
    bool is_surveying;
    bool has_surveyed;
    bool sweeps;
};

static int64_t now_of(const struct steward *steward) {
    return steward->router->loop->now;
}

/* The login may have changed since the last time. */
static void log_in(struct steward *steward, struct caller *caller, int db) {
    struct pool *pool = directory_own_pool(steward->splits->directory, db);
    if (caller->pool)
        caller_destroy(caller);
    caller_init(caller, pool, NULL);
}

static void send_command(struct ward *ward, size_t count, const struct span *words) {
    struct text request = {0};
    write_command(&request, count, words);
    batch_send(&ward->batch, &ward->caller, (struct call){.slot = key_slot(SPAN(PREFIX_RECORD))},
               text_slice(&request));
    text_release(&request);
    ward->is_busy = true;
}

static void complain(struct ward *ward, struct span error) {
    if (!ward->has_complained)
        log_line("keycap's login cannot keep " PREFIX_RECORD ", so every keycap process needs the "
                 "split rules itself: %s",
                 quote(reply_text(error)).text);
    ward->has_complained = true;
}

static void written(struct batch *batch) {
    struct ward *ward = CONTAINER_OF(batch, struct ward, batch);
    struct splits *splits = ward->steward->splits;
    int64_t listeners = 0;
    for (size_t i = 0; i < batch->count; i++) {
        if (reply_is_denial(batch_reply(batch, i)))
            complain(ward, batch_reply(batch, i));
    }
    reply_to_integer(batch_reply(batch, batch->count - 1), &listeners);
    /* On a cluster the count is one node's, where every process listens too. */
    ward->heard_at = now_of(ward->steward) + (listeners > ward->steward->sweeps ? NEWS_MS : 0);
    ward->check_at = ward->heard_at;
    ward->backs_off = batch->worst != OUTCOME_REPLY || reply_is_error(batch_reply(batch, 0));
    ward->check_at += ward->backs_off ? CHECK_MS : 0;
    if (batch->worst == OUTCOME_REPLY && ward->backs_off) {
        /* Splitting goes on without it, and it is tried again. */
        pthread_mutex_lock(&splits->lock);
        for (struct listed_prefix *listed = ward->database->prefixes; listed;
             listed = listed->hh.next)
            listed->is_recorded |= listed->is_wanted;
        pthread_mutex_unlock(&splits->lock);
    }
    batch_clear(batch);
    ward->is_busy = false;
    loop_post(splits->directory->control_loop, &splits->wake);
}

static void read_items(struct ward *ward, struct span record) {
    for (const char *colon; (colon = memchr(record.data, ':', record.len));) {
        size_t start = (size_t)(colon + 1 - record.data);
        int64_t len = 0;
        if (!span_to_integer((struct span){record.data, start - 1}, &len) || len < 0 ||
            (size_t)len >= record.len - start)
            return;
        listed_find(ward->steward->splits, ward->database, (struct span){colon + 1, (size_t)len})
            ->is_listed = true;
        record = span_from(record, start + (size_t)len + 1);
    }
}

static void add_to_record(struct ward *ward, struct span prefix) {
    struct text text = {0};
    text_printf(&text, "%zu:", prefix.len);
    text_append(&text, prefix);
    text_append(&text, SPAN(","));
    send_command(ward, 3,
                 (struct span[]){SPAN("APPEND"), SPAN(PREFIX_RECORD), text_slice(&text).bytes});
    text_restart(&text);
    text_append(&text, SPAN(NEWS));
    text_append(&text, prefix);
    send_command(ward, 3,
                 (struct span[]){SPAN("PUBLISH"), SPAN(PRESENCE_CHANNEL), text_slice(&text).bytes});
    text_release(&text);
}

static void compare_with_record(struct ward *ward, struct span reply) {
    struct listed_prefix *listed = NULL;
    bool had_record = ward->has_record;
    ward->has_record = span_starts(reply, "$") && reply_text(reply).len > 0;
    for (listed = ward->database->prefixes; listed; listed = listed->hh.next)
        listed->is_listed = false;
    if (ward->has_record)
        read_items(ward, reply_text(reply));
    else if (had_record)
        ward->sweep_at = 1;
    ward->batch.done = written;
    for (listed = ward->database->prefixes; listed; listed = listed->hh.next) {
        ward->wanted_at = listed->is_wanted ? now_of(ward->steward) : ward->wanted_at;
        if (listed->is_listed) {
            listed->is_recorded = true;
            listed->is_wanted = false;
        } else if (listed->is_wanted) {
            add_to_record(ward, listed->prefix);
        } else {
            listed->is_recorded = false;
        }
    }
}

static void checked(struct batch *batch) {
    struct ward *ward = CONTAINER_OF(batch, struct ward, batch);
    struct splits *splits = ward->steward->splits;
    struct slice reply = slice_keep(slice_borrow(batch_reply(batch, 0)));
    bool is_answered = batch->worst == OUTCOME_REPLY && !span_starts(reply.bytes, "-LOADING") &&
                       !span_starts(reply.bytes, "-BUSY");
    bool is_shut_out = batch->worst == OUTCOME_LOGGED_OUT;
    bool is_loading = span_starts(reply.bytes, "-LOADING");
    /* Nothing can be served meanwhile, and INFO has listed only some of the databases. */
    if (is_loading)
        ward->steward->serve_at = now_of(ward->steward) + FIRST_READ_MS;
    if (ward->is_loading && !is_loading)
        ward->steward->has_surveyed = false;
    ward->is_loading = is_loading;
    batch_clear(batch);
    ward->is_busy = false;
    ward->database->is_unread = !is_answered && !is_shut_out && ward->database->is_unread;
    ward->check_at = now_of(ward->steward) + CHECK_MS;
    ward->backs_off = !is_answered;
    pthread_mutex_lock(&splits->lock);
    if (is_answered && !ward->steward->splitter->stopping)
        compare_with_record(ward, reply.bytes);
    for (struct listed_prefix *listed = ward->database->prefixes; listed && is_shut_out;
         listed = listed->hh.next)
        listed->is_recorded |= listed->is_wanted;
    pthread_mutex_unlock(&splits->lock);
    slice_release(&reply);
    loop_post(splits->directory->control_loop, &splits->wake);
}

static void removed(struct batch *batch) {
    struct ward *ward = CONTAINER_OF(batch, struct ward, batch);
    batch_clear(batch);
    ward->is_busy = false;
    ward->check_at = 0;
}

/* A process that splits a key just now finds the record missing, and writes it again. */
static void swept(void *context, bool has_pieces) {
    struct ward *ward = context;
    ward->sweep = NULL;
    ward->sweep_at = now_of(ward->steward) + SWEEP_REST_MS;
    if (has_pieces)
        return;
    if (ward->is_busy || ward->swept_from - ward->wanted_at < 2 * (int64_t)CHECK_MS) {
        ward->sweep_at = now_of(ward->steward) + CHECK_MS;
        return;
    }
    ward->sweep_at = ward->has_record ? ward->sweep_at : 0;
    ward->batch.done = removed;
    if (ward->has_record)
        send_command(ward, 2, (struct span[]){SPAN("UNLINK"), SPAN(PREFIX_RECORD)});
}

static void attend(struct steward *steward, struct database *database, bool hurries) {
    struct ward *ward = database->ward;
    int64_t now = now_of(steward);
    bool is_listed = false;
    bool is_urgent = database->is_unread;
    pthread_mutex_lock(&steward->splits->lock);
    for (struct listed_prefix *listed = database->prefixes; listed; listed = listed->hh.next) {
        is_listed |= listed->is_recorded || listed->is_wanted;
        is_urgent |= listed->is_wanted && !listed->is_recorded;
    }
    pthread_mutex_unlock(&steward->splits->lock);
    if (!ward) {
        ward = database->ward = mem_zalloc(sizeof *ward);
        *ward = (struct ward){.steward = steward, .database = database};
    }
    if (!ward->is_busy && !ward->sweep && (is_listed || is_urgent || ward->sweep_at))
        log_in(steward, &ward->caller, database->db);
    bool is_due = now >= (is_urgent && !ward->backs_off ? ward->heard_at : ward->check_at);
    if (!ward->is_busy && (is_listed || is_urgent) && is_due) {
        ward->batch.done = checked;
        send_command(ward, 4,
                     (struct span[]){SPAN("GETRANGE"), SPAN(PREFIX_RECORD), SPAN("0"), SPAN("-1")});
    }
    bool wants_sweep = ward->has_record || ward->has_complained || ward->sweep_at;
    if (steward->sweeps && !ward->sweep && wants_sweep &&
        now >= ward->sweep_at - (hurries ? SWEEP_REST_MS - CHECK_MS : 0)) {
        ward->swept_from = now;
        ward->sweep = sweep_start(steward->splitter, &ward->caller, swept, ward);
    }
}

static void surveyed(struct batch *batch) {
    struct steward *steward = CONTAINER_OF(batch, struct steward, batch);
    struct splits *splits = steward->splits;
    pthread_mutex_lock(&splits->lock);
    for (struct span text = reply_text(batch_reply(batch, 0)); text.len > 0;) {
        struct span line = span_take_line(&text);
        if (span_starts(line, "db"))
            database_find(splits, (int)strtol(line.data + strlen("db"), NULL, 10))->is_unread =
                true;
    }
    /* On a cluster the node that was asked may be empty. */
    database_find(splits, 0)->is_unread = true;
    pthread_mutex_unlock(&splits->lock);
    steward->is_surveying = false;
    steward->has_surveyed = true;
    if (batch->worst == OUTCOME_UNAVAILABLE)
        steward->subscriptions--;
    batch_clear(batch);
    loop_post(splits->directory->control_loop, &splits->wake);
}

/* News may have been missed while keycap did not listen. */
static void survey(struct steward *steward) {
    uint32_t subscriptions = steward->splits->directory->subscriptions;
    if (steward->is_surveying ||
        (steward->has_surveyed && subscriptions == steward->subscriptions) ||
        now_of(steward) < steward->survey_at)
        return;
    steward->survey_at = now_of(steward) + TICK_MS;
    steward->subscriptions = subscriptions;
    steward->is_surveying = true;
    log_in(steward, &steward->caller, 0);
    batch_send(&steward->batch, &steward->caller, (struct call){.slot = NO_SLOT},
               slice_borrow(SPAN("*2\r\n$4\r\nINFO\r\n$8\r\nkeyspace\r\n")));
}

static struct database *database_after(struct splits *splits, const struct database *database) {
    pthread_mutex_lock(&splits->lock);
    struct database *next = database ? database->next : splits->databases;
    pthread_mutex_unlock(&splits->lock);
    return next;
}

static void work(struct task *task) {
    struct splits *splits = CONTAINER_OF(task, struct splits, wake);
    struct steward *steward = splits->steward;
    if (!steward || steward->splitter->stopping || steward->router->topology.mode < MODE_SINGLE)
        return;
    survey(steward);
    bool hurries = atomic_exchange(&splits->wants_sweep, false);
    bool has_read = steward->has_surveyed;
    for (struct database *database = NULL; (database = database_after(splits, database));) {
        /* A record that cannot be read must not keep keycap from serving. */
        has_read &= !database->is_unread ||
                    (database->ward && database->ward->check_at && !database->ward->is_loading);
        attend(steward, database, hurries);
    }
    if (!steward->serve_at)
        steward->serve_at = now_of(steward) + min_i64(FIRST_READ_MS, steward->router->timeout / 2);
    if ((has_read || now_of(steward) >= steward->serve_at) && !splits->has_read_record) {
        pthread_mutex_lock(&splits->lock);
        splits->has_read_record = true;
        splits->has_prefixes = splits->prefix_count > 0;
        pthread_mutex_unlock(&splits->lock);
    }
}

static void on_timer(evutil_socket_t fd, short events, void *context) {
    (void)fd;
    (void)events;
    struct steward *steward = context;
    loop_read_clock(steward->router->loop);
    work(&steward->splits->wake);
    for (struct database *database = NULL;
         (database = database_after(steward->splits, database));) {
        if (database->ward && database->ward->sweep)
            sweep_step(database->ward->sweep);
    }
    timer_start(steward->timer, steward->splits->has_read_record ? TICK_MS : 2);
}

static void hear(void *context, struct span news) {
    if (span_starts(news, NEWS))
        prefix_learn(context, span_from(news, strlen(NEWS)));
}

void steward_start(struct splits *splits, bool sweeps) {
    struct directory *directory = splits->directory;
    struct steward *steward = splits->steward = mem_zalloc(sizeof *steward);
    steward->splits = splits;
    steward->sweeps = sweeps;
    steward->router = directory_own_router(directory);
    steward->splitter = splitter_new(splits, steward->router, NULL);
    steward->batch.done = surveyed;
    steward->timer = evtimer_new(directory->control_loop->base, on_timer, steward);
    splits->wake.run = work;
    directory->hear = hear;
    directory->listener = splits;
    timer_start(steward->timer, 0);
}

void steward_stop(struct steward *steward) {
    struct splits *splits = steward->splits;
    splitter_stop(steward->splitter);
    event_free(steward->timer);
    splits->directory->hear = NULL;
    directory_hang_up(splits->directory);
    for (struct database *database = splits->databases; database; database = database->next) {
        struct ward *ward = database->ward;
        if (ward && ward->sweep)
            sweep_free(ward->sweep);
        if (ward && ward->caller.pool)
            caller_destroy(&ward->caller);
        free(ward);
    }
    if (steward->caller.pool)
        caller_destroy(&steward->caller);
    splitter_free(steward->splitter);
    free(steward);
    splits->steward = NULL;
}
