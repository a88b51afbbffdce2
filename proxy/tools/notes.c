#include "tools/notes.h"

#include "keycap/log.h"
#include "tools/tools.h"

static char held[1024];

static void hold(const char *line) {
    (void)snprintf(held, sizeof held, "%s", line);
}

static void print(const char *line) {
    tool_error("%s", line);
}

void notes_hold(void) {
    log_divert(hold);
}

void notes_print_held(void) {
    if (held[0])
        print(held);
    held[0] = '\0';
}

void notes_release(void) {
    held[0] = '\0';
    log_divert(print);
}
