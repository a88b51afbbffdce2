/* The prefixes under which some process has split keys, and which of them each database records. */
#include "internal.h"

/* A key that is renamed out of its prefix brings its own. The more there are, the wider they get.
 */
enum { MOST_WHOLE_NAMES = 32, MOST_FIRST_WORDS = MOST_PREFIXES / 2 };

static bool begins_with(struct span key, struct span prefix) {
    return key.len >= prefix.len && memcmp(key.data, prefix.data, prefix.len) == 0;
}

int64_t prefix_known(const struct splits *splits, struct span key) {
    size_t count = atomic_load_explicit(&splits->prefix_count, memory_order_acquire);
    for (size_t i = 0; i < count; i++) {
        if (begins_with(key, splits->prefixes[i]))
            return (int64_t)splits->prefixes[i].len;
    }
    return -1;
}

size_t prefix_length(const struct splits *splits, struct span key) {
    int64_t known = prefix_known(splits, key);
    const char *colon = memchr(key.data, ':', key.len);
    if (known >= 0)
        return (size_t)known;
    if (splits->prefix_count < MOST_WHOLE_NAMES)
        return key.len;
    return colon && splits->prefix_count < MOST_FIRST_WORDS ? (size_t)(colon + 1 - key.data) : 0;
}

static void learn(struct splits *splits, struct span prefix) {
    size_t count = splits->prefix_count;
    if (prefix_known(splits, prefix) >= 0)
        return;
    /* The last place covers every key. */
    prefix.len = count + 1 < MOST_PREFIXES ? prefix.len : 0;
    splits->prefixes[count] = (struct span){mem_copy(prefix.data, prefix.len), prefix.len};
    splits->prefix_count = count + 1;
    splits->has_prefixes = true;
}

void prefix_learn(struct splits *splits, struct span prefix) {
    pthread_mutex_lock(&splits->lock);
    learn(splits, prefix);
    pthread_mutex_unlock(&splits->lock);
}

struct database *database_find(struct splits *splits, int db) {
    struct database *database = NULL;
    LL_SEARCH_SCALAR(splits->databases, database, db, db);
    if (!database) {
        database = mem_zalloc(sizeof *database);
        database->db = db;
        LL_APPEND(splits->databases, database);
    }
    return database;
}

struct listed_prefix *listed_find(struct splits *splits, struct database *database,
                                  struct span prefix) {
    struct listed_prefix *listed = NULL;
    HASH_FIND(hh, database->prefixes, prefix.data, prefix.len, listed);
    if (!listed) {
        listed = mem_zalloc(sizeof *listed + prefix.len);
        listed->prefix = (struct span){memcpy(listed->bytes, prefix.data, prefix.len), prefix.len};
        HASH_ADD_KEYPTR(hh, database->prefixes, listed->bytes, prefix.len, listed);
        learn(splits, prefix);
    }
    return listed;
}

bool prefix_is_recorded(struct splits *splits, int db, struct span prefix, bool wants) {
    struct listed_prefix *listed = NULL;
    pthread_mutex_lock(&splits->lock);
    struct database *database = database_find(splits, db);
    if (wants) {
        listed = listed_find(splits, database, prefix);
        listed->is_wanted = true;
    } else {
        HASH_FIND(hh, database->prefixes, prefix.data, prefix.len, listed);
    }
    bool is_recorded = listed && listed->is_recorded;
    pthread_mutex_unlock(&splits->lock);
    if (wants && !is_recorded)
        loop_post(splits->directory->control_loop, &splits->wake);
    return is_recorded;
}

void record_doubt(struct splits *splits, int db) {
    pthread_mutex_lock(&splits->lock);
    for (struct listed_prefix *listed = database_find(splits, db)->prefixes; listed;
         listed = listed->hh.next)
        listed->is_recorded &= !listed->is_listed;
    pthread_mutex_unlock(&splits->lock);
}

bool splits_are_recorded(struct splits *splits) {
    bool are_recorded = splits->has_read_record;
    pthread_mutex_lock(&splits->lock);
    for (const struct database *database = splits->databases; database; database = database->next) {
        for (const struct listed_prefix *listed = database->prefixes; listed;
             listed = listed->hh.next)
            are_recorded &= listed->is_recorded || !listed->is_wanted;
    }
    pthread_mutex_unlock(&splits->lock);
    return are_recorded;
}

void prefixes_free(struct splits *splits) {
    for (struct database *database = splits->databases, *next = NULL; database; database = next) {
        struct listed_prefix *listed = database->prefixes;
        HASH_CLEAR(hh, database->prefixes);
        for (struct listed_prefix *following = NULL; listed; listed = following) {
            following = listed->hh.next;
            free(listed);
        }
        next = database->next;
        free(database);
    }
    for (size_t i = 0; i < splits->prefix_count; i++)
        free((char *)splits->prefixes[i].data);
}
