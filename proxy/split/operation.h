/* One statement on its way through an errand, and the step that is planned for it. */
#ifndef KEYCAP_SPLIT_OPERATION_H
#define KEYCAP_SPLIT_OPERATION_H

#include "internal.h"

/* Lua holds whole numbers up to this, and can pass about this many arguments. */
#define LUA_EXACT (INT64_C(1) << 52)
enum { LUA_ARGUMENTS = 7000 };

#define WRONGTYPE_ERROR "-WRONGTYPE Operation against a key holding the wrong kind of value\r\n"

/* The bytes that one turn of a loop may copy, compress or decode. */
enum { TURN_BYTES = 256 * 1024 };

/* What Lua loses of a reply's types. */
enum shape {
    SHAPE_AS_IS,
    SHAPE_COUNTER,
    SHAPE_DOUBLE,
    SHAPE_RANK, /* and a score */
    SHAPE_POSITIONS,
    SHAPE_DOUBLES,
    /* These are lists of elements. */
    SHAPE_ARRAY,
    SHAPE_SET,
    /* In these an element is two items. */
    SHAPE_MAP,
    SHAPE_PAIRS,
    SHAPE_SCORED,
    SHAPE_SCORED_FLAT,
    SHAPE_SCORED_NESTED, /* in RESP2 too */
    SHAPE_SCORE_FIRST,   /* as ZADD takes them */
};

/* What is made of the parts that a step returns. */
enum product {
    PRODUCT_ELEMENTS,
    PRODUCT_ELEMENT,
    PRODUCT_KEY_AND_ELEMENT,
    PRODUCT_KEY_AND_ELEMENTS,
    PRODUCT_UNION,
    PRODUCT_INTERSECTION,
    PRODUCT_DIFFERENCE,
    PRODUCT_STRING,
    PRODUCT_STRINGS,
    PRODUCT_RANGE, /* a string that is never nil */
    PRODUCT_DIGEST,
    PRODUCT_BIT_COUNT,
    PRODUCT_BIT_POSITION,
    PRODUCT_BIT_FIELDS,
};

/* What keycap does with each piece that a step asks it to come back with. */
enum errand_fetch { FETCH_NOTHING, FETCH_CONTENT, FETCH_MATCH, FETCH_COPY };

enum step_flag {
    STEP_WRITES = 1 << 0,
    STEP_DIRECT = 1 << 1,       /* it runs the client's own command, so Redis checks the right */
    STEP_NEVER_NATIVE = 1 << 2, /* plain keys need the step too */
    STEP_SCRIPT_ONLY = 1 << 3,  /* Redis's reply would not betray a head */
    STEP_OVERWRITES = 1 << 4,   /* the command itself would not fail on a head */
    STEP_NIL_ARRAY = 1 << 5,
    STEP_REVERSES = 1 << 6,
    STEP_SHUFFLES = 1 << 7,
    STEP_STORES = 1 << 8,
    STEP_COUNTS = 1 << 9, /* the reply is the number of elements, `most` at most */
    STEP_MAY_THAW = 1 << 10,
    STEP_MOVES_HEADS = 1 << 11,
    STEP_INVALID = 1 << 12,
    STEP_ONE_MEMBER = 1 << 13,  /* and its piece of the hashed table is all that it touches */
    STEP_NEVER_WAITS = 1 << 14, /* for a migrating slot, whose keys then count as in use */
    STEP_PICKS = 1 << 15,       /* `most` of them, with repeats if that is negative */
    STEP_REPEATS = 1 << 16,
};

struct step {
    const char *module;
    const char *name;
    enum value_type type;
    unsigned flags;
    enum shape shape;
    enum product product;
    enum errand_fetch fetch;
    const char *const *fetch_words; /* the command, and what follows the piece's name */
    size_t sought;                  /* the argument that FETCH_MATCH looks for */
    int64_t most;
    int64_t db;           /* that FETCH_COPY copies to, or SAME_DB */
    int64_t reach;        /* a string will be at least this long */
    struct text settings; /* JSON members, each after a comma */
    struct text thaws;    /* JSON ranges, likewise, that must not be compressed */
};

enum operation_state { OPERATION_NEW, OPERATION_READY, OPERATION_DONE };

