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

local call, sub = redis.call, string.sub

local function parse(ticket)
  local owner, limit, lease = string.match(ticket, '^(%w+):%d+ (%d+) (%d+) ')
  if not owner then error('WRONGTYPE the key holds something other than a lock', 0) end
  return owner, tonumber(limit), lease
end

-- Returns the function that applies an operation to a set. Each command costs more
-- than all the Lua around it, so the usual ones are served with few.
local function sets(stamp)
  local now = tonumber(sub(stamp, 1, -4))
  -- A place in line is the time, which moves faster than operations run.
  local place = tonumber(stamp)

  -- A user with no right to the channel still works: waiters poll.
  local function tell(key, ticket, signal)
    redis.pcall('PUBLISH', string.match(key, '^[^{]*') .. 'wake:' .. parse(ticket), signal .. ticket .. '\n' .. key)
  end

  local function drop(key, ticket)
    call('ZREM', key, ticket, '+' .. ticket, '<' .. ticket, '!' .. ticket, '=' .. ticket, '#' .. ticket)
  end

  local function first(key, min, max)
    local found = call('ZRANGEBYSCORE', key, min, max, 'WITHSCORES', 'LIMIT', '0', '1')
    return found[1], tonumber(found[2])
  end

  local function forgetOwners(key)
    call('ZREMRANGEBYSCORE', key, -now, '-1e12')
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
    call('PEXPIRE', key, math.max(ttl, LIVENESS))
  end

  -- The queue rule: drops who has expired, and offers the lock to waiters while
  -- every limit allows it. Returns the holder who expires first, if any, when that
  -- is, and whether the caller was offered the lock.
  local function advance(key, caller)
    local ticket, score = first(key, '1e12', '+inf')
    while ticket and score < now do
      drop(key, ticket)
      ticket, score = first(key, '1e12', '+inf')
    end
    local holder, expiry, offered
    local holders, most = 0, math.huge
    if ticket and score < 1e15 then
      holder, expiry = ticket, score
      ticket = select(2, parse(holder)) > 1 and first(key, '1e15', '+inf')
      if ticket then
        holders, most = call('ZCOUNT', key, '1e12', '(1e15'), select(2, first(key, '1', '4e9'))
      end
    end
    while ticket do
      local owner, limit = parse(ticket)
      local alive = call('ZSCORE', key, '@' .. owner)
      if not alive or -alive < now then
        drop(key, ticket)
      else
        most = math.min(most, limit)
        if holders >= most then break end
        call('ZADD', key, sub(alive, 2), ticket, limit, '<' .. ticket)
        if ticket == caller then offered = true else tell(key, ticket, '!') end
        holders, holder, expiry = holders + 1, holder or ticket, expiry or -alive
        if holders == most then break end
      end
      ticket = first(key, '1e15', '+inf')
    end
    return holder, expiry, offered
  end

  -- The key lasts at least as long as every holder and waiter in it.
  local function extend(key, ms)
    if call('PTTL', key) < tonumber(ms) then call('PEXPIRE', key, ms) end
  end

  local function count(key, ticket, followers, counted)
    if followers then
      call('ZADD', key, 1e10 + followers, '+' .. ticket)
    elseif counted then
      call('ZREM', key, '+' .. ticket)
    end
  end

  local function claim(verb, key, ticket, ms, followers, score, broken, counted)
    if broken then return 'B' end
    -- Any claim shows that its owner lives: one with a backlog may send no other.
    local owner, alive = '@' .. parse(ticket), -(now + LIVENESS)
    if not score or score > 1e15 then
      if score then
        call('ZADD', key, alive, owner)
      else
        place = place + 1
        -- An owner that is new here may come after many that have gone.
        if call('ZADD', key, alive, owner, place, ticket) == 2 then forgetOwners(key) end
      end
      local holder, expiry, offered = advance(key, ticket)
      if not offered then
        if verb == 't' then
          drop(key, ticket)
          return 'N'
        end
        if expiry < now + LIVENESS then extend(key, LIVENESS) end
        -- The holder may be a ghost whose release a failover undid. Its owner knows.
        if verb == 'h' then tell(key, holder, '?') end
        count(key, ticket, followers, counted)
        return score and 'W' or 'Q'
      end
    end
    call('ZADD', key, alive, owner, now + ms, ticket, '-' .. stamp, '#' .. ticket)
    count(key, ticket, followers, counted)
    extend(key, math.max(ms, LIVENESS))
    return 'G'
  end

  local function breakHolders(key)
    for _, mark in ipairs(call('ZRANGEBYSCORE', key, '-inf', '-1e15')) do
      local ticket = sub(mark, 2)
      if call('ZSCORE', key, '=' .. ticket) then
        drop(key, ticket)
      else
        -- It stays until its holder has been told, or must have noticed by itself.
        local expiry = math.min(call('ZSCORE', key, ticket), now + select(3, parse(ticket)))
        call('ZADD', key, '0', '!' .. ticket, expiry, ticket)
        tell(key, ticket, '!')
      end
    end
  end

  return function(verb, claims, key, ticket, ms, followers, lone)
    if lone then expand(key, lone) end
    local format, score, broken, kept, counted = unpack(call('ZMSCORE', key, 'v1', ticket, '!' .. ticket, '=' .. ticket, '+' .. ticket))
    if not format then
      if call('EXISTS', key) == 0 then return nil end
      error('WRONGTYPE the key holds something other than a lock', 0)
    end
    if verb == 'h' or verb == 'r' or verb == 'k' or verb == 'b' then
      -- As a first write that frees memory, this also lets the rest of the script
      -- write on a server that is full.
      forgetOwners(key)
    end
    score = tonumber(score)
    if claims then return claim(verb, key, ticket, ms, followers, score, broken, counted) end

    local held = score and now <= score and score < 1e15
    if verb == 's' and kept or verb == 'r' and not held then
      return 'N'
    elseif verb == 'r' and broken then
      return 'B'
    elseif verb == 'r' then
      call('ZADD', key, now + ms, ticket)
      count(key, ticket, followers, counted)
      extend(key, ms)
      return 'D'
    elseif verb == 'b' then
      breakHolders(key)
    elseif verb == 'k' and held and not broken then
      call('ZADD', key, now + ms, ticket, '0', '=' .. ticket)
      count(key, ticket, nil, counted)
    else
      drop(key, ticket)
    end
    if not advance(key) then
      call('DEL', key)
    elseif verb == 'x' and held and select(2, parse(ticket)) == 1 then
      call('PEXPIRE', key, LIVENESS) -- only waiters are left, and they may be dead
    elseif held or verb == 'b' then -- the end of the key may have come nearer
      local last = call('ZREVRANGEBYSCORE', key, '(1e15', '1e12', 'WITHSCORES', 'LIMIT', '0', '1')[2]
      call('PEXPIREAT', key, math.max(last + 1, -(select(2, first(key, '(-1e15', '-1e12')) or 0)))
    end
    return (held or verb == 'b') and 'D' or 'N'
  end
end

local function layout(clock)
  local onSet -- made only when needed, which a lone holder never does

  local function apply(verb, claims, key, ticket, ms, followers)
    if (verb == 'f' or verb == 't') and call('SET', key, clock() .. ticket, 'NX', 'PX', ms) and not followers then
      return 'G'
    end
    local lone = call('MGET', key)[1] -- unlike GET, it is no error on a set
    if lone and sub(lone, 17) ~= ticket then
      if not claims and verb ~= 'b' or verb == 't' and select(2, parse(sub(lone, 17))) == 1 then return 'N' end
    elseif lone and (verb == 'x' or verb == 's') then
      call('DEL', key)
      return 'D'
    elseif lone and verb ~= 'k' then
      call('PEXPIRE', key, ms)
      if claims then call('SET', key, clock() .. ticket, 'PX', ms) end
      -- A count of followers is not worth failing for, as expand may.
      if not followers or not pcall(call, 'EXISTS', key .. '?') then return claims and 'G' or 'D' end
    end
    onSet = onSet or sets(clock())
    -- No outcome means no key.
    return onSet(verb, claims, key, ticket, ms, followers, lone) or claims and apply('f', true, key, ticket, ms, followers) or 'N'
  end
  return apply
end
