/* Streams. Revision 2 added counters, 3 a consumer's time of activity, 4 the records of idempotent
 * producers, and 5 the entries that a group has released. */
#include "rdb/reader.h"

#include <inttypes.h>
#include <stdlib.h>

enum { ENTRY_DELETED = 1, ENTRY_HAS_SAME_FIELDS = 2, TIME_SIZE = 8, HEAD_ITEMS = 2 * HEAD_FIELDS };

/* One listpack. It begins with the field names that its entries may leave out. */
struct node {
    struct reader *reader;
    struct listpack listpack;
    bool may_hold_head;
    uint64_t fields;
    uint64_t longest_field;
    struct span entry[HEAD_ITEMS];
};

static uint64_t next_number(struct node *node) {
    struct item item = listpack_next(&node->listpack, NULL);
    if (!item.is_integer)
        input_damaged(&node->reader->input, "a stream has text where a number belongs");
    return (uint64_t)item.integer;
}

/* `place` counts an entry's names and values together. Those that a head has are kept. */
static uint64_t next_text(struct node *node, uint64_t place, bool wanted) {
    char *copy = wanted && node->may_hold_head && place < HEAD_ITEMS
                     ? node->reader->head_entry[place]
                     : NULL;
    uint64_t length = listpack_next(&node->listpack, copy).length;
    if (copy)
        node->entry[place] = (struct span){copy, length <= CONTENT_PEEK_MAX ? length : 0};
    return length;
}

static void read_entry(struct node *node) {
    struct reader *reader = node->reader;
    uint64_t flags = next_number(node);
    bool live = !(flags & ENTRY_DELETED);
    bool named = !(flags & ENTRY_HAS_SAME_FIELDS);
    bool same_time = next_number(node) == 0;
    next_number(node); /* the rest of its ID */
    uint64_t fields = named ? next_number(node) : node->fields;
    uint64_t longest = named ? 0 : node->longest_field;
    for (uint64_t i = 0; i < fields; i++) {
        for (uint64_t place = 2 * i + !named; place < 2 * i + 2; place++) {
            uint64_t length = next_text(node, place, live);
            longest = length > longest ? length : longest;
        }
    }
    next_number(node); /* for walking backwards */
    if (!live)
        return;
    note_element(&reader->key, longest);
    if (node->may_hold_head && same_time && fields == HEAD_FIELDS &&
        head_read(reader->key.name, node->entry, &reader->head))
        reader->key.head = &reader->head;
    node->may_hold_head = false;
}

static void read_node(struct reader *reader, struct id_tree *tree) {
    uint8_t id[STREAM_ID_SIZE];
    content_copy(&reader->content, (char *)id, sizeof id);
    if (reader->content.length != sizeof id)
        input_damaged(&reader->input, "a stream's ID is not %zu bytes long", sizeof id);
    id_tree_add(tree, id);

    struct node node = {.reader = reader, .listpack = listpack_open(&reader->content)};
    node.may_hold_head = tree->ids == 1 && big_endian(id, 8) == strtoull(HEAD_EPOCH, NULL, 10);
    uint64_t entries = next_number(&node);
    entries += next_number(&node); /* those that were deleted */
    node.fields = next_number(&node);
    for (uint64_t i = 0; i < node.fields; i++) {
        uint64_t length = next_text(&node, 2 * i, true);
        node.longest_field = length > node.longest_field ? length : node.longest_field;
    }
    next_number(&node); /* a zero */
    while (entries-- > 0)
        read_entry(&node);
    listpack_close(&node.listpack);
    add_memory(reader, footprint_packed(reader->release, reader->content.length));
}

static struct id_tree read_ids(struct input *input, bool with_deliveries) {
    struct id_tree tree = {0};
    for (uint64_t count = input_number(input); count > 0; count--) {
        id_tree_add(&tree, input_take(input, STREAM_ID_SIZE));
        if (with_deliveries) {
            input_skip(input, TIME_SIZE);
            input_number(input);
        }
    }
    return tree;
}

static void read_group(struct reader *reader, int revision) {
    struct input *input = &reader->input;
    content_pass(&reader->content);
    input_skip_numbers(input, revision >= 2 ? 3 : 2); /* the last ID, and the entries read */
    struct id_tree pending = read_ids(input, true);
    add_memory(reader, footprint_group(reader->release, &pending));
    for (uint64_t consumers = input_number(input); consumers > 0; consumers--) {
        uint64_t name_length = content_pass(&reader->content);
        input_skip(input, revision >= 3 ? 2 * TIME_SIZE : TIME_SIZE);
        pending = read_ids(input, false);
        add_memory(reader, footprint_consumer(reader->release, name_length, &pending));
    }
    if (revision >= 5)
        read_ids(input, false);
}

static void read_producers(struct reader *reader) {
    struct input *input = &reader->input;
    input_skip_numbers(input, 2); /* how long, and how many, records are kept */
    for (uint64_t producers = input_number(input); producers > 0; producers--) {
        add_memory(reader, 32 + content_pass(&reader->content));
        for (uint64_t records = input_number(input); records > 0; records--) {
            uint64_t length = content_pass(&reader->content);
            add_memory(reader, footprint_allocation(reader->release, 32 + length));
            input_skip_numbers(input, 2);
        }
    }
    input_skip_numbers(input, 2); /* additions, and repeats */
}

void read_stream(struct reader *reader, const struct value_form *form) {
    struct input *input = &reader->input;
    struct id_tree tree = {0};
    for (uint64_t nodes = input_number(input); nodes > 0; nodes--)
        read_node(reader, &tree);
    add_memory(reader, footprint_stream(reader->release, &tree, reader->content.length));

    uint64_t length = input_number(input);
    if (length > input_offset(input) * LZF_LONGEST_RUN)
        input_damaged(input, "a stream this small cannot have %" PRIu64 " entries", length);
    reader->key.elements = (int64_t)length;
    /* The last ID; then the first, the highest deleted, and the entries ever added. */
    input_skip_numbers(input, form->revision >= 2 ? 7 : 2);
    for (uint64_t groups = input_number(input); groups > 0; groups--)
        read_group(reader, form->revision);
    if (form->revision >= 4)
        read_producers(reader);
}
