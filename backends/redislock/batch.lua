-- Runs a batch of operations. prelude.lua, the layout and record.lua come before this file.
-- The layout defines layout(clock, mode), which returns the function that applies one
-- operation to a lock, and perhaps one to call after the last.
-- Names in capitals are constants that script.go fills in.
--
-- KEYS     for each operation, its record after a "&", and then its own key;
--          further keys are only declared
-- ARGV[1]  16 digits of server time, in microseconds, after which a claim or a
--          break is too late; then a letter for the mode, which script.go lists;
--          then a verb for each operation, with "+" before it if its ticket has
--          followers, and then "&" if it looks for a record or writes one
-- then, for each operation: its followers after a "+", its ticket, its
--          milliseconds unless it is a plain release, and the window of the record
--          that it writes, or its caller's description if its verb is DESCRIBE
--
-- A last verb may compare the last key with the last argument.
--
-- Returns an outcome for each operation, then the server time if it was needed,
-- and then a line for each operation that failed.
--
-- There is no "#!lua" line: a script that has one cannot run at maxmemory.

local mode = byte(header, 17)
local apply, finish = layout(clock, mode)
local outcomes, failures = {}, ''
local nextVerb, nextArgument, nextKey, i = 18, 2, 1, 0
while nextVerb <= #header do
  i = i + 1
  local verb, followers, ms = byte(header, nextVerb), nil, nil
  if verb == COMPARE then
    outcomes[i] = compare(KEYS[nextKey], ARGV[nextArgument])
    break
  elseif verb == HAS_FOLLOWERS then
    followers = ARGV[nextArgument]
    nextVerb, nextArgument = nextVerb + 1, nextArgument + 1
    verb = byte(header, nextVerb)
  end
  local record
  if verb == HAS_RECORD then
    record = KEYS[nextKey]
    nextVerb, nextKey = nextVerb + 1, nextKey + 1
    verb = byte(header, nextVerb)
  end
  local key, ticket = KEYS[nextKey], ARGV[nextArgument]
  nextVerb, nextArgument, nextKey = nextVerb + 1, nextArgument + 1, nextKey + 1
  local description
  if verb ~= RELEASE then
    ms = ARGV[nextArgument]
    nextArgument = nextArgument + 1
    if verb == DESCRIBE then
      verb, description = RENEW, ARGV[nextArgument]
      nextArgument = nextArgument + 1
    end
  end

  local claims = verb == FIRST or verb == CLAIM or verb == TRY or verb == HEARTBEAT
  -- The sender of a late claim has given up and cleaned up, so a ticket now would be
  -- an orphan. A late break might hit the next holder.
  local canBeLate = claims or verb == BREAK or verb == FORGET
  if canBeLate and not stamp then clock() end
  if canBeLate and isLate then
    outcomes[i] = LATE
  else
    local ok, outcome = true, nil
    if record and claims then
      ok, outcome = pcall(onRecord, LOOK, record, nil, clock, mode)
    elseif record then
      ok, outcome = pcall(onRecord, REMEMBER, record, ARGV[nextArgument], clock, mode)
      nextArgument = nextArgument + 1
    end
    if not claims and (verb == LOOK or verb == REMEMBER or verb == FORGET or verb == SWEEP_RECORD) then
      ok, outcome = pcall(onRecord, verb, key, ms, clock, mode)
    elseif ok and outcome ~= RECORDED then
      ok, outcome = pcall(apply, verb, claims, key, ticket, ms, followers, description)
    end
    if not ok then
      failures = failures .. '\n' .. string.gsub(type(outcome) == 'table' and outcome.err or outcome, '\n', ' ')
      outcome = FAILED
    end
    outcomes[i] = outcome
  end
end
if finish then finish() end
return table.concat(outcomes) .. (stamp or '') .. failures
