/* Gives replies the types that they lose on their way through Lua. */
#include "operation.h"

static bool is_paired(enum shape shape) {
    return shape >= SHAPE_MAP;
}

static bool is_nested(enum shape shape, int protocol) {
    return shape == SHAPE_SCORED_NESTED ||
           (protocol == 3 && (shape == SHAPE_PAIRS || shape == SHAPE_SCORED));
}

static void write_as(char type, struct span item, struct text *out) {
    text_append(out, (struct span){&type, 1});
    text_append(out, reply_text(item));
    text_append(out, SPAN("\r\n"));
}

static void write_score(struct span item, int protocol, struct text *out) {
    if (protocol == 3 && item.data[0] == '$')
        write_as(',', item, out);
    else if (protocol == 2 && item.data[0] == ',')
        write_bulk(out, (struct span){item.data + 1, item.len - 3});
    else
        text_append(out, item);
}

void shape_opening(enum shape shape, int protocol, int64_t elements, struct text *out) {
    if (shape == SHAPE_MAP)
        write_map(out, protocol, elements);
    else
        write_header(out, shape == SHAPE_SET && protocol == 3 ? '~' : '*',
                     is_paired(shape) && !is_nested(shape, protocol) ? 2 * elements : elements);
}

struct span shape_take(enum shape shape, struct span *items) {
    struct span element = reply_take(items);
    if (is_paired(shape) && element.data[0] != '*')
        element.len += reply_take(items).len;
    return element;
}

void shape_elements(enum shape shape, int protocol, struct span items, struct text *out) {
    if (!is_paired(shape) || shape == SHAPE_MAP) {
        text_append(out, items);
        return;
    }
    while (items.len > 0) {
        struct span pair = shape_take(shape, &items);
        if (pair.data[0] == '*')
            reply_open(pair, &pair);
        struct span member = reply_take(&pair);
        if (is_nested(shape, protocol))
            text_append(out, SPAN("*2\r\n"));
        if (shape == SHAPE_SCORE_FIRST)
            write_score(pair, 2, out);
        text_append(out, member);
        if (shape == SHAPE_PAIRS)
            text_append(out, pair);
        else if (shape != SHAPE_SCORE_FIRST)
            write_score(pair, protocol, out);
    }
}

static void write_doubles(struct span reply, int protocol, struct text *out) {
    struct span items;
    if (reply_open(reply, &items) < 0) {
        write_score(reply, protocol, out);
        return;
    }
    text_append(out, (struct span){reply.data, reply.len - items.len});
    while (items.len > 0)
        write_score(reply_take(&items), protocol, out);
}

bool shape_is_needed(const struct step *step, int protocol, struct span reply) {
    if (reply_is_nil(reply))
        return step->flags & STEP_NIL_ARRAY;
    if (step->shape == SHAPE_COUNTER)
        return reply.data[0] == '$';
    return step->shape == SHAPE_POSITIONS
               ? reply.data[0] == '*'
               : protocol == 3 && step->shape != SHAPE_AS_IS && step->shape != SHAPE_ARRAY &&
                     reply.data[0] == (step->shape == SHAPE_DOUBLE ? '$' : '*');
}

void shape_reply(const struct step *step, int protocol, struct span reply, struct text *out) {
    struct span items;
    int64_t count = reply_open(reply, &items);
    if (reply_is_nil(reply)) {
        write_nil_array(out, protocol);
    } else if (step->shape == SHAPE_COUNTER) {
        write_as(':', reply, out);
    } else if (step->shape == SHAPE_POSITIONS) {
        write_header(out, '*', count);
        while (items.len > 0) {
            struct span position = reply_take(&items);
            if (reply_is_nil(position))
                write_nil_array(out, protocol);
            else
                write_doubles(position, protocol, out);
        }
    } else if (step->shape < SHAPE_ARRAY) {
        write_doubles(reply, protocol, out);
    } else {
        shape_opening(step->shape, protocol, is_paired(step->shape) ? count / 2 : count, out);
        shape_elements(step->shape, protocol, items, out);
    }
}
