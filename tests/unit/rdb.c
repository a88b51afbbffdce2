/* The RDB reader on the fuzzer's seeds, which real servers wrote, and its streamed LZF. */
#include <criterion/criterion.h>
#include <glob.h>
#include <lzf.h>

#include "config/file.h"
#include "keycap/memory.h"
#include "rdb/checksum.h"
#include "rdb/content.h"
#include "support/random.h"

static void count_key(void *count, const struct rdb_key *key) {
    (void)key;
    ++*(int *)count;
}

/* The number of keys, or -1. */
static int read_bytes(char *bytes, size_t len, struct rdb_outcome *outcome) {
    int keys = 0;
    FILE *file = fmemopen(bytes, len, "r");
    bool whole = rdb_read(file, count_key, &keys, outcome);
    fclose(file);
    return whole ? keys : -1;
}

static void on_each_seed(void (*check)(const char *path, char *bytes, size_t len)) {
    glob_t seeds;
    cr_assert(glob(KEYCAP_SOURCE_DIR "/tests/fuzz/rdb/*", 0, NULL, &seeds) == 0);
    for (size_t i = 0; i < seeds.gl_pathc; i++) {
        size_t len = 0;
        char *bytes = config_read_file(seeds.gl_pathv[i], &len);
        struct rdb_outcome outcome;
        cr_assert(read_bytes(bytes, len, &outcome) > 0, "%s", outcome.error);
        cr_assert(outcome.checksummed && !outcome.more_follows && outcome.length == len);
        check(seeds.gl_pathv[i], bytes, len);
        free(bytes);
    }
    globfree(&seeds);
}

static void check_cuts(const char *path, char *bytes, size_t len) {
    for (size_t cut = strlen("VALKEY"); cut < len; cut++) {
        struct rdb_outcome outcome;
        char expected[64];
        snprintf(expected, sizeof expected, "cut off at offset %zu", cut);
        if (read_bytes(bytes, cut, &outcome) >= 0 || !strstr(outcome.error, expected))
            cr_assert_fail("%s cut at %zu: %s", path, cut, outcome.error);
    }
}

Test(rdb, a_file_that_is_cut_anywhere_is_refused_with_that_offset) {
    on_each_seed(check_cuts);
}

static void check_changes(const char *path, char *bytes, size_t len) {
    struct rng rng = {len};
    for (size_t i = strlen("REDIS0000"); i < len; i++) {
        char original = bytes[i];
        bytes[i] = (char)(original ^ rng_between(&rng, 1, 255));
        struct rdb_outcome outcome;
        /* An early end mark before eight zeros reads as a short file with no checksum. */
        bool noticed = read_bytes(bytes, len, &outcome) < 0 ? !!strstr(outcome.error, " at offset ")
                                                            : outcome.more_follows;
        if (!noticed)
            cr_assert_fail("%s changed at %zu: %s", path, i, outcome.error);
        bytes[i] = original;
    }
}

Test(rdb, a_change_to_any_byte_is_noticed) {
    on_each_seed(check_changes);
}

Test(rdb, the_checksum_is_the_same_in_any_two_parts) {
    const uint8_t text[] = "123456789, and enough for several steps of sixteen bytes";
    cr_assert(checksum_add(0, text, 9) == 0xe9c6d914c4b8d9ca);
    for (size_t cut = 0; cut <= sizeof text; cut++)
        cr_assert(checksum_add(checksum_add(0, text, cut), text + cut, sizeof text - cut) ==
                  checksum_add(0, text, sizeof text));
}

/* Only a module, or a migration that is under way, makes a server write these. */
Test(rdb, opcode_243_is_read_as_the_files_own_server_means_it) {
    char redis[] = "REDIS0013\xf3\x01name\x02\x05\x05\x02xy\0\0\x01k\x01v\xff\0\0\0\0\0\0\0";
    char valkey[] = "VALKEY080\xf3\x03job\x02\x01\x02\x05\x09\0\x01k\x01v\xff\0\0\0\0\0\0\0";
    struct rdb_outcome outcome;
    cr_assert(read_bytes(redis, sizeof redis, &outcome) == 1, "%s", outcome.error);
    cr_assert(read_bytes(valkey, sizeof valkey, &outcome) == 1, "%s", outcome.error);
}

enum { PLAIN_SIZE = 1500000, STRING_HEADER = 11 };

/* Noise, and copies of every length from every distance that LZF can reach. */
static void fill_compressibly(struct rng *rng, uint8_t *plain) {
    for (int i = 0; i < PLAIN_SIZE;) {
        int distance = i > 0 && rng_one_in(rng, 2) ? rng_between(rng, 1, i < 8192 ? i : 8192) : 0;
        for (int run = rng_between(rng, 1, 400); run > 0 && i < PLAIN_SIZE; run--, i++)
            plain[i] = distance ? plain[i - distance] : (uint8_t)rng_next(rng);
    }
}

static FILE *open_compressed(const uint8_t *plain, uint8_t *stored) {
    uint32_t len = lzf_compress(plain, PLAIN_SIZE, stored + STRING_HEADER, PLAIN_SIZE);
    cr_assert(len > INPUT_SIZE);
    memcpy(stored, (uint8_t[]){0xc3, 0x80, [6] = 0x80}, 7);
    memcpy(stored + 2, &(uint32_t){htobe32(len)}, 4);
    memcpy(stored + 7, &(uint32_t){htobe32(PLAIN_SIZE)}, 4);
    return fmemopen(stored, STRING_HEADER + len, "r");
}

static void compare_in_pieces(struct content *content, const uint8_t *plain, struct rng *rng) {
    content_open(content);
    for (size_t done = 0, len = 0; done < PLAIN_SIZE; done += len) {
        len = min_i64(rng_between(rng, 1, CONTENT_PEEK_MAX), PLAIN_SIZE - done);
        cr_assert(memcmp(content_take(content, len), plain + done, len) == 0, "at %zu", done);
    }
    cr_assert(content_left(content) == 0 && content->stored == 0);
}

Test(rdb, a_long_compressed_string_unpacks_through_the_window) {
    static uint8_t plain[PLAIN_SIZE];
    static uint8_t stored[STRING_HEADER + PLAIN_SIZE];
    static struct input input;
    static struct content content = {.input = &input};
    static struct rdb_outcome outcome;
    struct rng rng = {1};
    fill_compressibly(&rng, plain);
    input_start(&input, open_compressed(plain, stored), &outcome);
    if (setjmp(input.on_failure) == 0)
        compare_in_pieces(&content, plain, &rng);
    cr_assert_str_empty(outcome.error);
    fclose(input.file);
}
