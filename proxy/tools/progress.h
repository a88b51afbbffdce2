/* A progress bar on standard error. It draws nothing unless that is a terminal. */
#ifndef KEYCAP_TOOLS_PROGRESS_H
#define KEYCAP_TOOLS_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress_bar {
    const char *activity; /* NULL while there is nothing to show */
    int64_t total;        /* keys; 0 if unknown */
    int64_t done;
    int64_t steps; /* of work on single keys, beside the walk */
    int64_t started_at;
    int64_t drawn_at; /* 0 while the line is empty */
};

/* Times are the loop's. */
void progress_start(struct progress_bar *bar, const char *activity, int64_t total, int64_t now);
/* Cheap to call often: it draws ten times a second at most. */
void progress_draw(struct progress_bar *bar, int64_t now);
/* Call it before printing anything. The bar comes back by itself. */
void progress_erase(struct progress_bar *bar);
void progress_stop(struct progress_bar *bar);

#endif
