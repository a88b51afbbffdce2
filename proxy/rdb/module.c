/* What modules write. Each field is tagged, so it can be passed without the module. */
#include "rdb/reader.h"

#include <inttypes.h>

enum { TAG_END, TAG_SIGNED, TAG_UNSIGNED, TAG_FLOAT, TAG_DOUBLE, TAG_STRING };

static uint64_t pass_field(struct reader *reader, uint64_t tag) {
    switch (tag) {
    case TAG_SIGNED:
    case TAG_UNSIGNED:
        input_number(&reader->input);
        return sizeof(uint64_t);
    case TAG_FLOAT:
    case TAG_DOUBLE: {
        size_t size = tag == TAG_FLOAT ? sizeof(float) : sizeof(double);
        input_skip(&reader->input, size);
        return size;
    }
    case TAG_STRING:
        return content_pass(&reader->content);
    default:
        input_damaged(&reader->input, "no field of a module has the tag %" PRIu64, tag);
    }
}

uint64_t pass_module_fields(struct reader *reader) {
    uint64_t bytes = 0;
    for (uint64_t tag; (tag = input_number(&reader->input)) != TAG_END;)
        bytes += pass_field(reader, tag);
    return bytes;
}

void read_module(struct reader *reader, const struct value_form *form) {
    (void)form;
    static const char letters[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    /* The type's name is the top of its ID: nine letters of six bits. */
    uint64_t id = input_number(&reader->input);
    size_t len = sizeof reader->module_name - 1;
    for (size_t i = 0; i < len; i++)
        reader->module_name[i] = letters[id >> (58 - 6 * i) & 63];
    reader->module_name[len] = '\0';
    reader->key.type = reader->module_name;
    reader->key.elements = reader->key.largest_element = RDB_UNKNOWN;
    add_memory(reader, pass_module_fields(reader));
}
