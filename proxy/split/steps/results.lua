-- Results that are computed from other keys: set algebra, and whatever is stored.
--
-- A short one is computed here. For a long one keycap gathers the inputs, and stages the result.
local run = ...
local call, results = redis.call, {}
local trees, head = run.use("tree"), run.use("head")
local parts, rights = run.use("parts"), run.use("rights")

local function cost_of(split, count)
    local weight = trees.weight(split.ordered) + trees.weight(split.hashed)
    return parts.cost(split, count, weight * count / math.max(head.size(split), 1))
end

-- Changes whenever a source does. A plain key has no stamp, so its content counts.
local function version_of(ranges, read)
    local versions = {}
    for i, range in ipairs(ranges) do
        local split = range.split
        if split.plain then
            versions[i] = range.count > 0 and
                read({name = split.key.name, from = range.from, count = range.count})
        else
            versions[i] = {split.generation, split.nodes[1] and split.stamp or split.old_stamp}
        end
    end
    return redis.sha1hex(cmsgpack.pack(versions))
end

local function install(op, key, name)
    local size = call(run.SIZE[op.type], name)
    local refusal = size > 0 and run.use("totals").judge_result(key, name, size)
    if refusal then
        call("UNLINK", name)
        return refusal
    end
    if key.split then head.destroy(key) end
    if size > 0 then call("RENAME", name, key.name) else call("UNLINK", key.name) end
    key.payload = 1 / 0
    return size
end

local function store_now(op, key, batches)
    local scratch = rights.scratch(key)
    for _, words in ipairs(batches) do run.use("items").add(op.type, scratch, words) end
    return install(op, key, scratch)
end

local function store_staged(op, key, ranges)
    local read = parts.reader(op)
    local version = version_of(ranges, read)
    if op.result and op.result.version == version then
        local name = rights.namer(key.name, key.tag, op.result.generation)(1)
        if call(run.SIZE[op.type], name) == op.result.count then return install(op, key, name) end
    end
    return parts.gather(ranges, read, version)
end

-- The items of each part of a range.
local function read_all(op, split, tree, from, count)
    local read, batches = parts.reader(op), {}
    for i, part in ipairs(parts.cover(tree, from, count)) do
        part.name = head.present(split, part.row).name
        batches[i] = read(part)
    end
    return batches
end

-- ZRANGESTORE
function results.store_range(op, key, split, from, count)
    rights.demand(key, key.split and key.split.type or op.type)
    if cost_of(split, count) > run.plan.allowance then
        return store_staged(op, key, {parts.range(split, from, count)})
    end
    return store_now(op, key, read_all(op, split, split.ordered, from, count))
end

-- The sets whose members may be in the result.
local function drivers_of(op, splits)
    local driver = splits[1]
    for _, split in ipairs(splits) do
        if op.algebra == "inter" and head.size(split) < head.size(driver) then driver = split end
    end
    return op.algebra == "union" and splits or {driver}
end

local function compute(op, splits, drivers)
    local hashed, seen, members = run.use("hashed"), {}, {}
    local function passes(member)
        for i, split in ipairs(op.algebra == "union" and {} or splits) do
            local is_inter = op.algebra == "inter"
            local is_driver = is_inter and split == drivers[1] or not is_inter and i == 1
            if not is_driver and (hashed.has(split, member) and true) ~= is_inter then
                return false
            end
        end
        return true
    end
    for _, split in ipairs(drivers) do
        for _, tree in ipairs({split.ordered, split.hashed}) do
            for _, batch in ipairs(read_all(op, split, tree, 0, tree.size)) do
                for _, member in ipairs(batch) do
                    if not seen[member] and passes(member) then members[#members + 1] = member end
                    seen[member] = true
                end
            end
        end
    end
    return members
end

function results.algebra(op, key, keys)
    local splits, ranges, cost = {}, {}, 0
    for i = op.writes and 2 or 1, #keys do splits[#splits + 1] = head.typed(keys[i], "set") end
    if op.writes then rights.demand(key, key.split and key.split.type or op.type) end
    local drivers = drivers_of(op, splits)
    for _, split in ipairs(drivers) do cost = cost + cost_of(split, head.size(split)) end
    if cost <= run.plan.allowance then
        local members = compute(op, splits, drivers)
        run.spent = run.spent + cost
        if op.writes then return store_now(op, key, {members}) end
        return op.most and math.min(#members, op.most) or members
    end
    for i, split in ipairs(splits) do ranges[i] = parts.whole(split) end
    if op.writes then return store_staged(op, key, ranges) end
    return parts.gather(ranges, parts.reader(op))
end

return results
