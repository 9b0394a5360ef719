-- The start of every layout's script. batch.lua describes the call and its header.

local KEYS, ARGV, pcall = KEYS, ARGV, pcall -- a global is looked up at each use
local sub, byte, header = string.sub, string.byte, ARGV[1]
local stamp, isLate

-- The time stays text, since Lua prints a number of this size with an exponent.
local function clock()
  if not stamp then
    local time = redis.call('TIME')
    stamp = time[1] .. sub('00000', #time[2]) .. time[2]
    isLate = stamp > sub(header, 1, 16)
  end
  return stamp
end

local function compare(key, text)
  return redis.pcall('GET', key) == text and DONE or NONE
end
