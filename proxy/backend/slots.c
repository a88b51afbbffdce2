/* Reads CLUSTER SLOTS. */
#include "control.h"

#include <hiredis/hiredis.h>

enum { FIRST_SLOT, LAST_SLOT, FIRST_NODE };

static uint16_t read_node(struct control *control, const redisReply *entry) {
    if (entry->elements < 2 || entry->element[1]->integer <= 0 ||
        entry->element[1]->integer > UINT16_MAX)
        return NO_NODE;
    const char *host = entry->element[0]->str;
    if (!host || !host[0] || strcmp(host, "?") == 0)
        host = control->directory.nodes[control->discovery.asked]->host;
    struct node *node =
        directory_node(&control->directory, span_of(host), (uint16_t)entry->element[1]->integer);
    return node ? node->id : NO_NODE;
}

static void add_member(struct discovery *discovery, uint16_t node) {
    for (size_t i = 0; i < discovery->member_count; i++) {
        if (discovery->members[i] == node)
            return;
    }
    discovery->members =
        mem_resize(discovery->members, ++discovery->member_count * sizeof *discovery->members);
    discovery->members[discovery->member_count - 1] = node;
}

static void read_range(struct control *control, const redisReply *range) {
    struct discovery *discovery = &control->discovery;
    for (size_t i = FIRST_NODE; i < range->elements; i++) {
        uint16_t node = read_node(control, range->element[i]);
        if (node == NO_NODE)
            continue;
        add_member(discovery, node);
        int64_t last =
            i == FIRST_NODE ? min_i64(range->element[LAST_SLOT]->integer, SLOTS - 1) : -1;
        for (int64_t slot = max_i64(range->element[FIRST_SLOT]->integer, 0); slot <= last; slot++)
            discovery->found.owners[slot] = node;
    }
}

bool slots_read(struct control *control, const struct redisReply *reply) {
    struct topology *found = &control->discovery.found;
    if (reply->elements == 0)
        return false;
    *found = (struct topology){.mode = MODE_CLUSTER, .commands = found->commands};
    memset(found->owners, UINT8_MAX, sizeof found->owners);
    control->discovery.member_count = 0;
    for (size_t i = 0; i < reply->elements; i++)
        read_range(control, reply->element[i]);

    for (size_t slot = 0; slot < SLOTS && found->primary_count < MOST_PRIMARIES; slot++) {
        uint16_t owner = found->owners[slot];
        bool as_before = slot > 0 && owner == found->owners[slot - 1];
        if (owner != NO_NODE && !as_before && !topology_has_primary(found, owner))
            found->primaries[found->primary_count++] = owner;
    }
    /* Any node can say that a slot is not served. */
    for (size_t slot = 0; slot < SLOTS; slot++) {
        if (found->owners[slot] == NO_NODE)
            found->owners[slot] = found->primaries[0];
    }
    return found->primary_count > 0;
}
