/* What an operator is shown of keys that keycap has split. */
#include "split/kinds.h"
#include "tools/rdb_rig.h"
#include "tools/tool.h"

/* Enough pieces for a table with pages. */
enum { SIZE = 100 };

static struct split_rig rig_with_split_keys(void) {
    skip_in_control_run();
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    FOR_EACH_KIND(kind) {
        kind_split(&rig, kind, kind->key, SIZE);
    }
    return rig;
}

SCENARIO(split_reports, keycap_key_and_top_show_whole_keys) {
    struct split_rig rig = rig_with_split_keys();
    FOR_EACH_KIND(kind) {
        const char *size = kind == &kinds[KIND_STRING]
                               ? text("value_bytes :%d", SIZE * ELEMENT_BYTES)
                               : text("elements :%d", SIZE);
        EXPECT(rig.client, text("* type %s split :1 * %s *", kind->type, size), "KEYCAP KEY %s",
               kind->key);
        WAIT_UNTIL(reply_is(call(rig.client, "KEYCAP TOP"), text("* %s *", kind->key)));
    }
    cr_assert_not(reply_is(call(rig.client, "KEYCAP TOP"), "*" PIECE_MARK "*"));
}

static void expect_whole_keys(json_t *report) {
    cr_assert_str_eq(reported_names(report), "k:hash k:list k:set k:string k:zset");
    cr_assert_eq(json_number(reported_prefix(report, "k:"), "keys"), KINDS);
    FOR_EACH_KIND(kind) {
        json_t *key = reported_key(report, kind->key);
        cr_assert_str_eq(json_text(key, "type"), kind->type);
        cr_assert_str_eq(json_text(key, "encoding"), "split");
        if (kind == &kinds[KIND_STRING])
            cr_assert_eq(json_number(key, "value_bytes"), SIZE * ELEMENT_BYTES);
        else
            cr_assert_eq(json_number(key, "elements"), SIZE);
    }
}

SCENARIO(split_reports, scan_and_rdb_show_whole_keys) {
    struct split_rig rig = rig_with_split_keys();
    expect_whole_keys(TOOL_JSON("scan", backend_option(rig.redis->port)));
    expect_whole_keys(TOOL_JSON("rdb", save_file(rig.redis)));
}
