-- Bounded steps that turn a plain key into pieces and back, and that remove orphans.
local run = ...
local call, upkeep = redis.call, {}
local trees, head, items = run.use("tree"), run.use("head"), run.use("items")

-- Elements in one step, unless they are large or their pieces are tiny.
local STEP, STEP_BYTES, STEP_PIECES = 512, 2 ^ 19, 64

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

function upkeep.adopt(key, kind, size)
    if not run.use("rights").writable({grows = true}, key) then
        drain(upkeep.enclose(key, kind, size))
    end
end

local function joined_table(split)
    return (split.type == "hash" or split.type == "set") and split.hashed or split.ordered
end

-- The piece that a merge has been growing becomes the source.
local function stop_merging(split)
    local row = trees.edge(joined_table(split), 1)
    local count, weight = row.count, row.weight
    if row.node.tree == split.hashed then
        trees.remove(row)
        trees.change(trees.insert(split.ordered, nil, row), count, weight)
    end
    split.merging, split.changed = 0, true
    if split.type ~= "string" or row.bound == 0 then split.source, split.cursor = row.id, 0 end
end

function upkeep.tidy(op, key)
    local split = key.split
    if not split then
        key.grown, key.payload = true, 1 / 0
        return 0
    end
    head.typed(key, split.type, true)
    if op.unmerges and split.merging > 0 then stop_merging(split) end
    split.retimes = true
    local may_compress = not drain(split) and split.type == "string" and split.merging == 0 and
        key.rule and key.rule.compress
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
    split.merging, split.changed = 1, true
    local row = head.present(split, trees.edge(joined_table(split), 1))
    while work < 2 * STEP do
        local following = trees.beside(row, 1)
        if split.type == "string" then
            work = work + (run.use("strings").absorb(split, row, following) or 0)
        elseif following then
            work = work + run.use("parts").cost(split, {row = following, count = following.count})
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
