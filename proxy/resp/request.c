/* Frames requests in place, accepting and refusing what Redis does. */
#include "inline.h"
#include "keycap/memory.h"
#include "keycap/resp.h"

#include <limits.h>
#include <stdio.h>

enum {
    FIRST_ARGV = 60,
    REDIS_MAX_BULK = 512 * 1024 * 1024,
    ARGUMENTS_BEFORE_LOGIN = 10,
    BULK_BEFORE_LOGIN = 16 * 1024,
    SHORTEST_BULK = sizeof "$0\r\n\r\n" - 1,
    LONGEST_HEADER = sizeof "$9999999999\r\n" - 1,
};

static const char too_many[] = "the limit on arguments";
static const char too_long[] = "limits.request_bytes";

void frame_release(struct frame *frame) {
    account_free(frame->argv, frame->argv_capacity * sizeof *frame->argv);
    text_release(&frame->rewritten);
    *frame = (struct frame){0};
}

static void reserve_argv(struct frame *frame, size_t argc) {
    if (argc <= frame->argv_capacity && frame->argv)
        return;
    account_free(frame->argv, frame->argv_capacity * sizeof *frame->argv);
    frame->argv_capacity = argc > FIRST_ARGV ? argc : FIRST_ARGV;
    frame->argv = account_alloc(frame->argv_capacity * sizeof *frame->argv);
}

/* Reads a tidy header of up to ten digits. Returns NULL for anything else. */
static inline const char *quick_header(const char *at, const char *end, char type, size_t *number) {
    if (end - at < 4 || at[0] != type)
        return NULL;
    size_t first = (unsigned char)at[1] - (size_t)'0';
    if (first <= 9 && memcmp(at + 2, "\r\n", 2) == 0) {
        *number = first;
        return at + 4;
    }
    size_t second = (unsigned char)at[2] - (size_t)'0';
    if (end - at > 4 && first - 1 < 9 && second <= 9 && memcmp(at + 3, "\r\n", 2) == 0) {
        *number = first * 10 + second;
        return at + 5;
    }
    size_t value = first;
    if (value > 9)
        return NULL;
    const char *last = end - at > LONGEST_HEADER ? at + LONGEST_HEADER - 2 : end - 2;
    for (at += 2; *at != '\r'; at++) {
        size_t digit = (unsigned char)*at - (size_t)'0';
        if (digit > 9 || value == 0 || at == last)
            return NULL;
        value = value * 10 + digit;
    }
    *number = value;
    return at[1] == '\n' ? at + 2 : NULL;
}

/* The usual case in one pass: a tidy request that has all arrived. */
static inline bool frame_whole(struct span input, struct frame *frame) {
    const char *end = input.data + input.len;
    size_t argc = 0;
    const char *at = quick_header(input.data, end, '*', &argc);
    if (!at || argc - 1 >= frame->argv_capacity)
        return false;
    struct span *argv = frame->argv;
    for (size_t i = 0; i < argc; i++) {
        size_t len = 0;
        at = quick_header(at, end, '$', &len);
        if (!at || (size_t)(end - at) < len + 2 || memcmp(at + len, "\r\n", 2) != 0)
            return false;
        argv[i] = (struct span){at, len};
        at += len + 2;
    }
    frame->argc = argc;
    frame->length = (size_t)(at - input.data);
    frame->bytes = (struct span){input.data, frame->length};
    return true;
}

size_t frame_beginning(struct span input, struct span *argv, size_t most, size_t *argc) {
    const char *end = input.data + input.len;
    const char *at = quick_header(input.data, end, '*', argc);
    for (size_t i = 0; i < most && at && (at = quick_header(at, end, '$', &argv[i].len)); i++) {
        argv[i].data = at;
        size_t left = (size_t)(end - at);
        if (left < argv[i].len + 2)
            return left < argv[i].len ? i + 1 : 0;
        at = memcmp(at + argv[i].len, "\r\n", 2) == 0 ? at + argv[i].len + 2 : NULL;
    }
    return 0;
}

