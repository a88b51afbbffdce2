/* The Jones polynomial, reflected. The usual libraries have only ECMA's. */
#include "rdb/checksum.h"

#include <endian.h>
#include <pthread.h>
#include <string.h>

enum { STEP = 16 };

/* effect[n][byte] is what the byte does to the sum when n more bytes follow it. */
static uint64_t effect[STEP][256];

static uint64_t add_byte(uint64_t sum, uint8_t byte) {
    return effect[0][(uint8_t)sum ^ byte] ^ sum >> 8;
}

static void compute_effects(void) {
    const uint64_t polynomial = 0x95ac9329ac4bc9b5;
    for (unsigned byte = 0; byte < 256; byte++) {
        uint64_t sum = byte;
        for (int bit = 0; bit < 8; bit++)
            sum = sum >> 1 ^ (sum & 1) * polynomial;
        effect[0][byte] = sum;
    }
    for (int following = 1; following < STEP; following++) {
        for (unsigned byte = 0; byte < 256; byte++)
            effect[following][byte] = add_byte(effect[following - 1][byte], 0);
    }
}

static inline uint64_t effect_of_word(uint64_t word, int following) {
    uint64_t sum = 0;
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        sum ^= effect[following + 7 - i][(uint8_t)(word >> 8 * i)];
    return sum;
}

uint64_t checksum_add(uint64_t sum, const uint8_t *bytes, size_t len) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compute_effects);
    for (; len >= STEP; bytes += STEP, len -= STEP) {
        uint64_t words[2];
        memcpy(words, bytes, STEP);
        sum = effect_of_word(le64toh(words[1]), 0) ^ effect_of_word(le64toh(words[0]) ^ sum, 8);
    }
    while (len-- > 0)
        sum = add_byte(sum, *bytes++);
    return sum;
}
