/* The file as a whole: its header, its records and its checksum. */
#include "keycap/memory.h"
#include "rdb/reader.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

enum {
    HEADER_SIZE = 9,
    FIRST_WITH_CHECKSUM = 5,
    NEWEST_OF_REDIS = 14,
    NEWEST_OF_VALKEY = 80,
    TYPE_EARLY_MODULE = 6,
};

enum opcode {
    OPCODE_METADATA_OR_IMPORT =
        243, /* Redis: what modules attach to a key. Valkey: a slot import */
    OPCODE_SLOT_INFO,
    OPCODE_FUNCTIONS,
    OPCODE_EARLY_FUNCTION,
    OPCODE_MODULE_DATA,
    OPCODE_IDLE_TIME,
    OPCODE_FREQUENCY,
    OPCODE_AUXILIARY,
    OPCODE_DATABASE_SIZE,
    OPCODE_EXPIRY_MS,
    OPCODE_EXPIRY_SECONDS,
    OPCODE_DATABASE,
    OPCODE_END,
};

static _Noreturn void refuse_other_file(struct input *input, struct span start) {
    const char *hint = "it does not begin with REDIS or VALKEY and a version";
    if (start.len == 0)
        hint = "it is empty";
    else if (span_starts(start, "\x1f\x8b"))
        hint = "it is compressed with gzip; use zcat FILE | keycap rdb -";
    else if (span_starts(start, "*"))
        hint = "it looks like an append-only file, which holds commands; use SAVE's file";
    input_fail(input, "not an RDB file", "%s", hint);
}

static void read_header(struct reader *reader) {
    struct input *input = &reader->input;
    struct span start = {(const char *)input->buffer, input_fill(input)};
    reader->valkey_numbers = span_starts(start, "VALKEY");
    if (!reader->valkey_numbers && !span_starts(start, "REDIS"))
        refuse_other_file(input, start);
    size_t magic = strlen(reader->valkey_numbers ? "VALKEY" : "REDIS");
    const uint8_t *header = input_peek(input, HEADER_SIZE);
    reader->version = 0;
    for (size_t i = magic; i < HEADER_SIZE; i++) {
        if (!isdigit(header[i]))
            refuse_other_file(input, start);
        reader->version = reader->version * 10 + (header[i] - '0');
    }
    input_take(input, magic);
    if (reader->version == 0)
        input_damaged(input, "there is no RDB version 0");
    if (reader->version > (reader->valkey_numbers ? NEWEST_OF_VALKEY : NEWEST_OF_REDIS))
        input_fail(input, "too new",
                   "the file has RDB version %d, and this keycap reads up to %d (Redis 8.8) and %d "
                   "(Valkey 9.1); upgrade keycap, or use keycap scan",
                   reader->version, NEWEST_OF_REDIS, NEWEST_OF_VALKEY);
    input_take(input, HEADER_SIZE - magic);
}

/* For a file that does not name its server. */
static const struct release *release_by_format(const struct reader *reader) {
    static const int first_release[] = {[10] = 700, 702, 704, 806, 808};
    return reader->valkey_numbers ? release_find(true, 900)
                                  : release_find(false, first_release[reader->version]);
}

static void read_auxiliary_field(struct reader *reader) {
    char name_text[16];
    char value[16] = "";
    struct span name = content_copy(&reader->content, name_text, sizeof name_text);
    content_copy(&reader->content, value, sizeof value - 1);
    bool valkey = span_equals(name, SPAN("valkey-ver"));
    /* Valkey 7.2 gives both. */
    if (!valkey && (!span_equals(name, SPAN("redis-ver")) || reader->release->valkey))
        return;
    char *dot = NULL;
    unsigned long major = strtoul(value, &dot, 10);
    if (*dot == '.' && major < 100)
        reader->release =
            release_find(valkey, (int)(major * 100 + strtoul(dot + 1, NULL, 10) % 100));
}

static void pass_key_metadata(struct reader *reader) {
    for (uint64_t classes = input_number(&reader->input); classes > 0; classes--) {
        input_skip(&reader->input, 4); /* the class's name and version */
        pass_module_fields(reader);
    }
}

static void pass_slot_import(struct reader *reader) {
    content_pass(&reader->content); /* the job's name */
    for (uint64_t ranges = input_number(&reader->input); ranges > 0; ranges--)
        input_skip_numbers(&reader->input, 2);
}

static void select_database(struct reader *reader) {
    uint64_t database = input_number(&reader->input);
    if (database > INT32_MAX)
        input_damaged(&reader->input, "no server has a database %" PRIu64, database);
    reader->key.database = (int64_t)database;
}

