-- Results that are computed from other keys: set algebra, and whatever is stored.
--
-- A short one is computed here. For a long one keycap gathers the inputs, and stages the result.
local run = ...
local call, results = redis.call, {}
local head, parts, rights = run.use("head"), run.use("parts"), run.use("rights")

local function is_short(list)
    local cost = 0
    for _, part in ipairs(list) do cost = cost + parts.cost(part.split or list.split, part) end
    return cost <= run.plan.allowance or
        #list == 1 and list[1].row.id ~= (list[1].split or list.split).source
end

-- Changes whenever a source does. A plain key has no stamp, so its content counts.
local function version_of(sources, read)
    local versions = {}
    for i, source in ipairs(sources) do
        local split = source.split
        if split.plain then
            versions[i] = source[1] and cmsgpack.pack(read(source[1].row, source[1])) or ""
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

-- `compute` gives its argument the result's items, a batch at a time. `work` is what it reads.
function results.store(op, key, sources, work, compute)
    rights.demand(key, key.split and key.split.type or op.type)
    if is_short(work) then
        local scratch, items, batches = rights.scratch(key), run.use("items"), {}
        compute(function(words) batches[#batches + 1] = words end)
        for _, words in ipairs(batches) do items.add(op.type, scratch, words) end
        return install(op, key, scratch)
    end
    local read = parts.reader(op)
    local version = version_of(sources, read)
    if op.result and op.result.version == version then
        local name = rights.namer(key.name, key.tag, op.result.generation)(1)
        if call(run.SIZE[op.type], name) == op.result.count then return install(op, key, name) end
    end
    return parts.gather(sources, read, version)
end

-- Returns the parts whose members are candidates, and the test that each must pass.
local function strategy(op, sources)
    local hashed, work, driver = run.use("hashed"), {}, sources[1]
    for _, source in ipairs(sources) do
        if op.algebra == "inter" and head.size(source.split) < head.size(driver.split) then
            driver = source
        end
    end
    for _, source in ipairs(op.algebra == "union" and sources or {driver}) do
        for _, part in ipairs(source) do work[#work + 1], part.split = part, source.split end
    end
    local seen = {}
    return work, function(member)
        if seen[member] then return false end
        seen[member] = true
        for _, source in ipairs(op.algebra == "union" and {} or sources) do
            if source ~= driver and
                (hashed.has(source.split, member) and true) ~= (op.algebra == "inter") then
                return false
            end
        end
        return true
    end
end

function results.algebra(op, key, keys)
    local sources = {}
    for i = op.writes and 2 or 1, #keys do
        local split = head.typed(keys[i], "set")
        sources[#sources + 1] = parts.source(split, parts.whole(split))
    end
    local work, passes = strategy(op, sources)
    local function compute(add)
        local members = {}
        for _, part in ipairs(work) do
            for _, member in ipairs(call("SMEMBERS", head.present(part.split, part.row).name)) do
                if passes(member) then members[#members + 1] = member end
            end
        end
        return add(members)
    end
    if op.writes then return results.store(op, key, sources, work, compute) end
    if not is_short(work) then return parts.gather(sources, parts.reader(op)) end
    return compute(function(members) return op.most and math.min(#members, op.most) or members end)
end

return results
