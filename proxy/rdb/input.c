#include "rdb/input.h"

#include "keycap/log.h"
#include "rdb/checksum.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>

void input_start(struct input *input, FILE *file, struct rdb_outcome *outcome) {
    input->at = input->end = input->buffer;
    input->file = file;
    input->buffer_offset = input->sum = 0;
    input->key = NULL;
    input->outcome = outcome;
}

void input_fail(struct input *input, const char *verdict, const char *format, ...) {
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    snprintf(input->outcome->error, sizeof input->outcome->error,
             "%s at offset %" PRIu64 "%s%s: %s", verdict, input_offset(input),
             input->key ? ", in the key " : "", input->key ? quote(*input->key).text : "", cause);
    longjmp(input->on_failure, 1);
}

uint64_t input_checksum(struct input *input) {
    return checksum_add(input->sum, input->buffer, (size_t)(input->at - input->buffer));
}

size_t input_fill(struct input *input) {
    size_t len = (size_t)(input->end - input->at);
    input->sum = input_checksum(input);
    input->buffer_offset = input_offset(input);
    input->at = memmove(input->buffer, input->at, len);
    len += fread(input->buffer + len, 1, INPUT_SIZE - len, input->file);
    input->end = input->buffer + len;
    if (ferror(input->file)) {
        input->at = input->end;
        input_fail(input, "unreadable", "%s", strerror(errno));
    }
    return len;
}

void input_require(struct input *input, size_t len) {
    if (input_fill(input) >= len)
        return;
    input->at = input->end;
    input_fail(input, "cut off",
               "the file ends too early; it is truncated, or a length in it is damaged");
}

uint64_t input_number(struct input *input) {
    uint8_t first = *input_peek(input, 1);
    if (first < 0x40)
        return *input_take(input, 1);
    if (first < 0x80)
        return big_endian(input_take(input, 2), 2) & 0x3fff;
    if (first > 0x81)
        input_damaged(input, "no length begins with the byte 0x%02x", first);
    size_t len = first == 0x80 ? 4 : 8;
    return big_endian(input_take(input, 1 + len) + 1, len);
}

void input_skip_numbers(struct input *input, uint64_t count) {
    while (count-- > 0)
        input_number(input);
}
