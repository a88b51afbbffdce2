-- A script does not roll back, so whatever could stop it half way is checked first.
local run = ...
local try, plan, rights = redis.pcall, run.plan, {}

local function crc16(crc, text)
    for i = 1, #text do
        crc = bit.bxor(crc, text:byte(i) * 256)
        for _ = 1, 8 do crc = crc >= 32768 and bit.bxor(crc * 2, 69665) or crc * 2 end
    end
    return crc
end

-- Returns the function from an ID to a piece's name.
function rights.namer(name, tag, generation)
    local steered = type(tag) == "number"
    local stem = name .. plan.marker .. (steered and "" or tag) .. generation .. ":"
    local crc = steered and crc16(0, stem)
    return function(id)
        if not steered then return stem .. id end
        return stem .. id .. struct.pack(">I2", bit.bxor(crc16(crc, "" .. id), tag))
    end
end

-- A name in the key's slot that is free when a step begins.
local function scratch(key)
    key.scratch = key.scratch or rights.namer(key.name, key.tag, "0000000000000000")("0")
    return key.scratch
end
rights.scratch = scratch

local function is_denial(reply)
    local text = run.failed(reply)
    return text and (text:find("NOPERM") or text:find("ACL") or text:find("user.executing"))
end

function rights.is_migrating()
    local reply = try("EXISTS", KEYS[1], scratch({name = KEYS[1], tag = plan.keys[2]}))
    return run.failed(reply) and not is_denial(reply)
end

-- Redis 6.2 has no way to ask, so there the command runs on the scratch key.
local function may_run(key, words, creates)
    if redis.acl_check_cmd then return redis.acl_check_cmd(unpack(words)) end
    local reply = try(unpack(words))
    if creates then try("UNLINK", scratch(key)) end
    return not is_denial(reply)
end

-- Returns an error if the user may not run the command that a step stands for.
function rights.vet(op, keys)
    local check, last = redis.acl_check_cmd, op.at + math.min(op.argc, 4001) - 1
    if check then return not check(unpack(ARGV, op.at, last)) and {err = "NOPERM"} end
    if not plan.checks then return end
    local words, is_key = {unpack(ARGV, op.at, last)}, {}
    for _, key in ipairs(keys) do is_key[key.name] = true end
    for i = 2, #words do words[i] = is_key[words[i]] and scratch(keys[1]) or words[i] end
    return not may_run(keys[1], words, op.grows) and {err = "NOPERM"}
end

-- Redis applies maxmemory only to a script's first write. So a write that changes nothing goes
-- first, and its answer stands for every growing step.
local refusal
function rights.writable(op, key)
    if refusal == nil then
        local reply = try("SET", scratch(key), "", "XX")
        refusal = run.failed(reply) and not is_denial(reply) and reply or false
        if refusal and refusal.err:find("OOM") then try("UNLINK", scratch(key)) end
    end
    return refusal and (op.grows or not refusal.err:find("OOM")) and refusal
end

-- Each digit is the number of arguments after the key.
local NEEDS = {
    any = "UNLINK0,EXISTS0,GET0,SET1,GETRANGE2,SETRANGE2,XADD3,XRANGE2,PEXPIREAT1,PERSIST0,PTTL0,",
    string = "STRLEN0,APPEND1,BITFIELD0,",
    list = "LLEN0,LRANGE2,RPUSH1,LTRIM2,LINDEX1,",
    set = "SCARD0,SMEMBERS0,SISMEMBER1,SSCAN1,SADD1,SREM1,",
    hash = "HLEN0,HGETALL0,HEXISTS1,HSCAN1,HSET2,HDEL1,",
    zset = "ZCARD0,ZRANGE2,ZSCORE1,ZADD2,ZREM1,ZREMRANGEBYRANK2,",
}

local demanded = {}

-- Raises a signal unless the user may do all the bookkeeping of a split key.
function rights.demand(key, kind)
    if not plan.checks or key.demanded == kind then return end
    local name = scratch(key)
    local commands = {{"RENAME", name, name}, {"MEMORY", "USAGE", name},
        redis.acl_check_cmd and {"PEXPIRETIME", name} or {"TIME"}}
    for command, count in (NEEDS.any .. (NEEDS[kind] or "")):gmatch("(%u+)(%d)") do
        commands[#commands + 1] = {command, name, unpack({"1", "1", "1"}, 1, tonumber(count))}
    end
    for i, words in ipairs(commands) do
        if not may_run(key, words, i > 4) then run.signal("lacks", key.index, words[1]) end
        -- Only the key's name is new.
        if demanded[kind] then break end
    end
    key.demanded, demanded[kind] = kind, true
end

-- A plain key must not outgrow its budget in the hands of a user who cannot split it.
function rights.demand_for_growth(op, keys)
    for _, key in ipairs(redis.acl_check_cmd and rights.vet(op, keys) and {} or keys) do
        if key.rule and key.rule.splits then rights.demand(key, op.type or "other") end
    end
end

return rights
