#include "rdb/content.h"

#include <assert.h>
#include <inttypes.h>
#include <lzf.h>

enum {
    FORM_INT8 = 0xc0,
    FORM_INT32 = 0xc2,
    FORM_LZF = 0xc3,
    LZF_LONGEST_LITERAL = 32,
    LZF_BEST_RATIO = LZF_LONGEST_RUN / 3,
};

static uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static void open_integer(struct content *content, size_t len) {
    int64_t number =
        with_sign(little_endian(input_take(content->input, 1 + len) + 1, len), 8 * len);
    content->length = decimal_length(number);
    content->end = content->window + content->length;
    content->window[0] = '-';
    uint8_t *digit = content->window + content->length;
    do
        *--digit = (uint8_t)('0' + imaxabs(number % 10));
    while (number /= 10);
    content->unseen = content->stored = 0;
}

static void open_compressed(struct content *content) {
    struct input *input = content->input;
    input_take(input, 1);
    content->stored = input_number(input);
    content->unseen = content->length = input_number(input);
    if (content->stored == 0 || content->length / LZF_BEST_RATIO > content->stored)
        input_damaged(input, "%" PRIu64 " bytes of LZF cannot hold %" PRIu64, content->stored,
                      content->length);
}

void content_open(struct content *content) {
    uint8_t form = *input_peek(content->input, 1);
    content->at = content->end = content->window;
    content->compressed = form == FORM_LZF;
    if (content->compressed)
        open_compressed(content);
    else if (form >= FORM_INT8 && form <= FORM_INT32)
        open_integer(content, form == FORM_INT8 ? 1 : form == FORM_INT32 ? 4 : 2);
    else
        content->unseen = content->stored = content->length = input_number(content->input);
}

static _Noreturn void fail_to_unpack(struct content *content) {
    input_damaged(content->input, "LZF data does not unpack to its stated length");
}

static void unpack(struct content *content, const uint8_t *instructions, size_t len,
                   size_t expected) {
    if (len == 0 || lzf_decompress(instructions, len, content->window, CONTENT_WINDOW) != expected)
        fail_to_unpack(content);
}

/* The usual case: one step holds the string, and a plain one is used where it lies. */
static void load_whole(struct content *content) {
    const uint8_t *stored = input_take(content->input, content->stored);
    if (content->compressed)
        unpack(content, stored, content->stored, content->length);
    else
        content->at = stored;
    content->end = content->at + content->length;
    content->unseen = content->stored = 0;
}

static size_t encode_as_literals(const uint8_t *bytes, size_t len, uint8_t *out) {
    size_t used = 0;
    for (size_t done = 0, run = 0; done < len; done += run, used += run) {
        run = smaller(len - done, LZF_LONGEST_LITERAL);
        out[used++] = (uint8_t)(run - 1);
        memcpy(out + used, bytes + done, run);
    }
    return used;
}

/* The length of the whole instructions, out of `len` bytes, that make about one step. */
static size_t measure_instructions(const uint8_t *bytes, size_t len, size_t *made) {
    size_t used = 0;
    while (len - used >= 2 && *made < CONTENT_STEP) {
        size_t copied = bytes[used] >> 5;
        size_t size = copied == 0 ? bytes[used] + 2U : copied == 7 ? 3 : 2;
        if (size > len - used)
            break;
        *made += copied == 0 ? size - 1 : copied + 2 + (copied == 7 ? bytes[used + 1] : 0);
        used += size;
    }
    return used;
}

/* liblzf unpacks only whole buffers. So each step gets a buffer of its own, which begins by
 * spelling out the bytes that the step may refer back to. */
static size_t unpack_step(struct content *content, size_t kept) {
    size_t available = smaller(content->stored, 2 * CONTENT_STEP);
    const uint8_t *stored = input_peek(content->input, available);
    size_t made = 0;
    size_t used = measure_instructions(stored, available, &made);
    if (made == 0 || made > content->unseen || (made == content->unseen && used < content->stored))
        fail_to_unpack(content);
    size_t len = encode_as_literals(content->end - kept, kept, content->instructions);
    memcpy(content->instructions + len, input_take(content->input, used), used);
    unpack(content, content->instructions, len + used, kept + made);
    content->stored -= used;
    return made;
}

static size_t copy_step(struct content *content, size_t kept) {
    size_t len = smaller(content->stored, CONTENT_STEP);
    memmove(content->window, content->end - kept, kept);
    memcpy(content->window + kept, input_take(content->input, len), len);
    content->stored -= len;
    return len;
}

static void slide_window(struct content *content) {
    size_t unread = (size_t)(content->end - content->at);
    size_t kept = smaller((size_t)(content->end - content->window), CONTENT_PEEK_MAX);
    size_t added = content->compressed ? unpack_step(content, kept) : copy_step(content, kept);
    content->at = content->window + kept - unread;
    content->end = content->window + kept + added;
    content->unseen -= added;
}

void content_require(struct content *content, size_t len) {
    assert(len <= CONTENT_PEEK_MAX);
    if (len > content_left(content))
        input_damaged(content->input, "an element runs past the end of its packed value");
    if (content->length <= CONTENT_STEP && content->stored <= CONTENT_STEP &&
        content->unseen == content->length)
        load_whole(content);
    while ((size_t)(content->end - content->at) < len)
        slide_window(content);
}

struct span content_copy(struct content *content, char *copy, size_t size) {
    content_open(content);
    size_t len = smaller(content->length, size);
    memcpy(copy, content_take(content, len), len);
    content_close(content);
    return (struct span){copy, len};
}
