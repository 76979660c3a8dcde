// Package communicator is what a comm.Comm is inside: a group of ranks, its messages, and
// the choice of how each collective runs on it.
//
// All methods may run concurrently. Collectives run one at a time, in the order of their
// calls. A caller's buffers belong to its call or request until that has ended.
package communicator

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/gompirun/gompi/internal/coll/algorithm"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/executor"
	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/offload"
)

// Comm is one rank's end of a communicator.
type Comm struct {
	group   *job.Group
	family  *family
	worker  worker
	closing sync.Once

	// These belong to the collective whose turn it is.
	policy    *offload.Policy
	reducer   *intranode.Reducer // nil without a board
	executor  *executor.Executor // nil until a schedule runs, as are the next three
	placement *schedule.Placement
	machine   *algorithm.Machine
	schedules map[scheduleKey]*schedule.Schedule
	route     call.Route
}

// family is the open communicators of one rank, apart from the world.
type family struct {
	mu      sync.Mutex
	members map[*Comm]bool // nil once the world is closing
}

// Init joins the job, and returns the communicator of all its ranks.
func Init(ctx context.Context, cfg job.Config) (*Comm, error) {
	j, err := job.Join(ctx, cfg)
	if err != nil {
		return nil, err
	}
	c := newComm(j.World, &family{members: map[*Comm]bool{}})
	offload.SetProcessPolicy(c.policy)
	return c, nil
}

func newComm(g *job.Group, f *family) *Comm {
	c := &Comm{group: g, family: f, policy: offload.NewPolicy(g.Job.Offload, g.Job.Logger)}
	if g.Board != nil {
		c.reducer = intranode.New(g)
	}
	return c
}

// adopt returns the communicator of a new group. The caller visits c's.
func (c *Comm) adopt(g *job.Group) (*Comm, error) {
	child, f := newComm(g, c.family), c.family
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.members == nil {
		return nil, errors.Join(fault.ErrClosed, child.release())
	}
	f.members[child] = true
	return child, nil
}

// Group returns the communicator's ranks.
func (c *Comm) Group() *job.Group { return c.group }

// SetPolicy changes how later collectives choose their operator. None may be running.
func (c *Comm) SetPolicy(p *offload.Policy) { c.policy = p }

// Route returns how the latest collective ran. None may be running.
func (c *Comm) Route() call.Route { return c.route }

var errNoComm = errors.New("it needs a context, and a communicator from Init")

// usable returns an error unless a call has a communicator and a context.
func (c *Comm) usable(ctx context.Context) error {
	if c == nil || c.group == nil || ctx == nil {
		return errNoComm
	}
	return nil
}

// Reject returns the error of a call that has not begun as a collective. c may be nil.
func (c *Comm) Reject(op string, err error) error {
	switch {
	case err == nil:
		return nil
	case c == nil || c.group == nil:
		return fault.Wrap(op, "", 0, err)
	}
	c.group.Job.Meter.Failed(err)
	return fault.Wrap(op, c.group.Name, 0, err)
}

// visit begins a call that needs no turn, and that ends with the group's Depart.
func (c *Comm) visit(ctx context.Context) error {
	if err := c.usable(ctx); err != nil {
		return err
	}
	return c.group.Visit()
}

// Alloc returns zeroed host memory that neighbours can read in place.
func (c *Comm) Alloc(size int) (offload.View, error) {
	if err := c.visit(context.Background()); err != nil {
		return offload.View{}, err
	}
	defer c.group.Depart()
	return c.group.Job.Alloc(size)
}

// Close leaves the group, and if that is the world, all others and the job. Later calls do
// nothing.
func (c *Comm) Close() (err error) {
	if c == nil || c.group == nil {
		return nil
	}
	c.closing.Do(func() { err = c.Reject("close", c.close()) })
	return err
}

func (c *Comm) close() error {
	f, j := c.family, c.group.Job
	if c.group != j.World {
		err := c.release()
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.members, c)
		return err
	}
	f.mu.Lock()
	others := slices.Collect(maps.Keys(f.members))
	f.members = nil
	f.mu.Unlock()
	var errs []error
	for _, other := range others {
		errs = append(errs, other.Close())
	}
	return errors.Join(append(errs, c.release(), j.Close())...)
}

func (c *Comm) release() error {
	err := c.group.Close()
	c.worker.stop()
	if c.reducer != nil {
		c.reducer.Close()
	}
	c.executor, c.schedules = nil, nil
	return err
}
