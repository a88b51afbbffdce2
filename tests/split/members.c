/* Scans and random picks over pieces, and pieces that merge. */
#include "split/kinds.h"

enum { STAYING = 150, PASSING = 900, CHURN = 60, MOST_PAGES = 5000 };

#define FOR_EACH_KIND_WITH_MEMBERS(name)                                                           \
    for (const struct kind *(name) = kinds + KIND_SET; (name) < kinds + KINDS; (name)++)

/* Small keys then need several pages too. */
#define NOTHING_COMPACT "hash-max-ziplist-entries 0\nzset-max-ziplist-entries 0\n"

static const char *const scans[KINDS] = {
    [KIND_SET] = "SSCAN", [KIND_HASH] = "HSCAN", [KIND_ZSET] = "ZSCAN"};

static long member_number(const struct reply *member, int bound) {
    long number = strtol(member->text + 1, NULL, 10);
    REQUIRE(member->text[0] == 'e' && number < bound, "%s was never added", member->text);
    return number;
}

/* Returns the next cursor, which passes through a double as it does in some clients. */
static long long scan_page(struct conn *client, const struct kind *kind, long long cursor,
                           bool seen[]) {
    struct reply *page =
        EXPECT(client, "[* [*]]", "%s %s %lld COUNT 10", scans[kind - kinds], kind->key, cursor);
    for (size_t i = 0; i < page->items[1].count; i += kind == &kinds[KIND_SET] ? 1 : 2)
        seen[member_number(&page->items[1].items[i], STAYING + PASSING)] = true;
    return (long long)strtod(page->items[0].text, NULL);
}

/* Between pages, members come until there are STAYING + PASSING, or go until STAYING are left. */
static void scan_during_change(const struct split_rig *rig, struct conn *const scanners[2],
                               const struct kind *kind, bool growing) {
    bool seen[STAYING + PASSING] = {false};
    long long cursor = 0;
    int pages = 0;
    do {
        REQUIRE(pages < MOST_PAGES, "the scan of %s does not end", kind->key);
        cursor = scan_page(scanners[pages % 2], kind, cursor, seen);
        int first = STAYING + CHURN * pages++;
        if (first < STAYING + PASSING)
            EXPECT(rig->client, ":60", "%s",
                   (growing ? kind_add : kind_remove)(kind, kind->key, first, CHURN));
    } while (cursor);
    cr_assert_gt(pages, 2, "%s came in %d pages", kind->key, pages);
    for (int i = 0; i < STAYING; i++)
        REQUIRE(seen[i], "the scan of %s missed e%d", kind->key, i);
}

static void expect_complete_scans(int budget) {
    struct split_rig rig = split_rig_on_server(server_start(NOTHING_COMPACT),
                                               (struct split_rule){.elements = budget}, "");
    struct conn *scanners[] = {rig.client, conn_open(split_rig_add_proxy(&rig, "")->port)};
    FOR_EACH_KIND_WITH_MEMBERS(kind) {
        kind_fill(rig.client, kind, kind->key, STAYING);
        scan_during_change(&rig, scanners, kind, true);
        EXPECT_SPLIT(&rig, kind->key);
        kind_fill(rig.client, kind, kind->key, STAYING + PASSING);
        scan_during_change(&rig, scanners, kind, false);
    }
}

SCENARIO(split_members, a_scan_misses_nothing_while_pieces_split_and_merge) {
    expect_complete_scans(8);
}

SCENARIO(split_members, a_scan_misses_nothing_when_its_key_is_split_under_it) {
    expect_complete_scans(STAYING + CHURN);
}

