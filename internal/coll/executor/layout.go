package executor

import (
	"slices"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/offload"
)

// layout says how a call's operands are divided into blocks, and those into slabs.
type layout struct {
	schedule      *schedule.Schedule
	width, widest int                     // bytes of an element, and of that or a partial result
	resultWidth   int                     // and of a final result
	extents       [schedule.Temp][]extent // of all ranks of the host
	perSlab       int                     // elements; 0 if the call has none
	slabs         int
	local         int  // this rank's place among those of its host
	sharesBlocks  bool // each of its blocks of Out is the same memory as that of In
}

// extent is the elements of an operand that make up a block.
type extent struct{ first, count int }

func (x *layout) set(c *call.Call, s *schedule.Schedule, rank, slabSize int) {
	x.schedule, x.width, x.widest, x.slabs, x.local = s, c.Width(), c.Width(), 1, s.Local[rank]
	x.resultWidth = c.ResultWidth()
	if c.Kernel != nil {
		x.widest = c.Kernel.PartialSize
	}
	longest := x.findBlocks(c)
	x.perSlab = longest
	if longest*x.widest > slabSize {
		x.perSlab = max(slabSize/x.widest, 1)
		x.slabs = (longest + x.perSlab - 1) / x.perSlab
	}
	_, same := offload.Overlap(c.Dst, c.Src)
	x.sharesBlocks = same && c.Delegation == nil && slices.Equal(x.own(schedule.In), x.own(schedule.Out))
}

// firstOf returns the index of the first block of In or Out that belongs to one of the host's ranks.
func (x *layout) firstOf(area schedule.Area, local int) int {
	if area == schedule.Out && x.schedule.SameResult {
		return 0
	}
	return local * x.schedule.Blocks[area]
}

// own returns the blocks of this rank's source or destination.
func (x *layout) own(area schedule.Area) []extent {
	return x.extents[area][x.firstOf(area, x.local):][:x.schedule.Blocks[area]]
}

// findBlocks finds the blocks of the operands, and returns the length of the longest.
func (x *layout) findBlocks(c *call.Call) (longest int) {
	s, shape, ranks := x.schedule, c.Kind.Shape(), x.schedule.Ranks()
	for area := range schedule.Temp {
		each := c.Count
		if blocks := s.Blocks[area]; blocks > 1 {
			each = (c.Count + blocks - 1) / blocks
			if each > align*align {
				each = roundUp(each) // blocks are then as aligned as their vector
			}
		}
		extents := x.extents[area][:0]
		for _, rank := range ranks[:s.Len(area)/s.Blocks[area]] {
			for i := range s.Blocks[area] {
				var e extent
				switch isIn := area == schedule.In; {
				case !shape.SrcCut && !shape.DstCut:
					e.first = min(i*each, c.Count)
					e.count = min(each, c.Count-e.first)
				case isIn && (shape.SrcCut || len(ranks) == 1):
					e.first, e.count = c.SrcBlock(i)
				case isIn: // a neighbour's source is as long as its block of the result
					_, e.count = c.DstBlock(rank)
				case shape.DstCut || len(ranks) == 1:
					e.first, e.count = c.DstBlock(i)
				default:
					_, e.count = c.SrcBlock(rank)
				}
				extents, longest = append(extents, e), max(longest, e.count)
			}
		}
		x.extents[area] = extents
	}
	return longest
}

// extentOf returns the elements of a block. Those of a temporary are those of the block that it is like.
func (x *layout) extentOf(r schedule.Ref) extent {
	if r.Area == schedule.Temp {
		r = x.schedule.Temps[r.Index].Like
	}
	return x.extents[r.Area][r.Index]
}

// inSlab returns the elements of its operand that a block has in a slab.
func (x *layout) inSlab(r schedule.Ref, slab int) (first, count int) {
	e := x.extentOf(r)
	skip := min(slab*x.perSlab, e.count)
	return e.first + skip, min(x.perSlab, e.count-skip)
}

// part returns the bytes that a block has in a slab, of the operand v that it belongs to.
func (x *layout) part(v offload.View, r schedule.Ref, slab int) offload.View {
	first, count := x.inSlab(r, slab)
	return x.whole(v, r.Area, extent{first, count})
}

// whole returns some elements of a source or of a destination, which may be empty.
func (x *layout) whole(v offload.View, area schedule.Area, e extent) offload.View {
	width := x.width
	switch {
	case v.Size() == 0:
		return v
	case area == schedule.Out:
		width = x.resultWidth
	}
	return v.Range(e.first*width, e.count*width)
}

// widthOf returns the bytes of an element of a block.
func (x *layout) widthOf(r schedule.Ref) int {
	switch {
	case x.schedule.Partial(r):
		return x.widest
	case x.schedule.IsResult(r):
		return x.resultWidth
	}
	return x.width
}

// longest returns how many bytes any slab of a block has at most.
func (x *layout) longest(r schedule.Ref) int {
	return min(x.perSlab, x.extentOf(r).count) * x.widthOf(r)
}

// space is longest for a block that is followed by an aligned one.
func (x *layout) space(r schedule.Ref) int { return roundUp(x.longest(r)) }

// tempSpace returns the bytes of all temporaries of a slab.
func (x *layout) tempSpace() (bytes int) {
	for i := range x.schedule.Temps {
		bytes += x.space(schedule.Ref{Area: schedule.Temp, Index: i})
	}
	return bytes
}
