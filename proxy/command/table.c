/* Joins the backend's COMMAND reply to the known commands, and finds a request's command. */
#include "keycap/memory.h"
#include "known.h"

#include <hiredis/hiredis.h>
#include <stdio.h>
#include <stdlib.h>

enum { BUCKETS = 8192, MOST_COMMANDS = BUCKETS / 2, LONGEST_NAME = 127, SHORT_NAME_BITS = 12 };

struct command_table {
    size_t count;
    uint64_t fingerprint;
    struct command *buckets[BUCKETS];
    /* Most names are a few letters, which compare as one number in any letter case. */
    struct short_name {
        uint64_t word;
        const struct command *command;
    } short_names[1 << SHORT_NAME_BITS];
};

const struct command command_unknown = {
    .name = "NULL", .arity = -1, .flags = COMMAND_MAY_WRITE, .handling = HANDLE_UNKNOWN};
const struct command command_misused = {.name = "NULL", .arity = -1, .handling = HANDLE_FORWARD};

static inline unsigned char lower(char byte) {
    unsigned char value = (unsigned char)byte;
    return (unsigned char)(value - 'A') < 26 ? value | 0x20 : value;
}

static inline size_t bucket_of(const struct command_table *table, struct span name) {
    size_t hash = 0;
    for (size_t i = 0; i < name.len; i++)
        hash = hash * 33 + ((unsigned char)name.data[i] | 0x20);
    for (;; hash++) {
        const struct command *command = table->buckets[hash % BUCKETS];
        if (!command)
            return hash % BUCKETS;
        if (command->name_len != name.len)
            continue;
        size_t same = 0;
        while (same < name.len && (unsigned char)command->name[same] == lower(name.data[same]))
            same++;
        if (same == name.len)
            return hash % BUCKETS;
    }
}

/* For a name of three to eight bytes. Its ends overlap in the middle. */
static inline uint64_t word_of(struct span name) {
    uint32_t head = 0;
    uint32_t tail = 0;
    if (name.len >= sizeof head) {
        memcpy(&head, name.data, sizeof head);
        memcpy(&tail, name.data + name.len - sizeof tail, sizeof tail);
    } else {
        uint16_t start = 0;
        memcpy(&start, name.data, sizeof start);
        head = start;
        tail = (unsigned char)name.data[2];
    }
    return ((uint64_t)head << 32 | tail) | UINT64_C(0x2020202020202020);
}

static inline size_t short_bucket_of(uint64_t word) {
    return word * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SHORT_NAME_BITS);
}

static inline bool is_short(size_t len) {
    return len >= 3 && len <= sizeof(uint64_t);
}

static inline const struct command *find_name(const struct command_table *table, struct span name) {
    if (is_short(name.len)) {
        uint64_t word = word_of(name);
        const struct short_name *known = &table->short_names[short_bucket_of(word)];
        if (known->word == word && known->command->name_len == name.len)
            return known->command;
    }
    return name.len <= LONGEST_NAME ? table->buckets[bucket_of(table, name)] : NULL;
}

static void index_short_name(struct command_table *table, const struct command *command) {
    struct span name = {command->name, command->name_len};
    if (is_short(name.len) && strspn(name.data, "abcdefghijklmnopqrstuvwxyz") == name.len)
        table->short_names[short_bucket_of(word_of(name))] =
            (struct short_name){word_of(name), command};
}

static const struct command *find_subcommand(const struct command_table *table,
                                             const struct command *parent, struct span word) {
    char name[LONGEST_NAME];
    size_t len = parent->name_len + 1U + word.len;
    if (len > sizeof name)
        return parent;
    memcpy(name, parent->name, parent->name_len);
    name[parent->name_len] = '|';
    memcpy(name + parent->name_len + 1, word.data, word.len);
    const struct command *found = table->buckets[bucket_of(table, (struct span){name, len})];
    return found ? found : parent;
}

const struct command *command_find(const struct command_table *table, size_t argc,
                                   const struct span *argv) {
    const struct command *command = find_name(table, argv[0]);
    if (!command || command->flags & COMMAND_SUBCOMMAND)
        return &command_unknown;
    if (command->flags & COMMAND_CONTAINER && argc > 1)
        command = find_subcommand(table, command, argv[1]);
    bool fits =
        command->arity > 0 ? argc == (size_t)command->arity : argc >= (size_t)-command->arity;
    return fits ? command : &command_misused;
}

