/* A growing run of bytes, always followed by a NUL. Zero it to begin; bytes_free ends it. */
#ifndef TESTS_SUPPORT_BYTES_H
#define TESTS_SUPPORT_BYTES_H

#include "support/scenario.h"

#include <stdarg.h>

struct bytes {
    char *data;
    size_t length;
    size_t capacity;
};

/* Makes room for `more` bytes and returns where they go. The caller then adds to `length`. */
char *bytes_reserve(struct bytes *bytes, size_t more);
void bytes_add(struct bytes *bytes, const void *data, size_t length);
void bytes_printf(struct bytes *bytes, const char *format, ...) PRINTF_LIKE(2);
void bytes_vprintf(struct bytes *bytes, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
void bytes_free(struct bytes *bytes);

#endif
