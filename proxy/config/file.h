#ifndef KEYCAP_CONFIG_FILE_H
#define KEYCAP_CONFIG_FILE_H

#include <stddef.h>

/* A file's `*len` bytes and a NUL, for free(); or NULL with errno set. Reads 64 MiB at most. */
char *config_read_file(const char *path, size_t *len);

#endif
