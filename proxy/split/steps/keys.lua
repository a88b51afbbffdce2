-- Steps on keys as wholes. Where it can, the command runs on the head, and the pieces follow.
local run = ...
local call, try, keys = redis.call, redis.pcall, {}
local head, rights = run.use("head"), run.use("rights")

local function native(op)
    return try(unpack(ARGV, op.at, op.at + op.argc - 1))
end

-- Runs the command on a small key of the same type. Returns its reply, and a string's new value.
function keys.rehearse(op, key, value)
    local scratch, new, last = rights.scratch(key), nil, op.at + math.min(op.argc, 7000) - 1
    -- A user who may only read gets the same words from a piece.
    if not op.writes and key.split then
        local split, trees = key.split, run.use("tree")
        local row = trees.edge(split.hashed, -1) or trees.edge(split.ordered, -1)
        return try(ARGV[op.at], row.name, unpack(ARGV, op.at + 2, last))
    end
    if op.type == "string" then
        call("SET", scratch, value)
    else
        local items = run.use("items")
        items.add(op.type, scratch, {"0", items.width(op.type) == 2 and "0" or nil})
    end
    local reply = run.exact(op, scratch, try(ARGV[op.at], scratch, unpack(ARGV, op.at + 2, last)))
    if op.type == "string" then new = call("GET", scratch) end
    call("UNLINK", scratch)
    return reply, new
end

-- `tail` is a command, with numbers for the arguments that it shares with the client's.
local function run_tail(op)
    local words = {}
    for i, word in ipairs(op.tail) do
        words[i] = type(word) == "number" and ARGV[op.at + word] or word
    end
    return try(unpack(words))
end

-- DEL and MSET may have more arguments than Lua can pass at once.
local function in_chunks(op, list)
    local result, last = 0, op.at + op.argc - 1
    for _, key in ipairs(op.if_all_missing and list or {}) do
        if call("EXISTS", key.name) > 0 then return 0 end
    end
    for from = op.at + 1, last, 2000 do
        local reply = try(op.chunked, unpack(ARGV, from, math.min(from + 1999, last)))
        if run.failed(reply) then return reply end
        result = type(reply) == "number" and result + reply or reply
    end
    return op.if_all_missing and 1 or result
end

function keys.overwrite(op, _, list)
    local staged = {}
    for i, key in ipairs(list) do
        local value = op.staged and op.staged[i]
        if key.split then rights.demand(key, key.split.type) end
        if value then rights.demand(key, "string") end
        -- Of two values for one key, the later counts.
        staged[key] = value and {value, run.use("strings").check_staged(key, value)}
    end
    local reply
    if op.tail then
        reply = run_tail(op)
    elseif op.chunked then
        reply = in_chunks(op, list)
    else
        reply = native(op)
    end
    for _, key in ipairs(list) do
        head.reconcile(key)
        -- A deadline that has passed leaves no key.
        if staged[key] and reply and reply ~= 0 and not run.failed(reply) and
            call("EXISTS", key.name) > 0 then
            run.use("strings").install(key, unpack(staged[key]))
            staged[key] = nil
        end
    end
    return reply
end

-- keycap could not read the arguments, so Redis words the error.
function keys.invalid(op, key, list)
    local reply = op.argc < 7000 and keys.overwrite(op, key, list)
    local is_mistyped = not reply or (run.failed(reply) or ""):find("^WRONGTYPE")
    if not is_mistyped or reply and (op.keys or not key.split or key.split.type ~= op.type) then
        return reply
    end
    reply = keys.rehearse(op, key, "x")
    return run.failed(reply) and reply or run.signal("unsupported", key.index)
end

-- Says whether a command that keycap does not plan may go ahead.
function keys.probe(_, _, list)
    for _, key in ipairs(list) do
        if key.split then run.signal("unsupported", key.index) end
    end
    return 0
end

