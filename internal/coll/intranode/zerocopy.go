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

// inPlace is the state of a call whose operands are folded where they are.
type inPlace struct {
	mine       locations
	lists      []offload.List // the neighbours' destinations and sources, as far as they are lists
	dsts, srcs []offload.View
	walk       offload.Walk
}

// forget keeps the call's memory from staying alive.
func (p *inPlace) forget() {
	for i := range p.lists {
		p.lists[i].Reset()
	}
	clear(p.dsts)
	clear(p.srcs)
	p.dsts, p.srcs = p.dsts[:0], p.srcs[:0]
	p.walk.Drop()
}

// describeInPlace reports whether the neighbours can map this rank's operands, and if so notes where they are.
func (r *Runner) describeInPlace(c *call.Call) bool {
	describe := func(v offload.View, o *sharedOperand, l *listing) (ok bool) {
		switch {
		case v.Size() == 0:
			return true
		case !r.mappable(v.Head()):
			return false
		case v.IsList() && r.cfg.Windows != nil:
			*l, ok = publishList(r.cfg.Windows, c, v, func(part offload.View) (sharedOperand, bool) {
				if !r.mappable(part) {
					return sharedOperand{}, false
				}
				return locate(part), true
			})
		}
		*o = locate(v.Head())
		return ok || !v.IsList()
	}
	mine := &r.inPlace.mine
	*mine = locations{}
	return describe(c.Src, &mine.src, &mine.srcList) && describe(c.Dst, &mine.dst, &mine.dstList)
}

// zeroCopy has each rank fold one slice of all ranks' sources to all ranks' destinations.
// Cost: two rounds, and no copy.
func (r *Runner) zeroCopy(ctx context.Context, c *call.Call) (Path, error) {
	p, k := &r.inPlace, c.Kernel
	*locationsIn(r.board.NextSlot()) = p.mine
	r.exposed = true
	if agreed, err := r.round(ctx, c); !agreed {
		return ZeroCopy.interrupted(err)
	}
	defer r.mappings.Trim()
	defer p.forget()
	if err := r.mapSlices(c); err != nil {
		return ZeroCopy, cmp.Or(r.checkSources(), err)
	}
	pass := fold.Pass{Ranks: r.size, Bypass: c.Count*k.ResultSize >= fold.BypassFrom && !c.InPlace}
	p.walk.Reset(k.ResultSize, k.Type.Size, p.dsts, p.srcs)
	for more := true; more; {
		if err := ctx.Err(); err != nil {
			return ZeroCopy, err
		}
		var leased bool
		if more, leased = r.foldInPlace(k, pass, max(checkEvery/r.size/k.Type.Size, 1)); !leased {
			return ZeroCopy, r.cfg.Comm.Err()
		}
		if err := r.checkSources(); err != nil {
			return ZeroCopy, err
		}
	}
	return ZeroCopy, r.laterRound(ctx, c)
}

// foldInPlace folds up to so many further elements, and reports whether there may be more. It must not if the board is
// broken, and then reports that it has no lease.
func (r *Runner) foldInPlace(k *fold.Kernel, pass fold.Pass, most int) (more, leased bool) {
	lease, walk := r.board.Lease(), &r.inPlace.walk
	if !lease.Acquire(shmem.BoardLease) {
		return false, false
	}
	defer lease.Release() // also if a user's operator panics
	for most > 0 {
		count := walk.Next(most)
		if count == 0 {
			return false, true
		}
		dsts, srcs := walk.Pointers()
		k.Fold(pass, dsts, srcs, count)
		most -= count
	}
	return true, true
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

// mapSlices finds this rank's slice of all sources and of all destinations.
func (r *Runner) mapSlices(c *call.Call) (err error) {
	p := &r.inPlace
	if p.lists == nil && c.Group != nil {
		p.lists = make([]offload.List, 2*r.size)
	}
	first, count := evenly(c.Count, r.size).of(r.rank)
	for member, s := range r.board.Slots() {
		dst, src := c.Dst, c.Src
		if theirs := locationsIn(s); member != r.rank {
			src, err = r.mapWhole(theirs.src, theirs.srcList, 2*member, c.Count*c.Width())
			if err == nil && c.Delivers(member) {
				dst = src
				if theirs.dst != theirs.src || theirs.dstList != theirs.srcList {
					dst, err = r.mapWhole(theirs.dst, theirs.dstList, 2*member+1, c.Count*c.ResultWidth())
				}
			}
		}
		if err != nil {
			return err
		}
		p.srcs = append(p.srcs, c.Part(src, first, count))
		if c.Delivers(member) {
			p.dsts = append(p.dsts, c.ResultPart(dst, first, count))
		}
	}
	return nil
}

// mapWhole maps a neighbour's operand of the given size. If it is a list, its parts are kept in the one with an index.
func (r *Runner) mapWhole(o sharedOperand, l listing, index, size int) (v offload.View, err error) {
	if l.parts == 0 || r.inPlace.lists == nil {
		v, err = r.mapOperand(o)
	} else {
		v, err = r.mapList(l, &r.inPlace.lists[index])
	}
	if err == nil && v.Size() != size {
		err = errOutside
	}
	return v, err
}

func (r *Runner) mapList(l listing, into *offload.List) (offload.View, error) {
	parts, err := readListing[sharedOperand](r.cfg.Windows, l)
	for i := 0; i < len(parts) && err == nil; i++ {
		var part offload.View
		part, err = r.mapOperand(parts[i])
		into.Append(part)
	}
	return into.View(), err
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
