#include "keycap/buffer.h"
#include "keycap/memory.h"

struct slice outbox_add_segment(struct outbox *outbox, struct slice message) {
    if (message.bytes.len == 0)
        return message;
    message = room_keep(&outbox->room, message);
    struct outbox_segment *segment = account_alloc(sizeof *segment);
    *segment = (struct outbox_segment){.slice = message};
    *(outbox->tail ? &outbox->tail->next : &outbox->head) = segment;
    outbox->tail = segment;
    outbox->bytes += message.bytes.len;
    return message;
}

int outbox_peek(const struct outbox *outbox, struct iovec *parts, int most) {
    int count = 0;
    for (struct outbox_segment *at = outbox->head; at && count < most; at = at->next)
        parts[count++] = (struct iovec){(void *)at->slice.bytes.data, at->slice.bytes.len};
    return count;
}

void outbox_drop(struct outbox *outbox, size_t len) {
    outbox->bytes -= len;
    while (len > 0) {
        struct outbox_segment *segment = outbox->head;
        if (len < segment->slice.bytes.len) {
            segment->slice.bytes = span_from(segment->slice.bytes, len);
            return;
        }
        len -= segment->slice.bytes.len;
        outbox->head = segment->next;
        block_release(segment->slice.block);
        account_free(segment, sizeof *segment);
    }
    if (!outbox->head)
        outbox->tail = NULL;
}

void outbox_clear(struct outbox *outbox) {
    outbox_drop(outbox, outbox->bytes);
    block_release(outbox->room);
    outbox->room = NULL;
}
