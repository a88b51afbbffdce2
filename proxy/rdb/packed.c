#include "rdb/packed.h"

#include <inttypes.h>

enum { END_MARK = 0xff, TOO_MANY_TO_DECLARE = 0xffff, LONG_LENGTH_MARK = 0xfe };

static uint64_t take_number(struct content *content, size_t len) {
    return little_endian(content_take(content, len), len);
}

static struct item integer_item(int64_t integer) {
    return (struct item){decimal_length(integer), true, integer};
}

static struct item take_integer(struct content *content, size_t len) {
    return integer_item(with_sign(take_number(content, len), 8 * len));
}

static bool at_end(struct content *content) {
    return *content_peek(content, 1) == END_MARK;
}

static void close_at_end(struct content *content, const char *form) {
    if (!at_end(content) || content_left(content) != 1)
        input_damaged(content->input, "a %s does not end where its string does", form);
    content_close(content);
}

/* Listpacks and ziplists both begin with their size, and have their count after `gap` bytes. */
static struct listpack open_list(struct content *content, const char *form, size_t gap) {
    content_open(content);
    uint64_t size = take_number(content, 4);
    if (size != content->length)
        input_damaged(content->input, "a %s of %" PRIu64 " bytes claims to have %" PRIu64, form,
                      content->length, size);
    content_take(content, gap);
    return (struct listpack){content, take_number(content, 2), 0};
}

static void close_list(const struct listpack *list, const char *form) {
    if (list->declared != TOO_MANY_TO_DECLARE && list->declared != list->items)
        input_damaged(list->content->input, "a %s of %" PRIu64 " items claims to have %" PRIu64,
                      form, list->items, list->declared);
    close_at_end(list->content, form);
}

struct listpack listpack_open(struct content *content) {
    return open_list(content, "listpack", 0);
}

void listpack_close(struct listpack *listpack) {
    close_list(listpack, "listpack");
}

/* Takes all of an integer, or the header of a string. */
static inline struct item take_listpack_header(struct content *content) {
    static const uint8_t integer_sizes[] = {2, 3, 4, 8};
    uint8_t first = *content_take(content, 1);
    if (first < 0x80)
        return integer_item(first);
    if (first < 0xc0)
        return (struct item){.length = first & 0x3f};
    if (first < 0xe0)
        return integer_item(with_sign((uint64_t)first << 8 | take_number(content, 1), 13));
    if (first < 0xf0)
        return (struct item){.length = (uint64_t)(first & 0x0f) << 8 | take_number(content, 1)};
    if (first == 0xf0)
        return (struct item){.length = take_number(content, 4)};
    if (first > 0xf4)
        input_damaged(content->input, "no listpack item begins with the byte 0x%02x", first);
    return take_integer(content, integer_sizes[first - 0xf1]);
}

/* An item ends with its own size, seven bits to a byte. Servers differ on whether a size that just
 * fills its bytes, such as 16,383, gets a zero byte in front. */
static inline void take_back_length(struct content *content, uint64_t size) {
    uint64_t stated = *content_take(content, 1);
    for (int more = 0; stated < size && more < 4; more++)
        stated = stated << 7 | (*content_take(content, 1) & 0x7f);
    if (stated != size)
        input_damaged(content->input, "a listpack item of %" PRIu64 " bytes ends with another size",
                      size);
}

static void copy_item(struct content *content, struct item item, char *copy) {
    size_t len = item.length < CONTENT_PEEK_MAX ? item.length : CONTENT_PEEK_MAX;
    if (item.is_integer)
        snprintf(copy, CONTENT_PEEK_MAX, "%" PRId64, item.integer);
    else
        memcpy(copy, content_peek(content, len), len);
}

static struct item take_any_item(struct content *content, char *copy) {
    uint64_t left = content_left(content);
    struct item item = take_listpack_header(content);
    if (copy)
        copy_item(content, item, copy);
    if (!item.is_integer)
        content_skip(content, item.length);
    take_back_length(content, left - content_left(content));
    return item;
}

