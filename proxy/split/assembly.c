/* Makes a reply of the parts that a step has returned and those that keycap holds. A long one takes
 * many turns of the loop, and is copied only where its shape must change. */
#include "gather.h"
#include "plan.h"

#include <inttypes.h>
#include <xxhash.h>

struct assembly {
    struct task task;
    struct operation *operation;
    struct listing listing;
    size_t next_part;
    size_t next_source;
    struct text opening;
    struct text scratch;
    struct algebra *algebra;
    XXH3_state_t *digest;
    struct bit_range bits;
    int64_t offset; /* in the string, for the bit commands */
    int64_t tally;  /* elements or bits; or the bit's position */
};

static bool is_string(const struct step *step) {
    return step->product >= PRODUCT_STRING;
}

/* What has been popped must reach the client. */
static bool has_written(const struct step *step) {
    return (step->flags & (STEP_WRITES | STEP_STORES)) == STEP_WRITES;
}

static void emit(struct assembly *assembly, struct slice bytes) {
    if (bytes.bytes.len > 0)
        outbox_add(&assembly->operation->rest, bytes);
}

static void emit_scratch(struct assembly *assembly) {
    emit(assembly, text_slice(&assembly->scratch));
    text_restart(&assembly->scratch);
}

/* Writes `wanted` elements: from the last backwards, or at random. */
static void write_reordered(const struct step *step, int protocol, const struct part *parts,
                            size_t part_count, int64_t wanted, struct text *out) {
    size_t count = 0;
    for (size_t i = 0; i < part_count; i++)
        count += (size_t)parts[i].count;
    struct span *elements = account_alloc((count + 1) * sizeof *elements);
    for (size_t i = 0, taken = 0; i < part_count; i++) {
        for (struct span items = parts[i].data.bytes; items.len > 0 && taken < count;)
            elements[taken++] = shape_take(step->shape, &items);
    }
    for (size_t left = count; wanted-- > 0 && left > 0;) {
        size_t chosen = step->flags & STEP_SHUFFLES ? noise() % left : left - 1;
        shape_elements(step->shape, protocol, elements[chosen], out);
        if (!(step->flags & STEP_REPEATS))
            elements[chosen] = elements[--left];
    }
    account_free(elements, (count + 1) * sizeof *elements);
}

/* Returns the bytes that it has worked on. */
static size_t take_elements(struct assembly *assembly) {
    const struct step *step = &assembly->operation->step;
    const struct listing *listing = &assembly->listing;
    int protocol = errand_protocol(assembly->operation->errand);
    size_t at = assembly->next_part++;
    const struct part *part =
        &listing->parts[step->flags & STEP_REVERSES ? listing->part_count - 1 - at : at];
    if (assembly->algebra) {
        assembly->tally += algebra_take(assembly->algebra, part, &assembly->scratch);
        if (step->flags & STEP_COUNTS)
            text_restart(&assembly->scratch);
    } else if (step->flags & STEP_SHUFFLES) {
        write_reordered(step, protocol, listing->parts, listing->part_count, assembly->tally,
                        &assembly->scratch);
        assembly->next_part = listing->part_count;
    } else if (step->flags & STEP_REVERSES) {
        write_reordered(step, protocol, part, 1, part->count, &assembly->scratch);
    } else if (step->shape <= SHAPE_MAP || (protocol == 2 && step->shape < SHAPE_SCORED_NESTED)) {
        emit(assembly, part->data);
    } else {
        shape_elements(step->shape, protocol, part->data.bytes, &assembly->scratch);
    }
    emit_scratch(assembly);
    /* Hashing and reshaping cost several times what copying does. */
    return 4 * part->data.bytes.len;
}

static void take_bytes(struct assembly *assembly, struct slice bytes) {
    enum product product = assembly->operation->step.product;
    if (product == PRODUCT_BIT_COUNT)
        assembly->tally += bits_count(&assembly->bits, assembly->offset, bytes.bytes);
    else if (product == PRODUCT_DIGEST)
        XXH3_64bits_update(assembly->digest, bytes.bytes.data, bytes.bytes.len);
    else if (product != PRODUCT_BIT_POSITION)
        emit(assembly, bytes);
    else if (assembly->tally < 0)
        assembly->tally = bits_find(&assembly->bits, assembly->offset, bytes.bytes);
    assembly->offset += (int64_t)bytes.bytes.len;
}

