#include "plan.h"

static const char *const pairs[] = {"HGETALL", NULL};
static const char *const fields[] = {"HKEYS", NULL};
static const char *const values[] = {"HVALS", NULL};

static bool whole(const struct statement *statement, struct step *step) {
    bool is_values = command_is(statement->command, "hvals");
    step_fetches(step, step->shape == SHAPE_MAP ? pairs : is_values ? values : fields);
    return step_is(step, "parts", "all");
}

/* A write to a field changes the key even where it adds none. */
static bool rewrite(const struct statement *statement, struct step *step) {
    step_set(step, "rewrites", 1);
    return plan_items(statement, step, (struct items){.stride = 2});
}

static bool hset(const struct statement *statement, struct step *step) {
    step_set(step, "counts", 1);
    return rewrite(statement, step);
}

static bool hsetnx(const struct statement *statement, struct step *step) {
    step_set(step, "counts", 1);
    return plan_items(statement, step, (struct items){.stride = 2});
}

static bool hdel(const struct statement *statement, struct step *step) {
    step_set(step, "counts", -1);
    return plan_lookup(statement, step);
}

static bool hgetdel(const struct statement *statement, struct step *step) {
    int64_t count = 0;
    step_set(step, "numbered", 1);
    return span_is(statement->argv[2], "fields") && span_to_integer(statement->argv[3], &count) &&
           count == (int64_t)statement->argc - 4 &&
           plan_items(statement, step, (struct items){.lead = 2, .stride = 1});
}

static bool hrandfield(const struct statement *statement, struct step *step) {
    step->fetch_words = fields;
    return plan_pick(statement, step, "withvalues", pairs);
}

const struct planner hash_planners[] = {
    {"hget", plan_lookup, SHAPE_AS_IS, 0},
    {"hmget", plan_lookup, SHAPE_AS_IS, 0},
    {"hexists", plan_lookup, SHAPE_AS_IS, 0},
    {"hstrlen", plan_lookup, SHAPE_AS_IS, 0},
    {"hlen", plan_size, SHAPE_AS_IS, 0},
    {"hgetall", whole, SHAPE_MAP, 0},
    {"hkeys", whole, SHAPE_ARRAY, 0},
    {"hvals", whole, SHAPE_ARRAY, 0},
    {"hscan", plan_scan, SHAPE_AS_IS, 0},
    {"hrandfield", hrandfield, SHAPE_ARRAY, 0},
    {"hset", hset, SHAPE_AS_IS, 0},
    {"hmset", rewrite, SHAPE_AS_IS, 0},
    {"hsetnx", hsetnx, SHAPE_AS_IS, 0},
    {"hincrby", rewrite, SHAPE_COUNTER, 0},
    {"hincrbyfloat", rewrite, SHAPE_AS_IS, 0},
    {"hgetdel", hgetdel, SHAPE_AS_IS, 0},
    {"hdel", hdel, SHAPE_AS_IS, 0},
    {0},
};
