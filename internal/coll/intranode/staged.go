package intranode

import (
	"context"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/shmem"
)

// Invariant: dst and src point at count elements, or dst is nil on a rank that gets no
// result. Nothing past the limits is posted, and the limits fit a slot.

// toLine is the distance from the start of a body to its first whole cache line.
const toLine = line - shmem.BodyOffset

// staged reduces host memory by copying it through the board.
func (r *Reducer) staged(ctx context.Context, dst, src unsafe.Pointer, count int) (err error) {
	c := &r.group.Call
	pass := fold.Pass{Ranks: r.size, Bypass: c.Dst.Size() >= bypassFrom && dst != src && !c.Dst.OnDevice()}
	if r.algorithm == settings.Sliced {
		err = r.sliced(ctx, pass, dst, src, count)
	} else {
		err = r.whole(ctx, pass, dst, src, count)
	}
	r.dsts[0], r.srcs[r.rank] = nil, nil
	return err
}

// bodies finds the places of a call's chunks on the board.
type bodies struct {
	board *shmem.Board
	trade bool
	skip  int
}

// bodiesFor returns where chunks go that fill this many bytes of a post.
func (r *Reducer) bodiesFor(bytes int) bodies {
	if bytes <= toLine+line {
		return bodies{board: r.board} // sharing the flag's cache line matters more than alignment
	}
	return bodies{r.board, r.size == 2, toLine}
}

// next returns this rank's body in the next round, which may be another's in this one.
func (b bodies) next() unsafe.Pointer { return b.of(b.board.Next()) }

func (b bodies) of(post *shmem.Slot) unsafe.Pointer {
	if b.trade {
		return b.board.Trade()
	}
	return unsafe.Add(post.Body(), b.skip)
}

func publish(body, src unsafe.Pointer, bytes int) {
	shmem.Write(unsafe.Slice((*byte)(body), bytes), unsafe.Slice((*byte)(src), bytes))
}

// tiny is whole for a vector that shares the flag's cache lines, where all time is overhead.
func (r *Reducer) tiny(ctx context.Context) error {
	c, b := &r.group.Call, r.board
	copy(unsafe.Slice((*byte)(b.Next().Body()), c.Src.Size()), c.Src.Bytes())
	if err := r.meet(ctx); err != nil || c.Dst.Size() == 0 {
		return err
	}
	for member, s := range b.Posts() {
		r.srcs[member] = s.Body()
	}
	dst := [1]unsafe.Pointer{c.Dst.Pointer()}
	c.Kernel.Fold(fold.Pass{Ranks: r.size}, dst[:], r.srcs, c.Count)
	return nil
}

// whole has every rank post its vector, and fold all of them.
// Cost: one round per chunk, in which a rank reads p times the chunk.
func (r *Reducer) whole(ctx context.Context, pass fold.Pass, dst, src unsafe.Pointer, count int) error {
	k := r.group.Call.Kernel
	total, step := count*k.Type.Size, count
	if total > r.limits.whole {
		step = max(r.limits.whole/k.Type.Size, 1)
	}
	bodies, posts := r.bodiesFor(total), dst == nil || r.group.Call.Kind == coll.Allreduce
	for at := 0; count > 0; count -= step {
		step = min(step, count)
		bytes, mine := step*k.Type.Size, unsafe.Add(src, at)
		if posts {
			publish(bodies.next(), mine, bytes)
		}
		if err := r.step(ctx, at, bytes); err != nil {
			return err
		}
		if dst != nil {
			for member, s := range r.board.Posts() {
				r.srcs[member] = bodies.of(s)
			}
			r.dsts[0], r.srcs[r.rank] = unsafe.Add(dst, at), mine
			k.Fold(pass, r.dsts[:1], r.srcs, step)
		}
		at += bytes
	}
	return nil
}

// step is meet for a round that takes a long call on from at by some bytes.
func (r *Reducer) step(ctx context.Context, at, bytes int) error {
	if at/checkEvery != (at+bytes)/checkEvery {
		if err := r.group.Check(ctx); err != nil {
			return err
		}
	}
	return r.meet(ctx)
}

// slicing divides a chunk of elements among the ranks.
type slicing struct{ first, end, each int }

func (s slicing) of(member int) (first, count int) {
	first = min(s.first+member*s.each, s.end)
	return first, min(s.each, s.end-first)
}

// sliced gives each rank a slice of every chunk to fold. A post has a place for each rank:
// the poster's own holds its result from the round before, the others what it contributes.
// Cost: one round per chunk and one more, in which a rank reads about twice the chunk.
func (r *Reducer) sliced(ctx context.Context, pass fold.Pass, dst, src unsafe.Pointer, count int) error {
	k, b := r.group.Call.Kernel, r.board
	width := k.Type.Size
	most := r.limits.slice / width
	bodies := r.bodiesFor(r.size * most * width)
	place := func(body unsafe.Pointer, member int) unsafe.Pointer { return unsafe.Add(body, member*most*width) }
	var last slicing
	for at := 0; ; {
		chunk := slicing{at, min(at+r.size*most, count), most}
		if chunk.end-at < r.size*most {
			chunk.each = (chunk.end - at + r.size - 1) / r.size
		}
		for member := range r.size {
			if first, n := chunk.of(member); member != r.rank && n > 0 {
				publish(place(bodies.next(), member), unsafe.Add(src, first*width), n*width)
			}
		}
		if err := r.step(ctx, at*width, (chunk.end-at)*width); err != nil {
			return err
		}
		for member, s := range b.Posts() {
			if first, n := last.of(member); member != r.rank && n > 0 && dst != nil {
				fold.Copy(unsafe.Add(dst, first*width), place(bodies.of(s), member), n*width, pass.Bypass)
			}
			r.srcs[member] = place(bodies.of(s), r.rank)
		}
		if at == count {
			return nil
		}
		if first, n := chunk.of(r.rank); n > 0 {
			r.srcs[r.rank] = unsafe.Add(src, first*width)
			r.foldSlice(pass, dst, first*width, place(bodies.next(), r.rank), n)
		}
		last, at = chunk, chunk.end
	}
}

// foldSlice folds r.srcs to the post for the others, and to dst at an offset.
func (r *Reducer) foldSlice(pass fold.Pass, dst unsafe.Pointer, offset int, post unsafe.Pointer, count int) {
	k := r.group.Call.Kernel
	if dst != nil && r.group.Call.Kind == coll.Reduce {
		r.dsts[0] = unsafe.Add(dst, offset)
		k.Fold(pass, r.dsts[:1], r.srcs, count)
		return
	}
	r.dsts[0] = post
	dsts, bypass := r.dsts[:1], pass.Bypass
	if pass.Bypass = false; dst != nil && !bypass {
		dsts = append(dsts, unsafe.Add(dst, offset))
	}
	k.Fold(pass, dsts, r.srcs, count)
	if r.dsts[1] = nil; dst != nil && bypass {
		fold.Copy(unsafe.Add(dst, offset), post, count*k.Type.Size, true)
	}
}
