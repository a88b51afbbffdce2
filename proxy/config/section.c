#include "config/section.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_NAME = 32 };

static const struct setting *find_setting(const struct section *section, const char *name) {
    for (const struct setting *setting = section->settings; setting->name != NULL; setting++) {
        if (strcmp(setting->name, name) == 0)
            return setting;
    }
    return NULL;
}

/* The single-letter edits from `typed`, in any letter case, to a setting's name. */
static size_t edit_distance(const char *typed, const char *name) {
    size_t len = strnlen(name, MAX_NAME);
    size_t row[MAX_NAME + 1];
    for (size_t j = 0; j <= len; j++)
        row[j] = j;
    for (size_t i = 0; i < MAX_NAME && typed[i] != '\0'; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= len; j++) {
            size_t replace = diagonal + (tolower((unsigned char)typed[i]) != name[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[len];
}

static const struct setting *nearest_setting(const struct section *section, const char *typed) {
    const struct setting *nearest = NULL;
    size_t least = SIZE_MAX;
    for (const struct setting *setting = section->settings; setting->name != NULL; setting++) {
        size_t distance = edit_distance(typed, setting->name);
        if (distance < least && distance <= strlen(setting->name) / 3 + 1) {
            nearest = setting;
            least = distance;
        }
    }
    return nearest;
}

struct names {
    char text[256];
};

static struct names names_in(const struct section *section) {
    struct names names = {""};
    for (const struct setting *setting = section->settings; setting->name != NULL; setting++) {
        size_t used = strlen(names.text);
        snprintf(names.text + used, sizeof names.text - used, "%s%s", used > 0 ? ", " : "",
                 setting->name);
    }
    return names;
}

static bool fail_unknown(struct document *document, const struct section *section,
                         const yaml_node_t *key, bool may_be_a_value) {
    const char *typed = node_text(key);
    for (const struct section *const *other = config_sections; *other != NULL; other++) {
        if (find_setting(*other, typed) != NULL)
            return document_fail(document, key, "%s is not a setting %s; move or indent it %s",
                                 typed, section->place, (*other)->place);
    }
    if (may_be_a_value)
        return document_fail(document, key,
                             "text between braces is not name: value; put a space after each "
                             "colon, and quote a value that holds a comma");

    /* A name with nothing but letters is safe to show, even if it is a misspelt "password". */
    struct excerpt shown = config_excerpt(typed);
    if (strlen(typed) < MAX_NAME && typed[strspn(typed, "abcdefghijklmnopqrstuvwxyz_-")] == '\0')
        snprintf(shown.text, sizeof shown.text, "\"%s\"", typed);

    const struct setting *nearest = nearest_setting(section, typed);
    if (nearest != NULL)
        return document_fail(document, key, "unknown setting %s; did you mean %s (%s)?", shown.text,
                             nearest->name, nearest->description);
    return document_fail(document, key, "unknown setting %s; the settings %s are %s", shown.text,
                         section->place, names_in(section).text);
}

static bool read_pair(struct document *document, const struct section *section,
                      const yaml_node_t *mapping, const yaml_node_pair_t *pair, char *target) {
    const yaml_node_t *key = document_node(document, pair->key);
    const yaml_node_t *value = document_node(document, pair->value);
    const struct setting *setting = find_setting(section, node_text(key));
    /* In {password: ab,cd} the end of the password reads as a name with no value. */
    if (setting == NULL)
        return fail_unknown(document, section, key,
                            mapping->data.mapping.style == YAML_FLOW_MAPPING_STYLE &&
                                node_is_null(value));

    for (const yaml_node_pair_t *earlier = mapping->data.mapping.pairs.start; earlier < pair;
         earlier++) {
        const yaml_node_t *other = document_node(document, earlier->key);
        if (strcmp(node_text(other), setting->name) == 0)
            return document_fail(document, key, "%s is already set on line %zu; keep one of them",
                                 setting->name, node_line(other));
    }
    return setting->read(document, setting, value, target + setting->offset);
}

bool section_read(struct document *document, const struct section *section,
                  const yaml_node_t *mapping, void *target) {
    if (mapping->type == YAML_MAPPING_NODE) {
        for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
             pair < mapping->data.mapping.pairs.top; pair++) {
            if (!read_pair(document, section, mapping, pair, target))
                return false;
        }
    } else if (!node_is_null(mapping)) {
        return document_fail(document, mapping,
                             "expected settings %s; write name: value, with a space after the "
                             "colon, for any of %s",
                             section->place, names_in(section).text);
    }
    return section->finish(document, mapping, target);
}

bool section_requires(struct document *document, const yaml_node_t *mapping, const char *name,
                      const char *needed) {
    const yaml_node_t *key = document_find(document, mapping, name);
    if (key == NULL || document_find(document, mapping, needed) != NULL)
        return true;
    return document_fail(document, key, "%s is set without %s; set both or neither", name, needed);
}
