/* What keycap knows about commands: where their keys are, and how each one travels. */
#ifndef KEYCAP_COMMAND_H
#define KEYCAP_COMMAND_H

#include "keycap/resp.h"

/* The order of the three groups matters. */
enum handling {
    /* Safe on a connection that other clients use too. */
    HANDLE_FORWARD,
    HANDLE_SPREAD,        /* on a cluster its keys may span slots */
    HANDLE_EVERY_PRIMARY, /* on a cluster it goes to all of them */
    HANDLE_SCAN,
    HANDLE_RANDOMKEY,
    HANDLE_BY_SLOT_NUMBER,
    HANDLE_CHANNEL_LIST,
    HANDLE_CLUSTER_VIEW,
    HANDLE_INFO,
    HANDLE_SWAPDB,
    HANDLE_CLIENT,
    HANDLE_UNWATCH,
    HANDLE_LAST_SHARED = HANDLE_UNWATCH,

    /* These wait, change or close the connection that they run on. */
    HANDLE_BLOCKING,
    HANDLE_WAIT,
    HANDLE_UNKNOWN, /* gets a connection to itself, once */
    HANDLE_PINNING, /* gets a connection to itself, which its client keeps */
    HANDLE_CLUSTER_MODE,
    HANDLE_AUTH,
    HANDLE_HELLO,
    HANDLE_SELECT,
    HANDLE_SUBSCRIPTION,
    HANDLE_MONITOR,
    HANDLE_TRACKING,
    HANDLE_KEYCAP,      /* keycap's own, and so never in a transaction */
    HANDLE_UNSUPPORTED, /* leaves the protocol of requests and replies */
    HANDLE_LAST_QUEUED = HANDLE_UNSUPPORTED,

    /* These act at once inside MULTI too. */
    HANDLE_MULTI,
    HANDLE_EXEC,
    HANDLE_DISCARD,
    HANDLE_WATCH,
    HANDLE_RESET,
    HANDLE_QUIT,
    HANDLE_HANG_UP,
    HANDLINGS,
};

/* How the replies of several nodes become one. */
enum merge {
    MERGE_FIRST,
    MERGE_SUM,
    MERGE_BY_KEY, /* an array with one item for each key, in the request's order */
    MERGE_CONCATENATE,
    MERGE_EACH_SUM,
    MERGE_EACH_LEAST,
    MERGE_ANY_SUCCESS,
};

enum command_flag {
    COMMAND_MAY_WRITE = 1 << 0, /* running it twice could do harm */
    COMMAND_READS = 1 << 1,     /* Redis calls it readonly */
    COMMAND_DENYOOM = 1 << 2,
    COMMAND_CONTAINER = 1 << 3, /* its second word picks a subcommand */
    COMMAND_GROWS = 1 << 4,     /* a budget may concern it */
    COMMAND_ONE_KEY = 1 << 5,   /* its only key is its first argument */
    COMMAND_SUBCOMMAND = 1 << 6,
    COMMAND_ON_BACKEND = 1 << 7,
    COMMAND_SETS_STRINGS =
        1 << 8, /* to values that it carries, so none is longer than the request */
    COMMAND_ENDS_A_STALL = 1 << 9, /* so it must not queue behind what is stalled */
    COMMAND_RUNS_SCRIPT = 1 << 10,
    COMMAND_NO_MULTI = 1 << 11, /* Redis refuses it inside a transaction, and aborts that */
};

/* One run of keys. It starts at `index`, or after `keyword`, which is sought from `index` on. */
struct key_spec {
    char keyword[16];
    int16_t index;
    int16_t last; /* from the start; if negative, from the end of the command */
    int16_t step;
    int16_t share;    /* with `last` of -1, the keys are only this fraction of the rest */
    int16_t count_at; /* if `counted`: where the number of keys is, from the start */
    int16_t first;    /* and where the first key is */
    bool counted;
};

enum { KEY_SPECS = 3 };

struct effect;
struct reading;

struct command {
    const char *name; /* lower case; "parent|sub" for a subcommand */
    uint16_t name_len;
    uint16_t flags;
    int16_t arity; /* negative for at least that many */
    uint8_t handling;
    uint8_t merge;
    const struct effect *effect;   /* NULL if keycap knows of none */
    const struct reading *reading; /* likewise */
    struct key_spec keys[KEY_SPECS];
};

/* One request. It owns nothing. */
struct statement {
    const struct command *command;
    size_t argc;
    const struct span *argv;
    struct slice request;
};

/* Immutable, and safe to share between threads. */
struct command_table;

/* Joins a COMMAND reply, which may be NULL, to what keycap knows by itself. */
struct command_table *command_table_new(const struct redisReply *commands);
void command_table_free(struct command_table *table);
bool command_tables_agree(const struct command_table *a, const struct command_table *b);

/* Never NULL. A request with the wrong number of arguments gets `command_misused`. */
const struct command *command_find(const struct command_table *table, size_t argc,
                                   const struct span *argv);
extern const struct command command_unknown;
extern const struct command command_misused;

static inline bool command_is(const struct command *command, const char *name) {
    return strcmp(command->name, name) == 0;
}

static inline bool command_is_del(const struct command *command) {
    return command->merge == MERGE_SUM && command_is(command, "del");
}

/* A copy that lives until statement_free(). */
struct statement *statement_keep(const struct statement *statement);
/* `request` must be whole and well formed. */
struct statement *statement_parse(const struct command_table *table, struct span request);
struct statement *statement_make(const struct command_table *table, size_t argc,
                                 const struct span *argv);
struct statement *statement_rename(const struct command_table *table,
                                   const struct statement *statement, const char *name);
void statement_free(struct statement *statement);

/* `count` arguments from argv[first] on, as the request spells them: with headers and line ends. */
static inline struct span statement_bulks(const struct statement *statement, size_t first,
                                          size_t count) {
    const struct span *last = &statement->argv[first + count - 1];
    const char *start = statement->argv[first].data - sizeof "0\r\n";
    while (*start != '$')
        start--;
    return (struct span){start, (size_t)(last->data - start) + last->len + 2};
}

struct key_list {
    struct {
        size_t first;
        size_t count;
        size_t step;
    } runs[KEY_SPECS];
    size_t count;
};

struct key_list statement_keys(const struct statement *statement);
/* The position in argv of key number `n`, which must be below keys->count. */
size_t key_position(const struct key_list *keys, size_t n);

enum { WAITS_FOREVER = 0, NEVER_WAITS = -1 };

/* How long a blocking command asks to wait, in milliseconds. */
int64_t statement_wait(const struct statement *statement);

enum { SLOTS = 16384, NO_SLOT = SLOTS, MANY_SLOTS };

uint16_t crc16_extend(uint16_t crc, struct span bytes);
/* The state that two zero bytes would turn into `crc`. */
uint16_t crc16_rewind(uint16_t crc);
uint16_t key_slot(struct span key);
/* A slot, NO_SLOT or MANY_SLOTS. `several` says whether it names two different keys. */
uint16_t statement_slot(const struct statement *statement, bool *several);
/* Appends a name that starts with `key`, lies in its slot, and that no user would choose. */
void write_scratch_name(struct text *out, struct span key);

#endif
