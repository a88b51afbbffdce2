#include "plan.h"

static const char *const elements[] = {"LRANGE", "0", "-1", NULL};

static bool push(const struct statement *statement, struct step *step) {
    if (statement->command->name[0] == 'l')
        step_set(step, "front", 1);
    if (statement->command->name[strlen("lpush")] == 'x')
        step_set(step, "if_present", 1);
    return step_is(step, "ordered", "push");
}

static bool lrange(const struct statement *statement, struct step *step) {
    step_fetches(step, elements);
    return plan_indexes(statement, step) && step_is(step, "ordered", "range");
}

static bool ltrim(const struct statement *statement, struct step *step) {
    return plan_indexes(statement, step) && step_is(step, "ordered", "keep");
}

static bool at_index(const struct statement *statement, struct step *step) {
    int64_t index = 0;
    if (!plan_integer(statement->argv[2], &index))
        return false;
    step_set(step, "start", index);
    step_set(step, "stop", index);
    step_set(step, "exact", 1);
    if (step->flags & STEP_WRITES)
        return step_is(step, "ordered", "set");
    step_fetches(step, elements);
    step->product = PRODUCT_ELEMENT;
    return step_is(step, "ordered", "range");
}

static bool lmpop(const struct statement *statement, struct step *step) {
    return plan_multiple_pop(statement, step, "left", "right");
}

static bool read_side(struct span word, bool *is_left) {
    *is_left = span_is(word, "left");
    return *is_left || span_is(word, "right");
}

static bool move(const struct statement *statement, struct step *step) {
    bool from_left = false;
    bool to_left = true;
    if (statement->command->handling == HANDLE_BLOCKING) {
        step->flags |= STEP_NEVER_NATIVE;
        if (!plan_timeout(statement->argv[statement->argc - 1]))
            return false;
    }
    if (statement->argc > 4 &&
        (!read_side(statement->argv[3], &from_left) || !read_side(statement->argv[4], &to_left)))
        return false;
    step->flags |= from_left ? 0 : STEP_REVERSES;
    if (to_left)
        step_set(step, "front", 1);
    return step_is(step, "ordered", "move");
}

static bool searches(struct step *step, size_t sought, const char *name) {
    step->fetch = FETCH_MATCH;
    step->sought = sought;
    return step_is(step, "search", name);
}

static bool lpos(const struct statement *statement, struct step *step) {
    int64_t rank = 1;
    int64_t count = -1;
    int64_t reach = 0;
    for (size_t i = 3; i < statement->argc; i += 2) {
        struct span option = statement->argv[i];
        int64_t *value = span_is(option, "rank")     ? &rank
                         : span_is(option, "count")  ? &count
                         : span_is(option, "maxlen") ? &reach
                                                     : NULL;
        if (!value || i + 1 == statement->argc || !span_to_integer(statement->argv[i + 1], value) ||
            (value == &rank ? rank == 0 || rank == INT64_MIN : *value < 0))
            return false;
        plan_integer(statement->argv[i + 1], value);
    }
    step_set(step, "rank", rank);
    step_set(step, "reach", reach ? reach : LUA_EXACT);
    if (count >= 0)
        step_set(step, "count", count);
    return searches(step, 2, "positions");
}

static bool linsert(const struct statement *statement, struct step *step) {
    return (span_is(statement->argv[2], "before") || span_is(statement->argv[2], "after")) &&
           searches(step, 3, "insert");
}

static bool lrem(const struct statement *statement, struct step *step) {
    int64_t count = 0;
    if (!plan_integer(statement->argv[2], &count))
        return false;
    step_set(step, "count", count);
    return searches(step, 3, "remove");
}

const struct planner list_planners[] = {
    {"llen", plan_size, SHAPE_AS_IS, 0},
    {"lrange", lrange, SHAPE_ARRAY, 0},
    {"lindex", at_index, SHAPE_ARRAY, 0},
    {"lpos", lpos, SHAPE_AS_IS, 0},
    {"lpush", push, SHAPE_AS_IS, 0},
    {"rpush", push, SHAPE_AS_IS, 0},
    {"lpushx", push, SHAPE_AS_IS, 0},
    {"rpushx", push, SHAPE_AS_IS, 0},
    {"lset", at_index, SHAPE_AS_IS, 0},
    {"linsert", linsert, SHAPE_AS_IS, 0},
    {"lrem", lrem, SHAPE_AS_IS, 0},
    {"ltrim", ltrim, SHAPE_AS_IS, 0},
    {"lpop", plan_pop, SHAPE_ARRAY, 0},
    {"rpop", plan_pop, SHAPE_ARRAY, STEP_REVERSES},
    {"blpop", plan_blocking_pop, SHAPE_ARRAY, STEP_NIL_ARRAY},
    {"brpop", plan_blocking_pop, SHAPE_ARRAY, STEP_NIL_ARRAY | STEP_REVERSES},
    {"lmpop", lmpop, SHAPE_ARRAY, STEP_NIL_ARRAY},
    {"blmpop", lmpop, SHAPE_ARRAY, STEP_NIL_ARRAY},
    {"lmove", move, SHAPE_AS_IS, 0},
    {"blmove", move, SHAPE_AS_IS, 0},
    {"rpoplpush", move, SHAPE_AS_IS, 0},
    {"brpoplpush", move, SHAPE_AS_IS, 0},
    {0},
};
