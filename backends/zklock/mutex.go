package zklock

import "sync"

// mutex is a sync.Mutex that can put off calls until it is unlocked. A Listener may
// call the Backend, so it must never be called with the mutex held.
type mutex struct {
	mu         sync.Mutex
	outbox     []func()
	delivering bool
}

func (m *mutex) Lock() { m.mu.Lock() }

// later has f run outside the mutex, after all that was put off before it. So a
// ticket's Listener hears Granted before Lost.
func (m *mutex) later(f func()) { m.outbox = append(m.outbox, f) }

// Unlock also empties the outbox, unless another goroutine is already doing so.
func (m *mutex) Unlock() {
	if !m.delivering {
		m.delivering = true
		for len(m.outbox) > 0 {
			due := m.outbox
			m.outbox = nil
			m.mu.Unlock()
			for _, f := range due {
				f()
			}
			m.mu.Lock()
		}
		m.delivering = false
	}
	m.mu.Unlock()
}
