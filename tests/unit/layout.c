/* The names and heads of split keys, against docs/stored-format.md. */
#include <criterion/criterion.h>

#include "keycap/layout.h"
#include "keycap/memory.h"
#include "noise.h"

#define GENERATION "0123456789abcdef"
#define ZEROS "\0\0\0\0\0\0\0\0\0\0\0\0"
/* After the size come eight more numbers, the flags, and three empty tables. */
#define HEAD_STATE(type) type GENERATION "\0\0\1\2\3\xff and the rest" ZEROS ZEROS ZEROS ZEROS ZEROS

enum { RANDOM_KEYS = 20000 };

static struct span name_of(struct text *out, struct span key, int64_t id) {
    text_restart(out);
    piece_write_name(out, &(struct piece){key, {GENERATION}, id});
    return text_slice(out).bytes;
}

static bool name_is_sound(struct span key, int64_t id) {
    struct text out = {0};
    struct span name = name_of(&out, key, id);
    struct piece piece;
    bool is_sound = key_slot(name) == key_slot(key) && piece_read_name(name, &piece) &&
                    piece.key.data == name.data && span_equals(piece.key, key) && piece.id == id &&
                    memcmp(piece.generation.digits, GENERATION, GENERATION_LEN) == 0;
    text_release(&out);
    return is_sound;
}

Test(layout, a_piece_shares_the_slot_of_its_key_in_every_slot) {
    static const char *const starts[] = {"k:", "k:{open", "k:}", "k:{}", "k:{}{tag}"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        struct text key = {0};
        bool is_seen[SLOTS] = {false};
        int slots = 0;
        /* The last two bytes lead to every CRC16. */
        for (int end = 0; end <= UINT16_MAX; end++) {
            text_restart(&key);
            text_printf(&key, "%s%c%c", starts[i], end >> 8, end);
            uint16_t slot = key_slot(text_slice(&key).bytes);
            if (!is_seen[slot] && !name_is_sound(text_slice(&key).bytes, end))
                cr_assert_fail("%s in slot %d", starts[i], slot);
            slots += !is_seen[slot];
            is_seen[slot] = true;
        }
        cr_assert_eq(slots, SLOTS);
        text_release(&key);
    }
}

Test(layout, any_key_has_names_that_share_its_slot_and_read_back) {
    struct text key = {0};
    for (unsigned seed = 0; seed < RANDOM_KEYS; seed++) {
        struct rng rng = {seed};
        text_restart(&key);
        for (int parts = rng_below(&rng, 4); parts > 0; parts--) {
            add_noise(&rng, &key, SPAN("{{}}a:0\0\xff"), rng_below(&rng, 5));
            if (rng_one_in(&rng, 4))
                text_append(&key, SPAN(PIECE_MARKER GENERATION ":1"));
        }
        int64_t id = (int64_t)(rng_next(&rng) >> (16 + rng_below(&rng, 48)));
        if (!name_is_sound(key.block ? text_slice(&key).bytes : SPAN(""), id))
            cr_assert_fail("seed %u", seed);
    }
    text_release(&key);
}

/* Stored data depends on these. They were worked out from the manual, without keycap. */
Test(layout, known_keys_have_the_names_of_format_1) {
    static const char *const names[][2] = {
        {"cart:7", "cart:7:keycap-piece:{1f0}" GENERATION ":12"},
        {"", ":keycap-piece:{06S}" GENERATION ":12"},
        {"a}b", "a}b:keycap-piece:{4w2}" GENERATION ":12"},
        {"a{b", "a{b:keycap-piece:{0Z0}" GENERATION ":12"},
        {"a{b}c", "a{b}c:keycap-piece:" GENERATION ":12"},
        {"a{}b", "a{}b:keycap-piece:" GENERATION ":12\xf5\x2c"},
    };
    struct text out = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        cr_expect(span_equals(name_of(&out, span_of(names[i][0]), 12), span_of(names[i][1])), "%s",
                  names[i][0]);
    text_release(&out);
}

