-- The length of the longest element, field or value of a key.
local key, longest = KEYS[1], 0
local function walk(item)
    if type(item) == "table" then
        for _, part in ipairs(item) do walk(part) end
    else
        longest = math.max(longest, #item)
    end
end
local kind = redis.call("TYPE", key).ok
if kind == "stream" then
    for _, entry in ipairs(redis.call("XRANGE", key, "-", "+")) do walk(entry[2]) end
elseif kind == "list" or kind == "zset" then
    walk(redis.call(kind == "list" and "LRANGE" or "ZRANGE", key, 0, -1))
elseif kind == "set" or kind == "hash" then
    walk(redis.call(kind == "set" and "SMEMBERS" or "HGETALL", key))
end
return longest
