// Package guard keeps a resource from being closed while a call uses it. All methods may run
// concurrently.
package guard

import (
	"sync/atomic"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Guard counts the references to a resource. The zero value is open.
//
// Invariant: after Close, Wait does not return between a successful Acquire and its Release.
type Guard struct {
	references atomic.Int32
	closed     atomic.Bool
}

// Acquire takes a reference, and reports false if the guard is closed.
func (g *Guard) Acquire() bool {
	g.references.Add(1)
	if g.closed.Load() {
		g.Release()
		return false
	}
	return true
}

// Release drops the reference of a successful Acquire.
func (g *Guard) Release() { g.references.Add(-1) }

// Close makes every later Acquire fail, and reports whether this is its first call.
func (g *Guard) Close() (first bool) { return !g.closed.Swap(true) }

// Closed reports whether Close has been called.
func (g *Guard) Closed() bool { return g.closed.Load() }

// Wait returns once a closed guard has no references left.
func (g *Guard) Wait() {
	var w backoff.Waiter
	for g.references.Load() != 0 {
		if w.Pause() {
			w.Sleep()
		}
	}
}
