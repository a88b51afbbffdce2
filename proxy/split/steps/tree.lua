-- A split key's table: a counted B-tree of rows, decoded only where a step looks.
--
-- A node holds its rows by position, as far as they are decoded. `above` is a page's own row.
local run = ...
local call, decode, trees = redis.call, struct.unpack, {}
local ROW, WIDTH, ROOT_ROWS, PAGE_ROWS = ">I6dI6I6I6", 32, 16, 32
trees.ROW, trees.WIDTH = ROW, WIDTH

local function row_at(node, at)
    local row = node[at]
    if not row and at >= 1 and at <= node.n then
        local id, bound, weight, count, stamp = decode(ROW, node.raw, at * WIDTH - 31)
        row = {id = id, count = count, bound = bound, weight = weight, stamp = stamp, node = node,
            at = at, name = node.tree.split.name_of(id)}
        node[at] = row
    end
    return row
end

local function count_at(node, at)
    return node[at] and node[at].count or decode(">I6", node.raw, at * WIDTH - 11)
end

local function below(row)
    if not row.below then
        local tree = row.node.tree
        local raw = call("GET", row.name) or run.signal("missing", tree.split.key.index)
        row.below = {raw = raw, n = #raw / WIDTH, depth = row.node.depth - 1, above = row,
            tree = tree}
    end
    return row.below
end

