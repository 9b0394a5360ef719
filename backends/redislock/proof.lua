-- Tries each of ARGV, a command with "key" for the scratch key KEYS[1]. Returns the
-- names of those that fail, and leaves nothing.

local key, missing = KEYS[1], {}

-- Nothing is written unless it can be deleted. As the first write, this also lets the
-- rest through on a full server.
local deleted = redis.pcall('DEL', key)
if type(deleted) == 'table' then return {'DEL'} end

for _, line in ipairs(ARGV) do
  local command = {}
  for word in string.gmatch(line, '%S+') do
    command[#command + 1] = word == 'key' and key or word
  end
  local reply = redis.pcall(unpack(command))
  if type(reply) == 'table' and reply.err then missing[#missing + 1] = command[1] end
  redis.call('DEL', key)
end
return missing
