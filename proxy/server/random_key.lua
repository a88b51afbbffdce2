-- RANDOMKEY inside a transaction, where keycap cannot ask again if it is the record, ARGV[1].
local name = redis.pcall("RANDOMKEY")
for _ = 1, 64 do
    if name == ARGV[1] then name = redis.call("RANDOMKEY") end
end
return name
