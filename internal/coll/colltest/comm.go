// Package colltest lets a test run collectives without a job or a communicator. It has a fake of the
// communicator's failure state, operands in each kind of memory, and an oracle for the results.
//
// The ranks are goroutines, and the test's cleanup frees their operands. Tests that use this package
// must not run in parallel, because the emulated devices and their counters belong to the process.
package colltest

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Comm is one rank's fake of intranode.Comm and executor.Comm. Its hooks run on that rank's
// goroutine, so a test can use them to act at an exact point of a call.
type Comm struct {
	// Board, if not nil, is broken by Fail.
	Board *shmem.Board
	// OnWatch, if not nil, is called in place of checking the context whenever the rank has waited for
	// a while. An error stops the call.
	OnWatch func(missing []int) error
	// OnAlive, if not nil, answers Alive. Otherwise all members are alive.
	OnAlive func(member int) bool

	cause *atomic.Pointer[error]
}

// Comms returns the fakes of all ranks. When one of them fails, all of them are broken at once.
func Comms(size int) []*Comm {
	comms, cause := make([]*Comm, size), new(atomic.Pointer[error])
	for rank := range comms {
		comms[rank] = &Comm{cause: cause}
	}
	return comms
}

// Err returns the first error that any rank has passed to Fail, or nil.
func (c *Comm) Err() error {
	if cause := c.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Check returns Err, or else the error of ctx.
func (c *Comm) Check(ctx context.Context) error { return cmp.Or(c.Err(), ctx.Err()) }

// Fail breaks the communicator, and returns the first cause.
func (c *Comm) Fail(err error) error {
	if c.cause.CompareAndSwap(nil, &err) && c.Board != nil {
		c.Board.Break(nil)
	}
	return c.Err()
}

// Alive returns the answer of OnAlive.
func (c *Comm) Alive(member int) bool { return c.OnAlive == nil || c.OnAlive(member) }

// Lost blames the member.
func (c *Comm) Lost(member int) error { return fault.Lost(member, member, fault.Exited) }

// MessageFailed blames the member, and keeps the message's error.
func (c *Comm) MessageFailed(_ context.Context, member int, err error) error {
	return errors.Join(c.Lost(member), err)
}

// Watch returns Err, or else the error of OnWatch or of ctx.
func (c *Comm) Watch(ctx context.Context, _ call.Call, _ time.Duration, missing []int) error {
	if c.OnWatch == nil || c.Err() != nil || errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return c.Check(ctx)
	}
	return c.OnWatch(missing)
}

// Context returns a context whose deadline turns a hang into a failure.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// Each runs body for all ranks at once, and returns the error of each.
func Each(size int, body func(rank int) error) []error {
	backoff.SetRanks(1, true) // a rank that spins may keep the one that it waits for from running
	errs := make([]error, size)
	var ranks sync.WaitGroup
	for rank := range errs {
		ranks.Go(func() { errs[rank] = body(rank) })
	}
	ranks.Wait()
	return errs
}

// AllAre fails the test unless the error of every rank is want, which may be nil.
func AllAre(t testing.TB, errs []error, want error) {
	t.Helper()
	for rank, err := range errs {
		if !errors.Is(err, want) {
			t.Fatalf("rank %d returned the error %v, want %v", rank, err, want)
		}
	}
}
