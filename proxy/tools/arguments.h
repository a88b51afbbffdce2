/* Reads the command line against a table of commands, and prints their help. */
#ifndef KEYCAP_TOOLS_ARGUMENTS_H
#define KEYCAP_TOOLS_ARGUMENTS_H

#include "tools/tools.h"

enum option_bit {
    OPTION_CONFIG = 1 << 0,
    OPTION_BACKEND = 1 << 1,
    OPTION_LISTEN = 1 << 2,
    OPTION_PREFIX = 1 << 3,
    OPTION_DB = 1 << 4,
    OPTION_RATE = 1 << 5,
    OPTION_BUDGET = 1 << 6, /* --max-elements and --max-bytes */
    OPTION_DRY_RUN = 1 << 7,
    OPTION_DELETION = 1 << 8, /* --yes and --incremental */
    OPTION_FORMAT = 1 << 9,
    OPTION_REPORT = 1 << 10, /* --top, --depth and --suggest */

    OPTIONS_OF_SERVER = OPTION_CONFIG | OPTION_BACKEND,
    OPTIONS_OF_WALK = OPTIONS_OF_SERVER | OPTION_PREFIX | OPTION_DB | OPTION_RATE,
};

enum need { NEEDS_SERVER = 1 << 0, NEEDS_FILE = 1 << 1, NEEDS_PREFIX = 1 << 2 };

struct subcommand {
    const char *name; /* "" for the call with no command, which comes first; NULL ends the table */
    const char *synopsis;
    const char *summary;
    const char *details;
    unsigned options;
    unsigned needs;
    tool_main *run;
};

/* Exits after --help, --version or a usage error. */
const struct subcommand *arguments_read(const struct subcommand *table, int argc, char **argv,
                                        struct tool_options *options);

#endif
