/* Arithmetic on what a key may be like. */
#include "plan.h"

const struct shape shape_missing = {.type = TYPE_NONE, .sure = true};
const struct shape shape_unknown = {
    .confused = true, .size = {0, UNBOUNDED}, .memory = {0, UNBOUNDED}, .largest = {0, UNBOUNDED}};

enum answer shape_exists(const struct shape *shape) {
    if (!shape->sure)
        return ANSWER_UNKNOWN;
    return shape->type == TYPE_NONE ? ANSWER_NO : ANSWER_YES;
}

static struct range range_join(struct range a, struct range b) {
    return (struct range){min_i64(a.low, b.low), max_i64(a.high, b.high)};
}

void shape_join(struct shape *shape, const struct shape *other) {
    bool same = shape->type == other->type;
    shape->confused |=
        other->confused || (!same && shape->type != TYPE_NONE && other->type != TYPE_NONE);
    shape->sure &= other->sure && same;
    shape->assumed |= other->assumed;
    if (shape->type == TYPE_NONE)
        shape->type = other->type;
    shape->size = range_join(shape->size, other->size);
    shape->memory = range_join(shape->memory, other->memory);
    shape->largest = range_join(shape->largest, other->largest);
}

bool shape_admits(struct shape *shape, enum value_type type) {
    if (type == TYPE_UNKNOWN)
        return true;
    if (shape->type == TYPE_NONE || (shape->type == TYPE_UNKNOWN && !shape->confused)) {
        shape->type = type;
        shape->sure = false;
    } else if (shape->type != type && shape->sure) {
        return false;
    } else if (shape->type != type || shape->confused) {
        *shape = shape_unknown;
        return false;
    }
    return true;
}

static void range_add(struct range *range, struct range more) {
    range->low = max_i64(min_i64(range->low + more.low, UNBOUNDED), 0);
    if (range->high < UNBOUNDED)
        range->high = max_i64(min_i64(range->high + more.high, UNBOUNDED), 0);
}

void shape_grow(struct shape *shape, struct range elements, struct range bytes,
                struct range largest) {
    range_add(&shape->size, elements);
    range_add(&shape->memory, bytes);
    shape->largest.low = max_i64(shape->largest.low, largest.low);
    shape->largest.high = max_i64(shape->largest.high, largest.high);
    shape->sure |= shape->size.low > 0 && !shape->assumed && !shape->confused;
}

void shape_shrink(struct shape *shape, struct range elements) {
    if (elements.high == 0)
        return;
    range_add(&shape->size, (struct range){-min_i64(elements.high, UNBOUNDED),
                                           -min_i64(elements.low, UNBOUNDED)});
    shape->memory.low = 0;
    shape->largest.low = 0;
    shape->sure &= shape->size.low > 0;
    if (shape->size.high == 0 && shape->type != TYPE_STREAM && shape->type != TYPE_OTHER &&
        shape->type != TYPE_STRING && !shape->assumed && !shape->confused)
        *shape = shape_missing;
}
