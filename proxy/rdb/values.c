/* The table of value types, and the readers of strings, lists, sets, sorted sets and hashes. */
#include "keycap/memory.h"
#include "rdb/reader.h"

#include <inttypes.h>

enum { TIME_SIZE = 8, LONGEST_INTEGER = 20, VALKEY_EXPIRING_HASH = 22 };

enum { SCORES_AS_TEXT, SCORES_AS_DOUBLES };
enum { NO_EXPIRY, EXPIRY_BEFORE, EXPIRY_BEFORE_WITH_EARLIEST, EXPIRY_AFTER };
enum { ALL_NODES_PACKED, NODES_SAY_WHICH };
enum { NODE_PLAIN = 1, NODE_PACKED = 2 };

static bool holds_integer(struct content *content) {
    int64_t integer = 0;
    size_t len = content->length;
    return len <= LONGEST_INTEGER &&
           span_to_integer((struct span){(const char *)content_peek(content, len), len}, &integer);
}

static void read_string(struct reader *reader, const struct value_form *form) {
    (void)form;
    struct content *content = &reader->content;
    content_open(content);
    bool integer = holds_integer(content);
    content_close(content);
    if (!integer)
        add_memory(reader, footprint_string(reader->release, reader->facts, content->length,
                                            &reader->key.encoding));
    reader->key.elements = reader->key.largest_element = (int64_t)content->length;
}

static uint64_t pass_element(struct reader *reader) {
    uint64_t length = content_pass(&reader->content);
    note_element(&reader->key, length);
    return length;
}

static void read_packed(struct reader *reader, const struct value_form *form) {
    packed_read(&reader->content, form->packing, form->shape, &reader->key);
    add_memory(reader, footprint_packed(reader->release, reader->content.length));
}

static void read_packed_expiring(struct reader *reader, const struct value_form *form) {
    if (form->revision == EXPIRY_BEFORE_WITH_EARLIEST)
        input_skip(&reader->input, TIME_SIZE);
    read_packed(reader, form);
    add_memory(reader, 24); /* its place among the hashes that expire */
}

static void read_plain_node(struct reader *reader) {
    add_memory(reader, footprint_packed(reader->release, pass_element(reader)));
    reader->key.elements++;
}

static void read_linked_list(struct reader *reader, const struct value_form *form) {
    (void)form;
    uint64_t count = input_number(&reader->input);
    for (uint64_t i = 0; i < count; i++)
        read_plain_node(reader);
    add_memory(reader, footprint_quicklist(reader->release, count));
}

static void read_quicklist(struct reader *reader, const struct value_form *form) {
    uint64_t nodes = input_number(&reader->input);
    uint64_t kind = NODE_PACKED;
    for (uint64_t i = 0; i < nodes; i++) {
        if (form->revision == NODES_SAY_WHICH)
            kind = input_number(&reader->input);
        if (kind == NODE_PACKED)
            read_packed(reader, form);
        else if (kind == NODE_PLAIN)
            read_plain_node(reader);
        else
            input_damaged(&reader->input, "no node of a list is of kind %" PRIu64, kind);
    }
    /* From version 11 on, a small list is a bare listpack that is saved as one node. */
    if (reader->version >= 11 && nodes == 1 && kind == NODE_PACKED &&
        reader->content.length <= 8192)
        reader->key.encoding = "listpack";
    else
        add_memory(reader, footprint_quicklist(reader->release, nodes));
}

static void add_table(struct reader *reader, enum value_type type, uint64_t count) {
    reader->key.elements = (int64_t)count;
    add_memory(reader, footprint_table(reader->release, type, count));
}

static void read_set(struct reader *reader, const struct value_form *form) {
    (void)form;
    uint64_t count = input_number(&reader->input);
    for (uint64_t i = 0; i < count; i++)
        add_memory(reader, footprint_member(reader->release, TYPE_SET, pass_element(reader)));
    add_table(reader, TYPE_SET, count);
}

static void pass_score(struct input *input, int revision) {
    enum { FIRST_SPECIAL_SCORE = 253 }; /* the infinities and NaN have no text */
    size_t len = revision == SCORES_AS_DOUBLES ? sizeof(double) : *input_take(input, 1);
    input_skip(input, len < FIRST_SPECIAL_SCORE ? len : 0);
}

