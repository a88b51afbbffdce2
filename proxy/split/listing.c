#include "gather.h"

void part_open(struct part *part, enum shape shape) {
    struct span reply = part->data.bytes;
    int64_t count = reply_open(reply, &part->data.bytes);
    if (count < 0) {
        part->data.bytes = reply_text(reply);
        return;
    }
    /* A row's count would be wrong for a piece that was changed round keycap. */
    bool is_flat =
        shape >= SHAPE_MAP && reply.data[0] != '%' && !span_starts(part->data.bytes, "*");
    part->count = is_flat ? count / 2 : count;
}

static int64_t take_number(struct span *items) {
    int64_t number = 0;
    reply_to_integer(reply_take(items), &number);
    return number;
}

/* The rest of the items are each the number of a part, and its data. */
static void take_data(struct listing *listing, size_t first_part, struct span items) {
    while (items.len > 0) {
        struct part *part = &listing->parts[first_part + (size_t)take_number(&items)];
        part->data = (struct slice){reply_take(&items), listing->signal.block};
        part->flags |= PART_INLINE;
    }
}

static void read_source(struct listing *listing, struct span reply) {
    struct source *source = &listing->sources[listing->source_count++];
    struct span items;
    size_t first_part = listing->part_count;
    *source = (struct source){.exists = reply_open(reply, &items) > 0, .end = first_part};
    if (!source->exists)
        return;
    struct span generation = reply_text(reply_take(&items));
    int64_t adopted = take_number(&items);
    struct span rows = reply_text(reply_take(&items));
    int64_t from = take_number(&items);
    int64_t left = source->count = take_number(&items);
    source->is_string = take_number(&items);
    source->end += rows.len / ROW_LEN;
    listing->parts = mem_resize(listing->parts, (source->end + 1) * sizeof *listing->parts);
    for (const char *at = rows.data; listing->part_count < source->end; at += ROW_LEN, from = 0) {
        struct part *part = &listing->parts[listing->part_count++];
        struct row row = row_read(at);
        *part = (struct part){.id = row.id,
                              .stamp = row.stamp,
                              .from = from,
                              .count = min_i64(row.count - from, left),
                              .flags = source->is_string ? (unsigned)row.bound : 0,
                              .source = listing->source_count - 1};
        if (generation.len == GENERATION_LEN)
            memcpy(part->generation.digits, generation.data, GENERATION_LEN);
        if (row.id != adopted && !(part->flags & PART_ZEROS) &&
            (part->count == row.count || part->flags & PART_COMPRESSED))
            part->flags |= PART_FETCHABLE;
        left -= part->count;
    }
    take_data(listing, first_part, items);
}

void listing_read(struct listing *listing, struct slice signal, struct span items) {
    int64_t count = reply_open(signal.bytes, &(struct span){0});
    signal.block->refs++;
    *listing = (struct listing){.signal = signal,
                                .extra = reply_take(&items),
                                .sources = mem_zalloc((size_t)count * sizeof(struct source))};
    while (items.len > 0)
        read_source(listing, reply_take(&items));
}

void listing_release(struct listing *listing) {
    slice_release(&listing->signal);
    free(listing->sources);
    free(listing->parts);
}
