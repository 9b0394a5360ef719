-- Runs a batch of operations. The layout's file comes before this one, and
-- defines layout(stamp, channels), which returns the function that applies one of them.
--
-- KEYS[i]  the lock of operation i
-- ARGV[1]  the server time, in microseconds, after which a claim or a break is too late
-- ARGV[2]  the prefix of the wake-up channels
-- ARGV[3]  one verb for each operation
-- then, for each operation: its ticket, its milliseconds, its followers
--
-- Returns the server time, one outcome for each operation, and then the text of
-- each operation that failed. Verbs and outcomes are listed in op.go.
--
-- There is no "#!lua" line: a script that has one cannot run at maxmemory.

local time = redis.call('TIME')
-- Built as text, since Lua prints a number of this size with an exponent.
local stamp = time[1] .. string.sub('00000' .. time[2], -6)
local late = tonumber(stamp) > tonumber(ARGV[1])
local apply = layout(stamp, ARGV[2])

local reply, outcomes = { stamp, '' }, {}
local verbs, sub = ARGV[3], string.sub
for i = 1, #KEYS do
  local verb = sub(verbs, i, i)
  local claims = verb == 'f' or verb == 'c' or verb == 't' or verb == 'h'
  if late and (claims or verb == 'b') then
    -- Its sender has given up and cleaned up, so a ticket now would be an
    -- orphan, and a break might hit the next holder.
    outcomes[i] = 'L'
  else
    local ok, outcome = pcall(apply, verb, claims, KEYS[i], ARGV[3 * i + 1], ARGV[3 * i + 2], ARGV[3 * i + 3])
    if not ok then
      reply[#reply + 1] = type(outcome) == 'table' and outcome.err or tostring(outcome)
      outcome = 'E'
    end
    outcomes[i] = outcome
  end
end
reply[2] = table.concat(outcomes)
return reply
