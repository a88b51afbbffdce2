#include "keycap/layout.h"

#include "keycap/memory.h"

#include <endian.h>
#include <pthread.h>
#include <stdlib.h>

enum { TAG_LEN = 3 };

_Static_assert(TYPE_STRING == TYPE_NONE + 1 && TYPE_LIST == TYPE_NONE + 2 &&
                   TYPE_SET == TYPE_NONE + 3 && TYPE_HASH == TYPE_NONE + 4 &&
                   TYPE_ZSET == TYPE_NONE + 5,
               "a head stores these");

static const char hexadecimal[] = "0123456789abcdef";

/* For each slot, the first tag whose CRC16 leads there. */
static char tags[SLOTS][TAG_LEN];

static void find_tags(void) {
    static const char letters[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    const size_t base = sizeof letters - 1;
    for (size_t i = base * base * base; i-- > 0;) {
        char tag[] = {letters[i / base / base], letters[i / base % base], letters[i % base]};
        memcpy(tags[crc16_extend(0, (struct span){tag, TAG_LEN}) % SLOTS], tag, TAG_LEN);
    }
}

struct piece_tag piece_tag(struct span key) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *open = memchr(key.data, '{', key.len);
    struct span inside = span_from(key, open ? (size_t)(open + 1 - key.data) : key.len);
    const char *close = memchr(inside.data, '}', inside.len);
    if (close)
        return (struct piece_tag){"",
                                  close == inside.data ? crc16_rewind(key_slot(key)) : NO_STEER};

    /* CRC16 is linear, so what an unclosed brace adds to the tag can be cancelled. */
    uint16_t added = 0;
    if (open)
        added = crc16_extend(crc16_extend(0, inside), SPAN(PIECE_MARKER "{\0\0\0"));
    pthread_once(&once, find_tags);
    const char *tag = tags[(key_slot(key) ^ added) % SLOTS];
    return (struct piece_tag){{'{', tag[0], tag[1], tag[2], '}'}, NO_STEER};
}

uint64_t noise(void) {
    static _Thread_local uint64_t words[128];
    static _Thread_local size_t left;
    if (left == 0) {
        arc4random_buf(words, sizeof words);
        left = COUNT_OF(words);
    }
    return words[--left];
}

struct generation generation_new(void) {
    struct generation generation;
    uint64_t bits = noise();
    for (size_t i = 0; i < GENERATION_LEN; i++, bits >>= 4)
        generation.digits[i] = hexadecimal[bits % 16];
    return generation;
}

static void write_name(struct text *out, const struct piece *piece, bool as_bulk) {
    struct piece_tag tag = piece_tag(piece->key);
    struct digits digits;
    struct span parts[] = {piece->key,        SPAN(PIECE_MARKER),
                           span_of(tag.text), {piece->generation.digits, GENERATION_LEN},
                           SPAN(":"),         digits_span(&digits, piece->id)};
    size_t len = tag.steer == NO_STEER ? 0 : 2;
    uint16_t crc = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        len += parts[i].len;
    if (as_bulk)
        write_header(out, '$', (int64_t)len);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        text_append(out, parts[i]);
        crc = tag.steer == NO_STEER ? 0 : crc16_extend(crc, parts[i]);
    }
    if (tag.steer != NO_STEER)
        text_append(out, (struct span){
                             (char[]){(char)((crc ^ tag.steer) >> 8), (char)(crc ^ tag.steer)}, 2});
    if (as_bulk)
        text_append(out, SPAN("\r\n"));
}

void piece_write_argument(struct text *out, const struct piece *piece) {
    write_name(out, piece, true);
}

void piece_write_name(struct text *out, const struct piece *piece) {
    write_name(out, piece, false);
}

bool piece_read_name(struct span name, struct piece *piece) {
    const char *marker = NULL;
    for (const char *at = name.data;
         (at = memmem(at, name.len - (size_t)(at - name.data), PIECE_MARKER, strlen(PIECE_MARKER)));
         at++)
        marker = at;
    if (!marker)
        return false;
    piece->key = (struct span){name.data, (size_t)(marker - name.data)};
    struct piece_tag tag = piece_tag(piece->key);
    size_t label = piece->key.len + strlen(PIECE_MARKER) + strlen(tag.text);
    size_t id = label + GENERATION_LEN + 1;
    size_t end = name.len - (tag.steer == NO_STEER ? 0 : 2);
    if (id >= end || !span_to_integer((struct span){name.data + id, end - id}, &piece->id))
        return false;
    memcpy(piece->generation.digits, name.data + label, GENERATION_LEN);
    for (size_t i = 0; i < GENERATION_LEN; i++) {
        if (!memchr(hexadecimal, piece->generation.digits[i], sizeof hexadecimal - 1))
            return false;
    }
    struct text proper = {0};
    piece_write_name(&proper, piece);
    bool is_proper = piece->id >= 0 && span_equals(text_slice(&proper).bytes, name);
    text_release(&proper);
    return is_proper;
}

