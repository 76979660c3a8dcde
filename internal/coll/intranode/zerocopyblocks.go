package intranode

import (
	"cmp"
	"context"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/shmem"
)

// Invariant: the operands are no lists. In the first round a slot's body holds the rank's locations, and then a blockExtent
// for each member. A block of a neighbour is accessed only under the board's lease.

// pushPiece is how much of a source goes to one destination before it goes to the next. It stays in the cache meanwhile.
const pushPiece = 32 << 10

// blockExtent is the elements of a rank's operand that one member accesses.
type blockExtent struct{ first, count int }

func (r *Runner) blockExtentsIn(s *shmem.Slot) []blockExtent {
	return unsafe.Slice((*blockExtent)(unsafe.Add(s.Body(), unsafe.Sizeof(locations{}))), r.size)
}

// pushes reports whether each rank writes its blocks to the destinations, and does not read the others' sources. That
// leaves a source in the cache of its owner, who will write it again. A root does not write for many ranks, since
// those can read at the same time.
func (r *Runner) pushes(c *call.Call) bool {
	s := c.Kind.Shape()
	return !s.Folds && (s.Flow != coll.FromRoot || c.Kind == coll.Bcast && r.size == 2)
}

// mayAccessBlocks reports whether the slot has space for the extents, and no rank would overwrite what is yet to be read.
func (r *Runner) mayAccessBlocks(c *call.Call) bool {
	s := c.Kind.Shape()
	fits := int(unsafe.Sizeof(locations{}))+r.size*int(unsafe.Sizeof(blockExtent{})) <= r.board.SlotSize()
	return fits && (!c.InPlace || s.SrcCut != s.DstCut)
}

// zeroCopyBlocks carries out any collective but an allreduce or a reduce, on the operands where they are.
// Cost: two rounds, and one copy or fold of each block.
func (r *Runner) zeroCopyBlocks(ctx context.Context, c *call.Call) (Path, error) {
	slot, pushes := r.board.NextSlot(), r.pushes(c)
	*locationsIn(slot) = r.located
	for member := range r.size {
		e := &r.blockExtentsIn(slot)[member]
		if pushes {
			e.first, e.count = c.DstBlock(member)
		} else {
			e.first, e.count = c.SrcBlock(member)
		}
	}
	r.exposed = true
	defer r.unmapBlocks()
	if agreed, err := r.round(ctx, c); !agreed {
		return ZeroCopyBlocks.interrupted(err)
	}
	longest, err := r.mapBlocks(c, pushes)
	if err != nil {
		return ZeroCopyBlocks, cmp.Or(r.checkSources(), err)
	}
	for at, step := 0, max(checkEvery/r.size/c.Type.Size, 1); at < longest; at += step {
		if err := ctx.Err(); err != nil {
			return ZeroCopyBlocks, err
		}
		if !r.accessBlocks(c, pushes, at, min(step, longest-at)) {
			return ZeroCopyBlocks, r.cfg.Comm.Err()
		}
		if err := r.checkSources(); err != nil {
			return ZeroCopyBlocks, err
		}
	}
	return ZeroCopyBlocks, r.laterRound(ctx, c)
}

// mapBlocks finds the block that this rank accesses of each member, and returns the elements of the longest.
func (r *Runner) mapBlocks(c *call.Call, pushes bool) (longest int, err error) {
	if r.blocks == nil {
		r.blocks = make([][]byte, r.size)
	}
	for member, slot := range r.board.Slots() {
		from, to, operand, own := member, r.rank, locationsIn(slot).src, c.Src
		_, count := c.DstBlock(member)
		if pushes {
			from, to, operand, own = r.rank, member, locationsIn(slot).dst, c.Dst
			_, count = c.SrcBlock(member)
		}
		if lowest, end := c.Kind.Shape().Sources(to, r.size, c.Root); from < lowest || from >= end || c.Kind == coll.Bcast && to == from {
			continue
		}
		e, width := r.blockExtentsIn(slot)[r.rank], c.Type.Size
		switch {
		case e.count != count && pushes:
			return 0, call.WrongLength(to, e.count, from, count)
		case e.count != count:
			return 0, call.WrongLength(to, count, from, e.count)
		case count == 0:
			continue
		case member != r.rank:
			if own, err = r.mapOperand(operand); err != nil {
				return 0, err
			}
		}
		if e.first < 0 || e.first > own.Size()/width-count {
			return 0, errOutside
		}
		r.blocks[member], longest = c.Part(own, e.first, count).Bytes(), max(longest, count)
	}
	return longest, nil
}

// unmapBlocks keeps the call's memory from staying alive or mapped.
func (r *Runner) unmapBlocks() {
	clear(r.blocks)
	clear(r.srcs)
	r.forgetOperands()
	r.mappings.Trim()
}

// accessBlocks writes or reads some elements of every block. It must not if the board is broken, and then reports that it
// has no lease.
func (r *Runner) accessBlocks(c *call.Call, pushes bool, at, count int) (leased bool) {
	lease, width := r.board.Lease(), c.Type.Size
	if !lease.Acquire(shmem.BoardLease) {
		return false
	}
	defer lease.Release() // also if a user's operator panics
	if pushes {
		for from, end := at*width, (at+count)*width; from < end; from += pushPiece {
			r.push(c, from, min(from+pushPiece, end))
		}
		return true
	}
	for member, block := range r.blocks {
		if at*width < len(block) {
			r.srcs[member] = unsafe.Pointer(&block[at*width])
		}
	}
	r.writeResult(c, at, count)
	return true
}

// push copies the bytes from first to end-1 of each block of the source to its destination.
func (r *Runner) push(c *call.Call, first, end int) {
	for i := range r.size {
		to := (r.rank + i) % r.size
		dst := r.blocks[to]
		if first >= len(dst) {
			continue
		}
		src := blockOf(c, c.Src, c.SrcBlock, to)
		if &src[0] == &dst[0] {
			continue
		}
		how, piece := overOwn, dst[first:min(end, len(dst))]
		if r.distance.far && to != r.rank || locationsIn(r.board.Slots()[to]).dst.size >= fold.BypassFrom {
			how = pastCache
			r.bypassed += len(piece)
		}
		how.copy(piece, src[first:])
	}
}
