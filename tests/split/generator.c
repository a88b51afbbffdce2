#include "split/generator.h"

#include "split/agreement.h"

#include <ctype.h>

enum { LONGEST_PIPELINE = 24, MOST_TEMPLATES = 256, ONE_INVALID_IN = 60, ONE_COLLISION_IN = 30 };

#define MARKS "+-!^"

static const char *const stems[] = {
    "k:", "k:{t}", "k:a{b", "k:a{}b", "k:a}b", "k:\xff\r\n\x01", "k:*?[ ", "k:}{", "k:{{",
};
static const char *const outside_stems[] = {"{t}a:", "K:", "o:a{b"};

/* On a cluster a number at the end steers each name to the slot of its group. */
static const char *key_name(const char *stem, char type, int number, int slot) {
    char name[64];
    int length = snprintf(name, sizeof name, "%s%c%d.", stem, type, number);
    for (int ending = 0; slot >= 0 && key_slot(name) != slot; ending++)
        snprintf(name + length, sizeof name - (size_t)length, "%x.", ending);
    return quoted(name, strlen(name));
}

static void name_keys(struct generator *generator, int group, int slot) {
    const struct workload *workload = &generator->workload;
    struct rng *rng = &generator->rng;
    for (const char *type = workload->subjects; *type; type++) {
        for (int i = 0; strchr(KEY_TYPES, *type) && i < workload->keys_of_a_type; i++) {
            const char *stem = NULL;
            do
                stem = workload->outside_keys && i == 1 ? RNG_PICK(rng, outside_stems)
                                                        : RNG_PICK(rng, stems);
            while (group > 0 && strstr(stem, "{t}"));
            REQUIRE(generator->key_count < MOST_KEYS, "too many keys");
            int number = generator->key_count++;
            generator->keys[number] =
                (struct random_key){key_name(stem, *type, number, slot), *type, group, 0};
        }
    }
}

static bool server_knows(struct server *server, const char *template) {
    template += strspn(template, MARKS);
    int length = (int)strcspn(template, " ");
    /* Redis 6.2.6 crashes when the first member that this stores is a long one. */
    if (strstr(template, "ZRANGESTORE") && server_program_version() < 700)
        return false;
    /* It also gives a pop with a count the wrong kind of empty reply. */
    if (strstr(template, "<LPOP|RPOP> @l ?") && server_program_version() < 700)
        return false;
    return *template == '<' || server_has_command(server, text("%.*s", length, template));
}

struct generator *generator_new(struct workload workload, uint64_t seed, struct server *server,
                                bool for_cluster) {
    struct generator *generator = scratch(sizeof *generator);
    *generator = (struct generator){.rng = {seed}, .workload = workload, .slot_groups = 1};
    name_keys(generator, 0, for_cluster ? key_slot("t") : -1);
    if (for_cluster)
        name_keys(generator, generator->slot_groups++, key_slot("b"));
    generator->templates = scratch(MOST_TEMPLATES * sizeof *generator->templates);
    for (const struct chapter *chapter = chapters; chapter->templates; chapter++)
        for (size_t i = 0; strchr(workload.subjects, chapter->subject) && i < chapter->count; i++)
            if (server_knows(server, chapter->templates[i]))
                generator->templates[generator->template_count++] = chapter->templates[i];
    return generator;
}

static void add_key(struct generator *generator, struct bytes *out, char type) {
    struct rng *rng = &generator->rng;
    bool collides = type != 'x' && generator->tide == SLACK && rng_one_in(rng, ONE_COLLISION_IN);
    bool any_type = type == '?' || type == '@' || collides;
    struct random_key *key = generator->latest_key;
    for (bool fits = type == '='; !fits;) {
        key = &generator->keys[rng_below(rng, generator->key_count)];
        fits = (any_type ? key->type != 'x' : key->type == type) &&
               (type == '@' || key->slot_group == generator->slot_group);
    }
    generator->latest_key = key;
    bytes_printf(out, "%s", key->name);
}

/* Among them are what Redis stores as integers, and what sorts otherwise in a locale. */
static void add_member(struct bytes *out, int number) {
    static const char *const odd[] = {
        "''",           "7",        "007",       "-1",    "M1", "\"m1\\x00\"",
        "\"m1\\x00a\"", "\xc3\xa9", "\"\\xff\"", "'m 1'",
    };
    if (number % 3 == 0 && number / 3 < (int)COUNT_OF(odd))
        bytes_printf(out, "%s", odd[number / 3]);
    else if (number % 17 == 0)
        bytes_printf(out, "m%070d", number);
    else
        bytes_printf(out, "m%d", number);
}

/* It compresses well, or hardly, or is all zero bits or all one bits. */
static void add_long_value(struct generator *generator, struct bytes *out) {
    static const char *const runs[] = {"abc", "\\x00", "\xff"};
    struct rng *rng = &generator->rng;
    int length = rng_between(rng, 1, generator->workload.longest_value);
    const char *run = rng_one_in(rng, 2) ? RNG_PICK(rng, runs) : NULL;
    bytes_add(out, "\"", 1);
    for (int i = 0; i < length; i++) {
        char byte = (char)rng_between(rng, ']', 255);
        if (run == runs[0])
            bytes_add(out, run + i % 3, 1);
        else
            bytes_add(out, run ? run : &byte, run ? strlen(run) : 1);
    }
    bytes_add(out, "\"", 1);
}

/* The next `|` of this level, or the bracket that closes it. */
static const char *part_end(const char *at) {
    for (int depth = 0; depth > 0 || !strchr("|>}", *at); at++)
        depth += (*at == '<' || *at == '{') - (*at == '>' || *at == '}');
    return at;
}

