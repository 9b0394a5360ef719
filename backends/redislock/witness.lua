-- Replaces the witness at KEYS[1] with ARGV[2], unless it has changed from ARGV[1],
-- which is empty for none. Returns whether it did.

if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('DEL', KEYS[1]) -- as the first write, it lets SET through on a full server
redis.call('SET', KEYS[1], ARGV[2])
return 1
