-- distlock's own layout: one key for each lock. docs/redis.md describes it, and
-- every later release has to read it.
--
-- A ticket is the text "<owner>:<n> <limit> <lease ms> <pid> <host>". A lone
-- holder is a string: 16 digits of token, then its ticket. Anything more is a
-- sorted set, whose ranges of scores are separate indexes, so that no operation
-- reads the whole queue. From the highest scores down:
--
--   member     score                 meaning
--   <ticket>   above PLACES          a waiter's place in line
--   <ticket>   EXPIRIES to PLACES    when a holder expires, in ms
--   +<ticket>  above FOLLOWERS       how many callers wait behind it in its process
--   <<ticket>  1 to MAX_LIMIT        a holder's limit
--   !<ticket>  0                     the holder is broken
--   =<ticket>  0                     the holder has finished, and is being kept
--   v1         0                     the format; it also keeps the set from emptying
--   ~<ticket>  -EXPIRIES to -1       a score of its own, shared only with the member
--                                    "~<ticket>\n<text>", which describes its caller
--   @<owner>   -PLACES to -EXPIRIES  minus when the owner's waiters expire, in ms
--   #<ticket>  below -PLACES         minus a holder's token
--
-- A waiter whose time has come is offered the lock: it moves among the holders,
-- with no token and only its owner's short expiry, and is woken to claim it.
--
-- A server that evicts keys with an expiry must not be shown one. There, every
-- lock is a set with no expiry, whose scores alone say when its tickets end.
--
-- Every operation on a ticket is idempotent, since a reply can be lost. A script
-- does not roll back, so no command may undo a grant before the next one mends it.

local call, sub = redis.call, string.sub

