/* A YAML file as a tree of nodes, and errors that point into it. */
#ifndef KEYCAP_CONFIG_DOCUMENT_H
#define KEYCAP_CONFIG_DOCUMENT_H

#include <yaml.h>

#include "keycap/config.h"

struct document {
    const char *name;
    const char *text;
    size_t len;
    struct config_error *error;
    yaml_document_t yaml;
};

/* Parses the text into `document->yaml` and returns its root. The caller then calls
 * yaml_document_delete. On failure it returns NULL with the error filled in. */
yaml_node_t *document_load(struct document *document);

/* Fills in the error with the node's line, and returns false. */
bool document_fail(struct document *document, const yaml_node_t *node, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

yaml_node_t *document_node(struct document *document, int id);

/* The node of the name `name` in a mapping, or NULL. */
yaml_node_t *document_find(struct document *document, const yaml_node_t *mapping, const char *name);

size_t node_line(const yaml_node_t *node);
/* A scalar's text, which may hold NULs before its end; "" for other nodes. */
const char *node_text(const yaml_node_t *node);
bool node_is_null(const yaml_node_t *node);

/* The user's text for a message: quoted, escaped and shortened, or hidden if it may be a secret. */
struct excerpt {
    char text[208];
};
struct excerpt config_excerpt(const char *text);

#endif
