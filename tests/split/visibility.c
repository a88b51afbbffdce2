/* Who sees the stored layout, and who does not. */
#include "split/twin.h"

enum { SIZE = 30 };

SCENARIO(split_visibility, a_key_is_ordinary_until_a_write_would_pass_its_budget) {
    struct split_rig by_count = split_rig_start((struct split_rule){.elements = 4});
    struct split_rig by_length = split_rig_start(FOUR_ELEMENTS);
    FOR_EACH_KIND(kind) {
        const struct split_rig *rig = kind == &kinds[KIND_STRING] ? &by_length : &by_count;
        kind_fill(rig->client, kind, kind->key, 4);
        if (kind >= &kinds[KIND_SET])
            EXPECT(rig->client, ":0", "%s", kind_add(kind, kind->key, 0, 4));
        EXPECT_HOLDS(rig->redis->admin, kind, kind->key, 4);
        EXPECT_UNSPLIT(rig, kind->key);
        EXPECT(rig->client, ":*", "%s", kind_add(kind, kind->key, 4, 1));
        EXPECT_PIECES(rig, kind->key, 2);
        EXPECT_WITHIN_BUDGET(rig);
        EXPECT_HOLDS(rig->client, kind, kind->key, 5);
    }
}

/* A whole scan gives just the keys that the oracle's does. */
static void expect_same_scan(struct twin *twin, const char *options) {
    struct conn *client = twin->clients[twin->lane];
    struct conn *oracle = twin->oracle->admin;
    struct reply *wanted = &call(oracle, "SCAN 0 %s COUNT 1000", options)->items[1];
    bool *seen = scratch(wanted->count + 1);
    const char *cursor = "0";
    do {
        struct reply *page = EXPECT(client, "[* [*]]", "SCAN %s %s", cursor, options);
        cursor = text("%s", page->items[0].text);
        for (size_t i = 0; i < page->items[1].count; i++) {
            struct reply *name = &page->items[1].items[i];
            size_t place = 0;
            while (place < wanted->count && !same_bytes(&wanted->items[place], name))
                place++;
            REQUIRE(place < wanted->count, "SCAN %s gives %s", options, name->text);
            seen[place] = true;
        }
    } while (strcmp(cursor, "0") != 0);
    for (size_t i = 0; i < wanted->count; i++)
        REQUIRE(seen[i], "SCAN %s misses %s", options, wanted->items[i].text);
}

static void expect_pieces_hidden(struct split_rig rig) {
    static const char *const options[] = {"",
                                          "COUNT 1000",
                                          "MATCH k:*",
                                          "MATCH *piece*",
                                          "MATCH keycap*",
                                          "TYPE string",
                                          "TYPE list",
                                          "TYPE SET",
                                          "TYPE hash",
                                          "TYPE zset COUNT 1000",
                                          "TYPE stream",
                                          "MATCH k:h* TYPE hash"};
    struct twin *twin = twin_beside(rig, proxy_start(rig.redis->port, ""));
    twin_split_all(twin, SIZE);
    agree(twin, "HSET k:hash-small f v\nXADD k:stream 1 f v\nSET outside v");
    for (twin->lane = 0; twin->lane < LANES; twin->lane += LANES - 1) {
        for (size_t i = 0; i < COUNT_OF(options); i++)
            expect_same_scan(twin, options[i]);
        agree(twin, "KEYS *\nKEYS k:hash*\nKEYS *piece*\nKEYS keycap:*");
        for (int i = 0; i < 20; i++)
            agree(twin, "RANDOMKEY");
        if (!rig.cluster)
            agree(twin, "MULTI\nKEYS *\nSCAN 0 COUNT 1000\nSCAN 0 COUNT 1000 TYPE hash\n"
                        "RANDOMKEY\nEXEC");
    }
}

SCENARIO(split_visibility, no_listing_shows_a_piece) {
    expect_pieces_hidden(split_rig_start(FOUR_ELEMENTS));
}

SCENARIO(split_visibility, no_listing_shows_a_piece_on_a_cluster) {
    expect_pieces_hidden(split_rig_on_cluster(cluster_start(""), FOUR_ELEMENTS, ""));
}

SCENARIO(split_visibility, randomkey_finds_the_one_key_among_many_pieces) {
    struct twin *twin = twin_start(FOUR_ELEMENTS);
    twin_split(twin, &kinds[KIND_LIST], "k:list", 4000);
    agree(twin, "RANDOMKEY\nRANDOMKEY\nRANDOMKEY\nDEL k:list\nRANDOMKEY\nKEYS *");
}

