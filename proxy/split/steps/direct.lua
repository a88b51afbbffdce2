-- Commands on single members whose pieces keycap has found in its chart of the key. It stops before
-- one that would divide, empty or shrink a piece, which script.lua then runs.
--
-- KEYS: the head, and the pages that may change. ARGV: the chart's generation and shape; a new
-- stamp; the limits; a route for each command; and the commands, each naming its piece.
-- Returns the replies so far, or nil if the chart is out of date.
local call, try, decode = redis.call, redis.pcall, struct.unpack
local SIZE_AT, SHAPE_AT, ROOT_AT, COUNT_AT = 18, 30, 76, 20
local entries = try("XRANGE", KEYS[1], "7000000000000000000", "7000000000000000000", "COUNT", "1")
local fields = entries[1] and entries[1][2]
local state = fields and fields[2] == "1" and fields[4] == KEYS[1] and fields[6]
if not state or state:sub(2, 17) .. state:sub(SHAPE_AT, SHAPE_AT + 5) ~= ARGV[1] or
    KEYS[2] and try("EXISTS", unpack(KEYS)) ~= #KEYS then
    return
end
local stamp, routes, check = ARGV[2], ARGV[4], redis.acl_check_cmd
local is_hash, most, least, most_bytes, depth, checks = decode(">BI6I6I6BB", ARGV[3])
if checks > 0 and not (check and check("XADD", KEYS[1], "*", "a", "b") and
    check("SETRANGE", KEYS[1], "0", "") and check("GETRANGE", KEYS[1], "0", "0") and
    check(is_hash > 0 and "HDEL" or "SREM", KEYS[1], "a") and
    check(is_hash > 0 and "HLEN" or "SCARD", KEYS[1])) then
    return
end
local SIZE, UNDO = is_hash > 0 and "HLEN" or "SCARD", is_hash > 0 and "HDEL" or "SREM"
local READS, REWRITES, INCREMENTS, REMOVES = 0, 2, 3, 4

local function patch(at, bytes)
    state = state:sub(1, at - 1) .. bytes .. state:sub(at + #bytes)
end

-- A route names a page and a row's offset in it for each level, from the piece's own row up.
local function note_change(route, delta, count)
    for level = 0, delta == 0 and 0 or depth do
        local page, offset = decode(">I2I2", routes, route + 4 * level)
        offset = offset + COUNT_AT
        if level == 0 then
            local bytes = delta == 0 and stamp or struct.pack(">I6", count) .. stamp
            offset = offset + 12 - #bytes
            if page > 1 then call("SETRANGE", KEYS[page], offset, bytes) end
            if page == 1 then patch(ROOT_AT + offset, bytes) end
        elseif page > 1 then
            local sum = decode(">I6", call("GETRANGE", KEYS[page], offset, offset + 5))
            call("SETRANGE", KEYS[page], offset, struct.pack(">I6", sum + delta))
        else
            local at = ROOT_AT + offset
            patch(at, struct.pack(">I6", decode(">I6", state, at) + delta))
        end
    end
end

-- Returns whether the command ran, its reply, and if it changed the piece, by how many members.
local function perform(kind, at, last)
    local piece, count = ARGV[at + 1], nil
    if kind >= INCREMENTS then
        count = try(SIZE, piece)
        if type(count) ~= "number" or count <= (kind == REMOVES and least or 0) then return end
    end
    if most_bytes > 0 and kind ~= READS and kind ~= REMOVES then
        local memory = try("MEMORY", "USAGE", piece)
        local payload = #ARGV[last] + #ARGV[at + 2]
        if type(memory) ~= "number" or memory + payload > most_bytes then return end
    end
    if kind == INCREMENTS and count >= most then return end
    local reply = try(unpack(ARGV, at, last))
    if type(reply) == "table" and reply.err then return end
    if kind == READS then return type(reply) == "string" or try("EXISTS", piece) == 1, reply end
    if kind == REMOVES then return true, reply, reply > 0 and -1, count - 1 end
    if kind == INCREMENTS then
        local now = call(SIZE, piece)
        local is_exact = type(reply) ~= "number" or math.abs(reply) < 2 ^ 53
        return true, is_exact and reply or call("HGET", piece, ARGV[at + 2]), now - count, now
    end
    if reply == 0 then return true, reply, kind == REWRITES and 0 end
    count = call(SIZE, piece)
    if count > 1 and count <= most then return true, reply, 1, count end
    -- The piece was full, or had been lost.
    call(UNDO, piece, ARGV[at + 2])
end

local replies, at, growth, reply_bytes = {}, 5, nil, 0
for route = 1, #routes, 6 + 4 * depth do
    local kind, argc = routes:byte(route, route + 1)
    local has_run, reply, delta, count = perform(kind, at, at + argc - 1)
    if not has_run then break end
    if delta then
        note_change(route + 2, delta, count)
        growth = (growth or 0) + delta
    end
    replies[#replies + 1], at = reply, at + argc
    local value = type(reply) == "table" and reply[1] or reply
    reply_bytes = reply_bytes + (type(value) == "string" and #value or 0)
    if reply_bytes > 2 ^ 20 then break end
end
if growth then
    patch(SIZE_AT, struct.pack(">I6", decode(">I6", state, SIZE_AT) + growth) .. stamp)
    call("XADD", KEYS[1], "MAXLEN", "1", "*", "keycap-split", "1", "key", KEYS[1], "state", state)
end
replies[#replies + 1] = decode(">I6", state, SIZE_AT)
return replies