SCENARIO(split_members, a_scan_misses_no_member_whose_score_moves) {
    struct split_rig rig = split_rig_start((struct split_rule){.elements = 8});
    const struct kind *kind = &kinds[KIND_ZSET];
    kind_split(&rig, kind, kind->key, STAYING);
    bool seen[STAYING + PASSING] = {false};
    int pages = 0;
    for (long long cursor = 0; (cursor = scan_page(rig.client, kind, cursor, seen)); pages++) {
        REQUIRE(pages < MOST_PAGES, "the scan does not end");
        EXPECT(rig.client, ":0", "ZADD k:zset %d e%d", -pages, STAYING - 1 - pages % STAYING);
    }
    for (int i = 0; i < STAYING; i++)
        REQUIRE(seen[i], "the scan missed e%d", i);
}

enum { CANDIDATES = 40 };

/* Pieces hold from 1 to 8 members, so a fair choice among pieces is far from a fair pick. The
 * bounds are more than five standard deviations out, and allow for the bias of Redis's picks within
 * a piece.
 */
static void expect_even(const int picks[], const char *command) {
    int total = 0;
    for (int i = 0; i < CANDIDATES; i++)
        total += picks[i];
    double mean = (double)total / CANDIDATES;
    double spread = 0;
    for (int i = 0; i < CANDIDATES; i++) {
        REQUIRE(picks[i] > 0, "%s never picks e%d in %d", command, i, total);
        spread += (picks[i] - mean) * (picks[i] - mean) / (mean * mean) / CANDIDATES;
    }
    /* Plain Redis picks less evenly from one large table. */
    double bias = split_control_run() ? 0.15 : 0.04;
    REQUIRE(spread < bias + 2.5 / mean, "%s is uneven: relative variance %.3f", command, spread);
}

static void expect_fair(struct conn *client, const char *command, int calls) {
    int picks[CANDIDATES] = {0};
    bool removes = strstr(command, "SPOP") != NULL;
    for (int i = 0; i < calls; i++) {
        struct reply *reply = call(client, "%s", command);
        for (size_t item = 0; item < (reply->count ? reply->count : 1); item++)
            picks[member_number(reply->count ? &reply->items[item] : reply, CANDIDATES)]++;
        if (removes)
            kind_fill(client, &kinds[KIND_SET], "k:set", CANDIDATES);
    }
    expect_even(picks, command);
}

SCENARIO(split_members, random_picks_are_fair) {
    static const char *const pickers[KINDS] = {
        [KIND_SET] = "SRANDMEMBER", [KIND_HASH] = "HRANDFIELD", [KIND_ZSET] = "ZRANDMEMBER"};
    struct split_rig rig = split_rig_start((struct split_rule){.elements = 8});
    FOR_EACH_KIND_WITH_MEMBERS(kind) {
        kind_split(&rig, kind, kind->key, CANDIDATES);
        const char *pick = text("%s %s", pickers[kind - kinds], kind->key);
        expect_fair(rig.client, pick, 900);
        expect_fair(rig.client, text("%s 10", pick), 200);
        expect_fair(rig.client, text("%s -10000", pick), 1);
    }
    expect_fair(rig.client, "SPOP k:set 10", 100);
}

/* A tenth of the members stay, from all over the key, so that few pieces just become empty. */
SCENARIO(split_members, pieces_merge_as_a_key_shrinks) {
    enum { SIZE = 1500 };
    struct split_rig rig = split_rig_start((struct split_rule){.elements = 16});
    FOR_EACH_KIND_WITH_MEMBERS(kind) {
        kind_split(&rig, kind, kind->key, SIZE);
        size_t before = split_pieces(&rig, kind->key)->count;
        for (int first = 0; first < SIZE; first += 10)
            EXPECT(rig.client, ":9", "%s", kind_remove(kind, kind->key, first, 9));
        size_t after = split_pieces(&rig, kind->key)->count;
        REQUIRE(after <= before * 2 / 5, "%s went from %zu pieces to %zu", kind->key, before,
                after);
        EXPECT(rig.client, ":150", "%s %s", kind->size_command, kind->key);
    }
    EXPECT_WITHIN_BUDGET(&rig);
}
