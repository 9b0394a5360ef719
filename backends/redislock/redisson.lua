-- The layout of Redisson's RLock: a hash at the lock's bare name, whose one field
-- is the holder and whose value is a count of holds. It has no queue. Waiters
-- listen on the lock's channel, and race when "0" is published there.

local function layout(_, channels)
  local call = redis.call

  local function channel(key)
    if string.find(key, '{', 1, true) then return channels .. key end
    return channels .. '{' .. key .. '}'
  end

  -- Redisson listens on a sharded channel where a Cluster has them. A server
  -- that lacks either command, or a user who may not use it, is no error.
  local function listeners(key)
    for _, command in ipairs({ 'NUMSUB', 'SHARDNUMSUB' }) do
      if (redis.pcall('PUBSUB', command, channel(key))[2] or 0) > 0 then return true end
    end
  end

  return function(verb, claims, key, ticket, ms)
    local held = call('HEXISTS', key, ticket) == 1
    if claims then
      -- A process that has just ended its turn would always win the race that it
      -- began, so a first claim stands back for those who were listening.
      if not held and (call('EXISTS', key) == 1 or verb == 'f' and listeners(key)) then
        return verb == 't' and 'N' or 'W'
      end
      call('HSET', key, ticket, '1')
      call('PEXPIRE', key, ms)
      return 'G'
    elseif not held then
      return 'N'
    elseif verb == 'r' or verb == 'k' then
      call('PEXPIRE', key, ms)
    else
      call('DEL', key)
      redis.pcall('PUBLISH', channel(key), '0')
      redis.pcall('SPUBLISH', channel(key), '0')
    end
    return 'D'
  end
end
