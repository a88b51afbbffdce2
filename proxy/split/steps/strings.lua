-- Strings. Only keycap can read a compressed piece, so it thaws one before a step writes inside it.
local run = ...
local call, strings = redis.call, {}
local trees, head, parts = run.use("tree"), run.use("head"), run.use("parts")
local PLAIN, COMPRESSED, ZEROS = 0, 1, 2
local LONGEST, LONGEST_NUMBER = 2 ^ 29, 5120

local function cover(split, from, length)
    return parts.cover(split.ordered, from, math.min(length, split.ordered.size - from))
end

local function read_part(part)
    if part.is_whole then return call("GET", part.name) end
    return call("GETRANGE", part.name, part.from, part.from + part.count - 1)
end

-- A window is the indexes of its ends, as GETRANGE takes them, in units of bytes or bits.
local function window(split, ends, unit)
    local size = split.ordered.size * unit
    local start = math.floor(math.max(ends[1] < 0 and ends[1] + size or ends[1], 0) / unit)
    local stop = math.floor(math.max(ends[2] < 0 and ends[2] + size or ends[2], 0) / unit)
    return parts.range(split, start, stop - start + 1)
end

local function is_string(key)
    if key.split then return key.split.type == "string" end
    return call("TYPE", key.name).ok == "string"
end

