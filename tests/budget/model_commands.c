#include "budget/model_commands.h"

enum { FORMS_AT_MOST = 24, MEMBERS = 7, LONGEST_STRING = 10 };

/* In a form, %k is a key of the type, %m a member, %n a small number, %v a string and %i a stream
 * ID that is higher than any before it. */
struct family {
    const char *type;
    char prefix;
    const char *forms[FORMS_AT_MOST];
};

static const struct family families[] = {
    {"list",
     'c',
     {"RPUSH %k %m", "LPUSH %k %m %m", "RPUSH %k %m %m %m", "LPUSHX %k %m", "RPUSHX %k %m %m",
      "LINSERT %k BEFORE %m %m", "LSET %k %n %m", "LPOP %k", "RPOP %k %n", "LREM %k 0 %m",
      "LTRIM %k 0 %n", "LMOVE %k %k LEFT RIGHT", "RPOPLPUSH %k %k",
      "SORT %k ALPHA LIMIT 0 %n STORE %k", "LRANGE %k 0 -1"}},
    {"set",
     'c',
     {"SADD %k %m", "SADD %k %m %m", "SADD %k %m %m %m %m", "SREM %k %m %m", "SMOVE %k %k %m",
      "SUNIONSTORE %k %k %k", "SINTERSTORE %k %k %k", "SDIFFSTORE %k %k %k", "SCARD %k"}},
    {"hash",
     'c',
     {"HSET %k %m %n", "HSET %k %m %n %m %v %m %n", "HMSET %k %m %n %m %n", "HSETNX %k %m %n",
      "HINCRBY %k %m %n", "HINCRBYFLOAT %k %m 0.5", "HDEL %k %m %m", "HGET %k %m"}},
    {"zset",
     'c',
     {"ZADD %k %n %m", "ZADD %k %n %m %n %m %n %m", "ZADD %k NX %n %m %n %m", "ZADD %k XX %n %m",
      "ZADD %k GT CH %n %m %n %m", "ZINCRBY %k %n %m", "ZREM %k %m", "ZPOPMIN %k",
      "ZREMRANGEBYSCORE %k 0 %n", "ZUNIONSTORE %k 2 %k %k", "ZINTERSTORE %k 2 %k %k",
      "ZRANGESTORE %k %k 0 %n", "ZRANGE %k 0 -1 WITHSCORES"}},
    {"stream",
     'c',
     {"XADD %k %i f %v", "XADD %k %i f v g w", "XADD %k NOMKSTREAM %i f v", "XADD %k %n-1 f v",
      "XADD %k MAXLEN %n %i f v", "XTRIM %k MAXLEN %n", "XLEN %k"}},
    {"string",
     's',
     {"SET %k %v", "SET %k %v NX", "SET %k %v XX GET", "SETEX %k 1000 %v", "GETSET %k %v",
      "MSET %k %v %k %v", "MSETNX %k %v %k %v", "APPEND %k %v", "APPEND %k %n", "SETRANGE %k %n %v",
      "SETBIT %k %n%n 1", "BITFIELD %k INCRBY u16 #%n 1", "INCRBY %k 9999999%n",
      "BITOP OR %k %k %k", "GETDEL %k", "GET %k"}},
};

static const char *const forms_for_any_type[] = {
    "DEL %k",     "RENAME %k %k",       "RENAMENX %k %k",
    "COPY %k %k", "COPY %k %k REPLACE", "EXPIRE %k 1000",
};

static void add_key(struct bytes *out, struct rng *rng, const struct family *family) {
    if (rng_one_in(rng, 4))
        bytes_printf(out, "u:%s", family->type);
    else
        bytes_printf(out, "%c:%s%d", family->prefix, family->type, rng_below(rng, 2));
}

/* Now and then a collection's command names a collection of another type. Strings stay apart,
 * since under "s:" a collection would have an inexact budget. */
static const struct family *key_family(struct rng *rng, const struct family *family) {
    const struct family *other = &RNG_PICK(rng, families);
    return other->prefix == family->prefix && rng_one_in(rng, 30) ? other : family;
}

static void add_blank(struct bytes *out, struct rng *rng, const struct family *family, char blank) {
    static int last_id = 10;
    switch (blank) {
    case 'k':
        add_key(out, rng, key_family(rng, family));
        break;
    case 'm':
        bytes_printf(out, "m%d", rng_below(rng, MEMBERS));
        break;
    case 'n':
        bytes_printf(out, "%d", rng_below(rng, MEMBERS));
        break;
    case 'v':
        bytes_printf(out, "%.*s", rng_between(rng, 1, LONGEST_STRING), "1234567890");
        break;
    default:
        bytes_printf(out, "%d", ++last_id);
    }
}

static void add_command(struct bytes *out, struct rng *rng, const struct family *family) {
    const char *form = rng_one_in(rng, 10) ? RNG_PICK(rng, forms_for_any_type) : NULL;
    while (!form)
        form = RNG_PICK(rng, family->forms);
    for (; *form; form++) {
        if (*form == '%')
            add_blank(out, rng, family, *++form);
        else
            bytes_add(out, form, 1);
    }
}

static const char *finish(struct bytes *out) {
    const char *lasting = text("%s", out->data);
    bytes_free(out);
    return lasting;
}

const char *model_request(struct rng *rng) {
    const struct family *family = &RNG_PICK(rng, families);
    struct bytes out = {0};
    if (!rng_one_in(rng, 6)) {
        add_command(&out, rng, family);
        return finish(&out);
    }
    bytes_printf(&out, "MULTI; ");
    for (int left = rng_between(rng, 1, 4); left > 0; left--) {
        add_command(&out, rng, rng_one_in(rng, 5) ? &RNG_PICK(rng, families) : family);
        bytes_printf(&out, "; ");
    }
    bytes_printf(&out, "EXEC");
    return finish(&out);
}

const char *model_key(struct rng *rng) {
    struct bytes out = {0};
    add_key(&out, rng, &RNG_PICK(rng, families));
    return finish(&out);
}
