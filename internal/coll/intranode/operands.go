package intranode

import (
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/shmem"
)

// scratchAlign is the alignment of an operand's place in scratch memory.
const scratchAlign = 256

// operands says where kernels find the operands of all members of a call that runs on devices. All sizes are
// in bytes.
//
// A member stages an operand that its leader cannot map in scratch memory that it can. The call then has
// chunks, each with up to step bytes of every block of a source, and as many elements of a destination. Scratch memory has two buffers, which the chunks use in turn.
type operands struct {
	members      []member
	step, chunks int
	anyStaged    bool
	ownGPUOnly   bool // each leader writes only to the destinations on its own GPU
}

type member struct {
	gpu        driver.UUID
	inPlace    bool
	src, dst   operand
	scratch    offload.View // of this rank; on a leader, of any member
	bufferSize int
}

type operand struct {
	export
	view     offload.View // of this rank; on a leader, of any member that does not stage it
	widening int          // how many times wider its elements are than those of a source
	starts   []int        // of its blocks, and then the end of the last; an operand that is not cut has one block
	places   []int        // the same within a buffer, if it is staged
}

func (m *member) stages() bool { return m.src.staged || m.dst.staged }

// overwritesItsSource reports whether kernels read and write the same bytes of the member.
func (m *member) overwritesItsSource() bool { return m.inPlace && !m.stages() }

// appendStarts appends the starts of an operand's blocks, which blockOf gives in elements.
func appendStarts(starts []int, cut bool, size, ranks, width int, blockOf func(rank int) (first, count int)) []int {
	starts = append(starts, 0)
	if !cut || size == 0 {
		return append(starts, size)
	}
	for rank := range ranks {
		first, count := blockOf(rank)
		starts = append(starts, (first+count)*width)
	}
	return starts
}

// read takes what a rank needs from this round's proposals. A leader needs the blocks of all members.
func (o *operands) read(c *call.Call, slots []*shmem.Slot, rank int, leaders []int, leads bool, chunk int) {
	if o.members == nil {
		o.members = make([]member, len(slots))
	}
	s, longest, anyInPlace := c.Kind.Shape(), 0, false
	for i, slot := range slots {
		p, m := proposalIn(slot), &o.members[i]
		m.gpu, m.inPlace, m.src.export, m.dst.export = p.gpu, p.inPlace, p.src, p.dst
		m.src.widening, m.dst.widening = 1, c.ResultWidth()/c.Width()
		if len(leaders) == 1 {
			m.gpu = proposalIn(slots[leaders[0]]).gpu // its kernels do the work of all GPUs
		}
		longest, anyInPlace = max(longest, p.longest), anyInPlace || p.inPlace
		if leads || i == rank {
			m.readStarts(c, slot, len(slots))
		}
	}
	o.members[rank].src.view, o.members[rank].dst.view = c.Src, c.Dst
	foldsSlices, exchanges := s.Folds && !s.SrcCut, s.SrcCut && s.DstCut && anyInPlace
	o.ownGPUOnly = len(leaders) == 1 || !foldsSlices && !exchanges

	// What only its own rank accesses need not be staged.
	for _, leader := range leaders {
		m := &o.members[leader]
		if m.src.resident && !m.src.packed && len(leaders) == 1 {
			m.src.staged = false
		}
		if m.dst.resident && !m.dst.packed && o.ownGPUOnly {
			m.dst.staged = false
		}
	}
	o.anyStaged, o.step, o.chunks = false, longest, 1
	for i := range o.members {
		o.anyStaged = o.anyStaged || o.members[i].stages()
	}
	if o.anyStaged {
		if s.SrcCut || s.DstCut {
			chunk /= len(slots)
		}
		elements := max(chunk/c.ResultWidth(), 1)
		if elements > scratchAlign {
			elements -= elements % scratchAlign // so that every chunk is as aligned as the first
		}
		o.step = min(longest, elements*c.Type.Size)
		o.chunks = (longest + o.step - 1) / o.step
	}
}

