/* The report: what it keeps, and that any name stays text in each of its forms. */
#include <criterion/criterion.h>
#include <jansson.h>

#include "keycap/config.h"
#include "keycap/memory.h"
#include "support/random.h"
#include "tools/report.h"

static struct report *start(enum report_format format, size_t top) {
    return report_new(&(struct report_options){.format = format, .top = top, .source = "test"});
}

static void add(struct report *report, struct span name, int64_t memory) {
    report_count(report, name, memory);
    report_offer(report, &(struct report_key){0, name, SPAN("set"), SPAN("intset"), memory, 3,
                                              REPORT_UNKNOWN, 0});
}

/* Frees the report. The text lasts until the next call. */
static const char *finish(struct report *report) {
    static char *text;
    size_t len = 0;
    free(text);
    FILE *out = open_memstream(&text, &len);
    cr_assert(report_write(report, out));
    fclose(out);
    report_free(report);
    cr_assert(strlen(text) == len);
    return text;
}

static json_t *finish_json(struct report *report) {
    json_t *json = json_loads(finish(report), JSON_ALLOW_NUL, NULL);
    cr_assert(json);
    return json;
}

static json_t *cell(json_t *json, const char *list, size_t row, const char *member) {
    return json_object_get(json_array_get(json_object_get(json, list), row), member);
}

static struct span numbered(const char *before, int number, const char *after) {
    static char name[64];
    snprintf(name, sizeof name, "%s%d%s", before, number, after);
    return span_of(name);
}

Test(report, the_biggest_keys_are_listed_in_order_and_once) {
    enum { KEYS = 5003, TOP = 7 };
    struct report *report = start(REPORT_JSON, TOP);
    for (int i = 0; i < 2 * KEYS; i++)
        add(report, numbered("k", i * 37 % KEYS, ""), i * 37 % KEYS);
    cr_assert(!report_wants(report, KEYS / 2) && report_wants(report, KEYS - TOP + 1));
    json_t *json = finish_json(report);
    cr_assert(json_array_size(json_object_get(json, "keys")) == TOP);
    for (int i = 0; i < TOP; i++)
        cr_assert_str_eq(json_string_value(cell(json, "keys", i, "key")),
                         numbered("k", KEYS - 1 - i, "").data);
    json_decref(json);
}

Test(report, prefixes_run_to_the_colon_that_depth_names) {
    struct report *report =
        report_new(&(struct report_options){.top = 3, .depth = 2, .source = "s"});
    add(report, SPAN("app:user:1:cart"), 3072);
    add(report, SPAN("app:user:2"), 1024);
    report_count_piece(report, SPAN("app:user:2"), 1024);
    add(report, SPAN("app:x"), 2048);
    add(report, SPAN("plain"), 1000);
    add(report, SPAN("tiny:1"), 24);
    const char *table = finish(report);
    cr_assert(strstr(table, "\"s\": 5 keys in 8.0 KiB of Redis memory\n"), "%s", table);
    cr_assert(strstr(table, "   5.0 KiB   62.5%              2      3.0 KiB  \"app:user:\"\n"
                            "   2.0 KiB   25.0%              1      2.0 KiB  \"app:\"\n"
                            "    1000 B   12.2%              1       1000 B  (none)\n"
                            "      24 B    0.3%              1            -  (all others)\n"),
              "%s", table);
}

Test(report, a_heavy_prefix_outlasts_more_light_ones_than_fit) {
    enum { KEYS = 200000 };
    struct report *report = start(REPORT_JSON, KEYS);
    for (int i = 0; i < KEYS; i++) {
        report_count(report, numbered("", i, ":x"), 100);
        if (i >= KEYS / 2)
            report_count(report, numbered("late:", i, ""), 10);
    }
    json_t *json = finish_json(report);
    json_int_t error = json_integer_value(json_object_get(json, "prefix_error_bytes"));
    json_int_t late = json_integer_value(cell(json, "prefixes", 0, "memory_bytes"));
    cr_assert(json_array_size(json_object_get(json, "prefixes")) < KEYS / 2);
    cr_assert_str_eq(json_string_value(cell(json, "prefixes", 0, "prefix")), "late:");
    cr_assert(error > 0 && error < 1000 && late <= KEYS * 5 && late >= KEYS * 5 - error);
    cr_assert(json_integer_value(json_object_get(json, "total_memory_bytes")) == KEYS * 105);
    json_decref(json);
}

