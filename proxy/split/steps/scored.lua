-- Sorted sets. A command runs on the member's piece of the index, and its effect is then copied to
-- the ordered pieces.
local run = ...
local call, scored = redis.call, {}
local trees, head, hashed = run.use("tree"), run.use("head"), run.use("hashed")

-- A longer range leaves its entries in the index for later steps.
local UNINDEXED_AT_ONCE = 1024

-- Lua's own comparison follows the locale. Returns a number with the sign of a - b.
local function compare(a, b)
    if a == b then return 0 end
    local i = 1
    while a:byte(i) == b:byte(i) do i = i + 1 end
    return (a:byte(i) or -1) - (b:byte(i) or -1)
end

local function first_of(split, row)
    row.first = row.first or call("ZRANGE", row.name, "0", "0", "WITHSCORES")
    return row.first[1] or run.signal("missing", split.key.index), tonumber(row.first[2])
end

local function place_of(split, score, member)
    score = tonumber(score)
    local row = trees.find(split.ordered, score, function(candidate)
        local first, first_score = first_of(split, candidate)
        return first_score == score and compare(first, member) <= 0
    end)
    return row and head.present(split, row)
end

local function indexed_score(split, member)
    local row = hashed.home(split, member)
    local score = row and call("ZSCORE", row.name, member)
    if row and not score then head.present(split, row) end
    return score or false, row
end

function scored.score(split, member)
    local score = indexed_score(split, member)
    if score and split.trash.size > 0 then
        score = call("ZSCORE", place_of(split, score, member).name, member)
    end
    return score or split.source > 0 and call("ZSCORE", head.source(split).name, member)
end

function scored.index(split, member, score)
    local row = hashed.home(split, member, score)
    if not row then return end
    head.present(split, row)
    if score then call("ZADD", row.name, score, member) else call("ZREM", row.name, member) end
    head.recount(split, row, score and #member + 96 or 0)
end

-- Finds every piece that a write will touch, so that a lost one stops it before it begins.
local function survey(op, split, at)
    local member, given = ARGV[at + op.member], op.member == 1 and tonumber(ARGV[at])
    local old = scored.score(split, member)
    given = given and given + (op.increments and old or 0)
    return member, old, old and place_of(split, old, member), given,
        given and place_of(split, given, member)
end

local function reorder(split, member, new, from, to)
    if to then
        call("ZADD", to.name, new, member)
        head.recount(split, to, #member + 96, to.count + (to == from and 0 or 1))
    end
    if from and from ~= to then
        call("ZREM", from.name, member)
        head.recount(split, from, 0, from.count - 1)
    end
end

local function write_one(op, split, at)
    if split.ordered.size == 0 then return 0 end
    local member, old, from, given, to = survey(op, split, at)
    if split.source > 0 or split.trash.size > 0 then scored.index(split, member, old) end
    local row = hashed.home(split, member, true)
    local reply = hashed.apply(op, row.name, at)
    local new = call("ZSCORE", row.name, member)
    if new ~= old or row.count == 0 then
        head.recount(split, row, new and #member + 96 or 0,
            row.count + (new and 1 or 0) - (old and 1 or 0))
        to = new and (tonumber(new) == given and to or place_of(split, new, member))
        reorder(split, member, new, from, to)
    end
    return reply
end

function scored.write(op, key)
    local split = head.typed(key, "zset", true)
    for at = op.at + 2 + op.lead + op.stride, split.plain and 0 or op.at + op.argc - 1, op.stride do
        survey(op, split, at)
    end
    return hashed.each(op, split, write_one)
end

-- Each bound is Redis's own text. Returns how many members lie before it, or up to and with it.
local function rank_at(split, by, bound, is_upper)
    local is_open = bound:sub(1, 1) == "("
    local includes, row, count = is_upper ~= is_open
    if by == "score" then
        local score = is_open and bound:sub(2) or bound
        row = trees.find(split.ordered, tonumber(score) or 0, function() return includes end)
        count = call("ZCOUNT", row.name, "-inf", includes and score or "(" .. score)
    elseif bound == "-" or bound == "+" then
        return bound == "-" and 0 or split.ordered.size
    else
        local member = bound:sub(2)
        row = trees.find(split.ordered, nil, function(candidate)
            return compare(first_of(split, candidate), member) <= 0
        end)
        count = call("ZLEXCOUNT", row.name, "-", (includes and "[" or "(") .. member)
    end
    return trees.rank_of(head.present(split, row)) + count
end

function scored.span(op, split)
    if split.ordered.size == 0 then return 0, 0 end
    local from = rank_at(split, op.by, ARGV[op.at + op.min], false)
    local found = rank_at(split, op.by, ARGV[op.at + op.max], true) - from
    local count = math.min(found - op.skip, op.most)
    if count <= 0 then return 0, 0 end
    return from + (op.reverse and found - op.skip - count or op.skip), count
end

function scored.rank(op, key)
    local split, member = head.typed(key, "zset"), ARGV[op.at + 2]
    local score = scored.score(split, member)
    if not score then return false end
    local row = place_of(split, score, member)
    local rank = trees.rank_of(row) + call("ZRANK", row.name, member)
    rank = op.reverse and split.ordered.size - 1 - rank or rank
    return op.argc > 3 and {rank, score} or rank
end

function scored.cut(split, list)
    local members, trashed = {}, {}
    for i, part in ipairs(list) do
        trashed[i] = part.count == part.row.count and #members >= UNINDEXED_AT_ONCE
        for _, member in ipairs(trashed[i] and {} or
            call("ZRANGE", part.row.name, part.from, part.from + part.count - 1)) do
            members[#members + 1] = member
            local row = hashed.home(split, member)
            if row then head.present(split, row) end
        end
    end
    for _, member in ipairs(members) do scored.index(split, member, false) end
    for i, part in ipairs(list) do
        local row = part.row
        if trashed[i] then
            head.remove(split, row)
            trees.change(trees.insert(split.trash, trees.edge(split.trash, -1), row), part.count, 0)
        else
            call("ZREMRANGEBYRANK", row.name, part.from, part.from + part.count - 1)
            head.recount(split, row, 0, row.count - part.count)
        end
    end
end

function scored.empty_trash(split, most)
    local row = head.present(split, trees.edge(split.trash, 1))
    local members = call("ZRANGE", row.name, 0, most - 1)
    for _, member in ipairs(members) do
        if not scored.score(split, member) then scored.index(split, member, false) end
    end
    if #members < most or most == row.count then return head.drop(split, row) end
    call("ZREMRANGEBYRANK", row.name, 0, most - 1)
    trees.change(row, -most, 0)
end

-- GEODIST, which needs two members side by side.
function scored.compare(op, key)
    local split, scratch = head.typed(key, "zset"), run.use("rights").scratch(key)
    local one, two = ARGV[op.at + 2], ARGV[op.at + 3]
    local first, second = scored.score(split, one), scored.score(split, two)
    if first and second then call("ZADD", scratch, first, one, second, two) end
    local reply = redis.pcall(ARGV[op.at], scratch, unpack(ARGV, op.at + 2, op.at + op.argc - 1))
    if first and second then call("UNLINK", scratch) end
    return reply
end

return scored
