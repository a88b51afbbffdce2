-- The head of a split key, and the life of its pieces.
--
-- A step works on a `split`. A plain key can stand in as one, with itself as its only piece.
local run = ...
local call, try, plan, SIZE, head = redis.call, redis.pcall, run.plan, run.SIZE, {}
local trees, rights = run.use("tree"), run.use("rights")
local EPOCH, STATE = "7000000000000000000", ">Bc16I6I6I6I6I6I6I6I6I6BBI2c0BI2c0BI2c0"
local TYPES = {"string", "list", "set", "hash", "zset", string = 1, list = 2, set = 3, hash = 4,
    zset = 5}
local ZEROS, MOST_REMOVED = 2, 128

local function decode(key, state)
    local kind, generation, _, stamp, shape, last_id, elements, bytes, horizon, source, cursor,
        flags, depth, hashed, ordered_depth, ordered, trash_depth, trash =
        struct.unpack(STATE, state)
    local rule = key.rule
    if rule and (rule.bytes or rule.elements and kind ~= TYPES.string) then
        elements, bytes = rule.piece, rule.bytes or 0
    end
    local split = {key = key, type = TYPES[kind], generation = generation, stamp = plan.stamp,
        old_stamp = stamp, shape = shape, last_id = last_id, elements = elements, bytes = bytes,
        horizon = horizon, source = source, cursor = cursor, merging = flags % 2 == 1,
        era = math.floor(flags / 2), nodes = {}, fresh = {}, touched = {}, homes = {},
        name_of = rights.namer(key.name, key.tag, generation)}
    split.hashed = trees.load(split, depth, hashed)
    split.ordered = trees.load(split, ordered_depth, ordered)
    split.trash = trees.load(split, trash_depth, trash)
    return split
end

local function stored_state(key)
    local entry = call("XRANGE", key.name, EPOCH, EPOCH, "COUNT", "1")[1]
    local fields = entry and entry[2]
    if fields and #fields == 6 and fields[1] == "keycap-split" and fields[3] == "key" and
        fields[4] == key.name and fields[5] == "state" then
        return fields[2] == "1" and fields[6] or run.signal("format", key.index)
    end
end

function head.open(key)
    local state = stored_state(key)
    key.split = state and decode(key, state)
end

function head.size(split)
    return split.ordered.size + (split.type == "zset" and 0 or split.hashed.size)
end

