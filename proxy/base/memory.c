#include "keycap/memory.h"

#include "keycap/log.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef KEYCAP_JEMALLOC
#include <jemalloc/jemalloc.h>

#define STRINGIFY(x) #x
#define ARENA_CONTROL(index, name) "arena." STRINGIFY(index) "." name

/* Freed pages stay for two seconds, so steady traffic reuses them and a burst gives them back. */
const char *malloc_conf = "background_thread:true,max_background_threads:1,dirty_decay_ms:2000,"
                          "muzzy_decay_ms:0,oversize_threshold:0,thp:never";

/* jemalloc makes its first arena before it applies that threshold. The arena would give back each
 * free stretch of 8 MiB at once, and every large request would fault its pages in again. */
__attribute__((constructor)) static void keep_large_stretches(void) {
    size_t never = SIZE_MAX;
    mallctl(ARENA_CONTROL(0, "oversize_threshold"), NULL, NULL, &never, sizeof never);
}

static void return_free_pages(void) {
    mallctl(ARENA_CONTROL(MALLCTL_ARENAS_ALL, "purge"), NULL, NULL, NULL, 0);
}

struct allocator_usage allocator_usage(void) {
    struct allocator_usage usage = {0};
    uint64_t epoch = 1;
    size_t size = sizeof(size_t);
    mallctl("epoch", NULL, NULL, &epoch, sizeof epoch);
    mallctl("stats.allocated", &usage.allocated, &size, NULL, 0);
    mallctl("stats.resident", &usage.resident, &size, NULL, 0);
    return usage;
}
#else
static void return_free_pages(void) {
}

struct allocator_usage allocator_usage(void) {
    return (struct allocator_usage){0};
}
#endif

enum {
    REPORT_STEP = 64 * 1024,
    FREE_PAGES_ALLOWED = 16 * 1024 * 1024,
};

static int64_t limit = INT64_MAX / 2;
static _Atomic int64_t total;
static _Atomic int64_t freed_since_purge;
static _Thread_local int64_t unreported;

static void *checked(void *memory) {
    if (!memory) {
        log_line("out of memory");
        abort();
    }
    return memory;
}

void *mem_zalloc(size_t size) {
    return checked(calloc(1, size ? size : 1));
}

void *mem_zalloc_huge(size_t size) {
    const size_t page = (size_t)2 * 1024 * 1024;
    size = (size + page - 1) / page * page;
    void *memory = checked(aligned_alloc(page, size));
    madvise(memory, size, MADV_HUGEPAGE);
    return memset(memory, 0, size);
}

void *mem_resize(void *memory, size_t size) {
    return checked(realloc(memory, size ? size : 1));
}

char *mem_copy(const char *data, size_t len) {
    char *copy = checked(malloc(len + 1));
    copy[len] = '\0';
    return memcpy(copy, data, len);
}

/* Freed pages are resident until they decay, so they must fit under the limit as well. */
static void report(void) {
    int64_t change = unreported;
    unreported = 0;
    int64_t in_use = atomic_fetch_add_explicit(&total, change, memory_order_relaxed) + change;
    if (change < 0) {
        atomic_fetch_sub_explicit(&freed_since_purge, change, memory_order_relaxed);
        return;
    }
    int64_t freed = atomic_load_explicit(&freed_since_purge, memory_order_relaxed);
    if (freed > FREE_PAGES_ALLOWED && in_use + freed > limit + FREE_PAGES_ALLOWED) {
        atomic_store_explicit(&freed_since_purge, 0, memory_order_relaxed);
        return_free_pages();
    }
}

void *account_alloc(size_t size) {
    unreported += (int64_t)size;
    if (unreported > REPORT_STEP)
        report();
    return checked(malloc(size));
}

void *account_zalloc(size_t size) {
    return memset(account_alloc(size), 0, size);
}

void account_free(void *memory, size_t size) {
    free(memory);
    unreported -= (int64_t)size;
    if (unreported < -REPORT_STEP)
        report();
}

void account_set_limit(int64_t bytes) {
    limit = bytes;
}

int64_t account_limit(void) {
    return limit;
}

int64_t account_total(void) {
    return atomic_load_explicit(&total, memory_order_relaxed) + unreported;
}

int64_t account_room(void) {
    return limit - limit / 8 - account_total();
}

bool account_has_room(size_t bytes) {
    return (int64_t)bytes <= account_room();
}
