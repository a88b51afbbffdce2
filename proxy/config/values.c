#include "config/values.h"

#include <errno.h>
#include <string.h>

#include "config/address.h"
#include "config/allocated.h"
#include "config/file.h"

static bool starts_with_curly_quote(const yaml_node_t *value) {
    /* U+2018 to U+201F, which word processors put in place of ' and ". */
    const unsigned char *text = value->data.scalar.value;
    return value->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && text[0] == 0xe2 &&
           text[1] == 0x80 && text[2] >= 0x98 && text[2] <= 0x9f;
}

bool setting_expect_scalar(struct document *document, const struct setting *setting,
                           const yaml_node_t *value) {
    if (value->type != YAML_SCALAR_NODE)
        return document_fail(document, value,
                             "%s takes one value (%s); quote it if it holds [ ], { } or a colon",
                             setting->name, setting->description);
    if (node_is_null(value))
        return document_fail(
            document, value,
            "%s (%s) has no value; give one, in quotes if it begins with punctuation",
            setting->name, setting->description);
    if (value->tag[0] == '!')
        return document_fail(document, value, "%s begins with a YAML tag; put its value in quotes",
                             setting->name);
    if (starts_with_curly_quote(value))
        return document_fail(document, value, "%s is in curly quotes; use straight ones: \"",
                             setting->name);
    return true;
}

/* The value as a C string that is not empty, or NULL after an error. */
static const char *expect_text(struct document *document, const struct setting *setting,
                               const yaml_node_t *value) {
    if (!setting_expect_scalar(document, setting, value))
        return NULL;
    const char *text = node_text(value);
    if (strlen(text) != value->data.scalar.length)
        document_fail(document, value, "%s holds a NUL byte; remove it", setting->name);
    else if (*text == '\0')
        document_fail(document, value, "%s (%s) is empty; give a value, or remove it",
                      setting->name, setting->description);
    else
        return text;
    return NULL;
}

bool setting_int64(struct document *document, const struct setting *setting,
                   const yaml_node_t *value, void *field) {
    const struct range *range = setting->detail;
    const char *text = expect_text(document, setting, value);
    if (text == NULL)
        return false;
    bool negative = text[0] == '-';
    int64_t number = quantity_parse(range->kind, negative ? text + 1 : text);
    if (number < 0)
        return document_fail(document, value, "%s: %s is not %s; %s", setting->name,
                             config_excerpt(text).text, range->kind->noun, range->kind->spelling);
    if (negative || number < range->least || number > range->most)
        return document_fail(document, value, "%s: %s is out of range; it must be %s",
                             setting->name, config_excerpt(text).text, range->in_words);
    *(int64_t *)field = number;
    return true;
}

bool setting_unsigned(struct document *document, const struct setting *setting,
                      const yaml_node_t *value, void *field) {
    int64_t number = 0;
    bool valid = setting_int64(document, setting, value, &number);
    *(unsigned *)field = (unsigned)number;
    return valid;
}

bool setting_fraction(struct document *document, const struct setting *setting,
                      const yaml_node_t *value, void *field) {
    int64_t millionths = 0;
    bool valid = setting_int64(document, setting, value, &millionths);
    *(double *)field = (double)millionths / QUANTITY_WHOLE;
    return valid;
}

bool setting_choice(struct document *document, const struct setting *setting,
                    const yaml_node_t *value, void *field) {
    const struct choices *choices = setting->detail;
    const char *text = expect_text(document, setting, value);
    if (text == NULL)
        return false;
    for (const struct choice *choice = choices->list; choice->name != NULL; choice++) {
        if (strcasecmp(choice->name, text) == 0) {
            *(unsigned *)field = choice->value;
            return true;
        }
    }
    return document_fail(document, value, "%s cannot be %s; write %s", setting->name,
                         config_excerpt(text).text, choices->in_words);
}

