package intranode

import (
	"cmp"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// kernelQueue queues one GPU's share of a collective, as one kernel for each chunk. The shares are such that a
// block crosses at most one link between GPUs, once.
type kernelQueue struct {
	*operands
	stream        *offload.SyncStream
	leader        int
	slice, slices int // the leader's place among the leaders, and their number
	loans         []offload.Loan
	bytes         int // read and written by the latest kernel

	// These are reused for the operands of each kernel.
	dsts, srcs []offload.View
	parts      []driver.Part
	moves      offload.Moves
}

func (q *kernelQueue) isLocal(member int) bool {
	return q.members[member].gpu == q.members[q.leader].gpu
}

// pullsFrom reports whether a member's source has bytes for a destination on this GPU.
func (q *kernelQueue) pullsFrom(from int) bool {
	for to := range q.members {
		if _, size := q.members[from].src.block(to); size > 0 && q.members[to].dst.size > 0 && q.isLocal(to) {
			return true
		}
	}
	return false
}

// accesses reports whether the leader's kernels read another member's source, and write its destination.
func (q *kernelQueue) accesses(member int, folds bool) (reads, writes bool) {
	m, local := &q.members[member], q.isLocal(member)
	mayExchange := local && !q.ownGPUOnly // with a member on another GPU
	needed := folds || mayExchange || q.pullsFrom(member)
	return m.src.size > 0 && needed, m.dst.size > 0 && (local || !q.ownGPUOnly && needed)
}

// queue queues the kernel for one chunk.
func (q *kernelQueue) queue(c *call.Call, chunk int) error {
	defer q.reset()
	q.bytes = 0
	s := c.Kind.Shape()
	switch {
	case s.Folds && s.SrcCut:
		return q.foldOwnBlocks(c.Kernel, chunk)
	case s.Folds:
		return q.foldSlice(c, chunk)
	case s.SrcCut:
		q.pullBlocks(chunk, s.DstCut)
	default:
		q.pullSources(chunk)
	}
	q.bytes = q.moves.Bytes()
	return q.stream.Move(&q.moves)
}

func (q *kernelQueue) reset() {
	clear(q.dsts)
	clear(q.srcs)
	q.dsts, q.srcs, q.parts = q.dsts[:0], q.srcs[:0], q.parts[:0]
	q.moves.Reset()
}

// foldSlice folds one slice of all sources to that slice of all destinations, in a reduction or a scan.
func (q *kernelQueue) foldSlice(c *call.Call, chunk int) error {
	k := c.Kernel
	first, count := evenly(q.src(0, 0, chunk).Size()/k.Type.Size, q.slices).of(q.slice)
	if count == 0 {
		return nil
	}
	for member := range q.members {
		q.srcs = append(q.srcs, c.Part(q.src(member, 0, chunk), first, count))
		if c.Delivers(member) {
			q.dsts = append(q.dsts, c.ResultPart(q.dst(0, member, chunk), first, count))
		}
	}
	q.bytes = (len(q.srcs)*k.Type.Size + len(q.dsts)*k.ResultSize) * count
	if reduces(c.Kind) {
		return q.stream.Fold(offload.DeviceSide, k, fold.Pass{Ranks: len(q.srcs)}, q.dsts, q.srcs)
	}
	if len(q.dsts) == 0 {
		return nil
	}
	return q.stream.Scan(k, q.dsts, q.srcs[:len(q.dsts)])
}

// foldOwnBlocks folds the blocks of a reduce-scatter that go to the members on this GPU. One kernel needs a
// block to lie at the same offset in all sources. If only some of them are staged, and there are several
// chunks, each block has a kernel of its own.
func (q *kernelQueue) foldOwnBlocks(k *fold.Kernel, chunk int) (err error) {
	width := k.Type.Size
	for to := range q.members {
		if _, size := q.extent(&q.members[to].dst, 0, chunk); size == 0 || !q.isLocal(to) {
			continue
		}
		dst := q.dst(0, to, chunk)
		count := dst.Size() / k.ResultSize
		q.bytes += len(q.members)*count*width + dst.Size()
		first, uniform := q.findBlock(to, chunk)
		if uniform {
			q.dsts, q.parts = append(q.dsts, dst), append(q.parts, driver.Part{First: first / width, Count: count})
			continue
		}
		q.srcs = q.srcs[:0]
		for from := range q.members {
			q.srcs = append(q.srcs, q.src(from, to, chunk))
		}
		err = cmp.Or(err, q.stream.Fold(offload.DeviceSide, k, fold.Pass{Ranks: len(q.srcs)}, []offload.View{dst}, q.srcs))
	}
	q.srcs = q.srcs[:0]
	for i := range q.members {
		in, _, _ := q.locate(&q.members[i], &q.members[i].src, 0, chunk)
		q.srcs = append(q.srcs, in)
	}
	return cmp.Or(err, q.stream.FoldParts(k, q.dsts, q.srcs, q.parts))
}

// findBlock returns the offset of a member's block in the last source, and whether it is the same in all.
func (q *kernelQueue) findBlock(to, chunk int) (first int, uniform bool) {
	for i := range q.members {
		_, at, _ := q.locate(&q.members[i], &q.members[i].src, to, chunk)
		if i > 0 && at != first {
			return at, false
		}
		first = at
	}
	return first, true
}

// pullSources copies each source, which is not cut, to all the destinations on this GPU. It starts with the
// member after the leader, so that no two GPUs start at the same peer.
func (q *kernelQueue) pullSources(chunk int) {
	for step := range q.members {
		from := (q.leader + 1 + step) % len(q.members)
		src := q.src(from, 0, chunk)
		q.dsts = q.dsts[:0]
		for to := 0; to < len(q.members) && src.Size() > 0; to++ {
			if q.isLocal(to) && q.members[to].dst.size > 0 {
				q.dsts = append(q.dsts, q.dst(from, to, chunk))
			}
		}
		q.moves.Copy(src, q.dsts...)
	}
}

// pullBlocks copies to each member on this GPU its block of every source, starting as pullSources does.
// In an alltoall, blocks go both ways between two members.
func (q *kernelQueue) pullBlocks(chunk int, bothWays bool) {
	for step := range q.members {
		for to := range q.members {
			if q.isLocal(to) {
				q.pullBlock((to+1+step)%len(q.members), to, chunk, bothWays)
			}
		}
	}
}

// pullBlock copies one block. If a member works in place, the block that goes the other way lies where this
// one belongs, so the two are exchanged. On two GPUs, each exchanges one half.
func (q *kernelQueue) pullBlock(from, to, chunk int, bothWays bool) {
	src := q.src(from, to, chunk)
	if src.Size() == 0 {
		return
	}
	dst := q.dst(from, to, chunk)
	if from == to || !bothWays || !q.members[from].overwritesItsSource() && !q.members[to].overwritesItsSource() {
		q.moves.Copy(src, dst)
		return
	}
	parts, part := 2, 0
	if q.isLocal(from) {
		parts = 1
	}
	if from > to {
		part = 1
	}
	first, size := evenly(src.Size(), parts).of(part)
	q.moves.Exchange(
		[2]offload.View{dst.Range(first, size), q.dst(to, from, chunk).Range(first, size)},
		[2]offload.View{src.Range(first, size), q.src(to, from, chunk).Range(first, size)})
}
