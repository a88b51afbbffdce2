/* The keys of a statement, by what keycap knows before it has asked a server. */
#include <criterion/criterion.h>

#include "keycap/command.h"
#include "keycap/memory.h"
#include "support/random.h"

static struct command_table *table;

static void make_table(void) {
    table = command_table_new(NULL);
}

static void free_table(void) {
    command_table_free(table);
}

TestSuite(statements, .init = make_table, .fini = free_table);

/* In `line`, the keys and nothing else start with a capital K. */
static void expect_keys(const char *line) {
    struct text request = {0};
    text_printf(&request, "%s\n", line);
    struct statement *statement = statement_parse(table, text_slice(&request).bytes);
    struct key_list keys = statement_keys(statement);
    size_t found = 0;
    for (size_t i = 0; i < statement->argc; i++) {
        if (span_starts(statement->argv[i], "K"))
            cr_assert(found < keys.count && key_position(&keys, found++) == i, "%s", line);
    }
    cr_assert_eq(keys.count, found, "%s", line);
    statement_free(statement);
    text_release(&request);
}

Test(statements, keys_are_found_among_options_that_look_like_them) {
    static const char *const lines[] = {"ping",
                                        "GeT K",
                                        "set K v ex 5",
                                        "sort K",
                                        "sort K limit 0 1 STORE K2",
                                        "xread count 1 STREAMS K streams",
                                        "xreadgroup group streams streams streams K >",
                                        "xgroup create K g $",
                                        "eval s 0 a",
                                        "msetex 2 K1 v K2 v ex 5"};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        expect_keys(lines[i]);
}

Test(statements, a_request_that_redis_refuses_has_no_keys) {
    static const char *const lines[] = {"get",
                                        "get a b",
                                        "eval s 2 a",
                                        "eval s -1 a",
                                        "eval s x a",
                                        "eval s 01 a",
                                        "eval s 9223372036854775807 a",
                                        "xread count 1 a 0",
                                        "xread count 1 streams",
                                        "zunion 0 a",
                                        "nosuch a"};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        expect_keys(lines[i]);
}

Test(statements, any_number_of_keys_is_found) {
    static const struct {
        const char *start;
        bool counted;
        const char *each;
        const char *end;
        const char *each_later;
    } forms[] = {
        {"del", false, " K", "", ""},
        {"mset", false, " K v", "", ""},
        {"blpop", false, " K", " 0", ""},
        {"eval s", true, " K", " a b", ""},
        {"blmpop 0", true, " K", " left", ""},
        {"zunionstore K", true, " K", " weights", " 1"},
        {"xread block 0 streams", false, " K", "", " 0"},
    };
    for (unsigned seed = 0; seed < 200; seed++) {
        struct rng rng = {seed};
        size_t form = seed % COUNT_OF(forms);
        int count = rng_between(&rng, 1, rng_one_in(&rng, 2) ? 4 : 100);
        struct text line = {0};
        text_printf(&line, "%s", forms[form].start);
        if (forms[form].counted)
            text_printf(&line, " %d", count);
        for (int i = 0; i < count; i++)
            text_printf(&line, "%s", forms[form].each);
        text_printf(&line, "%s", forms[form].end);
        for (int i = 0; i < count; i++)
            text_printf(&line, "%s", forms[form].each_later);
        text_append(&line, SPAN("\0"));
        expect_keys(text_slice(&line).bytes.data);
        text_release(&line);
    }
}

static void expect_slot(struct span line, uint16_t slot, bool several_keys) {
    struct statement *statement = statement_parse(table, line);
    bool several = false;
    cr_expect_eq(statement_slot(statement, &several), slot, "%s", line.data);
    cr_expect_eq(several, several_keys, "%s", line.data);
    statement_free(statement);
}

Test(statements, the_slot_is_the_one_that_all_keys_share) {
    expect_slot(SPAN("ping\n"), NO_SLOT, false);
    expect_slot(SPAN("mset a b a c\n"), key_slot(SPAN("a")), false);
    expect_slot(SPAN("mget a {a}b\n"), key_slot(SPAN("a")), true);
    expect_slot(SPAN("mget a a b\n"), MANY_SLOTS, true);
}