bool setting_bool(struct document *document, const struct setting *setting,
                  const yaml_node_t *value, void *field) {
    static const struct choices booleans = {
        "true or false", {{"true", 1}, {"yes", 1}, {"on", 1}, {"false", 0}, {"no", 0}, {"off", 0}}};
    struct setting as_choice = *setting;
    as_choice.detail = &booleans;
    unsigned chosen = 0;
    bool valid = setting_choice(document, &as_choice, value, &chosen);
    *(bool *)field = chosen != 0;
    return valid;
}

/* Two settings may share a field; the section's own check then refuses the pair. */
static void replace_text(char **field, char *text) {
    free(*field);
    *field = text;
}

bool setting_text(struct document *document, const struct setting *setting,
                  const yaml_node_t *value, void *field) {
    const char *text = expect_text(document, setting, value);
    if (text != NULL)
        replace_text(field, allocated(strdup(text)));
    return text != NULL;
}

/* The path stays out of the message, since a password may have been put in its place. */
static char *read_named_file(struct document *document, const struct setting *setting,
                             const yaml_node_t *value, size_t *len) {
    const char *path = expect_text(document, setting, value);
    if (path == NULL)
        return NULL;
    char *content = config_read_file(path, len);
    if (content == NULL)
        document_fail(document, value, "cannot read %s (%s); name a file that keycap may read%s",
                      setting->name, strerror(errno),
                      path[0] == '/' ? "" : ", relative to its working directory");
    return content;
}

bool setting_readable_path(struct document *document, const struct setting *setting,
                           const yaml_node_t *value, void *field) {
    size_t len = 0;
    char *content = read_named_file(document, setting, value, &len);
    if (content == NULL)
        return false;
    explicit_bzero(content, len);
    free(content);
    return setting_text(document, setting, value, field);
}

bool setting_file_line(struct document *document, const struct setting *setting,
                       const yaml_node_t *value, void *field) {
    size_t len = 0;
    char *content = read_named_file(document, setting, value, &len);
    if (content == NULL)
        return false;
    replace_text(field, content);

    size_t line_len = strcspn(content, "\r\n");
    if (line_len == 0 || line_len + strspn(content + line_len, "\r\n") != len)
        return document_fail(document, value,
                             "%s is empty or has several lines; it must hold one line of text",
                             setting->name);
    content[line_len] = '\0';
    return true;
}

bool setting_address(struct document *document, const struct setting *setting,
                     const yaml_node_t *value, void *field) {
    const char *text = expect_text(document, setting, value);
    if (text == NULL)
        return false;
    const char *problem = config_parse_address(text, field);
    return problem == NULL || document_fail(document, value, "%s: the address %s %s", setting->name,
                                            config_excerpt(text).text, problem);
}

static bool append_address(struct document *document, const struct setting *setting,
                           const yaml_node_t *value, struct address_list *list) {
    list->items = allocated(reallocarray(list->items, list->count + 1, sizeof *list->items));
    struct address *added = &list->items[list->count];
    if (!setting_address(document, setting, value, added))
        return false;
    list->count++;
    for (const struct address *earlier = list->items; earlier < added; earlier++) {
        if (config_same_address(earlier, added))
            return document_fail(document, value, "%s names %s twice; keep one of them",
                                 setting->name, config_excerpt(node_text(value)).text);
    }
    return true;
}

bool setting_address_list(struct document *document, const struct setting *setting,
                          const yaml_node_t *value, void *field) {
    struct address_list *list = field;
    if (value->type != YAML_SEQUENCE_NODE)
        return append_address(document, setting, value, list);
    for (const yaml_node_item_t *item = value->data.sequence.items.start;
         item < value->data.sequence.items.top; item++) {
        if (!append_address(document, setting, document_node(document, *item), list))
            return false;
    }
    return list->count > 0 || document_fail(document, value, "%s is an empty list; give %s",
                                            setting->name, setting->description);
}

bool setting_section(struct document *document, const struct setting *setting,
                     const yaml_node_t *value, void *field) {
    return section_read(document, setting->detail, value, field);
}
