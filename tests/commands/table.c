/* keycap's table of commands against a real server's COMMAND and COMMAND GETKEYS. */
#include <hiredis/hiredis.h>
#include <stdlib.h>

#include "keycap/command.h"
#include "support/process.h"
#include "support/scenario.h"

enum { NAME, ARITY, FLAGS, FIRST_KEY, SPECS = 8, SUBCOMMANDS };

static pid_t server;
static redisContext *connection;
static redisReply *commands;
static struct command_table *table;

static bool try_to_connect(const char *path) {
    redisFree(connection);
    connection = redisConnectUnix(path);
    return !connection->err;
}

static void stop(void *unused) {
    (void)unused;
    process_kill(&server);
    redisFree(connection);
    freeReplyObject(commands);
    if (table)
        command_table_free(table);
}

/* The harness's servers come with a client whose names clash with keycap's own. */
static void start(void) {
    const char *program = getenv("KEYCAP_TEST_SERVER");
    const char *folder = temp_folder();
    const char *path = text("%s/socket", folder);
    server =
        process_start((const char *[]){program && *program ? program : "redis-server", "--port",
                                       "0", "--unixsocket", path, "--dir", folder, NULL},
                      text("%s/log", folder));
    defer(stop, NULL);
    WAIT_UNTIL(try_to_connect(path));
    commands = redisCommand(connection, "COMMAND");
    REQUIRE(commands, "COMMAND failed: %s", connection->errstr);
    table = command_table_new(commands);
}

static bool lists(const redisReply *flags, const char *flag) {
    size_t i = 0;
    while (i < flags->elements && strcmp(flags->element[i]->str, flag) != 0)
        i++;
    return i < flags->elements;
}

static bool is_flagged(const redisReply *entry, const char *flag) {
    return lists(entry->element[FLAGS], flag);
}

/* Visits each core command and subcommand, and counts those that `check` had a look at. */
static int walk(const redisReply *entries, bool (*check)(const redisReply *entry)) {
    int checked = 0;
    for (size_t i = 0; i < entries->elements; i++) {
        const redisReply *entry = entries->element[i];
        if (is_flagged(entry, "module"))
            continue;
        checked += check(entry);
        if (entry->elements > SUBCOMMANDS)
            checked += walk(entry->element[SUBCOMMANDS], check);
    }
    return checked;
}

static struct statement *parse(const char *line) {
    return statement_parse(table, span_of(text("%s\n", line)));
}

/* The shortest request that the command takes, with `more` arguments. All of them differ. */
static char *sample_of(const redisReply *entry, long long more) {
    char *line = text("%s", entry->element[NAME]->str);
    char *bar = strchr(line, '|');
    if (bar)
        *bar = ' ';
    for (long long i = bar ? 2 : 1; i < llabs(entry->element[ARITY]->integer) + more; i++)
        line = text("%s a%lld", line, i);
    return line;
}

static bool check_effect(const redisReply *entry) {
    const char *name = entry->element[NAME]->str;
    /* A library of functions takes memory, but is no key. */
    if (!is_flagged(entry, "write") || !is_flagged(entry, "denyoom") ||
        span_starts(span_of(name), "function|"))
        return false;
    /* Redis 6.2 does not list subcommands, and flags the whole group. */
    struct statement *statement =
        parse(strcmp(name, "xgroup") == 0 ? "xgroup create k g $" : sample_of(entry, 0));
    cr_expect_not_null(statement->command->effect, "no effect is known for %s", name);
    statement_free(statement);
    return true;
}

SCENARIO(commands, every_write_that_may_take_memory_has_an_effect) {
    start();
    cr_expect_gt(walk(commands, check_effect), 50);
}

static int by_text(const void *one, const void *other) {
    return strcmp(*(char *const *)one, *(char *const *)other);
}

/* Servers differ in the order in which they name keys. */
static const char *sorted(const char **words, size_t count) {
    const char *line = "";
    qsort(words, count, sizeof *words, by_text);
    for (size_t i = 0; i < count; i++)
        line = text("%s %s", line, words[i]);
    return line;
}

