/* What the parts of the reader share. Failures jump, as in input.h. */
#ifndef KEYCAP_RDB_READER_H
#define KEYCAP_RDB_READER_H

#include "rdb/footprint.h"
#include "rdb/packed.h"

struct reader {
    struct input input;
    struct content content;
    int version;         /* of the format */
    bool valkey_numbers; /* after version 11, Redis and Valkey give the same numbers other uses */
    const struct release *release;

    struct rdb_key key;
    struct key_facts facts;
    struct head head;
    char name[RDB_NAME_MAX];
    char module_name[10];
    char head_entry[2 * HEAD_FIELDS][CONTENT_PEEK_MAX];
};

struct value_form;

/* Each fills in the key's memory, elements and largest element. */
typedef void value_reader(struct reader *reader, const struct value_form *form);

/* One of the ways in which a value is stored. */
struct value_form {
    const char *type;
    const char *encoding;
    value_reader *read;
    int revision; /* among the forms that share `read` */
    enum packing packing;
    struct element_shape shape;
};

/* NULL if this version of the format has no such type. */
const struct value_form *value_form_find(const struct reader *reader, uint8_t number);

value_reader read_stream, read_array, read_module;

/* Passes the tagged fields that a module wrote, and returns the bytes that they hold. */
uint64_t pass_module_fields(struct reader *reader);

static inline void add_memory(struct reader *reader, uint64_t bytes) {
    reader->key.memory += (int64_t)bytes;
}

#endif
