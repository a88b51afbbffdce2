-- Reads that span pieces. A long one is not done here: keycap is told which pieces to fetch, and
-- asks again. Then only what has changed meanwhile is read.
local run = ...
local plan, parts = run.plan, {}
local trees, head = run.use("tree"), run.use("head")
local COMPRESSED, ZEROS = 1, 2
local INLINE, FETCHABLE = 4, 8

-- keycap makes more than this by itself, from the whole key.
local MOST_PICKS = 2048

function parts.cover(tree, from, count, list)
    list = list or {}
    local row, offset
    while count > 0 do
        if row then
            row, offset = trees.beside(row, 1), 0
        else
            row, offset = trees.at_rank(tree, from)
        end
        local length = math.min(row.count - offset, count)
        list[#list + 1], count = {row = row, from = offset, count = length}, count - length
    end
    return list
end

function parts.whole(split)
    local list = parts.cover(split.ordered, 0, split.ordered.size)
    return split.type == "zset" and list or parts.cover(split.hashed, 0, split.hashed.size, list)
end

-- The byte that keycap keeps with a piece that it holds in its present state, or nil.
local held
function parts.held(split, row)
    if ARGV[2] == "" then return end
    if not held then
        held = {}
        for at = 1, #ARGV[2], 29 do held[ARGV[2]:sub(at, at + 27)] = ARGV[2]:byte(at + 28) end
    end
    return held[struct.pack(">c16I6I6", split.generation, row.id, row.stamp)]
end

local function form_of(split, row)
    return split.type == "string" and row.bound or 0
end

local function is_fetchable(split, part)
    local row = part.row
    local form = form_of(split, row)
    return not split.plain and row.id ~= split.source and form ~= ZEROS and
        (part.count == row.count or form == COMPRESSED)
end

-- In elements, of which one is worth some bytes.
function parts.cost(split, part)
    local row = part.row
    local share = form_of(split, row) == COMPRESSED and 1 or part.count / math.max(row.count, 1)
    local bytes = row.weight * share
    return 4 + bytes / 256 + (split.type == "string" and 0 or part.count)
end

local function describe(source, read)
    local split, records = source.split, {}
    local reply = {split.generation or "", ""}
    for i, part in ipairs(source) do
        local row = part.row
        local flags = form_of(split, row) + (is_fetchable(split, part) and FETCHABLE or 0)
        if read and (flags == ZEROS or flags >= FETCHABLE and parts.held(split, row)) then
            head.present(split, row)
        elseif read then
            local data = read(row, part, split)
            run.spent = run.spent + parts.cost(split, part)
            if not data or #data == 0 then run.signal("missing", split.key.index) end
            reply[#reply + 1], flags = data, flags + INLINE
        end
        if split.type == "string" then run.spent = run.spent + part.count / 256 end
        records[i] = struct.pack(">I6I6I6I6B", row.id, row.stamp, part.from, part.count, flags)
    end
    reply[2] = table.concat(records)
    return reply
end

local function report(name, extra, sources, read)
    local reply = {{ok = name}, extra}
    for i, source in ipairs(sources) do reply[i + 2] = source and describe(source, read) end
    return reply
end

-- Raises the signal that asks keycap to come back, with the pieces or once the adoption is over.
function parts.ask(sources)
    local is_adopting = 0
    for _, source in ipairs(sources) do
        if source and not source.split.plain and source.split.source > 0 then is_adopting = 1 end
    end
    error(report("need", is_adopting, sources))
end

function parts.afford(sources)
    local cost, count = 0, 0
    for _, source in ipairs(sources) do
        local split = source and source.split
        for _, part in ipairs(split and not split.plain and source or {}) do
            local is_source = part.row.id == split.source
            if is_source or is_fetchable(split, part) and not parts.held(split, part.row) then
                cost, count = cost + parts.cost(split, part), count + (is_source and 2 or 1)
            end
        end
    end
    if count > 1 and cost > plan.allowance then parts.ask(sources) end
end

-- Each source is a list of parts with its `split`, or false. `read` returns a part's elements.
function parts.gather(sources, read, extra)
    parts.afford(sources)
    return report("parts", extra or 0, sources, read)
end

function parts.source(split, list)
    list.split = split
    return list
end

-- Reads a part of a collection with the command that keycap would fetch the whole piece with.
function parts.reader(op)
    return function(row, part)
        if op.type == "hash" or op.type == "set" then return redis.call(op.fetch[1], row.name) end
        return redis.call(op.fetch[1], row.name, part.from, part.from + part.count - 1,
            unpack(op.fetch, 4))
    end
end

function parts.all(op, key, _, extra)
    local split = head.typed(key, op.type)
    return parts.gather({parts.source(split, parts.whole(split))}, parts.reader(op), extra)
end

local function draw(size, count, repeats)
    local ranks, taken = {}, {}
    math.randomseed(math.floor(plan.chance * 2 ^ 30))
    plan.chance = math.random()
    for i = 1, count do
        local top = repeats and size or size - count + i
        local rank = math.random(top) - 1
        if taken[rank] and not repeats then rank = top - 1 end
        ranks[i], taken[rank] = rank, true
    end
    table.sort(ranks)
    return ranks
end

-- A fair pick: ranks choose the pieces, and Redis chooses within each.
function parts.pick(op, key)
    local split = head.typed(key, op.type, op.writes)
    local size = head.size(split)
    if op.count < -2 ^ 22 then run.signal("large") end
    if op.count >= size then
        local reply = parts.all(op, key)
        if op.writes then head.destroy(key) end
        return reply
    elseif math.abs(op.count) > MOST_PICKS and not op.writes then
        return parts.all(op, key, nil, 1)
    end
    local list, ends = {split = split}, 0
    for _, rank in ipairs(draw(size, math.abs(op.count), op.count < 0)) do
        if rank >= ends then
            local beyond = rank - split.ordered.size
            local row, offset = trees.at_rank(beyond < 0 and split.ordered or split.hashed,
                beyond < 0 and rank or beyond)
            list[#list + 1] = {row = head.present(split, row), from = 0, count = 0}
            ends = rank - offset + row.count
        end
        list[#list].count = list[#list].count + 1
    end
    held = {}
    return report("parts", 0, {list}, function(row, part)
        local reply = redis.call(ARGV[op.at], row.name, op.count < 0 and -part.count or part.count,
            unpack(ARGV, op.at + 3, op.at + op.argc - 1))
        if op.writes then head.recount(split, row, 0) end
        return reply
    end)
end

return parts
