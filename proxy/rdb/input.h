/* The file's bytes and numbers. No function here returns a failure: it jumps to `on_failure`, so
 * a caller may hold nothing that needs to be freed. */
#ifndef KEYCAP_RDB_INPUT_H
#define KEYCAP_RDB_INPUT_H

#include "keycap/rdb.h"

#include <setjmp.h>

enum { INPUT_SIZE = 256 * 1024 };

struct input {
    const uint8_t *at;
    const uint8_t *end;
    FILE *file;
    uint64_t buffer_offset;
    uint64_t sum;           /* of all that came before the buffer */
    const struct span *key; /* whose value is being read, or NULL */
    struct rdb_outcome *outcome;
    jmp_buf on_failure;
    uint8_t buffer[INPUT_SIZE];
};

/* The caller sets `on_failure`. */
void input_start(struct input *input, FILE *file, struct rdb_outcome *outcome);

static inline uint64_t input_offset(const struct input *input) {
    return input->buffer_offset + (uint64_t)(input->at - input->buffer);
}

/* The message becomes "`verdict` at offset N, in the key K: `format`". */
__attribute__((format(printf, 3, 4))) _Noreturn void
input_fail(struct input *input, const char *verdict, const char *format, ...);
#define input_damaged(input, ...) input_fail(input, "damaged", __VA_ARGS__)

/* Reads on, and returns how many bytes lie between `at` and `end`. */
size_t input_fill(struct input *input);
void input_require(struct input *input, size_t len);

/* The next `len` bytes, at most INPUT_SIZE. They are good until the next call. */
static inline const uint8_t *input_peek(struct input *input, size_t len) {
    if ((size_t)(input->end - input->at) < len)
        input_require(input, len);
    return input->at;
}

static inline const uint8_t *input_take(struct input *input, size_t len) {
    const uint8_t *bytes = input_peek(input, len);
    input->at += len;
    return bytes;
}

static inline void input_skip(struct input *input, uint64_t len) {
    for (; len > INPUT_SIZE; len -= INPUT_SIZE)
        input_take(input, INPUT_SIZE);
    input_take(input, len);
}

static inline uint64_t little_endian(const uint8_t *bytes, size_t len) {
    uint64_t number = 0;
    while (len-- > 0)
        number = number << 8 | bytes[len];
    return number;
}

static inline uint64_t big_endian(const uint8_t *bytes, size_t len) {
    uint64_t number = 0;
    for (size_t i = 0; i < len; i++)
        number = number << 8 | bytes[i];
    return number;
}

/* The low `bits` of a number, read as two's complement. */
static inline int64_t with_sign(uint64_t number, size_t bits) {
    return (int64_t)(number << (64 - bits)) >> (64 - bits);
}

/* A number in the format's variable-length encoding. */
uint64_t input_number(struct input *input);
void input_skip_numbers(struct input *input, uint64_t count);
/* Of everything that has been taken. */
uint64_t input_checksum(struct input *input);

#endif
