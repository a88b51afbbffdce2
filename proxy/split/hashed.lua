-- Steps on one member at a time, in the piece that its hash names: hashes, sets, and the index of
-- a sorted set.
local run = ...
local call, try, sha1, hashed = redis.call, redis.pcall, redis.sha1hex, {}
local trees, head = run.use("tree"), run.use("head")
local HAS = {hash = "HEXISTS", set = "SISMEMBER", zset = "ZSCORE"}
local SCAN = {hash = "HSCAN", set = "SSCAN", zset = "ZSCAN"}

-- Cursors from here on are hashes. Lower ones are Redis's own, in the key that became the source.
local HASH_CURSORS = 2 ^ 52

local function hash_of(member)
    return tonumber(sha1(member):sub(1, 12), 16)
end
hashed.hash_of = hash_of

local function holds(split, row, member)
    local found = call(HAS[split.type], row.name, member)
    return found ~= 0 and found
end

function hashed.home(split, member, creates)
    local row = split.last_member == member and split.last_home
    if not (row and row.node) then
        row = trees.find(split.hashed, hash_of(member)) or creates and head.add(split.hashed, nil, 0)
        split.last_member, split.last_home = member, row
    end
    return row
end

-- The row that has the member, or else would get it.
local function locate(split, member, creates)
    if split.plain then return head.source(split) or head.add(split.ordered, nil, 0) end
    local source = split.source > 0 and head.source(split)
    if source and holds(split, source, member) then return source end
    return hashed.home(split, member, creates) or source
end
hashed.locate = locate

function hashed.has(split, member)
    if head.size(split) == 0 then return false end
    local row = locate(split, member)
    return holds(split, row, member) or not head.present(split, row)
end

-- Runs the command for the item at ARGV[at] alone, on a piece.
function hashed.apply(op, name, at)
    if op.lead == 0 then
        return run.exact(op, name, try(ARGV[op.at], name, unpack(ARGV, at, at + op.stride - 1)))
    end
    local words = {unpack(ARGV, op.at, op.at + 1 + op.lead)}
    for i = at, at + op.stride - 1 do words[#words + 1] = ARGV[i] end
    words[2] = name
    return try(unpack(words))
end

-- Calls `step` for each item, and makes one reply of theirs.
function hashed.each(op, split, step)
    local first, last = op.at + 2 + op.lead, op.at + op.argc - 1
    local result = step(op, split, first)
    for at = first + op.stride, last, op.stride do
        if run.failed(result) then break end
        local reply = step(op, split, at)
        if type(reply) == "number" then
            result = result + reply
        elseif run.failed(reply) then
            result = reply
        elseif reply[1] ~= nil then
            result[#result + 1] = reply[1]
        end
    end
    return result
end

local function read_one(op, split, at)
    local member = ARGV[at + op.member]
    local row = locate(split, member)
    if split.type == "zset" and not split.plain and split.trash.size > 0 and
        not run.use("scored").score(split, member) then
        return hashed.apply(op, run.use("rights").scratch(split.key), at)
    end
    local reply = hashed.apply(op, row.name, at)
    if type(reply) ~= "string" then head.present(split, row) end
    return reply
end

function hashed.read(op, key)
    return hashed.each(op, head.typed(key, op.type), read_one)
end

local function write_one(op, split, at)
    local row = head.present(split, locate(split, ARGV[at], op.grows))
    local reply = hashed.apply(op, row.name, at)
    local is_changed = not run.failed(reply) and (op.rewrites or reply ~= 0)
    if is_changed or row.count == 0 then
        local count = op.counts and is_changed and row.count + op.counts * reply
        head.recount(split, row, op.grows and #ARGV[at] + #ARGV[at + op.stride - 1] + 64 or 0, count)
    end
    return reply
end

function hashed.write(op, key)
    local split = head.typed(key, op.type, true)
    for at = op.at + 2 + op.stride, split.plain and 0 or op.at + op.argc - 1, op.stride do
        head.present(split, locate(split, ARGV[at]))
    end
    return hashed.each(op, split, function(_, _, at)
        return not op.grows and head.size(split) == 0 and 0 or write_one(op, split, at)
    end)
end

-- SMOVE
function hashed.move(op, key, keys)
    local member = ARGV[op.at + 3]
    if not key.split and call("EXISTS", key.name) == 0 then return 0 end
    local from, to = head.typed(key, "set", true), head.typed(keys[2], "set", true)
    if not hashed.has(from, member) then return 0 end
    if key == keys[2] then return 1 end
    local old, new = locate(from, member), head.present(to, locate(to, member, true))
    if call("SADD", new.name, member) > 0 then head.recount(to, new, #member + 64) end
    call("SREM", old.name, member)
    head.recount(from, old, 0)
    return 1
end

local function scan_piece(op, split, row, cursor, whole)
    local words = {SCAN[split.type], row.name, cursor, unpack(ARGV, op.at + 3, op.at + op.argc - 1)}
    if whole then words[#words + 1], words[#words + 2] = "COUNT", 2 * row.count + 100 end
    return try(unpack(words))
end

local function keep_live(split, found, words)
    local is_stale = split.type == "zset" and split.trash.size > 0
    for i = 1, #words do
        if not is_stale or run.use("scored").score(split, words[i - (i + 1) % 2]) then
            found[#found + 1] = words[i]
        end
    end
end

-- Members only ever leave the source for the pieces, and the order of hashes outlives any layout.
function hashed.scan(op, key)
    local split, cursor = head.typed(key, op.type), op.cursor
    local source = head.source(split)
    if split.plain or source and cursor < HASH_CURSORS then
        local reply = scan_piece(op, split, source or key, cursor < HASH_CURSORS and cursor or 0)
        if reply[1] == "0" and not split.plain then reply[1] = string.format("%.0f", HASH_CURSORS) end
        return reply
    end
    local row, found, wanted = trees.find(split.hashed, cursor - HASH_CURSORS), {}, op.count
    while row and wanted > 0 do
        local reply = {"0"}
        repeat
            reply = scan_piece(op, split, head.present(split, row), reply[1], true)
            if reply.err then return reply end
            keep_live(split, found, reply[2])
        until reply[1] == "0"
        row, wanted = trees.beside(row, 1), wanted - row.count
    end
    return {row and string.format("%.0f", HASH_CURSORS + row.bound) or "0", found}
end

return hashed
