#include "split/agreement.h"

#include <ctype.h>
#include <strings.h>

enum likeness { SAME_BYTES, ANY_ORDER, RANDOM_PICK, RANDOM_POP, SCAN_PAGE, SECONDS, MILLIS, SHAPE };

/* Far below the distance between any two TTLs that a test sets. */
enum { CLOCK_TOLERANCE_SECONDS = 60 };

#define EVERYTHING "100000000"

static const struct {
    const char *name;
    enum likeness likeness;
} inexact_commands[] = {
    {"SMEMBERS", ANY_ORDER},
    {"SUNION", ANY_ORDER},
    {"SINTER", ANY_ORDER},
    {"SDIFF", ANY_ORDER},
    {"HGETALL", ANY_ORDER},
    {"HKEYS", ANY_ORDER},
    {"HVALS", ANY_ORDER},
    {"KEYS", ANY_ORDER},
    {"SRANDMEMBER", RANDOM_PICK},
    {"HRANDFIELD", RANDOM_PICK},
    {"ZRANDMEMBER", RANDOM_PICK},
    {"RANDOMKEY", RANDOM_PICK},
    {"SPOP", RANDOM_POP},
    {"SCAN", SCAN_PAGE},
    {"SSCAN", SCAN_PAGE},
    {"HSCAN", SCAN_PAGE},
    {"ZSCAN", SCAN_PAGE},
    {"TTL", SECONDS},
    {"EXPIRETIME", SECONDS},
    {"PTTL", MILLIS},
    {"PEXPIRETIME", MILLIS},
    {"MEMORY", SHAPE},
    {"OBJECT", SHAPE},
};

bool command_is(const struct reply *command, const char *name) {
    return !strcasecmp(command->items[0].text, name);
}

static bool ends_with(const struct reply *command, const char *option) {
    return !strcasecmp(command->items[command->count - 1].text, option);
}

static enum likeness likeness_of(const struct reply *command) {
    if (command->count == 1 && !command_is(command, "RANDOMKEY"))
        return SAME_BYTES;
    for (size_t i = 0; i < COUNT_OF(inexact_commands); i++)
        if (command_is(command, inexact_commands[i].name))
            return inexact_commands[i].likeness;
    return SAME_BYTES;
}

const char *quoted(const char *word, size_t length) {
    char *result = scratch(4 * length + 3);
    char *end = result;
    *end++ = '"';
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)word[i];
        if (isprint(byte) && byte != '"' && byte != '\\')
            *end++ = (char)byte;
        else
            end += snprintf(end, sizeof "\\xff", "\\x%02x", byte);
    }
    *end = '"';
    return result;
}

/* Queues `before`, the words and `after`. */
static void queue_around(struct conn *conn, const char *before, const struct reply *words,
                         size_t count, const char *after) {
    struct bytes line = {0};
    bytes_printf(&line, "%s", before);
    for (size_t i = 0; i < count; i++)
        bytes_printf(&line, " %s", quoted(words[i].text, words[i].length));
    queue(conn, "%s %s", line.data, after);
    bytes_free(&line);
}

static const char *pairing_option(const struct reply *command) {
    if (ends_with(command, "WITHVALUES") || ends_with(command, "WITHSCORES"))
        return command->items[command->count - 1].text;
    return "";
}

/* A copy shows the form and the length of the reply, and the key loses what keycap's lost. */
static struct inquiry inquire_pop(struct conn *oracle, const struct reply *command,
                                  const struct reply *got) {
    const char *key = quoted(command->items[1].text, command->items[1].length);
    queue(oracle, "SMEMBERS %s", key);
    queue(oracle, "COPY %s popped", key);
    queue_around(oracle, "SPOP popped", command->items + 2, command->count - 2, "");
    queue(oracle, "DEL popped");
    bool one = got && got->type == '$' && !got->nil;
    if (!one && !(got && got->count))
        return (struct inquiry){4, 2};
    queue_around(oracle, text("SREM %s", key), one ? got : got->items, one ? 1 : got->count, "");
    return (struct inquiry){5, 2};
}

struct inquiry inquire(struct conn *oracle, const struct reply *command, const struct reply *got) {
    enum likeness likeness = likeness_of(command);
    if (likeness == RANDOM_POP)
        return inquire_pop(oracle, command, got);
    if (command_is(command, "RANDOMKEY"))
        queue(oracle, "KEYS *");
    else if (likeness == RANDOM_PICK)
        queue_around(oracle, "", command->items, 2,
                     text(EVERYTHING " %s", pairing_option(command)));
    else if (likeness == SCAN_PAGE)
        queue_around(oracle, "", command->items, command->count, "COUNT " EVERYTHING);
    bytes_add(&oracle->output, command->raw, command->raw_length);
    bool with_choices = likeness == RANDOM_PICK || likeness == SCAN_PAGE;
    return (struct inquiry){1 + with_choices, with_choices};
}

/* An item of a reply, or two that belong together, as bytes on the wire. */
struct element {
    const char *raw;
    size_t length;
    double score;
};

struct elements {
    struct element *all;
    size_t count;
};

/* The text of a score in ZSCAN depends on the key's encoding, so there its value is compared. */
enum grouping { SINGLES, PAIRS, SCORED };