static enum frame_status refuse(struct frame *frame, enum frame_status status, const char *why) {
    (void)snprintf(frame->error, sizeof frame->error, "%s", why);
    return status;
}

/* Redis ends a header at its CR, and skips the next byte whatever it is. */
static bool find_header(struct span input, struct span *digits) {
    size_t searched = input.len < RESP_MAX_LINE ? input.len : RESP_MAX_LINE;
    const char *cr = memchr(input.data, '\r', searched);
    if (!cr || cr + 1 == input.data + input.len)
        return false;
    *digits = (struct span){input.data + 1, cr > input.data ? (size_t)(cr - input.data) - 1 : 0};
    return true;
}

static enum frame_status header_incomplete(struct span input, size_t offset, struct frame *frame,
                                           const char *complaint) {
    if (input.len - offset > RESP_MAX_LINE)
        return refuse(frame, FRAME_INVALID, complaint);
    frame->length = input.len + 1;
    return FRAME_MORE;
}

static enum frame_status scan_count(struct request_framer *framer, struct span input,
                                    const struct frame_limits *limits, struct frame *frame) {
    struct span digits;
    int64_t count = 0;
    if (!find_header(input, &digits))
        return header_incomplete(input, 0, frame, "too big mbulk count string");
    if (!span_to_integer(digits, &count) || count > INT_MAX)
        return refuse(frame, FRAME_INVALID, "invalid multibulk length");
    if (count > ARGUMENTS_BEFORE_LOGIN && !limits->logged_in)
        return refuse(frame, FRAME_TOO_SOON, "unauthenticated multibulk length");
    frame->length = digits.len + 3;
    if (count <= 0)
        return FRAME_EMPTY;
    *framer = (struct request_framer){frame->length, (uint32_t)count, true, false};
    if ((size_t)count > limits->arguments)
        return refuse(frame, FRAME_TOO_BIG, too_many);
    return FRAME_DONE;
}

static enum frame_status scan_bulk(struct request_framer *framer, struct span input,
                                   const struct frame_limits *limits, struct frame *frame) {
    struct span rest = span_from(input, framer->scanned);
    struct span digits;
    int64_t len = 0;
    if (!find_header(rest, &digits))
        return header_incomplete(input, framer->scanned, frame, "too big bulk count string");
    if (rest.data[0] != '$') {
        (void)snprintf(frame->error, sizeof frame->error, "expected '$', got '%c'", rest.data[0]);
        return FRAME_INVALID;
    }
    if (!span_to_integer(digits, &len) || len < 0 ||
        len > max_i64(REDIS_MAX_BULK, (int64_t)limits->request_bytes))
        return refuse(frame, FRAME_INVALID, "invalid bulk length");
    if (len > BULK_BEFORE_LOGIN && !limits->logged_in)
        return refuse(frame, FRAME_TOO_SOON, "unauthenticated bulk length");
    framer->scanned += digits.len + 3 + (size_t)len + 2;
    framer->arguments_left--;
    if (framer->scanned > limits->request_bytes && !framer->skipping)
        return refuse(frame, FRAME_TOO_BIG, too_long);
    return FRAME_DONE;
}

/* Some servers refuse sloppy line ends, and would close a shared connection over them. */
static void rewrite_tidily(struct span input, struct frame *frame) {
    text_release(&frame->rewritten);
    text_append(&frame->rewritten, input);
    char *copy = frame->rewritten.block->data;
    for (size_t at = 0; at < input.len;) {
        struct span digits = {0};
        int64_t len = 0;
        find_header(span_from(input, at), &digits);
        span_to_integer(digits, &len);
        bool is_bulk = at > 0;
        at += digits.len + 3;
        copy[at - 1] = '\n';
        if (is_bulk) {
            at += (size_t)len + 2;
            copy[at - 2] = '\r';
            copy[at - 1] = '\n';
        }
    }
}

static enum frame_status use_rewritten(struct frame *frame, size_t length) {
    bool framed = frame_whole(text_slice(&frame->rewritten).bytes, frame);
    frame->length = length;
    return framed ? FRAME_DONE : refuse(frame, FRAME_INVALID, "invalid bulk length");
}

