// Package inprocess runs the ranks of a job as goroutines of one process. They join it as those of gompirun do, through a
// hub of their own, and use the same transports.
//
// A Job runs once. Its methods may run concurrently. Every rank owns its buffers.
package inprocess

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/limits"
	"github.com/gompirun/gompi/internal/sys/race"
)

// maxRanks is the largest job. Ranks that wait long for each other open connections, both of whose ends are in this process, so its
// descriptors can grow with the square of the ranks.
const maxRanks = 256

// Body is what one rank does between Init and Close.
type Body func(ctx context.Context, c *communicator.Comm) error

// Setup is what a rank joins its job with.
type Setup struct {
	Config   job.Config
	Platform job.Platform
	Sizes    communicator.Sizes
}

// Job describes a job, and holds its state while it runs.
type Job struct {
	Ranks  int
	Config job.Config
	// Adjust, if not nil, changes the setup of one rank.
	Adjust func(rank int, s *Setup)
	// Independent ranks are as processes would be: the failure of one does not end the others, and the race detector
	// takes their calls for no synchronisation.
	Independent bool

	clock  race.Clock
	number uint64 // among the jobs of the process

	mu     sync.Mutex
	ranks  []rankState
	cancel context.CancelCauseFunc
	cause  error // why the job has been ended
}

var lastJob atomic.Uint64

type rankState struct {
	world *communicator.Comm // nil until the rank has joined
	over  bool
	err   error
}

// Run returns once all ranks are over. Its error is the one that has ended the job.
func (j *Job) Run(ctx context.Context, body Body) error {
	if j.Ranks < 1 || j.Ranks > maxRanks {
		return fault.Wrap("run", "", 0, fmt.Errorf("one process runs 1 to %d ranks, not %d", maxRanks, j.Ranks))
	}
	hub, err := bootstrap.NewHub(j.Ranks)
	if err != nil {
		return fault.Wrap("run", "", 0, limits.Explain(err))
	}
	defer hub.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	j.mu.Lock()
	j.ranks, j.cancel, j.number = make([]rankState, j.Ranks), cancel, lastJob.Add(1)
	j.mu.Unlock()

	var running sync.WaitGroup
	for rank := range j.Ranks {
		running.Go(func() {
			defer hub.Exited(rank)
			pprof.Do(ctx, pprof.Labels("rank", strconv.Itoa(rank)), func(ctx context.Context) { j.runRank(ctx, hub.Identity(rank), body) })
		})
	}
	running.Wait()
	return j.firstCause()
}

// firstCause returns why a job that is over has been ended. If a failing rank closes a communicator on its way out, as by a deferred call,
// another may report its loss before it has returned its own error.
func (j *Job) firstCause() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !errors.Is(j.cause, fault.ErrPeerLost) {
		return j.cause
	}
	for rank, r := range j.ranks {
		if r.err != nil && !errors.Is(r.err, fault.ErrPeerLost) && !errors.Is(r.err, context.Canceled) {
			return fmt.Errorf("rank %d: %w", rank, r.err)
		}
	}
	return j.cause
}

// ErrGoexit is the error of a rank that has neither returned nor panicked.
var ErrGoexit = errors.New("its goroutine has called runtime.Goexit")

func (j *Job) runRank(ctx context.Context, id bootstrap.Identity, body Body) {
	world, err := j.join(ctx, id)
	if err != nil {
		j.finish(id.Rank, fault.Wrap("init", "", 0, err))
		return
	}
	err = ErrGoexit
	defer func() {
		if value := recover(); value != nil {
			err = PanicError(value)
		} else if world.Killed() {
			err = nil
		}
		j.fail(id.Rank, err) // before Close, which gives the other ranks errors of their own
		j.finish(id.Rank, world.Close())
	}()
	err = body(ctx, world)
}

// PanicError describes a panic that the caller has just recovered from. If its value is an error, the result wraps it.
func PanicError(value any) error {
	cause, isError := value.(error)
	if !isError {
		cause = fmt.Errorf("%v", value)
	}
	return fmt.Errorf("panic: %w\n\n%s", cause, debug.Stack())
}

func (j *Job) join(ctx context.Context, id bootstrap.Identity) (*communicator.Comm, error) {
	s := Setup{j.Config, platform{job.OS(), j, id}, communicator.DefaultSizes()}
	if j.Adjust != nil {
		j.Adjust(id.Rank, &s)
	}
	world, err := communicator.Init(ctx, s.Config, s.Platform, s.Sizes)
	if err != nil {
		return nil, err
	}
	if !j.Independent {
		world.Env().Clock, world.Env().Claimant = &j.clock, offload.Claimant{Job: j.number, Rank: id.Rank}
	}
	j.mu.Lock()
	j.ranks[id.Rank].world = world
	cause := j.cause
	j.mu.Unlock()
	if cause != nil {
		world.EndJob(fault.Ended(cause))
	}
	return world, nil
}

// fail records a rank's first error, and ends the job with it. It does nothing for nil.
func (j *Job) fail(rank int, err error) {
	j.mu.Lock()
	if r := &j.ranks[rank]; r.err == nil {
		r.err = err
	}
	j.mu.Unlock()
	if err != nil && !j.Independent {
		j.End(fmt.Errorf("rank %d: %w", rank, err))
	}
}

// finish is fail for a rank that is over.
func (j *Job) finish(rank int, err error) {
	j.fail(rank, err)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.ranks[rank].over = true
}

// End breaks all communicators of a job that runs, and cancels the ranks' context. Only its first call counts.
func (j *Job) End(cause error) {
	j.mu.Lock()
	if j.cause != nil {
		j.mu.Unlock()
		return
	}
	j.cause = cause
	j.mu.Unlock()
	ended := fault.Ended(cause)
	for _, r := range j.states() {
		if r.world != nil {
			r.world.EndJob(ended)
		}
	}
	j.cancel(cause) // only now, so that calls report the cause and not their context
}

// Ended reports whether End has been called.
func (j *Job) Ended() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.cause != nil
}

func (j *Job) states() []rankState {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.ranks)
}

// Errors returns the first error of each rank. It is empty if Run has failed before any began.
func (j *Job) Errors() (errs []error) {
	for _, r := range j.states() {
		errs = append(errs, r.err)
	}
	return errs
}
