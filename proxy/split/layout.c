#include "keycap/layout.h"

#include "keycap/memory.h"

#include <pthread.h>
#include <stdlib.h>

enum { TAG_LEN = 3 };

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

struct generation generation_new(void) {
    /* A system call for each would cost more than a short command does. */
    static _Thread_local unsigned char noise[GENERATION_LEN * 64];
    static _Thread_local size_t left;
    struct generation generation;
    if (left == 0) {
        arc4random_buf(noise, sizeof noise);
        left = sizeof noise;
    }
    for (size_t i = 0; i < GENERATION_LEN; i++)
        generation.digits[i] = hexadecimal[noise[--left] % 16];
    return generation;
}

void piece_write_name(struct text *out, const struct piece *piece) {
    struct piece_tag tag = piece_tag(piece->key);
    size_t start = text_slice(out).bytes.len;
    text_append(out, piece->key);
    text_append(out, SPAN(PIECE_MARKER));
    text_append(out, span_of(tag.text));
    text_append(out, (struct span){piece->generation.digits, GENERATION_LEN});
    text_append(out, SPAN(":"));
    text_append(out, DIGITS(piece->id));
    if (tag.steer != NO_STEER) {
        int steer = crc16_extend(0, span_from(text_slice(out).bytes, start)) ^ tag.steer;
        text_append(out, (struct span){(char[]){(char)(steer >> 8), (char)steer}, 2});
    }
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

bool head_read(struct span key, const struct span *entry, struct head *head) {
    static const enum value_type types[] = {TYPE_OTHER, TYPE_STRING, TYPE_LIST,
                                            TYPE_SET,   TYPE_HASH,   TYPE_ZSET};
    struct span state = entry[5];
    if (!span_equals(entry[0], SPAN("keycap-split")) || !span_equals(entry[2], SPAN("key")) ||
        !span_equals(entry[3], key) || !span_equals(entry[4], SPAN("state")))
        return false;
    *head = (struct head){.type = TYPE_OTHER};
    if (span_equals(entry[1], SPAN("1")) && state.len > GENERATION_LEN + NUMBER_LEN &&
        (unsigned char)state.data[0] < COUNT_OF(types)) {
        head->type = types[(unsigned char)state.data[0]];
        memcpy(head->generation.digits, state.data + 1, GENERATION_LEN);
        head->size = number_read(state.data + 1 + GENERATION_LEN);
    }
    return true;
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
