/* The commands, and the configuration that each starts from. */
#include "keycap/server.h"
#include "tools/arguments.h"

#include <signal.h>
#include <stdlib.h>

static int serve(const struct config *config, const struct tool_options *options) {
    (void)options;
    /* The server handles it only while it serves. A reload must not kill it before or after. */
    (void)signal(SIGHUP, SIG_IGN);
    return server_run(config);
}

static int check(const struct config *config, const struct tool_options *options) {
    size_t rules = config->policy.rule_count;
    printf("%s: ok, %zu %s\n", options->config, rules, rules == 1 ? "rule" : "rules");
    return EXIT_SUCCESS;
}

static const struct subcommand commands[] = {
    {"", "--config FILE\n       keycap --backend HOST:PORT [--listen ADDR]", "",
     "keycap is a Redis proxy that keeps keys from growing big. With no file it reports the keys\n"
     "that pass 5,000 elements or 1 MiB, and refuses nothing. It stays in the foreground, logs to\n"
     "standard error, reloads on SIGHUP and stops on SIGTERM.\n"
     "An address is HOST:PORT, [IPV6]:PORT or unix:PATH.",
     OPTIONS_OF_SERVER | OPTION_LISTEN, NEEDS_SERVER, serve},
    {"check", "FILE", "validate a configuration",
     "Validates a configuration. Exits with 0, or with 1 and FILE:LINE: what is wrong.",
     OPTION_CONFIG, NEEDS_FILE, check},
    {"scan", "[OPTIONS]", "the biggest keys and prefixes of a live server or cluster",
     "Reports the biggest keys, and the totals by prefix, of every primary and database.\n"
     "It changes nothing, and reads no value.",
     OPTIONS_OF_WALK | OPTION_FORMAT | OPTION_REPORT, NEEDS_SERVER, tool_scan},
    {"rdb", "FILE [OPTIONS]", "the same report from an RDB file",
     "Reports the biggest keys, and the totals by prefix, of an RDB file; - is standard input.\n"
     "It connects to nothing: --backend only goes into the configuration that --suggest prints.",
     OPTION_BACKEND | OPTION_FORMAT | OPTION_REPORT, NEEDS_FILE, tool_rdb},
    {"purge", "--prefix P [OPTIONS]", "list the keys that are over their budget, and delete them",
     "Lists the keys under a prefix that are over their budget: their rule's with --config,\n"
     "otherwise 5,000 elements or 1 MiB. With --yes it deletes them, without blocking Redis.",
     OPTIONS_OF_WALK | OPTION_BUDGET | OPTION_DELETION | OPTION_DRY_RUN | OPTION_FORMAT,
     NEEDS_SERVER | NEEDS_PREFIX, tool_purge},
    {"split", "--prefix P [OPTIONS]", "split the keys that are already over their budget",
     "Splits the keys under a prefix that are over their budget: their rule's with --config,\n"
     "otherwise 5,000 elements or 1 MiB. Afterwards they can be used only through keycap.\n"
     "It is safe while traffic runs, and to interrupt and run again.",
     OPTIONS_OF_WALK | OPTION_BUDGET | OPTION_DRY_RUN, NEEDS_SERVER | NEEDS_PREFIX, tool_split},
    {"merge", "--prefix P [OPTIONS]", "turn split keys back into ordinary ones",
     "Turns the split keys under a prefix into ordinary ones, and then runs gc. Take the split\n"
     "rule out first. It is safe while traffic runs, and to interrupt and run again.",
     OPTIONS_OF_WALK | OPTION_DRY_RUN, NEEDS_SERVER | NEEDS_PREFIX, tool_merge},
    {"gc", "[OPTIONS]", "remove pieces that belong to no key",
     "Removes the pieces that belong to no split key, and never one that is in use or being\n"
     "written. Where no piece is left, it removes the rest of keycap's bookkeeping too.",
     OPTIONS_OF_WALK | OPTION_DRY_RUN, NEEDS_SERVER, tool_gc},
    {0},
};

/* Such a prefix is valid, but whoever wrote it almost certainly meant a pattern. */
static void warn_of_patterns(const char *path, const struct policy *policy) {
    for (size_t i = 0; i < policy->rule_count; i++) {
        const struct rule *rule = &policy->rules[i];
        if (rule->prefix_len > 0 && rule->prefix[rule->prefix_len - 1] == '*')
            fprintf(stderr,
                    "%s: warning: the prefix of rule %zu ends in *, which matches only a real "
                    "asterisk; a prefix needs no wildcard\n",
                    path, i + 1);
    }
}

int main(int argc, char **argv) {
    struct tool_options options;
    const struct subcommand *command = arguments_read(commands, argc, argv, &options);
    if (!options.config && !options.backend)
        return command->run(NULL, &options);

    /* A tool listens nowhere, so its backend may have the address that keycap would listen on. */
    const char *listen = command->options & OPTION_LISTEN ? options.listen : "unix:nowhere";
    struct config_error error;
    struct config *config = options.config ? config_load(options.config, &error)
                                           : config_for_backend(options.backend, listen, &error);
    if (config == NULL) {
        fprintf(stderr, "%s\n", error.text);
        return EXIT_FAILURE;
    }
    if (options.config)
        warn_of_patterns(options.config, &config->policy);
    int status = command->run(config, &options);
    config_free(config);
    return status;
}
