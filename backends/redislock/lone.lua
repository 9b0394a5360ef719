-- A lone holder, which queue.lua describes.

local function takeFree(key, ticket, ms)
  return redis.call('SET', key, clock() .. ticket, 'NX', 'PX', ms)
end

-- Returns whether it has freed the lock, which it does if the lone holder is `leaver`,
-- and the holder that it found.
local function readLone(key, leaver)
  local lone = redis.call('MGET', key)[1] -- unlike GET, it is no error on a set
  return lone and sub(lone, 17) == leaver and redis.call('DEL', key), lone
end

-- Most calls of a lone caller, and on a Cluster, are one of these two and nothing else.
-- Setting up the rest of the script would cost them a third more. In any other case, a
-- failure included, nothing has changed, and the batch runs as usual.
do
  local mode, verb, nextVerb = byte(header, 17, 19)
  if verb == RELEASE and not nextVerb then
    local ok, freed = pcall(readLone, KEYS[1], ARGV[2])
    if ok and freed then return DONE end
  elseif verb == FIRST and (not nextVerb or nextVerb == COMPARE) and (mode == PLAIN or mode == NO_EXPANDING) then
    clock()
    if not isLate then
      local ok, taken = pcall(takeFree, KEYS[1], ARGV[2], ARGV[3])
      if ok and taken then return GRANTED .. (nextVerb and compare(KEYS[2], ARGV[4]) or '') .. stamp end
    end
  end
end
