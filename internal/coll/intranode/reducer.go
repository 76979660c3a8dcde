// Package intranode runs collectives among ranks that are all neighbours, without messages: each
// posts on their board either its operand, a chunk at a time, or where that can be found.
//
// A Reducer belongs to the goroutine that runs its group's collective. Nobody touches
// the call's buffers once Run has returned, also after an error.
package intranode

import (
	"context"
	"errors"
	"math"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/shmem"
)

// mode is how a rank would like to go on, judging by its own operands. It posts that in a
// call's opening round, together with what the mode needs first. When the modes differ,
// the ranks start again in the highest.
type mode uint8

const (
	shared mode = iota + 1 // the operands are in memory that neighbours can map
	staged                 // they are in other host memory
	voting                 // a device may have a part in it
)

var errMixed = errors.New("the ranks opened in different modes")

// ErrDeclined is what Run returns on all ranks for a call that a schedule must carry out
// after all. Nothing has been written.
var ErrDeclined = errors.New("the call is not one for a board")

// reduces reports whether all ranks that get a result get the same, of all ranks.
func reduces(k coll.Kind) bool { return k == coll.Allreduce || k == coll.Reduce }

// Reducer runs the collectives of a group that has a board.
type Reducer struct {
	group   *job.Group
	board   *shmem.Board
	windows *shmem.Windows
	rank    int
	size    int
	limits  limits
	election

	// The running call.
	opening    bool
	mode       mode
	exposed    bool // others may be using its buffers
	algorithm  string
	operator   offload.Side
	dsts, srcs []unsafe.Pointer
	launcher   launcher
	missing    []int
}

// New returns the reducer of a group.
func New(g *job.Group) *Reducer {
	n := g.Size()
	return &Reducer{
		group: g, board: g.Board, windows: g.Job.Segment.NewWindows(), rank: g.Rank, size: n, limits: newLimits(g),
		dsts: make([]unsafe.Pointer, n), srcs: make([]unsafe.Pointer, n),
		election: election{launched: make([]bool, n)},
	}
}

// Takes reports whether the group's call is one for Run. All ranks get the same answer.
func (r *Reducer) Takes() bool {
	const length = 8 // what a post says of each block
	c := &r.group.Call
	if s := c.Kind.Shape(); s.SrcCut || s.DstCut {
		return r.limits.enabled && max(c.Width(), length)*r.size <= r.board.SlotSize()
	}
	return r.limits.enabled && c.Width() <= r.board.SlotSize()
}

// Run carries out the group's call. Any error but ErrDeclined has broken the group.
func (r *Reducer) Run(ctx context.Context, policy *offload.Policy) (algorithm string, by offload.Side, err error) {
	r.opening, r.exposed, r.operator = true, false, offload.HostSide
	if c := &r.group.Call; c.Src.Size() <= r.limits.tiny && c.Count > 0 && reduces(c.Kind) && !c.OnDevice() && policy.HostSuffices(c.Kernel, c.Src.Size()) {
		r.algorithm, r.mode = settings.Whole, staged
		err = r.tiny(ctx)
	} else {
		r.algorithm = r.chooseAlgorithm()
		if r.mode, err = r.chooseMode(policy); err == nil {
			err = r.proceed(ctx, policy)
		}
	}
	if err != nil && errors.Is(err, errMixed) {
		err = r.proceed(ctx, policy)
	}
	if err != nil && !errors.Is(err, ErrDeclined) {
		err = r.group.Fail(err)
		r.AwaitUntouched()
	}
	return r.algorithm, r.operator, err
}

func (r *Reducer) proceed(ctx context.Context, policy *offload.Policy) error {
	switch r.mode {
	case shared:
		return r.inPlace(ctx)
	case voting:
		return r.vote(ctx, policy)
	}
	c := &r.group.Call
	switch {
	case c.Type != nil && !reduces(c.Kind):
		return r.pull(ctx)
	case c.Count == 0:
		return r.meet(ctx)
	}
	return r.staged(ctx, c.Dst.Pointer(), c.Src.Pointer(), c.Count)
}

func (r *Reducer) chooseMode(policy *offload.Policy) (mode, error) {
	c := &r.group.Call
	switch {
	case c.Src.Size()+c.Dst.Size() == 0:
		return staged, nil
	case c.OnDevice():
		return voting, nil
	case c.Kernel == nil:
		return staged, nil
	case !policy.HostSuffices(c.Kernel, c.Src.Size()):
		_, m, costs, err := r.weigh(policy)
		if err != nil || costs.Device < costs.Host {
			return voting, err
		}
		policy.Decide(m, costs)
	}
	if c.Src.Size() >= r.limits.sharedFrom && reduces(c.Kind) && r.mappable(c.Src) && (c.Dst.Size() == 0 || r.mappable(c.Dst)) {
		return shared, nil
	}
	return staged, nil
}

func (r *Reducer) weigh(policy *offload.Policy) (*offload.Device, costmodel.Message, costmodel.Costs, error) {
	c := &r.group.Call
	d := offload.DeviceFor(c.Src, c.Dst)
	// A launcher knows no rank's private lengths, and cannot swap blocks in place.
	switch s := c.Kind.Shape(); {
	case d == nil && c.Kernel == nil || s.Lengths == coll.Private || s.SrcCut && s.DstCut && c.InPlace:
		return d, costmodel.Message{}, costmodel.Costs{Device: math.Inf(1)}, nil
	case c.Kernel == nil:
		return d, costmodel.Message{}, costmodel.Costs{Host: math.Inf(1)}, nil
	}
	m := d.DescribeRank(c.Kernel, c.Dst, c.Src, costmodel.Board, r.size)
	costs, err := policy.Estimate(d, m)
	return d, m, costs, err
}

func (r *Reducer) chooseAlgorithm() string {
	c := &r.group.Call
	if c.Src.Size() >= r.limits.slicedFrom && reduces(c.Kind) && c.Count > 0 && c.Kernel.Type.Size <= r.limits.slice {
		return settings.Sliced
	}
	return settings.Whole
}

// Close unmaps neighbours' buffers.
func (r *Reducer) Close() { r.windows.Close() }