static void read_sorted_set(struct reader *reader, const struct value_form *form) {
    uint64_t count = input_number(&reader->input);
    for (uint64_t i = 0; i < count; i++) {
        add_memory(reader, footprint_member(reader->release, TYPE_ZSET, pass_element(reader)));
        pass_score(&reader->input, form->revision);
    }
    add_table(reader, TYPE_ZSET, count);
}

static void read_field(struct reader *reader, int revision) {
    struct input *input = &reader->input;
    bool expires = revision != NO_EXPIRY && revision != EXPIRY_AFTER && input_number(input) != 0;
    uint64_t field = pass_element(reader);
    uint64_t value = pass_element(reader);
    if (revision == EXPIRY_AFTER)
        expires = little_endian(input_take(input, TIME_SIZE), TIME_SIZE) != UINT64_MAX;
    add_memory(reader, footprint_field(reader->release, field, value, expires));
}

static void read_hash(struct reader *reader, const struct value_form *form) {
    if (form->revision == EXPIRY_BEFORE_WITH_EARLIEST)
        input_skip(&reader->input, TIME_SIZE);
    uint64_t count = input_number(&reader->input);
    for (uint64_t i = 0; i < count; i++)
        read_field(reader, form->revision);
    add_table(reader, TYPE_HASH, count);
}

/* By the number that stands before a key. 6 was a module's value that only the module can pass. */
static const struct value_form forms[] = {
    [0] = {"string", "int", .read = read_string},
    [1] = {"list", "linkedlist", .read = read_linked_list},
    [2] = {"set", "hashtable", .read = read_set},
    [3] = {"zset", "skiplist", read_sorted_set, .revision = SCORES_AS_TEXT},
    [4] = {"hash", "hashtable", read_hash, .revision = NO_EXPIRY},
    [5] = {"zset", "skiplist", read_sorted_set, .revision = SCORES_AS_DOUBLES},
    [7] = {"module", "raw", .read = read_module},
    [9] = {"hash", "zipmap", read_packed, .packing = PACKED_ZIPMAP},
    [10] = {"list", "ziplist", read_packed, 0, PACKED_ZIPLIST, {1, 1}},
    [11] = {"set", "intset", read_packed, .packing = PACKED_INTSET},
    [12] = {"zset", "ziplist", read_packed, 0, PACKED_ZIPLIST, {2, 1}},
    [13] = {"hash", "ziplist", read_packed, 0, PACKED_ZIPLIST, {2, 2}},
    [14] = {"list", "quicklist", read_quicklist, ALL_NODES_PACKED, PACKED_ZIPLIST, {1, 1}},
    [15] = {"stream", "stream", read_stream, .revision = 1},
    [16] = {"hash", "listpack", read_packed, 0, PACKED_LISTPACK, {2, 2}},
    [17] = {"zset", "listpack", read_packed, 0, PACKED_LISTPACK, {2, 1}},
    [18] = {"list", "quicklist", read_quicklist, NODES_SAY_WHICH, PACKED_LISTPACK, {1, 1}},
    [19] = {"stream", "stream", read_stream, .revision = 2},
    [20] = {"set", "listpack", read_packed, 0, PACKED_LISTPACK, {1, 1}},
    [21] = {"stream", "stream", read_stream, .revision = 3},
    [22] = {"hash", "hashtable", read_hash, .revision = EXPIRY_BEFORE},
    [23] = {"hash", "listpackex", read_packed_expiring, EXPIRY_BEFORE, PACKED_LISTPACK, {3, 2}},
    [24] = {"hash", "hashtable", read_hash, .revision = EXPIRY_BEFORE_WITH_EARLIEST},
    [25] = {"hash",
            "listpackex",
            read_packed_expiring,
            EXPIRY_BEFORE_WITH_EARLIEST,
            PACKED_LISTPACK,
            {3, 2}},
    [26] = {"stream", "stream", read_stream, .revision = 4},
    [27] = {"stream", "stream", read_stream, .revision = 5},
    [28] = {"array", "sliced-array", .read = read_array},
};

const struct value_form *value_form_find(const struct reader *reader, uint8_t number) {
    static const struct value_form valkey_hash = {"hash", "hashtable", read_hash,
                                                  .revision = EXPIRY_AFTER};
    if (reader->valkey_numbers && number >= VALKEY_EXPIRING_HASH)
        return number == VALKEY_EXPIRING_HASH ? &valkey_hash : NULL;
    return number < COUNT_OF(forms) && forms[number].read ? &forms[number] : NULL;
}
