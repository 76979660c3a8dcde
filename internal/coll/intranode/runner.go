// Package intranode does what collectives do among neighbours, without messages. Each rank publishes
// on their board either its operand, a chunk at a time, or where the others can find the operand.
//
// A Runner runs whole collectives on a communicator whose ranks are all neighbours. On any other, a
// Stage gives the schedule of a host access to the operands of all its ranks.
//
// Either belongs to the goroutine that runs its communicator's collective. Nobody accesses the
// call's buffers once that has ended, also after an error.
package intranode

import (
	"context"
	"log/slog"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Comm is the failure state of the communicator that a Runner or a Stage works for.
type Comm interface {
	// Err returns what has broken the communicator, or nil.
	Err() error
	// Check returns Err, or else the error of ctx.
	Check(ctx context.Context) error
	// Fail breaks the communicator and its board, and returns the first cause.
	Fail(err error) error
	// Alive reports whether a member has neither left the communicator nor died.
	Alive(member int) bool
	// Lost returns the cause to report for a member that is not alive.
	Lost(member int) error
	// Watch returns an error if a call that has waited for the missing members must stop.
	Watch(ctx context.Context, c call.Call, waited time.Duration, missing []int) error
}

// Exporter makes this rank's device memory available to its neighbours.
type Exporter interface {
	// Export names v to the neighbours, and reports whether the driver allows that.
	Export(v offload.View) (offload.Ref, bool)
}

// Config is what a Runner or a Stage is made from.
type Config struct {
	Group    *group.Group
	Comm     Comm
	Board    *shmem.Board
	Segment  *shmem.Segment
	Exporter Exporter
	Imports  *offload.Imports
	Probes   *Probes  // may be nil, and enqueued calls then go through the host
	Windows  *Windows // for a Stage, and for lists
	Waited   *backoff.Counter
	Logger   *slog.Logger

	// These must be the same on all members.
	Sizes     Sizes
	Algorithm string // a value of settings.Algorithm
	Crowded   bool   // the ranks outnumber the cores
}

// Runner runs the collectives of a communicator whose members are all on one board.
type Runner struct {
	rounds
	limits   limits
	election election
	now      func() time.Duration // the clock that times kernels for the election, and stores for the distance
	sharers  int                  // the members that were on this rank's GPU in the latest proposals, or 0
	bound    bool                 // the communicator is that of a bound plan, so all its calls have the same operands

	queue    *queue // nil unless that plan's runs go through one
	distance distance
	bypassed int // the bytes that have been pushed past the cache
	refilled int // the bytes of slices that have been taken and replaced in one pass

	// unreachable says why a reduction on some GPUs can never be launched, by their checksum. A reduction needs
	// every pair of them. Other collectives need only some pairs, and so each call finds out for itself.
	unreachable map[uint32]outcome

	// The state of the running call.
	dsts, srcs []unsafe.Pointer
	located    locations
	blocks     [][]byte // by member: the block of its operand that this rank accesses
	pieces     pieces   // a bound plan keeps those of its lists for its next run
	operands   operands
	kernels    kernelQueue
	staging    offload.Moves
	stream     *offload.SyncStream // nil unless the rank has work for its GPU
}

// New returns the runner of a communicator.
func New(cfg Config) *Runner {
	n := cfg.Group.Size()
	return &Runner{
		rounds: newRounds(cfg, firstIntegers(n)), limits: newLimits(cfg), distance: newDistance(cfg.Sizes.MeasureEvery),
		dsts: make([]unsafe.Pointer, n), srcs: make([]unsafe.Pointer, n),
		election: election{launched: make([]bool, n)}, now: backoff.Now, unreachable: map[uint32]outcome{},
	}
}

func firstIntegers(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// mode is how a rank would like to run a call, judging by its own operands. It publishes that in
// the call's first round, together with the first data that the mode needs. If the modes differ,
// all ranks start again in the highest.
type mode uint8

const (
	zeroCopyMode mode = iota + 1 // the operands are in memory that neighbours can map
	stagedMode                   // they are in other host memory
	deviceMode                   // a device may take part
	offeredMode                  // the rank has enqueued the call, and has offered its operands to the others
)

// reduces reports whether a collective folds the whole sources of all ranks to one result.
func reduces(k coll.Kind) bool { return k == coll.Allreduce || k == coll.Reduce }

// Run carries out a checked call, and returns how it did so and which side did the arithmetic. If
// the path is Declined, it is so on all ranks, and the side is the device's if their GPUs are to do the arithmetic
// although not all can reach each other. An error has broken the communicator.
func (r *Runner) Run(ctx context.Context, c *call.Call, policy *offload.Policy) (path Path, side offload.Side, err error) {
	r.firstRound, r.exposed, r.side = true, false, offload.HostSide
	switch {
	case r.queue != nil:
		path, err = Queued, r.queued(ctx, c)
	case r.isTiny(c) && c.Offer == nil && !c.OnDevice() && (c.Kernel == nil || policy.HostSuffices(c.Kernel, c.Src.Size())):
		r.mode = stagedMode
		path, err = r.tiny(ctx, c)
	case !r.fits(c):
		return Declined, offload.HostSide, nil
	default:
		r.mode = r.chooseMode(c, policy)
		path, err = r.runInMode(ctx, c, policy)
	}
	if path == startAgain && err == nil {
		path, err = r.runInMode(ctx, c, policy)
	}
	if err == nil && r.distance.isDue(c, path) {
		err = r.measureDistance(ctx, c)
	}
	if err != nil {
		err = r.cfg.Comm.Fail(err)
		r.AwaitAccesses()
	}
	return path, r.side, err
}

// fits reports whether the board is in use, and has space for an element of each block.
func (r *Runner) fits(c *call.Call) bool {
	if s := c.Kind.Shape(); s.SrcCut || s.DstCut {
		return r.limits.enabled && max(c.Width(), lengthSize)*r.size <= r.board.SlotSize()
	}
	return r.limits.enabled && c.Width() <= r.board.SlotSize()
}

func (r *Runner) chooseMode(c *call.Call, policy *offload.Policy) mode {
	switch {
	case c.Offer != nil:
		return offeredMode
	case c.Src.Size()+c.Dst.Size() == 0:
		return stagedMode
	case c.OnDevice():
		return deviceMode
	case c.Kernel != nil && !policy.HostSuffices(c.Kernel, c.Src.Size()):
		m, costs := r.estimate(c, offload.DeviceFor(c.Src, c.Dst), policy)
		if costs.Device < costs.Host {
			return deviceMode
		}
		policy.Decide(m, costs) // logs the choice of the host
	}
	if r.prefersZeroCopy(c) && r.locateOperands(c) {
		return zeroCopyMode
	}
	return stagedMode
}

// prefersZeroCopy reports whether a call should access the ranks' operands where they are, if it can.
func (r *Runner) prefersZeroCopy(c *call.Call) bool {
	pair, block := r.size == 2, c.Count*c.Width()
	if c.Kind.Shape().Lengths != coll.Equal {
		block = max(c.Src.Size(), c.Dst.Size()) / r.size
	}
	switch {
	// The owner of a source that has been read from afar takes it back slowly when it next writes it. The buffer
	// that two ranks swap has no such cost. Only an allreduce that is too long for the cache saves more than that.
	case pair && r.limits.auto && r.distance.far && !r.pushes(c) && (c.Kind != coll.Allreduce || block < fold.BypassFrom):
		return false
	case reduces(c.Kind):
		return block >= r.limits.zeroCopyFrom
	case pair && !r.pushes(c) && block < r.limits.zeroCopyFrom:
		return false
	}
	return block >= r.limits.blocksFrom && r.mayAccessBlocks(c)
}

func (r *Runner) runInMode(ctx context.Context, c *call.Call, policy *offload.Policy) (Path, error) {
	switch {
	case r.mode == zeroCopyMode && reduces(c.Kind):
		return r.zeroCopy(ctx, c)
	case r.mode == zeroCopyMode:
		return r.zeroCopyBlocks(ctx, c)
	case r.mode == offeredMode:
		return r.withOffers(ctx, c)
	case r.mode == deviceMode:
		return r.withDevices(ctx, c, policy)
	case r.isTiny(c):
		return r.tiny(ctx, c)
	case c.Type != nil && !reduces(c.Kind):
		return r.pull(ctx, c)
	case c.Count == 0:
		if agreed, err := r.round(ctx, c); !agreed {
			return Whole.interrupted(err)
		}
		return Whole, nil
	}
	return r.staged(ctx, c, c.Dst, c.Src, c.Count)
}

// Close releases the mappings of neighbours' buffers.
func (r *Runner) Close() { r.mappings.Close() }
