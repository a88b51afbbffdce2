/* Stores what is too long for one step under a generation of its own, a turn at a time. The step
 * then puts it in place at once. Whatever is left over is removed afterwards. */
#include "operation.h"

#include <inttypes.h>

#define LEASE_MS "3000"

enum {
    /* A longer value would cost more in Lua than its extra round trips do. */
    LONGEST_IN_SCRIPT = 64 * 1024,
    /* So that a range need not be decoded from far away, nor a write thaw very much. */
    MOST_CONTENT = 16 * 1024 * 1024,
    LONGEST_NUMBER = 5120,
    TURN_CALLS = 128,
    TURN_ITEMS = 2000,
};

enum staging_kind { STAGING_STRING, STAGING_RESULT, STAGING_COPIES };

struct staging {
    struct staging *next;
    struct operation *operation;
    struct batch batch;
    enum staging_kind kind;
    size_t key;
    struct generation generation;
    bool is_stored;
    bool has_begun;
    bool has_gained;
    struct text ids; /* of all that may have been stored, as numbers */

    const struct span *value;
    struct span input;
    int64_t limit;
    bool compresses;
    bool decodes;
    size_t block; /* the bytes to try in the next frame */
    struct text frames;
    int64_t content;
    struct text settings;
};

static struct staging *staging_new(struct operation *operation, enum staging_kind kind,
                                   size_t key) {
    struct staging *staging = account_alloc(sizeof *staging);
    *staging = (struct staging){
        .operation = operation, .kind = kind, .key = key, .generation = generation_new()};
    LL_APPEND(operation->stagings, staging);
    return staging;
}

/* INCR must be able to read it. */
static bool is_number(struct span value) {
    for (size_t i = 0; i < value.len && value.len <= LONGEST_NUMBER; i++) {
        if (!strchr("0123456789+-.eE", value.data[i]))
            return false;
    }
    return value.len <= LONGEST_NUMBER;
}

bool staging_is_wanted(const struct operation *operation, size_t key, struct span value) {
    const struct terms *terms = &operation->keys[key].terms;
    return terms->bytes && !terms->is_pinned && (int64_t)value.len > terms->bytes &&
           (value.len > LONGEST_IN_SCRIPT || terms->compresses);
}

void staging_set_terms(struct staging *staging, int64_t bytes, bool compresses, bool decodes) {
    staging->limit = bytes;
    staging->compresses = compresses && !is_number(staging->input);
    staging->decodes = decodes;
}

struct staging *staging_add(struct operation *operation, size_t key, const struct span *value) {
    struct staging *staging = staging_new(operation, STAGING_STRING, key);
    const struct terms *terms = &operation->keys[key].terms;
    staging->value = value;
    staging->input = *value;
    staging->block = TURN_BYTES;
    staging_set_terms(staging, terms->bytes, terms->compresses, false);
    return staging;
}

void staging_add_result(struct operation *operation, struct span version, int64_t count) {
    struct staging *staging = staging_new(operation, STAGING_RESULT, 0);
    text_printf(&staging->settings, "\"version\":\"%.*s\",\"count\":%" PRId64, (int)version.len,
                version.data, count);
    staging_note_id(staging, 1);
}

struct staging *staging_of_copies(struct operation *operation) {
    if (!operation->stagings)
        staging_new(operation, STAGING_COPIES, 1)->is_stored = true;
    operation->stagings->has_begun = true;
    return operation->stagings;
}

void staging_add_litter(struct errand *errand, struct span key, struct span generation,
                        struct span ids) {
    struct operation *operation = operation_new_upkeep(errand, 1, &key);
    struct staging *staging = staging_new(operation, STAGING_COPIES, 0);
    memcpy(staging->generation.digits, generation.data, GENERATION_LEN);
    text_append(&staging->ids, ids);
    staging->has_begun = operation->is_silent = true;
    operation->state = OPERATION_DONE;
    LL_PREPEND(errand->first, operation);
}

struct generation staging_generation(const struct staging *staging) {
    return staging->generation;
}

void staging_note_id(struct staging *staging, int64_t id) {
    number_write(&staging->ids, id);
}

bool staging_gains(const struct staging *staging) {
    return staging->has_gained;
}

void staging_forgo_compression(struct operation *operation) {
    for (struct staging *staging = operation->stagings; staging; staging = staging->next)
        staging->compresses = false;
}

bool staging_replaces(const struct operation *operation, const struct span *argument) {
    for (const struct staging *staging = operation->stagings; staging; staging = staging->next) {
        if (staging->value == argument)
            return true;
    }
    return false;
}

