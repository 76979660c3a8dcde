package intranode

import (
	"cmp"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
)

// copyKernel, given one source, copies its bytes to many destinations at once.
var copyKernel, _ = fold.Lookup(fold.Uint8, fold.BitOr)

// kernelQueue queues one GPU's slice of every fold and copy that a collective consists of.
type kernelQueue struct {
	operands      operands // by member; a view is empty where the member has no such operand
	next          operands // of the next kernel
	stream        *offload.SyncStream
	slice, slices int
	bytes         int // read and written by the kernels so far
}

type operands struct{ dsts, srcs []offload.View }

func (o *operands) reset() {
	clear(o.dsts)
	clear(o.srcs)
	o.dsts, o.srcs = o.dsts[:0], o.srcs[:0]
}

// addDst adds to the next kernel the part of a destination that comes from a rank, unless it is empty.
func (q *kernelQueue) addDst(c *call.Call, dst offload.View, from int) {
	if c.Kind.Shape().DstCut && dst.Size() > 0 {
		first, count := c.DstBlock(from)
		dst = c.Part(dst, first, count)
	}
	if dst.Size() > 0 {
		q.next.dsts = append(q.next.dsts, dst)
	}
}

// addSrc adds to the next kernel the part of a source that goes to a rank, unless it is empty.
func (q *kernelQueue) addSrc(c *call.Call, src offload.View, to int) {
	if c.Kind.Shape().SrcCut && src.Size() > 0 {
		first, count := c.SrcBlock(to)
		src = c.Part(src, first, count)
	}
	if src.Size() > 0 {
		q.next.srcs = append(q.next.srcs, src)
	}
}

// queueCall queues all the kernels of a call.
func (q *kernelQueue) queueCall(c *call.Call) (err error) {
	s, size := c.Kind.Shape(), len(q.operands.srcs)
	switch {
	case reduces(c.Kind):
		for _, dst := range q.operands.dsts {
			q.addDst(c, dst, 0)
		}
		q.next.srcs = append(q.next.srcs, q.operands.srcs...)
		return q.queueNext(c.Kernel)
	case s.Folds:
		// From the last rank down, so that a scan in place reads a source before it overwrites it.
		for to := size - 1; to >= 0; to-- {
			q.addDst(c, q.operands.dsts[to], 0)
			_, end := s.Sources(to, size, c.Root)
			for _, src := range q.operands.srcs[:end] {
				q.addSrc(c, src, to)
			}
			err = cmp.Or(err, q.queueNext(c.Kernel))
		}
		return err
	}
	for from, src := range q.operands.srcs {
		for to, dst := range q.operands.dsts {
			q.addDst(c, dst, from)
			// A source that all ranks get whole is copied to them by one kernel.
			if s.SrcCut || to == size-1 {
				q.addSrc(c, src, to)
				err = cmp.Or(err, q.queueNext(copyKernel))
			}
		}
	}
	return err
}

// queueNext queues a kernel on this GPU's slice of q.next, and empties q.next.
func (q *kernelQueue) queueNext(k *fold.Kernel) error {
	next := &q.next
	defer next.reset()
	if len(next.dsts) == 0 || len(next.srcs) == 0 {
		return nil
	}
	first, count := evenly(next.srcs[0].Size()/k.Type.Size, q.slices).of(q.slice)
	for _, views := range [...][]offload.View{next.dsts, next.srcs} {
		for i, v := range views {
			views[i] = v.Range(first*k.Type.Size, count*k.Type.Size)
			q.bytes += count * k.Type.Size
		}
	}
	return q.stream.Fold(offload.DeviceSide, k, fold.Pass{Ranks: len(next.srcs)}, next.dsts, next.srcs)
}
