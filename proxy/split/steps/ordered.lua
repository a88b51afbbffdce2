-- Steps on ranges of ranks, for lists and sorted sets; and the steps of lists alone.
local run = ...
local call, ordered = redis.call, {}
local trees, head, parts = run.use("tree"), run.use("head"), run.use("parts")

-- Returns the first rank and the length of the range that a step names.
local function span(op, split)
    local size = split.ordered.size
    if op.by then return run.use("scored").span(op, split) end
    local start = op.start < 0 and math.max(op.start + size, op.exact and -1 or 0) or op.start
    local stop = math.min(op.stop < 0 and op.stop + size or op.stop, size - 1)
    if start > stop or start < 0 then return 0, 0 end
    return op.reverse and size - 1 - stop or start, stop - start + 1
end

local function cover(split, from, count)
    return parts.cover(split.ordered, from, count)
end

function ordered.range(op, key)
    local split = head.typed(key, op.type)
    return parts.gather({parts.range(split, span(op, split))}, parts.reader(op))
end

function ordered.count(op, key)
    return (select(2, span(op, head.typed(key, op.type))))
end

-- ZRANGESTORE
function ordered.store(op, key, keys)
    local split = head.typed(keys[2], "zset")
    return run.use("results").store_range(op, key, split, span(op, split))
end

-- A list only ever loses its ends.
local function cut(split, list)
    if split.type == "zset" and not split.plain then return run.use("scored").cut(split, list) end
    for _, part in ipairs(list) do
        local row = part.row
        if part.count == row.count then
            head.drop(split, row)
        else
            if split.type == "zset" then
                call("ZREMRANGEBYRANK", row.name, part.from, part.from + part.count - 1)
            else
                call("LTRIM", row.name, part.from == 0 and part.count or 0, part.from - 1)
            end
            head.recount(split, row, 0, row.count - part.count)
        end
    end
end

local function check(split, list)
    for _, part in ipairs(list) do head.present(split, part.row) end
    return list
end

function ordered.remove(op, key)
    local split = head.typed(key, op.type, true)
    local from, count = span(op, split)
    if count == split.ordered.size then
        head.destroy(key)
    else
        if split.source > 0 then parts.afford({parts.range(split, from, count)}) end
        cut(split, check(split, cover(split, from, count)))
    end
    return count
end

-- LTRIM
function ordered.keep(op, key)
    local split = head.typed(key, "list", true)
    local from, count = span(op, split)
    if count == 0 then
        head.destroy(key)
    else
        check(split, cover(split, 0, from))
        cut(split, check(split, cover(split, from + count, split.ordered.size - from - count)))
        cut(split, cover(split, 0, from))
        split.changed = true
    end
    return {ok = "OK"}
end

-- Pops from the first key that has elements, and says which that was.
function ordered.pop(op, _, keys)
    for i, key in ipairs(keys) do
        local split = head.typed(key, op.type, true)
        local size = split.ordered.size
        if size > 1 and op.single then
            local row = trees.edge(split.ordered, op.reverse and -1 or 1)
            local element = call(ARGV[op.at], row.name) or run.signal("missing", key.index)
            head.recount(split, row, 0, row.count - 1)
            return element
        elseif size > 0 then
            local count = math.min(op.count, size)
            local from, ranges = op.reverse and size - count or 0, {}
            for other = 1, i do ranges[other] = other == i and parts.range(split, from, count) end
            local reply = parts.gather(ranges, parts.reader(op), i)
            if count == size and key.split then
                head.destroy(key)
            else
                cut(split, check(split, cover(split, from, count)))
            end
            return reply
        end
    end
    return {{ok = "parts"}, 0}
end

local function push(split, at_front, words, first, last)
    local most = split.merging and at_front and 1 / 0 or split.elements
    local row = trees.edge(split.ordered, at_front and 1 or -1)
    if row then head.present(split, row) end
    while first <= last do
        if not row or row.count >= most then
            row = head.add(split.ordered, not at_front and row or nil, 0)
        end
        local upto, payload = math.min(last, first + math.min(most - row.count, 2000) - 1), 0
        for i = first, upto do payload = payload + #words[i] + 2 end
        head.recount(split, row, payload,
            call(at_front and "LPUSH" or "RPUSH", row.name, unpack(words, first, upto)))
        first = upto + 1
    end
    return split.ordered.size
end

function ordered.push(op, key)
    local split = head.typed(key, "list", true)
    if op.if_present and split.ordered.size == 0 then return 0 end
    return push(split, op.front, ARGV, op.at + 2, op.at + op.argc - 1)
end

-- LMOVE
function ordered.move(op, key, keys)
    local from = head.typed(key, "list", true)
    if from.ordered.size == 0 then return false end
    local to = key == keys[2] and from or head.typed(keys[2], "list", true)
    local row = head.present(from, trees.edge(from.ordered, op.reverse and -1 or 1))
    local element = call("LINDEX", row.name, op.reverse and -1 or 0)
    push(to, op.front, {element}, 1, 1)
    cut(from, cover(from, op.reverse and from.ordered.size - 1 or 0, 1))
    local rule, size = keys[2].rule, to.ordered.size
    if to.plain and rule and rule.trims and size > rule.total_elements then
        cut(to, cover(to, op.front and size - 1 or 0, 1))
    end
    return element
end

-- LSET
function ordered.set(op, key)
    local split, element = head.typed(key, "list", true), ARGV[op.at + 3]
    local rank, count = span(op, split)
    local row, offset = trees.at_rank(split.ordered, rank)
    local reply = redis.pcall("LSET", head.present(split, row).name,
        count > 0 and offset or row.count, element)
    if not reply.err then head.recount(split, row, #element, row.count) end
    return reply
end

return ordered
