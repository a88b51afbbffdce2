/* XADD's own trimming counts towards the verdict. */
#include "budget/cases.h"

#define THREE_ENTRIES "XADD @ 1 f v; XADD @ 2 f v; XADD @ 3 f v"

SCENARIO(budget_streams, a_full_stream_takes_an_entry_that_pushes_another_out) {
    static const struct write_case cases[] = {
        {THREE_ENTRIES, "XADD @ MAXLEN 3 4 f v", "XADD @ MAXLEN 4 5 f v"},
        {THREE_ENTRIES, "XADD @ NOMKSTREAM maxlen = 3 4 f v", "XADD @ NOMKSTREAM 5 f v"},
        {THREE_ENTRIES, "XADD @ MAXLEN 0 4 f v", ""},
        {THREE_ENTRIES, "XADD @ MAXLEN 2 4 f v; XADD @ MAXLEN 100 5 f v", "XADD @ 6 f v"},
        {THREE_ENTRIES, "", "XADD @ MAXLEN ~ 4 4 f v"},
        {THREE_ENTRIES, "", "XADD @ 4 MAXLEN 1"},
        {THREE_ENTRIES, "XADD @ MINID 2 4 f v", "XADD @ MINID 2 5 f v"},
        {THREE_ENTRIES, "XADD @ MINID = 1-1 4 f v", "XADD @ MINID 0 5 f v"},
        {THREE_ENTRIES, "XADD @ MINID 100 4 f v", ""},
        {THREE_ENTRIES, "XDEL @ 2; XADD @ 4 f v", "XADD @ 5 f v"},
    };
    RUN_CASES(rig_with_rules(RULE("max_elements: 3")), USUAL_ROUTES | USER_WITHOUT_WATCH, cases);
}

/* Redis would trim only whole nodes of 100 entries, and so pass the budget. */
SCENARIO(budget_streams, an_approximate_maxlen_within_the_budget_is_made_exact) {
    enum { BUDGET = 10, WRITES = 250 };
    static const struct {
        const char *option;
        int least;
    } trims[] = {{"~ 10", 10}, {"~ 6", 6}, {"~ 10 LIMIT 1000", 10}};
    struct rig rig = rig_with_rules(RULE("max_elements: 10"));
    for (size_t trim = 0; trim < COUNT_OF(trims); trim++) {
        for (int id = 1; id <= WRITES; id++) {
            queue(rig.client, "XADD k:%zu MAXLEN %s %d f v", trim, trims[trim].option, id);
            queue(rig.client, "XLEN k:%zu", trim);
        }
        for (int id = 1; id <= WRITES; id++) {
            long long length = EXPECT_NEXT(rig.client, text("%d-0", id), ":*")->integer;
            REQUIRE(length <= BUDGET && (length == id || length >= trims[trim].least),
                    "MAXLEN %s left %lld of %d entries", trims[trim].option, length, id);
        }
    }
}

SCENARIO(budget_streams, an_approximate_maxlen_is_made_exact_in_a_transaction) {
    struct rig rig = rig_with_rules(RULE("max_elements: 3"));
    collection_fill(rig.client, &collections[STREAM], "k:a", 3);
    queue_joined(rig.client, "MULTI; XADD k:a MAXLEN ~ 3 * f v; XLEN k:a; EXEC");
    EXPECT_NEXT(rig.client, "+OK", "+QUEUED", "+QUEUED", "[*-* :3]");
}

SCENARIO(budget_streams, an_approximate_minid_is_no_way_round_the_budget) {
    struct rig rig = rig_with_rules(RULE("max_elements: 3"));
    for (int id = 1; id <= 10; id++) {
        call(rig.client, "XADD k:a MINID ~ %d %d f v", id > 2 ? id - 2 : 0, id);
        EXPECT(rig.direct, text(":%d", id < 3 ? id : 3), "XLEN k:a");
    }
}