static void expand(struct generator *generator, struct bytes *out, const char *at);

static void fill_blank(struct generator *generator, struct bytes *out, char name) {
    const struct workload *workload = &generator->workload;
    const int most[] = {8, workload->members, workload->longest_value, 1000000};
    struct rng *rng = &generator->rng;
    if (isdigit((unsigned char)name)) {
        bytes_printf(out, "%d", rng_between(rng, 0, most[name - '0']));
    } else if (name == 'm') {
        add_member(out, rng_below(rng, workload->members));
    } else if (name == 'n') {
        add_member(out, generator->latest_key->turn++ % workload->members);
    } else if (name == 'V') {
        add_long_value(generator, out);
    } else {
        const struct blank *blank = blanks;
        for (; blank->name != name; blank++)
            REQUIRE(blank->name, "no such blank: ?%c", name);
        bool invalid =
            blank->invalid && generator->tide == SLACK && rng_one_in(rng, ONE_INVALID_IN);
        expand(generator, out, invalid ? blank->invalid : blank->valid);
    }
}

/* `at` is the opening bracket. Returns the closing one. */
static const char *expand_choice(struct generator *generator, struct bytes *out, const char *at) {
    const char *chosen = NULL;
    for (int seen = 1; *at != '>'; at = part_end(at + 1))
        if (rng_one_in(&generator->rng, seen++))
            chosen = at + 1;
    expand(generator, out, chosen);
    return at;
}

/* Goes to the end of the template, or of the part of it that `at` begins. */
static void expand(struct generator *generator, struct bytes *out, const char *at) {
    struct rng *rng = &generator->rng;
    for (; at && !strchr("|>}", *at); at++) {
        if (*at == '@') {
            add_key(generator, out, *++at);
        } else if (*at == '?') {
            fill_blank(generator, out, *++at);
        } else if (*at == '<') {
            at = expand_choice(generator, out, at);
        } else if (*at == '{') {
            bool is_batch = strstr(at, "?n") || rng_one_in(rng, 8);
            int times = rng_between(rng, 1, is_batch ? generator->workload.longest_batch : 3);
            while (times-- > 0)
                expand(generator, out, at + 1);
            at = part_end(at + 1);
        } else {
            bytes_add(out, at, 1);
        }
    }
}

static bool has_mark(const char *template, char mark) {
    return memchr(template, mark, strspn(template, MARKS)) != NULL;
}

/* Out of 12. Keys are kept well above a tiny budget most of the time. */
static int weight(const struct generator *generator, const char *template) {
    enum tide tide = generator->tide;
    if (has_mark(template, '+'))
        return tide == FALLING ? 0 : 12;
    if (has_mark(template, '-'))
        return tide == FALLING ? 12 : tide == SLACK;
    if (has_mark(template, '!'))
        return tide == SLACK;
    return tide == SLACK ? 2 : 1;
}

/* A word more or less, which must not make a key of another slot out of a timeout. */
static void spoil(struct generator *generator, struct bytes *out, size_t start) {
    char *command = out->data + start;
    while (out->data[out->length - 1] == ' ')
        out->data[--out->length] = '\0';
    char *last = strrchr(command, ' ');
    if (last && !strpbrk(last, "\"'") && rng_one_in(&generator->rng, 2))
        out->length = (size_t)(last - out->data);
    else if (toupper((unsigned char)*command) != 'B')
        expand(generator, out, " @?");
}

static void add_command(struct generator *generator, struct bytes *out, bool in_transaction) {
    struct rng *rng = &generator->rng;
    const char *template = NULL;
    do
        template = generator->templates[rng_below(rng, generator->template_count)];
    while (rng_below(rng, 12) >= weight(generator, template) ||
           (in_transaction && has_mark(template, '^')));
    size_t start = out->length;
    expand(generator, out, template + strspn(template, MARKS));
    if (rng_one_in(rng, 10))
        for (char *letter = out->data + start; isupper((unsigned char)*letter); letter++)
            *letter = (char)tolower((unsigned char)*letter);
    /* A plain server is no oracle for a malformed command on several slots. */
    if (generator->tide == SLACK && !has_mark(template, '^') && rng_one_in(rng, ONE_INVALID_IN))
        spoil(generator, out, start);
    bytes_add(out, "\n", 1);
}

/* A command between WATCH and MULTI aborts the transaction only if it changes a watched key. */
static void add_transaction(struct generator *generator, struct bytes *out) {
    struct rng *rng = &generator->rng;
    if (rng_one_in(rng, 2)) {
        expand(generator, out, "WATCH @? <|@?>\n");
        for (int left = rng_below(rng, 3); left > 0; left--)
            add_command(generator, out, true);
    }
    bytes_printf(out, "MULTI\n");
    for (int left = rng_below(rng, 7); left > 0; left--)
        add_command(generator, out, true);
    bytes_printf(out, rng_one_in(rng, 12) ? "DISCARD\n" : "EXEC\n");
}

const char *generate_pipeline(struct generator *generator) {
    struct rng *rng = &generator->rng;
    struct bytes out = {0};
    bytes_add(&out, "", 0);
    int left = rng_between(rng, 1, LONGEST_PIPELINE);
    do {
        generator->slot_group = rng_below(rng, generator->slot_groups);
        if (rng_one_in(rng, 12))
            add_transaction(generator, &out);
        else
            add_command(generator, &out, false);
    } while (--left > 0);
    defer(free, out.data);
    return out.data;
}
