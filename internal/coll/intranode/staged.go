package intranode

import (
	"context"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/shmem"
)

// Invariant: dst and src point at count elements, or dst is nil on a rank that gets no result. A
// rank never publishes more than the limits allow, and the limits fit in a slot.

const (
	// toCacheLine is the distance from the start of a slot's body to its first whole cache line.
	toCacheLine = cacheLine - shmem.BodyOffset
	// besideFlag is how much of a body lies in the pair of cache lines that holds the slot's flag.
	besideFlag = toCacheLine + cacheLine
)

// tiny is the fast path for vectors of up to 96 bytes, which are stored beside the flag. It
// publishes what whole would, so ranks may differ in which of the two they take.
func (r *Runner) tiny(ctx context.Context, c *call.Call) (Path, error) {
	b := r.board
	copy(unsafe.Slice((*byte)(b.NextSlot().Body()), c.Src.Size()), c.Src.Bytes())
	if agreed, err := r.round(ctx, c); !agreed {
		return Tiny.interrupted(err)
	}
	if c.Dst.Size() == 0 {
		return Tiny, nil
	}
	for member, s := range b.Slots() {
		r.srcs[member] = s.Body()
	}
	dst := [1]unsafe.Pointer{c.Dst.Pointer()}
	c.Kernel.Fold(fold.Pass{Ranks: r.size}, dst[:], r.srcs, c.Count)
	return Tiny, nil
}

// staged reduces host memory by copying it through the board.
func (r *Runner) staged(ctx context.Context, c *call.Call, dst, src unsafe.Pointer, count int) (path Path, err error) {
	pass := fold.Pass{Ranks: r.size, Bypass: c.Dst.Size() >= fold.BypassFrom && dst != src && !c.Dst.OnDevice()}
	if c.Src.Size() >= r.limits.slicedFrom && c.Kernel.Type.Size <= r.limits.slice {
		path, err = r.sliced(ctx, c, pass, dst, src, count)
	} else {
		path, err = r.whole(ctx, c, pass, dst, src, count)
	}
	r.dsts[0], r.srcs[r.rank] = nil, nil
	return path, err
}

// layout says where on the board the chunks of a call lie.
type layout struct {
	board  *shmem.Board
	paired bool // they are in the board's PairBuffer
	offset int  // from the start of a slot's body, otherwise
}

// layoutFor returns the layout for a call that publishes this many bytes in a round.
func (r *Runner) layoutFor(bytes int) layout {
	if bytes <= besideFlag {
		return layout{board: r.board} // sharing the flag's cache lines matters more than alignment
	}
	return layout{r.board, r.size == 2, toCacheLine}
}

// next returns where this rank writes its chunk for the next round. With two ranks, that is where
// it reads the other's chunk in this round.
func (l layout) next() unsafe.Pointer { return l.chunkOf(l.board.NextSlot()) }

func (l layout) chunkOf(s *shmem.Slot) unsafe.Pointer {
	if l.paired {
		return l.board.PairBuffer()
	}
	return unsafe.Add(s.Body(), l.offset)
}

func copyToBoard(dst, src unsafe.Pointer, bytes int) {
	shmem.Copy(unsafe.Slice((*byte)(dst), bytes), unsafe.Slice((*byte)(src), bytes))
}

