-- Steps that look for a value in a list. In a long list keycap searches the pieces first, and those
-- without the value are passed over here.
local run = ...
local call, search = redis.call, {}
local trees, head, parts = run.use("tree"), run.use("head"), run.use("parts")

-- Comparing an element costs less than returning it.
local EASE = 8

-- Returns the pieces that have the first `wanted` matches within `reach` elements of one end, each
-- with its offsets. With no number, it returns every piece that has one.
local function find(split, element, step, wanted, reach, at_once)
    local hits, cost, row = {}, 0, trees.edge(split.ordered, step)
    local stamps, matches = parts.held(split)
    while row and wanted ~= 0 and reach > 0 do
        local is_known = stamps[row.id] == row.stamp
        if not is_known then
            local is_first = cost == 0 and row.id ~= split.source
            local count = math.min(row.count, reach)
            cost = cost + parts.cost(split, count, row.weight * count / row.count) / EASE
            if cost > run.plan.allowance and not is_first and not at_once then
                parts.ask({parts.whole(split)})
            end
        end
        head.present(split, row)
        local offsets = is_known and not matches[row.id] and {} or
            call("LPOS", row.name, element, "RANK", step, "COUNT", math.min(wanted or 1, row.count),
                "MAXLEN", math.min(reach, row.count))
        if offsets[1] then hits[#hits + 1] = {row = row, offsets = offsets} end
        row, reach = trees.beside(row, step), reach - row.count
        wanted = wanted and wanted - #offsets
    end
    return hits
end

function search.has(split, element)
    return find(split, element, 1, 1, 1 / 0, true)[1]
end

-- LPOS
function search.positions(op, key)
    local split, skipped, found = head.typed(key, "list"), math.abs(op.rank) - 1, {}
    local wanted = op.count == 0 and 1 / 0 or skipped + (op.count or 1)
    for _, hit in ipairs(find(split, ARGV[op.at + 2], op.rank > 0 and 1 or -1, wanted, op.reach)) do
        local start = trees.rank_of(hit.row)
        for _, offset in ipairs(hit.offsets) do
            skipped = skipped - 1
            if skipped < 0 then found[#found + 1] = start + offset end
        end
    end
    return op.count and found or found[1] or false
end

-- LINSERT
function search.insert(op, key)
    local split, element = head.typed(key, "list", true), ARGV[op.at + 4]
    local hit = find(split, ARGV[op.at + 3], 1, 1, 1 / 0)[1]
    if not hit then return -1 end
    head.recount(split, hit.row, #element + 2,
        call("LINSERT", hit.row.name, ARGV[op.at + 2], ARGV[op.at + 3], element))
    return split.ordered.size
end

-- LREM
function search.remove(op, key)
    local split, element, removed = head.typed(key, "list", true), ARGV[op.at + 3], 0
    local step = op.count < 0 and -1 or 1
    for _, hit in ipairs(find(split, element, step, op.count ~= 0 and math.abs(op.count), 1 / 0)) do
        local count = op.count == 0 and 0 or step * #hit.offsets
        removed = removed + call("LREM", hit.row.name, count, element)
        head.recount(split, hit.row, 0)
    end
    return removed
end

return search
