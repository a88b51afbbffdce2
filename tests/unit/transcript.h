/* Drives the framers as a connection does, and writes down what they find, so that two ways of
 * cutting one input can be compared. The unit tests and the fuzzer share it. */
#ifndef TESTS_UNIT_TRANSCRIPT_H
#define TESTS_UNIT_TRANSCRIPT_H

#include <assert.h>
#include <stdlib.h>

#include "keycap/memory.h"
#include "keycap/resp.h"

/* The input arrives as `first` bytes, and then `step` at a time. */
struct cuts {
    size_t first;
    size_t step;
};

#define UNCUT ((struct cuts){SIZE_MAX, 1})

struct feed {
    struct span input;
    struct cuts cuts;
    size_t used;
    size_t arrived;
    char *copy;
};

static inline struct span bytes_of(const struct text *text) {
    return text_slice(text).bytes;
}

/* Gives the unused bytes once there are `needed` of them, or nothing if there never are. Each call
 * puts them in new memory of just their size, so that ASan sees a stale or overlong read. */
static inline struct span feed_await(struct feed *feed, size_t needed) {
    free(feed->copy);
    feed->copy = NULL;
    if (needed > feed->input.len - feed->used)
        return SPAN("");
    while (feed->arrived - feed->used < needed) {
        size_t piece = feed->arrived == 0 ? feed->cuts.first : feed->cuts.step;
        size_t left = feed->input.len - feed->arrived;
        feed->arrived += piece < left ? piece : left;
    }
    size_t len = feed->arrived - feed->used;
    feed->copy = mem_resize(NULL, len);
    return (struct span){memcpy(feed->copy, feed->input.data + feed->used, len), len};
}

/* What is forwarded must be the tidy spelling of the arguments that keycap has judged. */
static inline void transcribe_frame(const struct frame *frame, struct text *out) {
    size_t start = bytes_of(out).len;
    write_command(out, frame->argc, frame->argv);
    assert(frame->argc > 0 && span_equals(span_from(bytes_of(out), start), frame->bytes));
}

/* A request is written as RESP, a refusal as <big: why>, <soon: why> or <invalid: why>. */
static inline struct text transcribe_requests(struct span input, struct frame_limits limits,
                                              struct cuts cuts) {
    struct feed feed = {.input = input, .cuts = cuts};
    struct request_framer framer = {0};
    struct frame frame = {0};
    struct text out = {0};
    size_t needed = 1;
    for (struct span held; (held = feed_await(&feed, needed)).len > 0;) {
        enum frame_status status = frame_request(&framer, held, &limits, &frame);
        needed = 1;
        if (status == FRAME_MORE) {
            assert(frame.length > held.len);
            needed = frame.length;
        } else if (status == FRAME_TOO_BIG) {
            text_printf(&out, "<big: %s>", frame.error);
            frame_skip(&framer);
            assert(framer.skipping);
        } else if (status == FRAME_DONE || status == FRAME_EMPTY) {
            assert(frame.length > 0 && frame.length <= held.len);
            if (status == FRAME_DONE)
                transcribe_frame(&frame, &out);
            feed.used += frame.length;
        } else {
            text_printf(&out, "<%s: %s>", status == FRAME_INVALID ? "invalid" : "soon",
                        frame.error);
            break;
        }
    }
    free(feed.copy);
    frame_release(&frame);
    return out;
}

/* Writes the offset at which each `batch` of replies ends, as in "5 12 ", and <invalid>. */
static inline struct text transcribe_replies(struct span input, int64_t batch, struct cuts cuts) {
    struct feed feed = {.input = input, .cuts = cuts};
    struct reply_framer framer = {.values_left = batch};
    struct text out = {0};
    size_t needed = 1;
    for (struct span held; (held = feed_await(&feed, needed)).len > 0;) {
        size_t used = 0;
        enum frame_status status = frame_reply(&framer, held, &used);
        assert(used <= held.len);
        feed.used += used;
        needed = status == FRAME_MORE ? held.len - used + 1 : 1;
        if (status == FRAME_DONE) {
            text_printf(&out, "%zu ", feed.used);
            framer.values_left = batch;
        } else if (status == FRAME_INVALID) {
            text_append(&out, SPAN("<invalid>"));
            break;
        }
    }
    free(feed.copy);
    return out;
}

/* Releases `transcript`. */
static inline bool transcript_is(struct text transcript, struct span expected) {
    bool same = span_equals(bytes_of(&transcript), expected);
    text_release(&transcript);
    return same;
}

#endif
