/* frame_request, on input that is cut at every byte. */
#include <criterion/criterion.h>
#include <hiredis/hiredis.h>

#include "noise.h"
#include "transcript.h"

#define PING "*1\r\n$4\r\nPING\r\n"
#define TOO_LONG "<big: limits.request_bytes>"
#define TOO_MANY "<big: the limit on arguments>"

static const struct frame_limits roomy = {512 << 20, RESP_MAX_ARGUMENTS, true};

static void expect_cut(struct span input, struct frame_limits limits, struct cuts cuts,
                       struct span expected) {
    struct text got = transcribe_requests(input, limits, cuts);
    if (!span_equals(bytes_of(&got), expected))
        cr_assert_fail("cut at %zu and every %zu, %.*s gave %.*s", cuts.first, cuts.step,
                       (int)min_i64((int64_t)input.len, 200), input.data,
                       (int)min_i64((int64_t)bytes_of(&got).len, 200), bytes_of(&got).data);
    text_release(&got);
}

/* Of a long input, only the ends are cut everywhere. */
static void expect_frames(struct span input, struct frame_limits limits, struct span expected) {
    for (size_t first = 1; first <= input.len; first++) {
        if (first < 500 || input.len - first < 50)
            expect_cut(input, limits, (struct cuts){first, SIZE_MAX}, expected);
    }
    expect_cut(input, limits, (struct cuts){1, 1 + input.len / 500}, expected);
}

#define EXPECT_FRAMES(input, expected) expect_frames(SPAN(input), roomy, SPAN(expected))

static void add_repeated(struct text *out, const char *before, char byte, size_t count,
                         const char *after) {
    text_append(out, span_of(before));
    for (; count > 0; count--)
        text_append(out, (struct span){&byte, 1});
    text_append(out, span_of(after));
}

static void add_line_end(struct rng *rng, struct text *out, bool sloppy, bool of_header) {
    if (!sloppy || !rng_one_in(rng, 4)) {
        text_append(out, SPAN("\r\n"));
        return;
    }
    add_noise(rng, out, of_header ? SPAN("\r") : LOOKS_LIKE_RESP, 1);
    add_noise(rng, out, LOOKS_LIKE_RESP, 1);
}

/* One seed gives the same arguments, sloppy or not. Returns how many. */
static size_t add_request(uint64_t seed, struct text *out, bool sloppy) {
    struct rng rng = {seed};
    struct rng ends = {~seed};
    int argc = rng_between(&rng, 1, rng_one_in(&rng, 25) ? 130 : 5);
    text_printf(out, "*%d", argc);
    add_line_end(&ends, out, sloppy, true);
    for (int i = 0; i < argc; i++) {
        int len = rng_below(&rng, rng_one_in(&rng, 20) ? 120 : 12);
        text_printf(out, "$%d", len);
        add_line_end(&ends, out, sloppy, true);
        add_noise(&rng, out, LOOKS_LIKE_RESP, len);
        add_line_end(&ends, out, sloppy, false);
    }
    return (size_t)argc;
}

static struct text requests_by_hiredis(struct span input) {
    struct text out = {0};
    redisReader *reader = redisReaderCreate();
    redisReaderFeed(reader, input.data, input.len);
    for (void *tree; redisReaderGetReply(reader, &tree) == REDIS_OK && tree;) {
        const redisReply *request = tree;
        write_header(&out, '*', (int64_t)request->elements);
        for (size_t i = 0; i < request->elements; i++)
            write_bulk(&out, (struct span){request->element[i]->str, request->element[i]->len});
        freeReplyObject(tree);
    }
    redisReaderFree(reader);
    return out;
}

Test(request_framer, finds_the_arguments_that_hiredis_finds) {
    for (uint64_t seed = 0; seed < 400; seed += 4) {
        struct text input = {0};
        for (uint64_t i = 0; i < 4; i++)
            add_request(seed + i, &input, false);
        struct span unfinished = {bytes_of(&input).data, bytes_of(&input).len - seed % 3};
        struct text expected = requests_by_hiredis(unfinished);
        cr_assert_gt(bytes_of(&expected).len, 0);
        expect_frames(unfinished, roomy, bytes_of(&expected));
        text_release(&input);
        text_release(&expected);
    }
}

Test(request_framer, tidies_sloppy_line_ends) {
    for (uint64_t seed = 0; seed < 300; seed += 3) {
        struct text input = {0};
        struct text tidy = {0};
        for (uint64_t i = 0; i < 3; i++) {
            add_request(seed + i, &input, true);
            add_request(seed + i, &tidy, false);
        }
        expect_frames(bytes_of(&input), roomy, bytes_of(&tidy));
        text_release(&input);
        text_release(&tidy);
    }
}

