-- Measures a key, and runs one write on it if that fits. Upper-case names are filled in, and
-- sections left out, to suit the write.
--
-- ARGV: the size limit; the elements or bytes that the write adds at most;
--   with MEMORY_LIMIT: that limit, the write's payload, a recent memory reading or -1, its size;
--   with TRIM: the size to cut to;
--   with ENTRY_ID: how many arguments follow the ID;
--   then, from FIRST on, the write.
-- Returns {error} if it cannot measure, {false, size, adds, memory, bytes} if the write does not
-- fit, and otherwise {reply, size before, memory before, elements cut}, as far as they are known.
-- A memory that it did not read itself comes back as -2 minus that figure.
-- luacheck: read globals SIZE FIRST MEMBER STRIDE SKIP MEMORY_LIMIT TRIM CUT_TO STEP EXACT SAMPLES
local run, key, adds = redis.pcall, KEYS[1], ARGV[2] + 0
local size, used, more = run(SIZE, key), -1, 0 -- luacheck: ignore 311 (kept by some variants)
if type(size) == "table" then
    return {size.err:find("^WRONG") and run(unpack(ARGV, FIRST)) or size}
end
local over = size + adds > ARGV[1] + 0
-- if MEMORY_LIMIT
more = ARGV[4] + 0
over = over or size > 0
-- end
-- if MEMBER
if over then
    local seen = {}
    for i = #ARGV - adds * STRIDE + SKIP, #ARGV, STRIDE do
        local name = ARGV[i]
        local has = seen[name] or run(MEMBER, key, name)
        if type(has) == "table" then return {has} end
        if has and has ~= 0 then
            adds = adds - 1
            -- if MEMORY_LIMIT
            more = more - #name
            -- if KEEPS_VALUE
            more = more - #ARGV[i + 1]
            -- end
            -- if REPLACES_VALUE
            more = more -
                (seen[name] and #ARGV[has + 1] or tonumber(run("HSTRLEN", key, name)) or 0)
            -- end
            -- end
        end
        seen[name] = i
    end
end
-- end
over = adds > 0 and size + adds > ARGV[1] + 0
-- if TRIM
local keep = math.max(ARGV[CUT_TO] + 0, size - STEP) -- luacheck: ignore 211 (TRIM uses it)
if over and redis.acl_check_cmd and not redis.acl_check_cmd(TRIM) then return {{err = "NOPERM"}} end
over = false
-- end
-- if MEMORY_LIMIT
used = 0
if size > 0 then
    -- A recent reading can only refuse, and only a user who could have taken it.
    used = -2 - ARGV[5]
    if not over and
        (used == -1 or size < ARGV[6] + 0 or more > 0 and more - 2 - used <= MEMORY_LIMIT) then
        used = run("MEMORY", "USAGE", key, "samples", size > EXACT and SAMPLES or 0)
        if type(used) == "table" then return {used} end
    end
    -- if NAMED_USER
    if used < -1 and type(run("MEMORY", "USAGE", key)) == "table" then return {{err = "NOPERM"}} end
    -- end
end
over = over or more > 0 and (used < 0 or used + more > MEMORY_LIMIT)
-- end
-- A write that is bound to fail runs, for Redis's own error.
-- if ENTRY_ID
over = over and #run("XRANGE", key, ARGV[#ARGV - ARGV[FIRST - 1]], "+", "COUNT", 1) == 0
-- end
-- if NAMED_USER
over = over and (not redis.acl_check_cmd or redis.acl_check_cmd(unpack(ARGV, FIRST)))
-- end
if over then return {false, size, adds, used, more} end
local done = {run(unpack(ARGV, FIRST)), size}
-- if COUNTER
-- Lua rounds integers from 2^53 on, so those go back as text.
if type(done[1]) == "number" and math.abs(done[1]) >= 2 ^ 53 then
    done[1] = run("HGET", key, ARGV[FIRST + 2])
end
-- end
-- if MEMORY_LIMIT
done[3] = used
-- end
-- if TRIM
size = run(SIZE, key)
if size > ARGV[1] + 0 and not (type(done[1]) == "table" and done[1].err) then
    run(TRIM)
    done[3], done[4] = used, size - run(SIZE, key)
    done[2] = size - done[4]
end
-- end
return done