static void write_name(const struct staging *staging, int64_t id, struct text *out) {
    piece_write_argument(out, &(struct piece){operation_key(staging->operation, staging->key),
                                              staging->generation, id});
}

/* Sends a command on one staged key. Sending it twice does no harm. */
static void send_on_staged(const struct staging *staging, struct batch *batch, const char *command,
                           int64_t id, struct text *arguments, int64_t count) {
    struct errand *errand = staging->operation->errand;
    struct text request = {0};
    write_header(&request, '*', 2 + count);
    write_word(&request, command);
    write_name(staging, id, &request);
    text_append(&request, text_slice(arguments).bytes);
    batch_send(batch, errand->caller,
               errand_route(errand, operation_key(staging->operation, staging->key), 0),
               text_slice(&request));
    text_release(&request);
    text_release(arguments);
}

void staging_send_lease(const struct staging *staging, struct batch *batch) {
    struct text arguments = {0};
    write_word(&arguments, "");
    write_word(&arguments, "PX");
    write_word(&arguments, LEASE_MS);
    send_on_staged(staging, batch, "SET", 0, &arguments, 3);
}

static void store_piece(struct staging *staging, struct span bytes, int64_t content,
                        bool is_compressed) {
    struct text arguments = {0};
    int64_t id = (int64_t)(text_slice(&staging->ids).bytes.len / NUMBER_LEN) + 1;
    staging_note_id(staging, id);
    staging->has_gained |= is_compressed;
    text_printf(&staging->settings, "%s[%" PRId64 ",%d,%zu]", id > 1 ? "," : "", content,
                is_compressed, bytes.len);
    write_bulk(&arguments, bytes);
    send_on_staged(staging, &staging->batch, "SET", id, &arguments, 1);
}

static void store_frames(struct staging *staging) {
    if (staging->content > 0)
        store_piece(staging, text_slice(&staging->frames).bytes, staging->content, true);
    text_release(&staging->frames);
    staging->content = 0;
}

static size_t store_plain(struct staging *staging, struct span *input) {
    size_t len = (size_t)min_i64((int64_t)input->len, staging->limit);
    store_frames(staging);
    store_piece(staging, (struct span){input->data, len}, (int64_t)len, false);
    *input = span_from(*input, len);
    return len;
}

/* A piece is as many frames as fit. Returns the bytes that it has worked on. */
static size_t compress_more(struct staging *staging) {
    size_t limit = (size_t)staging->limit;
    size_t len = (size_t)min_i64((int64_t)staging->input.len, (int64_t)staging->block);
    struct slice frame = codec_compress(staging->operation->errand->splitter,
                                        (struct span){staging->input.data, len});
    size_t size = frame.bytes.len;
    if (size >= len - len / 16) {
        staging->block = (size_t)min_i64(TURN_BYTES, 4 * staging->limit);
        for (size_t done = 0; done < len;)
            done += store_plain(staging, &staging->input);
    } else if (size > limit) {
        staging->block = (size_t)max_i64((int64_t)(len * limit / size * 15 / 16), 1);
    } else {
        if (text_slice(&staging->frames).bytes.len + size > limit ||
            staging->content + (int64_t)len > MOST_CONTENT)
            store_frames(staging);
        text_append(&staging->frames, frame.bytes);
        staging->content += (int64_t)len;
        staging->input = span_from(staging->input, len);
        if (size < limit / 2)
            staging->block = (size_t)min_i64(TURN_BYTES, 2 * (int64_t)staging->block);
    }
    slice_release(&frame);
    return len;
}

static size_t decode_more(struct staging *staging) {
    struct operation *operation = staging->operation;
    struct slice content = {0};
    if (!codec_take_frame(operation->errand->splitter, &staging->input, &content)) {
        operation_refuse_split(operation, operation_key(operation, staging->key),
                               "has a damaged piece");
        staging->input.len = content.bytes.len = 0;
    }
    while (content.bytes.len > 0)
        store_plain(staging, &content.bytes);
    slice_release(&content);
    return TURN_BYTES;
}

static void store_string(struct staging *staging) {
    for (size_t work = 0;
         staging->input.len > 0 && work < TURN_BYTES && staging->batch.count < TURN_CALLS;) {
        work += staging->decodes      ? decode_more(staging)
                : staging->compresses ? compress_more(staging)
                                      : store_plain(staging, &staging->input);
    }
    staging->is_stored = staging->input.len == 0;
    if (staging->is_stored)
        store_frames(staging);
}