static int element_order(const void *left, const void *right) {
    const struct element *one = left;
    const struct element *other = right;
    if (one->length != other->length)
        return one->length < other->length ? -1 : 1;
    int order = memcmp(one->raw, other->raw, one->length);
    return order ? order : (one->score > other->score) - (one->score < other->score);
}

/* A bulk string counts as a list of one. */
static struct elements sorted_elements(const struct reply *reply, enum grouping grouping) {
    const struct reply *items = reply->type == '$' ? reply : reply->items;
    size_t count = reply->type == '$' ? !reply->nil : reply->count;
    size_t step = grouping == SINGLES ? 1 : 2;
    struct elements elements = {calloc(count + 1, sizeof *elements.all), 0};
    REQUIRE(elements.all, "out of memory");
    for (size_t i = 0; i + step <= count; i += step)
        elements.all[elements.count++] = (struct element){
            items[i].raw, items[i].raw_length + (grouping == PAIRS ? items[i + 1].raw_length : 0),
            grouping == SCORED ? strtod(items[i + 1].text, NULL) : 0};
    qsort(elements.all, elements.count, sizeof *elements.all, element_order);
    return elements;
}

struct overlap {
    size_t foreign;  /* Not among the choices. */
    size_t repeated; /* The same as an earlier one. */
    size_t missed;   /* Choices that were not given, or not as often. */
};

static struct overlap overlap_of(const struct reply *got, const struct reply *choices,
                                 enum grouping grouping) {
    struct elements given = sorted_elements(got, grouping);
    struct elements known = sorted_elements(choices, grouping);
    struct overlap overlap = {.missed = known.count};
    size_t next = 0;
    for (size_t i = 0; i < given.count; i++) {
        const struct element *element = &given.all[i];
        while (next < known.count && element_order(&known.all[next], element) < 0)
            next++;
        if (next < known.count && !element_order(&known.all[next], element)) {
            next++;
            overlap.missed--;
        } else if (i > 0 && !element_order(element - 1, element)) {
            overlap.repeated++;
        } else {
            overlap.foreign++;
        }
    }
    free(given.all);
    free(known.all);
    return overlap;
}

static const char *pick_disagreement(const struct reply *command, const struct reply *got,
                                     const struct reply *choices) {
    /* RESP3 nests each pair. */
    bool flat_pairs = *pairing_option(command) && got->count && !got->items[0].count;
    struct overlap overlap = overlap_of(got, choices, flat_pairs ? PAIRS : SINGLES);
    if (overlap.foreign)
        return "it picks what the key does not hold";
    bool may_repeat = command->count > 2 && command->items[2].integer < 0;
    return overlap.repeated && !may_repeat ? "it picks an element twice" : NULL;
}

static enum grouping scan_grouping(const struct reply *command) {
    if (command_is(command, "HSCAN") && !ends_with(command, "NOVALUES"))
        return PAIRS;
    return command_is(command, "ZSCAN") && !ends_with(command, "NOSCORES") ? SCORED : SINGLES;
}

/* Only for a scan's first page. */
static const char *page_disagreement(const struct reply *command, const struct reply *got,
                                     const struct reply *whole) {
    const struct reply *cursor = &got->items[0];
    const struct reply *page = &got->items[1];
    enum grouping grouping = scan_grouping(command);
    if (cursor->type != '$' || !isdigit((unsigned char)cursor->text[0]) || page->type != '*' ||
        (grouping != SINGLES && page->count % 2))
        return "it is not a cursor and a page";
    if (cursor->integer >= 1LL << 53U)
        return "a double cannot hold the cursor";
    struct overlap overlap = overlap_of(page, &whole->items[1], grouping);
    if (overlap.foreign)
        return "the page holds what a whole scan does not";
    return overlap.missed && !cursor->integer ? "the scan ends without every element" : NULL;
}

static bool same_time(long long got, long long wanted, long long per_second) {
    if (wanted < 0 || wanted >= FIXED_EXPIRY * per_second)
        return got == wanted;
    return got > 0 && llabs(got - wanted) <= CLOCK_TOLERANCE_SECONDS * per_second;
}

const char *disagreement(const struct reply *command, const struct reply *got,
                         const struct reply *answer, const struct reply *choices) {
    enum likeness likeness = likeness_of(command);
    if (likeness == SAME_BYTES || answer->type == '-' || answer->nil)
        return same_bytes(got, answer) ? NULL : "the bytes differ";
    if (got->type != answer->type || got->nil || got->count != answer->count)
        return "the type or the length differs";
    switch (likeness) {
    case ANY_ORDER:
        return overlap_of(got, answer, command_is(command, "HGETALL") ? PAIRS : SINGLES).missed
                   ? "the elements differ"
                   : NULL;
    case RANDOM_PICK:
    case RANDOM_POP:
        return pick_disagreement(command, got, choices);
    case SCAN_PAGE:
        return page_disagreement(command, got, choices);
    case SECONDS:
    case MILLIS:
        return same_time(got->integer, answer->integer, likeness == MILLIS ? 1000 : 1)
                   ? NULL
                   : "the times differ";
    default:
        return strcmp(got->text, "stream") ? NULL : "it describes the head";
    }
}
