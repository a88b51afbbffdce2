/* Planners read a command's arguments, and choose its step. One file a type has a table of them. */
#ifndef KEYCAP_SPLIT_PLAN_H
#define KEYCAP_SPLIT_PLAN_H

#include "operation.h"

/* Returns false if Redis would not accept the arguments; Redis is then asked for its words. */
typedef bool plan_function(const struct statement *statement, struct step *step);

struct planner {
    const char *name;
    plan_function *plan;
    enum shape shape;
    unsigned flags;
};

/* Each ends with an empty row. */
extern const struct planner string_planners[], list_planners[], set_planners[], hash_planners[],
    zset_planners[], key_planners[];

/* NULL for a command that keycap cannot run on a split key. One with no `plan` needs no help. */
const struct planner *planner_find(const struct statement *statement, enum value_type *type);
/* The keys that a statement names, also where the command table does not know them. */
struct key_list plan_keys(const struct statement *statement);

bool step_is(struct step *step, const char *module, const char *name);
void step_set(struct step *step, const char *name, int64_t number);
void step_set_word(struct step *step, const char *name, const char *word);
void step_set_json(struct step *step, const char *name, const char *json);
/* `words` is a command that reads a whole piece, and ends with NULL. */
void step_fetches(struct step *step, const char *const *words);

/* Reads an integer. One that Lua cannot hold becomes the nearest that it can. */
bool plan_integer(struct span argument, int64_t *value);

/* Steps that several types share. */
struct items {
    size_t lead; /* options before the first item */
    size_t stride;
    size_t member; /* its place within an item */
};

bool plan_items(const struct statement *statement, struct step *step, struct items items);
plan_function plan_size, plan_lookup, plan_scan, plan_overwrite, plan_indexes;
/* `option` asks for pairs, which `pair_words` then fetch. */
bool plan_pick(const struct statement *statement, struct step *step, const char *option,
               const char *const *pair_words);
/* LPOP and ZPOPMIN; BLPOP and BZPOPMIN; LMPOP and ZMPOP, blocking or not. */
plan_function plan_pop, plan_blocking_pop;
bool plan_multiple_pop(const struct statement *statement, struct step *step, const char *first,
                       const char *last);
bool plan_timeout(struct span seconds);

/* plan_strings.c. False for the forms of SET and DELEX that need the digest or the old value too.
 */
bool string_form_is_planned(const struct statement *statement);

/* bits.c */
plan_function plan_bitfield, plan_bit_range;

struct bit_range {
    int64_t start; /* in bits; the range is empty if `stop` is lower */
    int64_t stop;
    int bit;
    bool has_stop;
};

/* For BITCOUNT and BITPOS on a string of `size` bytes. */
struct bit_range bit_range_of(const struct statement *statement, int64_t size);
/* `bytes` start at byte `offset` of the string. */
int64_t bits_count(const struct bit_range *range, int64_t offset, struct span bytes);
/* Returns -1 if the bit is not among them. */
int64_t bits_find(const struct bit_range *range, int64_t offset, struct span bytes);
/* `windows` holds, for each field, a bulk that starts with its first byte, or nil. */
void bits_write_fields(const struct statement *statement, struct span windows, int protocol,
                       struct text *out);

#endif