/* Finds the entry for `name`, or adds a copy of `initial` under that name. */
static struct command *enter(struct command_table *table, const char *name,
                             const struct command *initial) {
    struct span key = span_of(name);
    struct command **bucket = &table->buckets[bucket_of(table, key)];
    if (*bucket)
        return *bucket;
    struct command *command = mem_zalloc(sizeof *command + key.len + 1);
    char *lowered = (char *)(command + 1);
    for (size_t i = 0; i < key.len; i++)
        lowered[i] = (char)lower(name[i]);
    *command = *initial;
    command->name = lowered;
    command->name_len = (uint16_t)key.len;
    if (strchr(name, '|'))
        command->flags |= COMMAND_SUBCOMMAND;
    table->count++;
    return *bucket = command;
}

static bool has_flag(const redisReply *flags, const char *name) {
    for (size_t i = 0; i < flags->elements; i++) {
        if (flags->element[i]->str && strcmp(flags->element[i]->str, name) == 0)
            return true;
    }
    return false;
}

static int16_t spec_number(const redisReply *part, const char *name) {
    const redisReply *value = reply_field(reply_field(part, "spec"), name);
    return (int16_t)(value ? value->integer : 0);
}

static bool read_key_spec(const redisReply *reply, struct key_spec *spec) {
    const redisReply *begin = reply_field(reply, "begin_search");
    const redisReply *find = reply_field(reply, "find_keys");
    const redisReply *keyword = reply_field(reply_field(begin, "spec"), "keyword");
    *spec = (struct key_spec){
        .index = spec_number(begin, keyword ? "startfrom" : "index"),
        .last = spec_number(find, "lastkey"),
        .step = spec_number(find, "keystep"),
        .share = spec_number(find, "limit"),
        .count_at = spec_number(find, "keynumidx"),
        .first = spec_number(find, "firstkey"),
        .counted = reply_field(reply_field(find, "spec"), "keynumidx"),
    };
    if (keyword && keyword->str)
        (void)snprintf(spec->keyword, sizeof spec->keyword, "%s", keyword->str);
    return spec->index != 0 && spec->step > 0;
}

enum { NAME, ARITY, FLAGS, FIRST_KEY, LAST_KEY, KEY_STEP, KEY_SPEC_LIST = 8, SUBCOMMANDS };

static void learn_keys(struct command *command, const redisReply *entry) {
    redisReply **field = entry->element;
    size_t count = 0;
    if (has_flag(field[FLAGS], "movablekeys") && entry->elements > KEY_SPEC_LIST) {
        for (size_t i = 0; i < field[KEY_SPEC_LIST]->elements && count < KEY_SPECS; i++) {
            struct key_spec spec;
            if (read_key_spec(field[KEY_SPEC_LIST]->element[i], &spec))
                command->keys[count++] = spec;
        }
    }
    long long first = field[FIRST_KEY]->integer;
    long long last = field[LAST_KEY]->integer;
    if (count == 0 && first > 0 && field[KEY_STEP]->integer > 0)
        command->keys[0] = (struct key_spec){.index = (int16_t)first,
                                             .last = (int16_t)(last < 0 ? last : last - first),
                                             .step = (int16_t)field[KEY_STEP]->integer};
}

static struct command *learn(struct command_table *table, const redisReply *entry,
                             const struct command *parent) {
    if (entry->elements <= KEY_STEP || !entry->element[NAME]->str ||
        entry->element[NAME]->len > LONGEST_NAME || table->count >= MOST_COMMANDS)
        return NULL;
    const redisReply *flags = entry->element[FLAGS];
    size_t count_before = table->count;
    struct command *command = enter(table, entry->element[NAME]->str, &(struct command){0});
    if (command->keys[0].step == 0 && command->handling != HANDLE_UNKNOWN)
        learn_keys(command, entry);
    bool has_keys = command->keys[0].step > 0;

    if (table->count > count_before) {
        /* A new command with no key may well change its connection. */
        command->handling = parent ? parent->handling : HANDLE_PINNING;
        if (has_keys)
            command->handling = has_flag(flags, "blocking") ? HANDLE_BLOCKING : HANDLE_FORWARD;
        if (!has_flag(flags, "readonly"))
            command->flags |=
                parent && !has_keys ? parent->flags & COMMAND_MAY_WRITE : COMMAND_MAY_WRITE;
    }
    command->arity = (int16_t)entry->element[ARITY]->integer;
    command->flags |=
        COMMAND_ON_BACKEND | (has_flag(flags, "write") ? COMMAND_MAY_WRITE : 0) |
        (has_flag(flags, "readonly") ? COMMAND_READS : 0) |
        (has_flag(flags, "no_multi") ? COMMAND_NO_MULTI : 0) |
        (has_flag(flags, "write") && has_flag(flags, "denyoom") ? COMMAND_DENYOOM : 0);
    return command;
}

