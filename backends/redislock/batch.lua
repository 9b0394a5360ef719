-- Runs a batch of operations. The layout's file comes before this one, and defines
-- layout(clock), which returns the function that applies one of them.
--
-- KEYS[i]  the lock of operation i
-- ARGV[1]  16 digits of server time, in microseconds, after which a claim or a
--          break is too late; then a verb for each operation, with "+" before it
--          if its ticket has followers
-- then, for each operation: its followers after a "+", its ticket, and its
--          milliseconds unless it is a plain release
--
-- Returns an outcome for each operation, then the server time if it was needed,
-- and then a line for each operation that failed. op.go lists verbs and outcomes.
--
-- There is no "#!lua" line: a script that has one cannot run at maxmemory.

local sub, stamp, late = string.sub, nil, nil
local verbs = ARGV[1]

-- The time stays text, since Lua prints a number of this size with an exponent.
local function clock()
  if not stamp then
    local time = redis.call('TIME')
    stamp = time[1] .. sub('00000', #time[2]) .. time[2]
    late = stamp > sub(verbs, 1, 16)
  end
  return stamp
end

local apply = layout(clock)
local outcomes, failures, v, a = {}, '', 17, 2
for i = 1, #KEYS do
  local verb, followers, ms = sub(verbs, v, v), nil, nil
  if verb == '+' then
    followers, v, a = ARGV[a], v + 1, a + 1
    verb = sub(verbs, v, v)
  end
  local ticket = ARGV[a]
  v, a = v + 1, a + 1
  if verb ~= 'x' then ms, a = ARGV[a], a + 1 end

  local claims = verb == 'f' or verb == 'c' or verb == 't' or verb == 'h'
  local ok, outcome = true, 'L'
  -- The sender of a late one has given up and cleaned up, so a ticket now would be
  -- an orphan, and a break might hit the next holder.
  if not ((claims or verb == 'b') and clock() and late) then
    ok, outcome = pcall(apply, verb, claims, KEYS[i], ticket, ms, followers)
  end
  if not ok then
    failures = failures .. '\n' .. string.gsub(type(outcome) == 'table' and outcome.err or outcome, '\n', ' ')
    outcome = 'E'
  end
  outcomes[i] = outcome
end
return table.concat(outcomes) .. (stamp or '') .. failures
