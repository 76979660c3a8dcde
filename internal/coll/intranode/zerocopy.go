package intranode

import (
	"cmp"
	"context"
	"errors"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// Invariant: a slot's body is read as the type that the round's mode says it was written as, and
// those types hold no pointers.

// sharedOperand is where an operand lies in the segment. Its size is 0 if it is not accessed there.
type sharedOperand struct {
	extent       shmem.Extent
	offset, size int
}

// locations is a slot's body in the mode zeroCopyMode. An operand that is a list has a listing of sharedOperands.
type locations struct {
	dst, src         sharedOperand
	dstList, srcList listing
}

func locationsIn(s *shmem.Slot) *locations { return (*locations)(s.Body()) }

func (r *rounds) mappable(v offload.View) bool {
	s, _ := v.Shared()
	return s != nil && s.Segment == r.cfg.Segment.ID()
}

// locate returns where an operand lies that is mappable.
func locate(v offload.View) sharedOperand {
	s, offset := v.Shared()
	return sharedOperand{shmem.Extent{Offset: s.Offset, Size: s.Size}, offset, v.Size()}
}

func (r *rounds) locateIfMappable(v offload.View) (sharedOperand, bool) {
	if !r.mappable(v) {
		return sharedOperand{}, false
	}
	return locate(v), true
}

// locateOperands reports whether the neighbours can map this rank's operands, and if so notes where they are.
func (r *Runner) locateOperands(c *call.Call) bool {
	describe := func(v offload.View, o *sharedOperand, l *listing) (ok bool) {
		if v.Size() == 0 {
			return true
		}
		// Of a list this is the first part, whose extent tells checkSources who owns the memory.
		if *o, ok = r.locateIfMappable(v.Head()); ok && v.IsList() {
			*l, ok = publishList(r.cfg.Windows, c, v, r.locateIfMappable)
		}
		return ok
	}
	mine := &r.located
	*mine = locations{}
	return describe(c.Src, &mine.src, &mine.srcList) && describe(c.Dst, &mine.dst, &mine.dstList)
}

// zeroCopy has each rank fold one slice of all ranks' sources to all ranks' destinations.
// Cost: two rounds, and no copy.
func (r *Runner) zeroCopy(ctx context.Context, c *call.Call) (Path, error) {
	*locationsIn(r.board.NextSlot()) = r.located
	r.exposed = true
	keep := false
	defer func() {
		if !keep {
			r.unmapPieces()
		}
	}()
	if agreed, err := r.round(ctx, c); !agreed {
		return ZeroCopy.interrupted(err)
	}
	if err := r.mapPieces(c); err != nil {
		return ZeroCopy, cmp.Or(r.checkSources(), err)
	}
	pass := fold.Pass{Ranks: r.size, Bypass: c.Count*c.Kernel.ResultSize >= fold.BypassFrom && !c.InPlace}
	for next := 0; next < len(r.pieces.counts); {
		if err := ctx.Err(); err != nil {
			return ZeroCopy, err
		}
		var leased bool
		if next, leased = r.foldPieces(c.Kernel, pass, next); !leased {
			return ZeroCopy, r.cfg.Comm.Err()
		}
		if err := r.checkSources(); err != nil {
			return ZeroCopy, err
		}
	}
	err := r.laterRound(ctx, c)
	keep = r.bound && c.Group != nil && err == nil
	return ZeroCopy, err
}

// foldPieces folds the pieces from one on until it is time for a check, and returns the index of the next. It must not if
// the board is broken, and then reports that it has no lease.
func (r *Runner) foldPieces(k *fold.Kernel, pass fold.Pass, index int) (next int, leased bool) {
	lease, p := r.board.Lease(), &r.pieces
	if !lease.Acquire(shmem.BoardLease) {
		return index, false
	}
	defer lease.Release() // also if a user's operator panics
	for left := r.longestPiece(k); index < len(p.counts) && p.counts[index] <= left; index++ {
		dsts, srcs := p.operands(index)
		k.Fold(pass, dsts, srcs, p.counts[index])
		left -= p.counts[index]
	}
	return index, true
}

// checkSources returns an error if this rank may have read zeros in place of a dead member's source. That
// member may have published its last round before it died, so the round would not fail. This rank then
// does not publish its own, which keeps every other rank from returning the result too.
func (r *Runner) checkSources() error {
	for member, s := range r.board.Slots() {
		if src := &locationsIn(s).src; member != r.rank && src.size > 0 && r.cfg.Segment.Reclaimed(src.extent.Owner()) {
			return r.cfg.Comm.Lost(member)
		}
	}
	return nil
}

// evenly divides a vector into parts that start on cache lines if the vector does.
func evenly(count, parts int) slicing {
	each := (count + parts - 1) / parts
	return slicing{0, count, (each + cacheLine - 1) / cacheLine * cacheLine}
}

var errOutside = errors.New("a neighbour's operand lies outside its buffer")

func (r *rounds) mapOperand(o sharedOperand) (offload.View, error) {
	b, err := r.mappings.Map(o.extent)
	if err != nil {
		return offload.View{}, err
	}
	if o.offset < 0 || o.size <= 0 || o.offset > len(b)-o.size {
		return offload.View{}, errOutside
	}
	return offload.BytesView(b[o.offset:][:o.size]), nil
}
