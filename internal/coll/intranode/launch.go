package intranode

import (
	"cmp"
	"context"
	"slices"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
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
		take := func(e *export) offload.View {
			loan, err := e.borrow(&r.cfg, d, i)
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
			m.scratch = take(&export{ref: *scratchIn(r.board.Slots()[i]), size: scratchSize})
		}
		if reads && !m.src.staged {
			m.src.view = take(&m.src.export)
		}
		if writes && !m.dst.staged {
			m.dst.view = take(&m.dst.export)
		}
	}
	if len(q.loans) > 0 && q.slices > 1 {
		result |= mappedSome
	}
	return result
}

func (r *Runner) returnLoans() {
	q := &r.kernels
	for i := range q.loans {
		q.loans[i].Return()
	}
	q.loans = q.loans[:0]
}

// shareOutcomes is outcomeRound for a launch, whose outcome may change the rule of the election.
func (r *Runner) shareOutcomes(ctx context.Context, c *call.Call, own outcome) (all outcome, err error) {
	all, err = r.outcomeRound(ctx, c, own)
	if all&wrongGuess != 0 {
		r.election.byArrival = !r.election.byArrival
	}
	return all, err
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
