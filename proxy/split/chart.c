#include "chart.h"

#include <openssl/evp.h>
#include <xxhash.h>

enum { CHARTS = 64, MOST_ROWS = 128 * 1024, LEAST_HEAT = 32, ROWS_A_COMMAND = 16 };

struct charts {
    struct chart slots[CHARTS];
    size_t rows;
    EVP_MD_CTX *digest;
};

static struct chart *slot_of(const struct errand *errand, struct span key) {
    struct splitter *splitter = errand->splitter;
    if (!splitter->charts) {
        splitter->charts = mem_zalloc(sizeof *splitter->charts);
        splitter->charts->digest = EVP_MD_CTX_new();
        EVP_DigestInit_ex2(splitter->charts->digest, EVP_sha1(), NULL);
    }
    return &splitter->charts->slots[XXH3_64bits(key.data, key.len) % CHARTS];
}

static bool is_for(const struct chart *chart, const struct errand *errand, struct span key) {
    return chart->splitter && chart->db == errand->caller->pool->identity.db &&
           span_equals(text_slice(&chart->key).bytes, key);
}

struct chart *chart_find(const struct errand *errand, struct span key) {
    struct chart *chart = errand->splitter->charts ? slot_of(errand, key) : NULL;
    if (!chart || !chart->is_ready || !is_for(chart, errand, key))
        return NULL;
    chart->heat = LEAST_HEAT;
    return chart;
}

/* A key that keeps changing its shape must earn each new chart. */
static void clear(struct chart *chart) {
    chart->heat = -(int64_t)chart->row_count / ROWS_A_COMMAND;
    chart->splitter->charts->rows -= chart->row_count;
    free(chart->rows);
    chart->rows = NULL;
    chart->row_count = 0;
    chart->is_ready = false;
}

void chart_drop(const struct errand *errand, struct span key) {
    struct chart *chart = chart_find(errand, key);
    if (chart)
        clear(chart);
}

void charts_free(struct splitter *splitter) {
    if (!splitter->charts)
        return;
    for (struct chart *chart = splitter->charts->slots; chart < splitter->charts->slots + CHARTS;
         chart++) {
        free(chart->rows);
        text_release(&chart->key);
    }
    EVP_MD_CTX_free(splitter->charts->digest);
    free(splitter->charts);
}

const struct chart_row *chart_piece(const struct chart *chart, struct span member) {
    EVP_MD_CTX *context = chart->splitter->charts->digest;
    unsigned char digest[EVP_MAX_MD_SIZE];
    EVP_DigestInit_ex2(context, NULL, NULL);
    EVP_DigestUpdate(context, member.data, member.len);
    EVP_DigestFinal_ex(context, digest, NULL);
    double hash = (double)number_read((const char *)digest);
    const struct chart_row *row = &chart->rows[chart->first_piece];
    for (size_t count = chart->row_count - chart->first_piece; count > 1; count -= count / 2)
        row += row[count / 2].bound <= hash ? count / 2 : 0;
    return row;
}

void chart_write_name(const struct chart *chart, const struct chart_row *row, struct text *out) {
    piece_write_argument(
        out, &(struct piece){text_slice(&chart->key).bytes, chart->head.generation, row->id});
}

void write_head_request(struct span key, struct text *out) {
    WRITE_COMMAND(out, SPAN("XRANGE"), key, SPAN(HEAD_EPOCH), SPAN(HEAD_EPOCH), SPAN("COUNT"),
                  SPAN("1"));
}

static bool add_rows(struct chart *chart, struct span rows, int32_t page) {
    size_t count = rows.len / ROW_LEN;
    if (count == 0 || chart->splitter->charts->rows + count > MOST_ROWS)
        return false;
    chart->splitter->charts->rows += count;
    chart->rows = mem_resize(chart->rows, (chart->row_count + count) * sizeof *chart->rows);
    for (size_t offset = 0; offset < count * ROW_LEN; offset += ROW_LEN) {
        struct row row = row_read(rows.data + offset);
        chart->rows[chart->row_count++] =
            (struct chart_row){row.bound, row.id, page, (uint16_t)offset, 0};
    }
    return true;
}

/* The pages of a level, and then the head: if its shape still stands, they belong to it. */
static void ask_for_level(struct chart *chart) {
    struct span key = text_slice(&chart->key).bytes;
    struct text request = {0};
    for (size_t i = chart->first_piece; i < chart->row_count; i++) {
        text_append(&request, SPAN("*2\r\n$3\r\nGET\r\n"));
        chart_write_name(chart, &chart->rows[i], &request);
    }
    write_head_request(key, &request);
    batch_send(&chart->batch, &chart->caller,
               (struct call){.slot = key_slot(key),
                             .flags = CALL_NO_REDIRECT,
                             .replies = 1 + (uint32_t)(chart->row_count - chart->first_piece)},
               text_slice(&request));
    text_release(&request);
}

static bool take_level(struct chart *chart, struct span replies) {
    struct head head;
    if (!head_read_reply(text_slice(&chart->key).bytes, reply_last(replies), &head) ||
        !head.is_settled)
        return false;
    if (chart->row_count == 0) {
        chart->head = head;
        chart->levels_left = head.depth;
        return add_rows(chart, head.root, IN_ROOT);
    }
    bool is_whole = heads_agree(&head, &chart->head);
    size_t end = chart->row_count;
    for (; chart->first_piece < end && is_whole; chart->first_piece++) {
        struct span page = reply_take(&replies);
        is_whole =
            !reply_is_error(page) && add_rows(chart, reply_text(page), (int32_t)chart->first_piece);
    }
    chart->levels_left--;
    return is_whole;
}

static void level_arrived(struct batch *batch) {
    struct chart *chart = CONTAINER_OF(batch, struct chart, batch);
    bool goes_on = batch->worst == OUTCOME_REPLY && take_level(chart, batch_reply(batch, 0));
    batch_clear(batch);
    if (goes_on && chart->levels_left > 0) {
        ask_for_level(chart);
        return;
    }
    caller_destroy(&chart->caller);
    chart->is_loading = false;
    chart->is_ready = true;
    if (!goes_on) {
        clear(chart);
        chart->heat -= LEAST_HEAT * ROWS_A_COMMAND;
    }
}

void chart_warm(const struct errand *errand, struct span key, int64_t commands) {
    struct chart *chart = slot_of(errand, key);
    if (chart->is_loading || errand->splitter->stopping)
        return;
    if (!is_for(chart, errand, key)) {
        chart->heat -= commands;
        if (chart->heat > 0)
            return;
        chart->splitter = errand->splitter;
        clear(chart);
        chart->heat = 0;
        chart->db = errand->caller->pool->identity.db;
        text_restart(&chart->key);
        text_append(&chart->key, key);
    }
    chart->heat = min_i64(chart->heat + commands, LEAST_HEAT);
    if (chart->is_ready || chart->heat < LEAST_HEAT)
        return;
    errand->caller->pool->users++;
    caller_init(&chart->caller, errand->caller->pool, NULL);
    chart->is_loading = true;
    chart->first_piece = 0;
    chart->batch.done = level_arrived;
    ask_for_level(chart);
}