static const char *keys_by_server(const char *line) {
    redisReply *reply = redisCommand(connection, text("COMMAND GETKEYS %s", line));
    REQUIRE(reply, "COMMAND GETKEYS failed: %s", connection->errstr);
    const char **names = scratch((reply->elements + 1) * sizeof *names);
    for (size_t i = 0; i < reply->elements; i++)
        names[i] = reply->element[i]->str;
    const char *keys = sorted(names, reply->elements);
    freeReplyObject(reply);
    return keys;
}

static void compare_keys(const char *line) {
    struct statement *statement = parse(line);
    struct key_list keys = statement_keys(statement);
    const char **names = scratch((keys.count + 1) * sizeof *names);
    for (size_t i = 0; i < keys.count; i++) {
        struct span key = statement->argv[key_position(&keys, i)];
        names[i] = text("%.*s", (int)key.len, key.data);
    }
    const char *found = sorted(names, keys.count);
    const char *expected = keys_by_server(line);
    cr_expect_str_eq(found, expected, "%s: keycap finds [%s ], the server [%s ]", line, found,
                     expected);
    statement_free(statement);
}

/* A sharded channel is routed as a key, but GETKEYS does not count it. */
static bool is_only_routed(const redisReply *entry) {
    const redisReply *specs = entry->elements > SPECS ? entry->element[SPECS] : NULL;
    return specs && specs->elements > 0 &&
           lists(reply_field(specs->element[0], "flags"), "not_key");
}

static bool check_fixed_keys(const redisReply *entry) {
    if (entry->element[FIRST_KEY]->integer == 0 || is_flagged(entry, "movablekeys") ||
        is_only_routed(entry))
        return false;
    /* Some servers' GETKEYS fails on the shortest PFMERGE, which has no source. */
    if (strcmp(entry->element[NAME]->str, "pfmerge") != 0)
        compare_keys(sample_of(entry, 0));
    if (entry->element[ARITY]->integer < 0)
        compare_keys(sample_of(entry, 6));
    return true;
}

SCENARIO(commands, keys_in_fixed_places_are_those_of_getkeys) {
    start();
    cr_expect_gt(walk(commands, check_fixed_keys), 120);
}

static const char *const movable_samples[] = {
    "blmpop 0 2 a b left count 1",
    "bzmpop 0 2 a b min",
    "lmpop 2 a b left",
    "zmpop 1 a max count 2",
    "eval s 2 a b c",
    "eval s 0 a",
    "eval_ro s 1 a b",
    "evalsha s 2 a b c",
    "evalsha_ro s 1 a b",
    "fcall f 2 a b c",
    "fcall_ro f 1 a b",
    "georadius a 0 0 1 km",
    "georadius a 0 0 1 km count 3 STORE b",
    "georadius a 0 0 1 km storedist b",
    "georadiusbymember a m 1 km store b",
    "georadiusbymember a store 1 km",
    "memory usage a samples 0",
    "msetex 2 a v b w ex 5",
    "sintercard 2 a b limit 1",
    "sort a",
    "sort a by w limit 0 1 store b",
    "sort_ro a limit 0 1",
    "stralgo lcs keys a b len",
    "xread count 1 streams a b 0 1",
    "xreadgroup group streams c block 0 streams a b > 0",
    "zdiff 2 a b withscores",
    "zinter 2 a b weights 1 2",
    "zunion 1 a withscores",
    "zintercard 2 a b limit 1",
    "zdiffstore d 2 a b",
    "zinterstore d 2 a b aggregate max",
    "zunionstore d 3 a b c weights 1 2 3",
};

static bool check_movable_keys(const redisReply *entry) {
    const char *name = entry->element[NAME]->str;
    /* MIGRATE gets a connection to itself, and keycap does not look for its keys. */
    if (!is_flagged(entry, "movablekeys") || strcmp(name, "migrate") == 0)
        return false;
    int samples = 0;
    for (size_t i = 0; i < COUNT_OF(movable_samples); i++) {
        if (span_starts(span_of(movable_samples[i]), text("%s ", name))) {
            compare_keys(movable_samples[i]);
            samples++;
        }
    }
    cr_expect_gt(samples, 0, "%s needs a sample", name);
    return true;
}

SCENARIO(commands, movable_keys_are_those_of_getkeys) {
    start();
    cr_expect_gt(walk(commands, check_movable_keys), 10);
}
