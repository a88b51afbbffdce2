#include "split/twin.h"

enum { TRAIL_STEPS = 14, SHOWN_COMMAND = 200, SHOWN_REPLY = 700, CONTEXT_BYTES = 60 };

struct step {
    struct step *earlier;
    int number;
    int pipeline; /* The number of its first step. */
    int lane;
    bool queued;
    const char *line;
    /* The rest lasts only while the pipeline is compared. */
    struct reply *command;
    struct reply *got;
    struct inquiry inquiry;
};

struct twin *twin_beside(struct split_rig rig, const struct proxy *second) {
    struct twin *twin = scratch(sizeof *twin);
    *twin = (struct twin){.rig = rig, .oracle = server_start(PROMPT_SERVER), .title = "failure"};
    for (int lane = 0; lane < LANES; lane++) {
        struct conn *(*open)(int) = lane % 2 ? conn_open_resp3 : conn_open;
        twin->clients[lane] = open(lane < 2 ? rig.proxy->port : second->port);
        twin->oracles[lane] = open(twin->oracle->port);
    }
    return twin;
}

struct twin *twin_start(struct split_rule rule) {
    struct split_rig rig = split_rig_on_server(server_start(PROMPT_SERVER), rule, "");
    return twin_beside(rig, rig.proxy);
}

static void print_step(const struct step *step) {
    fprintf(stderr, "  %5d  pipeline %d, process %d, RESP%d%s: %.*s%s\n", step->number,
            step->pipeline, 1 + step->lane / 2, 2 + step->lane % 2, step->queued ? ", MULTI" : "",
            SHOWN_COMMAND, step->line, strlen(step->line) > SHOWN_COMMAND ? "..." : "");
}

static bool mentions(const struct step *step, const char *const keys[]) {
    for (const char *const *key = keys; *key; key++)
        if (strstr(step->line, *key))
            return true;
    return !keys[0];
}

static _Noreturn void fail_with_trail(const struct twin *twin, const struct step *last,
                                      const char *const keys[], const char *why) {
    const struct step *trail[TRAIL_STEPS];
    int count = 0;
    for (const struct step *step = last; step && count < TRAIL_STEPS; step = step->earlier)
        if (mentions(step, keys))
            trail[count++] = step;
    fprintf(stderr, "%s/%s, %s, after:\n", criterion_current_test->category,
            criterion_current_test->name, twin->title);
    while (count > 0)
        print_step(trail[--count]);
    FAIL("%s: %s", twin->title, why);
}

void twin_fail(const struct twin *twin, const char *key, const char *why) {
    fail_with_trail(twin, twin->latest, (const char *[]){key, NULL}, why);
}

/* Keys are known by the colon in their names. */
static _Noreturn void fail_at_step(const struct twin *twin, const struct step *step,
                                   const char *why) {
    const char *keys[4] = {NULL};
    size_t count = 0;
    for (size_t i = 1; i < step->command->count && count + 1 < COUNT_OF(keys); i++) {
        const struct reply *word = &step->command->items[i];
        const char *name = quoted(word->text, word->length);
        if (strchr(name, ':'))
            keys[count++] = text("%.*s", (int)strlen(name) - 2, name + 1);
    }
    fail_with_trail(twin, step, keys,
                    text("command %d: %.400s\n%s", step->number, step->line, why));
}

static const char *excerpt(const struct reply *reply, size_t from) {
    size_t length = reply->raw_length - from;
    return text("%s%.*s", from ? "..." : "", SHOWN_REPLY,
                quoted(reply->raw + from, length < SHOWN_REPLY ? length : SHOWN_REPLY));
}

/* Long replies are shown from just before their first difference. */
static const char *both_replies(const struct reply *got, const struct reply *answer) {
    if (got->raw_length < SHOWN_REPLY && answer->raw_length < SHOWN_REPLY)
        return text("Redis:  %c %s\nkeycap: %c %s", answer->type,
                    reply_show(reply_decode(answer->raw, answer->raw_length)), got->type,
                    reply_show(reply_decode(got->raw, got->raw_length)));
    size_t same = 0;
    while (same < got->raw_length && same < answer->raw_length &&
           got->raw[same] == answer->raw[same])
        same++;
    size_t from = same > CONTEXT_BYTES ? same - CONTEXT_BYTES : 0;
    return text("Redis:  %s\nkeycap: %s", excerpt(answer, from), excerpt(got, from));
}

static void judge(struct twin *twin, const struct step *step, const struct reply *got,
                  const struct reply *answer, const struct reply *choices) {
    const char *why = disagreement(step->command, got, answer, choices);
    if (why)
        fail_at_step(twin, step, text("%s\n%s", why, both_replies(got, answer)));
    twin->replies++;
    twin->errors += answer->type == '-';
}

static void require_same(const struct twin *twin, const struct step *step,
                         const struct reply *answer) {
    if (!same_bytes(step->got, answer))
        fail_at_step(twin, step, both_replies(step->got, answer));
}

