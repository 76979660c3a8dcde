package communicator

import (
	"context"
	"errors"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/algorithm"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/executor"
	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/settings"
)

const (
	// none is the transport and the algorithm of a rank that is alone, and the operator of a
	// collective that has none.
	none = "none"
	// maxSchedules bounds those that are kept, which grow with the ranks as their number does.
	maxSchedules = 256
)

type scheduleKey struct {
	algorithm *algorithm.Algorithm
	kind      coll.Kind
	root      int
	inPlace   bool
}

// check completes a call, or returns the error of bad arguments.
func (c *Comm) check(ctx context.Context, args *call.Call) error {
	err := c.usable(ctx)
	if err == nil {
		err = args.Check(c.group.Rank, c.group.Size())
	}
	if err != nil {
		return c.Reject(args.Kind.String(), err)
	}
	return nil
}

// Run checks a call and carries it out. Bad arguments leave the communicator as it was.
func (c *Comm) Run(ctx context.Context, args *call.Call) error {
	if err := c.check(ctx, args); err != nil {
		return err
	}
	return c.run(ctx, c.group.Number(), args)
}

// run carries out a checked call as collective number seq.
func (c *Comm) run(ctx context.Context, seq uint64, args *call.Call) error {
	g := c.group
	err := g.Enter(ctx, seq, args.Kind)
	if err == nil {
		err = c.inTurn(ctx, args)
	} else if cause := g.Fail(err); !errors.Is(err, fault.ErrClosed) {
		err = cause
	}
	if err != nil {
		g.Job.Meter.Failed(err)
		return fault.Wrap(args.Kind.String(), g.Name, seq, err)
	}
	return nil
}

func (c *Comm) inTurn(ctx context.Context, args *call.Call) error {
	g := c.group
	returned := false
	defer c.leave(&returned)
	g.Call = *args
	args.Sign(&g.Signature)
	err := g.Check(ctx)
	switch watch := g.Job.Meter.Stopwatch(); {
	case err != nil:
	case watch != nil:
		err = c.metered(ctx, watch)
	default:
		err = c.dispatch(ctx)
	}
	if returned = true; err != nil {
		return g.Fail(err) // before the next collective has its turn
	}
	return nil
}

var errPanic = errors.New("its operator panicked")

func (c *Comm) leave(returned *bool) {
	g := c.group
	if !*returned {
		c.abandon()
	}
	g.Call.Dst, g.Call.Src = offload.View{}, offload.View{}
	g.Leave()
}

// abandon ends a call that a panic passes through, since the caller may recover from it.
func (c *Comm) abandon() {
	_ = c.group.Fail(errPanic) // the panic says more
	if c.reducer != nil {
		c.reducer.AwaitUntouched()
	}
	if c.executor != nil {
		_ = c.executor.Release() // as above
	}
}

func (c *Comm) dispatch(ctx context.Context) (err error) {
	g := c.group
	var by offload.Side
	switch {
	case c.reducer != nil && c.reducer.Takes():
		c.route.Transport = settings.SHM
		c.route.Algorithm, by, err = c.reducer.Run(ctx, c.policy)
		if err != nil && errors.Is(err, intranode.ErrDeclined) {
			by, err = c.bySchedule(ctx)
		}
	case g.Size() == 1:
		c.route.Transport, c.route.Algorithm = none, none
		by, err = c.alone(&g.Call)
	default:
		by, err = c.bySchedule(ctx)
	}
	if c.route.Operator = none; g.Call.Kernel != nil {
		c.route.Operator = by.String()
	}
	return err
}

func (c *Comm) bySchedule(ctx context.Context) (offload.Side, error) {
	g, args := c.group, &c.group.Call
	if c.executor == nil {
		c.executor, c.schedules = executor.New(g), map[scheduleKey]*schedule.Schedule{}
		c.placement = schedule.Place(g.Neighbourhoods())
		c.machine = algorithm.NewMachine(algorithm.Usual, c.placement)
	}
	s, bytes := args.Kind.Shape(), args.Count*args.Width()
	if s.Lengths == coll.Known {
		bytes /= g.Size()
	}
	a := algorithm.Choose(g.Job.Algorithm, args.Kind, c.machine, bytes)
	if c.route.Transport, c.route.Algorithm = settings.TCP, a.Name; len(c.placement.Hosts) == 1 {
		c.route.Transport = settings.SHM
	}
	key := scheduleKey{a, args.Kind, args.Root, args.InPlace && s.SrcCut && s.DstCut}
	steps := c.schedules[key]
	if steps == nil {
		if len(c.schedules) >= maxSchedules {
			clear(c.schedules)
		}
		steps = schedule.Build(a.Record, schedule.Problem{Placement: c.placement, Kind: args.Kind, Rank: g.Rank, Root: args.Root, InPlace: key.inPlace})
		c.schedules[key] = steps
	}
	return c.executor.Run(ctx, steps, c.policy)
}

func (c *Comm) alone(args *call.Call) (offload.Side, error) {
	switch {
	case args.Dst.Size() == 0:
	case args.Kernel == nil:
		return offload.HostSide, offload.Copy(args.Dst, args.Src)
	case args.OnDevice() || !c.policy.HostSuffices(args.Kernel, args.Src.Size()):
		return offload.Reduce(c.policy, args.Kernel, args.Dst, []offload.View{args.Src})
	default:
		args.Kernel.Fold(fold.Pass{Ranks: 1}, []unsafe.Pointer{args.Dst.Pointer()}, []unsafe.Pointer{args.Src.Pointer()}, args.Count)
	}
	return offload.HostSide, nil
}
