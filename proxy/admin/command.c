/* The KEYCAP command. */
#include "figures.h"
#include "keycap/layout.h"
#include "recheck.h"
#include "server/handlers.h"
#include "server/split.h"

struct subcommand {
    const char *name;
    size_t least_words;
    size_t most_words;
    void (*run)(struct job *job);
    const char *usage;
    const char *description;
};

static struct view view_of(const struct job *job) {
    return (struct view){worker_policy(job->client->worker), client_now(job->client), true};
}

static void answer_figures(struct job *job, json_t *figures) {
    struct text out = {0};
    write_figures(&out, client_protocol(job->client), figures);
    json_decref(figures);
    job_answer_text(job, &out);
}

struct top {
    struct job *job;
    struct recheck recheck;
    size_t depth;
};

/* A key that the user may not read, or that Redis could not be asked about, is left out. */
static void top_is_checked(void *context) {
    struct top *top = context;
    struct view view = view_of(top->job);
    struct key_copies keys = recheck_finish(&top->recheck, view.policy);
    answer_figures(top->job, top_figures(&view, keys, top->depth));
    free(keys.keys);
    free(top);
}

static void run_top(struct job *job) {
    struct client *client = job->client;
    int64_t depth = DEFAULT_TOP;
    if (job->statement->argc > 2 &&
        (!span_to_integer(job->statement->argv[2], &depth) || depth < 1)) {
        job_answer(job, slice_borrow(SPAN("-ERR the count must be a whole number above zero\r\n")));
        return;
    }
    struct top *top = mem_zalloc(sizeof *top);
    *top = (struct top){.job = job, .depth = (size_t)min_i64(depth, LONGEST_TOP)};
    recheck_start(&top->recheck,
                  &(struct recheck_request){.pool = client->caller.pool,
                                            .watchlist = client->worker->server->watchlist,
                                            .policy = worker_policy(client->worker),
                                            .depth = top->depth,
                                            .is_for_a_client = true,
                                            .done = top_is_checked,
                                            .context = top});
}

struct lookup {
    struct job *job;
    struct key_query query;
};

static void describe_key(struct job *job, const struct key_query *query) {
    struct view view = view_of(job);
    struct sighting sighting = sighting_of(&job->client->writer, NULL, query->key);
    struct listed_key key = watchlist_find(&sighting);
    key.size.memory = SIZE_UNKNOWN;
    watchlist_correct(sighting.watchlist, view.policy, &key, &query->size, view.now);
    answer_figures(job, key_figures(&view, &key, query->key));
}

static void key_is_read(void *context) {
    struct lookup *lookup = context;
    struct key_query *query = &lookup->query;
    if (query->is_answered)
        describe_key(lookup->job, query);
    else if (query->error.block)
        job_answer_text(lookup->job, &query->error);
    else
        job_fail(lookup->job, query->outcome == OUTCOME_REPLY ? OUTCOME_CONTENDED : query->outcome);
    free(lookup);
}

static void run_key(struct job *job) {
    if (name_is_bookkeeping(job->statement->argv[2])) {
        job_answer(job, slice_borrow(SPAN(FORBIDDEN_NAME_ERROR)));
        return;
    }
    const struct pool *pool = job->client->caller.pool;
    struct lookup *lookup = mem_zalloc(sizeof *lookup);
    *lookup = (struct lookup){
        job, {.db = pool->identity.db, .key = job->statement->argv[2], .depth = QUERY_MEMORY}};
    keys_query(pool, &lookup->query, 1, key_is_read, lookup);
}

static void run_rules(struct job *job) {
    struct view view = view_of(job);
    answer_figures(job, rules_figures(&view));
}

struct reloading {
    struct job *job;
    struct server *server;
    struct task start;
    struct reload_request request;
};

