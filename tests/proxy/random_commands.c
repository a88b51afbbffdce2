#include "proxy/random_commands.h"

/* In a template, @ and a letter of KEY_TYPES is a key of the command's slot, and @@ a string key of
 * any slot. The other blanks are in fill_blank. Sets hold integers, which Redis keeps in order.
 * Redis 6.2 rounds a timeout of 0.001 down to 0, which waits for ever. */
static const char *const data_templates[] = {
    "SET @s ?v",
    "SET @s ?v NX",
    "SET @s ?v XX GET",
    "SET @s ?v EXAT 4000000000",
    "SET @s ?v KEEPTTL",
    "SETNX @s ?v",
    "GET @s",
    "GETSET @s ?v",
    "GETDEL @s",
    "GETEX @s PERSIST",
    "APPEND @s ?v",
    "STRLEN @s",
    "SETRANGE @s ?u ?v",
    "GETRANGE @s ?i ?i",
    "MSET @s ?v @s ?v",
    "MSETNX @s ?v @s ?v",
    "MGET @s @n @l",
    "LCS @s @n LEN",
    "INCR @n",
    "DECRBY @n ?i",
    "INCRBY @n 9007199254740993",
    "INCRBYFLOAT @n ?i",

    "SETBIT @b ?u 1",
    "GETBIT @b ?u",
    "BITCOUNT @b",
    "BITPOS @b 1",
    "BITOP XOR @b @b @n",
    "BITFIELD @b INCRBY i64 0 9007199254740993 OVERFLOW FAIL INCRBY u2 ?u 3",
    "PFADD @p ?m ?m",
    "PFCOUNT @p",
    "PFMERGE @p @p",

    "LPUSH @l ?v ?m",
    "RPUSH @l ?m ?m ?m",
    "LPUSHX @l ?v",
    "RPUSHX @l ?v",
    "LPOP @l",
    "RPOP @l ?u",
    "LRANGE @l ?i ?i",
    "LLEN @l",
    "LINDEX @l ?i",
    "LSET @l ?i ?v",
    "LINSERT @l BEFORE ?m ?v",
    "LREM @l ?i ?m",
    "LTRIM @l 0 ?i",
    "LPOS @l ?m",
    "LMOVE @l @l LEFT RIGHT",
    "RPOPLPUSH @l @l",
    "LMPOP 2 @l @l LEFT COUNT 2",
    "SORT @e DESC",
    "SORT @e LIMIT 0 3 STORE @l",
    "BLPOP @l @l 0.002",
    "BLMOVE @l @l RIGHT LEFT 0.002",
    "BRPOPLPUSH @l @l 0.002",

    "SADD @e ?u ?u ?u",
    "SREM @e ?u",
    "SMEMBERS @e",
    "SCARD @e",
    "SISMEMBER @e ?u",
    "SMISMEMBER @e ?u ?u",
    "SMOVE @e @e ?u",
    "SINTER @e @e",
    "SUNION @e @e",
    "SDIFF @e @e",
    "SINTERCARD 2 @e @e",
    "SUNIONSTORE @e @e @e",
    "SINTERSTORE @e @e @e",
    "SDIFFSTORE @e @e @e",
    "SSCAN @e 0",

    "HSET @h ?m ?v ?m ?i",
    "HMSET @h ?m ?v",
    "HSETNX @h ?m ?v",
    "HGET @h ?m",
    "HMGET @h ?m ?m",
    "HDEL @h ?m",
    "HGETALL @h",
    "HKEYS @h",
    "HVALS @h",
    "HLEN @h",
    "HEXISTS @h ?m",
    "HSTRLEN @h ?m",
    "HINCRBY @h count 9007199254740993",
    "HINCRBYFLOAT @h ?m ?f",
    "HSCAN @h 0",

    "ZADD @z ?f ?m ?f ?m",
    "ZADD @z GT CH ?f ?m",
    "ZADD @z NX INCR ?f ?m",
    "ZADD @z XX ?f ?m",
    "ZINCRBY @z ?f ?m",
    "ZREM @z ?m",
    "ZSCORE @z ?m",
    "ZMSCORE @z ?m ?m",
    "ZCARD @z",
    "ZRANK @z ?m",
    "ZCOUNT @z ?f ?f",
    "ZRANGE @z 0 -1 WITHSCORES",
    "ZREVRANGEBYSCORE @z ?f ?f",
    "ZPOPMIN @z",
    "ZPOPMAX @z 2",
    "ZMPOP 1 @z MIN",
    "BZPOPMIN @z 0.002",
    "ZREMRANGEBYRANK @z ?i ?i",
    "ZRANGESTORE @z @z 0 ?i",
    "ZUNIONSTORE @z 2 @z @e WEIGHTS 1 2",
    "ZINTERSTORE @z 2 @z @z",
    "ZDIFFSTORE @z 2 @z @z",
    "ZUNION 2 @z @z WITHSCORES",
    "ZSCAN @z 0",

    "GEOADD @g ?i ?i ?m",
    "GEOPOS @g ?m",
    "GEODIST @g ?m ?m",
    "GEOHASH @g ?m",
    "GEOSEARCH @g FROMLONLAT 0 0 BYRADIUS 900 km ASC WITHDIST",
    "GEOSEARCHSTORE @g @g FROMLONLAT 0 0 BYBOX 900 900 km",
    "GEORADIUS @g 0 0 900 km STORE @g",

    "XADD @x ?+ ?m ?v",
    "XADD @x MAXLEN 4 ?+ ?m ?v",
    "XADD @x NOMKSTREAM ?+ ?m ?v",
    "XLEN @x",
    "XRANGE @x - +",
    "XREVRANGE @x + - COUNT 2",
    "XTRIM @x MAXLEN ?u",
    "XDEL @x ?u",
    "XREAD COUNT 2 STREAMS @x @x 0 0",
    "XREAD BLOCK 1 STREAMS @x 0",
    "XGROUP CREATE @x group 0 MKSTREAM",
    "XREADGROUP GROUP group me STREAMS @x >",
    "XACK @x group ?u",
    "XPENDING @x group",

    "DEL @?",
    "UNLINK @? @?",
    "EXISTS @? @?",
    "TYPE @?",
    "RENAME @l @l",
    "RENAMENX @h @h",
    "COPY @z @z REPLACE",
    "EXPIREAT @? 4000000000",
    "EXPIRETIME @?",
    "PERSIST @?",
    "EXPIRE @? 0",
    "DUMP @e",
    "RESTORE @l 0 ?d REPLACE",
    "OBJECT ENCODING @e",

    "EVAL 'return {KEYS[1], ARGV, {1, {}}}' 1 @s ?v",
    "EVAL 'return redis.call(\"RPUSH\", KEYS[1], ARGV[1])' 1 @l ?v",
    "EVAL 'redis.setresp(3) return redis.pcall(\"HGETALL\", KEYS[1])' 1 @h",

    "PING",
    "ECHO ?v",
    "PUBLISH nobody ?v",
    "COMMAND GETKEYS SET k v",

    "GET",
    "NOSUCH ?m",
    "SET @s ?v NOSUCH",
    "HSET @h ?m ?v ?m",
    "ZADD @z nan ?m",
    "XADD @x 0-0 f v",
    "SETRANGE @s -1 ?v",
};