static void learn_with_subcommands(struct command_table *table, const redisReply *entry) {
    struct command *command = learn(table, entry, NULL);
    if (!command)
        return;
    const redisReply *subcommands =
        entry->elements > SUBCOMMANDS ? entry->element[SUBCOMMANDS] : NULL;
    for (size_t i = 0; subcommands && i < subcommands->elements; i++) {
        command->flags |= COMMAND_CONTAINER;
        learn(table, subcommands->element[i], command);
    }
}

/* A command that the backend lacks is left alone, so that Redis refuses it in its own words. */
static struct command *to_describe(struct command_table *table, const char *name, int16_t arity,
                                   bool learned) {
    struct command *command = table->buckets[bucket_of(table, span_of(name))];
    if (learned && !(command && command->flags & COMMAND_ON_BACKEND))
        return NULL;
    command = enter(table, name, &(struct command){0});
    if (abs(command->arity) < abs(arity))
        command->arity = arity;
    if (command->keys[0].step == 0 && !(command->flags & COMMAND_CONTAINER))
        command->keys[0] = (struct key_spec){.index = strchr(name, '|') ? 2 : 1, .step = 1};
    return command;
}

static void describe(struct command_table *table, bool learned) {
    const struct effect *tables[] = {growing_effects, shrinking_effects};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct effect *effect = tables[i]; effect->name; effect++) {
            struct command *command = to_describe(table, effect->name, effect->arity, learned);
            if (command) {
                command->effect = effect;
                command->flags |= COMMAND_MAY_WRITE;
            }
        }
    }
    for (const struct reading *reading = readings; reading->name; reading++) {
        struct command *command = to_describe(table, reading->name, reading->arity, learned);
        if (command) {
            command->reading = reading;
            command->flags |= COMMAND_READS;
        }
    }
}

static void summarise(struct command *command) {
    const struct key_spec *keys = command->keys;
    const struct effect *effect = command->effect;
    if (effect ? effect->kind != CHANGE_NONE && effect->kind <= CHANGE_LAST_GROWING
               : command->flags & COMMAND_DENYOOM && keys->step > 0)
        command->flags |= COMMAND_GROWS;
    if (effect && effect->kind == CHANGE_SET)
        command->flags |= COMMAND_SETS_STRINGS;
    if (keys->index == 1 && keys->last == 0 && !keys->counted && !keys->keyword[0] &&
        keys[1].step == 0 && abs(command->arity) > 1)
        command->flags |= COMMAND_ONE_KEY;
}

struct command_table *command_table_new(const struct redisReply *commands) {
    struct command_table *table = mem_zalloc(sizeof *table);
    for (const struct command *known = known_commands; known->name; known++)
        enter(table, known->name, known);
    bool learned = commands && commands->elements > 0;
    for (size_t i = 0; learned && i < commands->elements; i++)
        learn_with_subcommands(table, commands->element[i]);
    describe(table, learned);
    for (size_t i = 0; i < BUCKETS; i++) {
        struct command *command = table->buckets[i];
        if (command) {
            summarise(command);
            index_short_name(table, command);
            table->fingerprint += key_slot(span_of(command->name)) * (command->flags + 1ULL);
        }
    }
    return table;
}

void command_table_free(struct command_table *table) {
    for (size_t i = 0; i < BUCKETS; i++)
        free(table->buckets[i]);
    free(table);
}

bool command_tables_agree(const struct command_table *a, const struct command_table *b) {
    return a->count == b->count && a->fingerprint == b->fingerprint;
}