local function encode(split, generation)
    local hashed, ordered, trash = split.hashed.root, split.ordered.root, split.trash.root
    local one, two, three = trees.encode(hashed), trees.encode(ordered), trees.encode(trash)
    local is_reshaped = split.hashed.reshaped or split.trash.reshaped or split.merging
    return struct.pack(STATE, TYPES[split.type], generation, head.size(split), split.stamp,
        is_reshaped and split.stamp or split.shape, split.last_id, split.elements, split.bytes,
        split.horizon, split.source, split.cursor, split.era * 2 + (split.merging and 1 or 0),
        hashed.depth, #one, one, ordered.depth, #two, two, trash.depth, #three, three)
end

local function write(key, id, state)
    call("XADD", key.name, "MAXLEN", "1", id, "keycap-split", "1", "key", key.name, "state", state)
end

local generations = 0
function head.new_generation()
    generations = generations + 1
    return redis.sha1hex(plan.seed .. generations):sub(1, 16)
end

local function now()
    local time = call("TIME")
    return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Returns when a key expires and how long that is from now, or nothing.
function head.deadline(name)
    local left = call("PTTL", name)
    if left < 0 then return end
    local deadline = try("PEXPIRETIME", name)
    return run.failed(deadline) and now() + left or deadline, left
end

-- Lua would write a far deadline with an exponent.
function head.expire(name, deadline)
    if not deadline or deadline == 0 then return call("PERSIST", name) end
    call("PEXPIREAT", name, string.format("%.0f", math.min(deadline, 2 ^ 63 - 1024)))
end

-- Gives the key a head, after `vacate` has cleared its name. The TTL stays.
function head.create(key, kind, vacate)
    rights.demand(key, kind)
    local deadline = head.deadline(key.name)
    local state = struct.pack(STATE, TYPES[kind], head.new_generation(), 0, 0, 0, 0, 1, 1, 0, 0, 0,
        0, 0, 0, "", 0, 0, "", 0, 0, "")
    local split = decode(key, state)
    vacate(split)
    write(key, EPOCH .. "-1", state)
    if deadline then head.expire(key.name, deadline) end
    key.split, key.is_new, split.retimes, split.may_be_gone = split, true, deadline, deadline
    return split
end

-- Makes the stream that RENAME or COPY has left at `key` the head of the same tables.
function head.inherit(key, split, generation)
    local state = encode(split, generation)
    write(key, "*", state)
    key.split = decode(key, state)
end

local function view(key, kind)
    local size = try(SIZE[kind], key.name)
    if run.failed(size) then
        run.signal(size.err:find("WRONGTYPE") and "wrongtype" or "failed", size.err)
    end
    local split = {key = key, type = kind, plain = true, stamp = 0, last_id = 0, source = 0,
        elements = 1 / 0, bytes = 1 / 0, nodes = {}, fresh = {}, touched = {},
        name_of = function() return key.name end}
    split.hashed, split.ordered = trees.load(split, 0, ""), trees.load(split, 0, "")
    if size > 0 then
        local row = head.add(split.ordered, nil, 0)
        trees.change(row, size, 0)
        split.source = row.id
    end
    return split
end

-- The key as a split of that type.
function head.typed(key, kind, writes)
    if not key.split then return view(key, kind) end
    if key.split.type ~= kind then run.signal("wrongtype") end
    if writes then rights.demand(key, kind) end
    return key.split
end

local function is_stored(split, row)
    return split.type ~= "string" or row.bound ~= ZEROS
end

-- Returns the encoded rows of all its pieces, and those of its pages.
local function all_rows(split)
    local pieces, pages = {}, {}
    for _, tree in ipairs({split.hashed, split.ordered, split.trash}) do
        trees.collect(tree.root, pieces, pages)
    end
    return table.concat(pieces), table.concat(pages)
end

-- Calls `visit` with the ID and stamp of every key that belongs to the head.
function head.visit(split, visit)
    for level, rows in ipairs({all_rows(split)}) do
        local may_be_zeros = split.type == "string" and level == 1
        for at = 1, #rows, trees.WIDTH do
            local id, form, _, _, stamp = struct.unpack(trees.ROW, rows, at)
            if not (may_be_zeros and form == ZEROS) then visit(id, stamp) end
        end
    end
end

function head.present(split, row)
    if not row.present and is_stored(split, row) and call("EXISTS", row.name) == 0 then
        run.signal("missing", split.key.index)
    end
    row.present = true
    return row
end

function head.add(tree, after, bound)
    local row = trees.insert(tree, after, trees.new_row(tree.split, bound))
    row.present = true
    return row
end

function head.source(split)
    if split.source == 0 then return end
    local row = trees.edge(split.ordered, 1)
    while row.id ~= split.source do row = trees.beside(row, 1) end
    return head.present(split, row)
end

-- Takes a row out of its table. Its piece is the caller's to deal with.
function head.remove(split, row)
    if row.id == split.source then split.source, split.cursor = 0, 0 end
    trees.remove(row)
end

function head.drop(split, row)
    call("UNLINK", row.name)
    head.remove(split, row)
end

-- Call it after each change to a collection's piece, with the bytes that were written.
function head.recount(split, row, payload, count)
    count = count or call(SIZE[split.type], row.name)
    if count == 0 then return head.remove(split, row) end
    if not row.payload then split.touched[#split.touched + 1] = row end
    row.payload, row.first = (row.payload or 0) + payload, nil
    row.shrunk = row.shrunk or count < row.count
    trees.change(row, count - row.count, 0)
end

-- Removes the pieces of a key whose head has gone. keycap removes many by itself, a few at a time.
function head.discard(key)
    local ids = {}
    head.visit(key.split, function(id) ids[#ids + 1] = id end)
    if #ids > MOST_REMOVED and not key.is_elsewhere then
        for i, id in ipairs(ids) do ids[i] = struct.pack(">I6", id) end
        table.insert(run.notes, {key.index, "litter", key.split.generation, table.concat(ids)})
    else
        for _, id in ipairs(ids) do call("UNLINK", key.split.name_of(id)) end
    end
    key.split, key.dropped = nil, true
end

function head.destroy(key)
    call("UNLINK", key.name)
    head.discard(key)
end

function head.settle(keys)
    for _, key in ipairs(keys) do
        if key.split and head.size(key.split) == 0 then head.destroy(key) end
    end
end

-- After a plain command that may have replaced, deleted or expired the head.
function head.reconcile(key)
    if not key.split then return end
    local state = call("TYPE", key.name).ok == "stream" and stored_state(key)
    if not state or state:sub(2, 17) ~= key.split.generation then return head.discard(key) end
    key.split.retimes = true
end

-- A piece is missing. Returns whether the whole key now counts as evicted.
function head.evict(key)
    local memory = try("INFO", "memory")
    if not key.split or type(memory) ~= "string" or memory:find("maxmemory:0\r") then return end
    local evicts = memory:find("policy:allkeys") or
        memory:find("policy:volatile") and key.split.horizon > 0
    return evicts and pcall(head.destroy, key)
end

local function retime(split)
    local deadline, left = head.deadline(split.key.name)
    local horizon = 0
    if deadline and deadline < 2 ^ 47 then
        local margin = math.floor(math.max(1000, math.min(left / 4, 60000)))
        local spare = split.horizon - deadline
        horizon = spare >= 100 and spare <= 2 * margin and split.horizon or deadline + margin
    end
    if horizon == split.horizon and split.retimes ~= "all" then return end
    split.horizon, split.fresh, split.changed = horizon, {}, true
    head.visit(split, function(id) head.expire(split.name_of(id), horizon) end)
end

function head.save(key)
    local split = key.split
    -- Redis deletes a new head at once if the deadline that it took over has just passed.
    if split.may_be_gone and call("EXISTS", key.name) == 0 then return head.discard(key) end
    split.homes = {}
    local weighs = split.bytes > 0 or key.rule and key.rule.total_bytes
    for _, row in ipairs(split.touched) do
        local is_due = weighs or row.count > split.elements or
            row.shrunk and row.count * 2 <= split.elements
        if is_due and row.node then pcall(run.use("balance").row, split, row, weighs) end
    end
    trees.save_pages(split)
    if split.retimes then retime(split) end
    for _, row in ipairs(split.horizon > 0 and split.fresh or {}) do
        if row.node then head.expire(row.name, split.horizon) end
    end
    if split.changed or split.nodes[1] then write(key, "*", encode(split, split.generation)) end
end

-- An evicting server would take the pieces that commands seldom reach.
local function warm(split)
    local names = {}
    for _, tree in ipairs({split.hashed, split.ordered}) do
        for i = 1, tree.size > 0 and plan.warms or 0 do
            local rank = math.floor((plan.chance + i / plan.warms) % 1 * tree.size)
            names[#names + 1] = trees.at_rank(tree, rank).name
        end
    end
    call("TOUCH", unpack(names))
end

-- Returns the note on a key that is, or was, split.
function head.close(key)
    if key.split then head.save(key) end
    local split = key.split
    if not split then return {key.index, "gone", "none", 0} end
    if plan.warms then pcall(warm, split) end
    local may_compress = split.type == "string" and key.rule and key.rule.compress and
        not split.merging and split.ordered.size - split.cursor > split.bytes
    local is_untidy = split.source > 0 or split.trash.size > 0 or may_compress
    -- A flush may just have taken the record. On a cluster it is out of reach.
    local lacks_record = key.is_new and plan.record and try("EXISTS", plan.record) == 0
    return {key.index, is_untidy and "untidy" or "split", split.type, head.size(split),
        key.is_new and (lacks_record and 1 or 0)}
end

return head
