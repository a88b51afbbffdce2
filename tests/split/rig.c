#include "split/rig.h"

enum { SMALL_WRITE_BYTES = 256 };

#define HEAD_ID "7000000000000000000-"

/* ARGV: the limits on elements, on a string's length and on a collection's memory, and a pattern.
 * Pages and leases are not held to the budget, nor is a collection of one element. */
static const char over_budget_script[] =
    "local counters = {list = \"LLEN\", set = \"SCARD\", hash = \"HLEN\", zset = \"ZCARD\"} "
    "local elements, length, memory = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]) "
    "local function is_bookkeeping(key, size) "
    "  if size > 1024 or not key:find(\"" PIECE_MARK "\", 1, true) then return false end "
    "  local is_page = size % 32 == 0 and redis.call(\"GETRANGE\", key, 0, 1) == \"\\0\\0\" "
    "  return is_page or key:find(\"%x:0.?.?$\") "
    "end "
    "for _, key in ipairs(redis.call(\"KEYS\", ARGV[4])) do "
    "  local kind = redis.call(\"TYPE\", key).ok "
    "  if kind == \"string\" and length > 0 then "
    "    local size = redis.call(\"STRLEN\", key) "
    "    if size > length and not is_bookkeeping(key, size) then "
    "      return {key, kind, size, \"bytes\"} "
    "    end "
    "  elseif counters[kind] then "
    "    local count = redis.call(counters[kind], key) "
    "    if elements > 0 and count > elements then return {key, kind, count, \"elements\"} end "
    "    if length > 0 and count > 1 then "
    "      local size = redis.call(\"MEMORY\", \"USAGE\", key, \"SAMPLES\", 0) "
    "      if size > memory then return {key, kind, size, \"bytes of memory\"} end "
    "    end "
    "  end "
    "end";

bool split_control_run(void) {
    return getenv("KEYCAP_TEST_CONTROL") != NULL;
}

void skip_in_control_run(void) {
    if (split_control_run())
        cr_skip_test("plain Redis does not do this");
}

const char *split_rule_yaml(struct split_rule rule) {
    const char *limits =
        text("%s%s", rule.elements ? text(", max_elements: %d", rule.elements) : "",
             rule.bytes ? text(", max_bytes: %d", rule.bytes) : "");
    if (split_control_run())
        return text("rules: [{prefix: 'k:', action: observe%s}]\n", limits);
    return text("rules: [{prefix: 'k:', action: split%s%s%s}]\n", limits,
                rule.compress ? ", compress: true" : "", rule.more ? text(", %s", rule.more) : "");
}

struct proxy *split_rig_add_proxy(const struct split_rig *rig, const char *yaml) {
    return proxy_start(rig->redis->port, text("%s%s", yaml, split_rule_yaml(rig->rule)));
}

struct split_rig split_rig_on_server(struct server *redis, struct split_rule rule,
                                     const char *yaml) {
    struct split_rig rig = {.redis = redis, .rule = rule};
    rig.proxy = split_rig_add_proxy(&rig, yaml);
    rig.client = conn_open(rig.proxy->port);
    return rig;
}

struct split_rig split_rig_on_cluster(struct cluster *cluster, struct split_rule rule,
                                      const char *yaml) {
    struct split_rig rig = split_rig_on_server(cluster->nodes[0], rule, yaml);
    rig.cluster = cluster;
    return rig;
}

struct split_rig split_rig_start(struct split_rule rule) {
    return split_rig_on_server(server_start(""), rule, "");
}

struct conn *split_holder(const struct split_rig *rig, const char *key) {
    return (rig->cluster ? cluster_owner(rig->cluster, key_slot(key)) : rig->redis)->admin;
}

/* Fills `primaries`, and ends it with NULL. */
static void find_primaries(const struct split_rig *rig, struct conn *primaries[]) {
    if (!rig->cluster)
        *primaries++ = rig->redis->admin;
    for (int i = 0; rig->cluster && i < rig->cluster->count; i++) {
        struct server *node = rig->cluster->nodes[i];
        if (node->pid && reply_is(call(node->admin, "ROLE"), "[master *"))
            *primaries++ = node->admin;
    }
    *primaries = NULL;
}

enum { PRIMARIES_ROOM = 2 * CLUSTER_PRIMARIES + 1 };

bool key_is_split(const struct split_rig *rig, const char *key) {
    return reply_is(call(split_holder(rig, key), "XRANGE '%s' - +", key), "[[" HEAD_ID "*");
}

struct reply *split_pieces(const struct split_rig *rig, const char *key) {
    return call(split_holder(rig, key), "KEYS '%s" PIECE_MARK "*'", key);
}

long long split_stored_keys(const struct split_rig *rig) {
    struct conn *primaries[PRIMARIES_ROOM];
    find_primaries(rig, primaries);
    long long count = 0;
    for (struct conn **primary = primaries; *primary; primary++)
        count += EXPECT(*primary, ":*", "DBSIZE")->integer;
    return count;
}

void expect_split(const char *file, int line, const struct split_rig *rig, const char *key,
                  size_t least_pieces) {
    if (split_control_run())
        return;
    if (!key_is_split(rig, key))
        fail_at(file, line, "%s is not split: Redis holds %s", key,
                reply_show(call(split_holder(rig, key), "TYPE '%s'", key)));
    size_t pieces = split_pieces(rig, key)->count;
    if (pieces < least_pieces)
        fail_at(file, line, "%s has %zu pieces, not %zu or more", key, pieces, least_pieces);
}

const char *split_over_budget(const struct split_rig *rig, int write_bytes) {
    return split_over_budget_among(rig, "k:*", write_bytes);
}

const char *split_over_budget_among(const struct split_rig *rig, const char *pattern,
                                    int write_bytes) {
    struct conn *primaries[PRIMARIES_ROOM];
    find_primaries(rig, primaries);
    for (struct conn **primary = primaries; *primary; primary++) {
        struct reply *found =
            call(*primary, "EVAL '%s' 0 %d %d %d %s", over_budget_script, rig->rule.elements,
                 rig->rule.bytes, rig->rule.bytes + rig->rule.bytes / 10 + write_bytes, pattern);
        REQUIRE(found->type != '-', "cannot measure the pieces: %s", found->text);
        if (!found->nil && !split_control_run())
            return text("over budget: %s", reply_show(found));
    }
    return NULL;
}

void expect_within_budget(const char *file, int line, const struct split_rig *rig) {
    const char *excess = split_over_budget(rig, SMALL_WRITE_BYTES);
    if (excess)
        fail_at(file, line, "%s", excess);
}

void expect_none_stored(const char *file, int line, const struct split_rig *rig,
                        const char *pattern, int wait_ms) {
    struct conn *primaries[PRIMARIES_ROOM];
    find_primaries(rig, primaries);
    long long deadline = now_ms() + wait_ms;
    for (struct conn **primary = primaries; *primary; primary++) {
        for (struct reply *left; (left = call(*primary, "KEYS %s", pattern))->count; sleep_ms(50))
            if (now_ms() >= deadline)
                fail_at(file, line, "%zu keys are left: %.1000s", left->count, reply_show(left));
    }
}
