-- Runs the steps that keycap has planned, in order and atomically. See docs/stored-format.md.
--
-- ARGV[1] is the plan, in JSON; ARGV[2] lists the pieces that keycap holds; the commands follow.
-- Returns a result for each step that ran, and then notes on the keys. A result is a command's own
-- reply, or a *signal*: an array that starts with a status.
--
-- The other Lua files are modules, made only when they are used, so a plain key costs little.
-- luacheck: read globals module
local call, try = redis.call, redis.pcall
local plan = cjson.decode(ARGV[1])
local SIZE = {string = "STRLEN", list = "LLEN", set = "SCARD", hash = "HLEN", zset = "ZCARD"}
local run = {plan = plan, SIZE = SIZE, spent = 0, notes = {}}
local loaded, opened, by_name = {}, {}, {}

local function use(name)
    loaded[name] = loaded[name] or module(name, run)
    return loaded[name]
end
run.use = use

local function failed(reply)
    return type(reply) == "table" and reply.err
end
run.failed = failed

function run.signal(name, ...)
    error({{ok = name}, ...})
end

local function open(index)
    local name = KEYS[index]
    local key = by_name[name]
    if not key then
        key = {name = name, index = index, rule = plan.rules[plan.keys[2 * index - 1]],
            tag = plan.keys[2 * index], payload = 0, was = call("TYPE", name).ok}
        if key.was == "stream" then use("head").open(key) end
        key.alone, by_name[name], opened[#opened + 1] = {key}, key, key
    end
    return key
end
run.open = open

-- Lua rounds integers from 2^53 on, so those go back as text.
function run.exact(op, name, reply)
    if op.counter and type(reply) == "number" and math.abs(reply) >= 2 ^ 53 then
        return op.type == "hash" and call("HGET", name, ARGV[op.at + 2]) or call("GET", name)
    end
    return reply
end

-- A sample misses a few large elements, so it is checked as often as what is written warrants.
function run.weigh(name, count, payload, limit, salt)
    local memory = call("MEMORY", "USAGE", name) or 0
    local is_due = memory > limit or payload * 64 > limit * ((plan.chance + salt * 0.618) % 1)
    if is_due and limit > 0 and count > 1 and count <= 50000 then
        return call("MEMORY", "USAGE", name, "SAMPLES", "0")
    end
    return memory
end

-- Returns the type and size of a plain key that is over its budget.
function run.excess(key)
    local kind = key.grown == true and call("TYPE", key.name).ok or key.grown
    local size = SIZE[kind] and try(SIZE[kind], key.name)
    if type(size) ~= "number" or size == 0 then return end
    local elements, bytes = key.rule.elements, key.rule.bytes
    if kind == "string" then return bytes and size > bytes and kind, size end
    return (elements and size > elements or
        bytes and run.weigh(key.name, size, key.payload, bytes, key.index) > bytes) and kind, size
end

-- Redis serves clients that wait for a key after the script that makes it, if it is still plain.
local function is_awaited(key, kind)
    return key.was == "none" and (kind == "list" or kind == "zset")
end

-- Of a reply, in elements, of which one is worth some bytes.
local function cost_of(reply)
    if type(reply) ~= "table" then return type(reply) == "string" and #reply / 256 or 0 end
    local cost = #reply
    for _, item in ipairs(reply) do cost = cost + (type(item) == "string" and #item / 256 or 0) end
    return cost
end

local function perform(op, first_key)
    local key = open(first_key)
    local keys, is_plain = key.alone, not key.split
    if op.keys then
        keys = {key}
        for i = 2, op.keys do
            keys[i] = open(first_key + i - 1)
            is_plain = is_plain and not keys[i].split
        end
    end
    local is_native = is_plain and op.native
    -- Clients that wait for a new key come before the next command that would see its elements.
    if run.migrating and not (is_native or is_plain and op.step == "probe") or
        not op.grown and not plan.atomic and is_awaited(key, key.grown) then
        run.signal("wait")
    end
    local result = op.writes and (plan.mixed or not is_native) and use("rights").writable(op, key)
    if result then return result end
    if op.grown and plan.checks then use("rights").demand_for_growth(op, keys) end
    if is_native then
        result = run.exact(op, key.name, try(unpack(ARGV, op.at, op.at + op.argc - 1)))
    else
        -- The commands of a pipeline share their step where they are alike.
        result = not op.direct and op.vetted ~= keys and use("rights").vet(op, keys)
        op.vetted = not result and keys
        result = result or use(op.use)[op.step](op, key, keys)
        if op.writes and loaded.head then loaded.head.settle(keys) end
    end
    run.spent = run.spent + cost_of(result)
    if op.grown and not failed(result) then
        for i = math.max(op.grown, 1), op.grown > 0 and op.grown or #keys do
            local grown = keys[i]
            grown.grown, grown.payload = op.type or true, grown.payload + op.payload
        end
    end
    return result or false
end

local function attempt(op, first_key)
    local succeeded, result = pcall(perform, op, first_key)
    if succeeded then return result end
    if type(result) ~= "table" or result.err then
        return {{ok = "failed"}, failed(result) or result}, "failed"
    end
    if result[1].ok == "missing" and use("head").evict(open(result[2])) then
        return attempt(op, first_key)
    end
    return result, result[1].ok
end

-- While a slot migrates, a script cannot rely on a key that it did not declare, or has emptied.
run.migrating = plan.cluster and use("rights").is_migrating()

local function are_all_plain()
    for index = 1, #KEYS do
        if open(index).split then return false end
    end
    return true
end

if run.migrating and plan.atomic and are_all_plain() then return {{{ok = "plain"}}, {}} end

local results, at, order = {}, 3, plan.order
for i = 1, #order, 2 do
    local op, result, signal = plan.ops[order[i]], nil, nil
    op.at, at = at, at + op.argc
    if plan.judged and (i == 1 or not plan.atomic) then
        result = use("totals").judge(plan.judged[(i + 1) / 2], op.at)
        if result and plan.atomic then return {result, {}} end
    end
    if not result then result, signal = attempt(op, order[i + 1]) end
    local is_early = signal == "wait" or
        not plan.atomic and (failed(result) or ""):find("^READONLY")
    if is_early and i == 1 then
        return signal and {err = plan.cluster} or result
    elseif is_early then
        break
    end
    results[#results + 1] = result
    local must_stop = signal == "need" or signal == "thaw" or run.spent > plan.allowance
    if run.migrating or must_stop and (not plan.atomic or op.step == "thawed") then break end
end

local notes = run.notes
for _, key in ipairs(opened) do
    if key.grown and key.rule and not key.split and not run.migrating then
        local succeeded, kind, size = pcall(run.excess, key)
        local _, obstacle
        if succeeded and kind and key.rule.adopts and not is_awaited(key, kind) then
            _, obstacle = pcall(use("upkeep").adopt, key, kind, size)
        end
        if succeeded and kind and not key.split then
            local state = (obstacle == "expiring" or obstacle == "cramped") and obstacle or "over"
            notes[#notes + 1] = {key.index, state, kind, size}
        end
    end
    if key.split or key.dropped then table.insert(notes, (use("head").close(key))) end
end
results[#results + 1] = notes
return results
