package executor

import (
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

// layout says how a call's operands are divided into blocks, and those into slabs.
type layout struct {
	width, widest int // bytes of an element, and of that or a partial result
	extents       [schedule.Temp][]extent
	perSlab       int // elements; 0 if the call has none
	slabs         int
}

func (x *layout) set(c *call.Call, s *schedule.Schedule, slabSize int) {
	x.width, x.widest, x.slabs = c.Width(), c.Width(), 1
	if c.Kernel != nil {
		x.widest = c.Kernel.PartialSize
	}
	longest := x.findBlocks(c, s.Blocks)
	x.perSlab = longest
	if longest*x.widest > slabSize {
		x.perSlab = max(slabSize/x.widest, 1)
		x.slabs = (longest + x.perSlab - 1) / x.perSlab
	}
}

// extent is the elements of an operand that make up a block.
type extent struct{ first, count int }

// findBlocks finds the blocks of the operands, and returns the length of the longest.
func (x *layout) findBlocks(c *call.Call, counts [schedule.Temp]int) (longest int) {
	s := c.Kind.Shape()
	for area, blocks := range counts {
		each := c.Count
		if blocks > 1 {
			each = (c.Count + blocks - 1) / blocks
			if each > align*align {
				each = roundUp(each) // blocks are then as aligned as their vector
			}
		}
		extents := x.extents[area][:0]
		for i := range blocks {
			var e extent
			switch {
			case !s.SrcCut && !s.DstCut:
				e.first = min(i*each, c.Count)
				e.count = min(each, c.Count-e.first)
			case schedule.Area(area) == schedule.In:
				e.first, e.count = c.SrcBlock(i)
			default:
				e.first, e.count = c.DstBlock(i)
			}
			extents, longest = append(extents, e), max(longest, e.count)
		}
		x.extents[area] = extents
	}
	return longest
}