/* Not for transactions. */
static const char *const lone_templates[] = {
    "MGET @@ @@ @@ @@",
    "MSET @@ ?v @@ ?v @@ ?v",
    "DEL @@ @@",
    "UNLINK @@ @@",
    "EXISTS @@ @@ @@",
    "TOUCH @@ @@",
    "DBSIZE",
    "KEYS {a}l0",
    "CLIENT SETNAME name?u",
    "CLIENT GETNAME",
    "EXEC",
    "SCRIPT LOAD 'return ?u'",
    "SUBSCRIBE channel\nPING\nUNSUBSCRIBE channel",
};

static const char *const one_server_templates[] = {
    "SELECT 1\nRPUSH @l ?v\nMOVE @l 0\nSELECT 0",
    "MOVE @? 1",
    "COPY @h @h DB 1",
    "SWAPDB 0 1",
    "WAIT 0 0",
};

static char pick_letter(struct rng *rng, const char *letters) {
    return letters[rng_below(rng, (int)strlen(letters))];
}

static void add_key(struct rng *rng, struct bytes *script, char tag, char type) {
    if (type == '@') {
        tag = pick_letter(rng, KEY_TAGS);
        type = 's';
    }
    if (type == '?' || rng_one_in(rng, 50))
        type = pick_letter(rng, KEY_TYPES);
    bytes_printf(script, "{%c}%c%d", tag, type, rng_below(rng, KEYS_OF_A_TYPE));
}

static void fill_blank(struct command_source *source, struct bytes *script, char kind) {
    static const char *const values[] = {"''", "v", "12", "'two words'", "\"\\x00\\r\\n\\xff\""};
    static const char *const scores[] = {"0", "1", "-2.5", "0.1", "3e10", "inf"};
    struct rng *rng = &source->rng;
    switch (kind) {
    case 'v':
        if (rng_one_in(rng, 40))
            bytes_printf(script, "%0*d", rng_between(rng, 100, 40000), 1);
        else
            bytes_printf(script, "%s", RNG_PICK(rng, values));
        break;
    case 'm':
        bytes_printf(script, "member%d", rng_below(rng, 6));
        break;
    case 'f':
        bytes_printf(script, "%s", RNG_PICK(rng, scores));
        break;
    case 'i':
    case 'u':
        bytes_printf(script, "%d", rng_between(rng, kind == 'i' ? -4 : 0, 8));
        break;
    case '+':
        bytes_printf(script, "%d", ++source->stream_id);
        break;
    case 'd':
        bytes_printf(script, "\"%s\"", source->payload);
        break;
    default:
        FAIL("no such blank: ?%c", kind);
    }
}

static void expand(struct command_source *source, struct bytes *script, const char *template,
                   char tag) {
    for (const char *at = template; *at; at++) {
        if (*at == '@')
            add_key(&source->rng, script, tag, *++at);
        else if (*at == '?')
            fill_blank(source, script, *++at);
        else
            bytes_add(script, at, 1);
    }
    bytes_add(script, "\n", 1);
}

static void add_transaction(struct command_source *source, struct bytes *script, char tag) {
    struct rng *rng = &source->rng;
    if (rng_one_in(rng, 3))
        expand(source, script, rng_one_in(rng, 2) ? "WATCH @l\nRPUSH @l ?m" : "WATCH @?", tag);
    expand(source, script, "MULTI", tag);
    for (int left = rng_below(rng, 6); left > 0; left--)
        expand(source, script, RNG_PICK(rng, data_templates), tag);
    expand(source, script, rng_one_in(rng, 8) ? "DISCARD" : "EXEC", tag);
}

void add_random_commands(struct command_source *source, struct bytes *script) {
    struct rng *rng = &source->rng;
    char tag = pick_letter(rng, KEY_TAGS);
    int percent = rng_below(rng, 100);
    if (percent < 5)
        add_transaction(source, script, tag);
    else if (percent < 13)
        expand(source, script, RNG_PICK(rng, lone_templates), tag);
    else if (percent < 14 && !source->for_cluster)
        expand(source, script, RNG_PICK(rng, one_server_templates), tag);
    else
        expand(source, script, RNG_PICK(rng, data_templates), tag);
}
