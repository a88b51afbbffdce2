#include "plan.h"

static const char *const members[] = {"SMEMBERS", NULL};

static bool smembers(const struct statement *statement, struct step *step) {
    (void)statement;
    step_fetches(step, members);
    return step_is(step, "parts", "all");
}

static bool add_or_remove(const struct statement *statement, struct step *step) {
    step_set(step, "counts", command_is(statement->command, "sadd") ? 1 : -1);
    return plan_lookup(statement, step);
}

static bool pick(const struct statement *statement, struct step *step) {
    step->fetch_words = members;
    return plan_pick(statement, step, NULL, NULL);
}

static bool smove(const struct statement *statement, struct step *step) {
    (void)statement;
    return step_is(step, "hashed", "move");
}

static bool algebra(const struct statement *statement, struct step *step) {
    char kind = statement->command->name[1];
    step->product = kind == 'u'   ? PRODUCT_UNION
                    : kind == 'i' ? PRODUCT_INTERSECTION
                                  : PRODUCT_DIFFERENCE;
    step_set_word(step, "algebra", kind == 'u' ? "union" : kind == 'i' ? "inter" : "diff");
    step_fetches(step, members);
    return step_is(step, "results", "algebra");
}

static bool sintercard(const struct statement *statement, struct step *step) {
    int64_t keys = 0;
    if (!span_to_integer(statement->argv[1], &keys) || keys <= 0 ||
        keys > (int64_t)statement->argc - 2)
        return false;
    for (size_t i = 2 + (size_t)keys; i < statement->argc; i += 2) {
        if (i + 1 == statement->argc || !span_is(statement->argv[i], "limit") ||
            !plan_integer(statement->argv[i + 1], &step->most) || step->most < 0)
            return false;
    }
    step->most = step->most ? step->most : LUA_EXACT;
    step_set(step, "most", step->most);
    return algebra(statement, step);
}

const struct planner set_planners[] = {
    {"sismember", plan_lookup, SHAPE_AS_IS, 0},
    {"smismember", plan_lookup, SHAPE_AS_IS, 0},
    {"scard", plan_size, SHAPE_AS_IS, 0},
    {"smembers", smembers, SHAPE_SET, 0},
    {"sscan", plan_scan, SHAPE_AS_IS, 0},
    {"srandmember", pick, SHAPE_ARRAY, 0},
    {"spop", pick, SHAPE_SET, 0},
    {"sadd", add_or_remove, SHAPE_AS_IS, 0},
    {"srem", add_or_remove, SHAPE_AS_IS, 0},
    {"smove", smove, SHAPE_AS_IS, 0},
    {"sunion", algebra, SHAPE_SET, 0},
    {"sinter", algebra, SHAPE_SET, 0},
    {"sdiff", algebra, SHAPE_SET, 0},
    {"sintercard", sintercard, SHAPE_SET, STEP_COUNTS},
    {"sunionstore", algebra, SHAPE_SET, STEP_STORES | STEP_OVERWRITES},
    {"sinterstore", algebra, SHAPE_SET, STEP_STORES | STEP_OVERWRITES},
    {"sdiffstore", algebra, SHAPE_SET, STEP_STORES | STEP_OVERWRITES},
    {0},
};
