package commtest

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/inprocess"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// run is one call of Job.Run.
type run struct {
	t     *testing.T
	f     func(*testing.T, *comm.Comm)
	hosts []string
	label string // of its goroutines
	job   inprocess.Job

	abandoned chan struct{} // closed when the ranks that are left are no longer waited for
}

var (
	// errFailed ends a job for a reason that a subtest has reported.
	errFailed   = errors.New("its test has failed")
	errParallel = errors.New("it has called t.Parallel, which would stop it until the others are over: call that before Run")
)

// rank runs the subtest of one rank. The communicator stays open for its cleanups.
func (r *run) rank(_ context.Context, c *communicator.Comm) error {
	var began, ended atomic.Bool
	r.t.Run(fmt.Sprint("rank", c.Rank()), func(t *testing.T) {
		began.Store(true)
		r.call(t, c)
		ended.Store(true)
	})
	switch {
	case !began.Load():
		r.call(r.t, c)
	case !ended.Load():
		return errParallel
	}
	return nil
}

// call calls f on a goroutine of its own, which Kill can end without the testing package taking that for a fault.
func (r *run) call(t *testing.T, c *communicator.Comm) {
	over := make(chan struct{})
	go r.callAndRecover(t, c, over)
	select {
	case <-over:
	case <-r.abandoned:
		t.Errorf("rank %d has not returned, although the job has been ended: it waits for something other than its communicators", c.Rank())
	}
}

func (r *run) callAndRecover(t *testing.T, c *communicator.Comm, over chan<- struct{}) {
	defer close(over)
	returned := false
	defer func() {
		switch value := recover(); {
		case r.isAbandoned(): // its test is over, so the testing package has panicked if the rank has failed it again
			return
		case value != nil:
			t.Error(inprocess.PanicError(value))
		case returned || c.Killed() || t.Skipped():
			return
		case !t.Failed():
			r.job.End(fmt.Errorf("rank %d: %w", c.Rank(), inprocess.ErrGoexit))
		}
		r.job.End(fmt.Errorf("rank %d: %w", c.Rank(), errFailed))
	}()
	r.f(t, opaque.Wrap[comm.Comm](c))
	returned = true
}

func (r *run) isAbandoned() bool {
	select {
	case <-r.abandoned:
		return true
	default:
		return false
	}
}
