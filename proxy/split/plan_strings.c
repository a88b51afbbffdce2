#include "plan.h"

#include <inttypes.h>

static const char *const content[] = {"GET", NULL};

static bool reads(struct step *step, enum product product, int64_t start, int64_t stop) {
    step->product = product;
    step_fetches(step, content);
    text_printf(&step->settings, ",\"windows\":[[%" PRId64 ",%" PRId64 "]]", start, stop);
    return step_is(step, "strings", "read");
}

static bool get(const struct statement *statement, struct step *step) {
    (void)statement;
    return reads(step, PRODUCT_STRING, 0, -1);
}

static bool mget(const struct statement *statement, struct step *step) {
    (void)statement;
    step_set(step, "lenient", 1);
    return reads(step, PRODUCT_STRINGS, 0, -1);
}

static bool getrange(const struct statement *statement, struct step *step) {
    int64_t start = 0;
    int64_t stop = 0;
    if (!span_to_integer(statement->argv[2], &start) || !span_to_integer(statement->argv[3], &stop))
        return false;
    if (start < 0 && stop < 0 && start > stop)
        return reads(step, PRODUCT_RANGE, 1, 0);
    plan_integer(statement->argv[2], &start);
    plan_integer(statement->argv[3], &stop);
    return reads(step, PRODUCT_RANGE, start, stop);
}

/* Reads the value, and then runs `tail` on the head. Redis checks the arguments on a scratch key.
 */
static bool get_and(const struct statement *statement, struct step *step, const char *tail) {
    step_set(step, "rehearses", 1);
    if (tail)
        step_set_json(step, "tail", tail);
    return get(statement, step);
}

static bool getdel(const struct statement *statement, struct step *step) {
    return get_and(statement, step, "[\"UNLINK\",1]");
}

static bool getset(const struct statement *statement, struct step *step) {
    return get_and(statement, step, "[\"SET\",1,2]");
}

/* Of a repeated option, the last counts. */
static bool getex(const struct statement *statement, struct step *step) {
    static const char *const options[][2] = {
        {"ex", "EXPIRE"}, {"px", "PEXPIRE"}, {"exat", "EXPIREAT"}, {"pxat", "PEXPIREAT"}};
    size_t last = statement->argc - 1;
    if (last > 1 && span_is(statement->argv[last], "persist"))
        return get_and(statement, step, "[\"PERSIST\",1]");
    for (size_t i = 0; last > 2 && i < COUNT_OF(options); i++) {
        if (span_is(statement->argv[last - 1], options[i][0]))
            text_printf(&step->settings, ",\"tail\":[\"%s\",1,%zu]", options[i][1], last);
    }
    return get_and(statement, step, NULL);
}

static bool compares(const struct statement *statement, struct step *step, size_t operand,
                     const char *tail) {
    step->flags |= STEP_MAY_THAW;
    step_set(step, "operand", (int64_t)operand);
    step_set_json(step, "tail", tail);
    if (span_is(statement->argv[operand - 1], "ifne") && operand > 2)
        step_set(step, "differs", 1);
    text_printf(&step->thaws, ",[0,%zu]", statement->argv[operand].len);
    return step_is(step, "strings", "compare");
}

static bool is_comparison(struct span option) {
    return span_is(option, "ifeq") || span_is(option, "ifne");
}

static bool set(const struct statement *statement, struct step *step) {
    struct text tail = {0};
    bool gets = false;
    size_t operand = 0;
    text_append(&tail, SPAN("[\"SET\",1,2"));
    for (size_t i = 3; i < statement->argc; i++) {
        if (span_is(statement->argv[i], "get"))
            gets = true;
        else if (is_comparison(statement->argv[i]) && i + 1 < statement->argc)
            operand = ++i;
        else
            text_printf(&tail, ",%zu", i);
    }
    text_append(&tail, (struct span){"]", sizeof "]"});
    if (operand)
        compares(statement, step, operand, tail.block->data);
    else if (gets)
        get_and(statement, step, tail.block->data);
    else
        plan_overwrite(statement, step);
    text_release(&tail);
    return statement->argc < LUA_ARGUMENTS;
}

