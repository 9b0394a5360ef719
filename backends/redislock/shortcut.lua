-- A shortcut for a call that only takes a free lock, or only releases a lone holder, as do
-- most calls of a lone caller and on a Cluster. Setting up the rest of the script would cost
-- half as much again. In any other case, a failure included, it has changed nothing.

do
  local mode, verb, nextVerb = byte(header, 17, 19)
  if verb == RELEASE and not nextVerb then
    local lone = redis.pcall('MGET', KEYS[1])[1]
    if lone and sub(lone, 17) == ARGV[2] and redis.pcall('DEL', KEYS[1]) == 1 then return DONE end
  elseif verb == FIRST and (not nextVerb or nextVerb == COMPARE) and (mode == PLAIN or mode == NO_EXPANDING) then
    clock()
    local taken = not isLate and redis.pcall('SET', KEYS[1], stamp .. ARGV[2], 'NX', 'PX', ARGV[3])
    if taken and taken.ok then
      if not nextVerb then return GRANTED .. stamp end
      return GRANTED .. (redis.pcall('GET', KEYS[2]) == ARGV[4] and DONE or NONE) .. stamp
    end
  end
end
