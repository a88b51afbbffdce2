#include "tools/arguments.h"

#include "config/quantity.h"
#include "keycap/memory.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

enum value_kind { VALUE_NONE, VALUE_TEXT, VALUE_COUNT, VALUE_SIZE, VALUE_FORMAT };

struct option_row {
    const char *name;
    const char *value;
    enum option_bit bit;
    enum value_kind kind;
    size_t offset;
    const char *help;
    int64_t least;
    int64_t most;
};

#define AT(member) offsetof(struct tool_options, member)

static const struct option_row rows[] = {
    {"config", "FILE", OPTION_CONFIG, VALUE_TEXT, AT(config),
     .help = "the backend, its login and the rules"},
    {"backend", "HOST:PORT", OPTION_BACKEND, VALUE_TEXT, AT(backend),
     .help = "a server, or any node of a cluster"},
    {"listen", "ADDR", OPTION_LISTEN, VALUE_TEXT, AT(listen),
     .help = "with --backend, where clients connect (127.0.0.1:7379)"},
    {"prefix", "P", OPTION_PREFIX, VALUE_TEXT, AT(prefix),
     .help = "only keys that start with P, which is text and not a pattern"},
    {"db", "N", OPTION_DB, VALUE_COUNT, AT(db), "only this database (all)", 0, INT32_MAX},
    {"rate", "N", OPTION_RATE, VALUE_COUNT, AT(rate), "at most N keys or steps a second (no limit)",
     1, INT32_MAX},
    {"max-elements", "N", OPTION_BUDGET, VALUE_COUNT, AT(max_elements),
     "a budget in elements, instead of the rule's", 1, QUANTITY_MAX},
    {"max-bytes", "SIZE", OPTION_BUDGET, VALUE_SIZE, AT(max_bytes),
     "a budget in bytes, such as 64KiB, instead of the rule's", 1, QUANTITY_MAX},
    {"dry-run", "", OPTION_DRY_RUN, VALUE_NONE, AT(dry_run),
     .help = "say what would be done, and change nothing"},
    {"yes", "", OPTION_DELETION, VALUE_NONE, AT(yes), .help = "delete the keys that are listed"},
    {"incremental", "", OPTION_DELETION, VALUE_NONE, AT(incremental),
     .help = "with --yes, empty each collection in small batches"},
    {"format", "FORMAT", OPTION_FORMAT, VALUE_FORMAT, AT(format),
     .help = "table, json or csv (table)"},
    {"top", "N", OPTION_REPORT, VALUE_COUNT, AT(top), "how many keys and prefixes to show (20)", 1,
     INT32_MAX},
    {"depth", "N", OPTION_REPORT, VALUE_COUNT, AT(depth), "a prefix runs to a name's Nth colon (1)",
     1, 64},
    {"suggest", "", OPTION_REPORT, VALUE_NONE, AT(suggest),
     .help = "print a configuration with starter rules, and no report"},
};

/* What getopt_long() returns. */
enum { FOUND_WORD = 1, FOUND_HELP = 'h', FOUND_VERSION = 'v', FOUND_FIRST_ROW = 256 };

struct reading {
    const struct subcommand *table;
    const struct subcommand *command;
    struct tool_options *options;
    bool given[COUNT_OF(rows)];
    bool wants_help;
};

int tool_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("keycap: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return EXIT_FAILURE;
}

__attribute__((format(printf, 2, 3))) static _Noreturn void
exit_usage(const struct reading *reading, const char *format, ...) {
    const char *name = reading->command->name;
    char problem[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    tool_error("%s\nRun keycap %s%s--help for the usage.", problem, name, *name ? " " : "");
    exit(EXIT_USAGE);
}

static void print_help(const struct subcommand *table, const struct subcommand *command) {
    printf("Usage: keycap %s%s%s\n\n%s\n", command->name, *command->name ? " " : "",
           command->synopsis, command->details);
    if (command == table) {
        puts("\nCommands, each with its own --help:");
        for (const struct subcommand *other = table + 1; other->name; other++)
            printf("  keycap %s %-*s %s\n", other->name, 26 - (int)strlen(other->name),
                   other->synopsis, other->summary);
    }
    puts("\nOptions:");
    for (const struct option_row *row = rows; row < rows + COUNT_OF(rows); row++) {
        if (command->options & row->bit)
            printf("  --%s %-*s %s\n", row->name, 18 - (int)strlen(row->name), row->value,
                   row->help);
    }
    puts("  --help, --version");
    if (command != table && command->needs & NEEDS_SERVER)
        puts("\nGive --backend or --config. KEYCAP_PASSWORD and KEYCAP_USERNAME in the "
             "environment\ngive a login, and take the place of the file's.");
}

static int64_t read_number(const struct reading *reading, const struct option_row *row,
                           const char *text) {
    const struct quantity_kind *kind = row->kind == VALUE_SIZE ? &quantity_size : &quantity_count;
    int64_t number = quantity_parse(kind, text);
    if (number < 0)
        exit_usage(reading, "--%s needs %s; %s", row->name, kind->noun, kind->spelling);
    if (number < row->least || number > row->most)
        exit_usage(reading, "--%s must be from %" PRId64 " to %" PRId64, row->name, row->least,
                   row->most);
    return number;
}

static enum report_format read_format(const struct reading *reading, const char *text) {
    static const char *const names[] = {
        [REPORT_TABLE] = "table", [REPORT_JSON] = "json", [REPORT_CSV] = "csv"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(text, names[i]) == 0)
            return (enum report_format)i;
    }
    exit_usage(reading, "--format must be table, json or csv");
}

