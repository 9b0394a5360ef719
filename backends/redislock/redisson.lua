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
  local function hasListeners(channel)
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
    local fairWaiter = try('LINDEX', 'redisson_lock_queue:' .. tag, 0)
    if type(fairWaiter) == 'string' then publish(channels .. tag .. ':' .. fairWaiter, '0') end
  end

  return function(verb, claims, key, ticket, ms)
    local held = call('HEXISTS', key, ticket) == 1
    if claims then
      -- A process that has just ended its turn would always win the race that it
      -- began, so a first claim stands back for those who were listening.
      if not held and (call('EXISTS', key) == 1 or verb == FIRST and hasListeners(channels .. tagged(key))) then
        return verb == TRY and NONE or WAITING
      end
      call('HSET', key, ticket, '1', 'mode', 'write')
      call('PEXPIRE', key, ms)
      return GRANTED
    elseif not held then
      return NONE
    elseif verb == RENEW then
      call('PEXPIRE', key, ms)
    elseif verb == KEEP then
      call('PEXPIRE', key, ms)
      wake(key) -- to see the shorter time
    else
      call('DEL', key)
      wake(key)
    end
    return DONE
  end
end
