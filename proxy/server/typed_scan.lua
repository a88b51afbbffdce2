-- SCAN with TYPE inside a transaction, where keycap cannot ask afterwards which streams are heads.
-- ARGV: the type, its code in a head, the ID of a head's entry, and then SCAN without its TYPE.
local call, found = redis.call, {}
local page = redis.pcall(unpack(ARGV, 4))
for _, name in ipairs(page[2] or {}) do
    local kind = call("TYPE", name).ok
    local entry = kind == "stream" and call("XRANGE", name, ARGV[3], ARGV[3], "COUNT", 1)[1]
    if entry and entry[2][1] == "keycap-split" and entry[2][4] == name then
        kind = entry[2][6]:byte() == tonumber(ARGV[2]) and ARGV[1]
    end
    if kind == ARGV[1] then found[#found + 1] = name end
end
return page.err and page or {page[1], found}
