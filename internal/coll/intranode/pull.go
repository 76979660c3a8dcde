package intranode

import (
	"context"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/shmem"
)

// Invariant: the operands are in host memory. A place holds step elements, and the places
// of one post fit a slot.

// pull carries out any collective: every rank posts a chunk of each block of its source,
// and takes from the others' posts what its result needs.
// Cost: one round per chunk of the longest block.
func (r *Reducer) pull(ctx context.Context) error {
	c, b := &r.group.Call, r.board
	s, width := c.Kind.Shape(), c.Type.Size
	longest, err := r.longest(ctx, s)
	if err != nil {
		return err
	}
	room, places := r.limits.whole, 1
	if s.SrcCut {
		room, places = r.limits.slice, r.size
	}
	step, skip := max(min(room/width, longest), 1), 0
	if places*step*width > toLine+line {
		skip = toLine
	}
	place := func(post *shmem.Slot, reader int) unsafe.Pointer {
		return unsafe.Add(post.Body(), skip+reader%places*step*width)
	}
	defer func() { clear(r.srcs); clear(r.dsts) }()
	for at := 0; at == 0 || at < longest; at += step {
		for reader := 0; reader < places && c.Src.Size() > 0; reader++ {
			if first, n := c.SrcBlock(reader); n > at && (!s.SrcCut || reader != r.rank) {
				publish(place(b.Next(), reader), unsafe.Add(c.Src.Pointer(), (first+at)*width), min(step, n-at)*width)
			}
		}
		if err := r.step(ctx, at*width*places, step*width*places); err != nil {
			return err
		}
		for member, post := range b.Posts() {
			r.srcs[member] = place(post, r.rank)
		}
		if first, n := c.SrcBlock(r.rank); n > at && c.Src.Size() > 0 {
			r.srcs[r.rank] = unsafe.Add(c.Src.Pointer(), (first+at)*width)
		}
		if c.Dst.Size() > 0 {
			r.take(s, at, step)
		}
	}
	return nil
}

// take makes a chunk of each block of the result from r.srcs.
func (r *Reducer) take(s *coll.Shape, at, step int) {
	c := &r.group.Call
	lowest, end := s.Sources(r.rank, r.size, c.Root)
	bypass := c.Dst.Size() >= bypassFrom && !c.InPlace
	for from := lowest; from < end; from++ {
		first, n := c.DstBlock(from)
		if n <= at {
			continue
		}
		dst, count := unsafe.Add(c.Dst.Pointer(), (first+at)*c.Type.Size), min(step, n-at)
		if s.Folds {
			r.dsts[0] = dst
			c.Kernel.Fold(fold.Pass{Ranks: end, Bypass: bypass}, r.dsts[:1], r.srcs[:end], count)
			return
		}
		if dst != r.srcs[from] {
			fold.Copy(dst, r.srcs[from], count*c.Type.Size, bypass)
		}
	}
}

// longest returns the elements of the longest block that any rank has.
func (r *Reducer) longest(ctx context.Context, s *coll.Shape) (longest int, err error) {
	c := &r.group.Call
	if s.Lengths == coll.Equal {
		return c.Count, nil
	}
	// A post holds the length of the block for each rank, and then the longest.
	lengths := func(post *shmem.Slot) []int { return unsafe.Slice((*int)(post.Body()), r.size+1) }
	mine := lengths(r.board.Next())
	for member := range r.size {
		_, given := c.SrcBlock(member)
		_, gotten := c.DstBlock(member)
		mine[member], longest = given, max(longest, given, gotten)
	}
	if mine[r.size] = longest; s.Lengths == coll.Known {
		return longest, nil
	}
	if err := r.meet(ctx); err != nil {
		return 0, err
	}
	lowest, end := s.Sources(r.rank, r.size, c.Root)
	for member, post := range r.board.Posts() {
		theirs := lengths(post)
		if _, expected := c.DstBlock(member); member >= lowest && member < end && theirs[r.rank] != expected {
			return 0, call.WrongLength(r.rank, expected, member, theirs[r.rank])
		}
		longest = max(longest, theirs[r.size])
	}
	return longest, nil
}
