#ifndef TESTS_UNIT_NOISE_H
#define TESTS_UNIT_NOISE_H

#include "keycap/buffer.h"
#include "support/random.h"

/* Appends `len` bytes, each drawn from `alphabet`. */
static inline void add_noise(struct rng *rng, struct text *out, struct span alphabet, int len) {
    for (; len > 0; len--)
        text_append(out, (struct span){alphabet.data + rng_below(rng, (int)alphabet.len), 1});
}

/* Content that a careless framer would take for structure. */
#define LOOKS_LIKE_RESP SPAN("\r\n\r\n*$+-:01 a\"'\\\0\xff")

#endif
