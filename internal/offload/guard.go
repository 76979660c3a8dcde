package offload

import (
	"sync/atomic"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// guard keeps a resource from being closed under a call that uses it.
//
// Invariant: between a successful enter and its leave, shut does not return.
type guard struct {
	users  atomic.Int32
	closed atomic.Bool
}

func (g *guard) enter() error {
	g.users.Add(1)
	if g.closed.Load() {
		g.leave()
		return ErrClosed
	}
	return nil
}

func (g *guard) leave() { g.users.Add(-1) }

// shut turns new users away and waits for the present ones. Only its first call
// returns true.
func (g *guard) shut() bool {
	first := !g.closed.Swap(true)
	var w backoff.Waiter
	for g.users.Load() != 0 {
		if w.Pause() {
			w.Sleep()
		}
	}
	return first
}
