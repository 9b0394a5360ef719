-- distlock's own layout: one key for each lock. docs/redis.md describes it, and
-- every later release has to read it.
--
-- A ticket is the text "<owner>:<n> <limit> <lease ms> <pid> <host>". A lone
-- holder is a string: 16 digits of token, then its ticket. Anything more is a
-- sorted set, whose ranges of scores are separate indexes, so that no operation
-- reads the whole queue:
--
--   member       score
--   <ticket>     above 1e15: a waiter's place in line
--   <ticket>     1e12 to 1e15: when a holder expires, in ms
--   +<ticket>    1e10 plus the callers who wait behind it in its process
--   <<ticket>    1 to 2^31: a holder's limit
--   !<ticket>    0: the holder is broken
--   =<ticket>    0: the holder has finished, and is being kept
--   v1           0: the format; it also keeps the set from emptying itself
--   @<owner>     -1e15 to -1e12: minus when the owner's waiters expire, in ms
--   #<ticket>    below -1e15: minus a holder's token
--
-- A waiter whose time has come is offered the lock: it moves among the holders,
-- with no token and only its owner's short expiry, and is woken to claim it.
--
-- Every operation on a ticket is idempotent, since a reply can be lost. LIVENESS
-- is put before this file, from waiters.go.

local function layout(stamp, channels)
  local call, sub = redis.call, string.sub
  local now = tonumber(sub(stamp, 1, -4))

  local function parse(ticket)
    local owner, limit, lease = string.match(ticket, '^(%w+):%d+ (%d+) (%d+) ')
    if not owner then error('WRONGTYPE the key holds something other than a lock', 0) end
    return owner, tonumber(limit), tonumber(lease)
  end

  -- A user with no right to the channel still works: waiters poll.
  local function tell(key, ticket, signal)
    redis.pcall('PUBLISH', channels .. parse(ticket), signal .. ticket .. '\n' .. key)
  end

  local function drop(key, ticket)
    call('ZREM', key, ticket, '+' .. ticket, '<' .. ticket, '!' .. ticket, '=' .. ticket, '#' .. ticket)
  end

  local function first(key, min, max)
    local found = call('ZRANGEBYSCORE', key, min, max, 'WITHSCORES', 'LIMIT', '0', '1')
    return found[1], tonumber(found[2])
  end

  -- Turns a lone holder into a set.
  local function expand(key, lone)
    local ticket = sub(lone, 17)
    local _, limit, lease = parse(ticket)
    -- While a slot migrates, a script may not touch an absent key. Failing on
    -- this one, which shares the slot, is harmless; failing after DEL is not.
    call('EXISTS', key .. '?')
    local ttl = call('PTTL', key)
    if ttl < 0 then ttl = lease end
    call('DEL', key)
    call('ZADD', key, '0', 'v1', now + ttl, ticket, limit, '<' .. ticket, '-' .. sub(lone, 1, 16), '#' .. ticket)
  end

  -- Removes who has expired. Its first write frees memory, which lets the rest
  -- of the script write on a server that is full.
  local function reap(key)
    call('ZREMRANGEBYSCORE', key, -now, '-1e12')
    for _, ticket in ipairs(call('ZRANGEBYSCORE', key, '1e12', '(' .. now)) do drop(key, ticket) end
  end

  -- The queue rule: offers the lock to waiters while every limit allows it.
  -- Returns whether anyone is still waiting.
  local function advance(key, caller)
    local waiter = first(key, '1e15', '+inf')
    if not waiter then return false end
    local _, most = first(key, '1', '4e9')
    local holders = 0
    if most == 1 then
      return true
    elseif most then
      holders = call('ZCOUNT', key, '1e12', '(1e15')
    end
    while waiter do
      local owner, limit = parse(waiter)
      local alive = call('ZSCORE', key, '@' .. owner)
      if not alive then
        drop(key, waiter)
      else
        most = math.min(most or limit, limit)
        if holders >= most then return true end
        holders = holders + 1
        call('ZADD', key, sub(alive, 2), waiter, limit, '<' .. waiter)
        if waiter ~= caller then tell(key, waiter, '!') end
      end
      waiter = first(key, '1e15', '+inf')
    end
    return false
  end

  -- Has the key go when the last thing in it does. It must be the last step.
  local function expire(key, waiting)
    local at = tonumber(call('ZREVRANGEBYSCORE', key, '(1e15', '1e12', 'WITHSCORES', 'LIMIT', '0', '1')[2])
    if not at then
      call('DEL', key)
    else
      call('PEXPIREAT', key, math.max(at + 1, waiting and now + LIVENESS or 0))
    end
  end

  local function count(key, ticket, followers)
    if followers == '0' then
      call('ZREM', key, '+' .. ticket)
    else
      call('ZADD', key, 1e10 + followers, '+' .. ticket)
    end
  end

  local function holds(key, ticket)
    local score = tonumber(call('ZSCORE', key, ticket))
    return score and score < 1e15, score
  end

  local function claim(verb, key, ticket, ms, followers)
    local offered, place = holds(key, ticket)
    local outcome = 'W'
    -- Even when offered: a process with a backlog may send nothing but such claims.
    call('ZADD', key, -(now + LIVENESS), '@' .. parse(ticket))
    if not place then
      local last = tonumber(call('ZREVRANGE', key, '0', '0', 'WITHSCORES')[2])
      call('ZADD', key, math.max(last, 1e15) + 1, ticket)
      outcome = 'Q'
    end
    local waiting = advance(key, ticket)
    if offered or holds(key, ticket) then
      if offered and call('ZSCORE', key, '!' .. ticket) then return 'B', waiting end
      call('ZADD', key, now + ms, ticket, '-' .. stamp, '#' .. ticket)
      outcome = 'G'
    elseif verb == 't' then
      drop(key, ticket)
      return 'N', waiting
    elseif verb == 'h' then
      -- The holder may be a ghost whose release a failover undid. Its owner knows.
      tell(key, (first(key, '1e12', '(1e15')), '?')
    end
    if place or followers ~= '0' then count(key, ticket, followers) end
    return outcome, waiting
  end

  local function breakHolders(key)
    for _, mark in ipairs(call('ZRANGEBYSCORE', key, '-inf', '-1e15')) do
      local ticket = sub(mark, 2)
      if call('ZSCORE', key, '=' .. ticket) then
        drop(key, ticket)
      else
        -- It stays until its holder has been told, or must have noticed by itself.
        local _, _, lease = parse(ticket)
        local _, expiry = holds(key, ticket)
        call('ZADD', key, '0', '!' .. ticket, math.min(expiry, now + lease), ticket)
        tell(key, ticket, '!')
      end
    end
    return 'D'
  end

  -- Every verb but the claims, on a set.
  local function change(verb, key, ticket, ms, followers)
    if verb == 'b' then return breakHolders(key) end
    if verb == 's' and call('ZSCORE', key, '=' .. ticket) then return 'N' end
    local held = holds(key, ticket)
    local broken = held and (verb == 'r' or verb == 'k') and call('ZSCORE', key, '!' .. ticket)
    if verb == 'r' then
      if not held or broken then return broken and 'B' or 'N' end
      call('ZADD', key, now + ms, ticket)
      count(key, ticket, followers)
    elseif verb == 'k' and held and not broken then
      call('ZADD', key, now + ms, ticket, '0', '=' .. ticket)
      count(key, ticket, '0')
    else
      drop(key, ticket)
    end
    return held and 'D' or 'N'
  end

  return function(verb, claims, key, ticket, ms, followers)
    if claims and call('SET', key, stamp .. ticket, 'NX', 'PX', ms) and followers == '0' then return 'G' end

    local lone = call('MGET', key)[1] -- unlike GET, it is no error on a set
    if lone then
      if sub(lone, 17) ~= ticket then
        if not claims and verb ~= 'b' then return 'N' end
        if verb == 't' and select(2, parse(sub(lone, 17))) == 1 then return 'N' end
      elseif verb == 'x' or verb == 's' then
        call('DEL', key)
        return 'D'
      elseif verb ~= 'k' then
        call('PEXPIRE', key, ms)
        if claims then call('SET', key, stamp .. ticket, 'PX', ms) end
        -- A count of followers is not worth failing for.
        if followers == '0' or not pcall(call, 'EXISTS', key .. '?') then return claims and 'G' or 'D' end
      end
      expand(key, lone)
    elseif not call('ZSCORE', key, 'v1') then
      if call('EXISTS', key) == 0 then return 'N' end
      error('WRONGTYPE the key holds something other than a lock', 0)
    end

    reap(key)
    local outcome, waiting
    if claims then
      outcome, waiting = claim(verb, key, ticket, ms, followers)
    else
      outcome = change(verb, key, ticket, ms, followers)
      waiting = advance(key)
    end
    expire(key, waiting)
    return outcome
  end
end
