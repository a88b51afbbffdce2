/* Any bytes give either keys whose figures make sense, or one line of error with an offset. The
 * keys go through every form of the report, whose rules must load. */
#include <assert.h>
#include <stdlib.h>

#include "keycap/config.h"
#include "keycap/memory.h"
#include "keycap/rdb.h"
#include "tools/report.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void visit(void *report, const struct rdb_key *key) {
    assert(key->database >= 0 && key->name.len <= RDB_NAME_MAX && key->memory > 0);
    assert(key->elements >= RDB_UNKNOWN && key->largest_element >= RDB_UNKNOWN);
    assert(key->expires_at >= 0);
    report_count(report, key->name, key->memory);
    report_offer(report, &(struct report_key){.name = key->name,
                                              .type = span_of(key->type),
                                              .encoding = span_of(key->encoding),
                                              .memory = key->memory,
                                              .elements = key->elements,
                                              .expires_at = key->expires_at});
}

static void check_is_text(const char *text, size_t len) {
    for (size_t i = 0; i < len; i++)
        assert(text[i] == '\n' || ((unsigned char)text[i] >= ' ' && text[i] != '\x7f'));
}

static void check_report(struct report *report, bool is_rules) {
    char *text = NULL;
    size_t len = 0;
    FILE *out = open_memstream(&text, &len);
    bool written = report_write(report, out);
    assert(written);
    fclose(out);
    check_is_text(text, len);
    if (is_rules) {
        struct config *config = config_parse("rules", text, len, &(struct config_error){0});
        assert(config);
        config_free(config);
    }
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct report_options options = {
        .format = size % 3, .suggest = size % 4 == 0, .top = 3, .source = "fuzz"};
    struct report *report = report_new(&options);
    char *copy = mem_copy((const char *)data, size);
    FILE *file = fmemopen(copy, size, "r");
    struct rdb_outcome outcome;
    if (rdb_read(file, visit, report, &outcome))
        assert(outcome.length + outcome.more_follows <= size);
    else
        assert(strstr(outcome.error, " at offset ") && !strchr(outcome.error, '\n'));
    check_is_text(outcome.error, strlen(outcome.error));
    check_report(report, options.suggest);
    report_free(report);
    fclose(file);
    free(copy);
    return 0;
}
