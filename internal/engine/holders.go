package engine

// Recheck renews every granted ticket now, and polls for the waiting ones. It
// makes up for whatever happened while wake-ups could not arrive.
func (e *Engine) Recheck() {
	e.pollWaiters()
	for _, t := range e.holders() {
		t.request(Renew)
	}
}

// Held returns the lock of each granted ticket.
func (e *Engine) Held() (locks []string) {
	for _, t := range e.holders() {
		locks = append(locks, t.op.Lock)
	}
	return locks
}

func (e *Engine) holders() []*ticket {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.ticketsIn(holding)
}

// Lose tells the holders of the affected locks that they have lost them, without
// asking the store. When it returns, their contexts have ended. A claim that is in
// flight may have been granted before the loss, so such a grant is asked for again.
//
// A nil affected means every lock. Lose calls the Locker, as Op.Answer does.
func (e *Engine) Lose(cause error, affected func(lock string) bool) {
	e.mu.Lock()
	tickets := append(e.ticketsIn(holding), e.ticketsIn(waiting)...)
	e.mu.Unlock()
	for _, t := range tickets {
		if affected == nil || affected(t.op.Lock) {
			t.lose(cause)
		}
	}
}

func (t *ticket) lose(cause error) {
	var then effects
	t.engine.mu.Lock()
	switch t.state {
	case waiting:
		t.outdated = true
	case holding:
		then.tell(lost, cause)
	case leaving:
	}
	t.engine.mu.Unlock()
	t.carryOut(&then)
}
