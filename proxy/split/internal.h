/* What the parts of the split layer share. */
#ifndef KEYCAP_SPLIT_INTERNAL_H
#define KEYCAP_SPLIT_INTERNAL_H

#include "keycap/log.h"
#include "keycap/memory.h"
#include "keycap/script.h"
#include "keycap/split.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

enum { PINS = 1 << 18, MOST_PREFIXES = 1024, SHA_LEN = 40 };

/* A prefix that belongs in a database's record. */
struct listed_prefix {
    UT_hash_handle hh;
    struct span prefix;
    bool is_listed;   /* when the record was last read */
    bool is_recorded; /* or cannot be, so that there is nothing to wait for */
    bool is_wanted;   /* a split key has been seen there since, or is about to be made */
    char bytes[];
};

struct database {
    struct database *next;
    int db;
    struct listed_prefix *prefixes;
    bool is_unread; /* these two are the steward's */
    struct ward *ward;
};

struct script {
    char *source;
    char sha[SHA_LEN + 1];
};

struct splits {
    struct directory *directory;
    struct steward *steward;
    struct task wake;
    struct script script;
    struct script direct_script;

    _Atomic bool has_read_record;
    _Atomic bool has_prefixes;
    _Atomic bool backend_evicts;
    _Atomic bool wants_sweep;

    pthread_mutex_t lock;
    struct database *databases;
    _Atomic size_t prefix_count; /* the prefixes never change once they are counted */
    struct span prefixes[MOST_PREFIXES];

    _Atomic uint32_t pins[PINS]; /* of keys that must stay plain */
};

/* What this process's rules say about a key. A limit that is not set is 0. */
struct terms {
    int64_t elements; /* the budget; these three are 0 unless the rule splits */
    int64_t piece_elements;
    int64_t bytes;
    int64_t total_elements;
    int64_t total_bytes;
    int64_t element_bytes;
    uintptr_t rule; /* only to be compared */
    uint32_t prefix_len;
    bool splits;
    bool compresses;
    bool trims; /* a split key is not cut, nor refused for it */
    bool is_pinned;
    bool is_budgeted; /* by a rule that does not split, though it may only observe */
};

/* splits.c */
enum { WAY_IN_TRANSACTION = 1, WAY_MAY_BE_SPLIT = 2 };
enum split_way split_way_in(const struct splitter *splitter, const struct statement *statement,
                            unsigned circumstances);
struct terms terms_of(const struct splitter *splitter, struct span key);
void key_pin(struct splits *splits, struct span key);
bool key_is_hinted(const struct splitter *splitter, struct span key);
void key_set_hint(struct splitter *splitter, struct span key, bool is_split);

/* The prefix under which a split key is to be recorded. */
struct span prefix_for(const struct splitter *splitter, struct span key);

/* prefixes.c */
void prefix_learn(struct splits *splits, struct span prefix);
/* The length of a known prefix of the key, or -1. */
int64_t prefix_known(const struct splits *splits, struct span key);
/* The same, or else that of a new one. */
size_t prefix_length(const struct splits *splits, struct span key);
/* Whether it is in the database's record. With `wants` it soon will be, and stays there. */
bool prefix_is_recorded(struct splits *splits, int db, struct span prefix, bool wants);
/* The record has been found missing. */
void record_doubt(struct splits *splits, int db);
/* These two need the lock, and make what they do not find. */
struct database *database_find(struct splits *splits, int db);
struct listed_prefix *listed_find(struct splits *splits, struct database *database,
                                  struct span prefix);
void prefixes_free(struct splits *splits);

/* steward.c */
void steward_start(struct splits *splits, bool sweeps);
void steward_stop(struct steward *steward);

/* sweep.c. One slow pass over a database. `done` learns whether it may hold pieces. */
struct sweep;
struct sweep *sweep_start(struct splitter *splitter, struct caller *caller,
                          void (*done)(void *context, bool has_pieces), void *context);
/* Takes the next step, unless one is under way. */
void sweep_step(struct sweep *sweep);
/* Only for one that has not ended when its router has hung up. */
void sweep_free(struct sweep *sweep);

/* library.c */
void library_build(struct splits *splits);
/* The first two words of a call. */
void script_write_call(const struct script *script, bool with_source, struct text *out);

/* codec.c */
void codec_free(struct codec *codec);
/* Returns one zstd frame. */
struct slice codec_compress(struct splitter *splitter, struct span bytes);
/* The size of the first frame's content, or -1 if it is damaged. */
int64_t codec_frame_size(struct span frames);
/* Takes the first frame off `*frames`, and decodes it unless `content` is NULL. */
bool codec_take_frame(struct splitter *splitter, struct span *frames, struct slice *content);

#endif