/* What a probe does about a split key. */
enum probe { PROBE_NONE, PROBE_PLANS, PROBE_MISTYPES, PROBE_REFUSES, PROBE_IGNORES };

struct operation {
    struct operation *next;
    struct operation *next_in_call;
    struct operation *next_call; /* of the wave, if it is the first of its own */
    struct errand *errand;
    void *tag;
    struct statement *statement;
    struct step step;
    enum operation_state state;
    enum probe probe;
    bool is_upkeep;
    bool is_silent;            /* nobody asked for it */
    bool is_scripted;          /* Redis's own reply has hinted at a head */
    bool is_raw;               /* it goes to Redis as it is, for Redis's own refusal */
    const char *missing_right; /* if so, Redis is also asked for the types of its keys */
    bool asks_types_first;
    bool needs_record;
    bool has_awaited_adoption;
    bool is_untidy;
    bool meets_head;
    unsigned rounds;
    unsigned thaws;
    size_t first_key; /* in its call */

    struct held *held;

    struct staging *stagings;
    struct swap *swap;

    enum outcome outcome;
    struct slice reply;
    struct outbox rest;

    size_t key_count;
    struct operand {
        const struct span *name;
        struct terms terms;
    } keys[];
};

struct errand {
    struct splitter *splitter;
    struct caller *caller;
    const char *client;
    const struct errand_hooks *hooks;
    void *context;
    struct operation *first;
    struct operation *last;
    struct task task;
    struct event *timer;
    size_t busy; /* with this many things that must end before it goes on */
    int64_t deadline;
    struct text preamble;

    struct batch batch;
    struct operation *wave; /* the first of the calls in `batch` */
    bool sends_source;      /* Redis has not got the script */
    bool sends_singly;
    bool has_sent;
    bool is_plain_wave;
    bool is_unordered;
    struct head charted; /* what a direct wave goes by */
    bool checks_rights;
    bool is_upkeep; /* so it starts no chore */
    struct errand *prev_sleeper, *next_sleeper;

    enum { STAGE_NONE, STAGE_PREPARING, STAGE_CHECKING } stage;
    bool is_transaction;
    bool changes_db;
    bool flushes_scripts;
    bool is_whole;
    bool needs_check;
    bool goes_plain; /* its slot is migrating, and none of its keys is split */
    bool is_refused;
    struct moved_key *moved_keys;
    struct operation *preparing;
    struct operation *check; /* what a transaction's script starts with */
};

static inline int errand_protocol(const struct errand *errand) {
    return errand->caller->pool->identity.protocol;
}

static inline struct span operation_key(const struct operation *operation, size_t n) {
    return *operation->keys[n].name;
}

/* errand.c */
static inline void errand_hold(struct errand *errand) {
    errand->busy++;
}
void errand_release(struct errand *errand);
void errand_append(struct errand *errand, struct operation *operation, void *tag);
void errands_wake(struct splitter *splitter);
/* Does what must come before its step. Returns true if it has made the errand busy. */
bool operation_prepare(struct operation *operation);
/* Where commands on a key or its pieces go. */
struct call errand_route(const struct errand *errand, struct span key, uint32_t flags);

/* operation.c */
/* It is not yet one of the errand's. It takes over the statement. */
struct operation *operation_new(struct errand *errand, struct statement *statement,
                                const struct key_list *keys);
/* For a step of keycap's own, on one key or two. */
struct operation *operation_new_upkeep(struct errand *errand, size_t count,
                                       const struct span *keys);
void operation_free(struct operation *operation);
/* Which of its keys an argument is. The search starts at `guess`. */
size_t operation_key_number(const struct operation *operation, const struct span *name,
                            size_t guess);
/* Plans a client's statement, and refuses it if the request alone shows that to be right. */
void operation_plan(struct operation *operation, enum split_way way);
bool operation_is_native(const struct operation *operation);
void operation_answer(struct operation *operation, struct slice reply);
void operation_answer_text(struct operation *operation, struct text *reply);
/* Has it sent as it is, since the user lacks a right. */
void operation_go_raw(struct operation *operation, const char *right, bool asks_types_first);
void operation_fail(struct operation *operation, enum outcome outcome);
enum size_limit { SIZE_ELEMENTS, SIZE_LENGTH, SIZE_MEMORY, SIZE_ELEMENT_BYTES };
void operation_refuse_size(struct operation *operation, const struct operand *key,
                           enum size_limit limit, int64_t size);