static void reloaded(struct task *task) {
    struct reloading *reloading = CONTAINER_OF(task, struct reloading, request.answer);
    struct text out = {0};
    if (reloading->request.error.text[0])
        write_error(&out, "ERR nothing was reloaded: %s", reloading->request.error.text);
    else
        text_append(&out, SPAN("+OK\r\n"));
    job_answer_text(reloading->job, &out);
    free(reloading);
}

static void start_reload(struct task *task) {
    struct reloading *reloading = CONTAINER_OF(task, struct reloading, start);
    server_reload(reloading->server, &reloading->request);
}

static void run_reload(struct job *job) {
    struct worker *worker = job->client->worker;
    /* The worker might be gone before the answer came. */
    if (worker->stop_by) {
        job_answer(job, slice_borrow(SPAN("-ERR nothing was reloaded: keycap is stopping\r\n")));
        return;
    }
    struct reloading *reloading = mem_zalloc(sizeof *reloading);
    reloading->job = job;
    reloading->server = worker->server;
    reloading->start.run = start_reload;
    reloading->request.loop = &worker->loop;
    reloading->request.answer.run = reloaded;
    loop_post(&worker->server->loop, &reloading->start);
}

static void run_help(struct job *job);

static const struct subcommand subcommands[] = {
    {"top", 2, 3, run_top, "TOP [<count>]",
     "List the biggest, fullest, fastest-growing, most refused and busiest keys; 10 of each."},
    {"key", 3, 3, run_key, "KEY <key>", "Show a key's rule, size and headroom."},
    {"rules", 2, 2, run_rules, "RULES", "List the rules in force, and what each has done."},
    {"reload", 2, 2, run_reload, "RELOAD", "Read the rules and certificates again."},
    {"help", 2, 2, run_help, "HELP", "Print this help."},
};

static void run_help(struct job *job) {
    struct text out = {0};
    write_header(&out, '*', 1 + 2 * COUNT_OF(subcommands));
    text_append(&out, SPAN("+KEYCAP <subcommand> [<arg>]. Subcommands are:\r\n"));
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        text_printf(&out, "+%s\r\n+    %s\r\n", subcommands[i].usage, subcommands[i].description);
    job_answer_text(job, &out);
}

static void run(struct job *job) {
    const struct statement *statement = job->statement;
    const struct subcommand *found = NULL;
    struct text out = {0};
    for (size_t i = 0; i < COUNT_OF(subcommands) && statement->argc > 1; i++)
        found = span_is(statement->argv[1], subcommands[i].name) ? &subcommands[i] : found;
    if (found && statement->argc >= found->least_words && statement->argc <= found->most_words) {
        found->run(job);
        return;
    }
    if (found)
        write_error(&out, "ERR wrong number of arguments; write KEYCAP %s", found->usage);
    else if (statement->argc > 1)
        write_error(&out, "ERR unknown subcommand %s. Try KEYCAP HELP.",
                    quote(statement->argv[1]).text);
    else
        write_error(&out, "ERR wrong number of arguments for 'keycap' command. Try KEYCAP HELP.");
    job_answer_text(job, &out);
}

static void rights_are_known(struct batch *batch) {
    struct job *job = job_resume(batch);
    if (!job)
        return;
    struct span reply = batch_reply(batch, 0);
    if (reply_is_denial(reply))
        job_answer(job, slice_borrow(SPAN("-NOPERM KEYCAP is for users with admin rights, and "
                                          "Redis does not let this one run SLOWLOG GET\r\n")));
    else if (reply_is_error(reply))
        job_relay(batch);
    else
        run(job);
}

/* SLOWLOG GET is a harmless admin command, and shows other clients' keys as KEYCAP does. */
enum progress handle_keycap(struct client *client, const struct statement *statement) {
    struct span question = SPAN("*3\r\n$7\r\nSLOWLOG\r\n$3\r\nGET\r\n$1\r\n0\r\n");
    if (!client_is_drained(client))
        return PROGRESS_HELD;
    job_send(job_start(client, statement), (struct call){.slot = NO_SLOT}, slice_borrow(question),
             rights_are_known);
    return PROGRESS_TAKEN;
}
