/* The commands that are common to all types. */
#include "plan.h"

static bool delete (const struct statement *statement, struct step *step) {
    step_set_word(step, "chunked", command_is(statement->command, "del") ? "DEL" : "UNLINK");
    return plan_overwrite(statement, step);
}

static bool type(const struct statement *statement, struct step *step) {
    (void)statement;
    return step_is(step, "keys", "type");
}

static bool encoding(const struct statement *statement, struct step *step) {
    return statement->argc == 3 && step_is(step, "keys", "encoding");
}

static bool memory(const struct statement *statement, struct step *step) {
    return statement->argc < LUA_ARGUMENTS && step_is(step, "keys", "memory");
}

static bool rename_key(const struct statement *statement, struct step *step) {
    (void)statement;
    return step_is(step, "keys", "rename");
}

static bool copy(const struct statement *statement, struct step *step) {
    int64_t db = SAME_DB;
    for (size_t i = 3; i < statement->argc; i++) {
        if (span_is(statement->argv[i], "replace"))
            step_set(step, "replaces", 1);
        else if (!span_is(statement->argv[i], "db") || i + 1 == statement->argc ||
                 !plan_integer(statement->argv[++i], &db) || db < 0)
            return false;
    }
    step->db = db;
    step->fetch = FETCH_COPY;
    /* The key that it replaces in another database may be split. */
    step->flags |= db == SAME_DB ? 0 : STEP_NEVER_NATIVE;
    return step_is(step, "keys", "copy");
}

const struct planner key_planners[] = {
    {"exists", NULL, SHAPE_AS_IS, 0},
    {"touch", NULL, SHAPE_AS_IS, 0},
    {"watch", NULL, SHAPE_AS_IS, 0},
    {"ttl", NULL, SHAPE_AS_IS, 0},
    {"pttl", NULL, SHAPE_AS_IS, 0},
    {"expiretime", NULL, SHAPE_AS_IS, 0},
    {"pexpiretime", NULL, SHAPE_AS_IS, 0},
    {"object", NULL, SHAPE_AS_IS, 0},
    {"spublish", NULL, SHAPE_AS_IS, 0},
    {"ssubscribe", NULL, SHAPE_AS_IS, 0},
    {"sunsubscribe", NULL, SHAPE_AS_IS, 0},
    {"type", type, SHAPE_AS_IS, 0},
    {"object|encoding", encoding, SHAPE_AS_IS, 0},
    {"memory|usage", memory, SHAPE_AS_IS, STEP_SCRIPT_ONLY},
    {"del", delete, SHAPE_AS_IS, 0},
    {"unlink", delete, SHAPE_AS_IS, 0},
    {"expire", plan_overwrite, SHAPE_AS_IS, 0},
    {"pexpire", plan_overwrite, SHAPE_AS_IS, 0},
    {"expireat", plan_overwrite, SHAPE_AS_IS, 0},
    {"pexpireat", plan_overwrite, SHAPE_AS_IS, 0},
    {"persist", plan_overwrite, SHAPE_AS_IS, 0},
    {"restore", plan_overwrite, SHAPE_AS_IS, 0},
    {"rename", rename_key, SHAPE_AS_IS, STEP_OVERWRITES | STEP_MOVES_HEADS},
    {"renamenx", rename_key, SHAPE_AS_IS, STEP_OVERWRITES | STEP_MOVES_HEADS},
    {"copy", copy, SHAPE_AS_IS, STEP_OVERWRITES | STEP_MOVES_HEADS},
    {0},
};
