#include "split/grammar.h"

#include "support/scenario.h"

#define MAX "9223372036854775807"
#define NO_INTEGER "abc|''|1.5|01|+1|' 1'|9223372036854775808"
#define EXPIRY "EX ?t|PX ?T|EXAT ?a|PXAT ?A"
#define END "<LEFT|RIGHT|left|right>"
#define LIMIT "<||LIMIT ?o ?c|LIMIT ?0 ?0>"
#define SCAN_OPTIONS "<|MATCH ?p> <|COUNT ?k>"

const struct blank blanks[] = {
    {'v', "<?V|?V|?m|?m|v|''|12|-7|1.5|" MAX "|\"\\x00\\r\\n\\xff\"|\"\\xff\\xff\\xff\">", NULL},
    {'i', "<?0|-1?0|-1|-2|-3|0|?1|?1|-1?1|-1?0|<" MAX "|-" MAX "|9007199254740993|?1>>",
     "<" NO_INTEGER "|-0>"},
    {'u', "<?0|?0|?0|1|2|?1>", "<-1|" NO_INTEGER ">"},
    {'c', "<?0|?1|-1|-2|-1?0>", "<" NO_INTEGER ">"},
    {'k', "<1|2|3|1?0|1?1>", "<0|-1|" NO_INTEGER ">"},
    {'o', "<?0|?0|?1|?1|" MAX ">", "<" NO_INTEGER ">"},
    {'I', "<?0|-1?0|9007199254740993|" MAX "|-" MAX ">", "<" NO_INTEGER ">"},
    {'N', "<?I|99999999|-9999999|100000000|1?3?3>", NULL},
    {'d', "<?0|0.1|-2.5|3e3|1e-5>", "<abc|''|inf|nan|' 1'>"},
    {'B', "<?0|?2|?2>", "<-1|536870912|" NO_INTEGER ">"},
    {'r', "<?0|-1|-1?0|?2|?2|-1?2|<" MAX "|-" MAX "|-2|0>>", "<" NO_INTEGER ">"},
    {'R', "<?0|-1|-1?0|?2|?2|-1?2|0>", "<" NO_INTEGER ">"},
    {'b', "<?0|?2|1?2>", "<-1|4294967296|" NO_INTEGER ">"},
    {'j', "<0|1|1>", "<2|-1|abc>"},
    {'y', "<u1|u8|i5|i16|u31|u63|i64> <?b|?b|#?0>", "<u64 0|i65 0|x8 0|u8 -1>"},
    {'f',
     "<?0|?0|?1|?1|-1?0|?0.5|0.1|1|1|<inf|-inf|+inf|1e17|-1e300|5e-324|9007199254740993|"
     "0.30000000000000004|3.0e0>>",
     "<nan|abc|''|1e999|' 1'>"},
    {'F', "<?f|?f|(?f|-inf|+inf>", "<abc|((1|[1|nan>"},
    {'L', "<[?w|[?w|(?w|-|+>", "<m1|''|+a|-a>"},
    {'w', "<m?1|m?1|m?0|m|M|?0||\xc3\xa9>", NULL},
    {'p', "<*|m1*|*1|m[0-4]|\\m*|nothing|''>", NULL},
    /* Redis 6.2 rounds 0.001 down to 0, which waits for ever. */
    {'W', "0.002", "<-1|abc>"},
    /* Relative TTLs lie far apart, and end before any of the absolute ones. */
    {'t', "1?3000", "<0|-1|" MAX "|" NO_INTEGER ">"},
    {'T', "1?3000000", "<0|-1|" MAX "|" NO_INTEGER ">"},
    {'a', "400000?0000", "<0|-1|1|" NO_INTEGER ">"},
    {'A', "400000?0000<000|499|500>", "<0|-1|1|" NO_INTEGER ">"},
    {'G', "<|->1?0<|.361389> <|->?0<|.115556>", "<181 0|0 86|abc 0>"},
    {0},
};

