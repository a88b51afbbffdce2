#include "tools/progress.h"

#include "keycap/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

enum { REDRAW_MS = 100, BAR_WIDTH = 20 };

void progress_start(struct progress_bar *bar, const char *activity, int64_t total, int64_t now) {
    *bar = (struct progress_bar){
        .activity = isatty(STDERR_FILENO) ? activity : NULL, .total = total, .started_at = now};
}

static void draw_share(const struct progress_bar *bar, int64_t elapsed_ms) {
    /* The total is from the start, and keys may have been added since. */
    int64_t percent = min_i64(bar->done * 100 / bar->total, 99);
    int filled = (int)(percent * BAR_WIDTH / 100);
    fprintf(stderr, " [%.*s%*s] %2" PRId64 "%% of %" PRId64 " keys", filled, "####################",
            BAR_WIDTH - filled, "", percent, bar->total);
    if (bar->done > 0 && bar->done < bar->total && bar->steps == 0)
        fprintf(stderr, ", %.0f s left",
                (double)elapsed_ms / 1000 * (double)(bar->total - bar->done) / (double)bar->done);
}

void progress_draw(struct progress_bar *bar, int64_t now) {
    if (!bar->activity || now - max_i64(bar->drawn_at, bar->started_at) < REDRAW_MS)
        return;
    bar->drawn_at = now;
    fprintf(stderr, ERASE_LINE "%s", bar->activity);
    if (bar->total > 0)
        draw_share(bar, now - bar->started_at);
    if (bar->steps > 0)
        fprintf(stderr, ", %" PRId64 " steps", bar->steps);
}

void progress_erase(struct progress_bar *bar) {
    if (bar->drawn_at)
        fputs(ERASE_LINE, stderr);
    bar->drawn_at = 0;
}

void progress_stop(struct progress_bar *bar) {
    progress_erase(bar);
    bar->activity = NULL;
}
