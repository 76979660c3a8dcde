package intranode

import (
	"cmp"
	"slices"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// recorder records a leader's kernels ahead of their launch, for a call in which no member stages an operand.
type recorder struct {
	operands operands
	queue    kernelQueue
}

// record maps what this rank's kernels access, passes each loan to borrowed, and records the kernels.
func (r *recorder) record(cfg *Config, d *offload.Device, c *call.Call, slots []*shmem.Slot, leaders []int,
	kernels *offload.Recording, borrowed func(member int, loan offload.Loan),
) (err error) {
	o, q, rank := &r.operands, &r.queue, cfg.Group.Rank
	o.read(c, slots, rank, leaders, true, 0)
	defer o.forget()
	if err := o.checkLengths(c); err != nil {
		return err
	}
	q.operands, q.stream, q.leader, q.slice, q.slices = o, kernels.Reset(d), rank, slices.Index(leaders, rank), len(leaders)
	for i := range o.members {
		m := &o.members[i]
		reads, writes := q.accesses(i, c.Kind.Shape().Folds)
		for _, x := range [...]*operand{&m.src, &m.dst} {
			if i == rank || err != nil || x == &m.src && !reads || x == &m.dst && !writes {
				continue
			}
			var loan offload.Loan
			if loan, err = x.borrow(cfg, d, i); err == nil {
				loan.Keep()
				x.view = loan.View
				borrowed(i, loan)
			}
		}
	}
	if err != nil || o.step == 0 {
		return err
	}
	return q.queue(c, 0)
}

// standIns is device memory that takes the place of operands which the neighbours cannot map. Either may be empty,
// and they are the same if the operands are.
type standIns struct{ dst, src offload.View }

// export makes sure that the neighbours can map the operands of c, which it replaces where they cannot.
func (s *standIns) export(cfg *Config, d *offload.Device, c *call.Call, alloc func(size int) (offload.View, error)) (err error) {
	exports := func(v offload.View) bool {
		var e export
		e.set(cfg, d, c, v)
		return !e.staged
	}
	replace := func(operand, stand *offload.View) error {
		if exports(*operand) {
			return nil
		}
		if *stand, err = alloc(operand.Size()); err == nil && !exports(*stand) {
			return errScratch
		}
		*operand = *stand
		return err
	}
	_, same := offload.Overlap(c.Dst, c.Src)
	if err := replace(&c.Src, &s.src); err != nil || same {
		c.Dst, s.dst = cmp.Or(s.src, c.Dst), s.src
		return err
	}
	err = replace(&c.Dst, &s.dst)
	c.InPlace = c.InPlace && s.src.Size()+s.dst.Size() == 0
	return err
}

func (s *standIns) free(o *offload.Operation) {
	for _, v := range [...]offload.View{s.dst, s.src} {
		if v.Size() > 0 {
			o.Free(v)
		}
	}
	*s = standIns{}
}
