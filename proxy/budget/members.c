/* Follows the members that a plan names, to tell new ones from those that are already there. */
#include "plan.h"

/* Past this many, a rehearsal is cheaper than the questions. */
enum { MOST_MEMBERS = 100000 };

struct member {
    UT_hash_handle hh;
    enum answer present;
    int64_t value_len; /* NOT_READ while it is the value that Redis holds */
    bool added;
    uint32_t thinnings; /* of its key, when it was last looked at */
};

void members_forget(struct plan_key *key) {
    struct member *member = key->members;
    HASH_CLEAR(hh, key->members);
    while (member) {
        struct member *next = member->hh.next;
        account_free(member, sizeof *member);
        member = next;
    }
    key->added_members = 0;
}

static enum answer ask_presence(struct plan *plan, const struct plan_key *key, struct span name) {
    if (key->emptied || (!key->replaced && key->first.size.high == 0))
        return ANSWER_NO;
    if (key->replaced)
        return ANSWER_UNKNOWN;
    struct span reply =
        FACT(&plan->facts, key->db, type_member_command(key->now.type), key->name, name);
    if (reply.len == 0 || reply_is_error(reply))
        return ANSWER_UNKNOWN;
    if (reply_is_nil(reply) || span_starts(reply, ":0"))
        return ANSWER_NO;
    return key->thinned ? ANSWER_UNKNOWN : ANSWER_YES;
}

/* NULL if the member is not followed. */
static struct member *find_member(struct plan *plan, struct plan_key *key, struct span name) {
    struct member *member = NULL;
    HASH_FIND(hh, key->members, name.data, name.len, member);
    if (member && member->thinnings != key->thinnings) {
        member->thinnings = key->thinnings;
        member->added = false;
        member->present = member->present == ANSWER_YES ? ANSWER_UNKNOWN : member->present;
    }
    if (member || HASH_COUNT(key->members) >= MOST_MEMBERS)
        return member;
    member = account_alloc(sizeof *member);
    *member = (struct member){.present = ask_presence(plan, key, name),
                              .value_len = NOT_READ,
                              .thinnings = key->thinnings};
    HASH_ADD_KEYPTR(hh, key->members, name.data, name.len, member);
    return member;
}

void members_thin(struct plan_key *key) {
    key->thinned = true;
    key->added_members = 0;
    key->thinnings++;
}

static void overwrite_value(struct plan *plan, struct plan_key *key, struct span field,
                            int64_t old_len, int64_t len, bool sure) {
    const struct rule *rule = key->rule;
    if (old_len == NOT_READ && rule && (rule->max_bytes || rule->max_element_bytes))
        reply_to_integer(FACT(&plan->facts, key->db, "HSTRLEN", key->name, field), &old_len);
    sure &= old_len != NOT_READ;
    key->now.memory.low *= old_len != NOT_READ;
    int64_t growth = len - max_i64(old_len, 0);
    int64_t largest = growth > 0 ? len : 0;
    shape_grow(
        &key->now, exactly(0),
        (struct range){sure ? growth : min_i64(growth, 0), sure ? growth : max_i64(growth, 0)},
        (struct range){sure ? largest : 0, largest});
}

static void add_one(struct plan *plan, struct plan_key *key, const struct change *change,
                    const struct span *item, bool sure) {
    struct member *member = find_member(plan, key, *item);
    enum answer present = member ? member->present : ANSWER_UNKNOWN;
    int64_t value_len = change->type == TYPE_HASH ? (int64_t)item[1].len : 0;
    bool sets_value = change->type == TYPE_HASH && !(change->flags & (IF_MISSING | KEEPS_VALUE));
    if (present == ANSWER_YES && sets_value) {
        overwrite_value(plan, key, *item, member->value_len, value_len, sure);
    } else if (present != ANSWER_YES) {
        int64_t certain = sure && present == ANSWER_NO;
        int64_t bytes = (int64_t)item->len + value_len;
        key->added += present == ANSWER_NO;
        key->now.memory.low *= present == ANSWER_NO || !sets_value;
        int64_t largest = max_i64((int64_t)item->len, value_len);
        shape_grow(&key->now, (struct range){certain, !(change->flags & IF_PRESENT)},
                   (struct range){certain * bytes, bytes},
                   (struct range){certain * largest, largest});
    }
    if (!member)
        return;
    if (sure && (sets_value || present == ANSWER_NO))
        member->value_len = value_len;
    if (sure || present != ANSWER_YES)
        member->present = sure ? ANSWER_YES : ANSWER_UNKNOWN;
    key->added_members += sure && !member->added;
    member->added |= sure;
}

void members_add(struct plan *plan, struct plan_key *key, const struct change *change, bool sure) {
    if (plan->depth < DEPTH_CONTENTS) {
        struct payload payload = change_payload(change);
        key->now.memory.low *= change->type != TYPE_HASH; /* a value may get shorter */
        shape_grow(&key->now, (struct range){0, change->count}, (struct range){0, payload.total},
                   (struct range){0, payload.largest});
        return;
    }
    sure &= !(change->flags & (IF_ALL_AGREE | IF_UNKNOWN));
    for (size_t i = 0; i < change->item_args; i += change->item_stride)
        add_one(plan, key, change, &change->items[i], sure);
    key->now.size.low = max_i64(key->now.size.low, key->added_members);
}

enum answer members_remove(struct plan *plan, struct plan_key *key, const struct change *change) {
    enum answer present = ANSWER_UNKNOWN;
    for (size_t i = 0; i < change->item_args && shape_exists(&key->now) != ANSWER_NO; i++) {
        struct member *member =
            plan->depth == DEPTH_CONTENTS ? find_member(plan, key, change->items[i]) : NULL;
        present = member ? member->present : ANSWER_UNKNOWN;
        shape_shrink(&key->now, (struct range){present == ANSWER_YES, present != ANSWER_NO});
        if (member) {
            key->added_members -= member->added;
            *member = (struct member){member->hh, ANSWER_NO, NOT_READ, false, key->thinnings};
        }
    }
    if (shape_exists(&key->now) == ANSWER_NO)
        model_replace(key, &shape_missing, true);
    return present;
}
