/* What removals do to a key's shape. */
#include "plan.h"

/* Counting what a removal would find stops here; more than that is plenty. */
enum { MOST_FOUND = 1000, MOST_ENTRIES_FOUND = 16 };

static const struct range any_number = {0, UNBOUNDED};

/* How many elements lie within the indexes. That grows with the key, unless only the start counts
 * from the end. */
static bool indexes_are_monotonic(const struct span *bounds) {
    return !span_starts(bounds[0], "-") || span_starts(bounds[1], "-");
}

static void cut_by_index(struct shape *shape, const struct change *change) {
    struct range size = shape->size;
    struct range kept = {0, size.high};
    if (size.low == size.high || indexes_are_monotonic(change->operands)) {
        kept.low = index_range_length(change->operands, size.low);
        kept.high = index_range_length(change->operands, size.high);
        if (change->kind == CHANGE_DROP_RANGE)
            kept = (struct range){size.low - kept.low, size.high - kept.high};
    }
    if (kept.low == size.low && kept.high == size.high)
        return;
    /* What a negative index leaves of a key of unknown size is unknown too. */
    shape->size = (struct range){kept.low, kept.high > UNBOUNDED / 2 ? UNBOUNDED : kept.high};
    shape_shrink(shape, (struct range){0, 1});
    shape->size.low = kept.low;
    shape->sure |= kept.low > 0 && !shape->assumed;
}

/* The plan's earlier steps may have moved that many elements into or out of what was counted. */
static struct range around(const struct plan_key *key, int64_t found, bool at_least) {
    return (struct range){max_i64(found - max_i64(key->touched - key->added, 0), 0),
                          at_least ? UNBOUNDED : found + key->touched};
}

static bool may_count(const struct plan *plan, const struct plan_key *key) {
    return plan->depth == DEPTH_CONTENTS && !key->replaced && !key->thinned;
}

static struct range found_in_range(struct plan *plan, const struct plan_key *key,
                                   const struct change *change) {
    int64_t found = 0;
    if (!may_count(plan, key))
        return any_number;
    struct span reply = FACT(&plan->facts, key->db, change->finder, key->name, change->operands[0],
                             change->operands[1]);
    if (span_starts(reply, "-ERR"))
        return exactly(0);
    return reply_to_integer(reply, &found) ? around(key, found, false) : any_number;
}

static struct range found_by_value(struct plan *plan, const struct plan_key *key,
                                   const struct change *change) {
    int64_t most = change->count ? min_i64(change->count, UNBOUNDED) : UNBOUNDED;
    struct range gone = any_number;
    struct span items;
    int64_t found = -1;
    if (may_count(plan, key))
        found = reply_open(FACT(&plan->facts, key->db, "LPOS", key->name, change->operands[0],
                                SPAN("COUNT"), DIGITS(min_i64(most, MOST_FOUND))),
                           &items);
    if (found >= 0)
        gone = around(key, found, found == MOST_FOUND);
    return (struct range){gone.low, min_i64(gone.high, most)};
}

static struct range found_before_id(struct plan *plan, const struct plan_key *key, struct span id) {
    struct text end = {0};
    struct span items;
    if (span_is(id, "0") || span_is(id, "0-0"))
        return exactly(0);
    if (!may_count(plan, key))
        return any_number;
    text_append(&end, SPAN("("));
    text_append(&end, id);
    if (!memchr(id.data, '-', id.len))
        text_append(&end, SPAN("-0"));
    int64_t found =
        reply_open(FACT(&plan->facts, key->db, "XRANGE", key->name, SPAN("-"),
                        text_slice(&end).bytes, SPAN("COUNT"), DIGITS(MOST_ENTRIES_FOUND)),
                   &items);
    text_release(&end);
    return found < 0 ? any_number : around(key, found, found == MOST_ENTRIES_FOUND);
}

void model_stream_cap(struct plan *plan, struct plan_key *key, const struct change *change) {
    struct shape *shape = &key->now;
    bool exact = !(change->flags & (APPROXIMATE | IF_UNKNOWN));
    if (change->min_id) {
        struct range gone = found_before_id(plan, key, *change->min_id);
        shape_shrink(shape, (struct range){exact ? gone.low : 0, gone.high});
        key->thinned |= gone.high > 0;
    } else if (change->cap != NO_CAP && shape->size.high > change->cap) {
        shape_shrink(shape, (struct range){0, max_i64(shape->size.low - change->cap, 0)});
        shape->memory.low = 0;
        shape->size.high = exact ? change->cap : shape->size.high;
        key->thinned = true;
    }
}

void model_removal(struct plan *plan, struct plan_key *key, const struct change *change) {
    switch (change->kind) {
    case CHANGE_DELETE:
        model_replace(key, &shape_missing, change->type == TYPE_UNKNOWN || !key->now.assumed);
        return;
    case CHANGE_REMOVE:
        members_remove(plan, key, change);
        return;
    case CHANGE_CAP:
        model_stream_cap(plan, key, change);
        return;
    case CHANGE_POP:
        shape_shrink(&key->now, exactly(change->count));
        break;
    case CHANGE_KEEP_RANGE:
    case CHANGE_DROP_RANGE:
        cut_by_index(&key->now, change);
        break;
    case CHANGE_DROP_FOUND:
        shape_shrink(&key->now, found_in_range(plan, key, change));
        break;
    case CHANGE_DROP_VALUE:
        shape_shrink(&key->now, found_by_value(plan, key, change));
        break;
    default:
        shape_shrink(&key->now, any_number);
        break;
    }
    members_thin(key);
    if (shape_exists(&key->now) == ANSWER_NO)
        model_replace(key, &shape_missing, true);
}
