package intranode

import (
	"cmp"
	"context"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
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
	}
	// Two ranks move fewer bytes if they exchange their sources than if they exchange wide results. If they are far
	// apart, a source reaches a root sooner through memory than two halves cross between their caches.
	return !c.Kernel.IsWide() && (c.Kind == coll.Allreduce || !r.distance.far || !r.limits.auto)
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
	if total > r.limits.whole {
		step = max(r.limits.whole/k.Type.Size, 1)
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
	for at := 0; ; {
		current := slicing{at, min(at+r.size*most, count), most}
		if current.end-at < r.size*most {
			current.each = (current.end - at + r.size - 1) / r.size
		}
		for member := range r.size {
			if first, n := current.of(member); member != r.rank && n > 0 {
				chunks.write(part(chunks.next(), member), c.Part(src, first, n))
			}
		}
		if agreed, err := r.chunkRound(ctx, c, at*width, (current.end-at)*width); !agreed {
			return Sliced.interrupted(err)
		}
		for member, s := range r.board.Slots() {
			if first, n := previous.of(member); member != r.rank && n > 0 && dst.Size() > 0 {
				offload.CopyOnHost(c.ResultPart(dst, first, n), offload.HostView(part(chunks.chunkOf(s), member), n*width), pass.Bypass)
			}
			r.srcs[member] = part(chunks.chunkOf(s), r.rank)
		}
		if at == count {
			return Sliced, nil
		}
		if first, n := current.of(r.rank); n > 0 {
			r.foldSlice(c, pass, part(chunks.next(), r.rank), c.ResultPart(dst, first, n), c.Part(src, first, n), n)
		}
		previous, at = current, current.end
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
