// Package communicator is what a comm.Comm is inside: a group of ranks, and the choice of
// how each collective runs on it.
//
// One collective at a time runs on a Comm. Its other methods may run concurrently.
package communicator

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/call"
	"github.com/gompirun/gompi/internal/executor"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/inhost"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/schedule"
)

// What a Comm is doing.
const (
	idle int32 = iota
	busy
	closed
)

// Comm is one rank's end of a communicator.
type Comm struct {
	group   *job.Group
	state   atomic.Int32
	closing atomic.Bool

	// These belong to whoever made the state busy.
	policy    *offload.Policy
	reducer   *inhost.Reducer // nil without a board
	executor  *executor.Executor
	schedules map[scheduleKey]*schedule.Schedule
	route     call.Route
}

// Init joins the job, and returns the communicator of all its ranks.
func Init(ctx context.Context, cfg job.Config) (*Comm, error) {
	j, err := job.Join(ctx, cfg)
	if err != nil {
		return nil, err
	}
	c := &Comm{
		group: j.World, policy: offload.NewPolicy(j.Offload, j.Logger),
		executor: executor.New(j.World), schedules: map[scheduleKey]*schedule.Schedule{},
	}
	offload.SetProcessPolicy(c.policy)
	if j.World.Board != nil {
		c.reducer = inhost.New(j.World)
	}
	return c, nil
}

// Group returns the communicator's ranks.
func (c *Comm) Group() *job.Group { return c.group }

// SetPolicy changes how later collectives choose their operator. None may be running.
func (c *Comm) SetPolicy(p *offload.Policy) { c.policy = p }

// Route returns how the latest collective ran. None may be running.
func (c *Comm) Route() call.Route { return c.route }

// Alloc returns zeroed host memory that neighbours can read in place.
func (c *Comm) Alloc(size int) (offload.View, error) {
	if c.closing.Load() {
		return offload.View{}, fault.ErrClosed
	}
	return c.group.Job.Alloc(size)
}

var errBusy = errors.New("another collective is running on this communicator")

func (c *Comm) enter() error {
	switch {
	case c.state.CompareAndSwap(idle, busy):
		return nil
	case c.closing.Load():
		return fault.ErrClosed
	}
	return errBusy
}

// Close leaves the job, first failing a collective that another goroutine is running.
// Later calls do nothing.
func (c *Comm) Close() error {
	if c.closing.Swap(true) {
		return nil
	}
	for !c.state.CompareAndSwap(idle, closed) {
		_ = c.group.Fail(fault.ErrClosed) // the collective returns it
		time.Sleep(time.Millisecond)
	}
	if c.reducer != nil {
		c.reducer.Close()
	}
	if err := c.group.Job.Close(); err != nil {
		return fmt.Errorf("closing %s: %w", c.group.Name, err)
	}
	return nil
}