function trees.load(split, depth, raw)
    local tree = {split = split, size = 0}
    tree.root = {raw = raw, n = #raw / WIDTH, depth = depth, tree = tree}
    for at = 1, tree.root.n do tree.size = tree.size + count_at(tree.root, at) end
    return tree
end

local function descend(row, step)
    while row and row.node.depth > 0 do
        local node = below(row)
        row = row_at(node, step > 0 and 1 or node.n)
    end
    return row
end

-- The first row for a step of 1, and the last for -1.
function trees.edge(tree, step)
    return descend(row_at(tree.root, step > 0 and 1 or tree.root.n), step)
end

function trees.beside(row, step)
    while row and not row_at(row.node, row.at + step) do row = row.node.above end
    return row and descend(row_at(row.node, row.at + step), step)
end

-- The last row whose bound is not above `bound`. Where they are equal, or with no bound, `accepts`
-- may turn a row down.
function trees.find(tree, bound, accepts)
    local node = tree.root
    while node.n > 0 do
        local low, high, raw = 1, node.n, node.raw
        while low < high do
            local middle = (low + high + (low + high) % 2) / 2
            local row = node[middle]
            local found = bound and (row and row.bound or decode(">d", raw, middle * WIDTH - 25))
            if found ~= bound and found < bound or
                found == bound and (not accepts or accepts(descend(row_at(node, middle), 1))) then
                low = middle
            else
                high = middle - 1
            end
        end
        local row = node[low] or row_at(node, low)
        if node.depth == 0 then return row end
        node = row.below or below(row)
    end
end

-- Returns the row, and the rank within it.
function trees.at_rank(tree, rank)
    local node, at = tree.root, 1
    while true do
        local count = count_at(node, at)
        if rank >= count then
            rank, at = rank - count, at + 1
        elseif node.depth > 0 then
            node, at = below(row_at(node, at)), 1
        else
            return row_at(node, at), rank
        end
    end
end

function trees.rank_of(row)
    local rank = 0
    while row do
        for at = 1, row.at - 1 do rank = rank + count_at(row.node, at) end
        row = row.node.above
    end
    return rank
end

function trees.weight(tree)
    local weight = 0
    for at = 1, tree.root.n do weight = weight + row_at(tree.root, at).weight end
    return weight
end

local function changed(node)
    local split = node.tree.split
    if not node.changes then
        node.changes, split.nodes[#split.nodes + 1] = {}, node
    end
    return node.changes
end

function trees.change(row, count, weight)
    local tree = row.node.tree
    tree.size, row.stamp = tree.size + count, tree.split.stamp
    repeat
        row.count, row.weight = row.count + count, row.weight + weight
        local changes = row.node.changes or changed(row.node)
        changes[row] = true
        row = row.node.above
    until not row or count == 0 and weight == 0
end

local function reshape(node, change, ...)
    for at = 1, node.n do row_at(node, at) end
    change(node, ...)
    changed(node)
    node.n, node.reshaped, node.tree.reshaped = #node, true, true
    for at, row in ipairs(node) do row.node, row.at = node, at end
end

function trees.new_row(split, bound)
    split.last_id = split.last_id + 1
    local row = {id = split.last_id, count = 0, bound = bound, weight = 0, stamp = split.stamp,
        name = split.name_of(split.last_id)}
    split.fresh[#split.fresh + 1] = row
    return row
end

local function summarise(page, node)
    page.below, node.above, page.count, page.weight = node, page, 0, 0
    for _, row in ipairs(node) do
        page.count, page.weight = page.count + row.count, page.weight + row.weight
    end
    return page
end

local function place(node, at, row)
    local tree = node.tree
    reshape(node, table.insert, at, row)
    if node.n <= (node.above and PAGE_ROWS or ROOT_ROWS) then return end
    if not node.above then
        tree.root = {n = 0, depth = node.depth + 1, tree = tree}
        return place(tree.root, 1, summarise(trees.new_row(tree.split, node[1].bound), node))
    end
    local half = {n = 0, depth = node.depth, tree = tree}
    reshape(node, function()
        for i = PAGE_ROWS / 2 + 1, node.n do half[#half + 1], node[i] = node[i], nil end
    end)
    reshape(half, function() end)
    summarise(node.above, node)
    place(node.above.node, node.above.at + 1,
        summarise(trees.new_row(tree.split, half[1].bound), half))
end

-- Puts a row, whose count and weight are still zero, after another or at the front.
function trees.insert(tree, after, row)
    local first = after or trees.edge(tree, 1)
    place(first and first.node or tree.root, after and after.at + 1 or 1, row)
    return row
end

local function forget_page(node)
    call("UNLINK", node.above.name)
    node.above = nil
end

function trees.remove(row)
    local node, at = row.node, row.at
    local tree, page = node.tree, node.above
    trees.change(row, -row.count, -row.weight)
    reshape(node, table.remove, at)
    row.node = nil
    if node.n == 0 and page then
        forget_page(node)
        return trees.remove(page)
    end
    -- The range of a first row goes to the row before it, as any other's does.
    while at == 1 and page do
        page.bound, changed(page.node)[page] = node[1].bound, true
        node, at, page = page.node, page.at, page.node.above
    end
    local root = tree.root
    local only = root.n == 1 and root[1] and root[1].below
    if only and only.n <= ROOT_ROWS then
        forget_page(only)
        tree.root = only
    elseif root.n == 0 then
        root.depth = 0
    end
end

local function encode_row(row)
    return struct.pack(ROW, row.id, row.bound, row.weight, row.count, row.stamp)
end

function trees.encode(node)
    if not node.changes then return node.raw end
    local rows = {}
    for at = 1, node.n do
        rows[at] = node[at] and encode_row(node[at]) or node.raw:sub(at * WIDTH - 31, at * WIDTH)
    end
    return table.concat(rows)
end

local function slice(node, from, count, list)
    local at, offset = 1, nil
    while from >= count_at(node, at) do from, at = from - count_at(node, at), at + 1 end
    local first = at
    while count > 0 do
        local taken = math.min(count_at(node, at) - from, count)
        local inner = node.depth == 0 and from or slice(below(row_at(node, at)), from, taken, list)
        offset, from, count, at = offset or inner, 0, count - taken, at + 1
    end
    if node.depth == 0 then
        list[#list + 1] = trees.encode(node):sub((first - 1) * WIDTH + 1, (at - 1) * WIDTH)
    end
    return offset
end

-- Returns the encoded rows that a range of ranks touches, and its offset in the first of them.
function trees.slice(tree, from, count)
    if count == 0 then return "", 0 end
    local list = {}
    local offset = slice(tree.root, from, count, list)
    return table.concat(list), offset
end

-- Appends the encoded rows of pieces to one list, and those of pages to another. It passes over
-- what a lost page hides.
function trees.collect(node, pieces, pages)
    table.insert(node.depth > 0 and pages or pieces, trees.encode(node))
    for at = 1, node.depth > 0 and node.n or 0 do
        local succeeded, page = pcall(below, row_at(node, at))
        if succeeded then trees.collect(page, pieces, pages) end
    end
end

function trees.save_pages(split)
    for _, node in ipairs(split.nodes) do
        if node.above and node.reshaped then
            call("SET", node.above.name, trees.encode(node), "KEEPTTL")
        elseif node.above then
            for row in pairs(node.changes) do
                call("SETRANGE", node.above.name, (row.at - 1) * WIDTH, encode_row(row))
            end
        end
    end
end

return trees
