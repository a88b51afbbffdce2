#include "tools/census.h"

#include "keycap/memory.h"
#include "tools/walk.h"

#include <stdlib.h>

enum { HEADS_A_ROUND = 100 };

struct census_row {
    struct span key; /* within the label */
    int64_t pieces;
    int64_t memory;
    UT_hash_handle hh;
    char label[]; /* the database, the generation and the key */
};

/* Leaves the row's label in the census. */
static struct census_row *find_row(struct census *census, const struct session *session,
                                   const struct piece *piece) {
    struct census_row *row = NULL;
    text_restart(&census->label);
    text_printf(&census->label, "%d:", session_database(session));
    text_append(&census->label, (struct span){piece->generation.digits, GENERATION_LEN});
    text_append(&census->label, piece->key);
    struct span label = text_slice(&census->label).bytes;
    HASH_FIND(hh, census->rows, label.data, label.len, row);
    return row;
}

bool census_has(struct census *census, const struct session *session, const struct piece *piece) {
    return find_row(census, session, piece);
}

void census_add(struct census *census, const struct session *session, const struct piece *piece,
                int64_t pieces, int64_t memory) {
    struct census_row *row = find_row(census, session, piece);
    if (!row) {
        struct span label = text_slice(&census->label).bytes;
        row = mem_zalloc(sizeof *row + label.len);
        memcpy(row->label, label.data, label.len);
        row->key = (struct span){row->label + label.len - piece->key.len, piece->key.len};
        HASH_ADD_KEYPTR(hh, census->rows, row->label, label.len, row);
    }
    row->pieces += pieces;
    row->memory += memory;
}

void census_take_pieces(struct census *census, struct session *session, struct measured_list *list,
                        void (*note_piece)(void *context, struct span key, int64_t memory),
                        void *context) {
    for (struct measured_key *key = list->keys; key < list->keys + list->count; key++) {
        struct piece piece;
        key->dropped = name_is_bookkeeping(key->name);
        /* The prefix "a:" also matches the pieces of the key "a". */
        if (!key->dropped || !piece_read_name(key->name, &piece) ||
            !walk_selects(session, piece.key))
            continue;
        census_add(census, session, &piece, 1, key->memory);
        if (note_piece)
            note_piece(context, piece.key, key->memory);
    }
}

void census_take_heads(struct census *census, struct session *session, struct measured_list *list) {
    for (struct measured_key *key = list->keys; key < list->keys + list->count; key++) {
        key->dropped = key->is_split && key->type != TYPE_OTHER;
        if (key->dropped)
            census_add(census, session, &(struct piece){key->name, key->head.generation, 0}, 0, 0);
    }
}

/* A key is listed once for each of its rows, and only the row of its head's generation counts. */
static void join_pieces(struct census *census, struct session *session,
                        struct measured_list *list) {
    for (struct measured_key *key = list->keys; key < list->keys + list->count; key++) {
        struct piece live = {key->name, key->head.generation, 0};
        struct census_row *row =
            key->is_split && key->type != TYPE_OTHER ? find_row(census, session, &live) : NULL;
        key->dropped = !row || row->key.data != key->name.data;
        if (!key->dropped) {
            key->memory += row->memory;
            row->pieces = 0;
        }
    }
}

void census_settle(struct census *census, struct session *session,
                   void (*take)(void *context, struct measured_list *list), void *context) {
    struct measured_list list = {0};
    const struct census_row *row = census->rows;
    while (row && session_goes_on(session)) {
        for (list.count = 0; row && list.count < HEADS_A_ROUND; row = row->hh.next)
            measured_list_add(&list, row->key);
        session_pace(session, (int64_t)list.count);
        measure_memory(session, &list);
        measure_length(session, &list);
        join_pieces(census, session, &list);
        take(context, &list);
    }
    for (row = census->rows; row && session_goes_on(session); row = row->hh.next)
        census->orphans += row->pieces;
    measured_list_release(&list);
    census_release(census);
}

void census_release(struct census *census) {
    struct census_row *row = census->rows;
    HASH_CLEAR(hh, census->rows);
    for (struct census_row *next = NULL; row; row = next) {
        next = row->hh.next;
        free(row);
    }
    text_release(&census->label);
}
