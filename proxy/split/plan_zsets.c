#include "plan.h"

#include <math.h>

static const char *const members[] = {"ZRANGE", "0", "-1", NULL};
static const char *const scored[] = {"ZRANGE", "0", "-1", "WITHSCORES", NULL};

enum add_option { NX = 1, XX = 2, CH = 4, GT = 8, LT = 16, INCR = 32 };

/* Returns the options among the first `known`, and counts their words. */
static unsigned read_options(const struct statement *statement, size_t known, size_t *lead) {
    static const char *const names[] = {"nx", "xx", "ch", "gt", "lt", "incr"};
    unsigned options = 0;
    for (*lead = 0; 2 + *lead < statement->argc; ++*lead) {
        size_t i = 0;
        while (i < known && !span_is(statement->argv[2 + *lead], names[i]))
            i++;
        if (i == known)
            break;
        options |= 1U << i;
    }
    return options;
}

static bool are_compatible(unsigned options) {
    return (options & (NX | XX)) != (NX | XX) && __builtin_popcount(options & (NX | GT | LT)) <= 1;
}
static bool zadd(const struct statement *statement, struct step *step) {
    struct items items = {.stride = 2, .member = 1};
    unsigned options = read_options(statement, 6, &items.lead);
    bool increments = command_is(statement->command, "zincrby") || options & INCR;
    double score = 0;
    for (size_t i = 2 + items.lead; i < statement->argc; i += 2) {
        if (!span_to_double(statement->argv[i], &score))
            return false;
    }
    if (increments) {
        step->shape = SHAPE_DOUBLE;
        step_set(step, "increments", 1);
    }
    return are_compatible(options) && (!increments || statement->argc == 4 + items.lead) &&
           items.lead < LUA_ARGUMENTS && plan_items(statement, step, items);
}

static bool geoadd(const struct statement *statement, struct step *step) {
    const double limits[] = {180, 85.05112878};
    struct items items = {.stride = 3, .member = 2};
    unsigned options = read_options(statement, 3, &items.lead);
    for (size_t i = 0; 2 + items.lead + i < statement->argc; i++) {
        double degrees = 0;
        if (i % 3 < 2 && (!span_to_double(statement->argv[2 + items.lead + i], &degrees) ||
                          fabs(degrees) > limits[i % 3]))
            return false;
    }
    return are_compatible(options) && items.lead < LUA_ARGUMENTS &&
           plan_items(statement, step, items);
}

static bool geo_lookup(const struct statement *statement, struct step *step) {
    return statement->argc == 2 ? step_is(step, "keys", "nothing") : plan_lookup(statement, step);
}

static bool geodist(const struct statement *statement, struct step *step) {
    return statement->argc <= 5 && step_is(step, "scored", "compare");
}

static bool rank(const struct statement *statement, struct step *step) {
    if (statement->argc > 3) {
        step->shape = SHAPE_RANK;
        step->flags |= STEP_NIL_ARRAY;
    }
    return (statement->argc == 3 ||
            (statement->argc == 4 && span_is(statement->argv[3], "withscore"))) &&
           step_is(step, "scored", "rank");
}

enum order { BY_RANK, BY_SCORE, BY_LEX };

struct range {
    enum order order;
    size_t at; /* of its first bound */
    int64_t skip;
    int64_t most;
    bool has_scores;
};

static bool is_bound(enum order order, struct span bound) {
    if (order == BY_LEX)
        return span_starts(bound, "(") || span_starts(bound, "[") ||
               span_equals(bound, SPAN("-")) || span_equals(bound, SPAN("+"));
    char *text = mem_copy(bound.data, bound.len);
    char *end = NULL;
    bool is_number = !isnan(strtod(text + (*text == '('), &end)) && end == text + bound.len;
    free(text);
    return is_number;
}

static bool plan_bounds(const struct statement *statement, struct step *step,
                        const struct range *range) {
    bool is_reversed = step->flags & STEP_REVERSES;
    if (range->order == BY_RANK)
        return plan_indexes(statement, step);
    step_set_word(step, "by", range->order == BY_SCORE ? "score" : "lex");
    step_set(step, "min", (int64_t)range->at + is_reversed);
    step_set(step, "max", (int64_t)range->at + !is_reversed);
    step_set(step, "skip", range->skip < 0 ? LUA_EXACT : range->skip);
    step_set(step, "most", range->most < 0 ? LUA_EXACT : range->most);
    return is_bound(range->order, statement->argv[range->at]) &&
           is_bound(range->order, statement->argv[range->at + 1]);
}

static struct range range_named(const struct command *command) {
    bool is_lex = strstr(command->name, "lex");
    bool is_score = strstr(command->name, "score") || command_is(command, "zcount");
    return (struct range){is_lex ? BY_LEX : is_score ? BY_SCORE : BY_RANK, 2, 0, -1, false};
}

