#include "split/direct_way.h"

enum { WARMING_READS = 64 };

/* The offsets are those of docs/stored-format.md. */
static const char audit_script[] =
    "local state = redis.call(\"XRANGE\", KEYS[1], \"-\", \"+\")[1][2][6] "
    "local size = ({[3] = \"SCARD\", [4] = \"HLEN\", [5] = \"ZCARD\"})[state:byte()] "
    "local stem = redis.call(\"KEYS\", KEYS[1] .. \"" PIECE_MARK "*\" .. state:sub(2, 17) .. "
    "  \":*\")[1]:match(\".*:\") "
    "local function sum(rows, depth) "
    "  local total = 0 "
    "  for at = 1, #rows, 32 do "
    "    local id, _, _, count = struct.unpack(\">I6dI6I6\", rows, at) "
    "    local found = redis.call(depth > 0 and \"GET\" or size, stem .. id) "
    "    found = depth > 0 and sum(found, depth - 1) or found "
    "    assert(found == count, \"row \" .. id .. \" says \" .. count .. \", not \" .. found) "
    "    total = total + count "
    "  end "
    "  return total "
    "end "
    "local depth, root = struct.unpack(\">BI2c0\", state, 73) "
    "assert(sum(root, depth) == struct.unpack(\">I6\", state, 18), \"the size is wrong\") "
    "return depth";

int audit_hashed_table(const struct split_rig *rig, const char *key) {
    return (int)EXPECT(split_holder(rig, key), ":*", "EVAL '%s' 1 %s", audit_script, key)->integer;
}

/* Only the general script asks for a key's TYPE, and only direct reads ask for a head outside a
 * script, as does the making of a chart. */
struct direct_calls direct_calls(const struct split_rig *rig) {
    struct direct_calls calls = {0};
    for (int i = 0; i < (rig->cluster ? rig->cluster->count : 1); i++) {
        struct server *node = rig->cluster ? rig->cluster->nodes[i] : rig->redis;
        if (!node->pid)
            continue;
        const char *stats = call(node->admin, "INFO commandstats")->text;
        static const char *const names[] = {"eval", "evalsha", "xrange", "type"};
        long long counts[COUNT_OF(names)] = {0};
        for (size_t name = 0; name < COUNT_OF(names); name++) {
            const char *line = strstr(stats, text("cmdstat_%s:", names[name]));
            counts[name] = line ? strtoll(strchr(line, '=') + 1, NULL, 10) : 0;
        }
        calls.reads += counts[2] - counts[0] - counts[1];
        calls.writes += counts[0] + counts[1] - counts[3];
    }
    return calls;
}

const char *kind_lookup(const struct kind *kind, const char *key, int number) {
    static const char *const lookups[KINDS] = {
        [KIND_SET] = "SISMEMBER", [KIND_HASH] = "HGET", [KIND_ZSET] = "ZSCORE"};
    return text("%s %s e%d", lookups[kind - kinds], key, number);
}

/* A chart of depth 2 takes three requests, so more than that cannot be its making. */
static bool reads_go_direct(const struct split_rig *rig, struct conn *client, const char *lookup) {
    enum { PROBES = 5 };
    for (int i = 0; i < WARMING_READS; i++)
        queue(client, "%s", lookup);
    for (int i = 0; i < WARMING_READS; i++)
        cr_assert_neq(receive(client)->type, '-');
    long long before = direct_calls(rig).reads;
    for (int i = 0; i < PROBES; i++)
        call(client, "%s", lookup);
    return direct_calls(rig).reads >= before + PROBES;
}

void direct_warm(const struct split_rig *rig, struct conn *client, const struct kind *kind,
                 const char *key) {
    skip_in_control_run();
    WAIT_UNTIL(reads_go_direct(rig, client, kind_lookup(kind, key, 0)));
}
