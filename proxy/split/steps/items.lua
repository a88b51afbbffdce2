-- Moves elements in and out of a piece. Items are flat, as Redis lists them: a hash's value or a
-- sorted set's score follows each member.
local call, items = redis.call, {}
local ADD = {list = "RPUSH", set = "SADD", hash = "HSET", zset = "ZADD"}

function items.width(kind)
    return (kind == "hash" or kind == "zset") and 2 or 1
end

-- Lua cannot unpack much more than this at once. Returns the sum of the replies.
function items.in_chunks(command, name, words, first, last)
    local sum = 0
    for from = first, last, 2000 do
        sum = sum + call(command, name, unpack(words, from, math.min(from + 1999, last)))
    end
    return sum
end

function items.read(kind, name, from, to)
    if kind == "hash" or kind == "set" then
        return call(kind == "hash" and "HGETALL" or "SMEMBERS", name)
    end
    if kind == "list" then return call("LRANGE", name, from or 0, to or -1) end
    return call("ZRANGE", name, from or 0, to or -1, "WITHSCORES")
end

function items.add(kind, name, words)
    if kind == "zset" then
        local swapped = {}
        for i = 1, #words, 2 do swapped[i], swapped[i + 1] = words[i + 1], words[i] end
        words = swapped
    end
    items.in_chunks(ADD[kind], name, words, 1, #words)
end

function items.remove(kind, name, words)
    local members = {}
    for i = 1, #words, items.width(kind) do members[#members + 1] = words[i] end
    items.in_chunks(kind == "hash" and "HDEL" or kind == "set" and "SREM" or "ZREM", name, members,
        1, #members)
end

return items
