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

// input returns one period of a block of a rank's source.
func (o *operands) input(rank, block int) []byte { return input(o.kernel, block*o.ranks+rank) }

// fill gets the buffers from an arena, and loads the source.
func (o *operands) fill(a *arena, inPlace bool) (err error) {
	gives, gets := o.Gives(o.rank, 0), o.Gets(o.rank, 0)
	if inPlace && gives && gets {
		var whole offload.View
		if whole, err = a.destination(o.memory, o.blocks(o.SrcCut || o.DstCut)*o.bytes); err != nil {
			return err
		}
		o.src, o.dst = whole, whole
		switch {
		case o.SrcCut && !o.DstCut:
			o.dst = o.block(whole, o.rank)
		case o.DstCut && !o.SrcCut:
			o.src = o.block(whole, o.rank)
		}
	} else {
		if gives {
			o.src, err = a.alloc(o.memory, o.blocks(o.SrcCut)*o.bytes)
		}
		if gets && err == nil {
			o.dst, err = a.destination(o.memory, o.blocks(o.DstCut)*o.bytes)
		}
	}
	for i := 0; err == nil && i < o.src.Size()/o.bytes; i++ {
		err = load(o.block(o.src, i), o.input(o.rank, i))
	}
	return err
}

// verify returns an error unless dst holds the result of one call.
func (o *operands) verify() error {
	for i := range o.dst.Size() / o.bytes {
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
		if err := verify(o.block(o.dst, i), want, o.kernel); err != nil {
			return err
		}
	}
	return nil
}
