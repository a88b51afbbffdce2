#include "support/bytes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *bytes_reserve(struct bytes *bytes, size_t more) {
    if (!bytes->data || bytes->length + more >= bytes->capacity) {
        bytes->capacity = bytes->length * 2 + more + 1;
        char *grown = realloc(bytes->data, bytes->capacity);
        REQUIRE(grown, "out of memory");
        bytes->data = grown;
    }
    return bytes->data + bytes->length;
}

void bytes_add(struct bytes *bytes, const void *data, size_t length) {
    memcpy(bytes_reserve(bytes, length), data, length);
    bytes->length += length;
    bytes->data[bytes->length] = '\0';
}

void bytes_vprintf(struct bytes *bytes, const char *format, va_list arguments) {
    char *formatted = NULL;
    int length = vasprintf(&formatted, format, arguments);
    REQUIRE(length >= 0, "out of memory");
    bytes_add(bytes, formatted, (size_t)length);
    free(formatted);
}

void bytes_printf(struct bytes *bytes, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    bytes_vprintf(bytes, format, arguments);
    va_end(arguments);
}

void bytes_free(struct bytes *bytes) {
    free(bytes->data);
    *bytes = (struct bytes){0};
}
