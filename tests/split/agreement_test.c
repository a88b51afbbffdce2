/* The comparisons that allow for chance must still tell a wrong reply. */
#include "split/agreement.h"

static struct reply *decoded(const char *wire) {
    return reply_decode(wire, strlen(wire));
}

static const char *array_of(const char *words) {
    struct bytes wire = {0};
    encode_command(&wire, words);
    defer(free, wire.data);
    return wire.data;
}

static const char *page_of(int cursor, const char *words) {
    return text("*2\r\n$1\r\n%d\r\n%s", cursor, array_of(words));
}

static bool agrees(const char *command, const char *got, const char *answer, const char *choices) {
    struct reply *replies[] = {decoded(array_of(command)), decoded(got), decoded(answer),
                               decoded(choices ? choices : answer)};
    bool agreed = !disagreement(replies[0], replies[1], replies[2], replies[3]);
    for (size_t i = 0; i < COUNT_OF(replies); i++)
        reply_free(replies[i]);
    return agreed;
}

SCENARIO(split_agreement, only_the_order_may_differ) {
    cr_assert(agrees("SMEMBERS k", array_of("b a"), array_of("a b"), NULL));
    cr_assert_not(agrees("LRANGE k 0 -1", array_of("b a"), array_of("a b"), NULL));
    cr_assert_not(agrees("HVALS k", array_of("a a b"), array_of("a b b"), NULL));
    cr_assert_not(agrees("HGETALL k", array_of("a 1 b 2"), array_of("a 2 b 1"), NULL));
    cr_assert_not(agrees("SMEMBERS k", "*0\r\n", "~0\r\n", NULL));
}

SCENARIO(split_agreement, a_pick_comes_from_the_key) {
    const char *all = array_of("a b c d");
    cr_assert(agrees("SRANDMEMBER k -2", array_of("c c"), array_of("a b"), all));
    cr_assert_not(agrees("SRANDMEMBER k 2", array_of("c c"), array_of("a b"), all));
    cr_assert_not(agrees("SPOP k", "$1\r\nx\r\n", "$1\r\na\r\n", all));
    cr_assert_not(agrees("HRANDFIELD k 1 WITHVALUES", array_of("a d"), array_of("a b"), all));
}

SCENARIO(split_agreement, a_scan_that_ends_is_whole) {
    const char *all = page_of(0, "a 1 b 2");
    cr_assert(agrees("ZSCAN k 0", page_of(5, "b 2.0"), all, NULL));
    cr_assert_not(agrees("ZSCAN k 0", page_of(0, "b 2"), all, NULL));
    cr_assert_not(agrees("ZSCAN k 0", page_of(5, "b 3"), all, NULL));
}

SCENARIO(split_agreement, only_relative_times_may_differ) {
    cr_assert(agrees("TTL k", ":999\r\n", ":1000\r\n", NULL));
    cr_assert_not(agrees("TTL k", ":2000\r\n", ":1000\r\n", NULL));
    cr_assert_not(agrees("TTL k", ":-1\r\n", ":-2\r\n", NULL));
    cr_assert_not(agrees("EXPIRETIME k", ":4000000001\r\n", ":4000000000\r\n", NULL));
}