// whole has every rank publish its vector, and fold the vectors of all ranks.
// Cost: one round for each chunk, in which a rank reads p times the chunk.
func (r *Runner) whole(ctx context.Context, c *call.Call, pass fold.Pass, dst, src unsafe.Pointer, count int) (Path, error) {
	k := c.Kernel
	total, step := count*k.Type.Size, count
	if total > r.limits.whole {
		step = max(r.limits.whole/k.Type.Size, 1)
	}
	chunks := r.layoutFor(total)
	othersNeedSrc := dst == nil || c.Kind == coll.Allreduce
	for offset := 0; count > 0; count -= step {
		step = min(step, count)
		bytes, mine := step*k.Type.Size, unsafe.Add(src, offset)
		if othersNeedSrc {
			copyToBoard(chunks.next(), mine, bytes)
		}
		if agreed, err := r.chunkRound(ctx, c, offset, bytes); !agreed {
			return Whole.interrupted(err)
		}
		if dst != nil {
			for member, s := range r.board.Slots() {
				r.srcs[member] = chunks.chunkOf(s)
			}
			r.dsts[0], r.srcs[r.rank] = unsafe.Add(dst, offset), mine
			k.Fold(pass, r.dsts[:1], r.srcs, step)
		}
		offset += bytes
	}
	return Whole, nil
}

// slicing divides the elements from first to end-1 among the ranks.
type slicing struct{ first, end, each int }

func (s slicing) of(member int) (first, count int) {
	first = min(s.first+member*s.each, s.end)
	return first, min(s.each, s.end-first)
}

// sliced gives each rank one slice of every chunk to fold. What a rank publishes has a part for
// each rank: its own part holds its result of the round before, and the others hold its
// contributions to their slices.
// Cost: one round for each chunk and one more, in each of which a rank reads about twice the chunk.
func (r *Runner) sliced(ctx context.Context, c *call.Call, pass fold.Pass, dst, src unsafe.Pointer, count int) (Path, error) {
	width := c.Kernel.Type.Size
	most := r.limits.slice / width
	chunks := r.layoutFor(r.size * most * width)
	part := func(chunk unsafe.Pointer, member int) unsafe.Pointer { return unsafe.Add(chunk, member*most*width) }
	var previous slicing
	for at := 0; ; {
		current := slicing{at, min(at+r.size*most, count), most}
		if current.end-at < r.size*most {
			current.each = (current.end - at + r.size - 1) / r.size
		}
		for member := range r.size {
			if first, n := current.of(member); member != r.rank && n > 0 {
				copyToBoard(part(chunks.next(), member), unsafe.Add(src, first*width), n*width)
			}
		}
		if agreed, err := r.chunkRound(ctx, c, at*width, (current.end-at)*width); !agreed {
			return Sliced.interrupted(err)
		}
		for member, s := range r.board.Slots() {
			if first, n := previous.of(member); member != r.rank && n > 0 && dst != nil {
				fold.Copy(unsafe.Add(dst, first*width), part(chunks.chunkOf(s), member), n*width, pass.Bypass)
			}
			r.srcs[member] = part(chunks.chunkOf(s), r.rank)
		}
		if at == count {
			return Sliced, nil
		}
		if first, n := current.of(r.rank); n > 0 {
			r.srcs[r.rank] = unsafe.Add(src, first*width)
			r.foldSlice(c, pass, dst, first*width, part(chunks.next(), r.rank), n)
		}
		previous, at = current, current.end
	}
}

// foldSlice folds r.srcs to the board, where other ranks need the result, and to dst at an offset.
func (r *Runner) foldSlice(c *call.Call, pass fold.Pass, dst unsafe.Pointer, offset int, onBoard unsafe.Pointer, count int) {
	k := c.Kernel
	if dst != nil && c.Kind == coll.Reduce {
		r.dsts[0] = unsafe.Add(dst, offset)
		k.Fold(pass, r.dsts[:1], r.srcs, count)
		return
	}
	// The copy on the board must stay in the cache, so only a separate copy can bypass it.
	bypass := pass.Bypass
	pass.Bypass = false
	r.dsts[0] = onBoard
	dsts := r.dsts[:1]
	if dst != nil && !bypass {
		dsts = append(dsts, unsafe.Add(dst, offset))
	}
	k.Fold(pass, dsts, r.srcs, count)
	r.dsts[1] = nil
	if dst != nil && bypass {
		fold.Copy(unsafe.Add(dst, offset), onBoard, count*k.Type.Size, true)
	}
}
