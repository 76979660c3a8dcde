package intranode

import (
	"cmp"
	"context"
	"errors"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

const noChunk = -1

var errScratch = errors.New("the driver does not export scratch memory")

// scratchIn returns the scratch memory that a member has published, in the round that follows the proposals.
func scratchIn(s *shmem.Slot) *offload.Ref { return (*offload.Ref)(s.Body()) }

// beginStaging has the members that stage an operand publish their scratch memory, with the first chunk of
// their source in it. own is this rank's outcome so far, and the result is that of all ranks.
func (r *Runner) beginStaging(ctx context.Context, c *call.Call, own outcome) (outcome, error) {
	if mine := &r.operands.members[r.rank]; own == 0 && mine.stages() {
		own = r.outcomeOf(r.exportScratch(mine))
		if own == 0 {
			if err := cmp.Or(r.stage(0, noChunk), r.stream.Wait()); err != nil {
				return 0, err
			}
		}
	}
	return r.shareOutcomes(ctx, c, own)
}

func (r *Runner) exportScratch(mine *member) (err error) {
	if mine.scratch, err = r.stream.Scratch(offload.DeviceScratch, r.operands.layOutScratch(mine)); err != nil {
		return err
	}
	r.exposed = true
	ref, exported := r.cfg.Exporter.Export(mine.scratch)
	if !exported {
		return errScratch
	}
	*scratchIn(r.board.NextSlot()) = ref
	return nil
}

// stage queues copying one chunk of this rank's source to its scratch memory, and another of its destination from
// there, as far as they are staged and there are such chunks. On the device, one kernel does both.
func (r *Runner) stage(in, out int) error {
	defer r.staging.Reset()
	mine := &r.operands.members[r.rank]
	return cmp.Or(r.stageOperand(&mine.src, in), r.stageOperand(&mine.dst, out), r.stream.Move(&r.staging))
}

func (r *Runner) stageOperand(x *operand, chunk int) error {
	o := &r.operands
	if !x.staged || chunk < 0 || chunk >= o.chunks {
		return nil
	}
	mine := &o.members[r.rank]
	for block := range x.blocks() {
		dst, src := x.view.Range(o.extent(x, block, chunk)), o.part(mine, x, block, chunk)
		if x == &mine.src {
			dst, src = src, dst
		}
		if x.resident {
			r.staging.Copy(src, dst)
		} else if err := r.stream.Copy(dst, src); err != nil {
			return err
		}
	}
	return nil
}