// NOLINTBEGIN(bugprone-suspicious-missing-comma): templates are joined from macros.
static const char *const strings[] = {
    "+APPEND @s ?V",
    "+SETRANGE @s ?B ?V",
    "!SET @s ?V",
    "!SET @s ?v <|NX|XX|nx|NX XX> <|GET> <||KEEPTTL|" EXPIRY ">",
    "!SET @s ?V <" EXPIRY "|KEEPTTL> <|XX|GET|KEEPTTL>",
    "!SETEX @s ?t ?v",
    "!PSETEX @s ?T ?v",
    "!GETSET @s ?v",
    "!GETDEL @s",
    "!MSET {@s ?v }",
    "!^MSET @@ ?v @s ?V @@ ?v",
    "SETNX @s ?v",
    "MSETNX @s ?v <|@s ?V>",
    "GET @s",
    "GETEX @s <|PERSIST|" EXPIRY ">",
    "MGET @s @? @s",
    "^MGET @@ @s @@",
    "APPEND @s ?v",
    "STRLEN @s",
    "SETRANGE @s ?B ?v",
    "<GETRANGE|GETRANGE|SUBSTR> @s ?r ?r",
    "<INCR @s|DECR @s|INCRBY @s ?I|DECRBY @s ?I|INCRBYFLOAT @s ?d>",
    "!SET @s ?N <|EX ?t>\nINCR @=\nDECRBY @= ?I\nDECR @=\nINCRBY @= ?I\nINCRBYFLOAT @= ?d",
    "SETBIT @s ?b ?j",
    "GETBIT @s ?b",
    "BITCOUNT @s <|?R ?R|?R ?R <BYTE|BIT>>",
    "BITPOS @s ?j <|?R|?R ?R|?R ?R <BYTE|BIT>>",
    "BITFIELD @s {<GET ?y|SET ?y ?I|INCRBY ?y ?I|OVERFLOW <WRAP|SAT|FAIL>> }",
    "BITFIELD_RO @s {GET ?y }",
};

static const char *const lists[] = {
    "+<LPUSH|RPUSH> @l {?n }",
    "-<LPOP|RPOP> @l ?0",
    "-LTRIM @l ?0 -1?0",
    "-LREM @l 0 ?n",
    "<LPUSH|RPUSH> @l {?v }",
    "<LPUSHX|RPUSHX> @l {?v }",
    "<LPOP|RPOP> @l",
    "!<LPOP|RPOP> @l ?u",
    "LLEN @l",
    "LRANGE @l ?i ?i",
    "LINDEX @l ?i",
    /* Redis 8 and Valkey take a longer index for a short one. */
    "LSET @l <?0|-1?0|-1|-2|0|?1|?1|-1?1|2147483647|-2147483647|1.5> ?v",
    "LINSERT @l <BEFORE|AFTER|before|after|BESIDE> ?m <?v|?m>",
    "LREM @l ?i ?m",
    "!LTRIM @l ?i ?i",
    "LPOS @l ?m <|RANK ?c> <|COUNT ?u> <||MAXLEN ?u|MAXLEN ?1>",
    "LMOVE @l @l " END " " END,
    "RPOPLPUSH @l @l",
    "LMPOP <1 @l|2 @l @l> " END " <|COUNT ?0|COUNT ?k>",
    "<BLPOP|BRPOP> @l <|@l> ?W",
    "BLMOVE @l @l " END " " END " ?W",
    "BRPOPLPUSH @l @l ?W",
    "BLMPOP ?W <1 @l|2 @l @l> " END " <|COUNT ?0>",
};

