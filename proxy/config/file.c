/* The loader's only access to files. The fuzz target replaces it, so keep it alone here. */
#include "config/file.h"

#include <errno.h>

#include "config/allocated.h"

enum { READ_STEP = 64 * 1024, MAX_FILE_BYTES = 64 * 1024 * 1024 };

char *config_read_file(const char *path, size_t *len) {
    FILE *file = fopen(path, "rbe");
    if (file == NULL)
        return NULL;

    char *text = NULL;
    int problem = 0;
    *len = 0;
    for (size_t room = READ_STEP; problem == 0 && (text == NULL || !feof(file)); room *= 2) {
        text = allocated(realloc(text, room + 1));
        *len += fread(text + *len, 1, room - *len, file);
        text[*len] = '\0';
        if (ferror(file))
            problem = errno;
        else if (*len >= MAX_FILE_BYTES)
            problem = EFBIG;
    }
    fclose(file);
    if (problem == 0)
        return text;
    free(text);
    errno = problem;
    return NULL;
}
