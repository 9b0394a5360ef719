// Package wake tells a goroutine that it has something to look at.
package wake

// Signal never blocks. Given a channel with room for one, it leaves a signal
// pending until the receiver takes it, and signals sent meanwhile merge into it.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