static const char *const sets[] = {
    "+SADD @e {?n }",
    "-SREM @e {?n }",
    "-SPOP @e ?0",
    "SADD @e {?m }",
    "SADD @e ?v",
    "SREM @e {?m }",
    "SPOP @e",
    "!SPOP @e ?u",
    "SCARD @e",
    "SMEMBERS @e",
    "SISMEMBER @e ?m",
    "SMISMEMBER @e {?m }",
    "SRANDMEMBER @e <|?c|?c>",
    "SMOVE @e @e ?m",
    "SINTER @e <|@e|@e|@e @e>",
    "SUNION @e <|@e|@e|@e @e>",
    "SDIFF @e <|@e|@e|@e @e>",
    "SINTERCARD <1 @e|2 @e @e|3 @e @e @e> <|LIMIT ?u>",
    "!SINTERSTORE @e @e <|@e|@e @e>",
    "!SUNIONSTORE @e @e <|@e|@e @e>",
    "!SDIFFSTORE @e @e <|@e|@e @e>",
    "SSCAN @e <0|0|0|0|abc> " SCAN_OPTIONS,
};

static const char *const hashes[] = {
    "+HSET @h {?n ?0 }",
    "-HDEL @h {?n }",
    "<HSET|HMSET> @h {?m ?v }",
    "HSETNX @h ?m ?v",
    "HDEL @h {?m }",
    "HGET @h ?m",
    "<HEXISTS|HSTRLEN> @h ?m",
    "HMGET @h {?m }",
    "<HGETALL|HKEYS|HVALS> @h",
    "HLEN @h",
    "HINCRBY @h ?m ?I",
    "HINCRBYFLOAT @h ?m ?d",
    "HRANDFIELD @h <|?c|?c WITHVALUES>",
    "HSCAN @h <0|0|0|0|abc> " SCAN_OPTIONS,
};

static const char *const sorted_sets[] = {
    "+ZADD @z {?f ?n }",
    "-ZREM @z {?n }",
    "-<ZPOPMIN|ZPOPMAX> @z ?0",
    "-ZREMRANGEBYRANK @z 1?0 2?0",
    "ZADD @z <||NX|XX|xx|NX XX> <|||GT|LT|GT LT> <|CH> {?f ?m }",
    "ZADD @z <||NX|XX> <||GT|LT> <|CH> INCR ?f ?m <||||?f ?m>",
    "ZADD @z ?f ?v",
    "ZINCRBY @z ?f ?m",
    "ZREM @z {?m }",
    "ZCARD @z",
    "ZSCORE @z ?m",
    "ZMSCORE @z {?m }",
    "<ZRANK|ZREVRANK> @z ?m",
    "ZCOUNT @z ?F ?F",
    "ZRANGE @z ?i ?i <|REV> <|WITHSCORES> <|||||||LIMIT 0 1>",
    "ZRANGE @z ?F ?F BYSCORE <|REV> " LIMIT " <|WITHSCORES>",
    "ZREVRANGE @z ?i ?i <|WITHSCORES>",
    "<ZRANGEBYSCORE|ZREVRANGEBYSCORE> @z ?F ?F <|WITHSCORES> " LIMIT,
    "!ZRANGESTORE @z @z ?i ?i <|REV>",
    "!ZRANGESTORE @z @z ?F ?F BYSCORE <|REV> " LIMIT,
    "!ZREMRANGEBYRANK @z ?i ?i",
    "!ZREMRANGEBYSCORE @z ?F ?F",
    "<ZPOPMIN|ZPOPMAX> @z",
    "!<ZPOPMIN|ZPOPMAX> @z ?u",
    "ZMPOP <1 @z|2 @z @z> <MIN|MAX|min> <|COUNT ?0|COUNT ?k>",
    "<BZPOPMIN|BZPOPMAX> @z <|@z> ?W",
    "BZMPOP ?W <1 @z|2 @z @z> <MIN|MAX> <|COUNT ?0>",
    "ZRANDMEMBER @z <|?c|?c WITHSCORES>",
    "ZSCAN @z <0|0|0|0|abc> " SCAN_OPTIONS,
};