static void store_result(struct staging *staging) {
    struct outbox *result = &staging->operation->rest;
    bool is_scored = staging->operation->step.type == TYPE_ZSET;
    struct text arguments = {0};
    int64_t count = 0;
    while (
        result->bytes > 0 &&
        (count % 2 == 1 || (count < TURN_ITEMS && text_slice(&arguments).bytes.len < TURN_BYTES))) {
        struct span item = reply_take(
            &(struct span){result->head->slice.bytes.data, result->head->slice.bytes.len});
        text_append(&arguments, item);
        outbox_drop(result, item.len);
        count++;
    }
    staging->is_stored = result->bytes == 0;
    if (count > 0)
        send_on_staged(staging, &staging->batch, is_scored ? "ZADD" : "SADD", 1, &arguments, count);
}

static void turn_ended(struct batch *batch) {
    struct operation *operation = CONTAINER_OF(batch, struct staging, batch)->operation;
    if (batch->worst != OUTCOME_REPLY && operation->state != OPERATION_DONE)
        operation_fail(operation, batch->worst);
    for (size_t i = 0; i < batch->count && operation->state != OPERATION_DONE; i++) {
        if (reply_is_error(batch_reply(batch, i)))
            operation_answer(operation, batch->parts[i]->reply);
    }
    batch_clear(batch);
    errand_release(operation->errand);
}

bool staging_work(struct operation *operation) {
    struct staging *staging = operation->stagings;
    while (staging && staging->is_stored)
        staging = staging->next;
    if (!staging)
        return false;
    errand_hold(operation->errand);
    staging->has_begun = true;
    staging->batch.done = turn_ended;
    /* The leases of a statement's earlier values must last too. */
    for (struct staging *each = operation->stagings; each != staging->next; each = each->next) {
        if (each == staging || (staging->value && staging->input.len != staging->value->len))
            staging_send_lease(each, &staging->batch);
    }
    (staging->kind == STAGING_RESULT ? store_result : store_string)(staging);
    return true;
}

static void cleaned(struct batch *batch) {
    struct staging *staging = CONTAINER_OF(batch, struct staging, batch);
    /* The sweep will see to the rest. */
    if (batch->worst != OUTCOME_REPLY)
        text_release(&staging->ids);
    batch_clear(batch);
    errand_release(staging->operation->errand);
}

bool staging_clean(struct operation *operation) {
    struct staging *staging = operation->stagings;
    for (; staging && !staging->has_begun; staging = operation->stagings) {
        operation->stagings = staging->next;
        text_release(&staging->ids);
        text_release(&staging->frames);
        text_release(&staging->settings);
        account_free(staging, sizeof *staging);
    }
    if (!staging)
        return false;
    struct block *ids = staging->ids.block;
    struct text others = {0};
    int64_t count = 0;
    for (; ids && ids->used > 0 && count < TURN_CALLS; count++) {
        ids->used -= NUMBER_LEN;
        write_name(staging, number_read(ids->data + ids->used), &others);
    }
    staging->has_begun = ids && ids->used > 0;
    staging->batch.done = cleaned;
    errand_hold(operation->errand);
    send_on_staged(staging, &staging->batch, "UNLINK", 0, &others, count);
    return true;
}

static void write_staging(const struct staging *staging, struct text *out) {
    struct span settings = text_slice(&staging->settings).bytes;
    text_printf(out, "{\"generation\":\"%.*s\",%s", GENERATION_LEN, staging->generation.digits,
                staging->kind == STAGING_RESULT ? "" : "\"rows\":[");
    text_append(out, settings);
    text_append(out, staging->kind == STAGING_RESULT ? SPAN("}") : SPAN("]}"));
}

void staging_write_settings(const struct operation *operation, struct text *out) {
    const struct staging *staging = operation->stagings;
    if (!staging)
        return;
    if (staging->kind != STAGING_STRING) {
        while (staging->next)
            staging = staging->next;
        text_append(out, SPAN(",\"result\":"));
        write_staging(staging, out);
        return;
    }
    for (size_t key = 0; key < operation->key_count; key++) {
        text_append(out, key == 0 ? SPAN(",\"staged\":[") : SPAN(","));
        if (staging && staging->key == key) {
            write_staging(staging, out);
            staging = staging->next;
        } else {
            text_append(out, SPAN("false"));
        }
    }
    text_append(out, SPAN("]"));
}
