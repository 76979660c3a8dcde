// Package communicator implements comm.Comm: a group of ranks with its messages, the order of its
// collectives, its failure state, and the choice of how each collective runs.
//
// All methods may run concurrently. Collectives run one at a time, in the order of their calls. A
// caller's buffers belong to its call or request until that has ended.
package communicator

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/meter/history"
	"github.com/gompirun/gompi/internal/meter/tracing"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/guard"
)

// Comm is one rank's end of a communicator.
type Comm struct {
	env       *Env
	siblings  *siblings
	group     *group.Group
	transport string // the slowest one that the members need
	messages  *p2p.Context
	watchdog  *control.Watchdog
	worker    worker
	recorder  *history.Recorder // nil only in a benchmark of what it costs
	track     *tracing.Track    // nil unless the job is traced
	stopwatch backoff.Stopwatch // of the track
	enqueuer  enqueuer
	groups    call.Groups
	plans     boundPlans                // that are bound on it
	serves    atomic.Pointer[boundPlan] // the one that it has been made for, or nil
	forPlan   atomic.Bool               // it has been made for a plan, which may not be bound yet
	checked   atomic.Bool               // all its further collectives are runs of that plan

	messageShapes [history.Verbs]atomic.Pointer[tracing.Shape]

	// A call that is not a collective holds a reference while it uses the links or the board.
	references guard.Guard
	hostBoards
	turns
	failure
	closeOnce sync.Once

	// These belong to the collective whose turn it is.
	policy     *offload.Policy
	turnPolicy offload.Policy    // policy, which also notes its estimates for the trace
	hostPolicy offload.Policy    // for a call that may not use a driver
	intranode  *intranode.Runner // nil unless all members are on one board
	stage      *intranode.Stage  // nil unless only some of them are on this rank's
	scheduler  *scheduler        // nil until a schedule runs
	route      call.Route
	traced     tracedCollective
}

// newComm returns the communicator of a group.
func newComm(env *Env, s *siblings, g *group.Group, boards hostBoards) *Comm {
	e := env.Endpoint
	c := &Comm{
		env: env, siblings: s, group: g, hostBoards: boards, transport: e.TransportName(g.Members...), messages: e.Context(g.Context),
		recorder: &env.Control.Recorder,
	}
	if env.Tracer != nil {
		c.track, c.stopwatch = env.Tracer.NewTrack(g.Context, g.Name, g.Size()), env.Tracer.Stopwatch()
	}
	c.SetPolicy(offload.NewPolicy(env.Offload, env.Logger))
	c.changed.L = &c.mu
	if c.board != nil {
		c.openBoard()
	}
	c.watchdog = env.Control.Register(g, c)
	return c
}

// Valid reports whether c is a communicator, and not nil or the zero Comm.
func (c *Comm) Valid() bool { return c != nil && c.group != nil }

// Env returns what c has in common with the rank's other communicators.
func (c *Comm) Env() *Env { return c.env }

// Name returns what errors call the communicator.
func (c *Comm) Name() string { return c.group.Name }

// Rank returns this process's number in the communicator.
func (c *Comm) Rank() int { return c.group.Rank }

// Size returns the number of members.
func (c *Comm) Size() int { return c.group.Size() }

// WorldRanks returns each member's rank in the job.
func (c *Comm) WorldRanks() []int { return slices.Clone(c.group.Members) }

// Local returns this rank's number among the members on its host, and how many of them there are.
func (c *Comm) Local() (rank, size int) {
	for member, r := range c.group.Members {
		if _, here := c.env.Topology.LocalRank(r); here {
			size++
			if member < c.group.Rank {
				rank++
			}
		}
	}
	return rank, size
}

// SetPolicy changes how later collectives choose between the host and a device. No collective may be
// running.
func (c *Comm) SetPolicy(p *offload.Policy) {
	c.policy, c.turnPolicy = p, *p
	if c.track != nil {
		c.turnPolicy = p.Noting(&c.traced.costs)
	}
	c.hostPolicy = c.turnPolicy.OnHost()
}

// Route returns how the latest collective ran. No collective may be running.
func (c *Comm) Route() call.Route {
	if b := c.plans.latest.Load(); b != nil && b.after.Load() == c.issued.Load() {
		return b.own.route
	}
	return c.route
}

var errNoComm = errors.New("the communicator is not one from Init: Split returns nil to a rank that passes a negative color")

// usable returns an error unless a call has a communicator and a context.
func (c *Comm) usable(ctx context.Context) error {
	switch {
	case !c.Valid():
		return errNoComm
	case ctx == nil:
		return errNoContext
	}
	return nil
}

// CallError returns err as the error of a call that has no sequence number, and counts it. It returns
// nil for nil. c may be nil.
func (c *Comm) CallError(op string, err error) error {
	switch {
	case err == nil:
		return nil
	case !c.Valid():
		return fault.Wrap(op, "", 0, err)
	}
	c.env.Meter.Failed(err)
	return fault.Wrap(op, c.group.Name, 0, err)
}

// StateError returns err as the result of Comm.Err, which is no failed call. c may be nil.
func (c *Comm) StateError(err error) error {
	if !c.Valid() {
		return fault.Wrap("state", "", 0, err)
	}
	return fault.Wrap("state", c.group.Name, 0, err)
}

// acquire takes a reference on the communicator, which Close waits for. Unless it returns an error,
// the caller calls release.
func (c *Comm) acquire(ctx context.Context) error {
	if err := c.usable(ctx); err != nil {
		return err
	}
	if !c.references.Acquire() {
		return fault.ErrClosed
	}
	return nil
}

func (c *Comm) release() {
	c.env.Clock.Acquire()
	c.references.Release()
}

// closing reports whether Close has been called.
func (c *Comm) closing() bool { return c.references.Closed() }