static const char *const tied_sets[] = {
    "+ZADD @x {0 ?n }",
    "-ZREM @x {?n }",
    "ZADD @x {0 ?m }",
    "<ZRANK|ZREVRANK> @x ?m",
    "ZLEXCOUNT @x ?L ?L",
    "ZRANGE @x ?L ?L BYLEX <|REV> " LIMIT " <|||||||WITHSCORES>",
    "ZRANGE @x 0 0 BYSCORE <|REV> " LIMIT,
    "<ZRANGEBYLEX|ZREVRANGEBYLEX> @x ?L ?L " LIMIT,
    "!ZRANGESTORE @x @x ?L ?L BYLEX <|REV> " LIMIT,
    "!ZREMRANGEBYLEX @x ?L ?L",
};

static const char *const places[] = {
    "+GEOADD @g {?G ?n }",
    "-ZREM @g {?n }",
    "GEOADD @g <||NX|XX|NX XX> <|CH> {?G ?m }",
    "<GEOPOS|GEOHASH> @g <|{?m }|{?m }>",
    "GEODIST @g ?m ?m <|m|km|FT|mi|yards>",
    "ZRANGE @g ?i ?i WITHSCORES",
};

static const char *const any_key[] = {
    "!<DEL|UNLINK> @? <||@?>",
    "!^<DEL|UNLINK> @@ @@",
    "<EXISTS|TOUCH> {@? }",
    "^<EXISTS|TOUCH> @@ @@ @@",
    "TYPE @?",
    "<EXPIRE @? ?t|PEXPIRE @? ?T|EXPIREAT @? ?a|PEXPIREAT @? ?A> <|||NX|XX|GT|LT|XX GT|NX LT>",
    "<TTL|PTTL|EXPIRETIME|PEXPIRETIME> @?",
    "PERSIST @?",
    "!RENAME @? @?",
    "!RENAMENX @? @?",
    "!COPY @? @? <|REPLACE|REPLACE>",
    "!SET @? ?v <|KEEPTTL|NX|GET>",
    "<MEMORY USAGE @? <|SAMPLES ?u>|OBJECT <ENCODING|REFCOUNT|IDLETIME> @?>",
    "<GET @?|LLEN @?|SCARD @?|HLEN @?|ZCARD @?|XLEN @?|APPEND @? v|RPUSHX @? v|ZLEXCOUNT @? - +>",
    "^<KEYS <*|k:*|*1*>|RANDOMKEY|SCAN 0 <|COUNT 1000> <|MATCH k:*> <|TYPE <hash|zset|stream>>>",
};

/* A server that lacks one of the options must still be the one to say so. */
static const char *const newer[] = {
    "!SET @s ?v <IFEQ|IFNE> ?v <|KEEPTTL|EX ?t>",
    "!DELEX @s <|IFEQ ?v|IFNE ?v>",
    "!DELIFEQ @s ?v",
    "DIGEST @s",
    "!MSETEX <1|2 @s ?v> @s ?V <||NX|XX> <|KEEPTTL|" EXPIRY ">",
    "HGETDEL @h FIELDS <1 ?m|2 ?m ?m|3 ?m ?m ?m|2 ?m>",
    "HSCAN @h 0 " SCAN_OPTIONS " NOVALUES",
    "ZSCAN @z 0 " SCAN_OPTIONS " NOSCORES",
    "<ZRANK|ZREVRANK> @z ?m WITHSCORE",
    "BITCOUNT @s ?R",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

#define CHAPTER(subject, templates)                                                                \
    { subject, templates, COUNT_OF(templates) }

const struct chapter chapters[] = {
    CHAPTER('s', strings),     CHAPTER('l', lists),
    CHAPTER('e', sets),        CHAPTER('h', hashes),
    CHAPTER('z', sorted_sets), CHAPTER('x', tied_sets),
    CHAPTER('g', places),      CHAPTER('?', any_key),
    CHAPTER('7', newer),       {0},
};
