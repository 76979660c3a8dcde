package grid

import (
	"fmt"
	"slices"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/offload/strided"
)

// maxHaloAxes bounds the axes along which a rank has peers. Each triples the faces, edges and corners of a halo.
const maxHaloAxes = 10

// region is a box of a field.
type region struct {
	first int // the index of its first element
	size  []int
}

// layout is a block with a halo around it.
type layout struct {
	size   []int // without the halo
	width  int
	stride []int
}

// newLayout returns an error unless a field of so many elements is such a block.
func (g *Grid) newLayout(elements int, size []int, width int) (layout, error) {
	if len(size) != len(g.dims) || slices.Min(size) < 0 || width < 0 {
		return layout{}, fmt.Errorf("the size is %v and the width %d: want %d lengths, and all 0 or more", size, width, len(g.dims))
	}
	padded, cells, axes := make([]int, len(size)), 1.0, 0 // a float does not overflow
	for axis, n := range size {
		padded[axis], cells = n+2*width, cells*(float64(n)+2*float64(width))
		if !g.isConnected(axis) {
			continue
		}
		axes++
		if n < width {
			return layout{}, fmt.Errorf("the block of %v is thinner than the halo of %d along axis %d: use fewer ranks along it", size, width, axis)
		}
	}
	switch {
	case cells != float64(elements):
		return layout{}, fmt.Errorf("the field has %d elements, and a block of %v with a halo of %d has %.0f", elements, size, width, cells)
	case axes > maxHaloAxes:
		return layout{}, fmt.Errorf("%d axes are periodic or have several ranks, and the limit is %d", axes, maxHaloAxes)
	}
	return layout{size, width, strided.Dense(padded)}, nil
}

func (g *Grid) isConnected(axis int) bool { return g.dims[axis] > 1 || g.periodic[axis] }

// directions yields each offset of -1, 0 or 1 along the axes that have peers, but not that of all zeros. Their order is the same on all ranks.
func (g *Grid) directions(yield func(offset []int) bool) {
	offset := make([]int, len(g.dims))
	for {
		axis := len(offset) - 1
		for ; axis >= 0 && (offset[axis] == -1 || !g.isConnected(axis)); axis-- {
			offset[axis] = 0
		}
		if axis < 0 {
			return
		}
		offset[axis] = 1 - 2*offset[axis] // from 0 to 1, and then to -1
		if !yield(offset) {
			return
		}
	}
}

// regions returns the cells that move in a direction: those that leave the block on that side, and those of the halo on the
// opposite side. Both have the same size.
func (l layout) regions(direction []int) (out, in region) {
	size := slices.Clone(l.size)
	for axis, d := range direction {
		leaves, arrives := l.width, l.width
		switch d {
		case 1:
			size[axis], leaves, arrives = l.width, l.size[axis], 0
		case -1:
			size[axis], arrives = l.width, l.width+l.size[axis]
		}
		out.first, in.first = out.first+leaves*l.stride[axis], in.first+arrives*l.stride[axis]
	}
	out.size, in.size = size, size
	return out, in
}

// peer is what a halo exchanges with one rank, which may be this one. Region i of one side's out goes to region i of the other's in.
type peer struct {
	rank    int
	out, in []region
}

// peers returns the ranks that have cells of the halo, in ascending order.
func (g *Grid) peers(l layout) (all []peer) {
	find := func(rank int) *peer {
		i, found := slices.BinarySearchFunc(all, rank, func(n peer, rank int) int { return n.rank - rank })
		if !found {
			all = slices.Insert(all, i, peer{rank: rank})
		}
		return &all[i]
	}
	for direction := range g.directions {
		out, in := l.regions(direction)
		if to := g.rankAt(direction, 1); to != comm.NoRank {
			n := find(to)
			n.out = append(n.out, out)
		}
		if from := g.rankAt(direction, -1); from != comm.NoRank {
			n := find(from)
			n.in = append(n.in, in)
		}
	}
	return all
}

func cellsOf(regions []region) (total int) {
	for _, r := range regions {
		cells := 1
		for _, n := range r.size {
			cells *= n
		}
		total += cells
	}
	return total
}