-- Returns the function that applies an operation to a set, or to a key that is to
-- become one, and the function that ends the batch. Each command costs more than all
-- the Lua around it, so the usual operations are served with few, and bounds are text
-- that needs no formatting.
local function sets(stamp, noExpiry)
  local PLACES, EXPIRIES, FOLLOWERS, MAX_LIMIT = '1e15', '1e12', 1e10, '4e9'
  local FIRST_PLACE = 1e15
  local now = tonumber(sub(stamp, 1, -4))
  -- A place in line is the time, which moves faster than operations run.
  local place = tonumber(stamp)

  local function foreign()
    error('WRONGTYPE the key holds something other than a lock', 0)
  end

  local function parse(ticket)
    local owner, limit, lease = string.match(ticket, '^(%w+):%d+ (%d+) (%d+) ')
    if not owner then foreign() end
    return owner, tonumber(limit), lease
  end

  local function isExclusive(ticket)
    local _, limit = parse(ticket)
    return limit == 1
  end

  -- A user with no right to the channel still works: waiters poll.
  local function tell(key, ticket, signal)
    redis.pcall('PUBLISH', string.match(key, '^[^{]*') .. 'wake:' .. parse(ticket), signal .. ticket .. '\n' .. key)
  end

  -- Offers are announced when the batch ends, unless it has claimed them by then.
  local offers, unclaimed = {}, {}

  local function announceOffers()
    for _, ticket in ipairs(offers) do
      if unclaimed[ticket] then tell(unclaimed[ticket], ticket, '!') end
    end
  end

  local function drop(key, ticket)
    unclaimed[ticket] = nil
    call('ZREM', key, ticket, '+' .. ticket, '<' .. ticket, '!' .. ticket, '=' .. ticket, '#' .. ticket)
  end

  local function first(key, min, max)
    local found = call('ZRANGEBYSCORE', key, min, max, 'WITHSCORES', 'LIMIT', '0', '1')
    return found[1], tonumber(found[2])
  end

  local function forgetCaller(key, slot)
    if slot then call('ZREMRANGEBYSCORE', key, slot, slot) end
  end

  local function storeCaller(key, ticket, text, slot)
    forgetCaller(key, slot)
    local _, lowest = first(key, '(-' .. EXPIRIES, '-1')
    slot = (lowest or 0) - 1
    call('ZADD', key, slot, '~' .. ticket, slot, '~' .. ticket .. '\n' .. text)
  end

  local function forgetDeadOwners(key)
    call('ZREMRANGEBYSCORE', key, -now, '-' .. EXPIRIES)
  end

  -- The key lasts at least as long as every holder and waiter in it.
  local function extend(key, ms)
    if noExpiry then
      call('PERSIST', key)
    elseif call('PTTL', key) < tonumber(ms) then
      call('PEXPIRE', key, ms)
    end
  end

  local function create(key, ticket, token, ms)
    local _, limit = parse(ticket)
    call('ZADD', key, '0', 'v1', now + ms, ticket, limit, '<' .. ticket, '-' .. token, '#' .. ticket)
  end

  -- Turns a lone holder into a set. That takes a DEL, so the holder is put back if
  -- the set cannot be made.
  local function expand(key, lone)
    local ticket = sub(lone, 17)
    local _, _, lease = parse(ticket)
    local ms = call('PTTL', key)
    ms = math.max(ms < 0 and lease or ms, 1)
    call('PEXPIRE', key, ms) -- as the first write, it lets the rest write on a full server
    call('SET', key, lone, 'PX', ms) -- if putting it back would fail, fail now
    call('DEL', key)
    local created, failure = pcall(create, key, ticket, sub(lone, 1, 16), ms)
    if not created then
      call('SET', key, lone, 'PX', ms)
      error(failure, 0)
    end
    if not noExpiry then call('PEXPIRE', key, math.max(ms, LIVENESS)) end
  end

  -- The queue rule: drops who has expired, and offers the lock to waiters while
  -- every limit allows it. Returns the holder who expires first, if any, and when.
  local function advance(key)
    local ticket, score = first(key, EXPIRIES, '+inf')
    while ticket and score < now do
      forgetCaller(key, call('ZSCORE', key, '~' .. ticket))
      drop(key, ticket)
      ticket, score = first(key, EXPIRIES, '+inf')
    end
    local holder, expiry
    local holders, most = 0, math.huge
    if ticket and score < FIRST_PLACE then
      holder, expiry = ticket, score
      if isExclusive(holder) then return holder, expiry end
      ticket = first(key, PLACES, '+inf')
      if ticket then
        holders = call('ZCOUNT', key, EXPIRIES, '(' .. PLACES)
        most = select(2, first(key, '1', MAX_LIMIT))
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
        offers[#offers + 1], unclaimed[ticket] = ticket, key
        holders, holder, expiry = holders + 1, holder or ticket, expiry or -alive
        if holders == most then break end
      end
      ticket = first(key, PLACES, '+inf')
    end
    return holder, expiry
  end

  local function countFollowers(key, ticket, followers, counted)
    if followers then
      call('ZADD', key, FOLLOWERS + followers, '+' .. ticket)
    elseif counted then
      call('ZREM', key, '+' .. ticket)
    end
  end

  local function claim(verb, key, ticket, ms, followers, score, counted)
    -- Any claim shows that its owner lives: one with a backlog may send no other.
    local owner, alive = '@' .. parse(ticket), -(now + LIVENESS)
    if not score or score > FIRST_PLACE then
      if score then
        call('ZADD', key, alive, owner)
      else
        place = place + 1
        local added = call('ZADD', key, alive, owner, place, ticket)
        -- An owner that is new here may come after many that have gone.
        if added == 2 then forgetDeadOwners(key) end
      end
      local holder, expiry = advance(key)
      if not unclaimed[ticket] then
        if verb == TRY then
          drop(key, ticket)
          return NONE
        end
        if expiry < now + LIVENESS then extend(key, LIVENESS) end
        -- The holder may be a ghost whose release a failover undid. Its owner knows.
        if verb == HEARTBEAT then tell(key, holder, '?') end
        countFollowers(key, ticket, followers, counted)
        return score and WAITING or QUEUED
      end
    end
    call('ZADD', key, alive, owner, now + ms, ticket, '-' .. stamp, '#' .. ticket)
    countFollowers(key, ticket, followers, counted)
    extend(key, math.max(ms, LIVENESS))
    unclaimed[ticket] = nil
    return GRANTED
  end

  local function breakHolders(key)
    for _, mark in ipairs(call('ZRANGEBYSCORE', key, '-inf', '-' .. PLACES)) do
      local ticket = sub(mark, 2)
      if call('ZSCORE', key, '=' .. ticket) then
        drop(key, ticket)
      else
        -- It stays until its holder has been told, or must have noticed by itself.
        local _, _, lease = parse(ticket)
        local expiry = math.min(call('ZSCORE', key, ticket), now + lease)
        call('ZADD', key, '0', '!' .. ticket, expiry, ticket)
        tell(key, ticket, '!')
      end
    end
  end

  -- Brings the end of the key forward to that of its last holder or waiter.
  local function trim(key)
    local lastHolder = call('ZREVRANGEBYSCORE', key, '(' .. PLACES, EXPIRIES, 'WITHSCORES', 'LIMIT', '0', '1')[2]
    local _, lastOwner = first(key, '(-' .. PLACES, '-' .. EXPIRIES)
    call('PEXPIREAT', key, math.max(lastHolder + 1, -(lastOwner or 0)))
  end

  -- Applies an operation that may let the next waiter in.
  local function leave(verb, key, ticket, ms, held, broken, counted)
    if verb == BREAK then
      breakHolders(key)
    elseif verb == KEEP and held and not broken then
      call('ZADD', key, now + ms, ticket, '0', '=' .. ticket)
      countFollowers(key, ticket, nil, counted)
    elseif verb ~= SWEEP then
      drop(key, ticket)
    end
    local changedHolders = held or verb == BREAK
    local holder = advance(key)
    if not holder then
      call('DEL', key)
      if verb == SWEEP then return DONE end
    elseif noExpiry then
      call('PERSIST', key)
    elseif verb == RELEASE and held and isExclusive(ticket) then
      call('PEXPIRE', key, LIVENESS) -- only waiters are left, and they may be dead
    elseif changedHolders or verb == SWEEP then
      trim(key)
    end
    return changedHolders and DONE or NONE
  end

  -- Returns nothing if there is no key.
  local function apply(verb, claims, key, ticket, ms, followers, description)
    local format, score, broken, kept, counted, callerSlot =
      unpack(call('ZMSCORE', key, 'v1', ticket, '!' .. ticket, '=' .. ticket, '+' .. ticket, '~' .. ticket))
    if not format then
      if call('EXISTS', key) == 1 then foreign() end
      return nil
    end
    if verb == HEARTBEAT or verb == RENEW or verb == KEEP or verb == BREAK or verb == SWEEP then
      -- As a first write that frees memory, this also lets the rest of the script
      -- write on a server that is full.
      forgetDeadOwners(key)
    end
    score = tonumber(score)
    if claims then
      if broken then return BROKEN end
      return claim(verb, key, ticket, ms, followers, score, counted)
    end

    local held = score and now <= score and score < FIRST_PLACE
    if verb == RENEW then
      if not held then return NONE end
      if broken then return BROKEN end
      call('ZADD', key, now + ms, ticket)
      countFollowers(key, ticket, followers, counted)
      extend(key, ms)
      if description then storeCaller(key, ticket, description, callerSlot) end
      return DONE
    end
    if verb == STRAY and kept then return NONE end
    forgetCaller(key, callerSlot)
    return leave(verb, key, ticket, ms, held, broken, counted)
  end

  local function operate(verb, claims, key, ticket, ms, followers, description, lone)
    if lone then expand(key, lone) end
    local outcome = apply(verb, claims, key, ticket, ms, followers, description)
    if outcome then return outcome end
    if not claims then return NONE end
    create(key, ticket, stamp, ms)
    countFollowers(key, ticket, followers)
    if not noExpiry then call('PEXPIRE', key, math.max(ms, LIVENESS)) end
    return GRANTED
  end

  return operate, announceOffers
end

local function layout(clock, mode)
  local noExpiry = mode == NO_EXPIRY or mode == NO_EXPIRY_NO_EXPANDING
  local mayExpand = mode == PLAIN or mode == NO_EXPIRY
  local onSet, announceOffers -- made only when needed, which a lone holder never does

  local function finish()
    if announceOffers then announceOffers() end
  end

  local function apply(verb, claims, key, ticket, ms, followers, description)
    local wantsSet = followers or description or noExpiry
    if (verb == FIRST or verb == TRY) and not wantsSet and takeFree(key, ticket, ms) then return GRANTED end

    local freed, lone = readLone(key, (verb == RELEASE or verb == STRAY) and ticket)
    if freed then return DONE end
    if lone and sub(lone, 17) ~= ticket then
      if not claims and verb ~= BREAK then return NONE end
      if verb == TRY and string.find(lone, '^%w+:%d+ 1 ') then return NONE end -- its limit is 1
    elseif lone and verb ~= KEEP then
      call('PEXPIRE', key, ms)
      if claims then call('SET', key, clock() .. ticket, 'PX', ms) end
      if not (wantsSet and mayExpand) then return claims and GRANTED or DONE end
    end
    if lone and not mayExpand then return MUST_EXPAND end

    if not onSet then onSet, announceOffers = sets(clock(), noExpiry) end
    return onSet(verb, claims, key, ticket, ms, followers, description, lone)
  end

  return apply, finish
end
