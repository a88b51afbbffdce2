/* Settings as tables, and the walk that reads a YAML mapping against one. */
#ifndef KEYCAP_CONFIG_SECTION_H
#define KEYCAP_CONFIG_SECTION_H

#include "config/document.h"

struct setting;

/* Stores `value` in `field`, or returns false with the document's error filled in. */
typedef bool setting_reader(struct document *document, const struct setting *setting,
                            const yaml_node_t *value, void *field);

struct setting {
    const char *name; /* NULL ends a table */
    const char *description;
    setting_reader *read;
    size_t offset;      /* of the field, in the struct that the section fills */
    const void *detail; /* what `read` needs to know; see values.h */
};

struct section {
    const char *place; /* as in "it belongs under backend" */
    const struct setting *settings;
    /* Runs once the settings are read, to check them against each other. */
    bool (*finish)(struct document *document, const yaml_node_t *mapping, void *target);
};

/* Every section, and then NULL. */
extern const struct section *const config_sections[];
extern const struct section config_top_section, config_rule_section;

/* Reads a mapping into `target`. An empty value counts as a mapping with no settings. */
bool section_read(struct document *document, const struct section *section,
                  const yaml_node_t *mapping, void *target);

/* Fails, at the line of `name`, when that is set and `needed` is not. */
bool section_requires(struct document *document, const yaml_node_t *mapping, const char *name,
                      const char *needed);

#endif
