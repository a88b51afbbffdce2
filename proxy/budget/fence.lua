-- Lets the transaction that follows commit only if no key has grown past its bound. The last key is
-- a scratch key that the connection watches: touching it aborts that transaction.
-- ARGV: for each other key, the command that reads its size, and its bound.
for i = 1, #KEYS - 1 do
    local size = redis.pcall(ARGV[2 * i - 1], KEYS[i])
    if type(size) == "table" or size > ARGV[2 * i] + 0 then
        redis.call("SET", KEYS[#KEYS], "")
        return redis.call("DEL", KEYS[#KEYS])
    end
end
return 0
