-- The layout of Redisson's RLock: a hash at the lock's bare name, with a field
-- that names the holder and counts its holds. It has no queue. Waiters listen on
-- the lock's channel, and race when "0" is published there.
--
-- Redisson's read-write lock takes a hash with no "mode" field for a free one, so
-- our holder adds that field. Its other locks never read it.

local function layout()
  local channels = 'redisson_lock__channel:'
  local call, try = redis.call, redis.pcall

  -- What Redisson puts after a prefix to name a lock's channels and other keys.
  local function tagged(key)
    return string.find(key, '{', 1, true) and key or '{' .. key .. '}'
  end

  -- Redisson uses sharded channels where a Cluster has them, so both kinds count.
  -- A server that lacks a command, or a user who may not use it, is no error.
  local function has_listeners(channel)
    return (try('PUBSUB', 'NUMSUB', channel)[2] or 0) + (try('PUBSUB', 'SHARDNUMSUB', channel)[2] or 0) > 0
  end

  local function publish(channel, message)
    try('PUBLISH', channel, message)
    try('SPUBLISH', channel, message)
  end

  -- A Java waiter that hears nothing sleeps out the time to live that it last saw.
  local function wake(key)
    local tag = tagged(key)
    publish(channels .. tag, '0')
    publish('redisson_rwlock:' .. tag, '1') -- every reader and writer
    local fair_waiter = try('LINDEX', 'redisson_lock_queue:' .. tag, 0)
    if type(fair_waiter) == 'string' then publish(channels .. tag .. ':' .. fair_waiter, '0') end
  end

  return function(verb, claims, key, ticket, ms)
    local held = call('HEXISTS', key, ticket) == 1
    if claims then
      -- A process that has just ended its turn would always win the race that it
      -- began, so a first claim stands back for those who were listening.
      if not held and (call('EXISTS', key) == 1 or verb == 'f' and has_listeners(channels .. tagged(key))) then
        return verb == 't' and 'N' or 'W'
      end
      call('HSET', key, ticket, '1', 'mode', 'write')
      call('PEXPIRE', key, ms)
      return 'G'
    elseif not held then
      return 'N'
    elseif verb == 'r' then
      call('PEXPIRE', key, ms)
    elseif verb == 'k' then
      call('PEXPIRE', key, ms)
      wake(key) -- to see the shorter time
    else
      call('DEL', key)
      wake(key)
    end
    return 'D'
  end
end