SCENARIO(split_visibility, no_client_can_name_a_piece) {
    static const char *const commands[][2] = {
        {"LRANGE", "0 -1"},
        {"RPUSH", "x"},
        {"DEL", ""},
        {"UNLINK k:other", ""},
        {"SET", "x"},
        {"MSET k:other x", "x"},
        {"EXPIRE", "0"},
        {"RENAME", "k:other"},
        {"COPY plain", "REPLACE"},
        {"TYPE", ""},
        {"DUMP", ""},
        {"EVAL 'return 1' 1", ""},
        {"BLPOP", "0.01"},
        {"SORT plain ALPHA STORE", ""},
    };
    skip_in_control_run();
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    struct conn *clients[] = {rig.client, conn_open(proxy_start(rig.redis->port, "")->port)};
    kind_split(&rig, &kinds[KIND_LIST], "k:list", SIZE);
    EXPECT(rig.client, ":1", "RPUSH plain x");
    const struct reply *piece = &split_pieces(&rig, "k:list")->items[0];
    const char *names[] = {quoted(piece->text, piece->length), PREFIX_RECORD};
    for (size_t i = 0; i < 4 * COUNT_OF(commands); i++)
        EXPECT(clients[i % 2], "-*", "%s %s %s", commands[i / 4][0], names[i / 2 % 2],
               commands[i / 4][1]);
    queue(rig.client, "MULTI");
    queue(rig.client, "DEL %s", names[0]);
    queue(rig.client, "EXEC");
    EXPECT_NEXT(rig.client, "+OK", "*", "*-*");
    EXPECT(rig.client, ":0", "EXISTS k:other");
    EXPECT_HOLDS(rig.client, &kinds[KIND_LIST], "k:list", SIZE);
}

SCENARIO(split_visibility, going_round_keycap_gets_wrongtype) {
    skip_in_control_run();
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    FOR_EACH_KIND(kind) {
        kind_split(&rig, kind, kind->key, SIZE);
        EXPECT(rig.redis->admin, WRONGTYPE, "%s", kind_read(kind, kind->key));
        EXPECT(rig.redis->admin, WRONGTYPE, "%s", kind_add(kind, kind->key, SIZE, 1));
        EXPECT(rig.redis->admin, "[(nil)]", "MGET %s", kind->key);
        EXPECT(rig.client, WRONGTYPE, "EVAL 'return redis.pcall(ARGV[1], ARGV[2])' 0 %s %s",
               kind->size_command, kind->key);
        EXPECT_HOLDS(rig.client, kind, kind->key, SIZE);
    }
}

SCENARIO(split_visibility, going_round_keycap_can_overwrite_and_delete) {
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    FOR_EACH_KIND(kind) {
        kind_split(&rig, kind, kind->key, SIZE);
        EXPECT(rig.redis->admin, ":1", "DEL %s", kind->key);
        EXPECT(rig.client, "+none", "TYPE %s", kind->key);
        kind_split(&rig, kind, kind->key, SIZE / 2);
        EXPECT_HOLDS(rig.client, kind, kind->key, SIZE / 2);
        EXPECT_OK(rig.redis->admin, "SET %s direct", kind->key);
        EXPECT(rig.client, "direct", "GET %s", kind->key);
    }
}

/* The ID and the fields of the key's head, as XADD takes them. */
static const char *head_entry(const struct split_rig *rig, const char *key, bool with_id) {
    const struct reply *entry = EXPECT(rig->redis->admin, "[[*]]", "XRANGE %s - +", key)->items;
    const char *words = with_id ? entry->items[0].text : "";
    for (size_t i = 0; i < entry->items[1].count; i++) {
        const struct reply *word = &entry->items[1].items[i];
        words = text("%s %s", words, quoted(word->text, word->length));
    }
    return words;
}

SCENARIO(split_visibility, values_that_resemble_a_head_stay_the_users) {
    skip_in_control_run();
    struct twin *twin = twin_start((struct split_rule){.elements = 4, .bytes = 2000});
    twin_split(twin, &kinds[KIND_HASH], "k:hash", SIZE);
    const struct reply *dump = call(twin->rig.redis->admin, "DUMP k:hash");
    agree(twin, "SET k:dump %s", quoted(dump->text, dump->length));
    agree(twin, "HSET k:fields %s", head_entry(&twin->rig, "k:hash", false));
    agree(twin, "XADD k:copy %s", head_entry(&twin->rig, "k:hash", true));
    agree(twin, "XADD k:late 7000000000000000000-1 f v");
    agree(twin, "XLEN k:copy\nXRANGE k:copy - +\nHLEN k:copy\nXRANGE k:late - +\nGET k:late");
    static const char *const keys[] = {"k:dump", "k:fields", "k:copy", "k:late", "k:hash"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        agree_on_key(twin, keys[i]);
        agree(twin, "DEL %s", keys[i]);
    }
    EXPECT_NO_PIECES(&twin->rig);
}