/* Most items are a small integer or a short string, and lie whole in the window. */
static inline struct item take_listpack_item(struct content *content, char *copy) {
    const uint8_t *at = content_peek(content, 2);
    size_t size = at[0] < 0x80 ? 1 : at[0] - 0x80U + 1;
    if (copy || at[0] >= 0xc0 || size >= (size_t)(content->end - at) || at[size] != size)
        return take_any_item(content, copy);
    content->at += size + 1;
    return at[0] < 0x80 ? integer_item(at[0]) : (struct item){.length = size - 1};
}

struct item listpack_next(struct listpack *listpack, char *copy) {
    listpack->items++;
    return take_listpack_item(listpack->content, copy);
}

/* One byte, or a mark and four. */
static uint64_t take_zip_length(struct content *content) {
    uint64_t length = take_number(content, 1);
    return length == LONG_LENGTH_MARK ? take_number(content, 4) : length;
}

static struct item take_ziplist_integer(struct content *content, uint8_t first) {
    static const uint8_t sizes[] = {2, 4, 8, 3};
    if ((first & 0x0f) == 0)
        return take_integer(content, sizes[first >> 4 & 3]);
    if (first == 0xfe)
        return take_integer(content, 1);
    if (first < 0xf1 || first == END_MARK)
        input_damaged(content->input, "no ziplist item begins with the byte 0x%02x", first);
    return integer_item(first - 0xf1);
}

static struct item take_ziplist_item(struct content *content) {
    take_zip_length(content); /* of the previous item */
    uint8_t first = *content_take(content, 1);
    if (first >= 0xc0)
        return take_ziplist_integer(content, first);
    uint64_t length = first & 0x3f;
    if (first >= 0x80)
        length = big_endian(content_take(content, 4), 4);
    else if (first >= 0x40)
        length = length << 8 | take_number(content, 1);
    content_skip(content, length);
    return (struct item){.length = length};
}

static void read_list(struct content *content, bool ziplist, struct element_shape shape,
                      struct rdb_key *key) {
    struct listpack list = ziplist ? open_list(content, "ziplist", 4) : listpack_open(content);
    for (; !at_end(content); key->elements++, list.items += shape.width) {
        for (unsigned i = 0; i < shape.width; i++) {
            if (at_end(content))
                input_damaged(content->input, "a packed value ends in the middle of an element");
            struct item item =
                ziplist ? take_ziplist_item(content) : take_listpack_item(content, NULL);
            if (i < shape.measured)
                note_element(key, item.length);
        }
    }
    close_list(&list, ziplist ? "ziplist" : "listpack");
}

static void read_zipmap(struct content *content, struct rdb_key *key) {
    content_open(content);
    content_take(content, 1); /* a count, which may be out of date */
    for (; !at_end(content); key->elements++) {
        uint64_t field = take_zip_length(content);
        content_skip(content, field);
        uint64_t value = take_zip_length(content);
        uint64_t spare = take_number(content, 1);
        content_skip(content, value + spare);
        note_element(key, field);
        note_element(key, value);
    }
    close_at_end(content, "zipmap");
}

static void read_intset(struct content *content, struct rdb_key *key) {
    content_open(content);
    uint64_t width = take_number(content, 4);
    uint64_t count = take_number(content, 4);
    if ((width != 2 && width != 4 && width != 8) || width * count != content_left(content))
        input_damaged(content->input, "an intset's header does not fit its %" PRIu64 " bytes",
                      content->length);
    /* They are in order, so the longest is at one end. */
    if (count > 0)
        note_element(key, take_integer(content, width).length);
    if (count > 1) {
        content_skip(content, width * (count - 2));
        note_element(key, take_integer(content, width).length);
    }
    key->elements += (int64_t)count;
    content_close(content);
}

void packed_read(struct content *content, enum packing packing, struct element_shape shape,
                 struct rdb_key *key) {
    if (packing == PACKED_INTSET)
        read_intset(content, key);
    else if (packing == PACKED_ZIPMAP)
        read_zipmap(content, key);
    else
        read_list(content, packing == PACKED_ZIPLIST, shape, key);
}