/* Returns the next bytes of a part, of which there are none if it is damaged. */
static struct slice next_bytes(struct splitter *splitter, struct part *part) {
    struct slice bytes = part->data;
    if (part->flags & PART_ZEROS) {
        bytes.block = block_new((size_t)min_i64(part->count, TURN_BYTES));
        bytes.block->used = bytes.block->capacity;
        bytes.bytes =
            (struct span){memset(bytes.block->data, 0, bytes.block->used), bytes.block->used};
    } else if (part->flags & PART_COMPRESSED) {
        struct span *frames = &part->data.bytes;
        for (int64_t size; (size = codec_frame_size(*frames)) > 0 && size <= part->from &&
                           codec_take_frame(splitter, frames, NULL);)
            part->from -= size;
        bytes = (struct slice){0};
        if (!codec_take_frame(splitter, frames, &bytes))
            bytes.bytes.len = 0;
        else
            bytes.bytes = span_from(bytes.bytes, (size_t)part->from);
        part->from = 0;
    } else {
        bytes.block->refs++;
        part->data.bytes = span_from(part->data.bytes, bytes.bytes.len);
    }
    bytes.bytes.len = (size_t)min_i64((int64_t)bytes.bytes.len, part->count);
    part->count -= (int64_t)bytes.bytes.len;
    return bytes;
}

static bool frames_strings(enum product product) {
    return product < PRODUCT_DIGEST || product == PRODUCT_BIT_FIELDS;
}

/* Ends one string of the reply, and begins the next. */
static void turn_to_next_source(struct assembly *assembly) {
    const struct listing *listing = &assembly->listing;
    enum product product = assembly->operation->step.product;
    size_t next = assembly->next_source++;
    bool may_be_nil = product == PRODUCT_STRING || product == PRODUCT_STRINGS;
    if (!frames_strings(product))
        return;
    if (next > 0 && (listing->sources[next - 1].exists || !may_be_nil))
        text_append(&assembly->scratch, SPAN("\r\n"));
    if (next < listing->source_count && (listing->sources[next].exists || !may_be_nil))
        write_header(&assembly->scratch, '$', listing->sources[next].count);
    else if (next < listing->source_count)
        write_nil(&assembly->scratch, errand_protocol(assembly->operation->errand));
    emit_scratch(assembly);
}

static size_t take_string(struct assembly *assembly) {
    struct operation *operation = assembly->operation;
    struct part *part = &assembly->listing.parts[assembly->next_part];
    while (assembly->next_source <= part->source)
        turn_to_next_source(assembly);
    struct slice bytes = next_bytes(operation->errand->splitter, part);
    size_t len = bytes.bytes.len;
    if (len == 0)
        operation_refuse_split(
            operation, operation_key(operation, operation->key_count > 1 ? part->source : 0),
            "has a damaged piece");
    else
        take_bytes(assembly, bytes);
    slice_release(&bytes);
    assembly->next_part += part->count == 0;
    return len;
}

static int64_t bit_position(const struct assembly *assembly) {
    const struct bit_range *bits = &assembly->bits;
    if (!assembly->listing.sources[0].exists)
        return bits->bit ? -1 : 0;
    bool is_open_ended = !bits->bit && !bits->has_stop && bits->start <= bits->stop;
    return assembly->tally < 0 && is_open_ended ? bits->stop + 1 : assembly->tally;
}

static void finish_strings(struct assembly *assembly, int protocol) {
    struct operation *operation = assembly->operation;
    struct text *opening = &assembly->opening;
    enum product product = operation->step.product;
    struct span windows;
    while (assembly->next_source <= assembly->listing.source_count)
        turn_to_next_source(assembly);
    if (product == PRODUCT_STRINGS) {
        write_header(opening, '*', (int64_t)assembly->listing.source_count);
    } else if (product == PRODUCT_BIT_FIELDS) {
        split_reply_write(&(struct split_reply){.rest = &operation->rest}, &assembly->scratch);
        if (reply_open(assembly->listing.extra, &windows) < 0)
            windows = text_slice(&assembly->scratch).bytes;
        bits_write_fields(operation->statement, windows, protocol, opening);
        outbox_clear(&operation->rest);
    } else if (product == PRODUCT_DIGEST) {
        text_printf(opening, "$16\r\n%016" PRIx64 "\r\n", XXH3_64bits_digest(assembly->digest));
    } else if (!frames_strings(product)) {
        write_header(opening, ':',
                     product == PRODUCT_BIT_COUNT ? assembly->tally : bit_position(assembly));
    }
}

static void finish_elements(struct assembly *assembly, int protocol) {
    const struct step *step = &assembly->operation->step;
    struct text *opening = &assembly->opening;
    bool names_key =
        step->product == PRODUCT_KEY_AND_ELEMENT || step->product == PRODUCT_KEY_AND_ELEMENTS;
    if (step->flags & STEP_COUNTS) {
        write_header(opening, ':', min_i64(assembly->tally, step->most));
    } else if (assembly->tally == 0 && (names_key || step->product == PRODUCT_ELEMENT)) {
        (names_key ? write_nil_array : write_nil)(opening, protocol);
    } else if (names_key) {
        write_header(opening, '*', step->shape == SHAPE_SCORED_FLAT ? 3 : 2);
        write_bulk(opening, operation_key(assembly->operation, assembly->listing.source_count - 1));
        if (step->product == PRODUCT_KEY_AND_ELEMENTS)
            shape_opening(step->shape, protocol, assembly->tally, opening);
    } else if (step->product != PRODUCT_ELEMENT) {
        shape_opening(step->shape, protocol, assembly->tally, opening);
    }
}

