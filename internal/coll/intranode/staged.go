package intranode

import (
	"cmp"
	"context"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// Invariant: dst and src are count elements of host memory, or dst is empty on a rank that gets no result.

// staged reduces host memory by copying it through the board.
func (r *Runner) staged(ctx context.Context, c *call.Call, dst, src offload.View, count int) (path Path, err error) {
	pass := fold.Pass{Ranks: r.size, Bypass: c.Dst.Size() >= fold.BypassFrom && !c.InPlace && !c.Dst.OnDevice()}
	if r.prefersSlices(c) {
		path, err = r.sliced(ctx, c, pass, dst, src, count)
	} else {
		path, err = r.whole(ctx, c, pass, dst, src, count)
	}
	r.forgetOperands()
	return path, err
}

func (r *Runner) prefersSlices(c *call.Call) bool {
	switch {
	case c.Src.Size() < r.limits.slicedFrom || c.Kernel.ResultSize > r.limits.slice:
		return false
	case r.size > 2:
		return true
	case c.Kernel.IsWide(): // two ranks move fewer bytes if they exchange their sources than if they exchange wide results
		return false
	}
	// One source reaches a root sooner than two halves cross between the caches. Only a user's operator is slow
	// enough that sharing its arithmetic makes up for that.
	return c.Kind == coll.Allreduce || c.Kernel.Code >= fold.User || !r.limits.auto
}

// foldWithOwn folds count elements of r.srcs, with src as this rank's. The result goes to the board unless onBoard is
// nil, and to dst unless that is empty.
func (r *Runner) foldWithOwn(k *fold.Kernel, pass fold.Pass, onBoard unsafe.Pointer, dst, src offload.View, count int) {
	for {
		to, from, n := dst, src, count
		if src.IsList() || dst.IsList() { // they then have one width
			to, from = dst.Head(), src.Head()
			n = min(from.Size(), cmp.Or(to.Size(), from.Size())) / k.Type.Size
		}
		dsts := r.dsts[:0]
		if onBoard != nil {
			dsts = append(dsts, onBoard)
		}
		if dst.Size() > 0 {
			dsts = append(dsts, to.Pointer())
		}
		r.srcs[r.rank] = from.Pointer()
		k.Fold(pass, dsts, r.srcs, n)
		if n == count {
			return
		}
		bytes := n * k.Type.Size
		r.advance(bytes)
		dst, src, count = dst.From(min(bytes, dst.Size())), src.From(bytes), count-n
		if onBoard != nil {
			onBoard = unsafe.Add(onBoard, bytes)
		}
	}
}

// advance moves on the pointers into the board's slots. This rank's own is set again before its next use.
func (r *Runner) advance(bytes int) {
	for member, p := range r.srcs {
		if member != r.rank {
			r.srcs[member] = unsafe.Add(p, bytes)
		}
	}
}

// whole has every rank publish its vector, and fold the vectors of all ranks.
// Cost: one round for each chunk, in which a rank reads p times the chunk.
func (r *Runner) whole(ctx context.Context, c *call.Call, pass fold.Pass, dst, src offload.View, count int) (Path, error) {
	k := c.Kernel
	total, step := count*k.Type.Size, count
	if most := r.limits.wholeFor(total); total > most {
		step = max(most/k.Type.Size, 1)
	}
	chunks := r.layoutFor(total, c.Kind == coll.Reduce)
	othersNeedSrc := dst.Size() == 0 || c.Kind == coll.Allreduce
	for at := 0; at < count; at += step {
		step = min(step, count-at)
		mine := c.Part(src, at, step)
		if othersNeedSrc {
			chunks.write(chunks.next(), mine)
		}
		if agreed, err := r.chunkRound(ctx, c, at*k.Type.Size, mine.Size()); !agreed {
			return Whole.interrupted(err)
		}
		if dst.Size() > 0 {
			for member, s := range r.board.Slots() {
				r.srcs[member] = chunks.chunkOf(s)
			}
			r.foldWithOwn(k, pass, nil, c.ResultPart(dst, at, step), mine, step)
		}
	}
	return Whole, nil
}

// slicing divides the elements from first to end-1 among the ranks.
type slicing struct{ first, end, each int }

func (s slicing) of(member int) (first, count int) {
	first = min(s.first+member*s.each, s.end)
	return first, min(s.each, s.end-first)
}

// after returns the slicing of the next chunk of count elements, in which no slice is longer than most.
func (s slicing) after(count, ranks, most int) slicing {
	end := min(s.end+ranks*most, count)
	return slicing{s.end, end, (end - s.end + ranks - 1) / ranks}
}

// sliced gives each rank one slice of every chunk to fold. What a rank publishes has a part for
// each rank: its own part holds its result of the round before, and the others hold its
// contributions to their slices.
// Cost: one round for each chunk and one more, in each of which a rank reads about twice the chunk.
func (r *Runner) sliced(ctx context.Context, c *call.Call, pass fold.Pass, dst, src offload.View, count int) (Path, error) {
	width := c.Kernel.ResultSize
	most := r.limits.slice / width
	chunks := r.layoutFor(r.size*most*width, false)
	part := func(chunk unsafe.Pointer, member int) unsafe.Pointer { return unsafe.Add(chunk, member*most*width) }
	var previous slicing
	current := previous.after(count, r.size, most)
	for member := range r.size {
		if first, n := current.of(member); member != r.rank && n > 0 {
			chunks.write(part(chunks.next(), member), c.Part(src, first, n))
		}
	}
	for {
		if agreed, err := r.chunkRound(ctx, c, current.first*width, (current.end-current.first)*width); !agreed {
			return Sliced.interrupted(err)
		}
		next := current.after(count, r.size, most)
		for member, s := range r.board.Slots() {
			chunk := chunks.chunkOf(s)
			r.srcs[member] = part(chunk, r.rank)
			if member == r.rank {
				continue
			}
			var result, contribution offload.View
			if first, n := previous.of(member); n > 0 && dst.Size() > 0 {
				result = c.ResultPart(dst, first, n)
			}
			if first, n := next.of(member); n > 0 {
				contribution = c.Part(src, first, n)
			}
			r.takeAndGive(chunks, result, part(chunk, member), part(chunks.next(), member), contribution, pass.Bypass)
		}
		if current.first == count {
			return Sliced, nil
		}
		if first, n := current.of(r.rank); n > 0 {
			r.foldSlice(c, pass, part(chunks.next(), r.rank), c.ResultPart(dst, first, n), c.Part(src, first, n), n)
		}
		previous, current = current, next
	}
}

// takeAndGive fills dst from one place on the board, and writes src to another. Either may be empty. In the buffer of two
// ranks those are the same place, and one pass does both.
func (r *Runner) takeAndGive(chunks layout, dst offload.View, from, to unsafe.Pointer, src offload.View, bypass bool) {
	if size := dst.Size(); from == to && size > 0 && size == src.Size() && !dst.IsList() && !src.IsList() {
		shmem.Exchange(dst.Bytes(), unsafe.Slice((*byte)(from), size), src.Bytes(), bypass)
		r.refilled += size
		return
	}
	if dst.Size() > 0 {
		offload.CopyOnHost(dst, offload.HostView(from, dst.Size()), bypass)
	}
	if src.Size() > 0 {
		chunks.write(to, src)
	}
}

// foldSlice folds this rank's slice to the board, where other ranks need the result, and to dst.
func (r *Runner) foldSlice(c *call.Call, pass fold.Pass, onBoard unsafe.Pointer, dst, src offload.View, count int) {
	switch {
	case dst.Size() > 0 && c.Kind == coll.Reduce:
		r.foldWithOwn(c.Kernel, pass, nil, dst, src, count)
	case pass.Bypass: // the copy on the board must stay in the cache, so only a separate copy can bypass it
		r.foldWithOwn(c.Kernel, fold.Pass{Ranks: pass.Ranks}, onBoard, offload.View{}, src, count)
		offload.CopyOnHost(dst, offload.HostView(onBoard, dst.Size()), true)
	default:
		r.foldWithOwn(c.Kernel, pass, onBoard, dst, src, count)
	}
}