Test(report, csv_quotes_and_escapes_what_a_spreadsheet_or_terminal_would_act_on) {
    const struct {
        struct span name;
        const char *field;
    } cases[] = {
        {SPAN("plain:1"), "plain:1"},
        {SPAN(""), ""},
        {SPAN("a,\"b\""), "\"a,\"\"b\"\"\""},
        {SPAN("a;=1"), "\"a;=1\""},
        {SPAN("=1+1"), "\\x3d1+1"},
        {SPAN("+1"), "\\x2b1"},
        {SPAN("-1"), "\\x2d1"},
        {SPAN("@x"), "\\x40x"},
        {SPAN("\t=\r\n\0\x1b[2J\\"), "\\x09=\\x0d\\x0a\\x00\\x1b[2J\\\\"},
        {SPAN("\xe9\x94\xae"), "\xe9\x94\xae"},
        {SPAN("\xe9\x94"), "\\xe9\\x94"},
        {SPAN("\xc2\x9b"), "\\xc2\\x9b"},
        {SPAN("\xe2\x80\xa8"), "\\xe2\\x80\\xa8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct report *report = start(REPORT_CSV, 1);
        add(report, cases[i].name, 72);
        char expected[256];
        snprintf(expected, sizeof expected,
                 "database,type,key,size_in_bytes,encoding,num_elements,len_largest_element,"
                 "expiry\n0,set,%s,72,intset,3,,\n",
                 cases[i].field);
        const char *csv = finish(report);
        cr_assert_str_eq(csv, expected);
    }
}

Test(report, an_expiry_is_written_in_utc) {
    struct report *report = start(REPORT_CSV, 1);
    report_offer(report, &(struct report_key){3, SPAN("k"), SPAN("string"), SPAN("raw"), 120, 50,
                                              50, 1900000000007});
    cr_assert(strstr(finish(report), "\n3,string,k,120,raw,50,50,2030-03-17T17:46:40.007Z\n"));
}

Test(report, json_keeps_unicode_and_gives_other_bytes_in_base64) {
    static char long_name[REPORT_NAME_MAX + 1];
    struct span unicode = SPAN("\"\n\0\xc2\x9b\xe9\x94\xae");
    struct report *report = start(REPORT_JSON, 9);
    add(report, unicode, 3);
    add(report, SPAN("\xff:a"), 2);
    memset(long_name, 'a', sizeof long_name);
    for (; long_name[REPORT_NAME_MAX] <= 'b'; long_name[REPORT_NAME_MAX]++)
        add(report, (struct span){long_name, sizeof long_name}, 1);
    json_t *json = finish_json(report);
    json_t *name = cell(json, "keys", 0, "key");
    cr_assert(
        span_equals((struct span){json_string_value(name), json_string_length(name)}, unicode));
    cr_assert(!cell(json, "keys", 0, "key_base64") && !cell(json, "keys", 0, "key_is_cut"));
    cr_assert_str_eq(json_string_value(cell(json, "keys", 1, "key")), "\\xff:a");
    cr_assert_str_eq(json_string_value(cell(json, "keys", 1, "key_base64")), "/zph");
    cr_assert_str_eq(json_string_value(cell(json, "prefixes", 1, "prefix_base64")), "/zo=");
    cr_assert(json_is_true(cell(json, "keys", 3, "key_is_cut")));
    json_decref(json);
}

static struct span random_name(unsigned seed) {
    static const char awkward[] = "\"'\\#&*!|>%@`{}[], \t\r\n-?~x0";
    static char name[300];
    struct rng rng = {seed};
    size_t len = (size_t)rng_between(&rng, 1, seed % 10 ? 6 : 250);
    for (size_t i = 0; i < len; i++)
        name[i] = (char)(seed % 2 ? RNG_PICK(&rng, awkward) : rng_below(&rng, 256));
    name[len] = ':';
    return (struct span){name, len + 1};
}

enum { RANDOM_NAMES = 600 };

static const char *report_on_random_names(struct report_options options) {
    options.top = RANDOM_NAMES;
    options.source = "odd\n\x1b\xff";
    struct report *report = report_new(&options);
    for (unsigned seed = 0; seed < RANDOM_NAMES; seed++)
        add(report, random_name(seed), 1 + seed * 1000);
    return finish(report);
}

Test(report, the_table_and_json_are_ascii_whatever_the_names) {
    for (enum report_format format = REPORT_TABLE; format <= REPORT_JSON; format++) {
        const char *at = report_on_random_names((struct report_options){.format = format});
        while (*at == '\n' || (*at >= ' ' && *at <= '~'))
            at++;
        cr_assert(*at == '\0', "byte 0x%02x", *at);
    }
}

Test(report, suggested_rules_load_and_match_their_keys_whatever_the_names) {
    const char *yaml = report_on_random_names(
        (struct report_options){.suggest = true, .backend = "127.0.0.1:7379"});
    struct config_error error = {""};
    struct config *config = config_parse("rules", yaml, strlen(yaml), &error);
    cr_assert(config, "%s", error.text);
    for (unsigned seed = 0; seed < RANDOM_NAMES; seed++) {
        struct span name = random_name(seed);
        const struct rule *rule = policy_match(&config->policy, name.data, name.len);
        cr_assert(rule->prefix + rule->prefix_len - 1 ==
                  memchr(rule->prefix, ':', rule->prefix_len));
        cr_assert(rule->action == ACTION_OBSERVE);
        cr_assert(rule->max_bytes >= min_i64(4 * (1 + seed * 1000), 1 << 20));
    }
    config_free(config);
}
