/* The command line. */
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "keycap/config.h"
#include "keycap/server.h"

enum { EXIT_USAGE = 2 };

static const char help[] =
    "keycap is a Redis proxy that keeps keys from growing big.\n"
    "\n"
    "Usage:\n"
    "  keycap --config FILE                        serve with the rules in FILE\n"
    "  keycap --backend HOST:PORT [--listen ADDR]  serve with no file: report keys that\n"
    "                                              pass 5,000 elements or 1 MiB, refuse nothing\n"
    "  keycap check FILE                           validate FILE, and exit 0 or 1\n"
    "  keycap --help | --version\n"
    "\n"
    "An address is HOST:PORT, [IPV6]:PORT or unix:PATH. Clients connect to 127.0.0.1:7379 by\n"
    "default. keycap stays in the foreground, logs to standard error, and stops on SIGTERM.\n"
    "conf/keycap.yaml shows every setting.\n";

struct arguments {
    const char *config;
    const char *backend;
    const char *listen;
    bool check;
};

__attribute__((format(printf, 1, 2))) static _Noreturn void exit_usage(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("keycap: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\nRun keycap --help for the usage.\n", stderr);
    va_end(arguments);
    exit(EXIT_USAGE);
}

static void set_once(const char **slot, const char *value, const char *what) {
    if (*slot != NULL)
        exit_usage("%s is given twice; give one", what);
    *slot = value;
}

static void read_word(struct arguments *arguments, const char *word) {
    static const char *const missing[] = {"scan", "rdb", "purge", "split", "merge", "gc"};
    if (arguments->check) {
        set_once(&arguments->config, word, "the file");
        return;
    }
    for (size_t i = 0; i < sizeof missing / sizeof *missing; i++) {
        if (strcmp(word, missing[i]) == 0)
            exit_usage("this version of keycap lacks the %s command", word);
    }
    if (strcmp(word, "check") != 0)
        exit_usage("unknown command; write check FILE, --config FILE or --backend HOST:PORT");
    arguments->check = true;
}

static _Noreturn void exit_bad_option(int result, const char *argument) {
    if (result == ':')
        exit_usage("%s needs a value", argument);
    if (strncmp(argument, "--", 2) != 0)
        exit_usage("unknown option -%c", optopt);
    /* What follows "=" may be a password. */
    exit_usage("unknown option %.*s", (int)strcspn(argument, "="), argument);
}

static struct arguments read_arguments(int argc, char **argv) {
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"backend", required_argument, NULL, 'b'},
        {"listen", required_argument, NULL, 'l'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},      {0},
    };
    struct arguments arguments = {0};
    /* "-" delivers words in their place, so a missing command is named before its options. */
    for (int at = optind, result; (result = getopt_long(argc, argv, "-:h", options, NULL)) != -1;
         at = optind) {
        switch (result) {
        case 1:
            read_word(&arguments, optarg);
            break;
        case 'c':
            set_once(&arguments.config, optarg, "the file");
            break;
        case 'b':
            set_once(&arguments.backend, optarg, "--backend");
            break;
        case 'l':
            set_once(&arguments.listen, optarg, "--listen");
            break;
        case 'h':
            fputs(help, stdout);
            exit(EXIT_SUCCESS);
        case 'v':
            puts("keycap " KEYCAP_VERSION);
            exit(EXIT_SUCCESS);
        default:
            exit_bad_option(result, argv[at]);
        }
    }
    while (optind < argc)
        read_word(&arguments, argv[optind++]);
    return arguments;
}

static void check_combination(const struct arguments *arguments) {
    if (arguments->check && arguments->config == NULL)
        exit_usage("check needs a file: keycap check FILE");
    if (arguments->config == NULL && arguments->backend == NULL)
        exit_usage("nothing to serve; give --config FILE or --backend HOST:PORT");
    if (arguments->config != NULL && (arguments->backend != NULL || arguments->listen != NULL))
        exit_usage("--backend and --listen do not go with a file; set backend and listen in it");
}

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
    struct arguments arguments = read_arguments(argc, argv);
    check_combination(&arguments);

    struct config_error error;
    struct config *config = arguments.config != NULL
                                ? config_load(arguments.config, &error)
                                : config_for_backend(arguments.backend, arguments.listen, &error);
    if (config == NULL) {
        fprintf(stderr, "%s\n", error.text);
        return EXIT_FAILURE;
    }
    if (arguments.config != NULL)
        warn_of_patterns(arguments.config, &config->policy);

    int status = EXIT_SUCCESS;
    if (arguments.check)
        printf("%s: ok, %zu %s\n", arguments.config, config->policy.rule_count,
               config->policy.rule_count == 1 ? "rule" : "rules");
    else
        status = server_run(config);
    config_free(config);
    return status;
}
