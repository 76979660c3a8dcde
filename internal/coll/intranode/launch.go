package intranode

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
)

// An outcome is what a rank publishes after a step of a launch, as bits.
type outcome byte

const (
	failed      outcome = 1 << iota // it could not map an operand, or get a stream or scratch memory
	unreachable                     // it will never be able to map an operand
	mappedSome                      // it is one of several leaders, and has mapped another member's operand
	wrongGuess                      // it had to wait for the GPU, and the other rule would have picked another rank
)

// leavesSomePairs reports whether, after a failure, some pairs of members can still copy from GPU to GPU.
func (o outcome) leavesSomePairs() bool { return o&mappedSome != 0 }

// launch runs the call on the GPUs of this round's proposals. The leader of each launches a kernel for each
// chunk, while the members that stage an operand copy the next chunk in and the previous one out.
// If the path is Declined, nothing has been written, and the outcome says why.
// Cost: one round for each chunk, one more if an operand is staged, and one more on several GPUs.
func (r *Runner) launch(ctx context.Context, c *call.Call, d *offload.Device) (path Path, result outcome, err error) {
	contested := false
	if r.mode == offeredMode {
		r.election.electCaller(r.board.Slots())
	} else {
		contested = r.election.elect(r.board.Slots(), r.rank)
	}
	leaders, o := r.election.leaders, &r.operands
	slice := slices.Index(leaders, r.rank)
	leads := slice >= 0
	o.read(c, r.board.Slots(), r.rank, leaders, leads, r.cfg.Sizes.DeviceChunk)
	defer func() { err = r.endLaunch(err) }()
	if r.election.changed {
		d.CountSwitches(r.sharers - 1)
	}
	if leads {
		if err := o.checkLengths(c); err != nil {
			return OneGPU, 0, err
		}
	}
	if leads || o.members[r.rank].stages() {
		r.stream, err = d.AcquireStream()
		result = r.outcomeOf(err)
	}
	if o.anyStaged {
		if result, err = r.beginStaging(ctx, c, result); result&failed != 0 || err != nil {
			return Declined, result, err
		}
	}
	if leads && result == 0 {
		q := &r.kernels
		q.operands, q.stream, q.leader, q.slice, q.slices = o, r.stream, r.rank, slice, len(leaders)
		result = r.borrowOperands(d, c.Kind.Shape().Folds)
	}
	path = OneGPU
	if len(leaders) > 1 {
		// No leader may write before it knows that all the others can too.
		path = EachGPU
		if result, err = r.shareOutcomes(ctx, c, result); result&failed != 0 || err != nil {
			return Declined, result, err
		}
	}
	for chunk := range o.chunks {
		if result, err = r.runChunk(ctx, c, chunk, leads, contested, result&(failed|unreachable)); result&failed != 0 || err != nil {
			return Declined, result, err
		}
	}
	if o.members[r.rank].dst.staged {
		err = r.stage(noChunk, o.chunks-1)
	}
	return path, 0, err
}

// runChunk does this rank's work while the kernels for a chunk run, unless it has failed before. It returns
// the outcome of all ranks.
func (r *Runner) runChunk(ctx context.Context, c *call.Call, chunk int, leads, contested bool, own outcome) (_ outcome, err error) {
	o := &r.operands
	if chunk > 0 {
		err = r.cfg.Comm.Check(ctx)
	}
	if err == nil && own == 0 && r.stream != nil {
		start := r.now()
		if leads {
			err = r.kernels.queue(c, chunk)
		}
		err = cmp.Or(err, r.stage(chunk+1, chunk-1), r.stream.Wait())
		if d := r.stream.Device(); leads && d.TookASwitch(r.now()-start, r.kernels.bytes) && r.sharers > 1 {
			d.CountSwitches(1)
			if contested && !o.anyStaged {
				own = wrongGuess
			}
		}
	}
	if err != nil {
		return 0, err
	}
	if chunk == o.chunks-1 {
		r.returnLoans()
	}
	return r.shareOutcomes(ctx, c, own)
}

// borrowOperands maps what this leader's kernels access of the other members: their operands, or else the scratch
// memory that they have published in this round.
func (r *Runner) borrowOperands(d *offload.Device, folds bool) (result outcome) {
	o, q := &r.operands, &r.kernels
	for i := range o.members {
		if i == r.rank {
			continue
		}
		take := func(ref *offload.Ref, size int) offload.View {
			loan, err := borrow(&r.cfg, d, i, ref, size)
			result |= r.outcomeOf(err)
			if err == nil {
				q.loans = append(q.loans, loan)
			}
			return loan.View
		}
		m := &o.members[i]
		reads, writes := q.accesses(i, folds)
		scratchSize := o.layOutScratch(m)
		if reads && m.src.staged || writes && m.dst.staged {
			m.scratch = take(scratchIn(r.board.Slots()[i]), scratchSize)
		}
		if reads && !m.src.staged {
			m.src.view = take(&m.src.ref, m.src.size)
		}
		if writes && !m.dst.staged {
			m.dst.view = take(&m.dst.ref, m.dst.size)
		}
	}
	if len(q.loans) > 0 && q.slices > 1 {
		result |= mappedSome
	}
	return result
}

// outcomeOf returns the outcome of a step that needs the driver and has a fallback, and logs a failure.
func (r *Runner) outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, offload.ErrUnreachable):
		return failed | unreachable
	case !r.warned && !errors.Is(err, offload.ErrRevoked):
		r.warned = true
		r.cfg.Logger.Warn("a collective on device memory takes a slower route, and the next will try again", "cause", err)
	}
	return failed
}

func (r *Runner) returnLoans() {
	q := &r.kernels
	for i := range q.loans {
		q.loans[i].Return()
	}
	q.loans = q.loans[:0]
}

// shareOutcomes publishes this rank's outcome, and returns those of all ranks together.
func (r *Runner) shareOutcomes(ctx context.Context, c *call.Call, own outcome) (all outcome, err error) {
	r.board.NextSlot().Header[outcomeAt] = byte(own)
	if err := r.laterRound(ctx, c); err != nil {
		return 0, err
	}
	for _, s := range r.board.Slots() {
		all |= outcome(s.Header[outcomeAt])
	}
	if all&wrongGuess != 0 {
		r.election.byArrival = !r.election.byArrival
	}
	if all&failed != 0 {
		return all, r.cfg.Comm.Err() // a broken board is what revokes a lease
	}
	return all, nil
}

// endLaunch ends all use of the operands by this rank's GPU, and returns the call's error.
func (r *Runner) endLaunch(err error) error {
	if r.stream != nil {
		err = cmp.Or(err, r.stream.Wait())
	}
	r.returnLoans()
	if err != nil {
		err = r.cfg.Comm.Fail(err)
		r.AwaitAccesses() // a leader may still be writing to the stream's scratch memory
	}
	if r.stream != nil {
		err = cmp.Or(err, r.stream.Release())
	}
	r.stream, r.kernels.stream = nil, nil
	r.operands.forget()
	return err
}
