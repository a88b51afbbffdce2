/* One reader for each kind of value. Whatever they allocate belongs to the configuration. */
#ifndef KEYCAP_CONFIG_VALUES_H
#define KEYCAP_CONFIG_VALUES_H

#include "config/quantity.h"
#include "config/section.h"

struct range {
    const struct quantity_kind *kind;
    int64_t least;
    int64_t most;
    const char *in_words;
};

struct choices {
    const char *in_words;
    struct choice {
        const char *name; /* NULL ends the list */
        unsigned value;
    } list[8];
};

/*             reader                     field                detail */
setting_reader setting_int64;         /* int64_t              struct range */
setting_reader setting_unsigned;      /* unsigned             struct range */
setting_reader setting_fraction;      /* double               struct range */
setting_reader setting_choice;        /* an enum              struct choices */
setting_reader setting_bool;          /* bool */
setting_reader setting_text;          /* char * */
setting_reader setting_readable_path; /* char * */
setting_reader setting_file_line;     /* char *, the file's one line */
setting_reader setting_address;       /* struct address */
setting_reader setting_address_list;  /* struct address_list */
setting_reader setting_section;       /* the section's struct, struct section */
setting_reader setting_rules;         /* struct policy */

extern const struct range warn_at_range;

/* Fails unless the node is a single value, written as the user meant it. */
bool setting_expect_scalar(struct document *document, const struct setting *setting,
                           const yaml_node_t *value);

#endif
