/* The commands that run once and exit. Each returns the process's exit status. */
#ifndef KEYCAP_TOOLS_TOOLS_H
#define KEYCAP_TOOLS_TOOLS_H

#include "keycap/config.h"
#include "tools/report.h"

enum { EXIT_USAGE = 2, EVERY_DATABASE = -1 };

/* What the command line said. Text that was not given is NULL, and a number 0. */
struct tool_options {
    const char *file; /* the one argument that is not an option */
    const char *config;
    const char *backend;
    const char *listen;
    const char *prefix;
    int64_t db;   /* or EVERY_DATABASE */
    int64_t rate; /* keys or steps a second */
    int64_t max_elements;
    int64_t max_bytes;
    bool dry_run;
    bool yes;
    bool incremental;

    enum report_format format;
    int64_t top; /* has its default already */
    int64_t depth;
    bool suggest;
};

/* What --format, --top, --depth and --suggest ask for. */
static inline struct report_options tool_report_options(const struct tool_options *options,
                                                        const char *source) {
    return (struct report_options){.format = options->format,
                                   .top = (size_t)options->top,
                                   .depth = (unsigned)options->depth,
                                   .suggest = options->suggest,
                                   .source = source,
                                   .backend = options->backend};
}

/* `config` comes from --config or --backend. It is NULL only for a command that needs neither. */
typedef int tool_main(const struct config *config, const struct tool_options *options);

tool_main tool_scan, tool_rdb, tool_purge, tool_split, tool_merge, tool_gc;

/* Writes "keycap: " and a line on standard error, and returns EXIT_FAILURE. */
__attribute__((format(printf, 1, 2))) int tool_error(const char *format, ...);

#endif
