/* SCAN, KEYS and RANDOMKEY show a split key as the one key that it is. */
#include "split.h"

enum { RANDOM_TRIES = 32 };

struct type_filter {
    struct job *job;
    enum value_type wanted;
    struct text cursor;
    struct text names;
    int64_t count;
    enum outcome outcome;
    struct text error;
};

bool lists_keys(const struct statement *statement) {
    enum handling handling = statement->command->handling;
    return handling == HANDLE_SCAN || handling == HANDLE_RANDOMKEY ||
           (handling == HANDLE_EVERY_PRIMARY && command_is(statement->command, "keys"));
}

static void write_visible(struct span reply, struct text *out) {
    struct span items;
    struct text kept = {0};
    int64_t count = reply_open(reply, &items);
    while (items.len > 0) {
        struct span item = reply_take(&items);
        if (name_is_bookkeeping(reply_text(item)))
            count--;
        else
            text_append(&kept, item);
    }
    write_header(out, '*', count);
    text_append(out, text_slice(&kept).bytes);
    text_release(&kept);
}

void keyspace_hide(const struct client *client, const struct statement *statement,
                   struct span reply, struct text *out) {
    struct span items;
    struct piece piece;
    if (reply_open(reply, &items) >= 0) {
        if (statement->command->handling == HANDLE_SCAN) {
            write_header(out, '*', 2);
            text_append(out, reply_take(&items));
            reply = items;
        }
        write_visible(reply, out);
    } else if (reply_is_error(reply) || !name_is_bookkeeping(reply_text(reply))) {
        text_append(out, reply);
    } else if (piece_read_name(reply_text(reply), &piece)) {
        write_bulk(out, piece.key);
    } else {
        write_nil(out, client_protocol(client));
    }
}

static void answer_visible(struct job *job, struct slice reply) {
    struct text out = {0};
    keyspace_hide(job->client, job->statement, reply.bytes, &out);
    job_answer_text(job, &out);
}

static void owner_checked(struct batch *batch);

/* A piece stands for its key only after several tries, or large keys would be all that is picked.
 */
static void revise_pick(struct job *job, struct slice reply) {
    struct piece piece;
    bool is_hidden = !reply_is_error(reply.bytes) && name_is_bookkeeping(reply_text(reply.bytes));
    if (!is_hidden || ++job->tries > 2 * RANDOM_TRIES) {
        if (is_hidden)
            reply =
                slice_borrow(client_protocol(job->client) == 3 ? SPAN("_\r\n") : SPAN("$-1\r\n"));
        job_answer(job, reply);
        return;
    }
    statement_free(job->stand_in);
    job->stand_in = NULL;
    if (job->tries > RANDOM_TRIES && piece_read_name(reply_text(reply.bytes), &piece))
        job->stand_in = statement_make(job->client->worker->router->topology.commands, 2,
                                       (struct span[]){SPAN("EXISTS"), piece.key});
    batch_clear(&job->batch);
    job->revise = revise_pick;
    if (job->stand_in)
        job_send(job, (struct call){.slot = key_slot(job->stand_in->argv[1])},
                 job->stand_in->request, owner_checked);
    else
        randomkey_ask(job);
}

static void owner_checked(struct batch *batch) {
    struct job *job = job_resume(batch);
    struct text out = {0};
    if (job && span_starts(batch_reply(batch, 0), ":0")) {
        batch_clear(batch);
        randomkey_ask(job);
    } else if (job) {
        write_bulk(&out, job->stand_in->argv[1]);
        job_answer_text(job, &out);
    }
}

static void typed(void *turn, void *tag, const struct split_reply *reply) {
    struct type_filter *filter = ((struct split_turn *)turn)->work;
    (void)tag;
    if (reply->outcome != OUTCOME_REPLY) {
        filter->outcome = reply->outcome;
    } else if (reply_is_error(reply->start.bytes)) {
        text_restart(&filter->error);
        split_reply_write(reply, &filter->error);
    } else if (type_named(reply_text(reply->start.bytes)) == filter->wanted) {
        write_bulk(&filter->names, reply->statement->argv[1]);
        filter->count++;
    }
}

static void all_typed(void *turn) {
    struct type_filter *filter = split_turn_end(turn);
    write_header(&filter->cursor, '*', filter->count);
    text_append(&filter->cursor, text_slice(&filter->names).bytes);
    job_conclude(filter->job, filter->outcome,
                 text_slice(filter->error.block ? &filter->error : &filter->cursor));
    text_release(&filter->cursor);
    text_release(&filter->names);
    text_release(&filter->error);
    free(filter);
}

