/* Random commands on a few keys with tiny budgets, for the model test. */
#ifndef TESTS_BUDGET_MODEL_COMMANDS_H
#define TESTS_BUDGET_MODEL_COMMANDS_H

#include "support/harness.h"

/* Collections are under "c:" and strings under "s:". Those under "u:" have no budget. */
#define MODEL_RULES "rules: [{prefix: 'c:', max_elements: 4}, {prefix: 's:', max_bytes: 8}]"
#define MODEL_KEYS                                                                                 \
    "c:list0 c:list1 u:list c:set0 c:set1 u:set c:hash0 c:hash1 u:hash c:zset0 c:zset1 u:zset "    \
    "c:stream0 c:stream1 u:stream s:string0 s:string1 u:string"

/* A command that returns the name of a key that is past its budget, or nil. */
#define MODEL_FIND_OVERFULL                                                                        \
    "EVAL \"local sizes = {list = 'LLEN', set = 'SCARD', hash = 'HLEN', zset = 'ZCARD', "          \
    "  stream = 'XLEN', string = 'STRLEN'} "                                                       \
    "for _, key in ipairs(redis.call('KEYS', '[cs]:*[01]')) do "                                   \
    "  local type = redis.call('TYPE', key).ok "                                                   \
    "  local limit = key:sub(1, 1) == 's' and 8 or type ~= 'string' and 4 "                        \
    "  if limit and sizes[type] and redis.call(sizes[type], key) > limit then return key end "     \
    "end\" 0"

/* One command, or a transaction, joined by ';'. Its outcome depends on nothing but the data.
 * The text lasts until the test ends. */
const char *model_request(struct rng *rng);
/* One of MODEL_KEYS. */
const char *model_key(struct rng *rng);

#endif
