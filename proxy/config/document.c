#include "config/document.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#include "config/allocated.h"

enum { MAX_EXCERPT = 48, MAX_NAME_SHOWN = 512 };

/* libyaml says what it expected; these say what to change. The first that matches is used. */
static const struct syntax_advice {
    const char *words; /* in libyaml's problem or context */
    bool blame_start;  /* the mistake is where the construct began, not where parsing stopped */
    const char *remedy;
} syntax_advice[] = {
    {"tab character", false, "indent with spaces"},
    {"cannot start any token", false,
     "indent with spaces, not tabs, and quote a value that begins with @, % or `"},
    {"mapping values are not allowed", false,
     "quote a value that ends in a colon, as in prefix: \"coupon:\", and check this line's "
     "indentation and the colon on the line above"},
    {"escape", false, "double a backslash, or use single quotes"},
    {"quoted scalar", true, "close the quote that opens on this line"},
    {"simple key", true, "write name: value, with a space after the colon"},
    {"flow sequence", true, "close the [ that opens on this line, and put commas between items"},
    {"flow mapping", true, "close the { that opens on this line, and put commas between settings"},
    {"flow node", false, "close each [ and {, and quote an IPv6 address: \"[::1]:6379\""},
    {"alias", false, "quote a value that begins with *"},
    {"anchor", false, "quote a value that begins with &"},
    {"tag", false, "quote a value that begins with !"},
    {"", false, "indent settings of one level alike, and quote values that hold punctuation"},
};

static size_t begin_error(struct document *document, size_t line) {
    return (size_t)snprintf(document->error->text, sizeof document->error->text,
                            "%.*s:%zu: ", MAX_NAME_SHOWN, document->name, line);
}

bool document_fail(struct document *document, const yaml_node_t *node, const char *format, ...) {
    size_t used = begin_error(document, node_line(node));
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(document->error->text + used, sizeof document->error->text - used, format, arguments);
    va_end(arguments);
    return false;
}

static bool mentions(const char *text, const char *words) {
    return text != NULL && strstr(text, words) != NULL;
}

static size_t newlines_before(const struct document *document, size_t offset) {
    size_t count = 0;
    for (size_t i = 0; i < offset; i++)
        count += document->text[i] == '\n';
    return count;
}

static bool fail_syntax(struct document *document, const yaml_parser_t *parser) {
    yaml_node_t place = {.start_mark = parser->problem_mark};
    if (parser->error == YAML_READER_ERROR) {
        place.start_mark.line = newlines_before(document, parser->problem_offset);
        return document_fail(document, &place, "%s; save the file as plain UTF-8 text",
                             parser->problem);
    }

    const char *problem = parser->problem != NULL ? parser->problem : "out of memory";
    const struct syntax_advice *advice = syntax_advice;
    while (!mentions(problem, advice->words) && !mentions(parser->context, advice->words))
        advice++;
    if (advice->blame_start)
        place.start_mark = parser->context_mark;

    /* Text pasted from a web page has these, and nobody finds one by looking. */
    const char *hard_space = memmem(document->text, document->len, "\xc2\xa0", 2);
    if (hard_space != NULL)
        return document_fail(
            document, &place,
            "not valid YAML (%s); retype the non-breaking space on line %zu, or %s", problem,
            newlines_before(document, hard_space - document->text) + 1, advice->remedy);
    return document_fail(document, &place, "not valid YAML (%s); %s", problem, advice->remedy);
}

/* Settings after a second "---" would otherwise be ignored without a word. */
static bool expect_end(struct document *document, yaml_parser_t *parser) {
    for (;;) {
        yaml_document_t extra;
        if (!yaml_parser_load(parser, &extra))
            return fail_syntax(document, parser);
        const yaml_node_t *root = yaml_document_get_root_node(&extra);
        bool ended = root == NULL;
        bool empty = ended || node_is_null(root);
        yaml_node_t place = {.start_mark = extra.start_mark};
        yaml_document_delete(&extra);
        if (ended)
            return true;
        if (!empty)
            return document_fail(document, &place, "a second YAML document begins; remove the ---");
    }
}

static yaml_node_t *load_root(struct document *document, yaml_parser_t *parser) {
    if (!yaml_parser_load(parser, &document->yaml)) {
        fail_syntax(document, parser);
        return NULL;
    }
    yaml_node_t *root = yaml_document_get_root_node(&document->yaml);
    if (root == NULL)
        document_fail(document, &(yaml_node_t){0},
                      "the file has no settings; begin with backend: {nodes: [127.0.0.1:6379]}");
    else if (expect_end(document, parser))
        return root;
    yaml_document_delete(&document->yaml);
    return NULL;
}

yaml_node_t *document_load(struct document *document) {
    yaml_parser_t storage;
    yaml_parser_t *parser = allocated(yaml_parser_initialize(&storage) ? &storage : NULL);
    yaml_parser_set_input_string(parser, (const unsigned char *)document->text, document->len);
    yaml_node_t *root = load_root(document, parser);
    yaml_parser_delete(parser);
    return root;
}

yaml_node_t *document_node(struct document *document, int id) {
    return yaml_document_get_node(&document->yaml, id);
}

yaml_node_t *document_find(struct document *document, const yaml_node_t *mapping,
                           const char *name) {
    if (mapping->type != YAML_MAPPING_NODE)
        return NULL;
    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
         pair < mapping->data.mapping.pairs.top; pair++) {
        yaml_node_t *key = document_node(document, pair->key);
        if (strcmp(node_text(key), name) == 0)
            return key;
    }
    return NULL;
}

size_t node_line(const yaml_node_t *node) {
    return node->start_mark.line + 1;
}

const char *node_text(const yaml_node_t *node) {
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

bool node_is_null(const yaml_node_t *node) {
    const char *text = node_text(node);
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (*text == '\0' || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);
}

struct excerpt config_excerpt(const char *text) {
    /* A URL with a login, or a password's line that a slip has joined to another value. */
    if (strchr(text, '@') != NULL || strstr(text, "://") != NULL ||
        strcasestr(text, "pass") != NULL)
        return (struct excerpt){"(not shown)"};

    struct excerpt excerpt = {"\""};
    size_t used = 1;
    size_t len = strnlen(text, MAX_EXCERPT);
    for (size_t i = 0; i < len; i++) {
        unsigned char byte = (unsigned char)text[i];
        used += (size_t)snprintf(excerpt.text + used, sizeof excerpt.text - used,
                                 isprint(byte) && byte != '"' ? "%c" : "\\x%02x", byte);
    }
    snprintf(excerpt.text + used, sizeof excerpt.text - used, "%s\"", text[len] ? "..." : "");
    return excerpt;
}
