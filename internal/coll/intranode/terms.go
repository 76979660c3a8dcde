package intranode

import (
	"cmp"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
)

// copyKernel copies bytes when it is given one source, to many destinations at once.
var copyKernel, _ = fold.Lookup(fold.Uint8, fold.BitOr)

// launcher queues one GPU's slice of every fold and copy that a collective consists of.
type launcher struct {
	lent        operands // by member; empty where it has none
	term        operands
	stream      *offload.SyncStream
	part, parts int
	bytes       int // read and written
}

type operands struct{ dsts, srcs []offload.View }

func (o *operands) reset() {
	clear(o.dsts)
	clear(o.srcs)
	o.dsts, o.srcs = o.dsts[:0], o.srcs[:0]
}

// queue queues the whole of the group's call.
func (r *Reducer) queue() (err error) {
	c, l := &r.group.Call, &r.launcher
	s := c.Kind.Shape()
	add := func(to *[]offload.View, v offload.View, cut bool, block func(int) (int, int), rank int) {
		if cut && v.Size() > 0 {
			first, count := block(rank)
			v = c.Part(v, first, count)
		}
		if v.Size() > 0 {
			*to = append(*to, v)
		}
	}
	switch {
	case reduces(c.Kind):
		for member := range r.size {
			add(&l.term.dsts, l.lent.dsts[member], false, nil, 0)
		}
		l.term.srcs = append(l.term.srcs, l.lent.srcs...)
		return l.fold(c.Kernel)
	case s.Folds:
		// From the last rank down, so that a scan in place reads a source before it writes it.
		for to := r.size - 1; to >= 0; to-- {
			add(&l.term.dsts, l.lent.dsts[to], false, nil, 0)
			_, end := s.Sources(to, r.size, c.Root)
			for _, src := range l.lent.srcs[:end] {
				add(&l.term.srcs, src, s.SrcCut, c.SrcBlock, to)
			}
			err = cmp.Or(err, l.fold(c.Kernel))
		}
		return err
	}
	for from, src := range l.lent.srcs {
		for to, dst := range l.lent.dsts {
			if add(&l.term.dsts, dst, s.DstCut, c.DstBlock, from); s.SrcCut || to == r.size-1 {
				add(&l.term.srcs, src, s.SrcCut, c.SrcBlock, to)
				err = cmp.Or(err, l.fold(copyKernel))
			}
		}
	}
	return err
}

// fold queues the term, and empties it.
func (l *launcher) fold(k *fold.Kernel) error {
	t := &l.term
	defer t.reset()
	if len(t.dsts) == 0 || len(t.srcs) == 0 {
		return nil
	}
	first, count := evenly(t.srcs[0].Size()/k.Type.Size, l.parts).of(l.part)
	for _, views := range [...][]offload.View{t.dsts, t.srcs} {
		for i, v := range views {
			views[i] = v.Range(first*k.Type.Size, count*k.Type.Size)
			l.bytes += count * k.Type.Size
		}
	}
	return l.stream.Fold(offload.DeviceSide, k, fold.Pass{Ranks: len(t.srcs)}, t.dsts, t.srcs)
}
