/* frame_reply on input that is cut at every byte, and the readers of framed replies. */
#include <criterion/criterion.h>
#include <hiredis/hiredis.h>

#include "noise.h"
#include "transcript.h"

static void expect_ends(struct span input, int64_t batch, struct span expected) {
    for (size_t first = 1; first <= input.len; first++) {
        struct cuts cuts = {first, first == 1 ? 1 : SIZE_MAX};
        if (!transcript_is(transcribe_replies(input, batch, cuts), expected))
            cr_assert_fail("cut at %zu: %.*s", first, (int)input.len, input.data);
    }
}

static void add_scalar(struct rng *rng, struct text *out, char type) {
    int len = rng_below(rng, rng_one_in(rng, 4) ? 60 : 6);
    text_printf(out, "%c", type);
    if (type == '$' && rng_one_in(rng, 5)) {
        text_append(out, SPAN("-1"));
    } else if (strchr("$=!", type)) {
        text_printf(out, "%d\r\n", len);
        add_noise(rng, out, LOOKS_LIKE_RESP, len);
    } else if (strchr("+-", type)) {
        add_noise(rng, out, SPAN("*$:1 ab\n"), len);
    } else if (type == '#') {
        add_noise(rng, out, SPAN("tf"), 1);
    } else if (type != '_') {
        text_printf(out, "%d", rng_between(rng, -999, 999999));
    }
    text_append(out, SPAN("\r\n"));
}

static void add_reply(struct rng *rng, struct text *out, const char *types, int depth) {
    static const char aggregates[] = "*~>%|";
    char type = 0;
    do
        type = types[rng_below(rng, (int)strlen(types))];
    while (depth == 0 && strchr(aggregates, type));
    if (!strchr(aggregates, type)) {
        add_scalar(rng, out, type);
        return;
    }
    int count = rng_between(rng, type == '*' ? -1 : 0, depth == 1 ? 11 : 3);
    text_printf(out, "%c%d\r\n", type, count);
    for (int i = 0; i < (strchr("%|", type) ? 2 * count : count); i++)
        add_reply(rng, out, types, depth - 1);
    if (type == '|')
        add_reply(rng, out, types, depth - 1);
}

static struct text ends_by_hiredis(struct span input) {
    struct text ends = {0};
    redisReader *reader = redisReaderCreate();
    for (size_t fed = 1; fed <= input.len; fed++) {
        void *reply = NULL;
        redisReaderFeed(reader, input.data + fed - 1, 1);
        if (redisReaderGetReply(reader, &reply) != REDIS_OK)
            cr_assert_fail("%s", reader->errstr);
        if (reply)
            text_printf(&ends, "%zu ", fed);
        freeReplyObject(reply);
    }
    redisReaderFree(reader);
    return ends;
}

Test(reply_framer, ends_resp2_replies_where_hiredis_does) {
    for (unsigned seed = 0; seed < 200; seed++) {
        struct rng rng = {seed};
        struct text input = {0};
        for (int i = 0; i < 4; i++)
            add_reply(&rng, &input, "**$$+-:", 4);
        struct span unfinished = {bytes_of(&input).data, bytes_of(&input).len - seed % 3};
        struct text ends = ends_by_hiredis(unfinished);
        cr_assert_gt(bytes_of(&ends).len, 0);
        expect_ends(unfinished, 1, bytes_of(&ends));
        text_release(&input);
        text_release(&ends);
    }
}

Test(reply_framer, ends_batches_of_resp3_replies_where_they_were_ended) {
    for (unsigned seed = 0; seed < 150; seed++) {
        struct rng rng = {seed};
        struct text input = {0};
        struct text ends = {0};
        int batch = rng_between(&rng, 1, 3);
        for (int i = 1; i <= 6; i++) {
            add_reply(&rng, &input, "*~>%|$=!+-:_,#(", rng_between(&rng, 1, 3));
            if (i % batch == 0)
                text_printf(&ends, "%zu ", bytes_of(&input).len);
        }
        expect_ends(bytes_of(&input), batch, bytes_of(&ends));
        text_release(&input);
        text_release(&ends);
    }
}

/* Redis 8.8 sends this for a script that raises a message of two lines. */
Test(reply_framer, a_line_feed_alone_does_not_end_an_error) {
    expect_ends(SPAN("-ERR a\nb\r\n:1\r\n"), 1, SPAN("10 14 "));
}

Test(reply_framer, follows_any_depth) {
    struct text input = {0};
    for (int i = 0; i < 100000; i++)
        text_append(&input, SPAN("*1\r\n"));
    text_append(&input, SPAN(":1\r\n+OK\r\n"));
    cr_expect(transcript_is(transcribe_replies(bytes_of(&input), 1, (struct cuts){1, 7}),
                            SPAN("400004 400009 ")));
    text_release(&input);
}

Test(reply_framer, refuses_what_is_not_resp) {
    static const char *const inputs[] = {
        "HTTP/1.1 400\r\n", "\n",      "\r\n",        ":1\n",
        "$1\na\n",          "$\r\n",   "$x\r\n",      "$-2\r\n",
        "*-2\r\n",          "*1 \r\n", "*1\r\n?\r\n", "*99999999999999999999\r\n"};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        expect_ends(span_of(inputs[i]), 1, SPAN("<invalid>"));
}

Test(reply_reading, takes_replies_apart) {
    struct span replies =
        SPAN("%2\r\n+a\r\n$1\r\nb\r\n$1\r\nb\r\n:-7\r\n=6\r\ntxt:hi\r\n-ERR no\r\n");
    struct span items;
    int64_t number = 0;
    cr_expect(span_equals(reply_text(reply_last(replies)), SPAN("ERR no")));
    struct span map = reply_take(&replies);
    cr_expect_eq(reply_open(map, &items), 2);
    cr_expect(reply_to_integer(reply_find(map, "b"), &number) && number == -7);
    cr_expect_eq(reply_find(map, "c").len, 0);
    cr_expect(span_equals(reply_text(reply_take(&replies)), SPAN("hi")));
    cr_expect(reply_is_error(reply_take(&replies)));
    cr_expect_eq(reply_take(&replies).len, 0);
    cr_expect(reply_is_nil(SPAN("_\r\n")) && reply_is_nil(SPAN("*-1\r\n")));
    cr_expect_not(reply_is_nil(SPAN("$0\r\n\r\n")));
}

Test(reply_writing, writes_extreme_numbers_and_one_line_errors) {
    struct text out = {0};
    write_header(&out, ':', INT64_MIN);
    write_number(&out, INT64_MAX);
    write_error(&out, "ERR %s", "a\r\nb");
    write_with_number(&out, SPAN("*2\r\n+id\r\n:1\r\n"), "id", 25);
    cr_expect(transcript_is(out, SPAN(":-9223372036854775808\r\n$19\r\n9223372036854775807\r\n"
                                      "-ERR a  b\r\n*2\r\n+id\r\n:25\r\n")));
}