-- The same inside a transaction, where earlier commands may have changed the keys.
function keys.foreign(op, key, list)
    keys.probe(op, key, list)
    redis.setresp(op.protocol)
    local reply = native(op)
    redis.setresp(2)
    return reply
end

function keys.rename(op, from, list)
    local to, split = list[2], from.split
    if not split or from == to then return keys.overwrite(op, from, list) end
    rights.demand(from, split.type)
    rights.demand(to, split.type)
    head.save(from)
    local reply = native(op)
    if run.failed(reply) or reply == 0 then return reply end
    if to.split then head.discard(to) end
    local generation = head.new_generation()
    local name_of = rights.namer(to.name, to.tag, generation)
    head.visit(split, function(id) try("RENAME", split.name_of(id), name_of(id)) end)
    from.split = nil
    head.inherit(to, split, generation)
    return reply
end

local function copy_pieces(op, split, to, generation)
    local parts = run.use("parts")
    local name_of = rights.namer(to.name, to.tag, generation)
    local staged_name = op.result and rights.namer(to.name, to.tag, op.result.generation)
    local stamps = staged_name and parts.held(split) or {}
    head.visit(split, function(id, stamp)
        if stamps[id] ~= stamp or try("RENAME", staged_name(id), name_of(id)).err then
            call("COPY", split.name_of(id), name_of(id), unpack(op.db and {"DB", op.db} or {}))
        end
    end)
end

local function check_copy(op, split)
    local parts = run.use("parts")
    local range, allowance = parts.whole(split, true), run.plan.allowance
    -- Nothing can be staged in another database.
    run.plan.allowance = op.db and 1 / 0 or allowance
    parts.afford({range})
    run.plan.allowance = allowance
    for _, part in ipairs(range.unread) do
        if call("EXISTS", part.name) == 0 then run.signal("missing", split.key.index) end
    end
end

local function finish_copy(split, to, generation)
    if to.split then head.discard(to) end
    if not split then return end
    head.inherit(to, split, generation)
    to.split.retimes = "all"
end

function keys.copy(op, from, list)
    local to, split = list[2], from.split
    if op.db then
        local refusal = try("SELECT", op.db)
        if refusal.err then return native(op) end
        to = {name = to.name, index = to.index, tag = to.tag, rule = to.rule, is_elsewhere = true}
        if call("TYPE", to.name).ok == "stream" then pcall(head.open, to) end
        call("SELECT", op.own_db)
    end
    if split and (op.replaces or op.db or call("EXISTS", to.name) == 0) and from ~= to then
        rights.demand(to, split.type)
        head.save(from)
        check_copy(op, split)
    end
    local reply, generation = native(op), head.new_generation()
    if reply ~= 1 then return reply end
    if split then copy_pieces(op, split, to, generation) end
    if op.db then call("SELECT", op.db) end
    finish_copy(split, to, generation)
    if op.db and split then head.save(to) end
    if op.db then call("SELECT", op.own_db) end
    return reply
end

function keys.skip()
    return 0
end

-- GEOPOS and GEOHASH of no members.
function keys.nothing(op, key)
    head.typed(key, op.type)
    return {}
end

function keys.size(op, key)
    return head.size(head.typed(key, op.type))
end

function keys.type(_, key)
    return {ok = key.split.type}
end

function keys.encoding(_, key)
    local encodings = {string = "raw", list = "quicklist", zset = "skiplist"}
    return encodings[key.split.type] or "hashtable"
end

-- Every element is looked at only in a key that is short enough for one step.
function keys.memory(op, key)
    local total, split = native(op), key.split
    if run.failed(total) then return total end
    if split.nodes[1] then head.save(key) end
    local last = op.at + (head.size(split) > run.plan.allowance and 2 or op.argc - 1)
    head.visit(split, function(id)
        local memory = call("MEMORY", "USAGE", split.name_of(id), unpack(ARGV, op.at + 3, last))
        total = total + (memory or run.signal("missing", key.index))
    end)
    return total
end

return keys