static void read_option(struct reading *reading, size_t index, const char *text) {
    const struct option_row *row = &rows[index];
    void *member = (char *)reading->options + row->offset;
    if (reading->given[index])
        exit_usage(reading, "--%s is given twice; give one", row->name);
    reading->given[index] = true;
    if (row->kind == VALUE_NONE)
        *(bool *)member = true;
    else if (row->kind == VALUE_TEXT)
        *(const char **)member = text;
    else if (row->kind == VALUE_FORMAT)
        *(enum report_format *)member = read_format(reading, text);
    else
        *(int64_t *)member = read_number(reading, row, text);
}

/* A stray word is never repeated in a message: it may be a password. */
static void read_word(struct reading *reading, const char *word) {
    if (reading->command != reading->table) {
        if (!(reading->command->needs & NEEDS_FILE))
            exit_usage(reading, "%s takes only options", reading->command->name);
        if (reading->options->file)
            exit_usage(reading, "the file is given twice; give one");
        reading->options->file = word;
        return;
    }
    for (const struct subcommand *command = reading->table + 1; command->name; command++) {
        if (strcmp(word, command->name) == 0) {
            reading->command = command;
            return;
        }
    }
    exit_usage(reading, "unknown command; to serve, write --config FILE or --backend HOST:PORT");
}

static _Noreturn void exit_bad_option(const struct reading *reading, int result,
                                      const char *argument) {
    if (result == ':')
        exit_usage(reading, "%s needs a value", argument);
    if (strncmp(argument, "--", 2) != 0)
        exit_usage(reading, "unknown option -%c", optopt);
    /* What follows "=" may be a password. */
    int len = (int)strcspn(argument, "=");
    if (optopt != 0)
        exit_usage(reading, "%.*s takes no value", len, argument);
    exit_usage(reading, "unknown option %.*s", len, argument);
}

static void read_all(struct reading *reading, int argc, char **argv) {
    struct option known[COUNT_OF(rows) + 3] = {{"help", no_argument, NULL, FOUND_HELP},
                                               {"version", no_argument, NULL, FOUND_VERSION}};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        known[i + 2] = (struct option){rows[i].name, rows[i].kind != VALUE_NONE, NULL,
                                       FOUND_FIRST_ROW + (int)i};
    /* "-" delivers words in their place, so a wrong command is named before its options. */
    for (int at = optind, found; (found = getopt_long(argc, argv, "-:h", known, NULL)) != -1;
         at = optind) {
        if (found >= FOUND_FIRST_ROW) {
            read_option(reading, (size_t)(found - FOUND_FIRST_ROW), optarg);
        } else if (found == FOUND_WORD) {
            read_word(reading, optarg);
        } else if (found == FOUND_HELP) {
            reading->wants_help = true;
        } else if (found == FOUND_VERSION) {
            puts("keycap " KEYCAP_VERSION);
            exit(EXIT_SUCCESS);
        } else {
            exit_bad_option(reading, found, argv[at]);
        }
    }
    while (optind < argc)
        read_word(reading, argv[optind++]);
}

static void check_needs(const struct reading *reading) {
    const struct subcommand *command = reading->command;
    const struct tool_options *options = reading->options;
    if (command->needs & NEEDS_FILE && !options->file)
        exit_usage(reading, "%s needs a file: keycap %s %s", command->name, command->name,
                   command->synopsis);
    if (command->needs & NEEDS_SERVER && !options->config && !options->backend)
        exit_usage(reading, "nothing to %s; give --config FILE or --backend HOST:PORT",
                   *command->name ? "connect to" : "serve");
    if (command->needs & NEEDS_PREFIX && !options->prefix)
        exit_usage(reading, "%s needs --prefix P; write --prefix '' for every key", command->name);
}

static void check_combination(const struct reading *reading) {
    const struct subcommand *command = reading->command;
    const struct tool_options *options = reading->options;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (reading->given[i] && !(command->options & rows[i].bit))
            exit_usage(reading, "--%s does not go with %s", rows[i].name,
                       *command->name ? command->name : "serving; name a command");
    }
    if (options->config && (options->backend || options->listen))
        exit_usage(reading,
                   "--backend and --listen do not go with a file; set backend and listen in it");
    if (options->yes && options->dry_run)
        exit_usage(reading, "--yes and --dry-run contradict each other; give one");
}

/* A command whose file is the configuration takes it either way. */
static void unite_files(struct reading *reading) {
    struct tool_options *options = reading->options;
    const struct subcommand *command = reading->command;
    if (!(command->needs & NEEDS_FILE) || command->options != OPTION_CONFIG)
        return;
    if (options->config)
        read_word(reading, options->config);
    options->config = options->file;
}

const struct subcommand *arguments_read(const struct subcommand *table, int argc, char **argv,
                                        struct tool_options *options) {
    struct reading reading = {.table = table, .command = table, .options = options};
    *options = (struct tool_options){.db = EVERY_DATABASE, .top = REPORT_DEFAULT_TOP};
    read_all(&reading, argc, argv);
    if (reading.wants_help) {
        print_help(table, reading.command);
        exit(EXIT_SUCCESS);
    }
    unite_files(&reading);
    check_combination(&reading);
    check_needs(&reading);
    return reading.command;
}