bool string_form_is_planned(const struct statement *statement) {
    bool is_set = command_is(statement->command, "set");
    bool gets = false;
    bool has_comparison = false;
    for (size_t i = 2 + is_set; i < statement->argc; i++) {
        struct span option = statement->argv[i];
        if (span_is(option, "ifdeq") || span_is(option, "ifdne"))
            return false;
        gets |= span_is(option, "get");
        has_comparison |= is_comparison(option);
        i += is_comparison(option);
    }
    return !gets || !has_comparison;
}

static bool delete_if(const struct statement *statement, struct step *step) {
    if (statement->argc == 2)
        return plan_overwrite(statement, step);
    return statement->argc <= 4 && compares(statement, step, statement->argc - 1, "[\"UNLINK\",1]");
}

static bool digest(const struct statement *statement, struct step *step) {
    (void)statement;
    step_set(step, "unit", 1);
    return reads(step, PRODUCT_DIGEST, 0, -1);
}

static bool msetex(const struct statement *statement, struct step *step) {
    return statement->argc < LUA_ARGUMENTS && plan_overwrite(statement, step);
}

static bool mset(const struct statement *statement, struct step *step) {
    step_set_word(step, "chunked", "MSET");
    if (command_is(statement->command, "msetnx"))
        step_set(step, "if_all_missing", 1);
    return statement->argc % 2 == 1 && plan_overwrite(statement, step);
}

static bool append(const struct statement *statement, struct step *step) {
    (void)statement;
    return step_is(step, "strings", "write");
}

static bool setrange(const struct statement *statement, struct step *step) {
    int64_t offset = 0;
    int64_t len = (int64_t)statement->argv[3].len;
    if (!plan_integer(statement->argv[2], &offset) || offset < 0)
        return false;
    step->reach = len > 0 ? offset + len : 0;
    step->flags |= STEP_MAY_THAW;
    step_set(step, "offset", offset);
    text_printf(&step->thaws, ",[%" PRId64 ",%" PRId64 "]", offset, len);
    return step_is(step, "strings", "write");
}

static bool number(const struct statement *statement, struct step *step) {
    (void)statement;
    return step_is(step, "strings", "number");
}

const struct planner string_planners[] = {
    {"get", get, SHAPE_AS_IS, 0},
    {"mget", mget, SHAPE_AS_IS, 0},
    {"getrange", getrange, SHAPE_AS_IS, 0},
    {"substr", getrange, SHAPE_AS_IS, 0},
    {"strlen", plan_size, SHAPE_AS_IS, 0},
    {"getdel", getdel, SHAPE_AS_IS, 0},
    {"getset", getset, SHAPE_AS_IS, 0},
    {"getex", getex, SHAPE_AS_IS, 0},
    {"set", set, SHAPE_AS_IS, 0},
    {"setnx", plan_overwrite, SHAPE_AS_IS, 0},
    {"setex", plan_overwrite, SHAPE_AS_IS, 0},
    {"psetex", plan_overwrite, SHAPE_AS_IS, 0},
    {"mset", mset, SHAPE_AS_IS, 0},
    {"msetnx", mset, SHAPE_AS_IS, 0},
    {"msetex", msetex, SHAPE_AS_IS, 0},
    {"delex", delete_if, SHAPE_AS_IS, 0},
    {"delifeq", delete_if, SHAPE_AS_IS, 0},
    {"digest", digest, SHAPE_AS_IS, 0},
    {"append", append, SHAPE_AS_IS, 0},
    {"setrange", setrange, SHAPE_AS_IS, 0},
    {"incr", number, SHAPE_COUNTER, 0},
    {"decr", number, SHAPE_COUNTER, 0},
    {"incrby", number, SHAPE_COUNTER, 0},
    {"decrby", number, SHAPE_COUNTER, 0},
    {"incrbyfloat", number, SHAPE_AS_IS, 0},
    {"getbit", plan_bitfield, SHAPE_AS_IS, 0},
    {"setbit", plan_bitfield, SHAPE_AS_IS, 0},
    {"bitcount", plan_bit_range, SHAPE_AS_IS, 0},
    {"bitpos", plan_bit_range, SHAPE_AS_IS, 0},
    {"bitfield", plan_bitfield, SHAPE_AS_IS, 0},
    {"bitfield_ro", plan_bitfield, SHAPE_AS_IS, 0},
    {0},
};
