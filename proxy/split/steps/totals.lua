-- Holds whole keys to max_total_elements and max_total_bytes, before anything is written.
--
-- keycap describes what each command would do; a key is judged by its size after the last of them.
local run = ...
local call, totals = redis.call, {}
local head, trees = run.use("head"), run.use("tree")

-- What an element costs besides its bytes.
local OVERHEAD = {list = 2, set = 48, hash = 56, zset = 96}

local function measure(key)
    local kind = key.split and key.split.type or call("TYPE", key.name).ok
    local model = {key = key, type = kind, size = 0, weight = 0, members = {}}
    if not run.SIZE[kind] then return model end
    local split = head.typed(key, kind)
    model.size, model.split = head.size(split), split
    if kind == "string" then
        model.weight = model.size
    elseif split.plain then
        model.weight = call("MEMORY", "USAGE", key.name)
    else
        model.weight = call("MEMORY", "USAGE", key.name) + trees.weight(split.hashed) +
            trees.weight(split.ordered)
        for _, row in ipairs(split.touched) do
            model.weight = model.weight + (row.payload < 1 / 0 and row.payload or 0)
        end
    end
    return model
end

-- The length of a member's value, or false if it is not there.
local function holding(model, member)
    local known, split = model.members[member], model.split
    if known ~= nil or not split then return known or false end
    if split.type == "zset" and not split.plain then
        return run.use("scored").score(split, member) and 0
    end
    local hashed = run.use("hashed")
    return hashed.has(split, member) and
        (split.type == "hash" and call("HSTRLEN", hashed.locate(split, member).name, member) or 0)
end

local function resize(model, size)
    size = math.max(size, 0)
    model.weight = model.size > 0 and model.weight * size / model.size or 0
    model.size = size
    if size == 0 then model.type, model.split, model.members = "none", nil, {} end
end

local function grow(model, kind, count, bytes)
    model.type, model.size, model.weight = kind, model.size + count, model.weight + bytes
end

local follow = {}

function follow.set(model, change)
    resize(model, 0)
    grow(model, "string", change.count, change.count)
end

function follow.extend(model, change)
    local more = math.max(change.count - model.size, 0)
    grow(model, "string", more, more)
end

function follow.push(model, change)
    local overhead = change.count * (OVERHEAD[change.type] or 0)
    grow(model, change.type, change.count, change.bytes + overhead)
end

-- The search for the pivot is worth its cost only at the limit.
function follow.insert(model, change, at)
    local rule, split = model.key.rule or {}, model.split
    local is_near = model.size >= (rule.total_elements or 1 / 0) or
        model.weight + change.bytes + OVERHEAD.list > (rule.total_bytes or 1 / 0)
    if not (is_near and split) or run.use("search").has(split, ARGV[at + 3]) then
        follow.push(model, change)
    end
end

function follow.add(model, change, at)
    for i = at + change.first, at + change.last, change.stride do
        local member, held = ARGV[i], holding(model, ARGV[i])
        local length = change.type == "hash" and not change.keeps and #ARGV[i + 1] or held or 0
        if held and not change.if_missing then
            model.members[member] = length
            grow(model, change.type, 0, length - held)
        elseif not held and not change.if_present then
            model.members[member] = length
            grow(model, change.type, 1, #member + length + OVERHEAD[change.type])
        end
    end
end

function follow.remove(model, change, at)
    for i = at + change.first, at + change.last do
        if holding(model, ARGV[i]) then
            model.members[ARGV[i]] = false
            resize(model, model.size - 1)
        end
    end
end

function follow.pop(model, change)
    resize(model, model.size - change.count)
end

function follow.range(model, change)
    local size = model.size
    local start = change.start < 0 and math.max(change.start + size, 0) or change.start
    local stop = change.stop < 0 and change.stop + size or math.min(change.stop, size - 1)
    local count = math.max(stop - start + 1, 0)
    resize(model, change.keeps and count or size - count)
end

function follow.move(model, change, at, source)
    local member = change.first and ARGV[at + change.first]
    if source == model or source.type ~= change.type or member and not holding(source, member) then
        return
    end
    local is_trimmed = change.type == "list" and model.key.rule and model.key.rule.trims
    if not is_trimmed and not (member and holding(model, member)) then
        grow(model, change.type, 1, source.weight / source.size)
    end
    if member then model.members[member], source.members[member] = 0, false end
    resize(source, source.size - 1)
end

function follow.copy(model, change, _, source)
    if source == model or source.size == 0 then return end
    model.type, model.size, model.weight = source.type, source.size, source.weight
    model.split, model.members = source.split, setmetatable({}, {__index = source.members})
    if change.takes then resize(source, 0) end
end

local function verdict(model, size, weight)
    local rule, index = model.key.rule or {}, model.key.index
    if rule.trims and model.split and model.split == model.key.split then return end
    if model.type ~= "string" and model.size > math.max(size, rule.total_elements or 1 / 0) then
        return {{ok = "total"}, index, "elements", model.size}
    elseif model.weight > math.max(weight, rule.total_bytes or 1 / 0) then
        local limit = model.type == "string" and "length" or "memory"
        return {{ok = "total"}, index, limit, model.weight}
    end
end

local function judge(changes, at)
    local models, before = {}, {}
    local function model_of(index)
        local key = run.open(index)
        if not models[key] then
            models[key] = measure(key)
            before[#before + 1] = {models[key], models[key].size, models[key].weight}
        end
        return models[key]
    end
    for _, change in ipairs(changes) do
        local model = model_of(change.key)
        local exists = model.type ~= "none"
        local is_mistyped = exists and change.type and model.type ~= change.type
        local is_idle = change.kind ~= "add" and
            (exists and change.if_missing or not exists and change.if_present)
        if not is_mistyped and not is_idle then
            local source = change.source and model_of(change.source)
            follow[change.kind](model, change, at + change.at, source)
        end
    end
    for _, start in ipairs(before) do
        local refusal = verdict(unpack(start))
        if refusal then return refusal end
    end
end

-- Returns a signal if the changes would pass a total. The step itself meets any other trouble.
function totals.judge(changes, at)
    if not changes or not changes[1] or run.migrating then return end
    local succeeded, refusal = pcall(judge, changes, at)
    return succeeded and refusal or nil
end

-- For a result that is to replace the key.
function totals.judge_result(key, name, size)
    if not key.rule then return end
    local limit = key.rule.total_bytes
    local weight = limit and run.weigh(name, size, 1 / 0, limit, 0) or 0
    local old = measure(key)
    return verdict({key = key, size = size, weight = weight}, old.size, old.weight)
end

return totals
