#include "gather.h"

enum { RECORD_LEN = 4 * NUMBER_LEN + 1 };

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

static void read_source(struct listing *listing, struct span reply) {
    struct source *source = &listing->sources[listing->source_count];
    struct span items;
    *source = (struct source){.exists = reply_open(reply, &items) > 0, .end = listing->part_count};
    listing->source_count++;
    if (!source->exists)
        return;
    struct span generation = reply_text(reply_take(&items));
    struct span records = reply_text(reply_take(&items));
    source->end += records.len / RECORD_LEN;
    listing->parts = mem_resize(listing->parts, (source->end + 1) * sizeof *listing->parts);
    for (const char *at = records.data; listing->part_count < source->end; at += RECORD_LEN) {
        struct part *part = &listing->parts[listing->part_count++];
        int64_t numbers[4];
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            numbers[i] = number_read(at + i * NUMBER_LEN);
        *part = (struct part){.id = numbers[0],
                              .stamp = numbers[1],
                              .from = numbers[2],
                              .count = numbers[3],
                              .flags = (unsigned char)at[RECORD_LEN - 1],
                              .source = listing->source_count - 1};
        if (generation.len == GENERATION_LEN)
            memcpy(part->generation.digits, generation.data, GENERATION_LEN);
        if (part->flags & PART_INLINE)
            part->data = (struct slice){reply_take(&items), listing->signal.block};
        source->count += part->count;
    }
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