static void finish(struct assembly *assembly) {
    struct operation *operation = assembly->operation;
    int protocol = errand_protocol(operation->errand);
    if (operation->step.flags & STEP_STORES) {
        staging_add_result(operation, reply_text(assembly->listing.extra), assembly->tally);
        return;
    }
    (is_string(&operation->step) ? finish_strings : finish_elements)(assembly, protocol);
    slice_release(&operation->reply);
    operation->reply = text_slice(&assembly->opening);
    operation->state = OPERATION_DONE;
}

static void take_turn(struct task *task) {
    struct assembly *assembly = CONTAINER_OF(task, struct assembly, task);
    struct operation *operation = assembly->operation;
    for (size_t work = 0; assembly->next_part < assembly->listing.part_count &&
                          operation->state != OPERATION_DONE;) {
        if (work >= TURN_BYTES && !has_written(&operation->step) && !account_has_room(0)) {
            operation_fail(operation, OUTCOME_NO_ROOM);
            break;
        }
        if (work >= TURN_BYTES) {
            loop_yield(operation->errand->splitter->router->loop, task);
            return;
        }
        work += is_string(&operation->step) ? take_string(assembly) : take_elements(assembly);
    }
    if (operation->state != OPERATION_DONE)
        finish(assembly);
    listing_release(&assembly->listing);
    text_release(&assembly->scratch);
    algebra_free(assembly->algebra);
    XXH3_freeState(assembly->digest);
    account_free(assembly, sizeof *assembly);
    errand_release(operation->errand);
}

/* Returns the memory that the reply will take besides what is held already. */
static size_t prepare(struct assembly *assembly) {
    struct operation *operation = assembly->operation;
    struct listing *listing = &assembly->listing;
    size_t bytes = 0;
    for (struct part *part = listing->parts; part < listing->parts + listing->part_count; part++) {
        if (!(part->flags & (PART_INLINE | PART_ZEROS)))
            held_fill(operation, part);
        if (part->data.block)
            part_open(part, operation->step.shape);
        if (part->flags & (PART_COMPRESSED | PART_ZEROS) && frames_strings(operation->step.product))
            bytes += (size_t)part->count;
        else if (part->data.bytes.len < LARGE_MESSAGE || operation->step.shape > SHAPE_MAP ||
                 operation->step.flags & (STEP_REVERSES | STEP_PICKS))
            bytes += part->data.bytes.len;
        assembly->tally += is_string(&operation->step) ? 0 : part->count;
    }
    /* Too many picks for one step are made here, from the whole key. */
    if (operation->step.flags & STEP_PICKS && span_starts(listing->extra, ":1")) {
        int64_t picks = llabs(operation->step.most);
        operation->step.flags |= STEP_SHUFFLES | (operation->step.most < 0 ? STEP_REPEATS : 0);
        bytes = (size_t)assembly->tally * sizeof(struct span) +
                (bytes / (size_t)max_i64(assembly->tally, 1) + 8) * (size_t)picks * 3;
        assembly->tally = picks;
    }
    if (operation->step.product == PRODUCT_DIGEST) {
        assembly->digest = XXH3_createState();
        XXH3_64bits_reset(assembly->digest);
    } else if (!frames_strings(operation->step.product)) {
        int64_t size = 0;
        reply_to_integer(listing->extra, &size);
        assembly->bits = bit_range_of(operation->statement, size);
        assembly->offset = assembly->bits.start / 8;
        assembly->tally = operation->step.product == PRODUCT_BIT_COUNT ? 0 : -1;
    }
    return bytes;
}

void assembly_start(struct operation *operation, struct slice signal, struct span items) {
    struct assembly *assembly = account_alloc(sizeof *assembly);
    const struct step *step = &operation->step;
    *assembly = (struct assembly){.task.run = take_turn, .operation = operation};
    listing_read(&assembly->listing, signal, items);
    size_t bytes = prepare(assembly);
    bool has_room = bytes < TURN_BYTES || has_written(step) || account_has_room(bytes);
    if (step->product >= PRODUCT_UNION && step->product <= PRODUCT_DIFFERENCE) {
        assembly->algebra = algebra_new(step->product, &assembly->listing);
        assembly->tally = 0;
        has_room &= assembly->algebra != NULL;
    }
    if (!has_room)
        operation_fail(operation, OUTCOME_NO_ROOM);
    errand_hold(operation->errand);
    take_turn(&assembly->task);
}