void operation_refuse_split(struct operation *operation, struct span key, const char *reason);

/* wave.c. Sends the operations that can go together, from this one on. */
void wave_send(struct operation *first);
/* Sends those that are linked already, as one script. */
void wave_send_call(struct operation *first, unsigned wire_flags);
/* Takes a script's reply for the operations of one call. */
void wave_take(struct operation *first, struct slice reply);

/* wire.c. Writes the call of the script for the operations linked by `next_in_call`. */
enum wire_flag { WIRE_SOURCE = 1, WIRE_CHECK_ONLY = 2, WIRE_IN_MULTI = 4 };
/* Whether the next script is to check that the user may do all its bookkeeping. */
bool rights_are_due(const struct errand *errand);
void wire_write(struct operation *first, unsigned flags, struct text *out);
/* The key that the script knows by that number. Moves on to the operation that names it. */
const struct operand *wire_key(struct operation **operation, int64_t index);

/* changes.c. Appends, each after a comma, what totals.lua is to follow. */
bool changes_matter(const struct operation *operation);
void changes_write(const struct operation *operation, size_t first_argument, struct text *out);

/* results.c */
void result_take(struct operation *operation, struct operation *first, struct slice result);
void result_refuse_right(struct operation *operation, struct span key, struct span right);
void notes_take(struct operation *first, struct span reply);

/* transaction.c. Takes a transaction one stage further. */
void transaction_advance(struct errand *errand);
void transaction_note_head(struct errand *errand, struct span key);
void transaction_release(struct errand *errand);

/* shape.c */
void shape_reply(const struct step *step, int protocol, struct span reply, struct text *out);
bool shape_is_needed(const struct step *step, int protocol, struct span reply);
void shape_opening(enum shape shape, int protocol, int64_t elements, struct text *out);
/* Takes an element off a list of them in any shape. */
struct span shape_take(enum shape shape, struct span *items);
/* Writes elements that are in any shape. */
void shape_elements(enum shape shape, int protocol, struct span items, struct text *out);

/* staging.c */
bool staging_is_wanted(const struct operation *operation, size_t key, struct span value);
/* Has a string stored as pieces before the step runs. The request's argument is then left out. */
struct staging *staging_add(struct operation *operation, size_t key, const struct span *value);
/* The value is zstd frames, which are to be stored decoded. */
void staging_set_terms(struct staging *staging, int64_t bytes, bool compresses, bool decodes);
/* Stores the elements in the operation's `rest`. */
void staging_add_result(struct operation *operation, struct span version, int64_t count);
/* Has pieces that belong to no head any more removed, before the errand answers anything else. */
void staging_add_litter(struct errand *errand, struct span key, struct span generation,
                        struct span ids);
/* For pieces that are copied by other means. Its lease is the caller's to send. */
struct staging *staging_of_copies(struct operation *operation);
struct generation staging_generation(const struct staging *staging);
void staging_note_id(struct staging *staging, int64_t id);
void staging_send_lease(const struct staging *staging, struct batch *batch);
/* Each returns true if it has made the errand busy. */
bool staging_work(struct operation *operation);
bool staging_clean(struct operation *operation);
void staging_forgo_compression(struct operation *operation);
bool staging_replaces(const struct operation *operation, const struct span *argument);
bool staging_gains(const struct staging *staging);
void staging_write_settings(const struct operation *operation, struct text *out);

/* swap.c. Has the piece that a signal offers stored anew, compressed or not. */
void swap_start(struct operation *waiter, struct span key, struct span offer, bool compresses);
/* Returns true if it has made the errand busy. */
bool swap_work(struct operation *operation);
void swap_free(struct swap *swap);

/* chore.c. Has a key tidied in the background. */
enum patience { PATIENCE_NONE, PATIENCE_SOME, PATIENCE_ALL };
void chore_request(struct errand *errand, struct span key, enum patience patience);

void chores_stop(struct splitter *splitter);

#endif