Test(request_framer, skips_just_the_requests_that_pass_a_limit) {
    int refused = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct frame_limits limits = {20 + seed % 50, 2 + seed % 4, true};
        struct text input = {0};
        struct text expected = {0};
        for (uint64_t n = seed * 5; n < seed * 5 + 5; n++) {
            size_t start = bytes_of(&input).len;
            bool too_many = add_request(n, &input, seed % 2) > limits.arguments;
            bool fits = !too_many && bytes_of(&input).len - start <= limits.request_bytes;
            if (fits)
                add_request(n, &expected, false);
            else
                text_append(&expected, too_many ? SPAN(TOO_MANY) : SPAN(TOO_LONG));
            refused += !fits;
        }
        expect_frames(bytes_of(&input), limits, bytes_of(&expected));
        text_release(&input);
        text_release(&expected);
    }
    cr_expect(refused > 100 && refused < 400, "%d of 500", refused);
}

Test(request_framer, leaves_a_tidy_request_where_it_is) {
    struct span input = SPAN(PING PING);
    struct frame frame = {0};
    /* The first round has no argv yet, and so takes the slow way. */
    for (int round = 0; round < 2; round++) {
        cr_assert_eq(frame_request(&(struct request_framer){0}, input, &roomy, &frame), FRAME_DONE);
        cr_expect_eq(frame.bytes.data, input.data);
        cr_expect_eq(frame.argv[0].data, input.data + 8);
    }
    frame_release(&frame);
}

Test(request_framer, refuses_from_the_header_and_stores_nothing_of_the_rest) {
    static const char piece[1 << 16];
    const struct frame_limits limits = {1000, 10, true};
    struct span header = SPAN("*1\r\n$104857598\r\n");
    struct request_framer framer = {0};
    struct frame frame = {0};
    int64_t before = account_total();
    cr_assert_eq(frame_request(&framer, header, &limits, &frame), FRAME_TOO_BIG);
    frame_skip(&framer);
    for (int i = 0; i <= 1600; i++) {
        struct span input = i == 0 ? header : (struct span){piece, sizeof piece};
        cr_assert_eq(frame_request(&framer, input, &limits, &frame), FRAME_EMPTY);
        cr_assert_eq(frame.length, input.len);
    }
    cr_expect_eq(account_total(), before);
    cr_expect_eq(frame_request(&framer, SPAN(PING), &limits, &frame), FRAME_DONE);
    frame_release(&frame);
}

Test(request_framer, gives_up_an_unfinished_request_at_any_byte) {
    struct span input = SPAN("*2\r\n$4\r\nECHO\r\n$11\r\nhello world\r\n" PING);
    size_t end = input.len - strlen(PING);
    for (size_t cut = strlen("*2\r\n"); cut < end; cut++) {
        struct request_framer framer = {0};
        struct frame frame = {0};
        cr_assert_eq(frame_request(&framer, (struct span){input.data, cut}, &roomy, &frame),
                     FRAME_MORE);
        cr_expect_leq(frame.length, end);
        frame_skip(&framer);
        cr_assert_eq(frame_request(&framer, input, &roomy, &frame), FRAME_EMPTY);
        cr_expect_eq(frame.length, end);
        cr_expect_eq(frame_request(&framer, span_from(input, end), &roomy, &frame), FRAME_DONE);
        frame_release(&frame);
    }
}

Test(request_framer, limits_are_exact) {
    expect_frames(SPAN(PING PING), (struct frame_limits){14, 1, true}, SPAN(PING PING));
    expect_frames(SPAN("PING\n" PING), (struct frame_limits){13, 1, true}, SPAN(PING TOO_LONG));
    EXPECT_FRAMES("*16777216\r\n", "");
    EXPECT_FRAMES("*16777217\r\n", TOO_MANY);
    EXPECT_FRAMES("*1\r\n$536870912\r\n", TOO_LONG);
    expect_frames(SPAN("*1\r\n$536870913\r\n"), (struct frame_limits){1 << 30, 1, true}, SPAN(""));
}

Test(request_framer, limits_hold_for_inline_commands_too) {
    expect_frames(SPAN("ECHO 0123456789\r\nPING           \nA B C\nPING\n"),
                  (struct frame_limits){16, 2, true}, SPAN(TOO_LONG PING TOO_MANY PING));
}

Test(request_framer, keeps_requests_small_before_a_login) {
    const struct frame_limits limits = {512 << 20, RESP_MAX_ARGUMENTS, false};
    expect_frames(SPAN(PING "*10\r\n$16384\r\n"), limits, SPAN(PING));
    expect_frames(SPAN(PING "*11\r\n"), limits,
                  SPAN(PING "<soon: unauthenticated multibulk length>"));
    expect_frames(SPAN("*1\r\n$16385\r\n"), limits, SPAN("<soon: unauthenticated bulk length>"));
}

Test(request_framer, passes_over_empty_requests) {
    EXPECT_FRAMES("*0\r\n*-1\r\n*-77\r\n\r\n\n \t \r\n" PING, PING);
}

/* A request comes first, so that the one-pass way sees the fault too. */
#define EXPECT_ERROR(input, error) EXPECT_FRAMES(PING input PING, PING "<invalid: " error ">")