function strings.read(op, key, keys)
    local sources, size, length = {}, 0, 0
    local refusal = op.rehearses and run.use("keys").rehearse(op, key, "x")
    if run.failed(refusal) then return refusal end
    for _, each in ipairs(keys) do
        local split = (not op.lenient or is_string(each)) and head.typed(each, "string", op.writes)
        size = split and split.ordered.size or 0
        for _, ends in ipairs(op.windows) do
            sources[#sources + 1] = split and (size > 0 or is_string(each)) and
                window(split, ends, op.unit or 1)
            length = length + (sources[#sources] and sources[#sources].count or 0)
        end
    end
    -- A value that keycap has no memory for must not be fetched, and still less be deleted.
    if not op.unit and length > run.plan.room then run.signal("large") end
    local reply = parts.gather(sources, read_part, size)
    refusal = op.tail and run.use("keys").overwrite(op, key, keys)
    return run.failed(refusal) and refusal or reply
end

local function add(split, after, form, count, data)
    local row = head.add(split.ordered, after, form)
    if data then call("SET", row.name, data) end
    trees.change(row, count, data and count or 0)
    return row
end

-- Gives a piece to the zeros around an offset.
local function fill(split, row, offset)
    local start = offset - offset % split.bytes
    local length = math.min(split.bytes, row.count - start)
    local rest = row.count - start - length
    local new = add(split, row, PLAIN, length, ("\0"):rep(length))
    if rest > 0 then add(split, new, ZEROS, rest) end
    if start == 0 then trees.remove(row) else trees.change(row, start - row.count, 0) end
    return new, offset - start
end

-- With no data, adds that many zeros.
local function extend(split, length, data)
    local row, done = trees.edge(split.ordered, -1), 0
    if row and row.bound == PLAIN and row.id ~= split.source and row.count < split.bytes then
        done = math.min(length, split.bytes - row.count)
        call("APPEND", row.name, data and data:sub(1, done) or ("\0"):rep(done))
        trees.change(row, done, done)
    elseif row and row.bound == ZEROS and not data then
        return trees.change(row, length, 0)
    end
    while done < length do
        local count = data and math.min(length - done, split.bytes) or length - done
        local bytes = data and data:sub(done + 1, done + count)
        row = add(split, row, data and PLAIN or ZEROS, count, bytes)
        done = done + count
    end
end

-- Signals unless every piece that a write would touch is there, and is not compressed.
local function check(split, from, length)
    if from + length > LONGEST then run.signal("long") end
    local last = trees.edge(split.ordered, -1)
    if last and from + length > split.ordered.size then head.present(split, last) end
    for _, part in ipairs(cover(split, from, length)) do
        if head.present(split, part.row).bound == COMPRESSED then strings.thaw(split, part.row) end
    end
end

local function offer(name, split, row)
    return {{ok = name}, split.key.index, split.generation, row.id, row.stamp, trees.rank_of(row),
        split.bytes}
end

function strings.thaw(split, row)
    error(offer("thaw", split, row))
end

local function write(split, from, data)
    if split.plain then return call("SETRANGE", split.key.name, from, data) end
    if from > split.ordered.size then extend(split, from - split.ordered.size) end
    local done = 0
    while done < #data and from + done < split.ordered.size do
        local row, offset = trees.at_rank(split.ordered, from + done)
        if row.bound == ZEROS then row, offset = fill(split, row, offset) end
        local count = math.min(#data - done, row.count - offset)
        call("SETRANGE", row.name, offset, data:sub(done + 1, done + count))
        trees.change(row, 0, 0)
        done = done + count
    end
    if done < #data then extend(split, #data - done, data:sub(done + 1)) end
    return split.ordered.size
end

-- A write far past the end would have Redis fill all that lies between, so it splits the key first.
local function for_writing(op, key, reach)
    local split = head.typed(key, "string", true)
    if not split.plain or not op.splits or split.ordered.size >= op.splits or reach > LONGEST then
        return split
    end
    return run.use("upkeep").enclose(key, "string", split.ordered.size)
end

-- APPEND and SETRANGE
function strings.write(op, key)
    if op.staged then return strings.attach(op, key) end
    local data = ARGV[op.at + op.argc - 1]
    local split = for_writing(op, key, op.offset and op.offset + #data)
    local from = op.offset or split.ordered.size
    if data == "" then
        split.changed = not op.offset
        return split.ordered.size
    end
    check(split, from, #data)
    return write(split, from, data)
end

local function read_bytes(split, from, length)
    local bytes = split.plain and call("GETRANGE", split.key.name, from, from + length - 1) or ""
    for _, part in ipairs(split.plain and {} or cover(split, from, length)) do
        bytes = bytes .. (part.row.bound == ZEROS and ("\0"):rep(part.count) or
            call("GETRANGE", part.row.name, part.from, part.from + part.count - 1))
    end
    return bytes .. ("\0"):rep(length - #bytes)
end

-- SETBIT and BITFIELD. A field is its first byte, its length, and its words for BITFIELD on just
-- those bytes. Returns the bytes that keycap reads each answer from, since Lua would round it.
function strings.bits(op, key)
    local split = for_writing(op, key, op.reach)
    local scratch, answers = run.use("rights").scratch(key), {}
    for _, field in ipairs(op.fields) do check(split, field[1], field[2]) end
    if op.reach > split.ordered.size then write(split, op.reach - 1, "\0") end
    for i, field in ipairs(op.fields) do
        local old = read_bytes(split, field[1], field[2])
        answers[i] = old
        if field[5] ~= "GET" then
            call("SET", scratch, old)
            local reply = redis.pcall("BITFIELD", scratch, unpack(field, 3))
            local new = call("GET", scratch)
            call("UNLINK", scratch)
            if new ~= old then write(split, field[1], new) end
            answers[i] = reply[1] and (field[5] == "SET" and old or new)
        end
    end
    return {{ok = "parts"}, answers}
end

-- Comes first in a transaction, which cannot stop half way to have a piece thawed.
function strings.thawed(op)
    for index = 1, #KEYS do
        local key = run.open(index)
        for _, range in ipairs(key.split and key.split.type == "string" and op.ranges or {}) do
            local _, signal = pcall(check, key.split, range[1], range[2])
            if type(signal) == "table" and signal[1].ok == "thaw" then error(signal) end
        end
    end
    return 0
end

-- INCR and its kin. keycap never compresses a number.
function strings.number(op, key)
    local split, value = head.typed(key, "string", true), "x"
    local size = split.ordered.size
    if size <= LONGEST_NUMBER and trees.weight(split.ordered) == size then
        check(split, 0, size)
        value = read_bytes(split, 0, size)
    end
    local reply, new = run.use("keys").rehearse(op, key, value)
    if not run.failed(reply) then
        call("SET", key.name, new, "KEEPTTL")
        head.discard(key)
    end
    return reply
end

function strings.check_staged(key, staged)
    local name_of = run.use("rights").namer(key.name, key.tag, staged.generation)
    for id = 1, #staged.rows do
        if call("EXISTS", name_of(id)) == 0 then run.signal("lost") end
    end
    return name_of
end

local function place(split, after, staged, name_of)
    for id, about in ipairs(staged.rows) do
        after = head.add(split.ordered, after, about[2])
        call("RENAME", name_of(id), after.name)
        trees.change(after, about[1], about[3])
    end
end

-- APPEND of a staged value.
function strings.attach(op, key)
    local staged, split, length = op.staged[1], head.typed(key, "string", true), 0
    local name_of = strings.check_staged(key, staged)
    for _, about in ipairs(staged.rows) do length = length + about[1] end
    check(split, split.ordered.size, length)
    if split.plain then split = run.use("upkeep").enclose(key, "string", split.ordered.size) end
    place(split, trees.edge(split.ordered, -1), staged, name_of)
    return split.ordered.size
end

-- SET, DELEX and DELIFEQ, if the value is or is not the argument.
function strings.compare(op, key, keys)
    if not key.split or key.split.type ~= "string" then
        return run.use("keys").overwrite(setmetatable({tail = false}, {__index = op}), key, keys)
    end
    local split, value, done = head.typed(key, "string", true), ARGV[op.at + op.operand], 0
    local refusal = run.use("keys").rehearse(op, key, "x")
    if run.failed(refusal) then return refusal end
    local is_equal = #value == split.ordered.size
    if is_equal then check(split, 0, #value) end
    for _, part in ipairs(is_equal and cover(split, 0, #value) or {}) do
        is_equal = is_equal and
            read_bytes(split, done, part.count) == value:sub(done + 1, done + part.count)
        done = done + part.count
    end
    if is_equal == not op.differs then return run.use("keys").overwrite(op, key, keys) end
    return op.tail[1] ~= "SET" and 0
end

-- The key holds the empty string that stood for the staged value.
function strings.install(key, staged, name_of)
    local split = head.create(key, "string", function() call("UNLINK", key.name) end)
    place(split, nil, staged, name_of)
    split.cursor = split.ordered.size
end

-- Puts staged pieces in the place of one that has not changed since it was offered.
function strings.swap(op, key)
    local split = key.split
    if not split or split.generation ~= op.generation then return 0 end
    local row = trees.at_rank(head.typed(key, "string", true).ordered, op.rank)
    if row.id ~= op.id or row.stamp ~= op.stamp then return 0 end
    place(split, row, op.staged[1], strings.check_staged(key, op.staged[1]))
    split.cursor = math.max(split.cursor, op.rank + row.count)
    head.drop(split, row)
    return 1
end

-- Returns a signal with the next full piece that may be worth compressing, or nothing.
function strings.offer_next(split)
    while split.ordered.size - split.cursor > split.bytes do
        local row, offset = trees.at_rank(split.ordered, split.cursor)
        split.cursor, split.changed = split.cursor - offset + row.count, true
        if row.bound == PLAIN then return offer("freeze", split, row) end
    end
end

-- A string cannot be shortened, so its source only counts as shorter until the last of it goes.
function strings.shed(split, source)
    local count = (source.count - 1) % split.bytes + 1
    local start = source.count - count
    local data = call("GETRANGE", source.name, start, source.count - 1)
    add(split, source, PLAIN, count, data)
    if start == 0 then head.drop(split, source) else trees.change(source, -count, -count) end
    return 8 + count / 256
end

-- Returns the work done.
function strings.absorb(split, row, following)
    for _, each in ipairs({row, following}) do
        if head.present(split, each).bound == COMPRESSED then strings.thaw(split, each) end
    end
    if row.bound == ZEROS then
        call("SETRANGE", row.name, row.count - 1, "\0")
        row.bound, split.retimes = PLAIN, "all"
        trees.change(row, 0, row.count)
    end
    if not following then return end
    local count = following.count
    if following.bound == ZEROS then
        call("SETRANGE", row.name, row.count + count - 1, "\0")
    else
        call("APPEND", row.name, call("GET", following.name))
    end
    head.drop(split, following)
    trees.change(row, count, count)
    return 8 + count / 256
end

return strings
