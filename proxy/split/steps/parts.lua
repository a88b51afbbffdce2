-- Reads that span pieces. A long one is not done here: keycap is told which pieces to fetch, and
-- asks again. Then only what has changed meanwhile is read.
--
-- A *range* is a split, the encoded rows that it touches, an offset in the first, and a count.
local run = ...
local plan, decode, parts = run.plan, struct.unpack, {}
local trees, head = run.use("tree"), run.use("head")
local COMPRESSED, ZEROS = 1, 2

-- keycap makes more picks than this by itself, from the whole key.
local MOST_PICKS = 2048

-- The rows of a range of ranks, for a step that changes them.
function parts.cover(tree, from, count)
    local list, row = {}, nil
    while count > 0 do
        local offset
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

function parts.range(split, from, count)
    count = math.max(math.min(count, split.ordered.size - from), 0)
    local rows, offset = trees.slice(split.ordered, from, count)
    return {split = split, rows = rows, from = offset, count = count}
end

-- With `index`, a sorted set's index too.
function parts.whole(split, index)
    local range = parts.range(split, 0, 1 / 0)
    if index or split.type ~= "zset" then
        range.rows = range.rows .. trees.slice(split.hashed, 0, split.hashed.size)
        range.count = range.count + split.hashed.size
    end
    return range
end

-- For each ID, the stamp of the piece that keycap holds; and whether it has the value sought.
local held
function parts.held(split)
    if not held then
        held = {}
        for at = 1, #ARGV[2], 29 do
            local generation, id, stamp, has_match = decode(">c16I6I6B", ARGV[2], at)
            held[generation] = held[generation] or {{}, {}}
            held[generation][1][id], held[generation][2][id] = stamp, has_match > 0 or nil
        end
    end
    return unpack(held[split.generation] or {{}, {}})
end

-- In elements, of which one is worth some bytes.
function parts.cost(split, count, bytes)
    return 4 + bytes / 256 + (split.type == "string" and 0 or count)
end

local function describe(name, extra, ranges)
    local reply = {{ok = name}, extra}
    for i, range in ipairs(ranges) do
        reply[i + 2] = range and {range.split.generation or "", range.split.source, range.rows,
            range.from, range.count, range.split.type == "string" and 1 or 0}
    end
    return reply
end

-- Raises the signal that asks keycap to come back, with the pieces or once the adoption is over.
function parts.ask(ranges)
    local is_adopting = 0
    for _, range in ipairs(ranges) do
        if range and not range.split.plain and range.split.source > 0 then is_adopting = 1 end
    end
    error(describe("need", is_adopting, ranges))
end

-- Lists in `range.unread` the parts that keycap does not hold. Returns what those cost that it
-- could fetch, and how many they are; it stops early once that is too much.
local function survey(range, allowance)
    local split, from, left, cost, pieces = range.split, range.from, range.count, 0, 0
    local stamps, is_string = parts.held(split), split.type == "string"
    range.unread = {}
    for at = 1, #range.rows, trees.WIDTH do
        local id, form, weight, size, stamp = decode(trees.ROW, range.rows, at)
        local count = left < size - from and left or size - from
        form = is_string and form or 0
        local is_fetchable = id ~= split.source and (count == size or form == COMPRESSED)
        if form ~= ZEROS and not (is_fetchable and stamps[id] == stamp) then
            local part = {name = split.name_of(id), number = (at - 1) / trees.WIDTH, from = from,
                count = count, is_whole = is_fetchable or split.plain and count == size}
            part.cost = parts.cost(split, count, part.is_whole and weight or weight * count / size)
            range.unread[#range.unread + 1] = part
            if is_fetchable or id == split.source and not split.plain then
                cost, pieces = cost + part.cost, pieces + (is_fetchable and 1 or 2)
                if pieces > 1 and cost > allowance then break end
            end
        end
        from, left = 0, left - count
    end
    return cost, pieces
end

function parts.afford(ranges)
    local cost, pieces = 0, 0
    for _, range in ipairs(ranges) do
        if range then
            local more, more_pieces = survey(range, plan.allowance)
            cost, pieces = cost + more, pieces + more_pieces
        end
        if pieces > 1 and cost > plan.allowance then parts.ask(ranges) end
    end
end

function parts.read(range, part, read)
    local data = read(part)
    if not data or #data == 0 then run.signal("missing", range.split.key.index) end
    run.spent = run.spent + part.cost
    return data
end

-- Each range may be false. `read` returns a part's elements.
function parts.gather(ranges, read, extra)
    parts.afford(ranges)
    local reply = describe("parts", extra or 0, ranges)
    for i, range in ipairs(ranges) do
        local list = reply[i + 2]
        for _, part in ipairs(range and range.unread or {}) do
            list[#list + 1], list[#list + 2] = part.number, parts.read(range, part, read)
        end
        if range and range.split.type == "string" then run.spent = run.spent + range.count / 256 end
    end
    return reply
end

-- Reads a part of a collection with the command that keycap would fetch the whole piece with.
function parts.reader(op)
    return function(part)
        if op.type == "hash" or op.type == "set" then return redis.call(op.fetch[1], part.name) end
        return redis.call(op.fetch[1], part.name, part.from, part.from + part.count - 1,
            unpack(op.fetch, 4))
    end
end

function parts.all(op, key, _, extra)
    return parts.gather({parts.whole(head.typed(key, op.type))}, parts.reader(op), extra)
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

-- Returns the rows that the picks fall on, each with its number of them.
local function spread_picks(split, count)
    local list, ends = {}, 0
    for _, rank in ipairs(draw(head.size(split), math.abs(count), count < 0)) do
        if rank >= ends then
            local beyond = rank - split.ordered.size
            local row, offset = trees.at_rank(beyond < 0 and split.ordered or split.hashed,
                beyond < 0 and rank or beyond)
            list[#list + 1] = {row = head.present(split, row), count = 0}
            ends = rank - offset + row.count
        end
        list[#list].count = list[#list].count + 1
    end
    return list
end

-- A fair pick: ranks choose the pieces, and Redis chooses within each.
function parts.pick(op, key)
    local split = head.typed(key, op.type, op.writes)
    if op.count < -2 ^ 22 then run.signal("large") end
    if op.count >= head.size(split) then
        local reply = parts.all(op, key)
        if op.writes then head.destroy(key) end
        return reply
    elseif math.abs(op.count) > MOST_PICKS and not op.writes then
        return parts.all(op, key, nil, 1)
    end
    local source, rows = {"", 0, "", 0, math.abs(op.count), 0}, {}
    for i, part in ipairs(spread_picks(split, op.count)) do
        rows[i] = struct.pack(trees.ROW, 0, 0, 0, part.count, 0)
        local count = op.count < 0 and -part.count or part.count
        source[#source + 1], source[#source + 2] = i - 1, redis.call(ARGV[op.at], part.row.name,
            count, unpack(ARGV, op.at + 3, op.at + op.argc - 1))
        if op.writes then head.recount(split, part.row, 0) end
    end
    source[3] = table.concat(rows)
    return {{ok = "parts"}, 0, source}
end

return parts
