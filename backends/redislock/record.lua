-- The records of Once. A record is a key of its own, beside its lock's, so that
-- neither a call without Once nor an older release ever meets it. It holds 16 digits
-- of the time of the success, and then the window in milliseconds.

local function onRecord(verb, key, ms, clock, mode)
  local call = redis.call
  if verb == FORGET then
    call('DEL', key)
    return DONE
  end
  local noExpiry = mode == NO_EXPIRY or mode == NO_EXPIRY_NO_EXPANDING
  if verb == REMEMBER then
    local reply
    if noExpiry then
      reply = redis.pcall('SET', key, clock() .. ms, 'NX')
    else
      reply = redis.pcall('SET', key, clock() .. ms, 'NX', 'PX', ms)
    end
    if reply and reply.ok then return DONE end
  end

  local stored, left = call('GET', key), 0
  if stored then
    local began, window = string.match(stored, '^(' .. string.rep('%d', 16) .. ')(%d+)$')
    if not began then error('WRONGTYPE the key holds something other than a record of Once', 0) end
    left = math.ceil(window - (clock() - began) / 1000)
  end

  if verb == LOOK then
    return left > 0 and RECORDED or NONE
  elseif verb == REMEMBER then
    -- It is written even if it lasts long enough already, so that WAIT covers it.
    ms = math.max(ms, left)
    call('PEXPIRE', key, ms) -- as the first write, it lets the next through on a full server
    call('SET', key, clock() .. ms, 'PX', ms)
  elseif left <= 0 then -- it is being swept
    call('DEL', key)
    return DONE
  elseif not noExpiry then -- it is being swept after a change of policy
    call('PEXPIRE', key, left)
  end
  if noExpiry then call('PERSIST', key) end
  return verb == REMEMBER and DONE or NONE
end