static void read_expiry(struct reader *reader, size_t len, int64_t unit_ms) {
    int64_t time = with_sign(little_endian(input_take(&reader->input, len), len), 8 * len);
    reader->key.expires_at = max_i64(1, time * unit_ms);
}

static _Noreturn void refuse_record(struct input *input, uint8_t number) {
    input->at--;
    if (number == TYPE_EARLY_MODULE || number == OPCODE_EARLY_FUNCTION)
        input_fail(input, "damaged or too old",
                   "only release candidates of Redis wrote records of type %u", number);
    input_fail(input, "damaged or too new", "this keycap knows no record of type %u", number);
}

/* A record that is not a key. */
static void read_other_record(struct reader *reader, uint8_t opcode) {
    struct input *input = &reader->input;
    switch (opcode) {
    case OPCODE_METADATA_OR_IMPORT:
        (reader->valkey_numbers ? pass_slot_import : pass_key_metadata)(reader);
        break;
    case OPCODE_SLOT_INFO:
        input_skip_numbers(input, 3);
        break;
    case OPCODE_FUNCTIONS:
        content_pass(&reader->content);
        break;
    case OPCODE_MODULE_DATA:
        input_number(input); /* the module's ID */
        pass_module_fields(reader);
        break;
    case OPCODE_IDLE_TIME:
        input_number(input);
        break;
    case OPCODE_FREQUENCY:
        input_skip(input, 1);
        break;
    case OPCODE_AUXILIARY:
        read_auxiliary_field(reader);
        break;
    case OPCODE_DATABASE_SIZE:
        input_skip_numbers(input, 2);
        break;
    case OPCODE_EXPIRY_MS:
        read_expiry(reader, 8, 1);
        break;
    case OPCODE_EXPIRY_SECONDS:
        read_expiry(reader, 4, 1000);
        break;
    case OPCODE_DATABASE:
        select_database(reader);
        break;
    default:
        refuse_record(input, opcode);
    }
}

static void read_key(struct reader *reader, const struct value_form *form) {
    struct rdb_key *key = &reader->key;
    key->name = content_copy(&reader->content, reader->name, sizeof reader->name);
    key->type = form->type;
    key->encoding = form->encoding;
    reader->facts = (struct key_facts){reader->content.length, key->expires_at != 0};
    add_memory(reader, footprint_key(reader->release, reader->facts));
    reader->input.key = &key->name;
    form->read(reader, form);
    reader->input.key = NULL;
}

static void read_checksum(struct input *input) {
    uint64_t computed = input_checksum(input);
    uint64_t stored = little_endian(input_peek(input, sizeof stored), sizeof stored);
    /* `rdbchecksum no` writes a zero. */
    if (stored != 0 && stored != computed)
        input_fail(input, "wrong checksum",
                   "the file says %016" PRIx64 " but its bytes give %016" PRIx64
                   ", so it is damaged somewhere before",
                   stored, computed);
    input_take(input, sizeof stored);
    input->outcome->checksummed = stored != 0;
}

static void read_file(struct reader *reader, rdb_visitor *visit, void *context) {
    struct input *input = &reader->input;
    read_header(reader);
    reader->release = release_by_format(reader);
    reader->key = (struct rdb_key){0};
    for (uint8_t number; (number = *input_take(input, 1)) != OPCODE_END;) {
        const struct value_form *form = value_form_find(reader, number);
        if (!form) {
            read_other_record(reader, number);
            continue;
        }
        read_key(reader, form);
        visit(context, &reader->key);
        reader->key = (struct rdb_key){.database = reader->key.database};
    }
    if (reader->version >= FIRST_WITH_CHECKSUM)
        read_checksum(input);
    input->outcome->length = input_offset(input);
    input->outcome->more_follows = input_fill(input) > 0;
}

static bool try_to_read(struct reader *reader, rdb_visitor *visit, void *context) {
    if (setjmp(reader->input.on_failure) != 0)
        return false;
    read_file(reader, visit, context);
    return true;
}

bool rdb_read(FILE *file, rdb_visitor *visit, void *context, struct rdb_outcome *outcome) {
    struct reader *reader = mem_resize(NULL, sizeof *reader);
    *outcome = (struct rdb_outcome){0};
    input_start(&reader->input, file, outcome);
    reader->content.input = &reader->input;
    bool whole = try_to_read(reader, visit, context);
    free(reader);
    return whole;
}
