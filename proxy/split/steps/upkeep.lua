-- Bounded steps that turn a plain key into pieces and back, and that remove orphans.
local run = ...
local call, try, upkeep = redis.call, redis.pcall, {}
local trees, head, items = run.use("tree"), run.use("head"), run.use("items")

-- Elements in one step, unless they are large or their pieces are tiny.
local STEP, STEP_BYTES, STEP_PIECES = 256, 2 ^ 19, 64
local MOST_FIELDS_CHECKED = 20000

-- Renames a plain key to the source of a new head.
function upkeep.enclose(key, kind, size)
    local weight = kind == "string" and size or call("MEMORY", "USAGE", key.name)
    return head.create(key, kind, function(split)
        if size == 0 then return call("UNLINK", key.name) end
        local source = head.add(split.ordered, nil, 0)
        call("RENAME", key.name, source.name)
        trees.change(source, size, weight)
        split.source = source.id
    end)
end

local function drain_hashed(split, source, count)
    local hashed, width = run.use("hashed"), items.width(split.type)
    local reply = call(split.type == "hash" and "HSCAN" or "SSCAN", source.name, split.cursor,
        "COUNT", count)
    local words, batches, rows = reply[2], {}, {}
    for i = 1, #words, width do
        local row = head.present(split, hashed.home(split, words[i], true))
        if not batches[row] then batches[row], rows[#rows + 1] = {bytes = 0}, row end
        local batch = batches[row]
        for at = i, i + width - 1 do
            batch[#batch + 1], batch.bytes = words[at], batch.bytes + #words[at] + 32
        end
    end
    for _, row in ipairs(rows) do
        items.add(split.type, row.name, batches[row])
        head.recount(split, row, batches[row].bytes)
    end
    items.remove(split.type, source.name, words)
    split.cursor = tonumber(reply[1])
    head.recount(split, source, 0)
end

local function drain_ordered(split, source, count)
    local words
    if source.count > count then
        words = select(2, run.use("balance").carve(split, source, count))
    else
        words, split.source = items.read(split.type, source.name), 0
        head.recount(split, source, 1 / 0)
    end
    for i = 1, split.type == "zset" and #words or 0, 2 do
        run.use("scored").index(split, words[i], words[i + 1])
    end
end

-- Returns whether there was anything to do.
local function drain(split)
    local source = head.source(split)
    local count = math.min(STEP, STEP_PIECES * split.elements)
    if not source then
        if split.trash.size == 0 then return false end
        run.use("scored").empty_trash(split, count)
    elseif split.type == "string" then
        local work = 0
        while split.source > 0 and work < 2 * STEP do
            work = work + run.use("strings").shed(split, source)
        end
    else
        count = math.ceil(math.min(count, STEP_BYTES * source.count / (source.weight + 1)))
        local step = (split.type == "hash" or split.type == "set") and drain_hashed or drain_ordered
        step(split, source, count)
    end
    return true
end

-- Fields with a TTL of their own would lose it, or leave the counts wrong.
local function has_expiring_fields(key, size)
    if run.failed(try("HPTTL", key.name, "FIELDS", "1", "")) then return false end
    local keyspace = try("INFO", "keyspace")
    if type(keyspace) == "string" and not keyspace:find("subexpiry=[1-9]") and
        not keyspace:find("volatile_items=[1-9]") then
        return false
    end
    local fields = size <= MOST_FIELDS_CHECKED and call("HKEYS", key.name)
    for from = 1, fields and #fields or 0, 2000 do
        local last = math.min(from + 1999, #fields)
        local ttls = call("HPTTL", key.name, "FIELDS", last - from + 1, unpack(fields, from, last))
        if math.max(unpack(ttls)) >= 0 then return true end
    end
    return not fields
end

-- A string is copied while its source stays, and a sorted set gains an index.
local function lacks_room(key, kind, size)
    local more = kind == "string" and size or kind == "zset" and call("MEMORY", "USAGE", key.name)
    local memory = more and more > STEP_BYTES and try("INFO", "memory")
    if type(memory) ~= "string" then return false end
    local limit = tonumber(memory:match("maxmemory:(%d+)"))
    return limit > 0 and memory:match("used_memory:(%d+)") + more * 1.25 > limit
end

-- Returns the note on a key that stays plain.
function upkeep.adopt(key, kind, size)
    if kind == "hash" and has_expiring_fields(key, size) then return "expiring" end
    if lacks_room(key, kind, size) or run.use("rights").writable({grows = true}, key) then
        return "cramped"
    end
    drain(upkeep.enclose(key, kind, size))
end

-- The piece that a merge has been growing becomes the source. Scans must then begin again.
local function stop_merging(split)
    local row = run.use("balance").first(split)
    local count, weight = row.count, row.weight
    if row.node.tree == split.hashed then
        trees.remove(row)
        trees.change(trees.insert(split.ordered, nil, row), count, weight)
    end
    split.merging, split.era, split.changed = false, (split.era + 1) % 128, true
    if split.type ~= "string" or row.bound == 0 then split.source, split.cursor = row.id, 0 end
end

-- Has some of the pieces divided that are over a budget which has been lowered. Returns how many.
local function refit(split)
    local rows, work = {}, 0
    for _, tree in ipairs({split.hashed, split.ordered}) do
        local encoded, rank = trees.slice(tree, 0, tree.size), 0
        for at = 1, #encoded, trees.WIDTH do
            local _, _, weight, count = struct.unpack(trees.ROW, encoded, at)
            local is_over = split.bytes > 0 and weight > split.bytes or
                split.type ~= "string" and count > split.elements
            if is_over and count > 1 and work < STEP then
                rows[#rows + 1], work = trees.at_rank(tree, rank), work + count
            end
            rank = rank + count
        end
    end
    for _, row in ipairs(rows) do
        if split.type ~= "string" then
            head.recount(split, head.present(split, row), 1 / 0)
        elseif row.bound ~= 0 then
            run.use("strings").thaw(split, row)
        else
            split.source, split.changed = row.id, true
        end
    end
    return #rows
end

function upkeep.tidy(op, key)
    local split = key.split
    if not split then
        key.grown, key.payload = true, 1 / 0
        return 0
    end
    head.typed(key, split.type, true)
    if op.thorough and split.merging then stop_merging(split) end
    split.retimes = true
    if drain(split) or op.thorough and refit(split) > 0 then return 1 end
    local may_compress = split.type == "string" and not split.merging and key.rule and
        key.rule.compress
    return may_compress and run.use("strings").offer_next(split) or 0
end

local function unwrap(key, row)
    local deadline = head.deadline(key.name)
    call("RENAME", row.name, key.name)
    head.expire(key.name, deadline)
    head.discard(key)
end

function upkeep.merge(_, key)
    local split, work = key.split, 0
    if not split then return 0 end
    if drain(head.typed(key, split.type, true)) then return 1 end
    split.merging, split.changed = true, true
    local row = head.present(split, run.use("balance").first(split))
    while work < 2 * STEP do
        local following = trees.beside(row, 1)
        if split.type == "string" then
            work = work + (run.use("strings").absorb(split, row, following) or 0)
        elseif following then
            work = work + run.use("parts").cost(split, following.count, following.weight)
            run.use("balance").absorb(split, row, following)
        end
        if not following then
            unwrap(key, row)
            return 0
        end
    end
    return 1
end

-- The second key is a piece of the first. Returns what it is; an orphan goes, if the step writes.
function upkeep.collect(op, key, keys)
    if key.split and key.split.generation == op.generation then return "live" end
    local lease = run.use("rights").namer(key.name, key.tag, op.generation)(0)
    if call("EXISTS", lease) > 0 then return "staged" end
    return call(op.writes and "UNLINK" or "EXISTS", keys[2].name) > 0 and "orphan" or "gone"
end

return upkeep