/* `result` is what the command gave when it ran: for a queued one, a part of EXEC's reply. */
static void ask_oracle(struct twin *twin, struct step *step, const struct reply *result) {
    struct conn *oracle = twin->oracles[twin->lane];
    step->inquiry = inquire(oracle, step->command, result);
    const struct reply *first = receive(oracle);
    const struct reply *answer = first;
    for (int i = 1; i < step->inquiry.commands; i++) {
        const struct reply *reply = receive(oracle);
        if (i == step->inquiry.answer)
            answer = reply;
    }
    if (step->queued)
        require_same(twin, step, answer);
    else
        judge(twin, step, step->got, answer, first);
}

/* `steps` are those between MULTI and `end`. */
static void compare_transaction(struct twin *twin, struct step *steps, struct step *end) {
    struct conn *oracle = twin->oracles[twin->lane];
    size_t count = (size_t)(end - steps);
    const struct reply *results = end->got->count == count ? end->got->items : NULL;
    for (size_t i = 0; i < count; i++)
        ask_oracle(twin, &steps[i], results ? &results[i] : NULL);
    if (end->got->nil && twin->forgives_conflicts) {
        EXPECT_OK(oracle, "DISCARD");
        return;
    }
    const struct reply *answer = call(oracle, "%s", end->line);
    if (!results || answer->type != end->got->type || !answer->count) {
        require_same(twin, end, answer);
        return;
    }
    const struct reply *next = answer->items;
    for (size_t i = 0; i < count; next += steps[i++].inquiry.commands)
        judge(twin, &steps[i], &results[i], next + steps[i].inquiry.answer, next);
}

static void compare(struct twin *twin, struct step *steps, size_t count) {
    for (struct step *step = steps; step < steps + count; step++) {
        ask_oracle(twin, step, step->got);
        if (!command_is(step->command, "MULTI"))
            continue;
        struct step *end = step + 1;
        while (end->queued)
            end++;
        compare_transaction(twin, step + 1, end);
        step = end;
    }
}

static void send_steps(struct twin *twin, struct step *steps, size_t count, char *lines) {
    struct bytes *output = &twin->clients[twin->lane]->output;
    int pipeline = twin->latest ? twin->latest->number + 1 : 1;
    bool in_transaction = false;
    for (size_t i = 0; i < count; i++) {
        const char *line = strsep(&lines, "\n");
        size_t start = output->length;
        encode_command(output, line);
        struct reply *command = reply_decode(output->data + start, output->length - start);
        in_transaction &= !command_is(command, "EXEC") && !command_is(command, "DISCARD");
        steps[i] =
            (struct step){twin->latest, pipeline + (int)i, pipeline, twin->lane, in_transaction,
                          line,         .command = command};
        twin->latest = &steps[i];
        in_transaction |= command_is(command, "MULTI");
    }
    REQUIRE(!in_transaction, "a transaction does not end");
}

static const char *why_no_reply(const struct twin *twin) {
    const char *log = read_file(text("%s/log", twin->rig.redis->folder));
    const char *crash = strstr(log, "BUG REPORT START");
    if (crash)
        return text("Redis crashed: %.1200s", crash);
    return twin->clients[twin->lane]->closed ? "keycap closed the connection" : "no reply";
}

static void receive_steps(struct twin *twin, struct step *steps, size_t count) {
    struct conn *client = twin->clients[twin->lane];
    for (struct step *step = steps; step < steps + count; step++) {
        if (!try_receive(client, client->timeout_ms))
            fail_at_step(twin, step, why_no_reply(twin));
        /* Taken from the connection, which would free it too soon. */
        struct reply **kept = &client->replies[(client->replies_read - 1) % REPLIES_KEPT];
        step->got = *kept;
        *kept = NULL;
    }
}

void agree(struct twin *twin, const char *format, ...) {
    struct bytes lines = {0};
    va_list arguments;
    va_start(arguments, format);
    bytes_vprintf(&lines, format, arguments);
    va_end(arguments);
    defer(free, lines.data);
    size_t count = lines.data[lines.length - 1] != '\n';
    for (size_t i = 0; i < lines.length; i++)
        count += lines.data[i] == '\n';

    struct step *steps = scratch(count * sizeof *steps);
    send_steps(twin, steps, count, lines.data);
    receive_steps(twin, steps, count);
    compare(twin, steps, count);
    for (size_t i = 0; i < count; i++) {
        reply_free(steps[i].command);
        reply_free(steps[i].got);
    }
}

void agree_on_key(struct twin *twin, const char *key) {
    const char *type = call(twin->oracle->admin, "TYPE %s", key)->text;
    const char *read = text("EXISTS %s", key);
    FOR_EACH_KIND(kind) {
        if (!strcmp(kind->type, type))
            read = kind_read(kind, key);
    }
    agree(twin, "TYPE %s\nPTTL %s\n%s", key, key, read);
}

void twin_split(struct twin *twin, const struct kind *kind, const char *key, int count) {
    kind_fill(twin->oracle->admin, kind, key, count);
    kind_split(&twin->rig, kind, key, count);
}

void twin_split_all(struct twin *twin, int count) {
    FOR_EACH_KIND(kind) {
        twin_split(twin, kind, kind->key, count);
    }
}