static enum frame_status frame_inline(struct request_framer *framer, struct span input,
                                      const struct frame_limits *limits, struct frame *frame) {
    const char *newline = memchr(input.data + framer->scanned, '\n', input.len - framer->scanned);
    size_t line_len = newline ? (size_t)(newline - input.data) : input.len;
    framer->scanned = newline ? 0 : input.len;
    if (!newline || line_len > RESP_MAX_LINE)
        return header_incomplete(input, 0, frame, "too big inline request");

    text_release(&frame->rewritten);
    int64_t argc = inline_to_request((struct span){input.data, line_len}, &frame->rewritten);
    frame->length = line_len + 1;
    if (argc <= 0)
        return argc ? refuse(frame, FRAME_INVALID, "unbalanced quotes in request") : FRAME_EMPTY;
    if (frame->length > limits->request_bytes || (size_t)argc > limits->arguments) {
        *framer = (struct request_framer){.scanned = frame->length, .begun = true};
        return refuse(frame, FRAME_TOO_BIG, (size_t)argc > limits->arguments ? too_many : too_long);
    }
    reserve_argv(frame, (size_t)argc);
    return use_rewritten(frame, line_len + 1);
}

static enum frame_status frame_complete(struct span request, struct frame *frame) {
    struct span digits = {0};
    int64_t argc = 0;
    find_header(request, &digits);
    span_to_integer(digits, &argc);
    reserve_argv(frame, (size_t)argc);
    if (frame_whole(request, frame))
        return FRAME_DONE;
    rewrite_tidily(request, frame);
    return use_rewritten(frame, request.len);
}

/* A request that may all have arrived, and that only has more arguments than there was room for. */
static bool frame_wide(struct span input, const struct frame_limits *limits, struct frame *frame) {
    size_t argc = 0;
    if (!limits->logged_in || !quick_header(input.data, input.data + input.len, '*', &argc) ||
        argc <= FIRST_ARGV || argc <= frame->argv_capacity || argc > input.len / SHORTEST_BULK ||
        argc > limits->arguments)
        return false;
    reserve_argv(frame, argc);
    return frame_whole_request(input, limits, frame);
}

__attribute__((noinline)) static enum frame_status frame_in_steps(struct request_framer *framer,
                                                                  struct span input,
                                                                  const struct frame_limits *limits,
                                                                  struct frame *frame) {
    enum frame_status status = FRAME_DONE;
    if (!framer->begun && input.data[0] != '*')
        return frame_inline(framer, input, limits, frame);
    if (!framer->begun && frame_wide(input, limits, frame))
        return FRAME_DONE;
    if (!framer->begun)
        status = scan_count(framer, input, limits, frame);
    while (status == FRAME_DONE && framer->arguments_left > 0 && framer->scanned < input.len)
        status = scan_bulk(framer, input, limits, frame);
    if (status != FRAME_DONE && (status != FRAME_MORE || !framer->skipping || !framer->scanned))
        return status;

    bool complete = framer->arguments_left == 0 && framer->scanned <= input.len;
    if (framer->skipping) {
        frame->length = framer->scanned < input.len ? framer->scanned : input.len;
        framer->scanned -= frame->length;
        framer->begun = framer->skipping = !complete;
        return FRAME_EMPTY;
    }
    if (!complete) {
        frame->length = framer->scanned + (framer->arguments_left > 0);
        return FRAME_MORE;
    }
    input.len = framer->scanned;
    *framer = (struct request_framer){0};
    return frame_complete(input, frame);
}

bool frame_whole_request(struct span input, const struct frame_limits *limits,
                         struct frame *frame) {
    return limits->logged_in && frame_whole(input, frame) &&
           frame->length <= limits->request_bytes && frame->argc <= limits->arguments;
}

enum frame_status frame_request(struct request_framer *framer, struct span input,
                                const struct frame_limits *limits, struct frame *frame) {
    if (!framer->begun && frame_whole_request(input, limits, frame))
        return FRAME_DONE;
    return frame_in_steps(framer, input, limits, frame);
}
