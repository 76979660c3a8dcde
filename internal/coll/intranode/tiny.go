package intranode

import (
	"context"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
)

// Invariant: the operands are in host memory, and are no lists. All blocks have one length.

// sourceSize returns the bytes that a source has on any rank, or 0 if the ranks' blocks may differ, or are lists.
func (r *Runner) sourceSize(c *call.Call) int {
	switch s := c.Kind.Shape(); {
	case s.Lengths != coll.Equal || c.Group != nil:
		return 0
	case s.SrcCut:
		return c.Count * c.Width() * r.size
	}
	return c.Count * c.Width()
}

// isTiny reports whether a call's sources are short enough to be stored behind the flags. It is the same on all ranks.
func (r *Runner) isTiny(c *call.Call) bool {
	size := r.sourceSize(c)
	return size > 0 && size <= r.limits.tiny && r.limits.enabled
}

// tiny is the fast path for sources of up to maxTiny bytes, which are stored behind the flag.
func (r *Runner) tiny(ctx context.Context, c *call.Call) (Path, error) {
	b := r.board
	copy(unsafe.Slice((*byte)(b.NextSlot().Body()), c.Src.Size()), c.Src.Bytes())
	if agreed, err := r.round(ctx, c); !agreed {
		return Tiny.interrupted(err)
	}
	if c.Dst.Size() > 0 {
		for member, s := range b.Slots() {
			r.srcs[member] = s.Body()
		}
		r.writeFromSources(c)
	}
	return Tiny, nil
}

// writeFromSources makes the whole result from this rank's source and r.srcs, which are the whole sources of the
// others. It does not read what the rank has published, since those cache lines have moved to their readers.
func (r *Runner) writeFromSources(c *call.Call) {
	s, block := c.Kind.Shape(), c.Count*c.Type.Size
	r.srcs[r.rank] = c.Src.Pointer()
	lowest, end := s.Sources(r.rank, r.size, c.Root)
	srcs := r.srcs[lowest:end]
	if s.SrcCut {
		for i, src := range srcs {
			srcs[i] = unsafe.Add(src, r.rank*block)
		}
	}
	if s.Folds {
		dst := [1]unsafe.Pointer{c.Dst.Pointer()}
		c.Kernel.Fold(fold.Pass{Ranks: end}, dst[:], srcs, c.Count)
	} else {
		for i, src := range srcs {
			copy(c.Dst.Bytes()[i*block:], unsafe.Slice((*byte)(src), block))
		}
	}
	r.srcs[r.rank] = nil
}