/* keycap may refuse such a stream. If it takes it, it is a stream. */
SCENARIO(split_visibility, an_exact_copy_of_a_head_is_not_taken_for_one) {
    skip_in_control_run();
    struct split_rig rig = split_rig_start((struct split_rule){.elements = 4});
    kind_split(&rig, &kinds[KIND_HASH], "k:hash", SIZE);
    const char *entry = head_entry(&rig, "k:hash", true);
    EXPECT(rig.client, ":1", "DEL k:hash");
    bool refused = call(rig.client, "XADD k:hash %s", entry)->type == '-';
    EXPECT(rig.client, refused ? "+none" : "+stream", "TYPE k:hash");
}

SCENARIO(split_visibility, names_that_resemble_a_piece_stay_the_users) {
    struct twin *twin = twin_start(FOUR_ELEMENTS);
    twin_split(twin, &kinds[KIND_SET], "k:set", SIZE);
    agree(twin, "SET k:set:keycap-piece v\nSET k:set:1 v\nSET keycap:mine v\nKEYS *\n"
                "DEL k:set\nKEYS *\nGET k:set:keycap-piece");
}

SCENARIO(split_visibility, any_name_splits_within_its_slot) {
    static const char *const names[] = {
        "k:",
        "k:{t}a",
        "k:a{b",
        "k:a{}b",
        "k:a}b",
        "k:{}{t}",
        "k:}{",
        "k:{{t}}",
        "k:{}",
        "\"k:\\x00\\xff\\r\\n\"",
        "\"k:{\\x00}\"",
        "\"k:{}\\x00\"",
        "'k:*?[ \\'",
    };
    struct split_rig rig = split_rig_on_cluster(cluster_start(""), FOUR_ELEMENTS, "");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct kind *kind = &kinds[i % KINDS];
        kind_fill(rig.client, kind, names[i], SIZE);
        EXPECT_WITHIN_BUDGET(&rig);
        long long slot = EXPECT(rig.client, ":*", "CLUSTER KEYSLOT %s", names[i])->integer;
        struct conn *holder = cluster_owner(rig.cluster, (int)slot)->admin;
        long long stored = EXPECT(holder, ":*", "CLUSTER COUNTKEYSINSLOT %lld", slot)->integer;
        REQUIRE(split_control_run() || stored > SIZE / 4, "%s has %lld keys", names[i], stored);
        EXPECT_HOLDS(rig.client, kind, names[i], SIZE);
        EXPECT(rig.client, ":1", "DEL %s", names[i]);
        EXPECT_NO_PIECES(&rig);
    }
    EXPECT_NOTHING_LEFT(&rig);
}

SCENARIO(split_visibility, memory_usage_covers_the_pieces) {
    struct twin *twin = twin_start((struct split_rule){.elements = 200, .bytes = 20000});
    twin_split_all(twin, 2000);
    FOR_EACH_KIND(kind) {
        /* Every element has at least so many bytes. */
        long long least = kind == &kinds[KIND_STRING] ? 2000 * ELEMENT_BYTES : 2000 * 4;
        long long plain = call(twin->oracle->admin, "MEMORY USAGE %s", kind->key)->integer;
        long long split = EXPECT(twin->rig.client, ":*", "MEMORY USAGE %s", kind->key)->integer;
        REQUIRE(split >= least && split < 4 * plain, "%s: %lld bytes, but %lld when unsplit",
                kind->key, split, plain);
    }
}

SCENARIO(split_visibility, each_database_has_its_own_split_keys) {
    struct split_rig rig = split_rig_start(FOUR_ELEMENTS);
    struct twin *twin = twin_beside(rig, proxy_start(rig.redis->port, ""));
    const struct kind *list = &kinds[KIND_LIST];
    agree(twin, "SELECT 3\n%s\nSELECT 0\n%s", kind_add(list, "k:list", 0, SIZE),
          kind_add(list, "k:list", SIZE, SIZE));
    EXPECT_SPLIT(&rig, "k:list");
    twin->lane = 2;
    agree(twin, "SELECT 3\nLRANGE k:list 0 -1\nSWAPDB 3 5\nLLEN k:list\nSELECT 5\nLPOP k:list 9\n"
                "KEYS *\nFLUSHDB\nLLEN k:list\nSELECT 0\nLRANGE k:list 0 -1");
    twin->lane = 0;
    agree(twin, "FLUSHALL\n%s", kind_add(list, "k:list", 0, SIZE));
    EXPECT_HOLDS(conn_open(proxy_start(rig.redis->port, "")->port), list, "k:list", SIZE);
}

SCENARIO(split_visibility, a_copy_reaches_another_database) {
    struct twin *twin = twin_start(FOUR_ELEMENTS);
    twin_split(twin, &kinds[KIND_HASH], "k:hash", SIZE);
    agree(twin, "COPY k:hash k:hash DB 1\nDEL k:hash\nSELECT 1\nHGETALL k:hash\nDEL k:hash");
}
