/* Replies as trees, through hiredis's reader. */
#include "keycap/resp.h"

#include <hiredis/hiredis.h>

struct redisReply *reply_decode(struct span reply) {
    redisReader *reader = redisReaderCreate();
    void *tree = NULL;
    if (reader && redisReaderFeed(reader, reply.data, reply.len) == REDIS_OK)
        redisReaderGetReply(reader, &tree);
    redisReaderFree(reader);
    return tree;
}

const struct redisReply *reply_field(const struct redisReply *map, const char *name) {
    for (size_t i = 0; map && i + 1 < map->elements; i += 2) {
        const char *key = map->element[i]->str;
        if (key && strcmp(key, name) == 0)
            return map->element[i + 1];
    }
    return NULL;
}
