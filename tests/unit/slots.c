/* Hash slots, against the Cluster specification's rule worked out bit by bit. */
#include <criterion/criterion.h>

#include "keycap/command.h"
#include "noise.h"

enum { KEYS = 20000 };

static unsigned plain_slot(struct span key) {
    size_t open = 0;
    while (open < key.len && key.data[open] != '{')
        open++;
    size_t close = open;
    while (close < key.len && key.data[close] != '}')
        close++;
    bool tagged = close < key.len && close > open + 1;
    unsigned crc = 0;
    for (size_t i = tagged ? open + 1 : 0; i < (tagged ? close : key.len); i++) {
        for (int bit = 7; bit >= 0; bit--) {
            unsigned carry = (crc >> 15 ^ (unsigned char)key.data[i] >> bit) & 1;
            crc = (crc << 1 ^ carry * 0x1021) & 0xffff;
        }
    }
    return crc % SLOTS;
}

static struct span random_key(unsigned seed, struct text *key) {
    struct rng rng = {seed};
    text_restart(key);
    for (int len = rng_below(&rng, 24); len > 0; len--) {
        char byte = (char)rng_below(&rng, 256);
        add_noise(&rng, key, rng_one_in(&rng, 5) ? SPAN("{}") : (struct span){&byte, 1}, 1);
    }
    return text_slice(key).bytes;
}

Test(slots, known_keys_have_the_slots_that_redis_gives) {
    cr_expect_eq(key_slot(SPAN("")), 0);
    cr_expect_eq(key_slot(SPAN("123456789")), 12739);
    cr_expect_eq(key_slot(SPAN("foo")), 12182);
    cr_expect_eq(key_slot(SPAN("}a{foo}{b}")), 12182);
}

Test(slots, any_key_has_the_slot_of_the_plain_rule) {
    struct text text = {0};
    for (unsigned seed = 0; seed < KEYS; seed++) {
        struct span key = random_key(seed, &text);
        if (key_slot(key) != plain_slot(key))
            cr_assert_fail("seed %u", seed);
    }
    text_release(&text);
}

Test(slots, a_scratch_name_starts_with_its_key_and_shares_its_slot) {
    struct text text = {0};
    for (unsigned seed = 0; seed < KEYS; seed++) {
        struct span key = random_key(seed, &text);
        struct span earlier = seed % 2 ? SPAN("{earlier}") : SPAN("");
        struct text out = {0};
        text_append(&out, earlier);
        write_scratch_name(&out, key);
        struct span name = span_from(text_slice(&out).bytes, earlier.len);
        if (name.len <= key.len || memcmp(name.data, key.data, key.len) != 0 ||
            plain_slot(name) != plain_slot(key))
            cr_assert_fail("seed %u", seed);
        text_release(&out);
    }
    text_release(&text);
}
