/* RESP2 and RESP3 replies, decoded without any of keycap's code. */
#ifndef TESTS_SUPPORT_REPLY_H
#define TESTS_SUPPORT_REPLY_H

#include <stdbool.h>
#include <stddef.h>

struct reply {
    char type; /* The first byte on the wire. */
    bool nil;
    const char *raw; /* The exact bytes on the wire, without a NUL. */
    size_t raw_length;
    char *text; /* The content of a string, error or number, with a NUL; "" for the others. */
    size_t length;
    long long integer;   /* `text` as a number. */
    struct reply *items; /* A map's keys and values alternate. */
    size_t count;
    char *shown; /* Private to reply_show. */
};

/* The length of the first reply in the bytes, or 0 if it is not yet whole. */
size_t reply_measure(const char *data, size_t length);
/* Decodes a copy of one whole reply. */
struct reply *reply_decode(const char *data, size_t length);
void reply_free(struct reply *reply);

/* The notation in which tests write what they expect. It lasts as long as the reply.
 *     +OK   -ERR why   :12   a bulk string   (nil)   ,1.5   #t   (123   =txt:verbatim
 *     [an array]   %[a map]   ~[a set]   >[a push]   |[attributes and their reply] */
const char *reply_show(struct reply *reply);

/* Whether the reply's notation matches. A `*` in the pattern stands for any text. */
bool reply_is(struct reply *reply, const char *pattern);

/* The value after `name` in a map or a flat array, or NULL. */
struct reply *reply_get(struct reply *map, const char *name);

#endif