bool name_is_bookkeeping(struct span name) {
    struct piece piece;
    return span_equals(name, SPAN(PREFIX_RECORD)) || piece_read_name(name, &piece);
}

int64_t number_read(const char *bytes) {
    int64_t number = 0;
    for (size_t i = 0; i < NUMBER_LEN; i++)
        number = number << 8 | (unsigned char)bytes[i];
    return number;
}

void number_write(struct text *out, int64_t number) {
    char bytes[NUMBER_LEN];
    for (size_t i = NUMBER_LEN; i-- > 0; number >>= 8)
        bytes[i] = (char)number;
    text_append(out, (struct span){bytes, NUMBER_LEN});
}

struct row row_read(const char *bytes) {
    const char *count = bytes + ROW_LEN - 2 * (size_t)NUMBER_LEN;
    struct row row = {number_read(bytes), 0, number_read(count), number_read(count + NUMBER_LEN)};
    uint64_t bits = 0;
    memcpy(&bits, bytes + NUMBER_LEN, sizeof bits);
    bits = be64toh(bits);
    memcpy(&row.bound, &bits, sizeof bits);
    return row;
}

/* The numbers of a head's state, in their order. */
enum { SIZE, STAMP, SHAPE, LAST_ID, ELEMENTS, BYTES, HORIZON, SOURCE, CURSOR, NUMBERS };

/* Takes a table's depth and root off the state. False if it is cut short. */
static bool take_table(struct span *state, int *depth, struct span *root) {
    const unsigned char *bytes = (const unsigned char *)state->data;
    if (state->len < 3 || state->len - 3 < (size_t)(bytes[1] << 8 | bytes[2]))
        return false;
    *depth = bytes[0];
    *root = (struct span){state->data + 3, (size_t)(bytes[1] << 8 | bytes[2])};
    *state = span_from(*state, 3 + root->len);
    return true;
}

static void read_state(struct span state, struct head *head) {
    const size_t merging_at = 1 + GENERATION_LEN + (size_t)NUMBERS * NUMBER_LEN;
    int64_t numbers[NUMBERS];
    struct span other = {0};
    int depth = 0;
    if (state.len <= merging_at || state.data[0] < 1 || state.data[0] > TYPE_ZSET - TYPE_NONE)
        return;
    for (size_t i = 0; i < NUMBERS; i++)
        numbers[i] = number_read(state.data + 1 + GENERATION_LEN + i * NUMBER_LEN);
    *head = (struct head){.type = (enum value_type)(TYPE_NONE + state.data[0]),
                          .size = numbers[SIZE],
                          .shape = numbers[SHAPE],
                          .piece_elements = numbers[ELEMENTS],
                          .piece_bytes = numbers[BYTES]};
    memcpy(head->generation.digits, state.data + 1, GENERATION_LEN);
    struct span tables = span_from(state, merging_at + 1);
    head->is_settled = take_table(&tables, &head->depth, &head->root) &&
                       take_table(&tables, &depth, &other) && take_table(&tables, &depth, &other) &&
                       other.len == 0 && !numbers[SOURCE] && !(state.data[merging_at] & 1);
}

bool head_read(struct span key, const struct span *entry, struct head *head) {
    if (!span_equals(entry[0], SPAN("keycap-split")) || !span_equals(entry[2], SPAN("key")) ||
        !span_equals(entry[3], key) || !span_equals(entry[4], SPAN("state")))
        return false;
    *head = (struct head){.type = TYPE_OTHER};
    if (span_equals(entry[1], SPAN("1")))
        read_state(entry[5], head);
    return true;
}

bool heads_agree(const struct head *a, const struct head *b) {
    return a->shape == b->shape && memcmp(&a->generation, &b->generation, GENERATION_LEN) == 0;
}

bool head_read_reply(struct span key, struct span reply, struct head *head) {
    struct span entry[2 * HEAD_FIELDS];
    struct span items;
    if (reply_open(reply, &items) != 1 || reply_open(reply_take(&items), &items) != 2 ||
        reply_open(reply_last(items), &items) != (int64_t)COUNT_OF(entry))
        return false;
    for (size_t i = 0; i < COUNT_OF(entry); i++)
        entry[i] = reply_text(reply_take(&items));
    return head_read(key, entry, head);
}
