package intranode

import (
	"context"
	"errors"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// Invariant: a slot's body is read as the type that the round's mode says it was written as, and
// those types hold no pointers.

// location is where an operand lies in the segment.
type location struct {
	extent shmem.Extent
	offset int
}

type locations struct{ dst, src location }

func locationsIn(s *shmem.Slot) *locations { return (*locations)(s.Body()) }

func (r *rounds) mappable(v offload.View) bool {
	s, _ := v.Shared()
	return s != nil && s.Segment == r.cfg.Segment.ID()
}

func locate(v offload.View) location {
	s, offset := v.Shared()
	if s == nil {
		return location{}
	}
	return location{shmem.Extent{Offset: s.Offset, Size: s.Size}, offset}
}

// zeroCopy has each rank fold one slice of all ranks' sources to all ranks' destinations.
// Cost: two rounds, and no copy.
func (r *Runner) zeroCopy(ctx context.Context, c *call.Call) (Path, error) {
	*locationsIn(r.board.NextSlot()) = locations{locate(c.Dst), locate(c.Src)}
	r.exposed = true
	if agreed, err := r.round(ctx, c); !agreed {
		return ZeroCopy.interrupted(err)
	}
	defer r.mappings.Trim()
	dsts, err := r.mapOperands(c)
	if err != nil {
		return ZeroCopy, err
	}
	width := c.Kernel.Type.Size
	first, count := evenly(c.Count, r.size).of(r.rank)
	pass := fold.Pass{Ranks: r.size, Bypass: c.Src.Size() >= fold.BypassFrom && c.Dst.Pointer() != c.Src.Pointer()}
	for skip := first; count > 0; count -= skip {
		advance(dsts, skip*width)
		advance(r.srcs, skip*width)
		skip = min(count, max(checkEvery/r.size/width, 1))
		if err := ctx.Err(); err != nil {
			return ZeroCopy, err
		}
		if !r.foldInPlace(c.Kernel, pass, dsts, skip) {
			return ZeroCopy, r.cfg.Comm.Err()
		}
		if err := r.checkSources(); err != nil {
			return ZeroCopy, err
		}
	}
	return ZeroCopy, r.laterRound(ctx, c)
}

// foldInPlace folds r.srcs to dsts, and reports false if it must not because the board is broken.
func (r *Runner) foldInPlace(k *fold.Kernel, pass fold.Pass, dsts []unsafe.Pointer, count int) bool {
	lease := r.board.Lease()
	if !lease.Acquire(shmem.BoardLease) {
		return false
	}
	defer lease.Release() // also if a user's operator panics
	k.Fold(pass, dsts, r.srcs, count)
	return true
}

// checkSources returns an error if a fold may have read zeros in place of a dead member's source. That
// member may have published its last round before it died, so the round would not fail. This rank then
// does not publish its own, which keeps every other rank from returning the result too.
func (r *Runner) checkSources() error {
	for member, s := range r.board.Slots() {
		if member != r.rank && r.cfg.Segment.Reclaimed(locationsIn(s).src.extent.Owner()) {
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

func advance(pointers []unsafe.Pointer, bytes int) {
	for i := range pointers {
		pointers[i] = unsafe.Add(pointers[i], bytes)
	}
}

// mapOperands points r.srcs at all sources, and returns all destinations.
func (r *Runner) mapOperands(c *call.Call) (dsts []unsafe.Pointer, err error) {
	dsts = r.dsts[:0]
	for member, s := range r.board.Slots() {
		dst, src := c.Dst.Pointer(), c.Src.Pointer()
		if member != r.rank {
			src, err = r.mapOperand(locationsIn(s).src, c.Src.Size())
			if err == nil && c.Delivers(member) {
				dst, err = r.mapOperand(locationsIn(s).dst, c.Src.Size())
			}
		}
		if err != nil {
			return nil, err
		}
		r.srcs[member] = src
		if c.Delivers(member) {
			dsts = append(dsts, dst)
		}
	}
	return dsts, nil
}

func (r *rounds) mapOperand(l location, size int) (unsafe.Pointer, error) {
	b, err := r.mappings.Map(l.extent)
	if err != nil {
		return nil, err
	}
	if l.offset < 0 || l.offset > len(b)-size {
		return nil, errors.New("a neighbour's operand lies outside its buffer")
	}
	return unsafe.Pointer(&b[l.offset]), nil
}
