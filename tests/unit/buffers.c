/* Each buffer is fed from one long array, and must always hold a known stretch of it. */
#include <criterion/criterion.h>

#include "keycap/buffer.h"
#include "keycap/memory.h"
#include "support/random.h"

enum { SEEDS = 30, STEPS = 200, LARGEST = 10 * LARGE_MESSAGE, SOURCE = 4 << 20, PARTS = 4 };

static char source[SOURCE];

static void fill_source(void) {
    struct rng rng = {1};
    for (size_t i = 0; i < SOURCE; i++)
        source[i] = (char)rng_between(&rng, 1, 255);
}

TestSuite(buffers, .init = fill_source);

struct model {
    struct rng rng;
    size_t start;
    size_t end;
    struct slice kept; /* must not change, whatever happens to the buffer that it came from */
    size_t kept_at;
};

static size_t random_size(struct rng *rng) {
    if (rng_one_in(rng, 8))
        return (size_t)rng_between(rng, LARGE_MESSAGE - 2, LARGE_MESSAGE + 2);
    static const int bounds[] = {3, 100, 100, 100, 3000, 3000, LARGEST};
    return (size_t)rng_below(rng, RNG_PICK(rng, bounds));
}

static struct span next_bytes(struct model *model) {
    size_t len = (size_t)min_i64((int64_t)random_size(&model->rng), (int64_t)(SOURCE - model->end));
    model->end += len;
    return (struct span){source + model->end - len, len};
}

static size_t take_some(struct model *model) {
    int held = (int)(model->end - model->start);
    int left = rng_below(&model->rng, rng_one_in(&model->rng, 2) ? held + 1 : 3);
    size_t len = (size_t)max_i64(held - left, 0);
    model->start += len;
    return len;
}

static void expect_source(struct span bytes, size_t at, size_t len) {
    if (!span_equals(bytes, (struct span){source + at, len}))
        cr_assert_fail("not the %zu bytes at %zu", len, at);
}

/* Checks the slice that was kept last, and keeps this one instead. */
static void swap_kept(struct model *model, struct slice slice, size_t at) {
    expect_source(model->kept.bytes, model->kept_at, model->kept.bytes.len);
    slice_release(&model->kept);
    if (slice.block)
        slice.block->refs++;
    model->kept = slice;
    model->kept_at = at;
}

static void run_model(void (*run)(struct model *)) {
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        int64_t before = account_total();
        struct model model = {.rng = {seed}};
        run(&model);
        swap_kept(&model, (struct slice){0}, 0);
        cr_assert_eq(account_total(), before, "seed %u leaves memory on the account", seed);
    }
}

static void add_to_outbox(struct model *model, struct outbox *outbox) {
    struct span bytes = next_bytes(model);
    size_t at = model->end - bytes.len;
    struct slice message =
        rng_one_in(&model->rng, 2) ? slice_keep(slice_borrow(bytes)) : slice_borrow(bytes);
    struct slice placed = outbox_add(outbox, message);
    expect_source(placed.bytes, at, bytes.len);
    if (message.block && bytes.len >= LARGE_MESSAGE)
        cr_assert_eq(placed.bytes.data, message.bytes.data, "a large message was copied");
    if (rng_one_in(&model->rng, 10))
        swap_kept(model, placed, at);
    slice_release(&message);
}

static void drain_outbox(struct model *model, struct outbox *outbox) {
    size_t at = model->start;
    for (size_t left = take_some(model); left > 0;) {
        struct iovec parts[PARTS];
        int count = outbox_peek(outbox, parts, PARTS);
        cr_assert(count > 0 && count <= PARTS);
        size_t seen = 0;
        for (int i = 0; i < count; seen += parts[i++].iov_len)
            expect_source((struct span){parts[i].iov_base, parts[i].iov_len}, at + seen,
                          parts[i].iov_len);
        size_t sent = seen < left ? seen : left;
        outbox_drop(outbox, sent);
        at += sent;
        left -= sent;
    }
}

static void run_outbox(struct model *model) {
    struct outbox outbox = {0};
    for (int step = 0; step < STEPS; step++) {
        if (rng_one_in(&model->rng, 50)) {
            outbox_clear(&outbox);
            model->start = model->end;
        } else {
            (rng_one_in(&model->rng, 4) ? drain_outbox : add_to_outbox)(model, &outbox);
        }
        cr_assert_eq(outbox.bytes, model->end - model->start);
    }
    outbox_clear(&outbox);
}

Test(buffers, an_outbox_gives_back_what_was_added_in_order) {
    run_model(run_outbox);
}

static void read_into_inbox(struct model *model, struct inbox *inbox) {
    struct span bytes = next_bytes(model);
    if (!inbox->block && rng_one_in(&model->rng, 2)) {
        inbox_keep(inbox, bytes);
        return;
    }
    size_t wanted = bytes.len + (size_t)rng_between(&model->rng, 1, 100);
    int64_t growth = (int64_t)inbox_growth(inbox, wanted);
    int64_t before = account_total();
    struct iovec space = inbox_reserve(inbox, wanted);
    cr_assert_geq(space.iov_len, wanted);
    cr_assert_leq(account_total() - before, growth ? growth + (int64_t)sizeof(struct block) : 0);
    memcpy(space.iov_base, bytes.data, bytes.len);
    inbox->block->used += bytes.len;
}

static void run_inbox(struct model *model) {
    struct inbox inbox = {0};
    for (int step = 0; step < STEPS; step++) {
        if (rng_one_in(&model->rng, 10))
            swap_kept(model, inbox_slice(&inbox), model->start);
        if (rng_one_in(&model->rng, 3))
            inbox_keep(&inbox, span_from(inbox_slice(&inbox).bytes, take_some(model)));
        else
            read_into_inbox(model, &inbox);
        expect_source(inbox_slice(&inbox).bytes, model->start, model->end - model->start);
    }
    inbox_clear(&inbox);
}

Test(buffers, an_inbox_holds_the_unused_bytes_in_one_piece) {
    run_model(run_inbox);
}

Test(buffers, a_few_bytes_do_not_keep_a_large_block_alive) {
    struct inbox inbox = {0};
    int64_t before = account_total();
    inbox_keep(&inbox, (struct span){source, SOURCE});
    struct slice end = inbox_slice(&inbox);
    end.bytes = span_from(end.bytes, SOURCE - LARGE_MESSAGE);
    struct slice kept = slice_keep(end);
    inbox_keep(&inbox, end.bytes);
    cr_expect_lt(account_total() - before, 3 * LARGE_MESSAGE);
    slice_release(&kept);
    inbox_clear(&inbox);
}

static void run_text(struct model *model) {
    struct text text = {0};
    for (int step = 0; step < STEPS; step++) {
        if (rng_one_in(&model->rng, 10))
            swap_kept(model, text_slice(&text), model->start);
        if (rng_one_in(&model->rng, 8)) {
            text_restart(&text);
            model->start = model->end;
        }
        struct span bytes = next_bytes(model);
        if (rng_one_in(&model->rng, 2))
            text_printf(&text, "%.*s", (int)bytes.len, bytes.data);
        else
            text_append(&text, bytes);
        expect_source(text_slice(&text).bytes, model->start, model->end - model->start);
    }
    text_release(&text);
}

Test(buffers, a_text_holds_all_that_was_appended_since_its_restart) {
    run_model(run_text);
}
