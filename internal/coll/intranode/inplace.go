package intranode

import (
	"context"
	"errors"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/shmem"
)

// Invariant: a body is read as the type that its round's mode says it was written as, and
// those types hold no pointers.

// location is where an operand lies in the segment.
type location struct {
	extent shmem.Extent
	offset int
}

type locations struct{ dst, src location }

func locationsIn(s *shmem.Slot) *locations { return (*locations)(s.Body()) }

func (r *Reducer) mappable(v offload.View) bool {
	s, _ := v.Shared()
	return s != nil && s.Segment == r.group.Job.SegmentID
}

func locate(v offload.View) location {
	s, offset := v.Shared()
	if s == nil {
		return location{}
	}
	return location{shmem.Extent{Offset: s.Offset, Size: s.Size}, offset}
}

// inPlace has each rank fold one slice of everybody's sources to everybody's destinations.
// Cost: two rounds, and no copy.
func (r *Reducer) inPlace(ctx context.Context) error {
	c := &r.group.Call
	*locationsIn(r.board.Next()) = locations{locate(c.Dst), locate(c.Src)}
	r.exposed = true
	if err := r.meet(ctx); err != nil {
		return err
	}
	r.algorithm = settings.Sliced
	dsts, err := r.mapOperands()
	if err != nil {
		return err
	}
	width := c.Kernel.Type.Size
	first, count := evenly(c.Count, r.size).of(r.rank)
	pass := fold.Pass{Ranks: r.size, Bypass: c.Src.Size() >= bypassFrom && c.Dst.Pointer() != c.Src.Pointer()}
	for skip := first; count > 0; count -= skip {
		advance(dsts, skip*width)
		advance(r.srcs, skip*width)
		skip = min(count, max(checkEvery/r.size/width, 1))
		if err := ctx.Err(); err != nil {
			return err
		}
		if !r.board.BeginTouch() {
			return r.group.Err()
		}
		r.touch(pass, dsts, skip)
	}
	return r.meet(ctx)
}

func (r *Reducer) touch(pass fold.Pass, dsts []unsafe.Pointer, count int) {
	defer r.board.EndTouch() // also if a user's operator panics
	r.group.Call.Kernel.Fold(pass, dsts, r.srcs, count)
}

// evenly divides a vector into parts that start on cache lines where the vector does.
func evenly(count, parts int) slicing {
	each := (count + parts - 1) / parts
	return slicing{0, count, (each + line - 1) / line * line}
}

func advance(pointers []unsafe.Pointer, bytes int) {
	for i := range pointers {
		pointers[i] = unsafe.Add(pointers[i], bytes)
	}
}

// mapOperands points r.srcs at all sources, and returns all destinations.
func (r *Reducer) mapOperands() ([]unsafe.Pointer, error) {
	c := &r.group.Call
	r.windows.Trim()
	dsts := r.dsts[:0]
	for member, s := range r.board.Posts() {
		dst, src, err := c.Dst.Pointer(), c.Src.Pointer(), error(nil)
		if where := locationsIn(s); member != r.rank {
			if src, err = r.window(where.src); err == nil && c.Delivers(member) {
				dst, err = r.window(where.dst)
			}
		}
		if err != nil {
			return nil, err
		}
		if r.srcs[member] = src; c.Delivers(member) {
			dsts = append(dsts, dst)
		}
	}
	return dsts, nil
}

func (r *Reducer) window(l location) (unsafe.Pointer, error) {
	b, err := r.windows.Map(l.extent)
	if err != nil {
		return nil, err
	}
	if l.offset < 0 || l.offset > len(b)-r.group.Call.Src.Size() {
		return nil, errors.New("a neighbour's operand lies outside its buffer")
	}
	return unsafe.Pointer(&b[l.offset]), nil
}