func (m *member) readStarts(c *call.Call, slot *shmem.Slot, ranks int) {
	s, width := c.Kind.Shape(), c.Type.Size
	srcBlock, dstBlock := c.SrcBlock, c.DstBlock
	if s.Lengths == coll.Private {
		src, dst := startsIn(slot, ranks)
		width = 1
		srcBlock = func(rank int) (int, int) { return src[rank], src[rank+1] - src[rank] }
		dstBlock = func(rank int) (int, int) { return dst[rank], dst[rank+1] - dst[rank] }
	}
	m.src.starts = appendStarts(m.src.starts[:0], s.SrcCut, m.src.size, ranks, width, srcBlock)
	m.dst.starts = appendStarts(m.dst.starts[:0], s.DstCut, m.dst.size, ranks, width, dstBlock)
}

// checkLengths returns an error if two members differ on the length of a block between them.
func (o *operands) checkLengths(c *call.Call) error {
	s := c.Kind.Shape()
	for to := 0; to < len(o.members) && s.Lengths == coll.Private; to++ {
		first, end := s.Sources(to, len(o.members), c.Root)
		for from := first; from < end; from++ {
			_, sent := o.members[from].src.block(to)
			if _, expected := o.members[to].dst.block(from); sent != expected {
				return call.WrongLength(to, expected/c.Type.Size, from, sent/c.Type.Size)
			}
		}
	}
	return nil
}

// layOutScratch gives the staged operands of a member their places, and returns the size of its scratch memory.
func (o *operands) layOutScratch(m *member) int {
	at := 0
	for _, x := range [...]*operand{&m.src, &m.dst} {
		x.places = x.places[:0]
		for i := 0; x.staged && i < x.blocks(); i++ {
			_, size := x.block(i)
			x.places = append(x.places, at)
			at += min(size, o.step*x.widening)
		}
		at = (at + scratchAlign - 1) / scratchAlign * scratchAlign
	}
	m.bufferSize = at
	return at * min(o.chunks, 2)
}

func (x *operand) blocks() int { return len(x.starts) - 1 }

// index returns which of the operand's blocks is for, or from, a rank.
func (x *operand) index(rank int) int { return min(rank, x.blocks()-1) }

func (x *operand) block(rank int) (first, size int) {
	i := x.index(rank)
	return x.starts[i], x.starts[i+1] - x.starts[i]
}

// extent returns the bytes of an operand that a rank's block has in a chunk.
func (o *operands) extent(x *operand, rank, chunk int) (first, size int) {
	first, size = x.block(rank)
	step := o.step * x.widening
	skip := min(chunk*step, size)
	return first + skip, min(step, size-skip)
}

// locate returns the memory in which kernels find a chunk of an operand, and where a rank's block lies in it.
func (o *operands) locate(m *member, x *operand, rank, chunk int) (in offload.View, first, size int) {
	first, size = o.extent(x, rank, chunk)
	if !x.staged {
		return x.view, first, size
	}
	return m.scratch.Range(chunk%2*m.bufferSize, m.bufferSize), x.places[x.index(rank)], size
}

// part returns the memory in which kernels find a chunk of a rank's block.
func (o *operands) part(m *member, x *operand, rank, chunk int) offload.View {
	in, first, size := o.locate(m, x, rank, chunk)
	return in.Range(first, size)
}

// src and dst return a chunk of the block that goes from one member to another, in the one's source and in
// the other's destination.

func (o *operands) src(from, to, chunk int) offload.View {
	return o.part(&o.members[from], &o.members[from].src, to, chunk)
}

func (o *operands) dst(from, to, chunk int) offload.View {
	return o.part(&o.members[to], &o.members[to].dst, from, chunk)
}

// forget keeps the call's memory from staying alive.
func (o *operands) forget() {
	for i := range o.members {
		m := &o.members[i]
		m.src.view, m.dst.view, m.scratch = offload.View{}, offload.View{}, offload.View{}
	}
}