Test(request_framer, refuses_in_the_words_of_redis) {
    EXPECT_ERROR("*\r\n", "invalid multibulk length");
    EXPECT_ERROR("*x\r\n", "invalid multibulk length");
    EXPECT_ERROR("*01\r\n$1\r\na\r\n", "invalid multibulk length");
    EXPECT_ERROR("*+1\r\n$1\r\na\r\n", "invalid multibulk length");
    EXPECT_ERROR("*1\n$1\na\n", "invalid multibulk length");
    EXPECT_ERROR("*-0\r\n", "invalid multibulk length");
    EXPECT_ERROR("*2147483648\r\n", "invalid multibulk length");
    EXPECT_ERROR("*18446744073709551617\r\n$1\r\na\r\n", "invalid multibulk length");
    EXPECT_ERROR("*1\r\n$\r\n", "invalid bulk length");
    EXPECT_ERROR("*1\r\n$-1\r\n", "invalid bulk length");
    EXPECT_ERROR("*1\r\n$01\r\na\r\n", "invalid bulk length");
    EXPECT_ERROR("*1\r\n$1 \r\na\r\n", "invalid bulk length");
    EXPECT_ERROR("*1\r\n$536870913\r\n", "invalid bulk length");
    EXPECT_ERROR("*1\r\n$18446744073709551617\r\na\r\n", "invalid bulk length");
    EXPECT_ERROR("*1\r\n:1\r\n", "expected '$', got ':'");
    EXPECT_ERROR("*1\r\n", "expected '$', got '*'");
    EXPECT_ERROR("GET \"a\r\n", "unbalanced quotes in request");
    EXPECT_ERROR("GET 'a\r\n", "unbalanced quotes in request");
    EXPECT_ERROR("GET \"a\"b\r\n", "unbalanced quotes in request");
    EXPECT_ERROR("GET \"a\\\"\r\n", "unbalanced quotes in request");
}

Test(request_framer, a_line_may_have_64_kib) {
    static const struct {
        const char *before;
        char byte;
        size_t count;
        const char *after;
        const char *expected;
    } cases[] = {
        {"PING", ' ', RESP_MAX_LINE - 4, "\n", PING},
        {"PING", ' ', RESP_MAX_LINE - 3, "\n", "<invalid: too big inline request>"},
        {"", 'a', RESP_MAX_LINE, "", ""},
        {"", 'a', RESP_MAX_LINE + 1, "", "<invalid: too big inline request>"},
        {"*", '1', RESP_MAX_LINE - 2, "\r\n", "<invalid: invalid multibulk length>"},
        {"*", '1', RESP_MAX_LINE - 1, "\r\n", "<invalid: too big mbulk count string>"},
        {"*1\r\n$", '1', RESP_MAX_LINE - 2, "\r\n", "<invalid: invalid bulk length>"},
        {"*1\r\n$", '1', RESP_MAX_LINE - 1, "\r\n", "<invalid: too big bulk count string>"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct text input = {0};
        add_repeated(&input, cases[i].before, cases[i].byte, cases[i].count, cases[i].after);
        expect_frames(bytes_of(&input), roomy, span_of(cases[i].expected));
        text_release(&input);
    }
}

Test(request_framer, reads_inline_quoting) {
    EXPECT_FRAMES("PING\nPING\r\n  PING \t\r\n" PING "PING", PING PING PING PING);
    EXPECT_FRAMES("a \"\" ''\n", "*3\r\n$1\r\na\r\n$0\r\n\r\n$0\r\n\r\n");
    EXPECT_FRAMES("a\"b c\"\n", "*1\r\n$4\r\nab c\r\n");
    EXPECT_FRAMES("\"\\n\\r\\t\\b\\a\\q\\\\\\\"\"\n", "*1\r\n$8\r\n\n\r\t\b\aq\\\"\r\n");
    EXPECT_FRAMES("\"\\x4A\\x4g\"\n", "*1\r\n$4\r\nJx4g\r\n");
    EXPECT_FRAMES("'\\'\\n\\x41\"'\n", "*1\r\n$8\r\n'\\n\\x41\"\r\n");
    EXPECT_FRAMES("a\\n\n", "*1\r\n$3\r\na\\n\r\n");
}

Test(request_framer, any_bytes_survive_inline_quoting) {
    for (unsigned seed = 0; seed < 100; seed++) {
        struct rng rng = {seed};
        struct text line = {0};
        struct text expected = {0};
        int argc = rng_between(&rng, 1, seed % 20 ? 4 : 70);
        write_header(&expected, '*', argc);
        for (; argc > 0; argc--) {
            char word[8];
            size_t len = (size_t)rng_below(&rng, sizeof word);
            add_noise(&rng, &line, SPAN(" \t"), rng_between(&rng, 1, 3));
            text_append(&line, SPAN("\""));
            for (size_t i = 0; i < len; i++) {
                int byte = rng_below(&rng, 256);
                bool plain = byte && !strchr("\"\\\n", byte) && rng_one_in(&rng, 2);
                text_printf(&line, plain ? "%c" : "\\x%02x", byte);
                word[i] = (char)byte;
            }
            text_append(&line, SPAN("\""));
            write_bulk(&expected, (struct span){word, len});
        }
        text_append(&line, seed % 2 ? SPAN("\r\n") : SPAN("\n"));
        expect_frames(bytes_of(&line), roomy, bytes_of(&expected));
        text_release(&line);
        text_release(&expected);
    }
}
