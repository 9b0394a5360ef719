package redislock

// A waiter enters only on the answer to its own claim, and never on a wake-up, though that
// would save a round trip. Redis could not tell a waiter that had entered from one that had
// died. Were the offer a whole lease, a dead waiter would block others for that long. Were
// it as short as now, a pause of 1.5 s would give two holders, whatever the ttl.
//
// Between two waiters of one process the trip is saved all the same, by sending the claim
// in the call of the script that makes the offer.

// handsOver is engine.Config's HandsOver. With replicas a claim goes on another connection
// than a release, and with shards in a call of its own.
func (b *Backend) handsOver(string) bool {
	m, isOnly := b.topology.(*master)
	if b.redisson || !isOnly || m.sharded.Load() {
		return false
	}
	v := m.watcher.view.Load()
	return v != nil && v.acks == 0
}
