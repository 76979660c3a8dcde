package intranode

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
)

// An outcome is what a leader publishes after a step of a launch, as bits.
const (
	mapFailed  = 1 << iota // it could not map an operand
	wrongGuess             // it had to wait for the GPU, and the other rule would have picked another rank
)

// launch runs kernels on the device buffers that were exported in this round's proposals. The leader
// of each GPU takes one slice. The path is Declined if any leader cannot map the buffers.
func (r *Runner) launch(ctx context.Context, c *call.Call, d *offload.Device, dst, src offload.View) (Path, error) {
	contested := r.election.elect(r.board.Slots(), r.rank)
	slice := slices.Index(r.election.leaders, r.rank)
	leads, path := slice >= 0, OneGPU
	var outcome byte
	if leads {
		defer r.kernels.operands.reset()
		if !r.board.BeginAccess() {
			return path, r.cfg.Comm.Err()
		}
		if err := r.importOperands(d, dst, src); err != nil {
			r.cfg.Logger.Warn("cannot map neighbours' device memory: going through the host", "cause", err)
			outcome = mapFailed
		}
		r.board.EndAccess()
	}
	if len(r.election.leaders) > 1 {
		// No leader may write before it knows that all the others can too.
		path = EachGPU
		if path, err := r.shareOutcomes(ctx, c, path, outcome); path == Declined || err != nil {
			return path, err
		}
	}
	if leads && outcome == 0 {
		waited, err := r.launchSlice(c, d, slice)
		if err != nil {
			return path, err
		}
		if waited && contested {
			outcome = wrongGuess
		}
	}
	return r.shareOutcomes(ctx, c, path, outcome)
}

// importOperands maps the operands of all ranks.
func (r *Runner) importOperands(d *offload.Device, dst, src offload.View) error {
	view := func(member int, own offload.View, e *export) (offload.View, error) {
		if member == r.rank {
			return own, nil
		}
		if e.size == 0 {
			return offload.View{}, nil
		}
		return r.cfg.Imports.View(d, r.cfg.Group.Members[member], &e.ref, e.size)
	}
	all := &r.kernels.operands
	for member, s := range r.board.Slots() {
		theirDst, dstErr := view(member, dst, &proposalIn(s).dst)
		theirSrc, srcErr := view(member, src, &proposalIn(s).src)
		if err := cmp.Or(dstErr, srcErr); err != nil {
			return err
		}
		all.dsts, all.srcs = append(all.dsts, theirDst), append(all.srcs, theirSrc)
	}
	return nil
}

// launchSlice runs the kernels for one leader's slice and waits for them. It reports whether that
// took so long that the GPU must have been switched from another process.
func (r *Runner) launchSlice(c *call.Call, d *offload.Device, slice int) (waited bool, err error) {
	if !r.board.BeginAccess() {
		return false, r.cfg.Comm.Err()
	}
	defer r.board.EndAccess()
	q := &r.kernels
	if q.stream, err = d.AcquireStream(); err != nil {
		return false, err
	}
	q.slice, q.slices, q.bytes = slice, len(r.election.leaders), 0
	start := r.now()
	err = errors.Join(q.queueCall(c), q.stream.Release())

	const (
		efficiency  = 0.8  // the share of the peak bandwidth that a kernel reaches
		assumedPeak = 1e12 // for a device that does not tell its own
	)
	expected := float64(q.bytes) / (efficiency * cmp.Or(d.Info().PeakBandwidth, assumedPeak))
	return r.now()-start > time.Duration((expected+costmodel.ContextSwitch/2)*float64(time.Second)), err
}

// shareOutcomes publishes this rank's outcome, and acts on those of the leaders. It returns path,
// or Declined if a leader could not map the operands.
func (r *Runner) shareOutcomes(ctx context.Context, c *call.Call, path Path, outcome byte) (Path, error) {
	r.board.NextSlot().Header[outcomeAt] = outcome
	if err := r.laterRound(ctx, c); err != nil {
		return path, err
	}
	for _, member := range r.election.leaders {
		outcome |= r.board.Slots()[member].Header[outcomeAt]
	}
	if outcome&wrongGuess != 0 {
		r.election.byArrival = !r.election.byArrival
	}
	if outcome&mapFailed != 0 {
		return Declined, nil
	}
	return path, nil
}
