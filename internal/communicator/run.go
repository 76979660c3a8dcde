package communicator

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/gompirun/gompi/internal/algorithm"
	"github.com/gompirun/gompi/internal/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/schedule"
	"github.com/gompirun/gompi/internal/settings"
)

// none is the transport and the algorithm of a rank that is alone.
const none = "none"

type scheduleKey struct {
	algorithm *algorithm.Algorithm
	root      int
}

// Reject returns the error of a call whose arguments are bad. c may be nil.
func (c *Comm) Reject(kind call.Kind, err error) error {
	if c == nil || c.group == nil {
		return fmt.Errorf("%v: %w", kind, err)
	}
	return fmt.Errorf("%v on %s: %w", kind, c.group.Name, err)
}

// Run checks a call and carries it out. Bad arguments leave the communicator as it was.
func (c *Comm) Run(ctx context.Context, args *call.Call) error {
	if c == nil || c.group == nil || ctx == nil {
		return c.Reject(args.Kind, errors.New("it needs a context, and a communicator from Init"))
	}
	g := c.group
	err := args.Check(g.Rank, g.Size())
	if err == nil {
		err = c.enter()
	}
	if err != nil {
		return c.Reject(args.Kind, err)
	}
	defer c.leave()
	g.Seq++
	g.Call = *args
	args.Sign(&g.Signature)
	if err = g.Check(ctx); err == nil {
		err = c.dispatch(ctx)
	}
	if err != nil {
		return fmt.Errorf("%v #%d on %s: %w", args.Kind, g.Seq, g.Name, g.Fail(err))
	}
	return nil
}

func (c *Comm) leave() {
	c.group.Call.Dst, c.group.Call.Src = offload.View{}, offload.View{}
	c.state.Store(idle)
}

func (c *Comm) dispatch(ctx context.Context) (err error) {
	g := c.group
	var by offload.Operator
	switch {
	case c.reducer != nil && c.reducer.Takes():
		c.route.Transport = settings.SHM
		c.route.Algorithm, by, err = c.reducer.Run(ctx, c.policy)
	case g.Size() == 1:
		c.route.Transport, c.route.Algorithm = none, none
		by, err = c.alone(&g.Call)
	default:
		a := algorithm.Choose(g.Job.Algorithm, g.Size(), g.Call.Src.Size())
		c.route.Transport, c.route.Algorithm = settings.TCP, a.Name
		by, err = c.executor.Run(ctx, c.schedule(a), c.policy)
	}
	c.route.Operator = by.String()
	return err
}

func (c *Comm) schedule(a *algorithm.Algorithm) *schedule.Schedule {
	g, key := c.group, scheduleKey{a, schedule.Everyone}
	if g.Call.Kind == call.Reduce {
		key.root = g.Call.Root
	}
	s := c.schedules[key]
	if s == nil {
		s = schedule.Build(a.Record, g.Rank, g.Size(), key.root)
		c.schedules[key] = s
	}
	return s
}

func (c *Comm) alone(args *call.Call) (offload.Operator, error) {
	switch {
	case args.Count == 0:
	case args.Src.OnDevice() || args.Dst.OnDevice() || !c.policy.Settled(args.Kernel, args.Src.Size()):
		return offload.Reduce(c.policy, args.Kernel, args.Dst, []offload.View{args.Src})
	default:
		args.Kernel.Fold(fold.Pass{Ranks: 1}, []unsafe.Pointer{args.Dst.Pointer()}, []unsafe.Pointer{args.Src.Pointer()}, args.Count)
	}
	return offload.HostOperator, nil
}
