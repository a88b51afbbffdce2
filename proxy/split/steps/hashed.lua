-- Steps on one member at a time, in the piece that its hash names: hashes, sets, and the index of
-- a sorted set.
local run = ...
local call, try, sha1, hashed = redis.call, redis.pcall, redis.sha1hex, {}
local trees, head = run.use("tree"), run.use("head")
local HAS = {hash = "HEXISTS", set = "SISMEMBER", zset = "ZSCORE"}
local SCAN = {hash = "HSCAN", set = "SSCAN", zset = "ZSCAN"}

-- Cursors from here on are an era and a hash. Lower ones are Redis's own, in the key that became
-- the source.
local HASH_CURSORS, HASHES = 2 ^ 52, 2 ^ 48

-- Words in one command; every stride divides it.
local CHUNK = 1998

local function hash_of(member)
    return tonumber(sha1(member):sub(1, 12), 16)
end
hashed.hash_of = hash_of

local function holds(split, row, member)
    local found = call(HAS[split.type], row.name, member)
    return found ~= 0 and found
end

function hashed.home(split, member, creates)
    local row = split.homes[member]
    if not (row and row.node) then
        row = trees.find(split.hashed, hash_of(member)) or
            creates and head.add(split.hashed, nil, 0)
        split.homes[member] = row
    end
    return row
end

-- The row that has the member, or else would get it.
local function locate(split, member, creates)
    if split.plain then
        split.source = (head.source(split) or head.add(split.ordered, nil, 0)).id
        return head.source(split)
    end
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

-- Runs the command on a piece, for the items from ARGV[at] to ARGV[last].
function hashed.apply(op, name, at, last)
    last = last or at + op.stride - 1
    if op.lead == 0 then
        return run.exact(op, name, try(ARGV[op.at], name, unpack(ARGV, at, last)))
    end
    local words = {unpack(ARGV, op.at, op.at + 1 + op.lead)}
    for i = at, last do words[#words + 1] = ARGV[i] end
    words[2] = name
    if op.numbered then words[2 + op.lead] = last - at + 1 end
    return try(unpack(words))
end

local function merge(result, reply)
    if result == nil or run.failed(reply) then return reply end
    if type(reply) == "number" then return result + reply end
    for i = 1, #reply do result[#result + 1] = reply[i] end
    return result
end

-- Calls `step` for each item, and makes one reply of theirs. A plain key takes many at once.
function hashed.each(op, split, step)
    local stride, last, result = split.plain and CHUNK or op.stride, op.at + op.argc - 1, nil
    for at = op.at + 2 + op.lead, last, stride do
        if split.plain then
            local upto = math.min(at + CHUNK - 1, last)
            result = merge(result, hashed.apply(op, split.key.name, at, upto))
        else
            result = merge(result, step(op, split, at))
        end
        if run.failed(result) then break end
    end
    return result
end

local function read_one(op, split, at)
    local member = ARGV[at + op.member]
    local row = locate(split, member)
    if split.type == "zset" and split.trash.size > 0 and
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
    if head.size(split) == 0 then return op.numbered and {false} or 0 end
    local row = head.present(split, locate(split, ARGV[at], op.grows))
    local reply = hashed.apply(op, row.name, at)
    local is_idle = run.failed(reply) or
        not op.rewrites and (reply == 0 or op.numbered and not reply[1])
    if not is_idle or row.count == 0 then
        local count = op.counts and not is_idle and row.count + op.counts * reply
        local payload = op.grows and #ARGV[at] + #ARGV[at + op.stride - 1] + 64 or 0
        head.recount(split, row, payload, count)
    end
    return reply
end

-- Each piece gets its items in one command, once all the pieces are known to be there.
local function write_many(op, split)
    local batches, rows, result = {}, {}, nil
    for at = op.at + 2 + op.lead, op.at + op.argc - 1, op.stride do
        local row = head.present(split, locate(split, ARGV[at], op.grows))
        if not batches[row] then batches[row], rows[#rows + 1] = {bytes = 0}, row end
        local batch = batches[row]
        for i = at, at + op.stride - 1 do
            batch[#batch + 1], batch.bytes = ARGV[i], batch.bytes + #ARGV[i] + 32
        end
    end
    if op.numbered then return hashed.each(op, split, write_one) end
    for _, row in ipairs(rows) do
        local batch, changes = batches[row], nil
        for from = 1, #batch, CHUNK do
            changes = merge(changes,
                try(ARGV[op.at], row.name, unpack(batch, from, math.min(from + CHUNK - 1, #batch))))
        end
        if row.count == 0 or not run.failed(changes) and (op.rewrites or changes ~= 0) then
            head.recount(split, row, op.grows and batch.bytes or 0)
        end
        if run.failed(changes) then return changes end
        result = merge(result, changes)
    end
    return result
end

function hashed.write(op, key)
    local split = head.typed(key, op.type, true)
    if split.plain or op.argc == 2 + op.lead + op.stride then
        return hashed.each(op, split, write_one)
    end
    return write_many(op, split)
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
    local era = split.plain and 0 or (tonumber(split.generation:sub(1, 1), 16) + split.era) % 16
    local source, start = head.source(split), HASH_CURSORS + era * HASHES
    if cursor >= HASH_CURSORS and (split.plain or cursor < start or cursor >= start + HASHES) then
        cursor = 0
    end
    if split.plain or source and cursor < HASH_CURSORS then
        local reply = scan_piece(op, split, source or key, cursor)
        if reply[1] == "0" and not split.plain then reply[1] = string.format("%.0f", start) end
        return reply
    end
    local row, found, wanted = trees.find(split.hashed, cursor - start), {}, op.count
    while row and wanted > 0 do
        local reply = {"0"}
        repeat
            reply = scan_piece(op, split, head.present(split, row), reply[1], true)
            if reply.err then return reply end
            keep_live(split, found, reply[2])
        until reply[1] == "0"
        row, wanted = trees.beside(row, 1), wanted - row.count
    end
    return {row and string.format("%.0f", start + row.bound) or "0", found}
end

return hashed