Test(layout, a_name_that_is_nearly_a_pieces_is_a_users) {
    static const char *const endings[] = {"",
                                          GENERATION,
                                          GENERATION ":",
                                          GENERATION "-1",
                                          GENERATION ":01",
                                          GENERATION ":+1",
                                          GENERATION ":-1",
                                          GENERATION ":1 ",
                                          GENERATION ":1:2",
                                          GENERATION ":99999999999999999999",
                                          GENERATION "0:1",
                                          "123456789abcdef:11",
                                          "0123456789ABCDEF:1",
                                          "0123456789abcdeg:1",
                                          "{abc}" GENERATION ":1"};
    struct text name = {0};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        text_restart(&name);
        text_printf(&name, "{k}" PIECE_MARKER "%s", endings[i]);
        cr_expect_not(name_is_bookkeeping(text_slice(&name).bytes), "%s", endings[i]);
    }
    text_release(&name);
    cr_expect(name_is_bookkeeping(SPAN("{k}" PIECE_MARKER GENERATION ":1")));
    cr_expect_not(name_is_bookkeeping(SPAN("k" PIECE_MARKER GENERATION ":1")));
    cr_expect_not(name_is_bookkeeping(SPAN("k" PIECE_MARKER "{000}" GENERATION ":1")));
    cr_expect(name_is_bookkeeping(SPAN(PREFIX_RECORD)));
    cr_expect_not(name_is_bookkeeping(SPAN(PREFIX_RECORD ":")));
}

/* Each lies in memory of its own length, so that a sanitizer sees a read past the end. */
Test(layout, a_name_that_is_cut_short_or_steered_elsewhere_is_a_users) {
    static const char *const keys[] = {"k", "{k}", "{", "{}"};
    struct text out = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        struct span name = name_of(&out, span_of(keys[i]), 7);
        for (size_t len = 1; len <= name.len; len++) {
            char *copy = memcpy(malloc(len), name.data, len);
            if (len == name.len)
                copy[len - 1] ^= 0x40;
            cr_expect_not(name_is_bookkeeping((struct span){copy, len}), "%s, %zu", keys[i], len);
            free(copy);
        }
    }
    text_release(&out);
}

Test(layout, generations_are_hexadecimal_and_differ) {
    struct generation seen[300];
    for (size_t i = 0; i < COUNT_OF(seen); i++) {
        struct text name = {0};
        seen[i] = generation_new();
        piece_write_name(&name, &(struct piece){SPAN("k"), seen[i], 1});
        cr_assert(name_is_bookkeeping(text_slice(&name).bytes));
        cr_assert_null(memmem(seen, i * GENERATION_LEN, &seen[i], GENERATION_LEN));
        text_release(&name);
    }
}

Test(layout, numbers_are_six_bytes_and_big_endian) {
    struct text out = {0};
    number_write(&out, 0xff0180000203);
    cr_expect(span_equals(text_slice(&out).bytes, SPAN("\xff\x01\x80\0\x02\x03")));
    cr_expect_eq(number_read(text_slice(&out).bytes.data), 0xff0180000203);
    text_release(&out);
}

/* Reads a string's head for the key "k", with one of its words replaced. */
static bool read_head_with(size_t place, struct span word, struct head *head) {
    struct span entry[] = {SPAN("keycap-split"),  SPAN("1"), SPAN("key"), SPAN("k"), SPAN("state"),
                           SPAN(HEAD_STATE("\1"))};
    entry[place] = word;
    return head_read(SPAN("k"), entry, head);
}

Test(layout, a_head_gives_its_type_generation_and_size) {
    static const enum value_type types[] = {TYPE_STRING, TYPE_LIST, TYPE_SET, TYPE_HASH, TYPE_ZSET};
    char state[] = HEAD_STATE("\0");
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct head head;
        state[0]++;
        cr_assert(read_head_with(5, (struct span){state, sizeof state}, &head));
        cr_expect_eq(head.type, types[i]);
        cr_expect_arr_eq(head.generation.digits, GENERATION, GENERATION_LEN);
        cr_expect_eq(head.size, 0x010203ff);
    }
}

Test(layout, an_entry_with_another_field_or_key_is_no_head) {
    static const size_t places[] = {0, 2, 3, 4};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        cr_expect_not(read_head_with(places[i], SPAN("other"), &(struct head){0}));
}

Test(layout, a_head_that_this_version_cannot_read_is_still_a_head) {
    struct head head;
    cr_expect(read_head_with(1, SPAN("2"), &head) && head.type == TYPE_OTHER);
    cr_expect(read_head_with(5, SPAN(HEAD_STATE("\6")), &head) && head.type == TYPE_OTHER);
    cr_expect(read_head_with(5, SPAN(HEAD_STATE("\xff")), &head) && head.type == TYPE_OTHER);
    cr_expect(read_head_with(5, SPAN("\1" GENERATION), &head) && head.type == TYPE_OTHER);
}
