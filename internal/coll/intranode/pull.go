package intranode

import (
	"context"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/shmem"
)

// Invariant: the operands are in host memory. A part of a slot holds step elements, and all the
// parts together fit in the slot.

// pull carries out any collective. In each round every rank publishes a chunk of each block of its
// source, and takes from the others' slots what its result needs.
// Cost: one round for each chunk of the longest block, and one more if the lengths are private.
func (r *Runner) pull(ctx context.Context, c *call.Call) (Path, error) {
	b, s, width := r.board, c.Kind.Shape(), c.Type.Size
	longest, agreed, err := r.longestBlock(ctx, c)
	if !agreed {
		return Pull.interrupted(err)
	}
	if r.size == 2 && s.Flow == coll.AllToAll && !s.Folds && longest*width > besideFlag {
		return r.exchange(ctx, c, longest*width)
	}
	space, parts := r.limits.wholeFor(longest*width), 1
	if s.SrcCut {
		space, parts = r.limits.slice, r.size-1
	}
	step := max(min(space/width, longest), 1)
	chunks := r.layoutFor(parts*step*width, s.Flow != coll.AllToAll)
	// A writer's chunk has a part for each of the other ranks, or one for all.
	partFor := func(chunk unsafe.Pointer, writer, reader int) unsafe.Pointer {
		if !s.SrcCut {
			return chunk
		}
		if reader > writer {
			reader--
		}
		return unsafe.Add(chunk, reader*step*width)
	}
	publish := func(reader, at int) {
		if first, n := c.SrcBlock(reader); n > at {
			chunks.write(partFor(chunks.next(), r.rank, reader), c.Part(c.Src, first+at, min(step, n-at)))
		}
	}
	defer r.forgetOperands()
	for at := 0; at == 0 || at < longest; at += step {
		switch {
		case c.Src.Size() == 0:
		case s.SrcCut:
			for reader := range r.size {
				if reader != r.rank {
					publish(reader, at)
				}
			}
		case r.isRead(c):
			publish(0, at)
		}
		if agreed, err := r.chunkRound(ctx, c, at*width*parts, step*width*parts); !agreed {
			return Pull.interrupted(err)
		}
		for member, slot := range b.Slots() {
			r.srcs[member] = partFor(chunks.chunkOf(slot), member, r.rank)
		}
		if first, n := c.SrcBlock(r.rank); n > at && c.Src.Size() > 0 {
			r.srcs[r.rank] = unsafe.Add(c.Src.Pointer(), (first+at)*width)
		}
		if c.Dst.Size() > 0 {
			r.writeResult(c, at, step)
		}
	}
	return Pull, nil
}

// isRead reports whether another rank needs this one's source.
func (r *Runner) isRead(c *call.Call) bool {
	switch c.Kind.Shape().Flow {
	case coll.ToRoot:
		return r.rank != c.Root
	case coll.Inclusive, coll.Exclusive:
		return r.rank < r.size-1
	}
	return true
}

// forgetOperands keeps the call's memory from staying alive.
func (r *Runner) forgetOperands() { r.dsts[0], r.dsts[1], r.srcs[r.rank] = nil, nil, nil }

// writeResult makes one chunk of each block of the result from r.srcs.
func (r *Runner) writeResult(c *call.Call, at, step int) {
	s := c.Kind.Shape()
	lowest, end := s.Sources(r.rank, r.size, c.Root)
	bypass := c.Dst.Size() >= fold.BypassFrom && !c.InPlace
	for from := lowest; from < end; from++ {
		first, n := c.DstBlock(from)
		if n <= at {
			continue
		}
		dst, count := unsafe.Add(c.Dst.Pointer(), (first+at)*c.ResultWidth()), min(step, n-at)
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

const lengthSize = int(unsafe.Sizeof(0))

// lengthsIn returns the lengths that a slot holds: that of the publisher's block for each rank, and
// then that of its longest block.
func (r *Runner) lengthsIn(s *shmem.Slot) []int { return unsafe.Slice((*int)(s.Body()), r.size+1) }

// longestBlock returns the elements of the longest block that any rank has. Where the lengths are
// private it takes a round, and agreed is that round's result.
func (r *Runner) longestBlock(ctx context.Context, c *call.Call) (longest int, agreed bool, err error) {
	s := c.Kind.Shape()
	if s.Lengths == coll.Equal {
		return c.Count, true, nil
	}
	mine := r.lengthsIn(r.board.NextSlot())
	for member := range r.size {
		_, sent := c.SrcBlock(member)
		_, received := c.DstBlock(member)
		mine[member], longest = sent, max(longest, sent, received)
	}
	mine[r.size] = longest
	if s.Lengths == coll.Known {
		return longest, true, nil
	}
	if agreed, err := r.round(ctx, c); !agreed {
		return 0, false, err
	}
	lowest, end := s.Sources(r.rank, r.size, c.Root)
	for member, slot := range r.board.Slots() {
		theirs := r.lengthsIn(slot)
		if _, expected := c.DstBlock(member); member >= lowest && member < end && theirs[r.rank] != expected {
			return 0, false, call.WrongLength(r.rank, expected, member, theirs[r.rank])
		}
		longest = max(longest, theirs[r.size])
	}
	return longest, true, nil
}
