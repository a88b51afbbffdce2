-- Divides a piece that has outgrown its limits, and joins two that have shrunk.
local run = ...
local call, balance = redis.call, {}
local trees, head, items = run.use("tree"), run.use("head"), run.use("items")

-- Memory is partly sampled, so a piece is divided somewhat before its limit.
local FULL, ROOMY = 0.8, 0.6

-- Moves the last elements of an ordered piece to a new one. Returns that, and the items.
function balance.carve(split, row, count)
    local words = items.read(split.type, row.name, -count, -1)
    local new = head.add(split.ordered, row, split.type == "zset" and tonumber(words[2]) or 0)
    items.add(split.type, new.name, words)
    if split.type == "list" then
        call("LTRIM", row.name, 0, -count - 1)
    else
        call("ZREMRANGEBYRANK", row.name, -count, -1)
    end
    head.recount(split, new, 1 / 0, count)
    head.recount(split, row, 1 / 0, row.count - count)
    return new, words
end

-- Members with one hash stay together. Returns the new rows.
local function divide_hashed(split, row, share)
    local words, width = items.read(split.type, row.name), items.width(split.type)
    local hash_of, hashes, places, rows = run.use("hashed").hash_of, {}, {}, {}
    for i = 1, #words, width do
        local hash = hash_of(words[i])
        hashes[#hashes + 1], places[i] = hash, hash
    end
    table.sort(hashes)
    local moved, piece_of, last = {}, {}, row
    for i = share + 1, #hashes do
        if hashes[i] ~= hashes[i - 1] and i > share * (#rows + 1) then
            last = head.add(split.hashed, last, hashes[i])
            rows[#rows + 1], moved[last] = last, {}
        end
        piece_of[hashes[i]] = moved[last]
    end
    for i = 1, #words, width do
        local list = piece_of[places[i]]
        for at = i, list and i + width - 1 or 0 do list[#list + 1] = words[at] end
    end
    for _, new in ipairs(rows) do
        items.add(split.type, new.name, moved[new])
        items.remove(split.type, row.name, moved[new])
        head.recount(split, new, 1 / 0)
    end
    head.recount(split, row, 1 / 0)
    return rows
end

function balance.absorb(split, row, following)
    head.present(split, row)
    items.add(split.type, row.name, items.read(split.type, head.present(split, following).name))
    local weight = following.weight
    head.drop(split, following)
    head.recount(split, row, 1 / 0)
    trees.change(row, 0, weight)
end

local function join(split, row)
    local before, after = trees.beside(row, -1), trees.beside(row, 1)
    -- The ends of a queue are always filling or emptying.
    if split.type == "list" and not (before and after) then return end
    for _, pair in ipairs({{row, after}, {before or false, row}}) do
        local left, right = pair[1], pair[2]
        if left and right and left.id ~= split.source and right.id ~= split.source and
            left.count + right.count <= split.elements * ROOMY and
            (split.bytes == 0 or left.weight + right.weight <= split.bytes * ROOMY) then
            balance.absorb(split, left, right)
            return left
        end
    end
end

-- The piece that a merge joins the others to.
function balance.first(split)
    local is_hashed = split.type == "hash" or split.type == "set"
    return trees.edge(is_hashed and split.hashed or split.ordered, 1)
end

local function fit(split, row, weighs)
    local most_bytes = split.bytes * FULL
    if weighs then
        local limit = most_bytes > 0 and most_bytes or weighs / 4
        local weight = run.weigh(row.name, row.count, row.payload, limit, row.id)
        trees.change(row, 0, weight - row.weight)
    end
    if row.id == split.source or split.merging and row == balance.first(split) then return end
    local shares = math.max(row.count / split.elements,
        most_bytes > 0 and row.weight / most_bytes or 0)
    if shares <= 1 or row.count == 1 then
        local joined = row.shrunk and join(split, row)
        return joined and fit(split, joined, weighs)
    end
    local share, rows = math.ceil(row.count / math.ceil(shares)), {}
    if row.node.tree == split.hashed then
        rows = divide_hashed(split, row, share)
    else
        while row.count > share do rows[#rows + 1] = balance.carve(split, row, share) end
    end
    if rows[1] then rows[#rows + 1] = row end
    for _, part in ipairs(rows) do
        part.shrunk = false
        fit(split, part, weighs)
    end
end
balance.row = fit

return balance