/* Redis takes a head for a stream, so it is asked for all types, and then for each key's own. */
static void revise_by_type(struct job *job, struct slice reply) {
    static const struct errand_hooks hooks = {.answer = typed, .finish = all_typed};
    struct span items;
    if (reply_open(reply.bytes, &items) != 2) {
        job_answer(job, reply);
        return;
    }
    struct type_filter *filter = mem_zalloc(sizeof *filter);
    struct errand *errand = split_turn_new(job->client, &hooks, filter)->errand;
    *filter = (struct type_filter){.job = job, .wanted = job->wanted_type};
    write_header(&filter->cursor, '*', 2);
    text_append(&filter->cursor, reply_take(&items));
    for (reply_open(items, &items); items.len > 0;) {
        struct span words[] = {SPAN("TYPE"), reply_text(reply_take(&items))};
        struct statement *type =
            statement_make(job->client->worker->router->topology.commands, 2, words);
        if (!name_is_bookkeeping(words[1]))
            errand_add(errand, type, SPLIT_PLANNED, NULL);
        statement_free(type);
    }
    errand_start(errand);
}

/* Returns the SCAN without its TYPE, or NULL if that cannot concern a split key. */
static struct statement *without_type(const struct client *client, const struct statement *scan,
                                      enum value_type *type) {
    struct span *words = mem_zalloc(scan->argc * sizeof *words);
    struct statement *untyped = NULL;
    size_t count = 0;
    for (size_t i = 0; i + 1 < scan->argc; i += 2) {
        if (i > 0 && span_is(scan->argv[i], "type")) {
            *type = type_named(scan->argv[i + 1]);
        } else {
            words[count++] = scan->argv[i];
            words[count++] = scan->argv[i + 1];
        }
    }
    if (scan->argc % 2 == 0 && *type >= TYPE_STRING && *type <= TYPE_STREAM)
        untyped = statement_make(client->worker->router->topology.commands, count, words);
    free(words);
    return untyped;
}

struct statement *keyspace_stand_in(const struct client *client,
                                    const struct statement *statement) {
    extern const char typed_scan_lua[], random_key_lua[];
    const struct command_table *commands = client->worker->router->topology.commands;
    if (statement->command->handling == HANDLE_RANDOMKEY)
        return statement_make(
            commands, 4,
            (struct span[]){SPAN("EVAL"), span_of(random_key_lua), SPAN("0"), SPAN(PREFIX_RECORD)});
    enum value_type type = TYPE_UNKNOWN;
    struct statement *untyped =
        statement->command->handling == HANDLE_SCAN ? without_type(client, statement, &type) : NULL;
    struct text request = {0};
    if (!untyped)
        return NULL;
    struct span arguments = untyped->request.bytes;
    span_take_line(&arguments);
    write_header(&request, '*', 6 + (int64_t)untyped->argc);
    write_word(&request, "EVAL");
    write_word(&request, typed_scan_lua);
    write_number(&request, 0);
    write_word(&request, type_name(type));
    write_number(&request, type - TYPE_NONE);
    write_word(&request, HEAD_EPOCH);
    text_append(&request, arguments);
    struct statement *script = statement_parse(commands, text_slice(&request).bytes);
    text_release(&request);
    statement_free(untyped);
    return script;
}

enum progress handle_split_keyspace(struct client *client, const struct statement *statement) {
    enum handling handling = statement->command->handling;
    enum value_type type = TYPE_UNKNOWN;
    if (!client_is_drained(client))
        return PROGRESS_HELD;
    struct statement *untyped =
        handling == HANDLE_SCAN ? without_type(client, statement, &type) : NULL;
    handler *handle = handling == HANDLE_RANDOMKEY ? handle_randomkey
                      : handling == HANDLE_SCAN && router_is_cluster(client->worker->router)
                          ? handle_scan
                          : handle_every_primary;
    enum progress progress = handle(client, untyped ? untyped : statement);
    if (client->job) {
        client->job->wanted_type = type;
        client->job->revise = untyped                        ? revise_by_type
                              : handling == HANDLE_RANDOMKEY ? revise_pick
                                                             : answer_visible;
    }
    statement_free(untyped);
    return progress;
}
