package bench

import (
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload"
)

// operands are one rank's buffers in a collective whose root is rank 0.
type operands struct {
	*coll.Shape
	sweepCase
	rank, ranks int
	dst, src    offload.View // empty where the rank has none
}

func (o *operands) blocks(cut bool) int {
	if cut {
		return o.ranks
	}
	return 1
}

func (o *operands) block(v offload.View, i int) offload.View { return v.Range(i*o.bytes, o.bytes) }

// resultBytes returns the size of a block of the destination.
func (o *operands) resultBytes() int { return o.bytes / o.kernel.Type.Size * o.kernel.ResultSize }

// input returns one period of a block of a rank's source.
func (o *operands) input(rank, block int) []byte { return input(o.kernel, block*o.ranks+rank) }

// An allocator returns an operand of some bytes.
type allocator func(size int) (offload.View, error)

// A layout allocates the operands of one call. An operand that the rank does not have is empty.
type layout func(alloc allocator) (dst, src offload.View, err error)

// separate returns the layout of two operands that do not overlap. A size of 0 leaves one out.
func separate(dstSize, srcSize int) layout {
	return func(alloc allocator) (dst, src offload.View, err error) {
		if srcSize > 0 {
			src, err = alloc(srcSize)
		}
		if dstSize > 0 && err == nil {
			dst, err = alloc(dstSize)
		}
		return dst, src, err
	}
}

// overlapping is the layout of a call in place, in which the larger operand contains the other.
func (o *operands) overlapping(alloc allocator) (dst, src offload.View, err error) {
	whole, err := alloc(o.blocks(o.SrcCut || o.DstCut) * o.bytes)
	switch {
	case err != nil:
		return dst, src, err
	case o.SrcCut && !o.DstCut:
		return o.block(whole, o.rank), whole, nil
	case o.DstCut && !o.SrcCut:
		return whole, o.block(whole, o.rank), nil
	}
	return whole, whole, nil
}

// layout returns the layout of this rank's operands.
func (o *operands) layout(inPlace bool) layout {
	var dstSize, srcSize int
	if o.Gets(o.rank, 0) {
		dstSize = o.blocks(o.DstCut) * o.resultBytes()
	}
	if o.Gives(o.rank, 0) {
		srcSize = o.blocks(o.SrcCut) * o.bytes
	}
	if inPlace && dstSize > 0 && srcSize > 0 {
		return o.overlapping
	}
	return separate(dstSize, srcSize)
}

// fill gets the buffers from an arena, and loads the source. Unless buffers is 0, each operand is a list of so many.
func (o *operands) fill(a *arena, inPlace bool, buffers int) (err error) {
	alloc := func(size int) (offload.View, error) { return a.destination(o.memory, size) }
	if buffers > 0 {
		alloc = inBuffers(alloc, buffers, o.kernel.Type.Size)
	}
	o.dst, o.src, err = o.layout(inPlace)(alloc)
	for i := 0; err == nil && i < o.src.Size()/o.bytes; i++ {
		err = load(o.block(o.src, i), o.input(o.rank, i))
	}
	return err
}

// verify returns an error unless dst holds the result of one call.
func (o *operands) verify() error {
	for i := range o.dst.Size() / o.resultBytes() {
		first, end := o.Sources(o.rank, o.ranks, 0)
		if o.DstCut {
			first, end = i, i+1
		}
		var srcs [][]byte
		for from := first; from < end; from++ {
			srcs = append(srcs, o.input(from, o.rank%o.blocks(o.SrcCut)))
		}
		want := srcs[0]
		if o.Folds {
			want = foldtest.Reference(o.kernel, fold.Pass{Ranks: len(srcs)}, srcs)
		}
		if err := verify(o.dst.Range(i*o.resultBytes(), o.resultBytes()), want, o.kernel); err != nil {
			return err
		}
	}
	return nil
}
