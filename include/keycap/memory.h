/* Allocation, and the one account of every byte that keycap buffers. */
#ifndef KEYCAP_MEMORY_H
#define KEYCAP_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* None of these returns NULL: a process that cannot allocate aborts. Release with free(). */
void *mem_zalloc(size_t size);
/* For a large table that is read at random: resident at once, and on huge pages if there are any.
 */
void *mem_zalloc_huge(size_t size);
void *mem_resize(void *memory, size_t size);
char *mem_copy(const char *data, size_t len); /* adds a NUL */

/* The same, counted against the limit. Release with account_free() and the same size. */
void *account_alloc(size_t size);
void *account_zalloc(size_t size);
void account_free(void *memory, size_t size);

void account_set_limit(int64_t bytes);
int64_t account_limit(void);
/* Lags each thread by at most 64 KiB. */
int64_t account_total(void);
/* Whether `bytes` more would still leave the headroom that is kept for small requests. */
bool account_has_room(size_t bytes);
/* The most that would. */
int64_t account_room(void);

struct allocator_usage {
    size_t allocated;
    size_t resident;
};

/* Zeroes in a sanitizer build, which has no jemalloc. */
struct allocator_usage allocator_usage(void);

static inline int64_t min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

#endif
