package communicator

import (
	"github.com/gompirun/gompi/internal/fault"
)

// A process ends a rank by exiting. These two calls stand in for that where ranks are goroutines. Each may be made on any
// communicator of the rank, and concerns all of them.

// EndJob breaks the rank's communicators, also those that it makes later, and keeps it from shrinking them.
func (c *Comm) EndJob(cause *fault.Fault) {
	c.siblings.ended.CompareAndSwap(nil, cause)
	for _, each := range append(c.siblings.list(), c.siblings.world) {
		_ = each.Fail(cause) // its calls return the error
	}
}

// Kill leaves the job as a rank does whose process dies, so that the others find it lost. Its own calls fail with
// ErrClosed.
func (c *Comm) Kill() {
	s := c.siblings
	s.world.closeOnce.Do(func() {
		s.killed.Store(true)
		c.env.Job.Silence()
		_ = s.world.close() // nobody hears from a dead rank
	})
}

// Killed reports whether Kill has been called on the rank.
func (c *Comm) Killed() bool { return c.siblings.killed.Load() }