/* ZRANGE and ZRANGESTORE take their order and direction as options. */
static bool read_range_options(const struct statement *statement, struct step *step,
                               struct range *range) {
    const struct span *argv = statement->argv;
    bool stores = step->flags & STEP_STORES;
    bool is_general = stores || command_is(statement->command, "zrange");
    for (size_t i = range->at + 2; i < statement->argc; i++) {
        bool may_order = is_general && range->order == BY_RANK;
        if (!stores && span_is(argv[i], "withscores")) {
            range->has_scores = true;
        } else if (span_is(argv[i], "limit") && i + 2 < statement->argc) {
            if (!plan_integer(argv[i + 1], &range->skip) ||
                !plan_integer(argv[i + 2], &range->most))
                return false;
            i += 2;
        } else if (is_general && !(step->flags & STEP_REVERSES) && span_is(argv[i], "rev")) {
            step->flags |= STEP_REVERSES;
        } else if (may_order && (span_is(argv[i], "byscore") || span_is(argv[i], "bylex"))) {
            range->order = span_is(argv[i], "bylex") ? BY_LEX : BY_SCORE;
        } else {
            return false;
        }
    }
    return !(range->order == BY_RANK && range->most != -1) &&
           !(range->order == BY_LEX && range->has_scores);
}

static bool zrange(const struct statement *statement, struct step *step) {
    struct range range = range_named(statement->command);
    bool stores = step->flags & STEP_STORES;
    range.at += stores;
    if (!read_range_options(statement, step, &range))
        return false;
    if (range.has_scores)
        step->shape = SHAPE_SCORED;
    step_fetches(step, range.has_scores || stores ? scored : members);
    return plan_bounds(statement, step, &range) &&
           step_is(step, "ordered", stores ? "store" : "range");
}

static bool count_or_remove(const struct statement *statement, struct step *step) {
    struct range range = range_named(statement->command);
    return plan_bounds(statement, step, &range) &&
           step_is(step, "ordered", step->flags & STEP_WRITES ? "remove" : "count");
}

static bool zmpop(const struct statement *statement, struct step *step) {
    return plan_multiple_pop(statement, step, "min", "max");
}

static bool zrandmember(const struct statement *statement, struct step *step) {
    step->fetch_words = members;
    return plan_pick(statement, step, "withscores", scored);
}

const struct planner zset_planners[] = {
    {"zcard", plan_size, SHAPE_AS_IS, 0},
    {"zscore", plan_lookup, SHAPE_DOUBLE, 0},
    {"zmscore", plan_lookup, SHAPE_DOUBLES, 0},
    {"zrank", rank, SHAPE_AS_IS, 0},
    {"zrevrank", rank, SHAPE_AS_IS, STEP_REVERSES},
    {"zscan", plan_scan, SHAPE_AS_IS, 0},
    {"zrandmember", zrandmember, SHAPE_ARRAY, 0},
    {"zadd", zadd, SHAPE_AS_IS, 0},
    {"zincrby", zadd, SHAPE_AS_IS, 0},
    {"zrem", plan_lookup, SHAPE_AS_IS, 0},
    {"zcount", count_or_remove, SHAPE_AS_IS, 0},
    {"zlexcount", count_or_remove, SHAPE_AS_IS, 0},
    {"zremrangebyrank", count_or_remove, SHAPE_AS_IS, 0},
    {"zremrangebyscore", count_or_remove, SHAPE_AS_IS, 0},
    {"zremrangebylex", count_or_remove, SHAPE_AS_IS, 0},
    {"zrange", zrange, SHAPE_ARRAY, 0},
    {"zrangebyscore", zrange, SHAPE_ARRAY, 0},
    {"zrangebylex", zrange, SHAPE_ARRAY, 0},
    {"zrevrange", zrange, SHAPE_ARRAY, STEP_REVERSES},
    {"zrevrangebyscore", zrange, SHAPE_ARRAY, STEP_REVERSES},
    {"zrevrangebylex", zrange, SHAPE_ARRAY, STEP_REVERSES},
    {"zrangestore", zrange, SHAPE_SCORE_FIRST, STEP_STORES | STEP_OVERWRITES},
    {"zpopmin", plan_pop, SHAPE_SCORED, 0},
    {"zpopmax", plan_pop, SHAPE_SCORED, STEP_REVERSES},
    {"bzpopmin", plan_blocking_pop, SHAPE_SCORED_FLAT, STEP_NIL_ARRAY},
    {"bzpopmax", plan_blocking_pop, SHAPE_SCORED_FLAT, STEP_NIL_ARRAY | STEP_REVERSES},
    {"zmpop", zmpop, SHAPE_SCORED_NESTED, STEP_NIL_ARRAY},
    {"bzmpop", zmpop, SHAPE_SCORED_NESTED, STEP_NIL_ARRAY},
    {"geoadd", geoadd, SHAPE_AS_IS, 0},
    {"geopos", geo_lookup, SHAPE_POSITIONS, 0},
    {"geohash", geo_lookup, SHAPE_AS_IS, 0},
    {"geodist", geodist, SHAPE_AS_IS, 0},
    {0},
};
